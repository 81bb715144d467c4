//! One start of a node. Once it has ended, the tasks that it leaves behind reach neither disk nor network.

use std::io;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Debug, Default)]
pub struct Life {
    ended: CancellationToken,
    disk_changes_left: Mutex<Option<u64>>,
}

impl Life {
    pub fn end(&self) {
        self.ended.cancel();
    }

    /// Puts the end in the middle of an operation on the disk.
    pub fn end_after(&self, disk_changes: u64) {
        *self.disk_changes_left.lock() = Some(disk_changes);
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    pub fn begin_disk_change(&self) -> io::Result<()> {
        match &mut *self.disk_changes_left.lock() {
            Some(0) => self.end(),
            Some(left) => *left -= 1,
            None => {}
        }
        if self.has_ended() { Err(io::Error::other("this start of the node has ended")) } else { Ok(()) }
    }
}
