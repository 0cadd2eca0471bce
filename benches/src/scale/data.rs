//! From a file of N-Triples to the first answer from it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::Instant;

use anyhow::{Result, ensure};
use tripletide::{Engine, Input, Knowledge, Query, ReadOptions};

use crate::server::process::resident_bytes;
use crate::{parse, print_heading};

/// Each thing has a class, a label, a number and two links. Gives the bytes of the distinct texts.
fn generate(triples: usize, file: File) -> Result<usize> {
    let (things, mut file, mut text) = (triples / 5, BufWriter::new(file), 0);
    for thing in 0..things {
        let scattered = |factor: usize, bound: usize| thing.wrapping_mul(factor) % bound;
        let (name, label) =
            (format!("http://example.org/thing{thing}"), format!("The thing numbered {thing}"));
        text += name.len() + label.len();
        writeln!(
            file,
            "<{name}> <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <http://example.org/Class{}> .\n\
             <{name}> <http://example.org/label> \"{label}\" .\n\
             <{name}> <http://example.org/size> \"{}\"^^<http://www.w3.org/2001/XMLSchema#integer> .\n\
             <{name}> <http://example.org/near> <http://example.org/thing{}> .\n\
             <{name}> <http://example.org/near> <http://example.org/thing{}> .",
            scattered(7919, 50),
            scattered(104_729, 1000),
            scattered(15_485_863, things),
            scattered(32_452_843, things),
        )?;
    }
    file.into_inner()?.sync_all()?;
    Ok(text)
}

pub(super) fn run(triples: usize) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("data.nt");
    let text = generate(triples, File::create(&path)?)?;
    let parsing = parse::run(&path, ReadOptions::default().threads)?.seconds;

    let (before, start, mut knowledge) =
        (resident_bytes(std::process::id())?, Instant::now(), Knowledge::new());
    knowledge.load_data(Input::file(&path)?, None)?;
    let engine = Engine::start(knowledge)?;
    let answer = engine.query(&Query::parse("SELECT * { <http://example.org/thing1> ?p ?o }")?)?;
    let (loading, bytes) = (start.elapsed().as_secs_f64(), resident_bytes(std::process::id())? - before);
    ensure!(answer.rows.len() >= 4, "a thing has lost its triples");

    print_heading(&[
        "Triples",
        "Loading",
        "Parse",
        "Share of Parse",
        "Memory",
        "For each triple, beyond text",
    ]);
    println!(
        "| {triples} | {loading:.1} s | {parsing:.1} s | {:.0}% | {:.0} MB | {:.0} B |",
        parsing / loading * 100.0,
        bytes / 1e6,
        (bytes - text as f64) / triples as f64,
    );
    Ok(())
}
