//! Windows by their definition: when each closes, and what it then holds.

use super::Random;

/// Times are in microseconds.
const SECOND: i64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    /// Holds `close - range < time <= close - delay`.
    Time {
        range: Option<i64>,
        delay: i64,
        step: Option<i64>,
    },
    Now,
    Count {
        size: usize,
        step: usize,
    },
}

impl Kind {
    pub(super) fn sliding(random: &mut Random) -> Self {
        Self::Time {
            range: Some(random.pick(&[1, 2, 3, 5, 8])),
            delay: 0,
            step: Some(random.pick(&[1, 1, 2, 3, 5])),
        }
    }

    pub(super) fn timed(random: &mut Random) -> Self {
        let step = random.one_in(2).then(|| random.pick(&[1, 2, 3]));
        match random.below(10) {
            0 => Self::Now,
            1 => Self::Time { range: None, delay: 0, step },
            2 => Self::Time { range: Some(6), delay: random.pick(&[1, 2]), step },
            3 | 4 => Self::Time { range: Some(random.pick(&[1, 3, 6])), delay: 0, step: None },
            _ => Self::sliding(random),
        }
    }

    pub(super) fn any(random: &mut Random) -> Self {
        if random.one_in(5) {
            Self::Count { size: 1 + random.below(6), step: 1 + random.below(3) }
        } else {
            Self::timed(random)
        }
    }

    pub(super) fn text(self) -> String {
        match self {
            Self::Time { range, delay, step } => {
                let step = step.map(|step| format!(" STEP PT{step}S")).unwrap_or_default();
                match range {
                    None => format!("ALL{step}"),
                    Some(range) if delay == 0 => format!("RANGE PT{range}S{step}"),
                    Some(range) => format!("FROM NOW-PT{range}S TO NOW-PT{delay}S{step}"),
                }
            }
            Self::Now => "NOW".into(),
            Self::Count { size, step } => format!("EVENTS {size} STEP {step}"),
        }
    }
}

/// A window over events that have these times, in seconds and in order.
pub(super) struct Window {
    pub kind: Kind,
    pub times: Vec<i64>,
}

impl Window {
    /// Its closes from `first` to `last`. A count window can have several at one time.
    fn closes(&self, first: i64, last: i64) -> Vec<i64> {
        let mut closes: Vec<_> = match self.kind {
            Kind::Time { step: Some(step), .. } => (first..=last).filter(|time| time % step == 0).collect(),
            Kind::Time { range, delay, .. } => self
                .times
                .iter()
                .flat_map(|time| [Some(time + delay), range.map(|range| time + range)])
                .flatten()
                .collect(),
            Kind::Now => self.times.clone(),
            Kind::Count { step, .. } => {
                return self.times.iter().copied().skip(step - 1).step_by(step).collect();
            }
        };
        closes.retain(|close| *close <= last);
        closes.sort_unstable();
        closes.dedup();
        closes
    }

    /// The positions of the events that it holds at the query's `round`-th close at `time`.
    fn content(&self, time: i64, round: usize) -> Vec<usize> {
        let positions = 0..self.times.len();
        match self.kind {
            Kind::Time { range, delay, step } => {
                let close = step.map_or(time, |step| time / step * step);
                positions
                    .filter(|event| {
                        range.is_none_or(|range| close - range < self.times[*event])
                            && self.times[*event] <= close - delay
                    })
                    .collect()
            }
            Kind::Now => positions.filter(|event| self.times[*event] == time).collect(),
            Kind::Count { size, step } => {
                let closes = self.closes(0, time);
                let [before, at] = [std::cmp::Ordering::Less, std::cmp::Ordering::Equal]
                    .map(|order| closes.iter().filter(|close| (**close).cmp(&time) == order).count());
                let end = (before + at.min(round + 1)) * step;
                (end.saturating_sub(size)..end).collect()
            }
        }
    }
}

/// Each close of a query in microseconds, with the content of each of its windows.
pub(super) fn closes(windows: &[Window], drain: bool) -> Vec<(i64, Vec<Vec<usize>>)> {
    let times = windows.iter().flat_map(|window| &window.times).copied();
    let (first, last_event) = (times.clone().min().unwrap(), times.max().unwrap());
    let ends = windows.iter().map(|window| match window.kind {
        Kind::Time { range, step, .. } => {
            let emptied = range.filter(|_| drain).map(|range| window.times.last().unwrap() + range);
            (last_event.max(emptied.unwrap_or(0)) as u64).next_multiple_of(step.unwrap_or(1) as u64) as i64
        }
        _ => last_event,
    });
    let last = ends.max().unwrap();
    let each: Vec<_> = windows.iter().map(|window| window.closes(first, last)).collect();
    let rounds = |time: i64| {
        each.iter().map(|closes| closes.iter().filter(|close| **close == time).count()).max().unwrap()
    };
    let content =
        |time, round| (time * SECOND, windows.iter().map(|window| window.content(time, round)).collect());
    (first..=last).flat_map(|time| (0..rounds(time)).map(move |round| content(time, round))).collect()
}

/// What is reported, given the whole result at each close.
pub(super) fn reports(
    operator: &str,
    results: impl IntoIterator<Item = (i64, Vec<String>)>,
) -> Vec<(i64, Vec<String>)> {
    let less = |rows: &[String], taken: &[String]| {
        let mut rows = rows.to_vec();
        taken.iter().for_each(|row| {
            drop(rows.iter().position(|other| other == row).map(|position| rows.remove(position)))
        });
        rows
    };
    let mut previous = Vec::new();
    let reports = results.into_iter().map(|(time, mut current)| {
        current.sort();
        let rows = match operator {
            "ISTREAM" => less(&current, &previous),
            "DSTREAM" => less(&previous, &current),
            _ => current.clone(),
        };
        previous = current;
        (time, rows)
    });
    reports.filter(|(_, rows)| !rows.is_empty()).collect()
}

/// The engine's reports in the same form, term for term.
pub(super) fn as_text(reports: &[tripletide::Report]) -> Vec<(i64, Vec<String>)> {
    let text = |report: &tripletide::Report| {
        let mut rows: Vec<_> = report.rows.iter().map(|row| format!("{row:?}")).collect();
        rows.sort();
        (report.time.micros(), rows)
    };
    reports.iter().map(text).collect()
}
