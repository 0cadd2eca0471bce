//! Predictions on a hub.

use std::collections::VecDeque;

use tripletide::hub::{Definition, Reports, StreamDescription};
use tripletide::{Error, Report, Span, Timestamp};

use super::Settings;
use crate::live::Post;

/// The name of the position that holds the first close which is yet to be predicted.
const NEXT: &str = "next";

struct Follower<'a> {
    post: &'a Post,
    settings: &'a Settings,
    /// Any short window, and then the long, each with the reports that have been read from it.
    windows: Vec<(Reports, VecDeque<Report>)>,
    next: Timestamp,
}

/// The first close to predict. A first start begins at the present, and not with every step of the stream's past.
pub(crate) fn take_bearings(post: &Post, settings: &Settings) -> Result<Timestamp, Error> {
    let stored = post.output.position(NEXT)?.and_then(|time| time.parse().ok());
    let latest = post.hub.stream(&settings.stream).ok().and_then(|source| source.latest);
    let next = stored.or(latest).unwrap_or(Timestamp::MIN);
    post.output.add(Vec::new(), None, Some((NEXT, next.to_string()))).map(|()| next)
}

pub(crate) fn follow(post: &Post, settings: &Settings) -> Result<(), Error> {
    let next = take_bearings(post, settings)?;
    let window = |range: Span| {
        let definition = Definition {
            stream: Some(settings.stream.clone()),
            window: Some(format!("RANGE {range} STEP {}", settings.step)),
            from: Some((next - range).max(Timestamp::MIN)),
            ..Definition::new(&settings.text)
        };
        Ok((post.subscribe(definition)?, VecDeque::new()))
    };
    let windows = settings.ranges().map(window).collect::<Result<_, Error>>()?;
    let mut follower = Follower { post, settings, windows, next };
    post.repeat(&settings.stream, |source| follower.step(&source))
}

impl Follower<'_> {
    /// The next report of a window, if it is of a time before `end`.
    fn report(&mut self, window: usize, end: Timestamp) -> Result<Option<Report>, Error> {
        let (reports, page) = &mut self.windows[window];
        loop {
            if page.is_empty() {
                *page = self.post.page(reports)?.into();
            }
            match page.pop_front_if(|report| report.time < end) {
                Some(report) if report.time < self.next => {}
                report => return Ok(report),
            }
        }
    }

    fn step(&mut self, source: &StreamDescription) -> Result<bool, Error> {
        let (post, settings, long) = (self.post, self.settings, self.windows.len() - 1);
        let Some(end) = source.watermark.filter(|watermark| *watermark > self.next.ceil(settings.step))
        else {
            return Ok(false);
        };
        self.windows.iter().try_for_each(|(reports, _)| reports.catch_up())?;
        while let Some(report) = self.report(long, end)? {
            self.next = report.time;
            let short = if long > 0 { self.report(0, report.time + Span::INSTANT)? } else { None };
            let next = report.time + settings.step;
            // The log knows the events of a step that is made again after a crash.
            let store =
                |lot| if post.goes_on() { post.output.add(lot, None, None) } else { Err(Error::Stopped) };
            match settings.predict(&post.name, report, short, store) {
                Err(Error::Invalid(cause)) => post.skip(&cause),
                outcome => outcome?,
            }
            self.settle(next)?;
        }
        self.settle(end.ceil(settings.step)).map(|()| true)
    }

    /// Promises that there are no more predictions before a time.
    fn settle(&mut self, next: Timestamp) -> Result<(), Error> {
        self.next = next.min(Timestamp::MAX);
        self.post.output.add(Vec::new(), Some(self.next), Some((NEXT, self.next.to_string())))
    }
}
