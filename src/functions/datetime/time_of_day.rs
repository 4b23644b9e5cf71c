//! The operands of the type TIME.

use crate::base::error::Result;
use crate::base::types::Type;
use crate::functions::Invocation;

/// Leaves a TIME of any precision as it is, and converts any other operand to one.
fn time_at(call: Invocation, position: usize) -> Result<Invocation> {
    if call.type_of(position).is_time() {
        return Ok(call);
    }
    call.convert(position, &Type::TIME)
}

/// Requires a TIME where Spark converts nothing else to one.
pub fn time_or_null_at(call: Invocation, position: usize) -> Result<Invocation> {
    if !matches!(call.type_of(position), Type::Time(_) | Type::Null) {
        return Err(call.wrong_type(position, "TIME"));
    }
    time_at(call, position)
}
