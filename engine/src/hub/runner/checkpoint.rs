//! Checkpoints as they are stored: that of a query alone, and that of a cohort. A change to these types is a
//! new version of the stored format.

use serde::{Deserialize, Serialize};
use tripletide_model::Timestamp;
use tripletide_model::parcel::{Parcel, pack};
use tripletide_operators::Seeds;
use tripletide_queries::Query;

use super::Places;
use crate::Error;
use crate::clock::{Clock, ClockOutline};
use crate::cohort::{MemberId, MemberOutline, Snapshot};
use crate::hub::store::checkpoints::{CheckpointId, CohortId};
use crate::hub::store::queries::QueryId;
use crate::hub::store::unpack;

pub(crate) struct Checkpoint {
    pub places: Places,
    /// Whether it has ever read all of the log.
    pub is_live: bool,
    pub snapshot: Snapshot,
    /// That of the last report of each of the snapshot's members.
    pub seqs: Vec<u64>,
    pub seeds: Seeds,
}

#[derive(Serialize, Deserialize)]
struct Own {
    places: Places,
    seq: u64,
    is_live: bool,
    clock: ClockOutline,
    /// The time of the latest close; `None` if the result of that is `previous`.
    closed: Option<Timestamp>,
    reported: Option<(Timestamp, u64)>,
    previous: Vec<i64>,
    seeds: Vec<(u128, u128)>,
    latest_tick: Option<(i64, i64)>,
}

#[derive(Serialize, Deserialize)]
struct Shared {
    places: Places,
    is_live: bool,
    clock: ClockOutline,
    closed: Option<Timestamp>,
    members: Vec<(MemberId, MemberOutline)>,
    seqs: Vec<u64>,
}

impl Checkpoint {
    /// That of a query on streams that has read nothing yet.
    pub(crate) fn first(id: QueryId, query: &Query, places: Places, is_live: bool) -> Self {
        let (clock, member) = (
            Clock::new(query, true).outline(&mut Vec::new()),
            MemberOutline { reported: None, previous: Some(Vec::new()) },
        );
        let snapshot = Snapshot {
            clock,
            events: Vec::new(),
            closed: None,
            members: vec![(id.0, member)],
            rows: Vec::new(),
        };
        Self { places, is_live, snapshot, seqs: vec![0], seeds: Seeds::default() }
    }

    pub(crate) fn is_first(&self) -> bool {
        self.snapshot.clock.extent.is_none() && !self.places.is_empty() && self.seqs == [0]
    }

    pub(crate) fn pack(self, cohort: CohortId) -> Result<(CheckpointId, Vec<u8>), Error> {
        let Self {
            places,
            is_live,
            snapshot: Snapshot { clock, events, closed, members, rows },
            seqs,
            seeds,
        } = self;
        let [(id, MemberOutline { reported, previous })] = match <[_; 1]>::try_from(members) {
            Ok(only) => only,
            Err(members) => {
                let header = Shared { places, is_live, clock, closed, members, seqs };
                return Ok((CheckpointId::Shared(cohort), pack(&header, &events, &rows)?));
            }
        };
        let header = Own {
            places,
            seq: seqs[0],
            is_live,
            clock,
            closed: closed.filter(|_| previous.is_none()),
            reported,
            previous: previous.unwrap_or_default(),
            seeds: seeds.live.into_iter().chain(seeds.inherited).collect(),
            latest_tick: seeds.latest,
        };
        Ok((CheckpointId::Own(QueryId(id)), pack(&header, &events, &rows)?))
    }

    pub(crate) fn unpack(id: CheckpointId, body: &[u8]) -> Result<Self, Error> {
        let CheckpointId::Own(id) = id else {
            let Parcel { header: Shared { places, is_live, clock, closed, members, seqs }, events, rows } =
                unpack(body)?;
            let snapshot = Snapshot { clock, events, closed, members, rows };
            return Ok(Self { places, is_live, snapshot, seqs, seeds: Seeds::default() });
        };
        let Parcel::<Own> { header, events, rows } = unpack(body)?;
        let Own { places, seq, is_live, clock, closed, reported, previous, seeds, latest_tick } = header;
        let member = MemberOutline { reported, previous: closed.is_none().then_some(previous) };
        // The dataflow that is restored makes the latest tick again.
        let latest = latest_tick.map(|(time, repeats)| (time, repeats - i64::from(closed.is_some())));
        let seeds = Seeds { inherited: seeds.into_iter().collect(), latest, ..Seeds::default() };
        let snapshot = Snapshot { clock, events, closed, members: vec![(id.0, member)], rows };
        Ok(Self { places, is_live, snapshot, seqs: vec![seq], seeds })
    }
}
