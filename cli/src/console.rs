//! What goes to the person rather than to the next program: progress, warnings and the closing line.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use tripletide::{Input, Notice};

/// Sloppy data can contradict its ontology in every event.
const MOST_CONTRADICTIONS: u64 = 100;

/// Writes a line to standard error. Data in it cannot steer the terminal.
pub(crate) fn say(text: &str) {
    let printable: String =
        text.chars().map(|c| if c.is_control() && c != '\n' && c != '\t' { '\u{fffd}' } else { c }).collect();
    let _ = writeln!(io::stderr(), "{printable}");
}

/// `1 event`, `1,024 events`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub(crate) struct Console {
    bar: ProgressBar,
    contradictions: u64,
}

impl Console {
    pub(crate) fn new() -> Self {
        Self { bar: ProgressBar::hidden(), contradictions: 0 }
    }

    /// On a terminal, shows how much of the inputs has been read.
    pub(crate) fn with_progress<'a>(inputs: impl Iterator<Item = &'a Input> + Clone) -> Self {
        if !io::stderr().is_terminal() {
            return Self::new();
        }
        let (bar, template) = match inputs.clone().map(Input::size).sum() {
            Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes}  {eta} left"),
            None => (ProgressBar::no_length(), "{spinner} {bytes} read"),
        };
        bar.set_style(
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
        );
        let (counters, shown): (Vec<Arc<AtomicU64>>, _) =
            (inputs.map(Input::bytes_read).collect(), bar.clone());
        thread::spawn(move || {
            while !shown.is_finished() {
                shown.set_position(counters.iter().map(|counter| counter.load(Ordering::Relaxed)).sum());
                thread::sleep(Duration::from_millis(100));
            }
        });
        Self { bar, contradictions: 0 }
    }

    /// Keeps the progress bar out of the way of something that writes to the terminal.
    pub(crate) fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        self.bar.suspend(write)
    }

    pub(crate) fn tell(&mut self, notice: &Notice) {
        let is_contradiction = matches!(notice, Notice::Contradiction(_));
        self.contradictions += u64::from(is_contradiction);
        if !is_contradiction || self.contradictions <= MOST_CONTRADICTIONS {
            self.aside(|| say(&format!("warning: {notice}")));
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        if self.contradictions > MOST_CONTRADICTIONS {
            say(&format!(
                "warning: {} in all; the first {MOST_CONTRADICTIONS} are shown",
                counted(self.contradictions, "contradiction")
            ));
        }
    }
}
