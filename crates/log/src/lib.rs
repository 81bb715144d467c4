//! One partition's log, in Kafka's segment format.
