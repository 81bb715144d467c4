use odraz_records::*;
use proptest::prelude::*;

fn sample(codec: Compression, value: &[u8]) -> (Record<'_>, Vec<u8>) {
    let headers = vec![Header { key: b"twice", value: Some(b"1") }, Header { key: b"twice", value: None }];
    let record = Record { offset: 12, timestamp: 5, key: None, value: Some(value), headers };
    let bytes =
        BatchBuilder::new(10).compression(codec).last_offset(20).push_record(&record).build().unwrap();
    (record, bytes)
}

#[test]
fn every_codec_keeps_gaps_and_repeated_headers_and_is_bounded() {
    let value = vec![7; 200_000];
    for codec in Compression::ALL {
        let (record, bytes) = sample(codec, &value);
        let batch = Batch::parse(&bytes).unwrap();
        batch.check_crc().unwrap();
        assert_eq!((batch.header.compression(), batch.header.next_offset()), (Ok(codec), 21));
        assert_eq!(batch.records(1 << 20).unwrap().iter().collect::<Vec<_>>(), [Ok(record)]);
        let too_large = (codec != Compression::None).then_some(BatchError::TooLarge { max_bytes: 1000 });
        assert_eq!(batch.records(1000).err(), too_large);
    }
}

#[test]
fn a_partial_batch_ends_quietly_but_a_short_old_message_is_named() {
    let (_, bytes) = sample(Compression::None, b"value");
    for len in 0..bytes.len() {
        assert_eq!(batches(&[&bytes, &bytes[..len]].concat()).map(Result::unwrap).count(), 1);
    }
    let mut old = [0; 34];
    (old[7], old[11], old[16]) = (9, 22, 1);
    assert_eq!(batches(&old).collect::<Vec<_>>(), [Err(BatchError::OldFormat { magic: 1, offset: 9 })]);
}

#[test]
fn the_reset_record_has_its_fixed_bytes_and_no_producer() {
    let bytes = pid_reset_batch(3, 1, 0).unwrap();
    let batch = Batch::parse(&bytes).unwrap();
    assert!(bytes.ends_with(&[8, 0, 0, 0, 7, 6, 0, 0, 0, 0]));
    assert_eq!(
        (batch.control().unwrap().unwrap().kind, batch.header.producer_id),
        (ControlType::PidReset, -1)
    );
}

#[test]
fn a_snappy_block_is_not_believed_about_a_size_that_it_cannot_have() {
    let (_, bytes) = sample(Compression::Snappy, b"");
    let header = BatchHeader::parse(&bytes).unwrap();
    let claims_64_mib = [&bytes[..HEADER_BYTES], &[0x80, 0x80, 0x80, 0x20, 0, 0]].concat();
    let error = Batch { header, bytes: &claims_64_mib }.records(128 << 20).unwrap_err();
    assert!(error.to_string().contains("claims more"), "{error}");
}

proptest! {
    #[test]
    fn a_changed_byte_fails_the_crc_and_never_panics(codec in 0..5usize, at: prop::sample::Index, mask in 1..=255u8) {
        let (_, mut bytes) = sample(Compression::ALL[codec], &[1; 100]);
        let at = at.index(bytes.len());
        bytes[at] ^= mask;
        for batch in batches(&bytes).flatten() {
            prop_assert!(at < CRC_START || batch.check_crc().is_err());
            prop_assert!(batch.records(1 << 16).map_or(0, |records| records.iter().flatten().count()) <= 1);
        }
    }
}

#[test]
fn a_large_batch_opens_up_to_its_limit_and_no_further() {
    let value = vec![7; odraz_records::ORDINARY_RECORDS_BYTES + 1000];
    for codec in &Compression::ALL[1..] {
        let mut builder = BatchBuilder::new(0).compression(*codec);
        builder.push(0, None, Some(&value));
        let bytes = builder.build().unwrap();
        let batch = Batch::parse(&bytes).unwrap();
        let records = batch.records(value.len() + 100).unwrap();
        assert!(records.iter().next().unwrap().unwrap().value == Some(&value[..]), "{codec}");
        let max_bytes = value.len();
        assert_eq!(batch.records(max_bytes).err(), Some(odraz_records::BatchError::TooLarge { max_bytes }));
    }
}
