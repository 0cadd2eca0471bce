//! Random semantic selectors of one shape, against spareval on each entry alone.

use std::time::Duration;

use oxrdf::Dataset;
use spargebra::SparqlParser;
use tripletide::Triple;
use tripletide::space::{ContainerSettings, Count, NewEntry};

use super::generator::{Generator, triple};
use super::queries::{add, evaluate};
use super::{Random, for_each_seed};
use crate::hub::Site;
use crate::hub::space::semantic;
use crate::support::{PREFIXES, ex, triples};

/// The same text with other nodes, properties and numbers here and there.
pub(super) fn vary(text: &str, random: &mut Random) -> String {
    let word = |word: &'_ str| match word {
        _ if !random.one_in(3) => word.to_owned(),
        ":a" | ":b" | ":c" => random.pick(&[":a", ":b", ":c"]).into(),
        ":p" | ":q" => random.pick(&[":p", ":q"]).into(),
        "0" => random.below(3).to_string(),
        _ => word.to_owned(),
    };
    text.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// It has every node, since spareval wrongly gives no empty path from a constant that is not in the graph.
fn graph(least: usize, most: usize, random: &mut Random) -> Vec<Triple> {
    triples(&(random.some(least, most, triple).join(" ") + " :a :u :b, :c"))
}

#[test]
fn selectors_that_share_a_dataflow_equal_evaluation_on_each_entry() {
    let site = Site::with(|_| {});
    let space = site.hub.space();
    for_each_seed(100, |seed, random| {
        space.create("c", ContainerSettings { durable: false, max_size: None }).unwrap();
        let pattern = Generator { random, windows: 0, fresh: 0 }.with_context();
        let (mut entries, mut has_matched) = (Vec::new(), false);
        for _ in 0..8 {
            for graph in random.some(0, 3, |random| graph(2, 9, random)) {
                let entry = NewEntry { root: Some(graph[0][0].clone()), ..NewEntry::new(graph) };
                entries.extend(space.write("c", [entry], Duration::ZERO).unwrap());
            }
            let (pattern, context) = (vary(&pattern, random), graph(1, 6, random));
            let oracle = format!("{PREFIXES} SELECT ?z {{ {} }}", pattern.replace("?context", ":context"));
            let oracle = SparqlParser::new().parse_query(&oracle).unwrap();
            let matches = entries.iter().filter(|entry| {
                let mut dataset = Dataset::new();
                add(&mut dataset, &entry.triples, None);
                add(&mut dataset, &context, Some(&ex("context")));
                !evaluate(&oracle, &dataset).is_empty()
            });
            let expected: Vec<_> = matches.cloned().collect();
            let selector = semantic(&format!("SELECT ?entry {{ {pattern} }}")).with_context(context);
            let found = space
                .read("c", [selector.clone().count(Count::All)], Duration::ZERO)
                .unwrap_or_else(|error| panic!("{error}"));
            assert_eq!(found, expected, "seed {seed}: {pattern}");
            has_matched |= !found.is_empty();
            let taken = space.take("c", [selector], Duration::ZERO).unwrap();
            entries.retain(|entry| !taken.contains(entry));
        }
        space.destroy("c").unwrap();
        has_matched
    });
}
