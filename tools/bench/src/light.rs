//! A standby's ordinary day: many partitions, and little traffic or none.

use std::time::Duration;

use anyhow::Result;
use odraz_testkit::wait_until;

use crate::lag::Probe;
use crate::load::{ACKS_ALL, write_to_all};
use crate::meter::{cpu_percent, percentile, resident_mebibytes, settle_disk};
use crate::options::{Options, Peer};
use crate::peers::{MIRROR_MAKER, MirrorMaker, odraz_standby, start_kafka};
use crate::report::{Column, ODRAZ, Table};
use crate::topic::Topic;

const CASE: &str = "1,000 partitions";
const PARTITIONS_PER_GIGABYTE: f64 = 1000.0;
const RECORDS_PER_GIGABYTE: f64 = 1000.0;
/// For the last records' syncs and offset commits.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const RESTING_TIME: Duration = Duration::from_secs(10);
const COLUMNS: &[Column] = &[
    Column::new("Median lag, ms", 2),
    Column::new("p99 lag, ms", 2).compared().charted(CASE),
    Column::new("% of a core at rest", 2).compared().charted(CASE),
    Column::new("MiB", 0).compared().charted(CASE),
];

pub fn run(options: &Options) -> Result<Table> {
    let (source, partitions) = (start_kafka(), options.scaled(PARTITIONS_PER_GIGABYTE));
    let (mut table, mut copiers) = (Table::new("Light traffic", COLUMNS), Vec::new());
    // Each copies a topic of its own, so that the other rests meanwhile.
    let new_topic = || -> Result<Topic> {
        let topic = Topic::create(&source.bootstrap(), partitions as i32)?;
        write_to_all(std::slice::from_ref(&topic), ACKS_ALL)?;
        Ok(topic)
    };
    let mirror_maker = options.includes(Peer::MirrorMaker).then(MirrorMaker::start);
    if let Some(mirror_maker) = &mirror_maker {
        let (topic, tuning) = (new_topic()?, [("producer.override.linger.ms".to_owned(), "0".to_owned())]);
        let copy = mirror_maker.begin(&source.bootstrap(), &topic, &tuning)?;
        wait_until("MirrorMaker 2 to catch up", || copy.serves(partitions as u64).then_some(()));
        copiers.push((MIRROR_MAKER, mirror_maker.pids().to_vec(), topic, copy));
    }
    let mut nodes = Vec::new();
    if options.includes(Peer::Odraz) {
        let topic = new_topic()?;
        let (node, copy) = odraz_standby(options, &source.bootstrap(), &topic)?;
        copiers.push((ODRAZ, vec![nodes.push_mut(node).pid()], topic, copy));
    }
    let case = if partitions == 1000 { CASE.to_owned() } else { format!("{partitions} partitions") };
    for round in options.rounds(true) {
        let mut lags = Vec::new();
        for place in round.order(copiers.len()) {
            let (_, _, topic, copy) = &copiers[place];
            settle_disk()?;
            let mut probe = Probe::start(topic, copy)?;
            lags.push((place, probe.measure(|count| count == options.scaled(RECORDS_PER_GIGABYTE))?));
            probe.stop()?;
        }
        std::thread::sleep(SETTLING_TIME);
        let period = if round.is_measured { RESTING_TIME } else { SETTLING_TIME };
        let rests = std::thread::scope(|scope| {
            let rest = |(_, pids, ..): &(_, Vec<u32>, _, _)| cpu_percent(pids, period);
            let meters: Vec<_> = copiers.iter().map(|copier| scope.spawn(move || rest(copier))).collect();
            meters.into_iter().flat_map(|meter| meter.join()).collect::<Result<Vec<_>>>()
        })?;
        for (place, lags) in lags {
            let ((name, pids, ..), at) = (&copiers[place], |share| percentile(lags.iter().copied(), share));
            table.record(round, &case, name, &[at(0.5), at(0.99), rests[place], resident_mebibytes(pids)?]);
        }
    }
    Ok(table)
}
