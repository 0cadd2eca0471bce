//! A graph and its clones, against plain maps. They are large enough to share their memory in many parts.

use std::collections::BTreeMap;

use tripletide_model::{Expiration, Graph, Term, Triple};

use super::{Random, for_each_seed};

type Expected = BTreeMap<Triple, Expiration>;

fn triple(random: &mut Random) -> Triple {
    [400, 2, 3].map(|bound| Term::from(random.below(bound) as i64))
}

fn change(random: &mut Random, (graph, expected): &mut (Graph, Expected), adds: bool) {
    let mut triple = triple(random);
    // Half have many objects, so that the index by object is large too.
    if triple[1] == Term::from(0) {
        triple.swap(0, 2);
    }
    let until = Expiration(random.below(3) as i64);
    let held = expected.get(&triple).copied();
    if adds {
        assert_eq!(graph.raise(triple.each_ref(), until), held);
        expected.insert(triple, held.map_or(until, |held| held.max(until)));
    } else {
        let removed = held.filter(|held| *held <= until).and_then(|_| expected.remove(&triple));
        assert_eq!(graph.expire(&triple, until), removed);
    }
}

#[test]
fn a_graph_and_its_clones_change_apart() {
    for_each_seed(4, |seed, random| {
        let mut all = vec![(Graph::default(), Expected::new())];
        for _ in 0..12 {
            let (chosen, adds) = (random.below(all.len()), !random.one_in(2));
            all.push(all[chosen].clone());
            (0..random.below(8000)).for_each(|_| change(random, &mut all[chosen], adds));
            if random.one_in(4) {
                let (graph, expected) = &mut all[chosen];
                expected.retain(|triple, _| random.one_in(20) || !graph.remove(triple));
            }
            let [subject, _, object] = triple(random);
            for pattern in [[None; 3], [Some(&subject), None, None], [None, None, Some(&object)]] {
                for (graph, expected) in &all {
                    let mut found = Vec::new();
                    graph.scan(pattern, |triple, until| found.push((triple.map(Term::clone), until)));
                    found.sort();
                    let fits =
                        |triple: &Triple| (0..3).all(|at| pattern[at].is_none_or(|term| *term == triple[at]));
                    let wanted = expected.clone().into_iter().filter(|(triple, _)| fits(triple));
                    assert!(wanted.eq(found) && graph.len() == expected.len(), "seed {seed}");
                }
            }
        }
        all.iter().any(|(graph, _)| graph.len() > 1000)
    });
}
