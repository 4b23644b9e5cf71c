//! A CASE whose parts are cheap is computed for all rows, and its results are blended. That is
//! quicker than picking the rows of each branch. If a part fails, perhaps on a row that would not
//! reach it, the CASE is evaluated lazily from then on.

use datafusion::arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::CaseExpr;

use super::kernel::{blend, can_blend};
use super::physical::{Compiled, to_operand};
use super::{Expr, FailureFlag};

/// A CASE with more branches is lazy, since few rows reach most of them. The figure is a guess.
const MAX_EAGER_BRANCHES: usize = 16;

/// Whether `case` should be computed for all rows. Its first condition is in any event.
pub fn is_eager(case: &Expr) -> bool {
    let parts = case.children();
    parts.len() / 2 <= MAX_EAGER_BRANCHES
        && can_blend(&case.data_type().to_arrow())
        && !parts[1..].iter().any(|part| part.is_costly())
        && !case.is_volatile()
}

/// `parts` are the conditions, each followed by its result, and then the result for all other rows.
pub fn lazy_case(parts: &[Compiled]) -> EngineResult<CaseExpr> {
    let (branches, otherwise) = parts.as_chunks();
    let branches = branches
        .iter()
        .map(|[when, then]| (when.clone(), then.clone()));
    CaseExpr::try_new(None, branches.collect(), otherwise.first().cloned())
}

pub fn evaluate_case(
    parts: &[Compiled],
    has_failed: &FailureFlag,
    batch: &RecordBatch,
) -> EngineResult<ColumnarValue> {
    if !has_failed.is_raised() {
        match evaluate_eagerly(parts, batch) {
            Ok(value) => return Ok(value),
            Err(_) => has_failed.raise(),
        }
    }
    lazy_case(parts)?.evaluate(batch)
}

fn evaluate_eagerly(parts: &[Compiled], batch: &RecordBatch) -> EngineResult<ColumnarValue> {
    let rows = batch.num_rows();
    let (branches, otherwise) = parts.as_chunks();
    let mut choices = Vec::with_capacity(branches.len());
    for [when, then] in branches {
        let taken = true_rows(when.evaluate(batch)?.into_array(rows)?.as_boolean());
        if taken.count_set_bits() > 0 {
            choices.push((taken, to_operand(then.evaluate(batch)?)?));
        }
    }
    let otherwise = to_operand(otherwise[0].evaluate(batch)?)?;
    Ok(blend(&choices, &otherwise, rows)?.into())
}

fn true_rows(condition: &BooleanArray) -> BooleanBuffer {
    match condition.nulls() {
        Some(nulls) => condition.values() & nulls.inner(),
        None => condition.values().clone(),
    }
}
