//! From an element to triples.

use std::fmt::Write;

use foldhash::HashMap;
use oxrdf::vocab::xsd;
use tripletide_model::{Term, Timestamp, Triple};

use super::element::{Element, Name, Node};
use super::names::{LAYOUT, PREFIX, member};
use crate::read::{canonical, plain};

/// The state of one parser thread.
#[derive(Default)]
pub(super) struct Describer {
    /// By name, and by whether that is an attribute's.
    properties: HashMap<(Name, bool), Term>,
    members: Vec<Term>,
    label: String,
    nodes: usize,
    pub triples: Vec<Triple>,
}

/// The text that gives an event its time, which is known by its address, and that time.
pub(super) type Stamp<'a> = Option<(&'a str, Timestamp)>;

fn value(text: &str) -> Term {
    plain(text).unwrap_or_else(|| Term::string(text))
}

/// What queries see of an element's text.
fn shown(text: &str, stamp: Stamp<'_>) -> Term {
    match stamp.filter(|(stamp, _)| std::ptr::eq(*stamp, text)) {
        Some((_, time)) => Term::literal(&canonical(time), xsd::DATE_TIME.as_str()),
        None => value(text),
    }
}

impl Describer {
    pub(super) fn forget_names(&mut self) {
        self.properties.clear();
    }

    /// Leaves an event's triples in `triples`, and gives its node.
    pub(super) fn describe(
        &mut self,
        root: &Element,
        stamp: Stamp<'_>,
        (scope, number): (usize, u64),
    ) -> Term {
        self.label.clear();
        let _ = write!(self.label, "b{scope}x{number}");
        let (node, name) = (Term::blank(&self.label), self.property(&root.name, false));
        self.nodes = 0;
        self.add(&node, &LAYOUT.is_a, name.clone());
        self.add(&node, &LAYOUT.element, name);
        self.element(&node, root, stamp);
        node
    }

    pub(super) fn add(&mut self, subject: &Term, property: &Term, object: Term) {
        self.triples.push([subject.clone(), property.clone(), object]);
    }

    fn property(&mut self, name: &Name, is_attribute: bool) -> Term {
        self.properties
            .entry((name.clone(), is_attribute))
            .or_insert_with(|| name.property(is_attribute))
            .clone()
    }

    fn new_node(&mut self) -> Term {
        self.nodes += 1;
        Term::blank(&format!("{}n{}", self.label, self.nodes))
    }

    fn declare(&mut self, node: &Term, element: &Element) {
        for (prefix, namespace) in &element.namespaces {
            self.add(node, &Term::iri(&[PREFIX, prefix].concat()), Term::string(namespace));
        }
    }

    fn element(&mut self, node: &Term, element: &Element, stamp: Stamp<'_>) {
        self.declare(node, element);
        for (name, text) in &element.attributes {
            let property = self.property(name, true);
            self.add(node, &property, value(text));
        }
        if !element.text().is_empty() {
            self.add(node, &LAYOUT.value, shown(element.text(), stamp));
        }
        let mut counts = HashMap::<&Name, usize>::default();
        element.elements().for_each(|child| *counts.entry(&child.name).or_default() += 1);
        for (position, child) in element.children.iter().enumerate() {
            let entry = match child {
                Node::Text(text) => Term::string(text),
                Node::Element(child) => self.child(node, child, counts[&child.name] == 1, stamp),
            };
            if position == self.members.len() {
                self.members.push(member(position + 1));
            }
            self.triples.push([node.clone(), self.members[position].clone(), entry]);
        }
    }

    /// Adds a child's triples, and gives what stands for it in the order of its parent.
    fn child(&mut self, parent: &Term, child: &Element, is_alone: bool, stamp: Stamp<'_>) -> Term {
        let property = self.property(&child.name, false);
        if !child.is_leaf() {
            let node = self.new_node();
            self.add(parent, &property, node.clone());
            self.element(&node, child, stamp);
            return node;
        }
        let exact = if let [Node::Text(text)] = &child.children[..] { text } else { "" };
        let shown = shown(child.text(), stamp);
        let is_plain = is_alone && child.namespaces.is_empty() && shown.lexical() == exact;
        if !child.text().is_empty() {
            self.add(parent, &property, shown);
        }
        if is_plain && property != LAYOUT.is_a {
            return property;
        }
        let node = self.new_node();
        self.declare(&node, child);
        self.add(&node, &LAYOUT.predicate, property);
        self.add(&node, &LAYOUT.object, Term::string(exact));
        node
    }
}
