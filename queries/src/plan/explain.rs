//! A plan as text.

use std::fmt::Write;

use tripletide_model::Term;
use tripletide_model::vocabulary::abbreviate;

use super::{
    Aggregate, Atom, Expr, Function, NodeId, Operator, Order, OrderKey, Pattern, Plan, Slot, Step, Var,
};
use crate::Window;
use crate::rules::property_of_steps;

/// What a node did in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// The rows that it has produced, not counting retractions.
    pub rows: u64,
    /// The rows that it has produced and not retracted.
    pub live: u64,
    /// For a star, the matches of its patterns that it holds.
    pub matches: u64,
}

/// Writes variables and terms as their author would.
pub(crate) struct Names<'a> {
    pub variables: &'a [String],
    pub prefixes: &'a [(String, String)],
}

impl Names<'_> {
    pub(crate) fn variable(&self, variable: Var) -> String {
        format!("?{}", self.variables[variable.0])
    }

    fn variables(&self, variables: &[Var]) -> String {
        match variables {
            [] => "nothing".into(),
            _ => variables.iter().map(|variable| self.variable(*variable)).collect::<Vec<_>>().join(" "),
        }
    }

    fn term(&self, term: &Term) -> String {
        match property_of_steps(term) {
            Some(property) => format!("step({})", abbreviate(&property, self.prefixes)),
            None => abbreviate(term, self.prefixes),
        }
    }

    fn slot(&self, slot: &Slot) -> String {
        self.expression(&slot.clone().into())
    }

    pub(crate) fn atom(&self, atom: &Atom) -> String {
        atom.each_ref().map(|slot| self.slot(slot)).join(" ")
    }

    pub(crate) fn expression(&self, expression: &Expr) -> String {
        let (function, arguments) = match expression {
            Expr::Constant(term) => return self.term(term),
            Expr::Variable(variable) => return self.variable(*variable),
            Expr::Call(function, arguments) => (function, arguments),
        };
        let arguments: Vec<_> = arguments.iter().map(|argument| self.expression(argument)).collect();
        let call = |name: String| format!("{name}({})", arguments.join(", "));
        let infix = match function {
            Function::And => " && ",
            Function::Or => " || ",
            Function::Equal => " = ",
            Function::Less => " < ",
            Function::LessOrEqual => " <= ",
            Function::Greater => " > ",
            Function::GreaterOrEqual => " >= ",
            Function::Add => " + ",
            Function::Subtract => " - ",
            Function::Multiply => " * ",
            Function::Divide => " / ",
            Function::Not => return format!("!{}", arguments.concat()),
            Function::Library(function) | Function::Seeded(function) => return call(function.to_string()),
            Function::Custom(custom) => return call(self.term(&Term::iri(&custom.name))),
            Function::IntegerCast(datatype) => return call(self.term(&Term::iri(datatype))),
            Function::Iri(_) => return call("IRI".into()),
            other => return call(format!("{other:?}")),
        };
        format!("({})", arguments.join(infix))
    }

    fn pattern(&self, pattern: &Pattern, windows: &[Window]) -> String {
        let names = pattern.windows.iter().map(|window| {
            windows.get(*window).map_or("the instances".into(), |window| self.term(&Term::iri(&window.name)))
        });
        let sources: Vec<_> = names.chain(pattern.stored.then(|| "static data".into())).collect();
        let graph = pattern.graph.as_ref().map(|graph| format!("graph {} of ", self.slot(graph)));
        let time = pattern.time.map(|time| format!(" at {}", self.variable(time)));
        let (graph, time) = (graph.unwrap_or_default(), time.unwrap_or_default());
        format!("{} in {graph}{}{time}", self.atom(&pattern.atom), sources.join(" + "))
    }

    fn order(&self, order: &Order) -> String {
        let key =
            |key: &OrderKey| self.variable(key.variable) + if key.descending { " descending" } else { "" };
        order.keys.iter().map(key).chain(["the order of terms".into()]).collect::<Vec<_>>().join(", ")
    }

    fn aggregate(&self, (variable, aggregate): &(Var, Aggregate)) -> String {
        let distinct = if aggregate.distinct { "distinct " } else { "" };
        let arguments =
            if aggregate.arguments.is_empty() { "*".into() } else { self.variables(&aggregate.arguments) };
        format!("{} = {:?} of {distinct}{arguments}", self.variable(*variable), aggregate.aggregator)
    }

    fn step(&self, step: &Step) -> String {
        match step {
            Step::Filter(condition) => format!("Filter {}", self.expression(condition)),
            Step::Bind(variable, value) => {
                format!("Bind {} = {}", self.variable(*variable), self.expression(value))
            }
            Step::Lookup(pattern) => format!("Look up {}", self.pattern(pattern, &[])),
            Step::Optional(steps) => {
                format!(
                    "Optionally: {}",
                    steps.iter().map(|step| self.step(step)).collect::<Vec<_>>().join("; ")
                )
            }
            Step::Project => "Project".into(),
        }
    }

    fn conditions(&self, filters: &[Expr]) -> String {
        filters.iter().map(|filter| format!(" if {}", self.expression(filter))).collect()
    }

    fn operator(&self, operator: &Operator) -> String {
        match operator {
            Operator::Values { variables, rows } => {
                format!("Values of {}: {} rows", self.variables(variables), rows.len())
            }
            Operator::Now(variable) => format!("Now as {}", self.variable(*variable)),
            Operator::Star { key, .. } => format!("Star on {}", self.variables(key)),
            Operator::Step { step, .. } => self.step(step),
            Operator::Union(_) => "Union".into(),
            Operator::Join { key, filters, .. } => {
                format!("Join on {}{}", self.variables(key), self.conditions(filters))
            }
            Operator::Band { values, comparison, .. } => {
                format!("Band on {}: {comparison:?}", self.variables(values))
            }
            Operator::LeftJoin { key, .. } => format!("Left join on {}", self.variables(key)),
            Operator::Antijoin { key, .. } => format!("Antijoin on {}", self.variables(key)),
            Operator::Distinct(_) => "Distinct".into(),
            Operator::Aggregate { key, aggregates, .. } => {
                let aggregates: Vec<_> =
                    aggregates.iter().map(|aggregate| self.aggregate(aggregate)).collect();
                format!("Group by {}: {}", self.variables(key), aggregates.join(", "))
            }
            Operator::TopK { order, offset, limit, .. } => {
                let limit = limit.map_or("all".into(), |limit| limit.to_string());
                format!("Top {limit} after {offset}, by {}", self.order(order))
            }
            Operator::Reach { from, to, .. } => {
                format!("Reach {} from {}", self.variable(*to), self.variable(*from))
            }
            Operator::Identify { seed, .. } => format!("Identify as {}", self.variable(*seed)),
            Operator::Delay { due, .. } => format!("Delay until {}", self.variable(*due)),
        }
    }
}

impl Plan {
    /// A triple pattern as the query could write it.
    pub fn describe(&self, atom: &Atom) -> String {
        Names { variables: &self.variables, prefixes: &self.heading.prefixes }.atom(atom)
    }

    /// The plan as a tree, result first. With `activity`, each node has its rows and its state.
    pub fn explain(&self, windows: &[Window], activity: Option<&[Activity]>) -> String {
        let names = Names { variables: &self.variables, prefixes: &self.heading.prefixes };
        let mut text = String::new();
        for window in windows {
            let [name, stream] = [&*window.name, &window.stream].map(|name| names.term(&Term::iri(name)));
            let _ = writeln!(text, "Window {name} on {stream} {}", window.extent);
        }
        let _ = writeln!(
            text,
            "Report {}, by {}",
            names.variables(&self.output.columns),
            names.order(&self.output)
        );
        let mut shown = Vec::new();
        let mut stack = vec![(self.result, 1)];
        while let Some((id, depth)) = stack.pop() {
            let node = &self.nodes[id.0];
            if let Operator::Step { input, step: Step::Project } = node.operator {
                stack.push((input, depth));
                continue;
            }
            let indent = "  ".repeat(depth);
            if shown.contains(&id) {
                let _ = writeln!(text, "{indent}(#{} again)", id.0);
                continue;
            }
            shown.push(id);
            let figures = activity.map(|activity| self.figures(id, activity)).unwrap_or_default();
            let _ = writeln!(text, "{indent}#{} {}{figures}", id.0, names.operator(&node.operator));
            if let Operator::Star { arms, .. } = &node.operator {
                for arm in arms {
                    let _ = writeln!(
                        text,
                        "{indent}  {}{}",
                        names.pattern(&arm.pattern, windows),
                        names.conditions(&arm.filters)
                    );
                }
            }
            stack.extend(node.operator.inputs().into_iter().rev().map(|input| (input, depth + 1)));
        }
        text
    }

    fn figures(&self, id: NodeId, activity: &[Activity]) -> String {
        let operator = &self.nodes[id.0].operator;
        let state = match operator {
            Operator::Values { .. } | Operator::Now(_) | Operator::Step { .. } | Operator::Union(_) => 0,
            Operator::Star { .. } => activity[id.0].matches,
            Operator::Aggregate { .. } | Operator::Distinct(_) => activity[id.0].live,
            _ => operator.inputs().iter().map(|input| activity[input.0].live).sum(),
        };
        format!("  [rows: {}, state: {state}]", activity[id.0].rows)
    }
}
