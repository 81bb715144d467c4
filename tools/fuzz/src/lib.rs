//! What each fuzz target does with its input, and the seeds that it starts from.
//!
//! `cargo xtask fuzz` runs these under libFuzzer, through the wrappers in `fuzz/`. A target reports a fault by
//! panicking. It reaches no network, and no file outside a folder of its own.

pub mod batches;
mod codec;
mod input;
pub mod log;
pub mod logins;
pub mod messages;
pub mod patterns;
mod scratch;
pub mod settings;
pub mod state;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => { &[$(Target { name: stringify!($name), run: $name::run, seeds: $name::seeds }),*] };
}

pub const TARGETS: &[Target] = targets![messages, batches, log, state, settings, patterns, logins];
