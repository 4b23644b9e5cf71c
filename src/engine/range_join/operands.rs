//! The values that the branches of a join read of each side.
//!
//! They are computed for every row, ahead of the conditions that may guard them. So a row on which
//! one fails must not fail the query. It is set aside and paired with all rows of the other side,
//! and the conditions, checked in their order, then say whether the error is real.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::DataType;
use indexmap::IndexSet;
use itertools::Itertools;

use crate::base::error::Result;
use crate::engine::columns::evaluate;
use crate::expr::compile::{Compiled, compile_key};
use crate::expr::{Column, Expr};
use crate::plan::Side;
use crate::plan::lookup::{Bound, Branch};

/// A batch that fails is halved until the rows at fault are found. After this many, it is cheaper
/// to set whole stretches aside. The number is arbitrary.
const MAX_ISOLATED_FAILURES: usize = 4096;

/// The distinct expressions of one side. Each is known by its position here, its *slot*.
pub struct Operands(Vec<(Compiled, DataType)>);

/// The operands' values for some rows.
pub struct Values {
    arrays: Vec<ArrayRef>,
    /// The rows on which no operand has failed.
    pub sound: BooleanBuffer,
}

/// What one branch reads of one side.
#[derive(Default)]
pub struct Slots {
    pub keys: Vec<usize>,
    /// An operand for each of the branch's `sorted` bounds.
    pub sorted: Vec<usize>,
    pub pruning: Option<usize>,
    filters: Vec<usize>,
    /// The operands that match nothing where they are NULL.
    required: Vec<usize>,
}

impl Slots {
    /// Adds the expressions that `branch` reads of `side` to `exprs`.
    pub fn new(branch: &Branch, side: Side, exprs: &mut IndexSet<Expr>) -> Slots {
        let mut slot_of = |expr: &Expr| exprs.insert_full(expr.clone()).0;
        let operand = |bound: &Bound| match side {
            Side::Left => bound.build.clone(),
            Side::Right => bound.probe.clone(),
        };

        let mut slots = Slots::default();
        for key in &branch.keys {
            let slot = slot_of(key.side(side));
            slots.keys.push(slot);
            slots.required.extend((!key.null_safe).then_some(slot));
        }
        for bound in &branch.sorted {
            slots.sorted.push(slot_of(&operand(bound)));
        }
        slots.pruning = branch.pruning.as_ref().map(|it| slot_of(&operand(it)));
        slots.filters = branch.filters[side.index()].iter().map(slot_of).collect();
        slots.required.extend(&slots.sorted);
        slots.required.extend(slots.pruning);
        slots
    }

    pub fn has_filters(&self) -> bool {
        !self.filters.is_empty()
    }
}

impl Operands {
    pub fn new(exprs: &IndexSet<Expr>, columns: &[Column]) -> Result<Operands> {
        let compile = |expr: &Expr| Ok((compile_key(expr, columns)?, expr.data_type().to_arrow()));
        Ok(Operands(exprs.iter().map(compile).collect::<Result<_>>()?))
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<Values> {
        let rows = batch.num_rows();
        let mut failed = Vec::new();
        let mut arrays = Vec::new();
        for (operand, data_type) in &self.0 {
            let mut pieces = Vec::new();
            let mut pending = vec![(0, rows)];
            while let Some((start, length)) = pending.pop() {
                match evaluate(operand, &batch.slice(start, length)) {
                    Ok(piece) => pieces.push(piece),
                    Err(_) if length > 1 && failed.len() < MAX_ISOLATED_FAILURES => {
                        let half = length / 2;
                        pending.extend([(start + half, length - half), (start, half)]);
                    }
                    Err(_) => {
                        failed.extend(start..start + length);
                        pieces.push(new_null_array(data_type, length));
                    }
                }
            }
            arrays.push(concat(&pieces.iter().map(AsRef::as_ref).collect_vec())?);
        }

        let sound = if failed.is_empty() {
            BooleanBuffer::new_set(rows)
        } else {
            let mut is_sound = vec![true; rows];
            failed.into_iter().for_each(|row| is_sound[row] = false);
            is_sound.into()
        };
        Ok(Values { arrays, sound })
    }
}

impl Values {
    pub fn get(&self, slot: usize) -> &ArrayRef {
        &self.arrays[slot]
    }

    pub fn has_failures(&self) -> bool {
        self.sound.count_set_bits() < self.sound.len()
    }

    /// The rows that may find a partner through the branch with these `slots`.
    pub fn eligible(&self, slots: &Slots) -> BooleanBuffer {
        let mut eligible = self.sound.clone();
        for slot in slots.required.iter().chain(&slots.filters) {
            if let Some(nulls) = self.arrays[*slot].logical_nulls() {
                eligible = &eligible & nulls.inner();
            }
        }
        for slot in &slots.filters {
            if let Some(passes) = self.arrays[*slot].as_boolean_opt() {
                eligible = &eligible & passes.values();
            }
        }
        eligible
    }
}
