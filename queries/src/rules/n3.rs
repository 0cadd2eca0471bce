//! Users' rules, written as plain N3 implications: `{ … } => { … } .`

use std::sync::Arc;

use foldhash::HashMap;
use oxrdf::{BlankNode, GraphName};
use oxttl::N3Parser;
use oxttl::n3::{N3Quad, N3Term};
use spargebra::algebra::Function as Sparql;
use tripletide_model::Term;

use super::templates::contradiction_head;
use super::user::{MOST_ATOMS, new_node};
use super::{Body, Condition, Role, Rule};
use crate::error::{Problem, Source};
use crate::plan::{Atom, Expr, Function, Slot, Var};
use crate::syntax::{Prologue, tokenize};

const BUILT_INS: &str = "http://www.w3.org/2000/10/swap/";

type Formulas = HashMap<BlankNode, Vec<N3Quad>>;

pub(super) fn parse(source: &Source, prologue: &Prologue) -> Result<Vec<Rule>, Problem> {
    let parser =
        N3Parser::new().with_base_iri(prologue.base.as_str()).map_err(|error| Problem::new(0..0, error))?;
    let (mut statements, mut formulas) = (Vec::new(), Formulas::default());
    for quad in parser.for_slice(&source.text) {
        let quad = quad.map_err(|error| {
            Problem::new(
                error.location().start.offset as usize..error.location().end.offset as usize,
                error.message(),
            )
        })?;
        match &quad.graph_name {
            GraphName::BlankNode(formula) => formulas.entry(formula.clone()).or_default().push(quad),
            _ => statements.push(quad),
        }
    }

    // The parser gives no places, but implications come in the order of their arrows.
    let tokens = tokenize(&source.text);
    let arrows = tokens
        .windows(2)
        .filter(|pair| pair[0].is("}") && (pair[1].is_any(&["=", "<"]) || pair[1].text.contains("implies")));
    let mut arrows = arrows.map(|pair| pair[1].span());
    let (mut line, mut counted) = (1, 0);
    let mut rules = Vec::new();
    for statement in &statements {
        let is_implication = built_in(&statement.predicate) == Some("log#implies");
        let span = if is_implication { arrows.next().unwrap_or(counted..counted) } else { counted..counted };
        line += source.text[std::mem::replace(&mut counted, span.start)..span.start].matches('\n').count();
        let name = if is_implication { format!("{}:{line}", source.file) } else { source.file.clone() };
        let mut reader = Reader { formulas: &formulas, name: name.into(), variables: Vec::new() };
        let read = if is_implication {
            reader.implication(statement)
        } else {
            reader.rules(Body::default(), std::slice::from_ref(statement))
        };
        rules.extend(read.map_err(|message| Problem::new(span, message))?);
    }
    Ok(rules)
}

fn built_in(predicate: &N3Term) -> Option<&str> {
    if let N3Term::NamedNode(predicate) = predicate {
        predicate.as_str().strip_prefix(BUILT_INS)
    } else {
        None
    }
}

struct Reader<'a> {
    formulas: &'a Formulas,
    name: Arc<str>,
    variables: Vec<N3Term>,
}

impl<'a> Reader<'a> {
    fn implication(&mut self, statement: &N3Quad) -> Result<Vec<Rule>, String> {
        let mut body = Body::default();
        for quad in self.formula(&statement.subject)? {
            let atom = self.atom(quad)?;
            match built_in(&quad.predicate) {
                Some(name) => body.conditions.push(Condition::Filter(comparison(name, atom)?)),
                None => body.atoms.push(atom),
            }
        }
        let known = body.variables();
        if body
            .conditions
            .iter()
            .any(|condition| condition.expression().variables().iter().any(|v| !known.contains(v)))
        {
            return Err("a comparison has a variable that no triple pattern gives a value".into());
        }
        if body.atoms.len() > MOST_ATOMS {
            return Err(format!("the rule has more triple patterns than the limit of {MOST_ATOMS}"));
        }
        match &statement.object {
            N3Term::Literal(literal) if literal.value() == "false" => {
                Ok(vec![self.rule(contradiction_head(&self.name, &body, &[]), body)])
            }
            conclusion => self.rules(body, self.formula(conclusion)?),
        }
    }

    fn rules(&mut self, mut body: Body, conclusions: &[N3Quad]) -> Result<Vec<Rule>, String> {
        let known = body.variables();
        let heads = conclusions.iter().map(|quad| self.atom(quad)).collect::<Result<Vec<_>, _>>()?;
        for (number, term) in
            self.variables.iter().enumerate().filter(|(number, _)| !known.contains(&Var(*number)))
        {
            // Outside a formula, a blank node is the same node in every statement.
            let label = match term {
                N3Term::Variable(variable) => {
                    return Err(format!("{variable} is in the conclusion, but nothing gives it a value"));
                }
                _ if conclusions[0].graph_name.is_default_graph() => Term::string(&term.to_string()),
                _ => Term::from(number as i64),
            };
            body.conditions.push(Condition::Bind(
                Var(number),
                new_node(Sparql::BNode, &self.name, label.into(), &known),
            ));
        }
        Ok(heads.into_iter().map(|head| self.rule(head, body.clone())).collect())
    }

    fn rule(&self, head: Atom, body: Body) -> Rule {
        let name = |(number, term): (usize, &N3Term)| match term {
            N3Term::Variable(variable) => variable.as_str().into(),
            _ => format!("_{number}"),
        };
        let variables = self.variables.iter().enumerate().map(name).collect();
        Rule {
            name: Arc::clone(&self.name),
            head,
            body,
            negations: Vec::new(),
            axioms: Vec::new(),
            variables,
            role: Role::Plain,
            stratum: 0,
        }
    }

    fn formula(&self, term: &N3Term) -> Result<&'a [N3Quad], String> {
        match term {
            N3Term::BlankNode(formula) => Ok(self.formulas.get(formula).map_or(&[], Vec::as_slice)),
            _ => Err(format!("each side of an implication must be a formula in braces, not {term}")),
        }
    }

    fn atom(&mut self, quad: &N3Quad) -> Result<Atom, String> {
        let [subject, predicate, object] =
            [&quad.subject, &quad.predicate, &quad.object].map(|term| match term {
                N3Term::NamedNode(node) => Ok(Slot::Constant(node.into())),
                N3Term::Literal(literal) => Ok(Slot::Constant(literal.into())),
                N3Term::BlankNode(node) if self.formulas.contains_key(node) => {
                    Err("a formula inside a statement is not supported")
                }
                _ => {
                    if !self.variables.contains(term) {
                        self.variables.push(term.clone());
                    }
                    Ok(Slot::Variable(Var(self.variables.iter().take_while(|other| *other != term).count())))
                }
            });
        Ok([subject?, predicate?, object?])
    }
}

fn comparison(name: &str, [left, _, right]: Atom) -> Result<Expr, String> {
    let (function, is_negated) = match name {
        "math#greaterThan" => (Function::Greater, false),
        "math#lessThan" => (Function::Less, false),
        "math#notGreaterThan" => (Function::LessOrEqual, false),
        "math#notLessThan" => (Function::GreaterOrEqual, false),
        "math#equalTo" | "math#notEqualTo" => (Function::Equal, name.contains("not")),
        "log#equalTo" | "log#notEqualTo" => (Function::SameTerm, name.contains("not")),
        _ => {
            return Err(format!(
                "the built-in {} is not supported: write the rule as CONSTRUCT",
                name.replace('#', ":")
            ));
        }
    };
    let comparison = function.of([left, right]);
    Ok(if is_negated { comparison.negated() } else { comparison })
}
