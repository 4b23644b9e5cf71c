//! Work on several threads whose result depends on neither timing nor the number of threads.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};

use crate::base::error::{Error, Result, catch_panic};

/// A thread waits rather than run so far ahead that more results than this, for each thread, would
/// be held.
const RESULTS_PER_THREAD: usize = 2;

/// Applies `work` to the items on several threads, and `merge` to the results in the items' order.
/// It stops at the first error in that order.
pub fn merge_in_order<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
    merge: impl FnMut(R) -> Result<()> + Send,
) -> Result<()> {
    let next_index = AtomicUsize::new(0);
    let merger = Mutex::new(Merger {
        merge,
        merged: 0,
        waiting: BTreeMap::new(),
        error: None,
    });
    let has_merged = Condvar::new();

    run_threads(threads.min(items.len()), || {
        loop {
            let index = next_index.fetch_add(1, Ordering::Relaxed);
            let item = items.get(index)?;

            let mut state = merger.lock().ok()?;
            while state.error.is_none() && index >= state.merged + RESULTS_PER_THREAD * threads {
                state = has_merged.wait(state).ok()?;
            }
            if state.error.is_some() {
                return None;
            }
            drop(state);

            let result = catch_panic(|| work(item));
            merger.lock().ok()?.accept(index, result);
            has_merged.notify_all();
        }
    });

    let merger = merger.into_inner().map_err(|_| stopped_unexpectedly())?;
    match merger.error {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

/// Takes results in any order, and merges them in the order of their items.
struct Merger<R, M> {
    merge: M,
    /// The number of results that have been merged, which is the index of the next one.
    merged: usize,
    /// The results that wait for their turn, by their indices.
    waiting: BTreeMap<usize, Result<R>>,
    /// The first error, after which nothing is merged.
    error: Option<Error>,
}

impl<R, M: FnMut(R) -> Result<()>> Merger<R, M> {
    fn accept(&mut self, index: usize, result: Result<R>) {
        self.waiting.insert(index, result);
        while self.error.is_none()
            && let Some(result) = self.waiting.remove(&self.merged)
        {
            match catch_panic(|| (self.merge)(result?)) {
                Ok(()) => self.merged += 1,
                Err(error) => self.error = Some(error),
            }
        }
    }
}

/// Runs `body` on so many threads, and waits for them. The body returns `None` to end its thread.
fn run_threads(count: usize, body: impl Fn() -> Option<()> + Sync) {
    std::thread::scope(|scope| {
        for _ in 0..count {
            scope.spawn(&body);
        }
    });
}

fn stopped_unexpectedly() -> Error {
    Error::internal("ANALYZE stopped unexpectedly")
}
