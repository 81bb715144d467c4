//! The task that owns one shard for one leader epoch.

use std::sync::Arc;
use std::time::Duration;

use odraz_coordinator::{Output, Shard, StoredRecord, Turn};
use odraz_metadata::{Image, LocalEpoch};
use odraz_records::{BatchBuilder, BatchError};
use odraz_wire::ErrorCode;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::Operation;
use super::load::{LoadError, replay};
use crate::append::{append_own, committed};
use crate::node::Node;
use crate::replicas::Replica;

/// A turn takes no further operation once it has this many, or this many bytes of records.
const TURN_OPERATIONS: usize = 1024;
const TURN_BYTES: usize = 512 << 10;
/// A turn is one batch, and so all or nothing, unless it is as large as a mass expiry.
const MAX_BATCH_BYTES: usize = 16 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_SLEEP_MS: i64 = 3_600_000;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("its log cannot be loaded: {0}")]
    Load(#[from] LoadError),
    #[error("its records do not fit a batch: {0}")]
    Batch(#[from] BatchError),
    #[error("a write was not committed: {0}")]
    Write(ErrorCode),
}

pub struct Term {
    pub node: Arc<Node>,
    pub replica: Arc<Replica>,
    pub epoch: LocalEpoch,
    pub commit_timeout: Duration,
}

impl Term {
    pub async fn run<S: Shard>(
        self,
        new_shard: fn(&Arc<Node>, LocalEpoch) -> S,
        mut operations: UnboundedReceiver<Operation<S>>,
    ) {
        let mut pause = FIRST_PAUSE;
        loop {
            // After a failure the shard is ahead of the log, so it goes, with every reply that it held.
            let served = match self.load(new_shard(&self.node, self.epoch)).await {
                Ok(shard) => {
                    pause = FIRST_PAUSE;
                    self.serve(shard, &mut operations).await
                }
                Err(failure) => Err(failure),
            };
            let Err(failure) = served else { return };
            warn!("the coordinator of {} starts again, as {failure}", self.replica);
            // The queue closes when the term is over.
            if timeout(pause, async { while operations.recv().await.is_some() {} }).await.is_ok() {
                return;
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Operations wait in their queue meanwhile.
    async fn load<S: Shard>(&self, mut shard: S) -> Result<S, Failure> {
        let (workers, reader) = (&self.node.workers, self.replica.reader.clone());
        // Behind the appends that an earlier shard may have left in the lane.
        let (end_offset, reader) =
            workers.in_order(self.replica.lane, move || (reader.offsets().end, reader)).await;
        if end_offset == 0 {
            return Ok(shard);
        }
        let shard = workers.aside(move || replay(&mut shard, &reader, end_offset).map(|()| shard)).await?;
        self.await_commit(end_offset).await?;
        Ok(shard)
    }

    async fn serve<S: Shard>(
        &self,
        mut shard: S,
        operations: &mut UnboundedReceiver<Operation<S>>,
    ) -> Result<(), Failure> {
        let mut views = self.node.views.subscribe();
        let mut image = views.borrow_and_update().image.clone();
        let mut output = self.turn(&image, |turn| shard.resume(turn));
        loop {
            self.store(output.records).await?;
            output.replies.into_iter().for_each(|reply| reply());
            let wait_ms = shard.next_deadline_ms().saturating_sub(self.node.env.uptime_ms());
            let first = tokio::select! {
                biased;
                operation = operations.recv() => match operation {
                    None => return Ok(()),
                    some => some,
                },
                _ = views.changed() => None,
                () = sleep(Duration::from_millis(wait_ms.clamp(0, LONGEST_SLEEP_MS) as u64)) => None,
            };
            let previous = std::mem::replace(&mut image, views.borrow_and_update().image.clone());
            output = self.turn(&image, |turn| {
                if previous.version != turn.image.version {
                    shard.image_changed(&previous, turn);
                }
                // Heartbeats that wait in the queue come before the timers that would expire their members.
                run_operations(
                    &mut shard,
                    first.into_iter().chain(std::iter::from_fn(|| operations.try_recv().ok())),
                    turn,
                );
                if shard.next_deadline_ms() <= turn.now_ms {
                    shard.tick(turn);
                }
            });
        }
    }

    fn turn(&self, image: &Image, work: impl FnOnce(&mut Turn<'_>)) -> Output {
        let env = &self.node.env;
        let mut turn = Turn {
            image,
            now_ms: env.uptime_ms(),
            wall_ms: env.wall_ms(),
            random_id: &|| env.random_id(),
            output: Output::default(),
        };
        work(&mut turn);
        turn.output
    }

    async fn store(&self, records: Vec<StoredRecord>) -> Result<(), Failure> {
        let wall_ms = self.node.env.wall_ms();
        let mut records = records.into_iter().peekable();
        while records.peek().is_some() {
            let mut batch = BatchBuilder::new(0);
            while let Some(record) = records.next_if(|_| batch.uncompressed_bytes() < MAX_BATCH_BYTES) {
                batch.push(wall_ms, Some(&record.key), record.value.as_deref());
            }
            let appended = append_own(&self.node, &self.replica, self.epoch, batch.build()?);
            self.await_commit(appended.await.map_err(Failure::Write)?).await?;
        }
        Ok(())
    }

    async fn await_commit(&self, end_offset: i64) -> Result<(), Failure> {
        committed(&self.node, &self.replica, self.epoch, end_offset, self.commit_timeout)
            .await
            .map_err(Failure::Write)
    }
}

fn run_operations<S>(shard: &mut S, operations: impl Iterator<Item = Operation<S>>, turn: &mut Turn<'_>) {
    let mut bytes = 0;
    for operation in operations.take(TURN_OPERATIONS) {
        let before = turn.output.records.len();
        operation(shard, turn);
        let written = turn.output.records.iter().skip(before);
        bytes +=
            written.map(|record| record.key.len() + record.value.as_ref().map_or(0, Vec::len)).sum::<usize>();
        if bytes >= TURN_BYTES {
            break;
        }
    }
}
