//! Replication and mirroring decisions, free of I/O.
