//! Computes the keys, the operands and the filters of an aggregate, each once.
//!
//! In `sum(p * d), sum(p * d * t), count(p * d)`, the product `p * d` becomes a further column of
//! the batch, which all three calls read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use indexmap::IndexSet;
use itertools::Itertools;

use super::accumulators::read_operands;
use super::calls::SharedCall;
use super::layout::with_type;
use crate::base::error::Result;
use crate::engine::columns::evaluate;
use crate::expr::compile::{Compiled, batch_of, compile, normalized};
use crate::expr::{Column, Expr};

/// A batch as the accumulators take it.
pub struct Rows {
    pub count: usize,
    pub keys: Vec<ArrayRef>,
    pub calls: Vec<CallRows>,
}

pub struct CallRows {
    pub operands: Vec<ArrayRef>,
    /// The rows that pass the call's filter, unless all do.
    pub passing: Option<BooleanBuffer>,
}

/// All that an aggregate computes from a row. A `usize` here is the position of a step.
pub struct Inputs {
    steps: Vec<Step>,
    keys: Vec<usize>,
    /// The operands and the filter of each call.
    calls: Vec<(Vec<usize>, Option<usize>)>,
}

struct Step {
    compiled: Compiled,
    data_type: DataType,
    /// If later steps read the value, the field under which it is added to the batch.
    field: Option<FieldRef>,
}

impl Inputs {
    pub fn new(keys: &[Expr], shared: &[SharedCall], input: &[Column]) -> Result<Inputs> {
        // Copies of a volatile expression differ, so each is told apart by a number.
        let mut wanted: IndexSet<(Expr, usize)> = IndexSet::new();
        let mut want = |expr: Expr| {
            let copy = if expr.is_volatile() { wanted.len() } else { 0 };
            wanted.insert_full((expr, copy)).0
        };
        let keys = keys.iter().map(normalized);
        let keys = keys.map(&mut want).collect_vec();
        let mut calls = Vec::new();
        for SharedCall { call, .. } in shared {
            let operands = read_operands(call).into_iter().map(&mut want).collect_vec();
            calls.push((operands, call.filter.clone().map(&mut want)));
        }

        // A part is smaller than its whole, and so is computed before it.
        let exprs = wanted.into_iter().map(|(expr, _)| expr).enumerate();
        let exprs = exprs.sorted_by_cached_key(|(_, expr)| expr.size());
        let (numbers, exprs): (Vec<usize>, Vec<Expr>) = exprs.unzip();
        let mut positions = vec![0; numbers.len()];
        for (position, number) in numbers.into_iter().enumerate() {
            positions[number] = position;
        }
        let locate = |numbers: Vec<usize>| numbers.iter().map(|at| positions[*at]).collect_vec();
        let locate_call = |(operands, filter): (Vec<usize>, Option<usize>)| {
            (locate(operands), filter.map(|number| positions[number]))
        };
        Ok(Inputs {
            steps: compile_steps(&exprs, input)?,
            keys: locate(keys),
            calls: calls.into_iter().map(locate_call).collect(),
        })
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<Rows> {
        let count = batch.num_rows();
        let mut batch = batch.clone();
        let mut values = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let value = with_type(evaluate(&step.compiled, &batch)?, &step.data_type)?;
            if let Some(field) = &step.field {
                let mut fields = batch.schema().fields().to_vec();
                fields.push(field.clone());
                let mut columns = batch.columns().to_vec();
                columns.push(value.clone());
                batch = batch_of(Arc::new(Schema::new(fields)), columns, count)?;
            }
            values.push(value);
        }

        let pick = |steps: &[usize]| steps.iter().map(|at| values[*at].clone()).collect_vec();
        let call_rows = |(operands, filter): &(Vec<usize>, Option<usize>)| CallRows {
            operands: pick(operands),
            passing: filter.and_then(|at| passing_rows(&values[at])),
        };
        Ok(Rows {
            count,
            keys: pick(&self.keys),
            calls: self.calls.iter().map(call_rows).collect(),
        })
    }
}

/// Each of `exprs` is computed for every row, so a larger one can read it even where it would have
/// guarded its own copy.
fn compile_steps(exprs: &[Expr], input: &[Column]) -> Result<Vec<Step>> {
    let is_shareable = |expr: &&Expr| expr.size() > 1 && !expr.is_volatile();
    let shareable: HashSet<&Expr> = exprs.iter().filter(is_shareable).collect();
    let mut parts: HashSet<Expr> = HashSet::new();
    for child in exprs.iter().flat_map(Expr::children) {
        child.for_each_node(&mut |node| {
            if shareable.contains(node) {
                parts.insert(node.clone());
            }
        });
    }

    let mut columns = input.to_vec();
    let mut holders: HashMap<&Expr, Column> = HashMap::new();
    let mut steps = Vec::new();
    for expr in exprs {
        let mut shortened = expr.clone();
        if !holders.is_empty() {
            shortened.replace(&mut |node| holders.get(node).map(Column::expr));
        }
        let compiled = compile(&shortened, &columns)?;
        let data_type = expr.data_type().to_arrow();
        let mut field = None;
        if parts.contains(expr) {
            let holder = Column::new("part", expr.data_type());
            field = Some(Arc::new(holder.data_type.field(holder.field_name())));
            holders.insert(expr, holder.clone());
            columns.push(holder);
        }
        steps.push(Step {
            compiled,
            data_type,
            field,
        });
    }
    Ok(steps)
}

fn passing_rows(conditions: &ArrayRef) -> Option<BooleanBuffer> {
    let conditions = conditions.as_boolean();
    let passing = match conditions.nulls() {
        Some(nulls) => conditions.values() & nulls.inner(),
        None => conditions.values().clone(),
    };
    (passing.count_set_bits() < passing.len()).then_some(passing)
}
