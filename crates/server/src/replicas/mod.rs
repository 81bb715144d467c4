//! The partitions that this node stores.

mod reconcile;
mod remains;
mod replica;
mod retention;
mod signal;
mod upkeep;
mod view;

pub use reconcile::reconcile;
pub use replica::{Replica, Role, TopicRules, WriteError};
pub use retention::run_retention;
pub use upkeep::{close_all, run_upkeep};
pub use view::{TopicRef, View};
