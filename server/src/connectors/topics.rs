//! Category paths such as `plant/line1`, and what each broker calls them.

use tripletide::hub::StreamDescription;
use tripletide::{Error, subtree_prefix};

use super::Connector;
use super::endpoint::Protocol;

/// Spells out whatever a broker could take for a wildcard, a separator or an option.
pub(super) fn escape(part: &str) -> String {
    let spell = |byte: u8| match byte {
        b'-' | b'_' => char::from(byte).into(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).into(),
        _ => format!("_{byte:02X}"),
    };
    if part.is_empty() { "_".into() } else { part.bytes().map(spell).collect() }
}

impl Connector {
    fn separator(&self) -> &'static str {
        if self.endpoint.protocol == Protocol::Mqtt { "/" } else { "." }
    }

    /// The configured topic as the broker spells it, and whether that is only the start of those in a subtree.
    pub(super) fn topic(&self) -> (String, bool) {
        let (path, prefix) = (self.settings.path(), subtree_prefix(self.settings.path()));
        (prefix.unwrap_or(path).replace('/', self.separator()), prefix.is_some())
    }

    /// Those of its streams that exist.
    pub(super) fn streams(&self) -> Result<Vec<StreamDescription>, Error> {
        let Some(prefix) = subtree_prefix(self.settings.stream()) else {
            return match self.hub.stream(self.settings.stream()) {
                Err(Error::NotFound(_)) => Ok(Vec::new()),
                found => found.map(|stream| vec![stream]),
            };
        };
        let mut streams = self.hub.streams()?;
        streams.retain(|stream| stream.name.starts_with(prefix) && subtree_prefix(&stream.name).is_none());
        Ok(streams)
    }

    /// The stream for the messages of a topic.
    pub(super) fn stream_for(&self, topic: &str) -> String {
        let Some(prefix) = subtree_prefix(self.settings.stream()) else {
            return self.settings.stream().into();
        };
        let parts = topic.split(self.separator()).skip(self.topic().0.matches(self.separator()).count());
        prefix.to_owned() + &parts.collect::<Vec<_>>().join("/")
    }

    /// The topic for the events of a stream.
    pub(super) fn topic_for(&self, stream: &str) -> String {
        let (topic, is_subtree) = self.topic();
        let rest = subtree_prefix(self.settings.stream()).and_then(|prefix| stream.strip_prefix(prefix));
        let parts = rest.filter(|_| is_subtree).into_iter().flat_map(|rest| rest.split('/'));
        topic + &parts.map(escape).collect::<Vec<_>>().join(self.separator())
    }

    /// What stands for a topic of this broker in a route. It does not give the address away.
    pub(super) fn hop(&self, topic: &str) -> String {
        let place = format!("{:?} {} {topic}", self.endpoint.host(), self.settings.queue.is_some());
        format!("t{:012x}", xxhash_rust::xxh3::xxh3_64(place.as_bytes()) >> 16)
    }
}
