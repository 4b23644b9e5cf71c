//! The columns in which an aggregate's states leave it: the keys, and then some for each call.
//!
//! A group may have any number of rows of states. A state that is NULL in all its columns stands
//! for no rows.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, new_null_array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use itertools::Itertools;

use super::Batches;
use super::accumulators::Method;
use super::calls::SharedCall;
use crate::base::error::Result;
use crate::base::footprint::{BATCH_ROWS, compact_array};
use crate::expr::Column;
use crate::expr::compile::{batch_of, schema_of};

/// The lists in one column of a batch of states hold at most this many values together. Exchanges
/// and spill files count batches, and a single group may have any number of values.
const MAX_LISTED_VALUES: usize = 4 * BATCH_ROWS;

pub struct Layout {
    pub keys: Vec<FieldRef>,
    pub methods: Vec<Method>,
    /// The positions of each call's columns in `states`.
    pub positions: Vec<Range<usize>>,
    pub states: SchemaRef,
}

impl Layout {
    pub fn of(keys: &[Column], calls: &[SharedCall]) -> Result<Layout> {
        let methods = calls.iter().map(|call| Method::of(call, !keys.is_empty()));
        Layout::new(schema_of(keys).fields().to_vec(), methods.try_collect()?)
    }

    pub fn new(keys: Vec<FieldRef>, methods: Vec<Method>) -> Result<Layout> {
        let mut fields = keys.clone();
        let mut positions = Vec::new();
        for method in &methods {
            let start = fields.len();
            for data_type in method.state_types()? {
                let name = format!("state {}", fields.len());
                fields.push(Arc::new(Field::new(name, data_type, true)));
            }
            positions.push(start..fields.len());
        }
        Ok(Layout {
            keys,
            methods,
            positions,
            states: Arc::new(Schema::new(fields)),
        })
    }

    /// The layout once the calls that compare values have done so.
    pub fn settled(&self) -> Result<Layout> {
        let methods = self.methods.iter().map(|method| method.settled().clone());
        Layout::new(self.keys.clone(), methods.collect())
    }

    pub fn key_types(&self) -> Vec<DataType> {
        let keys = self.keys.iter();
        keys.map(|key| key.data_type().clone()).collect()
    }

    pub fn compares_values(&self) -> bool {
        self.methods.iter().any(Method::compares_values)
    }

    /// A batch of so many rows, in which a call is NULL unless `state_of` gives its columns.
    pub fn assemble(
        &self,
        keys: &[ArrayRef],
        rows: usize,
        state_of: impl Fn(usize) -> Option<Vec<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let mut arrays = keys.to_vec();
        for (call, positions) in self.positions.iter().enumerate() {
            let fields = self.states.fields()[positions.clone()].iter();
            let nulls = fields.map(|field| new_null_array(field.data_type(), rows));
            arrays.extend(state_of(call).unwrap_or_else(|| nulls.collect()));
        }
        batch_of(self.states.clone(), arrays, rows)
    }

    /// The same states, in batches whose lists are short.
    pub fn with_short_lists(self: &Arc<Self>, batch: RecordBatch) -> Batches {
        let lists_of = |call: usize| batch.column(self.positions[call].start).as_list::<i32>();
        let listing_calls = self.methods.iter().positions(Method::lists_values);
        let long: Vec<(usize, ListArray)> = listing_calls
            .filter(|call| listed_span(lists_of(*call)).len() > MAX_LISTED_VALUES)
            .map(|call| (call, lists_of(call).clone()))
            .collect();
        if long.is_empty() {
            return Box::new(iter::once(Ok(batch)));
        }

        let keys = batch.columns()[..self.keys.len()].to_vec();
        let others = self.assemble(&keys, batch.num_rows(), |call| {
            let is_long = long.iter().any(|(other, _)| *other == call);
            (!is_long).then(|| batch.columns()[self.positions[call].clone()].to_vec())
        });
        let layout = self.clone();
        let pieces = long.into_iter().flat_map(move |(call, lists)| {
            let layout = layout.clone();
            let keys = keys.clone();
            list_pieces(lists).map(move |piece| -> Result<RecordBatch> {
                let (first_row, lists) = piece?;
                let rows = lists.len();
                let keys = keys.iter().map(|key| key.slice(first_row, rows));
                let lists: ArrayRef = Arc::new(lists);
                let state_of = |other: usize| (other == call).then(|| vec![lists.clone()]);
                layout.assemble(&keys.collect_vec(), rows, state_of)
            })
        });
        Box::new(iter::once(others).chain(pieces))
    }
}

/// The indexes of the values that are in some list.
pub fn listed_span(lists: &ListArray) -> Range<usize> {
    let offsets = lists.value_offsets();
    offsets[0] as usize..offsets[lists.len()] as usize
}

/// Cuts lists into pieces with few values. Each comes with the row of its first list. With room for
/// 3 values, `[a, b], [c, d]` becomes `[a, b], [c]` at row 0 and `[d]` at row 1.
pub fn list_pieces(lists: ListArray) -> impl Iterator<Item = Result<(usize, ListArray)>> + Send {
    let span = listed_span(&lists);
    let last = span.end;
    let (field, offsets, values, _) = lists.into_parts();
    span.step_by(MAX_LISTED_VALUES).map(move |start| {
        let end = last.min(start + MAX_LISTED_VALUES);
        let first_row = offsets.partition_point(|offset| *offset as usize <= start) - 1;
        let end_row = offsets.partition_point(|offset| (*offset as usize) < end);
        let rebased = |offset: &i32| ((*offset as usize).clamp(start, end) - start) as i32;
        let offsets = offsets[first_row..=end_row].iter().map(rebased);
        let offsets = OffsetBuffer::new(offsets.collect());
        let values = compact_array(&values.slice(start, end - start))?;
        let piece = ListArray::try_new(field.clone(), offsets, values, None)?;
        Ok((first_row, piece))
    })
}

/// DataFusion's functions may give a type that differs from the plan's, as in a field's name.
pub fn with_type(array: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(array);
    }
    Ok(cast(&array, data_type)?)
}

/// A batch of `arrays` in the types of `schema`.
pub fn conformed(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields = arrays.into_iter().zip(schema.fields());
    let arrays = fields.map(|(array, field)| with_type(array, field.data_type()));
    batch_of(schema.clone(), arrays.try_collect()?, rows)
}
