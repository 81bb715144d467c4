//! Starting, watching and stopping a node.

use std::net::TcpListener;
use std::process::Command;

use crate::support::*;

#[test]
fn one_line_starts_a_mirror_and_sigterm_ends_it_cleanly() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "one-line", 100);
    let mut node = OdrazNode::start(ODRAZ, &["--mirror", &kafka.bootstrap(), "--topics", &topic]);
    catch_up(&node, "default", &topic);
    let _idle_client = RawConnection::connect(&node.bootstrap());
    assert_eq!(node.terminate().code(), Some(0));
    assert_eq!(node.stdout(), format!("ready kafka={} http={}\n", node.bootstrap(), node.http_address()));
    let stored = segment_batches(&node.partition_dir(&topic, 0));
    assert_same_batches(&fetch_all_batches(&kafka.bootstrap(), &topic, 0), &stored);

    produce(&kafka, &topic, 0, 100..110);
    node.restart();
    catch_up(&node, "default", &topic);
    assert_same_topic(&kafka.bootstrap(), &node.bootstrap(), &topic, 1);
}

#[test]
fn node_starts_before_its_source_and_says_what_it_waits_for() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "early", 10);
    let link = Proxy::start(&kafka.bootstrap());
    link.cut();
    let node = OdrazNode::start(ODRAZ, &["--mirror", &link.address(), "--topics", &topic]);
    wait_until("the source's address in the status", || {
        node.cli(&["mirror", "describe"]).success().contains(&link.address()).then_some(())
    });
    link.heal();
    catch_up(&node, "default", &topic);
    assert_same_topic(&kafka.bootstrap(), &node.bootstrap(), &topic, 1);
}

#[test]
fn data_folder_serves_one_node_at_a_time() {
    let (node, port) = (OdrazNode::start(ODRAZ, &[]), Port::reserve());
    let mut second = Command::new(ODRAZ);
    second.args(["serve", "--listen", &port.address(), "--http", "off", "--data-dir"]).arg(node.data_dir());
    assert_fails(&run(&mut second), 1, &[&node.data_dir().display().to_string(), "another"]);
    node.cli(&["mirror", "list"]).success();
}

#[test]
fn port_in_use_is_named_with_the_flag_that_changes_it() {
    for flag in ["--listen", "--http"] {
        let node = OdrazNode::new(ODRAZ, &[]);
        let address = if flag == "--http" { node.http_address() } else { node.bootstrap() };
        let _taken = wait_until("the reserved port", || TcpListener::bind(&address).ok());
        assert_fails(&run(&mut node.serve_command()), 1, &[&address, "in use", flag]);
    }
}

#[test]
fn health_and_metrics_are_served() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "metrics", 100);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let statuses = ["/healthz", "/metrics", "/nothing"].map(|path| standby.http_get(path).status);
    assert_eq!(statuses, [200, 200, 404]);

    let copied_bytes: usize = standby.batches(&topic).iter().map(|batch| batch.bytes.len()).sum();
    assert_becomes(Some(copied_bytes as f64), || metric(&standby, "odraz_mirror_copied_bytes_total", ""));
    assert_becomes(Some(0.0), || metric(&standby, "odraz_mirror_lag_records", &topic));
    // A lag that is unknown must not read as zero.
    standby.pause_topic(&topic);
    assert_becomes(None, || metric(&standby, "odraz_mirror_lag_records", &topic));
}
