//! Java's share consumer, which acknowledges each record explicitly.

use serde::{Deserialize, Serialize};

use super::{Client, ClientResult, Handle};
use crate::wait_until;

pub struct ShareConsumer(Handle);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivered {
    pub partition: i32,
    pub offset: i64,
    pub delivery_count: i16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Acknowledge {
    Accept,
    Release,
    Reject,
    Renew,
}

impl Client {
    /// Only Java has one. It joins with its first poll.
    #[track_caller]
    pub fn share_consumer(
        &self,
        bootstrap: &str,
        group: &str,
        topic: &str,
        properties: &[(&str, &str)],
    ) -> ShareConsumer {
        let common = [
            ("bootstrap.servers", bootstrap),
            ("group.id", group),
            ("share.acknowledgement.mode", "explicit"),
            ("fetch.max.wait.ms", "100"),
        ];
        let handle =
            Handle::open(&self.0, "share", &[&common, properties]).expect("cannot open a share consumer");
        handle.call::<()>("subscribe", [topic]).expect("cannot subscribe");
        ShareConsumer(handle)
    }
}

impl ShareConsumer {
    /// The records of the poll before must have been acknowledged.
    pub fn poll(&self) -> ClientResult<Vec<Delivered>> {
        self.0.call("poll", ())
    }

    /// Polls until there are records.
    #[track_caller]
    pub fn receive(&self) -> Vec<Delivered> {
        wait_until("records for a share consumer", || {
            Some(self.poll().unwrap()).filter(|records| !records.is_empty())
        })
    }

    /// Gives one verdict for each record of the last poll, and waits for the broker's answer.
    pub fn acknowledge(&self, verdicts: &[Acknowledge]) -> ClientResult<()> {
        self.0.call("acknowledge", verdicts)
    }

    /// Receives and acknowledges at least `count` deliveries.
    #[track_caller]
    pub fn work(&self, count: usize, verdict: impl Fn(&Delivered) -> Acknowledge) -> Vec<Delivered> {
        let mut all = Vec::new();
        while all.len() < count {
            let records = self.receive();
            self.acknowledge(&records.iter().map(&verdict).collect::<Vec<_>>()).unwrap();
            all.extend(records);
        }
        all
    }
}
