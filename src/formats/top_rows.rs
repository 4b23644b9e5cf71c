//! Lets the scan below `ORDER BY key LIMIT k` drop the rows that cannot be among the first k.
//!
//! Each partition of the scan keeps the k best keys that it has output. The worst of those is its
//! *bound*. A row with a key beyond the bound has k rows before it, so its other columns need not
//! be decoded, and a row group whose statistics lie beyond it need not be read. Rows that tie with
//! the bound are kept, since a later key of the sort may favour them.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Scalar};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp;
use datafusion::arrow::compute::{SortOptions, concat, filter, rank, sort_limit};
use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};

use super::bits::same_bits;
use super::bounds::Bounds;
use crate::base::error::Result;
use crate::expr::compile::normalize_floats;
use crate::expr::{Column, Comparison, Expr};

/// The rows of a scan that a sort above it will keep.
#[derive(Clone, Serialize, Deserialize)]
pub struct TopRows {
    /// The first key of the sort.
    pub column: Column,
    pub descending: bool,
    pub nulls_first: bool,
    pub count: usize,
}

/// The best keys that one partition of a scan has output.
#[derive(Clone)]
pub struct Leaders {
    pub top: TopRows,
    /// At most `top.count` keys, with the best first.
    keys: Arc<Mutex<Option<ArrayRef>>>,
}

impl Leaders {
    pub fn new(top: TopRows) -> Self {
        Self {
            top,
            keys: Arc::default(),
        }
    }

    /// Takes the keys of rows that are about to be output. Gives a bit for each, which is set if
    /// the row may be among the first.
    pub fn admit(&self, keys: &ArrayRef) -> Result<BooleanBuffer> {
        let keys = normalize_floats(keys);
        let mut contenders = keys.clone();
        if let Some(bound) = self.bound() {
            let is_better = self.is_before(&keys, &bound, false)?;
            contenders = filter(&keys, &BooleanArray::from(is_better))?;
        }
        if !contenders.is_empty() {
            let mut best = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(earlier) = &*best {
                contenders = concat(&[earlier, &contenders])?;
            }
            let sorted = sort_limit(&contenders, Some(self.order()), Some(self.top.count))?;
            // A string would keep its whole page alive.
            *best = Some(match sorted.as_string_view_opt() {
                Some(strings) => Arc::new(strings.gc()),
                None => sorted,
            });
        }
        match self.bound() {
            Some(bound) => self.is_before(&keys, &bound, true),
            None => Ok(BooleanBuffer::new_set(keys.len())),
        }
    }

    /// A rank for each part of a file. Reading the low ranks first makes the bound tight soonest.
    pub fn promise_ranks(&self, bounds: &Bounds) -> Option<Vec<u32>> {
        let best = if self.top.descending {
            &bounds.max
        } else {
            &bounds.min
        };
        rank(best, Some(self.order())).ok()
    }

    /// Whether `bounds` show that no row in one `part` of a file can be among the first.
    pub fn rule_out(&self, bounds: &Bounds, part: usize) -> bool {
        let Some(bound) = self.bound() else {
            return false;
        };
        let has_none = |predicate: Expr| {
            let ruled_out = bounds.of_part(part).ruled_out(&predicate);
            ruled_out.is_some_and(|ruled_out| ruled_out.value(0))
        };
        let column = &self.top.column;
        let loses_by_values = match ScalarValue::try_from_array(&bound, 0) {
            Ok(value) if value.is_null() => self.top.nulls_first,
            Ok(value) => {
                let comparison = if self.top.descending {
                    Comparison::GtEq
                } else {
                    Comparison::LtEq
                };
                let literal = Expr::Literal(value, column.data_type.clone());
                has_none(column.expr().compare(comparison, literal))
            }
            Err(_) => false,
        };
        loses_by_values && (!self.top.nulls_first || has_none(column.expr().missing()))
    }

    fn order(&self) -> SortOptions {
        SortOptions::new(self.top.descending, self.top.nulls_first)
    }

    /// The worst of the best keys as an array of one, once there are enough of them.
    fn bound(&self) -> Option<ArrayRef> {
        let best = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        let best = best.as_ref().filter(|best| best.len() == self.top.count)?;
        Some(best.slice(best.len() - 1, 1))
    }

    /// Gives a bit for each of `keys`, which is set if it sorts before `bound`, or ties with it and
    /// `counts_ties`.
    fn is_before(
        &self,
        keys: &ArrayRef,
        bound: &ArrayRef,
        counts_ties: bool,
    ) -> Result<BooleanBuffer> {
        let nulls_first = self.top.nulls_first;
        let (value_answers, null_answer) = if bound.is_null(0) {
            (same_bits(!nulls_first, keys.len()), counts_ties)
        } else {
            let compare = match (self.top.descending, counts_ties) {
                (true, true) => cmp::gt_eq,
                (true, false) => cmp::gt,
                (false, true) => cmp::lt_eq,
                (false, false) => cmp::lt,
            };
            let answers = compare(keys, &Scalar::new(bound))?;
            (answers.values().clone(), nulls_first)
        };
        Ok(match keys.nulls() {
            Some(nulls) if null_answer => &value_answers | &!nulls.inner(),
            Some(nulls) => &value_answers & nulls.inner(),
            None => value_answers,
        })
    }
}
