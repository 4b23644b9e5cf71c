//! What rules ask of an expression before they move, copy or drop it.

use super::{Column, Comparison, Constant, Expr, Guard, Mode};
use crate::base::types::Type;

impl Expr {
    /// Whether two evaluations on one row may differ, as with `rand()`.
    pub fn is_volatile(&self) -> bool {
        self.contains(&mut |node| matches!(node, Expr::Call(call, _) if call.function.is_volatile))
    }

    /// Whether it draws random values, or ids of rows, that should repeat from run to run.
    pub fn is_seeded(&self) -> bool {
        self.contains(&mut |node| match node {
            Expr::Call(call, _) => matches!(
                call.constant,
                Some(Constant::Random {
                    is_repeatable: true,
                    ..
                })
            ),
            _ => false,
        })
    }

    /// Whether it equals `other`, but perhaps for the order of the operands of `+` or `*`.
    pub fn equals_up_to_commutation(&self, other: &Expr) -> bool {
        if self == other {
            return true;
        }
        let (Expr::Call(call, operands), Expr::Call(other_call, other_operands)) = (self, other)
        else {
            return false;
        };
        call.function.is_commutative
            && call.mode != Mode::Try
            && call.function == other_call.function
            && call.mode == other_call.mode
            && call.zone == other_call.zone
            && call.returns == other_call.returns
            && operands.iter().eq(other_operands.iter().rev())
    }

    /// Whether it, or a part of it, may give each row a value of any size. The rows share a constant
    /// string, but each gets a copy of a constant array.
    pub fn may_make_large_values(&self) -> bool {
        let is_copied = |data_type: &Type| {
            data_type.is_nested() || matches!(data_type, Type::Binary | Type::Variant)
        };
        self.contains(&mut |node| match node {
            Expr::Call(call, _) => call.returns == Type::String || is_copied(&call.returns),
            Expr::Literal(_, data_type) => is_copied(data_type),
            Expr::Parameter(parameter) => is_copied(&parameter.data_type),
            _ => false,
        })
    }

    /// Whether it reads the value of a scalar subquery.
    pub fn has_parameter(&self) -> bool {
        self.contains(&mut |node| matches!(node, Expr::Parameter(_)))
    }

    pub fn is_recheck(&self) -> bool {
        matches!(self, Expr::Guarded(Guard::Recheck, ..))
    }

    /// The condition itself, if this is its tentative copy.
    pub fn unguarded(&self) -> &Expr {
        match self {
            Expr::Guarded(Guard::Tentative, _, condition) => condition,
            _ => self,
        }
    }

    /// The condition by which this drops rows. A recheck has none, since it drops no row that its
    /// tentative copy has let through.
    pub fn first_check(&self) -> Option<&Expr> {
        (!self.is_recheck()).then(|| self.unguarded())
    }

    /// Whether some row could make this raise an error.
    pub fn can_fail(&self) -> bool {
        match self {
            Expr::Guarded(Guard::Tentative, ..) => false,
            Expr::Call(call, _) if call.can_fail => true,
            _ => self.children().into_iter().any(Expr::can_fail),
        }
    }

    /// Whether the value is NULL on a row in which all of `columns` are NULL.
    pub fn is_null_without(&self, columns: &[Column]) -> bool {
        match self {
            Expr::Column(column) => columns.contains(column),
            Expr::Literal(value, _) => value.is_null(),
            Expr::Compare(Comparison::NullSafeEq, ..) => false,
            Expr::Compare(..) | Expr::In(..) | Expr::Not(_) => self
                .children()
                .iter()
                .any(|child| child.is_null_without(columns)),
            Expr::Call(call, operands) => {
                call.function.is_strict
                    && operands
                        .iter()
                        .any(|operand| operand.is_null_without(columns))
            }
            Expr::And(terms) | Expr::Or(terms) => {
                terms.iter().all(|term| term.is_null_without(columns))
            }
            Expr::Case(branches, otherwise) => {
                let gives_no_value = |(when, then): &(Expr, Expr)| {
                    when.rejects_nulls(columns) || then.is_null_without(columns)
                };
                branches.iter().all(gives_no_value) && otherwise.is_null_without(columns)
            }
            _ => false,
        }
    }

    /// Whether this condition cannot hold on a row in which all of `columns` are NULL.
    pub fn rejects_nulls(&self, columns: &[Column]) -> bool {
        match self {
            Expr::And(terms) => terms.iter().any(|term| term.rejects_nulls(columns)),
            Expr::Or(terms) => terms.iter().all(|term| term.rejects_nulls(columns)),
            Expr::Not(negated) if let Expr::IsNull(operand) = &**negated => {
                operand.is_null_without(columns)
            }
            Expr::Guarded(_, _, condition) => condition.rejects_nulls(columns),
            _ => self.is_null_without(columns),
        }
    }
}
