//! The APIs of transactions.

pub mod admin;
pub mod offsets;
pub mod producer;
pub mod writes;
