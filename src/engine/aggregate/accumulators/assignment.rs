//! The groups of a batch's rows, and the loops over them that accumulators share.

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter;

use crate::base::error::Result;

pub struct Assignment<'a> {
    /// The group of each row.
    pub ids: &'a [u32],
    /// The groups so far.
    pub groups: usize,
    /// The rows of each group, where the groups are few.
    pub rows_by_group: Option<&'a [Vec<u32>]>,
    /// Whether a group may have had no row, in this batch or before.
    pub has_empty_groups: bool,
}

impl<'a> Assignment<'a> {
    pub fn new(ids: &'a [u32], groups: usize) -> Self {
        Assignment {
            ids,
            groups,
            rows_by_group: None,
            has_empty_groups: false,
        }
    }

    /// Takes each `included` value into the total of its group, in the order of the rows.
    #[inline]
    pub fn fold<Value: Copy, Total: Copy>(
        &self,
        values: &[Value],
        included: Option<&BooleanBuffer>,
        totals: &mut [Total],
        mut step: impl FnMut(Total, Value) -> Total,
    ) {
        match (included, self.rows_by_group) {
            (None, _) if self.groups == 1 => {
                totals[0] = values.iter().copied().fold(totals[0], step);
            }
            (Some(included), _) if self.groups == 1 => {
                let values = included.set_indices().map(|row| values[row]);
                totals[0] = values.fold(totals[0], step);
            }
            (None, Some(lists)) => {
                for (total, rows) in totals.iter_mut().zip(lists) {
                    let values = rows.iter().map(|row| values[*row as usize]);
                    *total = values.fold(*total, &mut step);
                }
            }
            (None, None) => {
                for (id, value) in self.ids.iter().zip(values) {
                    let total = &mut totals[*id as usize];
                    *total = step(*total, *value);
                }
            }
            (Some(included), _) => {
                for row in included.set_indices() {
                    let total = &mut totals[self.ids[row] as usize];
                    *total = step(*total, values[row]);
                }
            }
        }
    }

    /// Calls `visit` with each `included` row and its group.
    #[inline]
    pub fn for_each(&self, included: Option<&BooleanBuffer>, mut visit: impl FnMut(usize, usize)) {
        if let Some(included) = included {
            for row in included.set_indices() {
                visit(row, self.ids[row] as usize);
            }
            return;
        }
        for (row, id) in self.ids.iter().enumerate() {
            visit(row, *id as usize);
        }
    }

    /// The `included` values, and the group of each.
    pub fn select(
        &self,
        values: &ArrayRef,
        included: Option<&BooleanBuffer>,
    ) -> Result<(ArrayRef, Vec<u32>)> {
        let Some(included) = included else {
            return Ok((values.clone(), self.ids.to_vec()));
        };
        let mut ids = Vec::with_capacity(included.count_set_bits());
        ids.extend(included.set_indices().map(|row| self.ids[row]));
        let mask = BooleanArray::new(included.clone(), None);
        Ok((filter(values, &mask)?, ids))
    }
}

/// The rows that are `passing` and have a value, unless all are.
pub fn with_values(values: &ArrayRef, passing: Option<&BooleanBuffer>) -> Option<BooleanBuffer> {
    let nulls = values.logical_nulls();
    match (nulls.filter(|nulls| nulls.null_count() > 0), passing) {
        (Some(nulls), Some(passing)) => Some(nulls.inner() & passing),
        (Some(nulls), None) => Some(nulls.into_inner()),
        (None, passing) => passing.cloned(),
    }
}

/// Sorts items by their groups, and keeps the order within each. It also gives where each group
/// starts, and after that the number of items.
pub fn sort_by_group<Item: Copy + Default>(
    items: impl Iterator<Item = Item>,
    ids: &[u32],
    groups: usize,
) -> (Vec<Item>, Vec<usize>) {
    let mut starts = vec![0; groups + 1];
    for id in ids {
        starts[*id as usize + 1] += 1;
    }
    // Each group's start is put one place too high. Moving along its items takes it to the start of
    // the next group, which belongs there.
    let mut total = 0;
    for start in &mut starts[1..] {
        let count = std::mem::replace(start, total);
        total += count;
    }
    let mut sorted = vec![Item::default(); ids.len()];
    for (item, id) in items.zip(ids) {
        let next = &mut starts[*id as usize + 1];
        sorted[*next] = item;
        *next += 1;
    }
    (sorted, starts)
}
