//! Writes unique values, and records what the client said of each.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use odraz_testkit::{CODECS, Client, ClientKind, Producer, Record};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::{Application, Setting, impatience};
use crate::history::{Ending, PARTITIONS, Round, Write};

/// In version 1 of the protocol, a request that is still on its way can join or end the next transaction, as in
/// Kafka. After a round that may have had a retry, librdkafka therefore goes on under a new epoch.
const TIME_WITHOUT_RETRY: Duration = Duration::from_secs(2);

pub(super) fn write(
    client: &Client,
    is_transactional: bool,
    setting: &Setting,
    application: &Application,
    mut dice: StdRng,
) {
    let id = format!("{}-{:?}", setting.topic, client.kind());
    let mut properties = vec![("linger.ms", "0"), ("transaction.timeout.ms", "15000")];
    properties.extend(impatience(client.kind()));
    properties.push(("compression.type", CODECS.choose(&mut dice).unwrap_or(&"none")));
    properties.extend(is_transactional.then_some(("transactional.id", id.as_str())));
    let (mut open, mut numbers) = (None, 0_u64..);
    while application.rest(&mut dice) {
        let producer =
            open.take().or_else(|| application.note(client.try_producer(&setting.bootstrap, &properties)));
        let Some(producer) = producer else { continue };
        let (began, count) = (Instant::now(), dice.random_range(1..=6));
        let writes = numbers.by_ref().take(count).map(|number| Write {
            value: format!("{}-{number}", application.name),
            partition: dice.random_range(0..PARTITIONS),
            is_acknowledged: false,
            offset: None,
        });
        let is_guarded = || setting.is_guarded.load(Ordering::SeqCst);
        let mut round =
            Round { era: setting.era, writes: writes.collect(), ending: None, is_guarded: is_guarded() };
        let has_gone_well = match is_transactional {
            true => transact(&producer, &mut round, setting, application, &mut dice),
            false => send(&producer, &mut round.writes, setting, application, &mut dice),
        };
        round.is_guarded &= is_guarded();
        setting.history.lock().rounds.push(round);
        application.successes.fetch_add(has_gone_well.into(), Ordering::Relaxed);
        let is_exposed = is_transactional
            && client.kind() == ClientKind::Librdkafka
            && began.elapsed() > TIME_WITHOUT_RETRY;
        open = (has_gone_well && !is_exposed).then_some(producer);
    }
}

/// Says whether every record was acknowledged.
fn send(
    producer: &Producer,
    writes: &mut [Write],
    setting: &Setting,
    application: &Application,
    dice: &mut StdRng,
) -> bool {
    let mut record = |write: &Write| {
        let padding = " ".repeat(if dice.random_bool(0.005) { 30_000 } else { dice.random_range(0..60) });
        Record::new(format!("{}{padding}", write.value)).partition(write.partition as i32)
    };
    let records: Vec<_> = writes.iter().map(&mut record).collect();
    let outcomes = application.note(producer.send_each(&setting.topic, &records)).unwrap_or_default();
    for (write, outcome) in writes.iter_mut().zip(outcomes) {
        let offset = application.note(outcome);
        (write.is_acknowledged, write.offset) = (offset.is_some(), offset.filter(|offset| *offset >= 0));
    }
    writes.iter().all(|write| write.is_acknowledged)
}

/// Sends in two parts, with a rest between them in which a fault can find the transaction open.
fn transact(
    producer: &Producer,
    round: &mut Round,
    setting: &Setting,
    application: &Application,
    dice: &mut StdRng,
) -> bool {
    round.ending = Some(Ending::Aborted);
    if application.note(producer.begin()).is_none() {
        return false;
    }
    let middle = round.writes.len().div_ceil(2);
    let (first, second) = round.writes.split_at_mut(middle);
    let is_sent = send(producer, first, setting, application, dice) && {
        application.rest(dice);
        send(producer, second, setting, application, dice)
    };
    if !is_sent || dice.random_bool(0.25) {
        return application.note(producer.abort()).is_some() && is_sent;
    }
    let is_committed = application.note(producer.commit()).is_some();
    round.ending = Some(if is_committed { Ending::Committed } else { Ending::Unknown });
    is_committed
}
