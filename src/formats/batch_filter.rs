//! Applies a scan's predicates and run-time filters to batches that are already decoded.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::FilterBuilder;
use datafusion::arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::runtime_filter::{RuntimeFilter, complete_filters};
use super::{Reader, Rows};
use crate::base::error::Result;
use crate::expr::Column;
use crate::expr::compile::{Compiled, batch_of, compile_filter, schema_of};

pub struct BatchFilter {
    predicate: Option<Compiled>,
    schema: SchemaRef,
    /// Each comes with the index of its column.
    runtime_filters: Vec<(usize, Arc<RuntimeFilter>)>,
    output_column_count: usize,
}

impl BatchFilter {
    /// The filter for batches of `columns`, which are the [`Reader::decoded_columns`].
    pub fn new(reader: &Reader, columns: &[Column]) -> Result<Self> {
        let has_predicates = !reader.predicates.is_empty();
        let predicate = has_predicates.then(|| compile_filter(&reader.predicates, columns));
        Ok(Self {
            predicate: predicate.transpose()?,
            schema: schema_of(columns),
            runtime_filters: complete_filters(&reader.runtime_filters, columns),
            output_column_count: reader.stored_columns().count(),
        })
    }

    /// The rows that pass, without the columns that only predicates read.
    pub fn apply(&self, mut rows: Rows) -> Result<Rows> {
        let mut passes = self.evaluate_predicate(&rows)?;
        for (index, filter) in &self.runtime_filters {
            if let Some(keys) = filter.keys() {
                let count_before = passes.count_set_bits();
                passes = &passes & &keys.may_contain(&rows.arrays[*index]);
                filter.dropped.add(count_before - passes.count_set_bits());
            }
        }

        rows.arrays.truncate(self.output_column_count);
        let count = passes.count_set_bits();
        if count == rows.count {
            return Ok(rows);
        }
        let mask = FilterBuilder::new(&BooleanArray::from(passes));
        let mask = mask.optimize().build();
        let filtered = rows.arrays.iter().map(|array| mask.filter(array));
        let arrays: Vec<ArrayRef> = filtered.try_collect()?;
        Ok(Rows { arrays, count })
    }

    fn evaluate_predicate(&self, rows: &Rows) -> Result<BooleanBuffer> {
        let Some(predicate) = &self.predicate else {
            return Ok(BooleanBuffer::new_set(rows.count));
        };
        let batch = batch_of(self.schema.clone(), rows.arrays.clone(), rows.count)?;
        let results = predicate.evaluate(&batch)?.into_array(rows.count)?;
        let is_true = results.as_boolean().values();
        Ok(match results.nulls() {
            Some(nulls) => is_true & nulls.inner(),
            None => is_true.clone(),
        })
    }
}
