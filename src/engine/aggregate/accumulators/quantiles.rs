//! Exact quantiles, within any limit of memory.
//!
//! Values are listed as *words*, which are integers in the same order. The words at the wanted ranks
//! are selected, which takes linear time, and nothing is sorted.
//!
//! A single group that does not fit keeps its words on disk. The word at a rank is then found digit by
//! digit, in a pass for each. To find rank 3 of `12, 57, 51, 90, 53`, the first pass counts the first
//! digits: one word lies below 5, and three have it. The second counts the last digits of those
//! three, and their rank 2 has a 7.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::datatypes::{Float64Type, Int64Type, Schema, SchemaRef};
use itertools::Itertools;

use super::assignment::with_values;
use super::lists::{Lists, lists_of};
use super::{Accumulate, Assignment, Finished, Output};
use crate::base::error::Result;
use crate::base::footprint::compact_array;
use crate::base::types::Type;
use crate::engine::aggregate::Task;
use crate::engine::spill::{SpillWriter, SpilledRows};
use crate::expr::Quantile;
use crate::expr::compile::batch_of;
use crate::expr::kernel::{ArrayValue, Operand, Row};
use crate::functions::aggregates::ordered_bits;

/// Up to so many ranks are searched with digits of 16 bits, and more with digits of 8. Each rank has a
/// count for each digit.
const MAX_RANKS_WITH_WIDE_DIGITS: usize = 8;

pub struct Quantiles {
    wanted: Arc<[Quantile]>,
    /// The type of the values and of the results. A decimal fits in 64 bits.
    data_type: Type,
    words: Lists,
    /// The earlier words of the only group.
    on_disk: Option<SpillWriter>,
}

impl Quantiles {
    pub fn new(data_type: &Type, wanted: &Arc<[Quantile]>) -> Self {
        Self {
            wanted: wanted.clone(),
            data_type: data_type.clone(),
            words: Lists::new(&Type::BigInt),
            on_disk: None,
        }
    }

    fn words_of(&self, values: &ArrayRef) -> Vec<i64> {
        let float_word = |value: f64| {
            let value = if value.is_nan() { f64::NAN } else { value };
            ordered_bits(value.to_bits() as i64)
        };
        if let Some(doubles) = values.as_primitive_opt::<Float64Type>() {
            return doubles.values().iter().copied().map(float_word).collect();
        }
        let is_floating = self.data_type.is_floating();
        let operands = [Operand::varying(values.clone())];
        let mut row = Row::new(&operands);
        let word_at = |index: usize| {
            row.index = index;
            match is_floating {
                true => float_word(row.double(0)),
                false => row.decimal(0) as i64,
            }
        };
        (0..values.len()).map(word_at).collect()
    }

    fn write_words(&mut self, file: &mut SpillWriter) -> Result<()> {
        for part in self.words.take_parts() {
            let rows = part.len();
            file.push(&batch_of(word_schema(), vec![part], rows)?)?;
        }
        Ok(())
    }
}

fn word_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Type::BigInt.field("word")]))
}

impl Accumulate for Quantiles {
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()> {
        let words: ArrayRef = Arc::new(Int64Array::from(self.words_of(&operands[0])));
        let included = with_values(&operands[0], passing);
        self.words.add(&[words], included.as_ref(), rows)
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()> {
        self.words.merge(states, rows)
    }

    fn bytes(&self) -> usize {
        self.words.bytes()
    }

    fn unload(&mut self, task: &Task) -> Result<()> {
        let start = || SpillWriter::new(word_schema(), &task.context, task.spilled.clone());
        let mut file = self.on_disk.take().unwrap_or_else(start);
        self.write_words(&mut file)?;
        self.on_disk = Some(file);
        Ok(())
    }

    fn finish(mut self: Box<Self>, groups: usize, output: Output) -> Result<Finished> {
        let mut results = Results::new(&self.wanted, &self.data_type);
        if let Some(mut file) = self.on_disk.take() {
            self.write_words(&mut file)?;
            let words = file.finish()?;
            let ranks = results.ranks(words.rows()).to_vec();
            let found = select_on_disk(&words, &ranks)?;
            results.push(words.rows(), |rank| {
                found[ranks.partition_point(|other| *other < rank)]
            });
            return Ok(Box::new(move |_| Ok(results.take())));
        }

        let (mut words, starts) = self.words.into_words(groups);
        if output != Output::Results {
            let words = Int64Array::from(words);
            let field = Type::BigInt.list_field();
            return Ok(Box::new(move |ids: Range<usize>| {
                let starts = &starts[ids.start..=ids.end];
                let words: ArrayRef =
                    Arc::new(words.slice(starts[0], starts[ids.len()] - starts[0]));
                Ok(vec![lists_of(&field, starts, compact_array(&words)?)?])
            }));
        }
        Ok(Box::new(move |ids: Range<usize>| {
            for id in ids {
                let words = &mut words[starts[id]..starts[id + 1]];
                select(words, results.ranks(words.len()), 0);
                results.push(words.len(), |rank| words[rank]);
            }
            Ok(results.take())
        }))
    }
}

/// The quantiles of some groups.
struct Results {
    wanted: Arc<[Quantile]>,
    data_type: Type,
    /// For each quantile, the word of each group's result.
    columns: Vec<Vec<i64>>,
    has_values: Vec<bool>,
    ranks: Vec<usize>,
}

impl Results {
    fn new(wanted: &Arc<[Quantile]>, data_type: &Type) -> Self {
        Self {
            wanted: wanted.clone(),
            data_type: data_type.clone(),
            columns: vec![Vec::new(); wanted.len()],
            has_values: Vec::new(),
            ranks: Vec::new(),
        }
    }

    /// The ranks that are read of so many values, in ascending order.
    fn ranks(&mut self, count: usize) -> &[usize] {
        self.ranks.clear();
        if count > 0 {
            let ranks = self.wanted.iter().flat_map(|wanted| wanted.ranks(count).0);
            self.ranks.extend(ranks);
            self.ranks.sort_unstable();
            self.ranks.dedup();
        }
        &self.ranks
    }

    /// Adds a group that has `count` values.
    fn push(&mut self, count: usize, word_at: impl Fn(usize) -> i64) {
        self.has_values.push(count > 0);
        for (wanted, column) in self.wanted.iter().zip(&mut self.columns) {
            if count == 0 {
                column.push(0);
                continue;
            }
            let (ranks, fraction) = wanted.ranks(count);
            let [from, to] = ranks.map(&word_at);
            if from == to || double_of(from) == double_of(to) {
                column.push(from);
            } else {
                let between = double_of(from) + fraction * (double_of(to) - double_of(from));
                column.push(ordered_bits(between.to_bits() as i64));
            }
        }
    }

    fn take(&mut self) -> Vec<ArrayRef> {
        let nulls = NullBuffer::from(std::mem::take(&mut self.has_values));
        let data_type = &self.data_type;
        let array_of = |column: &mut Vec<i64>| {
            let words = column.drain(..);
            let nulls = Some(nulls.clone());
            match data_type {
                Type::Float | Type::Double => {
                    f64::collect(words.map(double_of).collect(), nulls, data_type)
                }
                Type::Decimal(..) => i128::collect(words.map_into().collect(), nulls, data_type),
                _ => i64::collect(words.collect(), nulls, data_type),
            }
        };
        self.columns.iter_mut().map(array_of).collect()
    }
}

fn double_of(word: i64) -> f64 {
    f64::from_bits(ordered_bits(word) as u64)
}

/// Moves the word of each of the ascending `ranks` to where sorting would put it. The first of `words`
/// has the rank `first`.
fn select(words: &mut [i64], ranks: &[usize], first: usize) {
    let middle = ranks.len() / 2;
    let Some(rank) = ranks.get(middle) else {
        return;
    };
    let (below, _, above) = words.select_nth_unstable(rank - first);
    select(below, &ranks[..middle], first);
    select(above, &ranks[middle + 1..], rank + 1);
}

/// The words at the ascending `ranks`.
fn select_on_disk(words: &SpilledRows, ranks: &[usize]) -> Result<Vec<i64>> {
    let bits = match ranks.len() {
        ..=MAX_RANKS_WITH_WIDE_DIGITS => 16,
        _ => 8,
    };
    // Flipping the sign makes the words order as their digits do.
    let flipped = |word: i64| word ^ i64::MIN;
    // The digits that are known of each word, and its rank among the words that start with them.
    let mut searches: Vec<(u64, usize)> = ranks.iter().map(|rank| (0, *rank)).collect();
    for shift in (0..u64::BITS).step_by(bits).rev() {
        let prefixes = searches.iter().map(|search| search.0).dedup().collect_vec();
        let mut counts = vec![vec![0; 1 << bits]; prefixes.len()];
        for batch in words.batches() {
            for word in batch?.column(0).as_primitive::<Int64Type>().values() {
                let digits = flipped(*word) as u64 >> shift;
                if let Ok(prefix) = prefixes.binary_search(&(digits >> bits)) {
                    counts[prefix][digits as usize & ((1 << bits) - 1)] += 1;
                }
            }
        }
        for (prefix, rank) in &mut searches {
            let counts: &[usize] = &counts[prefixes.partition_point(|other| *other < *prefix)];
            let mut digit = 0;
            while *rank >= counts[digit] {
                *rank -= counts[digit];
                digit += 1;
            }
            *prefix = (*prefix << bits) | digit as u64;
        }
    }
    let found = searches.iter().map(|search| flipped(search.0 as i64));
    Ok(found.collect())
}
