//! From an event to an element: the one that it came as, or else a tree of its triples.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use tripletide_model::vocabulary::OWN;
use tripletide_model::{Event, Term, Triple};

use super::DEEPEST;
use super::element::{Binding, Element, Name, XML};
use super::events::PROV;
use super::names::{ATTRIBUTE, LAYOUT, PREFIX, is_name, position_of};
use crate::UNSTAMPED;

impl Element {
    /// An event as one element. If it came as XML, that is the element that it was.
    pub fn of_event(event: &Event) -> Self {
        let mut tree = Tree { unwritten: IndexMap::default(), scope: Vec::new() };
        event.triples.iter().for_each(|triple| tree.unwritten.entry(&triple[0]).or_default().push(triple));
        let objects: HashSet<_> = event.triples.iter().map(|[_, _, object]| object).collect();
        let mut subjects: Vec<_> = tree.unwritten.keys().copied().collect();
        subjects.sort_by_key(|subject| objects.contains(subject).then(|| subject.is_blank()));
        let mut roots: Vec<_> = subjects.into_iter().filter_map(|subject| tree.root(subject)).collect();
        let mut root = match roots.pop() {
            Some((only, true)) if roots.is_empty() => return only,
            Some((only, false)) if roots.is_empty() => only,
            last => {
                Self::new(Name::new(OWN, "event")).with(roots.into_iter().chain(last).map(|(root, _)| root))
            }
        };
        if event.time != UNSTAMPED {
            root.namespaces.push(("prov".into(), PROV.into()));
            root.attributes.push((Name::new(PROV, "generatedAtTime"), event.time.to_string()));
        }
        root
    }
}

type Facts<'a> = Vec<&'a Triple>;

struct Tree<'a> {
    /// The triples of each subject that has no element yet.
    unwritten: IndexMap<&'a Term, Facts<'a>, foldhash::fast::RandomState>,
    scope: Vec<Binding>,
}

fn value_of<'a>(facts: &Facts<'a>, property: &Term) -> Option<&'a Term> {
    facts.iter().find(|[_, other, _]| other == property).map(|[_, _, value]| value)
}

/// The values of the properties whose IRIs start in some way, each with the rest of its IRI.
fn starting<'a>(facts: &Facts<'a>, start: &str) -> impl Iterator<Item = (&'a str, &'a Term)> {
    facts
        .iter()
        .filter_map(move |[_, property, value]| Some((property.as_iri()?.strip_prefix(start)?, value)))
}

fn distinct<K: Hash + Eq + Clone, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, V)> {
    let mut seen = HashSet::default();
    pairs.filter(|(key, _)| seen.insert(key.clone())).collect()
}

impl<'a> Tree<'a> {
    /// A subject's element, and whether it came as XML.
    fn root(&mut self, subject: &Term) -> Option<(Element, bool)> {
        let mut facts = self.unwritten.swap_remove(subject)?;
        if let Some(name) = value_of(&facts, &LAYOUT.element) {
            return Some((self.restored(name, &facts, 1), true));
        }
        let class = facts.iter().position(|[_, property, class]| *property == LAYOUT.is_a && class.is_iri());
        let named = class
            .map_or_else(|| Element::new(Name::new(OWN, "resource")), |at| self.named(&facts.remove(at)[2]));
        Some((self.described(named, subject, &facts, 2), false))
    }

    fn named(&self, property: &Term) -> Element {
        let iri = property.lexical();
        Name::of(&iri, &self.scope).map(Element::new).unwrap_or_else(|| Element {
            attributes: vec![(Name::new("", "name"), iri.into_owned())],
            ..Element::new(Name::new(OWN, "property"))
        })
    }

    fn take(&mut self, node: &Term, depth: usize) -> Option<Facts<'a>> {
        if depth + 1 < DEEPEST { self.unwritten.swap_remove(node) } else { None }
    }

    /// Follows the layout, as far as a query that has copied the triples has left it whole.
    fn restored(&mut self, name: &Term, facts: &Facts<'a>, depth: usize) -> Element {
        let (outer, is_declarable) = (self.scope.len(), |prefix: &str| !matches!(prefix, "xml" | "xmlns"));
        let namespaces = starting(facts, PREFIX)
            .filter(|(prefix, namespace)| {
                prefix.is_empty()
                    || is_name(prefix) && is_declarable(prefix) && !namespace.lexical().is_empty()
            })
            .map(|(prefix, namespace)| (prefix.into(), namespace.lexical().into()));
        let namespaces = distinct(namespaces);
        self.scope.extend_from_slice(&namespaces);
        let mut element = Element { namespaces, ..self.named(name) };
        let attributes = starting(facts, ATTRIBUTE).filter(|(name, _)| *name != "xmlns");
        let attributes = attributes
            .filter_map(|(name, value)| Some((Name::of(name, &self.scope)?, value.lexical().into())));
        element.attributes = distinct(element.attributes.into_iter().chain(attributes));

        let (mut members, mut values, mut names) = (Vec::new(), HashMap::default(), HashMap::default());
        for [_, property, object] in facts {
            match property.as_iri().and_then(position_of) {
                Some(position) => members.push((position, object)),
                None if object.is_blank() => drop(names.entry(object).or_insert(property)),
                None => drop(values.entry(property).or_insert(object)),
            }
        }
        members.sort();
        members.dedup();
        for (_, member) in members {
            if member.is_literal() {
                element.push_text(member.lexical().into());
            } else if member.is_iri() {
                let mut leaf = self.named(member);
                values.remove(member).into_iter().for_each(|value| leaf.push_text(value.lexical().into()));
                element.children.push(leaf.into());
            } else if let Some(inner) = self.take(member, depth - 1)
                && let Some(name) = names.get(member).copied().or(value_of(&inner, &LAYOUT.predicate))
            {
                let mut child = self.restored(name, &inner, depth + 1);
                let exact = value_of(&inner, &LAYOUT.object).filter(|_| !names.contains_key(member));
                exact.into_iter().for_each(|text| child.push_text(text.lexical().into()));
                element.children.push(child.into());
            }
        }
        self.scope.truncate(outer);
        element
    }

    fn described(
        &mut self,
        mut element: Element,
        subject: &Term,
        facts: &Facts<'a>,
        depth: usize,
    ) -> Element {
        element.attributes.extend(subject.as_iri().map(|iri| (Name::new("", "about"), iri.into())));
        for [_, property, object] in facts {
            let mut child = self.named(property);
            if let Some(inner) = self.take(object, depth) {
                child = self.described(child, object, &inner, depth + 1);
            } else {
                let language = object.as_string().and_then(|(_, language)| language);
                child.attributes.extend(language.map(|language| (Name::new(XML, "lang"), language.into())));
                child.push_text(if object.is_blank() { object.to_string() } else { object.lexical().into() });
            }
            element.children.push(child.into());
        }
        element
    }
}
