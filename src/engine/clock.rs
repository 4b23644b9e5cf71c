//! Times every node of a plan, whether or not its operators time themselves.
//!
//! A node works while it is polled, and polls its inputs meanwhile. So its own time is that of its
//! polls, less that of the polls within them. Work that it hands to other tasks is not seen here, and
//! is known only from the operator's own metrics.

use std::cell::Cell;
use std::time::{Duration, Instant};

use datafusion::physical_plan::metrics::Time;
use futures::{StreamExt, stream};

use super::{Exec, custom};

thread_local! {
    /// The time of the polls that have ended within the one that this thread is in.
    static INNER_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Passes `node` on, and adds its own time to `time`.
pub fn clocked(node: Exec, time: Time) -> Exec {
    custom::observer(node, move |mut batches| {
        let time = time.clone();
        let timed = stream::poll_fn(move |context| {
            let earlier_siblings = INNER_TIME.replace(Duration::ZERO);
            let start = Instant::now();
            let next = batches.poll_next_unpin(context);
            let whole = start.elapsed();
            let inputs = INNER_TIME.replace(earlier_siblings + whole);
            time.add_duration(whole.saturating_sub(inputs));
            next
        });
        timed.boxed()
    })
}
