//! Where bytes come from: a file, standard input or any reader, compressed or not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use oxrdfio::{RdfFormat, RdfParser};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::allowance::{Limited, check_entities};
use super::format::Format;
use super::pieces::{Rejected, Rejects};
use super::records::{FIELD_NAMESPACE, RecordOptions};
use super::syntax::{declared_encoding, is_jelly, recognise};
use crate::error::{DataError, Fault};

pub(crate) type Bytes = Box<dyn Read + Send>;

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5];
const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b':').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A source of RDF, of records or of query text.
pub struct Input {
    name: String,
    bytes: Bytes,
    /// The path against which relative IRIs resolve, and whose extension names the format.
    path: Option<PathBuf>,
    format: Option<Format>,
    encoding: Option<&'static Encoding>,
    /// Whether it is UTF-8, whatever it may declare.
    pub(super) is_utf8: bool,
    pub(super) records: RecordOptions,
    pub(super) spellings: Vec<String>,
    pub(super) rejects: Option<Rejects>,
    /// `None` for a pipe.
    pub(super) size: Option<u64>,
    bytes_read: Arc<AtomicU64>,
    base_iri: Option<String>,
    pub(super) limit: Option<u64>,
    pub(super) helpers: Vec<Bytes>,
}

impl Input {
    /// Opens a file. A named pipe or a device is read as a pipe.
    pub fn file(path: impl AsRef<Path>) -> Result<Self, DataError> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(|error| Fault::new(error).within(&name))?;
        let size = (metadata.is_file() || metadata.is_dir()).then_some(metadata.len());
        Ok(Self { path: Some(path.to_owned()), size, ..Self::pipe(name, file) })
    }

    /// Standard input, read as a pipe.
    pub fn stdin() -> Self {
        Self::pipe("stdin", io::stdin())
    }

    /// Any reader, read as a pipe: events are passed on as they arrive, not reordered.
    pub fn pipe(name: impl Into<String>, reader: impl Read + Send + 'static) -> Self {
        let bytes = Box::new(reader);
        Self {
            name: name.into(),
            bytes,
            path: None,
            format: None,
            encoding: None,
            is_utf8: false,
            records: RecordOptions::default(),
            spellings: Vec::new(),
            rejects: None,
            size: None,
            bytes_read: Arc::default(),
            base_iri: None,
            limit: None,
            helpers: Vec::new(),
        }
    }

    /// Text in memory, read as a file of this name would be.
    pub fn text(name: &str, text: impl Into<Vec<u8>>) -> Self {
        let text = text.into();
        Self { path: Some(name.into()), size: Some(text.len() as u64), ..Self::pipe(name, Cursor::new(text)) }
    }

    /// Names the format, which otherwise follows from the extension or from how the input starts.
    #[must_use]
    pub fn with_format(self, format: impl Into<Format>) -> Self {
        Self { format: Some(format.into()), ..self }
    }

    /// Names the encoding of text that has no byte order mark and is not UTF-8, such as `windows-1252`.
    pub fn with_encoding(self, label: &str) -> Result<Self, DataError> {
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) if encoding == encoding_rs::UTF_8 => Ok(Self { is_utf8: true, ..self }),
            None => Err(Fault::new(format!("there is no encoding {label:?}")).within(&self.name)),
            encoding => Ok(Self { encoding, ..self }),
        }
    }

    /// Says how records become RDF, if the input is CSV or JSON. What an earlier call has said stands.
    #[must_use]
    pub fn with_records(self, records: RecordOptions) -> Self {
        Self { records: self.records.or(records), ..self }
    }

    /// Names the IRIs of the properties that will be asked for. Without a mapping, a field of CSV or JSON whose
    /// name is one of theirs in another letter case takes that spelling.
    #[must_use]
    pub fn with_properties(mut self, properties: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let names =
            properties.into_iter().filter_map(|iri| Some(iri.as_ref().strip_prefix(FIELD_NAMESPACE)?.into()));
        self.spellings.extend(names);
        self.spellings.sort();
        self.spellings.dedup();
        self
    }

    /// Passes each bad record or message to a function, in order, where it would have been an error.
    #[must_use]
    pub fn with_rejects(self, reject: impl Fn(Rejected) + Send + Sync + 'static) -> Self {
        Self { rejects: Some(Arc::new(reject)), ..self }
    }

    /// Names the IRI against which relative ones resolve.
    #[must_use]
    pub fn with_base_iri(self, base_iri: impl Into<String>) -> Self {
        Self { base_iri: Some(base_iri.into()), ..self }
    }

    /// Refuses more than this many bytes after decompression, and terms that expand far beyond them.
    #[must_use]
    pub fn with_limit(self, limit: u64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Leaves shares of a stream's parsing to other processes, which [send what they find](crate::help_to_parse).
    #[doc(hidden)]
    #[must_use]
    pub fn with_helpers(self, helpers: impl Iterator<Item = impl Read + Send + 'static>) -> Self {
        let helpers =
            helpers.filter(|_| self.size.is_some()).map(|helper| Box::new(helper) as Bytes).collect();
        Self { helpers, ..self }
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size in bytes, as stored; `None` for a pipe.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// A count of the stored bytes read so far, for showing progress.
    pub fn bytes_read(&self) -> Arc<AtomicU64> {
        Arc::clone(&self.bytes_read)
    }

    /// The IRI against which relative IRIs resolve: by default a file's own, or the working directory's.
    pub fn base_iri(&self) -> String {
        if let Some(base_iri) = &self.base_iri {
            return base_iri.clone();
        }
        let path = self.path.as_deref().unwrap_or(Path::new("./"));
        let path = std::path::absolute(path).unwrap_or_default();
        let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        let encoded = percent_encode(path.trim_start_matches('/').as_bytes(), NOT_IN_PATHS).to_string();
        // Resolving removes any `..`, so that one file has one IRI.
        let root = oxiri::Iri::parse_unchecked("file:///");
        root.resolve_unchecked(&format!("./{encoded}")).into_inner()
    }

    /// Reads all of the input as text, refusing more than `limit` bytes.
    pub fn read_text(self, limit: usize) -> Result<String, DataError> {
        let name = self.name.clone();
        let mut bytes = Vec::new();
        let read = self.decode().and_then(|text| text.take(limit as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|error| Fault::new(error).within(&name))? > limit {
            return Err(
                Fault::new(format!("the text is longer than the limit of {limit} bytes")).within(&name)
            );
        }
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = memchr::memchr_iter(b'\n', valid).count() as u64 + 1;
            Fault::at(line, "the text is not UTF-8: save it in that encoding").within(&name)
        })
    }

    /// The prefixes that the input declares before its first statement, each with its colon.
    pub fn prefixes(self) -> Vec<(String, String)> {
        let Format::Rdf(format) = self.format().unwrap_or(RdfFormat::TriG.into()) else { return Vec::new() };
        let base_iri = self.base_iri();
        let (Ok(parser), Ok(bytes)) = (RdfParser::from_format(format).with_base_iri(base_iri), self.decode())
        else {
            return Vec::new();
        };
        let mut parser = parser.for_reader(bytes);
        parser.next();
        let mut prefixes: Vec<_> =
            parser.prefixes().map(|(prefix, iri)| (format!("{prefix}:"), iri.to_owned())).collect();
        prefixes.sort();
        prefixes
    }

    /// The format that was given, or that the name of the file shows.
    pub fn format(&self) -> Option<Format> {
        self.format.or_else(|| {
            let name = self.path.as_ref()?.file_name()?.to_str()?.to_ascii_lowercase();
            let name =
                [".gz", ".zst", ".zstd"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
            Format::from_extension(name.rsplit_once('.')?.1)
        })
    }

    /// The format and the content. Waits for the first bytes.
    pub(super) fn open(self) -> io::Result<(Format, Bytes)> {
        let (mut format, mut encoding, mut is_utf8) = (self.format(), self.encoding, self.is_utf8);
        let (expects_records, limit) = (self.records.are_given(), self.limit);
        let mut plain = self.decompress()?;
        if format.take_if(|format| *format == Format::Packet).is_some() {
            ((plain, is_utf8), encoding) = (crate::packet::unpack(plain)?, None);
        }
        let mut plain = BufReader::new(plain);
        if format.map_or(is_jelly(plain.fill_buf()?), |format| format == Format::Jelly) {
            return Ok((Format::Jelly, Box::new(plain)));
        }
        let (format, text) = recognise(as_utf8(plain, encoding, is_utf8)?, format, expects_records)?;
        let needs_check = format == RdfFormat::RdfXml.into() && limit.is_some();
        Ok((format, if needs_check { check_entities(text)? } else { text }))
    }

    pub(crate) fn decode(self) -> io::Result<Bytes> {
        let (encoding, is_utf8) = (self.encoding, self.is_utf8);
        as_utf8(BufReader::new(self.decompress()?), encoding, is_utf8)
    }

    fn decompress(self) -> io::Result<Bytes> {
        let mut stored = BufReader::new(Counted { bytes: self.bytes, count: self.bytes_read });
        let plain: Bytes = match stored.fill_buf()? {
            start if start.starts_with(GZIP) => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            start if start.starts_with(ZSTD) => Box::new(zstd::Decoder::with_buffer(stored)?),
            _ => Box::new(stored),
        };
        match self.limit {
            Some(limit) => Ok(Box::new(Limited { bytes: plain, limit, read: 0 })),
            None => Ok(plain),
        }
    }
}

fn as_utf8(
    mut bytes: BufReader<Bytes>,
    named: Option<&'static Encoding>,
    is_utf8: bool,
) -> io::Result<Bytes> {
    let encoding = if named.is_some() || is_utf8 { named } else { declared_encoding(bytes.fill_buf()?)? };
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes),
    ))
}

struct Counted {
    bytes: Bytes,
    count: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        self.count.fetch_add(read as u64, Ordering::Relaxed);
        Ok(read)
    }
}
