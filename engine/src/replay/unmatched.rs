//! Finds the patterns in windows that no event matches, which is what a typo looks like.

use tripletide_datasets::FIELD_NAMESPACE;
use tripletide_model::vocabulary::abbreviate;
use tripletide_model::{Event, Term};

use crate::sequencer::{QueryId, Sequencer};

/// The patterns whose predicate and object no event has had so far.
pub(super) struct Unmatched(Vec<Suspect>);

struct Suspect {
    query: QueryId,
    predicate: Term,
    object: Option<Term>,
    /// What to say if no event matches it.
    warning: String,
    /// What to say before there are events, if the static data has the predicate.
    doubt: Option<String>,
}

impl Unmatched {
    pub(super) fn new(sequencer: &Sequencer, is_recorded: impl Fn(&str) -> bool) -> Self {
        let mut suspects = Vec::new();
        // The first queries of a family's shape run alone, and speak for it.
        for (id, branch) in
            sequencer.branches().into_iter().filter(|(_, branch)| branch.kind.varying.is_none())
        {
            let (query, blueprint) = (&branch.kind.query, &branch.blueprint);
            for pattern in blueprint
                .plan()
                .patterns()
                .filter(|pattern| !pattern.windows.is_empty() && !blueprint.derives(&pattern.atom))
            {
                let Some(predicate) = pattern.atom[1].constant().filter(|predicate| predicate.is_iri())
                else {
                    continue;
                };
                if !pattern.windows.iter().all(|window| is_recorded(&query.windows()[*window].stream)) {
                    continue;
                }
                let (name, text) = (query.name(), blueprint.plan().describe(&pattern.atom));
                let object = pattern.atom[2].constant().cloned();
                let is_static = blueprint
                    .draft
                    .stored
                    .default
                    .read()
                    .try_scan([None, Some(predicate), object.as_ref()], |_, _| {
                        std::ops::ControlFlow::Break(())
                    })
                    .is_break();
                if pattern.stored && (is_static || pattern.graph.is_some()) {
                    continue;
                }
                let hint = format!(
                    "the static data has {}, but a WINDOW block sees only events",
                    abbreviate(predicate, &query.heading().prefixes)
                );
                let cause = match predicate.as_iri() {
                    _ if is_static => format!(": {hint}"),
                    Some(iri) if iri.starts_with(FIELD_NAMESPACE) => {
                        ": is there such a field? In XML, its letter case counts too".into()
                    }
                    _ => String::new(),
                };
                suspects.push(Suspect {
                    query: id,
                    predicate: predicate.clone(),
                    object,
                    warning: format!("in query {name}, the pattern `{text}` never matched an event{cause}"),
                    doubt: is_static.then(|| format!("in query {name}, the pattern `{text}` can never match unless events have it too: {hint}")),
                });
            }
        }
        Self(suspects)
    }

    #[inline]
    pub(super) fn observe(&mut self, event: &Event) {
        let matches = |suspect: &Suspect, [_, predicate, object]: &[Term; 3]| {
            *predicate == suspect.predicate && suspect.object.as_ref().is_none_or(|only| only == object)
        };
        self.0.retain(|suspect| !event.triples.iter().any(|triple| matches(suspect, triple)));
    }

    /// Lets off a query that has reported, for which an unmatched pattern may be as intended.
    pub(super) fn excuse(&mut self, query: QueryId) {
        self.0.retain(|suspect| suspect.query != query);
    }

    pub(super) fn warnings(self, has_seen_events: bool) -> impl Iterator<Item = String> {
        self.0
            .into_iter()
            .filter_map(move |suspect| if has_seen_events { Some(suspect.warning) } else { suspect.doubt })
    }
}
