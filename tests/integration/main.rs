//! The tests that run the built program. They are one executable, since each takes long to link.

mod advice;
mod aggregates;
mod binary_files;
#[cfg(unix)]
mod cluster;
mod crashes;
mod delta;
mod estimates;
mod exchange;
mod files;
mod folders;
mod freshness;
mod function_help;
mod harness;
mod jobs;
mod layers;
mod leaks;
mod lessons;
mod limits;
mod metastore_changes;
mod once;
mod ownership;
mod parquet_files;
mod picture;
mod planners;
mod recursion;
mod registered_partitions;
mod remote_writes;
mod routines;
mod s3;
mod servers;
mod shell;
mod shortcuts;
mod spark_answers;
mod spilling;
mod statistics;
mod stores;
#[cfg(unix)]
mod terminal;
mod text_files;
mod times;
mod unity;
mod variants;
mod warehouse;
mod what_if;
mod workers;
