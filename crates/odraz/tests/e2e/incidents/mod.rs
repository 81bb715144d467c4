//! The cases of `docs/incidents.md` that no other theme has.

mod clients;
mod copies;
mod durability;
mod fetch_sessions;
mod page;
mod syncs;
