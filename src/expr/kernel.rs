//! Kernels, which compute a scalar function for a batch of rows, and the ways to write one: as a
//! rule for one row, over whole arrays, or by a function of DataFusion's.

mod blend;
mod results;
mod row;
mod texts;

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanBufferBuilder, Datum, UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{cast, concat, take};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF};
use datafusion::scalar::ScalarValue;

use super::{Call, Failure};
use crate::base::error::Result;
use crate::base::types::Type;
pub use blend::{blend, can_blend};
pub use results::{ArrayValue, RowResult};
pub use row::Row;
pub use texts::{Written, per_text, write_rows, write_rows_except};

/// Computes an array from the operands. The second argument is the number of rows.
pub type Kernel = Arc<dyn Fn(&[Operand], usize) -> Result<ArrayRef> + Send + Sync>;

/// A value for each row or, if `constant`, one value for all of them.
#[derive(Clone)]
pub struct Operand {
    pub array: ArrayRef,
    pub constant: bool,
}

impl Operand {
    pub fn varying(array: ArrayRef) -> Self {
        Self {
            array,
            constant: false,
        }
    }

    /// The index in the array of a row's value.
    #[inline]
    pub fn index(&self, row: usize) -> usize {
        if self.constant { 0 } else { row }
    }

    /// An array with a value for each row, even for a constant.
    pub fn expanded(&self, rows: usize) -> Result<ArrayRef> {
        if self.constant && rows != 1 {
            return Ok(take(&self.array, &UInt32Array::from_value(0, rows), None)?);
        }
        Ok(self.array.clone())
    }

    fn slice(&self, offset: usize, rows: usize) -> Operand {
        if self.constant {
            return self.clone();
        }
        Operand::varying(self.array.slice(offset, rows))
    }

    fn to_columnar(&self) -> Result<ColumnarValue> {
        if self.constant {
            let value = ScalarValue::try_from_array(&self.array, 0)?;
            return Ok(ColumnarValue::Scalar(value));
        }
        Ok(ColumnarValue::Array(self.array.clone()))
    }
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.constant)
    }
}

/// A kernel that applies `rule` to each row in which no operand is NULL.
pub fn per_row<R: RowResult>(
    call: &Call,
    rule: impl Fn(&Row) -> R + Send + Sync + 'static,
) -> Result<Kernel> {
    debug_assert!(
        !R::CAN_FAIL || call.function.failure != Failure::Never,
        "the rule of {:?} returns errors, but its definition does not say that it can fail",
        call.function
    );
    let returns = call.returns.clone();
    per_batch(move |operands, rows| map_rows(operands, rows, &returns, &rule))
}

/// A kernel over whole arrays. It sees the NULLs, even if its function is strict.
pub fn per_batch(
    kernel: impl Fn(&[Operand], usize) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Kernel> {
    Ok(Arc::new(kernel))
}

/// A kernel that calls a function of DataFusion's, which must agree with Spark's on these types.
pub fn from_datafusion(call: &Call, function: Arc<ScalarUDF>) -> Result<Kernel> {
    static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);

    let fields: Vec<_> = call
        .operand_types
        .iter()
        .map(|data_type| Arc::new(data_type.field("")))
        .collect();
    let return_field = function.return_field_from_args(ReturnFieldArgs {
        arg_fields: &fields,
        scalar_arguments: &vec![None; fields.len()],
    })?;
    let returns = call.returns.to_arrow();

    per_batch(move |operands, rows| {
        let args = operands.iter().map(Operand::to_columnar);
        let result = function.invoke_with_args(ScalarFunctionArgs {
            args: args.collect::<Result<_>>()?,
            arg_fields: fields.clone(),
            number_rows: rows,
            return_field: return_field.clone(),
            config_options: OPTIONS.clone(),
        })?;
        Ok(cast(&result.into_array(rows)?, &returns)?)
    })
}

/// A kernel that gives NULL for the rows on which `kernel` fails.
pub(super) fn with_null_on_error(kernel: Kernel, returns: Type) -> Kernel {
    Arc::new(move |operands, rows| bisect_failures(&kernel, operands, rows, &returns))
}

/// Runs `kernel`, and if it fails, runs it on each half, until the failing rows stand alone.
fn bisect_failures(
    kernel: &Kernel,
    operands: &[Operand],
    rows: usize,
    returns: &Type,
) -> Result<ArrayRef> {
    if let Ok(result) = kernel(operands, rows) {
        return Ok(result);
    }
    if rows <= 1 {
        return Ok(new_null_array(&returns.to_arrow(), rows));
    }
    let run_on = |offset: usize, length: usize| {
        let slices: Vec<Operand> = operands
            .iter()
            .map(|operand| operand.slice(offset, length))
            .collect();
        bisect_failures(kernel, &slices, length, returns)
    };
    let middle = rows / 2;
    let first_half = run_on(0, middle)?;
    let second_half = run_on(middle, rows - middle)?;
    Ok(concat(&[&first_half, &second_half])?)
}

/// A nested array without the members that no row holds, such as a slice or a NULL leaves behind.
/// Those must not make a kernel fail.
pub fn compacted(array: &ArrayRef) -> Result<ArrayRef> {
    let rows = (0..array.len() as u32).collect();
    let valid_rows = UInt32Array::new(rows, array.nulls().cloned());
    Ok(take(array, &valid_rows, None)?)
}

/// The rows in which any operand is NULL.
pub fn nulls_of(operands: &[Operand], rows: usize) -> Option<NullBuffer> {
    let mut nulls = None;
    for operand in operands {
        let operand_nulls = operand.array.logical_nulls();
        if !operand.constant {
            nulls = NullBuffer::union(nulls.as_ref(), operand_nulls.as_ref());
        } else if operand_nulls.is_some_and(|nulls| nulls.is_null(0)) {
            nulls = Some(NullBuffer::new_null(rows));
        }
    }
    nulls
}

/// Applies `rule` to each row in which no operand is NULL.
pub fn map_rows<R: RowResult>(
    operands: &[Operand],
    rows: usize,
    returns: &Type,
    rule: impl FnMut(&Row) -> R,
) -> Result<ArrayRef> {
    map_rows_except(nulls_of(operands, rows), operands, rows, returns, rule)
}

/// Applies `rule` to each row that is not NULL in `skipped`, and gives NULL for the others.
pub fn map_rows_except<R: RowResult>(
    skipped: Option<NullBuffer>,
    operands: &[Operand],
    rows: usize,
    returns: &Type,
    mut rule: impl FnMut(&Row) -> R,
) -> Result<ArrayRef> {
    let mut row = Row::new(operands);
    let mut values = Vec::new();
    values.resize_with(rows, R::Value::default);
    let mut null_rows = Vec::new();

    // One loop serves batches with NULLs and without, so that the rule is inlined once.
    let whole_batch = skipped.is_none().then_some((0, rows));
    let valid_ranges = skipped.iter().flat_map(NullBuffer::valid_slices);
    for (start, end) in valid_ranges.chain(whole_batch) {
        for (index, slot) in (start..end).zip(&mut values[start..end]) {
            row.index = index;
            match rule(&row).resolve()? {
                Some(value) => *slot = value,
                None => null_rows.push(index),
            }
        }
    }

    let nulls = NullBuffer::union(skipped.as_ref(), nulls_at(&null_rows, rows).as_ref());
    let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
    Ok(R::Value::collect(values, nulls, returns))
}

/// A buffer for `rows` rows that marks `null_rows`, if there are any.
fn nulls_at(null_rows: &[usize], rows: usize) -> Option<NullBuffer> {
    if null_rows.is_empty() {
        return None;
    }
    let mut valid = BooleanBufferBuilder::new(rows);
    valid.append_n(rows, true);
    for row in null_rows {
        valid.set_bit(*row, false);
    }
    Some(NullBuffer::new(valid.finish()))
}
