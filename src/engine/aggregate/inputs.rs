//! Computes the keys, the operands and the filters of an aggregate, each once.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::DataType;
use indexmap::IndexSet;
use itertools::Itertools;

use super::accumulators::read_operands;
use super::calls::SharedCall;
use super::layout::with_type;
use crate::base::error::Result;
use crate::expr::compile::normalized;
use crate::expr::shared::CompiledList;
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

/// All that an aggregate computes from a row. A `usize` here is the position of a value.
pub struct Inputs {
    values: CompiledList,
    data_types: Vec<DataType>,
    keys: Vec<usize>,
    /// The operands and the filter of each call.
    calls: Vec<(Vec<usize>, Option<usize>)>,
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

        let exprs = wanted.into_iter().map(|(expr, _)| expr).collect_vec();
        Ok(Inputs {
            values: CompiledList::new(&exprs, input)?,
            data_types: exprs
                .iter()
                .map(|expr| expr.data_type().to_arrow())
                .collect(),
            keys,
            calls,
        })
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<Rows> {
        let count = batch.num_rows();
        let values = self
            .values
            .evaluate(batch)?
            .into_iter()
            .zip(&self.data_types);
        let values = values.map(|(value, data_type)| with_type(value, data_type));
        let values: Vec<ArrayRef> = values.try_collect()?;

        let pick = |wanted: &[usize]| wanted.iter().map(|at| values[*at].clone()).collect_vec();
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

fn passing_rows(conditions: &ArrayRef) -> Option<BooleanBuffer> {
    let conditions = conditions.as_boolean();
    let passing = match conditions.nulls() {
        Some(nulls) => conditions.values() & nulls.inner(),
        None => conditions.values().clone(),
    };
    (passing.count_set_bits() < passing.len()).then_some(passing)
}
