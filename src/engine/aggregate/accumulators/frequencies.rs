//! The most frequent values of each group, from a count for each pair of a group and a value.
//!
//! The state is a list of *entries*, which are structs of a value and its count.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Int64Array, StructArray, UInt32Array, make_comparator, new_empty_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use itertools::Itertools;

use super::assignment::sort_by_group;
use super::lists::{listed_values, lists_of, pick};
use super::{Accumulate, Assignment, Finished, Output};
use crate::base::error::Result;
use crate::base::footprint::compact_array;
use crate::base::types::{Type, struct_fields};
use crate::engine::keys::KeyTable;
use crate::expr::Commonest;
use crate::expr::compile::with_one_nan;
use crate::functions::aggregates::frequent::entry_type;

pub struct Frequencies {
    item: Type,
    wanted: Commonest,
    pairs: KeyTable,
    counts: Vec<i64>,
}

impl Frequencies {
    pub fn new(item: &Type, wanted: Commonest) -> Result<Self> {
        Ok(Self {
            item: item.clone(),
            wanted,
            pairs: KeyTable::new(&[DataType::Int64, item.to_arrow()])?,
            counts: Vec::new(),
        })
    }

    fn count(
        &mut self,
        values: ArrayRef,
        ids: &[u32],
        counts: impl Iterator<Item = i64>,
    ) -> Result<()> {
        let ids = Int64Array::from_iter_values(ids.iter().map(|id| i64::from(*id)));
        let mut pairs = Vec::new();
        self.pairs.intern(&[Arc::new(ids), values], &mut pairs)?;
        self.counts.resize(self.pairs.len(), 0);
        for (pair, count) in pairs.into_iter().zip(counts) {
            self.counts[pair as usize] += count;
        }
        Ok(())
    }
}

impl Accumulate for Frequencies {
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()> {
        let (values, ids) = rows.select(&operands[0], passing)?;
        self.count(with_one_nan(&values, -0.0), &ids, std::iter::repeat(1))
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()> {
        let (entries, ids) = listed_values(&states[0], rows);
        let entries = entries.as_struct();
        let counts = entries.column(1).as_primitive::<Int64Type>().values();
        self.count(entries.column(0).clone(), &ids, counts.iter().copied())
    }

    /// Finishing copies the pairs, for which it frees their index.
    fn bytes(&self) -> usize {
        self.pairs.bytes() + 2 * self.counts.capacity() * size_of::<i64>()
    }

    fn finish(self: Box<Self>, groups: usize, output: Output) -> Result<Finished> {
        let Frequencies {
            item,
            wanted,
            pairs,
            counts,
        } = *self;
        let (ids, values) = match pairs.len() {
            0 => (Vec::new(), new_empty_array(&item.to_arrow())),
            count => {
                let mut columns = pairs.finish()?.arrays(0..count)?;
                let ids = columns[0].as_primitive::<Int64Type>().values().iter();
                let ids = ids.map(|id| *id as u32).collect_vec();
                (ids, columns.remove(1))
            }
        };
        let (mut order, starts) = sort_by_group(0u32.., &ids, groups);
        let options = SortOptions {
            descending: wanted.prefers_greatest,
            nulls_first: true,
        };
        let compare_values = make_comparator(&values, &values, options)?;
        let entry = entry_type(item);

        Ok(Box::new(move |ids: Range<usize>| {
            let most_frequent_first = |a: &u32, b: &u32| {
                let (a, b) = (*a as usize, *b as usize);
                counts[b].cmp(&counts[a]).then_with(|| compare_values(a, b))
            };
            let limit = wanted.count.unwrap_or(1) as usize;
            let mut kept = Vec::new();
            let mut kept_starts = vec![0];
            for id in ids {
                let mut pairs = &mut order[starts[id]..starts[id + 1]];
                if output != Output::States {
                    if pairs.len() > limit {
                        pairs.select_nth_unstable_by(limit - 1, most_frequent_first);
                        pairs = &mut pairs[..limit];
                    }
                    pairs.sort_unstable_by(most_frequent_first);
                }
                kept.extend_from_slice(pairs);
                kept_starts.push(kept.len());
            }

            if output == Output::Results && wanted.count.is_none() {
                let only = |bounds: &[usize]| kept[bounds[0]..bounds[1]].first().copied();
                let indexes: UInt32Array = kept_starts.windows(2).map(only).collect();
                return Ok(vec![compact_array(&take(&values, &indexes, None)?)?]);
            }
            let kept_counts = kept.iter().map(|pair| counts[*pair as usize]).collect();
            let entries = entries_of(&entry, pick(&values, &kept)?, kept_counts)?;
            Ok(vec![lists_of(&entry.list_field(), &kept_starts, entries)?])
        }))
    }
}

fn entries_of(entry: &Type, values: ArrayRef, counts: Vec<i64>) -> Result<ArrayRef> {
    let Type::Struct(fields) = entry else {
        unreachable!("an entry is a struct")
    };
    let columns = vec![values, Arc::new(Int64Array::from(counts))];
    let entries = StructArray::try_new(struct_fields(fields), columns, None)?;
    Ok(Arc::new(entries))
}
