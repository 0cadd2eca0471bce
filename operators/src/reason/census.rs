//! Knows which rules cannot match yet, because they need a predicate, a class or a value that nothing has.
//!
//! A large ontology may have a thousand restrictions on one property, and instances of a few of their
//! classes. Each triple of that property would otherwise try them all.

use tripletide_model::Graph;
use tripletide_queries::rules::Rule;

use super::compiled::{Reader, Stratum};
use crate::frame::UNBOUND;

/// For each rule, a bit for each atom that has a constant predicate, and no match so far.
pub(super) struct Census(Vec<u64>);

impl Census {
    /// `given` has all the facts that the rules can match.
    pub(super) fn new(stratum: &Stratum, given: &Graph) -> Self {
        let missing = |rule: &Rule| {
            let atoms = rule.body.atoms.iter().enumerate();
            atoms.fold(0, |bits, (number, atom)| bits | u64::from(atom[1].constant().is_some()) << number)
        };
        let mut census = Self(stratum.rules().map(missing).collect());
        for (predicate, relation) in given.relations() {
            let mut objects = foldhash::HashSet::from_iter([&UNBOUND]);
            if stratum.readers.names_objects_of(predicate) {
                objects.extend(relation.pairs().map(|[_, object]| object));
            }
            for reader in objects.into_iter().flat_map(|object| stratum.readers.matching(predicate, object)) {
                census.count(reader);
            }
        }
        census
    }

    /// Notes a match of a rule's atom, and says whether the rule can now match.
    #[inline]
    pub(super) fn count(&mut self, reader: &Reader) -> bool {
        let missing = &mut self.0[reader.rule as usize];
        *missing &= !(1 << reader.atom);
        *missing == 0
    }
}
