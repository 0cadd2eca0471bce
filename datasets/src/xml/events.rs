//! Finds the events in XML, and their times.

use std::collections::VecDeque;
use std::ops::Range;

use tripletide_model::Term;

use super::describe::{Describer, Stamp};
use super::element::{Binding, Element, Name, Node};
use super::notification::Labels;
use super::parse::{Parser, Token};
use crate::error::Fault;
use crate::read::{
    Bytes, Calendar, Collector, Cutter, Expansion, Framing, Job, Piece, PieceReader, Setting, Whole, essence,
    looks_like_a_date,
};

pub(super) const PROV: &str = "http://www.w3.org/ns/prov#";
const EVENTS_TO_A_STRETCH: usize = 128;

type Found = (Element, Labels);

pub(crate) fn parse<C: Collector>(
    job: Job<C>,
    bytes: Bytes,
    &Setting { options, scope, expansion, .. }: &Setting<'_>,
) {
    if options.mapping.is_some() {
        return job
            .fail(Fault::new("a mapping is for CSV and JSON; shape XML with a CONSTRUCT query or a rule"));
    }
    let fields = &TimeFields(options.time_fields.iter().map(|field| essence(field)).collect());
    let calendar = Calendar { order: options.date_order, unit: options.time_unit };
    let events = Events { parser: Parser::new(bytes), fields, ready: VecDeque::new(), list: None };
    job.run(events, || Reader {
        fields,
        calendar,
        scope,
        expansion,
        describer: Describer::default(),
        whole: Whole { framing: Framing::Record, ..Whole::default() },
    });
}

/// The names of the elements and attributes that give the time, besides `prov:generatedAtTime`.
struct TimeFields(Vec<String>);

/// The attributes of an element, and its children that hold only text.
fn fields_of(element: &Element) -> impl Iterator<Item = (&Name, &str)> {
    let attributes = element.attributes.iter().map(|(name, value)| (name, value.trim_ascii()));
    attributes
        .chain(element.elements().map(|child| (&child.name, child.text())))
        .filter(|(_, text)| !text.is_empty())
}

impl TimeFields {
    fn rank(&self, name: &Name) -> Option<usize> {
        let letters =
            || name.local.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase);
        let given = self.0.iter().position(|field| field.chars().eq(letters()));
        given.or(name.is(PROV, "generatedAtTime").then_some(self.0.len()))
    }

    /// The texts of the best field that is nearest to the top.
    fn find<'a>(&self, root: &'a Element) -> Vec<&'a str> {
        let mut level = vec![root];
        while !level.is_empty() {
            let fields = level.iter().flat_map(|element| fields_of(element));
            let found: Vec<_> = fields.filter_map(|(name, text)| Some((self.rank(name)?, text))).collect();
            if let Some(best) = found.iter().map(|(rank, _)| *rank).min() {
                return found.into_iter().filter(|(rank, _)| *rank == best).map(|(_, text)| text).collect();
            }
            level = level.into_iter().flat_map(Element::elements).collect();
        }
        Vec::new()
    }
}

struct Events<'a> {
    parser: Parser,
    fields: &'a TimeFields,
    /// Each with its line.
    ready: VecDeque<(Found, u64)>,
    /// Inside a list of events, the prefixes that it declares.
    list: Option<Vec<Binding>>,
}

impl Events<'_> {
    /// Reads until there may be another event, and says whether the input goes on.
    fn read_on(&mut self) -> Result<bool, Fault> {
        self.parser.begin_event();
        let Some(namespaces) = &self.list else {
            return self.parser.root()?.map_or(Ok(false), |root| self.read_root(root).map(|()| true));
        };
        match self.parser.next()? {
            Token::Start(mut event) => {
                let line = self.parser.line();
                self.parser.fill(&mut event)?;
                self.add(event.inheriting(namespaces), line)?;
            }
            Token::Text(_) => {}
            Token::End => self.list = None,
        }
        Ok(true)
    }

    fn add(&mut self, element: Element, line: u64) -> Result<(), Fault> {
        if element.is_wrapper() {
            let events = element.unwrapped().map_err(|cause| Fault::at(line, cause))?;
            self.ready.extend(events.into_iter().map(|event| (event, line)));
        } else {
            self.ready.push_back(((element, Labels::new()), line));
        }
        Ok(())
    }

    /// A root without a time of its own is a list if two children have times, or if its only one has.
    fn read_root(&mut self, mut root: Element) -> Result<(), Fault> {
        let (line, mut lines, mut timed) = (self.parser.line(), Vec::new(), 0);
        let mut may_be_list = !root.is_wrapper() && self.fields.find(&root).is_empty();
        let mut is_list = may_be_list && root.name.local.eq_ignore_ascii_case("events");
        let mut has_ended = false;
        while !is_list && !has_ended {
            match self.parser.next()? {
                Token::Start(mut child) => {
                    lines.push(self.parser.line());
                    self.parser.fill(&mut child)?;
                    may_be_list &= self.fields.rank(&child.name).is_none();
                    timed += usize::from(may_be_list && !self.fields.find(&child).is_empty());
                    root.children.push(child.into());
                }
                Token::Text(text) => root.push_text(text),
                Token::End => has_ended = true,
            }
            is_list = may_be_list && (timed > 1 || has_ended && timed == 1 && lines.len() == 1);
        }
        if !is_list {
            root.tidy();
            return self.add(root, line);
        }
        let children = root.children.into_iter().filter_map(|child| match child {
            Node::Element(child) => Some(child),
            Node::Text(_) => None,
        });
        // What comes before the first event, and holds only text, is a title.
        for (child, line) in children.zip(lines).skip_while(|(child, _)| child.is_leaf()) {
            self.add(child.inheriting(&root.namespaces), line)?;
        }
        self.list = (!has_ended).then_some(root.namespaces);
        Ok(())
    }
}

impl Cutter for Events<'_> {
    type Content = Vec<Found>;

    fn clear(&mut self, events: &mut Vec<Found>) {
        events.clear();
    }

    fn cut(&mut self, events: &mut Vec<Found>) -> Result<Option<(Range<usize>, u64)>, Fault> {
        while self.ready.is_empty() && self.read_on()? {}
        Ok(self.ready.pop_front().map(|(event, line)| {
            events.push(event);
            (events.len() - 1..events.len(), line)
        }))
    }

    fn should_pause(&self, events: &Vec<Found>) -> bool {
        events.len() >= EVENTS_TO_A_STRETCH || self.ready.is_empty() && self.parser.ahead().len() < 4096
    }

    fn quote(events: &Vec<Found>, piece: &Piece) -> String {
        events[piece.range.start].0.to_string()
    }
}

struct Reader<'a> {
    fields: &'a TimeFields,
    calendar: Calendar,
    scope: usize,
    expansion: Option<Expansion<'a>>,
    describer: Describer,
    whole: Whole,
}

impl Reader<'_> {
    fn stamp<'e, C: Collector>(&self, event: &'e Element, collector: &mut C) -> Result<Stamp<'e>, Fault> {
        match &self.fields.find(event)[..] {
            [first, rest @ ..] => match rest.iter().find(|other| *other != first) {
                Some(other) => {
                    Err(Fault::new(format!("the event has two times, {first:.80} and {other:.80}")))
                }
                None => Ok(Some((first, self.calendar.time(first).map_err(Fault::new)?))),
            },
            [] if C::STREAMING && !self.fields.0.is_empty() => Err(Fault::new(format!(
                "the event has no time: no element or attribute is named {}",
                self.fields.0.join(" or ")
            ))),
            [] => {
                let nearest = fields_of(event).chain(event.elements().take(1).flat_map(fields_of));
                let dates = nearest
                    .filter(|(_, text)| text.ends_with(|end: char| end.is_ascii_digit() || end == 'Z'));
                dates
                    .filter(|(_, text)| text.len() > 7 && looks_like_a_date(text))
                    .take(1)
                    .for_each(|(name, _)| collector.suggest_time(&name.local));
                Ok(None)
            }
        }
    }
}

impl PieceReader<Vec<Found>> for Reader<'_> {
    fn renew(&mut self) {
        self.describer.forget_names();
    }

    fn read(
        &mut self,
        events: &Vec<Found>,
        piece: &Piece,
        collector: &mut impl Collector,
    ) -> Result<(), Fault> {
        let (event, labels) = &events[piece.range.start];
        let stamp = self.stamp(event, collector)?;
        let node = self.describer.describe(event, stamp, (self.scope, piece.number));
        labels
            .iter()
            .for_each(|(property, value)| self.describer.add(&node, &Term::iri(property), value.clone()));
        let whole = &mut self.whole;
        (whole.name, whole.line, whole.time) = (node, piece.line, stamp.map(|(_, time)| time));
        whole.graphs = vec![(Term::UNBOUND, self.describer.triples.len())];
        whole.triples.clear();
        whole.triples.append(&mut self.describer.triples);
        self.expansion.iter().try_for_each(|expansion| expansion.add(&whole.triples))?;
        collector.add_whole(whole)
    }
}
