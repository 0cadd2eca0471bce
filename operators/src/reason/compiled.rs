//! Rules, with the order in which each matches its atoms for every way of being started.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use tripletide_model::Term;
use tripletide_model::vocabulary::expand;
use tripletide_queries::plan::{Atom, PatternIndex, Slot, Var};
use tripletide_queries::rules::{Condition, Need, Program, Role, Rule, contradiction};

use super::intersections::{self, Partners, is_intersection};
use crate::expression::Evaluator;
use crate::frame::UNBOUND;

/// With more, those that are not followed would cost more than the others save.
const MOST_LEADS: usize = 4;

/// A program, ready to run. It is shared by all workers.
pub(super) struct Rules {
    pub strata: Vec<Stratum>,
    pub steps: HashMap<Term, Term>,
    /// The predicates of `owl:sameAs`'s single steps and of its pairs, if it has its meaning.
    pub same: Option<(Term, Term)>,
    pub contradiction: Term,
    pub exchanges: bool,
    /// `None` if every fact is needed and kept.
    pub selection: Option<Selection>,
}

pub(super) struct Selection {
    pub needed: PatternIndex<Need>,
    /// The asserted facts that will be looked up or passed on, rather than only start rules.
    pub kept: PatternIndex<()>,
}

pub(super) struct Stratum {
    /// Most rules of a large ontology never fire, so each is compiled when it is first needed.
    rules: Vec<(Arc<Rule>, OnceLock<Box<Compiled>>)>,
    /// The atoms of all rules but the intersections.
    pub readers: PatternIndex<Reader>,
    pub intersections: PatternIndex<Partners>,
    writers: OnceLock<PatternIndex<u32>>,
    /// For a predicate, what its triples have the rules look up or add to: an end of the triple, and a predicate of that.
    leads: HashMap<Term, Vec<(usize, Term)>>,
}

/// An atom of a rule, with enough to pass it over without a look at the rule.
pub(super) struct Reader {
    /// The rule's position in its stratum, and the atom's in the rule.
    pub rule: u32,
    pub atom: u8,
    pub role: Role,
    pub is_negated: bool,
}

/// A rule whose atoms and conditions are numbered through its body and then its negations.
pub(super) struct Compiled {
    pub rule: Arc<Rule>,
    pub atoms: Vec<Atom>,
    pub conditions: Vec<(Option<Var>, Evaluator)>,
    /// For each atom, what is left to do once it has matched.
    plans: Vec<OnceLock<Vec<Move>>>,
    from_head: OnceLock<Vec<Move>>,
    /// For each negation, what is left to do once the body has matched.
    pub negations: Vec<Vec<Move>>,
}

#[derive(Clone, Copy)]
pub(super) enum Move {
    Match(usize),
    Compute(usize),
}

impl Rules {
    /// `passed_on` are the patterns whose asserted matches the reasoner must pass on too.
    pub(super) fn new(program: &Program, passed_on: &[&Atom]) -> Self {
        let is_looked_up = |rule: &&Rule| rule.stratum > 0 || rule.body.atoms.len() > 1;
        let kept =
            program.rules().filter(is_looked_up).flat_map(Rule::atoms).chain(passed_on.iter().copied());
        let selection = program.needs.as_ref().map(|needs| Selection {
            needed: needs.iter().map(|(atom, need)| (atom, *need)).collect(),
            kept: kept.map(|atom| (atom, ())).collect(),
        });
        Self {
            strata: program.strata.iter().map(|rules| Stratum::new(rules)).collect(),
            steps: program.steps.clone(),
            same: program.same.clone().map(|steps| (steps, expand("owl:sameAs"))),
            contradiction: contradiction(),
            exchanges: program.exchanges,
            selection,
        }
    }

    /// `x owl:sameAs x` is never a premise: it would bring all that is known of `x` into a window.
    #[inline]
    pub(super) fn is_trivial(&self, [subject, predicate, object]: [&Term; 3]) -> bool {
        subject == object
            && self.same.as_ref().is_some_and(|(steps, pairs)| predicate == steps || predicate == pairs)
    }

    #[inline]
    pub(super) fn is_equality(&self, predicate: &Term) -> bool {
        self.same.as_ref().is_some_and(|(steps, _)| predicate == steps)
    }
}

impl Reader {
    /// Each atom of the rule at a position.
    pub(super) fn all_of(position: u32, rule: &Rule) -> impl Iterator<Item = (&Atom, Self)> {
        rule.atoms().zip(0..).map(move |(pattern, atom)| {
            let is_negated = usize::from(atom) >= rule.body.atoms.len();
            (pattern, Self { rule: position, atom, role: rule.role, is_negated })
        })
    }
}

impl Stratum {
    fn new(rules: &[Arc<Rule>]) -> Self {
        let (intersections, others): (Vec<_>, Vec<_>) =
            (0..).zip(rules.iter().map(Arc::as_ref)).partition(|(_, rule)| is_intersection(rule));
        let readers =
            others.into_iter().flat_map(|(position, rule)| Reader::all_of(position, rule)).collect();
        let intersections = intersections::file(&intersections).collect();
        let leads = leads(rules);
        let rules = rules.iter().map(|rule| (Arc::clone(rule), OnceLock::new())).collect();
        Self { readers, intersections, rules, writers: OnceLock::new(), leads }
    }

    pub(super) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|(rule, _)| &**rule)
    }

    #[inline]
    pub(super) fn compiled(&self, position: u32) -> &Compiled {
        let (rule, compiled) = &self.rules[position as usize];
        compiled.get_or_init(|| Box::new(Compiled::new(rule)))
    }

    /// Whether any rule could match a triple with this predicate.
    pub(super) fn reads(&self, predicate: &Term) -> bool {
        let any = Slot::Variable(Var(0));
        !self.readers.overlapping(&[any.clone(), Slot::Constant(predicate.clone()), any]).is_empty()
            || self.intersections.names_objects_of(predicate)
    }

    /// Every atom that a fact matches.
    pub(super) fn all_readers(&self, [_, predicate, object]: [&Term; 3]) -> impl Iterator<Item = &Reader> {
        let of_intersections = self.intersections.matching(predicate, object).flat_map(Partners::all);
        self.readers.matching(predicate, object).chain(of_intersections)
    }

    /// The subjects and predicates that the rules will read of a graph, when they take up a fact.
    #[inline]
    pub(super) fn leads<'a>(&'a self, fact: [&'a Term; 3]) -> impl Iterator<Item = [&'a Term; 3]> {
        self.leads
            .get(fact[1])
            .into_iter()
            .flatten()
            .map(move |(end, predicate)| [fact[*end], predicate, &UNBOUND])
    }

    /// Each rule's position, by its head.
    pub(super) fn writers(&self) -> &PatternIndex<u32> {
        self.writers.get_or_init(|| self.rules().map(|rule| &rule.head).zip(0..).collect())
    }
}

fn leads(rules: &[Arc<Rule>]) -> HashMap<Term, Vec<(usize, Term)>> {
    let mut leads = HashMap::<_, Vec<_>>::default();
    for Rule { head, body, .. } in rules.iter().map(Arc::as_ref) {
        for atom in body.atoms.iter().filter(|atom| atom[2].variable().is_some()) {
            let Some(predicate) = atom[1].constant() else { continue };
            let lead = |[subject, next, _]: &Atom| {
                Some(([0, 2].into_iter().find(|end| atom[*end] == *subject)?, next.constant()?.clone()))
            };
            let known = leads.entry(predicate.clone()).or_default();
            for lead in [head].into_iter().chain(&body.atoms).filter(|other| *other != atom).filter_map(lead)
            {
                known.extend((known.len() < MOST_LEADS && !known.contains(&lead)).then_some(lead));
            }
        }
    }
    leads
}

fn variables(atom: &Atom) -> Vec<Var> {
    atom.iter().filter_map(Slot::variable).collect()
}

impl Compiled {
    fn new(rule: &Arc<Rule>) -> Self {
        let bodies = [&rule.body].into_iter().chain(&rule.negations);
        let conditions = bodies.flat_map(|body| &body.conditions).map(|condition| match condition {
            Condition::Filter(filter) => (None, Evaluator::new(filter)),
            Condition::Bind(variable, value) => (Some(*variable), Evaluator::new(value)),
        });
        let mut compiled = Self {
            rule: Arc::clone(rule),
            atoms: rule.atoms().cloned().collect(),
            conditions: conditions.collect(),
            plans: rule.atoms().map(|_| OnceLock::new()).collect(),
            from_head: OnceLock::new(),
            negations: Vec::new(),
        };
        let parts = (1..=rule.negations.len()).map(|part| compiled.part(part));
        compiled.negations = parts
            .map(|(atoms, conditions)| compiled.order(rule.body.variables(), atoms.collect(), conditions))
            .collect();
        compiled
    }

    /// The atoms and the conditions of the body, which is part 0, or of a negation.
    fn part(&self, part: usize) -> (Range<usize>, Range<usize>) {
        let bodies = [&self.rule.body].into_iter().chain(&self.rule.negations).take(part + 1);
        bodies.fold((0..0, 0..0), |(atoms, conditions), body| {
            (atoms.end..atoms.end + body.atoms.len(), conditions.end..conditions.end + body.conditions.len())
        })
    }

    fn is_negated(&self, atom: usize) -> bool {
        atom >= self.rule.body.atoms.len()
    }

    /// Matches the body, given one atom. Given a negated atom, it finds the matches that this could affect.
    #[inline]
    pub(super) fn plan_from(&self, atom: usize) -> &[Move] {
        self.plans[atom].get_or_init(|| {
            let (body, conditions) = self.part(0);
            let own = (0..)
                .map(|part| self.part(part).0)
                .find(|atoms| atoms.contains(&atom))
                .filter(|_| self.is_negated(atom));
            let atoms = body.chain(own.into_iter().flatten()).filter(|other| *other != atom).collect();
            self.order(variables(&self.atoms[atom]), atoms, conditions)
        })
    }

    /// Matches the body, given the head, or given nothing if the body has no atoms.
    pub(super) fn plan_from_head(&self) -> &[Move] {
        let (atoms, conditions) = self.part(0);
        self.from_head.get_or_init(|| self.order(variables(&self.rule.head), atoms.collect(), conditions))
    }

    /// Takes each condition as soon as it can be, and otherwise the atom of which most is known.
    fn order(&self, mut known: Vec<Var>, mut atoms: Vec<usize>, conditions: Range<usize>) -> Vec<Move> {
        let all: Vec<_> = [&self.rule.body]
            .into_iter()
            .chain(&self.rule.negations)
            .flat_map(|body| &body.conditions)
            .collect();
        let mut conditions: Vec<_> = conditions.collect();
        let mut moves = Vec::new();
        loop {
            // A variable that an earlier condition binds is waited for, even if it is known already.
            let mut awaited = Vec::new();
            conditions.retain(|&condition| {
                let is_ready = |variable: &Var| known.contains(variable) && !awaited.contains(variable);
                let waits =
                    !atoms.is_empty() && !all[condition].expression().variables().iter().all(is_ready);
                if waits { &mut awaited } else { &mut known }.extend(self.conditions[condition].0);
                moves.extend((!waits).then_some(Move::Compute(condition)));
                waits
            });
            let score = |atom: usize| {
                let weight = |slot: &Slot| {
                    slot.variable().map_or(1, |variable| if known.contains(&variable) { 3 } else { 0 })
                };
                let [subject, predicate, object] = self.atoms[atom].each_ref().map(weight);
                (subject > 0 && object > 0 && predicate > 0, subject + object + predicate.min(1))
            };
            let Some(best) = (0..atoms.len()).rev().max_by_key(|position| score(atoms[*position])) else {
                return moves;
            };
            known.extend(variables(&self.atoms[atoms[best]]));
            moves.push(Move::Match(atoms.remove(best)));
        }
    }
}
