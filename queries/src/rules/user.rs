//! Users' rules, written as SPARQL `CONSTRUCT` queries, one after another.

use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use oxiri::Iri;
use spargebra::algebra::{Expression, Function as Sparql, GraphPattern};
use spargebra::term::{TermPattern, TriplePattern, Variable};
use tripletide_model::Term;

use super::{Body, Condition, Role, Rule, n3};
use crate::error::{Problem, Source};
use crate::functions::Functions;
use crate::lower::expressions::{Environment, Special, conjuncts, resolve};
use crate::lower::{Refusal, ground_term, refuse};
use crate::plan::{Atom, Expr, Function, Slot, Var};
use crate::syntax::{self, Prologue, Token};

/// `UNION` and `VALUES` multiply a rule into one for each choice.
const MOST_ALTERNATIVES: usize = 10_000;
pub(super) const MOST_ATOMS: usize = 64;

pub(crate) fn parse(
    source: &Source,
    mut prologue: Prologue,
    functions: &Functions,
) -> Result<Vec<Rule>, Problem> {
    let tokens = syntax::tokenize(&source.text);
    if !tokens.iter().any(|token| token.is_any(&["CONSTRUCT", "SELECT", "INSERT"])) {
        return n3::parse(source, &prologue);
    }
    let mut rules = Vec::new();
    let (mut line, mut counted) = (1, 0);
    for tokens in split(&tokens) {
        let outer = prologue.clone();
        prologue.read(tokens)?;
        let size = syntax::check_limits(tokens)?;
        let start = tokens
            .iter()
            .find(|token| token.is_any(&["CONSTRUCT", "SELECT", "ASK", "DESCRIBE"]))
            .unwrap_or(&tokens[0]);
        line += source.text[mem::replace(&mut counted, start.start)..start.start].matches('\n').count();
        let rewritten = syntax::rewrite(&source.text, tokens, &prologue)?;
        let name = rewritten.declarations.name.unwrap_or_else(|| format!("{}:{line}", source.file));
        let is_plain = rewritten.declarations.windows.is_empty() && rewritten.quad_template.is_none();
        rules.extend(syntax::with_stack_for(size, || {
            let spargebra::Query::Construct { template, pattern, dataset: None, .. } =
                rewritten.sparql.parse_query(&outer)?
            else {
                return Err(Problem::new(start.span(), "a rule must be a CONSTRUCT query without FROM"));
            };
            let mut reader = Reader {
                functions,
                base: &prologue.base,
                name: name.into(),
                variables: Vec::new(),
                names: HashMap::default(),
            };
            let rules = if is_plain {
                reader.rules(&template, &pattern)
            } else {
                refuse("", "a rule cannot name windows or graphs")
            };
            rules.map_err(|Refusal { word, message }| {
                let place = tokens
                    .iter()
                    .find(|token| token.is(&word) || prologue.resolve(token).is_ok_and(|iri| iri == word));
                Problem::new(place.unwrap_or(start).span(), message)
            })
        })?);
    }
    Ok(rules)
}

/// The tokens of each rule, with the declarations before it.
fn split<'a, 'b>(tokens: &'a [Token<'b>]) -> Vec<&'a [Token<'b>]> {
    let mut starts = vec![0];
    let mut has_rule = false;
    for (index, token) in tokens.iter().enumerate() {
        if has_rule && token.is_any(&["PREFIX", "BASE", "REGISTER", "CONSTRUCT"]) {
            starts.push(index);
            has_rule = false;
        }
        has_rule |= token.is("CONSTRUCT");
    }
    starts.push(tokens.len());
    let without_separator = |rule: &'a [Token<'b>]| match rule {
        [rest @ .., last] if !rest.is_empty() && last.is_any(&[";", "."]) => rest,
        _ => rule,
    };
    starts.windows(2).map(|bounds| without_separator(&tokens[bounds[0]..bounds[1]])).collect()
}

/// One way of matching a rule's pattern.
#[derive(Clone, Default)]
struct Alternative {
    body: Body,
    negations: Vec<Body>,
}

impl Alternative {
    fn and(&self, other: &Self) -> Self {
        let atoms = [&self.body.atoms[..], &other.body.atoms].concat();
        let conditions = [&self.body.conditions[..], &other.body.conditions].concat();
        Self { body: Body { atoms, conditions }, negations: [&self.negations[..], &other.negations].concat() }
    }
}

/// A node that is new for each match of `body`, and the same whenever that match is made again.
pub(super) fn new_node(function: Sparql, rule: &str, label: Expr, known: &[Var]) -> Expr {
    Function::Seeded(function)
        .of([Term::string(rule).into(), label].into_iter().chain(known.iter().copied().map(Expr::from)))
}

struct Reader<'a> {
    functions: &'a Functions,
    base: &'a Iri<String>,
    name: Arc<str>,
    variables: Vec<String>,
    names: HashMap<String, Var>,
}

impl Reader<'_> {
    fn rules(&mut self, template: &[TriplePattern], pattern: &GraphPattern) -> Result<Vec<Rule>, Refusal> {
        let pattern = if let GraphPattern::Project { inner, .. } = pattern { inner } else { pattern };
        let alternatives = self.alternatives(pattern, &[])?;
        self.names.retain(|name, _| name.starts_with('?'));
        let first_new = self.variables.len();
        let heads: Vec<_> = template.iter().map(|triple| self.atom(triple)).collect();
        let is_blank =
            |variable: &Var| variable.0 >= first_new && self.variables[variable.0].starts_with('_');

        let variables: Arc<[String]> = self.variables.as_slice().into();
        let mut rules = Vec::new();
        for head in &heads {
            let before = rules.len();
            for Alternative { body, negations } in &alternatives {
                if body.atoms.len() + negations.iter().map(|negation| negation.atoms.len()).sum::<usize>()
                    > MOST_ATOMS
                {
                    return refuse(
                        "WHERE",
                        format!("the rule has more triple patterns than the limit of {MOST_ATOMS}"),
                    );
                }
                let (known, mut body) = (body.variables(), body.clone());
                for blank in head.iter().filter_map(Slot::variable).filter(is_blank) {
                    body.conditions.push(Condition::Bind(
                        blank,
                        new_node(Sparql::BNode, &self.name, Term::from(blank.0 as i64).into(), &known),
                    ));
                }
                let known = body.variables();
                if head.iter().filter_map(Slot::variable).all(|variable| known.contains(&variable)) {
                    let (name, variables) = (Arc::clone(&self.name), Arc::clone(&variables));
                    let (head, negations) = (head.clone(), negations.clone());
                    rules.push(Rule {
                        name,
                        head,
                        body,
                        negations,
                        axioms: Vec::new(),
                        variables,
                        role: Role::Plain,
                        stratum: 0,
                    });
                }
            }
            let known =
                alternatives.first().filter(|_| rules.len() == before).map(|first| first.body.variables());
            let mut missing = head
                .iter()
                .filter_map(Slot::variable)
                .filter(|v| !is_blank(v) && known.as_ref().is_some_and(|k| !k.contains(v)));
            if let Some(variable) = missing.next() {
                let name = format!("?{}", self.variables[variable.0]);
                return refuse(
                    &name,
                    format!("{name} is in the rule's template, but nothing gives it a value"),
                );
            }
        }
        Ok(rules)
    }

    fn named(&mut self, name: String) -> Var {
        let next = Var(self.variables.len());
        let shown = name.strip_prefix('?').map_or_else(|| format!("_{}", next.0), str::to_owned);
        let variable = *self.names.entry(name).or_insert(next);
        self.variables.extend((variable == next).then_some(shown));
        variable
    }

    fn atom(&mut self, triple: &TriplePattern) -> Atom {
        [&triple.subject, &triple.predicate.clone().into(), &triple.object].map(|term| match term {
            TermPattern::NamedNode(node) => Slot::Constant(node.into()),
            TermPattern::Literal(literal) => Slot::Constant(literal.into()),
            TermPattern::BlankNode(_) | TermPattern::Variable(_) => {
                Slot::Variable(self.named(term.to_string()))
            }
        })
    }

    /// `outer` are the variables that an enclosing `EXISTS` supplies.
    fn alternatives(&mut self, pattern: &GraphPattern, outer: &[Var]) -> Result<Vec<Alternative>, Refusal> {
        let body =
            |atoms, conditions| Alternative { body: Body { atoms, conditions }, negations: Vec::new() };
        let unsupported = |word: &str, what: &str| refuse(word, format!("{what} not supported in a rule"));
        let alternatives = match pattern {
            GraphPattern::Bgp { patterns } => {
                vec![body(patterns.iter().map(|triple| self.atom(triple)).collect(), Vec::new())]
            }
            GraphPattern::Union { left, right } => {
                [self.alternatives(left, outer)?, self.alternatives(right, outer)?].concat()
            }
            GraphPattern::Join { left, right } => {
                let (left, right) = (self.alternatives(left, outer)?, self.alternatives(right, outer)?);
                left.iter()
                    .flat_map(|left| right.iter().map(|right| left.and(right)))
                    .take(MOST_ALTERNATIVES + 1)
                    .collect()
            }
            GraphPattern::Values { variables, bindings } => {
                let variables: Vec<_> =
                    variables.iter().map(|variable| self.named(variable.to_string())).collect();
                let row = |row: &Vec<_>| {
                    let values = variables.iter().zip(row.iter().map(Option::as_ref).map(ground_term));
                    values
                        .filter(|(_, term)| term.is_bound())
                        .map(|(variable, term)| Condition::Bind(*variable, term.into()))
                        .collect()
                };
                bindings.iter().map(|values| body(Vec::new(), row(values))).collect()
            }
            GraphPattern::Extend { inner, variable, expression } => {
                let mut alternatives = self.alternatives(inner, outer)?;
                for Alternative { body, .. } in &mut alternatives {
                    let value = self.expression(expression, &[outer, &body.variables()].concat())?;
                    body.conditions.push(Condition::Bind(self.named(variable.to_string()), value));
                }
                alternatives
            }
            GraphPattern::Filter { expr, inner } => {
                let mut alternatives = self.alternatives(inner, outer)?;
                for conjunct in conjuncts(expr) {
                    let filtered =
                        alternatives.into_iter().map(|alternative| self.filter(alternative, conjunct, outer));
                    alternatives =
                        filtered.take(MOST_ALTERNATIVES + 1).collect::<Result<Vec<_>, _>>()?.concat();
                }
                alternatives
            }
            GraphPattern::Minus { left, right } => {
                let mut alternatives = self.alternatives(left, outer)?;
                for Alternative { body, negations } in &mut alternatives {
                    let known = body.variables();
                    let overlaps = |negation: &Body| {
                        negation.variables().iter().any(|variable| known.contains(variable))
                    };
                    negations.extend(self.negations(right, &known, &[])?.into_iter().filter(overlaps));
                }
                alternatives
            }
            GraphPattern::LeftJoin { .. } => {
                return unsupported("OPTIONAL", "OPTIONAL, which two rules can replace, is");
            }
            GraphPattern::Path { .. } => {
                return unsupported(
                    "WHERE",
                    "a path other than / and ^, which a recursive rule can replace, is",
                );
            }
            GraphPattern::Graph { .. } => return unsupported("GRAPH", "GRAPH is"),
            GraphPattern::Service { .. } | GraphPattern::Lateral { .. } => {
                return unsupported("WHERE", "sequences and LATERAL are");
            }
            _ => return unsupported("SELECT", "sub-queries, aggregates, ORDER BY and LIMIT are"),
        };
        if alternatives.len() > MOST_ALTERNATIVES {
            return refuse(
                "WHERE",
                format!(
                    "UNION and VALUES give the rule more alternatives than the limit of {MOST_ALTERNATIVES}"
                ),
            );
        }
        Ok(alternatives)
    }

    fn filter(
        &mut self,
        mut alternative: Alternative,
        condition: &Expression,
        outer: &[Var],
    ) -> Result<Vec<Alternative>, Refusal> {
        let known = [outer, &alternative.body.variables()].concat();
        match condition {
            Expression::Exists(pattern) => {
                return Ok(self
                    .nested(pattern, &known, &known)?
                    .iter()
                    .map(|inner| alternative.and(inner))
                    .collect());
            }
            Expression::Not(negated) if let Expression::Exists(pattern) = &**negated => {
                alternative.negations.extend(self.negations(pattern, &known, &known)?);
            }
            _ => alternative.body.conditions.push(Condition::Filter(self.expression(condition, &known)?)),
        }
        Ok(vec![alternative])
    }

    /// Reads a pattern that shares only the `shared` variables with the rest of the rule.
    fn nested(
        &mut self,
        pattern: &GraphPattern,
        shared: &[Var],
        outer: &[Var],
    ) -> Result<Vec<Alternative>, Refusal> {
        let names = self.names.clone();
        self.names.retain(|_, variable| shared.contains(variable));
        let alternatives = self.alternatives(pattern, outer);
        self.names = names;
        alternatives
    }

    fn negations(
        &mut self,
        pattern: &GraphPattern,
        shared: &[Var],
        outer: &[Var],
    ) -> Result<Vec<Body>, Refusal> {
        let negation = |alternative: Alternative| match alternative.negations.is_empty() {
            true => Ok(alternative.body),
            false => refuse(
                "EXISTS",
                "a negation inside a negation is not supported in a rule: give the inner one a rule of its own",
            ),
        };
        self.nested(pattern, shared, outer)?.into_iter().map(negation).collect()
    }

    fn expression(&mut self, expression: &Expression, known: &[Var]) -> Result<Expr, Refusal> {
        resolve(expression, &mut InRule { reader: self, known })
    }
}

struct InRule<'a, 'b> {
    reader: &'a mut Reader<'b>,
    known: &'a [Var],
}

impl Environment for InRule<'_, '_> {
    fn functions(&self) -> (&Functions, &Iri<String>) {
        (self.reader.functions, self.reader.base)
    }

    fn variable(&mut self, variable: &Variable) -> Expr {
        let known =
            self.reader.names.get(&variable.to_string()).filter(|variable| self.known.contains(variable));
        known.map_or(Term::UNBOUND.into(), |variable| (*variable).into())
    }

    fn special(&mut self, special: Special<'_>) -> Result<Expr, Refusal> {
        match special {
            Special::Random(function, mut arguments) => {
                let call = || {
                    Term::from(self.reader.named(format!("call {}", self.reader.variables.len())).0 as i64)
                        .into()
                };
                let label = arguments.pop().unwrap_or_else(call);
                Ok(new_node(function.clone(), &self.reader.name, label, self.known))
            }
            Special::Exists(_) => {
                refuse("EXISTS", "in a rule, EXISTS and NOT EXISTS must be a filter of their own")
            }
            Special::Now => {
                refuse("NOW", "NOW() is not supported in a rule: a derived fact has no time of its own")
            }
            Special::Timestamp(_) | Special::Interval(_) => {
                refuse("timestamp", "the times of events are not available in a rule")
            }
        }
    }
}
