//! What NOT IN adds to an anti join.
//!
//! `x NOT IN (subquery)` is true where the anti join finds no match, with two exceptions in which
//! SQL says that it is unknown. If the subquery holds a NULL, no row passes. If `x` is NULL, its
//! row passes only when the subquery is empty.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::Array;
use datafusion::arrow::compute::{filter_record_batch, is_not_null};
use datafusion::physical_plan::metrics::Count;

use super::columns::evaluate;
use super::{Exec, custom};
use crate::base::error::Result;
use crate::expr::compile::compile;
use crate::expr::{Column, Expr};

/// What is known of the subquery. It is complete by the time that it is read, since the join takes
/// in the whole subquery before it outputs a row. That holds only for a broadcast join, which is
/// why no planner shuffles NOT IN.
#[derive(Default)]
pub struct NotInSubquery {
    has_rows: AtomicBool,
    has_null: AtomicBool,
}

impl NotInSubquery {
    /// Passes on the subquery's rows, and takes note of their `key`.
    pub fn observe(self: &Arc<Self>, rows: Exec, columns: &[Column], key: &Expr) -> Result<Exec> {
        let key = compile(key, columns)?;
        let subquery = self.clone();
        let schema = rows.schema();
        Ok(custom::flat_map(rows, schema, move |batch| {
            let has_rows = batch.num_rows() > 0;
            let has_null = evaluate(&key, &batch)?.logical_null_count() > 0;
            subquery.has_rows.fetch_or(has_rows, Ordering::SeqCst);
            subquery.has_null.fetch_or(has_null, Ordering::SeqCst);
            Ok(iter::once(Ok(batch)))
        }))
    }

    /// Drops the `unmatched` rows for which a NULL on either side makes NOT IN unknown. The
    /// others are added to `kept_rows`.
    pub fn drop_uncertain_rows(
        self: Arc<Self>,
        unmatched: Exec,
        columns: &[Column],
        key: &Expr,
        kept_rows: Count,
    ) -> Result<Exec> {
        let key = compile(key, columns)?;
        let schema = unmatched.schema();
        Ok(custom::flat_map(unmatched, schema, move |batch| {
            let kept = if self.has_null.load(Ordering::SeqCst) {
                batch.slice(0, 0)
            } else if self.has_rows.load(Ordering::SeqCst) {
                filter_record_batch(&batch, &is_not_null(&evaluate(&key, &batch)?)?)?
            } else {
                batch
            };
            kept_rows.add(kept.num_rows());
            Ok(iter::once(Ok(kept)))
        }))
    }
}
