//! What callers do with the static data, the ontology and the rules, and one-shot queries.

use std::ops::RangeInclusive;
use std::sync::Arc;

use tripletide_datasets::{Input, read_quads};
use tripletide_model::{Event, Report, Span, Timestamp, Triple, compare_rows};
use tripletide_queries::rules::Entailment;
use tripletide_queries::{Extent, Graphs, Operation, Query, QueryParser};

use super::editor::Step;
use super::evaluator::{Command, log_notices};
use super::rights::{Reads, Right};
use super::shelf::Shelf;
use super::{Feed, Hub, Shared, read, store, write};
use crate::backgrounds::Sight;
use crate::cohort::{Cohort, Manner, refuse_windows};
use crate::service::lock;
use crate::workers::{Workers, with_stack};
use crate::{Error, Part};

impl Shared {
    /// Starts a one-shot query, which can then be answered without the shelf.
    pub(super) fn start_one_shot(shelf: &mut Shelf, query: &Query, sight: Sight) -> Result<Cohort, Error> {
        let mut cohort =
            Cohort::new(query, Manner { is_one_shot: true, sight, ..Manner::default() }, &Workers::start(1)?);
        let admitted = cohort.admit(0, query, 0, &mut shelf.backgrounds);
        cohort.warnings(0).for_each(|warning| shelf.backgrounds.tell(warning));
        log_notices(&mut shelf.backgrounds);
        cohort.branches().for_each(|(_, branch)| shelf.touch(&branch.dataset));
        admitted.map(|()| cohort)
    }

    pub(super) fn finish_one_shot(
        &self,
        mut cohort: Cohort,
        time: Timestamp,
        events: Vec<Arc<Event>>,
    ) -> Result<Report, Error> {
        let budget = super::runner::scaled(self.options.budget, events.len());
        cohort.answer(time, events, budget)
    }
}

impl Hub {
    /// Answers a plain SPARQL query once, over the graphs that this user may read.
    pub fn query(&self, query: &Query) -> Result<Report, Error> {
        refuse_windows(query)?;
        self.answer(query, self.shared.options.clock.now(), Vec::new())
    }

    /// Answers a plain SPARQL query once, over the static data and a stream's events of some times.
    pub fn query_history(
        &self,
        stream: &str,
        times: RangeInclusive<Timestamp>,
        parser: QueryParser,
        text: &str,
    ) -> Result<Report, Error> {
        let all = Extent::Time { range: None, delay: Span::ZERO, step: None };
        let query = parser.with_stream(stream, Some(all)).parse(text)?;
        if !query.is_plain() {
            refuse_windows(&query)?;
        }
        let time = self.shared.options.clock.now().min(*times.end());
        self.answer(&query, time, self.stored_events(stream, times)?)
    }

    /// As many as one query's budget allows, or else an error.
    pub(super) fn stored_events(
        &self,
        stream: &str,
        times: RangeInclusive<Timestamp>,
    ) -> Result<Vec<Arc<Event>>, Error> {
        let (mut feed, mut events, mut triples) = (self.events(stream, None, times)?, Vec::new(), 0);
        feed.end_at_present()?;
        while let super::Next::Items(page) = feed.poll()? {
            triples += page.iter().map(|(_, event)| 1 + event.triples.len() as i64).sum::<i64>();
            self.shared.options.budget.check_rows(triples)?;
            events.extend(page.into_iter().map(|(_, event)| event));
        }
        Ok(events)
    }

    fn answer(&self, query: &Query, time: Timestamp, events: Vec<Arc<Event>>) -> Result<Report, Error> {
        self.shared.check_reads(self.user.as_deref(), &Reads::named_by(query))?;
        let sight =
            Sight { graphs: Some(self.with_rights(|rights| rights.readable_graphs())), is_asserted: false };
        let _gate = read(&self.shared.gate);
        with_stack(|| {
            let started = Shared::start_one_shot(&mut lock(&self.shared.shelf), query, sight)?;
            self.shared.finish_one_shot(started, time, events)
        })?
    }

    /// Carries out a SPARQL update: wholly or, after an error, not at all. Its `WHERE` clauses see
    /// only what has been asserted.
    pub fn update(&self, parser: &QueryParser, text: &str) -> Result<(), Error> {
        self.edit(parser.parse_update(text)?.into_iter().map(Step::Operation).collect())
    }

    fn edit(&self, steps: Vec<Step>) -> Result<(), Error> {
        let rights = self.with_rights(Clone::clone);
        let _gate = write(&self.shared.gate);
        self.ask(|reply| Command::Edit(steps, Box::new(rights), reply))
    }

    /// The triples that have been asserted in a graph, in order.
    pub fn graph(&self, part: &Part) -> Result<Vec<Triple>, Error> {
        self.with_rights(|rights| rights.check_graph(Right::Subscribe, part))?;
        let _gate = read(&self.shared.gate);
        let found = lock(&self.shared.shelf)
            .backgrounds
            .knowledge
            .graphs
            .get(part)
            .map(|graph| graph.matching([None; 3]));
        let mut triples = found
            .or_else(|| (*part == Part::Default).then(Vec::new))
            .ok_or_else(|| super::editor::missing(part))?;
        triples.sort_unstable_by(|a, b| compare_rows(a, b));
        Ok(triples)
    }

    /// Adds some RDF to a graph, or `replaces` the graph's triples by it. Graphs that the input
    /// names keep their names, unless it is the ontology. For that, `entailment` chooses the standard rules.
    /// Says whether the graph is new.
    pub fn load(
        &self,
        part: &Part,
        input: Input,
        replaces: bool,
        entailment: Option<Entailment>,
    ) -> Result<bool, Error> {
        self.with_rights(|rights| {
            rights.check_graph(if replaces { Right::Manage } else { Right::Publish }, part)
        })?;
        let mut triples = Vec::new();
        read_quads(input, self.shared.new_scope(), |graph, triple| {
            let named = graph.filter(|_| *part != Part::Ontology).cloned().map(Part::Named);
            triples.push((named.unwrap_or_else(|| part.clone()), triple.clone()));
        })?;
        if let Some((Part::Named(name), _)) =
            triples.iter().find(|(part, _)| matches!(part, Part::Named(name) if !name.is_iri()))
        {
            return Err(Error::Invalid(format!(
                "a graph of the static data needs an IRI as its name, not {name}"
            )));
        }
        let chosen = (*part == Part::Ontology && (replaces || entailment.is_some()))
            .then_some(Step::Entailment(entailment));
        let is_new = *part != Part::Default
            && !lock(&self.shared.shelf).backgrounds.knowledge.graphs.contains_key(part);
        self.edit([Step::Load { part: part.clone(), triples, replaces }].into_iter().chain(chosen).collect())
            .map(|()| is_new)
    }

    /// Removes a graph or the ontology. The default graph is emptied.
    pub fn drop_graph(&self, part: &Part) -> Result<(), Error> {
        let drop = |graphs| Step::Operation(Operation::Clear { graphs, drops: true, silent: false });
        self.edit(match part {
            Part::Default => vec![drop(Graphs::Default)],
            Part::Named(name) => vec![drop(Graphs::Named(name.clone()))],
            Part::Ontology => vec![Step::DropOntology, Step::Entailment(None)],
        })
    }

    /// The text of the rules.
    pub fn rules(&self) -> Result<String, Error> {
        self.shared.store.read(store::knowledge::rules)
    }

    /// Replaces the rules, by `CONSTRUCT` queries or N3 implications.
    pub fn set_rules(&self, text: &str) -> Result<(), Error> {
        self.check_admin("change the rules")?;
        let rules = self.parser().with_origin("rules", super::BASE_IRI).parse_rules(text)?;
        self.edit(vec![Step::Rules(text.into(), rules)])
    }
}
