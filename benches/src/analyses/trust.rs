//! A subscription on a stream whose sources are all the nodes of a social graph, with and without a filter.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use tripletide::{Error, Input, Knowledge, Output, QueryParser, ReplayOptions};
use tripletide_analyses::Analyses;

use super::{Random, skewed};
use crate::print_heading;

const TIES_OF_EACH: u32 = 5;
const EVENTS_OF_EACH: u32 = 20;
const FILTER: &str =
    "trust.trusted = { stream = 'news', truster = 'http://example.org/node0', threshold = 0.5 }";
const QUERY: &str = "SELECT ?source ?value { ?item <http://www.w3.org/ns/prov#wasAttributedTo> ?source ;
    <http://example.org/value> ?value FILTER (?value > 990) }";

fn generate(nodes: u32, folder: &Path) -> Result<()> {
    let (mut random, create) =
        (Random::seed_from_u64(1), |name| File::create(folder.join(name)).map(BufWriter::new));
    let (mut society, mut news) = (create("society.nt")?, create("news.nq")?);
    for tie in 0..nodes * TIES_OF_EACH {
        let (from, to, level) = (tie / TIES_OF_EACH, skewed(&mut random, nodes), random.random_range(1..100));
        writeln!(
            society,
            "_:t{tie} <urn:tripletide:truster> <http://example.org/node{from}> .\n\
             _:t{tie} <urn:tripletide:trustee> <http://example.org/node{to}> .\n\
             _:t{tie} <urn:tripletide:level> \"0.{level:02}\"^^<http://www.w3.org/2001/XMLSchema#decimal> ."
        )?;
    }
    for number in 0..nodes * EVENTS_OF_EACH {
        let (event, integer) =
            (format!("<http://example.org/event{number}>"), "^^<http://www.w3.org/2001/XMLSchema#integer>");
        let (source, value) = (random.random_range(0..nodes), random.random_range(0..1000));
        writeln!(
            news,
            "{event} <http://www.w3.org/ns/prov#generatedAtTime> \"{number}\"{integer} .\n\
             {event} <http://www.w3.org/ns/prov#wasAttributedTo> <http://example.org/node{source}> {event} .\n\
             {event} <http://example.org/value> \"{value}\"{integer} {event} ."
        )?;
    }
    Ok(society.flush().and(news.flush())?)
}

/// The seconds from the files to the last report, and the number of rows.
fn replay(analyses: &Analyses, folder: &Path) -> Result<(f64, usize)> {
    let (start, mut knowledge, mut rows) = (Instant::now(), Knowledge::new(), 0);
    knowledge.load_data(Input::file(folder.join("society.nt"))?, None)?;
    let open = |_| Ok::<_, Error>(Input::file(folder.join("news.nq"))?);
    let job = analyses.job(vec![(QueryParser::new(), QUERY.into())], &[Some("news")], None, open)?;
    job.into_replay(knowledge, ReplayOptions::default()).run(|output| {
        rows += if let Output::Report(report, _) = output { report.rows.len() } else { 0 };
        Ok(())
    })?;
    Ok((start.elapsed().as_secs_f64(), rows))
}

pub(super) fn run(nodes: u32) -> Result<()> {
    let folder = tempfile::tempdir()?;
    generate(nodes, folder.path())?;
    let contenders =
        [Analyses::default(), Analyses::read(Input::text("analyses.toml", FILTER), folder.path())?];
    let mut runs = [Vec::new(), Vec::new()];
    for turn in [0, 1].repeat(3) {
        runs[turn].push(replay(&contenders[turn], folder.path())?);
    }
    let [(without, all), (with, kept)] =
        runs.map(|mut runs| *runs.select_nth_unstable_by(1, |a, b| a.0.total_cmp(&b.0)).1);
    ensure!(0 < kept && kept < all, "the filter has kept {kept} rows of {all}");
    let rate = |seconds: f64| f64::from(nodes * EVENTS_OF_EACH) / seconds / 1e3;
    print_heading(&["Nodes", "Without the filter", "With it", "Share", "Rows that it keeps"]);
    let (share, kept) = (100.0 * without / with, 100 * kept / all);
    println!("| {nodes} | {:.0}k | {:.0}k | {share:.0}% | {kept}% |", rate(without), rate(with));
    Ok(())
}
