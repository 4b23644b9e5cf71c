//! AND and OR. A term fails only on the rows that those before it left undecided, and a costly one
//! is evaluated only on those if they are few.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch};
use datafusion::arrow::compute::{and_kleene, or_kleene};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::utils::collect_columns;

use super::Expr;
use super::compile::batch_of;
use super::physical::Compiled;

/// A costly term is evaluated on the undecided rows alone if at most one in so many is undecided.
/// The figure is a guess.
const FEW_ROWS_RATIO: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Connective {
    And,
    Or,
    /// The AND of a filter's conditions, which drops a row for a NULL as it does for false.
    Filter,
}

/// The rows on which a term is evaluated first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    /// The undecided rows, always, so that a seeded sequence advances as it does in Spark.
    Random,
    /// All rows, unless none is undecided.
    Cheap,
    /// The undecided rows, if they are few.
    Costly,
}

impl Reach {
    pub fn of(term: &Expr) -> Reach {
        if term.is_volatile() {
            Reach::Random
        } else if term.is_costly() {
            Reach::Costly
        } else {
            Reach::Cheap
        }
    }
}

impl Connective {
    pub fn evaluate(
        self,
        terms: &[Compiled],
        reaches: &[Reach],
        batch: &RecordBatch,
    ) -> EngineResult<ColumnarValue> {
        let rows = batch.num_rows();
        let first = terms[0].evaluate(batch)?.into_array(rows)?;
        let mut result = first.as_boolean().clone();
        for (term, reach) in terms.iter().zip(reaches).skip(1) {
            let undecided = self.undecided_rows(&result);
            let value = match (reach, undecided.true_count()) {
                (_, 0) => continue,
                (Reach::Random, _) => evaluate_on(&undecided, term, batch)?,
                (Reach::Costly, count) if count * FEW_ROWS_RATIO <= rows => {
                    evaluate_on(&undecided, term, batch)?
                }
                _ => term
                    .evaluate(batch)
                    .or_else(|_| evaluate_on(&undecided, term, batch))?,
            };
            let value = value.into_array(rows)?;
            result = match self {
                Connective::And | Connective::Filter => and_kleene(&result, value.as_boolean())?,
                Connective::Or => or_kleene(&result, value.as_boolean())?,
            };
        }
        Ok(ColumnarValue::Array(Arc::new(result)))
    }

    /// The rows whose result is still open, when the terms so far have given `result`.
    fn undecided_rows(self, result: &BooleanArray) -> BooleanArray {
        let open = match self {
            Connective::And | Connective::Filter => result.values().clone(),
            Connective::Or => !result.values(),
        };
        let undecided = match result.nulls() {
            None => open,
            Some(nulls) if self == Connective::Filter => &open & nulls.inner(),
            Some(nulls) => &open | &!nulls.inner(),
        };
        BooleanArray::new(undecided, None)
    }
}

/// Evaluates `term` on some rows. The columns that it does not read are blanked, so that their rows
/// need not be picked.
fn evaluate_on(
    rows: &BooleanArray,
    term: &Compiled,
    batch: &RecordBatch,
) -> EngineResult<ColumnarValue> {
    let blank: ArrayRef = Arc::new(NullArray::new(batch.num_rows()));
    let blank_field = Arc::new(Field::new("unread", DataType::Null, true));
    let mut arrays = vec![blank; batch.num_columns()];
    let mut fields = vec![blank_field; batch.num_columns()];
    for column in collect_columns(term) {
        let position = column.index();
        arrays[position] = batch.column(position).clone();
        fields[position] = batch.schema_ref().fields()[position].clone();
    }
    let narrow = batch_of(Arc::new(Schema::new(fields)), arrays, batch.num_rows())?;
    term.evaluate_selection(&narrow, rows)
}
