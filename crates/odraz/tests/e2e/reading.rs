//! Real clients and Kafka's tools see in the copy what they see at the source.

use crate::support::*;

#[test]
fn java_sees_what_it_sees_at_the_source() -> Outcome {
    sees_what_it_sees_at_the_source(ClientKind::Java)
}

#[test]
fn librdkafka_sees_what_it_sees_at_the_source() -> Outcome {
    sees_what_it_sees_at_the_source(ClientKind::Librdkafka)
}

#[test]
fn franz_go_sees_what_it_sees_at_the_source() -> Outcome {
    sees_what_it_sees_at_the_source(ClientKind::FranzGo)
}

fn sees_what_it_sees_at_the_source(kind: ClientKind) -> Outcome {
    let (kafka, client) = (kafka(), Client::shared(kind));
    let (mixed, compacted) = (kafka.unique_topic("mixed", 1, &[]), compacted_topic(&kafka)?);
    let _open = write_transactions(&kafka, &mixed)?;
    let standby = Standby::start(&kafka.bootstrap(), &format!("{mixed},{compacted}"), &[]);
    standby.catch_up(".*");

    let plain_ms =
        read(&client, &kafka.bootstrap(), &mixed, "read_uncommitted", Start::Offset(6))?[0].timestamp_ms;
    let cases: [(&str, &str, Start, &[i64]); 7] = [
        (&mixed, "read_uncommitted", Start::Earliest, &[0, 1, 3, 4, 6, 7, 8, 9]),
        (&mixed, "read_committed", Start::Earliest, &[0, 1, 6, 7]),
        (&mixed, "read_uncommitted", Start::Offset(4), &[4, 6, 7, 8, 9]),
        (&mixed, "read_committed", Start::Offset(4), &[6, 7]),
        (&mixed, "read_committed", Start::TimestampMs(plain_ms), &[6, 7]),
        (&compacted, "read_committed", Start::Earliest, &[1, 3, 206, 207, 208, 209, 210]),
        (&compacted, "read_uncommitted", Start::Offset(50), &[206, 207, 208, 209, 210]),
    ];
    for (topic, isolation, start, expected) in cases {
        let copied = read(&client, &standby.bootstrap(), topic, isolation, start)?;
        assert_eq!(offsets(&copied), expected, "{topic} {isolation} {start:?}");
        assert_eq!(copied, read(&client, &kafka.bootstrap(), topic, isolation, start)?);
    }
    Ok(())
}

#[test]
fn search_by_time_gives_the_sources_offsets_in_compressed_and_unordered_batches() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("times", 1, &[("retention.ms", "-1")]);
    for (codec, times_ms) in
        CODECS.into_iter().zip([[10, 30, 20], [15, 50, 40], [60, 5, 70], [80, 80, 75], [1, 90, 2]])
    {
        let records = times_ms.map(|time_ms| Record::new([b'.'; 200]).timestamp_ms(time_ms));
        java().producer(&kafka.bootstrap(), &[("compression.type", codec)]).send(&topic, &records)?;
    }
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let (mut source, mut copy) =
        (RawConnection::connect(&kafka.bootstrap()), RawConnection::connect(&standby.bootstrap()));
    for time_ms in 0..=91 {
        let expected = source.list_offset(&topic, 0, time_ms)?;
        assert_eq!(copy.list_offset(&topic, 0, time_ms)?, expected, "at {time_ms} ms");
    }
    Ok(())
}

#[test]
fn waiting_consumers_see_aborted_records_only_when_they_ask() -> Outcome {
    follow_aborts(&[ClientKind::Java, ClientKind::FranzGo], 5)
}

#[test]
#[ignore = "full matrix"]
fn every_client_follows_a_hundred_aborts() -> Outcome {
    follow_aborts(&ClientKind::ALL, 100)
}

fn follow_aborts(kinds: &[ClientKind], aborts: i64) -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("aborts", 1, &[]);
    let standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    standby.catch_up(&topic);
    let mut readers = Vec::new();
    for (&kind, isolation) in kinds.iter().flat_map(|kind| ISOLATION_LEVELS.map(|level| (kind, level))) {
        let mut consumer =
            Client::shared(kind).consumer(&standby.bootstrap(), &[("isolation.level", isolation)]);
        consumer.assign(&topic, [0], Start::Offset(0))?;
        readers.push((kind, isolation, consumer.start_reading()));
    }

    let producer = java().producer(&kafka.bootstrap(), &[("transactional.id", &topic)]);
    for round in 0..=aborts {
        producer.begin()?;
        producer.send(&topic, &[Record::new(round.to_string())])?;
        // The record is in the copy before its fate is known.
        standby.assert_bounds_become(&topic, 0..round * 2 + 1);
        if round < aborts { producer.abort()? } else { producer.commit()? }
    }
    for (kind, isolation, reader) in readers {
        reader.wait_for("the committed record", |seen| offsets(&seen.records).contains(&(aborts * 2)));
        let first = if isolation == "read_committed" { aborts } else { 0 };
        let seen = reader.stop();
        assert_eq!(
            offsets(&seen.records),
            Vec::from_iter((first..=aborts).map(|round| round * 2)),
            "{kind:?}"
        );
        assert_eq!(seen.errors, []);
    }
    Ok(())
}

#[test]
fn kafkas_tools_work_on_the_copy() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("tools", 1, &[("retention.ms", "86400000")]);
    let _open = write_transactions(&kafka, &topic)?;
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let target = ["--bootstrap-server", &standby.bootstrap(), "--topic", &topic];

    let described = kafka_tool("TopicCommand", &[&target[..], &["--describe"]].concat()).success();
    let id = kafka.admin().describe_topic(&topic)?.id.unwrap();
    assert_mentions(&described, &[&id, "PartitionCount: 1", "retention.ms=86400000", "Leader: 1", "Isr: 1"]);
    assert_eq!(kafka_tool("GetOffsetShell", &target).success(), format!("{topic}:0:10\n"));

    let dirs = [kafka.log_dir(1).join(format!("{topic}-0")), standby.partition_dir(&topic, 0)];
    let files = dirs.map(|dir| segment_files(&dir)[0].display().to_string()).join(",");
    let dumped = kafka_tool("DumpLogSegments", &["--print-data-log", "--files", &files]).success();
    let dumps: Vec<_> = dumped.split("Dumping ").filter_map(|dump| Some(dump.split_once('\n')?.1)).collect();
    assert_eq!(dumps.len(), 2, "{dumped}");
    assert_eq!(dumps[0], dumps[1]);
    assert_mentions(dumps[1], &["isvalid: true", "endTxnMarker: ABORT", "value-9"]);
    Ok(())
}
