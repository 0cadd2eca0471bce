//! The baseline for a source: its client crate alone, receiving and acknowledging a backlog.

use std::time::Instant;

use anyhow::{Context, Result};
use futures_util::{SinkExt, StreamExt};
use iridium_stomp::{Frame, StompCodec, StompItem};
use reqwest::Url;
use rskafka::client::ClientBuilder;
use rskafka::client::partition::UnknownTopicHandling;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Packet;
use rumqttc::v5::{AsyncClient, Event, MqttOptions};
use tokio::net::TcpStream;
use tokio_util::codec::Framed;

const NAME: &str = "baseline";
const IN_FLIGHT: u16 = 16_384;

#[derive(clap::Args)]
pub(crate) struct Settings {
    url: Url,
    topic: String,
    user: String,
    password: String,
    /// With 0, it only subscribes
    count: usize,
}

/// Prints the seconds that it takes.
#[tokio::main]
pub(crate) async fn run(settings: &Settings) -> Result<()> {
    let (start, host) = (Instant::now(), settings.url.host_str().context("no host")?);
    let address = (host, settings.url.port().context("no port")?);
    match settings.url.scheme() {
        "kafka" => kafka(address, settings).await,
        "mqtt" => mqtt(address, settings).await,
        _ => stomp(address, settings).await,
    }?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}

async fn kafka((host, port): (&str, u16), Settings { topic, count, .. }: &Settings) -> Result<()> {
    let client = ClientBuilder::new(vec![format!("{host}:{port}")]).build().await?;
    let topics = client.list_topics().await?.into_iter().filter(|found| found.name == *topic && *count > 0);
    for partition in topics.flat_map(|found| found.partitions) {
        let partition = client.partition_client(topic, partition, UnknownTopicHandling::Error).await?;
        let mut offset = 0;
        while let Some(last) = partition.fetch_records(offset, 1..1 << 20, 0).await?.0.last() {
            offset = last.offset + 1;
        }
    }
    Ok(())
}

async fn mqtt((host, port): (&str, u16), settings: &Settings) -> Result<()> {
    let mut options = MqttOptions::new(NAME, host, port);
    options
        .set_clean_start(false)
        .set_session_expiry_interval(Some(3600))
        .set_receive_maximum(Some(IN_FLIGHT));
    options.set_credentials(&settings.user, &settings.password);
    let (client, mut events) = AsyncClient::new(options, 1);
    client.subscribe(&settings.topic, QoS::AtLeastOnce).await?;
    let mut awaited = settings.count + 1;
    while awaited > 0 {
        awaited -= usize::from(matches!(
            events.poll().await?,
            Event::Incoming(Packet::Publish(_) | Packet::SubAck(_))
        ));
    }
    Ok(())
}

async fn stomp(address: (&str, u16), settings: &Settings) -> Result<()> {
    let mut frames = Framed::new(TcpStream::connect(address).await?, StompCodec::new());
    let connect = Frame::new("CONNECT").header("accept-version", "1.2").header("client-id", NAME);
    let subscribe = Frame::new("SUBSCRIBE")
        .header("id", "0")
        .header("destination", format!("/topic/{}", settings.topic))
        .header("ack", "client")
        .header("activemq.subscriptionName", NAME)
        .header("activemq.prefetchSize", IN_FLIGHT.to_string());
    for frame in [
        connect.header("login", &settings.user).header("passcode", &settings.password),
        subscribe.receipt("r"),
    ] {
        frames.send(StompItem::Frame(frame)).await?;
    }
    let mut awaited = settings.count + 2;
    while awaited > 0 {
        let StompItem::Frame(frame) = frames.next().await.context("the connection is closed")?? else {
            continue;
        };
        awaited -= 1;
        if let Some(id) = frame.get_header("ack").filter(|_| awaited.is_multiple_of(1000)) {
            frames.send(StompItem::Frame(Frame::new("ACK").header("id", id))).await?;
        }
    }
    Ok(())
}
