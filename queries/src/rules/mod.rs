//! Ontologies and users' rules, compiled to one kind of rule.
//!
//! The schema is closed once, by the rules of [`RuleSet::for_schema`]. The rules about instances
//! are then specialised to it, by [`RuleSet::for_instances`], and a [`Program`] keeps those that
//! a query can observe.

mod demand;
mod lists;
mod n3;
mod profile;
mod program;
mod set;
mod strata;
mod tables;
mod templates;
mod user;

use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use tripletide_model::vocabulary::expand;
use tripletide_model::{Term, Triple};

pub use self::demand::Observation;
pub use self::profile::{affects_schema, is_axiom, outside_profile, watch_for_axioms};
pub use self::program::{Need, Program};
pub use self::set::RuleSet;
pub use self::strata::Unstratified;
pub(crate) use self::user::parse;
use crate::plan::{Atom, Expr, Names, Slot, Var, merged};

/// Which of an ontology's consequences are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entailment {
    /// None.
    None,
    /// Those of RDF Schema.
    Rdfs,
    /// Those of the OWL 2 RL rules.
    OwlRl,
}

impl Entailment {
    /// The name by which it is parsed.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Rdfs => "rdfs",
            Self::OwlRl => "owl-rl",
        }
    }
}

impl FromStr for Entailment {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mut all = [Self::None, Self::Rdfs, Self::OwlRl].into_iter();
        all.find(|entailment| entailment.name().eq_ignore_ascii_case(name))
            .ok_or("expected none, rdfs or owl-rl".into())
    }
}

/// The predicate of the facts that stand for contradictions.
pub fn contradiction() -> Term {
    Term::internal("contradiction")
}

/// The predicate under which the single steps of a transitive property are kept, apart from the
/// paths that they make. Extending paths only by steps keeps the closure of a chain quadratic.
pub fn steps_of(property: &Term) -> Term {
    match property.as_iri() {
        Some(iri) => Term::internal(&format!("step {iri}")),
        None => Term::internal(&format!("step {property}")),
    }
}

/// Derives its head from each match of its body for which no negation has a match.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    /// The standard's name for it, or its place in the user's file.
    pub name: Arc<str>,
    /// What it derives.
    pub head: Atom,
    /// What it matches.
    pub body: Body,
    /// What must have no match.
    pub negations: Vec<Body>,
    /// The facts of the schema to which it was specialised.
    pub axioms: Vec<Triple>,
    /// The names of its variables.
    pub variables: Arc<[String]>,
    /// What the compiler and the engine may assume about it.
    pub role: Role,
    /// It runs after all the rules of lower strata. Only those above 0 depend on negation.
    pub stratum: usize,
}

/// Atoms to match, and conditions on the matches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Body {
    /// The atoms.
    pub atoms: Vec<Atom>,
    /// The conditions, each after those that bind its variables.
    pub conditions: Vec<Condition>,
}

/// A part of a body that is computed rather than matched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Condition {
    /// The expression must be true.
    Filter(Expr),
    /// The variable has the expression's value.
    Bind(Var, Expr),
}

/// What can be assumed about a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// Nothing.
    Plain,
    /// It goes up the closed class hierarchy, so what it derives need not go up again.
    Subclass,
    /// The same for properties.
    Subproperty,
    /// It turns the steps of a transitive property into paths.
    Closing,
    /// It says that a name is the same as itself, which is never a premise.
    Reflexive,
    /// It copies any fact to a name that is the same as its subject or its object.
    Replacing,
    /// It copies any fact to a property that is the same as its own.
    Renaming,
    /// It is some other rule that derives nothing until two different names are the same.
    Equality,
    /// It equates the members of a group, for which a link to the longest-lived one is enough.
    Spanning,
    /// It computes values from facts that those values lead to, and so might never stop.
    Inventing,
}

impl Role {
    /// Whether it derives nothing until two different names are known to be the same.
    pub fn needs_equality(self) -> bool {
        matches!(self, Self::Replacing | Self::Renaming | Self::Equality)
    }

    /// Whether it copies facts between names that are the same.
    pub fn copies(self) -> bool {
        matches!(self, Self::Replacing | Self::Renaming)
    }

    /// Whether it derives the facts of a transitive property, rather than single steps.
    fn closes(self) -> bool {
        matches!(self, Self::Closing | Self::Reflexive)
    }
}

impl Condition {
    /// The expression.
    pub fn expression(&self) -> &Expr {
        let (Self::Filter(expression) | Self::Bind(_, expression)) = self;
        expression
    }
}

impl Body {
    /// The variables that a match binds.
    pub fn variables(&self) -> Vec<Var> {
        let computed = self.conditions.iter().filter_map(|condition| match condition {
            Condition::Bind(variable, _) => Some(*variable),
            Condition::Filter(_) => None,
        });
        merged(self.atoms.iter().flatten().filter_map(Slot::variable).chain(computed))
    }

    fn substitute(&self, value: &impl Fn(Var) -> Slot) -> Self {
        let expression = |expression: &Expr| expression.substitute(&|variable| value(variable).into());
        let conditions = self.conditions.iter().map(|condition| match condition {
            Condition::Filter(filter) => Condition::Filter(expression(filter)),
            Condition::Bind(variable, computed) => match value(*variable) {
                Slot::Variable(variable) => Condition::Bind(variable, expression(computed)),
                constant => Condition::Filter(
                    crate::plan::Function::SameTerm.of([constant.into(), expression(computed)]),
                ),
            },
        });
        Self {
            atoms: self.atoms.iter().map(|atom| substitute(atom, value)).collect(),
            conditions: conditions.collect(),
        }
    }
}

fn substitute(atom: &Atom, value: &impl Fn(Var) -> Slot) -> Atom {
    atom.each_ref().map(|slot| slot.variable().map_or_else(|| slot.clone(), value))
}

impl Rule {
    /// The atoms of its body and of its negations.
    pub fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.body.atoms.iter().chain(self.negations.iter().flat_map(|negation| &negation.atoms))
    }

    /// Whether workers that exchange paths send what it derives. Those of `owl:sameAs` are known to all.
    pub fn is_sent(&self) -> bool {
        static SAME_AS: LazyLock<Term> = LazyLock::new(|| expand("owl:sameAs"));
        self.role == Role::Closing && self.head[1].constant() != Some(&SAME_AS)
    }

    /// The same rule with some variables replaced.
    fn substitute(&self, value: &impl Fn(Var) -> Slot) -> Self {
        Self {
            name: Arc::clone(&self.name),
            head: substitute(&self.head, value),
            body: self.body.substitute(value),
            negations: self.negations.iter().map(|negation| negation.substitute(value)).collect(),
            axioms: self.axioms.clone(),
            variables: Arc::clone(&self.variables),
            role: self.role,
            stratum: self.stratum,
        }
    }

    /// The rule on one line, with IRIs shortened by `prefixes`.
    pub fn describe(&self, prefixes: &[(String, String)]) -> String {
        let names = Names { variables: &self.variables, prefixes };
        let body = |body: &Body| {
            let conditions = body.conditions.iter().map(|condition| match condition {
                Condition::Filter(filter) => names.expression(filter),
                Condition::Bind(variable, value) => {
                    format!("{} = {}", names.variable(*variable), names.expression(value))
                }
            });
            body.atoms.iter().map(|atom| names.atom(atom)).chain(conditions).collect::<Vec<_>>().join(", ")
        };
        let negations = self.negations.iter().map(|negation| format!(", not {{ {} }}", body(negation)));
        let head = if self.head[1].constant() == Some(&contradiction()) {
            "false".into()
        } else {
            names.atom(&self.head)
        };
        format!("{}: {}{} => {head}", self.name, body(&self.body), negations.collect::<String>())
    }
}

/// A fact as users are shown it: a single step is a fact of its property.
pub fn as_shown([subject, predicate, object]: &Triple) -> Triple {
    [subject.clone(), property_of_steps(predicate).unwrap_or_else(|| predicate.clone()), object.clone()]
}

/// The inverse of [`steps_of`].
pub(crate) fn property_of_steps(predicate: &Term) -> Option<Term> {
    predicate.lexical().strip_prefix("step ").filter(|_| predicate.is_internal()).map(Term::iri)
}
