//! Streams that Tripletide makes by other means than a query: events with the trust in their sources, and predictions.
//!
//! [`Analyses`] are declared in TOML. They run in a replay, as a [`Job`], or [beside a hub](Analyses::start).
//!
//! ```
//! use tripletide::{Error, Input, Knowledge, QueryParser, ReplayOptions};
//! use tripletide_analyses::Analyses;
//!
//! let settings = "trust.trusted = { stream = 'news', truster = 'urn:me', threshold = 0.1 }";
//! let analyses = Analyses::read(Input::text("analyses.toml", settings), ".".as_ref())?;
//! let news = "@prefix prov: <http://www.w3.org/ns/prov#> .
//!     <urn:e1> prov:generatedAtTime 1 ; prov:wasAttributedTo <urn:friend> .
//!     <urn:e2> prov:generatedAtTime 2 ; prov:wasAttributedTo <urn:stranger> .";
//! let mut knowledge = Knowledge::new();
//! let ties = "@prefix tt: <urn:tripletide:> . [] tt:truster <urn:me> ; tt:trustee <urn:friend> ; tt:level 1 .";
//! knowledge.load_data(Input::text("ties.ttl", ties), None)?;
//!
//! let query = (QueryParser::new(), "SELECT * { ?event <urn:tripletide:trust> ?score }".into());
//! let job = analyses.job(vec![query], &[None], None, |_| Ok::<_, Error>(Input::text("news.ttl", news)))?;
//! let reports = job.into_replay(knowledge, ReplayOptions::default()).reports()?;
//! assert_eq!((reports.len(), reports[0].get(0, "score").unwrap().lexical()), (1, "0.4".into()));
//! # Ok::<(), Error>(())
//! ```

mod job;
mod live;
mod predictions;
mod settings;
mod trust;

use tripletide::{Numeric, Term};

pub use self::job::Job;
pub use self::live::{Live, Status};
pub use self::predictions::{Matrix, Model, Training};
pub use self::settings::Analyses;

/// Scores have six places, so that the last bits of arithmetic, which differ among processors, do not show.
const ONE: i64 = 1_000_000;

fn millionths(score: f64) -> i64 {
    (score * ONE as f64).round() as i64
}

fn decimal(millionths: i64) -> Term {
    Numeric::Decimal(i128::from(millionths) * (Numeric::DECIMAL_ONE / i128::from(ONE))).into()
}
