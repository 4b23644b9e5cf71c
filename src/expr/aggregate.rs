//! Calls that read many rows: aggregates and window functions.
//!
//! The binder writes each of Spark's aggregates as an expression over the few that are listed in
//! [`AggregateFunction`]: `avg` is a sum over a count. `functions::accumulators` computes them.

pub mod frame;
mod ranked;

use std::borrow::Cow;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Expr;
use crate::base::types::{MAX_PRECISION, Type};
use frame::WindowFrame;
pub use ranked::{Commonest, Quantile};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

impl SortKey {
    pub fn ascending(expr: Expr) -> Self {
        Self {
            expr,
            descending: false,
            nulls_first: true,
        }
    }
}

impl fmt::Display for SortKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let direction = if self.descending { "DESC" } else { "ASC" };
        let nulls = if self.nulls_first { "FIRST" } else { "LAST" };
        write!(f, "{} {direction} NULLS {nulls}", self.expr)
    }
}

/// The aggregates and window functions that a plan can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AggregateFunction {
    Count,
    Sum(Overflow),
    Min,
    Max,
    /// The least of byte strings that sort by a key and carry a value. See `ordering::keyed`.
    MinBy,
    /// The greatest of such byte strings.
    MaxBy,
    First,
    Last,
    BoolAnd,
    BoolOr,
    BitAnd,
    BitOr,
    BitXor,
    CollectList,
    Quantile(Quantile),
    MostFrequent(Commonest),
    Moment(Statistic),
    Fold(Fold),
    RowNumber,
    Rank,
    DenseRank,
    Ntile,
    PercentRank,
    CumeDist,
    Lag,
    Lead,
    NthValue,
}

/// What a sum does about overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Overflow {
    /// The statement fails if the total does not fit the result type.
    Checked,
    /// The result is a double, or a decimal with room for ten billion rows.
    Unchecked,
    /// As outside ANSI mode, a BIGINT wraps around, and a decimal that does not fit is NULL.
    Legacy,
}

/// A statistic that is computed from the moments of one variable or two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Statistic {
    Variance(Basis),
    Deviation(Basis),
    Covariance(Basis),
    Correlation,
    Skewness,
    Kurtosis,
    /// The sum of the squared distances from the mean.
    Squares,
    /// The sum of the products of two variables' distances from their means.
    Products,
    /// The slope of the second variable's regression on the first.
    Slope,
    Intercept,
    /// The coefficient of determination of the first variable's regression on the second.
    Determination,
}

/// An aggregate whose state is a structure of its own. See `functions::aggregates::folds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Fold {
    Bitmap(BitmapOperation),
    Vector {
        is_mean: bool,
    },
    Histogram {
        bins: u32,
    },
    VariantSchema,
    /// The values with the least or the greatest keys. See `ordering::keyed`.
    Top {
        count: u32,
        is_greatest: bool,
    },
}

/// What each row does to a bitmap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BitmapOperation {
    /// It sets the bit at a position.
    Set,
    Or,
    And,
}

impl Fold {
    fn order_dependence(self) -> OrderDependence {
        match self {
            Fold::Bitmap(_) => OrderDependence::None,
            Fold::Vector { .. } => OrderDependence::Rounding,
            Fold::Histogram { .. } | Fold::VariantSchema | Fold::Top { .. } => {
                OrderDependence::Full
            }
        }
    }
}

/// Whether the rows are the whole population, or a sample of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Basis {
    Population,
    Sample,
}

/// How much the order of a group's rows shows in a result.
#[derive(Clone, Copy, PartialEq)]
pub enum OrderDependence {
    None,
    /// Only the rounding of floating-point numbers depends on the order.
    Rounding,
    Full,
}

impl AggregateFunction {
    /// Whether it numbers the rows of a partition from 1, with or without ties.
    pub fn is_ranking(self) -> bool {
        matches!(
            self,
            Self::RowNumber | Self::Rank | Self::DenseRank | Self::Ntile
        )
    }

    /// Whether it gives rows with equal sort keys one value, whatever the frame.
    pub fn gives_peers_one_value(self) -> bool {
        matches!(
            self,
            Self::Rank | Self::DenseRank | Self::PercentRank | Self::CumeDist
        )
    }

    /// Whether its result is one of its operand's values.
    pub fn picks_a_value(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::First | Self::Last)
    }
}

/// A call of an aggregate, or of a window function without its frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    /// The name that is printed. It never decides what is computed.
    pub name: Cow<'static, str>,
    pub operands: Vec<Expr>,
    pub returns: Type,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub ignore_nulls: bool,
    /// For a list that is collected over a window, the expression that gives the result from it.
    /// See `functions::aggregates::lists`.
    pub finish: Option<Box<Expr>>,
}

impl AggregateCall {
    pub fn new(
        name: &'static str,
        function: AggregateFunction,
        operands: Vec<Expr>,
        returns: Type,
    ) -> Self {
        Self {
            function,
            name: Cow::Borrowed(name),
            operands,
            returns,
            distinct: false,
            filter: None,
            ignore_nulls: false,
            finish: None,
        }
    }

    pub fn sum(operand: Expr, returns: Type, overflow: Overflow) -> Self {
        let function = AggregateFunction::Sum(overflow);
        Self::new("sum", function, vec![operand], returns)
    }

    /// The operands, then the filter.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.operands.iter().chain(&self.filter)
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.operands.iter_mut().chain(&mut self.filter)
    }

    /// The operands in a form that may be computed for every row, also where the filter fails.
    pub fn guarded_operands(&self) -> impl Iterator<Item = Expr> {
        self.operands.iter().map(|operand| match &self.filter {
            Some(filter) if operand.can_fail() => operand.clone().only_if(filter.clone()),
            _ => operand.clone(),
        })
    }

    pub fn is_count(&self) -> bool {
        self.function == AggregateFunction::Count
    }

    /// Whether its state holds a group's values, or the distinct ones, and their order means nothing.
    pub fn keeps_values(&self) -> bool {
        use AggregateFunction::{MostFrequent, Quantile};
        self.distinct || matches!(self.function, Quantile(_) | MostFrequent(_))
    }

    pub fn order_dependence(&self) -> OrderDependence {
        use AggregateFunction::*;
        match self.function {
            Sum(_) if self.returns.is_floating() => OrderDependence::Rounding,
            Moment(_) => OrderDependence::Rounding,
            Quantile(_) | MostFrequent(_) => OrderDependence::None,
            Fold(fold) => fold.order_dependence(),
            Count | Sum(_) | Min | Max | MinBy | MaxBy => OrderDependence::None,
            BoolAnd | BoolOr | BitAnd | BitOr | BitXor => OrderDependence::None,
            First | Last | CollectList => OrderDependence::Full,
            RowNumber | Rank | DenseRank | Ntile | PercentRank | CumeDist => OrderDependence::Full,
            Lag | Lead | NthValue => OrderDependence::Full,
        }
    }

    /// Whether the order of the rows shows in its result, beyond rounding.
    pub fn depends_on_order(&self) -> bool {
        self.order_dependence() == OrderDependence::Full
    }

    /// Whether the same rows always give the very same result, in whatever order they come.
    pub fn is_repeatable(&self) -> bool {
        self.order_dependence() == OrderDependence::None
    }

    /// Whether its result is the same however often each row occurs.
    pub fn ignores_duplicates(&self) -> bool {
        use AggregateFunction::*;
        let is_idempotent = matches!(
            self.function,
            Min | Max | MinBy | MaxBy | BoolAnd | BoolOr | BitAnd | BitOr
        );
        is_idempotent || (self.distinct && !self.depends_on_order())
    }

    /// The result over no rows.
    pub fn on_empty(&self) -> Expr {
        if self.is_count() {
            Expr::bigint(0)
        } else {
            Expr::null(self.returns.clone())
        }
    }

    /// The call that gives this one's result from `part`, its results over parts of a group.
    pub fn merging(&self, part: Expr) -> Option<AggregateCall> {
        use AggregateFunction::{Count, Max, Min, Sum};
        if self.distinct || self.operands.len() != 1 {
            return None;
        }
        let merges_with_itself = match self.function {
            Min | Max => self.operands[0].data_type() == self.returns,
            Sum(Overflow::Legacy) if self.returns == Type::BigInt => true,
            // The NULL of a part that overflowed would be skipped.
            Sum(Overflow::Legacy) => return None,
            Sum(_) => self.returns == Type::Double,
            _ => false,
        };
        if merges_with_itself {
            return Some(AggregateCall {
                operands: vec![part],
                filter: None,
                ..self.clone()
            });
        }
        match self.function {
            Sum(_) | Count => Some(Self::sum(part, self.returns.clone(), Overflow::Checked)),
            _ => None,
        }
    }

    /// The call that gives [`Self::merging`] its parts, if there is one that cannot overflow.
    pub fn partial(&self) -> Option<AggregateCall> {
        self.merging(Expr::null(self.returns.clone()))?;
        if !matches!(
            self.function,
            AggregateFunction::Sum(Overflow::Checked | Overflow::Unchecked)
        ) {
            return Some(self.clone());
        }
        match self.returns {
            Type::BigInt => {
                let widest = Type::Decimal(MAX_PRECISION, 0);
                let sum = Self::sum(self.operands[0].clone(), widest, Overflow::Checked);
                Some(AggregateCall {
                    filter: self.filter.clone(),
                    ..sum
                })
            }
            Type::Decimal(MAX_PRECISION, _) | Type::YearMonth(..) | Type::DayTime(..) => None,
            _ => Some(self.clone()),
        }
    }
}

impl fmt::Display for AggregateCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let distinct = if self.distinct { "distinct " } else { "" };
        let operands = self.operands.iter().map(Expr::unwidened).join(", ");
        write!(f, "{}({distinct}{operands}", self.name)?;
        if let AggregateFunction::Quantile(quantile) = self.function {
            write!(f, ", {}", quantile.share())?;
        }
        write!(f, ")")?;
        if let Some(filter) = &self.filter {
            write!(f, " FILTER (WHERE {filter})")?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowCall {
    pub call: AggregateCall,
    pub frame: WindowFrame,
}

impl WindowCall {
    /// Whether it aggregates its whole partition, in any order and with a state of a fixed size.
    pub fn is_plain_total(&self) -> bool {
        use AggregateFunction::*;
        let has_fixed_state = match self.call.function {
            Count | Sum(_) | Moment(_) | BoolAnd | BoolOr | BitAnd | BitOr | BitXor => true,
            Min | Max => !matches!(self.call.returns, Type::String | Type::Binary),
            _ => false,
        };
        has_fixed_state && !self.call.distinct && self.frame.is_whole_partition()
    }

    /// Whether each row gets the very same result, in whatever order rows with equal keys come.
    pub fn is_repeatable(&self) -> bool {
        let frame_parts_peers =
            self.frame.units == frame::Units::Rows && self.frame != WindowFrame::WHOLE_PARTITION;
        self.call.function.gives_peers_one_value()
            || (self.call.is_repeatable() && !frame_parts_peers)
    }
}
