//! Accumulators, each of which holds the states of one call for all groups.

mod adapters;
mod assignment;
mod distinct;
mod extremes;
mod frequencies;
mod lists;
mod quantiles;
mod totals;

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use itertools::Itertools;

use super::Task;
use super::calls::SharedCall;
use crate::base::error::{Error, Result};
use crate::base::types::Type;
use crate::expr::compile::{compile, normalized, schema_of};
use crate::expr::{AggregateCall, AggregateFunction, Column, Commonest, Expr, Overflow, Quantile};
use crate::functions::aggregates::frequent::entry_type;
pub use assignment::Assignment;

/// What an accumulator gives when it is finished.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Results,
    States,
    /// The states of [`Method::settled`], for a call that has got all the rows of each of its values.
    SettledStates,
}

/// Gives the output of some groups. It is called for consecutive ranges of ids.
pub type Finished = Box<dyn FnMut(Range<usize>) -> Result<Vec<ArrayRef>> + Send>;

pub trait Accumulate: Send {
    /// Takes in the rows that are `passing`, or all.
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()>;

    /// Takes in the states of later rows.
    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()>;

    /// The memory that it holds, and that finishing it will take.
    fn bytes(&self) -> usize;

    /// Moves to disk what it can. It has one group, and will get no other.
    fn unload(&mut self, _: &Task) -> Result<()> {
        Ok(())
    }

    /// An aggregate without keys has one group even if no batch has come.
    fn finish(self: Box<Self>, groups: usize, output: Output) -> Result<Finished>;
}

/// How a call is computed.
#[derive(Clone)]
pub enum Method {
    Count,
    /// A sum of integers or decimals, with its result type.
    ExactSum(Type, Overflow),
    DoubleSum,
    /// The string or the binary value that compares so to all others.
    ByteExtreme(Type, Ordering),
    /// A list of values of this type.
    List(Type),
    /// Another method, over the distinct values of an operand of this type.
    Distinct(Type, Box<Method>),
    /// Some quantiles of values of this type, with a result for each.
    Quantiles(Type, Arc<[Quantile]>),
    /// The most frequent values of this type.
    Frequencies(Type, Commonest),
    /// `Frequencies`, while it does not have the whole count of each value.
    Counting(Box<Method>),
    /// One of DataFusion's `GroupsAccumulator`s.
    AllGroups(Arc<AggregateFunctionExpr>),
    /// One of DataFusion's `Accumulator`s for each group.
    EachGroup(Arc<AggregateFunctionExpr>),
}

impl Method {
    pub fn of(shared: &SharedCall, has_keys: bool) -> Result<Method> {
        let call = &shared.call;
        let plain = Method::without_distinct(shared, has_keys)?;
        if !drops_repeats(call) {
            return Ok(match plain {
                Method::Frequencies(..) => Method::Counting(Box::new(plain)),
                _ => plain,
            });
        }
        let [operand] = &call.operands[..] else {
            return Err(Error::internal("A DISTINCT call has several operands"));
        };
        Ok(Method::Distinct(operand.data_type(), Box::new(plain)))
    }

    fn without_distinct(shared: &SharedCall, has_keys: bool) -> Result<Method> {
        use AggregateFunction::*;
        let call = &shared.call;
        let returns = call.returns.clone();
        let has_bytes = has_keys && matches!(returns, Type::String | Type::Binary);
        Ok(match call.function {
            Count => Method::Count,
            Sum(overflow) if is_exact_sum(call) => Method::ExactSum(returns, overflow),
            Sum(_) if has_keys && returns == Type::Double => Method::DoubleSum,
            Min | MinBy if has_bytes => Method::ByteExtreme(returns, Ordering::Less),
            Max | MaxBy if has_bytes => Method::ByteExtreme(returns, Ordering::Greater),
            CollectList => Method::List(call.operands[0].data_type()),
            Quantile(_) => Method::Quantiles(returns, shared.quantiles.as_slice().into()),
            MostFrequent(wanted) => Method::Frequencies(call.operands[0].data_type(), wanted),
            _ => {
                let function = Arc::new(engine_function(call)?);
                if has_keys && function.groups_accumulator_supported() {
                    Method::AllGroups(function)
                } else {
                    Method::EachGroup(function)
                }
            }
        })
    }

    pub fn start(&self) -> Result<Box<dyn Accumulate>> {
        Ok(match self {
            Method::Count => Box::new(totals::Counts::default()),
            Method::ExactSum(returns, overflow) => {
                Box::new(totals::ExactSums::new(returns.clone(), *overflow))
            }
            Method::DoubleSum => Box::new(totals::DoubleSums::default()),
            Method::ByteExtreme(data_type, wanted) => {
                Box::new(extremes::ByteExtremes::new(data_type, *wanted))
            }
            Method::List(element) => Box::new(lists::Lists::new(element)),
            Method::Distinct(operand, plain) => Box::new(distinct::Distinct::new(operand, plain)?),
            Method::Quantiles(data_type, wanted) => {
                Box::new(quantiles::Quantiles::new(data_type, wanted))
            }
            Method::Frequencies(item, wanted) => {
                Box::new(frequencies::Frequencies::new(item, *wanted)?)
            }
            Method::Counting(frequencies) => frequencies.start()?,
            Method::AllGroups(function) => Box::new(adapters::AllGroups::new(function)?),
            Method::EachGroup(function) => Box::new(adapters::EachGroup::new(function)),
        })
    }

    pub fn state_types(&self) -> Result<Vec<DataType>> {
        Ok(match self {
            Method::Count => vec![DataType::Int64],
            Method::ExactSum(..) => vec![totals::EXACT_STATE],
            Method::DoubleSum => vec![DataType::Float64],
            Method::ByteExtreme(data_type, _) => vec![data_type.to_arrow()],
            Method::List(element) | Method::Distinct(element, _) => {
                vec![DataType::List(element.list_field())]
            }
            Method::Quantiles(..) => vec![DataType::List(Type::BigInt.list_field())],
            Method::Frequencies(item, _) => {
                vec![DataType::List(entry_type(item.clone()).list_field())]
            }
            Method::Counting(frequencies) => frequencies.state_types()?,
            Method::AllGroups(function) | Method::EachGroup(function) => {
                let fields = function.state_fields()?.into_iter();
                fields.map(|field| field.data_type().clone()).collect()
            }
        })
    }

    /// Whether it must bring the equal values of a group together.
    pub fn compares_values(&self) -> bool {
        matches!(self, Method::Distinct(..) | Method::Counting(_))
    }

    /// The method that is left once it has done so.
    pub fn settled(&self) -> &Method {
        match self {
            Method::Distinct(_, plain) | Method::Counting(plain) => plain,
            plain => plain,
        }
    }

    /// What it compares of the elements of its state's lists.
    pub fn compared_part<'a>(&self, elements: &'a ArrayRef) -> &'a ArrayRef {
        match self {
            Method::Counting(_) => elements.as_struct().column(0),
            _ => elements,
        }
    }

    /// Whether its state is a list, whose parts are states too.
    pub fn lists_values(&self) -> bool {
        use Method::*;
        self.compares_values() || matches!(self, List(_) | Quantiles(..) | Frequencies(..))
    }

    /// Whether it is a count or a sum of our own.
    pub fn is_total(&self) -> bool {
        matches!(
            self,
            Method::Count | Method::ExactSum(..) | Method::DoubleSum
        )
    }
}

/// The operands as the call's accumulator takes them.
pub fn read_operands(call: &AggregateCall) -> Vec<Expr> {
    let read = |operand: &Expr| {
        let operand = match operand.unwidened() {
            _ if call.distinct => normalized(operand),
            narrow if call.is_count() => narrow.clone(),
            narrow if is_exact_sum(call) && scale_of(narrow) == scale_of(operand) => narrow.clone(),
            _ => operand.clone(),
        };
        // An operand is computed for every row, so the filter must guard it.
        match &call.filter {
            Some(filter) if operand.can_fail() => operand.only_if(filter.clone()),
            _ => operand,
        }
    };
    let is_constant = |operand: &Expr| operand.as_literal().is_some() && !operand.is_null_literal();
    if call.is_count() && !call.distinct && call.operands.iter().all(is_constant) {
        return Vec::new();
    }
    call.operands.iter().map(read).collect()
}

/// The digits after the point, if it is an integer or a decimal.
fn scale_of(number: &Expr) -> Option<u8> {
    match number.data_type() {
        Type::Decimal(_, scale) => Some(scale),
        other => other.is_integral().then_some(0),
    }
}

/// Outside ANSI mode, a decimal sum that overflows must go on as NULL, which ours cannot.
fn is_exact_sum(call: &AggregateCall) -> bool {
    match (call.function, &call.returns) {
        (AggregateFunction::Sum(_), Type::BigInt) => true,
        (AggregateFunction::Sum(overflow), Type::Decimal(..)) => overflow != Overflow::Legacy,
        _ => false,
    }
}

/// Whether the call has a DISTINCT that could change its result.
fn drops_repeats(call: &AggregateCall) -> bool {
    use AggregateFunction::*;
    let ignores_repeats = matches!(
        call.function,
        Min | Max | MinBy | MaxBy | First | BoolAnd | BoolOr | BitAnd | BitOr
    );
    call.distinct && !ignores_repeats
}

fn engine_function(call: &AggregateCall) -> Result<AggregateFunctionExpr> {
    let Some(function) = call.implementation() else {
        return Err(Error::internal("A window function has no window"));
    };
    let column_for = |operand: &Expr| Column::new("operand", operand.data_type());
    let columns = call.operands.iter().map(column_for).collect_vec();
    let operands = columns.iter().map(|read| compile(&read.expr(), &columns));
    let builder = AggregateExprBuilder::new(function, operands.try_collect()?)
        .schema(schema_of(&columns))
        .alias(call.name.to_string())
        .with_ignore_nulls(call.ignore_nulls);
    Ok(builder.build()?)
}
