//! ACLs: who may do what, and how that is carried over from a source.

mod acl_apis;
mod applications;
mod mirror_rights;
mod rows;
mod secrets;
mod source_rights;
pub mod support;
mod sync;
mod table;
