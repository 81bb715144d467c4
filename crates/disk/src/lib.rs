//! The file system behind a trait: the real one and a crashable one in memory.
