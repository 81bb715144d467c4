//! Everything durable, held in memory. It is rebuilt at start from the journal's records.

use std::collections::BTreeMap;

use bytes::Bytes;
use odraz_wire::Wire;
use openraft::LogIdOptionExt;

use crate::format::{Record, WireIdentity};
use crate::types::{Entry, LogId, MemberId, Snapshot, Vote};

#[derive(Clone, Copy, Default)]
pub struct Identity {
    pub member: MemberId,
    /// The cluster that this directory belongs to, for good once it is set.
    pub founding: Option<u64>,
}

impl From<Identity> for Record {
    fn from(Identity { member, founding }: Identity) -> Self {
        Self::Identity(WireIdentity { member: member.into(), founding: founding.unwrap_or(0) })
    }
}

#[derive(Default)]
pub struct Stored {
    pub identity: Identity,
    pub vote: Option<Vote>,
    pub committed: Option<LogId>,
    pub purged: Option<LogId>,
    pub entries: BTreeMap<u64, Entry>,
    pub snapshot: Option<Snapshot>,
}

impl Stored {
    pub fn replay(payloads: Vec<Bytes>) -> Result<Self, String> {
        let mut stored = Self::default();
        for payload in payloads {
            match Record::from_bytes(payload).map_err(|error| error.to_string())? {
                // The snapshot behind this purge never reached the disk, so the entries are still needed.
                Record::PurgeThrough(id) if Some(id.into()) > stored.snapshot_id() => {}
                record => stored.apply(record)?,
            }
        }
        if stored.identity.member.directory == 0 {
            return Err("it names no node".into());
        }
        let first_index = stored.purged.next_index();
        if stored.entries.keys().zip(first_index..).any(|(index, expected)| *index != expected) {
            return Err("entries are missing".into());
        }
        Ok(stored)
    }

    pub fn apply(&mut self, record: Record) -> Result<(), String> {
        match record {
            Record::Identity(WireIdentity { member, founding }) => {
                self.identity =
                    Identity { member: member.into(), founding: (founding != 0).then_some(founding) };
            }
            Record::Vote(vote) => self.vote = Some(vote.into()),
            Record::Entries(entries) => {
                for entry in entries {
                    let entry = Entry::try_from(entry)?;
                    self.entries.insert(entry.log_id.index, entry);
                }
            }
            Record::Committed(id) => self.committed = id.map(Into::into),
            Record::TruncateAfter(id) => drop(self.entries.split_off(&id.map(LogId::from).next_index())),
            Record::PurgeThrough(id) => {
                self.purged = self.purged.max(Some(id.into()));
                self.entries = self.entries.split_off(&self.purged.next_index());
            }
            Record::Snapshot(snapshot) => self.keep_snapshot(snapshot.try_into()?),
        }
        Ok(())
    }

    /// Ignores a snapshot that was overtaken while it was being built.
    pub fn keep_snapshot(&mut self, snapshot: Snapshot) {
        if snapshot.meta.last_log_id >= self.snapshot_id() {
            self.snapshot = Some(snapshot);
        }
    }

    fn snapshot_id(&self) -> Option<LogId> {
        self.snapshot.as_ref()?.meta.last_log_id
    }

    /// The fewest records that replay to this state.
    pub fn to_records(&self) -> Vec<Record> {
        let records = [
            Some(self.identity.into()),
            self.vote.map(|vote| Record::Vote(vote.into())),
            self.snapshot.clone().map(|snapshot| Record::Snapshot(snapshot.into())),
            self.purged.map(|id| Record::PurgeThrough(id.into())),
            Some(Record::Entries(self.entries.values().cloned().map(Into::into).collect())),
            Some(Record::Committed(self.committed.map(Into::into))),
        ];
        records.into_iter().flatten().collect()
    }
}
