//! Makes batches of the rows that a join has paired, and checks conditions on them.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::{filter, take};
use datafusion::arrow::datatypes::SchemaRef;

use crate::base::error::Result;
use crate::engine::columns::evaluate;
use crate::expr::compile::{Compiled, batch_of, compile_filter, schema_of};
use crate::expr::{Column, Expr};
use crate::plan::Side;
use crate::plan::physical::with_columns_of;

/// Some columns of a join's two sides, of which the left is the build side.
pub struct Layout {
    pub schema: SchemaRef,
    /// The side and the position of each column. The mark of a mark join has none.
    sources: Vec<Option<(Side, usize)>>,
}

/// Conditions on a pair of rows.
pub struct Check {
    operands: Layout,
    condition: Compiled,
}

impl Layout {
    pub fn new(columns: &[Column], sides: [&[Column]; 2]) -> Layout {
        let source_of = |column: &Column| {
            Side::BOTH.into_iter().find_map(|side| {
                let position = sides[side.index()].iter().position(|it| it == column)?;
                Some((side, position))
            })
        };
        Layout {
            schema: schema_of(columns),
            sources: columns.iter().map(source_of).collect(),
        }
    }

    pub fn empty(&self) -> RecordBatch {
        RecordBatch::new_empty(self.schema.clone())
    }

    /// A row for each pair, given each pair's row of each side.
    pub fn of_pairs(
        &self,
        sides: [&RecordBatch; 2],
        pairs: &[UInt32Array; 2],
    ) -> Result<RecordBatch> {
        let mut arrays = Vec::new();
        for (side, position) in self.sources.iter().flatten() {
            let values = sides[side.index()].column(*position);
            arrays.push(take(values, &pairs[side.index()], None)?);
        }
        batch_of(self.schema.clone(), arrays, pairs[0].len())
    }

    /// The `rows` of one side, with NULLs for the other. Only a mark join reads the `marks`.
    pub fn of_side(
        &self,
        side: Side,
        rows: &RecordBatch,
        marks: BooleanArray,
    ) -> Result<RecordBatch> {
        let marks: ArrayRef = Arc::new(marks);
        let mut arrays = Vec::new();
        for (source, field) in self.sources.iter().zip(self.schema.fields()) {
            arrays.push(match source {
                Some((of, position)) if *of == side => rows.column(*position).clone(),
                Some(_) => new_null_array(field.data_type(), rows.num_rows()),
                None => marks.clone(),
            });
        }
        batch_of(self.schema.clone(), arrays, rows.num_rows())
    }
}

impl Check {
    /// There is no check without `conditions`.
    pub fn new(conditions: &[Expr], sides: [&[Column]; 2]) -> Result<Option<Check>> {
        if conditions.is_empty() {
            return Ok(None);
        }
        let read = with_columns_of(&[], conditions);
        Ok(Some(Check {
            operands: Layout::new(&read, sides),
            condition: compile_filter(conditions, &read)?,
        }))
    }

    pub fn passing(
        &self,
        sides: [&RecordBatch; 2],
        pairs: [UInt32Array; 2],
    ) -> Result<[UInt32Array; 2]> {
        if pairs[0].is_empty() {
            return Ok(pairs);
        }
        let passes = evaluate(&self.condition, &self.operands.of_pairs(sides, &pairs)?)?;
        let kept = |rows: &UInt32Array| -> Result<UInt32Array> {
            Ok(filter(rows, passes.as_boolean())?.as_primitive().clone())
        };
        Ok([kept(&pairs[0])?, kept(&pairs[1])?])
    }
}
