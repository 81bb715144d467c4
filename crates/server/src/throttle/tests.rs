//! Connections to a model of Kafka with an endless backlog, on a paused clock.

use std::sync::atomic::Ordering::Relaxed;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::sync::watch;
use tokio::time::sleep;

use super::*;

const KB: u64 = 1000;
const MB: u64 = 1000 * KB;
const MINUTE: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 10 << 20;

fn node_wide(rate: u64) -> Rates {
    Rates { node: Some(rate), mirror: None }
}

/// The bytes of whole batches, and all that crossed the link.
#[derive(Default)]
struct Meter([AtomicU64; 2]);

impl Meter {
    fn take(&self) -> [u64; 2] {
        self.0.each_ref().map(|count| count.swap(0, Relaxed))
    }
}

/// Batches have from half of `batch_bytes` to all of it. Like Kafka, the source sends at least one, and cuts the last.
fn connect(
    mut pacer: Pacer,
    rates: watch::Receiver<Rates>,
    batch_bytes: u64,
    round_trip_ms: u64,
) -> Arc<Meter> {
    let meter = Arc::<Meter>::default();
    let (counted, mut rng) = (meter.clone(), StdRng::seed_from_u64(batch_bytes));
    let mut new_batch = move || rng.random_range(batch_bytes / 2..=batch_bytes) as usize;
    let mut next = new_batch();
    tokio::spawn(async move {
        let rates = move || *rates.borrow();
        while Arc::strong_count(&counted) > 1 {
            if let Some(pause) = pacer.pause(rates()) {
                sleep(pause).await;
                continue;
            }
            let asked =
                pacer.size_request(rates(), Duration::ZERO).unwrap_or(usize::MAX).min(MAX_REPLY_BYTES);
            sleep(Duration::from_millis(round_trip_ms)).await;
            let (sent, mut whole, mut largest) = (asked.max(next), 0, 0);
            while whole + next <= sent {
                (whole, largest, next) = (whole + next, largest.max(next), new_batch());
            }
            pacer.book(rates(), sent, largest);
            counted.0[0].fetch_add(whole as u64, Relaxed);
            counted.0[1].fetch_add(sent as u64, Relaxed);
        }
    });
    meter
}

#[track_caller]
fn assert_near(bytes: u64, rate: u64, time: Duration, percent: f64, case: &str) {
    let share = bytes as f64 / time.as_secs_f64() / rate as f64 * 100.0;
    assert!((share - 100.0).abs() <= percent, "{case}: {share:.1}% of the rate");
}

#[tokio::test(start_paused = true)]
async fn the_link_and_the_copy_keep_the_rate_for_any_batch_size_and_distance() {
    for rate in [10 * KB, 300 * KB, MB, 30 * MB] {
        for batch_bytes in [KB, 16 * KB, 100 * KB, MB] {
            for round_trip_ms in [1, 20, 150] {
                // So many batches would only make the test slow.
                if rate / batch_bytes > 2000 {
                    continue;
                }
                let time = MINUTE.max(Duration::from_secs(100 * batch_bytes / rate));
                let (throttles, (_, watched)) = (Throttles::default(), watch::channel(node_wide(rate)));
                let meter =
                    connect(throttles.pacer(&Image::default(), "dr"), watched, batch_bytes, round_trip_ms);
                sleep(time).await;
                let [copied, sent] = meter.take();
                let case = format!("{rate} B/s, batches of {batch_bytes}, {round_trip_ms} ms");
                assert_near(sent, rate, time, 4.0, &case);
                assert_near(copied, rate, time, 10.0, &case);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn connections_share_the_nodes_rate_and_a_mirror_keeps_to_its_own() {
    let (throttles, image) = (Throttles::default(), Image::default());
    let start = |mirror, own_rate, round_trip_ms| {
        let (_, rates) = watch::channel(Rates { node: Some(MB), mirror: own_rate });
        connect(throttles.pacer(&image, mirror), rates, 4 * KB, round_trip_ms)
    };
    let meters = [
        start("a", Some(100 * KB), 1),
        start("a", Some(100 * KB), 2),
        start("b", None, 1),
        start("b", None, 8),
    ];
    sleep(MINUTE).await;
    let sent = meters.map(|meter| meter.take()[1]);
    assert_near(sent.iter().sum(), MB, MINUTE, 1.0, "the node");
    for (bytes, share) in sent.into_iter().zip([50 * KB, 50 * KB, 450 * KB, 450 * KB]) {
        assert_near(bytes, share, MINUTE, 10.0, "a connection");
    }
    let account = throttles.account(&image, "a");
    assert_eq!(account.received_bytes.load(Relaxed), sent[0] + sent[1]);
    assert!(account.waited_micros.load(Relaxed) > MINUTE.as_micros() as u64);
}

#[tokio::test(start_paused = true)]
async fn a_new_rate_holds_at_once_and_no_limit_holds_nothing_back() {
    let (throttles, (rates, watched)) = (Throttles::default(), watch::channel(node_wide(1)));
    let meter = connect(throttles.pacer(&Image::default(), "dr"), watched, 2 * KB, 5);
    let time = Duration::from_secs(10);
    sleep(time).await;
    assert!(meter.take()[1] <= 2 * KB);
    for rate in [5 * MB, 50 * KB, MB] {
        rates.send_replace(node_wide(rate));
        sleep(REVIEW_INTERVAL * 2).await;
        meter.take();
        sleep(time).await;
        assert_near(meter.take()[1], rate, time, 5.0, "after a change");
    }
    rates.send_replace(Rates::default());
    sleep(REVIEW_INTERVAL * 2).await;
    assert!(meter.take()[1] > 100 * MB);
}

#[tokio::test(start_paused = true)]
async fn an_idle_hour_saves_up_a_quarter_of_a_second() {
    let mut pacer = Throttles::default().pacer(&Image::default(), "dr");
    assert_eq!(pacer.pause(node_wide(MB)), None);
    sleep(MINUTE * 60).await;
    let mut replies = 0;
    while pacer.pause(node_wide(MB)).is_none() {
        pacer.book(node_wide(MB), 100 * KB as usize, 0);
        replies += 1;
    }
    assert_eq!(replies, 4);
}

#[tokio::test(start_paused = true)]
async fn urgent_traffic_takes_from_the_rate_and_never_stops_the_rest() {
    let (throttles, image) = (Throttles::default(), Image::default());
    let meter = connect(throttles.pacer(&image, "dr"), watch::channel(node_wide(MB)).1, 4 * KB, 1);
    let urgent = throttles.pacer(&image, "dr");
    let send_urgently = async |rate: u64| {
        for _ in 0..6000 {
            urgent.book_urgent(node_wide(MB), rate as usize / 100);
            sleep(MINUTE / 6000).await;
        }
        meter.take()[1]
    };
    assert_near(send_urgently(600 * KB).await, 400 * KB, MINUTE, 2.0, "what is left");
    assert!((MB..10 * MB).contains(&send_urgently(100 * MB).await));
}
