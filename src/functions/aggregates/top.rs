//! `min_by(value, key, k)` and `max_by(value, key, k)`, which hold fewer than `2k` values a group.

use std::cmp::Ordering;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, ListArray, new_null_array};
use datafusion::arrow::buffer::OffsetBuffer;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::folds::FoldState;
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::kernel::Row;
use crate::expr::ordering::{key_bytes, keyed, unpack};
use crate::expr::{AggregateCall, AggregateFunction, Expr, Fold, Notation};
use crate::functions::elements::element_of;
use crate::functions::{Emit, Invocation};

/// Spark's limit on `k`.
const MAX_TOP_VALUES: i64 = 100_000;

/// Binds `min_by(value, key, k)`, or `max_by` if `is_greatest`.
pub fn bind_top_values(call: Invocation, emit: Emit, is_greatest: bool) -> Result<Expr> {
    let call = call.orderable(1)?.convert(2, &Type::Int)?;
    let Some(count @ 1..=MAX_TOP_VALUES) = call.constant(2)?.as_integer() else {
        bail!(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "The k of `{}` must lie between 1 and {MAX_TOP_VALUES}.",
            call.name
        );
    };
    let function = AggregateFunction::Fold(Fold::Top {
        count: count as u32,
        is_greatest,
    });
    let entry = keyed(call.operand(1), call.operand(0), Notation::Call);
    let returns = Type::array_of(call.type_of(0));
    Ok(emit(AggregateCall::new(
        call.name,
        function,
        vec![entry],
        returns,
    )))
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TopValues {
    count: usize,
    is_greatest: bool,
    /// The candidates, as bytes from [`keyed`]. Of those with equal keys, the earlier comes first.
    entries: Vec<Vec<u8>>,
    /// The bytes of all entries.
    bytes: usize,
}

impl TopValues {
    pub fn new(count: u32, is_greatest: bool) -> Self {
        Self {
            count: count as usize,
            is_greatest,
            entries: Vec::new(),
            bytes: 0,
        }
    }

    fn order(&self, a: &[u8], b: &[u8]) -> Ordering {
        let order = key_bytes(a).cmp(key_bytes(b));
        if self.is_greatest {
            order.reverse()
        } else {
            order
        }
    }

    /// One sort for every `k` entries costs no more than a heap would.
    fn push(&mut self, entry: Vec<u8>) {
        self.bytes += entry.len();
        self.entries.push(entry);
        if self.entries.len() >= 2 * self.count {
            let mut entries = std::mem::take(&mut self.entries);
            entries.sort_by(|a, b| self.order(a, b));
            entries.truncate(self.count);
            self.bytes = entries.iter().map(Vec::len).sum();
            self.entries = entries;
        }
    }
}

impl FoldState for TopValues {
    fn add(&mut self, row: &Row) -> Result<()> {
        self.push(row.bytes(0).to_vec());
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        for entry in other.entries {
            self.push(entry);
        }
        Ok(())
    }

    fn result(&self, returns: &Type) -> Result<Option<ArrayRef>> {
        if self.entries.is_empty() {
            return Ok(None);
        }
        let sorted = self.entries.iter().sorted_by(|a, b| self.order(a, b));
        let packed: ArrayRef = Arc::new(BinaryArray::from_iter_values(sorted.take(self.count)));
        let element = element_of(returns);
        let values = unpack(&packed, &[new_null_array(&element.to_arrow(), 1)])?;
        let offsets = OffsetBuffer::from_lengths([values.len()]);
        let list = ListArray::try_new(element.list_field(), offsets, values, None)?;
        Ok(Some(Arc::new(list)))
    }

    fn heap_size(&self) -> usize {
        self.bytes + self.entries.capacity() * size_of::<Vec<u8>>()
    }
}
