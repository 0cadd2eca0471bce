//! What each field of a record is for, by its name.

use foldhash::HashMap;
use tripletide_model::Term;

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

/// A name as a variable or a prefixed name can have it.
pub(super) fn identifier(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

pub(super) struct Field {
    pub name: String,
    pub property: Term,
    /// Its positions in the mapping's rows.
    pub places: Vec<usize>,
    /// Its position among the fields that may give the time.
    pub time_rank: Option<usize>,
    pub is_needed: bool,
}

/// The fields that a thread has met.
pub(super) struct Fields<'a> {
    options: &'a RecordOptions,
    by_name: HashMap<String, usize>,
    pub list: Vec<Field>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(options: &'a RecordOptions) -> Self {
        Self { options, by_name: HashMap::default(), list: Vec::new() }
    }

    pub(super) fn clear(&mut self) {
        self.by_name.clear();
        self.list.clear();
    }

    /// A field's position in the list.
    pub(super) fn find(&mut self, name: &str) -> usize {
        if let Some(position) = self.by_name.get(name) {
            return *position;
        }
        let (identifier, key) = (identifier(name), essence(name));
        let variables = variables(self.options).iter().map(|(variable, _)| variable).enumerate();
        let variables = variables.filter(|(_, variable)| !BUILT_IN.contains(&variable.as_str()));
        let is_exact = variables.clone().any(|(_, variable)| *variable == identifier);
        let matching =
            variables.filter(
                |(_, variable)| if is_exact { **variable == identifier } else { essence(variable) == key },
            );
        let places: Vec<_> = matching.map(|(place, _)| place).collect();
        let time_rank = self.options.time_fields.iter().position(|field| essence(field) == key);
        let is_query = matches!(self.options.mapping, Some(Shaping::Query(_)));
        self.list.push(Field {
            name: name.into(),
            property: Term::iri(&format!("{FIELD_NAMESPACE}{identifier}")),
            is_needed: !is_query || !places.is_empty() || time_rank.is_some(),
            places,
            time_rank,
        });
        *self.by_name.entry(name.into()).or_insert(self.list.len() - 1)
    }
}

/// The variables that a query's rows have, each with whether a column must supply it.
pub(super) fn variables(options: &RecordOptions) -> &[(String, bool)] {
    match &options.mapping {
        Some(Shaping::Query(template)) => template.fields(),
        _ => &[],
    }
}
