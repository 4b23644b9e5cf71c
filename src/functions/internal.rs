//! Functions that no statement names, and that the binder or the engine adds to a plan.

use datafusion::scalar::ScalarValue;

use super::{collation, differences, lengths, partial_sums};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::base::types::time::MICROS_PER_DAY;
use crate::expr::kernel::{per_batch, per_row};
use crate::expr::{Call, Constant, Expr, Function, Notation, compile, ordering};

pub static FUNCTIONS: &[&Function] = &[
    &AT_MOST_ONE,
    &FRAME_POSITION,
    &TYPE_NAME,
    &collation::KEY,
    &collation::UNCOLLATED,
    &differences::POSITION,
    &differences::CEILING,
    &differences::FLOOR,
    &lengths::PAD,
    &partial_sums::REPEATED,
    &compile::NORMALIZE,
    &ordering::SORTABLE,
    &ordering::KEYED,
    &ordering::CARRIED,
];

/// A condition that holds if a scalar subquery's count of `rows` is at most 1, and fails otherwise.
pub fn at_most_one(rows: Expr) -> Expr {
    AT_MOST_ONE.call(vec![rows], Type::Boolean)
}

static AT_MOST_ONE: Function = Function::new("at_most_one").can_fail().kernel(|call| {
    per_row(call, |row| {
        if row.int(0) > 1 {
            bail!(
                "SCALAR_SUBQUERY_TOO_MANY_ROWS",
                "A subquery that is used as a value gave more than one row."
            );
        }
        Result::Ok(true)
    })
});

/// The sort key of a RANGE frame, as a number that the frame's offsets can be added to without
/// overflow. A date counts microseconds, as a timestamp does.
pub fn frame_position(key: Expr) -> Expr {
    match key.data_type() {
        Type::Float | Type::Double | Type::Decimal(..) => key,
        _ => FRAME_POSITION.call(vec![key], FRAME_POSITION_TYPE),
    }
}

/// It holds any integer, and any date, timestamp or interval in its smallest unit.
const FRAME_POSITION_TYPE: Type = Type::Decimal(22, 0);

static FRAME_POSITION: Function = Function::new("frame_position")
    .notation(Notation::Hidden)
    .kernel(|call| {
        let unit = match call.operand_types[0] {
            Type::Date => i128::from(MICROS_PER_DAY),
            _ => 1,
        };
        per_row(call, move |row| row.decimal(0) * unit)
    });

/// `typeof(operand)` as a call, where a literal would leave no trace of the operand in the plan.
pub fn type_name(operand: Expr) -> Expr {
    let name = Constant::Text(operand.data_type().to_string());
    let operands = vec![operand];
    let call = Call::new(&TYPE_NAME, &operands, Type::String);
    call.with_constant(name).into_expr(operands)
}

pub static TYPE_NAME: Function = Function::new("type_name")
    .printed_as("typeof")
    .handles_nulls()
    .kernel(|call| {
        let name = ScalarValue::Utf8View(call.text().map(str::to_owned));
        per_batch(move |_, rows| Ok(name.to_array_of_size(rows)?))
    });
