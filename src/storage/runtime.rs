//! The threads on which requests to remote stores run, while their callers wait.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::task::AbortHandle;

use crate::base::error::{Error, Result};
use crate::base::interrupt;

/// How long a caller waits between two looks at whether its statement was interrupted.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A server that sends nothing for this long is taken for dead.
pub(super) const MAX_SILENCE: Duration = Duration::from_secs(10);

thread_local! {
    static IS_UNINTERRUPTED: Cell<bool> = const { Cell::new(false) };
}

pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .build()
    });
    RUNTIME
        .as_ref()
        .map_err(|cause| Error::internal(format_args!("The threads could not start: {cause}")))
}

/// Stops a task that nobody waits for any more.
struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Waits for `work`, or until the statement is interrupted, which stops the work. A thread that is
/// already unwinding waits to the end, so that a `Drop` can clean up.
pub fn wait<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let task = runtime()?.spawn(async move { _ = sender.send(work.await) });
    let _task = AbortOnDrop(task.abort_handle());
    loop {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) => checkpoint(),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::internal("A request stopped unexpectedly"));
            }
        }
    }
}

/// Runs `work`, in which no [`wait`] is interrupted.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_UNINTERRUPTED.set(self.0);
        }
    }

    let _restore = Restore(IS_UNINTERRUPTED.replace(true));
    work()
}

/// Unwinds if the statement is interrupted, and this thread may be.
pub(super) fn checkpoint() {
    if !IS_UNINTERRUPTED.get() && !std::thread::panicking() {
        interrupt::checkpoint();
    }
}
