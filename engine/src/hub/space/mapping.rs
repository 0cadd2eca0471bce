//! serde types as entries, both ways.
//!
//! A struct is a node, and each field a property. A sequence is the values of one property, so that
//! a selector can match each; an entry keeps its triples in order, and so the order survives.

use foldhash::HashMap;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Error as _, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tripletide_model::vocabulary::expand;
use tripletide_model::{Numeric, Term, Triple};

use super::{Entry, NewEntry};
use crate::Error;

/// The name of the field that holds a node's IRI, as in JSON-LD.
const ID: &str = "@id";
/// A graph can have a cycle, and a recursive type would follow it for ever.
const DEEPEST: usize = 128;

/// An IRI in a serde type, where a `String` would be a literal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Iri {
    /// Its text.
    #[serde(rename = "@id")]
    pub text: String,
}

impl From<&str> for Iri {
    fn from(text: &str) -> Self {
        Self { text: text.into() }
    }
}

/// Where the local name of an IRI starts.
fn local_start(iri: &str) -> usize {
    iri.rfind(['#', '/', ':']).map_or(0, |end| end + 1)
}

fn checked_iri(text: &str) -> Result<Term, Error> {
    let node = oxrdf::NamedNode::new(text)
        .map_err(|error| Error::Invalid(format!("{text:?} is not an IRI: {error}")));
    node.map(Term::from)
}

impl NewEntry {
    /// An entry whose root is of a `class`, and has a struct's fields as properties. Those are in
    /// the class's namespace, unless a field is renamed to a full IRI.
    pub fn from_value(class: &str, value: &impl Serialize) -> Result<Self, Error> {
        let value = serde_json::to_value(value).map_err(|error| Error::Invalid(error.to_string()))?;
        if !value.is_object() {
            return Err(Error::Invalid("an entry is made from a struct or a map".into()));
        }
        let mut builder = Builder { namespace: &class[..local_start(class)], triples: Vec::new(), nodes: 0 };
        let root = builder.term(&value)?;
        builder.triples.insert(0, [root.clone(), expand("rdf:type"), checked_iri(class)?]);
        Ok(Self { root: Some(root), ..Self::new(builder.triples) })
    }
}

struct Builder<'a> {
    namespace: &'a str,
    triples: Vec<Triple>,
    nodes: usize,
}

impl Builder<'_> {
    fn term(&mut self, value: &Value) -> Result<Term, Error> {
        let fields = match value {
            Value::Bool(value) => return Ok((*value).into()),
            Value::String(text) => return Ok(Term::string(text)),
            Value::Number(number) => {
                return Ok(number
                    .as_i128()
                    .map_or_else(|| Numeric::Double(number.as_f64().unwrap_or_default()), Numeric::Integer)
                    .into());
            }
            Value::Null | Value::Array(_) => {
                return Err(Error::Invalid("a sequence in an entry cannot hold sequences or `None`".into()));
            }
            Value::Object(fields) => fields,
        };
        self.nodes += 1;
        let node = fields
            .get(ID)
            .and_then(Value::as_str)
            .map_or_else(|| Ok(Term::blank(&format!("v{}", self.nodes))), checked_iri)?;
        for (name, value) in fields.iter().filter(|(name, value)| *name != ID && !value.is_null()) {
            let property = checked_iri(&if name.contains(':') {
                name.clone()
            } else {
                format!("{}{name}", self.namespace)
            })?;
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let object = self.term(value)?;
                self.triples.push([node.clone(), property.clone(), object]);
            }
        }
        Ok(node)
    }
}

impl Entry {
    /// Reads the asserted triples as a serde type. A field is the property with its IRI or its local name.
    pub fn to_value<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let mut graph = Properties::default();
        self.triples.iter().for_each(|[subject, property, object]| {
            graph.entry(subject).or_default().push((property, object))
        });
        let root = Values { graph: &graph, field: "the root", terms: vec![&self.root], depth: 0 };
        T::deserialize(root)
            .map_err(|error| Error::Invalid(format!("entry {} does not fit the type: {error}", self.id)))
    }
}

type Properties<'a> = HashMap<&'a Term, Vec<(&'a Term, &'a Term)>>;
type Failure = serde_json::Error;

/// The values that a node has for one field.
struct Values<'a> {
    graph: &'a Properties<'a>,
    field: &'a str,
    terms: Vec<&'a Term>,
    depth: usize,
}

impl<'a> Values<'a> {
    fn only(&self) -> Result<&'a Term, Failure> {
        match self.terms[..] {
            _ if self.depth > DEEPEST => Err(Failure::custom("its nodes form a cycle, or nest too deep")),
            [only] => Ok(only),
            _ => Err(Failure::custom(format!(
                "`{}` has {} values, and needs one",
                self.field,
                self.terms.len()
            ))),
        }
    }

    fn properties(&self, node: &Term) -> impl Iterator<Item = (&'a str, &'a Term)> + use<'a> {
        self.graph
            .get(node)
            .into_iter()
            .flatten()
            .filter_map(|(property, object)| Some((property.as_iri()?, *object)))
    }

    fn fields(&self, names: Vec<&'a str>) -> Result<impl MapAccess<'a, Error = Failure> + use<'a>, Failure> {
        let node = self.only()?;
        let field = |field: &'a str| {
            let named =
                self.properties(node).filter(|(iri, _)| *iri == field || iri[local_start(iri)..] == *field);
            let terms = if field == ID {
                [node].into_iter().filter(|node| node.is_iri()).collect()
            } else {
                named.map(|(_, object)| object).collect()
            };
            (field, Self { field, terms, depth: self.depth + 1, ..*self })
        };
        Ok(MapDeserializer::new(names.into_iter().map(field).collect::<Vec<_>>().into_iter()))
    }
}

impl<'a> IntoDeserializer<'a, Failure> for Values<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Values<'a> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        if self.terms.len() > 1 {
            return self.deserialize_seq(visitor);
        }
        let term = self.only()?;
        match (term.as_numeric(), term.as_boolean()) {
            (Some(Numeric::Integer(whole)), _) => match (u64::try_from(whole), i64::try_from(whole)) {
                (Ok(whole), _) => visitor.visit_u64(whole),
                (_, Ok(whole)) => visitor.visit_i64(whole),
                _ => visitor.visit_i128(whole),
            },
            (Some(number), _) => visitor.visit_f64(number.to_f64()),
            (_, Some(value)) => visitor.visit_bool(value),
            _ if term.is_literal() || self.field == ID => visitor.visit_str(&term.lexical()),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_str(&self.only()?.lexical())
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        if self.terms.is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        let each = self.terms.iter().map(|term| Self { terms: vec![term], depth: self.depth + 1, ..self });
        SeqDeserializer::new(each).deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Failure> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_map(self.fields(fields.into())?)
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        let (node, is_a) = (self.only()?, expand("rdf:type"));
        let properties = self.properties(node).filter(|(iri, _)| Some(*iri) != is_a.as_iri());
        let mut names: Vec<_> =
            properties.map(|(iri, _)| &iri[local_start(iri)..]).chain(node.is_iri().then_some(ID)).collect();
        names.sort_unstable();
        names.dedup();
        visitor.visit_map(self.fields(names)?)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let node = self.only()?;
        if node.is_literal() {
            return visitor.visit_enum(node.lexical().into_deserializer());
        }
        let present = variants
            .iter()
            .copied()
            .filter(|name| self.properties(node).any(|(iri, _)| iri[local_start(iri)..] == **name));
        visitor.visit_enum(serde::de::value::MapAccessDeserializer::new(self.fields(present.collect())?))
    }

    fn deserialize_unit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit_struct tuple_struct identifier
    }
}
