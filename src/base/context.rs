//! What a running statement shares with the threads that watch it.
//!
//! A session installs its context on the thread that binds, plans and lowers a statement. Code on
//! that thread finds it there, which spares every recursive function of the planner an argument.
//! Whatever goes on to run on other threads, such as a scan, takes its own handle while it is
//! built.

use std::cell::RefCell;

use super::error::{Result, catch_panic};
use super::interrupt::Interrupt;
use super::progress::Progress;

#[derive(Clone)]
pub struct StatementContext {
    pub interrupt: Interrupt,
    pub progress: Progress,
}

thread_local! {
    static CURRENT: RefCell<Option<StatementContext>> = const { RefCell::new(None) };
}

impl StatementContext {
    /// Runs `work` with this as the current thread's context. A panic becomes an error, and so does
    /// the unwinding of an interrupted [`checkpoint`](super::interrupt::checkpoint).
    pub fn run<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        CURRENT.set(Some(self));
        let result = catch_panic(work);
        CURRENT.set(None);
        result
    }

    /// Reads the current thread's context, or returns `None` if the thread runs no statement.
    pub(super) fn read_current<T>(read: impl FnOnce(&StatementContext) -> T) -> Option<T> {
        CURRENT.with_borrow(|current| current.as_ref().map(read))
    }
}
