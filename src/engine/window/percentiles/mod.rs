//! Percentiles over frames.
//!
//! A percentile is read from the value at one rank, and from the next. Over whole partitions those
//! are selected without sorting (`selection.rs`). A frame that moves is followed (`moving.rs`) by two
//! heaps (`heaps.rs`).

mod heaps;
mod moving;
mod selection;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::Int64Type;

use super::evaluators::{Evaluator, Repeating};
use super::frames::Span;
use super::held::HeldRows;
use crate::base::error::{Error, Result};
use crate::base::types::Type;
use crate::engine::sort::integers::{from_double, from_wide_integers, integers, to_double};
use crate::engine::workspace::Workspace;
use crate::expr::Quantile;
use crate::functions::aggregates::percentiles::check_frequency;
use moving::Moving;
use selection::Selection;

#[derive(Clone, Copy)]
pub enum Frames {
    WholePartitions,
    Moving,
    /// Any frames, of values that each have a frequency.
    Weighted,
}

pub fn percentiles(
    quantile: Quantile,
    frames: Frames,
    returns: &Type,
    rows: &Arc<HeldRows>,
    workspace: &Workspace,
) -> Box<dyn Evaluator> {
    let ranks: Box<dyn RankedValues> = match frames {
        Frames::WholePartitions => Box::new(Selection::new(rows)),
        Frames::Moving => Box::new(Moving::<0>::new(rows, workspace)),
        Frames::Weighted => Box::new(Moving::<1>::new(rows, workspace)),
    };
    Repeating::around(Percentiles {
        quantile,
        returns: returns.clone(),
        ranks,
    })
}

/// The values of a block as integers, and their frequencies if they have any.
struct Values {
    keys: ScalarBuffer<i64>,
    weights: ScalarBuffer<i64>,
}

impl Values {
    fn decode(operands: &RecordBatch) -> Result<Self> {
        let weights = match operands.columns().get(1) {
            Some(weights) => weights.as_primitive::<Int64Type>().values().clone(),
            None => Vec::new().into(),
        };
        weights.iter().copied().try_for_each(check_frequency)?;
        // The binder has made a decimal that needs more bits a double.
        let Some(keys) = integers(operands.column(0)) else {
            return Err(Error::internal("A percentile's values have no order"));
        };
        Ok(Self { keys, weights })
    }
}

/// The values of one frame at a time, by their ranks from 0.
trait RankedValues: Send {
    /// Moves to `frame`, and gives the number of its values.
    fn enter(&mut self, frame: &Span) -> Result<usize>;

    /// The value at `rank`, and the next one. The last value is its own next.
    fn pair_at(&mut self, rank: usize) -> Result<[i64; 2]>;
}

struct Percentiles {
    quantile: Quantile,
    returns: Type,
    ranks: Box<dyn RankedValues>,
}

impl Percentiles {
    /// The percentile of the `count` values of the current frame.
    fn of_frame(&mut self, count: usize) -> Result<i64> {
        let (ranks, fraction) = self.quantile.ranks(count);
        let lower_rank = ranks[0].min(ranks[1]).min(count - 1);
        let pair = self.ranks.pair_at(lower_rank)?;
        let [from, to] = ranks.map(|rank| pair[usize::from(rank > lower_rank)]);
        let [start, end] = [from, to].map(to_double);
        if from == to || start == end {
            return Ok(from);
        }
        Ok(from_double(start + fraction * (end - start)))
    }
}

impl Evaluator for Percentiles {
    fn evaluate(&mut self, frames: &[Span]) -> Result<ArrayRef> {
        let mut results = Vec::with_capacity(frames.len());
        for frame in frames {
            let count = self.ranks.enter(frame)?;
            let result = if count > 0 { self.of_frame(count)? } else { 0 };
            results.push(result.into());
        }
        let has_rows = frames.iter().map(|frame| !frame.is_empty()).collect();
        Ok(from_wide_integers(results, has_rows, &self.returns))
    }
}
