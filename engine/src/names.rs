//! Sets of streams or graphs, given by name.

use serde::{Deserialize, Serialize};

use crate::Part;

/// Some names. One that ends in `*` stands for all that start with the rest of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Names(pub Vec<String>);

impl Names {
    /// What the default graph is called among graphs' IRIs.
    pub const DEFAULT_GRAPH: &str = "default";

    /// Every name.
    pub fn all() -> Self {
        Self(vec!["*".into()])
    }

    /// Whether `name` is one of them.
    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|own| own.strip_suffix('*').map_or(own == name, |prefix| name.starts_with(prefix)))
    }

    /// The ontology is everyone's, since every answer depends on it.
    pub(crate) fn show(&self, part: &Part) -> bool {
        part.name().is_none_or(|name| self.contains(&name))
    }
}

impl<S: Into<String>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }
}

impl Part {
    /// The name by which rights refer to it; `None` for the ontology.
    pub(crate) fn name(&self) -> Option<std::borrow::Cow<'_, str>> {
        match self {
            Self::Default => Some(Names::DEFAULT_GRAPH.into()),
            Self::Named(name) => Some(name.lexical()),
            Self::Ontology => None,
        }
    }
}
