//! Brings a log that has data in line with the source's: for a failback, after a drill, when a topic moves to another
//! mirror, and after an unclean election at the source. `odraz_metadata::alignment` has the durable steps.

mod afresh;
mod comparison;
mod cutting;
mod preview;
mod reading;
mod rescue;
pub mod rpc;
mod survey;
mod trouble;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use odraz_metadata::Alignment;
use odraz_metadata::alignment::CommonPoint;
use odraz_metadata::progress::{Event, Report};
use tokio::sync::Semaphore;
use tracing::{info, warn};

use super::Source;
use super::steps::run_steps;
use crate::copy::note_problem;
use crate::node::Node;
use crate::replicas::{Replica, Role};
pub use afresh::discard_unused;
use comparison::Finding;
pub(super) use cutting::make_owed_cut;
pub(super) use preview::consent_needed;
pub use preview::{preview, preview_own};
pub use rescue::{Rescue, append_rescued};
use trouble::Trouble;

const RETRY_DELAY: Duration = Duration::from_millis(500);
/// Each holds a few batches in memory.
const CONCURRENT_RESCUES: usize = 4;

/// Aligns the partitions of one mirror that this node leads.
pub(super) async fn run(node: Arc<Node>, source: Arc<Source>) {
    let (node, source, turns) = (&node, &*source, &Semaphore::new(CONCURRENT_RESCUES));
    let is_due = |role: &Role| {
        role.copies()
            && role.partition.alignment().is_some()
            && role.rules.mirror.as_ref() == Some(&source.name)
    };
    let plan = |due: Vec<(Arc<Replica>, Arc<Role>)>| {
        let alignment = |role: &Role| role.partition.alignment().cloned().unwrap_or_default();
        let asked: Vec<_> = due.iter().map(|(replica, role)| (replica.clone(), alignment(role))).collect();
        let findings = async move { Arc::new(survey::survey(node, source, &asked).await) }.boxed().shared();
        let step = |(position, (replica, role)): (usize, (Arc<Replica>, Arc<Role>))| {
            let findings = findings.clone();
            async move {
                let work = async {
                    let finding = findings.await[position].clone()?;
                    conclude(node, source, &replica, &alignment(&role), &finding, turns).await
                };
                let has_changed = || {
                    let now = replica.role();
                    (!is_due(&now) || now.partition.leader_epoch != role.partition.leader_epoch).then_some(())
                };
                tokio::select! {
                    biased;
                    () = replica.wait_for(has_changed) => None,
                    outcome = work => report(&replica, &role, outcome).await,
                }
            }
            .boxed()
        };
        due.into_iter().enumerate().map(step).collect()
    };
    run_steps(node, is_due, plan).await
}

async fn report(replica: &Replica, role: &Role, outcome: Result<CommonPoint, Trouble>) -> Option<Report> {
    match outcome {
        Ok(point) => Some(role.report(Event::Cut(point))),
        Err(Trouble::Lasting(cause)) => Some(role.report(Event::Failed(cause))),
        Err(Trouble::Passing(problem)) => {
            if note_problem(replica, &problem).1 {
                warn!("{replica} cannot be aligned with the source yet: {problem}");
            }
            tokio::time::sleep(RETRY_DELAY).await;
            None
        }
    }
}

/// Does all that must come before the cut.
async fn conclude(
    node: &Arc<Node>,
    source: &Source,
    replica: &Arc<Replica>,
    alignment: &Alignment,
    finding: &Finding,
    turns: &Semaphore,
) -> Result<CommonPoint, Trouble> {
    let (cut, mirror, topic) = (&finding.cut, &source.name, &replica.topic);
    let need = consent_needed(mirror, topic, replica.id.topic_id, std::slice::from_ref(cut));
    if let Some(need) = need.filter(|_| !finding.is_written_back) {
        if !alignment.may_cut {
            return Err(Trouble::Lasting(format!(
                "{need}; or make it writable with `odraz mirror failover`"
            )));
        }
        if alignment.is_automatic && finding.may_be_another_topic {
            return Err(Trouble::Lasting(format!(
                "the source's log has nothing in common with the copy, so its topic may have been recreated: {need}"
            )));
        }
    }
    if alignment.is_automatic && cut.offset == replica.reader.offsets().end {
        // The fetcher saw a difference that is not to be found. Should it see it again, this must not spin.
        tokio::time::sleep(RETRY_DELAY).await;
    }
    let mut source_epoch = finding.source_epoch;
    if cut.record_count > 0 || cut.is_copied_afresh {
        let _turn = turns.acquire().await;
        if cut.is_copied_afresh {
            info!("{replica} was compacted beyond offset {}, so it is copied afresh", cut.offset);
            source_epoch = source_epoch.max(afresh::fetch(node, source, replica, finding).await?);
        }
        if cut.record_count > 0 {
            rescue::save(node, replica, alignment.epoch, cut).await?;
        }
    }
    let log_start = replica.reader.offsets().start;
    let (has_fresh_copy, is_written_back) = (cut.is_copied_afresh, finding.is_written_back);
    Ok(CommonPoint { offset: cut.offset, log_start, source_epoch, has_fresh_copy, is_written_back })
}
