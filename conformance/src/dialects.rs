//! Continuous queries as other people wrote them.

use std::path::Path;

use anyhow::{Result, ensure};
use tripletide::{Engine, Input, Knowledge, Part, Query, Replay, Report, Term};

use crate::Tally;
use crate::rdf::{files_under, query_text};

/// Every query registers, once the graphs that it names exist.
pub(crate) fn registration(suites: &Path, tally: &mut Tally) -> Result<()> {
    let is_query = |path: &Path| {
        path.extension().is_some_and(|extension| {
            ["rspql", "csparql", "cqels", "txt"].iter().any(|known| extension == *known)
        })
    };
    for path in [files_under(&suites.join("dialects"))?, files_under(&suites.join("citybench"))?]
        .concat()
        .into_iter()
        .filter(|path| is_query(path))
    {
        let register = || {
            let (parser, text) = query_text(&path)?;
            let query = parser.parse(&text)?;
            ensure!(!query.windows().is_empty(), "it reads no stream");
            let mut knowledge = Knowledge::new();
            let declared = query
                .dataset()
                .into_iter()
                .flat_map(|(default, named)| [default, named].concat())
                .map(Term::iri);
            declared
                .chain(query.named_graphs().iter().flatten().cloned())
                .for_each(|graph| knowledge.insert(Part::Named(graph), []));
            Engine::start(knowledge)?.register(&query)?;
            Ok(())
        };
        tally.record(&path.strip_prefix(suites)?.to_string_lossy(), register());
    }
    Ok(())
}

/// The RSP-QL, C-SPARQL and CQELS versions of each CSRBench query give the same rows.
pub(crate) fn csrbench(suites: &Path, tally: &mut Tally) -> Result<()> {
    let replay = |query: Query| -> Result<Vec<Report>> {
        let stream = query.windows()[0].stream.clone();
        Ok(Replay::new(Knowledge::new())
            .query(query)
            .stream(stream, Input::file(suites.join("csrbench/stream.nq"))?)
            .reports()?)
    };
    let rows = |reports: Vec<Report>| {
        reports.into_iter().map(|report| (report.time, report.rows)).collect::<Vec<_>>()
    };
    for number in 1..=7 {
        let text = |folder: &str, extension: &str| {
            query_text(&suites.join(format!("dialects/rsp-spin/csrbench/{folder}/query{number}.{extension}")))
        };
        let (parser, rsp_ql) = text("rspql", "rspql")?;
        // CQELS reports only new rows, which is another question unless the RSP-QL asks for those too.
        for (folder, extension, operator) in
            [("csparql", "csparql", "RSTREAM"), ("cqelsql", "cqels", "ISTREAM")]
        {
            let compare = || {
                let expected = rows(replay(
                    parser.parse(&rsp_ql.replace("REGISTER STREAM", &format!("REGISTER {operator}")))?,
                )?);
                let (parser, text) = text(folder, extension)?;
                ensure!(
                    !expected.is_empty() && rows(replay(parser.parse(&text)?)?) == expected,
                    "the rows differ, or there are none"
                );
                Ok(())
            };
            tally.record(&format!("csrbench/query{number}.{extension}"), compare());
        }
    }
    Ok(())
}
