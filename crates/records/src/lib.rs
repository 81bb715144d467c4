//! Record batches: a borrowed view, a builder, CRC and compression.
