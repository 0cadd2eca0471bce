//! Random ontologies, rules, streams and live changes, against a naive closure from scratch.

use std::collections::{BTreeMap, BTreeSet};

use tripletide::{Change, Engine, EngineOptions, Event, Knowledge, Part, QueryParser, Report};

use super::windows::{Kind, Window, closes};
use super::{Random, for_each_seed};
use crate::support::{EX, PREFIXES, ex, query, second, show_term, triples};

const NODES: [&str; 5] = [":a", ":b", ":c", ":d", ":e"];
const PROPERTIES: [&str; 3] = [":p", ":q", ":r"];
const CLASSES: [&str; 4] = [":A", ":B", ":C", ":D"];
const SAME: &str = "owl:sameAs";

type Fact = [String; 3];
type Facts = BTreeSet<Fact>;
type Bindings = BTreeMap<String, String>;

/// `body [; not negation] => head`, each a list of triple patterns.
#[derive(Clone, Debug)]
struct Rule {
    body: Vec<Fact>,
    negation: Vec<Fact>,
    head: Vec<Fact>,
}

fn patterns(text: &str) -> Vec<Fact> {
    text.split('.')
        .filter_map(|part| part.split_whitespace().map(String::from).collect::<Vec<_>>().try_into().ok())
        .collect()
}

fn rule(text: &str) -> Rule {
    let (condition, head) = text.split_once("=>").unwrap();
    let (body, negation) = condition.split_once("; not").unwrap_or((condition, ""));
    Rule { body: patterns(body), negation: patterns(negation), head: patterns(head) }
}

fn turtle(facts: &[Fact]) -> String {
    facts.iter().map(|fact| fact.join(" ") + " . ").collect()
}

/// An axiom in Turtle, and what it means. `#` in a name is the axiom's own number.
fn axiom(random: &mut Random, number: usize) -> (String, Vec<Rule>) {
    let (axiom, meaning) = random.pick(&[
        ("C1 rdfs:subClassOf C2 .", "?x a C1 => ?x a C2"),
        ("C1 owl:equivalentClass C2 .", "?x a C1 => ?x a C2 | ?x a C2 => ?x a C1"),
        ("P1 rdfs:subPropertyOf P2 .", "?x P1 ?y => ?x P2 ?y"),
        ("P1 rdfs:domain C1 .", "?x P1 ?y => ?x a C1"),
        ("P1 rdfs:range C1 .", "?x P1 ?y => ?y a C1"),
        ("P1 a owl:TransitiveProperty .", "?x P1 ?y . ?y P1 ?z => ?x P1 ?z"),
        ("P1 a owl:TransitiveProperty .", "?x P1 ?y . ?y P1 ?z => ?x P1 ?z"),
        ("P1 a owl:SymmetricProperty .", "?x P1 ?y => ?y P1 ?x"),
        ("P1 owl:inverseOf P2 .", "?x P1 ?y => ?y P2 ?x | ?x P2 ?y => ?y P1 ?x"),
        ("P1 owl:propertyChainAxiom :l# . :l# rdf:first P2 ; rdf:rest :m# . :m# rdf:first P3 ; rdf:rest rdf:nil .", "?x P2 ?y . ?y P3 ?z => ?x P1 ?z"),
        (
            "C1 owl:intersectionOf :l# . :l# rdf:first C2 ; rdf:rest :m# . :m# rdf:first C3 ; rdf:rest rdf:nil .",
            "?x a C2 . ?x a C3 => ?x a C1 | ?x a C1 => ?x a C2 . ?x a C3",
        ),
        ("C1 owl:unionOf :l# . :l# rdf:first C2 ; rdf:rest :m# . :m# rdf:first C3 ; rdf:rest rdf:nil .", "?x a C2 => ?x a C1 | ?x a C3 => ?x a C1"),
        (":R# owl:onProperty P1 ; owl:hasValue :a ; owl:equivalentClass C1 .", "?x P1 :a => ?x a C1 | ?x a C1 => ?x P1 :a"),
        (":R# owl:onProperty P1 ; owl:someValuesFrom C1 ; rdfs:subClassOf C2 .", "?x P1 ?y . ?y a C1 => ?x a C2"),
        ("C1 rdfs:subClassOf :R# . :R# owl:onProperty P1 ; owl:allValuesFrom C2 .", "?x a C1 . ?x P1 ?y => ?y a C2"),
        ("P1 a owl:FunctionalProperty .", "?x P1 ?y . ?x P1 ?z => ?y owl:sameAs ?z"),
        ("P1 a owl:InverseFunctionalProperty .", "?y P1 ?x . ?z P1 ?x => ?y owl:sameAs ?z"),
        ("C1 owl:hasKey :l# . :l# rdf:first P1 ; rdf:rest rdf:nil .", "?x a C1 . ?y a C1 . ?x P1 ?v . ?y P1 ?v => ?x owl:sameAs ?y"),
    ]);
    let mut text = format!("{axiom}\n{meaning}").replace('#', &number.to_string());
    for position in 1..=3 {
        text = text
            .replace(&format!("C{position}"), random.pick(&CLASSES))
            .replace(&format!("P{position}"), random.pick(&PROPERTIES));
    }
    let (axiom, meaning) = text.split_once('\n').unwrap();
    (axiom.into(), meaning.split('|').map(rule).collect())
}

/// Users' rules by stratum: `:s` and `:t` are derived only above the first.
fn own_rules(random: &mut Random) -> [Vec<Rule>; 3] {
    let strata: [&[&str]; 3] = [
        &["?x :p ?y . ?y :q ?z => ?z :r ?x", "?x :r ?y . ?x a :A => ?y a :B . ?y :p ?x"],
        &[
            "?x :p ?y ; not ?y a :A => ?x :s ?y",
            "?x :q ?y ; not ?x :r ?z . ?z a :B => ?y :s ?x",
            "?x :s ?y . ?y :q ?z => ?x :s ?z",
        ],
        &["?x a :A ; not ?x :s ?y => ?x :t ?x", "?x :s ?y ; not ?y :s ?x => ?x :t ?y"],
    ];
    strata.map(|rules| rules.iter().filter(|_| random.one_in(2)).map(|text| rule(text)).collect())
}

fn as_sparql(strata: &[Vec<Rule>]) -> Vec<tripletide::Rule> {
    let construct = |rule: &Rule| {
        let negation = if rule.negation.is_empty() {
            String::new()
        } else {
            format!("FILTER NOT EXISTS {{ {} }}", turtle(&rule.negation))
        };
        format!("CONSTRUCT {{ {} }} WHERE {{ {} {negation} }}\n", turtle(&rule.head), turtle(&rule.body))
    };
    QueryParser::new()
        .parse_rules(&format!("{PREFIXES}{}", strata.iter().flatten().map(construct).collect::<String>()))
        .unwrap()
}

fn fact(random: &mut Random) -> Fact {
    let subject = random.pick(&NODES);
    match random.below(40) {
        0 => [subject, SAME, random.pick(&NODES)],
        1..12 => [subject, "a", random.pick(&CLASSES)],
        _ => [subject, random.pick(&PROPERTIES), random.pick(&NODES)],
    }
    .map(String::from)
}

/// Each match, with whether it uses one of the `own` facts.
fn matches(atoms: &[Fact], given: Bindings, own: &Facts, background: &Facts) -> Vec<(Bindings, bool)> {
    atoms.iter().fold(vec![(given, false)], |partial, atom| {
        let facts = own.iter().map(|fact| (fact, true)).chain(background.iter().map(|fact| (fact, false)));
        let facts: Vec<_> = facts
            .filter(|([s, p, o], _)| (atom[1].starts_with('?') || *p == atom[1]) && (p != SAME || s != o))
            .collect();
        let mut longer = Vec::new();
        for ((bindings, uses_own), (fact, is_own)) in
            partial.iter().flat_map(|partial| facts.iter().map(move |fact| (partial, fact)))
        {
            if atom.iter().zip(*fact).all(|(slot, term)| {
                bindings.get(slot).map_or(slot.starts_with('?') || slot == term, |bound| bound == term)
            }) {
                let mut bindings = bindings.clone();
                if atom
                    .iter()
                    .zip(*fact)
                    .all(|(slot, term)| bindings.entry(slot.clone()).or_insert(term.clone()) == term)
                {
                    longer.push((bindings, *uses_own || *is_own));
                }
            }
        }
        longer
    })
}

/// `own`, and every fact with a derivation that uses one of them.
fn close(mut own: Facts, background: &Facts, axioms: &[Rule], strata: &[Vec<Rule>]) -> Facts {
    let equality = [
        "?x owl:sameAs ?y => ?y owl:sameAs ?x",
        "?x owl:sameAs ?y . ?x ?p ?o => ?y ?p ?o",
        "?x owl:sameAs ?y . ?s ?p ?x => ?s ?p ?y",
    ]
    .map(rule);
    for stratum in strata {
        loop {
            let mut derived = Vec::new();
            for rule in axioms.iter().chain(&equality).chain(stratum) {
                for (bindings, _) in matches(&rule.body, Bindings::new(), &own, background)
                    .into_iter()
                    .filter(|(_, uses_own)| *uses_own)
                {
                    if rule.negation.is_empty()
                        || matches(&rule.negation, bindings.clone(), &own, background).is_empty()
                    {
                        derived.extend(rule.head.iter().map(|atom| {
                            atom.each_ref().map(|slot| bindings.get(slot).unwrap_or(slot).clone())
                        }));
                    }
                }
            }
            let before = own.len();
            own.extend(derived);
            if own.len() == before {
                break;
            }
        }
    }
    own
}

struct World {
    axioms: Vec<(String, Vec<Rule>)>,
    strata: [Vec<Rule>; 3],
    data: Vec<Fact>,
}

impl World {
    /// The background, and the facts of a window that holds `asserted`.
    fn closures(&self, asserted: Facts) -> [Facts; 2] {
        let axioms: Vec<_> = self.axioms.iter().flat_map(|(_, rules)| rules.clone()).collect();
        let background = close(self.data.iter().cloned().collect(), &Facts::new(), &axioms, &self.strata);
        let window = close(asserted, &background, &axioms, &self.strata);
        [background, window]
    }

    fn stored(&self) -> BTreeSet<(Part, tripletide::Triple)> {
        let ontology = triples(&self.axioms.iter().map(|(axiom, _)| axiom.as_str()).collect::<String>())
            .into_iter()
            .map(|triple| (Part::Ontology, triple));
        ontology
            .chain(triples(&turtle(&self.data)).into_iter().map(|triple| (Part::Default, triple)))
            .collect()
    }

    fn change(&mut self, random: &mut Random, number: usize) -> Change {
        let (before, mut rules) = (self.stored(), None);
        match random.below(6) {
            0 => self.axioms.push(axiom(random, number)),
            1 => drop(self.axioms.pop()),
            2 => {
                self.strata = own_rules(random);
                rules = Some(as_sparql(&self.strata));
            }
            _ => {
                self.data.retain(|_| !random.one_in(3));
                self.data.extend(random.some(0, 2, fact));
            }
        }
        let after = self.stored();
        Change {
            delete: before.difference(&after).cloned().collect(),
            insert: after.difference(&before).cloned().collect(),
            rules,
        }
    }
}

fn facts_in(report: &Report) -> Facts {
    let name = |term| {
        show_term(term)
            .replace("http://www.w3.org/1999/02/22-rdf-syntax-ns#type", "a")
            .replace("http://www.w3.org/2002/07/owl#", "owl:")
    };
    report.rows.iter().map(|row| [0, 1, 2].map(|column| name(&row[column]))).collect()
}

#[test]
fn windows_and_the_background_equal_a_naive_closure() {
    for_each_seed(150, |seed, random| {
        let strata = if random.one_in(2) { own_rules(random) } else { Default::default() };
        let mut world = World {
            axioms: (0..1 + random.below(5)).map(|number| axiom(random, number)).collect(),
            strata,
            data: random.some(0, 5, fact),
        };
        let mut times = random.some(4, 10, |random| 10 + random.below(10) as i64);
        times.sort_unstable();
        let events: Vec<_> = times.iter().map(|_| random.some(1, 2, fact)).collect();
        let window =
            Window { kind: if random.one_in(2) { Kind::sliding(random) } else { Kind::any(random) }, times };

        // Each pattern leaves out other rules.
        let atom = random.pick(&[
            "?s ?p ?o",
            "?s ?p ?o",
            "?s :p ?o",
            "?s :p ?o",
            "?s :r ?o",
            "?s a ?o",
            "?s a :A",
            "?s :q :a",
            "?s :s ?o",
            "?s :t ?o",
            "?s owl:sameAs ?o",
        ]);
        let is_seen = |fact: &Fact| {
            let is_own =
                CLASSES.contains(&&*fact[2]) || NODES.contains(&&*fact[2]) && fact[1] != "owl:hasValue";
            is_own
                && NODES.contains(&&*fact[0])
                && (fact[1] != SAME || fact[0] != fact[2])
                && patterns(atom)[0]
                    .iter()
                    .zip(fact)
                    .all(|(slot, term)| slot.starts_with('?') || slot == term)
        };
        // A partner lets paths be derived on demand.
        let partner = if atom.starts_with("?s :") && atom.ends_with("?o") {
            random.pick(&["", "?o :q ?other", "?s a :A", "?other :q ?o"])
        } else {
            ""
        };
        let has_partner = |[subject, _, object]: &Fact, facts: &Facts| {
            let given = [("?s".into(), subject.clone()), ("?o".into(), object.clone())].into();
            !matches(&patterns(partner), given, facts, &Facts::new()).is_empty()
        };
        let windowed = query(&format!(
            "CONSTRUCT {{ {atom} }} FROM NAMED WINDOW :w ON :s [{}] WHERE {{ WINDOW :w {{ {atom} . {partner} }} }}",
            window.kind.text()
        ));
        let stored = query(&format!("CONSTRUCT WHERE {{ {atom} }}"));

        let mut knowledge = Knowledge::new();
        knowledge.set_entailment(tripletide::Entailment::OwlRl);
        world.stored().into_iter().for_each(|(part, triple)| knowledge.insert(part, [triple]));
        knowledge.add_rules(as_sparql(&world.strata));
        let workers = 1 + random.below(3);
        let engine = Engine::with_options(
            knowledge,
            &EngineOptions { workers, drain: true, ..EngineOptions::default() },
        )
        .unwrap();
        let (subscription, _view) = (engine.register(&windowed).unwrap(), engine.register(&stored).unwrap());

        let mut due = closes(std::slice::from_ref(&window), true).into_iter().peekable();
        let mut has_rows = false;
        for position in 0..=events.len() {
            // A count window reports on its last event, and any other once a later one has come.
            let is_closed =
                |(time, contents): &(i64, Vec<Vec<usize>>)| match (window.kind, window.times.get(position)) {
                    (_, None) => true,
                    (Kind::Count { .. }, _) => contents[0].last() <= Some(&position),
                    (_, Some(watermark)) => *time < watermark * 1_000_000,
                };
            let expected = std::iter::from_fn(|| due.next_if(is_closed)).map(|(time, contents)| {
                let [_, facts] =
                    world.closures(contents[0].iter().flat_map(|event| events[*event].clone()).collect());
                (
                    time,
                    facts
                        .iter()
                        .filter(|fact| is_seen(fact) && has_partner(fact, &facts))
                        .cloned()
                        .collect::<Facts>(),
                )
            });
            let expected: Vec<_> = expected.filter(|(_, facts)| !facts.is_empty()).collect();
            let context = format!(
                "seed {seed}, {workers} workers, {atom} . {partner} in [{}]\n{:?}\n{:?}\nstatic {:?}\n{:?} {events:?}",
                window.kind.text(),
                world.axioms.iter().map(|(axiom, _)| axiom).collect::<Vec<_>>(),
                world.strata,
                world.data,
                window.times
            );
            match events.get(position) {
                Some(facts) => {
                    let [background, _] = world.closures(Facts::new());
                    let answer = facts_in(&engine.query(&stored).unwrap());
                    assert_eq!(
                        answer.into_iter().filter(is_seen).collect::<Facts>(),
                        background.into_iter().filter(is_seen).collect(),
                        "the background, {context}"
                    );
                    let event = Event {
                        name: ex("e"),
                        time: second(window.times[position]),
                        triples: triples(&turtle(facts)),
                    };
                    engine.push(&format!("{EX}s"), [event]).and_then(|_| engine.sync()).unwrap();
                }
                None => engine.finish().unwrap(),
            }
            let actual = subscription.ready().map(Result::unwrap).map(|report| {
                (report.time.micros(), facts_in(&report).into_iter().filter(is_seen).collect::<Facts>())
            });
            assert_eq!(
                actual.filter(|(_, facts)| !facts.is_empty()).collect::<Vec<_>>(),
                expected,
                "after event {position}, {context}"
            );
            has_rows |= !expected.is_empty();
            if position < events.len() && random.one_in(3) {
                engine.update(world.change(random, 10 + position)).unwrap();
            }
        }
        has_rows
    });
}
