//! Drops rows that cannot be among the first of their window partition.
//!
//! Each row gets a *code*: 64 bits of its first sort key, such that a row with a smaller code comes
//! earlier. For each partition the operator keeps the `k` smallest codes. A row with a greater code
//! than all of those has at least `k` rows before it, and so a rank beyond `k`. With `k` = 2:
//!
//! ```text
//! code           7      3      9        5      3
//! smallest two   7      3 7    3 7      3 5    3 3
//! the row is     held   held   dropped  held   held
//! ```
//!
//! At the end the held rows are checked again, which drops the 7 and the 5. Rows with equal codes
//! are kept or dropped together, so the window above still has all that it needs to rank them.

use std::mem;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{BatchCoalescer, SortOptions, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result as EngineResult;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::base::error::Result;
use crate::base::footprint::{compact, held_bytes, rows_per_batch};
use crate::engine::Exec;
use crate::engine::columns::evaluate;
use crate::engine::custom::BatchStream;
use crate::engine::keys::KeyTable;
use crate::engine::lower::Lowering;
use crate::engine::sort::integers::codes_of;
use crate::engine::workspace::Workspace;
use crate::expr::compile::{Compiled, compile, compile_key};
use crate::expr::ordering::sort_value;
use crate::plan::physical::{GroupLimit, PhysicalPlan};

/// The operator gives up once it has room for this many more codes than it has seen rows. Most
/// partitions are then smaller than the limit. The figure is arbitrary.
const MAX_SPARE_CODES: usize = 1 << 20;
/// So few codes are all rewritten sooner than a mispredicted branch is recovered from.
const MAX_BRANCHLESS_LIMIT: usize = 5;

struct CompiledLimit {
    schema: SchemaRef,
    partition_by: Vec<Compiled>,
    partition_types: Vec<DataType>,
    key: Compiled,
    options: SortOptions,
    limit: usize,
    is_dense: bool,
}

struct Limiter {
    compiled: Arc<CompiledLimit>,
    /// It is `None` for a window with one partition.
    table: Option<KeyTable>,
    /// For each partition its smallest codes, ascending, and the greatest code in the other places.
    smallest: Vec<u64>,
    held: Vec<Candidates>,
    held_bytes: usize,
    reservation: MemoryReservation,
    rows_seen: usize,
    has_given_up: bool,
}

/// Rows, with the id of each one's partition and its code.
struct Candidates {
    batch: RecordBatch,
    ids: Vec<u32>,
    codes: Vec<u64>,
}

impl Lowering<'_> {
    pub(in crate::engine) fn lower_group_limit(
        &mut self,
        plan: &PhysicalPlan,
        limit: &GroupLimit,
        input: Exec,
    ) -> Result<Exec> {
        let keys = limit.partition_by.iter();
        let partition_by = keys.clone().map(|key| compile_key(key, &plan.columns));
        let compiled = Arc::new(CompiledLimit {
            schema: input.schema(),
            partition_by: partition_by.try_collect()?,
            partition_types: keys.map(|key| key.data_type().to_arrow()).collect(),
            key: compile(&sort_value(&limit.first_key.expr), &plan.columns)?,
            options: SortOptions::new(limit.first_key.descending, limit.first_key.nulls_first),
            limit: limit.limit,
            is_dense: limit.is_dense,
        });
        Ok(
            self.lower_with_workspace(plan, input, move |batches, workspace| {
                limit_stream(compiled.clone(), batches, workspace)
            }),
        )
    }
}

fn limit_stream(
    compiled: Arc<CompiledLimit>,
    input: BatchStream,
    workspace: Workspace,
) -> Result<BatchStream> {
    let mut limiter = Limiter {
        table: compiled.new_table()?,
        compiled,
        smallest: Vec::new(),
        held: Vec::new(),
        held_bytes: 0,
        reservation: workspace.reservation("the first rows of a window's partitions"),
        rows_seen: 0,
        has_given_up: false,
    };
    let outputs_of = move |next: EngineResult<Option<RecordBatch>>| -> EngineResult<_> {
        let next = next?;
        let outputs = workspace.timed(|| match next {
            Some(batch) if limiter.has_given_up => Ok(vec![batch]),
            Some(batch) => limiter.push(batch),
            None => limiter.release(),
        })?;
        workspace.note_memory(limiter.reservation.size());
        Ok(stream::iter(outputs).map(EngineResult::Ok))
    };
    let input_then_end = input.map_ok(Some).chain(stream::iter([Ok(None)]));
    Ok(input_then_end.map(outputs_of).try_flatten().boxed())
}

impl CompiledLimit {
    fn new_table(&self) -> Result<Option<KeyTable>> {
        let types = &self.partition_types;
        (!types.is_empty())
            .then(|| KeyTable::new(types))
            .transpose()
    }
}

impl Limiter {
    /// Takes in `batch`. It gives rows only when it can hold no more.
    fn push(&mut self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        let compiled = self.compiled.clone();
        let mut ids = vec![0; batch.num_rows()];
        if let Some(table) = &mut self.table {
            let keys = compiled
                .partition_by
                .iter()
                .map(|key| evaluate(key, &batch));
            table.intern(&keys.collect::<Result<Vec<_>>>()?, &mut ids)?;
        }
        self.rows_seen += batch.num_rows();
        let places = self.table.as_ref().map_or(1, KeyTable::len) * compiled.limit;
        if places > self.rows_seen + MAX_SPARE_CODES {
            self.has_given_up = true;
            let mut outputs = self.release()?;
            outputs.push(batch);
            return Ok(outputs);
        }

        self.smallest.resize(places, u64::MAX);
        let codes = codes_of(&evaluate(&compiled.key, &batch)?, compiled.options);
        for (id, code) in ids.iter().zip(&codes) {
            let smallest = &mut self.smallest[*id as usize * compiled.limit..][..compiled.limit];
            insert(smallest, *code, compiled.is_dense);
        }
        self.hold(Candidates { batch, ids, codes })?;

        let table_bytes = self.table.as_ref().map_or(0, KeyTable::bytes);
        let bytes = table_bytes + self.smallest.capacity() * size_of::<u64>() + self.held_bytes;
        match self.reservation.try_resize(bytes) {
            Ok(()) => Ok(Vec::new()),
            Err(_) => self.release(),
        }
    }

    /// Whether each row may still be among the first of its partition.
    fn survivors(&self, rows: &Candidates) -> BooleanArray {
        let limit = self.compiled.limit;
        let survives =
            |row: usize| rows.codes[row] <= self.smallest[(rows.ids[row] as usize + 1) * limit - 1];
        BooleanArray::new(BooleanBuffer::collect_bool(rows.ids.len(), survives), None)
    }

    fn hold(&mut self, mut rows: Candidates) -> Result<()> {
        // Copying the survivors pays only if they are few.
        let survivors = self.survivors(&rows);
        if survivors.true_count() <= survivors.len() / 4 {
            let kept = || survivors.values().set_indices();
            rows = Candidates {
                batch: filter_record_batch(&rows.batch, &survivors)?,
                ids: kept().map(|row| rows.ids[row]).collect(),
                codes: kept().map(|row| rows.codes[row]).collect(),
            };
        }
        if !rows.ids.is_empty() {
            rows.batch = compact(&rows.batch)?;
            self.held_bytes += held_bytes(&rows.batch);
            self.held_bytes += size_of_val(&rows.ids[..]) + size_of_val(&rows.codes[..]);
            self.held.push(rows);
        }
        Ok(())
    }

    /// Gives up the rows that have survived, and starts anew.
    fn release(&mut self) -> Result<Vec<RecordBatch>> {
        let held_rows: usize = self.held.iter().map(|rows| rows.ids.len()).sum();
        let batch_rows = rows_per_batch(self.held_bytes / held_rows.max(1));
        let mut outputs = BatchCoalescer::new(self.compiled.schema.clone(), batch_rows);
        for rows in mem::take(&mut self.held) {
            let survivors = self.survivors(&rows);
            outputs.push_batch_with_filter(rows.batch, &survivors)?;
        }
        outputs.finish_buffered_batch()?;

        self.table = self.compiled.new_table()?;
        self.smallest = Vec::new();
        self.held_bytes = 0;
        self.reservation.free();
        Ok(std::iter::from_fn(|| outputs.next_completed_batch()).collect())
    }
}

/// Puts `code` among the `smallest`, unless it is too great. A dense rank counts each code once.
#[inline]
fn insert(smallest: &mut [u64], code: u64, is_dense: bool) {
    if smallest.len() <= MAX_BRANCHLESS_LIMIT && !is_dense {
        let mut carried = code;
        for slot in smallest {
            (*slot, carried) = (carried.min(*slot), carried.max(*slot));
        }
        return;
    }
    let mut place = smallest.len() - 1;
    if code >= smallest[place] || (is_dense && smallest.binary_search(&code).is_ok()) {
        return;
    }
    while place > 0 && smallest[place - 1] > code {
        smallest[place] = smallest[place - 1];
        place -= 1;
    }
    smallest[place] = code;
}
