//! Carries out the steps of one request on the knowledge, so that each sees what the last has done.

use std::mem;

use tripletide_model::{Row, Term, Triple, is_legal};
use tripletide_queries::rules::{Entailment, Rule};
use tripletide_queries::{Graphs, Operation, Piece};

use super::Shared;
use super::rights::{Reads, Right, Rights};
use super::shelf::Shelf;
use crate::backgrounds::{Effect, Sight};
use crate::edit::{Edit, Edited};
use crate::{Error, Part};

pub(super) enum Step {
    Operation(Operation),
    Load {
        part: Part,
        triples: Vec<(Part, Triple)>,
        replaces: bool,
    },
    DropOntology,
    Entailment(Option<Entailment>),
    /// The rules, and their text.
    Rules(String, Vec<Rule>),
}

/// What a request has done.
#[derive(Default)]
pub(super) struct Outcome {
    pub effect: Effect,
    pub edits: Vec<Edited>,
    pub rules: Option<String>,
}

pub(super) fn missing(part: &Part) -> Error {
    Error::NotFound(
        part.name().map_or("there is no ontology".into(), |name| format!("there is no graph <{name}>")),
    )
}

/// Takes all the steps or, after an error, none.
pub(super) fn edit(
    shared: &Shared,
    shelf: &mut Shelf,
    rights: &Rights,
    steps: Vec<Step>,
) -> Result<Outcome, Error> {
    let mut editor = Editor { shared, shelf, rights, pending: Edit::default(), outcome: Outcome::default() };
    let done = steps.into_iter().try_for_each(|step| editor.step(step)).and_then(|()| editor.flush());
    let Editor { shelf, outcome, .. } = editor;
    match done {
        Ok(()) => Ok(outcome),
        Err(error) => {
            let mut undone =
                outcome.edits.into_iter().rev().map(|edited| shelf.backgrounds.apply(edited.undoing()));
            undone.try_for_each(|undone| undone.map(drop)).and(Err(error))
        }
    }
}

struct Editor<'a> {
    shared: &'a Shared,
    shelf: &'a mut Shelf,
    rights: &'a Rights,
    /// Steps that need not see each other are applied together, since closures follow each application.
    pending: Edit,
    outcome: Outcome,
}

impl Editor<'_> {
    fn step(&mut self, step: Step) -> Result<(), Error> {
        match step {
            Step::Operation(Operation::Modify { solutions, delete, insert }) => {
                if solutions.is_some() || !delete.is_empty() && !self.pending.change.insert.is_empty() {
                    self.flush()?;
                }
                let rows = match solutions {
                    None => vec![Row::new()],
                    Some(query) => {
                        let named = Reads::named_by(&query)
                            .graphs
                            .into_iter()
                            .map(|name| Part::Named(Term::iri(&name)));
                        named
                            .into_iter()
                            .try_for_each(|part| self.rights.check_graph(Right::Subscribe, &part))?;
                        let sight = Sight { graphs: Some(self.rights.readable_graphs()), is_asserted: true };
                        let started = Shared::start_one_shot(self.shelf, &query, sight)?;
                        self.shared
                            .finish_one_shot(started, self.shared.options.clock.now(), Vec::new())?
                            .rows
                    }
                };
                self.shared.options.budget.check_rows((rows.len() * (delete.len() + insert.len())) as i64)?;
                let (deleted, inserted) =
                    (self.instantiate(&delete, &rows)?, self.instantiate(&insert, &rows)?);
                self.pending.change.delete.extend(deleted);
                self.pending.change.insert.extend(inserted);
            }
            Step::Operation(Operation::Create { graph, silent }) => {
                let part = Part::Named(graph.clone());
                self.rights.check_graph(Right::Manage, &part)?;
                self.flush()?;
                if self.exists(&part) && !silent {
                    return Err(Error::Conflict(format!("graph {graph} exists already")));
                }
                self.pending.create.push(part);
            }
            Step::Operation(Operation::Clear { graphs, drops, silent }) => {
                self.flush()?;
                let visible = self.shelf.backgrounds.knowledge.graphs.keys().filter(|part| {
                    [Right::Subscribe, Right::Manage]
                        .into_iter()
                        .any(|right| self.rights.check_graph(right, part).is_ok())
                });
                let parts: Vec<_> = match graphs {
                    Graphs::Default => vec![Part::Default],
                    Graphs::Named(name) => vec![Part::Named(name)],
                    Graphs::AllNamed => {
                        visible.filter(|part| matches!(part, Part::Named(_))).cloned().collect()
                    }
                    Graphs::All => visible.filter(|part| **part != Part::Ontology).cloned().collect(),
                };
                parts.into_iter().try_for_each(|part| self.clear(part, drops, silent))?;
            }
            Step::Load { part, triples, replaces } => {
                let others =
                    triples.chunk_by(|a, b| a.0 == b.0).map(|run| &run[0].0).filter(|other| **other != part);
                others.into_iter().try_for_each(|other| self.rights.check_graph(Right::Publish, other))?;
                if replaces {
                    self.clear(part.clone(), false, true)?;
                }
                self.pending.create.push(part);
                self.pending.change.insert = triples;
            }
            Step::DropOntology => self.clear(Part::Ontology, true, false)?,
            Step::Entailment(entailment) => self.pending.entailment = Some(entailment),
            Step::Rules(text, rules) => {
                // Some closure must follow the change, so that bad rules are refused.
                let everything = self.shelf.backgrounds.everything(&Sight::default(), false);
                self.shelf.backgrounds.close(&everything)?;
                (self.outcome.rules, self.pending.change.rules) = (Some(text), Some(rules));
            }
        }
        Ok(())
    }

    fn exists(&self, part: &Part) -> bool {
        *part == Part::Default || self.shelf.backgrounds.knowledge.graphs.contains_key(part)
    }

    fn clear(&mut self, part: Part, drops: bool, silent: bool) -> Result<(), Error> {
        self.rights.check_graph(Right::Manage, &part)?;
        if !self.exists(&part) && !silent {
            return Err(missing(&part));
        }
        let triples =
            self.shelf.backgrounds.knowledge.graphs.get(&part).into_iter().flat_map(|graph| graph.triples());
        self.pending.change.delete.extend(triples.map(|triple| (part.clone(), triple.map(Term::clone))));
        self.pending.drop.extend(drops.then_some(part));
        Ok(())
    }

    /// The legal quads that a template gives for some solutions.
    fn instantiate(&self, template: &[[Piece; 4]], rows: &[Row]) -> Result<Vec<(Part, Triple)>, Error> {
        let (scope, mut quads) = (self.shared.new_scope(), Vec::<(Part, Triple)>::new());
        for (number, row) in rows.iter().enumerate() {
            for quad in template {
                let [subject, predicate, object, graph] = quad.each_ref().map(|piece| match piece {
                    Piece::Constant(term) => term.clone(),
                    Piece::Column(column) => row[*column].clone(),
                    Piece::Fresh(label) => Term::blank(&format!("b{scope}u{number}_{label}")),
                });
                let part = match &quad[3] {
                    _ if !is_legal([&subject, &predicate, &object]) => continue,
                    _ if graph.is_iri() => Part::Named(graph),
                    Piece::Constant(_) => Part::Default,
                    _ => continue,
                };
                if quads.last().is_none_or(|(last, _)| *last != part) {
                    self.rights.check_graph(Right::Publish, &part)?;
                }
                quads.push((part, [subject, predicate, object]));
            }
        }
        Ok(quads)
    }

    fn flush(&mut self) -> Result<(), Error> {
        let (effect, edited) = self.shelf.backgrounds.apply(mem::take(&mut self.pending))?;
        self.outcome.effect.absorb(effect);
        self.outcome.edits.push(edited);
        Ok(())
    }
}
