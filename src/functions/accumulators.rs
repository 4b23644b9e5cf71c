//! The DataFusion function that computes an aggregate.

use std::sync::Arc;

use datafusion::functions_aggregate::{bit_and_or_xor, bool_and_or, min_max, sum};
use datafusion::logical_expr::AggregateUDF;

use super::aggregates::folds::fold_function;
use super::aggregates::picks::grouped_pick;
use super::checked_sum::checked_sum;
use super::moments::moments;
use crate::expr::{AggregateCall, AggregateFunction, Overflow};

impl AggregateCall {
    /// It is `None` for the calls that only the engine's own code computes.
    pub fn implementation(&self) -> Option<Arc<AggregateUDF>> {
        use AggregateFunction::*;
        Some(match self.function {
            Sum(Overflow::Unchecked) => sum::sum_udaf(),
            Sum(overflow) => checked_sum(self.returns.clone(), overflow),
            Min | MinBy => min_max::min_udaf(),
            Max | MaxBy => min_max::max_udaf(),
            // DataFusion's own would keep an object for each group.
            First | Last => grouped_pick(self.function == Last),
            BoolAnd => bool_and_or::bool_and_udaf(),
            BoolOr => bool_and_or::bool_or_udaf(),
            BitAnd => bit_and_or_xor::bit_and_udaf(),
            BitOr => bit_and_or_xor::bit_or_udaf(),
            BitXor => bit_and_or_xor::bit_xor_udaf(),
            Fold(fold) => fold_function(fold, self.returns.clone()),
            Moment(statistic) => moments(statistic),
            Count | CollectList | Quantile(_) | MostFrequent(_) => return None,
            RowNumber | Rank | DenseRank | Ntile | PercentRank | CumeDist => return None,
            Lag | Lead | NthValue => return None,
        })
    }
}
