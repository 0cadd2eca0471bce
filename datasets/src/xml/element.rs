//! A tree of XML, and its text.

use std::fmt::{self, Write};
use std::sync::Arc;

/// The namespace of `xml:lang`, which needs no declaring.
pub(super) const XML: &str = "http://www.w3.org/XML/1998/namespace";

/// The name of an element or an attribute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    /// Empty if it has none.
    pub namespace: Arc<str>,
    /// What follows any prefix.
    pub local: Arc<str>,
}

/// What an element holds.
#[derive(Clone, Debug)]
pub enum Node {
    /// An element.
    Element(Element),
    /// Text, with its references resolved.
    Text(String),
}

/// A prefix, which is empty for the default namespace, and what it stands for.
pub(super) type Binding = (Arc<str>, Arc<str>);

/// An element. It displays as XML that declares all the namespaces that it needs.
#[derive(Clone, Debug)]
pub struct Element {
    /// Its name.
    pub name: Name,
    /// The prefixes that it declares. Its text may use them.
    pub namespaces: Vec<Binding>,
    /// Its other attributes.
    pub attributes: Vec<(Name, String)>,
    /// Its content, without comments, processing instructions, and the spaces that only set elements apart.
    pub children: Vec<Node>,
}

impl Name {
    /// A name in a namespace.
    pub fn new(namespace: &str, local: &str) -> Self {
        Self { namespace: namespace.into(), local: local.into() }
    }

    /// Whether it is this name.
    pub fn is(&self, namespace: &str, local: &str) -> bool {
        *self.local == *local && *self.namespace == *namespace
    }
}

impl From<Element> for Node {
    fn from(element: Element) -> Self {
        Self::Element(element)
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl Element {
    /// An empty element.
    pub fn new(name: Name) -> Self {
        Self { name, namespaces: Vec::new(), attributes: Vec::new(), children: Vec::new() }
    }

    /// Adds some content.
    #[must_use]
    pub fn with<T: Into<Node>>(mut self, children: impl IntoIterator<Item = T>) -> Self {
        self.children.extend(children.into_iter().map(Into::into));
        self
    }

    /// Its children that are elements.
    pub fn elements(&self) -> impl Iterator<Item = &Self> + Clone {
        self.children.iter().filter_map(|child| match child {
            Node::Element(element) => Some(element),
            Node::Text(_) => None,
        })
    }

    /// Its own text, without the spaces around it.
    pub fn text(&self) -> &str {
        match &self.children[..] {
            [Node::Text(text)] => text.trim_ascii(),
            _ => "",
        }
    }

    /// The value of an attribute.
    pub fn attribute(&self, namespace: &str, local: &str) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| name.is(namespace, local)).map(|(_, value)| &**value)
    }

    /// Its first child of this name, which takes along the prefixes that it uses.
    pub fn child(&self, namespace: &str, local: &str) -> Option<Self> {
        self.detached().find(|child| child.name.is(namespace, local))
    }

    /// Copies of its children, which take along the prefixes that they use.
    pub fn detached(&self) -> impl Iterator<Item = Self> {
        self.elements().map(|child| child.clone().inheriting(&self.namespaces))
    }

    /// The namespace that it declares for a prefix.
    pub fn namespace_of(&self, prefix: &str) -> Option<&str> {
        self.namespaces.iter().find(|(own, _)| **own == *prefix).map(|(_, namespace)| &**namespace)
    }

    pub(super) fn is_leaf(&self) -> bool {
        self.attributes.is_empty() && self.elements().next().is_none()
    }

    pub(super) fn inheriting(mut self, outer: &[Binding]) -> Self {
        for binding @ (prefix, namespace) in outer {
            if self.namespace_of(prefix).is_none() && (prefix.is_empty() || self.uses(prefix, namespace)) {
                self.namespaces.push(binding.clone());
            }
        }
        self
    }

    fn uses(&self, prefix: &str, namespace: &str) -> bool {
        let mentions = |text: &str| text.match_indices(':').any(|(at, _)| text[..at].ends_with(prefix));
        *self.name.namespace == *namespace
            || self.attributes.iter().any(|(name, value)| *name.namespace == *namespace || mentions(value))
            || self.children.iter().any(|child| match child {
                Node::Element(element) => element.uses(prefix, namespace),
                Node::Text(text) => mentions(text),
            })
    }

    fn write(&self, out: &mut fmt::Formatter<'_>, scope: &mut Vec<Binding>) -> fmt::Result {
        let outer = scope.len();
        let is_unqualified = self.name.namespace.is_empty();
        scope.extend(
            self.namespaces.iter().filter(|(prefix, _)| !is_unqualified || !prefix.is_empty()).cloned(),
        );
        let name = qualify(&self.name, scope, Some(outer));
        write!(out, "<{name}")?;
        for (name, value) in &self.attributes {
            write!(out, " {}=\"{}\"", qualify(name, scope, None), Escaped(value, true))?;
        }
        for (prefix, namespace) in &scope[outer..] {
            let colon = if prefix.is_empty() { "" } else { ":" };
            write!(out, " xmlns{colon}{prefix}=\"{}\"", Escaped(namespace, true))?;
        }
        if self.children.is_empty() {
            out.write_str("/>")?;
        } else {
            out.write_char('>')?;
            self.children.iter().try_for_each(|child| match child {
                Node::Element(element) => element.write(out, scope),
                Node::Text(text) => write!(out, "{}", Escaped(text, false)),
            })?;
            write!(out, "</{name}>")?;
        }
        scope.truncate(outer);
        Ok(())
    }
}

impl fmt::Display for Element {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(out, &mut Vec::new())
    }
}

/// The namespace that a prefix stands for, where later bindings hide earlier ones.
pub(super) fn resolve<'a>(scope: &'a [Binding], prefix: &str) -> Option<&'a Arc<str>> {
    scope.iter().rfind(|(bound, _)| **bound == *prefix).map(|(_, namespace)| namespace)
}

/// Spells a name, and adds to the scope a binding that it lacks. An element's has `own`, where that element's bindings start.
fn qualify(Name { namespace, local }: &Name, scope: &mut Vec<Binding>, own: Option<usize>) -> String {
    let default = own.and(resolve(scope, "")).map_or("", |default| default);
    let fits = |(prefix, bound): &&Binding| {
        bound == namespace && !prefix.is_empty() && resolve(scope, prefix) == Some(bound)
    };
    let prefix = match scope.iter().rfind(fits) {
        _ if **namespace == *default => return local.to_string(),
        _ if **namespace == *XML => return format!("xml:{local}"),
        Some((prefix, _)) => return format!("{prefix}:{local}"),
        None if own.is_some_and(|own| resolve(&scope[own..], "").is_none()) => String::new(),
        None => (1..)
            .map(|number| format!("ns{number}"))
            .find(|new| resolve(scope, new).is_none())
            .unwrap_or_default(),
    };
    scope.push((prefix.as_str().into(), Arc::clone(namespace)));
    if prefix.is_empty() { local.to_string() } else { format!("{prefix}:{local}") }
}

pub(super) fn is_allowed(letter: char) -> bool {
    matches!(letter, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}

/// Text, and whether it is an attribute's. quick-xml's escaping would let a parser change the line ends and tabs.
struct Escaped<'a>(&'a str, bool);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '&' => out.write_str("&amp;"),
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '\r' => out.write_str("&#13;"),
            '"' | '\t' | '\n' if self.1 => write!(out, "&#{};", u32::from(letter)),
            _ => out.write_char(if is_allowed(letter) { letter } else { char::REPLACEMENT_CHARACTER }),
        })
    }
}
