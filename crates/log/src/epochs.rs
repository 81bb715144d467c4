//! Where each leader epoch begins.

use crate::codec::stored_fields;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct EpochStart {
    epoch: i32,
    offset: i64,
}
stored_fields!(EpochStart: epoch, offset);

/// Ordered by offset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Epochs {
    starts: Vec<EpochStart>,
}
stored_fields!(Epochs: starts);

impl Epochs {
    /// Notes an epoch, dropping the entries that it contradicts, so that epochs rise with offsets.
    pub fn assign(&mut self, epoch: i32, offset: i64) {
        if epoch < 0 {
            return;
        }
        let contradicts = |last: &mut EpochStart| last.epoch > epoch || last.offset >= offset;
        while self.starts.pop_if(contradicts).is_some() {}
        self.push(epoch, offset);
    }

    /// Notes an epoch as it is, even if it is negative or lower than the last.
    pub fn push(&mut self, epoch: i32, offset: i64) {
        if self.latest() != Some(epoch) {
            self.starts.push(EpochStart { epoch, offset });
        }
    }

    pub fn latest(&self) -> Option<i32> {
        self.starts.last().map(|start| start.epoch)
    }

    pub fn at(&self, offset: i64) -> Option<i32> {
        let begun = self.starts.partition_point(|start| start.offset <= offset);
        Some(self.starts.get(begun.checked_sub(1)?)?.epoch)
    }

    pub fn end_of(&self, epoch: i32, log_end: i64) -> Option<(i32, i64)> {
        if epoch < 0 {
            return None;
        }
        if self.latest() == Some(epoch) {
            return Some((epoch, log_end));
        }
        let (up_to, later) = self.starts.split_at(self.starts.partition_point(|start| start.epoch <= epoch));
        Some((up_to.last().map_or(epoch, |start| start.epoch), later.first()?.offset))
    }

    pub fn cut_from(&mut self, offset: i64) {
        self.starts.retain(|start| start.offset < offset);
    }

    pub fn cut_below(&mut self, offset: i64) {
        let begun = self.starts.partition_point(|start| start.offset <= offset);
        self.starts.drain(..begun.saturating_sub(1));
        if let Some(first) = self.starts.first_mut() {
            first.offset = first.offset.max(offset);
        }
    }

    /// The contents of `leader-epoch-checkpoint`.
    pub fn to_text(&self) -> String {
        let lines: String =
            self.starts.iter().map(|start| format!("{} {}\n", start.epoch, start.offset)).collect();
        format!("0\n{}\n{lines}", self.starts.len())
    }
}
