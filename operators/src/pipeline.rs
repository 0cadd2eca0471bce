//! Runs a series of filters, bindings and static lookups on each row, in one pass.
//!
//! In: rows. Out: rows, in the layout that their reader wants. State: none.

use std::mem;

use tripletide_model::{Graph, Row, Term, is_legal};
use tripletide_queries::plan::{Atom, Slot, Step, Var};

use crate::expression::Evaluator;
use crate::frame::{Frame, Layout, UNBOUND, copy, probe, row_of, unify, unify_slot, value};
use crate::{Stored, budget};

pub(crate) struct Pipeline {
    stages: Vec<Stage>,
    width: usize,
    output: Vec<Var>,
    stored: Stored,
    multiplies: bool,
}

enum Stage {
    Filter(Evaluator),
    Bind(Var, Evaluator),
    Lookup(Atom, Option<Slot>),
    Optional(Vec<Stage>),
}

impl Stage {
    fn new(step: &Step, layout: &mut Layout) -> Option<Self> {
        Some(match step {
            Step::Filter(condition) => Self::Filter(Evaluator::new(&layout.expression(condition))),
            Step::Bind(variable, value) => {
                Self::Bind(layout.place(*variable), Evaluator::new(&layout.expression(value)))
            }
            Step::Lookup(pattern) => Self::Lookup(
                layout.atom(&pattern.atom),
                pattern.graph.as_ref().map(|graph| layout.slot(graph)),
            ),
            Step::Optional(steps) => {
                Self::Optional(steps.iter().filter_map(|step| Self::new(step, layout)).collect())
            }
            Step::Project => return None,
        })
    }
}

impl Pipeline {
    /// `output` has no repeats. Those of its variables that the rows lack are left unbound.
    pub(crate) fn new(input: &[Var], steps: &[&Step], output: &[Var], stored: &Stored) -> Self {
        let mut layout = Layout::starting_with(input);
        let stages = steps.iter().filter_map(|step| Stage::new(step, &mut layout));
        let (stages, output): (Vec<_>, _) = (stages.collect(), layout.places(output));
        let looks_up = steps.iter().any(|step| !step.lookups().is_empty());
        Self {
            stages,
            width: layout.width(),
            output,
            stored: if looks_up { stored.clone() } else { Stored::default() },
            multiplies: looks_up,
        }
    }

    /// Whether it can make more rows than it is given.
    pub(crate) fn multiplies(&self) -> bool {
        self.multiplies
    }

    /// Runs a batch of rows, each with something that is passed along.
    pub(crate) fn run<T: Copy>(&self, rows: impl Iterator<Item = (Row, T)>, mut give: impl FnMut(Row, T)) {
        let default_graph = self.stored.default.read();
        for (mut row, extra) in rows {
            if self.stages.is_empty() {
                give(
                    self.output
                        .iter()
                        .map(|place| row.get_mut(place.0).map(mem::take).unwrap_or_default())
                        .collect(),
                    extra,
                );
            } else {
                budget::step();
                let mut frame: Frame<'_> = row.iter().collect();
                frame.resize(self.width, &UNBOUND);
                self.resume(&self.stages, &frame, &default_graph, &mut |frame| {
                    give(row_of(frame, &self.output), extra)
                });
            }
        }
    }

    fn resume(
        &self,
        stages: &[Stage],
        frame: &[&Term],
        default_graph: &Graph,
        give: &mut dyn FnMut(&[&Term]),
    ) {
        let Some((stage, rest)) = stages.split_first() else { return give(frame) };
        match stage {
            Stage::Filter(condition) if condition.holds(frame) => {
                self.resume(rest, frame, default_graph, give)
            }
            Stage::Filter(_) => {}
            Stage::Bind(variable, expression) => {
                let term = expression.term(frame);
                budget::charge_text(term.as_string().map_or(0, |(text, _)| text.len()));
                let mut frame = copy(frame);
                frame[variable.0] = &term;
                self.resume(rest, &frame, default_graph, give);
            }
            Stage::Optional(inner) => {
                let mut is_matched = false;
                self.resume(inner, frame, default_graph, &mut |extended| {
                    is_matched = true;
                    self.resume(rest, extended, default_graph, give);
                });
                if !is_matched {
                    self.resume(rest, frame, default_graph, give);
                }
            }
            Stage::Lookup(atom, graph_slot) => {
                let mut search = |name: &Term, graph: &Graph| {
                    graph.scan(probe(atom, frame), |triple, _| {
                        budget::step();
                        let mut frame = copy(frame);
                        // The reasoner keeps facts that RDF does not allow.
                        if is_legal(triple)
                            && unify(atom, triple, &mut frame)
                            && graph_slot.as_ref().is_none_or(|slot| unify_slot(slot, name, &mut frame))
                        {
                            self.resume(rest, &frame, default_graph, give);
                        }
                    });
                };
                match graph_slot {
                    None => search(&UNBOUND, default_graph),
                    Some(slot) => self
                        .stored
                        .each_graph(Some(Some(value(slot, frame)).filter(|name| name.is_bound())), search),
                }
            }
        }
    }
}
