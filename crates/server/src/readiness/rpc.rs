//! The call between nodes.

use odraz_wire::prelude::*;

use crate::cluster::rpc::PartitionKey;

wire_api! { ReadNodeReadiness: ReadNodeReadiness => NodeReadiness, key 21130, versions 0..=0, flexible 0 }

wire_struct! {
    pub struct ReadNodeReadiness {
        /// The mirror whose copies to describe, or empty.
        mirror_name: String,
        /// The topics that count towards `held_bytes`.
        topics: Vec<String>,
    }
}

wire_struct! {
    pub struct NodeReadiness {
        folders: Vec<Folder>,
        held_bytes: i64,
        /// Those that it leads.
        copies: Vec<LedCopy>,
        logins: Logins,
    }
}

wire_struct! {
    /// -1 stands for unknown throughout.
    pub struct Folder {
        path: String,
        /// False for one that holds only the metadata.
        holds_partitions: bool,
        volume_id: u64,
        total_bytes: i64 = -1,
        free_bytes: i64 = -1,
        failure: Option<String>,
    }
}

wire_struct! {
    /// What status leaves out once the source is silent. -1 stands for unknown throughout.
    pub struct LedCopy {
        partition: PartitionKey,
        /// As of the last contact, however long ago.
        last_source_end: i64 = -1,
        /// Time since the copy last held all that the source did.
        behind_ms: i64 = -1,
        newest_timestamp: i64 = -1,
        log_start: i64 = -1,
        size_bytes: i64 = -1,
        bytes_per_offset: f64 = -1.0,
    }
}

wire_struct! {
    /// Who can get in through a node's listeners for clients. SCRAM users are in the metadata.
    pub struct Logins {
        has_authorizer: bool,
        allows_everyone_without_acl: bool,
        /// Those in its own settings.
        users: Vec<String>,
        scram_mechanisms: Vec<i8>,
        takes_anonymous: bool,
        /// A certificate logs in under its whole subject.
        takes_subjects: bool,
        /// A token or a mapped certificate can stand for any name.
        takes_any_name: bool,
    }
}
