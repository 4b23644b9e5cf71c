//! The registered partitions of a metastore's tables: which files they have, and that a statement
//! asks only for those that it needs.
