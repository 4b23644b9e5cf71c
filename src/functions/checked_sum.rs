//! A sum that notices an overflow, where DataFusion's always wraps around.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, FieldRef, Int64Type};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

use super::arithmetic::overflow;
use super::cast::in_range;
use super::decimal::fit;
use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::Overflow;
use crate::expr::kernel::{ArrayValue, Operand, Row};

/// Stands for a total that has outgrown 128 bits, where that is no error. No decimal has this value.
const LOST_TOTAL: i128 = i128::MAX;

/// The aggregate for a sum that is a BIGINT, a decimal or an interval. The operand must have the
/// scale or unit of the result.
pub fn checked_sum(returns: Type, on_overflow: Overflow) -> Arc<AggregateUDF> {
    let signature = Signature::any(1, Volatility::Immutable);
    Arc::new(
        CheckedSum {
            returns,
            on_overflow,
            signature,
        }
        .into(),
    )
}

/// The sum of each list.
pub fn sum_lists(lists: &ArrayRef, returns: &Type) -> Result<ArrayRef> {
    let mut sums = Sums::new(returns, Overflow::Checked);
    sums.resize(lists.len());
    for (row, list) in lists.as_list::<i32>().iter().enumerate() {
        if let Some(values) = list {
            sums.add(&values, lists.len(), |_| row)?;
        }
    }
    Ok(GroupsAccumulator::evaluate(&mut sums, EmitTo::All)?)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum {
    returns: Type,
    on_overflow: Overflow,
    signature: Signature,
}

impl CheckedSum {
    fn sums(&self) -> Box<Sums> {
        Box::new(Sums::new(&self.returns, self.on_overflow))
    }
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        "checked_sum"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(self.returns.to_arrow())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> EngineResult<Vec<FieldRef>> {
        Ok(vec![Arc::new(self.returns.field(args.name))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> EngineResult<Box<dyn Accumulator>> {
        Ok(self.sums())
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs,
    ) -> EngineResult<Box<dyn GroupsAccumulator>> {
        Ok(self.sums())
    }
}

/// A total for each group, kept in 128 bits and checked against the type when it is read.
#[derive(Debug)]
struct Sums {
    returns: Type,
    on_overflow: Overflow,
    totals: Vec<i128>,
    /// Whether each group has had a value that is not NULL.
    has_value: Vec<bool>,
}

impl Sums {
    fn new(returns: &Type, on_overflow: Overflow) -> Self {
        Self {
            returns: returns.clone(),
            on_overflow,
            totals: Vec::new(),
            has_value: Vec::new(),
        }
    }

    fn resize(&mut self, groups: usize) {
        self.totals.resize(groups, 0);
        self.has_value.resize(groups, false);
    }

    /// Adds each value to the total of its row's group. There are `groups` groups in all.
    fn add(
        &mut self,
        values: &ArrayRef,
        groups: usize,
        group_of: impl Fn(usize) -> usize,
    ) -> EngineResult<()> {
        self.resize(groups);
        let totals = &mut self.totals[..];
        let has_value = &mut self.has_value[..];
        if self.on_overflow == Overflow::Legacy {
            for_each_number(values, |row, value| {
                let group = group_of(row);
                totals[group] = add_unless_lost(totals[group], value);
                has_value[group] = true;
            });
            return Ok(());
        }

        let mut overflowed = false;
        for_each_number(values, |row, value| {
            let group = group_of(row);
            let (total, wrapped) = totals[group].overflowing_add(value);
            totals[group] = total;
            has_value[group] = true;
            overflowed |= wrapped;
        });
        if overflowed {
            return Err(overflow("sum", &self.returns).into());
        }
        Ok(())
    }

    /// The array of these totals, or an error if one does not fit the result type.
    fn to_array(&self, totals: Vec<i128>, has_value: Vec<bool>) -> EngineResult<ArrayRef> {
        let nulls = Some(NullBuffer::from(has_value));
        let array = checked_totals(totals, nulls, &self.returns, self.on_overflow);
        Ok(array?)
    }

    /// The array of totals that are yet to be merged. A decimal that does not fit must not become
    /// NULL yet, since the merge would skip it.
    fn to_state(&self, totals: Vec<i128>, has_value: Vec<bool>) -> EngineResult<ArrayRef> {
        if self.on_overflow == Overflow::Legacy && matches!(self.returns, Type::Decimal(..)) {
            let nulls = Some(NullBuffer::from(has_value));
            return Ok(ArrayValue::collect(totals, nulls, &self.returns));
        }
        self.to_array(totals, has_value)
    }
}

#[inline]
pub fn add_unless_lost(a: i128, b: i128) -> i128 {
    if a == LOST_TOTAL || b == LOST_TOTAL {
        return LOST_TOTAL;
    }
    a.checked_add(b).unwrap_or(LOST_TOTAL)
}

/// The array of these totals, or an error if one does not fit the result type. Outside ANSI mode,
/// such a decimal is NULL, and a BIGINT wraps around.
pub fn checked_totals(
    totals: Vec<i128>,
    nulls: Option<NullBuffer>,
    returns: &Type,
    on_overflow: Overflow,
) -> Result<ArrayRef> {
    let is_legacy = on_overflow == Overflow::Legacy;
    if let Type::Decimal(precision, _) = *returns {
        let fits = |total: &i128| fit(*total, precision).is_some();
        if totals.iter().all(fits) {
            return Ok(ArrayValue::collect(totals, nulls, returns));
        }
        if !is_legacy {
            return Err(overflow("sum", returns));
        }
        let fitting: NullBuffer = totals.iter().map(fits).collect();
        let nulls = NullBuffer::union(nulls.as_ref(), Some(&fitting));
        return Ok(ArrayValue::collect(totals, nulls, returns));
    }
    let narrowed: Option<Vec<i64>> = if is_legacy {
        Some(totals.iter().map(|total| *total as i64).collect())
    } else {
        let narrowed = totals.iter().map(|total| in_range(*total, returns));
        narrowed.collect()
    };
    let narrowed = narrowed.ok_or_else(|| overflow("sum", returns))?;
    Ok(ArrayValue::collect(narrowed, nulls, returns))
}

#[inline]
fn for_each_number(values: &ArrayRef, visit: impl FnMut(usize, i128)) {
    if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
        for_each_value(decimals, visit);
    } else if let Some(integers) = values.as_primitive_opt::<Int64Type>() {
        for_each_value(integers, visit);
    } else {
        for_each_value_of_any_type(values, visit);
    }
}

/// Calls `visit` with the row and the value of each slot that is not NULL.
#[inline]
fn for_each_value<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &PrimitiveArray<T>,
    mut visit: impl FnMut(usize, i128),
) {
    if let Some(nulls) = array.nulls() {
        for row in nulls.valid_indices() {
            visit(row, array.value(row).into());
        }
    } else {
        for (row, value) in array.values().iter().enumerate() {
            visit(row, (*value).into());
        }
    }
}

/// As [`for_each_value`], but slower, for intervals and narrower integers.
fn for_each_value_of_any_type(values: &ArrayRef, mut visit: impl FnMut(usize, i128)) {
    let operands = [Operand::varying(values.clone())];
    let mut row = Row::new(&operands);
    let nulls = values.nulls();
    for index in 0..values.len() {
        if nulls.is_none_or(|nulls| nulls.is_valid(index)) {
            row.index = index;
            visit(index, row.decimal(0));
        }
    }
}

/// The values, with NULL in the rows that do not pass the filter.
fn filtered(values: &ArrayRef, filter: Option<&BooleanArray>) -> EngineResult<ArrayRef> {
    let Some(filter) = filter else {
        return Ok(values.clone());
    };
    let rejected: BooleanArray = filter.iter().map(|passes| passes != Some(true)).collect();
    Ok(nullif(values, &rejected)?)
}

impl GroupsAccumulator for Sums {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> EngineResult<()> {
        let values = filtered(&values[0], filter)?;
        self.add(&values, total_groups, |row| groups[row])
    }

    fn merge_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        total_groups: usize,
    ) -> EngineResult<()> {
        self.add(&values[0], total_groups, |row| groups[row])
    }

    fn evaluate(&mut self, emit: EmitTo) -> EngineResult<ArrayRef> {
        let totals = emit.take_needed(&mut self.totals);
        let has_value = emit.take_needed(&mut self.has_value);
        self.to_array(totals, has_value)
    }

    fn state(&mut self, emit: EmitTo) -> EngineResult<Vec<ArrayRef>> {
        let totals = emit.take_needed(&mut self.totals);
        let has_value = emit.take_needed(&mut self.has_value);
        Ok(vec![self.to_state(totals, has_value)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> EngineResult<Vec<ArrayRef>> {
        let mut sums = Sums::new(&self.returns, self.on_overflow);
        sums.add(&filtered(&values[0], filter)?, values[0].len(), |row| row)?;
        GroupsAccumulator::state(&mut sums, EmitTo::All)
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<i128>() + self.has_value.capacity()
    }
}

impl Accumulator for Sums {
    fn update_batch(&mut self, values: &[ArrayRef]) -> EngineResult<()> {
        self.add(&values[0], 1, |_| 0)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> EngineResult<()> {
        self.add(&states[0], 1, |_| 0)
    }

    fn evaluate(&mut self) -> EngineResult<ScalarValue> {
        self.resize(1);
        let total = self.to_array(self.totals.clone(), self.has_value.clone())?;
        ScalarValue::try_from_array(&total, 0)
    }

    fn state(&mut self) -> EngineResult<Vec<ScalarValue>> {
        self.resize(1);
        let total = self.to_state(self.totals.clone(), self.has_value.clone())?;
        Ok(vec![ScalarValue::try_from_array(&total, 0)?])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}
