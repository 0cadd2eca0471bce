//! The values of numeric literals, and XPath's arithmetic on them.

use std::cmp::Ordering;

use ethnum::I256;
use oxrdf::vocab::xsd;
use oxsdatatypes::{Decimal, Double, Float};

use crate::Term;
use crate::term::{Kind, Repr};

/// The value of a numeric literal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Numeric {
    /// An `xsd:integer`, or one of the types derived from it.
    Integer(i128),
    /// An `xsd:decimal`, as a multiple of 10⁻¹⁸.
    Decimal(i128),
    /// An `xsd:float`.
    Float(f32),
    /// An `xsd:double`.
    Double(f64),
}

const FRACTION_DIGITS: usize = 18;

impl Numeric {
    /// What [`Numeric::Decimal`] holds for the number 1.
    pub const DECIMAL_ONE: i128 = 10_i128.pow(FRACTION_DIGITS as u32);

    fn parse(text: &str, xsd_type: &str) -> Option<Self> {
        let within = |low: i128, high: i128| {
            text.parse().ok().filter(|value| (low..=high).contains(value)).map(Self::Integer)
        };
        match xsd_type {
            "double" => parse_floating(text).map(Self::Double),
            "float" => parse_floating(text).map(Self::Float),
            "decimal" => {
                // Digits beyond our precision are cut, as XPath allows; the library would refuse them.
                let kept =
                    text.find('.').map_or(text.len(), |point| text.len().min(point + 1 + FRACTION_DIGITS));
                let (kept, cut) = text.split_at_checked(kept)?;
                let value: Decimal = kept.parse().ok().filter(|_| cut.bytes().all(|b| b.is_ascii_digit()))?;
                Some(value.into())
            }
            "integer" => within(i128::MIN, i128::MAX),
            "nonNegativeInteger" => within(0, i128::MAX),
            "positiveInteger" => within(1, i128::MAX),
            "nonPositiveInteger" => within(i128::MIN, 0),
            "negativeInteger" => within(i128::MIN, -1),
            "long" => within(i64::MIN.into(), i64::MAX.into()),
            "int" => within(i32::MIN.into(), i32::MAX.into()),
            "short" => within(i16::MIN.into(), i16::MAX.into()),
            "byte" => within(i8::MIN.into(), i8::MAX.into()),
            "unsignedLong" => within(0, u64::MAX.into()),
            "unsignedInt" => within(0, u32::MAX.into()),
            "unsignedShort" => within(0, u16::MAX.into()),
            "unsignedByte" => within(0, u8::MAX.into()),
            _ => None,
        }
    }

    /// Whether literals of this XML Schema type are numbers, if they are well formed.
    pub fn is_type(xsd_type: &str) -> bool {
        ["1", "-1"].iter().any(|text| Self::parse(text, xsd_type).is_some())
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value.into(),
            Self::Double(value) => value,
            Self::Decimal(value) => match shortest(value) {
                Some((digits, scale)) => scaled_to_f64(digits, scale),
                None => decimal(value).to_string().parse().unwrap_or(f64::NAN),
            },
        }
    }

    /// An integer or a decimal as a multiple of 10⁻¹⁸, without loss.
    pub(crate) fn exact(self) -> Option<I256> {
        match self {
            Self::Integer(value) => Some(I256::from(value) * Self::DECIMAL_ONE),
            Self::Decimal(value) => Some(value.into()),
            Self::Float(_) | Self::Double(_) => None,
        }
    }

    /// Applies an operation in the type to which both operands are promoted.
    fn combine(
        self,
        other: Self,
        exact: impl Fn(I256, I256) -> Option<I256>,
        floating: impl Fn(f64, f64) -> f64,
    ) -> Option<Self> {
        Some(match (self, other) {
            (Self::Double(_), _) | (_, Self::Double(_)) => {
                Self::Double(floating(self.to_f64(), other.to_f64()))
            }
            // Computing in doubles and rounding again gives the correctly rounded float.
            (Self::Float(_), _) | (_, Self::Float(_)) => {
                Self::Float(floating(self.to_float().into(), other.to_float().into()) as f32)
            }
            _ => Self::Decimal(exact(self.exact()?, other.exact()?)?.try_into().ok()?),
        })
    }

    fn to_float(self) -> f32 {
        self.to_f64() as f32
    }

    /// The sum; `None` on overflow.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.checked_add(b).map(Self::Integer),
            _ => self.combine(other, I256::checked_add, |a, b| a + b),
        }
    }

    /// The difference; `None` on overflow.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.checked_sub(b).map(Self::Integer),
            _ => self.combine(other, I256::checked_sub, |a, b| a - b),
        }
    }

    /// The product; `None` on overflow.
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.checked_mul(b).map(Self::Integer),
            _ => self.combine(other, |a, b| Some(a.checked_mul(b)? / Self::DECIMAL_ONE), |a, b| a * b),
        }
    }

    /// The quotient, which for integers is a decimal; `None` on overflow or an exact division by zero.
    pub fn checked_div(self, other: Self) -> Option<Self> {
        self.combine(other, |a, b| a.checked_mul(Self::DECIMAL_ONE.into())?.checked_div(b), |a, b| a / b)
    }

    /// The number with the opposite sign; `None` on overflow.
    pub fn checked_neg(self) -> Option<Self> {
        self.checked_mul(Self::Integer(-1))
    }

    /// Compares by value; `None` if either is NaN.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) | (Self::Decimal(a), Self::Decimal(b)) => Some(a.cmp(&b)),
            (Self::Double(_), _) | (_, Self::Double(_)) => self.to_f64().partial_cmp(&other.to_f64()),
            (Self::Float(_), _) | (_, Self::Float(_)) => self.to_float().partial_cmp(&other.to_float()),
            _ => Some(self.exact()?.cmp(&other.exact()?)),
        }
    }
}

/// Rust also reads `inf`, `infinity` and `nan` in any case, which XML Schema does not.
fn parse_floating<F: std::str::FromStr>(text: &str) -> Option<F> {
    let is_word = text.ends_with(|c: char| c.is_ascii_alphabetic());
    (!is_word || matches!(text, "INF" | "+INF" | "-INF" | "NaN")).then(|| text.parse().ok())?
}

fn decimal(value: i128) -> Decimal {
    Decimal::from_be_bytes(value.to_be_bytes())
}

/// A decimal as digits and the number of them after the point, without trailing zeros.
fn shortest(value: i128) -> Option<(i64, u8)> {
    let whole = value / Numeric::DECIMAL_ONE;
    let mut fraction = (value - whole * Numeric::DECIMAL_ONE) as i64;
    let mut scale = FRACTION_DIGITS as u8;
    for zeros in [16, 8, 4, 2, 1] {
        if scale >= zeros && fraction % 10_i64.pow(zeros.into()) == 0 {
            fraction /= 10_i64.pow(zeros.into());
            scale -= zeros;
        }
    }
    let digits = i64::try_from(whole).ok()?.checked_mul(10_i64.pow(scale.into()))?.checked_add(fraction)?;
    Some((digits, scale))
}

/// Correctly rounded, which the order of terms relies on.
pub(crate) fn scaled_to_f64(digits: i64, scale: u8) -> f64 {
    if digits.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS {
        digits as f64 / 10_i64.pow(scale.into()) as f64
    } else {
        format!("{digits}e-{scale}").parse().unwrap_or(f64::NAN)
    }
}

impl Term {
    /// The value of a well-formed numeric literal.
    #[inline]
    pub fn as_numeric(&self) -> Option<Numeric> {
        match self.0 {
            Repr::Integer(value) => Some(Numeric::Integer(value.into())),
            Repr::Decimal { scale, digits } => {
                let unit = 10_i64.pow(FRACTION_DIGITS as u32 - u32::from(scale));
                Some(Numeric::Decimal(i128::from(digits) * i128::from(unit)))
            }
            Repr::Text { kind: Kind::Double | Kind::Typed, .. } => {
                Numeric::parse(&self.lexical(), self.xsd_type()?)
            }
            _ => None,
        }
    }
}

impl From<Decimal> for Numeric {
    fn from(value: Decimal) -> Self {
        Self::Decimal(i128::from_be_bytes(value.to_be_bytes()))
    }
}

impl From<Numeric> for Term {
    fn from(number: Numeric) -> Self {
        let (text, datatype) = match number {
            Numeric::Integer(value) => match i64::try_from(value) {
                Ok(value) => return value.into(),
                Err(_) => (value.to_string(), xsd::INTEGER),
            },
            Numeric::Decimal(value) => match shortest(value) {
                Some((digits, scale)) => return Self(Repr::Decimal { scale, digits }),
                None => (decimal(value).to_string(), xsd::DECIMAL),
            },
            Numeric::Float(value) => (Float::from(value).to_string(), xsd::FLOAT),
            Numeric::Double(value) => (Double::from(value).to_string(), xsd::DOUBLE),
        };
        Self::literal(&text, datatype.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Numeric {
        Term::literal(text, xsd::DECIMAL.as_str()).as_numeric().unwrap()
    }

    #[test]
    fn computed_decimals_equal_their_canonical_spelling() {
        for text in ["0", "-0.5", "100", "12.034", "-0.000000000000000001", "99999999999.123456789012345678"]
        {
            assert_eq!(Term::from(number(text)), Term::literal(text, xsd::DECIMAL.as_str()));
            assert_eq!(number(text).to_f64(), text.parse::<f64>().unwrap());
        }
    }

    #[test]
    fn digits_beyond_the_precision_are_cut_rather_than_an_error() {
        let third = Numeric::Integer(1).checked_div(Numeric::Integer(3)).unwrap();
        assert_eq!(third.checked_mul(third), Some(number("0.11111111111111111")));
        assert_eq!(number("12.3000000000000007105427357601"), number("12.30000000000000071"));
    }
}
