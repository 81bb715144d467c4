//! The data: JSON events of one size, loose or in batches.

use std::time::UNIX_EPOCH;

use anyhow::Result;
use bytes::Bytes;
use odraz_records::{BatchBuilder, Compression};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

pub const EVENT_BYTES: usize = 260;
const BATCH_BYTES: usize = 16 * 1024;

const KINDS: [&str; 5] = ["page_view", "add_to_cart", "checkout", "search", "sign_in"];
const COUNTRIES: [&str; 6] = ["BR", "DE", "HR", "IN", "JP", "US"];
const WORDS: [&str; 8] = ["blue", "cotton", "gift", "large", "offer", "shirt", "spring", "wireless"];

/// The same endless sequence in every run.
pub fn events() -> impl Iterator<Item = String> {
    let mut random = StdRng::seed_from_u64(1);
    (0u64..).map(move |number| {
        let mut pick = |names: &[&'static str]| *names.choose(&mut random).expect("no list is empty");
        let (kind, country) = (pick(&KINDS), pick(&COUNTRIES));
        let note = [(); 30].map(|()| pick(&WORDS)).join(" ");
        let mut event = format!(
            r#"{{"id":"{:032x}","time":{},"type":"{kind}","user":{},"session":"{:016x}","country":"{country}","path":"/products/{}","cents":{},"note":"{note}"#,
            random.random::<u128>(),
            1_800_000_000_000 + number * 7,
            random.random_range(0..10_000_000),
            random.random::<u64>(),
            random.random_range(0..50_000),
            random.random_range(0..100_000),
        );
        event.truncate(EVENT_BYTES - 2);
        event + "\"}"
    })
}

pub fn now_ms() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

/// A batch of one record.
pub fn single(key: Option<&[u8]>, value: &[u8]) -> Result<Bytes> {
    Ok(BatchBuilder::new(0).push(now_ms(), key, Some(value)).build()?.into())
}

/// Batches that hold the same number of events.
pub struct Batches {
    pub bytes: Vec<Bytes>,
    pub events_per_batch: usize,
}

impl Batches {
    pub fn of_one_event(count: usize) -> Result<Batches> {
        let bytes =
            events().take(count).map(|event| single(None, event.as_bytes())).collect::<Result<_>>()?;
        Ok(Batches { bytes, events_per_batch: 1 })
    }

    /// Each is stored in about 16 KiB.
    pub fn build(codec: Compression, count: usize) -> Result<Batches> {
        let (now_ms, mut events) = (now_ms(), events());
        let mut batch_of = |event_count: usize| {
            let mut batch = BatchBuilder::new(0).compression(codec);
            for event in events.by_ref().take(event_count) {
                batch.push(now_ms, None, Some(event.as_bytes()));
            }
            batch.build().map(Bytes::from)
        };
        // Like Java's producer, which fills a batch by the compression that it has seen so far.
        let mut events_per_batch = 100;
        for _ in 0..3 {
            events_per_batch = events_per_batch * BATCH_BYTES / batch_of(events_per_batch)?.len();
        }
        let bytes = (0..count).map(|_| batch_of(events_per_batch)).collect::<Result<_, _>>()?;
        Ok(Batches { bytes, events_per_batch })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_json_of_260_bytes() {
        for event in events().take(500) {
            assert_eq!(event.len(), 260);
            assert!(serde_json::from_str::<serde_json::Value>(&event).unwrap().is_object());
        }
    }

    #[test]
    fn batches_are_stored_in_about_16_kib_with_every_codec() {
        for codec in Compression::ALL {
            for batch in Batches::build(codec, 4).unwrap().bytes {
                assert!((15_500..17_000).contains(&batch.len()), "{codec}: {}", batch.len());
            }
        }
    }
}
