//! The cache of incremental fetch sessions (KIP-227). A client that finds it full fetches without one.

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_wire::ErrorCode;
use odraz_wire::messages::FetchRequest;
use parking_lot::Mutex;

use super::session::Session;
use crate::environment::Environment;

const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;
/// A session that has been unused for this long gives way to a new one.
const EVICTION_AGE_MS: i64 = 120_000;
/// Over all sessions, which bounds their memory.
const MAX_CACHED_PARTITIONS: usize = 500_000;

type Shared = Arc<tokio::sync::Mutex<Session>>;

pub struct FetchSessions {
    max_sessions: usize,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    slots: BTreeMap<i32, Slot>,
    partitions: usize,
}

struct Slot {
    session: Shared,
    by_id: bool,
    next_epoch: i32,
    partitions: usize,
    last_used_ms: i64,
}

impl FetchSessions {
    pub fn new(max_sessions: usize) -> Self {
        Self { max_sessions, cache: Mutex::default() }
    }

    /// The session for this request, with the request's partitions moved into it.
    pub fn open(
        &self,
        request: &mut FetchRequest,
        by_id: bool,
        env: &Environment,
    ) -> Result<Shared, ErrorCode> {
        let (topics, forgotten) =
            (std::mem::take(&mut request.topics), std::mem::take(&mut request.forgotten_topics_data));
        let now_ms = env.uptime_ms();
        if [OPENING_EPOCH, CLOSING_EPOCH].contains(&request.session_epoch) {
            let mut session = Session::new(0, by_id);
            session.update(topics, Vec::new());
            let mut cache = self.cache.lock();
            cache.remove(request.session_id);
            let partitions = session.len();
            if request.session_epoch == CLOSING_EPOCH
                || !cache.make_room(self.max_sessions, partitions, now_ms)
            {
                return Ok(Arc::new(session.into()));
            }
            while session.id == 0 || cache.slots.contains_key(&session.id) {
                session.id = env.random() as i32 & i32::MAX;
            }
            let (id, session): (i32, Shared) = (session.id, Arc::new(session.into()));
            cache.insert(
                id,
                Slot { session: session.clone(), by_id, next_epoch: 1, partitions, last_used_ms: now_ms },
            );
            return Ok(session);
        }
        let mut cache = self.cache.lock();
        match cache.slots.get(&request.session_id) {
            Some(slot) if slot.next_epoch != request.session_epoch => {
                return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
            }
            Some(slot) if slot.by_id != by_id => return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR),
            _ => {}
        }
        // From here on, an error ends the session.
        let slot = cache.remove(request.session_id).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        let shared = slot.session.clone();
        let mut session = shared.try_lock().map_err(|_| ErrorCode::INVALID_FETCH_SESSION_EPOCH)?;
        session.update(topics, forgotten);
        let partitions = session.len();
        if partitions == 0 {
            session.id = 0;
        } else if cache.make_room(self.max_sessions, partitions, now_ms) {
            let next_epoch = slot.next_epoch.checked_add(1).unwrap_or(1);
            cache.insert(session.id, Slot { next_epoch, partitions, last_used_ms: now_ms, ..slot });
        } else {
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        }
        drop(session);
        Ok(shared)
    }
}

impl Cache {
    fn insert(&mut self, id: i32, slot: Slot) {
        self.partitions += slot.partitions;
        self.slots.insert(id, slot);
    }

    fn remove(&mut self, id: i32) -> Option<Slot> {
        self.slots.remove(&id).inspect(|slot| self.partitions -= slot.partitions)
    }

    fn make_room(&mut self, max_sessions: usize, partitions: usize, now_ms: i64) -> bool {
        let fits = |cache: &Self| {
            cache.slots.len() < max_sessions && cache.partitions + partitions <= MAX_CACHED_PARTITIONS
        };
        if !fits(self) {
            self.slots.retain(|_, slot| now_ms - slot.last_used_ms < EVICTION_AGE_MS);
            self.partitions = self.slots.values().map(|slot| slot.partitions).sum();
        }
        fits(self)
    }
}
