//! Stops a statement from another thread.
//!
//! Code that waits races its wait against [`Interrupt::raised`]. Code that computes calls
//! [`Interrupt::check`] now and then or, if it cannot return an error, [`checkpoint`].

use std::sync::Arc;

use tokio::sync::watch;

use super::context::StatementContext;
use super::error::{Error, ErrorClass, Result, error};

/// Stops the statement that a session is running. See [`crate::Session::interrupter`].
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<watch::Sender<bool>>);

impl Interrupt {
    /// Makes the running statement fail soon. It does nothing to later statements.
    pub fn raise(&self) {
        self.0.send_replace(true);
    }

    pub(crate) fn reset(&self) {
        self.0.send_replace(false);
    }

    /// Fails if the interrupt has been raised.
    pub(crate) fn check(&self) -> Result<()> {
        if *self.0.borrow() {
            Err(cancelled())
        } else {
            Ok(())
        }
    }

    /// Waits until the interrupt is raised, and returns the error that the statement fails with.
    pub(crate) async fn raised(&self) -> Error {
        _ = self.0.subscribe().wait_for(|raised| *raised).await;
        cancelled()
    }
}

/// Unwinds to [`StatementContext::run`] if this thread's statement has been interrupted. It is for
/// planning and listing, whose loops return no errors.
pub fn checkpoint() {
    if let Some(Err(error)) = StatementContext::read_current(|context| context.interrupt.check()) {
        std::panic::resume_unwind(Box::new(error));
    }
}

fn cancelled() -> Error {
    error!(
        ErrorClass::OperationCanceled,
        "The statement was interrupted, and changed nothing."
    )
}
