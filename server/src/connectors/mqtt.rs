//! MQTT 5, with a session that the broker keeps, and messages that are delivered at least once.

use anyhow::{Result, anyhow, bail, ensure};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Filter, Packet, PubAckReason, Publish, PublishProperties, RetainForwardRule, SubscribeReasonCode,
};
use rumqttc::v5::{AsyncClient, ConnectionError, Event, MqttOptions};
use rumqttc::{NetworkOptions, TlsConfiguration, Transport};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{
    BATCH, CONTENT_TYPE, Connector, LONGEST_MESSAGE, Message, PATIENCE, Reached, Role, Sink, Source,
};

/// Acknowledging must never wait for the network task, which may itself be waiting to hand over messages. Some
/// brokers send a backlog without regard to the receive maximum.
const QUEUED_REQUESTS: usize = usize::MAX / 2;

pub(super) struct Session {
    client: AsyncClient,
    packets: mpsc::Receiver<Result<Packet, ConnectionError>>,
    /// What has come and has not been given out.
    early: Vec<Result<Packet, ConnectionError>>,
    unacknowledged: Vec<Publish>,
    _network: AbortOnDropHandle<()>,
}

impl Session {
    async fn open(connector: &Connector) -> Result<Self> {
        let ((host, port), is_source) = (connector.endpoint.host(), connector.role == Role::Source);
        let (mut options, mut network) =
            (MqttOptions::new(connector.client_id(), host, port), NetworkOptions::new());
        network.set_tcp_nodelay(true);
        options
            .set_network_options(network)
            .set_keep_alive(PATIENCE)
            .set_clean_start(!is_source)
            .set_session_expiry_interval(is_source.then_some(u32::MAX))
            .set_receive_maximum(Some(2 * BATCH as u16))
            .set_max_packet_size(Some(LONGEST_MESSAGE as u32 - 1))
            .set_manual_acks(true);
        connector
            .endpoint
            .credentials
            .iter()
            .for_each(|(user, password)| _ = options.set_credentials(user, password));
        if let Some(tls) = &connector.endpoint.tls {
            options.set_transport(Transport::Tls(TlsConfiguration::Rustls(tls.clone())));
        }
        let ((client, mut events), (sender, packets)) =
            (AsyncClient::new(options, QUEUED_REQUESTS), mpsc::channel(2 * BATCH));
        let network = tokio::spawn(async move {
            loop {
                let packet = match events.poll().await {
                    Ok(Event::Outgoing(_) | Event::Incoming(Packet::PingResp(_))) => continue,
                    Ok(Event::Incoming(packet)) => Ok(packet),
                    Err(error) => return drop(sender.send(Err(error)).await),
                };
                let _ = sender.send(packet).await;
            }
        });
        let _network = AbortOnDropHandle::new(network);
        let mut session = Self { client, packets, early: Vec::new(), unacknowledged: Vec::new(), _network };
        session.next().await.map(|_| session)
    }

    async fn next(&mut self) -> Result<Packet> {
        Ok(self.packets.recv().await.ok_or_else(closed)??)
    }
}

fn closed() -> anyhow::Error {
    anyhow!("the connection is closed")
}

impl Source for Session {
    async fn connect(connector: &Connector) -> Result<Self> {
        let (mut session, (topic, is_subtree)) = (Self::open(connector).await?, connector.topic());
        // `#` alone would also match the topic that is the subtree's root.
        let filter = Filter::new(topic + if is_subtree { "+/#" } else { "" }, QoS::AtLeastOnce);
        session
            .client
            .subscribe_many([Filter { retain_forward_rule: RetainForwardRule::OnNewSubscribe, ..filter }])
            .await?;
        loop {
            match session.next().await? {
                Packet::SubAck(answer) => match answer.return_codes[..] {
                    [SubscribeReasonCode::Success(_)] => return Ok(session),
                    _ => bail!("the broker refuses the subscription: {:?}", answer.return_codes),
                },
                packet => session.early.push(Ok(packet)),
            }
        }
    }

    async fn receive(&mut self, _: Reached) -> Result<Vec<Message>> {
        if self.early.is_empty() && self.packets.recv_many(&mut self.early, BATCH).await == 0 {
            return Err(closed());
        }
        // What came before a failure is stored first, since the broker will not repeat what it sent at most once.
        let good = self.early.iter().take_while(|packet| packet.is_ok()).count().max(1);
        let mut messages = Vec::new();
        for packet in self.early.drain(..good) {
            let Packet::Publish(mut publish) = packet? else { continue };
            let PublishProperties { user_properties: mut headers, content_type, .. } =
                publish.properties.take().unwrap_or_default();
            headers.extend(content_type.map(|value| (CONTENT_TYPE.into(), value)));
            let (topic, payload) =
                (String::from_utf8_lossy(&publish.topic).into(), std::mem::take(&mut publish.payload));
            messages.push(Message { topic, payload: payload.into(), headers, ..Message::default() });
            self.unacknowledged.push(publish);
        }
        Ok(messages)
    }

    async fn acknowledge(&mut self, _: &Connector) -> Result<()> {
        for publish in self.unacknowledged.drain(..) {
            self.client.ack(&publish).await.map_err(|_| closed())?;
        }
        Ok(())
    }
}

impl Sink for Session {
    async fn connect(connector: &Connector) -> Result<Self> {
        Self::open(connector).await
    }

    async fn send(&mut self, messages: Vec<Message>) -> Result<()> {
        let mut unconfirmed = messages.len();
        for Message { topic, payload, mut headers, .. } in messages {
            let content_type =
                headers.extract_if(.., |(name, _)| name == CONTENT_TYPE).last().map(|(_, value)| value);
            let properties =
                PublishProperties { content_type, user_properties: headers, ..PublishProperties::default() };
            let sent = self
                .client
                .publish_with_properties(&topic, QoS::AtLeastOnce, false, payload, properties)
                .await;
            sent.map_err(|_| anyhow!("the connection is closed, or {topic:?} is no topic to publish to"))?;
        }
        while unconfirmed > 0 {
            if let Packet::PubAck(answer) = self.next().await? {
                let is_taken =
                    matches!(answer.reason, PubAckReason::Success | PubAckReason::NoMatchingSubscribers);
                ensure!(is_taken, "the broker refuses a message: {:?}", answer.reason);
                unconfirmed -= 1;
            }
        }
        Ok(())
    }
}
