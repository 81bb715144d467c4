//! What is counted as it happens: requests, connections and the bytes of topics. Only an error takes a lock.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use odraz_wire::Encoded;
use parking_lot::Mutex;
use prometheus_client::encoding::DescriptorEncoder;
use tokio::time::Instant;

use super::table::Value::{Counter, Gauge, Histogram};
use super::table::{Durations, Rows, Table, labels, total};
use crate::api::SERVED;

const SIZE_FIELD_BYTES: usize = 4;

#[rustfmt::skip]
pub(super) const APIS: Table<Arc<ApiTraffic>> = Table { labels: &["api"], metrics: &[
    ("odraz_requests_total", Counter(|api| total(&api.requests)), "Requests received, without those of a login"),
    ("odraz_request_duration_seconds", Histogram(|api| &api.durations), "From the end of a request to the end of its reply, with any long poll"),
    ("odraz_request_bytes_total", Counter(|api| total(&api.request_bytes)), "Bytes received"),
    ("odraz_response_bytes_total", Counter(|api| total(&api.response_bytes)), "Bytes sent"),
]};

#[rustfmt::skip]
pub(super) const ERRORS: Table<u64> = Table { labels: &["api", "error"], metrics: &[
    ("odraz_request_errors_total", Counter(|count| Some(*count as f64)), "Replies with an error in any part, by Kafka's name of the first"),
]};

#[rustfmt::skip]
pub(super) const LISTENERS: Table<Arc<ListenerTraffic>> = Table { labels: &["listener"], metrics: &[
    ("odraz_connections", Gauge(|l| total(&l.open)), "Open connections"),
    ("odraz_connections_accepted_total", Counter(|l| total(&l.accepted)), "Connections accepted"),
    ("odraz_connections_refused_total", Counter(|l| total(&l.refused)), "Connections refused as there were too many"),
    ("odraz_authentication_failures_total", Counter(|l| total(&l.failed_logins)), "Connections closed for a failed TLS handshake or login"),
    ("odraz_protocol_errors_total", Counter(|l| total(&l.protocol_errors)), "Connections closed for another protocol, or a request that cannot be served"),
]};

pub struct Traffic {
    /// In the order of [`SERVED`].
    apis: Vec<Arc<ApiTraffic>>,
    listeners: Mutex<BTreeMap<String, Arc<ListenerTraffic>>>,
    /// A topic's counters last as long as one of its replicas is here.
    topics: Mutex<BTreeMap<String, Weak<TopicTraffic>>>,
    pub isr_shrinks: AtomicU64,
    pub isr_expands: AtomicU64,
    /// Held while the disks are asked for their room.
    pub(super) disk_turn: Mutex<()>,
}

#[derive(Default)]
pub(super) struct ApiTraffic {
    requests: AtomicU64,
    request_bytes: AtomicU64,
    response_bytes: AtomicU64,
    durations: Durations,
    errors: Mutex<BTreeMap<&'static str, u64>>,
}

#[derive(Default)]
pub struct ListenerTraffic {
    open: AtomicU64,
    accepted: AtomicU64,
    pub refused: AtomicU64,
    pub failed_logins: AtomicU64,
    pub protocol_errors: AtomicU64,
}

#[derive(Default)]
pub struct TopicTraffic {
    pub(super) produced_bytes: AtomicU64,
    pub(super) produced_records: AtomicU64,
    pub(super) fetched_bytes: AtomicU64,
    pub(super) replicated_bytes: AtomicU64,
}

/// A request that has yet to be answered.
pub struct ApiCall {
    position: usize,
    began: Instant,
}

/// Counts as an open connection until it is dropped.
pub struct OpenConnection(Arc<ListenerTraffic>);

impl Default for Traffic {
    fn default() -> Self {
        Self {
            apis: SERVED.iter().map(|_| Arc::default()).collect(),
            listeners: Mutex::default(),
            topics: Mutex::default(),
            isr_shrinks: AtomicU64::new(0),
            isr_expands: AtomicU64::new(0),
            disk_turn: Mutex::new(()),
        }
    }
}

impl Traffic {
    /// `None` for an API that is not served.
    pub fn begin(&self, api_key: i16, size_bytes: usize) -> Option<ApiCall> {
        let position = SERVED.iter().position(|api| api.key == api_key)?;
        self.apis[position].requests.fetch_add(1, Relaxed);
        self.apis[position].request_bytes.fetch_add((SIZE_FIELD_BYTES + size_bytes) as u64, Relaxed);
        Some(ApiCall { position, began: Instant::now() })
    }

    pub fn note_reply(&self, call: &ApiCall, reply: &Encoded) {
        let api = &self.apis[call.position];
        let size_bytes = reply.bytes.len() + reply.holes.iter().map(|hole| hole.len).sum::<usize>();
        api.response_bytes.fetch_add(size_bytes as u64, Relaxed);
        if let Some(code) = reply.first_error {
            // A source can hand any number through.
            *api.errors.lock().entry(code.name().unwrap_or("OTHER")).or_default() += 1;
        }
    }

    pub fn end(&self, call: ApiCall) {
        self.apis[call.position].durations.observe(call.began.elapsed());
    }

    pub fn of_listener(&self, name: &str) -> Arc<ListenerTraffic> {
        self.listeners.lock().entry(name.to_owned()).or_default().clone()
    }

    pub fn of_topic(&self, name: &str) -> Arc<TopicTraffic> {
        let mut topics = self.topics.lock();
        if let Some(traffic) = topics.get(name).and_then(Weak::upgrade) {
            return traffic;
        }
        if topics.len().is_power_of_two() {
            topics.retain(|_, traffic| traffic.strong_count() > 0);
        }
        let traffic = Arc::<TopicTraffic>::default();
        topics.insert(name.to_owned(), Arc::downgrade(&traffic));
        traffic
    }
}

impl ListenerTraffic {
    pub fn accept(self: &Arc<Self>) -> OpenConnection {
        self.accepted.fetch_add(1, Relaxed);
        self.open.fetch_add(1, Relaxed);
        OpenConnection(self.clone())
    }
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Relaxed);
    }
}

impl TopicTraffic {
    pub fn note_produced(&self, size_bytes: u64, records: u64) {
        self.produced_bytes.fetch_add(size_bytes, Relaxed);
        self.produced_records.fetch_add(records, Relaxed);
    }

    pub fn note_fetched(&self, size_bytes: usize, by_follower: bool) {
        let counter = if by_follower { &self.replicated_bytes } else { &self.fetched_bytes };
        counter.fetch_add(size_bytes as u64, Relaxed);
    }
}

pub(super) fn encode(encoder: &mut DescriptorEncoder<'_>, traffic: &Traffic) -> fmt::Result {
    let (mut apis, mut errors) = (Rows::new(), Rows::new());
    for (api, counted) in SERVED.iter().zip(&traffic.apis).filter(|(_, api)| api.requests.load(Relaxed) > 0) {
        apis.push((labels([api.name]), counted.clone()));
        errors.extend(counted.errors.lock().iter().map(|(error, count)| (labels([api.name, error]), *count)));
    }
    APIS.encode(encoder, &apis)?;
    ERRORS.encode(encoder, &errors)?;
    let listeners: Rows<_> =
        traffic.listeners.lock().iter().map(|(name, it)| (labels([name]), it.clone())).collect();
    LISTENERS.encode(encoder, &listeners)
}
