//! Mappings: `CONSTRUCT` queries whose variables are the fields of a record, as in Tarql.
//!
//! A mapping matches no triples, so it is a list of actions on one row. Each group in it sees the
//! fields, and all that was bound before it.

use oxiri::Iri;
use spargebra::algebra::{Expression, Function as Sparql, GraphPattern};
use spargebra::term::{GraphNamePattern, QuadPattern, TermPattern, Variable};
use tripletide_model::Term;

use crate::error::{Problem, QueryError};
use crate::functions::Functions;
use crate::lower::expressions::{Environment, Special, resolve};
use crate::lower::{Refusal, ground_term, refuse};
use crate::plan::{Expr, Function, Var};
use crate::query::Parsed;
use crate::syntax::with_stack_for;

/// How many solutions one row may have.
const MOST_SOLUTIONS: usize = 1_000_000;

/// The variables that new values follow from: one for the record, and one for its solutions.
pub const SEED: Var = Var(0);
/// See [`SEED`].
pub const SOLUTION: Var = Var(1);

/// Work on one row of a mapping.
#[derive(Clone, Debug)]
pub enum Action {
    /// Keeps the row if the expression is true.
    Filter(Expr),
    /// Sets a variable, or drops the row if that has another value. An error changes nothing.
    Bind(Var, Expr),
    /// Goes on with each result of the actions, or else with the row as it is.
    Optional(Vec<Action>),
    /// Goes on with each result of each branch.
    Union(Vec<Vec<Action>>),
}

/// A mapping, ready to be run. A variable is a position in a row.
#[derive(Clone, Debug)]
pub struct MappingPlan {
    /// The variables that fields supply, each with its name and whether nothing else can.
    pub fields: Vec<(Var, String, bool)>,
    /// How many variables there are.
    pub width: usize,
    /// The `WHERE` clause.
    pub actions: Vec<Action>,
    /// The triples of each solution.
    pub template: Vec<[Expr; 3]>,
}

struct Lowering<'a> {
    query: &'a Parsed,
    names: Vec<String>,
    fields: Vec<(Var, String, bool)>,
    calls: i64,
}

pub(crate) fn plan(query: &Parsed) -> Result<MappingPlan, QueryError> {
    let lowering = Lowering { query, names: vec![String::new(); 2], fields: Vec::new(), calls: 0 };
    with_stack_for(query.size, || lowering.plan())
        .map_err(|Refusal { word, message }| Problem::new(query.locate(&word), message).within(&query.source))
}

fn most_solutions(actions: &[Action]) -> usize {
    let each = actions.iter().map(|action| match action {
        Action::Optional(inner) => most_solutions(inner),
        Action::Union(branches) => {
            branches.iter().map(|branch| most_solutions(branch)).fold(0, usize::saturating_add)
        }
        _ => 1,
    });
    each.fold(1, usize::saturating_mul)
}

impl Lowering<'_> {
    fn plan(mut self) -> Result<MappingPlan, Refusal> {
        let query = self.query;
        let spargebra::Query::Construct { pattern, dataset: None, .. } = &query.algebra else {
            return refuse("FROM", "a mapping is a CONSTRUCT query, without FROM");
        };
        if !query.declarations.windows.is_empty() {
            return refuse("FROM", "a mapping sees one record at a time, and has no windows");
        }
        let mut actions = Vec::new();
        self.lower(
            if let GraphPattern::Project { inner, .. } = pattern { inner } else { pattern },
            &mut actions,
        )?;
        if most_solutions(&actions) > MOST_SOLUTIONS {
            return refuse(
                "WHERE",
                format!("a record could have more solutions than the limit of {MOST_SOLUTIONS}"),
            );
        }
        let mut template = Vec::new();
        for QuadPattern { subject, predicate, object, graph_name } in &query.template {
            if *graph_name != GraphNamePattern::DefaultGraph {
                return refuse("GRAPH", "each record is a graph already, so a mapping has no GRAPH");
            }
            template
                .push([subject, &predicate.clone().into(), object].map(|term| self.term(term, &mut actions)));
        }
        Ok(MappingPlan { fields: self.fields, width: self.names.len(), actions, template })
    }

    fn term(&mut self, term: &TermPattern, actions: &mut Vec<Action>) -> Expr {
        match term {
            TermPattern::NamedNode(node) => Expr::Constant(node.into()),
            TermPattern::Literal(literal) => Expr::Constant(literal.into()),
            TermPattern::Variable(variable) => self.variable(variable),
            TermPattern::BlankNode(label) => {
                let (place, is_new) = self.place(&label.to_string());
                if is_new {
                    actions.push(Action::Bind(place, self.seeded(&Sparql::BNode, Vec::new())));
                }
                place.into()
            }
        }
    }

    fn place(&mut self, name: &str) -> (Var, bool) {
        let known = self.names.iter().position(|other| other == name);
        self.names.extend(known.is_none().then(|| name.into()));
        (Var(known.unwrap_or(self.names.len() - 1)), known.is_none())
    }

    /// A variable is a field's unless `BIND` is the first to mention it.
    fn field(&mut self, variable: &Variable, is_required: bool) -> Var {
        let (place, is_new) = self.place(variable.as_str());
        self.fields.extend(is_new.then(|| (place, variable.as_str().into(), is_required)));
        place
    }

    fn seeded(&mut self, function: &Sparql, mut arguments: Vec<Expr>) -> Expr {
        self.calls -= 1;
        if arguments.is_empty() {
            // Each solution has a value of its own.
            arguments.push(Term::from(self.calls).into());
            arguments.push(SOLUTION.into());
        }
        Function::Seeded(function.clone()).of([SEED.into()].into_iter().chain(arguments))
    }

    fn expression(&mut self, expression: &Expression) -> Result<Expr, Refusal> {
        let mut expression = resolve(expression, self)?;
        self.read_fields_as_text(&mut expression);
        Ok(expression)
    }

    /// A column of identifiers may hold some that look like numbers, which must not fail as text.
    fn read_fields_as_text(&self, expression: &mut Expr) {
        let Expr::Call(function, arguments) = expression else { return };
        let texts = match function {
            Function::Library(Sparql::Concat | Sparql::Contains | Sparql::StrStarts | Sparql::StrEnds)
            | Function::Library(Sparql::StrBefore | Sparql::StrAfter | Sparql::Replace | Sparql::Regex) => {
                usize::MAX
            }
            Function::Library(Sparql::EncodeForUri | Sparql::StrDt | Sparql::StrLang | Sparql::StrLen)
            | Function::Library(
                Sparql::SubStr | Sparql::UCase | Sparql::LCase | Sparql::Md5 | Sparql::Sha1,
            )
            | Function::Library(Sparql::Sha256 | Sparql::Sha384 | Sparql::Sha512)
            | Function::Iri(_) => 1,
            _ => 0,
        };
        for (position, argument) in arguments.iter_mut().enumerate() {
            match argument {
                Expr::Variable(variable)
                    if position < texts
                        && self.fields.iter().any(|(field, _, is_only)| field == variable && *is_only) =>
                {
                    *argument = Function::Library(Sparql::Str).of([*variable]);
                }
                _ => self.read_fields_as_text(argument),
            }
        }
    }

    fn group(&mut self, pattern: &GraphPattern) -> Result<Vec<Action>, Refusal> {
        let mut actions = Vec::new();
        self.lower(pattern, &mut actions).map(|()| actions)
    }

    fn lower(&mut self, pattern: &GraphPattern, actions: &mut Vec<Action>) -> Result<(), Refusal> {
        let action = match pattern {
            GraphPattern::Bgp { patterns } if patterns.is_empty() => return Ok(()),
            GraphPattern::Join { left, right } | GraphPattern::Lateral { left, right } => {
                return self.lower(left, actions).and_then(|()| self.lower(right, actions));
            }
            GraphPattern::Filter { expr, inner } => {
                self.lower(inner, actions)?;
                Action::Filter(self.expression(expr)?)
            }
            GraphPattern::Extend { inner, variable, expression } => {
                self.lower(inner, actions)?;
                let (value, (place, _)) = (self.expression(expression)?, self.place(variable.as_str()));
                if self.fields.iter().any(|(field, _, is_only)| *field == place && *is_only) {
                    return refuse(
                        variable,
                        format!("{variable} is read as a field, so give BIND's value another name"),
                    );
                }
                Action::Bind(place, value)
            }
            GraphPattern::LeftJoin { left, right, expression } => {
                self.lower(left, actions)?;
                let mut inner = self.group(right)?;
                if let Some(condition) = expression {
                    inner.push(Action::Filter(self.expression(condition)?));
                }
                Action::Optional(inner)
            }
            GraphPattern::Union { left, right } => Action::Union(vec![self.group(left)?, self.group(right)?]),
            GraphPattern::Values { variables, bindings } => {
                let places: Vec<_> = variables.iter().map(|variable| self.field(variable, false)).collect();
                let bind = |(place, term): (&Var, &Option<_>)| {
                    Action::Bind(*place, ground_term(term.as_ref()).into())
                };
                Action::Union(bindings.iter().map(|row| places.iter().zip(row).map(bind).collect()).collect())
            }
            _ => {
                let message = "a mapping sees one record and no triples: it can have BIND, FILTER, VALUES, OPTIONAL and UNION";
                return refuse("WHERE", message);
            }
        };
        actions.push(action);
        Ok(())
    }
}

impl Environment for Lowering<'_> {
    fn functions(&self) -> (&Functions, &Iri<String>) {
        (&self.query.functions, &self.query.prologue.base)
    }

    fn variable(&mut self, variable: &Variable) -> Expr {
        self.field(variable, true).into()
    }

    fn special(&mut self, special: Special<'_>) -> Result<Expr, Refusal> {
        match special {
            Special::Random(function, arguments) => Ok(self.seeded(function, arguments)),
            Special::Exists(_) => {
                refuse("EXISTS", "a mapping sees one record and no triples, so it has no EXISTS")
            }
            _ => refuse("NOW", "a mapping cannot ask for the time: name the record's with --time-field"),
        }
    }
}
