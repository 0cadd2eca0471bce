//! Containers, selectors, transactions, reasoning and notifications.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tripletide::hub::{ALL_TIME, Grant, Rights};
use tripletide::space::{
    Action, Aspect, ContainerSettings, Count, Entry, FOREVER, Iri, NewEntry, Operation, Outcome, Pending,
    Selector, Space, TransactionOptions,
};

use super::*;
use crate::support::{assert_says, show_term, turtle};

const AT_ONCE: Duration = Duration::ZERO;
/// Listing 7.7 of *Semantic XVSM*, and what listing 7.8 adds.
const CUTTING: &str = ":CuttingTask a owl:Class ; owl:equivalentClass
    [ a owl:Restriction ; owl:onProperty :requiresSkill ; owl:someValuesFrom [ a owl:Class ; owl:oneOf ( :cutting ) ] ] .";
const BAD: &str = ":BadTask a owl:Class ; owl:disjointWith :Task ; owl:equivalentClass
    [ a owl:Restriction ; owl:onProperty :requiresSkill ; owl:someValuesFrom [ a owl:Class ; owl:oneOf ( :spraying ) ] ] .";

pub(crate) fn entry(text: &str) -> NewEntry {
    NewEntry::parse(&format!("{PREFIXES} PREFIX tt: <urn:tripletide:> {text} .")).unwrap()
}

pub(crate) fn semantic(text: &str) -> Selector {
    Selector::semantic(format!("{PREFIXES}{text}"))
}

fn class(name: &str) -> Selector {
    Selector::of_type(&format!("{EX}{name}"))
}

fn roots(entries: &[Arc<Entry>]) -> String {
    entries.iter().map(|entry| show_term(&entry.root)).collect::<Vec<_>>().join(" ")
}

/// A site with the containers `c` and `d`.
fn site() -> (Site, Space) {
    let site = Site::new();
    let space = site.hub.space();
    ["c", "d"].iter().for_each(|name| _ = space.create(name, ContainerSettings::default()).unwrap());
    (site, space)
}

fn write(space: &Space, container: &str, texts: &[&str]) {
    space.write(container, texts.iter().map(|text| entry(text)), AT_ONCE).unwrap();
}

fn all(space: &Space, container: &str) -> String {
    roots(&space.read(container, [Selector::any().count(Count::All)], AT_ONCE).unwrap())
}

fn wait_to(space: &Space, action: Action, selector: Selector) -> Pending {
    space.start(Operation::new(action, "c", [selector], FOREVER)).unwrap()
}

impl Site {
    /// What a waiter has been given by now; `-` if it still waits.
    fn served(&self, pending: &mut Pending) -> String {
        self.hub.sync().unwrap();
        pending.poll().map_or("-".into(), |outcome| {
            outcome.map_or_else(|error| error.to_string(), |outcome| roots(&outcome.entries))
        })
    }
}

#[test]
fn an_ontology_classifies_an_entry_and_refuses_an_inconsistent_one() {
    let (_site, space) = site();
    space.set_ontology("c", turtle(&format!("{CUTTING} {BAD}"))).unwrap();
    write(
        &space,
        "c",
        &[":one a :Task ; :requiresSkill :cutting, :burning", ":two a :Task ; :requiresSkill :burning"],
    );
    let found = space.read("c", [class("CuttingTask").count(Count::All)], AT_ONCE).unwrap();
    assert_eq!((roots(&found), &found[0].inferred), (":one".into(), &triples(":one a :CuttingTask")));
    let itself = semantic("SELECT ?entry { ?entry <http://www.w3.org/2002/07/owl#sameAs> :two }");
    assert_eq!(roots(&space.read("c", [itself], AT_ONCE).unwrap()), ":two");

    let refusal = message(space.write(
        "c",
        [entry(":fine a :Task"), entry(":bad a :Task ; :requiresSkill :spraying")],
        AT_ONCE,
    ));
    assert_says(
        &refusal,
        &["entry 2 of 2 contradicts the ontology", "<:bad> rdf:type <:BadTask>", "owl:disjointWith"],
    );
    assert_eq!(all(&space, "c"), ":one :two");
}

#[test]
fn a_new_ontology_reclassifies_and_wakes_or_is_refused() {
    let (mut site, space) = site();
    write(&space, "c", &[":one :requiresSkill :cutting", ":two a :Task ; :requiresSkill :spraying"]);
    let mut waiters = [class("CuttingTask"), semantic("SELECT ?entry { ?entry a :CuttingTask }")]
        .map(|selector| wait_to(&space, Action::Read, selector));
    assert_says(
        &message(space.set_ontology("c", turtle(&format!("{CUTTING} {BAD}")))),
        &["the ontology contradicts entry", ":two"],
    );
    assert_says(&message(space.set_ontology("c", turtle(":a a owl:Nothing"))), &["contradicts itself"]);
    assert_eq!(waiters.each_mut().map(|waiter| site.served(waiter)), ["-", "-"]);
    space.set_ontology("c", turtle(CUTTING)).unwrap();
    assert_eq!(waiters.each_mut().map(|waiter| site.served(waiter)), [":one", ":one"]);
    site.crash();
    assert_eq!(site.hub.space().test("c", [class("CuttingTask")], AT_ONCE).unwrap(), 1);
}

#[test]
fn equal_entries_stay_distinct_and_each_is_matched_alone() {
    let (_site, space) = site();
    write(&space, "c", &["[] :p [ :v 1 ]", "[] :p [ :v 1 ]", ":a :p :b", ":b :v 1"]);
    let found =
        space.take("c", [semantic("SELECT ?entry { ?entry :p/:v 1 }").count(Count::All)], AT_ONCE).unwrap();
    assert!(found.len() == 2 && found[0].id != found[1].id && found[0].root != found[1].root);
    write(&space, "c", &[":x :p :y . :y :v 2"]);
    assert_eq!(
        roots(
            &space
                .read("c", [semantic("SELECT ?entry { ?entry :v ?v }").count(Count::All)], AT_ONCE)
                .unwrap()
        ),
        ":b"
    );
    assert_eq!(
        roots(
            &space
                .read("c", [semantic("SELECT ?entry { FILTER NOT EXISTS { ?entry :p [] } }")], AT_ONCE)
                .unwrap()
        ),
        ":b"
    );

    assert_says(
        &message(space.write("c", [entry(":a :p 1 . :b :p 2")], AT_ONCE)),
        &["root is not clear", "<:a> nor <:b>"],
    );
    let named =
        space.write("c", [entry("_:a :p _:b . _:b :q _:a").with_root("_:b").unwrap()], AT_ONCE).unwrap();
    assert_eq!(named[0].values(&ex("q")).count(), 1);
    for (text, cause) in [
        ("SELECT ?x { ?x :p ?y }", "must select ?entry"),
        ("ASK { ?entry :p ?y }", "is a SELECT"),
        ("SELECT ?entry { ?entry :p ?y } LIMIT 1", "give a count"),
        ("SELECT ?entry { ?entry :due ?t FILTER (?t < NOW()) }", "NOW()"),
        ("SELECT ?entry { GRAPH ?g { ?entry :p ?y } }", "?context and ?ontology"),
    ] {
        assert_says(&message(space.read("c", [semantic(text)], AT_ONCE)), &[cause]);
    }
}

#[test]
fn a_stored_selector_takes_a_context_from_another_container_and_follows_it() {
    let (site, space) = site();
    let text = format!(
        "{PREFIXES} SELECT ?entry {{ ?entry :weight ?w GRAPH ?context {{ ?agent :lifts ?most }} FILTER (?w <= ?most) }} ORDER BY DESC(?w)"
    );
    space.write("d", [entry(&format!("[] tt:select '''{text}'''")).with_key("heaviest")], AT_ONCE).unwrap();
    write(&space, "c", &[":light :weight 10", ":middle :weight 20", ":heavy :weight 30"]);
    let stored = Selector::stored("heaviest", Some("d".into()));
    assert_eq!(
        roots(&space.read("c", [stored.clone().with_context(triples(":me :lifts 25"))], AT_ONCE).unwrap()),
        ":middle"
    );

    let mut waiter = wait_to(&space, Action::Take, stored.with_context_from("d", [Selector::key("ann")]));
    assert_eq!(site.served(&mut waiter), "-");
    space.write("d", [entry(":ann :lifts 5").with_key("ann")], AT_ONCE).unwrap();
    assert_eq!(site.served(&mut waiter), "-");
    let grow = |space: &Space| {
        space
            .delete("d", [Selector::key("ann")], AT_ONCE)
            .and_then(|_| space.write("d", [entry(":ann :lifts 99").with_key("ann")], AT_ONCE))
    };
    space.transact(TransactionOptions::default(), grow).unwrap();
    assert_eq!(site.served(&mut waiter), ":heavy");
    assert_says(
        &message(space.read("c", [Selector::stored("none", None)], FOREVER)),
        &["no entry with the key \"none\""],
    );
}

#[test]
fn writers_wait_for_room_in_order_and_a_key_is_unique() {
    let (site, space) = site();
    space.create("c", ContainerSettings { max_size: Some(2), ..ContainerSettings::default() }).unwrap();
    space.write("c", [entry(":a :v 1").with_key("k"), entry(":b :v 1")], AT_ONCE).unwrap();
    assert_says(&message(space.write("c", [entry(":c :v 1")], AT_ONCE)), &["is full"]);
    assert_says(
        &message(space.write("c", [entry(":c :v 1").with_key("k")], FOREVER)),
        &["the key \"k\" already"],
    );
    assert_says(&message(space.write("c", vec![entry(":c :v 1"); 3], FOREVER)), &["holds up to 2"]);
    let start = |texts: &[&str]| {
        let entries = texts.iter().map(|text| entry(text)).collect();
        space.start(Operation { entries, ..Operation::new(Action::Write, "c", [], FOREVER) }).unwrap()
    };
    let mut writers = [start(&[":c :v 1", ":d :v 1"]), start(&[":e :v 1"])];
    let swap = |space: &Space| {
        space
            .take("c", [Selector::key("k")], AT_ONCE)
            .and_then(|_| space.write("c", [entry(":z :v 1").with_key("k")], AT_ONCE))
    };
    space.transact(TransactionOptions::default(), swap).unwrap();
    let mut after_take = || {
        space.take("c", [], AT_ONCE).unwrap();
        writers.each_mut().map(|writer| site.served(writer))
    };
    assert_eq!([after_take(), after_take(), after_take()], [["-", "-"], [":c :d", "-"], ["-", ":e"]]);
}

#[test]
fn a_taker_that_has_gone_takes_nothing_even_if_it_was_served() {
    let (mut site, space) = site();
    let [before, after, mut stays] = [(); 3].map(|()| wait_to(&space, Action::Take, Selector::any()));
    drop(before);
    write(&space, "c", &[":a :v 1"]);
    assert_eq!(site.served(&mut stays), "-");
    drop(after);
    assert_eq!(site.served(&mut stays), ":a");
    write(&space, "c", &[":b :v 1", ":c :v 1"]);
    drop(wait_to(&space, Action::Take, Selector::any()));
    site.hub.sync().unwrap();
    site.crash();
    assert_eq!(all(&site.hub.space(), "c"), ":b :c");
}

#[test]
fn a_container_in_memory_is_empty_after_a_restart_and_a_destroyed_one_ends_its_waiters() {
    let (mut site, space) = site();
    space.create("d", ContainerSettings { durable: false, max_size: Some(5) }).unwrap();
    write(&space, "d", &[":a :v 1"]);
    let mut waiter = wait_to(&space, Action::Take, Selector::any());
    let open = space.begin(TransactionOptions::default()).unwrap();
    ["c", "d"].iter().for_each(|name| write(&space.within(open), name, &[":b :v 1"]));
    space.destroy("c").unwrap();
    assert_eq!(site.served(&mut waiter), "there is no container c");
    assert_says(&message(space.commit(open)), &["has been destroyed"]);
    assert_eq!(
        (all(&space, "d"), site.hub.stream("urn:tripletide:container:d").unwrap().offset),
        (":a".into(), 0)
    );
    site.restart();
    let left = site.hub.space().containers().unwrap();
    assert_eq!((left.len(), left[0].entries, left[0].settings.max_size), (1, 0, Some(5)));
}

#[test]
fn notifications_and_the_stream_tell_of_what_has_been_committed() {
    let (mut site, space) = site();
    space.set_ontology("c", turtle(CUTTING)).unwrap();
    let subscription =
        entry("[] a tt:Subscription ; tt:class :CuttingTask ; tt:operation tt:Read, tt:Take ; tt:notify 'd'");
    space.write("c", [subscription.with_key("mine")], AT_ONCE).unwrap();
    assert_says(
        &message(space.write("c", [entry("[] a tt:Subscription ; tt:class :Task")], AT_ONCE)),
        &["tt:notify"],
    );
    let counts = "SELECT ?deed (COUNT(*) AS ?n) { ?operation a ?deed ; <urn:tripletide:entry> [ a :CuttingTask ] } GROUP BY ?deed";
    site.register(
        "deeds",
        Definition {
            stream: Some("urn:tripletide:container:c".into()),
            ..on_stream(counts, Some("RANGE 10s STEP 10s"))
        },
    );
    site.wait(1.0);
    write(&space, "c", &[":one :requiresSkill :cutting", ":two :requiresSkill :burning"]);
    site.crash();

    let space = site.hub.space();
    let failed = space.transact(TransactionOptions::default(), |space| {
        space.take("c", [class("CuttingTask")], AT_ONCE).and(Err::<(), _>(Error::Stopped))
    });
    assert!(failed.is_err() && all(&space, "d").is_empty());
    space.take("c", [class("CuttingTask")], AT_ONCE).unwrap();
    let taken = semantic(
        "SELECT ?entry { ?entry a <urn:tripletide:Take> ; <urn:tripletide:entry> :one . :one a :CuttingTask }",
    );
    assert_eq!(space.test("d", [Selector::label("mine"), taken], AT_ONCE).unwrap(), 1);
    space.delete("c", [Selector::key("mine")], AT_ONCE).unwrap();
    site.wait(11.0);
    assert_eq!(
        site.reports("deeds").last().unwrap(),
        "1000010: urn:tripletide:Take 1, urn:tripletide:Write 1"
    );
    write(&space, "c", &[":three :requiresSkill :cutting"]);
    assert_eq!((all(&space, "c"), space.describe("d").unwrap().entries), (":two :three".into(), 1));
    assert_says(&message(site.hub.delete_stream("urn:tripletide:container:c")), &["is that of container c"]);
}

#[test]
fn containers_and_entries_have_access_rules() {
    let grant = |names: &[&str]| Grant {
        containers: names.iter().copied().collect(),
        streams: tripletide::Names::all(),
        ..Grant::default()
    };
    let member =
        Rights { publish: grant(&["*"]), subscribe: grant(&["*"]), take: grant(&["*"]), ..Rights::default() };
    let users =
        |bob: &Rights| Some(BTreeMap::from([("ann".into(), member.clone()), ("bob".into(), bob.clone())]));
    let (site, _) = site();
    site.hub.set_users(users(&member)).unwrap();
    let [ann, bob] = ["ann", "bob"].map(|user| site.hub.as_user(user).space());
    write(&bob, "c", &[":spy a tt:Subscription ; tt:class :T ; tt:operation tt:Write ; tt:notify 'd'"]);
    let mut waiter = wait_to(&bob, Action::Take, class("T"));
    let secret = NewEntry { readers: Some(Vec::new()), ..entry(":secret a :T") };
    ann.write("c", [secret, NewEntry { takers: Some(Vec::new()), ..entry(":kept a :T") }], AT_ONCE).unwrap();
    assert_eq!(
        [all(&ann, "c"), all(&bob, "c"), site.served(&mut waiter)],
        [":spy :secret :kept", ":spy :kept", "-"]
    );
    let told = (
        bob.read("d", [Selector::any().count(Count::All)], AT_ONCE),
        site.hub.as_user("bob").events("urn:tripletide:container:c", None, ALL_TIME),
    );
    let told = format!("{:?} {:?}", told.0.unwrap(), told.1.unwrap().read_to_present().unwrap());
    assert!(told.contains("kept") && !told.contains("secret"), "{told}");
    let hers = ann.begin(TransactionOptions::default()).unwrap();
    assert_says(&message(bob.commit(hers)), &["is not open"]);

    site.hub.set_users(users(&Rights { subscribe: grant(&["d"]), ..Rights::default() })).unwrap();
    assert_eq!(site.served(&mut waiter), "the take right on container <c> is missing");
    for (refusal, cause) in [
        (message(bob.test("c", [], AT_ONCE)), "subscribe right on container <c>"),
        (
            message(bob.read("d", [semantic("SELECT ?entry {}").with_context_from("c", [])], AT_ONCE)),
            "subscribe right on container <c>",
        ),
        (message(bob.write("d", [entry(":a :v 1")], AT_ONCE)), "publish right"),
        (message(ann.set_ontology("c", turtle(CUTTING))), "manage right"),
        (
            message(site.hub.as_user("bob").events("urn:tripletide:container:c", None, ALL_TIME)),
            "is derived from",
        ),
    ] {
        assert_says(&refusal, &[cause]);
    }
    write(&ann, "c", &[":later a :T"]);
    assert_eq!(bob.test("d", [], AT_ONCE).unwrap(), 1);
}

#[test]
fn an_aspect_changes_refuses_and_sees_operations() {
    struct Stamping(Arc<Mutex<Vec<String>>>);
    impl Aspect for Stamping {
        fn before(&self, _: &Space, operation: &mut Operation) -> Result<(), Error> {
            operation.entries.iter_mut().for_each(|entry| entry.labels.push("stamped".into()));
            if operation.action == Action::Delete {
                Err(Error::Forbidden("nothing is deleted here".into()))
            } else {
                Ok(())
            }
        }

        fn after(&self, _: &Space, operation: &Operation, outcome: &mut Outcome) {
            self.0.lock().unwrap().push(format!("{:?} {}", operation.action, roots(&outcome.entries)));
        }
    }
    let ((_site, space), seen) = (site(), Arc::default());
    space.add_aspect(Stamping(Arc::clone(&seen))).unwrap();
    write(&space, "c", &[":a :v 1"]);
    assert_eq!(message(space.delete("c", [], AT_ONCE)), "nothing is deleted here");
    space.take("c", [Selector::label("stamped")], AT_ONCE).unwrap();
    assert_eq!(*seen.lock().unwrap(), ["Write :a", "Take :a"]);
}

#[test]
fn a_serde_type_is_an_entry_both_ways() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum State {
        Open,
        Due { day: u32 },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Job {
        #[serde(rename = "http://www.w3.org/2000/01/rdf-schema#label")]
        name: String,
        sizes: Vec<f64>,
        owner: Option<Iri>,
        states: Vec<State>,
        counts: BTreeMap<String, u64>,
        parts: Vec<Job>,
    }
    let leaf = || Job {
        name: "007".into(),
        sizes: Vec::new(),
        owner: None,
        states: vec![State::Open],
        counts: BTreeMap::new(),
        parts: Vec::new(),
    };
    let job = Job {
        sizes: vec![2.5, -1.0, 2.5],
        owner: Some("http://example.org/ann".into()),
        states: vec![State::Due { day: 3 }, State::Open],
        counts: [("all".into(), u64::MAX)].into(),
        parts: vec![leaf()],
        ..leaf()
    };
    let (mut site, space) = site();
    space
        .write(
            "c",
            [
                NewEntry::from_value(&format!("{EX}Job"), &job).unwrap(),
                entry(":loop :parts :loop ; :counts [] ; rdfs:label 'x'")
                    .with_root(&format!("{EX}loop"))
                    .unwrap(),
            ],
            AT_ONCE,
        )
        .unwrap();
    site.restart();
    let selector = semantic(
        "SELECT ?entry { ?entry a :Job ; :owner :ann ; :states/:Due/:day 3 ; :parts/rdfs:label '007' }",
    );
    assert_eq!(site.hub.space().take("c", [selector], AT_ONCE).unwrap()[0].to_value::<Job>().unwrap(), job);
    assert_says(&message(site.hub.space().take("c", [], AT_ONCE).unwrap()[0].to_value::<Job>()), &["cycle"]);
    assert_says(
        &message(NewEntry::from_value("urn:Grid", &BTreeMap::from([("rows", [[1]])]))),
        &["cannot hold sequences"],
    );
}
