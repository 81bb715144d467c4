//! Fits a node's bounds into the memory that it may use.

use crate::key::find;
use crate::{NODE_KEYS, Properties};

pub const MEMORY_LIMIT: &str = "memory.limit.bytes";
/// One request, one reply and one decompressed batch may each take this part of the limit.
const LARGEST_ITEM_DIVISOR: u64 = 8;
/// The default of each key is at most the limit divided by this.
const DIVISORS: [(&str, u64); 5] = [
    ("socket.request.max.bytes", LARGEST_ITEM_DIVISOR),
    ("queued.max.request.bytes", 16),
    ("mirror.backlog.memory.bytes", 8),
    ("log.cleaner.dedupe.buffer.size", 16),
    // A quarter of the memory, at about 32 KiB each.
    ("max.connections", 4 * (32 << 10)),
];

/// Sets the keys that are not set, and whose defaults are too large for the limit.
pub(super) fn fit_defaults(properties: &mut Properties, limit_bytes: u64) {
    for (key, divisor) in DIVISORS {
        let default = find(&NODE_KEYS, key).and_then(|def| def.default?.parse::<u64>().ok());
        if default.is_some_and(|default| limit_bytes / divisor < default) {
            properties.entry(key.to_owned()).or_insert_with(|| (limit_bytes / divisor).to_string());
        }
    }
}

pub(super) fn largest_item_bytes(limit_bytes: Option<u64>) -> usize {
    limit_bytes.and_then(|limit| (limit / LARGEST_ITEM_DIVISOR).try_into().ok()).unwrap_or(usize::MAX)
}
