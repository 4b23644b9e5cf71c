//! What a join reads and outputs, in terms of its build side and its probe side.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result as EngineResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::metrics::Time;
use futures::{StreamExt, TryStreamExt, future};
use itertools::Itertools;

use crate::base::error::{Error, Result};
use crate::engine::columns::evaluate;
use crate::engine::custom::BatchStream;
use crate::engine::stages::network_schema;
use crate::expr::compile::{Compiled, batch_of, compile, compile_filter, normalized, schema_of};
use crate::expr::{Column, Expr};
use crate::plan::physical::{PhysicalJoin, with_columns_of};
use crate::plan::{JoinKind, Side};

pub struct Shape {
    pub(super) build: Input,
    pub(super) probe: Input,
    /// The numbers of the keys in which a NULL matches nothing.
    strict_keys: Vec<usize>,
    /// The condition that a pair with equal keys must meet, with the columns that it reads.
    pub(super) residual: Option<(Compiled, Projection)>,
    pub(super) output: Projection,
    /// Whether each matching pair is a row of the output.
    pub(super) outputs_pairs: bool,
    pub(super) build_rows: Kept,
    pub(super) probe_rows: Kept,
}

/// The rows of one side that are output once and without a partner.
#[derive(Clone, Copy, PartialEq)]
pub enum Kept {
    None,
    Matched,
    Unmatched,
    All,
}

/// How the batches of one side are *prepared*. A prepared batch has the columns that are read after
/// a match, and then the keys that are not among those.
#[derive(Clone)]
pub struct Input {
    exprs: Arc<[Compiled]>,
    pub schema: SchemaRef,
    /// How many columns are read after a match.
    pub carried: usize,
    pub key_positions: Vec<usize>,
}

/// Columns that are put together from both sides.
pub struct Projection {
    pub schema: SchemaRef,
    pub sources: Vec<Source>,
}

/// Where a column comes from. A position is one in a prepared batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Build(usize),
    Probe(usize),
    /// Whether the row has a match.
    Mark,
}

impl Shape {
    /// `inputs` has the columns of the left and the right side.
    pub fn new(
        join: &PhysicalJoin,
        build_side: Side,
        inputs: [&[Column]; 2],
        output: &[Column],
    ) -> Result<Shape> {
        let kind = &join.logical.kind;
        let read = with_columns_of(output, &join.residual);
        let mut carried = inputs.map(|columns| {
            let carried = columns.iter().filter(|column| read.contains(column));
            carried.cloned().collect_vec()
        });
        let copied_key = |column: &Column| copied_key(join, build_side, column);
        carried[build_side.index()].retain(|column| copied_key(column).is_none());
        let input_of = |side: Side| {
            let keys = join.keys.iter().map(|key| key.side(side));
            Input::new(inputs[side.index()], &carried[side.index()], keys)
        };
        let build = input_of(build_side)?;
        let probe = input_of(build_side.other())?;
        let source_of = |column: &Column| {
            if let Some(number) = copied_key(column) {
                return Ok(Source::Probe(probe.key_positions[number]));
            }
            for side in Side::BOTH {
                match carried[side.index()].iter().position(|own| own == column) {
                    Some(position) if side == build_side => return Ok(Source::Build(position)),
                    Some(position) => return Ok(Source::Probe(position)),
                    None => {}
                }
            }
            match kind {
                JoinKind::Mark(mark) if mark == column => Ok(Source::Mark),
                _ => Err(Error::internal(format_args!("A join lacks {column}"))),
            }
        };
        let projection_of = |columns: &[Column]| -> Result<Projection> {
            Ok(Projection {
                schema: schema_of(columns),
                sources: columns.iter().map(source_of).try_collect()?,
            })
        };

        let mut residual = None;
        if !join.residual.is_empty() {
            let columns = with_columns_of(&[], &join.residual);
            let condition = compile_filter(&join.residual, &columns)?;
            residual = Some((condition, projection_of(&columns)?));
        }
        let output = projection_of(output)?;
        Ok(Shape {
            build,
            probe,
            strict_keys: join.keys.iter().positions(|key| !key.null_safe).collect(),
            residual,
            output,
            outputs_pairs: kind.outputs_right(),
            build_rows: Kept::of(kind, build_side),
            probe_rows: Kept::of(kind, build_side.other()),
        })
    }

    /// Whether nothing matters of the build side but which keys it has.
    pub(super) fn needs_only_keys(&self) -> bool {
        !self.outputs_pairs && self.residual.is_none() && self.build_rows == Kept::None
    }

    /// Which rows can match, if a NULL among their `keys` rules some out.
    pub(super) fn matchable(&self, keys: &[ArrayRef]) -> Option<NullBuffer> {
        let mut matchable = None;
        for number in &self.strict_keys {
            let nulls = keys[*number].logical_nulls();
            matchable = NullBuffer::union(matchable.as_ref(), nulls.as_ref());
        }
        matchable.filter(|matchable| matchable.null_count() > 0)
    }
}

/// The number of the key that `column` is on the build side, if every output row has the very same
/// value in the probe side's key. It is read from there, which saves holding and fetching it.
fn copied_key(join: &PhysicalJoin, build_side: Side, column: &Column) -> Option<usize> {
    // Equal floats may differ in their bits, and equal structs in the names of their fields.
    let data_type = &column.data_type;
    if join.logical.kind != JoinKind::Inner || data_type.is_floating() || data_type.is_nested() {
        return None;
    }
    join.keys.iter().position(|key| {
        let probe_type = key.side(build_side.other()).data_type();
        *key.side(build_side) == column.expr() && probe_type == *data_type
    })
}

impl Kept {
    fn of(kind: &JoinKind, side: Side) -> Kept {
        match kind {
            JoinKind::Semi if side == Side::Left => Kept::Matched,
            JoinKind::Mark(_) if side == Side::Left => Kept::All,
            _ if kind.keeps_unmatched(side) => Kept::Unmatched,
            _ => Kept::None,
        }
    }

    pub fn includes(self, is_matched: bool) -> bool {
        match self {
            Kept::None => false,
            Kept::Matched => is_matched,
            Kept::Unmatched => !is_matched,
            Kept::All => true,
        }
    }
}

impl Input {
    fn new<'a>(
        columns: &[Column],
        carried: &[Column],
        keys: impl Iterator<Item = &'a Expr>,
    ) -> Result<Input> {
        let mut exprs = carried.iter().map(Column::expr).collect_vec();
        let mut key_positions = Vec::new();
        for key in keys.map(normalized) {
            let position = exprs[..carried.len()].iter().position(|expr| *expr == key);
            key_positions.push(position.unwrap_or(exprs.len()));
            if position.is_none() {
                exprs.push(key);
            }
        }

        let input_schema = schema_of(columns);
        let mut compiled = Vec::new();
        let mut types = Vec::new();
        for expr in &exprs {
            let expr = compile(expr, columns)?;
            types.push(expr.data_type(&input_schema)?);
            compiled.push(expr);
        }
        Ok(Input {
            exprs: compiled.into(),
            schema: network_schema(types),
            carried: carried.len(),
            key_positions,
        })
    }

    /// The prepared batches of `rows`. None is empty.
    pub fn prepare(&self, rows: SendableRecordBatchStream, time: &Time) -> BatchStream {
        let input = self.clone();
        let time = time.clone();
        let prepare = move |batch: EngineResult<RecordBatch>| -> EngineResult<RecordBatch> {
            let batch = batch?;
            let _timer = time.timer();
            let arrays = input.exprs.iter().map(|expr| evaluate(expr, &batch));
            let arrays = arrays.collect::<Result<_>>()?;
            Ok(batch_of(input.schema.clone(), arrays, batch.num_rows())?)
        };
        let rows = rows.try_filter(|batch| future::ready(batch.num_rows() > 0));
        rows.map(prepare).boxed()
    }

    pub fn keys(&self, prepared: &RecordBatch) -> Vec<ArrayRef> {
        let positions = self.key_positions.iter();
        positions.map(|at| prepared.column(*at).clone()).collect()
    }

    pub fn key_types(&self) -> Vec<DataType> {
        let fields = self.key_positions.iter().map(|at| self.schema.field(*at));
        fields.map(|field| field.data_type().clone()).collect()
    }
}
