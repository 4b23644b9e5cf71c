//! costql is a Spark SQL shell with its own statistics and cost-based optimizer. The library runs
//! the same statements as the shell does.
//!
//! ```
//! let mut session = costql::Session::in_memory()?;
//! session.execute("CREATE TABLE t AS SELECT id FROM range(10)")?;
//! let mut rows = 0;
//! for batch in session.execute("SELECT * FROM t WHERE id < 3")? {
//!     rows += batch?.num_rows();
//! }
//! assert_eq!(rows, 3);
//! # Ok::<(), costql::Error>(())
//! ```

mod binder;
mod catalog;
mod cluster;
mod commands;
mod engine;
mod error;
mod explain;
mod expr;
mod files;
mod functions;
mod interrupt;
mod memory;
mod optimizer;
mod plan;
mod progress;
mod rewrite;
mod session;
mod settings;
mod shell;
mod sql;
mod statistics;
mod types;
mod wire;

pub use error::Error;
pub use interrupt::Interrupt;
pub use session::{Outcome, Session};
pub use shell::run_shell;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
