//! Stopping a statement from another thread.

use std::sync::Arc;

use tokio::sync::watch;

use crate::error::{Error, Result, error};

/// Stops the statement that a session is running. See [`crate::Session::interrupter`].
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<watch::Sender<bool>>);

fn cancelled() -> Error {
    error!("OPERATION_CANCELED", "The statement was interrupted, and changed nothing.")
}

impl Interrupt {
    /// Makes the running statement fail soon. Does nothing to later ones.
    pub fn raise(&self) {
        self.0.send_replace(true);
    }

    pub(crate) fn reset(&self) {
        self.0.send_replace(false);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if *self.0.borrow() { Err(cancelled()) } else { Ok(()) }
    }

    /// Resolves once it is raised.
    pub(crate) async fn raised(&self) -> Error {
        _ = self.0.subscribe().wait_for(|raised| *raised).await;
        cancelled()
    }
}
