//! Streams, queries and reports as short text.

use tripletide::{
    Error, Event, EventReader, Input, Knowledge, Notice, Output, Query, QueryParser, ReadOptions, Replay,
    ReplayOptions, Report, Row, Term, Timestamp, Triple,
};

pub(crate) const EX: &str = "http://example.org/";
pub(crate) const PREFIXES: &str = "PREFIX : <http://example.org/> PREFIX xsd: <http://www.w3.org/2001/XMLSchema#> \
    PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> \
    PREFIX owl: <http://www.w3.org/2002/07/owl#> PREFIX prov: <http://www.w3.org/ns/prov#>\n";

pub(crate) fn ex(name: &str) -> Term {
    Term::iri(&format!("{EX}{name}"))
}

pub(crate) fn second(second: i64) -> Timestamp {
    Timestamp::from_micros(second * 1_000_000)
}

/// Turtle or TriG, whose last dot may be left out.
pub(crate) fn turtle(text: &str) -> Input {
    let end = if text.trim_end().ends_with(['.', '}']) { "" } else { " ." };
    Input::text("data.trig", format!("{PREFIXES}{text}{end}"))
}

/// A stream in TriG, from each event's second and its triples. The events are `:e1`, `:e2` and so on.
pub(crate) fn trig(events: &[(i64, &str)]) -> String {
    let event = |(number, (second, triples)): (usize, &(i64, &str))| {
        format!(":e{number} prov:generatedAtTime {} . :e{number} {{ {triples} }}\n", second * 1000)
    };
    (1..).zip(events).map(event).collect()
}

pub(crate) fn events(events: &[(i64, &str)]) -> Vec<Event> {
    EventReader::new(turtle(&trig(events)), &ReadOptions::default()).read_to_end().unwrap()
}

pub(crate) fn triples(text: &str) -> Vec<Triple> {
    events(&[(0, text)]).remove(0).triples
}

pub(crate) fn query(text: &str) -> Query {
    Query::parse(&format!("{PREFIXES}{text}")).unwrap_or_else(|error| panic!("{error}"))
}

/// The message with which a query is refused.
pub(crate) fn refusal(text: &str) -> String {
    Query::parse(&format!("{PREFIXES}{text}")).expect_err("the query should be refused").message().into()
}

pub(crate) fn show_term(term: &Term) -> String {
    match term.as_iri() {
        Some(iri) => iri.replace(EX, ":"),
        None if term.is_bound() => term.lexical().into(),
        None => "-".into(),
    }
}

pub(crate) fn show_rows(rows: &[Row]) -> String {
    rows.iter()
        .map(|row| row.iter().map(show_term).collect::<Vec<_>>().join(" "))
        .collect::<Vec<_>>()
        .join(", ")
}

/// `second: row, row`
pub(crate) fn show(report: &Report) -> String {
    format!("{}: {}", report.time.micros() as f64 / 1e6, show_rows(&report.rows))
}

/// A replay, put together from text.
#[derive(Default)]
pub(crate) struct Case {
    pub knowledge: Knowledge,
    pub options: ReplayOptions,
    queries: Vec<Query>,
    streams: Vec<(String, Input)>,
}

impl Case {
    /// One query on `:stream`.
    pub(crate) fn new(text: &str, events: &[(i64, &str)]) -> Self {
        Self::default().query(text).stream("stream", events)
    }

    /// `SELECT selection` over `pattern` in one window.
    pub(crate) fn select(selection: &str, window: &str, pattern: &str, events: &[(i64, &str)]) -> Self {
        Self::new(
            &format!(
                "SELECT {selection} FROM NAMED WINDOW :w ON :stream [{window}] WHERE {{ WINDOW :w {{ {pattern} }} }}"
            ),
            events,
        )
    }

    pub(crate) fn query(self, text: &str) -> Self {
        self.parsed(query(text))
    }

    pub(crate) fn parsed(mut self, query: Query) -> Self {
        self.queries.push(query);
        self
    }

    pub(crate) fn stream(self, name: &str, events: &[(i64, &str)]) -> Self {
        self.input(name, turtle(&trig(events)))
    }

    pub(crate) fn into_inputs(self) -> Vec<Input> {
        self.streams.into_iter().map(|(_, input)| input).collect()
    }

    pub(crate) fn input(mut self, name: &str, input: Input) -> Self {
        self.streams.push((format!("{EX}{name}"), input));
        self
    }

    pub(crate) fn data(mut self, text: &str) -> Self {
        self.knowledge.load_data(turtle(text), None).unwrap();
        self
    }

    pub(crate) fn ontology(mut self, text: &str) -> Self {
        self.knowledge.load_ontology(turtle(text)).unwrap();
        self
    }

    pub(crate) fn rules(mut self, text: &str) -> Self {
        self.knowledge.add_rules(
            QueryParser::new()
                .with_origin("rules", EX)
                .parse_rules(&format!("{PREFIXES}{text}"))
                .unwrap_or_else(|error| panic!("{error}")),
        );
        self
    }

    pub(crate) fn drain(mut self) -> Self {
        self.options.drain = true;
        self
    }

    pub(crate) fn replay(self) -> Replay {
        let replay =
            self.queries.into_iter().fold(Replay::new(self.knowledge).options(self.options), Replay::query);
        self.streams.into_iter().fold(replay, |replay, (name, input)| replay.stream(name, input))
    }

    /// The reports and the notices, and the error that ended them.
    pub(crate) fn outcome(self) -> (Vec<Report>, Vec<Notice>, Option<Error>) {
        let (mut reports, mut notices) = (Vec::new(), Vec::new());
        let result = self.replay().run(|output| {
            match output {
                Output::Report(report, _) => reports.push(report),
                Output::Notice(notice) => notices.push(notice),
                Output::Pause => {}
            }
            Ok(())
        });
        (reports, notices, result.err())
    }

    pub(crate) fn run(self) -> Vec<String> {
        self.replay().reports().unwrap_or_else(|error| panic!("{error}")).iter().map(show).collect()
    }

    pub(crate) fn notices(self) -> Vec<String> {
        self.outcome().1.iter().map(|notice| notice.to_string().replace(EX, ":")).collect()
    }

    pub(crate) fn error(self) -> String {
        self.outcome().2.expect("the replay should fail").to_string().replace(EX, ":")
    }
}

#[track_caller]
pub(crate) fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}
