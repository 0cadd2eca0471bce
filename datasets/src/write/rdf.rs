//! A `CONSTRUCT` report as events, in a form that can be read back as a stream.

use std::io::{self, Write};

use oxrdf::{GraphNameRef, QuadRef, TermRef};
use oxrdfio::{RdfFormat, RdfSerializer, WriterQuadSerializer};
use tripletide_model::vocabulary::GENERATED_AT_TIME;
use tripletide_model::{Report, Term};

pub(super) fn write(
    output: &mut impl Write,
    format: RdfFormat,
    report: &Report,
    timed: bool,
) -> io::Result<()> {
    // Each report has its own serialiser, so that its last graph is closed before the next is due.
    let mut serializer = RdfSerializer::from_format(format).for_writer(output);
    if timed {
        let (property, time) = (Term::iri(GENERATED_AT_TIME), report.time.into());
        for event in report.events() {
            write_quad(&mut serializer, [&event.name, &property, &time, &Term::UNBOUND])?;
            for [subject, predicate, object] in &event.triples {
                write_quad(&mut serializer, [subject, predicate, object, &event.name])?;
            }
        }
    } else {
        for row in &report.rows {
            let unbound = Term::UNBOUND;
            write_quad(&mut serializer, [0, 1, 2, 3].map(|column| row.get(column).unwrap_or(&unbound)))?;
        }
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
