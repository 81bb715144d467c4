//! The settings of the transaction coordinator.

use crate::Kind::Int;
use crate::Validator::{AtLeast, Between};
use crate::key::key;
use crate::values::Values;
use crate::{KeyDef, SettingsError};

#[rustfmt::skip]
pub(super) static TRANSACTION_KEYS: &[KeyDef] = &[
    key("transaction.max.timeout.ms", Int, "900000", AtLeast(1), "The longest `transaction.timeout.ms` that a producer may ask for."),
    key("transactional.id.expiration.ms", Int, "604800000", AtLeast(1), "How long an unused transactional ID is kept."),
    key("transaction.remove.expired.transaction.cleanup.interval.ms", Int, "3600000", AtLeast(1), "How often to look for such IDs."),
    key("transactional.id.max.per.partition", Int, "100000", AtLeast(1), "The most transactional IDs in one partition of `__transaction_state`."),
    key("transaction.state.log.num.partitions", Int, "16", Between(1, 10_000), "Partitions of `__transaction_state`. It counts only when that topic is created."),
    key("transaction.state.log.min.isr", Int, "2", AtLeast(1), "The `min.insync.replicas` that it is created with."),
    key("transaction.state.log.segment.bytes", Int, "104857600", AtLeast(1_048_576), "The `segment.bytes` that it is created with."),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionSettings {
    pub max_timeout_ms: i32,
    pub id_expiration_ms: i64,
    pub expiration_check_interval_ms: i64,
    pub max_ids_per_partition: usize,
    pub topic_partitions: usize,
    pub topic_min_isr: i32,
    pub topic_segment_bytes: i32,
}

impl TransactionSettings {
    pub(super) fn parse(values: &Values) -> Result<Self, SettingsError> {
        Ok(Self {
            max_timeout_ms: values.get("transaction.max.timeout.ms")?,
            id_expiration_ms: values.get("transactional.id.expiration.ms")?,
            expiration_check_interval_ms: values
                .get("transaction.remove.expired.transaction.cleanup.interval.ms")?,
            max_ids_per_partition: values.get("transactional.id.max.per.partition")?,
            topic_partitions: values.get("transaction.state.log.num.partitions")?,
            topic_min_isr: values.get("transaction.state.log.min.isr")?,
            topic_segment_bytes: values.get("transaction.state.log.segment.bytes")?,
        })
    }
}
