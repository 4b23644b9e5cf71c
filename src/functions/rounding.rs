//! The functions that round a number, to a count of digits or into buckets.
//!
//! The digits to keep must be a constant, because they decide the type of a decimal result. A
//! negative count rounds to tens, hundreds and so on.

use std::mem::discriminant;

use super::arithmetic::{narrowed, overflow};
use super::digits::{Digits, DoubleRounder, Rounding, drop_digits};
use super::{Definition, Invocation, decimal};
use crate::base::error::Result;
use crate::base::types::MAX_PRECISION;
use crate::base::types::Type::{self, BigInt, Double, Int};
use crate::expr::kernel::{Kernel, Row, per_row};
use crate::expr::{Call, Constant, Expr, Mode};

/// The decimal type to which Spark implicitly casts a FLOAT.
const FLOAT_AS_DECIMAL: Type = Type::Decimal(14, 7);

/// The decimal type to which Spark implicitly casts a DOUBLE.
const DOUBLE_AS_DECIMAL: Type = Type::Decimal(30, 15);

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["round"])
        .usage("(x[, digits]): x rounded, halves away from zero")
        .example("round(2.345, 2)", "2.35")
        .bind(bind_round)
        .can_fail()
        .kernel(|call| round_kernel(call, Rounding::HalfUp)),
    Definition::named(&["bround"])
        .usage("(x[, digits]): x rounded, halves to even")
        .example("bround(2.345, 2)", "2.34")
        .bind(bind_round)
        .can_fail()
        .kernel(|call| round_kernel(call, Rounding::HalfEven)),
    Definition::named(&["floor"])
        .usage("(x[, digits]): x rounded down")
        .example("floor(-2.5)", "-3")
        .bind(bind_floor_or_ceiling)
        .can_fail()
        .kernel(|call| floor_or_ceiling_kernel(call, Rounding::Floor)),
    Definition::named(&["ceil", "ceiling"])
        .usage("(x[, digits]): x rounded up")
        .example("ceil(-2.5)", "-2")
        .bind(bind_floor_or_ceiling)
        .can_fail()
        .kernel(|call| floor_or_ceiling_kernel(call, Rounding::Ceiling)),
    Definition::named(&["width_bucket"])
        .usage("(x, min, max, n): which of n equal buckets holds x")
        .example("width_bucket(35, 0, 100, 10)", "4")
        .bind(bind_width_bucket)
        .kernel(|call| per_row(call, width_bucket)),
];

/// An integer or a float keeps its type. A decimal loses the places that are rounded away.
fn bind_round(call: Invocation) -> Result<Expr> {
    let call = call
        .defaults(1, &[Expr::int(0)])?
        .numeric(0)?
        .convert(1, &Int)?;
    let source = call.type_of(0);
    let Some(digits) = call.constant(1)?.as_integer() else {
        return Ok(Expr::null(source));
    };
    let call = call.with_constant(Constant::Integer(digits));
    let Type::Decimal(precision, scale) = source else {
        let call = call.safe_if(source.is_floating()).legacy_unless_ansi();
        return call.returns(source);
    };

    // Rounding up may add a digit before the point.
    let whole_digits = i64::from(precision - scale) + 1;
    let result_scale = digits.clamp(0, scale.into());
    let needed_precision = if digits < 0 {
        whole_digits.max(1 - digits)
    } else {
        whole_digits + result_scale
    };
    let result_precision = needed_precision.min(MAX_PRECISION.into()) as u8;
    call.safe_if(result_precision < MAX_PRECISION)
        .returns(Type::Decimal(result_precision, result_scale as u8))
}

fn round_kernel(call: &Call, rounding: Rounding) -> Result<Kernel> {
    let digits = call.integer()?;
    let name = call.name.clone();
    let returns = call.returns.clone();
    let mode = call.mode;
    match (&call.operand_types[0], &call.returns) {
        (Type::Float | Double, _) => {
            let rounder = DoubleRounder::new(digits, rounding);
            per_row(call, move |row| {
                let x = row.double(0);
                if let Some(rounder) = rounder
                    && let Some(units) = rounder.units(x)
                {
                    return rounder.value_of(units as f64);
                }
                round_double(x, digits, rounding)
            })
        }
        (&Type::Decimal(_, scale), &Type::Decimal(precision, _)) => per_row(call, move |row| {
            round_exact(row.decimal(0), scale, digits, rounding)
                .and_then(|value| decimal::fit(value, precision))
                .ok_or_else(|| overflow(&name, &returns))
        }),
        _ => per_row(call, move |row| {
            let rounded = round_exact(row.decimal(0), 0, digits, rounding);
            let rounded = rounded.ok_or_else(|| overflow(&name, &returns))?;
            narrowed(rounded, &returns, mode, &name)
        }),
    }
}

/// Rounds a decimal or an integer, and returns the result's unscaled value unless that overflows.
#[inline]
fn round_exact(unscaled: i128, scale: u8, digits: i64, rounding: Rounding) -> Option<i128> {
    let kept = drop_digits(unscaled, i64::from(scale) - digits, rounding);
    if kept == 0 || digits >= 0 {
        return Some(kept);
    }
    // No scale is negative, so the digits that were dropped before the point return as zeros.
    10i128
        .checked_pow(digits.unsigned_abs() as u32)?
        .checked_mul(kept)
}

/// Rounds the shortest decimal form of `x` and not its exact value, as Java's `BigDecimal` does. So
/// 2.675 becomes 2.68.
pub(super) fn round_double(x: f64, digits: i64, rounding: Rounding) -> f64 {
    let Digits { unscaled, scale } = Digits::from_double(x);
    if !x.is_finite() || scale <= digits {
        // A `BigDecimal` has no negative zero, and adding zero removes that sign.
        return x + 0.0;
    }
    let kept = drop_digits(unscaled, scale - digits, rounding);
    format!("{kept}e{}", -digits).parse().unwrap_or(x)
}

/// With a count of digits, Spark rounds every number as a decimal. Without one, a decimal stays a
/// decimal and any other number gives a BIGINT.
fn bind_floor_or_ceiling(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=2)?.numeric(0)?;
    let source = call.type_of(0);
    if call.operands.len() == 2 {
        if call.constant(1)?.is_null_literal() {
            return Err(call.wrong_type(1, "an INT that is not NULL"));
        }
        let decimal_type = match source.as_decimal() {
            Some((precision, scale)) => Type::Decimal(precision, scale),
            None if source == Type::Float => FLOAT_AS_DECIMAL,
            None => DOUBLE_AS_DECIMAL,
        };
        return bind_round(call.convert(0, &decimal_type)?);
    }

    match source {
        Type::Decimal(_, 0) => Ok(call.operand(0)),
        Type::Decimal(..) => bind_round(call),
        Type::Float | Double => call.legacy_unless_ansi().returns(BigInt),
        _ => call.environment.cast(call.operand(0), &BigInt),
    }
}

fn floor_or_ceiling_kernel(call: &Call, rounding: Rounding) -> Result<Kernel> {
    if !call.operand_types[0].is_floating() {
        return round_kernel(call, rounding);
    }
    let name = call.name.clone();
    let saturates = call.mode == Mode::Legacy;
    per_row(call, move |row| {
        let x = row.double(0);
        let whole = if rounding == Rounding::Floor {
            x.floor()
        } else {
            x.ceil()
        };
        if whole.abs() > i64::MAX as f64 && !saturates {
            return Err(overflow(&name, &BigInt));
        }
        // NaN becomes 0, as in Java.
        Ok(whole as i64)
    })
}

/// The value and the bounds are numbers, or intervals of one kind.
fn bind_width_bucket(call: Invocation) -> Result<Expr> {
    let call = call.arity(4..=4)?;
    let measure = match call.type_of(0) {
        interval if interval.is_interval() => interval,
        _ => {
            return call
                .takes(&[Double, Double, Double, BigInt])?
                .returns(BigInt);
        }
    };
    for bound in [1, 2] {
        if discriminant(&call.type_of(bound)) != discriminant(&measure) {
            return Err(call.wrong_type(bound, &measure.sql()));
        }
    }
    call.convert(3, &BigInt)?.returns(BigInt)
}

/// The buckets count from 1. A value before the range is in bucket 0, and one at its end or beyond
/// is in the bucket after the last. The range may descend. Operands that make no sense give NULL.
fn width_bucket(row: &Row) -> Option<i64> {
    let x = row.double(0);
    let start = row.double(1);
    let end = row.double(2);
    let buckets = row.int(3);
    let is_valid_range = start.is_finite() && end.is_finite() && start != end;
    let is_valid_count = buckets > 0 && buckets < i64::MAX;
    if x.is_nan() || !is_valid_range || !is_valid_count {
        return None;
    }

    let offset = if start < end { x - start } else { start - x };
    let width = (end - start).abs();
    if offset < 0.0 {
        Some(0)
    } else if offset >= width {
        Some(buckets + 1)
    } else {
        Some((buckets as f64 * offset / width) as i64 + 1)
    }
}
