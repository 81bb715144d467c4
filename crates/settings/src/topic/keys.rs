//! The topic keys of Kafka 4.4, and those that mirroring adds.

use crate::KeyDef;
use crate::Kind::{Boolean, Double, Int, List, Long, String as Text};
use crate::Validator::{Any, AtLeast, Between, BetweenOrMinusOne, OneOf, Replicas, SomeOf};
use crate::key::key;

const LONG_MAX: &str = "9223372036854775807";
const CODECS: &[&str] = &["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"];
const NO_EFFECT: &str = "Stored and reported for Kafka's tools; it has no effect.";

/// Every key that a topic can have, by name.
#[rustfmt::skip]
pub static TOPIC_KEYS: &[KeyDef] = &[
    key("cleanup.policy", List, "delete", SomeOf(&["compact", "delete"]), "Whether old records are deleted, compacted by key, both or neither.").inherits(&["log.cleanup.policy"]),
    key("compression.gzip.level", Int, "-1", BetweenOrMinusOne(1, 9), NO_EFFECT).inherits(&["compression.gzip.level"]),
    key("compression.lz4.level", Int, "9", Between(1, 17), NO_EFFECT).inherits(&["compression.lz4.level"]),
    key("compression.type", Text, "producer", OneOf(CODECS), "The codec of stored batches. Mirrored batches keep their own.").inherits(&["compression.type"]),
    key("compression.zstd.level", Int, "3", Between(-131_072, 22), NO_EFFECT).inherits(&["compression.zstd.level"]),
    key("delete.retention.ms", Long, "86400000", AtLeast(0), "How long compaction keeps tombstones and transaction markers.").inherits(&["log.cleaner.delete.retention.ms"]),
    key("errors.deadletterqueue.group.enable", Boolean, "false", Any, NO_EFFECT),
    key("file.delete.delay.ms", Long, "60000", AtLeast(0), NO_EFFECT).inherits(&["log.segment.delete.delay.ms"]),
    key("flush.messages", Long, LONG_MAX, AtLeast(1), "Sync the log to disk after this many records.").inherits(&["log.flush.interval.messages"]),
    key("flush.ms", Long, LONG_MAX, AtLeast(0), "Sync the log to disk after this long.").inherits(&["log.flush.interval.ms", "log.flush.scheduler.interval.ms"]),
    key("follower.replication.throttled.replicas", List, "", Replicas, NO_EFFECT),
    key("index.interval.bytes", Int, "4096", AtLeast(0), "Bytes of log between two index entries.").inherits(&["log.index.interval.bytes"]),
    key("leader.replication.throttled.replicas", List, "", Replicas, NO_EFFECT),
    key("local.retention.bytes", Long, "-2", AtLeast(-2), NO_EFFECT).inherits(&["log.local.retention.bytes"]),
    key("local.retention.ms", Long, "-2", AtLeast(-2), NO_EFFECT).inherits(&["log.local.retention.ms"]),
    key("max.compaction.lag.ms", Long, LONG_MAX, AtLeast(1), "The longest a record waits to be compacted.").inherits(&["log.cleaner.max.compaction.lag.ms"]),
    key("max.decompressed.message.bytes", Int, "2147483639", Between(1, 2_147_483_639), NO_EFFECT).inherits(&["max.decompressed.message.bytes"]),
    key("max.message.bytes", Int, "1048588", AtLeast(0), "The largest batch a producer may write. Mirrored batches are exempt.").inherits(&["message.max.bytes"]),
    key("message.timestamp.after.max.ms", Long, "3600000", AtLeast(0), "How far in the future a producer's timestamp may lie.").inherits(&["log.message.timestamp.after.max.ms"]),
    key("message.timestamp.before.max.ms", Long, LONG_MAX, AtLeast(0), "How far in the past a producer's timestamp may lie.").inherits(&["log.message.timestamp.before.max.ms"]),
    key("message.timestamp.type", Text, "CreateTime", OneOf(&["CreateTime", "LogAppendTime"]), "Whether records carry the producer's time or the broker's.").inherits(&["log.message.timestamp.type"]),
    key("min.cleanable.dirty.ratio", Double, "0.5", Between(0, 1), "The uncompacted share of a log at which compaction starts.").inherits(&["log.cleaner.min.cleanable.ratio"]),
    key("min.compaction.lag.ms", Long, "0", AtLeast(0), "How long a record is safe from compaction.").inherits(&["log.cleaner.min.compaction.lag.ms"]),
    key("min.insync.mirrors", Int, "0", Between(0, 16), "In-sync mirrors needed for `acks=all`, and for records to be shown. Never synced."),
    key("min.insync.replicas", Int, "1", AtLeast(1), "In-sync replicas needed for `acks=all`; counts for at most the replication factor.").inherits(&["min.insync.replicas"]),
    key("mirror.lag.time.max.ms", Long, "10000", AtLeast(1000), "How long a synchronous mirror may be behind or silent before it leaves the in-sync mirrors."),
    key("mirror.replication.throttled.replicas", List, "*", Replicas, "The replicas that `mirror.replication.throttled.rate` applies to while they copy. Empty is none."),
    key("mirror.unclean.leader.election.enable", Boolean, "false", Any, "When the source has lost records, whether the copy moves its own to the rescue topic and goes on, instead of failing."),
    key("preallocate", Boolean, "false", Any, NO_EFFECT).inherits(&["log.preallocate"]),
    key("remote.copy.lag.bytes", Long, "-1", AtLeast(-1), NO_EFFECT).inherits(&["log.remote.copy.lag.bytes"]),
    key("remote.copy.lag.ms", Long, "0", AtLeast(-1), NO_EFFECT).inherits(&["log.remote.copy.lag.ms"]),
    key("remote.log.copy.disable", Boolean, "false", Any, NO_EFFECT),
    key("remote.log.delete.on.disable", Boolean, "false", Any, NO_EFFECT),
    key("remote.storage.enable", Boolean, "false", Any, "There is no tiered storage, so `true` is refused."),
    key("retention.bytes", Long, "-1", Any, "The size per partition above which old segments go; -1 for no limit.").inherits(&["log.retention.bytes"]),
    key("retention.ms", Long, "604800000", AtLeast(-1), "The age at which segments go; -1 for no limit.").inherits(&["log.retention.ms", "log.retention.minutes", "log.retention.hours"]),
    key("segment.bytes", Int, "1073741824", AtLeast(1_048_576), "The size at which a new segment starts.").inherits(&["log.segment.bytes"]),
    key("segment.index.bytes", Int, "10485760", AtLeast(4), NO_EFFECT).inherits(&["log.index.size.max.bytes"]),
    key("segment.jitter.ms", Long, "0", AtLeast(0), NO_EFFECT).inherits(&["log.roll.jitter.ms", "log.roll.jitter.hours"]),
    key("segment.ms", Long, "604800000", AtLeast(1), "The age at which a new segment starts.").inherits(&["log.roll.ms", "log.roll.hours"]),
    key("unclean.leader.election.enable", Boolean, "false", Any, "Whether a replica that lacks records may become leader.").inherits(&["unclean.leader.election.enable"]),
];
