//! The bounds that a condition on a difference implies, by which a join can search an index.
//!
//! `abs(a - b) <= 5` implies `a <= b + 5` and `b <= a + 5`. That is so for real numbers, but a
//! subtraction may round, wrap around or fail. So the bounds are computed as DOUBLEs, a little too
//! wide, and the condition itself still decides. They fail on a value so large that a difference
//! could overflow, and on NaN, which makes the join check that row against every other.

use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::kernel::{Kernel, Row, per_row};
use crate::expr::{Call, Comparison, Constant, Expr, Function};

/// A bound is widened by this share of its operands, which is several times the rounding error of
/// a DOUBLE, or of a FLOAT.
const DOUBLE_ERROR: f64 = 1e-14;
const FLOAT_ERROR: f64 = 1e-6;
/// A difference of decimals is rounded to no fewer than six digits.
const DECIMAL_ERROR: f64 = 1e-6;
/// Less than half of the largest FLOAT, and of the largest unscaled decimal.
const MAX_MAGNITUDE: f64 = 1e37;

pub static POSITION: Function = Function::new("position on a line")
    .can_fail()
    .kernel(|call| {
        let axis = Axis::new(&call.operand_types[0]);
        per_row(call, move |row| axis.position(row, 0))
    });
pub static CEILING: Function = Function::new("ceiling of a sum")
    .can_fail()
    .kernel(|call| bound_kernel(call, 1.0));
pub static FLOOR: Function = Function::new("floor of a sum")
    .can_fail()
    .kernel(|call| bound_kernel(call, -1.0));

/// The fact that `minuend - subtrahend <= sign * limit`.
pub struct Difference<'a> {
    pub minuend: &'a Expr,
    subtrahend: &'a Expr,
    limit: &'a Expr,
    sign: i64,
}

impl<'a> Difference<'a> {
    /// What `condition` implies of a difference.
    pub fn implied_by(condition: &'a Expr) -> Vec<Difference<'a>> {
        let Expr::Compare(comparison, first, second) = condition else {
            return Vec::new();
        };
        let mut implied = Self::of(first, *comparison, second);
        implied.extend(Self::of(second, comparison.mirrored(), first));
        implied
    }

    fn of(value: &'a Expr, comparison: Comparison, limit: &'a Expr) -> Vec<Difference<'a>> {
        let (value, is_absolute) = match value.unwidened() {
            Expr::Call(call, operands) if call.function.id == "abs" => {
                (operands[0].unwidened(), true)
            }
            other => (other, false),
        };
        let Some([a, b]) = subtracted(value).filter(|_| is_on_a_line(&limit.data_type())) else {
            return Vec::new();
        };
        let at_most = |minuend, subtrahend, sign| Difference {
            minuend,
            subtrahend,
            limit,
            sign,
        };
        match (comparison, is_absolute) {
            (Comparison::Lt | Comparison::LtEq | Comparison::Eq, true) => {
                vec![at_most(a, b, 1), at_most(b, a, 1)]
            }
            (Comparison::Lt | Comparison::LtEq, false) => vec![at_most(a, b, 1)],
            (Comparison::Gt | Comparison::GtEq, false) => vec![at_most(b, a, -1)],
            (Comparison::Eq, false) => vec![at_most(a, b, 1), at_most(b, a, -1)],
            _ => Vec::new(),
        }
    }

    /// `minuend <= subtrahend + sign * limit`
    pub fn bound_on_minuend(&self) -> Expr {
        let most = self.sum(&CEILING, self.subtrahend, self.sign);
        position(self.minuend).compare(Comparison::LtEq, most)
    }

    /// `subtrahend >= minuend - sign * limit`
    pub fn bound_on_subtrahend(&self) -> Expr {
        let least = self.sum(&FLOOR, self.minuend, -self.sign);
        position(self.subtrahend).compare(Comparison::GtEq, least)
    }

    fn sum(&self, function: &'static Function, value: &Expr, sign: i64) -> Expr {
        let operands = vec![value.clone(), self.limit.clone()];
        let call = Call::new(function, &operands, Type::Double);
        call.with_constant(Constant::Integer(sign))
            .into_expr(operands)
    }
}

fn position(value: &Expr) -> Expr {
    POSITION.call(vec![value.clone()], Type::Double)
}

/// The operands of a subtraction whose result has their unit.
fn subtracted(expr: &Expr) -> Option<[&Expr; 2]> {
    let Expr::Call(call, operands) = expr else {
        return None;
    };
    let [a, b] = &operands[..] else {
        return None;
    };
    let subtracts = match (call.function.id, &call.operand_types[..]) {
        ("-", types) => types.iter().all(is_on_a_line),
        ("datediff", [Type::Date, Type::Date]) => true,
        ("time -", [Type::TimestampNtz, Type::TimestampNtz]) => true,
        // Timestamps are subtracted as local times, which a change of the clocks sets apart.
        ("time -", [Type::Timestamp, Type::Timestamp]) => call.zone == Zone::default(),
        _ => false,
    };
    subtracts.then_some([a, b])
}

fn is_on_a_line(data_type: &Type) -> bool {
    matches!(
        data_type,
        Type::Int
            | Type::BigInt
            | Type::Float
            | Type::Double
            | Type::Decimal(..)
            | Type::DayTime(..)
    )
}

/// How the values of one type become DOUBLEs.
#[derive(Clone, Copy)]
struct Axis {
    /// What the last digit of a decimal is worth.
    unit: Option<f64>,
    /// Two values that are nearer to zero have a difference that their type holds.
    max_magnitude: f64,
    relative_error: f64,
}

impl Axis {
    fn new(data_type: &Type) -> Axis {
        Axis {
            unit: match data_type {
                Type::Decimal(_, scale) => Some(10f64.powi(-i32::from(*scale))),
                _ => None,
            },
            max_magnitude: match data_type {
                Type::Int | Type::Date => f64::from(i32::MAX / 2),
                Type::Float | Type::Double | Type::Decimal(..) => MAX_MAGNITUDE,
                _ => (i64::MAX / 4) as f64,
            },
            relative_error: match data_type {
                Type::Float => FLOAT_ERROR,
                _ => DOUBLE_ERROR,
            },
        }
    }

    fn position(self, row: &Row, operand: usize) -> Result<f64> {
        let value = match self.unit {
            Some(_) => row.decimal(operand) as f64,
            None => row.double(operand),
        };
        if value.is_nan() || value.abs() > self.max_magnitude {
            bail!(
                "ARITHMETIC_OVERFLOW",
                "A difference with {value} may overflow."
            );
        }
        Ok(value * self.unit.unwrap_or(1.0))
    }
}

/// Adds or subtracts the second operand, and moves the result in `direction` by more than any
/// rounding could.
fn bound_kernel(call: &Call, direction: f64) -> Result<Kernel> {
    let sign = call.integer()? as f64;
    let axes = [0, 1].map(|operand| Axis::new(&call.operand_types[operand]));
    let fixed_error = axes[0].unit.map_or(0.0, |_| DECIMAL_ERROR);
    per_row(call, move |row| {
        let value = axes[0].position(row, 0)?;
        let limit = axes[1].position(row, 1)?;
        let error = axes[0].relative_error * (value.abs() + limit.abs()) + fixed_error;
        Result::Ok(value + sign * limit + direction * error)
    })
}
