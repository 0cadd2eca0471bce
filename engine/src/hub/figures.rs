//! What a query has cost. It is counted for its cohort and for its plan, so that a query with no news is not visited.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::common::Common;
use crate::Notice;
use crate::service::lock;

const MOST_NOTICES: usize = 20;

/// The figures of a cohort, or those of one of its plans.
#[derive(Clone, Default)]
pub(super) struct Figures {
    pub lag: u64,
    pub events: u64,
    pub time: Duration,
    pub rows: u64,
    pub plan: Option<Arc<str>>,
    pub notices: VecDeque<String>,
}

pub(super) type Gauge = Arc<Mutex<Figures>>;

/// Where one query's figures are.
#[derive(Default)]
pub(super) struct Account {
    gauges: Option<[Gauge; 2]>,
    /// What to add to their events and their microseconds, for the gauges that it had before and the time before it came.
    corrections: [i64; 2],
    notices: Arc<VecDeque<String>>,
}

fn note(notices: &mut VecDeque<String>, notice: String) {
    if !notices.contains(&notice) {
        notices.drain(..notices.len().saturating_sub(MOST_NOTICES - 1));
        notices.push_back(notice);
    }
}

impl Figures {
    pub(super) fn note(&mut self, notices: &[Notice]) {
        let latest = &notices[notices.len().saturating_sub(MOST_NOTICES)..];
        latest.iter().for_each(|notice| note(&mut self.notices, notice.to_string()));
    }
}

impl Account {
    pub(super) fn note(&mut self, notices: impl IntoIterator<Item = Notice>) {
        notices.into_iter().for_each(|notice| note(Arc::make_mut(&mut self.notices), notice.to_string()));
    }

    pub(super) fn share_notices(&mut self, common: &mut Common) {
        self.notices = common.notices.share(Arc::clone(&self.notices));
    }

    pub(super) fn total(&self) -> Figures {
        let mut total = Figures { notices: VecDeque::clone(&self.notices), ..Figures::default() };
        for figures in self.gauges.iter().flatten().map(|gauge| lock(gauge)) {
            (total.lag, total.events) = (total.lag + figures.lag, total.events + figures.events);
            (total.time, total.rows) = (total.time + figures.time, total.rows + figures.rows);
            total.plan = total.plan.or(figures.plan.clone());
            figures.notices.iter().for_each(|notice| note(&mut total.notices, notice.clone()));
        }
        total.events = total.events.saturating_add_signed(self.corrections[0]);
        total.time =
            Duration::from_micros((total.time.as_micros() as u64).saturating_add_signed(self.corrections[1]));
        total
    }

    /// Goes on counting from where it is, on other gauges.
    pub(super) fn move_to(&mut self, gauges: [Gauge; 2]) {
        let before = self.total();
        let after = Self { gauges: Some(gauges.clone()), ..Self::default() }.total();
        let counts = |figures: &Figures| [figures.events as i64, figures.time.as_micros() as i64];
        let corrections = [0, 1].map(|count| counts(&before)[count] - counts(&after)[count]);
        (self.gauges, self.corrections) = (Some(gauges), corrections);
        if *self.notices != before.notices {
            self.notices = before.notices.into();
        }
    }

    /// Stops counting.
    pub(super) fn close(&mut self) {
        let last = Figures { plan: self.total().plan, ..Figures::default() };
        self.move_to([Gauge::default(), Arc::new(Mutex::new(last))]);
    }
}
