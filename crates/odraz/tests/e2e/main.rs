//! The `odraz` binary against real Kafka and real clients.
//!
//! One small case of each feature runs by default. `--ignored` adds the other Kafka releases, every pairing of
//! client and codec, and long runs of faults.

mod admin;
mod bad_input;
mod cleaning;
mod cluster_admin;
mod cluster_admin_members;
mod cluster_admin_support;
mod cluster_faults;
mod cluster_faults_support;
mod cluster_mirror;
mod configs;
mod copying;
mod crossed_commits;
mod damage;
mod demo;
mod differential;
mod elections;
mod failover;
mod failover_disaster;
mod failover_log;
mod failover_support;
mod franz_go_suite;
mod groups;
mod identity;
mod node;
mod offset_sync;
mod outages;
mod protocol;
mod reading;
mod replication;
mod retention;
mod share_groups;
mod share_mirrors;
mod share_support;
mod steering;
mod support;
mod switched_clients;
mod tools;
mod topologies;
mod transactions;
mod transactions_applications;
mod transactions_failover;
mod transactions_faults;
mod transactions_support;
