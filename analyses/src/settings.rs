//! The file that declares analyses.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use tripletide::{DataError, Error, Input, LONGEST_QUERY, subtree_prefix};

use crate::{predictions, trust};

/// Trust filters and predictions, each of which makes the stream that has its name.
#[derive(Clone, Debug, Default)]
pub struct Analyses(pub(crate) BTreeMap<String, Analysis>);

#[derive(Clone, Debug)]
pub(crate) enum Analysis {
    Trust(trust::Settings),
    Predictions(predictions::Settings),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    trust: BTreeMap<String, trust::Settings>,
    predictions: BTreeMap<String, predictions::Settings>,
}

impl Analysis {
    /// The streams that it reads.
    pub(crate) fn inputs(&self) -> Vec<&str> {
        match self {
            Self::Trust(settings) => {
                [&settings.stream].into_iter().chain(&settings.interactions).map(|name| &**name).collect()
            }
            Self::Predictions(settings) => vec![&settings.stream],
        }
    }

    /// What the file calls its table.
    pub(crate) fn title(&self, name: &str) -> String {
        format!("[{}.{name}]", if matches!(self, Self::Trust(_)) { "trust" } else { "predictions" })
    }
}

impl Analyses {
    /// Reads a file of TOML, whose paths are relative to it.
    pub fn open(file: &Path) -> Result<Self, Error> {
        Self::read(Input::file(file)?, file.parent().unwrap_or(Path::new("")))
    }

    /// Reads TOML whose paths are relative to `folder`.
    pub fn read(input: Input, folder: &Path) -> Result<Self, Error> {
        let name = input.name().to_owned();
        let fault = |line, cause| Error::Data(DataError { file: name.clone(), line, column: None, cause });
        let text = input.read_text(LONGEST_QUERY)?;
        let File { trust, predictions } = toml::from_str(&text).map_err(|error| {
            let line = error.span().map(|span| text[..span.start].matches('\n').count() as u64 + 1);
            fault(line, error.message().into())
        })?;
        let trust = trust.into_iter().map(|(name, settings)| (name, Analysis::Trust(settings)));
        let predictions =
            predictions.into_iter().map(|(name, settings)| (name, Analysis::Predictions(settings)));
        let mut all = Self::default();
        for (name, mut analysis) in trust.chain(predictions) {
            let checked = match &mut analysis {
                _ if all.0.contains_key(&name) => Err("another analysis has its name".into()),
                Analysis::Trust(settings) => settings.check(),
                Analysis::Predictions(settings) => {
                    settings.load(folder)?;
                    settings.check()
                }
            };
            let title = analysis.title(&name);
            let has_subtree =
                analysis.inputs().into_iter().chain([&*name]).any(|name| subtree_prefix(name).is_some());
            all.0.insert(name.clone(), analysis);
            let cause = match checked {
                Err(cause) => cause,
                Ok(()) if has_subtree => "an analysis neither reads nor makes a subtree".into(),
                Ok(()) if all.reads_itself(&name) => "it reads its own stream".into(),
                Ok(()) => continue,
            };
            return Err(fault(None, format!("{title}: {cause}")));
        }
        if all.0.is_empty() {
            Err(fault(None, "there is no [trust.NAME] or [predictions.NAME]".into()))
        } else {
            Ok(all)
        }
    }

    fn reads_itself(&self, name: &str) -> bool {
        let (mut pending, mut seen) = (vec![name], foldhash::HashSet::default());
        while let Some(next) = pending.pop() {
            pending.extend(
                self.0.get(next).into_iter().flat_map(Analysis::inputs).filter(|input| seen.insert(*input)),
            );
        }
        seen.contains(name)
    }
}
