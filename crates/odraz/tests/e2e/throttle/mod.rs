//! The limit on the rate of copying.
//!
//! A busy machine can only slow a copy down, so these tests assert upper bounds. The server's unit tests have both.
//! At a rate of 1, a connection gets one batch and then waits for hours.

mod rates;
mod turns;
mod urgent;

use odraz_wire::messages::incremental_alter_configs::*;

use crate::support::*;

const RATE: &str = "mirror.replication.throttled.rate";
const REPLICAS: &str = "mirror.replication.throttled.replicas";

/// Sets a config of a broker, or of all with an empty name. `None` deletes it.
fn alter_broker(node: &OdrazNode, broker: &str, key: &str, value: Option<&str>) -> (ErrorCode, String) {
    let change = AlterableConfig {
        name: key.into(),
        config_operation: value.is_none().into(),
        value: value.map(Into::into),
    };
    let resource =
        AlterConfigsResource { resource_type: 4, resource_name: broker.into(), configs: vec![change] };
    let request = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false };
    let response = RawConnection::connect(&node.bootstrap()).call(&request, 1).responses.remove(0);
    (response.error_code, response.error_message.unwrap_or_default())
}

/// The bytes of partition 0, at its leader.
fn size_of(bootstrap: &str, topic: &str) -> f64 {
    fetch_all_batches(bootstrap, topic, 0).iter().map(|batch| batch.bytes.len() as f64).sum()
}

#[track_caller]
fn wait_until_held(standby: &Standby) {
    let waited = || metric(standby, "odraz_mirror_throttled_seconds_total", MIRROR);
    let before = waited();
    wait_until("a wait for the throttle", || waited().filter(|now| *now > before.unwrap_or(0.0)));
}
