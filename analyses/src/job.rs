//! A replay whose queries may read the streams of analyses.

use std::collections::BTreeSet;
use std::time::Duration;

use tripletide::{
    Error, Extent, Input, Knowledge, Lineup, Notice, Output, Query, QueryParser, Replay, ReplayOptions,
    Report, Running, Supply,
};

use crate::settings::{Analyses, Analysis};
use crate::{predictions, trust};

/// How many times one job may read an analysis or a recording. Each reader has a copy of its own.
const MOST_TAPS: usize = 4096;

/// Queries and streams, matched up and opened.
pub struct Job {
    /// The queries.
    pub lineup: Lineup,
    streams: Vec<(String, Tap)>,
}

/// One reading of some of a stream's events.
enum Tap {
    Recorded(Box<Input>),
    /// An analysis, its name, and the taps on each of its inputs.
    Made(Box<Analysis>, String, Vec<Vec<Tap>>),
}

struct Wiring<'a, F> {
    analyses: &'a Analyses,
    given: Vec<Option<&'a str>>,
    open: F,
    /// For each recording that has been opened, its name if it is a pipe.
    pipes: Vec<Option<String>>,
    taps: usize,
}

impl Analyses {
    /// Matches queries with streams as a [`Lineup`] does, where `open` gives the recorded stream at a position.
    /// Plain SPARQL reads the one stream that no analysis does.
    pub fn job<E: From<Error>>(
        &self,
        texts: Vec<(QueryParser, String)>,
        recorded: &[Option<&str>],
        window: Option<Extent>,
        open: impl FnMut(usize) -> Result<Input, E>,
    ) -> Result<Job, E> {
        let read: BTreeSet<_> = self.0.values().flat_map(Analysis::inputs).collect();
        let outside: Vec<_> = read.iter().copied().filter(|name| !self.0.contains_key(*name)).collect();
        let given: Vec<_> = recorded.iter().map(|name| name.or(outside.first().copied())).collect();
        if outside.len() > 1 && recorded.contains(&None) {
            let message = format!(
                "the analyses read several streams ({}), so write --stream NAME=FILE",
                outside.join(", ")
            );
            return Err(Error::Invalid(message).into());
        }
        if let Some(name) = given.iter().flatten().find(|name| self.0.contains_key(**name)) {
            return Err(
                Error::Invalid(format!("stream <{name}> is both an input and an analysis's output")).into()
            );
        }
        let all: Vec<_> = given.iter().copied().chain(self.0.keys().map(|name| Some(&**name))).collect();
        let is_inner = |name: &Option<&str>| name.is_some_and(|name| read.contains(name));
        let last: Vec<_> = all.iter().copied().filter(|name| !is_inner(name)).collect();
        let lineup = Lineup::new(texts, &last, window)?;

        let mut wiring = Wiring { analyses: self, pipes: vec![None; given.len()], given, open, taps: 0 };
        let (mut streams, mut names_of_last) = (Vec::new(), lineup.names.iter().cloned());
        for (position, name) in all.iter().enumerate() {
            let names = match name.filter(|_| is_inner(name)) {
                Some(inner) => lineup.readers_of(inner),
                None => names_of_last.next().unwrap_or_default(),
            };
            for read_as in names {
                let taps = match name.filter(|_| position >= recorded.len()) {
                    Some(analysis) => wiring.taps(analysis)?,
                    None => vec![wiring.recording(position)?],
                };
                streams.extend(taps.into_iter().map(|tap| (read_as.clone(), tap)));
            }
        }
        Ok(Job { lineup, streams })
    }
}

impl<E: From<Error>, F: FnMut(usize) -> Result<Input, E>> Wiring<'_, F> {
    fn recording(&mut self, position: usize) -> Result<Tap, E> {
        if let Some(pipe) = &self.pipes[position] {
            return Err(
                Error::Invalid(format!("{pipe} is read under several names, and so must be a file")).into()
            );
        }
        let input = (self.open)(position)?;
        self.pipes[position] = input.size().is_none().then(|| input.name().into());
        Ok(Tap::Recorded(Box::new(input)))
    }

    fn taps(&mut self, stream: &str) -> Result<Vec<Tap>, E> {
        self.taps += 1;
        if self.taps > MOST_TAPS {
            return Err(
                Error::Invalid(format!("the analyses read streams more than {MOST_TAPS} times")).into()
            );
        }
        let Some(analysis) = self.analyses.0.get(stream) else {
            let positions: Vec<_> =
                (0..self.given.len()).filter(|at| self.given[*at] == Some(stream)).collect();
            if positions.is_empty() {
                let message =
                    format!("an analysis reads stream <{stream}>; supply it with --stream '{stream}=FILE'");
                return Err(Error::Invalid(message).into());
            }
            return positions.into_iter().map(|position| self.recording(position)).collect();
        };
        let made = |inputs| Tap::Made(Box::new(analysis.clone()), stream.into(), inputs);
        let events = self.taps(analysis.inputs()[0])?;
        match analysis {
            Analysis::Predictions(_) => Ok(vec![made(vec![events])]),
            // A filter treats each event alone, and the replay merges what the filters give.
            Analysis::Trust(settings) => {
                let mut interactions =
                    || settings.interactions.as_ref().map_or(Ok(Vec::new()), |name| self.taps(name));
                events.into_iter().map(|tap| Ok(made(vec![vec![tap], interactions()?]))).collect()
            }
        }
    }
}

impl Tap {
    fn inputs(&self) -> Vec<&Input> {
        match self {
            Self::Recorded(input) => vec![input],
            Self::Made(_, _, inputs) => inputs.iter().flatten().flat_map(Self::inputs).collect(),
        }
    }

    fn supply(self, knowledge: &Knowledge, options: &ReplayOptions) -> Supply {
        let (analysis, name, inputs) = match self {
            Self::Recorded(input) => return Supply::Input(input),
            Self::Made(analysis, name, inputs) => (*analysis, name, inputs),
        };
        let supplies = |taps: Vec<Self>| taps.into_iter().map(|tap| tap.supply(knowledge, options)).collect();
        let (mut inputs, title) =
            (inputs.into_iter().map(supplies).collect::<Vec<Vec<_>>>(), analysis.title(&name));
        let setting = Setting {
            title: title.clone(),
            knowledge: knowledge.clone(),
            options: ReplayOptions { cluster: None, speed: None, drain: false, ..options.clone() },
        };
        Supply::Made(
            title,
            Box::new(move |wanted| {
                let last = inputs.pop().unwrap_or_default();
                match analysis {
                    Analysis::Predictions(settings) => predictions::supply(&name, settings, last, setting),
                    Analysis::Trust(settings) => {
                        let events = inputs.into_iter().flatten().next().ok_or(Error::Stopped)?;
                        trust::supply(settings, events, last, setting, wanted)
                    }
                }
            }),
        )
    }
}

impl Job {
    /// Every file and pipe that it will read.
    pub fn inputs(&self) -> Vec<&Input> {
        self.streams.iter().flat_map(|(_, tap)| tap.inputs()).collect()
    }

    /// The replay. The analyses have the same knowledge and options as the queries.
    pub fn into_replay(self, knowledge: Knowledge, options: ReplayOptions) -> Replay {
        let streams: Vec<_> =
            self.streams.into_iter().map(|(name, tap)| (name, tap.supply(&knowledge, &options))).collect();
        let replay =
            self.lineup.queries.into_iter().fold(Replay::new(knowledge).options(options), Replay::query);
        streams.into_iter().fold(replay, |replay, (name, supply)| replay.stream(name, supply))
    }
}

/// What an analysis needs for the replays that it runs itself.
#[derive(Clone)]
pub(crate) struct Setting {
    pub title: String,
    knowledge: Knowledge,
    options: ReplayOptions,
}

/// The reports of such a replay.
pub(crate) struct Inner {
    running: Running,
    title: String,
    pub warnings: Vec<String>,
}

impl Setting {
    pub(crate) fn replay(
        self,
        queries: Vec<Query>,
        stream: &str,
        events: Vec<Supply>,
    ) -> Result<Inner, Error> {
        let replay =
            queries.into_iter().fold(Replay::new(self.knowledge).options(self.options), Replay::query);
        let replay = events.into_iter().fold(replay, |replay, supply| replay.stream(stream, supply));
        Ok(Inner { running: replay.start()?, title: self.title, warnings: Vec::new() })
    }
}

impl Inner {
    pub(crate) fn next(&mut self) -> Result<Option<Report>, Error> {
        loop {
            match self.running.next_within(Duration::MAX)? {
                Some(Output::Report(report, _)) => return Ok(Some(report)),
                Some(Output::Notice(Notice::Warning(warning))) => {
                    self.warnings.push(format!("{}: {warning}", self.title))
                }
                Some(_) => {}
                None => return Ok(None),
            }
        }
    }
}
