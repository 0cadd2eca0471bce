//! The closures of the knowledge that queries read, each made once and kept up to date.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use tripletide_model::{Term, Triple};
use tripletide_operators::Stored;
use tripletide_operators::reason::{Background, Delta};
use tripletide_queries::Query;
use tripletide_queries::rules::{Entailment, contradiction};

use crate::{Change, Contradiction, Error, Knowledge, Notice, Part};

/// Which graphs are closed together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct View {
    parts: Vec<Part>,
    with_equalities: bool,
}

/// The closures that one query reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Dataset {
    pub default: View,
    pub named: Vec<(Term, View)>,
    /// What its windows are reasoned over with.
    pub premises: View,
}

/// How a change to the knowledge changed each closure.
#[derive(Default)]
pub(crate) struct Effect {
    pub deltas: HashMap<View, Delta>,
    pub changed_rules: bool,
}

pub(crate) struct Backgrounds {
    pub knowledge: Knowledge,
    closures: BTreeMap<View, Background>,
    /// What has been said already.
    told: HashSet<String>,
    pub notices: Vec<Notice>,
}

impl Dataset {
    pub(crate) fn views(&self) -> impl Iterator<Item = &View> {
        [&self.default, &self.premises].into_iter().chain(self.named.iter().map(|(_, view)| view))
    }
}

impl Backgrounds {
    pub(crate) fn new(knowledge: Knowledge) -> Self {
        let mut backgrounds =
            Self { knowledge, closures: BTreeMap::new(), told: HashSet::default(), notices: Vec::new() };
        backgrounds.tell_warnings();
        backgrounds
    }

    /// Says something, unless it has been said before.
    pub(crate) fn tell(&mut self, notice: Notice) {
        if self.told.insert(notice.to_string()) {
            self.notices.push(notice);
        }
    }

    fn tell_warnings(&mut self) {
        self.knowledge.warnings().into_iter().for_each(|warning| self.tell(Notice::Warning(warning)));
    }

    fn tell_contradictions(&mut self, view: &View) {
        let mut found: Vec<_> = self.closures[view]
            .journal()
            .values()
            .map(|derivation| Contradiction::new(None, derivation))
            .collect();
        found.sort_by_cached_key(Contradiction::to_string);
        found.into_iter().for_each(|contradiction| self.tell(Notice::Contradiction(contradiction)));
    }

    /// Every graph together.
    pub(crate) fn everything(&self, with_equalities: bool) -> View {
        self.view(self.knowledge.graphs.keys().cloned().chain([Part::Default]), with_equalities)
    }

    fn view(&self, parts: impl IntoIterator<Item = Part>, with_equalities: bool) -> View {
        let mut parts: Vec<_> = parts.into_iter().chain([Part::Ontology]).collect();
        parts.sort();
        parts.dedup();
        View { parts, with_equalities: with_equalities && self.knowledge.entailment() == Entailment::OwlRl }
    }

    /// Which closures a query reads. A graph that it names and that is not there is an error.
    pub(crate) fn dataset(&mut self, query: &Query) -> Result<Dataset, Error> {
        let has = |iri: &str| self.knowledge.graphs.contains_key(&Part::Named(Term::iri(iri)));
        let missing = |iri: &str| {
            query.error_at(
                iri,
                format!("graph <{iri}> has no data"),
                format!("supply it with --static '{iri}=FILE'"),
            )
        };
        let declared = query.dataset();
        if let Some(iri) =
            declared.iter().flat_map(|(default, named)| default.iter().chain(named)).find(|iri| !has(iri))
        {
            return Err(missing(iri).into());
        }
        match query.named_graphs().iter().flatten().filter_map(Term::as_iri).find(|iri| !has(iri)) {
            Some(iri) if !query.windows().is_empty() => return Err(missing(iri).into()),
            Some(iri) => self.tell(Notice::Warning(format!(
                "graph <{iri}> has no data; --static '{iri}=FILE' would supply it"
            ))),
            None => {}
        }

        let named_part = |iri: &&str| Part::Named(Term::iri(iri));
        let (default, available): (Vec<_>, Vec<_>) = match &declared {
            // A continuous query that only names graphs still joins with the static data.
            Some((default, named)) if default.is_empty() && !query.windows().is_empty() => {
                (vec![Part::Default], named.iter().map(named_part).collect())
            }
            Some((default, named)) => {
                (default.iter().map(named_part).collect(), named.iter().map(named_part).collect())
            }
            None => (vec![Part::Default], self.knowledge.graphs.keys().cloned().collect()),
        };
        let with_equalities = query.reads_equalities();
        let is_read = |name: &Term| {
            query.named_graphs().iter().any(|graph| graph.as_ref().is_none_or(|only| only == name))
        };
        let named = available.into_iter().filter_map(|part| match &part {
            Part::Named(name) if is_read(name) && self.knowledge.reasons() => {
                Some((name.clone(), self.view([part], with_equalities)))
            }
            Part::Named(name) if is_read(name) => {
                Some((name.clone(), View { parts: vec![part], with_equalities: false }))
            }
            _ => None,
        });
        let default = self.view(default, with_equalities);
        let reasons_in_windows = self.knowledge.reasons() && !query.windows().is_empty();
        let premises = if reasons_in_windows { self.everything(with_equalities) } else { default.clone() };
        Ok(Dataset { named: named.collect::<BTreeMap<_, _>>().into_iter().collect(), default, premises })
    }

    /// Makes a closure, unless it is there.
    pub(crate) fn close(&mut self, view: &View) -> Result<&Background, Error> {
        if !self.closures.contains_key(view) {
            let closure = Background::close(
                self.knowledge.union(&view.parts),
                self.knowledge.theory(view.with_equalities),
            )?;
            self.closures.insert(view.clone(), closure);
            self.tell_contradictions(view);
        }
        Ok(&self.closures[view])
    }

    pub(crate) fn stored(&mut self, dataset: &Dataset) -> Result<Stored, Error> {
        let mut stored =
            Stored { default: self.close(&dataset.default)?.graph().clone(), ..Stored::default() };
        for (name, view) in &dataset.named {
            stored.named.insert(name.clone(), self.close(view)?.graph().clone());
        }
        Ok(stored)
    }

    /// Lets go of the closures that are not wanted, which then need not be kept up to date.
    pub(crate) fn retain(&mut self, is_wanted: impl Fn(&View) -> bool) {
        self.closures.retain(|view, _| is_wanted(view));
    }

    /// Changes the knowledge and its closures; or, after an error, neither.
    pub(crate) fn apply(&mut self, change: Change) -> Result<Effect, Error> {
        let (entailment, rules) = (self.knowledge.entailment(), self.knowledge.rules.clone());
        let parts: Vec<_> = self.knowledge.graphs.keys().cloned().collect();
        let mut changes: BTreeMap<Part, Delta> = BTreeMap::new();
        for (part, triple) in change.delete {
            if self.knowledge.graphs.get_mut(&part).is_some_and(|graph| graph.remove(&triple)) {
                changes.entry(part).or_default().lose(&triple);
            }
        }
        for (part, triple) in change.insert {
            if self.knowledge.graphs.entry(part.clone()).or_default().insert(&triple) {
                changes.entry(part).or_default().gain(&triple);
            }
        }
        let has_new_theory = change.rules.is_some() || entailment != self.knowledge.entailment();
        self.knowledge.rules = change.rules.map_or_else(|| rules.clone(), Into::into);

        let effect = self.follow(&changes, has_new_theory);
        if effect.is_err() {
            for (part, delta) in &changes {
                let graph = self.knowledge.graphs.entry(part.clone()).or_default();
                for (triple, diff) in delta.changes().map(|(triple, diff)| (triple.map(Term::clone), diff)) {
                    let _ = if diff > 0 { graph.remove(&triple) } else { graph.insert(&triple) };
                }
            }
            self.knowledge.graphs.retain(|part, _| parts.contains(part));
            self.knowledge.rules = rules;
            self.follow(&BTreeMap::new(), true)?;
        }
        effect
    }

    fn follow(&mut self, changes: &BTreeMap<Part, Delta>, has_new_theory: bool) -> Result<Effect, Error> {
        let mut effect = Effect { changed_rules: has_new_theory, ..Effect::default() };
        for (view, closure) in &mut self.closures {
            // A triple that one graph loses may be in another, which the closure checks for itself.
            let mut change = Delta::default();
            for (triple, diff) in
                view.parts.iter().filter_map(|part| changes.get(part)).flat_map(Delta::changes)
            {
                let triple: Triple = triple.map(Term::clone);
                if diff > 0 { &mut change.gained } else { &mut change.lost }.insert(&triple);
            }
            let (delta, has_same_rules) = if has_new_theory {
                (
                    closure.replace(
                        self.knowledge.union(&view.parts),
                        self.knowledge.theory(view.with_equalities),
                    )?,
                    false,
                )
            } else {
                let asserted: Vec<_> =
                    view.parts.iter().filter_map(|part| self.knowledge.graphs.get(part)).collect();
                closure.update(&change, &asserted)?
            };
            effect.changed_rules |= !has_same_rules;
            effect.deltas.insert(view.clone(), delta);
        }
        if effect.changed_rules {
            self.tell_warnings();
        }
        let contradiction = contradiction();
        for (view, _) in
            effect.deltas.iter().filter(|(_, delta)| delta.gained.relation(&contradiction).is_some())
        {
            self.tell_contradictions(view);
        }
        Ok(effect)
    }
}
