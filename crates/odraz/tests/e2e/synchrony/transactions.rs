//! A commit is confirmed only once the mirror holds its markers.

use std::thread;

use odraz_wire::messages::{DescribeTransactionsRequest, EndTxnRequest};

use super::pair::*;

fn commit_waits_for_a_frozen_mirror(kinds: &[ClientKind], waits_out_the_marker: bool) -> Outcome {
    let mut pair = Pair::start(1, 1, &[REQUIRED, NO_DROP]);
    let bootstrap = pair.source.bootstrap();
    let ids: Vec<String> = kinds.iter().map(|kind| format!("{kind:?}")).collect();
    let mut producers = Vec::new();
    for (kind, id) in kinds.iter().zip(&ids) {
        let producer = Client::shared(*kind).producer(&bootstrap, &[("transactional.id", id)]);
        producer.begin()?;
        producer.send(TOPIC, &[Record::new(id.as_str())])?;
        producers.push(producer);
    }
    pair.standby.pause(1);
    let commits: Vec<_> =
        producers.into_iter().map(|producer| thread::spawn(move || producer.commit())).collect();
    assert_becomes(2 * kinds.len(), || pair.stored().len());

    // Each repeat is held for as long as the first request was, which therefore has had its answer.
    let mut connection = RawConnection::connect(&bootstrap);
    let described = connection.call(&DescribeTransactionsRequest { transactional_ids: ids.clone() }, 0);
    let state = &described.transaction_states[0];
    let repeat = EndTxnRequest {
        transactional_id: ids[0].clone(),
        producer_id: state.producer_id,
        producer_epoch: state.producer_epoch,
        committed: true,
    };
    for _ in 0..if waits_out_the_marker { 12 } else { 2 } {
        assert_eq!(connection.call(&repeat, 3).error_code, ErrorCode::CONCURRENT_TRANSACTIONS);
    }
    pair.admin().alter_topic_configs(TOPIC, &[(QUICK_DROP.0, Some(QUICK_DROP.1))])?;
    pair.wait_until_out_of_sync();
    assert!(!commits.iter().any(thread::JoinHandle::is_finished), "a commit was confirmed, or given up");

    pair.standby.resume(1);
    for commit in commits {
        commit.join().unwrap()?;
    }
    assert_eq!(read_all(&pair.standby.bootstrap(), TOPIC, 1, "read_committed").len(), kinds.len());
    assert_eq!(pair.stored().len(), 2 * kinds.len(), "one marker for each");
    Ok(())
}

#[test]
fn commit_is_retried_until_the_mirror_holds_its_marker() -> Outcome {
    commit_waits_for_a_frozen_mirror(&ClientKind::ALL, false)
}

#[test]
#[ignore = "waits out a marker's timeout"]
fn markers_do_not_pile_up_behind_a_slow_mirror() -> Outcome {
    commit_waits_for_a_frozen_mirror(&[ClientKind::Java], true)
}

#[test]
fn commit_that_a_failover_aborted_is_not_confirmed_by_the_failback() -> Outcome {
    let pair = Pair::start(1, 1, &[REQUIRED, NO_DROP]);
    let (old, new) = (pair.source.bootstrap(), pair.standby.bootstrap());
    let producer = java().producer(&old, &[("transactional.id", "late")]);
    producer.begin()?;
    producer.send(TOPIC, &[Record::new("aborted")])?;
    pair.steer("failover", &["--all"]);
    pair.wait_until_out_of_sync();
    assert_eq!(pair.write(1, 60_000), ErrorCode::NONE);
    let commit = thread::spawn(move || producer.commit());

    let node = pair.source.node(1);
    create_mirror(node, "back", &new, "", &[]).success();
    node.cli(&["mirror", "start", "back", "--topics", TOPIC, "--yes"]).success();
    catch_up(node, "back", TOPIC);
    assert_mentions(&commit.join().unwrap().unwrap_err().0, &["fenced"]);
    assert_same_topic(&new, &old, TOPIC, 1);
    assert_eq!(read_all(&old, TOPIC, 1, "read_committed"), []);
    Ok(())
}
