//! Makes the event of one record: through a mapping, or with a property for each field.

use std::fmt::Write;

use oxrdf::vocab::xsd;
use serde_json::Value;
use tripletide_model::{Term, Timestamp, Triple};

use super::Setting;
use super::fields::{BUILT_IN, Fields, ROW_NUMBER, variables};
use super::options::{RecordOptions, Shaper, Shaping};
use super::times::{Calendar, canonical, looks_like_a_date};
use crate::error::Fault;
use crate::read::allowance::Expansion;
use crate::read::messages::MessageReader;
use crate::read::pieces::{Framing, Piece, Whole};
use crate::read::statements::Collector;

/// How many rows a record's arrays may multiply to.
const MOST_ROWS: usize = 1_000_000;
const MOST_ARRAYS: usize = 64;

/// Part of a record. Fields are positions in [`Fields`].
pub(super) enum Item {
    Cell(usize, Term),
    /// The elements of an array.
    List(usize, Vec<Vec<Item>>),
}

/// The state of one parser thread.
pub(super) struct Records<'a> {
    options: &'a RecordOptions,
    scope: usize,
    expansion: Option<Expansion<'a>>,
    pub fields: Fields<'a>,
    pub calendar: Calendar,
    /// The time of the record so far, and the rank of the field that gave it.
    time: Option<(usize, Timestamp)>,
    shaper: Option<Shaper>,
    json_ld: Option<(MessageReader, &'a Value)>,
    /// Where a row has the variables that are built in.
    special_places: [Option<usize>; 3],
    stream: Term,
    row: Vec<Term>,
    triples: Vec<Triple>,
    label: String,
    /// What seeds the new values of the record's first row, and how many nodes it has had besides.
    seed: Option<Term>,
    nodes: usize,
    whole: Whole,
}

impl<'a> Records<'a> {
    pub(super) fn new(setting @ &Setting { options, scope, base_iri, expansion, .. }: &Setting<'a>) -> Self {
        let (shaper, json_ld) = match &options.mapping {
            Some(Shaping::Query(template)) => {
                (Some(template.start(expansion.map(Expansion::time_limit))), None)
            }
            Some(Shaping::Context(context)) => {
                (None, Some((MessageReader::new(scope, base_iri), &**context)))
            }
            None => (None, None),
        };
        let place = |name| variables(options).iter().position(|(variable, _)| variable == name);
        Self {
            options,
            scope,
            expansion: expansion.filter(|_| options.mapping.is_some()),
            fields: Fields::new(setting),
            calendar: Calendar { order: options.date_order, unit: options.time_unit },
            time: None,
            shaper,
            json_ld,
            special_places: BUILT_IN.map(place),
            stream: options.stream.as_deref().map_or(Term::UNBOUND, Term::string),
            row: vec![Term::UNBOUND; variables(options).len()],
            triples: Vec::new(),
            label: String::new(),
            seed: None,
            nodes: 0,
            whole: Whole { framing: Framing::Record, ..Whole::default() },
        }
    }

    pub(super) fn begin(&mut self) {
        (self.time, self.nodes) = (None, 0);
        self.fields.begin();
    }

    pub(super) fn has_time(&self) -> bool {
        self.time.is_some()
    }

    /// The value of a field that is not empty. `read` is for one that is no date.
    pub(super) fn value(
        &mut self,
        field: usize,
        text: &str,
        read: impl FnOnce(&str) -> Result<Term, String>,
    ) -> Result<Term, Fault> {
        let field = &self.fields.list[field];
        let in_field = |cause| Fault::new(format!("field {:?}: {cause}", field.name));
        let Some(rank) = field.time_rank else { return read(text).map_err(in_field) };
        let time = self.calendar.time(text.trim()).map_err(in_field)?;
        self.time = self.time.filter(|(best, _)| *best <= rank).or(Some((rank, time)));
        // However a date is spelled, queries see it in one way.
        let datatype = if self.options.mapping.is_some() { xsd::STRING } else { xsd::DATE_TIME };
        match &self.options.mapping {
            Some(Shaping::Query(_)) if field.places.is_empty() => Ok(Term::UNBOUND),
            Some(_) if text.parse::<f64>().is_ok() => read(text).map_err(in_field),
            _ => Ok(Term::literal(&canonical(time), datatype.as_str())),
        }
    }

    /// Collects a record's event. `part` tells apart the records of one piece, and `json` is for a context.
    pub(super) fn finish(
        &mut self,
        items: &[Item],
        (piece, part): (&Piece, usize),
        json: impl FnOnce(&Fields<'_>) -> Result<Value, Fault>,
        collector: &mut impl Collector,
    ) -> Result<(), Fault> {
        self.whole.time = self.time_of(items, piece, collector)?;
        self.label.clear();
        let _ = write!(self.label, "b{}r{}", self.scope, piece.number);
        if part > 0 {
            let _ = write!(self.label, "_{part}");
        }
        let name = Term::blank(&self.label);
        self.triples.clear();
        if let Some((reader, context)) = &mut self.json_ld {
            let number = piece.number << 24 | part as u64;
            reader.parse_json_ld(
                json(&self.fields)?,
                Some(context),
                &Piece { number, range: 0..0, ..*piece },
            )?;
            self.triples.append(&mut reader.whole.triples);
        } else if self.shaper.is_some() {
            self.row.fill(Term::UNBOUND);
            let [number, event, stream] = self.special_places;
            stream.into_iter().for_each(|place| self.row[place] = self.stream.clone());
            number.into_iter().for_each(|place| self.row[place] = Term::from(piece.number as i64));
            event.into_iter().for_each(|place| self.row[place] = name.clone());
            let rows = count_rows(items);
            if rows > MOST_ROWS {
                return Err(Fault::new(format!(
                    "its arrays are over the limit of {MOST_ARRAYS} to an object, or of {MOST_ROWS} rows"
                )));
            }
            self.seed = Some(name.clone());
            self.expand(items, &Pending::Nothing).map_err(Fault::new)?;
            if rows > 1 {
                self.triples.sort_unstable();
                self.triples.dedup();
            }
        } else {
            self.describe(&name, items);
        }
        self.expansion.iter().try_for_each(|expansion| expansion.add(&self.triples))?;
        (self.whole.name, self.whole.line) = (name, piece.line);
        self.whole.clear();
        self.whole.graphs.push((Term::UNBOUND, self.triples.len()));
        self.whole.triples.append(&mut self.triples);
        collector.add_whole(&mut self.whole)
    }

    fn time_of<C: Collector>(
        &self,
        items: &[Item],
        piece: &Piece,
        collector: &mut C,
    ) -> Result<Option<Timestamp>, Fault> {
        let names = &self.options.time_fields;
        match self.time {
            Some((_, time)) => Ok(Some(time)),
            None if names.iter().any(|name| name == ROW_NUMBER) => {
                self.calendar.time(&piece.number.to_string()).map(Some).map_err(Fault::new)
            }
            None if C::STREAMING && !names.is_empty() => Err(Fault::new(format!(
                "the record has no time: field {:?} is missing or empty",
                names.join("\" or \"")
            ))),
            None => {
                for item in items.iter().filter(|_| piece.number == 1) {
                    if let Item::Cell(field, value) = item
                        && looks_like_a_date(&value.lexical())
                    {
                        collector.suggest_time(&self.fields.list[*field].name);
                    }
                }
                Ok(None)
            }
        }
    }

    /// Maps a row for each way of choosing one element of each array.
    fn expand(&mut self, items: &[Item], pending: &Pending<'_>) -> Result<(), String> {
        let cells = items.iter().take_while(|item| matches!(item, Item::Cell(..))).count();
        self.set(&items[..cells], Term::clone);
        match (&items[cells..], pending) {
            ([Item::List(_, elements), rest @ ..], _) => {
                for element in elements {
                    self.expand(element, &Pending::Items(rest, pending))?;
                    self.set(element, |_| Term::UNBOUND);
                }
                Ok(())
            }
            (_, Pending::Items(items, pending)) => self.expand(items, pending),
            (_, Pending::Nothing) => {
                let seed = self.seed.take().unwrap_or_else(|| self.new_node());
                self.shaper.iter_mut().try_for_each(|shape| shape(&self.row, &seed, &mut self.triples))
            }
        }
    }

    fn set(&mut self, items: &[Item], value_for: impl Fn(&Term) -> Term) {
        for item in items {
            if let Item::Cell(field, value) = item {
                self.fields.list[*field].places.iter().for_each(|place| self.row[*place] = value_for(value));
            }
        }
    }

    fn new_node(&mut self) -> Term {
        self.nodes += 1;
        Term::blank(&format!("{}n{}", self.label, self.nodes))
    }

    /// An array gives its property several values, and an object in one is a node of its own.
    fn describe(&mut self, subject: &Term, items: &[Item]) {
        for item in items {
            match item {
                Item::Cell(field, value) => self.triples.push([
                    subject.clone(),
                    self.fields.list[*field].property.clone(),
                    value.clone(),
                ]),
                Item::List(field, elements) => {
                    for element in elements {
                        if matches!(&element[..], [Item::Cell(own, _) | Item::List(own, _)] if own == field) {
                            self.describe(subject, element);
                        } else {
                            let node = self.new_node();
                            self.describe(subject, &[Item::Cell(*field, node.clone())]);
                            self.describe(&node, element);
                        }
                    }
                }
            }
        }
    }
}

/// What is yet to be put in a row, after the element at hand.
enum Pending<'a> {
    Nothing,
    Items(&'a [Item], &'a Pending<'a>),
}

fn count_rows(items: &[Item]) -> usize {
    if items.len() > MOST_ARRAYS
        && items.iter().filter(|item| matches!(item, Item::List(..))).count() > MOST_ARRAYS
    {
        return usize::MAX;
    }
    let choices = items.iter().map(|item| match item {
        Item::Cell(..) => 1,
        Item::List(_, elements) => {
            elements.iter().map(|element| count_rows(element)).fold(0, usize::saturating_add)
        }
    });
    choices.fold(1, usize::saturating_mul)
}
