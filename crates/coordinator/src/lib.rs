//! Consumer groups and their offsets, as state machines free of I/O.
