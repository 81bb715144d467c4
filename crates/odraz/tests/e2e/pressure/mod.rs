//! A node with little memory, among clients and a source that misbehave.

mod floods;
mod nonsense;

use std::process::Command;
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::nonsense::Garbler;
use crate::stored_formats::requests::{append, create_filled, create_topic, write};
use crate::support::*;

const OWN: &str = "own";
const GARBLED: &str = "garbled";

/// Starts a node under a limit of `ulimit`.
fn start_limited(flag: &str, value: u64) -> OdrazNode {
    let mut node = OdrazNode::new(ODRAZ, &[]);
    let (serve, mut command) = (node.serve_command(), Command::new("sh"));
    command.args(["-c", &format!(r#"ulimit {flag} {value} && exec "$@""#), "sh"]);
    command.arg(serve.get_program()).args(serve.get_args());
    node.launch(command);
    node.wait_until_ready();
    node
}

fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}

/// `ulimit -d` counts all writable memory, touched or not, so it is stricter than a control group.
#[test]
fn node_in_512_mib_serves_its_clients_through_floods_bombs_stalls_and_nonsense() -> Outcome {
    allow_many_connections();
    let kafka = kafka();
    let mirrored = filled_topic(&kafka, "pressed", 100);
    let mut standby = Standby::on(start_limited("-d", 512 << 10), &kafka.bootstrap(), &mirrored, &[]);
    assert_mentions(&standby.stderr(), &["may use 512 MiB"]);
    let (source, garbler) = Garbler::start_with_source();
    create_filled(&source, GARBLED);
    create_mirror(&standby, "odd", &garbler.address(), GARBLED, &["request.timeout.ms=2000"]).success();
    catch_up(&standby, "odd", GARBLED);
    create_topic(&standby, OWN, 1, 1);
    create_topic(&standby, floods::TOPIC, 1, 1);
    let (address, copied) = (standby.bootstrap(), standby.batches(GARBLED));
    let traffic = java().producer(&address, &[]).start_traffic(OWN, 1);
    let is_still_served = |round: usize| {
        traffic.wait_for_more(20);
        // On a new connection, and large enough to need the memory that the others hold.
        java().producer(&address, &[]).send(OWN, &Record::generate(0, round..round + 1, 900_000)).unwrap();
        produce(&kafka, &mirrored, 0, 0..100);
        standby.catch_up(&mirrored);
        assert_eq!(standby.http_get("/readyz").status, 200);
    };

    garbler.garble(true);
    write(&source, GARBLED, &["during"]);
    let bombs = floods::bombs();
    let stalled = [floods::stall(&address, 5000), floods::stall(&standby.http_address(), 500)];
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| floods::send_oversized_frames(&address));
            scope.spawn(|| floods::send_bombs(&address, &bombs));
        }
        (0..3).for_each(is_still_served);
    });
    wait_until("every kind of nonsense", || garbler.has_tried_everything().then_some(()));
    is_still_served(3);
    drop(stalled);
    assert!(standby.batches(GARBLED).starts_with(&copied));
    let refusals = ["socket.request.max.bytes is 67108864", "too many items", "stalled in the middle"];
    assert_mentions(&standby.stderr(), &refusals);

    garbler.garble(false);
    // Some nonsense reads as a source that has lost its topic, which takes a person to rule out.
    standby.cli(&["mirror", "recover", "odd", "--all"]);
    catch_up(&standby, "odd", GARBLED);
    assert_same_topic(&source.bootstrap(), &address, GARBLED, 1);
    standby.assert_exact(&mirrored, 1);
    traffic.stop().assert_all_in(&read(&java(), &address, OWN, "read_committed", Start::Earliest)?);
    assert_eq!(
        append(&standby, floods::TOPIC, floods::zeros(odraz_records::Compression::Zstd, 60 << 20)),
        Ok(0)
    );
    let status = std::fs::read_to_string(format!("/proc/{}/status", standby.pid()))?;
    eprintln!("{:?}", Vec::from_iter(status.lines().filter(|line| line.starts_with("VmHWM"))));
    assert!(standby.is_running() && !standby.stderr().contains("panicked"));
    Ok(())
}

#[test]
fn connections_leave_descriptors_for_the_logs_and_idle_ones_make_way() {
    allow_many_connections();
    let node = start_limited("-n", 256);
    let mut stalled = floods::stall(&node.bootstrap(), 400);
    assert_becomes(true, || metric(&node, "odraz_connections_refused_total", "") > Some(0.0));
    assert_becomes(true, || RawConnection::connect(&node.bootstrap()).metadata(&[]).is_ok());
    stalled.extend(floods::stall(&node.bootstrap(), 5));
    java().admin(&node.bootstrap(), &[]).create_topic(&NewTopic::new(OWN, 20)).unwrap();
    let records = Vec::from_iter((0..20).flat_map(|partition| Record::generate(partition, 0..1, 10)));
    java().producer(&node.bootstrap(), &[]).send(OWN, &records).unwrap();
    assert_mentions(&node.stderr(), &["limit on open files"]);
    assert!(!node.stderr().contains("Too many open files"));
}
