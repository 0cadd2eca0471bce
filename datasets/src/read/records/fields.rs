//! What each field of a record is for, by its name.
//!
//! A field stands in for one that is asked for in another spelling, unless its record has several such.
//! Then only the exact spelling counts, since `p` and `P` may well be two things.

use std::mem;

use foldhash::HashMap;
use tripletide_model::Term;

use super::Setting;
use super::options::{FIELD_NAMESPACE, RecordOptions, Shaping};

/// Variables of a mapping that are no fields: the number of the record, and the names of its event and its stream.
pub(super) const BUILT_IN: [&str; 3] = [ROW_NUMBER, "EVENT", "STREAM"];
pub(super) const ROW_NUMBER: &str = "ROWNUM";

/// What is left of a name however it is typed.
pub(crate) fn essence(name: &str) -> String {
    essential(name).collect()
}

pub(super) fn essential(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// What the properties of all the spellings of one field have in common; `None` for any other term.
pub fn field_essence(property: &Term) -> Option<String> {
    Some(essence(property.as_iri()?.strip_prefix(FIELD_NAMESPACE)?))
}

/// A name as a variable or a prefixed name can have it.
pub(super) fn identifier(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

#[derive(PartialEq)]
pub(super) struct Field {
    pub name: String,
    /// Its name in a JSON-LD context.
    pub key: String,
    pub property: Term,
    /// Its positions in the mapping's rows.
    pub places: Vec<usize>,
    /// Its position among the fields that may give the time.
    pub time_rank: Option<usize>,
    pub is_needed: bool,
}

/// What a name is asked for as: a mapping's variable or the time, with its position, or else a property.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Variable(usize),
    Time(usize),
    Property,
}

/// A name that records have had.
struct Name {
    /// Its positions in the list, with and without standing in for other spellings.
    loose: usize,
    exact: usize,
    is_asked_exactly: bool,
    /// What it has in common with its other spellings, if any of them is asked for.
    kin: Option<usize>,
    /// The last record that had it, and whether that had another spelling too.
    record: u64,
    has_rival: bool,
}

/// The fields that a thread has met.
pub(super) struct Fields<'a> {
    options: &'a RecordOptions,
    /// The spellings that are asked for, in groups with one essence.
    asked: Vec<Vec<(&'a str, Purpose)>>,
    by_essence: HashMap<String, usize>,
    by_name: HashMap<String, usize>,
    names: Vec<Name>,
    /// The number of the record at hand, and its names that have kin.
    record: u64,
    met: Vec<usize>,
    pub list: Vec<Field>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(&Setting { options, spellings, .. }: &Setting<'a>) -> Self {
        let variables = variables(options).iter().zip(0..);
        let variables = variables.map(|((name, _), place)| (name, Purpose::Variable(place)));
        let variables = variables.filter(|(name, _)| !BUILT_IN.contains(&name.as_str()));
        let times = options.time_fields.iter().zip(0..).map(|(name, rank)| (name, Purpose::Time(rank)));
        let properties: Vec<_> = match &options.mapping {
            None => spellings.iter().collect(),
            Some(Shaping::Query(_)) => Vec::new(),
            Some(Shaping::Context(context)) => {
                let keys = context.as_object().into_iter().flat_map(|terms| terms.keys());
                keys.filter(|key| !key.starts_with('@')).collect()
            }
        };
        let (mut asked, mut by_essence) = (Vec::<Vec<_>>::new(), HashMap::default());
        let properties = properties.into_iter().map(|name| (name, Purpose::Property));
        for (name, purpose) in variables.chain(times).chain(properties) {
            let kin = *by_essence.entry(essence(name)).or_insert(asked.len());
            asked.resize_with(by_essence.len(), Vec::new);
            asked[kin].push((name.as_str(), purpose));
        }
        let (by_name, names, met, list) = Default::default();
        Self { options, asked, by_essence, by_name, names, record: 1, met, list }
    }

    pub(super) fn clear(&mut self) {
        self.by_name.clear();
        self.names.clear();
        self.list.clear();
        self.begin();
    }

    /// Turns to the next record, or to the same again.
    pub(super) fn begin(&mut self) {
        self.record += 1;
        self.met.clear();
    }

    /// The position in the list of one of the record's fields. It holds if the record then [settles](Self::settle).
    #[inline]
    pub(super) fn find(&mut self, name: &str) -> usize {
        let number = self.by_name.get(name).copied().unwrap_or_else(|| self.learn(name));
        let name = &mut self.names[number];
        if name.kin.is_some() && mem::replace(&mut name.record, self.record) != self.record {
            self.met.push(number);
        }
        if name.has_rival { name.exact } else { name.loose }
    }

    /// Once all of a record's fields have been found, says whether they were right. If not, they will be the next time.
    pub(super) fn settle(&mut self) -> Result<bool, String> {
        let Self { names, met, list, asked, .. } = self;
        if met.iter().all(|number| names[*number].loose == names[*number].exact) {
            return Ok(true);
        }
        met.sort_by_key(|number| names[*number].kin);
        let mut mistaken = Vec::new();
        for rivals in met.chunk_by(|a, b| names[*a].kin == names[*b].kin) {
            if let [first, second, ..] = rivals
                && !rivals.iter().any(|number| names[*number].is_asked_exactly)
            {
                let meant = names[*first].kin.map_or("", |kin| asked[kin][0].0);
                let [first, second] = [first, second].map(|number| &list[names[*number].exact].name);
                return Err(format!(
                    "{meant:?} could be field {first:?} or {second:?}: spell it as one of them"
                ));
            }
            mistaken.extend(rivals.iter().filter(|number| names[**number].has_rival != (rivals.len() > 1)));
        }
        mistaken.iter().for_each(|number: &usize| names[*number].has_rival ^= true);
        Ok(mistaken.is_empty())
    }

    /// The position in the list of each of a table's columns.
    pub(super) fn columns(&mut self, header: &[String]) -> Result<Vec<usize>, String> {
        loop {
            self.begin();
            let columns = header.iter().map(|name| self.find(name)).collect();
            if self.settle()? {
                return Ok(columns);
            }
        }
    }

    fn learn(&mut self, name: &str) -> usize {
        let (identifier, kin) = (identifier(name), self.by_essence.get(&essence(name)).copied());
        let asked = kin.map_or(&[][..], |kin| &self.asked[kin]);
        let exact: Vec<_> =
            asked.iter().filter(|(spelling, _)| [name, &identifier].contains(spelling)).copied().collect();
        // For each kind of purpose, a field that is asked for in its own spelling stands in for no other.
        let is_open = |purpose: &Purpose| {
            exact.iter().all(|(_, own)| mem::discriminant(own) != mem::discriminant(purpose))
        };
        let loose: Vec<_> =
            exact.iter().chain(asked.iter().filter(|(_, purpose)| is_open(purpose))).copied().collect();
        let is_asked_exactly = !exact.is_empty();
        let [exact, loose] = [exact, loose].map(|purposes| self.field(name, &identifier, &purposes));
        let (position, stands_in) = (self.list.len(), loose != exact);
        self.list.extend([exact].into_iter().chain(stands_in.then_some(loose)));
        let loose = self.list.len() - 1;
        self.names.push(Name { loose, exact: position, is_asked_exactly, kin, record: 0, has_rival: false });
        *self.by_name.entry(name.into()).or_insert(self.names.len() - 1)
    }

    fn field(&self, name: &str, identifier: &str, purposes: &[(&str, Purpose)]) -> Field {
        let (mut places, mut time_rank, mut spelling) = (Vec::new(), None, None);
        for (asked, purpose) in purposes {
            match purpose {
                Purpose::Variable(place) => places.push(*place),
                Purpose::Time(rank) => time_rank = time_rank.or(Some(*rank)),
                Purpose::Property => spelling = spelling.or(Some(*asked)),
            }
        }
        let is_query = matches!(self.options.mapping, Some(Shaping::Query(_)));
        Field {
            name: name.into(),
            key: spelling.unwrap_or(name).into(),
            property: Term::iri(&format!("{FIELD_NAMESPACE}{}", spelling.unwrap_or(identifier))),
            is_needed: !is_query || !places.is_empty() || time_rank.is_some(),
            places,
            time_rank,
        }
    }
}

/// The variables that a query's rows have, each with whether a column must supply it.
pub(super) fn variables(options: &RecordOptions) -> &[(String, bool)] {
    match &options.mapping {
        Some(Shaping::Query(template)) => template.fields(),
        _ => &[],
    }
}
