//! Random interleavings of operations on a container, against a model that scans a list.

use std::collections::BTreeMap;
use std::time::Duration;

use tripletide::space::{
    Action, ContainerSettings, Count, Isolation, NewEntry, Operation, Pending, Selector, TransactionId,
    TransactionOptions,
};

use super::{Random, for_each_seed};
use crate::hub::Site;
use crate::hub::space::{entry, semantic};
use crate::support::triples;

const MAX_SIZE: usize = 7;
/// Times are milliseconds, and no two deadlines are the same.
const NEVER: u64 = u64::MAX;

#[derive(Clone, Copy, Debug)]
enum Pick {
    Any,
    Fifo,
    Lifo,
    Label(usize),
    Key(usize),
    /// Those whose value is above a constant.
    Above(usize),
    /// Those whose value is at most the context's, greatest first.
    Greatest(usize),
}

#[derive(Clone, Default)]
struct Held {
    number: usize,
    value: usize,
    label: usize,
    key: Option<usize>,
    expires: u64,
    written_by: Option<usize>,
    taken_by: Option<usize>,
    read_by: Vec<usize>,
}

#[derive(Clone, Debug)]
struct Request {
    action: Action,
    chain: Vec<(Pick, Count)>,
    transaction: Option<usize>,
    deadline: u64,
}

#[derive(Default)]
struct Model {
    now: u64,
    entries: Vec<Held>,
    /// Each open one's deadline, and whether it has repeatable reads.
    transactions: BTreeMap<usize, (u64, bool)>,
    waiters: BTreeMap<usize, Request>,
    /// For each request, the numbers of its entries; `None` for an error.
    answers: BTreeMap<usize, Option<Vec<usize>>>,
}

impl Model {
    fn attempt(&mut self, Request { action, chain, transaction, .. }: &Request) -> Option<Vec<usize>> {
        let (removes, is_own) =
            (matches!(action, Action::Take | Action::Delete), |other: &usize| Some(*other) == *transaction);
        let repeats = transaction.map(|open| self.transactions[&open].1);
        let mut chosen: Vec<_> = self
            .entries
            .iter()
            .filter(|held| {
                held.written_by.iter().all(is_own)
                    && held.taken_by.iter().all(|taker| !removes && repeats == Some(false) && !is_own(taker))
                    && (!removes || held.read_by.iter().all(is_own))
                    && (held.expires > self.now || held.read_by.iter().any(is_own))
            })
            .collect();
        for (pick, count) in chain {
            match *pick {
                Pick::Any => {}
                Pick::Fifo => chosen.sort_by_key(|held| held.number),
                Pick::Lifo => chosen.sort_by_key(|held| usize::MAX - held.number),
                Pick::Label(label) => chosen.retain(|held| held.label == label),
                Pick::Key(key) => chosen.retain(|held| held.key == Some(key)),
                Pick::Above(least) => chosen.retain(|held| held.value > least),
                Pick::Greatest(most) => {
                    chosen.retain(|held| held.value <= most);
                    chosen.sort_by_key(|held| most - held.value);
                }
            }
            if let Count::Exactly(most) | Count::AtMost(most) = count {
                chosen.truncate(*most);
            }
            if chosen.len() < if let Count::Exactly(least) = count { *least } else { 1 } {
                return None;
            }
        }
        let numbers: Vec<_> = chosen.iter().map(|held| held.number).collect();
        for held in self.entries.iter_mut().filter(|held| numbers.contains(&held.number)) {
            held.taken_by = if removes { *transaction } else { held.taken_by };
            held.read_by.extend(transaction.filter(|_| *action == Action::Read && repeats == Some(true)));
        }
        self.entries.retain(|held| !(removes && transaction.is_none() && numbers.contains(&held.number)));
        Some(numbers)
    }

    fn write(&mut self, held: Held) -> Option<Vec<usize>> {
        let others =
            self.entries.iter().filter(|other| other.taken_by.is_none() || other.taken_by != held.written_by);
        let fits = others.clone().count() < MAX_SIZE
            && others.clone().all(|other| other.key.is_none() || other.key != held.key);
        fits.then(|| vec![self.entries.push_mut(held).number])
    }

    fn end(&mut self, transaction: usize, commits: bool) {
        self.transactions.remove(&transaction);
        let ended = self.waiters.extract_if(.., |_, request| request.transaction == Some(transaction));
        self.answers.extend(ended.map(|(number, _)| (number, None)));
        self.entries
            .retain(|held| Some(transaction) != if commits { held.taken_by } else { held.written_by });
        for held in &mut self.entries {
            held.read_by.retain(|reader| *reader != transaction);
            [&mut held.written_by, &mut held.taken_by]
                .into_iter()
                .for_each(|holder| _ = holder.take_if(|holder| *holder == transaction));
        }
    }

    /// Does what is due, and serves waiters until none can be.
    fn settle(&mut self) {
        while let Some(due) = self.transactions.iter().find(|(_, (deadline, _))| *deadline <= self.now) {
            self.end(*due.0, false);
        }
        loop {
            let before = self.waiters.len();
            for (number, request) in self.waiters.clone() {
                if let Some(numbers) =
                    self.attempt(&request).or((request.deadline <= self.now).then(Vec::new))
                {
                    self.waiters.remove(&number);
                    self.answers.insert(
                        number,
                        Some(if matches!(request.action, Action::Read | Action::Take) {
                            numbers
                        } else {
                            vec![0; numbers.len()]
                        }),
                    );
                }
            }
            if self.waiters.len() == before {
                break;
            }
        }
        self.entries.retain(|held| {
            held.expires > self.now || held.written_by.or(held.taken_by).is_some() || !held.read_by.is_empty()
        });
    }

    fn next_deadline(&self) -> Option<u64> {
        let (waits, leases) = (
            self.waiters.values().map(|request| request.deadline),
            self.entries.iter().map(|held| held.expires),
        );
        self.transactions
            .values()
            .map(|(deadline, _)| *deadline)
            .chain(waits)
            .chain(leases)
            .filter(|due| (self.now + 1..NEVER).contains(due))
            .min()
    }
}

fn selector((pick, count): &(Pick, Count)) -> Selector {
    match pick {
        Pick::Any => Selector::any(),
        Pick::Fifo => Selector::fifo(),
        Pick::Lifo => Selector::lifo(),
        Pick::Label(label) => Selector::label(label.to_string()),
        Pick::Key(key) => Selector::key(key.to_string()),
        Pick::Above(least) => semantic(&format!("SELECT ?entry {{ ?entry :value ?v FILTER (?v > {least}) }}")),
        Pick::Greatest(most) => {
            let text = "SELECT ?entry { ?entry :value ?v GRAPH ?context { [] :most ?m } FILTER (?v <= ?m) } ORDER BY DESC(?v)";
            semantic(text).with_context(triples(&format!("[] :most {most}")))
        }
    }
    .count(*count)
}

fn any_step(random: &mut Random) -> (Pick, Count) {
    let (few, value) = (random.below(2), random.below(5));
    let pick = random.pick(&[
        Pick::Any,
        Pick::Fifo,
        Pick::Lifo,
        Pick::Label(few),
        Pick::Key(few),
        Pick::Above(value),
        Pick::Above(value),
        Pick::Greatest(value),
        Pick::Greatest(value),
    ]);
    (
        pick,
        random.pick(&[
            Count::Exactly(1),
            Count::Exactly(1),
            Count::Exactly(2),
            Count::AtMost(2),
            Count::All,
            Count::All,
        ]),
    )
}

#[test]
fn histories_agree_with_a_sequential_model() {
    for_each_seed(60, |seed, random| {
        let (mut site, mut model) = (Site::with(|_| {}), Model::default());
        site.hub
            .space()
            .create("c", ContainerSettings { max_size: Some(MAX_SIZE as u64), durable: true })
            .unwrap();
        let (mut pending, mut ids, mut answers) =
            (BTreeMap::<usize, Pending>::new(), BTreeMap::<usize, TransactionId>::new(), BTreeMap::new());
        for number in 1..80 {
            let open: Vec<_> = model.transactions.keys().copied().collect();
            let transaction = (!open.is_empty() && random.one_in(2)).then(|| random.pick(&open));
            let space =
                transaction.into_iter().fold(site.hub.space(), |space, open| space.within(ids[&open]));
            let later = (model.now / 1000 + 1 + random.below(4) as u64) * 1000 + number as u64;
            let from_now = |deadline: u64| {
                if deadline == NEVER { Duration::MAX } else { Duration::from_millis(deadline - model.now) }
            };
            match (random.below(40), transaction) {
                (0..13, _) => {
                    let (value, label, key, expires) = (
                        random.below(5),
                        random.below(2),
                        random.one_in(4).then(|| random.below(2)),
                        random.pick(&[later, NEVER, NEVER]),
                    );
                    let new =
                        entry(&format!("[] :number {number} ; :value {value}")).with_label(label.to_string());
                    let entries = vec![NewEntry {
                        key: key.map(|key| key.to_string()),
                        lease: Some(from_now(expires)),
                        ..new
                    }];
                    pending.insert(
                        number,
                        space
                            .start(Operation {
                                entries,
                                ..Operation::new(Action::Write, "c", [], Duration::ZERO)
                            })
                            .unwrap(),
                    );
                    let written = model.write(Held {
                        number,
                        value,
                        label,
                        key,
                        expires,
                        written_by: transaction,
                        ..Held::default()
                    });
                    model.answers.insert(number, written);
                }
                (13..27, _) => {
                    let action = random.pick(&[
                        Action::Take,
                        Action::Take,
                        Action::Take,
                        Action::Read,
                        Action::Read,
                        Action::Delete,
                        Action::Test,
                    ]);
                    let request = Request {
                        action,
                        chain: random.some(1, 3, any_step),
                        transaction,
                        deadline: random.pick(&[model.now, later, NEVER]),
                    };
                    pending.insert(
                        number,
                        space
                            .start(Operation::new(
                                action,
                                "c",
                                request.chain.iter().map(selector),
                                from_now(request.deadline),
                            ))
                            .unwrap(),
                    );
                    model.waiters.insert(number, request);
                }
                (27..30, _) => {
                    let (repeats, deadline) = (random.one_in(2), random.pick(&[later, NEVER]));
                    let isolation =
                        if repeats { Isolation::RepeatableRead } else { Isolation::ReadCommitted };
                    ids.insert(
                        number,
                        space.begin(TransactionOptions { timeout: from_now(deadline), isolation }).unwrap(),
                    );
                    model.transactions.insert(number, (deadline, repeats));
                }
                (30..35, Some(open)) => {
                    let commits = random.one_in(2);
                    if commits { space.commit(ids[&open]) } else { space.roll_back(ids[&open]) }.unwrap();
                    model.end(open, commits);
                }
                (35, _) if !pending.is_empty() => {
                    let gone = random.pick(&pending.keys().copied().collect::<Vec<_>>());
                    drop((pending.remove(&gone), model.waiters.remove(&gone)));
                }
                (36, _) if random.one_in(2) => {
                    site.crash();
                    pending.clear();
                    model.waiters.clear();
                    open.into_iter().for_each(|open| model.end(open, false));
                }
                _ => {
                    let due = model.next_deadline().unwrap_or(model.now);
                    site.advance(from_now(due));
                    model.now = due;
                }
            }
            model.settle();
            site.hub.sync().unwrap();
            pending.retain(|number, pending| {
                let Some(result) = pending.poll() else { return true };
                let numbers = result.ok().map(|outcome| match &outcome.entries[..] {
                    [] => vec![0; outcome.count],
                    entries => {
                        entries.iter().map(|entry| entry.triples[0][2].lexical().parse().unwrap()).collect()
                    }
                });
                answers.insert(*number, numbers).is_some()
            });
            assert_eq!(answers, model.answers, "seed {seed}, step {number}, waiting: {:?}", model.waiters);
            site.hub.sync().unwrap();
            assert_eq!(
                site.hub.space().describe("c").unwrap().entries,
                model.entries.len() as u64,
                "seed {seed}, step {number}"
            );
        }
        true
    });
}
