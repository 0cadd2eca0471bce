//! Kafka.

mod broker;
mod consumer;
mod fetch;
mod producer;

use rskafka::client::{Credentials, SaslConfig};

pub(super) use self::consumer::Consumer;
pub(super) use self::producer::Producer;
use super::Connector;
use super::settings::Sasl;

fn sasl(connector: &Connector) -> Option<SaslConfig> {
    let (user, password) = connector.endpoint.credentials.clone()?;
    Some(match connector.settings.sasl.unwrap_or(Sasl::Plain) {
        Sasl::Plain => SaslConfig::Plain,
        Sasl::ScramSha256 => SaslConfig::ScramSha256,
        Sasl::ScramSha512 => SaslConfig::ScramSha512,
    }(Credentials::new(user, password)))
}
