//! Run-time filters, with which a scan drops the rows that a join above it cannot match.
//!
//! A hash join reads its build side first, and adds each key to a [`RuntimeFilter`]. When all are
//! there, they become a [`KeySet`]. The scans on the probe side then use it to skip partitions and
//! row groups, and to drop rows before their other columns are decoded. A key set may let a row
//! pass that has no match, which the join then drops, but it never drops one that has.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use datafusion::arrow::array::ArrayRef;
use datafusion::physical_plan::metrics::Count;
use datafusion::scalar::ScalarValue;

use super::key_set::{KeyBatch, KeySet};
use crate::base::types::Type;
use crate::expr::{Column, Comparison, Expr};

/// A filter of more keys would not fit in a processor's cache, and is given up.
pub const MAX_KEYS: usize = 1 << 23;
/// A filter that lets a larger share of a batch pass saves the join less than it costs the scan.
const MAX_PASSING_SHARE: f64 = 0.9;
/// A filter that does not pay is still tried on one batch in about this many.
const MAX_REST_BATCHES: usize = 16;
/// This is 2^64 divided by the golden ratio. Multiplying by it spreads numbers evenly over the high
/// bits, which is known as Fibonacci hashing.
pub const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

/// The run-time filters of a scan, each with the column that it applies to.
pub type RuntimeFilters = Vec<(Column, Arc<RuntimeFilter>)>;

/// The run-time filters on `columns` that have all their keys, each with its column's index.
pub fn complete_filters(
    runtime_filters: &RuntimeFilters,
    columns: &[Column],
) -> Vec<(usize, Arc<RuntimeFilter>)> {
    let mut filters = Vec::new();
    for (filtered, filter) in runtime_filters {
        if let Some(index) = columns.iter().position(|column| column == filtered)
            && filter.keys().is_some()
        {
            filters.push((index, filter.clone()));
        }
    }
    filters
}

/// The filter for one key of one join. The join fills it, and scans read it.
#[derive(Default)]
pub struct RuntimeFilter {
    build_state: Mutex<BuildState>,
    keys: OnceLock<KeySet>,
    /// Whether a scan may let some rows pass untested.
    is_optional: AtomicBool,
    /// This is above zero once the filter has dropped anything. It is no exact count of rows: a
    /// skipped file or slice adds only one, and a row adds to only the first filter that drops it.
    pub dropped: Count,
}

/// What the build side has added so far.
#[derive(Default)]
struct BuildState {
    batches: Vec<KeyBatch>,
    key_count: usize,
    /// Whether there were too many keys. The filter then drops nothing.
    is_given_up: bool,
    finished_partitions: usize,
    is_finished: bool,
}

impl RuntimeFilter {
    /// Whether keys of `key_type` can filter a column of `column_type` that they are joined with.
    pub fn supports(key_type: &Type, column_type: &Type) -> bool {
        use Type::{
            BigInt, Date, Decimal, Int, SmallInt, String, Timestamp, TimestampNtz, TinyInt,
        };
        match (key_type, column_type) {
            (TinyInt | SmallInt | Int | BigInt, TinyInt | SmallInt | Int | BigInt) => true,
            (Decimal(_, key_scale), Decimal(_, scale)) => key_scale == scale,
            (Date | Timestamp | TimestampNtz | String, _) => key_type == column_type,
            _ => false,
        }
    }

    /// Lets scans stop applying it where it does not pay. Nothing between them and the join may
    /// rely on seeing all the rows of a key or none.
    pub fn make_optional(&self) {
        self.is_optional.store(true, Ordering::Relaxed);
    }

    /// Adds a batch of the build side's keys. Returns `false` if the filter has been given up.
    pub fn add_keys(&self, array: &ArrayRef) -> bool {
        let batch = KeyBatch::new(array);
        let Ok(mut state) = self.build_state.lock() else {
            return false;
        };
        state.key_count += batch.count();
        if state.key_count > MAX_KEYS || state.is_given_up {
            drop(state);
            self.discard_keys();
            return false;
        }
        state.batches.push(batch);
        true
    }

    /// Frees the keys of an unfinished filter, which will let all rows pass.
    pub fn discard_keys(&self) {
        if let Ok(mut state) = self.build_state.lock() {
            state.is_given_up = true;
            state.batches = Vec::new();
        }
    }

    /// Notes that one of the build side's `partition_count` partitions has added all its keys. The
    /// last one completes the filter.
    pub fn finish_partition(&self, partition_count: usize) {
        let Ok(mut state) = self.build_state.lock() else {
            return;
        };
        state.finished_partitions += 1;
        state.is_finished = state.finished_partitions == partition_count;
        if state.is_finished && !state.is_given_up {
            let batches = std::mem::take(&mut state.batches);
            _ = self.keys.set(KeySet::new(&batches));
        }
    }

    /// Ends the filter without keys, so that it lets every row pass.
    pub fn give_up(&self) {
        if let Ok(mut state) = self.build_state.lock() {
            state.is_finished = true;
        }
    }

    /// Whether the build side is still adding keys.
    pub fn is_pending(&self) -> bool {
        self.build_state
            .lock()
            .is_ok_and(|state| !state.is_finished)
    }

    /// Returns the keys once all are known, unless there were too many.
    pub fn keys(&self) -> Option<&KeySet> {
        self.keys.get()
    }

    /// The predicates `column >= smallest key` and `column <= largest key`, to prune by. There are
    /// none for strings and decimals, before the keys are known, or with a key beyond the column's
    /// type.
    pub fn range_predicates(&self, column: &Column) -> Vec<Expr> {
        let Some(keys) = self.keys() else {
            return Vec::new();
        };
        let mut predicates = Vec::new();
        for (comparison, key) in [(Comparison::GtEq, keys.min), (Comparison::LtEq, keys.max)] {
            if let Some(literal) = key_literal(key, &column.data_type) {
                predicates.push(column.expr().compare(comparison, literal));
            }
        }
        predicates
    }
}

fn key_literal(key: i64, data_type: &Type) -> Option<Expr> {
    let value = match data_type {
        Type::TinyInt => ScalarValue::Int8(Some(key.try_into().ok()?)),
        Type::SmallInt => ScalarValue::Int16(Some(key.try_into().ok()?)),
        Type::Int => ScalarValue::Int32(Some(key.try_into().ok()?)),
        Type::Date => ScalarValue::Date32(Some(key.try_into().ok()?)),
        Type::BigInt => ScalarValue::Int64(Some(key)),
        Type::Timestamp => ScalarValue::TimestampMicrosecond(Some(key), Some("UTC".into())),
        Type::TimestampNtz => ScalarValue::TimestampMicrosecond(Some(key), None),
        _ => return None,
    };
    Some(Expr::Literal(value, data_type.clone()))
}

/// Lets one scan rest a filter that drops too few rows to pay for its test. The filter is tried
/// again at growing intervals, since the rows that it drops may lie together further on.
#[derive(Default)]
pub struct Pacing {
    /// The length of the last rest, in batches. It is 0 while the filter pays.
    rest: usize,
    batches_left: usize,
}

impl Pacing {
    /// Whether the next batch is to go unfiltered.
    pub fn sits_out(&mut self) -> bool {
        let is_resting = self.batches_left > 0;
        self.batches_left = self.batches_left.saturating_sub(1);
        is_resting
    }

    /// Notes what `filter` made of a batch.
    pub fn record(&mut self, filter: &RuntimeFilter, tested: usize, passed: usize) {
        filter.dropped.add(tested - passed);
        let pays = (passed as f64) < tested as f64 * MAX_PASSING_SHARE;
        self.rest = if pays || !filter.is_optional.load(Ordering::Relaxed) {
            0
        } else {
            (2 * self.rest).clamp(1, MAX_REST_BATCHES)
        };
        self.batches_left = self.rest;
    }
}
