//! Times records from the source's acknowledgement to a consumer that waits at the copy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use odraz_records::BatchHeader;
use odraz_replica::{FetchSession, RemotePartition};
use odraz_testkit::DEADLINE;
use odraz_wire::messages::FetchRequest;
use odraz_wire::messages::fetch::FetchPartition;
use odraz_wire::{Records, Uuid};

use crate::events::{events, single};
use crate::load::{ACKS_ALL, FETCH_VERSION, PARTITION_FETCH_BYTES, write};
use crate::meter::milliseconds;
use crate::topic::Topic;

const RECORD_SPACING: Duration = Duration::from_millis(10);
/// A prime, so that the records go round all partitions in no simple order.
const PARTITION_STEP: i64 = 7919;

/// A partition and an offset.
type Place = (i32, i64);

/// A consumer of all partitions of a copy, in one incremental fetch session, as Kafka's clients have.
pub struct Probe {
    source: Topic,
    arrivals: Receiver<(Place, Instant)>,
    /// Where each partition ends at the source, counted from where the probe began.
    ends: Vec<i64>,
    is_ended: Arc<AtomicBool>,
    consumer: JoinHandle<Result<()>>,
}

impl Probe {
    /// The copy must have caught up.
    pub fn start(source: &Topic, copy: &Topic) -> Result<Probe> {
        let ((arrived, arrivals), is_ended) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let (starts, copy, flag) = (copy.ends(&mut copy.connect()?)?, copy.clone(), is_ended.clone());
        let consumer = thread::spawn(move || consume(&copy, &starts, &arrived, &flag));
        Ok(Probe {
            source: source.clone(),
            arrivals,
            ends: vec![0; source.partitions as usize],
            is_ended,
            consumer,
        })
    }

    /// Writes 100 records a second until `is_done`, which is given their number. Returns each one's lag in ms.
    pub fn measure(&mut self, mut is_done: impl FnMut(usize) -> bool) -> Result<Vec<f64>> {
        let wanted = events().enumerate().take_while(|(number, _)| !is_done(*number));
        self.measure_batches(RECORD_SPACING, wanted.map(|(_, event)| single(None, event.as_bytes())))
    }

    /// Returns each record's lag in ms. One that reaches the consumer before its producer hears of it counts as 0.
    pub fn measure_batches(
        &mut self,
        spacing: Duration,
        batches: impl Iterator<Item = Result<Bytes>>,
    ) -> Result<Vec<f64>> {
        let mut acknowledged = BTreeMap::new();
        for (partition, record_count, at) in write_steadily(&self.source, spacing, batches)? {
            let end = &mut self.ends[partition as usize];
            acknowledged.extend((*end..*end + record_count).map(|offset| ((partition, offset), at)));
            *end += record_count;
        }
        let lag = |_| {
            let (place, arrival) = self.arrivals.recv_timeout(DEADLINE).context("a record never arrived")?;
            let written = acknowledged.get(&place).context("a record arrived that was not written")?;
            Ok(milliseconds(arrival.saturating_duration_since(*written)))
        };
        (0..acknowledged.len()).map(lag).collect()
    }

    pub fn stop(self) -> Result<()> {
        self.is_ended.store(true, Ordering::Relaxed);
        self.consumer.join().map_err(|_| anyhow!("the consumer panicked"))?
    }
}

/// Sends each batch in a request of its own. Returns its partition, its number of records, and when it was acknowledged.
pub fn write_steadily(
    topic: &Topic,
    spacing: Duration,
    batches: impl Iterator<Item = Result<Bytes>>,
) -> Result<Vec<(i32, i64, Instant)>> {
    let (mut connection, start, mut written) = (topic.connect()?, Instant::now(), Vec::new());
    for (number, batch) in (0u32..).zip(batches) {
        let (partition, batch) =
            ((i64::from(number) * PARTITION_STEP % i64::from(topic.partitions)) as i32, batch?);
        let record_count = BatchHeader::parse(&batch)?.record_count.into();
        thread::sleep((start + spacing * number).saturating_duration_since(Instant::now()));
        write(&mut connection, topic, ACKS_ALL, [(partition, batch)])?;
        written.push((partition, record_count, Instant::now()));
    }
    Ok(written)
}

fn consume(
    copy: &Topic,
    starts: &[i64],
    arrived: &Sender<(Place, Instant)>,
    is_ended: &AtomicBool,
) -> Result<()> {
    let (mut connection, mut session, name) =
        (copy.connect()?, FetchSession::default(), Arc::from(&*copy.name));
    let seek = |session: &mut FetchSession, partition, fetch_offset| {
        let remote = RemotePartition { topic: Arc::clone(&name), topic_id: Uuid::ZERO, index: partition };
        let partition_max_bytes = PARTITION_FETCH_BYTES;
        session.set(
            &remote,
            FetchPartition { partition, fetch_offset, partition_max_bytes, ..Default::default() },
        );
    };
    (0..).zip(starts).for_each(|(partition, start)| seek(&mut session, partition, *start));
    while !is_ended.load(Ordering::Relaxed) {
        let request =
            session.next_request(FetchRequest { max_wait_ms: 500, min_bytes: 1, ..Default::default() });
        let (response, now) = (connection.try_call(&request, FETCH_VERSION)?, Instant::now());
        ensure!(session.accept(&response), "the fetch was refused with {}", response.error_code);
        for data in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            data.error_code.into_result(None)?;
            let partition = data.partition_index;
            for batch in odraz_records::batches(&Records::bytes(data.records)) {
                let (header, start) = (batch?.header, starts[partition as usize]);
                for offset in header.base_offset..header.next_offset() {
                    arrived.send(((partition, offset - start), now))?;
                }
                seek(&mut session, partition, header.next_offset());
            }
        }
    }
    Ok(())
}
