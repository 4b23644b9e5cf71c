//! Kernels whose rules write a string. One buffer serves all rows, so no row allocates.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewBuilder};
use datafusion::arrow::buffer::NullBuffer;

use super::{Kernel, Operand, Row, nulls_of, per_batch};
use crate::base::error::Result;
use crate::expr::{Call, Failure};

/// What a rule that writes a string returns: nothing, perhaps `None` for NULL, perhaps an error.
pub trait Written {
    const CAN_FAIL: bool;
    fn is_value(&self) -> Result<bool>;
}

impl Written for () {
    const CAN_FAIL: bool = false;

    #[inline]
    fn is_value(&self) -> Result<bool> {
        Ok(true)
    }
}

impl Written for Option<()> {
    const CAN_FAIL: bool = false;

    #[inline]
    fn is_value(&self) -> Result<bool> {
        Ok(self.is_some())
    }
}

impl<W: Written> Written for Result<W> {
    const CAN_FAIL: bool = true;

    #[inline]
    fn is_value(&self) -> Result<bool> {
        self.as_ref().map_err(Clone::clone)?.is_value()
    }
}

/// A kernel that has `rule` write the result of each row in which no operand is NULL. The buffer
/// that it gets is empty.
pub fn per_text<W: Written>(
    call: &Call,
    rule: impl Fn(&Row, &mut String) -> W + Send + Sync + 'static,
) -> Result<Kernel> {
    debug_assert!(
        !W::CAN_FAIL || call.function.failure != Failure::Never,
        "the rule of {:?} returns errors, but its definition does not say that it can fail",
        call.function
    );
    per_batch(move |operands, rows| write_rows(operands, rows, &rule))
}

/// Has `rule` write the result of each row in which no operand is NULL.
pub fn write_rows<W: Written>(
    operands: &[Operand],
    rows: usize,
    rule: impl FnMut(&Row, &mut String) -> W,
) -> Result<ArrayRef> {
    write_rows_except(nulls_of(operands, rows), operands, rows, rule)
}

/// Has `rule` write the result of each row that is not NULL in `skipped`.
pub fn write_rows_except<W: Written>(
    skipped: Option<NullBuffer>,
    operands: &[Operand],
    rows: usize,
    mut rule: impl FnMut(&Row, &mut String) -> W,
) -> Result<ArrayRef> {
    let mut row = Row::new(operands);
    let mut results = StringViewBuilder::with_capacity(rows);
    let mut text = String::new();
    for index in 0..rows {
        row.index = index;
        text.clear();
        let is_skipped = skipped.as_ref().is_some_and(|nulls| nulls.is_null(index));
        if !is_skipped && rule(&row, &mut text).is_value()? {
            results.append_value(&text);
        } else {
            results.append_null();
        }
    }
    Ok(Arc::new(results.finish()))
}
