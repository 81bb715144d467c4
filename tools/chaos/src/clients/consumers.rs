//! Polls, and records what came. A member of a group commits only what the history already has.

use odraz_testkit::{Client, ClientKind, ConsumedRecord, Start};
use rand::Rng;
use rand::rngs::StdRng;

use super::{Application, Setting, impatience};
use crate::history::{PARTITIONS, Read, Reader};

pub(super) fn read(
    client: &Client,
    is_member: bool,
    setting: &Setting,
    application: &Application,
    mut dice: StdRng,
) {
    let kind = client.kind();
    let group = is_member.then(|| format!("{}-{kind:?}", setting.topic));
    // Each library has both kinds of reader, and both group protocols, in turn.
    let turn = setting.era + kind as usize;
    let reads_committed = is_member || !turn.is_multiple_of(3);
    let isolation = if reads_committed { "read_committed" } else { "read_uncommitted" };
    // A log that has been cut under a reader then shows as a backward poll.
    let mut properties = vec![("isolation.level", isolation), ("auto.offset.reset", "earliest")];
    properties.extend(impatience(kind));
    properties.extend(match kind {
        ClientKind::Java => [("default.api.timeout.ms", "8000"), ("fetch.max.wait.ms", "500")].as_slice(),
        ClientKind::Librdkafka => &[("check.crcs", "true"), ("fetch.wait.max.ms", "500")],
        ClientKind::FranzGo => &[("fetch.max.wait.ms", "500")],
    });
    if dice.random_bool(0.3) {
        properties.push(("max.partition.fetch.bytes", "4000"));
    }
    properties.extend(group.as_deref().map(|group| ("group.id", group)));
    properties.extend(match (is_member, turn.is_multiple_of(2)) {
        (true, true) => [("group.protocol", "consumer")].as_slice(),
        (true, false) => &[("session.timeout.ms", "8000"), ("heartbeat.interval.ms", "1000")],
        (false, _) => &[],
    });
    let mut consumer = client.consumer(&setting.bootstrap, &properties);
    let begun = match is_member {
        true => consumer.subscribe(&[&setting.topic]),
        false => consumer.assign(&setting.topic, 0..PARTITIONS as i32, Start::Offset(0)),
    };
    application.note(begun);
    let place = {
        let (name, readers) = (application.name.clone(), &mut setting.history.lock().readers);
        readers.push(Reader {
            name,
            era: setting.era,
            group: group.clone(),
            reads_committed,
            polls: Vec::new(),
        });
        readers.len() - 1
    };
    while application.rest(&mut dice) {
        let (records, errors) = consumer.poll_through_errors();
        errors.into_iter().for_each(|error| _ = application.note::<()>(Err(error)));
        if records.is_empty() {
            continue;
        }
        setting.history.lock().readers[place].polls.push(records.iter().map(as_read).collect());
        if is_member && dice.random_bool(0.5) {
            application.note(consumer.commit());
        }
    }
}

fn as_read(record: &ConsumedRecord) -> Read {
    Read {
        partition: record.partition as usize,
        offset: record.offset,
        value: record.text().trim_end().to_owned(),
    }
}
