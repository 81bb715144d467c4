//! Fetches damaged batches from the source again.

use std::sync::Arc;
use std::time::Duration;

use odraz_log::Damage;
use odraz_metadata::Topic;
use odraz_records::batches;
use odraz_replica::RemotePartition;
use tracing::info;

use super::Source;
use super::leaders::copying;
use crate::copy::fetch_once;
use crate::node::Node;
use crate::replicas::Replica;

const INTERVAL: Duration = Duration::from_secs(2);
/// After a failure. The source may have deleted or cleaned the batches for good.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// The replacement is held in memory.
const MAX_REPAIR_BYTES: u64 = 256 << 20;

pub(super) async fn run(node: Arc<Node>, source: Arc<Source>) {
    let mut pause = INTERVAL;
    loop {
        tokio::time::sleep(std::mem::replace(&mut pause, INTERVAL)).await;
        let view = node.view();
        let damaged: Vec<_> = copying(&view, &source.name)
            .filter_map(|(topic, replica)| Some((topic, replica, replica.reader.damage()?)))
            .collect();
        for (topic, replica, damage) in damaged {
            match repair(&node, &source, topic, replica, damage.clone()).await {
                Ok(()) => info!("{replica}: repaired from the source: {damage}"),
                Err(why) => {
                    source.note_trouble(&format!("cannot repair {replica} ({damage}): {why}"));
                    pause = RETRY_INTERVAL;
                }
            }
        }
    }
}

async fn repair(
    node: &Node,
    source: &Source,
    topic: &Topic,
    replica: &Arc<Replica>,
    damage: Damage,
) -> Result<(), String> {
    if damage.len > MAX_REPAIR_BYTES {
        return Err("too much is damaged; copy the topic afresh".to_owned());
    }
    let leader = source
        .leaders
        .borrow()
        .topics
        .get(topic.name())
        .and_then(|found| Some(found.as_ref().ok()?.partitions.get(&replica.id.index)?.0));
    let mut connection = source
        .cluster
        .connect_broker(leader.ok_or("its leader is unknown")?)
        .await
        .map_err(|error| error.to_string())?;
    let topic_id = topic.record.link.as_ref().map(|link| link.source_topic_id).unwrap_or_default();
    let remote = RemotePartition { topic: replica.topic.clone(), topic_id, index: replica.id.index };
    let (mut replacement, mut offset) = (Vec::new(), damage.first_offset);
    while offset < damage.next_good_offset && (replacement.len() as u64) < damage.len {
        let fetched = fetch_once(&mut connection, &remote, offset, damage.len as i32)
            .await
            .map_err(|error| error.to_string())?;
        let (bytes, _) = fetched.map_err(|code| format!("the source answered {code}"))?;
        let before = replacement.len();
        for batch in batches(&bytes).map_while(Result::ok) {
            replacement.extend_from_slice(batch.bytes);
            offset = batch.header.next_offset();
        }
        if replacement.len() == before {
            break;
        }
    }
    let replica = replica.clone();
    let repaired = node.workers.aside(move || replica.write(|log, _| Ok(log.repair(&damage, &replacement)?)));
    repaired.await.map_err(|error| error.to_string())
}
