//! Globs, marker files and partition folders.
