//! Numbers batches and markers so that Kafka takes at most one of all the attempts at an offset.
//!
//! For a batch, the sequence does that. A marker has none, but Kafka refuses one whose producer epoch or coordinator
//! epoch is below the last that it took. So each marker has a slot of coordinator epochs, and a later attempt at it
//! has a higher producer epoch and a lower coordinator epoch than all before. Whichever lands first shuts the others
//! out, in any order of arrival.

/// The coordinator epochs of one slot, and so the attempts at one marker that exclude each other.
const SLOT_WIDTH: i32 = 4;
pub const MAX_MARKERS: i64 = 1000;

/// What Kafka's partition has taken from the producer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Landed {
    pub producer_epoch: i16,
    pub next_sequence: i32,
    coordinator_epoch: i32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Markers {
    pub producer_epoch: i16,
    /// One for each marker.
    pub coordinator_epochs: Vec<i32>,
    /// False once the epochs have run out. An earlier attempt that arrives just before these could then land too.
    pub are_exclusive: bool,
}

impl Landed {
    /// From Kafka's description of the producer.
    pub fn new(producer_epoch: i16, last_sequence: i32, coordinator_epoch: i32) -> Self {
        Self {
            producer_epoch,
            next_sequence: last_sequence.max(-1).wrapping_add(1) & i32::MAX,
            coordinator_epoch,
        }
    }

    pub fn note_batch(&mut self, record_count: i32) {
        self.next_sequence = self.next_sequence.wrapping_add(record_count) & i32::MAX;
    }

    /// Some of the `wanted` markers. `claim` is a producer epoch of the caller's alone, under which no request is
    /// unanswered. Its first marker goes by itself, as only that one's success shuts the earlier claims out.
    pub fn markers(&self, claim: i16, wanted: i64) -> Markers {
        let width = i64::from(SLOT_WIDTH);
        let slot = (i64::from(self.coordinator_epoch.max(0)) + width - 1) / width;
        let attempt = (i64::from(claim) - i64::from(self.producer_epoch)).max(0);
        let count = if attempt > 0 { 1 } else { wanted.clamp(1, MAX_MARKERS) };
        let epoch = |ahead: i64| i32::try_from((slot + ahead) * width - attempt.min(width - 1)).ok();
        Markers {
            producer_epoch: claim,
            coordinator_epochs: (1..=count).map(|ahead| epoch(ahead).unwrap_or(i32::MAX)).collect(),
            are_exclusive: attempt < width && claim < i16::MAX && epoch(count + 1).is_some(),
        }
    }

    pub fn note_markers(&mut self, markers: &Markers) {
        if markers.producer_epoch != self.producer_epoch {
            (self.producer_epoch, self.next_sequence) = (markers.producer_epoch, 0);
        }
        self.coordinator_epoch = markers.coordinator_epochs.last().copied().unwrap_or(self.coordinator_epoch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the markers land, by Kafka's two checks.
    fn land(landed: &mut Landed, markers: &Markers) -> usize {
        let takes = |epoch: &&i32| {
            let is_taken =
                markers.producer_epoch >= landed.producer_epoch && **epoch >= landed.coordinator_epoch;
            if is_taken {
                landed.note_markers(&Markers { coordinator_epochs: vec![**epoch], ..markers.clone() });
            }
            is_taken
        };
        markers.coordinator_epochs.iter().filter(takes).count()
    }

    #[test]
    fn of_four_attempts_at_a_marker_one_lands_in_any_order() {
        for start in [Landed::default(), Landed::new(7, 41, 21), Landed::new(7, -1, 24)] {
            let attempts: Vec<_> =
                (0..4).map(|later| start.markers(start.producer_epoch + later, 1)).collect();
            assert!(attempts.iter().all(|attempt| attempt.are_exclusive));
            for (first, winner) in attempts.iter().enumerate() {
                let mut landed = start;
                assert_eq!(land(&mut landed, winner), 1);
                let others = attempts.iter().enumerate().filter(|(position, _)| *position != first);
                assert_eq!(others.map(|(_, late)| land(&mut landed, late)).sum::<usize>(), 0);
            }
        }
    }

    #[test]
    fn a_run_of_markers_that_is_overtaken_anywhere_fills_no_offset_twice() {
        let start = Landed::new(3, 9, 8);
        let run = start.markers(3, 5).coordinator_epochs;
        let part = |epochs: &[i32]| Markers { coordinator_epochs: epochs.to_vec(), ..start.markers(3, 1) };
        for seen in 0..5 {
            for arrived in seen..=5 {
                let mut landed = start;
                let mut count = land(&mut landed, &part(&run[..seen]));
                let retry = landed.markers(4, 5 - seen as i64);
                count += land(&mut landed, &part(&run[seen..arrived]));
                count += land(&mut landed, &retry) + land(&mut landed, &part(&run[arrived..]));
                assert_eq!(count, if arrived == seen { seen + 1 } else { 5 }, "{seen} {arrived}");
            }
        }
    }

    #[test]
    fn a_new_epoch_begins_the_sequence_anew_and_sequences_wrap() {
        let mut landed = Landed::new(0, i32::MAX - 1, -1);
        landed.note_batch(3);
        assert_eq!(landed.next_sequence, 2);
        landed.note_markers(&landed.markers(0, 2));
        assert_eq!(landed.next_sequence, 2);
        landed.note_markers(&landed.markers(1, 2));
        assert_eq!((landed.producer_epoch, landed.next_sequence), (1, 0));
        assert_eq!(Landed::new(0, i32::MAX, -1).next_sequence, 0);
    }

    #[test]
    fn markers_still_land_when_the_epochs_run_out() {
        for (mut landed, claim) in [(Landed::new(0, 0, 8), 9), (Landed::new(2, 0, i32::MAX - 2), 3)] {
            let markers = landed.markers(claim, 1);
            assert!(!markers.are_exclusive);
            assert_eq!(land(&mut landed, &markers), 1);
            let more = landed.markers(claim, 3);
            assert_eq!(land(&mut landed, &more), 3);
        }
    }
}
