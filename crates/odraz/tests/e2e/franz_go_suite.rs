//! franz-go's own tests, with Odraz as their broker.

use std::collections::BTreeMap;

use odraz_wire::Request;
use odraz_wire::messages::{ApiVersionsRequest, ProduceRequest};

use crate::support::*;

/// Why a test cannot run. A reason that shows in what the node advertises is checked against it.
#[derive(Debug, Clone, Copy)]
enum Reason {
    /// It logs in with an unsigned token, which no listener accepts.
    SendsUnsignedToken,
    /// It needs a broker that advertises Produce from version 3. Odraz advertises it from 0, as Kafka 4 does,
    /// because older librdkafka would otherwise not compress.
    AdvertisesOldProduce,
}

/// They need a listener with SCRAM, and so a run of their own.
const SCRAM: [&str; 2] = ["TestSCRAMAuth", "TestSCRAMAuthBadCredentials"];

/// Tests that skip themselves.
const SKIPPED: &[(&str, Reason)] = &[
    ("TestIssueProduceBrokerTooOldFailsRecords", Reason::AdvertisesOldProduce),
    ("TestOAuthAuth", Reason::SendsUnsignedToken),
];

/// It subscribes to two topics and to `__consumer_offsets`, stops polling once any two have given records, and
/// then requires that those were its own. With several brokers, the order of their replies decides, so
/// it fails now and then on three brokers of Kafka too.
const RACES_ON_SEVERAL_BROKERS: &str = "Test848RegexBrokerResolves";

pub const QUICK: &[&str] = &[
    "TestAddRemovePartitions",
    "TestClient_ProduceLargeMessages",
    "TestConsumeRegex",
    "TestGroupSimple",
    "TestPauseIssue489",
    "TestPing",
    "TestShareGroup",
    "TestUnknownGroupOffsetFetchPinned",
];

const RECORDS: usize = 20_000;

fn is_listed(list: &[(&str, Reason)], test: &str) -> bool {
    list.iter().any(|(name, _)| *name == test)
}

fn assert_reasons_hold(bootstrap: &str, known_tests: &[String]) {
    let apis = RawConnection::connect(bootstrap).call(&ApiVersionsRequest::default(), 0).api_keys;
    let first_version = |key| apis.iter().find(|api| api.api_key == key).map(|api| api.min_version);
    for (test, reason) in SKIPPED {
        assert!(
            known_tests.iter().any(|known| known == test),
            "franz-go has no {test}; take it off the list"
        );
        let holds = match *reason {
            Reason::SendsUnsignedToken => true,
            Reason::AdvertisesOldProduce => first_version(ProduceRequest::API.key) == Some(0),
        };
        assert!(holds, "{reason:?} is no longer true; take {test} off the list");
    }
}

/// Runs the tests that are `chosen`. Each must pass, or skip itself for a listed reason.
pub fn assert_suite_passes(
    bootstrap: &str,
    replication_factor: usize,
    chosen: impl Fn(&str) -> bool,
) -> usize {
    let suite = FranzGoSuite::prepare();
    let known = suite.tests();
    assert_reasons_hold(bootstrap, &known);
    let is_sound = |test: &str| replication_factor == 1 || test != RACES_ON_SEVERAL_BROKERS;
    let tests: Vec<&str> = known
        .iter()
        .map(String::as_str)
        .filter(|test| chosen(test) && is_sound(test) && !SCRAM.contains(test))
        .collect();
    let run = suite.run(&tests, bootstrap, replication_factor, RECORDS);
    println!("{}", run.report);

    let ran = tests.iter().copied().chain(run.verdicts.keys().map(String::as_str));
    let surprises: BTreeMap<&str, Option<&Verdict>> = ran
        .map(|test| (test, run.verdicts.get(test)))
        .filter(|&(test, verdict)| {
            verdict != Some(if is_listed(SKIPPED, test) { &Verdict::Skipped } else { &Verdict::Passed })
        })
        .collect();
    assert!(surprises.is_empty() && run.succeeded, "the suite failed: {surprises:#?}");
    // TestGroupETL passes without checking anything once a broker has refused a commit as stale.
    assert!(!run.report.contains("skipping validation"), "a test passed without its checks");
    tests.len()
}

#[test]
fn a_choice_of_its_tests_passes_on_one_node() {
    let node = OdrazNode::start(ODRAZ, &[]);
    assert_eq!(assert_suite_passes(&node.bootstrap(), 1, |test| QUICK.contains(&test)), QUICK.len());
}

#[test]
#[ignore = "slow"]
fn its_tests_of_scram_pass() {
    let settings = [
        "sasl.enabled.mechanisms=SCRAM-SHA-256",
        "sasl.scram.first.user=ann",
        "sasl.scram.first.password=for-tests",
    ];
    let node = OdrazNode::start_with_listeners(ODRAZ, &["SASL_PLAINTEXT"], &settings);
    let suite = FranzGoSuite::prepare().logging_in("ann", "for-tests");
    let run = suite.run(&SCRAM, &node.address("SASL_PLAINTEXT"), 1, RECORDS);
    assert_eq!(run.verdicts, SCRAM.map(|test| (test.to_owned(), Verdict::Passed)).into(), "{}", run.report);
}

#[test]
#[ignore = "full matrix"]
fn all_of_its_broker_tests_pass_on_one_node() {
    let node = OdrazNode::start(ODRAZ, &[]);
    assert!(assert_suite_passes(&node.bootstrap(), 1, |_| true) > QUICK.len());
}

#[test]
#[ignore = "full matrix"]
fn its_transactions_pass_on_one_node_and_on_three() {
    for size in [1, 3] {
        let cluster = OdrazCluster::start(ODRAZ, size, &[]);
        assert_eq!(assert_suite_passes(&cluster.bootstrap(), size as usize, |test| test == "TestTxnEtl"), 1);
    }
}
