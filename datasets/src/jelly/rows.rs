//! Jelly's rows, read in place. Decoding them into prost's structures takes longer than making their terms.
//!
//! These are always inlined, since to pass their results through memory takes longer than to find them.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::proto::Iri;

const DAMAGED: &str = "it is not valid Protocol Buffers";

/// Visits the tag of each field of a message, with its number or else its bytes.
#[inline(always)]
pub(super) fn each_field<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u32, u32, &'a [u8]) -> Result<(), String>,
) -> Result<(), String> {
    while !message.is_empty() {
        let (key, value);
        (key, value, message) = match *message {
            // Nearly every field has a small tag, and a small number or length.
            [key @ 8..0x80, value @ ..0x80, ref rest @ ..] if key & 5 == 0 => {
                (key.into(), value.into(), rest)
            }
            [key @ 8..0x80, low, high @ ..0x80, ref rest @ ..] if key & 5 == 0 => {
                (key.into(), u64::from(low & 0x7f) | u64::from(high) << 7, rest)
            }
            _ => long_field(message).ok_or(DAMAGED)?,
        };
        let (tag, (number, length)) = (key >> 3, if key & 2 == 0 { (value, 0) } else { (0, value) });
        visit(tag, number as u32, message.split_off(..length as usize).ok_or(DAMAGED)?)?;
    }
    Ok(())
}

/// A field's key, its number or length, and what follows. One of a fixed width is given as bytes.
fn long_field(mut message: &[u8]) -> Option<(u32, u64, &[u8])> {
    let (tag, kind) = decode_key(&mut message).ok()?;
    let (kind, value) = match kind {
        WireType::Varint | WireType::LengthDelimited => (kind, decode_varint(&mut message).ok()?),
        WireType::SixtyFourBit => (WireType::LengthDelimited, 8),
        WireType::ThirtyTwoBit => (WireType::LengthDelimited, 4),
        _ => return None,
    };
    Some((tag << 3 | kind as u32, value, message))
}

/// A number, or else bytes.
type Field<'a> = (u32, &'a [u8]);

/// The fields with the first `N` tags, where they are present.
#[inline(always)]
pub(super) fn fields<const N: usize>(message: &[u8]) -> Result<[Option<Field<'_>>; N], String> {
    let mut found = [None; N];
    each_field(message, |tag, number, bytes| {
        found.get_mut(tag as usize - 1).into_iter().for_each(|field| *field = Some((number, bytes)));
        Ok(())
    })?;
    Ok(found)
}

#[inline(always)]
pub(super) fn iri(message: &[u8]) -> Result<Iri, String> {
    let mut iri = Iri { prefix: 0, name: 0 };
    each_field(message, |tag, number, _| {
        match tag {
            1 => iri.prefix = number,
            2 => iri.name = number,
            _ => {}
        }
        Ok(())
    })?;
    Ok(iri)
}
