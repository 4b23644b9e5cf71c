//! Threads: one with room to recurse as deep as a statement may nest, and several that share work.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::context::StatementContext;
use super::error::{Error, Result, catch_panic};

/// The stack of every thread that walks a plan. It is enough for the deepest plan that the binder
/// accepts, in a debug build. Stack that is not used costs nothing.
pub const STACK_BYTES: usize = 256 << 20;

/// Runs `work` on a stack of [`STACK_BYTES`]. That takes a new thread, unless the current one was
/// started here.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    const THREAD_NAME: &str = "costql-statements";
    if std::thread::current().name() == Some(THREAD_NAME) {
        return Ok(work());
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .name(THREAD_NAME.to_owned())
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(|cause| Error::internal(format_args!("A thread could not start: {cause}")))?;
        thread
            .join()
            .map_err(|_| Error::internal("A statement stopped unexpectedly"))
    })
}

/// Applies `work` to the items on several threads, which the statement's interrupt reaches. Returns
/// the results in the items' order, or the first error in that order. No item is begun after an
/// error, so that a dead server is not waited for once for each.
pub fn map_concurrently<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let context = StatementContext::read_current(StatementContext::clone);
    let next_index = AtomicUsize::new(0);
    let slots: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();

    let take_items = || -> Option<()> {
        loop {
            let index = next_index.fetch_add(1, Ordering::Relaxed);
            let item = items.get(index)?;
            let result = match context.clone() {
                Some(context) => context.run(|| work(item)),
                None => catch_panic(|| work(item)),
            };
            if result.is_err() {
                next_index.store(items.len(), Ordering::Relaxed);
            }
            *slots[index].lock().ok()? = Some(result);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..threads.min(items.len()) {
            scope.spawn(take_items);
        }
    });

    let take_result = |slot: Mutex<Option<Result<R>>>| match slot.into_inner() {
        Ok(Some(result)) => result,
        _ => Err(Error::internal("A thread stopped unexpectedly")),
    };
    slots.into_iter().map(take_result).collect()
}
