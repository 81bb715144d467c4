//! Real scrapes of a source and its standby, in health and after the source's loss.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use odraz_wire::messages::MetadataRequest;

use super::deployed::used_metrics;
use super::{WRITE_BACK_METRICS, promtool, read_in_repository};
use crate::support::*;

const TOPIC: &str = "orders";
const LAGS: [&str; 3] = ["odraz_mirror_lag_records", "odraz_mirror_lag_bytes", "odraz_mirror_lag_seconds"];

/// Returns the scrape.
#[track_caller]
pub fn assert_promtool_accepts(node: &OdrazNode) -> String {
    let (dir, body) = (temp_dir("scrape"), node.http_get("/metrics").body);
    let file = dir.path().join("metrics");
    fs::write(&file, &body).unwrap();
    let output = promtool().args(["check", "metrics"]).stdin(fs::File::open(file).unwrap()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    body
}

pub fn sampled_names(scrape: &str) -> BTreeSet<String> {
    let samples = scrape.lines().filter(|line| !line.starts_with('#'));
    samples.filter_map(|line| line.split(['{', ' ']).next()).map(str::to_owned).collect()
}

/// With its headers.
fn scrape_accepting(node: &OdrazNode, types: &str) -> Outcome<String> {
    let (mut stream, mut reply) = (TcpStream::connect(node.http_address())?, String::new());
    write!(stream, "GET /metrics HTTP/1.0\r\nAccept: {types}\r\n\r\n")?;
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}

#[test]
fn scrapes_are_valid_complete_and_show_no_lag_of_a_lost_source() -> Outcome {
    let mut source = OdrazNode::start(ODRAZ, &[]);
    java().producer(&source.bootstrap(), &[]).send(TOPIC, &Record::generate(0, 0..50, 100))?;
    java().admin(&source.bootstrap(), &[]).alter_group_offsets("billing", &[(TOPIC, 0, 5)])?;
    let settings = ["mode=sync", "mirror.replication.throttled.rate=1000000000"];
    let standby = Standby::with_copy(&source.bootstrap(), TOPIC, &settings);
    assert!(java().producer(&standby.bootstrap(), &[]).send(TOPIC, &[Record::new("refused")]).is_err());
    assert_becomes(Some(1.0), || metric(&standby, "odraz_mirror_in_sync", TOPIC));
    assert_becomes([Some(0.0); 3], || LAGS.map(|lag| metric(&standby, lag, TOPIC)));
    assert_becomes(Some(1.0), || metric(&standby, "odraz_groups", r#"type="classic",state="Empty""#));
    assert_eq!(
        metric(&standby, "odraz_request_errors_total", r#"api="Produce",error="POLICY_VIOLATION""#),
        Some(1.0)
    );

    let size: usize = standby.batches(TOPIC).iter().map(|batch| batch.bytes.len()).sum();
    let of_topic = |node: &OdrazNode, name| metric(node, name, TOPIC);
    assert_eq!(of_topic(&source, "odraz_topic_produced_records_total"), Some(50.0));
    assert_eq!(of_topic(&source, "odraz_topic_produced_bytes_total"), Some(size as f64));
    assert_eq!(of_topic(&standby, "odraz_log_size_bytes"), Some(size as f64));
    assert!(of_topic(&standby, "odraz_topic_fetched_bytes_total") >= Some(size as f64));
    assert!(metric(&standby, "odraz_response_bytes_total", r#"api="Fetch""#) > Some(size as f64));
    let mut scrapes = [&source, &*standby].map(assert_promtool_accepts).concat();

    for lose in [OdrazNode::pause as fn(&mut OdrazNode), OdrazNode::kill] {
        source.resume();
        assert_becomes([Some(0.0); 3], || LAGS.map(|lag| metric(&standby, lag, TOPIC)));
        lose(&mut source);
        assert_becomes([None; 3], || LAGS.map(|lag| metric(&standby, lag, TOPIC)));
        assert_eq!(["/healthz", "/readyz"].map(|path| standby.http_get(path).status), [200, 200]);
    }
    // The verdict waits for this much silence.
    standby.alter("check.max.contact.age.ms=1");
    assert_becomes(Some(1.0), || metric(&standby, "odraz_mirror_verdict", "not-ready"));
    assert_becomes(Some(1.0), || metric(&standby, "odraz_mirror_finding", r#"code="contact""#));
    scrapes += &assert_promtool_accepts(&standby);
    let mut used = used_metrics();
    used.retain(|name| !name.starts_with(WRITE_BACK_METRICS));
    assert_eq!(Vec::from_iter(used.difference(&sampled_names(&scrapes))), Vec::<&String>::new());

    let declared = scrapes.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let page = read_in_repository("docs/monitoring.md");
    let documented = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let documented = documented.filter(|name| name.starts_with("odraz_") || name.starts_with("process_"));
    assert_eq!(BTreeSet::from_iter(declared), BTreeSet::from_iter(documented));
    Ok(())
}

#[test]
fn requests_connections_and_the_process_are_measured_in_both_formats() -> Outcome {
    let (before_ms, node) =
        (now_ms(), OdrazNode::start(ODRAZ, &["--set", "auto.create.topics.enable=false"]));
    let mut client = RawConnection::connect(&node.bootstrap());
    client.call(&MetadataRequest::default(), 12);
    client.metadata(&["absent"])?;
    let of_metadata = |name| metric(&node, name, r#"api="Metadata""#);
    assert_becomes(Some(2.0), || of_metadata("odraz_request_duration_seconds_count"));
    assert_eq!(of_metadata("odraz_requests_total"), Some(2.0));
    assert_eq!(metric(&node, "odraz_request_errors_total", "UNKNOWN_TOPIC_OR_PARTITION"), Some(1.0));
    assert_eq!(metric(&node, "odraz_connections", "PLAINTEXT"), Some(1.0));

    // No client makes a label: this one asks for API key 12345.
    client.send_bytes(&[0, 0, 0, 10, 0x30, 0x39, 0, 0, 0, 0, 0, 1, 0xff, 0xff])?;
    assert_becomes(Some(0.0), || metric(&node, "odraz_connections", "PLAINTEXT"));
    assert_eq!(metric(&node, "odraz_protocol_errors_total", "PLAINTEXT"), Some(1.0));
    assert_eq!(metric(&node, "odraz_requests_total", ""), Some(2.0));

    let value = |name| metric(&node, name, "").unwrap();
    // The kernel knows its boot time to a second.
    let started_ms = (value("process_start_time_seconds") * 1000.0) as i64;
    assert!(
        (before_ms - 60_000..now_ms() + 60_000).contains(&started_ms),
        "{started_ms} is not near {before_ms}"
    );
    assert!((1e6..value("process_virtual_memory_bytes")).contains(&value("process_resident_memory_bytes")));
    assert!((3.0..value("process_max_fds")).contains(&value("process_open_fds")));
    assert!((1.0..=value("odraz_disk_size_bytes")).contains(&value("odraz_disk_free_bytes")));

    let open = scrape_accepting(&node, "application/openmetrics-text;version=1.0.0,text/plain;q=0.5")?;
    assert_mentions(&open, &["content-type: application/openmetrics-text", "# TYPE odraz_requests counter"]);
    assert!(open.ends_with("# EOF\n"));
    let classic = scrape_accepting(&node, "*/*")?;
    assert_mentions(
        &classic,
        &["content-type: text/plain; version=0.0.4", "# TYPE odraz_requests_total counter"],
    );
    Ok(())
}
