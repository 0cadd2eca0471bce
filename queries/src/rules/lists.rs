//! The rules of OWL 2 RL that need a whole list. Their size stays linear in its length, except for
//! disjoint properties, which are checked pair by pair.

use std::sync::{Arc, LazyLock};

use foldhash::HashSet;
use tripletide_model::vocabulary::expand;
use tripletide_model::{Graph, Term, Triple};

use super::templates::{contradiction_head, relation, unequated};
use super::{Body, Condition, Role, Rule, steps_of};
use crate::plan::{Atom, Function, Slot, Var};

/// How many members of a list one rule handles before it hands over to the next.
const MEMBERS_TO_A_RULE: usize = 4;
const X: Slot = Slot::Variable(Var(0));
const Y: Slot = Slot::Variable(Var(1));

/// The members of a list; none if it never ends.
pub(super) fn members(graph: &Graph, list: &Term) -> Vec<Term> {
    static VOCABULARY: LazyLock<[Term; 3]> =
        LazyLock::new(|| ["rdf:first", "rdf:rest", "rdf:nil"].map(expand));
    let [first, rest, nil] = &*VOCABULARY;
    let [first, rest] = [first, rest].map(|property| graph.relation(property));
    let mut members = Vec::new();
    let mut visited = HashSet::default();
    let mut cell = list;
    while cell != nil {
        // A cell has several values only if they are the same by owl:sameAs, and then any will do.
        let [member, next] =
            [first, rest].map(|relation| relation?.objects_of(cell)?.iter().map(|(value, _)| value).min());
        let (Some(member), Some(next), true) = (member, next, visited.insert(cell)) else {
            return Vec::new();
        };
        members.push(member.clone());
        cell = next;
    }
    members
}

pub(super) fn specialise(schema: &Graph) -> Vec<Rule> {
    let mut rules = Vec::new();
    let variables: Arc<[String]> = ["x", "y", "a", "b", "c", "d", "e"].map(String::from).into();
    let lists =
        ["owl:intersectionOf", "owl:propertyChainAxiom", "owl:hasKey", "owl:members", "owl:distinctMembers"];
    for property in lists {
        for axiom in schema.matching([None, Some(&expand(property)), None]) {
            let members = members(schema, &axiom[2]);
            let is_a = |class| schema.contains(&[axiom[0].clone(), expand("rdf:type"), expand(class)]);
            let mut writer = Writer { axiom: &axiom, variables: &variables, rules: &mut rules };
            match property {
                _ if members.is_empty() => {}
                "owl:intersectionOf" => writer.intersection(&members),
                "owl:propertyChainAxiom" => writer.chain(&members),
                "owl:hasKey" => writer.key(&members),
                _ if is_a("owl:AllDifferent") => writer.all_different(&members),
                _ if is_a("owl:AllDisjointClasses") => writer.disjoint_classes(&members),
                _ if is_a("owl:AllDisjointProperties") => writer.disjoint_properties(&members),
                _ => {}
            }
        }
    }
    rules
}

/// Writes the rules for one axiom.
struct Writer<'a> {
    axiom: &'a Triple,
    variables: &'a Arc<[String]>,
    rules: &'a mut Vec<Rule>,
}

fn constant(term: &Term) -> Slot {
    Slot::Constant(term.clone())
}

fn typed(subject: Slot, class: &Term) -> Atom {
    [subject, Slot::Constant(expand("rdf:type")), constant(class)]
}

fn other(number: usize) -> Slot {
    Slot::Variable(Var(2 + number))
}

fn same() -> Slot {
    Slot::Constant(steps_of(&expand("owl:sameAs")))
}

impl Writer<'_> {
    /// Adds a rule, which finds a contradiction if it has no head.
    fn add(
        &mut self,
        name: &str,
        atoms: Vec<Atom>,
        filter: Option<crate::plan::Expr>,
        head: Option<Atom>,
    ) -> &mut Rule {
        let body = Body { atoms, conditions: filter.into_iter().map(Condition::Filter).collect() };
        let axioms = vec![self.axiom.clone()];
        let head = head.unwrap_or_else(|| contradiction_head(name, &body, &axioms));
        let variables = Arc::clone(self.variables);
        self.rules.push_mut(Rule {
            name: name.into(),
            head,
            body,
            negations: Vec::new(),
            axioms,
            variables,
            role: Role::Plain,
            stratum: 0,
        })
    }

    fn own_relation(&self, purpose: &str) -> Slot {
        Slot::Constant(relation(&format!("{purpose} {}", self.axiom[0]), &self.axiom[2]))
    }

    /// Covers a list with a series of rules. `part` makes the atoms for some members, given the
    /// relation that holds what the earlier ones matched. Each rule derives `[X, relation, end]`,
    /// except the last.
    fn in_parts(
        &mut self,
        name: &str,
        members: &[Term],
        end: &Slot,
        last_head: &Atom,
        part: impl Fn(Option<Slot>, &[Term]) -> (Vec<Atom>, Option<crate::plan::Expr>),
    ) {
        let mut earlier = None;
        let parts = members.len().div_ceil(MEMBERS_TO_A_RULE);
        for (number, members) in members.chunks(MEMBERS_TO_A_RULE).enumerate() {
            let (atoms, filter) = part(earlier.take(), members);
            let head = if number + 1 == parts {
                last_head.clone()
            } else {
                [X, earlier.insert(self.own_relation(&format!("{name} {number}"))).clone(), end.clone()]
            };
            self.add(name, atoms, filter, Some(head));
        }
    }

    fn intersection(&mut self, classes: &[Term]) {
        self.in_parts("cls-int1", classes, &X, &typed(X, &self.axiom[0]), |earlier, classes| {
            let classes = classes.iter().map(|class| typed(X, class));
            (earlier.map(|earlier| [X, earlier, X]).into_iter().chain(classes).collect(), None)
        });
    }

    fn chain(&mut self, properties: &[Term]) {
        self.in_parts(
            "prp-spo2",
            properties,
            &Y,
            &[X, constant(&self.axiom[0]), Y],
            |earlier, properties| {
                let links: Vec<_> = earlier.into_iter().chain(properties.iter().map(constant)).collect();
                let node = |position: usize| match position {
                    0 => X,
                    _ if position == links.len() => Y,
                    _ => other(position - 1),
                };
                (
                    links
                        .iter()
                        .enumerate()
                        .map(|(position, link)| [node(position), link.clone(), node(position + 1)])
                        .collect(),
                    None,
                )
            },
        );
    }

    fn key(&mut self, properties: &[Term]) {
        let class = &self.axiom[0];
        self.in_parts("prp-key", properties, &Y, &[X, same(), Y], |earlier, properties| {
            let values = properties.iter().enumerate().flat_map(|(number, property)| {
                [X, Y].map(|subject| [subject, Slot::Constant(relation("values", property)), other(number)])
            });
            let rest = earlier
                .map_or_else(|| vec![typed(X, class), typed(Y, class)], |earlier| vec![[X, earlier, Y]]);
            (values.chain(rest).collect(), Some(unequated(X.into(), Y.into())))
        });
    }

    /// Marks things with positions in the list, so that two positions on one thing contradict.
    fn by_position(
        &mut self,
        name: &str,
        members: &[Term],
        marks: impl Fn(&Term) -> (Vec<Atom>, Slot),
    ) -> Slot {
        let position = self.own_relation("position");
        for (number, member) in (1..).zip(members) {
            let (atoms, marked) = marks(member);
            self.add(
                name,
                atoms,
                None,
                Some([marked, position.clone(), Slot::Constant(Term::from(number as i64))]),
            );
        }
        let differ = Function::SameTerm.of([other(0), other(1)]).negated();
        self.add(name, [0, 1].map(|number| [X, position.clone(), other(number)]).into(), Some(differ), None);
        position
    }

    fn all_different(&mut self, individuals: &[Term]) {
        let position =
            self.by_position("eq-diff2", individuals, |individual| (Vec::new(), constant(individual)));
        let atoms = vec![[X, same(), Y], [X, position.clone(), other(0)]];
        self.add("eq-diff2", atoms, None, Some([Y, position, other(0)])).role = Role::Equality;
    }

    fn disjoint_classes(&mut self, classes: &[Term]) {
        self.by_position("cax-adc", classes, |class| (vec![typed(X, class)], X));
    }

    fn disjoint_properties(&mut self, properties: &[Term]) {
        for (number, first) in properties.iter().enumerate() {
            for second in &properties[number + 1..] {
                self.add(
                    "prp-adp",
                    [first, second].map(|property| [X, constant(property), Y]).into(),
                    None,
                    None,
                );
            }
        }
    }
}
