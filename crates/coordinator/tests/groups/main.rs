//! Stories of groups, told to one shard on a clock that moves by hand.

mod classic;
mod consumer;
mod deliveries;
mod offsets;
mod share;
mod story;
