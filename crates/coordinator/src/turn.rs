//! What every coordinator has in common with the code that drives it.

use odraz_metadata::Image;
use odraz_wire::{DecodeError, Uuid};

/// The state of one partition of an internal topic.
///
/// The calling order is [`replay`](Self::replay) for each stored record, [`resume`](Self::resume) once, and then
/// operations. If the records of a turn cannot be stored, the shard is dropped and a new one is loaded.
pub trait Shard: Send + 'static {
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), FormatError>;

    /// Starts the timers, which are not stored.
    fn resume(&mut self, turn: &mut Turn<'_>);

    /// Comes before the first operation that sees a new image.
    fn image_changed(&mut self, previous: &Image, turn: &mut Turn<'_>);

    /// When [`tick`](Self::tick) is next due, on the clock of [`Turn::now_ms`].
    fn next_deadline_ms(&self) -> i64;

    fn tick(&mut self, turn: &mut Turn<'_>);
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("a record has kind {kind} and version {version}, which a newer Odraz wrote; run that release")]
    Newer { kind: i16, version: i16 },
    #[error("a record cannot be read: {0}")]
    Unreadable(#[from] DecodeError),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredRecord {
    pub key: Vec<u8>,
    /// `None` removes the key.
    pub value: Option<Vec<u8>>,
}

/// Takes a reply, perhaps many turns later. Dropping it tells the client that the coordinator has moved.
pub type Responder<T> = Box<dyn FnOnce(T) + Send>;

#[derive(Default)]
pub struct Output {
    pub records: Vec<StoredRecord>,
    /// To be called once `records`, and all records before them, are committed.
    pub replies: Vec<Box<dyn FnOnce() + Send>>,
}

/// The world as an operation sees it, and what the operation does to it.
pub struct Turn<'a> {
    pub image: &'a Image,
    /// A clock that never jumps, for deadlines.
    pub now_ms: i64,
    /// Time since 1970, for what is stored.
    pub wall_ms: i64,
    pub random_id: &'a dyn Fn() -> Uuid,
    pub output: Output,
}

impl Turn<'_> {
    pub fn reply<T: Send + 'static>(&mut self, responder: Responder<T>, reply: T) {
        self.output.replies.push(Box::new(move || responder(reply)));
    }

    pub(crate) fn write(&mut self, record: StoredRecord) {
        self.output.records.push(record);
    }

    pub(crate) fn after(&self, delay_ms: i32) -> i64 {
        self.now_ms.saturating_add(delay_ms.into())
    }
}

/// Who sent a request, and in which version.
#[derive(Debug, Clone, Default)]
pub struct Client {
    pub id: String,
    pub host: String,
    pub version: i16,
    /// `None` if no ACL binds the client.
    pub identity: Option<crate::Identity>,
}

/// The partition that holds a key. This is Java's string hash, so tools find a group where Kafka would put it.
pub fn partition_for(key: &str, partition_count: usize) -> i32 {
    let hash = key.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    (hash.checked_abs().unwrap_or(0) as usize % partition_count.max(1)) as i32
}
