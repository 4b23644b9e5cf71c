//! Binds `+ - * / % DIV` on numbers, which `kernels` computes.

mod kernels;
mod slots;

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::scalar::ScalarValue;

use super::coercion::type_beside;
use super::decimal::{DecimalOperation, Digits};
use super::{Definition, Environment, Invocation, Role};
use crate::base::error::{Error, Result, error};
use crate::base::settings::Semantics;
use crate::base::types::{MAX_PRECISION, Type};
use crate::expr::{Expr, Failure, Function, Mode, Notation};
pub use kernels::narrowed;
use kernels::{integer_divide_kernel, operator_kernel, sign_kernel};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["div"])
        .usage("(a, b): a DIV b, the whole part of the quotient")
        .example("div(7, 2)", "3")
        .role(Role::Arithmetic)
        .bind(|call| binary(call, Operator::IntegerDivide)),
    Definition::named(&["mod"])
        .usage("(a, b): the remainder, with the sign of a")
        .example("mod(-7, 3)", "-1")
        .role(Role::Arithmetic)
        .bind(|call| binary(call, Operator::Remainder)),
    Definition::named(&["pmod"])
        .usage("(a, b): the remainder, made positive")
        .example("pmod(-7, 3)", "2")
        .role(Role::Arithmetic)
        .bind(|call| binary(call, Operator::PositiveRemainder)),
    Definition::named(&["try_add"])
        .usage("(a, b): a + b, or NULL on overflow")
        .example("try_add(2147483647, 1)", "NULL")
        .role(Role::Arithmetic)
        .bind(|call| try_binary(call, Operator::Add)),
    Definition::named(&["try_subtract"])
        .usage("(a, b): a - b, or NULL on overflow")
        .example("try_subtract(-2147483648, 1)", "NULL")
        .role(Role::Arithmetic)
        .bind(|call| try_binary(call, Operator::Subtract)),
    Definition::named(&["try_multiply"])
        .usage("(a, b): a * b, or NULL on overflow")
        .example("try_multiply(65536, 65536)", "NULL")
        .role(Role::Arithmetic)
        .bind(|call| try_binary(call, Operator::Multiply)),
    Definition::named(&["try_divide"])
        .usage("(a, b): a / b, or NULL if b is 0")
        .example("try_divide(1, 0)", "NULL")
        .role(Role::Arithmetic)
        .bind(|call| try_binary(call, Operator::Divide)),
    Definition::named(&["try_mod"])
        .usage("(a, b): a % b, or NULL if b is 0")
        .example("try_mod(1, 0)", "NULL")
        .role(Role::Arithmetic)
        .bind(|call| try_binary(call, Operator::Remainder)),
    Definition::named(&["negative"])
        .usage("(x): -x")
        .example("negative(4)", "-4")
        .bind(bind_negative)
        .can_fail()
        .kernel(|call| sign_kernel(call, |_| true)),
    Definition::named(&["abs"])
        .usage("(x): x without its sign")
        .example("abs(-4)", "4")
        .bind(change_sign)
        .can_fail()
        .kernel(|call| sign_kernel(call, |is_negative| is_negative)),
    Definition::named(&["positive"])
        .usage("(x): x")
        .example("positive(-4)", "-4")
        .bind(bind_positive),
];

pub static OPERATORS: &[&Function] = &[
    &ADD,
    &SUBTRACT,
    &MULTIPLY,
    &DIVIDE,
    &INTEGER_DIVIDE,
    &REMAINDER,
    &POSITIVE_REMAINDER,
];

pub(super) const fn infix(symbol: &'static str) -> Function {
    Function::new(symbol).notation(Notation::Infix)
}

const fn division(symbol: &'static str) -> Function {
    infix(symbol).can_fail().evaluates_last_first()
}

static ADD: Function = infix("+")
    .failure(Failure::OnOverflow)
    .commutative()
    .kernel(|call| operator_kernel(call, Operator::Add));
static SUBTRACT: Function = infix("-")
    .failure(Failure::OnOverflow)
    .kernel(|call| operator_kernel(call, Operator::Subtract));
static MULTIPLY: Function = infix("*")
    .failure(Failure::OnOverflow)
    .commutative()
    .kernel(|call| operator_kernel(call, Operator::Multiply));
static DIVIDE: Function = division("/").kernel(|call| operator_kernel(call, Operator::Divide));
static INTEGER_DIVIDE: Function = division("integer /")
    .printed_as("div")
    .kernel(integer_divide_kernel);
static REMAINDER: Function =
    division("%").kernel(|call| operator_kernel(call, Operator::Remainder));
static POSITIVE_REMAINDER: Function = division("positive %")
    .printed_as("pmod")
    .kernel(|call| operator_kernel(call, Operator::PositiveRemainder));

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Remainder,
    PositiveRemainder,
}

impl Operator {
    fn function(self) -> &'static Function {
        match self {
            Operator::Add => &ADD,
            Operator::Subtract => &SUBTRACT,
            Operator::Multiply => &MULTIPLY,
            Operator::Divide => &DIVIDE,
            Operator::IntegerDivide => &INTEGER_DIVIDE,
            Operator::Remainder => &REMAINDER,
            Operator::PositiveRemainder => &POSITIVE_REMAINDER,
        }
    }

    pub fn symbol(self) -> &'static str {
        self.function().name
    }

    pub fn divides(self) -> bool {
        !matches!(
            self,
            Operator::Add | Operator::Subtract | Operator::Multiply
        )
    }
}

pub fn divide_by_zero(operator: Operator) -> Error {
    match operator {
        Operator::Remainder | Operator::PositiveRemainder => {
            error!(
                "REMAINDER_BY_ZERO",
                "Remainder by zero. Use `try_mod` to get NULL instead."
            )
        }
        _ => error!(
            "DIVIDE_BY_ZERO",
            "Division by zero. Use `try_divide` to get NULL instead."
        ),
    }
}

pub fn overflow(what: &str, data_type: &Type) -> Error {
    error!(
        "ARITHMETIC_OVERFLOW",
        "The result of {what} does not fit in {}. Cast to a wider type, \
         or use a `try_` function to get NULL.",
        data_type.sql()
    )
}

fn binary(call: Invocation, operator: Operator) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    call.environment
        .arithmetic(call.operand(0), operator, call.operand(1))
}

fn try_binary(call: Invocation, operator: Operator) -> Result<Expr> {
    let name = call.name;
    Ok(null_on_error(name, binary(call, operator)?))
}

/// Puts the outermost call of `expr` in try mode, and prints it as a call of `name`.
pub fn null_on_error(name: &'static str, mut expr: Expr) -> Expr {
    if let Expr::Call(call, _) = &mut expr {
        let call = Arc::make_mut(call);
        call.name = Cow::Borrowed(name);
        call.notation = Notation::Call;
        call.mode = Mode::Try;
        call.can_fail = false;
    }
    expr
}

impl Environment {
    /// Binds `left operator right`, on numbers, dates, timestamps or intervals.
    pub fn arithmetic(&self, left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
        let left = self.string_as_double(left, &right)?;
        let right = self.string_as_double(right, &left)?;
        let left_type = type_beside(&left, &right);
        let right_type = type_beside(&right, &left);
        if is_temporal(&left_type) || is_temporal(&right_type) {
            return self.time_arithmetic(left, operator, right);
        }

        let common = match self.common_type(&left_type, &right_type) {
            // Spark divides a bare NULL as a DOUBLE, even by a decimal.
            Some(Type::Decimal(..)) if left_type == Type::Null && operator == Operator::Divide => {
                Some(Type::Double)
            }
            common => common,
        };
        let common = computation_type(common, operator).map_err(|class| {
            error!(
                class,
                "Cannot compute \"({left} {} {right})\", on {} and {}.",
                operator.symbol(),
                left.data_type().sql(),
                right.data_type().sql()
            )
        })?;
        let left = self.string_as_integer(left, &right_type)?;
        let right = self.string_as_integer(right, &left_type)?;

        let signature = Signature::new(&left_type, operator, &right_type, common, self.semantics);
        let left = self.cast(left, &signature.left)?;
        let right = self.cast(right, &signature.right)?;
        let is_safe = signature.is_total || is_safe_division(operator, &right, &signature.returns);
        Invocation::new(operator.function(), vec![left, right], self)
            .safe_if(is_safe)
            .legacy_unless_ansi()
            .returns(signature.returns)
    }

    /// Outside ANSI mode, a string is a DOUBLE beside anything but a time or an interval.
    fn string_as_double(&self, operand: Expr, other: &Expr) -> Result<Expr> {
        if self.is_ansi() || operand.data_type() != Type::String || is_temporal(&other.data_type())
        {
            return Ok(operand);
        }
        self.cast(operand, &Type::Double)
    }

    /// Beside an integer a string is an integer, even in a division.
    fn string_as_integer(&self, operand: Expr, other: &Type) -> Result<Expr> {
        if operand.data_type() == Type::String && other.is_integral() {
            return self.cast(operand, &Type::BigInt);
        }
        Ok(operand)
    }
}

fn is_temporal(data_type: &Type) -> bool {
    data_type.is_datetime()
        || data_type.is_interval()
        || matches!(data_type, Type::Time(_) | Type::CalendarInterval)
}

/// The type in which an operator computes, given the `common` type of its operands, or else the
/// class of the error.
fn computation_type(common: Option<Type>, operator: Operator) -> Result<Type, &'static str> {
    let Some(common) = common else {
        return Err("DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES");
    };
    let is_decimal = matches!(common, Type::Decimal(..));
    match operator {
        Operator::IntegerDivide if common.is_integral() || common == Type::Null => Ok(Type::BigInt),
        _ if common == Type::Null => Ok(Type::Double),
        _ if is_decimal => Ok(common),
        Operator::Divide if common.is_numeric() => Ok(Type::Double),
        _ if common.is_numeric() && operator != Operator::IntegerDivide => Ok(common),
        _ => Err("DATATYPE_MISMATCH.BINARY_OP_WRONG_TYPE"),
    }
}

/// The types of an operator's operands and result.
struct Signature {
    left: Type,
    right: Type,
    returns: Type,
    /// Whether all operands of these types have a result.
    is_total: bool,
}

impl Signature {
    /// Decimals keep their own precisions and scales. Other operands get the `common` type.
    fn new(
        left: &Type,
        operator: Operator,
        right: &Type,
        common: Type,
        semantics: Semantics,
    ) -> Self {
        if let Type::Decimal(precision, scale) = common
            && operator != Operator::IntegerDivide
        {
            let fallback = Digits { precision, scale };
            let left = Digits::of_type(left).unwrap_or(fallback);
            let right = Digits::of_type(right).unwrap_or(fallback);
            let result = Digits::of_result(left, operator, right, semantics.allows_precision_loss);
            let operation = DecimalOperation::new(left, operator, right, result);
            return Self {
                left: left.to_type(),
                right: right.to_type(),
                returns: result.to_type(),
                is_total: !operation.can_fail(),
            };
        }
        let returns = match operator {
            Operator::IntegerDivide => Type::BigInt,
            _ => common.clone(),
        };
        Self {
            is_total: common.is_floating() && !operator.divides(),
            left: common.clone(),
            right: common,
            returns,
        }
    }
}

/// Whether this is a division or a remainder that cannot fail, because of its constant divisor.
fn is_safe_division(operator: Operator, divisor: &Expr, returns: &Type) -> bool {
    if !operator.divides() {
        return false;
    }
    if divisor.as_integer().is_some_and(|divisor| divisor > 0) {
        return true;
    }
    let is_nonzero = match divisor.as_literal() {
        Some(ScalarValue::Float64(Some(value))) => *value != 0.0,
        Some(ScalarValue::Decimal128(Some(value), ..)) => *value != 0,
        _ => false,
    };
    // A decimal quotient may outgrow 38 digits, and a positive remainder the digits of the
    // narrower operand.
    let always_fits = match *returns {
        Type::Decimal(precision, _) => {
            precision < MAX_PRECISION && operator != Operator::PositiveRemainder
        }
        _ => operator != Operator::IntegerDivide,
    };
    is_nonzero && always_fits
}

fn bind_negative(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=1)?;
    if call.type_of(0) == Type::CalendarInterval {
        return call.environment.negate_calendar_interval(call.operand(0));
    }
    change_sign(call)
}

fn bind_positive(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=1)?;
    if call.type_of(0) == Type::CalendarInterval {
        return Ok(call.operand(0));
    }
    Ok(call.takes_number_or_interval()?.operand(0))
}

/// Only the least integer or interval of a type has no negation. That of an interval is an error
/// even outside ANSI mode.
fn change_sign(call: Invocation) -> Result<Expr> {
    let mut call = call.takes_number_or_interval()?;
    if call.type_of(0).is_integral() {
        call = call.legacy_unless_ansi();
    }
    let is_symmetric = matches!(
        call.type_of(0),
        Type::Float | Type::Double | Type::Decimal(..)
    );
    call.safe_if(is_symmetric).returns_first_type()
}
