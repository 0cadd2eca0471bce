//! The social graph, and the strength of one node's relationship with each other.

use foldhash::{HashMap, HashSet};
use tripletide::{Error, Row, Span, Term, Timestamp};

use super::flow::Network;
use crate::{ONE, millionths};

/// Finds what is stated of each pair, one fact to a row.
pub(super) const TIES: &str = "PREFIX tt: <urn:tripletide:>
    SELECT ?from ?to ?level ?count ?last {
      { ?from <http://xmlns.com/foaf/0.1/knows> ?to }
      UNION { ?tie tt:truster ?from ; tt:trustee ?to ; tt:level ?level }
      UNION { ?tie tt:truster ?from ; tt:trustee ?to ; tt:interactions ?count }
      UNION { ?tie tt:truster ?from ; tt:trustee ?to ; tt:lastInteraction ?last }
    }";

/// The number of interactions that counts for half of what any number can.
const HALFWAY: f64 = 5.0;
const TRUSTER: u32 = 0;

/// What is known of a direct relationship of the truster's.
#[derive(Default)]
struct Tie {
    level: f64,
    stated_count: f64,
    stated_last: Option<Timestamp>,
    /// The share of neighbours that the two have in common, once it has been asked for.
    mutual: Option<f64>,
}

pub(super) struct Society {
    nodes: HashMap<Term, u32>,
    weights: [f64; 4],
    half_life: Span,
    /// Each node's neighbours, in order.
    neighbours: Vec<Vec<u32>>,
    /// The pairs that have interacted on the stream.
    met: HashSet<(u32, u32)>,
    /// How often the truster has interacted with each there, and when last.
    history: HashMap<u32, (u64, Timestamp)>,
    ties: HashMap<u32, Tie>,
    network: Network,
}

impl Society {
    pub(super) fn new(truster: &Term, weights: [f64; 4], half_life: Span) -> Self {
        let (neighbours, met, history, ties) = Default::default();
        let (nodes, network) = ([(truster.clone(), TRUSTER)].into_iter().collect(), Network::new(1, &[]));
        Self { nodes, weights, half_life, neighbours, met, history, ties, network }
    }

    fn node(&mut self, term: &Term) -> u32 {
        let next = self.nodes.len() as u32;
        self.nodes.get(term).copied().unwrap_or_else(|| *self.nodes.entry(term.clone()).or_insert(next))
    }

    /// Brings some nodes into the cache. Lookups that follow one another closely wait for memory together.
    pub(super) fn warm<'a>(&self, terms: impl Iterator<Item = &'a Term>) {
        let terms: Vec<_> = terms.collect();
        std::hint::black_box(terms.iter().filter(|term| self.nodes.contains_key(term)).count());
    }

    /// Whether the truster has any relationship.
    pub(super) fn is_connected(&self) -> bool {
        !self.ties.is_empty()
    }

    /// Replaces all that is stated with some rows of [`TIES`]. Of several values for one pair, the greatest counts.
    pub(super) fn restate<'a>(&mut self, rows: impl Iterator<Item = &'a Row>) -> Result<(), Error> {
        let (mut links, mut declared) = (Vec::from_iter(self.met.iter().copied()), Vec::new());
        self.ties = self.history.keys().map(|other| (*other, Tie::default())).collect();
        for row in rows.filter(|row| row[0] != row[1]) {
            let bad = |what: &str, value: &Term| {
                Error::Invalid(format!("the tie of {} to {} has {value} for {what}", row[0], row[1]))
            };
            let number = |value: &Term, most: f64, what: &str| match value
                .as_numeric()
                .map(|number| number.to_f64())
            {
                Some(number) if (0.0..=most).contains(&number) => Ok(number),
                _ if value.is_bound() => Err(bad(what, value)),
                _ => Ok(0.0),
            };
            let level = number(&row[2], 1.0, "its level, which is a number from 0 to 1")?;
            let count = number(&row[3], f64::MAX, "its number of interactions")?;
            let last = row[4].is_bound().then(|| Timestamp::of(&row[4])).transpose();
            let last = last.map_err(|_| bad("the time of its last interaction", &row[4]))?;
            let (from, to) = *links.push_mut((self.node(&row[0]), self.node(&row[1])));
            declared.extend((level > 0.0).then(|| (from, to, millionths(level) as i32)));
            if from == TRUSTER {
                let tie = self.ties.entry(to).or_default();
                (tie.level, tie.stated_count) = (tie.level.max(level), tie.stated_count.max(count));
                tie.stated_last = tie.stated_last.max(last);
            }
        }
        links.sort_unstable();
        links.dedup();
        self.neighbours = vec![Vec::new(); self.nodes.len()];
        for run in links.chunk_by(|one, other| one.0 == other.0) {
            self.neighbours[run[0].0 as usize] = run.iter().map(|(_, to)| *to).collect();
        }
        self.network = Network::new(self.nodes.len(), &declared);
        Ok(())
    }

    pub(super) fn interact(&mut self, from: &Term, to: &Term, time: Timestamp) {
        if from == to {
            return;
        }
        let (from, to) = (self.node(from), self.node(to));
        self.neighbours.resize_with(self.nodes.len(), Vec::new);
        self.met.insert((from, to));
        if let Err(place) = self.neighbours[from as usize].binary_search(&to) {
            self.neighbours[from as usize].insert(place, to);
            match from {
                TRUSTER => self.ties.values_mut().for_each(|tie| tie.mutual = None),
                _ => self.ties.get_mut(&from).into_iter().for_each(|tie| tie.mutual = None),
            }
        }
        if from == TRUSTER {
            self.ties.entry(to).or_default();
            let (count, last) = self.history.entry(to).or_insert((0, time));
            (*count, *last) = (*count + 1, time.max(*last));
        }
    }

    /// In millionths.
    pub(super) fn trust(&mut self, source: &Term, now: Timestamp) -> i64 {
        let source = match self.nodes.get(source).copied() {
            Some(TRUSTER) => return ONE,
            Some(source) => source,
            None => return 0,
        };
        let Some(tie) = self.ties.get_mut(&source) else { return self.network.flow_to(source).into() };
        let history = self.history.get(&source);
        let age = |last: Timestamp| (now - last).micros().max(0) as f64 / self.half_life.micros() as f64;
        let recency =
            tie.stated_last.max(history.map(|(_, last)| *last)).map_or(0.0, |last| (-age(last)).exp2());
        let count = tie.stated_count + history.map_or(0.0, |(count, _)| *count as f64);
        let mutual = *tie.mutual.get_or_insert_with(|| mutual_share(&self.neighbours, source));
        let parts = [recency, count / (count + HALFWAY), tie.level, mutual];
        millionths(parts.iter().zip(self.weights).map(|(part, weight)| part * weight).sum())
    }
}

/// The Jaccard index of the neighbours of the truster and of another, leaving out those two.
fn mutual_share(neighbours: &[Vec<u32>], other: u32) -> f64 {
    let mut both = [&neighbours[TRUSTER as usize], &neighbours[other as usize]];
    let each_other = 1 + usize::from(both[1].first() == Some(&TRUSTER));
    both.sort_by_key(|some| some.len());
    let common = both[0].iter().filter(|node| both[1].binary_search(node).is_ok()).count();
    common as f64 / (both[0].len() + both[1].len() - each_other - common).max(1) as f64
}
