//! Faults that strike one call of a chosen Kafka API. They need connections without TLS.

use std::collections::BTreeMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use odraz_wire::Api;
use parking_lot::Mutex;

use super::Direction;
use crate::wait_until;

/// The size, the API key, the version and the correlation ID.
const REQUEST_HEAD_BYTES: usize = 12;
/// The size and the correlation ID.
const REPLY_HEAD_BYTES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mishap {
    /// The target answers, and the connection is cut in place of the reply.
    LostReply,
    /// The connection is cut in place of the request.
    LostRequest,
    /// The request arrives this much later, and is answered.
    HeldRequest(Duration),
    /// The client's connection is cut at once, and the request still arrives this much later.
    LateRequest(Duration),
}

/// One mishap that waits for its call; see [`crate::Proxy::aim`].
#[derive(Clone)]
pub struct Aim(Arc<Shot>);

struct Shot {
    api: Api,
    mishap: Mishap,
    is_spent: AtomicBool,
    has_hit: AtomicBool,
}

impl Aim {
    pub fn new(api: Api, mishap: Mishap) -> Aim {
        Aim(Arc::new(Shot { api, mishap, is_spent: false.into(), has_hit: false.into() }))
    }

    /// Waits until the mishap has befallen a call, and is over.
    #[track_caller]
    pub fn wait_for_hit(&self) {
        let Shot { api, mishap, has_hit, .. } = &*self.0;
        wait_until(&format!("a call of {} to suffer {mishap:?}", api.name), || {
            has_hit.load(Ordering::Relaxed).then_some(())
        });
    }

    fn awaits(&self, api_key: i16) -> bool {
        self.0.api.key == api_key && !self.0.is_spent.load(Ordering::Relaxed)
    }

    /// Gives a strike only once.
    fn strike_at(&self, position: usize) -> Option<Strike> {
        (!self.0.is_spent.swap(true, Ordering::Relaxed)).then(|| Strike { aim: self.clone(), position })
    }
}

/// A mishap of the frame that begins at `position` of the bytes that were just read.
pub(super) struct Strike {
    aim: Aim,
    position: usize,
}

impl Strike {
    /// From where on nothing is passed any more.
    pub fn lost_from(&self) -> Option<usize> {
        matches!(self.aim.0.mishap, Mishap::LostReply | Mishap::LostRequest).then_some(self.position)
    }

    /// Comes before the bytes are passed on.
    pub fn begin(&self, sender: &TcpStream) {
        let (cut, delay) = match self.aim.0.mishap {
            Mishap::LostReply | Mishap::LostRequest => (Some(Shutdown::Both), Duration::ZERO),
            Mishap::HeldRequest(delay) => (None, delay),
            // The rest of the request can still be read.
            Mishap::LateRequest(delay) => (Some(Shutdown::Write), delay),
        };
        let _ = cut.map(|how| sender.shutdown(how));
        std::thread::sleep(delay);
    }

    pub fn end(self) {
        self.aim.0.has_hit.store(true, Ordering::Relaxed);
    }
}

/// Follows the frames in one direction of a connection.
pub(super) struct Tap {
    pub direction: Direction,
    /// As much as has come of the next frame's head.
    head: Vec<u8>,
    body_bytes_left: usize,
    /// The correlation IDs of the replies that are aimed at. Both directions share them.
    marked: Arc<Mutex<BTreeMap<Vec<u8>, Aim>>>,
}

impl Tap {
    /// For the requests, and for the replies.
    pub fn pair() -> [Tap; 2] {
        let marked = Arc::default();
        [Direction::Requests, Direction::Replies].map(|direction| Tap {
            direction,
            head: Vec::new(),
            body_bytes_left: 0,
            marked: Arc::clone(&marked),
        })
    }

    /// Must see every byte, also while there is no aim.
    pub fn inspect(&mut self, bytes: &[u8], aim: Option<&Aim>) -> Option<Strike> {
        self.heads_in(bytes).into_iter().find_map(|(position, head)| {
            let (correlation_id, mut marked) = (&head[head.len() - 4..], self.marked.lock());
            if self.direction == Direction::Replies {
                return marked.remove(correlation_id)?.strike_at(position);
            }
            let aim = aim.filter(|aim| aim.awaits(i16::from_be_bytes([head[4], head[5]])))?;
            if aim.0.mishap != Mishap::LostReply {
                return aim.strike_at(position);
            }
            // The aim is not spent yet, as this reply may never come.
            marked.insert(correlation_id.to_vec(), aim.clone());
            None
        })
    }

    /// The heads that these bytes complete, and where each begins. That is 0 if it began in earlier bytes.
    fn heads_in(&mut self, bytes: &[u8]) -> Vec<(usize, Vec<u8>)> {
        let head_bytes =
            if self.direction == Direction::Requests { REQUEST_HEAD_BYTES } else { REPLY_HEAD_BYTES };
        let (mut heads, mut position) = (Vec::new(), 0);
        while position < bytes.len() {
            if self.body_bytes_left > 0 {
                let passed = self.body_bytes_left.min(bytes.len() - position);
                self.body_bytes_left -= passed;
                position += passed;
                continue;
            }
            self.head.push(bytes[position]);
            position += 1;
            if self.head.len() == head_bytes {
                let head = std::mem::take(&mut self.head);
                let size_bytes = u32::from_be_bytes([head[0], head[1], head[2], head[3]]) as usize;
                self.body_bytes_left = size_bytes.saturating_sub(head_bytes - 4);
                heads.push((position.saturating_sub(head_bytes), head));
            }
        }
        heads
    }
}

#[cfg(test)]
mod tests {
    use odraz_wire::messages::{FetchRequest, MetadataRequest};
    use odraz_wire::{Request, frame};

    use super::*;

    #[test]
    fn a_request_is_found_however_the_reads_are_split() {
        let other = frame::encode_request(&MetadataRequest::default(), 7, 1, "test");
        let aimed_at = frame::encode_request(&FetchRequest::default(), 10, 2, "test");
        let stream = [&other[..], &aimed_at[..], &aimed_at[..]].concat();
        for read_bytes in 1..=stream.len() {
            let (aim, [mut tap, _]) = (Aim::new(FetchRequest::API, Mishap::LostRequest), Tap::pair());
            let strikes = stream.chunks(read_bytes).enumerate().filter_map(|(index, bytes)| {
                Some(index * read_bytes + tap.inspect(bytes, Some(&aim))?.lost_from()?)
            });
            let (cuts, head) = (Vec::from_iter(strikes), other.len()..other.len() + REQUEST_HEAD_BYTES);
            assert!(matches!(cuts[..], [cut] if head.contains(&cut)), "{cuts:?} in reads of {read_bytes}");
        }
    }
}
