//! The sort-merge join.
//!
//! Both sides come sorted by their keys, and advance together, one *window* of keys at a time. A
//! window ends with the last key of the build side's next batch, and has all the rows of both sides up
//! to that key:
//!
//! ```text
//! build   1 2 4 4 | 4 6 7 9 | 9        The windows end at 4 and at 9.
//! probe   2 2 3 4 4 5 9 11             They have 2 2 3 4 4 and 5 9, and 11 is left over.
//! ```
//!
//! Within a window, rows are paired through a table, which fits the cache and costs less than
//! comparing them one by one. A window outgrows memory only by the rows of its last key, and then
//! spills as any build side does.

use datafusion::arrow::array::{ArrayRef, RecordBatch, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::error::Result as EngineResult;
use datafusion::execution::async_try_stream;
use futures::{StreamExt, TryStreamExt, stream};

use super::run::{Out, Rows, Run};
use super::shape::Input;

/// One side, of which the rows up to some key have been taken.
struct Cursor<'a> {
    input: &'a Input,
    /// What is left of the last batch that was read.
    current: Option<RecordBatch>,
    later: Rows<'a>,
}

pub async fn join(
    run: &Run,
    build: Rows<'static>,
    probe: Rows<'static>,
    out: &mut Out,
) -> EngineResult<()> {
    let mut build = Cursor::new(&run.shape.build, build);
    let mut probe = Cursor::new(&run.shape.probe, probe);
    loop {
        let has_probe_rows = probe.peek().await?.is_some();
        if !has_probe_rows && !run.shape.build_rows.includes(false) {
            return Ok(());
        }
        let Some(batch) = build.peek().await? else {
            break;
        };
        let last_key = build.input.keys(&batch.slice(batch.num_rows() - 1, 1));
        run.join(build.up_to(&last_key), probe.up_to(&last_key), out)
            .await?;
    }
    let left_over = stream::iter(probe.current.map(Ok)).chain(probe.later);
    run.join(stream::empty().boxed(), left_over.boxed(), out)
        .await
}

impl<'a> Cursor<'a> {
    fn new(input: &'a Input, rows: Rows<'a>) -> Self {
        Self {
            input,
            current: None,
            later: rows.fuse().boxed(),
        }
    }

    async fn peek(&mut self) -> EngineResult<Option<RecordBatch>> {
        if self.current.is_none() {
            self.current = self.later.try_next().await?;
        }
        Ok(self.current.clone())
    }

    /// Takes the rows whose keys are at most `last_key`.
    fn up_to<'b>(&'b mut self, last_key: &'b [ArrayRef]) -> Rows<'b> {
        let rows = async_try_stream(move |mut out: Out| async move {
            while let Some(batch) = self.peek().await? {
                let count = count_up_to(&self.input.keys(&batch), last_key)?;
                if count == 0 {
                    break;
                }
                let rest = batch.num_rows() - count;
                self.current = (rest > 0).then(|| batch.slice(count, rest));
                out.emit(batch.slice(0, count)).await;
            }
            Ok(())
        });
        rows.boxed()
    }
}

/// How many of the sorted `keys` are at most `last_key`.
fn count_up_to(keys: &[ArrayRef], last_key: &[ArrayRef]) -> EngineResult<usize> {
    let mut comparators = Vec::new();
    for (column, last) in keys.iter().zip(last_key) {
        comparators.push(make_comparator(column, last, SortOptions::default())?);
    }
    let mut low = 0;
    let mut high = keys[0].len();
    while low < high {
        let middle = low.midpoint(high);
        let mut orders = comparators.iter().map(|compare| compare(middle, 0));
        match orders.find(|order| order.is_ne()) {
            Some(order) if order.is_gt() => high = middle,
            _ => low = middle + 1,
        }
    }
    Ok(low)
}
