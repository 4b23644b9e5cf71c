//! Bound expressions. Every node knows its type, and its operands are already coerced.
//!
//! An [`Expr`] is plain data. The binder builds it, rules inspect and rewrite it (`traversal`,
//! `properties`, `simplify`), and `compile` turns it into something that evaluates Arrow batches.
//! `repeats`, `shared`, `terms` and `case` save work there, guided by `work`.
//! The functions that it can call are defined in `functions`.

mod aggregate;
mod call;
mod case;
mod column;
pub mod compile;
mod display;
pub mod file_facts;
pub mod kernel;
mod once;
pub mod ordering;
mod physical;
mod properties;
mod repeats;
mod run_state;
pub mod shared;
mod simplify;
mod terms;
#[cfg(test)]
mod tests;
mod traversal;
mod tuple_set;
mod work;

use std::sync::Arc;

use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};

use crate::base::types::Type;
use crate::base::wire;

pub use aggregate::*;
pub use call::{BuildKernel, Call, Constant, Failure, Function, Mode, Notation};
pub use column::Column;
pub use run_state::{Expectation, Extreme, FailureFlag, Parameter};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    /// `<=>`, for which NULL equals NULL.
    NullSafeEq,
}

impl Comparison {
    /// The comparison that means the same with its sides swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            symmetric => symmetric,
        }
    }

    /// The comparison that is true where this one is false, and NULL where this one is.
    fn opposite(self) -> Option<Self> {
        match self {
            Self::Eq => Some(Self::NotEq),
            Self::NotEq => Some(Self::Eq),
            Self::Lt => Some(Self::GtEq),
            Self::LtEq => Some(Self::Gt),
            Self::Gt => Some(Self::LtEq),
            Self::GtEq => Some(Self::Lt),
            Self::NullSafeEq => None,
        }
    }
}

/// The two halves of a condition that can fail and was moved ahead of what guards it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Guard {
    /// The moved copy. When it fails it passes the rows and raises the shared flag.
    Tentative,
    /// Stays where the condition was written, and is evaluated only once the flag is raised.
    Recheck,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    Column(Column),
    Literal(#[serde(with = "wire::scalar")] ScalarValue, Type),
    Parameter(Parameter),
    Compare(Comparison, Box<Expr>, Box<Expr>),
    /// Membership in a list of constants, none of them NULL.
    In(
        Box<Expr>,
        #[serde(with = "wire::scalars")] Arc<[ScalarValue]>,
    ),
    IsNull(Box<Expr>),
    Not(Box<Expr>),
    /// A conjunction. Each term can fail only on the rows that the terms before it left undecided.
    And(Vec<Expr>),
    /// A disjunction, whose terms guard each other as those of `And` do.
    Or(Vec<Expr>),
    /// Conditions with their results, then the result for all other rows.
    Case(Vec<(Expr, Expr)>, Box<Expr>),
    /// A call of a scalar function, and its operands.
    Call(Arc<Call>, Vec<Expr>),
    /// One half of a condition that was moved ahead of its guard. See `rewrite::guards`.
    Guarded(Guard, FailureFlag, Box<Expr>),
    /// A value, then a body that reads it as the `Local` of this number.
    Let(u32, Box<Expr>, Box<Expr>),
    /// The value of the enclosing `Let` with this number.
    Local(u32, Type),
}

impl Expr {
    pub fn null(data_type: Type) -> Expr {
        let value =
            ScalarValue::try_new_null(&data_type.to_arrow()).expect("every type has a NULL");
        Expr::Literal(value, data_type)
    }

    pub fn boolean(value: bool) -> Expr {
        Expr::Literal(value.into(), Type::Boolean)
    }

    pub fn int(value: i32) -> Expr {
        Expr::Literal(value.into(), Type::Int)
    }

    pub fn bigint(value: i64) -> Expr {
        Expr::Literal(value.into(), Type::BigInt)
    }

    pub fn double(value: f64) -> Expr {
        Expr::Literal(value.into(), Type::Double)
    }

    pub fn string(value: impl Into<String>) -> Expr {
        Expr::Literal(ScalarValue::Utf8View(Some(value.into())), Type::String)
    }

    /// Compares two values, which must have the same type.
    pub fn compare(self, comparison: Comparison, other: Expr) -> Expr {
        Expr::Compare(comparison, Box::new(self), Box::new(other))
    }

    pub fn equals(self, other: Expr) -> Expr {
        self.compare(Comparison::Eq, other)
    }

    /// `self IS NULL`
    pub fn missing(self) -> Expr {
        Expr::IsNull(Box::new(self))
    }

    /// `self IS NOT NULL`
    pub fn present(self) -> Expr {
        self.missing().negated()
    }

    pub fn negated(self) -> Expr {
        Expr::Not(Box::new(self))
    }

    /// `CASE WHEN condition THEN then ELSE otherwise END`
    pub fn when(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        Expr::Case(vec![(condition, then)], Box::new(otherwise))
    }

    /// This value where `condition` holds, and NULL elsewhere.
    pub fn only_if(self, condition: Expr) -> Expr {
        let otherwise = Expr::null(self.data_type());
        Expr::when(condition, self, otherwise)
    }

    /// `coalesce(self, fallback)`
    pub fn or_else(self, fallback: Expr) -> Expr {
        self.reused(|value| Expr::when(value.clone().present(), value, fallback))
    }

    /// The conjunction of `terms`, which is true if there are none.
    pub fn all(mut terms: Vec<Expr>) -> Expr {
        if terms.len() > 1 {
            Expr::And(terms)
        } else {
            terms.pop().unwrap_or(Expr::boolean(true))
        }
    }

    /// The disjunction of `terms`, which is false if there are none.
    pub fn any(mut terms: Vec<Expr>) -> Expr {
        if terms.len() > 1 {
            Expr::Or(terms)
        } else {
            terms.pop().unwrap_or(Expr::boolean(false))
        }
    }

    /// The terms that must all hold for this condition to hold.
    pub fn conjuncts(self) -> Vec<Expr> {
        match self {
            Expr::And(terms) => terms.into_iter().flat_map(Expr::conjuncts).collect(),
            _ if self.as_boolean() == Some(true) => Vec::new(),
            _ => vec![self],
        }
    }

    pub fn data_type(&self) -> Type {
        match self {
            Expr::Column(column) => column.data_type.clone(),
            Expr::Literal(_, data_type) | Expr::Local(_, data_type) => data_type.clone(),
            Expr::Let(_, _, body) => body.data_type(),
            Expr::Parameter(parameter) => parameter.data_type.clone(),
            Expr::Case(branches, _) => branches[0].1.data_type(),
            Expr::Call(call, _) => call.returns.clone(),
            _ => Type::Boolean,
        }
    }

    pub fn as_column(&self) -> Option<&Column> {
        match self {
            Expr::Column(column) => Some(column),
            _ => None,
        }
    }

    pub fn as_literal(&self) -> Option<&ScalarValue> {
        match self {
            Expr::Literal(value, _) => Some(value),
            _ => None,
        }
    }

    pub fn as_boolean(&self) -> Option<bool> {
        match self {
            Expr::Literal(ScalarValue::Boolean(value), _) => *value,
            _ => None,
        }
    }

    /// The value of a string literal that is not NULL.
    pub fn as_text(&self) -> Option<&str> {
        self.as_literal()?.try_as_str()?
    }

    /// The value of an integer literal that is not NULL.
    pub fn as_integer(&self) -> Option<i64> {
        match self.as_literal()? {
            ScalarValue::Int8(value) => value.map(i64::from),
            ScalarValue::Int16(value) => value.map(i64::from),
            ScalarValue::Int32(value) => value.map(i64::from),
            ScalarValue::Int64(value) => *value,
            _ => None,
        }
    }

    pub fn is_null_literal(&self) -> bool {
        self.as_literal().is_some_and(ScalarValue::is_null)
    }

    /// The operand under any casts that lose nothing.
    pub fn unwidened(&self) -> &Expr {
        match self {
            Expr::Call(call, operands) if call.function.build_inverse.is_some() => {
                operands[0].unwidened()
            }
            _ => self,
        }
    }
}
