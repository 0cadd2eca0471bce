//! Knows which rules cannot match yet, because they need a class or a value that nothing has.
//!
//! A large ontology may have a thousand intersections with one class, and instances of a few. Each
//! instance of that class would otherwise try them all.

use tripletide_model::Term;
use tripletide_queries::plan::Atom;

use super::compiled::{Compiled, Stratum};

/// For each rule, a bit for each atom that has a constant predicate and object, and no match so far.
pub(super) struct Census(Vec<u64>);

impl Census {
    /// `given` has all the facts that the rules can match, as the subjects and objects of each predicate.
    pub(super) fn new(stratum: &Stratum, given: &[(Term, Vec<[Term; 2]>)]) -> Self {
        let is_counted = |atom: &Atom| atom[1].constant().is_some() && atom[2].constant().is_some();
        let missing = |compiled: &Compiled| {
            let atoms = compiled.rule.body.atoms.iter().enumerate();
            atoms.fold(0, |bits, (number, atom)| bits | u64::from(is_counted(atom)) << number)
        };
        let mut census = Self(stratum.rules.iter().map(missing).collect());
        for (predicate, pairs) in
            given.iter().filter(|(predicate, _)| stratum.readers.names_objects_of(predicate))
        {
            let objects: foldhash::HashSet<_> = pairs.iter().map(|[_, object]| object).collect();
            for (rule, atom) in
                objects.into_iter().flat_map(|object| stratum.readers.matching(predicate, object))
            {
                census.count(*rule, *atom);
            }
        }
        census
    }

    /// Notes a match of a rule's atom, and says whether the rule can now match.
    #[inline]
    pub(super) fn count(&mut self, rule: u32, atom: u32) -> bool {
        let missing = &mut self.0[rule as usize];
        *missing &= !(1 << atom);
        *missing == 0
    }
}
