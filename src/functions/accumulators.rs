//! The DataFusion function that computes each aggregate and window function of a plan.

use std::sync::Arc;

use datafusion::functions_aggregate::{
    array_agg, bit_and_or_xor, bool_and_or, count, first_last, min_max, sum,
};
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{AggregateUDF, WindowUDF};

use super::aggregates::folds::fold_function;
use super::aggregates::lists::finished_list;
use super::aggregates::picks::grouped_pick;
use super::checked_sum::checked_sum;
use super::moments::moments;
use crate::expr::{AggregateCall, AggregateFunction, Overflow};

pub enum Implementation {
    Aggregate(Arc<AggregateUDF>),
    Window(Arc<WindowUDF>),
}

impl AggregateCall {
    pub fn implementation(&self) -> Implementation {
        use AggregateFunction::*;
        use Implementation::{Aggregate, Window};
        match self.function {
            Count => Aggregate(count::count_udaf()),
            Sum(Overflow::Unchecked) => Aggregate(sum::sum_udaf()),
            Sum(overflow) => Aggregate(checked_sum(self.returns.clone(), overflow)),
            Min | MinBy => Aggregate(min_max::min_udaf()),
            Max | MaxBy => Aggregate(min_max::max_udaf()),
            First | Last if self.returns.is_nested() => {
                Aggregate(grouped_pick(self.function == Last))
            }
            First => Aggregate(first_last::first_value_udaf()),
            Last => Aggregate(first_last::last_value_udaf()),
            BoolAnd => Aggregate(bool_and_or::bool_and_udaf()),
            BoolOr => Aggregate(bool_and_or::bool_or_udaf()),
            BitAnd => Aggregate(bit_and_or_xor::bit_and_udaf()),
            BitOr => Aggregate(bit_and_or_xor::bit_or_udaf()),
            BitXor => Aggregate(bit_and_or_xor::bit_xor_udaf()),
            CollectList if let Some(finish) = &self.finish => {
                Aggregate(finished_list(self.operands[0].data_type(), finish))
            }
            Fold(fold) => Aggregate(fold_function(fold, self.returns.clone())),
            CollectList => Aggregate(array_agg::array_agg_udaf()),
            Quantile(_) | MostFrequent(_) => unreachable!("the engine has its own accumulator"),
            Moment(statistic) => Aggregate(moments(statistic)),
            RowNumber => Window(row_number::row_number_udwf()),
            Rank => Window(rank::rank_udwf()),
            DenseRank => Window(rank::dense_rank_udwf()),
            Ntile => Window(ntile::ntile_udwf()),
            PercentRank => Window(rank::percent_rank_udwf()),
            CumeDist => Window(cume_dist::cume_dist_udwf()),
            Lag => Window(lead_lag::lag_udwf()),
            Lead => Window(lead_lag::lead_udwf()),
            NthValue => Window(nth_value::nth_value_udwf()),
        }
    }
}
