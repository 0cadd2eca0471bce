//! Stops a dataflow that makes too many rows or takes too long.
//!
//! One call of a join can run for hours, so operators charge each row to a meter on their thread,
//! and the meter unwinds the stack when the budget is spent. The dataflow must then be dropped on every
//! worker, and no other may have been at work meanwhile.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use cpu_time::ThreadTime;
use serde::{Deserialize, Serialize};

/// How many steps go by between looks at the clock.
const STEPS_TO_A_CHECK: u32 = 4096;
/// A close may retract all of a result and make it again, and operators hold both on the way.
const TURNOVER: u64 = 3;
/// The size of a row, for weighing computed text.
const ROW_BYTES: usize = 64;

/// What one query may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// The most rows that it may hold: the triples in its windows, and the results of its operators.
    pub rows: u64,
    /// The most processor time that it may take to get to a report. A process that is suspended or
    /// starved does not thereby lose its queries.
    pub time: Duration,
}

impl Default for Budget {
    fn default() -> Self {
        Self { rows: 20_000_000, time: Duration::from_secs(10) }
    }
}

/// Why a query was stopped.
#[derive(Clone, Copy, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Overrun {
    /// Its state grew too large.
    #[error("the query outgrew its state budget of {0} rows; narrow its windows or its joins")]
    Rows(u64),
    /// It was too slow.
    #[error("the query outgrew its time budget of {0:?} for one report")]
    Time(Duration),
    /// An operator or a custom function panicked.
    #[error("the query's evaluation failed unexpectedly")]
    Panic,
}

/// The rows that some work has led to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// How many more are held than before.
    pub held: i64,
    /// How many were added or retracted.
    pub made: u64,
}

#[derive(Clone, Copy)]
struct Limit {
    budget: Budget,
    held_before: i64,
    start: ThreadTime,
}

struct Meter {
    steps: Cell<u32>,
    held: Cell<i64>,
    made: Cell<u64>,
    limit: Cell<Option<Limit>>,
}

thread_local! {
    static METER: Meter = const {
        Meter { steps: Cell::new(0), held: Cell::new(0), made: Cell::new(0), limit: Cell::new(None) }
    };
}

impl Budget {
    /// No limit at all.
    pub const UNLIMITED: Self = Self { rows: u64::MAX, time: Duration::MAX };

    /// Does the work of a query that holds `held` rows already, unless that overruns the budget.
    pub fn meter<T>(self, held: i64, work: impl FnOnce() -> T) -> Result<(T, Usage), Overrun> {
        METER.with(|meter| {
            meter.held.set(0);
            meter.made.set(0);
            meter.limit.set(Some(Limit { budget: self, held_before: held, start: ThreadTime::now() }));
            let outcome = panic::catch_unwind(AssertUnwindSafe(work));
            meter.limit.set(None);
            let usage = Usage { held: meter.held.get(), made: meter.made.get() };
            let value = outcome.map_err(|cause| *cause.downcast_ref().unwrap_or(&Overrun::Panic))?;
            self.check_rows(held + usage.held).map(|()| (value, usage))
        })
    }

    /// Fails if a query may not hold this many rows.
    pub fn check_rows(self, held: i64) -> Result<(), Overrun> {
        if held.max(0) as u64 > self.rows { Err(Overrun::Rows(self.rows)) } else { Ok(()) }
    }

    /// Fails if a query may not work for this long.
    pub fn check_time(self, spent: Duration) -> Result<(), Overrun> {
        if spent > self.time { Err(Overrun::Time(self.time)) } else { Ok(()) }
    }
}

impl Meter {
    #[cold]
    fn check(&self) {
        let Some(Limit { budget, held_before, start }) = self.limit.get() else { return };
        let rows = (held_before + self.held.get()).max((self.made.get() / TURNOVER) as i64);
        if let Err(overrun) = budget.check_rows(rows).and(budget.check_time(start.elapsed())) {
            panic::resume_unwind(Box::new(overrun));
        }
    }
}

/// Counts a step of a search that may find nothing.
#[inline]
pub(crate) fn step() {
    METER.with(|meter| {
        meter.steps.set(meter.steps.get().wrapping_add(1));
        if meter.steps.get().is_multiple_of(STEPS_TO_A_CHECK) {
            meter.check();
        }
    });
}

/// Counts a row that has been made, and by how much it changes the number held.
#[inline]
pub(crate) fn charge(diff: isize) {
    METER.with(|meter| {
        meter.held.set(meter.held.get().wrapping_add(diff as i64));
        meter.made.set(meter.made.get() + 1);
    });
    step();
}

/// Counts text that has been computed, which can double at each step.
#[inline]
pub(crate) fn charge_text(bytes: usize) {
    if bytes > 16 * ROW_BYTES {
        METER.with(|meter| {
            meter.made.set(meter.made.get() + (bytes / ROW_BYTES) as u64);
            meter.check();
        });
    }
}
