//! A container's ontology, and what it makes of each entry by itself.

use std::sync::{Arc, LazyLock};

use foldhash::HashSet;
use tripletide_model::vocabulary::expand;
use tripletide_model::{Graph, Term, Triple, compare_rows};
use tripletide_operators::reason::{Background, Programs, Reasoner, Share};
use tripletide_operators::{Budget, SharedGraph};
use tripletide_queries::plan::{Slot, Var};
use tripletide_queries::rules::Entailment;

use super::Entry;
use crate::{Contradiction, Error, Knowledge};

pub(super) struct Ontology {
    /// In order.
    pub asserted: Arc<[Triple]>,
    pub closure: SharedGraph,
    programs: Option<Arc<Programs>>,
    /// Made again after a failure, which may leave it half way.
    reasoner: Option<Box<Reasoner>>,
}

fn first(contradictions: impl IntoIterator<Item = Contradiction>) -> Option<Box<Contradiction>> {
    contradictions.into_iter().min_by_key(Contradiction::to_string).map(Box::new)
}

fn is_truism([subject, predicate, object]: &Triple) -> bool {
    static TERMS: LazyLock<[Term; 3]> = LazyLock::new(|| ["owl:sameAs", "rdf:type", "owl:Thing"].map(expand));
    let [same_as, a, thing] = &*TERMS;
    predicate == same_as && subject == object || predicate == a && object == thing
}

/// The closure of a graph under some standard rules.
pub(super) fn close(graph: Graph, entailment: Entailment) -> Result<Background, Error> {
    let mut knowledge = Knowledge::new();
    knowledge.set_entailment(entailment);
    Ok(Background::close(graph, knowledge.theory(false))?)
}

impl Ontology {
    pub(super) fn new(graph: Graph) -> Result<Self, Error> {
        let mut asserted = graph.matching([None; 3]);
        asserted.sort_unstable_by(|a, b| compare_rows(a, b));
        let background =
            close(graph, if asserted.is_empty() { Entailment::None } else { Entailment::OwlRl })?;
        if let Some(contradiction) =
            first(background.journal().values().map(|found| Contradiction::new(None, found)))
        {
            return Err(Error::Inconsistent {
                what: "the ontology contradicts itself".into(),
                contradiction,
            });
        }
        let (rules, closure) = (background.rule_set(), background.graph().clone());
        let everything = [[0, 1, 2].map(|number| Slot::Variable(Var(number))).into()];
        let programs = (!asserted.is_empty())
            .then(|| Arc::new(Programs::new(Arc::clone(rules), closure.clone(), &everything)));
        Ok(Self { asserted: asserted.into(), closure, programs, reasoner: None })
    }

    /// Gives an entry what follows from it, and finds a contradiction if it leads to any.
    pub(super) fn classify(
        &mut self,
        entry: &mut Entry,
        budget: Budget,
    ) -> Result<Option<Box<Contradiction>>, Error> {
        let Entry { triples, inferred, truisms, .. } = entry;
        (*inferred, *truisms) = Default::default();
        let Some(programs) = &self.programs else { return Ok(None) };
        let mut reasoner = self
            .reasoner
            .take()
            .unwrap_or_else(|| Box::new(Reasoner::new(Arc::clone(programs), Share::ALL, false)));
        let mut derived = budget.meter(0, || reasoner.consequences(triples))?.0?;
        let contradiction =
            first(reasoner.contradictions.drain(..).map(|found| Contradiction::new(None, &found)));
        self.reasoner = Some(reasoner);

        // The ontology's blank nodes, such as its restrictions, mean nothing outside it.
        let (stated, nodes): (HashSet<&Triple>, HashSet<&Term>) =
            (triples.iter().collect(), triples.as_flattened().iter().collect());
        derived.retain(|fact| {
            !stated.contains(fact)
                && fact.iter().all(|term| !term.is_internal() && (!term.is_blank() || nodes.contains(term)))
        });
        (*truisms, *inferred) = derived.into_iter().partition(is_truism);
        inferred.sort_unstable_by(|a, b| compare_rows(a, b));
        Ok(contradiction)
    }
}
