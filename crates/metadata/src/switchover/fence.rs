//! An Odraz source's side of a switchover: the fence that makes a topic read-only.

use odraz_wire::ApiError;
use odraz_wire::prelude::*;
use odraz_wire::switchover::Ticket;

use crate::cluster::require_failback_level;
use crate::topic_admin::holding_mirror;
use crate::topics::is_internal;
use crate::{Draft, Image, Topic};

/// Beyond this many destinations, the one that was heard of longest ago is forgotten.
const MAX_SPENT_TICKETS: usize = 16;

wire_struct! {
    pub struct Fence {
        holder: Option<Ticket>,
        /// For each destination, its latest switchover that is over. A request that comes late must not fence again.
        spent: Vec<Ticket>,
    }
}

impl Fence {
    /// What a producer is told, while the topic is fenced.
    pub fn refusal(&self, topic: &str) -> Option<String> {
        let Ticket { cluster_id, mirror, .. } = self.holder.as_ref()?;
        Some(format!(
            "{topic} is read-only, as a switchover moves it to cluster {cluster_id}; write there. If that cluster is \
             gone for good, run `odraz mirror switchover {mirror} --topics {topic} --lift-fence` here"
        ))
    }

    /// The topic is mirrored from now on, which keeps it read-only by itself.
    pub fn give_way_to_mirror(&mut self) {
        self.release();
    }

    pub fn is_held_by(&self, ticket: &Ticket) -> bool {
        self.holder.as_ref() == Some(ticket)
    }

    fn release(&mut self) {
        if let Some(holder) = self.holder.clone() {
            self.spend(&holder);
        }
    }

    fn is_spent(&self, ticket: &Ticket) -> bool {
        self.spent.iter().any(|spent| covers(spent, ticket))
    }

    fn spend(&mut self, ticket: &Ticket) {
        self.holder.take_if(|holder| holder == ticket);
        if !self.is_spent(ticket) {
            self.spent.retain(|spent| spent.cluster_id != ticket.cluster_id);
            self.spent.insert(0, ticket.clone());
            self.spent.truncate(MAX_SPENT_TICKETS);
        }
    }
}

/// Whether `later` is the same switchover, or a later one of the same cluster.
fn covers(later: &Ticket, ticket: &Ticket) -> bool {
    later.cluster_id == ticket.cluster_id && later.number >= ticket.number
}

/// The topic, unless it cannot be handed to the ticket's cluster.
pub fn check<'a>(image: &'a Image, name: &str, ticket: &Ticket) -> Result<&'a Topic, ApiError> {
    require_failback_level(image)?;
    let refusal = |problem: String| Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(problem));
    let Some(topic) = image.topic(name).filter(|_| !is_internal(name)) else {
        return refusal(format!("the source has no topic {}", name.escape_debug()));
    };
    if let Some(mirror) = holding_mirror(topic) {
        return refusal(format!(
            "the source only has a copy of {name}, which its mirror {mirror} keeps; switch that one over first"
        ));
    }
    match topic.record.fence.holder.as_ref().filter(|holder| holder.cluster_id != ticket.cluster_id) {
        None => Ok(topic),
        Some(Ticket { cluster_id, mirror, .. }) => refusal(format!(
            "a switchover to cluster {cluster_id} has fenced {name}; if that cluster is gone for good, run `odraz \
             mirror switchover {mirror} --topics {name} --lift-fence` at the source"
        )),
    }
}

pub fn raise(draft: &mut Draft, names: &[String], ticket: &Ticket) -> Result<(), ApiError> {
    for name in names {
        let topic = check(draft.image(), name, ticket)?;
        let fence = &topic.record.fence;
        if fence.is_held_by(ticket) {
            continue;
        }
        if fence.is_spent(ticket) || fence.holder.as_ref().is_some_and(|holder| covers(holder, ticket)) {
            return Err(lifted(name));
        }
        draft.edit_topic(topic.record.id, |topic| {
            topic.fence.release();
            topic.fence.holder = Some(ticket.clone());
        });
    }
    Ok(())
}

pub fn lifted(topic: &str) -> ApiError {
    ErrorCode::INVALID_CLUSTER_MIRROR_STATE
        .because(format!("the fence of {} has been lifted at the source", topic.escape_debug()))
}

/// Also counts for a fence that has yet to arrive.
pub fn lift(draft: &mut Draft, names: &[String], ticket: &Ticket) -> Result<(), ApiError> {
    require_failback_level(draft.image())?;
    for name in names {
        if let Some(&id) = draft.image().topic_ids.get(name) {
            draft.edit_topic(id, |topic| topic.fence.spend(ticket));
        }
    }
    Ok(())
}

/// Lifts the fences that mirrors of this name hold, and says of which topics.
pub fn release(draft: &mut Draft, names: &[String], mirror: &str) -> Vec<String> {
    let is_held = |topic: &Topic| topic.record.fence.holder.as_ref().is_some_and(|it| it.mirror == mirror);
    let released = names.iter().filter(|name| {
        let id = draft.image().topic(name).filter(|topic| is_held(topic)).map(|topic| topic.record.id);
        id.is_some_and(|id| draft.edit_topic(id, |topic| topic.fence.release()))
    });
    released.cloned().collect()
}
