//! Finishes the passing states of the partitions that this node leads. It never talks to a source.

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::MirrorState;
use odraz_metadata::progress::{Event, Report};
use tracing::warn;

use crate::node::Node;

const RETRY_DELAY: Duration = Duration::from_secs(1);

pub async fn run_lifecycle(node: Arc<Node>) {
    let mut views = node.views.subscribe();
    loop {
        let view = views.borrow_and_update().clone();
        // A view is published once its roles are in force: the fetcher is fenced, and the new epoch is served.
        let reports: Vec<Report> = (view.replicas.values().map(|replica| replica.role()))
            .filter(|role| role.leads)
            .filter_map(|role| match role.partition.mirror_state()? {
                state @ (MirrorState::Pausing | MirrorState::EpochFencing) => {
                    Some(role.report(Event::Finished(state)))
                }
                _ => None,
            })
            .collect();
        if let Err(error) = node.report(&reports).await {
            warn!("cannot store the state of {} partitions: {error}", reports.len());
            tokio::time::sleep(RETRY_DELAY).await;
        } else if views.changed().await.is_err() {
            return;
        }
    }
}
