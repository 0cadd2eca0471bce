//! A registered query's state, which the evaluator keeps and callers are told of.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::common::{Common, Wording};
use super::figures::{Account, Figures};
use super::store::queries::{Charter, QueryId, Record};
use super::{Definition, QuerySettings};
use crate::cohort::Title;
use crate::service::lock;

/// A registered query's definition, state and cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueryDescription {
    /// The name under which it is registered.
    pub name: String,
    /// Tells it from an earlier query of the same name.
    pub id: u64,
    /// What was registered.
    pub definition: Definition,
    /// Who registered it.
    pub owner: Option<String>,
    /// Whether it lasts only as long as one subscriber.
    pub is_ephemeral: bool,
    /// Its settings.
    pub settings: QuerySettings,
    /// The names of its columns.
    pub variables: Vec<String>,
    /// The streams that it reads.
    pub streams: Vec<String>,
    /// The stream that its reports are the events of.
    pub output: Option<String>,
    /// Why it has stopped, if it has.
    pub stopped: Option<String>,
    /// The `seq` of its last report.
    pub seq: u64,
    /// How many of its reports retention has removed.
    pub removed: u64,
    /// The last `seq` that was [acknowledged](super::Reports::acknowledge).
    pub acknowledged: u64,
    /// How many stored events it has yet to read.
    pub lag: u64,
    /// How many events it has read since the hub was opened.
    pub events: u64,
    /// How long it has worked since then, counting all the work that it shares.
    pub time: Duration,
    /// The size of its state, as its [budget](crate::Budget) counts it.
    pub rows: u64,
    /// Its plan and rules.
    pub plan: Arc<str>,
    /// Its latest warnings and contradictions.
    pub notices: Vec<String>,
}

/// A registered query, as every thread sees it.
pub(super) struct Registered {
    pub id: QueryId,
    pub name: String,
    /// Without its text, so that others can share it.
    pub charter: Arc<Charter>,
    wording: Wording,
    pub status: Mutex<Status>,
    pub changed: event_listener::Event,
}

#[derive(Default)]
pub(super) struct Status {
    pub record: Record,
    pub is_removed: bool,
    /// Present if it has run since the hub was opened.
    pub title: Option<Title>,
    pub account: Account,
}

impl Registered {
    pub(super) fn new(
        id: QueryId,
        name: String,
        mut charter: Charter,
        mut record: Record,
        common: &mut Common,
    ) -> Arc<Self> {
        let wording = common.wording(&std::mem::take(&mut charter.definition.text));
        (record.settings, record.reads) =
            (common.settings.share(record.settings), common.reads.share(record.reads));
        let status = Mutex::new(Status { record, ..Status::default() });
        Arc::new(Self {
            id,
            name,
            charter: common.charter.share(charter),
            wording,
            status,
            changed: Default::default(),
        })
    }

    pub(super) fn definition(&self) -> Definition {
        Definition { text: self.wording.text(), ..self.charter.definition.clone() }
    }

    /// Wakes its subscribers.
    pub(super) fn announce(&self) {
        // To notify would allocate. A subscriber that starts to listen after this then looks at the status.
        if self.changed.total_listeners() > 0 {
            self.changed.notify(usize::MAX);
        }
    }

    pub(super) fn describe(&self) -> QueryDescription {
        let Status { record, title, account, .. } = &*lock(&self.status);
        let Figures { lag, events, time, rows, plan, notices } = account.total();
        QueryDescription {
            name: self.name.clone(),
            id: self.id.0,
            definition: self.definition(),
            owner: self.charter.owner.clone(),
            is_ephemeral: self.charter.is_ephemeral,
            settings: QuerySettings::clone(&record.settings),
            variables: title.iter().flat_map(Title::variables).cloned().collect(),
            streams: record.reads.streams.iter().cloned().collect(),
            output: self.charter.output.clone(),
            stopped: record.stopped.clone(),
            seq: record.stored.seq,
            removed: record.removed.seq,
            acknowledged: record.acknowledged,
            lag,
            events,
            time,
            rows,
            plan: title
                .as_ref()
                .zip(plan)
                .map(|(title, plan)| format!("Query {}\n{plan}", title.name()).into())
                .unwrap_or_default(),
            notices: notices.into(),
        }
    }
}
