//! Evaluates a costly expression of one column once for each distinct value in a batch.
//!
//! Columns of dates, codes and categories repeat a few values. For `upper(mode)`:
//!
//! ```text
//! mode   air  rail  air  air  rail        distinct values   air  rail
//! id     0    1     0    0    1           their results     AIR  RAIL, which the ids then pick
//! ```
//!
//! Strings are told apart by their 16-byte views alone. Equal views are equal strings, and a
//! dictionary page decodes to one view for each of its strings. A repeat that goes unnoticed is
//! merely computed twice. The expression sees the values in the order of their first rows, and no
//! others, so it fails just as it would on the whole batch.

use std::sync::atomic::{AtomicU32, Ordering};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Date32Type, Int32Type, Int64Type, SchemaRef};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::ColumnarValue;

use super::physical::Compiled;
use super::{Column, Expr};
use crate::base::types::Type;

/// A batch of fewer rows is not searched for repeats. The figure is arbitrary.
const MIN_ROWS: usize = 64;

/// After a batch with few repeats, so many are not searched. That keeps the searches of a column
/// without repeats to a small share of the time.
const PAUSE_BATCHES: u32 = 16;

/// The odd number nearest to 2^64 over the golden ratio, as in Knuth's multiplicative hashing.
const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;

const UNSEEN: u32 = u32::MAX;

/// The one column that `expr` reads, if it should be evaluated for that one's distinct values.
pub fn repeating_input(expr: &Expr) -> Option<Column> {
    let mut only: Option<Column> = None;
    let is_unfit = expr.contains(&mut |node| match node {
        Expr::Column(column) => only.get_or_insert_with(|| column.clone()) != column,
        Expr::Call(call, _) => call.function.is_volatile,
        _ => false,
    });
    let column = only.filter(|_| !is_unfit)?;
    let may_repeat = matches!(
        column.data_type,
        Type::String | Type::Date | Type::Int | Type::BigInt
    );
    (may_repeat && expr.is_costly()).then_some(column)
}

/// An expression that is compiled for batches of its one column.
#[derive(Debug)]
pub struct PerDistinctValue {
    body: Compiled,
    schema: SchemaRef,
    pub returns: Type,
    /// The batches that will pass before the next search.
    pause: AtomicU32,
}

impl PerDistinctValue {
    pub fn new(body: Compiled, schema: SchemaRef, returns: Type) -> Self {
        Self {
            body,
            schema,
            returns,
            pause: AtomicU32::new(0),
        }
    }

    pub fn evaluate(&self, column: ArrayRef) -> EngineResult<ColumnarValue> {
        let Some(repeats) = self.search(&column) else {
            return self.evaluate_body(column);
        };
        let distinct = take(&column, &repeats.first_rows, None)?;
        Ok(match self.evaluate_body(distinct)? {
            ColumnarValue::Array(results) => take(&results, &repeats.ids, None)?.into(),
            constant => constant,
        })
    }

    fn evaluate_body(&self, column: ArrayRef) -> EngineResult<ColumnarValue> {
        let batch = RecordBatch::try_new(self.schema.clone(), vec![column])?;
        self.body.evaluate(&batch)
    }

    /// Threads may race for the pause, which only makes it longer or shorter.
    fn search(&self, column: &ArrayRef) -> Option<Repeats> {
        if column.len() < MIN_ROWS {
            return None;
        }
        if let Some(left) = self.pause.load(Ordering::Relaxed).checked_sub(1) {
            self.pause.store(left, Ordering::Relaxed);
            return None;
        }
        let repeats = Repeats::of(column);
        if repeats.is_none() {
            self.pause.store(PAUSE_BATCHES, Ordering::Relaxed);
        }
        repeats
    }
}

struct Repeats {
    /// For each id, the first row that has it.
    first_rows: UInt32Array,
    /// For each row, a number that only rows of the same value share.
    ids: UInt32Array,
}

impl Repeats {
    /// Gives nothing unless at least half of the rows repeat an earlier one.
    fn of(column: &ArrayRef) -> Option<Repeats> {
        let nulls = column.nulls();
        match column.data_type() {
            DataType::Utf8View => Self::find(column.as_string_view().views(), nulls, hash_view),
            DataType::Date32 => {
                let days = column.as_primitive::<Date32Type>().values();
                Self::find(days, nulls, |day| hash_number(day as u64))
            }
            DataType::Int32 => {
                let numbers = column.as_primitive::<Int32Type>().values();
                Self::find(numbers, nulls, |number| hash_number(number as u64))
            }
            DataType::Int64 => {
                let numbers = column.as_primitive::<Int64Type>().values();
                Self::find(numbers, nulls, |number| hash_number(number as u64))
            }
            _ => None,
        }
    }

    /// The high bits of a key's `hash` choose its slot. A slot remembers only its latest key.
    fn find<K: Copy + Eq>(
        keys: &[K],
        nulls: Option<&NullBuffer>,
        hash: impl Fn(K) -> u64,
    ) -> Option<Repeats> {
        let max_ids = keys.len() / 2;
        let mut slots = vec![UNSEEN; keys.len().next_power_of_two()];
        let shift = u64::BITS - slots.len().ilog2();
        let mut null_slot = UNSEEN;
        let mut first_rows: Vec<u32> = Vec::new();
        let mut ids = vec![0; keys.len()];

        for (row, (key, id)) in keys.iter().zip(&mut ids).enumerate() {
            let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
            let slot = if is_null {
                &mut null_slot
            } else {
                &mut slots[(hash(*key) >> shift) as usize]
            };
            let first_row = first_rows.get(*slot as usize);
            if !first_row.is_some_and(|first| is_null || keys[*first as usize] == *key) {
                if first_rows.len() == max_ids {
                    return None;
                }
                *slot = first_rows.len() as u32;
                first_rows.push(row as u32);
            }
            *id = *slot;
        }
        Some(Repeats {
            first_rows: first_rows.into(),
            ids: ids.into(),
        })
    }
}

/// Consecutive numbers get evenly spaced slots.
fn hash_number(number: u64) -> u64 {
    number.wrapping_mul(MULTIPLIER)
}

fn hash_view(view: u128) -> u64 {
    let mixed = hash_number(view as u64) ^ (view >> 64) as u64;
    hash_number(mixed ^ (mixed >> 32))
}
