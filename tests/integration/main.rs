//! Tests through the binary, in one executable, since each takes long to link.

mod estimates;
mod files;
mod harness;
mod lessons;
mod limits;
mod picture;
mod planners;
mod shell;
mod spark_answers;
mod statistics;
#[cfg(unix)]
mod terminal;
mod warehouse;
