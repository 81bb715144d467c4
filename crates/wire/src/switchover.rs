//! The calls of a planned switchover.

use crate::mirror::MirrorConfig;
use crate::prelude::*;

wire_api! { SwitchOver: SwitchOverRequest => SwitchOverResponse, key 21013, versions 0..=0, flexible 0 }
wire_api! { HandOver: HandOverRequest => HandOverResponse, key 21014, versions 0..=0, flexible 0 }

wire_choices! {
    Action {
        /// Renews the lease, and answers when the switchover has ended or `wait_ms` has passed.
        Poll = 0,
        /// Checks both sides, records the switchover, and answers at once. An error means that nothing has changed,
        /// unless it is REQUEST_TIMED_OUT. While one of the same topics runs, the answer is that one, with its own
        /// ID. While another runs, it is CONCURRENT_TRANSACTIONS.
        Begin = 1,
        /// Only makes the checks of `Begin`, and answers with what would be recorded.
        DryRun = 2,
        /// Undoes the switchover unless it has reached `Finishing`, then waits as `Poll` does.
        Cancel = 3,
    }
}

wire_choices! {
    /// It runs `CatchingUp`, `Draining`, `Finishing`, `Done`. The first two can turn to `Undoing` and `Undone`.
    Phase {
        /// The source is untouched, while the copy comes close to its end.
        CatchingUp = 0,
        /// The source may be fenced.
        Draining = 1,
        /// The topics are stopped here, which cannot be undone. They become writable, and the mirror is reversed.
        Finishing = 2,
        Done = 3,
        /// The fence is being lifted, for as long as that takes.
        Undoing = 4,
        /// The source takes writes as before. Only a topic that a forced failover has stopped keeps its fence.
        Undone = 5,
    }
}

impl Phase {
    pub fn can_be_undone(self) -> bool {
        matches!(self, Self::CatchingUp | Self::Draining)
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Undone)
    }
}

wire_choices! {
    /// What keeps the source's writers out.
    FenceKind {
        /// Only the operator's word.
        ProducersStopped = 0,
        /// An Odraz source makes the topics read-only.
        ReadOnly = 1,
        Acls = 2,
    }
}

wire_struct! {
    /// Goes to any broker of the destination, and is safe to repeat. Send `Begin`, then `Poll` until the phase has
    /// ended. The fields from `topic_patterns` on count only for `Begin` and `DryRun`.
    pub struct SwitchOverRequest {
        mirror_name: String,
        action: Action,
        /// Random for `Begin`, and afterwards the one in its answer. A mirror knows only its latest switchover, and
        /// answers INVALID_CLUSTER_MIRROR_STATE for any other.
        id: Uuid,
        wait_ms: i32,
        topic_patterns: Vec<String>,
        /// It is undone if it has not reached `Finishing` after this long.
        timeout_ms: i64 = 60_000,
        /// It is also undone if no `Poll` comes for this long.
        lease_ms: i64 = 10_000,
        /// Changes nothing at the source, and only checks that its log ends stand still.
        producers_stopped: bool,
        /// An Odraz source stays fenced, and does not become a mirror of this cluster.
        skips_reversal: bool,
        /// By default a mirror of this cluster that the source has, or else a new one named as this one.
        reverse_name: Option<String>,
        /// Settings of the reverse mirror. Its address is by default what this listener advertises.
        reverse_config: Vec<MirrorConfig>,
        /// Returns topics that are written back to Kafka. The fence is then here, and `Finishing` mirrors them again.
        is_back: bool => tag(0),
    }
}

wire_struct! {
    pub struct SwitchOverResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        /// `None` after an error, and if all the selected topics had been stopped before.
        status: Option<SwitchoverStatus>,
    }
}

wire_struct! {
    /// Part of the metadata log, and so a stored format.
    pub struct SwitchoverStatus {
        id: Uuid,
        phase: Phase,
        fence: FenceKind,
        /// By name.
        topics: Vec<String>,
        /// The source's mirror of this cluster, if the mirror is to be reversed.
        reverse_name: Option<String>,
        /// What has held the phase up for a while.
        obstacle: Option<String>,
        /// Why it is undone. In `Done`: the reversal was refused, or the source took writes after the stop.
        failure: Option<String>,
        notices: Vec<String>,
        /// By the destination's clock: just before the fence was asked for, and when the last partition took writes.
        fenced_at_ms: i64 = -1,
        writable_at_ms: i64 = -1,
        is_back: bool => tag(0),
        /// What a switchover back changes, in order.
        changes: Vec<String> => tag(1),
    }
}

wire_choices! {
    HandOverStep {
        /// Answers with the ends of the logs. Under a ticket, each leader must have its fence.
        ReadEnds = 0,
        /// Finds what would stop `Fence` or `Reverse`, and changes nothing.
        Check = 1,
        /// Makes the topics read-only. It is refused for good once the ticket has been lifted.
        Fence = 2,
        Lift = 3,
        /// Mirrors the fenced topics from the caller's cluster.
        Reverse = 4,
        /// For the source's operator: lifts the fences of every mirror that has the ticket's mirror name.
        Release = 5,
    }
}

wire_struct! {
    /// Names one switchover to its source. Part of the metadata log too.
    pub struct Ticket {
        /// The destination, and its mirror.
        cluster_id: String,
        mirror: String,
        /// Rises with each switchover of that cluster, from 1.
        number: u64,
    }
}

wire_struct! {
    /// From a destination to an Odraz source. Every step is safe to repeat.
    pub struct HandOverRequest {
        step: HandOverStep,
        ticket: Option<Ticket>,
        topics: Vec<String>,
        reversal: Option<Reversal>,
    }
}

wire_struct! {
    pub struct Reversal {
        /// `None` leaves the choice to the source.
        mirror_name: Option<String>,
        /// What the operator gave. A mirror that exists must agree with it.
        config: Vec<MirrorConfig>,
        /// Only for a mirror that has to be created.
        default_config: Vec<MirrorConfig>,
        /// Added to `topics.include`, for topics that appear later.
        later_topic_patterns: Vec<String>,
    }
}

wire_struct! {
    pub struct HandOverResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        /// For `Check`.
        reverse_name: Option<String>,
        /// For `ReadEnds`. It fails instead while a log has uncommitted records or an open transaction.
        ends: Vec<TopicEnds>,
        /// For `Release`: the topics that were fenced.
        released: Vec<String>,
    }
}

wire_struct! {
    pub struct TopicEnds {
        name: String,
        topic_id: Uuid,
        /// By partition.
        offsets: Vec<i64>,
    }
}
