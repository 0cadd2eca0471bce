//! From text to trees of XML, an element at a time. Nothing outside the text is ever read.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use foldhash::HashSet;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::DEEPEST;
use super::element::{Binding, Element, Name, Node, XML, is_allowed, resolve};
use super::names::is_name;
use crate::error::{DataError, Fault};
use crate::read::{Bytes, Input, LONGEST, NOT_UTF8};

const MOST_ATTRIBUTES: usize = 1024;
const MOST_NAMESPACES: usize = 256;
const LONGEST_NAME: usize = 2048;
const NAMES_KEPT: usize = 4096;

/// Counts the lines that the parser has taken, and the bytes of the event at hand.
struct Counted {
    bytes: BufReader<Bytes>,
    line: u64,
    taken: usize,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|read| self.consume(*read))
    }
}

impl BufRead for Counted {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match self.taken {
            ..=LONGEST => self.bytes.fill_buf(),
            _ => Err(io::Error::other("the event is longer than the limit of 16 MiB")),
        }
    }

    fn consume(&mut self, count: usize) {
        self.line += self.bytes.buffer()[..count].iter().filter(|byte| **byte == b'\n').count() as u64;
        self.taken += count;
        self.bytes.consume(count);
    }
}

pub(super) enum Token {
    /// An element without its content.
    Start(Element),
    Text(String),
    /// The end of an element or, outside any, of the input.
    End,
}

pub(super) struct Parser {
    reader: Reader<Counted>,
    buffer: Vec<u8>,
    scope: Scope,
}

#[derive(Default)]
struct Scope {
    bindings: Vec<Binding>,
    /// For each open element, how many bindings there were before it.
    open: Vec<usize>,
    /// Names that are known to be valid.
    names: HashSet<Arc<str>>,
    no_namespace: Arc<str>,
}

impl Element {
    /// Reads a document.
    pub fn read(input: Input) -> Result<Self, DataError> {
        let name = input.name().to_owned();
        let read = || {
            let mut parser = Parser::new(input.decode()?);
            let mut root = parser.root()?.ok_or_else(|| Fault::new("there is no XML"))?;
            parser.fill(&mut root)?;
            parser
                .root()?
                .map_or(Ok(root), |_| Err(Fault::at(parser.line(), "there is a second root element")))
        };
        read().map_err(|fault| fault.within(&name))
    }

    pub(super) fn push_text(&mut self, text: String) {
        match self.children.last_mut() {
            Some(Node::Text(before)) => before.push_str(&text),
            _ if text.is_empty() => {}
            _ => self.children.push(Node::Text(text)),
        }
    }

    /// Drops the spaces that only set elements apart.
    pub(super) fn tidy(&mut self) {
        let is_content = |child: &Node| matches!(child, Node::Text(text) if !text.trim_ascii().is_empty());
        if self.children.len() > 1
            && !self.children.iter().any(is_content)
            && self.attribute(XML, "space") != Some("preserve")
        {
            self.children.retain(|child| matches!(child, Node::Element(_)));
        }
    }
}

impl Parser {
    pub(super) fn new(bytes: Bytes) -> Self {
        let mut reader = Reader::from_reader(Counted {
            bytes: BufReader::with_capacity(64 << 10, bytes),
            line: 1,
            taken: 0,
        });
        reader.config_mut().expand_empty_elements = true;
        Self { reader, buffer: Vec::new(), scope: Scope::default() }
    }

    pub(super) fn line(&self) -> u64 {
        self.reader.get_ref().line
    }

    /// Starts counting towards the limit on an event's length.
    pub(super) fn begin_event(&mut self) {
        self.reader.get_mut().taken = 0;
    }

    /// What has been read and not yet parsed.
    pub(super) fn ahead(&self) -> &[u8] {
        self.reader.get_ref().bytes.buffer()
    }

    /// The start of the next outermost element.
    pub(super) fn root(&mut self) -> Result<Option<Element>, Fault> {
        loop {
            match self.next()? {
                Token::Start(root) => return Ok(Some(root)),
                Token::End => return Ok(None),
                // Each of several documents may have a byte order mark.
                Token::Text(text) if text.trim_matches(['\u{feff}', ' ', '\t', '\n']).is_empty() => {}
                Token::Text(_) => {
                    return Err(Fault::at(self.line(), "invalid XML: there is text outside any element"));
                }
            }
        }
    }

    /// Reads the rest of the element that has been started.
    pub(super) fn fill(&mut self, element: &mut Element) -> Result<(), Fault> {
        loop {
            match self.next()? {
                Token::Start(mut child) => {
                    self.fill(&mut child).map(|()| element.children.push(child.into()))?
                }
                Token::Text(text) => element.push_text(text),
                Token::End => break,
            }
        }
        element.tidy();
        Ok(())
    }

    pub(super) fn next(&mut self) -> Result<Token, Fault> {
        self.token().map_err(|fault| Fault::at(self.line(), fault.cause))
    }

    fn token(&mut self) -> Result<Token, Fault> {
        loop {
            self.buffer.clear();
            return Ok(match self.reader.read_event_into(&mut self.buffer).map_err(unreadable)? {
                Event::Start(tag) | Event::Empty(tag) => Token::Start(self.scope.enter(&tag)?),
                Event::End(_) => {
                    self.scope.bindings.truncate(self.scope.open.pop().unwrap_or(0));
                    Token::End
                }
                Event::Eof if self.scope.open.is_empty() => Token::End,
                Event::Eof => return Err(invalid("an element is never closed")),
                Event::Text(text) => Token::Text(checked(text.xml10_content())?),
                Event::CData(text) => Token::Text(checked(text.xml10_content())?),
                Event::GeneralRef(name) => {
                    Token::Text(checked(unescape(&format!("&{};", &*name)).map_err(invalid)?)?)
                }
                Event::DocType(declaration) if declaration.contains('[') => {
                    return Err(Fault::new("a DOCTYPE that declares entities or defaults is not read"));
                }
                Event::DocType(_) | Event::Comment(_) | Event::Decl(_) | Event::PI(_) => continue,
            });
        }
    }
}

impl Scope {
    fn enter(&mut self, tag: &BytesStart<'_>) -> Result<Element, Fault> {
        let outer = *self.open.push_mut(self.bindings.len());
        check_limit(self.open.len(), DEEPEST, "elements within each other")?;
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(invalid)?;
            let value = checked(attribute.normalized_value(XmlVersion::Implicit1_0).map_err(invalid)?)?;
            match attribute.key.into_inner() {
                "xmlns" => self.bind(Arc::default(), &value)?,
                "xmlns:xml" => {}
                key if let Some(prefix) = key.strip_prefix("xmlns:") => {
                    self.intern(prefix).and_then(|prefix| self.bind(prefix, &value))?
                }
                key => attributes.push((key, value)),
            }
            check_limit(attributes.len(), MOST_ATTRIBUTES, "attributes")?;
        }
        let attributes = attributes.into_iter().map(|(key, value)| Ok((self.name(key, false)?, value)));
        Ok(Element {
            attributes: attributes.collect::<Result<_, Fault>>()?,
            namespaces: self.bindings[outer..].to_vec(),
            ..Element::new(self.name(tag.name().into_inner(), true)?)
        })
    }

    fn bind(&mut self, prefix: Arc<str>, namespace: &str) -> Result<(), Fault> {
        self.bindings.push((prefix, namespace.into()));
        check_limit(namespace.len(), LONGEST_NAME, "bytes in a namespace")?;
        check_limit(self.bindings.len(), MOST_NAMESPACES, "namespaces in scope")
    }

    fn name(&mut self, qualified: &str, is_element: bool) -> Result<Name, Fault> {
        let (prefix, local) = qualified.split_once(':').unwrap_or(("", qualified));
        let namespace = match resolve(&self.bindings, prefix) {
            Some(namespace) if is_element || !prefix.is_empty() => Arc::clone(namespace),
            _ if prefix.is_empty() => Arc::clone(&self.no_namespace),
            _ if prefix == "xml" => XML.into(),
            _ => return Err(invalid(format!("the prefix of {qualified:.80} is not declared"))),
        };
        Ok(Name { namespace, local: self.intern(local)? })
    }

    fn intern(&mut self, name: &str) -> Result<Arc<str>, Fault> {
        if let Some(known) = self.names.get(name) {
            return Ok(Arc::clone(known));
        }
        check_limit(name.len(), LONGEST_NAME, "bytes in a name")?;
        if !is_name(name) {
            return Err(invalid(format!("{name:?} is not a name")));
        }
        if self.names.len() == NAMES_KEPT {
            self.names.clear();
        }
        let name = Arc::from(name);
        self.names.insert(Arc::clone(&name));
        Ok(name)
    }
}

fn invalid(cause: impl std::fmt::Display) -> Fault {
    Fault::new(format!("invalid XML: {cause}"))
}

fn unreadable(error: quick_xml::Error) -> Fault {
    match error {
        quick_xml::Error::Io(cause) => Fault::new(cause),
        quick_xml::Error::Encoding(_) => Fault::new(NOT_UTF8),
        _ => invalid(error),
    }
}

fn check_limit(count: usize, limit: usize, what: &str) -> Result<(), Fault> {
    if count > limit {
        Err(Fault::new(format!("the XML is over the limit of {limit} {what}")))
    } else {
        Ok(())
    }
}

fn checked(text: Cow<'_, str>) -> Result<String, Fault> {
    match text.chars().find(|letter| !is_allowed(*letter)) {
        Some(letter) => Err(invalid(format!("it cannot hold the character {letter:?}"))),
        None => Ok(text.into_owned()),
    }
}
