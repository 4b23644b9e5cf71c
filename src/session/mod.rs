//! The library's front door: a [`Session`] takes the text of a statement, and gives an [`Outcome`].
//!
//! This module starts and ends each statement, and [`commands`] carries it out.

pub mod commands;
#[cfg(test)]
mod join_order_tests;

use std::path::Path;

use datafusion::arrow::array::{AsArray, RecordBatch};
use itertools::Itertools;

use crate::base::context::StatementContext;
use crate::base::error::{Error, Result};
use crate::base::interrupt::Interrupt;
use crate::base::progress::Progress;
use crate::base::settings::Settings;
use crate::base::threads::on_deep_stack;
use crate::catalog::{DatabaseName, Lease, Resolver};
use crate::frontend::sql::Statement;
use crate::session::commands::{Reply, State};

/// A warehouse, with settings, a current database and temporary views of its own.
pub struct Session {
    pub(crate) state: State,
}

/// What a statement gives. Its rows stream: an error can come after some of them, and dropping
/// the outcome stops the query. Any other statement has done all its work by then.
pub struct Outcome {
    pub(crate) reply: Reply,
    notices: Vec<String>,
    /// The lease keeps the files that a query is still reading from being deleted.
    _lease: Option<Lease>,
}

impl Session {
    /// Opens the warehouse in a folder, which is created at the first write.
    pub fn open(warehouse: impl AsRef<Path>) -> Result<Session, Error> {
        Resolver::open(warehouse.as_ref()).map(Session::new)
    }

    /// Opens a warehouse that is deleted with the session.
    pub fn in_memory() -> Result<Session, Error> {
        Resolver::in_memory().map(Session::new)
    }

    fn new(resolver: Resolver) -> Session {
        Session {
            state: State {
                resolver,
                cluster: Default::default(),
                widgets: Default::default(),
                settings: Settings::default(),
                initial_settings: Settings::default(),
                database: DatabaseName::default(),
                interrupt: Interrupt::default(),
                progress: Progress::default(),
                has_mentioned_cbo: false,
                terminal_width: None,
            },
        }
    }

    /// A handle with which another thread can stop this session's statements.
    pub fn interrupter(&self) -> Interrupt {
        self.state.interrupt.clone()
    }

    /// Runs one statement.
    pub fn execute(&mut self, statement: &str) -> Result<Outcome, Error> {
        self.run(statement, |parsed| parsed)
    }

    /// Draws the plan of a statement that has run as a web page.
    pub(crate) fn picture(&mut self, statement: &str) -> Result<String> {
        let mut outcome = self.run(statement, Statement::pictured)?;
        let Some(batch) = outcome.next() else {
            return Ok(String::new());
        };
        Ok(batch?.column(0).as_string_view().value(0).to_owned())
    }

    /// Runs a statement, which `adapt` may change once it is parsed.
    fn run(&mut self, statement: &str, adapt: fn(Statement) -> Statement) -> Result<Outcome> {
        let state = &mut self.state;
        state.interrupt.reset();
        state.progress.reset();
        let context = StatementContext {
            interrupt: state.interrupt.clone(),
            progress: state.progress.clone(),
        };

        state.resolver.begin()?;
        let result = on_deep_stack(|| context.run(|| commands::run(state, statement, adapt)));
        let lease = self.state.resolver.end();

        let (reply, notices) = result.flatten()?;
        let lines = notices.iter().flat_map(|notice| notice.lines());
        Ok(Outcome {
            reply,
            notices: lines.unique().map(str::to_owned).collect(),
            _lease: lease,
        })
    }
}

impl Outcome {
    /// The columns' names, which may repeat. A statement without a result has none.
    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.reply.columns.iter().map(|(name, _)| name.as_str())
    }

    /// What the user should know, though the statement succeeded.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }
}

impl Iterator for Outcome {
    type Item = Result<RecordBatch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.reply.batches.next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_in_one_process_keep_their_own_progress() {
        let mut finished = Session::in_memory().unwrap();
        let mut idle = Session::in_memory().unwrap();
        for batch in finished.execute("SELECT sum(id) FROM range(1000)").unwrap() {
            batch.unwrap();
        }
        idle.execute("SET a = 1").unwrap();

        assert_eq!(finished.state.progress.share_read(), Some(1.0));
        assert_eq!(idle.state.progress.share_read(), None);
    }
}
