//! Decimal arithmetic with Spark's result types and its rounding, half away from zero.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array};
use datafusion::arrow::datatypes::{Decimal128Type, i256};

use super::arithmetic::{Operator, divide_by_zero};
use crate::base::error::{Error, Result, error};
use crate::base::types::text::decimal_text;
use crate::base::types::{MAX_PRECISION, Type};

use crate::expr::Mode;
use crate::expr::kernel::{Operand, map_rows, nulls_of};

/// The digits after the point that Spark keeps when a result needs more than 38 in all.
const MIN_ADJUSTED_SCALE: u8 = 6;

/// The powers of ten that fit in 128 bits.
const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Ten to the power of `exponent`.
#[inline]
pub fn power(exponent: u8) -> i128 {
    POWERS[usize::from(exponent)]
}

/// `value`, if it has at most `precision` digits.
#[inline]
pub fn fit(value: i128, precision: u8) -> Option<i128> {
    (value.unsigned_abs() < power(precision) as u128).then_some(value)
}

/// The quotient, with halves rounded away from zero.
#[inline]
pub fn divide_rounding(dividend: i128, divisor: i128) -> i128 {
    let magnitude = dividend.unsigned_abs();
    let size = divisor.unsigned_abs();
    let quotient = match (u64::try_from(magnitude), u64::try_from(size)) {
        // The processor divides these itself.
        (Ok(magnitude), Ok(size)) => u128::from(magnitude / size),
        _ => magnitude / size,
    };
    let remainder = magnitude - quotient * size;
    let rounded = (quotient + u128::from(remainder >= size - remainder)) as i128;
    if (dividend < 0) == (divisor < 0) {
        rounded
    } else {
        rounded.wrapping_neg()
    }
}

/// The product, unless it needs more than 128 bits. That of two narrow values needs no check.
#[inline]
fn product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

/// An unscaled value at another scale, unless that needs more than 128 bits.
#[inline]
pub fn rescale(value: i128, from: u8, to: u8) -> Option<i128> {
    if to >= from {
        product(value, power(to - from))
    } else {
        Some(divide_rounding(value, power(from - to)))
    }
}

/// The nearest double.
#[inline]
pub fn to_double(unscaled: i128, scale: u8) -> f64 {
    // One division rounds correctly while both of its operands are exact.
    if unscaled.unsigned_abs() < 1 << 53 && scale <= 18 {
        return unscaled as i64 as f64 / power(scale) as i64 as f64;
    }
    decimal_text(unscaled, scale)
        .parse()
        .expect("a decimal's text is a number")
}

fn wide_power(exponent: u8) -> Option<i256> {
    i256::from_i128(10).checked_pow(exponent.into())
}

/// `dividend * 10^shift / divisor`, rounded, through 256 bits where 128 are too few.
pub fn shifted_quotient(dividend: i128, shift: u8, divisor: i128) -> Option<i128> {
    let factor = POWERS.get(usize::from(shift));
    if let Some(shifted) = factor.and_then(|factor| product(dividend, *factor)) {
        return Some(divide_rounding(shifted, divisor));
    }
    let shifted = i256::from_i128(dividend).checked_mul(wide_power(shift)?)?;
    wide_quotient(shifted, i256::from_i128(divisor))
}

/// As [`divide_rounding`], if the quotient fits in 128 bits.
fn wide_quotient(dividend: i256, divisor: i256) -> Option<i128> {
    let mut quotient = dividend / divisor;
    let remainder = (dividend % divisor).wrapping_abs();
    if remainder >= divisor.wrapping_abs() - remainder {
        quotient += dividend.signum() * divisor.signum();
    }
    quotient.to_i128()
}

/// The precision and the scale of a decimal type.
#[derive(Clone, Copy)]
pub struct Digits {
    pub precision: u8,
    pub scale: u8,
}

impl Digits {
    /// The digits of a decimal type, or those that an integer type needs.
    pub fn of_type(data_type: &Type) -> Option<Digits> {
        let (precision, scale) = data_type.as_decimal()?;
        Some(Digits { precision, scale })
    }

    pub fn to_type(self) -> Type {
        Type::Decimal(self.precision, self.scale)
    }

    /// The digits before the point.
    pub fn whole(self) -> u8 {
        self.precision - self.scale
    }

    /// The digits that an operator's exact result needs. They may be more than a type can have.
    fn of_exact_result(left: Digits, operator: Operator, right: Digits) -> Digits {
        let scale = match operator {
            Operator::Multiply => left.scale + right.scale,
            Operator::Divide => MIN_ADJUSTED_SCALE.max(left.scale + right.precision + 1),
            _ => left.scale.max(right.scale),
        };
        let whole = match operator {
            Operator::Add | Operator::Subtract => left.whole().max(right.whole()) + 1,
            Operator::Multiply => left.whole() + right.whole() + 1,
            Operator::Divide => left.whole() + right.scale,
            _ => left.whole().min(right.whole()),
        };
        Digits {
            precision: whole + scale,
            scale,
        }
    }

    /// The digits of an operator's result.
    pub fn of_result(
        left: Digits,
        operator: Operator,
        right: Digits,
        allows_precision_loss: bool,
    ) -> Digits {
        let exact = Digits::of_exact_result(left, operator, right);
        if allows_precision_loss {
            return exact.adjusted();
        }
        let mut scale = exact.scale.min(MAX_PRECISION);
        let needed = exact.whole().min(MAX_PRECISION) + scale;
        if operator == Operator::Divide && needed > MAX_PRECISION {
            // A quotient is never exact, so the two sides of its point share the loss.
            scale -= (needed - MAX_PRECISION) / 2 + 1;
        }
        Digits {
            precision: needed.min(MAX_PRECISION),
            scale,
        }
    }

    /// At most 38 digits. Those after the point go first, but a few of them always stay.
    fn adjusted(self) -> Digits {
        let Some(excess) = self.precision.checked_sub(MAX_PRECISION) else {
            return self;
        };
        let min_scale = self.scale.min(MIN_ADJUSTED_SCALE);
        Digits {
            precision: MAX_PRECISION,
            scale: self.scale.saturating_sub(excess).max(min_scale),
        }
    }
}

fn values_of(operand: &Operand) -> &[i128] {
    operand.array.as_primitive::<Decimal128Type>().values()
}

/// Applies a rule that cannot fail to every slot, NULL or not, which lets it vectorize.
fn map_slots(operands: &[Operand], mut rule: impl FnMut(i128, i128) -> i128) -> Vec<i128> {
    let left = values_of(&operands[0]);
    let right = values_of(&operands[1]);
    match (operands[0].constant, operands[1].constant) {
        (true, false) => {
            let a = left[0];
            right.iter().map(|b| rule(a, *b)).collect()
        }
        (false, true) => {
            let b = right[0];
            left.iter().map(|a| rule(*a, b)).collect()
        }
        _ => left.iter().zip(right).map(|(a, b)| rule(*a, *b)).collect(),
    }
}

/// The products of all slots, if every operand fits in 64 bits, as nearly all do whatever their
/// types. Such a product takes one instruction, and has at most 38 digits.
fn narrow_products(operands: &[Operand]) -> Option<Vec<i128>> {
    let excess = |value: i128| (value >> 64) as i64 ^ (value as i64 >> 63);
    let mut all_excess = 0;
    let products = map_slots(operands, |a, b| {
        all_excess |= excess(a) | excess(b);
        i128::from(a as i64) * i128::from(b as i64)
    });
    (all_excess == 0).then_some(products)
}

/// The operand times `factor`. A constant is thus brought to the other's scale only once.
fn scaled(operand: &Operand, factor: i128) -> Operand {
    if factor == 1 {
        return operand.clone();
    }
    let values = operand.array.as_primitive::<Decimal128Type>();
    let values: Decimal128Array = values.unary(|value| value.wrapping_mul(factor));
    Operand {
        array: Arc::new(values),
        constant: operand.constant,
    }
}

/// The most bits that any slot's magnitude has. Types leave room for values that are seldom there.
fn magnitude_bits(operand: &Operand) -> u32 {
    let magnitudes = values_of(operand)
        .iter()
        .fold(0, |all, value| all | (value ^ (value >> 127)));
    u128::BITS - magnitudes.leading_zeros()
}

/// An operator other than DIV, for two decimal types.
#[derive(Clone, Copy)]
pub struct DecimalOperation {
    operator: Operator,
    left: Digits,
    right: Digits,
    exact: Digits,
    result: Digits,
    /// The factors that bring the operands to the larger of their scales.
    left_factor: i128,
    right_factor: i128,
}

impl DecimalOperation {
    pub fn new(left: Digits, operator: Operator, right: Digits, result: Digits) -> Self {
        let exact = Digits::of_exact_result(left, operator, right);
        let common_scale = left.scale.max(right.scale);
        Self {
            operator,
            left,
            right,
            exact,
            result,
            left_factor: power(common_scale - left.scale),
            right_factor: power(common_scale - right.scale),
        }
    }

    pub fn can_fail(&self) -> bool {
        self.exact.precision > MAX_PRECISION || self.operator.divides()
    }

    pub fn apply(&self, operands: &[Operand], rows: usize, mode: Mode) -> Result<ArrayRef> {
        let returns = self.result.to_type();
        let Some(values) = self.apply_unchecked(operands) else {
            return map_rows(operands, rows, &returns, |row| {
                self.checked(row.decimal(0), row.decimal(1), mode)
            });
        };
        let result = Decimal128Array::new(values.into(), nulls_of(operands, rows));
        Ok(Arc::new(result.with_data_type(returns.to_arrow())))
    }

    /// The results of all slots, unless some may have to be rounded, or may fail.
    fn apply_unchecked(&self, operands: &[Operand]) -> Option<Vec<i128>> {
        if self.operator == Operator::Multiply
            && self.result.scale == self.exact.scale
            && let Some(products) = narrow_products(operands)
        {
            return Some(products);
        }
        if self.needs_checks(operands) {
            return None;
        }
        if self.operator == Operator::Multiply {
            return Some(map_slots(operands, i128::wrapping_mul));
        }
        let aligned = [
            scaled(&operands[0], self.left_factor),
            scaled(&operands[1], self.right_factor),
        ];
        Some(match self.operator {
            Operator::Add => map_slots(&aligned, i128::wrapping_add),
            _ => map_slots(&aligned, i128::wrapping_sub),
        })
    }

    /// Whether a result for these operands may have to be rounded, or may fail.
    fn needs_checks(&self, operands: &[Operand]) -> bool {
        /// Numbers of this many bits have at most 38 digits.
        const SAFE_BITS: u32 = 126;
        if !self.can_fail() {
            return false;
        }
        if self.operator.divides() || self.result.scale != self.exact.scale {
            return true;
        }
        let left = magnitude_bits(&operands[0]);
        let right = magnitude_bits(&operands[1]);
        if self.operator == Operator::Multiply {
            return left + right > SAFE_BITS;
        }
        // A factor has one bit more than its logarithm, and the sum may carry another.
        let aligned = (left + self.left_factor.ilog2()).max(right + self.right_factor.ilog2());
        aligned + 2 > SAFE_BITS
    }

    #[inline]
    fn checked(&self, a: i128, b: i128, mode: Mode) -> Result<Option<i128>> {
        if b == 0 && self.operator.divides() {
            return mode.no_value(|| divide_by_zero(self.operator));
        }
        let rounded = self.rounded(a, b);
        match rounded.and_then(|value| fit(value, self.result.precision)) {
            None => mode.no_value(|| self.out_of_range(a, b)),
            fitted => Ok(fitted),
        }
    }

    /// The result at the scale of its type, if it fits in 128 bits.
    #[inline]
    fn rounded(&self, a: i128, b: i128) -> Option<i128> {
        let scale = self.result.scale;
        let exact_scale = self.exact.scale;
        if self.operator == Operator::Divide {
            return shifted_quotient(a, scale + self.right.scale - self.left.scale, b);
        }
        if exact_scale <= MAX_PRECISION
            && let Some(exact) = self.narrow_exact_result(a, b)
        {
            return rescale(exact, exact_scale, scale);
        }
        let exact = self.exact_result(i256::from_i128(a), i256::from_i128(b));
        if exact_scale == scale {
            return exact.to_i128();
        }
        wide_quotient(exact, wide_power(exact_scale - scale)?)
    }

    /// As [`Self::exact_result`], if the operands fit in 64 bits at their common scale.
    #[inline]
    fn narrow_exact_result(&self, a: i128, b: i128) -> Option<i128> {
        let a = i64::try_from(a).ok()?;
        let b = i64::try_from(b).ok()?;
        if self.operator == Operator::Multiply {
            return Some(i128::from(a) * i128::from(b));
        }
        let a = a.checked_mul(self.left_factor.try_into().ok()?)?;
        let b = b.checked_mul(self.right_factor.try_into().ok()?)?;
        let exact = match self.operator {
            Operator::Add => a.checked_add(b),
            Operator::Subtract => a.checked_sub(b),
            Operator::PositiveRemainder if a < 0 => None,
            _ => a.checked_rem(b),
        };
        exact.map(i128::from)
    }

    /// The result of any operator but a division, before it is rounded.
    #[inline]
    fn exact_result(&self, a: i256, b: i256) -> i256 {
        if self.operator == Operator::Multiply {
            return a * b;
        }
        let a = a * i256::from_i128(self.left_factor);
        let b = b * i256::from_i128(self.right_factor);
        match self.operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::PositiveRemainder if (a % b).is_negative() => (a % b + b) % b,
            _ => a % b,
        }
    }

    #[cold]
    fn out_of_range(&self, a: i128, b: i128) -> Error {
        error!(
            "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION",
            "{} {} {} does not fit in {}.",
            decimal_text(a, self.left.scale),
            self.operator.symbol(),
            decimal_text(b, self.right.scale),
            self.result.to_type().sql()
        )
    }
}
