//! Graphs and events as RDF, the latter in a form that can be read back as a stream.

use std::io::{self, Write};

use oxrdf::{GraphNameRef, QuadRef, TermRef};
use oxrdfio::{RdfFormat, RdfSerializer, WriterQuadSerializer};
use tripletide_model::vocabulary::GENERATED_AT_TIME;
use tripletide_model::{Event, Report, Term};

pub(super) fn write(
    output: &mut impl Write,
    format: RdfFormat,
    report: &Report,
    timed: bool,
) -> io::Result<()> {
    // Each report has its own serialiser, so that its last graph is closed before the next is due.
    if timed {
        write_events(output, format, &report.events())
    } else {
        write_quads(output, format, &report.rows)
    }
}

/// Writes each event as its timestamp, if it has one, and its graph.
pub fn write_events<'a>(
    output: impl Write,
    format: RdfFormat,
    events: impl IntoIterator<Item = &'a Event>,
) -> io::Result<()> {
    let mut serializer = RdfSerializer::from_format(format).for_writer(output);
    let property = Term::iri(GENERATED_AT_TIME);
    for event in events {
        if event.time != crate::UNSTAMPED {
            write_quad(&mut serializer, [&event.name, &property, &event.time.into(), &Term::UNBOUND])?;
        }
        for [subject, predicate, object] in &event.triples {
            write_quad(&mut serializer, [subject, predicate, object, &event.name])?;
        }
    }
    serializer.finish().map(drop)
}

/// Writes triples, each of which may have the name of its graph as a fourth term.
pub fn write_quads(output: impl Write, format: RdfFormat, quads: &[impl AsRef<[Term]>]) -> io::Result<()> {
    let mut serializer = RdfSerializer::from_format(format).for_writer(output);
    let unbound = Term::UNBOUND;
    for quad in quads {
        write_quad(
            &mut serializer,
            [0, 1, 2, 3].map(|column| quad.as_ref().get(column).unwrap_or(&unbound)),
        )?;
    }
    serializer.finish().map(drop)
}

fn write_quad(serializer: &mut WriterQuadSerializer<impl Write>, terms: [&Term; 4]) -> io::Result<()> {
    let lexical = terms.map(Term::lexical);
    let [subject, predicate, object, graph] = [0, 1, 2, 3].map(|i| terms[i].as_oxrdf(&lexical[i]));
    let node = |term| match term {
        Some(TermRef::NamedNode(node)) => Some(oxrdf::NamedOrBlankNodeRef::from(node)),
        Some(TermRef::BlankNode(node)) => Some(node.into()),
        _ => None,
    };
    let (Some(subject), Some(TermRef::NamedNode(predicate)), Some(object)) =
        (node(subject), predicate, object)
    else {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "only CONSTRUCT and DESCRIBE give RDF"));
    };
    let graph = node(graph).map_or(GraphNameRef::DefaultGraph, Into::into);
    serializer.serialize_quad(QuadRef::new(subject, predicate, object, graph))
}
