//! The messages of WS-BaseNotification 1.3, each of which wraps an event.

use oxiri::Iri;
use tripletide_model::Term;
use tripletide_model::vocabulary::ATTRIBUTED_TO;

use super::element::Element;

/// The namespace of WS-BaseNotification.
pub const NOTIFICATION: &str = "http://docs.oasis-open.org/wsn/b-2";
/// The namespace of WS-Addressing.
pub const ADDRESSING: &str = "http://www.w3.org/2005/08/addressing";
/// The namespaces of SOAP 1.1 and 1.2.
pub const SOAP: [&str; 2] =
    ["http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope"];
/// The property for the path of a notification's topic, without prefixes.
pub const TOPIC: &str = "urn:tripletide:topic";
/// The property for the namespace of that topic.
pub const TOPIC_NAMESPACE: &str = "urn:tripletide:topicNamespace";

/// Properties of an event that are not in its own XML.
pub(super) type Labels = Vec<(&'static str, Term)>;

/// A topic's prefix, and its path without any.
pub fn split_prefix(topic: &str) -> (&str, String) {
    let first = topic.split('/').next().and_then(|root| root.split_once(':'));
    let steps: Vec<_> =
        topic.split('/').map(|step| step.split_once(':').map_or(step, |(_, local)| local)).collect();
    (first.map_or("", |(prefix, _)| prefix), steps.join("/"))
}

impl Element {
    /// If it is a SOAP envelope, the first element in its body.
    pub fn body(&self) -> Option<Self> {
        let soap = SOAP.into_iter().find(|soap| self.name.is(soap, "Envelope"))?;
        self.child(soap, "Body")?.detached().next()
    }

    pub(super) fn is_wrapper(&self) -> bool {
        SOAP.iter().any(|soap| self.name.is(soap, "Envelope")) || *self.name.namespace == *NOTIFICATION
    }

    /// The events in an envelope, a `Notify` or one of its messages.
    pub(super) fn unwrapped(self) -> Result<Vec<(Self, Labels)>, &'static str> {
        let content = self.body().unwrap_or(self);
        let is_message = |element: &Self| element.name.is(NOTIFICATION, "NotificationMessage");
        match content.name.is(NOTIFICATION, "Notify") {
            true => content.detached().filter(is_message).map(event_of).collect(),
            false if is_message(&content) => Ok(vec![event_of(content)?]),
            false => Ok(vec![(content, Labels::new())]),
        }
    }
}

fn event_of(message: Element) -> Result<(Element, Labels), &'static str> {
    let mut labels = Labels::new();
    if let Some(topic) = message.child(NOTIFICATION, "Topic") {
        let (prefix, path) = split_prefix(topic.text());
        labels.push((TOPIC, Term::string(&path)));
        let namespace = topic.namespace_of(prefix).filter(|_| !prefix.is_empty());
        labels.extend(namespace.map(|namespace| (TOPIC_NAMESPACE, Term::string(namespace))));
    }
    let producer = message.child(NOTIFICATION, "ProducerReference");
    if let Some(address) = producer.and_then(|producer| producer.child(ADDRESSING, "Address")) {
        let address = address.text();
        labels.push((
            ATTRIBUTED_TO,
            if Iri::parse(address).is_ok() { Term::iri(address) } else { Term::string(address) },
        ));
    }
    let mut payloads: Vec<_> =
        message.child(NOTIFICATION, "Message").iter().flat_map(Element::detached).collect();
    let payload = payloads.pop().filter(|_| payloads.is_empty());
    Ok((payload.ok_or("a NotificationMessage needs a Message with one element in it")?, labels))
}
