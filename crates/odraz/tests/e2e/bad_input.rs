//! Mistakes get a clear error, and change nothing.

use odraz_wire::frame::encode_request;
use odraz_wire::messages::MetadataRequest;

use crate::support::*;

#[test]
fn wrong_source_address_is_explained_and_not_saved() {
    let (node, unused) = (OdrazNode::start(ODRAZ, &[]), Port::reserve());
    let create = |source: &str| create_mirror(&node, MIRROR, source, ".*", &[]);
    assert_fails(&create(&unused.address()), 1, &[&unused.address(), "connection refused"]);
    assert_fails(&create(&node.http_address()), 1, &[&node.http_address(), "Kafka"]);
    assert_fails(&create("127.0.0.1:port"), 2, &["--source", "127.0.0.1:port"]);
    assert_eq!(node.cli(&["mirror", "list", "--json"]).success().trim(), "[]");
}

#[test]
fn command_for_a_node_that_is_not_there_names_the_address() {
    let absent = OdrazNode::new(ODRAZ, &[]);
    assert_fails(&absent.cli(&["mirror", "list"]), 1, &[&absent.bootstrap(), "connection refused"]);
    let at_kafka =
        run(std::process::Command::new(ODRAZ).args(["mirror", "list", "-b", &kafka().bootstrap()]));
    assert_fails(&at_kafka, 1, &["not an Odraz node"]);
}

#[test]
fn bad_patterns_names_and_settings_leave_the_mirror_running() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "mistakes", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let cases = [
        ("start dr --topics orders-(", 2, "orders-("),
        ("pause dr --topics nothing", 1, "nothing"),
        ("pause typo --all", 1, "typo"),
        ("describe typo", 1, "typo"),
        ("alter dr --set topics.exclude=[", 1, "topics.exclude"),
        ("alter dr --set deletion.delay.ms=soon", 1, "deletion.delay.ms"),
        ("alter dr --unset bootstrap.servers", 1, "bootstrap.servers"),
    ];
    for (line, code, phrase) in cases {
        assert_fails(
            &standby.cli(&Vec::from_iter(["mirror"].into_iter().chain(line.split(' ')))),
            code,
            &[phrase],
        );
    }
    produce(&kafka, &topic, 0, 10..20);
    standby.assert_exact(&topic, 1);
}

#[test]
fn malformed_request_ends_only_its_own_connection() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "malformed", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let mut bystander = RawConnection::connect(&standby.bootstrap());

    let valid = encode_request(&MetadataRequest { topics: Some(vec![]), ..Default::default() }, 1, 1, "test");
    let patched = |at: usize, bytes: &[u8]| [&valid[..at], bytes, &valid[at + bytes.len()..]].concat();
    let requests = [
        ("a negative size", (-1i32).to_be_bytes().to_vec()),
        ("a size above the limit", i32::MAX.to_be_bytes().to_vec()),
        ("half a header", vec![0, 0, 0, 2, 0, 3]),
        ("an unknown API", patched(4, &999i16.to_be_bytes())),
        ("an unknown version", patched(6, &999i16.to_be_bytes())),
        ("more topics than bytes", patched(valid.len() - 4, &i32::MAX.to_be_bytes())),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
    ];
    for (fault, bytes) in requests {
        let logged_bytes = standby.stderr().len();
        let mut connection = RawConnection::connect(&standby.bootstrap());
        connection.send_bytes(&bytes)?;
        assert_eq!(connection.receive_frame()?, None, "{fault}");
        wait_until(&format!("a line in the log about {fault}"), || {
            standby.stderr()[logged_bytes..].contains("127.0.0.1").then_some(())
        });
    }
    assert_eq!(bystander.list_offset(&topic, 0, -1)?, 10);
    assert!(!standby.stderr().contains("panicked"));
    standby.assert_exact(&topic, 1);
    Ok(())
}
