//! Reads the notation of `tables`, and specialises its lines to a schema.
//!
//! Besides triple patterns, a schema part may have `?list has ?member` and `?x is KIND`. A body may
//! have `?x is KIND`; `?x unequated ?y`, for different terms that are not both literals; `?x equals
//! ?y` and `?x differs ?y`, for the values of literals; `?x in ?d` and `?x notIn ?d`, for datatypes;
//! and `?v valueOf ?x`. A predicate such as `literal:` or `values:?p` is the reasoner's own, in the
//! second case one for each `?p`.

use std::sync::{Arc, LazyLock};

use spargebra::algebra::Function as Sparql;
use tripletide_model::vocabulary::{OWL, RDF, RDFS, expand};
use tripletide_model::{Graph, Term, Triple};

use super::tables::DATATYPES;
use super::{Body, Condition, Role, Rule, contradiction, lists, steps_of};
use crate::plan::{Atom, Expr, Function, Slot, Var};

static KNOWN_DATATYPES: LazyLock<Vec<Term>> =
    LazyLock::new(|| DATATYPES.split_whitespace().map(expand).collect());

/// One line of a table.
pub(super) struct Template {
    schema: Vec<Premise>,
    /// A rule for each atom of the head.
    rules: Vec<Rule>,
    /// Variables that stand for a relation of the reasoner's: its family, and what it is about.
    families: Vec<(Var, &'static str, Var)>,
}

enum Premise {
    Triple(Atom),
    Member { list: Var, member: Var },
    Is(Var, &'static str),
}

#[derive(Default)]
struct Reader {
    variables: Vec<String>,
    families: Vec<(Var, &'static str, Var)>,
}

/// The head of a rule that finds a contradiction about the subject of its first atom.
pub(super) fn contradiction_head(name: &str, body: &Body, axioms: &[Triple]) -> Atom {
    let about = body.atoms.first().map_or(Slot::Constant(contradiction()), |atom| atom[0].clone());
    [about, Slot::Constant(contradiction()), Slot::Constant(Term::string(&format!("{name} {axioms:?}")))]
}

/// The relation of the reasoner's that belongs to a family and is about a term.
pub(super) fn relation(family: &str, about: &Term) -> Term {
    Term::internal(&format!("{family} {about}"))
}

/// Two different terms, of which at least one is a name.
pub(super) fn unequated(a: Expr, b: Expr) -> Expr {
    let literals = [&a, &b].map(|term| Function::Library(Sparql::IsLiteral).of([term.clone()]));
    Function::Or.of([Function::SameTerm.of([a, b]), Function::And.of(literals)]).negated()
}

pub(super) fn read(table: &'static str) -> Vec<Template> {
    let line = |line: &'static str| {
        let (label, rest) = line.split_once(':')?;
        let (schema, rest) = rest.split_once('|')?;
        let (body, head) = rest.split_once("=>")?;
        let (name, role) = label.split_once(' ').unwrap_or((label, "Plain"));
        let roles = [
            Role::Plain,
            Role::Subclass,
            Role::Subproperty,
            Role::Reflexive,
            Role::Replacing,
            Role::Renaming,
            Role::Equality,
            Role::Spanning,
        ];
        let role = roles.into_iter().find(|known| format!("{known:?}") == role)?;

        let mut reader = Reader::default();
        let schema = triples(schema).map(|words| reader.premise(words)).collect();
        let mut parts = Body::default();
        triples(body).for_each(|words| reader.add(words, &mut parts));
        let mut heads: Vec<_> = triples(head).map(|words| reader.atom(words)).collect();
        if heads.is_empty() {
            heads.push(contradiction_head(name, &parts, &[]));
        }
        let (name, variables): (Arc<str>, Arc<[String]>) = (name.into(), reader.variables.into());
        let rule = |head| Rule {
            name: Arc::clone(&name),
            head,
            body: parts.clone(),
            negations: Vec::new(),
            axioms: Vec::new(),
            variables: Arc::clone(&variables),
            role,
            stratum: 0,
        };
        Some(Template { schema, rules: heads.into_iter().map(rule).collect(), families: reader.families })
    };
    table.lines().skip(1).map(|text| line(text).expect("the tables are well formed")).collect()
}

fn triples(text: &'static str) -> impl Iterator<Item = [&'static str; 3]> {
    text.split(',').filter_map(|part| part.split_whitespace().collect::<Vec<_>>().try_into().ok())
}

impl Reader {
    fn variable(&mut self, name: &str) -> Var {
        let name = name.trim_start_matches('?');
        Var(self.variables.iter().position(|other| other == name).unwrap_or_else(|| {
            self.variables.push(name.into());
            self.variables.len() - 1
        }))
    }

    fn atom(&mut self, words: [&'static str; 3]) -> Atom {
        words.map(|word| match word.split_once(":?") {
            _ if word.starts_with('?') => Slot::Variable(self.variable(word)),
            Some((family, about)) => {
                let (variable, about) = (self.variable(word), self.variable(about));
                self.families.push((variable, family, about));
                Slot::Variable(variable)
            }
            None if word.ends_with(':') => Slot::Constant(Term::internal(word.trim_end_matches(':'))),
            None if word == "same" => Slot::Constant(steps_of(&expand("owl:sameAs"))),
            None => Slot::Constant(expand(if word == "a" { "rdf:type" } else { word })),
        })
    }

    fn premise(&mut self, words: [&'static str; 3]) -> Premise {
        match words {
            [list, "has", member] => {
                Premise::Member { list: self.variable(list), member: self.variable(member) }
            }
            [term, "is", kind] => Premise::Is(self.variable(term), kind),
            _ => Premise::Triple(self.atom(words)),
        }
    }

    fn add(&mut self, words @ [left, verb, right]: [&'static str; 3], body: &mut Body) {
        if !["is", "unequated", "equals", "differs", "in", "notIn", "valueOf"].contains(&verb) {
            return body.atoms.push(self.atom(words));
        }
        let a = self.variable(left);
        let value = |term: Var| Function::Coalesce.of([Function::Canonical.of([term]), term.into()]);
        let iri_matches = |pattern: String| {
            Function::Library(Sparql::Regex)
                .of([Function::Library(Sparql::Str).of([a]), Term::string(&pattern).into()])
        };
        let is_literal = Function::Library(Sparql::IsLiteral).of([a]);
        let filter = match (verb, right) {
            ("is", "literal") => is_literal,
            ("is", "node") => is_literal.negated(),
            ("is", "membership") => iri_matches(format!("^{RDF}_[1-9][0-9]*$")),
            // One of the user's own properties or classes, or a class that any individual has.
            ("is", _) => {
                let is_standard = Function::Coalesce
                    .of([iri_matches(format!("^({RDF}|{RDFS}|{OWL})")), Term::from(false).into()]);
                Function::Or
                    .of([is_standard.negated(), iri_matches(format!("^{OWL}(Thing|NamedIndividual)$"))])
            }
            ("unequated", _) => unequated(a.into(), self.variable(right).into()),
            ("equals", _) => Function::SameTerm.of([a, self.variable(right)].map(value)),
            ("differs", _) => Function::SameTerm
                .of([a, self.variable(right)].map(|term| Function::Canonical.of([term])))
                .negated(),
            ("in", _) => Function::InDatatype.of([a, self.variable(right)]),
            ("notIn", _) => Function::InDatatype.of([a, self.variable(right)]).negated(),
            _ => return body.conditions.push(Condition::Bind(a, value(self.variable(right)))),
        };
        body.conditions.push(Condition::Filter(filter));
    }
}

impl Template {
    /// Adds a rule for each match of the schema part.
    pub(super) fn specialise(&self, schema: &Graph, rules: &mut Vec<Arc<Rule>>) {
        let values = vec![Term::UNBOUND; self.rules[0].variables.len()];
        self.match_from(0, schema, &values, &mut Vec::new(), rules);
    }

    fn match_from(
        &self,
        next: usize,
        schema: &Graph,
        values: &[Term],
        axioms: &mut Vec<Triple>,
        rules: &mut Vec<Arc<Rule>>,
    ) {
        let mut bind = |variable: Var, terms: Vec<Term>| {
            let mut values = values.to_vec();
            for term in terms {
                values[variable.0] = term;
                self.match_from(next + 1, schema, &values, axioms, rules);
            }
        };
        match self.schema.get(next) {
            None => self.instantiate(values, axioms, rules),
            Some(Premise::Member { list, member }) => bind(*member, lists::members(schema, &values[list.0])),
            Some(Premise::Is(variable, kind)) => bind(*variable, of_kind(kind, &values[variable.0], schema)),
            Some(Premise::Triple(atom)) => {
                let known = |slot: &'_ Slot| {
                    slot.constant()
                        .or_else(|| values.get(slot.variable()?.0))
                        .filter(|term| term.is_bound())
                        .cloned()
                };
                let known = atom.each_ref().map(known);
                let mut values = values.to_vec();
                for triple in schema.matching(known.each_ref().map(Option::as_ref)) {
                    for (slot, term) in atom.iter().zip(&triple) {
                        slot.variable().into_iter().for_each(|variable| values[variable.0] = term.clone());
                    }
                    axioms.push(triple);
                    self.match_from(next + 1, schema, &values, axioms, rules);
                    axioms.pop();
                }
            }
        }
    }

    fn instantiate(&self, values: &[Term], axioms: &[Triple], rules: &mut Vec<Arc<Rule>>) {
        let value = |variable: Var| match self.families.iter().find(|(other, ..)| *other == variable) {
            Some((_, family, about)) => Slot::Constant(relation(family, &values[about.0])),
            None if values[variable.0].is_bound() => Slot::Constant(values[variable.0].clone()),
            None => Slot::Variable(variable),
        };
        for rule in &self.rules {
            let mut rule = Rule { axioms: axioms.to_vec(), ..rule.substitute(&value) };
            if rule.head[1]
                .constant()
                .is_some_and(|predicate| predicate.is_internal() && *predicate == contradiction())
            {
                rule.head = contradiction_head(&rule.name, &rule.body, axioms);
            }
            if !rule.body.atoms.contains(&rule.head) {
                rules.push(Arc::new(rule));
            }
        }
    }
}

/// The terms of a kind: all of them, or only `given` if that is bound.
fn of_kind(kind: &str, given: &Term, schema: &Graph) -> Vec<Term> {
    let is_membership = |term: &Term| {
        let number = term.as_iri().and_then(|iri| iri.strip_prefix(RDF)?.strip_prefix('_'));
        number.is_some_and(|number| !number.starts_with('0') && number.parse::<u64>().is_ok())
    };
    let fits = match kind {
        "datatype" if !given.is_bound() => return KNOWN_DATATYPES.clone(),
        "membership" => {
            return schema
                .relations()
                .map(|(predicate, _)| predicate.clone())
                .filter(is_membership)
                .collect();
        }
        "datatype" => KNOWN_DATATYPES.contains(given),
        "literal" => given.is_literal(),
        "node" => !given.is_literal(),
        number => given.as_numeric().is_some_and(|given| Ok(given.to_f64()) == number.parse()),
    };
    fits.then(|| given.clone()).into_iter().collect()
}
