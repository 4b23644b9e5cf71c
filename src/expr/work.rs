//! A rough measure of the work that an expression does for each row. It chooses among ways to
//! evaluate the expression, and never changes a result.

use super::Expr;
use crate::base::types::Type;

/// The work of a call on strings, nested values or months. It is more than that of picking some
/// rows out of a batch and putting their results back. The unit is about a nanosecond, and the
/// figures here are guesses.
const COSTLY: usize = 8;

/// The work of a call that consults the calendar.
const CALENDAR_WORK: usize = 4;

const STRING_COMPARISON_WORK: usize = 2;

fn has_any_size(data_type: &Type) -> bool {
    data_type.is_nested() || matches!(data_type, Type::String | Type::Binary | Type::Variant)
}

impl Expr {
    /// Whether it pays to evaluate this on fewer rows than a batch has.
    pub(super) fn is_costly(&self) -> bool {
        let mut work = 0;
        self.contains(&mut |node| {
            work += node.own_work();
            work >= COSTLY
        })
    }

    /// The work of this node, without that of its children.
    fn own_work(&self) -> usize {
        match self {
            Expr::Call(call, _) if call.function.is_free => 0,
            Expr::Call(call, _) => {
                let types = || call.operand_types.iter().chain([&call.returns]);
                let counts_months = |data_type: &Type| matches!(data_type, Type::YearMonth(..));
                if types().any(|data_type| has_any_size(data_type) || counts_months(data_type)) {
                    COSTLY
                } else if types().any(Type::is_datetime) {
                    CALENDAR_WORK
                } else {
                    1
                }
            }
            Expr::Compare(_, operand, _) | Expr::In(operand, _) => {
                if has_any_size(&operand.data_type()) {
                    STRING_COMPARISON_WORK
                } else {
                    1
                }
            }
            _ => 0,
        }
    }
}
