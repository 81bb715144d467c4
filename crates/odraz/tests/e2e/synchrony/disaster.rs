//! The whole source is killed at a random moment, and the failover loses nothing that a client was told or shown.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::pair::*;

const PARTITIONS: i32 = 3;
/// What is in flight at the kill is given up soon.
const IMPATIENT: [(&str, &str); 3] =
    [("linger.ms", "0"), ("delivery.timeout.ms", "4000"), ("request.timeout.ms", "3000")];

/// Commits transactions over all partitions until `is_over`, and notes the values of those that were confirmed.
fn transact(bootstrap: &str, id: &str, confirmed: &Mutex<Vec<String>>, is_over: &AtomicBool) {
    let properties = [&IMPATIENT[..], &[("transactional.id", id), ("max.block.ms", "2000")]].concat();
    let mut numbers = 0..;
    while !is_over.load(Ordering::Relaxed) {
        let Ok(producer) = java().try_producer(bootstrap, &properties) else { continue };
        for number in numbers.by_ref().take_while(|_| !is_over.load(Ordering::Relaxed)) {
            let values: Vec<_> =
                (0..PARTITIONS).map(|partition| format!("{id}-{number}-{partition}")).collect();
            let records: Vec<_> =
                (0..).zip(&values).map(|(index, value)| Record::new(&**value).partition(index)).collect();
            if producer
                .begin()
                .and_then(|()| producer.send(TOPIC, &records))
                .and_then(|_| producer.commit())
                .is_err()
            {
                break;
            }
            confirmed.lock().unwrap().extend(values);
        }
    }
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// With `link_fails_first`, the clients outlive the mirror's link by a moment. An asynchronous copy then loses for sure.
fn lose_the_source(size: i32, link_fails_first: bool) -> Outcome {
    let mut pair = Pair::start(size, PARTITIONS, &[REQUIRED]);
    let (bootstrap, confirmed, is_over) = (pair.source.bootstrap(), Mutex::default(), AtomicBool::new(false));
    let mut consumer = java().consumer(&bootstrap, &[]);
    consumer.assign(TOPIC, 0..PARTITIONS, Start::Earliest)?;
    let reader = consumer.start_reading();
    // Without a broker, each record of a round blocks for this long in turn.
    let properties = [&IMPATIENT[..], &[("max.block.ms", "200")]].concat();
    let traffic = [(); 2].map(|()| java().producer(&bootstrap, &properties).start_traffic(TOPIC, PARTITIONS));
    let reports = thread::scope(|scope| {
        for id in ["left", "right"] {
            scope.spawn(|| transact(&bootstrap, id, &confirmed, &is_over));
        }
        let ending = SetOnDrop(&is_over);
        wait_until("some commits", || (confirmed.lock().unwrap().len() >= 15).then_some(()));
        traffic.iter().for_each(|one| one.wait_for_more(30));
        reader.wait_for("some records", |reading| !reading.records.is_empty());
        // This waits for nothing: it picks the moment.
        let moment = Duration::from_micros(RandomState::new().hash_one(()) % 500_000);
        eprintln!("the disaster begins after {moment:?}");
        thread::sleep(moment);
        if link_fails_first {
            for id in pair.source.ids() {
                pair.source.broker_link(id).delay_callers("odraz-mirror-", Duration::from_secs(10));
            }
            // Longer than a commit waits for its markers.
            thread::sleep(Duration::from_millis(1200) + moment);
        }
        for id in pair.source.ids() {
            pair.source.kill(id);
            pair.source.broker_link(id).cut();
        }
        drop(ending);
        pair.steer("failover", &["--all"]);
        traffic.map(Traffic::stop)
    });

    let [all, committed] =
        ISOLATION_LEVELS.map(|level| read_all(&pair.standby.bootstrap(), TOPIC, PARTITIONS, level));
    reports.iter().for_each(|report| report.assert_all_in(&committed));
    let committed: BTreeSet<_> = committed.iter().map(ConsumedRecord::text).collect();
    let lost: Vec<_> =
        confirmed.into_inner()?.into_iter().filter(|value| !committed.contains(value)).collect();
    assert_eq!(lost, [""; 0], "confirmed commits");
    let place = |record: &ConsumedRecord| (record.partition, record.offset, record.text());
    let kept: BTreeSet<_> = all.iter().map(place).collect();
    let lost: Vec<_> = reader.stop().records.iter().map(place).filter(|seen| !kept.contains(seen)).collect();
    assert_eq!(lost, [], "records that a consumer saw");
    Ok(())
}

#[test]
fn killed_source_loses_nothing() -> Outcome {
    lose_the_source(1, true)
}

#[test]
#[ignore = "many rounds"]
fn killed_source_of_three_nodes_loses_nothing_in_many_rounds() -> Outcome {
    [(3, false), (1, false), (3, true), (3, false), (1, false), (3, false)]
        .into_iter()
        .try_for_each(|(size, link_fails_first)| lose_the_source(size, link_fails_first))
}
