//! `RAND`, `UUID`, `STRUUID` and `BNODE`, as functions of a seed, so that a retraction repeats them.

use std::hash::Hasher;

use siphasher::sip128::{Hasher128, SipHasher13};
use spargebra::algebra::Function as Sparql;
use tripletide_model::{Numeric, Term};

/// 128 bits that depend only on how the terms are spelled.
pub(crate) fn digest<'a>(terms: impl IntoIterator<Item = &'a Term>) -> u128 {
    let mut hasher = SipHasher13::new();
    for term in terms {
        let language = term.as_string().and_then(|(_, language)| language);
        for part in [&*term.lexical(), term.datatype().unwrap_or(""), language.unwrap_or("")] {
            hasher.write(part.as_bytes());
            hasher.write(&[0xff]);
        }
        hasher.write(&[term.is_iri().into(), term.is_blank().into()]);
    }
    hasher.finish128().as_u128()
}

/// The arguments are a seed, a label, and anything else that the value depends on.
pub(super) fn call(function: &Sparql, arguments: &[&Term]) -> Option<Term> {
    arguments.get(1).filter(|label| label.is_literal())?;
    let bits = digest(arguments.iter().copied());
    let uuid = || {
        // Version 4, variant 1.
        let digits = format!("{:032x}", bits & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62);
        [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
    };
    Some(match function {
        Sparql::Rand => Numeric::Double((bits >> 75) as f64 / (1_u64 << 53) as f64).into(),
        Sparql::Uuid => Term::iri(&format!("urn:uuid:{}", uuid())),
        Sparql::StrUuid => Term::string(&uuid()),
        _ => Term::blank(&format!("n{bits:032x}")),
    })
}
