//! What the optimizer asks of a call over a nested value.

use super::structs::FIELD;
use crate::base::types::Type;
use crate::expr::Expr;

/// The identities of the functions that give the size of their operand.
const SIZES: [&str; 2] = ["size", "array_size"];
/// Those of the functions that give the element at an index.
const LOOKUPS: [&str; 3] = ["element", "element_at", "get"];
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
        let is_struct = |value: &Expr| matches!(value.data_type(), Type::Struct(_));
        self.as_member().filter(|(value, _)| is_struct(value))
    }

    /// The struct or the array of structs, and the position of the field, if this reads one.
    pub fn as_member(&self) -> Option<(&Expr, usize)> {
        match self {
            Expr::Call(call, operands) if *call.function == FIELD => {
                Some((&operands[0], call.integer().ok()? as usize))
            }
            _ => None,
        }
    }

    /// The array and the index, if this reads one element of an array.
    pub fn as_array_element(&self) -> Option<(&Expr, &Expr)> {
        let Expr::Call(call, operands) = self else {
            return None;
        };
        let is_lookup = LOOKUPS.contains(&call.function.id);
        match (&operands[..], &call.operand_types[..]) {
            ([array, index], [Type::Array(_), _]) if is_lookup => Some((array, index)),
            _ => None,
        }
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
