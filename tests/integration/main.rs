//! Tests through the binary, in one executable, since each takes long to link.

#[cfg(unix)]
mod cluster;
#[cfg(debug_assertions)]
mod crashes;
mod delta;
mod estimates;
mod files;
mod freshness;
mod harness;
mod lessons;
mod limits;
mod picture;
mod planners;
mod s3;
mod shell;
mod shortcuts;
mod spark_answers;
mod statistics;
#[cfg(unix)]
mod terminal;
mod warehouse;
mod what_if;
mod workers;
