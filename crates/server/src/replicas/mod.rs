//! The partitions that this node stores.

mod changes;
mod leading;
mod opening;
mod reconcile;
mod remains;
mod replica;
mod signal;
mod upkeep;
mod view;

pub use reconcile::reconcile;
pub use replica::{Replica, Role, TopicRules, WriteError};
pub use signal::{Changes, Signal};
pub use upkeep::{close_all, run_upkeep};
pub use view::{TopicRef, View};
