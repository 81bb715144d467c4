//! Compares what the applications noted with what the copy holds.

use std::collections::BTreeSet;

use super::broker::bad_batch;
use crate::failure::Failure;

const MAX_BATCH_BYTES: usize = 1 << 20;

/// A record, known by the number in its key, and its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order {
    pub partition: usize,
    pub offset: i64,
    pub number: usize,
}

/// The orders in some batches. Control records are passed over, as every client does.
pub fn orders_in(partition: usize, bytes: &[u8]) -> Result<Vec<Order>, Failure> {
    let mut orders = Vec::new();
    for batch in odraz_records::batches(bytes) {
        let batch = batch.map_err(bad_batch)?;
        batch.check_crc().map_err(bad_batch)?;
        if batch.header.is_control() {
            continue;
        }
        for record in &batch.records(MAX_BATCH_BYTES).map_err(bad_batch)? {
            let record = record.map_err(bad_batch)?;
            let number =
                record.key.and_then(|key| str::from_utf8(key).ok()?.parse().ok()).ok_or_else(|| {
                    Failure::Work(format!(
                        "offset {} of partition {partition} is not an order",
                        record.offset
                    ))
                })?;
            orders.push(Order { partition, offset: record.offset, number });
        }
    }
    Ok(orders)
}

/// What the applications did with one cluster.
pub struct Notes {
    pub acknowledged: Vec<Order>,
    pub read: Vec<Order>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Acknowledged by the source, after the last order of their partition that was copied.
    pub not_copied: usize,
    /// Any other acknowledged order that is not at its offset.
    pub missing: usize,
    pub stored_twice: usize,
    /// Stored, and never read.
    pub skipped: usize,
    pub read_twice: usize,
}

impl Tally {
    pub fn new(before: &Notes, after: &Notes, stored: &[Order]) -> Self {
        let set = |orders: &[Order]| orders.iter().copied().collect::<BTreeSet<Order>>();
        let stored = set(stored);
        let written_after = set(&after.acknowledged);
        let copied = &stored - &written_after;
        let absent = &set(&before.acknowledged) - &stored;
        let is_tail = |order: &&Order| {
            !copied.iter().any(|copy| copy.partition == order.partition && copy.offset >= order.offset)
        };
        let not_copied = absent.iter().filter(is_tail).count();
        let read = &set(&before.read) | &set(&after.read);
        let numbers: BTreeSet<usize> = stored.iter().map(|order| order.number).collect();
        Self {
            not_copied,
            missing: absent.len() - not_copied + written_after.difference(&stored).count(),
            stored_twice: stored.len() - numbers.len(),
            skipped: stored.difference(&read).count(),
            read_twice: before.read.len() + after.read.len() - read.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pairs of offset and number.
    fn orders(places: &[(i64, usize)]) -> Vec<Order> {
        places.iter().map(|&(offset, number)| Order { partition: 0, offset, number }).collect()
    }

    /// The source took orders 0 to 3, of which two were read. The copy then took order 9.
    fn tally(stored: &[(i64, usize)], read_after: &[(i64, usize)]) -> Tally {
        let acknowledged = orders(&[(0, 0), (1, 1), (2, 2), (3, 3)]);
        let before = Notes { read: acknowledged[..2].to_vec(), acknowledged };
        let after = Notes { acknowledged: orders(&[(4, 9)]), read: orders(read_after) };
        Tally::new(&before, &after, &orders(stored))
    }

    #[test]
    fn an_uncopied_tail_and_a_second_reading_are_counted_but_are_no_faults() {
        let stored = [(0, 0), (1, 1), (2, 2), (4, 9)];
        assert_eq!(tally(&stored, &stored[1..]), Tally { not_copied: 1, read_twice: 1, ..Tally::default() });
    }

    #[test]
    fn a_hole_a_lost_write_a_duplicate_and_a_skip_are_found() {
        assert_eq!(tally(&[(0, 0), (2, 2), (3, 3), (4, 9)], &[]).missing, 1);
        assert_eq!(tally(&[(0, 0), (1, 1), (2, 2), (3, 3)], &[]).missing, 1);
        assert_eq!(tally(&[(0, 0), (1, 1), (4, 9), (5, 9)], &[]).stored_twice, 1);
        assert_eq!(tally(&[(0, 0), (1, 1), (2, 2), (4, 9)], &[(4, 9)]).skipped, 1);
    }
}
