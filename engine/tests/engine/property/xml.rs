//! Random XML goes to RDF and back. roxmltree says what each text means.

use encoding_rs::{EUC_KR, Encoding, ISO_8859_2, KOI8_R, SHIFT_JIS, UTF_8, WINDOWS_1252};
use tripletide::{Event, EventReader, Input, ReadOptions};
use tripletide_datasets::xml::Element;

use super::{Random, for_each_seed};

const NAMESPACES: [&str; 6] =
    ["http://a.example/ns", "http://a.example/b/", "urn:c:", "http://d.example/#", "DAV:", "no iri"];
const TEXTS: [&str; 20] = [
    "7",
    "-0.50",
    "007",
    "1e3",
    " 12 ",
    "a b",
    "é",
    "€",
    "日本",
    "Ж",
    "😀",
    "&amp;",
    "&lt;x&gt;",
    "&quot;'",
    "&#13;",
    "\n",
    "\t",
    "&#9;",
    "p:x",
    "2026-01-01",
];

fn text(random: &mut Random) -> String {
    random.some(0, 2, |random| random.pick(&TEXTS)).concat()
}

fn element(random: &mut Random, mut prefixes: Vec<&'static str>, depth: usize) -> String {
    let mut start = String::new();
    for prefix in ["", "p", "q"] {
        if random.one_in(4) {
            let namespace = if prefix.is_empty() && random.one_in(3) { "" } else { random.pick(&NAMESPACES) };
            start += &format!(" xmlns{}{prefix}=\"{namespace}\"", if prefix.is_empty() { "" } else { ":" });
            prefixes.push(prefix);
        }
    }
    let name = |random: &mut Random, local: &str| match random.pick(&prefixes) {
        "" => local.to_owned(),
        prefix => format!("{prefix}:{local}"),
    };
    for local in ["id", "a", "value"] {
        if random.one_in(6) {
            start += &format!(" {}=\"{}\"", name(random, local), text(random));
        }
    }
    if random.one_in(10) {
        start += random.pick(&[" xml:lang='da'", " xml:space='preserve'"]);
    }
    let local = random.pick(&["a", "b", "value", "type", "x-1.y", "_2"]);
    let (name, is_mixed) = (name(random, local), random.one_in(5));
    let content = match depth {
        1.. if !random.one_in(3) => random.some(0, 4, |random| match random.below(4) {
            0 if is_mixed => text(random) + random.pick(&["", "<![CDATA[<&>]]>", "<!-- a remark -->"]),
            0 => "\r\n  ".into(),
            _ => element(random, prefixes.clone(), depth - 1),
        }),
        _ => vec![text(random)],
    };
    format!("<{name}{start}>{}</{name}>", content.concat())
}

fn encoded(random: &mut Random, xml: &str) -> Vec<u8> {
    let declared = |name: &str| format!("<?xml version='1.0' encoding='{name}'?>\n{xml}");
    let legacy: [&'static Encoding; 6] = [UTF_8, WINDOWS_1252, ISO_8859_2, KOI8_R, SHIFT_JIS, EUC_KR];
    match random.below(9) {
        0 => format!("\u{feff}{}", declared("UTF-16")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        1 => declared("UTF-16BE").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        2 => xml.into(),
        // What an encoding lacks becomes a character reference.
        other => legacy[other - 3].encode(&declared(legacy[other - 3].name())).0.into(),
    }
}

/// All that a node says, but for comments, which prefixes it uses, and the spaces that only set elements apart.
fn meaning(node: roxmltree::Node<'_, '_>) -> String {
    let mut attributes: Vec<_> =
        node.attributes().map(|one| (one.namespace(), one.name(), one.value())).collect();
    let mut namespaces: Vec<_> =
        node.namespaces().map(|one| (one.name(), one.uri())).filter(|(_, uri)| !uri.is_empty()).collect();
    attributes.sort();
    namespaces.sort();
    let texts = || node.children().filter(|child| child.is_text()).filter_map(|child| child.text());
    let keeps_text = texts().any(|text| !text.trim().is_empty())
        || node.first_element_child().is_none()
        || node.attribute((roxmltree::NS_XML_URI, "space")).is_some();
    let content = node.children().map(|child| match child.text() {
        _ if child.is_element() => meaning(child),
        Some(text) if child.is_text() && keeps_text => text.into(),
        _ => String::new(),
    });
    let name = (node.tag_name().namespace().unwrap_or(""), node.tag_name().name());
    format!("({name:?} {attributes:?} {namespaces:?} [{}])", content.collect::<String>())
}

#[test]
fn xml_survives_the_round_trip_in_any_encoding() {
    for_each_seed(2000, |seed, random| {
        let xml = element(random, vec![""], 3);
        let reader =
            EventReader::new(Input::text("event.xml", encoded(random, &xml)), &ReadOptions::default());
        let [mut event]: [Event; 1] =
            reader.with_unstamped_events().read_to_end().unwrap().try_into().unwrap();
        // An event is a set of triples.
        event.triples.sort_by_key(|triple| triple.each_ref().map(|term| term.fingerprint()));
        event.triples.dedup();
        let back = Element::of_event(&event).to_string();
        let [before, after] =
            [&xml, &back].map(|text| meaning(roxmltree::Document::parse(text).unwrap().root_element()));
        assert_eq!(before, after, "seed {seed}:\n{xml}\n{back}");

        // Whatever a query makes of its triples is still written as XML.
        for _ in 0..4 {
            let [to, from] = [(); 2].map(|()| random.below(event.triples.len()));
            let column = random.pick(&[1, 2, 2]);
            event.triples[to][column] =
                event.triples[from][if column == 2 { random.below(3) } else { 1 }].clone();
            let text = Element::of_event(&event).to_string();
            roxmltree::Document::parse(&text)
                .unwrap_or_else(|error| panic!("seed {seed}: {error} in {text}"));
        }
        true
    });
}
