//! What the estimator asks of a call over a nested value.

use super::structs::FIELD;
use crate::base::types::Type;
use crate::expr::Expr;

/// The identities of the functions that give the size of their operand.
const SIZES: [&str; 2] = ["size", "array_size"];
/// Those of the functions that look for an element in their first operand. A map's lookup is one.
const SEARCHES: [&str; 4] = [
    "array_contains",
    "array_position",
    "arrays_overlap",
    "exists",
];

impl Expr {
    /// The struct and the position of the field, if this reads one.
    pub fn as_struct_field(&self) -> Option<(&Expr, usize)> {
        let Expr::Call(call, operands) = self else {
            return None;
        };
        if *call.function != FIELD || !matches!(operands[0].data_type(), Type::Struct(_)) {
            return None;
        }
        Some((&operands[0], call.integer().ok()? as usize))
    }

    /// The array whose size this is.
    pub fn measured_array(&self) -> Option<&Expr> {
        self.first_operand_of(&SIZES)
    }

    /// The array in which this looks for an element.
    pub fn searched_array(&self) -> Option<&Expr> {
        self.first_operand_of(&SEARCHES)
    }

    fn first_operand_of(&self, functions: &[&str]) -> Option<&Expr> {
        match self {
            Expr::Call(call, operands) if functions.contains(&call.function.id) => operands.first(),
            _ => None,
        }
    }
}
