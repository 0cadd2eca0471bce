//! The closures of the knowledge that queries read, each made once and kept up to date.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use tripletide_model::{Term, Triple};
use tripletide_operators::Stored;
use tripletide_operators::reason::{Background, Delta, Theory};
use tripletide_queries::Query;
use tripletide_queries::rules::{Entailment, contradiction};

use crate::edit::{Edit, Edited};
use crate::{Contradiction, Error, Knowledge, Names, Notice, Part};

/// Which graphs are closed together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct View {
    pub parts: Vec<Part>,
    with_equalities: bool,
    /// Whether nothing is to be derived.
    is_asserted: bool,
}

/// How much of the knowledge a query is shown.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sight {
    /// If present, other graphs are as good as absent, and a graph without data is taken to be empty.
    pub graphs: Option<Names>,
    /// Whether it sees only what was asserted, and not the ontology.
    pub is_asserted: bool,
}

impl Sight {
    fn shows(&self, part: &Part) -> bool {
        self.graphs.as_ref().is_none_or(|graphs| graphs.show(part))
    }
}

/// The closures that one query reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

impl View {
    fn theory(&self, knowledge: &Knowledge) -> Theory {
        if self.is_asserted { Knowledge::new().theory(false) } else { knowledge.theory(self.with_equalities) }
    }
}

impl Effect {
    /// Adds the effect of a later change.
    pub(crate) fn absorb(&mut self, later: Self) {
        self.changed_rules |= later.changed_rules;
        for (view, delta) in later.deltas {
            let Some(earlier) = self.deltas.get_mut(&view) else {
                self.deltas.insert(view, delta);
                continue;
            };
            for (triple, diff) in delta.changes().map(|(triple, diff)| (triple.map(Term::clone), diff)) {
                if diff > 0 { earlier.gain(&triple) } else { earlier.lose(&triple) }
            }
        }
    }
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

    /// The notices so far, which may then be said again.
    pub(crate) fn take_notices(&mut self) -> Vec<Notice> {
        self.told.clear();
        std::mem::take(&mut self.notices)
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

    /// Every graph that is in sight, together.
    pub(crate) fn everything(&self, sight: &Sight, with_equalities: bool) -> View {
        self.view(self.knowledge.graphs.keys().cloned().chain([Part::Default]), sight, with_equalities)
    }

    fn view(&self, parts: impl IntoIterator<Item = Part>, sight: &Sight, with_equalities: bool) -> View {
        let ontology = (!sight.is_asserted).then_some(Part::Ontology);
        let mut parts: Vec<_> = parts.into_iter().filter(|part| sight.shows(part)).chain(ontology).collect();
        parts.sort();
        parts.dedup();
        let is_asserted = sight.is_asserted;
        let with_equalities =
            with_equalities && !is_asserted && self.knowledge.entailment() == Entailment::OwlRl;
        View { parts, with_equalities, is_asserted }
    }

    /// A graph that a query names and that is not there is an error, or at least a warning.
    fn check_graphs(&mut self, query: &Query) -> Result<(), Error> {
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
        Ok(())
    }

    /// Which closures a query reads.
    pub(crate) fn dataset(&mut self, query: &Query, sight: &Sight) -> Result<Dataset, Error> {
        if sight.graphs.is_none() {
            self.check_graphs(query)?;
        }
        let named_part = |iri: &&str| Part::Named(Term::iri(iri));
        let (default, mut available): (Vec<_>, Vec<_>) = match &query.dataset() {
            // A continuous query that only names graphs still joins with the static data.
            Some((default, named)) if default.is_empty() && !query.windows().is_empty() => {
                (vec![Part::Default], named.iter().map(named_part).collect())
            }
            Some((default, named)) => {
                (default.iter().map(named_part).collect(), named.iter().map(named_part).collect())
            }
            None => (vec![Part::Default], Vec::new()),
        };
        if query.has_all_named_graphs() && !query.named_graphs().is_empty() {
            available = self.knowledge.graphs.keys().cloned().collect();
        }
        available.retain(|part| sight.shows(part));
        let with_equalities = query.reads_equalities();
        let is_read = |name: &Term| {
            query.named_graphs().iter().any(|graph| graph.as_ref().is_none_or(|only| only == name))
        };
        let named = available.into_iter().filter_map(|part| match &part {
            Part::Named(name) if is_read(name) && self.knowledge.reasons() => {
                Some((name.clone(), self.view([part], sight, with_equalities)))
            }
            Part::Named(name) if is_read(name) => {
                Some((name.clone(), View { parts: vec![part], with_equalities: false, is_asserted: true }))
            }
            _ => None,
        });
        let default = self.view(default, sight, with_equalities);
        let reasons_in_windows = self.knowledge.reasons() && !query.windows().is_empty();
        let premises =
            if reasons_in_windows { self.everything(sight, with_equalities) } else { default.clone() };
        Ok(Dataset { named: named.collect::<BTreeMap<_, _>>().into_iter().collect(), default, premises })
    }

    /// Makes a closure, unless it is there.
    pub(crate) fn close(&mut self, view: &View) -> Result<&Background, Error> {
        if !self.closures.contains_key(view) {
            let closure = Background::close(self.knowledge.union(&view.parts), view.theory(&self.knowledge))?;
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
    pub(crate) fn apply(&mut self, edit: Edit) -> Result<(Effect, Edited), Error> {
        let edited = self.knowledge.edit(edit);
        match self.follow(&edited.deltas, edited.has_new_theory) {
            Ok(effect) => Ok((effect, edited)),
            Err(error) => {
                self.knowledge.edit(edited.undoing());
                self.follow(&BTreeMap::new(), true).and(Err(error))
            }
        }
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
            let (delta, has_same_rules) = if has_new_theory && !view.is_asserted {
                (closure.replace(self.knowledge.union(&view.parts), view.theory(&self.knowledge))?, false)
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
