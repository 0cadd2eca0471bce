//! What is known apart from events: static data, an ontology and rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use tripletide_datasets::{DataError, Input, read_quads_in_batches};
use tripletide_model::vocabulary::expand;
use tripletide_model::{Graph, Term, Triple};
use tripletide_operators::reason::Theory;
use tripletide_queries::rules::{Entailment, Rule, outside_profile};

/// One of the graphs of some [`Knowledge`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    /// The static data's default graph.
    Default,
    /// One of the static data's named graphs.
    Named(Term),
    /// The ontology.
    Ontology,
}

/// Static data, an ontology and rules.
///
/// ```
/// use tripletide::{Engine, Input, Knowledge, Query};
///
/// let mut knowledge = Knowledge::new();
/// let ontology = "<urn:in> a <http://www.w3.org/2002/07/owl#TransitiveProperty> .";
/// knowledge.load_ontology(Input::text("ontology.ttl", ontology))?;
/// knowledge.load_data(Input::text("rooms.ttl", "<urn:lab> <urn:in> <urn:wing> . <urn:wing> <urn:in> <urn:house> ."), None)?;
/// let inside = Engine::start(knowledge)?.query(&Query::parse("SELECT ?part { ?part <urn:in> <urn:house> }")?)?;
/// assert_eq!(inside.rows.len(), 2);
/// # Ok::<(), tripletide::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    pub(crate) graphs: BTreeMap<Part, Graph>,
    pub(crate) rules: Arc<[Rule]>,
    pub(crate) entailment: Option<Entailment>,
    /// How many inputs have been read. Each has blank nodes of its own.
    pub(crate) inputs: usize,
    ontology_iris: Vec<String>,
    /// The names of the inputs without a triple, which may be failed exports.
    empty_inputs: Vec<String>,
}

/// A change to an engine's knowledge. Deletions are made before insertions.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// The triples to delete.
    pub delete: Vec<(Part, Triple)>,
    /// The triples to insert.
    pub insert: Vec<(Part, Triple)>,
    /// If present, these take the place of all the user's rules.
    pub rules: Option<Vec<Rule>>,
}

impl Knowledge {
    /// No knowledge at all.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the standard rules. The default is OWL 2 RL if there is an ontology, and otherwise none.
    pub fn set_entailment(&mut self, entailment: Entailment) {
        self.entailment = Some(entailment);
    }

    /// The standard rules that apply.
    pub fn entailment(&self) -> Entailment {
        let has_ontology = self.graphs.contains_key(&Part::Ontology);
        self.entailment.unwrap_or(if has_ontology { Entailment::OwlRl } else { Entailment::None })
    }

    /// Reads static data into the graph with the given IRI, or else the default graph. Graphs that
    /// the input itself names keep their names.
    pub fn load_data(&mut self, input: Input, graph: Option<&str>) -> Result<(), DataError> {
        self.load(input, graph.map_or(Part::Default, |iri| Part::Named(Term::iri(iri))))
    }

    /// Reads an ontology, from all the graphs of an input.
    pub fn load_ontology(&mut self, input: Input) -> Result<(), DataError> {
        self.ontology_iris.push(input.base_iri());
        self.load(input, Part::Ontology)
    }

    fn load(&mut self, input: Input, part: Part) -> Result<(), DataError> {
        self.inputs += 1;
        let mut main = self.graphs.remove(&part).unwrap_or_default();
        let mut if_empty = Some(input.name().to_owned());
        let result = read_quads_in_batches(input, self.inputs, |quads| {
            for lot in quads.chunks(Graph::WARMED) {
                if_empty = None;
                main.warm(lot.iter().map(|(_, triple)| triple.each_ref()));
                for (graph, triple) in lot {
                    let named = graph.is_bound().then(|| Part::Named(graph.clone()));
                    match named.filter(|named| part != Part::Ontology && *named != part) {
                        Some(named) => self.graphs.entry(named).or_default().insert(triple),
                        None => main.insert(triple),
                    };
                }
            }
        });
        self.graphs.insert(part, main);
        self.empty_inputs.extend(if_empty.filter(|_| result.is_ok()));
        result
    }

    /// Adds triples to one of the graphs.
    pub fn insert(&mut self, part: Part, triples: impl IntoIterator<Item = Triple>) {
        self.graphs.entry(part).or_default().extend(triples);
    }

    /// Adds rules, as read by [`QueryParser::parse_rules`](crate::QueryParser::parse_rules).
    pub fn add_rules(&mut self, rules: impl IntoIterator<Item = Rule>) {
        self.rules = self.rules.iter().cloned().chain(rules).collect();
    }

    /// A copy with only some of the graphs.
    pub(crate) fn only(&self, parts: &[Part]) -> Self {
        let graphs =
            parts.iter().filter_map(|part| Some((part.clone(), self.graphs.get(part)?.clone()))).collect();
        Self {
            graphs,
            rules: Arc::clone(&self.rules),
            entailment: Some(self.entailment()),
            ..Self::default()
        }
    }

    pub(crate) fn reasons(&self) -> bool {
        self.entailment() != Entailment::None || !self.rules.is_empty()
    }

    pub(crate) fn theory(&self, with_equalities: bool) -> Theory {
        Theory {
            entailment: self.entailment(),
            rules: Arc::clone(&self.rules),
            with_equalities,
            keeps_journal: false,
        }
    }

    pub(crate) fn union(&self, parts: &[Part]) -> Graph {
        let mut graphs: Vec<_> = parts.iter().filter_map(|part| self.graphs.get(part)).collect();
        // The first is cloned, which is quicker than adding its triples one by one.
        graphs.sort_by_key(|graph| std::cmp::Reverse(graph.len()));
        graphs.into_iter().fold(Graph::default(), |mut union, graph| {
            union.absorb(graph);
            union
        })
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> =
            self.empty_inputs.iter().map(|name| format!("{name} has no triples")).collect();
        if self.entailment() == Entailment::OwlRl {
            warnings.extend([self.missing_imports(), self.outside_profile()].concat());
        }
        warnings
    }

    /// A description of each axiom that is outside OWL 2 RL.
    pub fn outside_profile(&self) -> Vec<String> {
        self.graphs.values().flat_map(outside_profile).collect()
    }

    /// A description of each `owl:imports` whose ontology has not been loaded.
    pub fn missing_imports(&self) -> Vec<String> {
        let [imports, version, is_a, ontology] =
            ["owl:imports", "owl:versionIRI", "rdf:type", "owl:Ontology"].map(expand);
        let is_supplied = |name: &Term| {
            let declares = |graph: &Graph| {
                graph.contains(&[name.clone(), is_a.clone(), ontology.clone()])
                    || !graph.matching([None, Some(&version), Some(name)]).is_empty()
            };
            self.graphs.values().any(declares)
                || self.ontology_iris.iter().any(|iri| name.as_iri() == Some(iri))
        };
        let imported = self.graphs.values().flat_map(|graph| graph.matching([None, Some(&imports), None]));
        let mut missing: Vec<_> = imported
            .filter(|[_, _, name]| !is_supplied(name))
            .map(|[_, _, name]| {
                format!("owl:imports {name} is not fetched; supply that ontology with --ontology")
            })
            .collect();
        missing.sort();
        missing.dedup();
        missing
    }
}
