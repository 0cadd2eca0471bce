//! Why a fact holds: a tree of rules, down to events, static triples and axioms.
//!
//! Queries keep no proofs. One is made on request, by reasoning again with a journal.

use std::fmt;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tripletide_model::vocabulary::{PREFIXES, abbreviate};
use tripletide_model::{Event, Expiration, Term, Timestamp, Triple, compare_rows, is_legal};
use tripletide_operators::reason::{Background, Derivation, Journal, Programs, Reasoner, Share, Theory};
use tripletide_queries::plan::{Slot, Var};
use tripletide_queries::rules::{as_shown, contradiction};
use tripletide_queries::{QueryParser, Window};

use crate::notice::show;
use crate::{Error, Knowledge, Part};

/// How far the lines of a proof are indented at most.
const DEEPEST_INDENT: usize = 40;

/// What to prove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// Each fact with this subject, predicate and object, where `None` stands for any.
    Facts([Option<Term>; 3]),
    /// Each contradiction.
    Contradictions,
}

impl Question {
    /// Reads one triple pattern of SPARQL. It may use `rdf:`, `rdfs:`, `owl:`, `xsd:`, and some
    /// `prefixes`, each with its colon.
    pub fn parse(parser: &QueryParser, fact: &str, prefixes: &[(String, String)]) -> Result<Self, Error> {
        let declared = PREFIXES.into_iter().chain(prefixes.iter().map(|(prefix, iri)| (&**prefix, &**iri)));
        let prologue: String = declared.map(|(prefix, iri)| format!("PREFIX {prefix} <{iri}> ")).collect();
        let parsed = parser.parse(&format!("{prologue} ASK {{\n{fact}\n}}"));
        let parsed = parsed
            .map_err(|error| Error::Invalid(format!("`{fact}` is not a triple: {}", error.message())))?;
        parsed
            .only_pattern()
            .map(Self::Facts)
            .ok_or_else(|| Error::Invalid(format!("`{fact}` is not one triple")))
    }
}

/// The derivation of a fact that lasts longest.
///
/// ```
/// use tripletide::{Input, Knowledge, QueryParser, Question};
///
/// let mut knowledge = Knowledge::new();
/// let ontology = "<urn:Fire> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Urgent> . <urn:f> a <urn:Fire> .";
/// knowledge.load_ontology(Input::text("ontology.ttl", ontology))?;
/// let proofs = knowledge.why(&Question::parse(&QueryParser::new(), "<urn:f> a <urn:Urgent>", &[])?)?;
/// assert!(proofs[0].to_string().contains("rdfs:subClassOf"));
/// # Ok::<(), tripletide::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof {
    /// The window in which the fact holds, and when; `None` for the static data.
    pub window: Option<(Arc<str>, Timestamp)>,
    /// The fact, and after each step its premises, one level deeper.
    pub steps: Vec<Step>,
}

/// One line of a [`Proof`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// 0 for what is proved.
    pub depth: usize,
    /// `None` for a contradiction.
    pub fact: Option<Triple>,
    /// What it rests on.
    pub basis: Basis,
    /// When this derivation of it ends, at the latest.
    pub expires: Expiry,
}

/// What a fact rests on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The event with this name and time asserts it.
    Event(Term, Timestamp),
    /// The static data or the ontology asserts it.
    Asserted(Part),
    /// The rule with this name derives it from the steps below; `true` if it also needs something to be absent.
    Rule(String, bool),
    /// An earlier step proves it.
    Above,
}

/// When a fact leaves its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Expiry {
    /// At the close with this time.
    At(Timestamp),
    /// At the first close after the stream has had this many events, or triples.
    AtCount(i64),
    /// Not by itself.
    Never,
}

impl Knowledge {
    /// Proofs from the static data, the ontology and the rules alone, in the order of their facts.
    pub fn why(&self, question: &Question) -> Result<Vec<Proof>, Error> {
        Ok(Prover::new(self, question)?.in_background())
    }
}

/// The background, closed with a journal.
pub(crate) struct Prover<'a> {
    knowledge: &'a Knowledge,
    question: &'a Question,
    background: Background,
    most: usize,
}

/// A window, reasoned over with a journal.
struct Reasoned<'a> {
    window: &'a Window,
    reasoner: Reasoner,
    /// The last event to assert each triple.
    asserted: HashMap<&'a Triple, (&'a Event, Expiration)>,
}

impl<'a> Prover<'a> {
    pub(crate) fn new(knowledge: &'a Knowledge, question: &'a Question) -> Result<Self, Error> {
        let parts: Vec<_> = knowledge.graphs.keys().cloned().collect();
        let with_equalities = matches!(question, Question::Facts([_, predicate, _]) if predicate.as_ref().is_none_or(|p| p.lexical().ends_with("#sameAs")));
        let theory = Theory { keeps_journal: true, ..knowledge.theory(with_equalities) };
        Ok(Self {
            knowledge,
            question,
            background: Background::close(knowledge.union(&parts), theory)?,
            most: usize::MAX,
        })
    }

    pub(crate) fn giving_at_most(self, most: usize) -> Self {
        Self { most, ..self }
    }

    fn answers(&self, fact: [&Term; 3]) -> bool {
        match self.question {
            Question::Facts(pattern) => {
                is_legal(fact)
                    && pattern
                        .iter()
                        .zip(fact)
                        .all(|(wanted, term)| wanted.as_ref().is_none_or(|wanted| wanted == term))
            }
            Question::Contradictions => fact[1].is_internal() && *fact[1] == contradiction(),
        }
    }

    fn prove_all<'f>(
        &self,
        facts: impl Iterator<Item = [&'f Term; 3]>,
        window: Option<&Reasoned<'_>>,
    ) -> Vec<Vec<Step>> {
        let mut facts: Vec<Triple> =
            facts.filter(|fact| self.answers(*fact)).map(|fact| fact.map(Term::clone)).collect();
        facts.sort_by(|a, b| compare_rows(a, b));
        facts.dedup();
        facts.truncate(self.most);
        let mut proofs: Vec<_> = facts.into_iter().map(|fact| self.prove(fact, window)).collect();
        // A rule that is symmetric finds one contradiction from each side.
        let mut seen = HashSet::default();
        proofs.retain(|steps| {
            let mut facts: Vec<_> = steps
                .iter()
                .filter(|step| step.depth == usize::from(steps[0].fact.is_none()))
                .map(|step| step.fact.clone())
                .collect();
            facts.sort();
            seen.insert(facts)
        });
        proofs
    }

    pub(crate) fn in_background(&self) -> Vec<Proof> {
        let graph = self.background.graph().read();
        self.prove_all(graph.triples(), None).into_iter().map(|steps| Proof { window: None, steps }).collect()
    }

    pub(crate) fn in_window(
        &self,
        window: &Window,
        time: Timestamp,
        events: &[(Arc<Event>, Expiration)],
    ) -> Result<Vec<Proof>, Error> {
        let observed = match self.question {
            Question::Facts(pattern) => vec![
                [0, 1, 2]
                    .map(|position| {
                        pattern[position].clone().map_or(Slot::Variable(Var(position)), Slot::Constant)
                    })
                    .into(),
            ],
            Question::Contradictions => Vec::new(),
        };
        let programs =
            Programs::new(Arc::clone(self.background.rule_set()), self.background.graph().clone(), &observed);
        let mut reasoner = Reasoner::new(Arc::new(programs), Share::ALL, true);
        let assert = |reasoner: &mut Reasoner| {
            events.iter().for_each(|(event, until)| reasoner.assert(&event.triples, *until))
        };
        assert(&mut reasoner);
        reasoner.settle(assert, |_| {})?;

        let asserted = events
            .iter()
            .flat_map(|(event, until)| event.triples.iter().map(move |triple| (triple, (&**event, *until))))
            .collect();
        let reasoned = Reasoned { window, reasoner, asserted };
        let facts =
            reasoned.reasoner.journal.keys().chain(reasoned.asserted.keys().copied()).map(Triple::each_ref);
        Ok(self
            .prove_all(facts, Some(&reasoned))
            .into_iter()
            .map(|steps| Proof { window: Some((window.name.clone(), time)), steps })
            .collect())
    }

    /// Works without recursion, since a path of any length can be one proof.
    fn prove(&self, fact: Triple, window: Option<&Reasoned<'_>>) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut proved = HashSet::default();
        let mut pending = vec![(fact, window.is_some(), 0)];
        while let Some((fact, is_in_window, depth)) = pending.pop() {
            let shown = as_shown(&fact);
            let (window, is_contradiction) = (window.filter(|_| is_in_window), fact[1] == contradiction());
            let expires = window
                .and_then(|window| Some(window.expiry(window.reasoner.expiration(&fact)?)))
                .unwrap_or(Expiry::Never);
            let mut state = |basis, expires| {
                steps.push(Step { depth, fact: (!is_contradiction).then(|| shown.clone()), basis, expires })
            };
            if let Some((basis, expires)) = self.assertion(&fact, &shown, window) {
                state(basis, expires);
                continue;
            }
            let journal: &Journal =
                window.map_or(self.background.journal(), |window| &window.reasoner.journal);
            let Some(Derivation { rule, premises }) = journal.get(&fact).or_else(|| journal.get(&shown))
            else {
                continue;
            };
            // The reasoner's own relations are not shown; their premises take their place.
            let is_hidden = shown[1].is_internal() && !is_contradiction
                || matches!(&premises[..], [(only, _)] if as_shown(only) == shown);
            let is_new = proved.insert((fact.clone(), is_in_window));
            match (is_hidden, is_new) {
                (true, _) => {}
                (false, true) => {
                    state(Basis::Rule(rule.name.to_string(), !rule.negations.is_empty()), expires)
                }
                (false, false) => state(Basis::Above, expires),
            }
            let axioms = rule.axioms.iter().filter(|_| !is_hidden).map(|axiom| (axiom, false));
            let premises =
                premises.iter().map(|(premise, is_own)| (premise, *is_own && is_in_window)).chain(axioms);
            let premises = premises.filter(|_| is_new || is_hidden && !shown[1].is_internal());
            pending.extend(premises.rev().map(|(premise, is_in_window)| {
                (premise.clone(), is_in_window, depth + usize::from(!is_hidden))
            }));
        }
        inherit_expiries(&mut steps);
        steps
    }

    fn assertion(
        &self,
        fact: &Triple,
        shown: &Triple,
        window: Option<&Reasoned<'_>>,
    ) -> Option<(Basis, Expiry)> {
        let Some(window) = window else {
            let (part, _) = self.knowledge.graphs.iter().find(|(_, graph)| graph.contains(shown))?;
            return Some((Basis::Asserted(part.clone()), Expiry::Never));
        };
        let (event, until) = window
            .asserted
            .get(shown)
            .filter(|(_, until)| window.reasoner.expiration(fact) <= Some(*until))?;
        Some((Basis::Event(event.name.clone(), event.time), window.expiry(*until)))
    }
}

impl Reasoned<'_> {
    fn expiry(&self, expiration: Expiration) -> Expiry {
        match expiration {
            Expiration::NEVER => Expiry::Never,
            Expiration(time) if self.window.extent.is_timed() => Expiry::At(Timestamp::from_micros(time)),
            Expiration(position) => Expiry::AtCount(position),
        }
    }
}

/// A fact that depends on negation has no expiration of its own, but cannot outlast its premises.
fn inherit_expiries(steps: &mut [Step]) {
    let mut earliest_at_depth: Vec<Expiry> = Vec::new();
    for step in steps.iter_mut().rev() {
        earliest_at_depth.resize(step.depth + 2, Expiry::Never);
        step.expires = step.expires.min(earliest_at_depth.pop().unwrap_or(Expiry::Never));
        earliest_at_depth[step.depth] = earliest_at_depth[step.depth].min(step.expires);
    }
}

impl Step {
    /// The fact and what it rests on, in words, with IRIs shortened as in [`Proof::to_text`].
    pub fn to_words(&self, prefixes: &[(String, String)]) -> (String, String) {
        let basis = match &self.basis {
            Basis::Event(name, time) => format!("event {} at {time}", abbreviate(name, prefixes)),
            Basis::Asserted(Part::Ontology) => "ontology".into(),
            Basis::Asserted(Part::Default) => "static data".into(),
            Basis::Asserted(Part::Named(graph)) => format!("static graph {}", abbreviate(graph, prefixes)),
            Basis::Rule(name, false) => format!("rule {name}"),
            Basis::Rule(name, true) => format!("rule {name}, while what it negates is absent"),
            Basis::Above => "as above".into(),
        };
        let expires = match self.expires {
            Expiry::At(time) => format!(", expires {time}"),
            Expiry::AtCount(count) => format!(", expires when the window has counted to {count}"),
            Expiry::Never => String::new(),
        };
        (self.fact.as_ref().map_or("contradiction".into(), |fact| show(fact, prefixes)), basis + &expires)
    }
}

impl Proof {
    /// The proof as an indented tree, with IRIs shortened by `prefixes`, each of which has its colon.
    pub fn to_text(&self, prefixes: &[(String, String)]) -> String {
        let mut text = match &self.window {
            Some((name, time)) => {
                format!("In window {} at {time}:\n", abbreviate(&Term::iri(name), prefixes))
            }
            None => "In the static data:\n".into(),
        };
        for step in &self.steps {
            let (fact, basis) = step.to_words(prefixes);
            text += &format!("{}{fact}  [{basis}]\n", "  ".repeat(1 + DEEPEST_INDENT.min(step.depth)));
        }
        text
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text(&[]))
    }
}
