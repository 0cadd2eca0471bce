//! Data packets: a version, an encoding, the length and the name of a character set, and then the payload.

use std::io::{self, Cursor, Read};

use data_encoding::{BASE32, BASE32_NOPAD_NOCASE};
use encoding_rs::Encoding;
use tripletide_model::Event;

use crate::read::Bytes;
use crate::{JsonLdProfileSet, RdfFormat, write_events};

/// The media type of a data packet.
pub const PACKET: &str = "application/x-tripletide-packet";

const VERSION: u8 = 1;
const UNKNOWN: u8 = 0;

/// How a packet holds its event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketEncoding {
    /// As JSON. What is written is JSON-LD.
    Json = 1,
    /// As the Base32 of any format. What is written is N-Quads.
    Base32 = 2,
}

/// Writes an event as one packet.
pub fn write_packet(output: &mut Vec<u8>, encoding: PacketEncoding, event: &Event) -> io::Result<()> {
    let charset = if encoding == PacketEncoding::Json { "UTF-8" } else { "ISO-8859-1" };
    output.extend([VERSION, encoding as u8, charset.len() as u8]);
    output.extend_from_slice(charset.as_bytes());
    if encoding == PacketEncoding::Json {
        return write_events(output, RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() }, [event]);
    }
    let mut text = Vec::new();
    write_events(&mut text, RdfFormat::NQuads, [event])?;
    output.extend_from_slice(BASE32.encode(&text).as_bytes());
    Ok(())
}

/// The content of a packet, and whether that is text which has been made UTF-8.
pub(crate) fn unpack(mut bytes: impl Read) -> io::Result<(Bytes, bool)> {
    let refuse = |cause: String| io::Error::other(format!("the packet {cause}"));
    let mut packet = Vec::new();
    bytes.read_to_end(&mut packet)?;
    let header = packet.split_first_chunk().and_then(|(&[version, encoding, length], rest)| {
        Some((version, encoding, rest.split_at_checked(length.into())?))
    });
    let (encoding, (label, payload)) = match header {
        Some((VERSION, encoding, rest)) => (encoding, rest),
        _ if let Some(version) = packet.first().filter(|version| **version != VERSION) => {
            return Err(refuse(format!("has version {version}, and only {VERSION} is read")));
        }
        _ => return Err(refuse("ends in its header".into())),
    };
    let charset = match &*label.to_ascii_lowercase() {
        b"" => Some(encoding_rs::WINDOWS_1252),
        // Without a byte order mark, Java takes it to be big-endian, and the web the other way.
        b"utf-16" => Some(encoding_rs::UTF_16BE),
        label => Encoding::for_label_no_replacement(label),
    };
    let charset =
        charset.ok_or_else(|| refuse(format!("has the unknown character set {}", label.escape_ascii())))?;
    let (text, charset, is_malformed) = charset.decode(payload);
    if is_malformed {
        return Err(refuse(format!("holds something that is not {}", charset.name())));
    }
    if encoding == PacketEncoding::Base32 as u8 {
        let symbols: String = text.trim_end().trim_end_matches('=').split_whitespace().collect();
        let content = BASE32_NOPAD_NOCASE.decode(symbols.as_bytes());
        Ok((
            Box::new(Cursor::new(content.map_err(|error| refuse(format!("is not Base32: {error}")))?)),
            false,
        ))
    } else if [UNKNOWN, PacketEncoding::Json as u8].contains(&encoding) {
        Ok((Box::new(Cursor::new(text.into_owned())), true))
    } else {
        Err(refuse(format!(
            "has encoding {encoding}, and only 1 for JSON, 2 for Base32 and 0 for unknown are read"
        )))
    }
}
