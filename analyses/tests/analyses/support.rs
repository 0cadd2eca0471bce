//! Analyses, data and reports as short text.

use std::time::Duration;

use tempfile::TempDir;
use tripletide::hub::{Definition, Feed, Hub, HubOptions, Reports};
use tripletide::{Error, Input, Knowledge, Part, QueryParser, ReplayOptions, Report, Term};
use tripletide_analyses::{Analyses, Live};

pub(crate) const PREFIXES: &str = "PREFIX : <urn:x:> PREFIX tt: <urn:tripletide:> PREFIX prov: <http://www.w3.org/ns/prov#> \
    PREFIX foaf: <http://xmlns.com/foaf/0.1/> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>\n";

pub(crate) fn trig(text: &str) -> Input {
    Input::text("data.trig", format!("{PREFIXES}{text}"))
}

/// TriG for an event, whose name follows from what it is.
pub(crate) fn event(second: u64, triples: &str) -> String {
    let name = format!(":e{second}-{}", triples.replace(|letter: char| !letter.is_alphanumeric(), ""));
    format!("{name} prov:generatedAtTime {} . {name} {{ {triples} }}\n", second * 1000)
}

/// The rows, each as its second and its values.
pub(crate) fn rows(reports: impl IntoIterator<Item = Report>) -> Vec<String> {
    let show = |term: &Term| term.lexical().replace("urn:x", "");
    let rows =
        reports.into_iter().flat_map(|report| report.rows.into_iter().map(move |row| (report.time, row)));
    rows.map(|(time, row)| {
        format!("{}: {}", time.micros() / 1_000_000, row.iter().map(show).collect::<Vec<_>>().join(" "))
    })
    .collect()
}

pub(crate) struct Case {
    pub folder: TempDir,
    pub settings: String,
    pub data: String,
    pub ontology: String,
}

impl Case {
    pub(crate) fn new(settings: &str, data: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(
            folder.path().join("likes.rq"),
            format!("{PREFIXES} SELECT * {{ ?row :likes ?column }}"),
        )
        .unwrap();
        Self { folder, settings: settings.into(), data: data.into(), ontology: String::new() }
    }

    pub(crate) fn analyses(&self) -> Result<Analyses, Error> {
        Analyses::read(Input::text("analyses.toml", &*self.settings), self.folder.path())
    }

    pub(crate) fn replay(&self, query: &str, streams: &[(&str, &str)]) -> Result<Vec<String>, Error> {
        let (mut knowledge, names) =
            (Knowledge::new(), Vec::from_iter(streams.iter().map(|(name, _)| Some(*name))));
        knowledge.load_data(trig(&self.data), None)?;
        if !self.ontology.is_empty() {
            knowledge.load_ontology(trig(&self.ontology))?;
        }
        let query = (QueryParser::new(), format!("{PREFIXES}{query}"));
        let job =
            self.analyses()?.job(vec![query], &names, None, |at| Ok::<_, Error>(trig(streams[at].1)))?;
        Ok(rows(job.into_replay(knowledge, ReplayOptions::default()).reports()?))
    }

    /// Opens the same directory each time.
    pub(crate) fn start(&self) -> (Live, Hub) {
        let hub = Hub::open(self.folder.path().join("hub"), HubOptions::default()).unwrap();
        hub.load(&Part::Default, trig(&self.data), true, None).unwrap();
        (self.analyses().unwrap().start(&hub).unwrap(), hub)
    }
}

pub(crate) fn register(hub: &Hub, stream: Option<&str>, query: &str) -> Reports {
    let definition =
        Definition { stream: stream.map(String::from), ..Definition::new(format!("{PREFIXES}{query}")) };
    hub.register("q", definition, None).unwrap();
    hub.reports("q", None).unwrap()
}

/// Waits for at least so many rows.
pub(crate) fn take(reports: &mut Reports, count: usize) -> Vec<String> {
    let mut all = Vec::new();
    while all.len() < count {
        let page = reports.next_within(Duration::from_secs(60)).unwrap();
        assert!(!page.is_empty(), "there are only {all:?}");
        all.extend(rows(page.into_iter().map(|numbered| numbered.report)));
    }
    all
}
