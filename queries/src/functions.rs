//! The functions that a query can call besides SPARQL's own.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// The namespace into which keywords that SPARQL lacks are rewritten.
pub(crate) const EXTENSION: &str = tripletide_model::vocabulary::OWN;

/// C-SPARQL's `timestamp(s, p, o)`.
pub(crate) const TRIPLE_TIMESTAMP: &str = "http://larkc.eu/csparql/sparql/jena/ext#timestamp";

const GEOSPARQL: &str = "http://www.opengis.net/def/function/geosparql/";
/// Published stream queries have the namespace's last two segments the other way round.
const GEOSPARQL_TRANSPOSED: &str = "http://www.opengis.net/def/geosparql/function/";

/// The local name of a GeoSPARQL function.
pub(crate) fn geosparql_name(iri: &str) -> Option<&str> {
    iri.strip_prefix(GEOSPARQL).or_else(|| iri.strip_prefix(GEOSPARQL_TRANSPOSED))
}

/// Keywords that call a function.
pub(crate) const FUNCTION_KEYWORDS: [&str; 7] = [
    "timestamp",
    "getduration",
    "getstarttime",
    "getendtime",
    // SPARQL has these three, but spargebra takes exponential time to parse them when they nest.
    "regex",
    "replace",
    "substr",
];

/// Keywords that call an aggregate.
pub(crate) const AGGREGATE_KEYWORDS: [&str; 8] =
    ["median", "percentile", "stddev", "stddev_pop", "variance", "var_pop", "first", "last"];

type Implementation = dyn Fn(&[oxrdf::Term]) -> Option<oxrdf::Term> + Send + Sync;

/// A function that is written in Rust and called by its IRI.
#[derive(Clone)]
pub struct Custom {
    /// The IRI.
    pub name: String,
    /// The code, which gives `None` for an error.
    pub call: Arc<Implementation>,
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>", self.name)
    }
}

/// Code cannot be sent, so another process knows only GeoSPARQL's functions.
impl Serialize for Custom {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Functions::default().get(&self.name).ok_or_else(|| ser::Error::custom("a function of your own"))?;
        self.name.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Custom {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Functions::default()
            .get(&String::deserialize(deserializer)?)
            .ok_or_else(|| de::Error::custom("no such function"))
    }
}

/// Serialises SPARQL's functions, which spargebra does not.
pub(crate) mod by_name {
    use serde::{Deserialize, Deserializer, Serializer, de};
    use spargebra::algebra::Function::{self, *};

    #[rustfmt::skip]
    const NAMED: [Function; 47] = [
        Str, Lang, LangMatches, Datatype, Iri, BNode, Rand, Abs, Ceil, Floor, Round, Concat, SubStr, StrLen, Replace,
        UCase, LCase, EncodeForUri, Contains, StrStarts, StrEnds, StrBefore, StrAfter, Year, Month, Day, Hours,
        Minutes, Seconds, Timezone, Tz, Now, Uuid, StrUuid, Md5, Sha1, Sha256, Sha384, Sha512, StrLang, StrDt, IsIri,
        IsBlank, IsLiteral, IsNumeric, Regex, Adjust,
    ];

    pub(crate) fn serialize<S: Serializer>(function: &Function, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&function.to_string())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Function, D::Error> {
        let name = String::deserialize(deserializer)?;
        let named = NAMED.into_iter().find(|function| function.to_string() == name);
        named.map_or_else(|| name.parse().map(Custom).map_err(de::Error::custom), Ok)
    }
}

/// GeoSPARQL's functions, and those that the user has added.
#[derive(Clone, Debug, Default)]
pub(crate) struct Functions(HashMap<String, Custom>);

impl Functions {
    pub(crate) fn insert(&mut self, name: String, call: Arc<Implementation>) {
        self.0.insert(name.clone(), Custom { name, call });
    }

    /// The same for two sets that are alive together only if they have the same functions.
    pub(crate) fn identities(&self) -> BTreeMap<&str, usize> {
        self.0.iter().map(|(name, custom)| (name.as_str(), Arc::as_ptr(&custom.call).addr())).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<Custom> {
        self.0.get(name).cloned().or_else(|| {
            let name = format!("{GEOSPARQL}{}", geosparql_name(name)?);
            let (_, call) =
                spargeo::GEOSPARQL_EXTENSION_FUNCTIONS.into_iter().find(|(iri, _)| *iri == *name)?;
            Some(Custom { name, call: Arc::new(call) })
        })
    }
}
