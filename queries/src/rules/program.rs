//! Keeps the rules that a query can observe, and works out which worker needs which facts.
//!
//! Each worker sees every event, and derives the facts that it owns, by their subject or object, and
//! whatever those depend on. A premise that shares no owner with its conclusion is needed by all, and so
//! is derived by all. For a transitive property that would be every step, so there the workers can
//! instead exchange paths: each is derived by the owner of the term at which it is joined.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tripletide_model::vocabulary::expand;
use tripletide_model::{Graph, Term};

use super::{Role, Rule, RuleSet, contradiction, steps_of};
use crate::plan::{Atom, PatternIndex, Slot, Var};

const ANY: Slot = Slot::Variable(Var(0));

/// Which workers need a fact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    /// The one that owns the term in this position.
    Owner(usize),
    /// Every one.
    All,
}

/// Rules that are run together.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The rules of each stratum.
    pub strata: Vec<Vec<Arc<Rule>>>,
    /// For each transitive property, the predicate of its single steps.
    pub steps: HashMap<Term, Term>,
    /// The predicate of the single steps of `owl:sameAs`, if that has its meaning.
    pub same: Option<Term>,
    /// The facts that matter, and to whom; `None` if all do, to everyone.
    pub needs: Option<Vec<(Atom, Need)>>,
    /// Whether what some rules derive must be [sent](Rule::is_sent) to the workers that need it.
    pub exchanges: bool,
}

/// A kind of fact that is needed.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Goal {
    predicate: Option<Term>,
    object: Option<Term>,
    need: Need,
    /// The hierarchy that needs it, and so does not need its own rules to derive it.
    hierarchy: Option<Role>,
}

impl Goal {
    fn new([_, predicate, object]: &Atom, need: Need, reader: Role) -> Self {
        let hierarchy = Some(reader).filter(|role| matches!(role, Role::Subclass | Role::Subproperty));
        Self { predicate: predicate.constant().cloned(), object: object.constant().cloned(), need, hierarchy }
    }

    fn atom(&self) -> Atom {
        [None, self.predicate.clone(), self.object.clone()].map(|term| term.map_or(ANY, Slot::Constant))
    }
}

impl RuleSet {
    /// Every rule. Unless `with_equalities` is set or a rule reads them, the pairs of `owl:sameAs`
    /// are not made, though they have all their effects.
    pub fn program(&self, with_equalities: bool) -> Program {
        let same_as = expand("owl:sameAs");
        let makes_pairs = |rule: &Rule| rule.role.closes() && rule.head[1].constant() == Some(&same_as);
        let reads_pairs = |rule: &Arc<Rule>| {
            let is_standard = |rule: &Rule| rule.role.needs_equality() || makes_pairs(rule);
            !is_standard(rule)
                && rule.atoms().any(|atom| atom[1].constant().is_none_or(|predicate| *predicate == same_as))
        };
        let with_equalities = with_equalities || self.rules.iter().any(reads_pairs);
        self.assemble(
            self.rules.iter().filter(|rule| with_equalities || !makes_pairs(rule)).cloned().collect(),
            None,
        )
    }

    /// The rules that can derive a match of an `observed` pattern or a contradiction. Those that
    /// need two names to be the same are left out unless `with_equality` is set.
    pub fn program_for(
        &self,
        observed: &[Atom],
        with_equality: bool,
        exchanges: bool,
        background: &Graph,
    ) -> Program {
        let usable =
            self.rules.iter().enumerate().filter(|(_, rule)| with_equality || !rule.role.needs_equality());
        let producers: PatternIndex<usize> =
            usable.clone().map(|(number, rule)| (&rule.head, number)).collect();
        let of_any_predicate: Vec<_> =
            usable.filter(|(_, rule)| rule.head[1].variable().is_some()).map(|(number, _)| number).collect();
        let properties: HashMap<_, _> = self.steps.iter().map(|(property, step)| (step, property)).collect();

        let contradictions = [ANY, Slot::Constant(contradiction()), ANY];
        let mut pending: Vec<_> = observed
            .iter()
            .chain([&contradictions])
            .flat_map(|atom| self.goals_of_observer(atom, exchanges))
            .collect();
        pending.extend(
            self.same().map(|same| Goal::new(&[ANY, Slot::Constant(same), ANY], Need::All, Role::Plain)),
        );
        let mut goals = HashSet::default();
        let mut chosen: HashMap<(usize, Option<Term>), Vec<Arc<Rule>>> = HashMap::default();
        let mut followed = HashSet::default();
        while let Some(goal) = pending.pop() {
            if !goals.insert(goal.clone()) {
                continue;
            }
            // A rule for any predicate derives a transitive property's steps, and not its paths.
            let is_paths =
                goal.predicate.as_ref().is_some_and(|predicate| self.steps.contains_key(predicate));
            let property = goal.predicate.as_ref().and_then(|predicate| properties.get(predicate).copied());
            let candidates = producers
                .overlapping(&goal.atom())
                .into_iter()
                .chain(property.map_or(&[][..], |_| &of_any_predicate));
            for &number in candidates {
                let rule = &self.rules[number];
                let is_generic = rule.head[1].variable().is_some();
                let predicate = property.or(goal.predicate.as_ref()).filter(|_| is_generic).cloned();
                if Some(rule.role) == goal.hierarchy
                    || is_generic && is_paths
                    || !followed.insert((number, predicate.clone(), goal.need))
                {
                    continue;
                }
                let instances = chosen
                    .entry((number, predicate.clone()))
                    .or_insert_with(|| self.instances(rule, predicate, background));
                pending.extend(
                    instances
                        .iter()
                        .flat_map(|rule| rule.atoms().map(|atom| premise(rule, atom, goal.need, exchanges))),
                );
            }
        }
        let needs: HashSet<_> = goals.into_iter().map(|goal| (goal.atom(), goal.need)).collect();
        let program =
            self.assemble(chosen.into_values().flatten().collect(), Some(needs.into_iter().collect()));
        Program { exchanges: exchanges && program.rules().any(Rule::is_sent), ..program }
    }

    /// A fact is passed on by the owner of its subject; a path of a transitive property, which
    /// grows from its end, by the owner of its object, unless paths are exchanged.
    fn goals_of_observer(&self, atom: &Atom, exchanges: bool) -> Vec<Goal> {
        let mut goals = vec![Goal::new(atom, Need::Owner(0), Role::Plain)];
        let paths =
            self.steps.keys().filter(|property| atom[1].constant().is_none_or(|only| only == *property));
        let paths: Vec<_> = paths
            .map(|property| Goal {
                predicate: Some(property.clone()),
                need: Need::Owner(if exchanges && *property != expand("owl:sameAs") { 0 } else { 2 }),
                ..goals[0].clone()
            })
            .collect();
        goals.retain(|goal| goal.predicate.is_none() || paths.is_empty());
        goals.extend(paths);
        goals
    }

    /// A rule for any predicate, as rules for just one.
    fn instances(&self, rule: &Arc<Rule>, predicate: Option<Term>, background: &Graph) -> Vec<Arc<Rule>> {
        let (Some(predicate), Some(variable)) = (predicate, rule.head[1].variable()) else {
            return vec![Arc::clone(rule)];
        };
        // It would derive nothing, but would make every pair needed.
        if rule.role == Role::Replacing && predicate == expand("owl:sameAs") {
            return Vec::new();
        }
        let fix = |rule: &Rule, fixed: Var, term: &Term| {
            rule.substitute(&|other| {
                if other == fixed { Slot::Constant(term.clone()) } else { Slot::Variable(other) }
            })
        };
        let rule = self.deriving_steps(Arc::new(fix(rule, variable, &predicate)));
        let (Role::Renaming, Some(same), Some(alias)) =
            (rule.role, self.same(), rule.body.atoms.first().and_then(|atom| atom[0].variable()))
        else {
            return vec![rule];
        };
        // That two properties are the same is an axiom, so it is known before any event.
        let aliases = background.objects(&predicate, &same);
        aliases.iter().map(|name| Arc::new(fix(&rule, alias, name))).collect()
    }

    pub(super) fn same(&self) -> Option<Term> {
        self.has_equality.then(|| steps_of(&expand("owl:sameAs")))
    }

    fn assemble(&self, rules: Vec<Arc<Rule>>, needs: Option<Vec<(Atom, Need)>>) -> Program {
        let mut strata = vec![Vec::new(); 1 + rules.iter().map(|rule| rule.stratum).max().unwrap_or(0)];
        let replacements: Vec<_> = rules.iter().filter(|rule| rule.role.copies()).cloned().collect();
        for rule in rules {
            strata[rule.stratum].push(rule);
        }
        for stratum in &mut strata[1..] {
            stratum.extend(replacements.iter().cloned());
        }
        Program { strata, steps: self.steps.clone(), same: self.same(), needs, exchanges: false }
    }
}

/// A premise is needed by the owner of whichever of its terms the conclusion is owned by, or else that
/// the premises share if the conclusion is sent.
fn premise(rule: &Rule, atom: &Atom, conclusion: Need, exchanges: bool) -> Goal {
    let is_joint = |slot: &&Slot| slot.variable().is_some() && rule.atoms().all(|atom| atom.contains(slot));
    let shared = match conclusion {
        _ if exchanges && rule.is_sent() => {
            let joint = rule.atoms().next().and_then(|first| first.iter().rfind(is_joint));
            atom.iter().position(|slot| Some(slot) == joint)
        }
        Need::Owner(owned) if rule.head[owned].variable().is_some() => {
            atom.iter().position(|slot| *slot == rule.head[owned])
        }
        _ => None,
    };
    Goal::new(atom, shared.map_or(Need::All, Need::Owner), rule.role)
}

impl Program {
    /// All the rules.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.strata.iter().flatten().map(Arc::as_ref)
    }

    /// Whether a match of `atom` may be derived, rather than only asserted.
    pub fn derives(&self, atom: &Atom) -> bool {
        let agree = |a: &Slot, b: &Slot| a.constant().zip(b.constant()).is_none_or(|(a, b)| a == b);
        let is_visible = |rule: &&Rule| !rule.head[1].constant().is_some_and(Term::is_internal);
        self.rules()
            .filter(is_visible)
            .any(|rule| agree(&rule.head[1], &atom[1]) && agree(&rule.head[2], &atom[2]))
    }

    /// The predicates and objects of the triples that an event must keep for these rules; `None` for any.
    pub fn wanted(&self) -> Vec<[Option<Term>; 2]> {
        let properties: HashMap<_, _> = self.steps.iter().map(|(property, step)| (step, property)).collect();
        let asserted = |predicate| properties.get(predicate).copied().unwrap_or(predicate).clone();
        let needs = self.needs.iter().flatten();
        needs
            .map(|([_, predicate, object], _)| {
                [predicate.constant().map(asserted), object.constant().cloned()]
            })
            .collect()
    }
}
