//! Idempotence: whether a producer's batch is its next one, a repeat, or out of order.

use std::collections::BTreeMap;

use odraz_log::{ProducerBatch, ProducerState};
use odraz_records::BatchHeader;
use odraz_wire::{ApiError, ErrorCode};

/// The earlier copy of the batch if it is a repeat, or `None` if it is to be appended.
///
/// A producer that the partition does not know may start at any sequence: its state may have expired, or it may
/// have been writing to the source until a moment ago.
pub fn check_sequence(
    known: Option<&ProducerState>,
    batch: &BatchHeader,
) -> Result<Option<ProducerBatch>, ApiError> {
    let Some(known) = known else { return Ok(None) };
    if batch.producer_epoch < known.epoch {
        return Err(ErrorCode::INVALID_PRODUCER_EPOCH.because(format!(
            "producer {} is at epoch {}, not {}",
            batch.producer_id, known.epoch, batch.producer_epoch
        )));
    }
    let earlier = if batch.producer_epoch == known.epoch { &known.batches[..] } else { &[] };
    let sequences = (batch.base_sequence, batch.last_sequence());
    if let Some(repeated) =
        earlier.iter().find(|earlier| (earlier.first_sequence, earlier.last_sequence) == sequences)
    {
        return Ok(Some(*repeated));
    }
    let expected = earlier.last().and_then(|last| last.last_sequence.checked_add(1)).unwrap_or(0);
    if batch.base_sequence != expected {
        return Err(out_of_order(batch, expected));
    }
    if known.transaction_first_offset.is_some() && !batch.is_transactional() {
        return Err(
            ErrorCode::INVALID_TXN_STATE.because("the producer has an open transaction on this partition")
        );
    }
    Ok(None)
}

fn out_of_order(batch: &BatchHeader, expected: i32) -> ApiError {
    let (id, sequence) = (batch.producer_id, batch.base_sequence);
    ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
        .because(format!("producer {id} sent sequence {sequence}, and {expected} is next"))
}

/// The first batch of each producer that was told to wait, as during a failover. Without this, the partition could
/// open between two batches in flight, and take the later one first.
#[derive(Debug, Default)]
pub struct Postponed {
    /// Epoch and sequence by producer ID.
    first: BTreeMap<i64, (i16, i32)>,
}

impl Postponed {
    const MAX_PRODUCERS: usize = 10_000;

    pub fn note(&mut self, batch: &BatchHeader) {
        if batch.has_producer_id() && self.first.len() < Self::MAX_PRODUCERS {
            self.first.entry(batch.producer_id).or_insert((batch.producer_epoch, batch.base_sequence));
        }
    }

    /// Refuses a batch that would overtake a postponed one. The client sends both again, in order. A producer
    /// that the log knows is kept in order by its sequences.
    pub fn check(&mut self, batch: &BatchHeader, is_known: bool) -> Result<(), ApiError> {
        match self.first.get(&batch.producer_id) {
            Some(&(epoch, sequence))
                if !is_known && epoch == batch.producer_epoch && sequence < batch.base_sequence =>
            {
                Err(out_of_order(batch, sequence))
            }
            _ => {
                self.first.remove(&batch.producer_id);
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use odraz_records::BatchBuilder;

    use super::*;

    fn batch(epoch: i16, sequence: i32) -> BatchHeader {
        BatchHeader::parse(
            &BatchBuilder::new(0).producer(7, epoch, sequence).push(0, None, None).build().unwrap(),
        )
        .unwrap()
    }

    fn check(last_sequence: i32, batch: BatchHeader) -> Result<Option<i64>, ErrorCode> {
        let last = ProducerBatch {
            first_sequence: last_sequence,
            last_sequence,
            first_offset: 40,
            last_offset: 40,
            timestamp: 0,
        };
        let known = ProducerState {
            history: Default::default(),
            epoch: 1,
            batches: vec![last],
            last_timestamp: 0,
            coordinator_epoch: -1,
            transaction_first_offset: None,
        };
        check_sequence(Some(&known), &batch)
            .map(|repeat| repeat.map(|repeat| repeat.first_offset))
            .map_err(|error| error.code)
    }

    #[test]
    fn known_producer_goes_on_repeats_or_starts_a_new_epoch_at_zero() {
        assert_eq!(check(4, batch(1, 5)), Ok(None));
        assert_eq!(check(4, batch(1, 4)), Ok(Some(40)));
        assert_eq!(check(4, batch(2, 0)), Ok(None));
        assert_eq!(check(i32::MAX, batch(1, 0)), Ok(None));
        assert_eq!(check(4, batch(1, 6)), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        assert_eq!(check(4, batch(2, 5)), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        assert_eq!(check(4, batch(0, 5)), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
        assert_eq!(check_sequence(None, &batch(3, 900)), Ok(None));
    }

    #[test]
    fn batch_in_flight_cannot_overtake_a_postponed_one() {
        let mut postponed = Postponed::default();
        postponed.note(&batch(0, 10));
        postponed.note(&batch(0, 11));
        assert!(postponed.check(&batch(0, 12), false).is_err());
        assert!(postponed.check(&batch(0, 10), false).is_ok());
        assert!(postponed.check(&batch(0, 11), false).is_ok());
        postponed.note(&batch(0, 12));
        assert!(postponed.check(&batch(0, 90), true).is_ok(), "it went on under another leader");
    }
}
