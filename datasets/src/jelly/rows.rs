//! Jelly's rows, read in place. Decoding them into prost's structures takes longer than making their terms.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::proto::Iri;

const DAMAGED: &str = "it is not valid Protocol Buffers";

/// Visits the tag of each field of a message, with its number or else its bytes.
#[inline]
pub(super) fn each_field<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u32, u32, &'a [u8]) -> Result<(), String>,
) -> Result<(), String> {
    while !message.is_empty() {
        let (tag, kind) = decode_key(&mut message).or(Err(DAMAGED))?;
        let (number, length) = match kind {
            WireType::Varint => (decode_varint(&mut message).or(Err(DAMAGED))?, 0),
            WireType::LengthDelimited => (0, decode_varint(&mut message).or(Err(DAMAGED))?),
            WireType::SixtyFourBit => (0, 8),
            WireType::ThirtyTwoBit => (0, 4),
            _ => return Err(DAMAGED.into()),
        };
        visit(tag, number as u32, message.split_off(..length as usize).ok_or(DAMAGED)?)?;
    }
    Ok(())
}

/// A number, or else bytes.
type Field<'a> = (u32, &'a [u8]);

/// The fields with the first `N` tags, where they are present.
#[inline]
pub(super) fn fields<const N: usize>(message: &[u8]) -> Result<[Option<Field<'_>>; N], String> {
    let mut found = [None; N];
    each_field(message, |tag, number, bytes| {
        found.get_mut(tag as usize - 1).into_iter().for_each(|field| *field = Some((number, bytes)));
        Ok(())
    })?;
    Ok(found)
}

#[inline]
pub(super) fn iri(message: &[u8]) -> Result<Iri, String> {
    let [prefix, name] = fields(message)?.map(|field| field.map_or(0, |(number, _)| number));
    Ok(Iri { prefix, name })
}
