//! Which triples are axioms, and which axioms are outside OWL 2 RL.

use std::collections::BTreeSet;

use tripletide_model::vocabulary::{OWL, RDF, RDFS, abbreviate, expand};
use tripletide_model::{Graph, Interest, Term, Triple};

use super::lists::members;

const AXIOM_PROPERTIES: &str = "rdfs:subClassOf rdfs:subPropertyOf rdfs:domain rdfs:range owl:equivalentClass \
    owl:equivalentProperty owl:inverseOf owl:disjointWith owl:propertyDisjointWith owl:propertyChainAxiom owl:hasKey \
    owl:onProperty owl:intersectionOf owl:unionOf owl:complementOf owl:oneOf owl:members owl:distinctMembers \
    owl:assertionProperty";
const AXIOM_CLASSES: &str = "owl:TransitiveProperty owl:SymmetricProperty owl:AsymmetricProperty owl:FunctionalProperty \
    owl:InverseFunctionalProperty owl:ReflexiveProperty owl:IrreflexiveProperty";
/// How deep into a class expression a warning looks.
const DEEPEST_EXPRESSION: usize = 8;

/// Whether a triple states an axiom.
#[inline]
pub fn is_axiom([_, predicate, object]: &Triple) -> bool {
    let is_among = |names: &str, term: &Term| {
        let Some(iri) = term.as_iri() else { return false };
        let local = iri.strip_prefix(OWL).or_else(|| iri.strip_prefix(RDFS));
        local.is_some_and(|local| {
            names.split_whitespace().any(|name| name.ends_with(local) && expand(name) == *term)
        })
    };
    match predicate.as_iri().and_then(|iri| iri.strip_prefix(RDF)) {
        Some("type") => is_among(AXIOM_CLASSES, object),
        _ => is_among(AXIOM_PROPERTIES, predicate),
    }
}

/// Adds the triples for which [`is_axiom`] holds.
pub fn watch_for_axioms(interest: &mut Interest) {
    AXIOM_PROPERTIES.split_whitespace().for_each(|name| interest.add(Some(&expand(name)), None));
    AXIOM_CLASSES
        .split_whitespace()
        .for_each(|name| interest.add(Some(&expand("rdf:type")), Some(&expand(name))));
}

/// Whether adding or deleting a fact might change the closed schema, or the rules made from it.
pub fn affects_schema([_, predicate, object]: [&Term; 3]) -> bool {
    let is_type = predicate.as_iri().and_then(|iri| iri.strip_prefix(RDF)) == Some("type");
    let iri = if is_type { object } else { predicate }.as_iri().unwrap_or_default();
    match [RDF, RDFS, OWL].into_iter().find_map(|namespace| iri.strip_prefix(namespace)) {
        Some("Thing" | "NamedIndividual" | "Resource" | "Literal") => false,
        Some("sameAs" | "differentFrom" | "label" | "comment" | "seeAlso" | "value") => false,
        name => name.is_some(),
    }
}

/// A warning for each axiom of `ontology` that the OWL 2 RL rules do not draw all consequences of.
pub fn outside_profile(ontology: &Graph) -> Vec<String> {
    let checker = Checker(ontology);
    let mut warnings = BTreeSet::new();
    let positions = [
        ("rdfs:subClassOf", &[Side::Subclass][..], &[Side::Superclass][..]),
        ("owl:equivalentClass", &Side::BOTH, &Side::BOTH),
        ("owl:disjointWith", &[Side::Subclass], &[Side::Subclass]),
        ("rdfs:domain", &[], &[Side::Superclass]),
        ("rdfs:range", &[], &[Side::Superclass]),
        ("rdf:type", &[], &[Side::Superclass]),
    ];
    for (property, subject_sides, object_sides) in positions {
        ontology.scan([None, Some(&expand(property)), None], |[subject, _, object], _| {
            let sides = subject_sides
                .iter()
                .map(|side| (subject, side))
                .chain(object_sides.iter().map(|side| (object, side)));
            let mut faults = sides
                .filter(|(class, _)| class.is_blank())
                .filter_map(|(class, side)| checker.fault(class, *side, 0));
            if let Some(fault) = faults.next() {
                warnings.insert((
                    format!("{} {property} {}", checker.show(subject, 0), checker.show(object, 0)),
                    fault,
                ));
            }
        });
    }
    // A named class can be defined by a constructor, and is then equivalent to it.
    for constructor in [
        "owl:intersectionOf",
        "owl:unionOf",
        "owl:complementOf",
        "owl:oneOf",
        "owl:disjointUnionOf",
        "owl:onProperty",
    ] {
        for [class, ..] in ontology
            .matching([None, Some(&expand(constructor)), None])
            .iter()
            .filter(|triple| triple[0].is_iri())
        {
            let axiom = format!("{} {}", abbreviate(class, &[]), checker.definition(class, 0));
            warnings.extend(
                Side::BOTH
                    .into_iter()
                    .find_map(|side| checker.fault(class, side, 0))
                    .map(|fault| (axiom, fault)),
            );
        }
    }
    let describe = |(axiom, fault)| {
        format!("`{axiom}` is outside OWL 2 RL, for {fault}; only what the RL rules derive from it is used")
    };
    warnings.into_iter().map(describe).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Subclass,
    Superclass,
}

impl Side {
    const BOTH: [Self; 2] = [Self::Subclass, Self::Superclass];
}

const CONSTRUCTORS: &str = "owl:onProperty owl:intersectionOf owl:unionOf owl:complementOf owl:oneOf owl:disjointUnionOf \
    owl:someValuesFrom owl:allValuesFrom owl:hasValue owl:hasSelf owl:cardinality owl:minCardinality owl:maxCardinality \
    owl:qualifiedCardinality owl:minQualifiedCardinality owl:maxQualifiedCardinality owl:onClass owl:withRestrictions \
    owl:datatypeComplementOf";

struct Checker<'a>(&'a Graph);

impl Checker<'_> {
    fn parts(&self, class: &Term) -> impl Iterator<Item = (&'static str, Term)> {
        CONSTRUCTORS
            .split_whitespace()
            .filter_map(|name| Some((name, self.0.objects(class, &expand(name)).pop()?)))
    }

    /// What keeps a class expression from standing on one side of `rdfs:subClassOf`.
    fn fault(&self, class: &Term, side: Side, depth: usize) -> Option<String> {
        let within = |class: &Term, side| {
            (class.is_blank() && depth < DEEPEST_EXPRESSION).then(|| self.fault(class, side, depth + 1))?
        };
        self.parts(class).find_map(|(name, value)| match (name, side) {
            ("owl:onProperty" | "owl:hasValue", _) | ("owl:oneOf", Side::Subclass) => None,
            ("owl:intersectionOf", _) | ("owl:unionOf", Side::Subclass) => {
                members(self.0, &value).iter().find_map(|member| within(member, side))
            }
            ("owl:someValuesFrom", Side::Subclass) | ("owl:allValuesFrom", Side::Superclass) => {
                within(&value, side)
            }
            ("owl:complementOf", Side::Superclass) | ("owl:onClass", _) => within(&value, Side::Subclass),
            ("owl:maxCardinality" | "owl:maxQualifiedCardinality", Side::Superclass)
                if value.as_numeric().is_some_and(|n| n.to_f64() <= 1.0) =>
            {
                None
            }
            (_, Side::Subclass) => Some(format!("{name} in a subclass")),
            (_, Side::Superclass) => Some(format!("{name} in a superclass")),
        })
    }

    fn show(&self, term: &Term, depth: usize) -> String {
        match members(self.0, term) {
            _ if !term.is_blank() => abbreviate(term, &[]),
            _ if depth > 2 => "…".into(),
            list if list.is_empty() => format!("[ {} ]", self.definition(term, depth)),
            list => {
                let shown = list.iter().take(4).map(|member| self.show(member, depth + 1));
                format!(
                    "( {} )",
                    shown.chain((list.len() > 4).then(|| "…".into())).collect::<Vec<_>>().join(" ")
                )
            }
        }
    }

    fn definition(&self, class: &Term, depth: usize) -> String {
        self.parts(class)
            .map(|(name, value)| format!("{name} {}", self.show(&value, depth + 1)))
            .collect::<Vec<_>>()
            .join(" ; ")
    }
}
