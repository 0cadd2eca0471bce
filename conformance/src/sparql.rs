//! The W3C's SPARQL tests: each query one-shot, and as a live view of data that arrives and leaves in pieces.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tripletide::{
    Change, Engine, EngineOptions, Entailment, Knowledge, OutputFormat, Part, Query, ReportWriter, Row, Term,
    Triple,
};

use crate::Tally;
use crate::answers::{self, solutions};
use crate::rdf::{Document, files_under, local_name, path_of, query_text, triples};

const PIECES: usize = 3;

/// Visits each test of each manifest, with its name and its type.
pub(crate) fn each_test(
    suites: &Path,
    mut visit: impl FnMut(&Document, &Term, &str, &str) -> Result<()>,
) -> Result<()> {
    for path in
        files_under(&suites.join("w3c-sparql"))?.into_iter().filter(|path| path.ends_with("manifest.ttl"))
    {
        let manifest = Document::read(&path)?;
        let topic = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        for test in manifest.all(None, "entries").into_iter().flat_map(|entries| manifest.members(entries)) {
            visit(
                &manifest,
                &test,
                &format!("{topic}/{}", local_name(&test)),
                &local_name(&manifest.one(&test, "type")?),
            )?;
        }
    }
    Ok(())
}

pub(crate) fn evaluation(suites: &Path, tally: &mut Tally) -> Result<()> {
    each_test(suites, |manifest, test, name, kind| {
        match kind {
            _ if name.starts_with("entailment/") => {}
            "QueryEvaluationTest" | "CSVResultFormatTest" => {
                tally.record(name, Case::read(manifest, test, Entailment::None).and_then(|case| case.run()))
            }
            "NegativeSyntaxTest" | "NegativeSyntaxTest11"
                if manifest.one(test, "action")?.lexical().ends_with(".rq") =>
            {
                let (parser, text) = query_text(&path_of(&manifest.one(test, "action")?))?;
                tally.record(name, parser.parse(&text).err().map(drop).context("the query is accepted"));
            }
            _ => {}
        }
        Ok(())
    })
}

pub(crate) fn entailment(suites: &Path, tally: &mut Tally) -> Result<()> {
    each_test(suites, |manifest, test, name, _| {
        let action = manifest.one(test, "action")?;
        let listed = |property| {
            manifest
                .all(Some(&action), property)
                .into_iter()
                .flat_map(|list| manifest.members(list))
                .map(|term| local_name(&term))
                .collect::<Vec<_>>()
        };
        let (regimes, profiles) = (listed("entailmentRegime"), listed("EntailmentProfile"));
        let has = |names: &[String], name: &str| names.iter().any(|other| other == name);
        let is_for_rl = has(&regimes, "OWL-RDF-Based") && (profiles.is_empty() || has(&profiles, "RL"));
        for (entailment, label, applies) in
            [(Entailment::Rdfs, "rdfs", has(&regimes, "RDFS")), (Entailment::OwlRl, "owl-rl", is_for_rl)]
        {
            if applies {
                tally.record(
                    &format!("{name} {label}"),
                    Case::read(manifest, test, entailment).and_then(|case| case.run()),
                );
            }
        }
        Ok(())
    })
}

struct Case {
    query: Query,
    is_ordered: bool,
    is_lax: bool,
    entailment: Entailment,
    graphs: Vec<(Part, Vec<Triple>)>,
    result: PathBuf,
}

impl Case {
    fn read(manifest: &Document, test: &Term, entailment: Entailment) -> Result<Self> {
        let action = manifest.one(test, "action")?;
        let (parser, text) = query_text(&path_of(&manifest.one(&action, "query")?))?;
        let query = parser.parse(&text)?;
        let mut named = manifest.all(Some(&action), "graphData");
        named.extend(
            query.dataset().into_iter().flat_map(|(default, named)| [default, named].concat()).map(Term::iri),
        );
        named.sort();
        named.dedup();
        let files = manifest
            .all(Some(&action), "data")
            .into_iter()
            .map(|file| (Part::Default, file))
            .chain(named.into_iter().map(|file| (Part::Named(file.clone()), file)));
        let graphs = (1..)
            .zip(files)
            .map(|(scope, (part, file))| Ok((part, triples(&path_of(&file), scope)?)))
            .collect::<Result<_>>()?;
        let after_pattern = text.rsplit('}').next().unwrap_or_default().to_uppercase();
        let (is_ordered, is_lax) =
            (after_pattern.contains("ORDER BY"), manifest.one(test, "resultCardinality").is_ok());
        Ok(Self {
            query,
            is_ordered,
            is_lax,
            entailment,
            graphs,
            result: path_of(&manifest.one(test, "result")?),
        })
    }

    /// An engine in which every graph exists, and has those of its triples whose positions are chosen.
    fn engine(&self, workers: usize, is_chosen: impl Fn(usize) -> bool) -> Result<Engine> {
        let mut knowledge = Knowledge::new();
        knowledge.set_entailment(self.entailment);
        self.graphs.iter().for_each(|(part, _)| knowledge.insert(part.clone(), []));
        self.piece(is_chosen).into_iter().for_each(|(part, triple)| knowledge.insert(part, [triple]));
        Ok(Engine::with_options(knowledge, &EngineOptions { workers, ..EngineOptions::default() })?)
    }

    fn piece(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<(Part, Triple)> {
        let all = self
            .graphs
            .iter()
            .flat_map(|(part, triples)| triples.iter().map(move |triple| (part.clone(), triple.clone())));
        all.enumerate().filter(|(position, _)| is_chosen(*position)).map(|(_, quad)| quad).collect()
    }

    fn run(&self) -> Result<()> {
        let answer = self.engine(1, |_| true)?.query(&self.query)?;
        if self.result.extension().is_some_and(|extension| extension == "csv") {
            let ours =
                String::from_utf8(ReportWriter::write_answer(Vec::new(), OutputFormat::Csv, &answer)?)?;
            let without_labels = |text: &str| {
                text.lines().map(|line| line.split("_:").next().map(String::from)).collect::<Vec<_>>()
            };
            ensure!(
                without_labels(&ours) == without_labels(&std::fs::read_to_string(&self.result)?),
                "got\n{ours}"
            );
            return Ok(());
        }
        let mut expected = answers::read(&self.result, &answer.heading)?;
        if self.is_lax {
            expected.sort();
            expected.dedup();
        }
        answers::compare(&solutions(&answer.heading, &answer.rows), &expected, self.is_ordered)
            .context("one-shot")?;
        answers::compare(&solutions(&answer.heading, &self.in_pieces()?), &expected, false)
            .context("in pieces")
    }

    /// The view's rows after all the data has arrived, left and arrived again.
    fn in_pieces(&self) -> Result<Vec<Row>> {
        let engine = self.engine(2, |position| position % PIECES == 0)?;
        let view = engine.register(&self.query)?;
        let piece = |number: usize| self.piece(|position| position % PIECES == number % PIECES);
        (1..PIECES)
            .try_for_each(|number| engine.update(Change { insert: piece(number), ..Change::default() }))?;
        (0..PIECES).try_for_each(|number| {
            engine.update(Change { delete: piece(number + 1), ..Change::default() })
        })?;
        (0..PIECES)
            .rev()
            .try_for_each(|number| engine.update(Change { insert: piece(number), ..Change::default() }))?;
        let mut rows = Vec::new();
        for report in view.ready() {
            let report = report?;
            for removed in report.removed.iter().flatten() {
                rows.swap_remove(
                    rows.iter()
                        .position(|row| row == removed)
                        .context("a row is removed that was never added")?,
                );
            }
            rows.extend(report.rows);
        }
        Ok(rows)
    }
}
