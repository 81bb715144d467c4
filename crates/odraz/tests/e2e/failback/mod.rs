//! Starting a mirror on a topic that has records: failback, drills, and what a cut rescues.

mod colliding_producers;
mod cuts;
mod drill;
mod five_cases;
mod old_source;
mod round_trips;
pub mod support;
