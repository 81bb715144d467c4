//! Metadata records, the image they build and the decisions that write them.
