//! What write-back relies on to fill each offset once: that Kafka takes only one of its tries at a marker.

use odraz_replica::write_back::{Landed, Markers};
use odraz_wire::messages::write_txn_markers::*;

use super::pair::*;

for_releases!(of_all_tries_at_a_marker_only_the_first_to_arrive_lands: V4_4; V2_8, V3_9);

const TRIES: i16 = 4;

fn of_all_tries_at_a_marker_only_the_first_to_arrive_lands(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "marked", 1);
    let mut connection = RawConnection::to_leader(&kafka.bootstrap(), &topic, 0)?;
    let mut send = |markers: &Markers| {
        let marker = |&coordinator_epoch: &i32| WritableTxnMarker {
            producer_id: 1 << 40,
            producer_epoch: markers.producer_epoch,
            topics: vec![WritableTxnMarkerTopic { name: topic.clone(), partition_indexes: vec![0] }],
            coordinator_epoch,
            ..Default::default()
        };
        let before = connection.list_offset(&topic, 0, -1).unwrap();
        let markers = markers.coordinator_epochs.iter().map(marker).collect();
        connection.call(&WriteTxnMarkersRequest { markers }, 1);
        connection.list_offset(&topic, 0, -1).unwrap() - before
    };
    let (mut landed, mut late) = (Landed::default(), Vec::new());
    for winner in 0..TRIES as usize {
        let mut tries =
            Vec::from_iter((0..TRIES).map(|later| landed.markers(landed.producer_epoch + later, 1)));
        let first = tries.remove(winner);
        assert_eq!(send(&first), 1, "try {winner}");
        landed.note_markers(&first);
        late.extend(tries);
        assert_eq!(late.iter().map(&mut send).sum::<i64>(), 0, "after try {winner}");
        // No claim is given out twice, so the next ones lie above all of these.
        let run = landed.markers(landed.producer_epoch + TRIES - winner as i16, 1);
        assert_eq!(send(&run), 1);
        landed.note_markers(&run);
    }
    assert_eq!(send(&landed.markers(landed.producer_epoch, 500)), 500);
    Ok(())
}
