//! One act of `cargo xtask chaos`.

use std::time::Duration;

use odraz_chaos::Options;

use crate::support::*;

#[test]
fn a_topic_moves_through_faults_without_an_anomaly() {
    let report = odraz_chaos::run(&Options {
        odraz: ODRAZ.into(),
        seed: Some(1),
        duration: Duration::ZERO,
        patience: DEADLINE,
        faults: Vec::new(),
        keep: concat!(env!("CARGO_TARGET_TMPDIR"), "/chaos").into(),
    });
    assert!(report.anomalies.is_empty(), "{report}");
    assert!(report.faults.len() >= 6, "{report}");
    let total = |name: &str| report.totals.iter().find(|total| total.0 == name).unwrap().1;
    for name in ["pauses", "failbacks", "switchovers", "committed transactions", "reads"] {
        assert!(total(name) > 0, "{report}");
    }
}
