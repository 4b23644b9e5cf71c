//! Compiles a window's calls, and chooses how each is computed.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{cast, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use itertools::Itertools;

use super::evaluators::{Counts, Evaluator, Lists, Pick, Picks, Repeating};
use super::held::{Cursor, HeldRows, schema_for};
use super::monoids::{Accumulated, AnyMonoid, monoid_of};
use super::percentiles::{Frames, percentiles};
use super::ranks::Ranking;
use super::sliding::TwoStacks;
use super::tallies::{Question, Tallies};
use crate::base::error::{Error, Result};
use crate::base::types::Type;
use crate::engine::columns::evaluate;
use crate::engine::workspace::Workspace;
use crate::expr::compile::{
    Compiled, batch_of, compile, compile_key, evaluate_constant, schema_of,
};
use crate::expr::frame::{Bound, Offset, Units, WindowFrame};
use crate::expr::{AggregateCall, AggregateFunction, Column, Expr, Quantile, WindowCall};
use crate::functions::aggregates::folds::fold_function;
use crate::functions::aggregates::lists::compile_finish;

pub enum CompiledCall {
    Ranking(Ranking),
    Framed(Box<FramedCall>),
}

/// A call that reads the rows of a frame.
pub struct FramedCall {
    pub frame: WindowFrame,
    pub returns: Type,
    /// The schema of the operands that its evaluator reads.
    pub operand_schema: SchemaRef,
    operands: Vec<Compiled>,
    filter: Option<Compiled>,
    skips_nulls: bool,
    method: Method,
}

enum Method {
    Count,
    Pick(Pick),
    Monoid(Box<dyn AnyMonoid>),
    Fold(Arc<AggregateFunctionExpr>),
    List(FieldRef, Option<Compiled>),
    Tally(Question, Type),
    Percentile(Quantile),
}

/// The rows of a batch that count for a call.
pub struct CountedRows {
    pub operands: RecordBatch,
    /// Whether each row of the batch counts, unless all do.
    pub flags: Option<BooleanArray>,
}

impl CompiledCall {
    pub fn new(window_call: &WindowCall, input: &[Column]) -> Result<Self> {
        let ranking = match window_call.call.function {
            AggregateFunction::RowNumber => Ranking::RowNumber,
            AggregateFunction::Rank => Ranking::Rank,
            AggregateFunction::DenseRank => Ranking::DenseRank(0),
            AggregateFunction::Ntile => Ranking::Ntile(constant(&window_call.call, 0)? as usize),
            AggregateFunction::PercentRank => Ranking::PercentRank,
            AggregateFunction::CumeDist => Ranking::CumeDist,
            _ => return Ok(Self::Framed(Box::new(FramedCall::new(window_call, input)?))),
        };
        Ok(Self::Ranking(ranking))
    }

    pub fn framed(&self) -> Option<&FramedCall> {
        match self {
            Self::Framed(call) => Some(call),
            Self::Ranking(_) => None,
        }
    }

    pub fn reads_peers(&self) -> bool {
        match self {
            Self::Ranking(ranking) => ranking.reads_peers(),
            Self::Framed(call) => {
                let bounds = [call.frame.start, call.frame.end];
                call.frame.units == Units::Range && bounds.contains(&Bound::CurrentRow)
            }
        }
    }
}

/// An operand that the binder has made an integer literal.
fn constant(call: &AggregateCall, position: usize) -> Result<i64> {
    let value = call.operands.get(position).and_then(Expr::as_integer);
    value.ok_or_else(|| Error::internal("A window function has lost a constant"))
}

fn compile_operands(call: &AggregateCall, input: &[Column]) -> Result<Vec<Compiled>> {
    let compile_operand = if call.distinct { compile_key } else { compile };
    let operands = call.guarded_operands();
    operands
        .map(|operand| compile_operand(&operand, input))
        .collect()
}

impl FramedCall {
    fn new(WindowCall { call, frame }: &WindowCall, input: &[Column]) -> Result<Self> {
        let mut operands = compile_operands(call, input)?;
        let filter = call.filter.as_ref().map(|filter| compile(filter, input));
        let filter = filter.transpose()?;
        let (frame, method) = match as_pick(call, *frame)? {
            Some((frame, pick)) => (frame, Method::Pick(pick)),
            None => (*frame, Method::of_aggregate(call, &operands, input)?),
        };
        let skips_nulls = match method {
            Method::Pick(_) => {
                operands.truncate(1);
                call.ignore_nulls
            }
            // The filter of such a call says whether it takes NULLs.
            Method::List(..) | Method::Tally(Question::Set | Question::Commonest(_), _) => false,
            _ => true,
        };

        let read_operands = match method {
            Method::Count => &[],
            _ => &call.operands[..operands.len()],
        };
        let types = read_operands.iter().map(|expr| expr.data_type().to_arrow());
        Ok(Self {
            frame,
            returns: call.returns.clone(),
            operand_schema: schema_for(types),
            operands,
            filter,
            skips_nulls,
            method,
        })
    }

    /// Whether some rows may not count.
    pub fn skips_rows(&self) -> bool {
        self.skips_nulls || self.filter.is_some()
    }

    pub fn counted_rows(&self, batch: &RecordBatch) -> Result<CountedRows> {
        let operands = self.operands.iter().map(|expr| evaluate(expr, batch));
        let operands: Vec<ArrayRef> = operands.try_collect()?;
        let mut counts = None;
        if let Some(filter) = &self.filter {
            let passes = evaluate(filter, batch)?;
            let is_true = NullBuffer::new(passes.as_boolean().values().clone());
            counts = NullBuffer::union(Some(&is_true), passes.nulls());
        }
        if self.skips_nulls {
            for operand in &operands {
                counts = NullBuffer::union(counts.as_ref(), operand.logical_nulls().as_ref());
            }
        }

        let fields = self.operand_schema.fields().iter();
        let arrays = fields.zip(operands);
        let arrays = arrays.map(|(field, array)| with_type(array, field.data_type()));
        let schema = self.operand_schema.clone();
        let mut operands = batch_of(schema, arrays.try_collect()?, batch.num_rows())?;
        let counts = counts.filter(|counts| counts.null_count() > 0);
        let flags = counts.map(|counts| BooleanArray::new(counts.into_inner(), None));
        if let Some(flags) = &flags {
            operands = filter_record_batch(&operands, flags)?;
        }
        Ok(CountedRows { operands, flags })
    }

    /// The evaluator for a segment in which these `rows` count.
    pub fn evaluator(&self, rows: &Arc<HeldRows>, workspace: &Workspace) -> Box<dyn Evaluator> {
        match &self.method {
            Method::Count => Box::new(Counts),
            Method::Pick(pick) => Box::new(Picks {
                pick: pick.clone(),
                values: Cursor::of_first_column(rows),
            }),
            Method::Monoid(monoid) => monoid.over_frames(rows),
            Method::Fold(fold) => {
                Repeating::around(TwoStacks::new(Accumulated(fold.clone()), rows))
            }
            Method::List(element, finish) => Repeating::around(Lists {
                element: element.clone(),
                finish: finish.clone(),
                values: Cursor::of_first_column(rows),
            }),
            Method::Tally(question, value_type) => {
                let is_whole = self.frame.is_whole_partition();
                let tallies =
                    Tallies::new(*question, value_type.clone(), is_whole, rows, workspace);
                Repeating::around(tallies)
            }
            Method::Percentile(percentile) => {
                let frames = if self.operands.len() > 1 {
                    Frames::Weighted
                } else if self.frame.is_whole_partition() {
                    Frames::WholePartitions
                } else {
                    Frames::Moving
                };
                percentiles(*percentile, frames, &self.returns, rows, workspace)
            }
        }
    }
}

/// DataFusion's expressions may give a type that differs from the declared one, as in a field's name.
pub fn with_type(array: ArrayRef, declared: &DataType) -> Result<ArrayRef> {
    if array.data_type() == declared {
        return Ok(array);
    }
    Ok(cast(&array, declared)?)
}

/// The frame from which `call` picks one value, and which one, if it is such a function. `lag` picks
/// from the end of the rows before the current one, and `lead` from the start of those after it.
fn as_pick(call: &AggregateCall, frame: WindowFrame) -> Result<Option<(WindowFrame, Pick)>> {
    let rows = |start, end| WindowFrame {
        units: Units::Rows,
        start,
        end,
    };
    let at = |offset| Bound::Offset(Offset::Exact(offset));
    let (frame, skipped, is_from_end) = match call.function {
        AggregateFunction::First => (frame, 0, false),
        AggregateFunction::Last => (frame, 0, true),
        AggregateFunction::NthValue => (frame, constant(call, 1)? - 1, false),
        AggregateFunction::Lag | AggregateFunction::Lead => {
            let is_lag = call.function == AggregateFunction::Lag;
            match constant(call, 1)? * if is_lag { -1 } else { 1 } {
                0 => (rows(at(0), at(0)), 0, false),
                ahead @ 1.. => (rows(at(1), Bound::Unbounded), ahead - 1, false),
                back => (rows(Bound::Unbounded, at(-1)), -back - 1, true),
            }
        }
        _ => return Ok(None),
    };
    let data_type = call.operands[0].data_type().to_arrow();
    let default = match call.operands.get(2) {
        Some(default) => with_type(evaluate_constant(default)?.to_array()?, &data_type)?,
        None => new_null_array(&data_type, 1),
    };
    let pick = Pick {
        skipped: skipped as usize,
        is_from_end,
        default,
    };
    Ok(Some((frame, pick)))
}

impl Method {
    fn of_aggregate(call: &AggregateCall, operands: &[Compiled], input: &[Column]) -> Result<Self> {
        let element = || call.operands[0].data_type();
        Ok(match call.function {
            AggregateFunction::Count if call.distinct => Method::Tally(Question::Count, element()),
            AggregateFunction::Count => Method::Count,
            AggregateFunction::CollectList if call.distinct => {
                Method::Tally(Question::Set, element())
            }
            AggregateFunction::CollectList => {
                Method::List(element().list_field(), compile_finish(call)?)
            }
            AggregateFunction::MostFrequent(wanted) => {
                Method::Tally(Question::Commonest(wanted), element())
            }
            AggregateFunction::Quantile(quantile) => Method::Percentile(quantile),
            AggregateFunction::Fold(fold) => {
                let function = fold_function(fold, call.returns.clone());
                let aggregate = AggregateExprBuilder::new(function, operands.to_vec())
                    .schema(schema_of(input))
                    .alias(&*call.name)
                    .build()?;
                Method::Fold(Arc::new(aggregate))
            }
            _ => match monoid_of(call) {
                Some(monoid) => Method::Monoid(monoid),
                None => {
                    return Err(Error::internal(
                        "An aggregate cannot be computed over frames",
                    ));
                }
            },
        })
    }
}
