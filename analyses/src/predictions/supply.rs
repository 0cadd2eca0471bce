//! Predictions in a replay. They are made ahead, on a thread of their own.

use std::thread;

use crossbeam_channel::{Receiver, bounded};
use tripletide::{Batch, Error, Event, Supplier, Supply};

use super::Settings;
use crate::job::Setting;

enum Message {
    Batch(Batch),
    /// With the warnings.
    End(Result<Vec<String>, Error>),
}

struct Predicted {
    messages: Receiver<Message>,
    warnings: Vec<String>,
}

pub(crate) fn supply(
    name: &str,
    settings: Settings,
    events: Vec<Supply>,
    setting: Setting,
) -> Result<Box<dyn Supplier>, Error> {
    let (name, title, (outlet, messages)) = (name.to_owned(), setting.title.clone(), bounded(4));
    let mut reports = setting.replay(settings.queries.clone(), &settings.stream, events)?;
    thread::Builder::new().name("predictions".into()).spawn(move || {
        let send = |events: Vec<Event>, upcoming| {
            let events = events.into_iter().map(|event| (event, 0)).collect();
            outlet.send(Message::Batch(Batch { events, upcoming })).map_err(|_| Error::Stopped)
        };
        let mut run = || {
            let mut short = None;
            while let Some(report) = reports.next()? {
                if report.heading.query == "short" {
                    short = Some(report);
                    continue;
                }
                let next = report.time + settings.step;
                settings.predict(&name, report, short.take(), |lot| send(lot, None)).map_err(|error| {
                    match error {
                        Error::Invalid(cause) => Error::Invalid(format!("{title}: {cause}")),
                        other => other,
                    }
                })?;
                send(Vec::new(), Some(next))?;
            }
            Ok(std::mem::take(&mut reports.warnings))
        };
        outlet.send(Message::End(run())).ok()
    })?;
    Ok(Box::new(Predicted { messages, warnings: Vec::new() }))
}

impl Supplier for Predicted {
    fn next_batch(&mut self) -> Result<Option<Batch>, Error> {
        match self.messages.recv().map_err(|_| Error::Stopped)? {
            Message::Batch(batch) => Ok(Some(batch)),
            Message::End(outcome) => outcome.map(|warnings| self.warnings = warnings).map(|()| None),
        }
    }

    fn is_ordered(&self) -> bool {
        true
    }

    fn may_wait(&self) -> bool {
        self.messages.is_empty()
    }

    fn warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}
