//! The rules that only ask for one subject to have several classes, or other constants of one predicate.
//!
//! A class may be in a thousand intersections, while each of its instances has a few dozen classes. So the
//! rules that a class starts are filed under their rarest other class, and found through those of the subject.

use foldhash::HashMap;
use smallvec::SmallVec;
use tripletide_model::{Neighbours, Term};
use tripletide_queries::plan::Atom;
use tripletide_queries::rules::Rule;

use super::compiled::Reader;

/// The atoms that one class matches, by another class of their rule.
#[derive(Default)]
pub(super) struct Partners(HashMap<Term, SmallVec<Reader, 2>>);

pub(super) fn is_intersection(Rule { body, negations, .. }: &Rule) -> bool {
    let [first, _, ..] = &body.atoms[..] else { return false };
    let is_alike = |atom: &Atom| atom[..2] == first[..2] && atom[2].constant().is_some();
    first[1].constant().is_some() && negations.is_empty() && body.atoms.iter().all(is_alike)
}

/// Files the atoms of some intersections, which are given with their positions.
pub(super) fn file<'a>(rules: &[(u32, &'a Rule)]) -> impl Iterator<Item = (&'a Atom, Partners)> + use<'a> {
    let mut uses = HashMap::<_, usize>::default();
    for atom in rules.iter().flat_map(|(_, rule)| rule.atoms()) {
        *uses.entry(&atom[2]).or_default() += 1;
    }
    let mut filed = HashMap::<_, Partners>::default();
    for (position, rule) in rules {
        for (atom, reader) in Reader::all_of(*position, rule) {
            let others = rule.atoms().filter(|other| !std::ptr::eq(*other, atom));
            if let Some(rarest) =
                others.min_by_key(|other| uses[&other[2]]).and_then(|other| other[2].constant())
            {
                filed.entry(atom).or_default().0.entry(rarest.clone()).or_default().push(reader);
            }
        }
    }
    filed.into_iter()
}

impl Partners {
    pub(super) fn all(&self) -> impl Iterator<Item = &Reader> {
        self.0.values().flatten()
    }

    /// Visits those whose partner is among some classes, going through whichever are fewer.
    #[inline]
    pub(super) fn among(&self, classes: &Neighbours, visit: impl FnMut(&Reader)) {
        if self.0.len() < classes.len() {
            let present = self.0.iter().filter(|(partner, _)| classes.get(partner).is_some());
            present.flat_map(|(_, readers)| readers).for_each(visit);
        } else {
            classes.iter().filter_map(|(class, _)| self.0.get(class)).flatten().for_each(visit);
        }
    }
}
