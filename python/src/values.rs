//! Terms and times as Python's values, and back. The common ones are here; `_terms.py` has the rest.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use tripletide::oxrdf::vocab::xsd;
use tripletide::oxrdf::{BlankNodeRef, Literal};
use tripletide::{Event, Numeric, Term, Timestamp, Triple};
use tripletide_model::check_iri;

use crate::errors::{Result, invalid};

/// How many conversions each direction remembers. Properties, classes and sensors recur.
const REMEMBERED: usize = 512;

type Object<'py> = Bound<'py, PyAny>;

macro_rules! imports {
    ($($function:ident = $name:literal),* $(,)?) => {$(
        fn $function(py: Python<'_>) -> PyResult<&Object<'_>> {
            static FOUND: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            FOUND.import(py, "tripletide._terms", $name)
        }
    )*};
}
imports!(
    iri_class = "IRI",
    blank_class = "BlankNode",
    literal_class = "Literal",
    decimal_class = "Decimal",
    datetime_class = "datetime",
    event_class = "Event",
    adopt = "adopt",
    value_of = "value_of",
    time_at = "time_at",
    micros_of = "micros_of",
);

/// A number that no other event or scope of blank nodes has, and that no file's scope reaches.
pub(crate) fn fresh() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 30);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub(crate) fn time_to_python(py: Python<'_>, time: Timestamp) -> PyResult<Object<'_>> {
    time_at(py)?.call1((time.micros(),))
}

/// A `datetime`, a `date`, text or milliseconds.
pub(crate) fn time(value: &Object<'_>) -> Result<Timestamp> {
    if let Ok(text) = value.cast::<PyString>() {
        return text.to_str()?.parse().map_err(invalid);
    }
    if value.is_exact_instance_of::<PyInt>() {
        return Timestamp::of(&value.extract::<i64>()?.into()).map_err(invalid);
    }
    Ok(Timestamp::from_micros(micros_of(value.py())?.call1((value,))?.extract()?))
}

pub(crate) struct ToPython<'py> {
    py: Python<'py>,
    known: Vec<Option<(Term, Object<'py>)>>,
}

impl<'py> ToPython<'py> {
    /// For about this many rows.
    pub(crate) fn new(py: Python<'py>, rows: usize) -> Self {
        Self { py, known: vec![None; rows.clamp(1, REMEMBERED)] }
    }

    pub(crate) fn term(&mut self, term: &Term) -> PyResult<Object<'py>> {
        let place = term.fingerprint() as usize % self.known.len();
        match &self.known[place] {
            Some((known, value)) if known == term => Ok(value.clone()),
            _ => self.convert(term).inspect(|value| self.known[place] = Some((term.clone(), value.clone()))),
        }
    }

    fn convert(&self, term: &Term) -> PyResult<Object<'py>> {
        let py = self.py;
        match (term.as_iri(), term.as_string(), term.as_numeric(), term.as_boolean()) {
            (Some(iri), ..) => iri_class(py)?.call1((iri,)),
            (_, Some((text, None)), ..) => text.into_bound_py_any(py),
            (_, Some((text, language)), ..) => literal_class(py)?.call1((text, py.None(), language)),
            (.., Some(Numeric::Integer(integer)), _) => integer.into_bound_py_any(py),
            (.., Some(Numeric::Decimal(_)), _) => decimal_class(py)?.call1((term.lexical(),)),
            (.., Some(number), _) => number.to_f64().into_bound_py_any(py),
            (.., Some(boolean)) => boolean.into_bound_py_any(py),
            _ if term.is_blank() => blank_class(py)?.call1((term.lexical(),)),
            _ if term.is_bound() => value_of(py)?.call1((term.lexical(), term.datatype())),
            _ => Ok(py.None().into_bound(py)),
        }
    }

    pub(crate) fn triples(
        &mut self,
        triples: &[Triple],
    ) -> PyResult<Vec<(Object<'py>, Object<'py>, Object<'py>)>> {
        triples.iter().map(|[s, p, o]| Ok((self.term(s)?, self.term(p)?, self.term(o)?))).collect()
    }

    pub(crate) fn event(&mut self, event: &Event) -> PyResult<Object<'py>> {
        let time = time_to_python(self.py, event.time)?;
        event_class(self.py)?.call1((time, self.triples(&event.triples)?, self.term(&event.name)?))
    }
}

/// Knows an object by its address, which it keeps from being used again.
pub(crate) struct FromPython<'py>(Vec<Option<(Object<'py>, Term)>>);

impl<'py> FromPython<'py> {
    pub(crate) fn new() -> Self {
        Self(vec![None; REMEMBERED])
    }

    fn term(&mut self, value: &Object<'py>) -> Result<Term> {
        let place = &mut self.0[(value.as_ptr() as usize >> 4) % (REMEMBERED - 3)];
        match place {
            Some((known, term)) if known.is(value) => Ok(term.clone()),
            _ => convert(value).inspect(|term| *place = Some((value.clone(), term.clone()))),
        }
    }

    /// Where only a node can be, plain text is an IRI.
    fn node(&mut self, value: &Object<'py>) -> Result<Term> {
        match value.cast_exact::<PyString>() {
            Ok(text) => iri(text.to_str()?),
            Err(_) => self.term(value),
        }
    }

    /// A triple, and the graph of a quad.
    pub(crate) fn statement(&mut self, statement: &Object<'py>) -> Result<(Triple, Term)> {
        let made;
        let terms = match statement.cast::<PyTuple>() {
            Ok(tuple) => tuple,
            Err(_) => {
                made = PyTuple::new(statement.py(), statement.try_iter()?.collect::<PyResult<Vec<_>>>()?)?;
                &made
            }
        };
        if !matches!(terms.len(), 3 | 4) || statement.is_instance_of::<PyString>() {
            return Err(PyTypeError::new_err(format!("{statement:?} is not a triple")).into());
        }
        let at = |position| terms.get_borrowed_item(position);
        let triple = [self.node(&*at(0)?)?, self.node(&*at(1)?)?, self.term(&*at(2)?)?];
        if triple[0].is_literal() || !triple[1].is_iri() || !triple.iter().all(Term::is_bound) {
            return Err(invalid(format!("{statement:?} is not an RDF triple")));
        }
        Ok((triple, if terms.len() == 4 { self.node(&*at(3)?)? } else { Term::UNBOUND }))
    }

    pub(crate) fn triples(&mut self, graph: &Object<'py>) -> Result<Vec<Triple>> {
        let mut triples = Vec::with_capacity(graph.len().unwrap_or(0));
        for statement in graph.try_iter()? {
            triples.push(self.statement(&statement?)?.0);
        }
        Ok(triples)
    }

    pub(crate) fn events(&mut self, events: &Object<'py>) -> Result<Vec<Event>> {
        let event = |event: PyResult<Object<'py>>| {
            events.py().check_signals()?;
            let (at, graph, name): (Object<'py>, Object<'py>, Object<'py>) = event?.extract()?;
            let name = if name.is_none() { unnamed() } else { self.node(&name)? };
            Ok(Event { name, time: time(&at)?, triples: self.triples(&graph)? })
        };
        events.try_iter()?.map(event).collect()
    }
}

pub(crate) fn unnamed() -> Term {
    Term::blank(&format!("event{:x}", fresh()))
}

fn iri(text: &str) -> Result<Term> {
    check_iri(text).map_err(|error| invalid(format!("{text:?} is not an IRI: {error}")))?;
    Ok(Term::iri(text))
}

fn convert(value: &Object<'_>) -> Result<Term> {
    let (py, class) = (value.py(), value.get_type());
    let text = || value.cast::<PyString>().map_err(PyErr::from).and_then(|text| text.to_str());
    Ok(if class.is(iri_class(py)?) {
        iri(text()?)?
    } else if value.is_exact_instance_of::<PyString>() {
        Term::string(text()?)
    } else if let Ok(boolean) = value.cast_exact::<PyBool>() {
        boolean.is_true().into()
    } else if let Some(integer) =
        value.cast_exact::<PyInt>().ok().and_then(|integer| integer.extract::<i64>().ok())
    {
        integer.into()
    } else if let Ok(number) = value.cast_exact::<PyFloat>() {
        Literal::from(number.value()).into()
    } else if class.is(datetime_class(py)?) {
        Term::literal(value.call_method0(intern!(py, "isoformat"))?.extract()?, xsd::DATE_TIME.as_str())
    } else if class.is(decimal_class(py)?)
        && let digits = value.str()?
        && !digits.to_str()?.contains(char::is_alphabetic)
    {
        Term::literal(digits.to_str()?, xsd::DECIMAL.as_str())
    } else if class.is(blank_class(py)?) {
        BlankNodeRef::new(text()?)
            .map_err(|error| invalid(format!("{value:?}: {error}")))?
            .into_owned()
            .into()
    } else if class.is(literal_class(py)?) {
        let [datatype, language] =
            ["datatype", "language"].map(|name| value.getattr(name)?.extract::<Option<String>>());
        match (language?, datatype?) {
            (Some(language), _) => {
                Literal::new_language_tagged_literal(text()?, language).map_err(invalid)?.into()
            }
            (None, datatype) => {
                Term::literal(text()?, &iri(datatype.as_deref().unwrap_or(xsd::STRING.as_str()))?.lexical())
            }
        }
    } else if value.is_none() {
        Term::UNBOUND
    } else {
        convert(&adopt(py)?.call1((value,))?)?
    })
}
