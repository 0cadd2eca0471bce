//! WS-BaseNotification 1.3. A subscription is a registered query with a webhook, whose rows say how to address its deliveries.

use tripletide::hub::{Definition, Notify, Numbered};
use tripletide::{Error, Event, Input, Term, Timestamp};
use tripletide_datasets::xml::{
    ADDRESSING, Element, NOTIFICATION, Name, SOAP, TOPIC, TOPIC_NAMESPACE, split_prefix,
};
use tripletide_model::vocabulary::ATTRIBUTED_TO;

/// How the name of such a query starts.
pub(crate) const SUBSCRIPTION: &str = "urn:tripletide:notification:";
const ACTIONS: &str = "http://docs.oasis-open.org/wsn/bw-2";
const DIALECTS: &str = "http://docs.oasis-open.org/wsn/t-1/TopicExpression/";
const XPATH: &str = "http://www.w3.org/TR/1999/REC-xpath-19991116";
const FAULTS: &str = "http://docs.oasis-open.org/wsrf/bf-2";
const MOST_TOPICS: usize = 100;

/// Why a request is refused: the name that the standard has for that, and the cause.
pub(crate) struct Refusal(pub &'static str, pub String);

pub(crate) fn element(local: &str) -> Element {
    Element::new(Name::new(NOTIFICATION, local))
}

fn addressing(local: &str, text: &str) -> Element {
    Element::new(Name::new(ADDRESSING, local)).with([text])
}

pub(crate) fn reference(local: &str, address: &str) -> Element {
    element(local).with([addressing("Address", address)])
}

/// The version of SOAP in which a message is: its namespace, or none for a message without an envelope.
#[derive(Clone, Copy)]
pub(crate) struct Soap(Option<&'static str>);

impl Soap {
    pub(crate) fn named(namespace: &str) -> Self {
        Self(SOAP.into_iter().find(|soap| *soap == namespace))
    }

    pub(crate) fn is_first_version(self) -> bool {
        self.0 == Some(SOAP[0])
    }

    pub(crate) fn media_type(self) -> &'static str {
        if self.0 == Some(SOAP[1]) {
            "application/soap+xml; charset=utf-8"
        } else {
            "text/xml; charset=utf-8"
        }
    }

    fn wrap(self, headers: Vec<Element>, content: Element) -> String {
        let Some(soap) = self.0 else { return content.to_string() };
        let part = |local| Element::new(Name::new(soap, local));
        let mut envelope =
            part("Envelope").with([part("Header").with(headers), part("Body").with([content])]);
        envelope.namespaces = [("soap", soap), ("wsa", ADDRESSING), ("wsnt", NOTIFICATION)]
            .map(|(prefix, namespace)| (prefix.into(), namespace.into()))
            .into();
        envelope.to_string()
    }

    pub(crate) fn response(self, request: &Element, action: &str, content: Element) -> String {
        let header = self.0.and_then(|soap| request.child(soap, "Header"));
        let id = header.and_then(|header| header.child(ADDRESSING, "MessageID"));
        let relation = id.map(|id| addressing("RelatesTo", id.text()));
        self.wrap(
            [addressing("Action", &format!("{ACTIONS}/{action}"))].into_iter().chain(relation).collect(),
            content,
        )
    }

    pub(crate) fn fault(self, Refusal(name, cause): &Refusal, is_ours: bool) -> String {
        let base = |local, text: &str| Element::new(Name::new(FAULTS, local)).with([text]);
        let namespace = if *name == "ResourceUnknownFault" {
            "http://docs.oasis-open.org/wsrf/r-2"
        } else {
            NOTIFICATION
        };
        let name = if name.is_empty() { Name::new(FAULTS, "BaseFault") } else { Name::new(namespace, name) };
        let detail = Element::new(name)
            .with([base("Timestamp", &Timestamp::now().to_string()), base("Description", cause)]);
        let Some(soap) = self.0 else { return detail.to_string() };
        let (part, plain) =
            (|local| Element::new(Name::new(soap, local)), |local| Element::new(Name::new("", local)));
        let parts = if soap == SOAP[0] {
            let code = if is_ours { "soap:Server" } else { "soap:Client" };
            [
                plain("faultcode").with([code]),
                plain("faultstring").with([&**cause]),
                plain("detail").with([detail]),
            ]
        } else {
            let (code, mut text) =
                (if is_ours { "soap:Receiver" } else { "soap:Sender" }, part("Text").with([&**cause]));
            text.attributes.push((Name::new("http://www.w3.org/XML/1998/namespace", "lang"), "en".into()));
            [
                part("Code").with([part("Value").with([code])]),
                part("Reason").with([text]),
                part("Detail").with([detail]),
            ]
        };
        self.wrap(Vec::new(), part("Fault").with(parts))
    }
}

/// The query for a `Subscribe` whose reference will be `address`, and its webhook.
pub(crate) fn subscription(
    request: &Element,
    soap: Soap,
    stream: &str,
    address: &str,
) -> Result<(Definition, String), Refusal> {
    let failed = |cause: &str| Refusal("SubscribeCreationFailedFault", cause.into());
    let consumer = request
        .child(NOTIFICATION, "ConsumerReference")
        .ok_or_else(|| failed("there is no ConsumerReference"))?;
    let webhook = consumer
        .child(ADDRESSING, "Address")
        .ok_or_else(|| failed("the ConsumerReference has no Address"))?;
    if request.child(NOTIFICATION, "InitialTerminationTime").is_some_and(|time| !time.text().is_empty()) {
        let cause =
            "a subscription lasts until Unsubscribe; leave out InitialTerminationTime, or make it nil";
        return Err(Refusal("UnacceptableInitialTerminationTimeFault", cause.into()));
    }
    if let Some(policy) =
        request.child(NOTIFICATION, "SubscriptionPolicy").iter().flat_map(Element::elements).next()
    {
        return Err(Refusal(
            "UnsupportedPolicyRequestFault",
            format!("the policy {} is not supported", policy.name.local),
        ));
    }
    let filters: Vec<_> = request.child(NOTIFICATION, "Filter").iter().flat_map(Element::detached).collect();
    let conditions = filters.iter().map(|filter| Ok(format!("  FILTER ({})\n", condition(filter)?)));
    let mut pattern = conditions.collect::<Result<String, Refusal>>()?;
    if !filters.is_empty() {
        pattern = format!(
            "  ?event <{TOPIC}> ?topic OPTIONAL {{ ?event <{TOPIC_NAMESPACE}> ?namespace }}\n{pattern}"
        );
    }
    let values = [soap.0.unwrap_or(""), address, &consumer.to_string()].map(Term::string);
    let [soap, address, consumer] = &values;
    let text = format!(
        "SELECT DISTINCT ({soap} AS ?soap) ({address} AS ?reference)\n  ({consumer} AS ?consumer)\nWHERE {{\n{pattern}}}\n"
    );
    Ok((
        Definition { stream: Some(stream.into()), notify: Notify::Events, ..Definition::new(text) },
        webhook.text().into(),
    ))
}

/// A topic expression of WS-Topics, as SPARQL.
fn condition(filter: &Element) -> Result<String, Refusal> {
    if !filter.name.is(NOTIFICATION, "TopicExpression") {
        let cause = format!(
            "{} is not evaluated; filter by TopicExpression, or register a SPARQL query",
            filter.name.local
        );
        return Err(Refusal("InvalidFilterFault", cause));
    }
    let is_known = |dialect: &&str| {
        *dialect == XPATH || matches!(dialect.strip_prefix(DIALECTS), Some("Simple" | "Concrete" | "Full"))
    };
    if let Some(dialect) = filter.attribute("", "Dialect").filter(|dialect| !is_known(dialect)) {
        return Err(Refusal(
            "TopicExpressionDialectUnknownFault",
            format!("the dialect {dialect} is not known"),
        ));
    }
    let alternatives = filter.text().split('|').take(MOST_TOPICS + 1).map(|expression| {
        let (prefix, path) = split_prefix(expression.trim());
        let test = match path_pattern(&path)? {
            _ if !path.contains(['*', '.']) && !path.contains("//") => {
                format!("?topic = {}", Term::string(&path))
            }
            pattern => format!("REGEX(CONCAT('/', ?topic), {})", Term::string(&format!("^{pattern}$"))),
        };
        let namespace = filter.namespace_of(prefix).filter(|_| !prefix.is_empty()).map(Term::string);
        Some(
            namespace
                .into_iter()
                .fold(test, |test, namespace| format!("{test} && COALESCE(?namespace = {namespace}, true)")),
        )
    });
    alternatives
        .collect::<Option<Vec<_>>>()
        .filter(|all| all.len() <= MOST_TOPICS)
        .map(|all| all.join(" || "))
        .ok_or_else(|| {
            let cause = format!(
                "a TopicExpression is up to {MOST_TOPICS} paths with | between them, of names, *, . and //"
            );
            Refusal("InvalidTopicExpressionFault", cause)
        })
}

/// The regular expression for a path, which is to match a topic with `/` before it.
fn path_pattern(path: &str) -> Option<String> {
    let path = if path.starts_with("//") { &path[1..] } else { path };
    let is_name = |step: &str| step.chars().all(|letter| letter.is_alphanumeric() || "_-.".contains(letter));
    let steps = path.split('/').map(|step| match step {
        "" => Some("(/[^/]+)*".into()),
        "*" => Some("/[^/]+".into()),
        "." => Some(String::new()),
        _ => is_name(step).then(|| format!("/{}", step.replace('.', "\\."))),
    });
    steps.collect::<Option<String>>().filter(|_| !path.is_empty() && !path.ends_with('/'))
}

/// The `Notify` for a report of a subscription, with its media type and its action.
pub(crate) fn delivery(
    Numbered { report, events, .. }: &Numbered,
) -> Result<(&'static str, String, String), Error> {
    let text = |variable| report.get(0, variable).map(Term::lexical).unwrap_or_default();
    let (soap, action) = (Soap::named(&text("soap")), format!("{ACTIONS}/NotificationConsumer/Notify"));
    let consumer = Element::read(Input::text("consumer", format!("\u{feff}{}", text("consumer"))))?;
    let mut headers = vec![addressing("Action", &action)];
    headers.extend(consumer.child(ADDRESSING, "Address").map(|address| addressing("To", address.text())));
    for mut parameter in consumer.child(ADDRESSING, "ReferenceParameters").iter().flat_map(Element::detached)
    {
        parameter.attributes.retain(|(name, _)| !name.is(ADDRESSING, "IsReferenceParameter"));
        parameter.attributes.push((Name::new(ADDRESSING, "IsReferenceParameter"), "true".into()));
        headers.push(parameter);
    }
    let messages = events.iter().map(|event| message(event, &text("reference")));
    Ok((soap.media_type(), action, soap.wrap(headers, element("Notify").with(messages))))
}

fn message(event: &Event, subscription: &str) -> Element {
    let value = |property| {
        event
            .triples
            .iter()
            .find(|triple| triple[1].as_iri() == Some(property))
            .map(|triple| triple[2].lexical())
    };
    let topic = value(TOPIC).map(|path| {
        let namespace = value(TOPIC_NAMESPACE).filter(|namespace| !namespace.is_empty());
        let mut topic =
            element("Topic").with([&*format!("{}{path}", if namespace.is_some() { "topics:" } else { "" })]);
        topic.namespaces.extend(namespace.map(|namespace| ("topics".into(), namespace.into())));
        let dialect = if path.contains('/') { "Concrete" } else { "Simple" };
        topic.attributes.push((Name::new("", "Dialect"), format!("{DIALECTS}{dialect}")));
        topic
    });
    let producer = value(ATTRIBUTED_TO).map(|address| reference("ProducerReference", &address));
    let content = element("Message").with([Element::of_event(event)]);
    let parts = [Some(reference("SubscriptionReference", subscription)), topic, producer, Some(content)];
    element("NotificationMessage").with(parts.into_iter().flatten())
}
