//! Writes one partition to Kafka, one step at a time. After any doubt it begins again from what Kafka's log says.

mod resumption;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use odraz_metadata::write_back::Note;
use odraz_records::{BatchHeader, reassign};
use odraz_replica::write_back::{Landed, Limits, padding};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::{Duty, Shared, local};
use crate::write_back::kafka::{Broker, Place, delete_below};
use crate::write_back::setback::{Setback, stamps_times};

/// A partition that has caught up waits for the next such tick, so that many batches share a request.
const GATHERING_TICK: Duration = Duration::from_millis(25);
/// Looking again at a tick costs less than being woken by a write, so a busy partition is not woken.
const BUSY_TICKS: u32 = 8;
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// After a longer pause, Kafka's end is read before the next write, which a stray record would shift.
const UNCHECKED_PAUSE: Duration = Duration::from_millis(100);
/// How old the topic's configs may be at a write.
const MAX_PLACE_AGE: Duration = Duration::from_secs(5);
const MAX_ANSWER_AGE: Duration = Duration::from_secs(10);
/// While a broker is silent, this often another is asked whether it still leads.
const SILENCE: Duration = Duration::from_secs(2);
/// The time given to an earlier write to arrive, where epochs cannot shut it out.
const LATE_WRITE_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Writer<'a> {
    shared: &'a Shared,
    duty: &'a Duty,
    wake: Arc<Notify>,
    /// A producer epoch under which no marker is unanswered.
    claim: Option<i16>,
    /// Kafka's end when it was last known to be right.
    confirmed: Option<i64>,
    failures: u32,
}

struct Session<'w, 'a> {
    writer: &'w mut Writer<'a>,
    place: Place,
    broker: Arc<Broker>,
    /// Kafka's end.
    position: i64,
    landed: Landed,
    /// When Kafka last showed that its end is `position`.
    checked_at: Instant,
}

impl<'a> Writer<'a> {
    pub fn new(shared: &'a Shared, duty: &'a Duty) -> Self {
        let wake = Arc::default();
        duty.replica.signal.watch(&wake);
        Self { shared, duty, wake, claim: None, confirmed: None, failures: 0 }
    }

    /// The number of failures in a row.
    pub fn count_failure(&mut self) -> u32 {
        self.failures = self.failures.saturating_add(1);
        self.failures
    }

    pub async fn run(&mut self) -> Result<Infallible, Setback> {
        let place = self.locate(Instant::now()).await?;
        let broker = self.shared.kafka.broker(&self.shared.node, place.spot.leader);
        let mut session = Session {
            writer: self,
            place,
            broker,
            position: 0,
            landed: Landed::default(),
            checked_at: Instant::now(),
        };
        let start = session.find_position().await?;
        session.pad(start).await?;
        loop {
            session.wait_for_records().await?;
            session.copy_chunk().await?;
        }
    }

    async fn locate(&self, since: Instant) -> Result<Place, Setback> {
        let Duty { replica, kafka_id, .. } = self.duty;
        let place = self.shared.kafka.locate(&replica.topic, replica.id.index, since).await?;
        if place.spot.topic_id != *kafka_id {
            let (mirror, topic) = (&self.shared.kafka.source.name, &replica.topic);
            return Err(Setback::Blocked(format!(
                "Kafka's {topic} was deleted and recreated; to fill the new one, run `odraz mirror write-back {mirror} \
                 --topics {topic}`"
            )));
        }
        Ok(place)
    }
}

impl Session<'_, '_> {
    fn limits(&self) -> Limits {
        let batch_bytes = self.place.limits.max_message_bytes.min(self.place.limits.segment_bytes);
        Limits { batch_bytes, decompressed_bytes: self.writer.shared.node.settings.largest_item_bytes }
    }

    /// Gives a call up once its broker no longer leads.
    async fn call<T>(&self, call: impl Future<Output = Result<T, Setback>>) -> Result<T, Setback> {
        let replaced = async {
            loop {
                sleep(SILENCE).await;
                let place = self.writer.locate(Instant::now() - SILENCE / 2).await;
                if place.is_ok_and(|place| place.spot != self.place.spot) {
                    return Err(Setback::Passing("Kafka's leader has changed".to_owned()));
                }
            }
        };
        tokio::select! {
            biased;
            outcome = call => outcome,
            outcome = replaced => outcome,
        }
    }

    /// An answer that took long may be from before this node was frozen, and says nothing of the present.
    fn note_check(&mut self, asked_at: Instant) {
        self.checked_at = if asked_at.elapsed() < MAX_ANSWER_AGE { Instant::now() } else { asked_at };
    }

    fn confirm(&mut self) {
        let (Duty { replica, term, .. }, now_ms) =
            (self.writer.duty, self.writer.shared.node.env.uptime_ms());
        self.writer.confirmed = Some(self.position);
        let mut progress = replica.write_back.lock();
        progress.confirm(term.number, self.position, now_ms);
        progress.sight(replica.reader.offsets().high_watermark, now_ms);
    }

    fn note_success(&mut self) {
        self.confirm();
        if std::mem::take(&mut self.writer.failures) > 0 {
            self.writer.duty.replica.write_back.lock().clear_problem();
        }
    }

    async fn check_end(&mut self) -> Result<(), Setback> {
        let asked_at = Instant::now();
        let end = self.call(self.broker.ends.ask(self.place.spot.clone())).await??;
        if end != self.position {
            return Err(Setback::Passing(format!(
                "Kafka's log ends at offset {end}, not at {}",
                self.position
            )));
        }
        self.note_check(asked_at);
        Ok(())
    }

    /// Brings Kafka's log to the first offset that there is a record for.
    async fn pad(&mut self, kafka_start: i64) -> Result<(), Setback> {
        let (shared, written) = (self.writer.shared, &self.writer.duty.written);
        if !written.deletes_padding {
            return self.fill(written.first_offset).await;
        }
        while self.position < written.first_offset {
            let (from, until, now_ms, limits) =
                (self.position, written.first_offset, shared.node.env.wall_ms(), self.limits());
            let batch = shared.node.workers.aside(move || padding(from, until, now_ms, limits)).await;
            self.send(batch.map_err(|error| Setback::Passing(error.to_string()))?[..].into()).await?;
            self.writer.duty.replica.write_back.lock().filled_offsets += self.position - from;
        }
        if kafka_start < written.first_offset {
            self.call(delete_below(&shared.kafka.source, &self.place.spot, written.first_offset)).await?;
        }
        Ok(())
    }

    async fn wait_for_records(&mut self) -> Result<(), Setback> {
        let (env, reader) = (&self.writer.shared.node.env, &self.writer.duty.replica.reader);
        let (wake, mut busy_ticks) = (self.writer.wake.clone(), 0..BUSY_TICKS);
        while reader.offsets().last_stable <= self.position {
            self.note_success();
            if busy_ticks.next().is_some() {
                env.tick(GATHERING_TICK).await;
                continue;
            }
            tokio::select! {
                biased;
                () = wake.notified(), if self.checked_at.elapsed() < 2 * IDLE_CHECK_INTERVAL => env.tick(GATHERING_TICK).await,
                () = env.tick(IDLE_CHECK_INTERVAL) => self.check_end().await?,
            }
        }
        Ok(())
    }

    async fn copy_chunk(&mut self) -> Result<(), Setback> {
        let (shared, replica) = (self.writer.shared, &self.writer.duty.replica);
        let mut chunk = local::next_chunk(shared, &replica.reader, self.position, self.limits()).await?;
        while let Some((header, batch)) = chunk.next_batch() {
            self.fill(header.base_offset).await?;
            self.send(batch).await?;
            let mut progress = replica.write_back.lock();
            progress.written_bytes += header.size_bytes() as i64;
            progress.written_records += i64::from(header.record_count);
        }
        self.fill(chunk.end).await
    }

    /// Looks for what would make the next write do harm.
    async fn prepare_write(&mut self) -> Result<(), Setback> {
        if self.place.read_at.elapsed() > MAX_PLACE_AGE {
            let place = self.writer.locate(Instant::now() - MAX_PLACE_AGE / 2).await?;
            self.place = Place { spot: self.place.spot.clone(), ..place };
        }
        if self.place.limits.stamps_times {
            return Err(Setback::Blocked(stamps_times(&self.place.spot.topic)));
        }
        if self.checked_at.elapsed() > UNCHECKED_PAUSE {
            self.check_end().await?;
        }
        while self.checked_at.elapsed() > MAX_ANSWER_AGE {
            self.check_end().await?;
        }
        Ok(())
    }

    async fn send(&mut self, mut batch: BytesMut) -> Result<(), Setback> {
        self.prepare_write().await?;
        let (Landed { producer_epoch, next_sequence, .. }, offset) = (self.landed, self.position);
        let reassigned = reassign(&mut batch, self.writer.duty.producer_id, producer_epoch, next_sequence);
        let header = reassigned
            .and_then(|()| BatchHeader::parse(&batch))
            .map_err(|it| Setback::Passing(it.to_string()))?;
        let asked_at = Instant::now();
        let answer = self.call(self.broker.batches.ask((self.place.spot.clone(), batch.freeze()))).await?;
        if answer.error_code.is_error() {
            return Err(Setback::of_refused_batch(
                &answer,
                &self.place.spot.topic,
                offset,
                header.size_bytes(),
            ));
        }
        if answer.base_offset != offset {
            let found = answer.base_offset;
            return Err(Setback::stray_write(format!(
                "the batch of offset {offset} has landed at offset {found} at Kafka"
            )));
        }
        // Kafka answers a batch that it has already with that one's time.
        if answer.log_append_time_ms >= 0 && answer.log_append_time_ms != header.max_timestamp {
            let cause = stamps_times(&self.place.spot.topic);
            return Err(Setback::Diverged(format!(
                "the records at offset {offset} have lost their times: {cause}"
            )));
        }
        self.landed.note_batch(header.record_count);
        self.position += i64::from(header.record_count);
        self.note_check(asked_at);
        self.note_success();
        Ok(())
    }

    async fn fill(&mut self, until: i64) -> Result<(), Setback> {
        let Duty { replica, producer_id, .. } = self.writer.duty;
        while self.position < until {
            let (claim, is_new) = self.claim().await?;
            let markers = self.landed.markers(claim, until - self.position);
            if is_new && !markers.are_exclusive {
                sleep(LATE_WRITE_PATIENCE).await;
            }
            self.prepare_write().await?;
            // Without an answer, the markers may still land, and only a later claim can shut them out.
            self.writer.claim = None;
            let question = (self.place.spot.clone(), *producer_id, markers.clone());
            let answer = self.call(self.broker.markers.ask(question)).await?;
            self.writer.claim = Some(claim);
            let code = answer?;
            if code.is_error() {
                return Err(Setback::of_code(code, &replica.topic, "Write"));
            }
            let count = markers.coordinator_epochs.len() as i64;
            self.landed.note_markers(&markers);
            self.position += count;
            if count > 1 || !markers.are_exclusive {
                self.check_end().await?;
            }
            replica.write_back.lock().filled_offsets += count;
            self.note_success();
        }
        Ok(())
    }

    /// The producer epoch for markers, and whether it has only now been claimed.
    async fn claim(&mut self) -> Result<(i16, bool), Setback> {
        let landed = self.landed.producer_epoch;
        if let Some(claim) = self.writer.claim.filter(|claim| *claim >= landed) {
            return Ok((claim, false));
        }
        self.writer.claim = self.writer.shared.note(self.writer.duty.term, Note::Claim { landed }).await?;
        let replaced = || Setback::Passing("another node leads it now".to_owned());
        Ok((self.writer.claim.ok_or_else(replaced)?, true))
    }
}
