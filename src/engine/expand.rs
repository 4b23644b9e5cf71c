//! The operators that make several rows of one: Expand, for grouping sets, and Generate, for
//! `explode`.

use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int32Array, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::columns::{evaluate, positions_in};
use super::{Exec, custom};
use crate::base::error::Result;
use crate::base::footprint::{add_copy_bytes, rows_per_batch};
use crate::expr::Expr;
use crate::expr::compile::{Compiled, batch_of, compile, schema_of};
use crate::plan::generated_width;
use crate::plan::physical::PhysicalPlan;

/// Outputs each input batch once for each list of expressions.
pub fn expand(plan: &PhysicalPlan, lists: &[Vec<Expr>], input: Exec) -> Result<Exec> {
    let compile_list = |list: &Vec<Expr>| -> Result<Vec<Compiled>> {
        let input_columns = &plan.input().columns;
        list.iter()
            .map(|expr| compile(expr, input_columns))
            .collect()
    };
    let lists: Arc<[Vec<Compiled>]> = lists.iter().map(compile_list).try_collect()?;
    let schema = schema_of(&plan.columns);

    Ok(custom::flat_map(input, schema.clone(), move |batch| {
        let lists = lists.clone();
        let schema = schema.clone();
        Ok((0..lists.len()).map(move |number| {
            let arrays = lists[number].iter().map(|expr| evaluate(expr, &batch));
            batch_of(schema.clone(), arrays.try_collect()?, batch.num_rows())
        }))
    }))
}

/// Outputs a row for each element of `collection`. If `outer`, a collection that is empty or NULL
/// gives one row, with NULLs for the element.
pub fn generate(plan: &PhysicalPlan, collection: &Expr, outer: bool, input: Exec) -> Result<Exec> {
    let input_columns = &plan.input().columns;
    let passed_columns = &plan.columns[..plan.columns.len() - generated_width(collection)];
    let passed_positions = positions_in(input_columns, passed_columns)?;
    let collection = compile(collection, input_columns)?;
    let schema = schema_of(&plan.columns);

    Ok(custom::flat_map(input, schema.clone(), move |batch| {
        let collections = evaluate(&collection, &batch)?;
        let (offsets, members) = offsets_and_members(&collections);
        let passed = batch.project(&passed_positions)?;
        let schema = schema.clone();

        // One input batch may hold any number of elements, and each gets a copy of its row. So the
        // output is made in batches, which the widest row in them makes short.
        let mut row_bytes = vec![0; batch.num_rows()];
        for array in passed.columns() {
            add_copy_bytes(array.as_ref(), &mut row_bytes);
        }
        let allowed_rows = row_bytes.into_iter().map(rows_per_batch).collect_vec();
        let mut rows = generated_rows(collections, offsets, outer);
        Ok(iter::from_fn(move || {
            let mut chunk = Vec::new();
            let mut max_rows = usize::MAX;
            while chunk.len() < max_rows
                && let Some(row) = rows.next()
            {
                max_rows = max_rows.min(allowed_rows[row.input_row as usize]);
                chunk.push(row);
            }
            (!chunk.is_empty()).then(|| generated_batch(&chunk, &passed, &members, schema.clone()))
        }))
    }))
}

/// What one output row of Generate is made of.
struct GeneratedRow {
    input_row: u32,
    /// The element's position in its collection. The row for an empty collection has none.
    position: Option<i32>,
    /// The element's index among the elements of all the batch's collections.
    element: Option<u32>,
}

/// Where each collection starts, and the arrays that hold all their elements: one for arrays, or
/// the keys and the values for maps.
fn offsets_and_members(collections: &ArrayRef) -> (OffsetBuffer<i32>, Vec<ArrayRef>) {
    if let Some(maps) = collections.as_map_opt() {
        return (maps.offsets().clone(), maps.entries().columns().to_vec());
    }
    let lists = collections.as_list::<i32>();
    (lists.offsets().clone(), vec![lists.values().clone()])
}

fn generated_rows(
    collections: ArrayRef,
    offsets: OffsetBuffer<i32>,
    outer: bool,
) -> impl Iterator<Item = GeneratedRow> {
    (0..collections.len()).flat_map(move |row| {
        let start = offsets[row];
        let length = if collections.is_valid(row) {
            offsets[row + 1] - start
        } else {
            0
        };
        let elements = (0..length).map(move |position| GeneratedRow {
            input_row: row as u32,
            position: Some(position),
            element: Some((start + position) as u32),
        });
        let padding = (outer && length == 0).then_some(GeneratedRow {
            input_row: row as u32,
            position: None,
            element: None,
        });
        elements.chain(padding)
    })
}

fn generated_batch(
    rows: &[GeneratedRow],
    passed: &RecordBatch,
    members: &[ArrayRef],
    schema: SchemaRef,
) -> Result<RecordBatch> {
    let input_rows: UInt32Array = rows.iter().map(|row| row.input_row).collect();
    let positions: Int32Array = rows.iter().map(|row| row.position).collect();
    let elements: UInt32Array = rows.iter().map(|row| row.element).collect();

    let mut arrays = Vec::new();
    for array in passed.columns() {
        arrays.push(take(array, &input_rows, None)?);
    }
    arrays.push(Arc::new(positions));
    for member in members {
        arrays.push(take(member, &elements, None)?);
    }
    batch_of(schema, arrays, rows.len())
}
