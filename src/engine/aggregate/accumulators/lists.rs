//! The values of each group, in their order. They are kept as they come, and sorted by group once.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array, new_empty_array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::{FieldRef, Int64Type};
use itertools::Itertools;

use super::assignment::sort_by_group;
use super::{Accumulate, Assignment, Finished, Output};
use crate::base::error::{Result, bail};
use crate::base::footprint::compact_array;
use crate::base::types::Type;
use crate::engine::aggregate::layout::listed_span;

pub struct Lists {
    field: FieldRef,
    parts: Vec<ArrayRef>,
    part_bytes: usize,
    value_count: usize,
    /// The group of each value. It is empty for as long as there is only one.
    ids: Vec<u32>,
}

impl Lists {
    pub fn new(element: &Type) -> Self {
        Self {
            field: element.list_field(),
            parts: Vec::new(),
            part_bytes: 0,
            value_count: 0,
            ids: Vec::new(),
        }
    }

    /// Takes away the values so far, which must all be of one group.
    pub fn take_parts(&mut self) -> Vec<ArrayRef> {
        self.part_bytes = 0;
        self.value_count = 0;
        std::mem::take(&mut self.parts)
    }

    /// The values, which must be BIGINTs, in the order of their groups, and where each group starts.
    pub fn into_words(mut self, groups: usize) -> (Vec<i64>, Vec<usize>) {
        let mut words = Vec::with_capacity(self.value_count);
        for part in self.parts {
            words.extend_from_slice(part.as_primitive::<Int64Type>().values());
        }
        if groups == 1 {
            return (words, vec![0, self.value_count]);
        }
        self.ids.resize(self.value_count, 0);
        sort_by_group(words.into_iter(), &self.ids, groups)
    }

    fn hold(&mut self, values: &ArrayRef, ids: &[u32], groups: usize) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        if groups > 1 {
            self.ids.resize(self.value_count, 0);
            self.ids.extend_from_slice(ids);
        }
        self.value_count += values.len();
        if self.value_count > i32::MAX as usize {
            bail!(
                "COLLECTION_SIZE_LIMIT_EXCEEDED",
                "An aggregate can hold at most {} values at once.",
                i32::MAX
            );
        }
        let part = compact_array(values)?;
        self.part_bytes += part.get_array_memory_size();
        self.parts.push(part);
        Ok(())
    }
}

impl Accumulate for Lists {
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()> {
        let (values, ids) = rows.select(&operands[0], passing)?;
        self.hold(&values, &ids, rows.groups)
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()> {
        let (values, ids) = listed_values(&states[0], rows);
        self.hold(&values, &ids, rows.groups)
    }

    /// Finishing copies the values and sorts their indexes.
    fn bytes(&self) -> usize {
        2 * self.part_bytes + (self.ids.capacity() + self.ids.len()) * size_of::<u32>()
    }

    fn finish(self: Box<Self>, groups: usize, _: Output) -> Result<Finished> {
        let Lists {
            field,
            parts,
            value_count,
            mut ids,
            ..
        } = *self;
        let values = match &parts[..] {
            [] => new_empty_array(field.data_type()),
            parts => concat(&parts.iter().map(AsRef::as_ref).collect_vec())?,
        };
        drop(parts);
        if groups == 1 {
            let lists = lists_of(&field, &[0, value_count], values)?;
            return Ok(Box::new(move |_| Ok(vec![lists.clone()])));
        }

        ids.resize(value_count, 0);
        let (order, starts) = sort_by_group(0u32.., &ids, groups);
        Ok(Box::new(move |ids: Range<usize>| {
            let starts = &starts[ids.start..=ids.end];
            let picked = pick(&values, &order[starts[0]..starts[ids.len()]])?;
            Ok(vec![lists_of(&field, starts, picked)?])
        }))
    }
}

/// The values in a column of lists, and the group of each.
pub fn listed_values(lists: &ArrayRef, rows: &Assignment) -> (ArrayRef, Vec<u32>) {
    let lists = lists.as_list::<i32>();
    let span = listed_span(lists);
    let mut ids = Vec::with_capacity(span.len());
    for (length, id) in lists.offsets().lengths().zip(rows.ids) {
        ids.extend(iter::repeat_n(*id, length));
    }
    (lists.values().slice(span.start, span.len()), ids)
}

/// A copy of the values at `indexes`, which keeps no others in memory.
pub fn pick(values: &ArrayRef, indexes: &[u32]) -> Result<ArrayRef> {
    compact_array(&take(values, &UInt32Array::from(indexes.to_vec()), None)?)
}

/// Divides `values` into lists as long as the steps between `starts`. An empty list is NULL.
pub fn lists_of(field: &FieldRef, starts: &[usize], values: ArrayRef) -> Result<ArrayRef> {
    let lengths = || starts.windows(2).map(|pair| pair[1] - pair[0]);
    let nulls: NullBuffer = lengths().map(|length| length > 0).collect();
    let nulls = (nulls.null_count() > 0).then_some(nulls);
    let offsets = OffsetBuffer::from_lengths(lengths());
    let lists = ListArray::try_new(field.clone(), offsets, values, nulls)?;
    Ok(Arc::new(lists))
}
