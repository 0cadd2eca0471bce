//! The files of a suite.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tripletide::{Input, LONGEST_QUERY, QueryParser, Term, Triple};
use tripletide_model::Graph;
use tripletide_model::vocabulary::expand;

/// The files under a folder, in order.
pub(crate) fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let path = entry?.path();
        files.extend(if path.is_dir() { files_under(&path)? } else { vec![path] });
    }
    files.sort();
    Ok(files)
}

pub(crate) fn triples(path: &Path, scope: usize) -> Result<Vec<Triple>> {
    let mut triples = Vec::new();
    tripletide_datasets::read_quads(Input::file(path)?, scope, |_, triple| triples.push(triple.clone()))?;
    Ok(triples)
}

/// A parser for the query in a file, and its text.
pub(crate) fn query_text(path: &Path) -> Result<(QueryParser, String)> {
    let input = Input::file(path)?;
    Ok((QueryParser::new().with_origin(input.name(), input.base_iri()), input.read_text(LONGEST_QUERY)?))
}

/// A manifest or a result set, whose properties are told apart by their local names.
pub(crate) struct Document(pub Graph);

impl Document {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Ok(Self(triples(path, 0)?.into_iter().collect()))
    }

    /// The objects of `subject`, or of any subject, for the property with this local name.
    pub(crate) fn all(&self, subject: Option<&Term>, property: &str) -> Vec<Term> {
        let triples = self.0.matching([subject, None, None]).into_iter();
        triples
            .filter(|[_, predicate, _]| local_name(predicate) == property)
            .map(|[_, _, object]| object)
            .collect()
    }

    pub(crate) fn one(&self, subject: &Term, property: &str) -> Result<Term> {
        self.all(Some(subject), property).pop().with_context(|| format!("{subject} has no {property}"))
    }

    /// The members of a list, or else the term itself.
    pub(crate) fn members(&self, mut list: Term) -> Vec<Term> {
        let mut members = Vec::new();
        while let (Ok(first), Ok(rest)) = (self.one(&list, "first"), self.one(&list, "rest")) {
            members.push(first);
            list = rest;
        }
        members.extend(Some(list).filter(|end| *end != expand("rdf:nil")));
        members
    }
}

pub(crate) fn local_name(term: &Term) -> String {
    term.lexical().rsplit(['#', '/']).next().unwrap_or_default().into()
}

pub(crate) fn path_of(file: &Term) -> PathBuf {
    file.lexical().trim_start_matches("file://").into()
}
