//! The values and types of literals.

use datafusion::scalar::ScalarValue;

use crate::base::error::{Error, Result, bail, error};
use crate::base::types::calendar_interval::CalendarInterval;
use crate::base::types::text::parse_decimal;
use crate::base::types::time::MICROS_PER_DAY;
use crate::base::types::time_of_day::{DEFAULT_TIME_PRECISION, MAX_TIME_PRECISION};
use crate::base::types::{MAX_PRECISION, Type};
use crate::expr::Expr;
use crate::frontend::sql::ast::{self, TypedString, Value};
use crate::frontend::sql::intervals::standard_interval;
use crate::frontend::sql::spark_type;
use crate::functions::Environment;
use crate::functions::cast::OnFailure;
use crate::functions::encoding::unhex;

/// Binds a literal that is not preceded by the name of its type.
pub fn literal(value: &Value) -> Result<Expr> {
    match value {
        Value::Number(digits, is_long) if *is_long => number(&format!("{digits}L")),
        Value::Number(digits, _) => number(digits),
        Value::SingleQuotedString(text) => Ok(Expr::string(text)),
        Value::Boolean(value) => Ok(Expr::boolean(*value)),
        Value::Null => Ok(Expr::null(Type::Null)),
        Value::HexStringLiteral(digits) => match unhex(digits.as_bytes()) {
            Some(bytes) => Ok(Expr::Literal(
                ScalarValue::Binary(Some(bytes)),
                Type::Binary,
            )),
            None => bail!("INVALID_TYPED_LITERAL", "X'{digits}' is not hexadecimal."),
        },
        other => Err(Error::unsupported(format_args!("the literal {other}"))),
    }
}

/// Binds a number, which may have a sign, and a suffix that names its type. Without a suffix it is
/// the first of INT, BIGINT and DECIMAL that holds it, or a DOUBLE if it has an exponent.
pub fn number(text: &str) -> Result<Expr> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let suffix = text[digits.len()..].to_ascii_uppercase();
    let value = match suffix.as_str() {
        "Y" => digits.parse::<i8>().ok().map(ScalarValue::from),
        "S" => digits.parse::<i16>().ok().map(ScalarValue::from),
        "L" => digits.parse::<i64>().ok().map(ScalarValue::from),
        "F" => digits
            .parse::<f32>()
            .ok()
            .filter(|value| value.is_finite())
            .map(ScalarValue::from),
        "" if let Ok(value) = digits.parse::<i32>() => Some(value.into()),
        "" if let Ok(value) = digits.parse::<i64>() => Some(value.into()),
        "" if !digits.contains(['e', 'E']) => return decimal(digits),
        "BD" => return decimal(digits),
        _ => digits
            .parse::<f64>()
            .ok()
            .filter(|value| value.is_finite())
            .map(ScalarValue::from),
    };
    let Some(value) = value else {
        bail!(
            "INVALID_NUMERIC_LITERAL_RANGE",
            "{text} is out of the range of its type."
        );
    };
    let data_type = Type::from_arrow(&value.data_type())?;
    Ok(Expr::Literal(value, data_type))
}

/// Binds a decimal, with just the precision and the scale that its digits need.
fn decimal(digits: &str) -> Result<Expr> {
    let too_long = || {
        error!(
            "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
            "{digits} has more than {MAX_PRECISION} digits."
        )
    };
    let (mantissa, exponent) = digits.split_once(['e', 'E']).unwrap_or((digits, "0"));
    let exponent: i32 = exponent.parse().map_err(|_| too_long())?;
    let (_, fraction) = mantissa.split_once('.').unwrap_or_default();
    let scale = (fraction.len() as i64 - i64::from(exponent)).max(0);
    if scale > i64::from(MAX_PRECISION) {
        return Err(too_long());
    }
    let scale = scale as u8;

    let unscaled = parse_decimal(digits, scale).ok_or_else(too_long)?;
    let significant_digits = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    let precision = significant_digits.max(scale);
    if precision > MAX_PRECISION {
        return Err(too_long());
    }
    let value = ScalarValue::Decimal128(Some(unscaled), precision, scale as i8);
    Ok(Expr::Literal(value, Type::Decimal(precision, scale)))
}

/// Keeps a folded constant from being typed as a literal in arithmetic with a decimal.
///
/// There, an integer literal has only the digits that it needs. A constant such as `CAST(1 AS INT)`
/// or `1 + 1` looks the same once it is folded, but it must have all the digits of its type. Only
/// the `written` forms of the operands tell the two apart.
pub fn widen_constants_beside_decimal<'s>(
    environment: &Environment,
    written: impl IntoIterator<Item = &'s ast::Expr>,
    operands: &mut [Expr],
) -> Result<()> {
    if !operands
        .iter()
        .any(|operand| matches!(operand.data_type(), Type::Decimal(..)))
    {
        return Ok(());
    }
    for (syntax, operand) in written.into_iter().zip(operands) {
        if operand.as_integer().is_some()
            && !is_literal(syntax)
            && let Some((precision, scale)) = operand.data_type().as_decimal()
        {
            *operand = environment.cast(operand.clone(), &Type::Decimal(precision, scale))?;
        }
    }
    Ok(())
}

fn is_literal(syntax: &ast::Expr) -> bool {
    match syntax {
        ast::Expr::Nested(inner) => is_literal(inner),
        ast::Expr::UnaryOp {
            op: ast::UnaryOperator::Minus,
            expr,
        } => {
            matches!(**expr, ast::Expr::Value(_))
        }
        other => matches!(other, ast::Expr::Value(_)),
    }
}

/// Binds a date, a time, a timestamp or an interval.
pub fn typed_literal(environment: &Environment, literal: &TypedString) -> Result<Expr> {
    let data_type = spark_type(&literal.data_type)?;
    let is_interval = data_type.is_interval() || data_type == Type::CalendarInterval;
    let parse = |text: &str, target: Type| {
        environment.cast_or(Expr::string(text), &target, OnFailure::Null)
    };
    let value = match &literal.value.value {
        _ if is_interval && environment.semantics.has_legacy_intervals => mixed_interval(literal),
        _ if is_interval => Some(single_interval(literal)?),
        Value::SingleQuotedString(text) if data_type.is_time() => type_of_time(text)
            .map(|time| parse(text, time))
            .transpose()?,
        Value::SingleQuotedString(text) if data_type.is_datetime() => {
            Some(parse(text, data_type.clone())?)
        }
        _ => bail!(
            "UNSUPPORTED_TYPED_LITERAL",
            "There are no {} literals. Use CAST.",
            data_type.sql()
        ),
    };
    match value {
        Some(Expr::Literal(value, data_type)) if !value.is_null() => {
            Ok(Expr::Literal(value, data_type))
        }
        _ => {
            let start = literal.value.span.start;
            let error = error!(
                "INVALID_TYPED_LITERAL",
                "{} is not a valid {}.",
                literal.value,
                data_type.sql()
            );
            Err(error.at(start.line, start.column))
        }
    }
}

/// A TIME literal has six decimals, or as many more as are written.
fn type_of_time(text: &str) -> Option<Type> {
    let (_, fraction) = text.split_once('.').unwrap_or_default();
    let written = fraction.bytes().take_while(u8::is_ascii_digit).count();
    let precision = written.max(DEFAULT_TIME_PRECISION.into());
    (precision <= MAX_TIME_PRECISION.into()).then_some(Type::Time(precision as u8))
}

/// An interval of the standard, which counts either months or microseconds.
fn single_interval(literal: &TypedString) -> Result<Expr> {
    let Some((count, data_type)) = standard_interval(literal) else {
        let start = literal.value.span.start;
        let error = error!(
            "PARSE_SYNTAX_ERROR",
            "{} mixes months with smaller units, or is too long. Add two intervals, use \
             `make_interval`, or set spark.sql.legacy.interval.enabled.",
            literal.value
        );
        return Err(error.at(start.line, start.column));
    };
    let value = match data_type {
        Type::YearMonth(..) => ScalarValue::IntervalYearMonth(count.try_into().ok()),
        _ => ScalarValue::DurationMicrosecond(Some(count)),
    };
    Ok(Expr::Literal(value, data_type))
}

/// An interval as Spark read it before 3.2. `36 HOURS` are then not a day and a half.
fn mixed_interval(literal: &TypedString) -> Option<Expr> {
    let interval = match &literal.value.value {
        Value::SingleQuotedString(text) => CalendarInterval::parse(text)?,
        _ => {
            let parts = match standard_interval(literal)? {
                (months, Type::YearMonth(..)) => [months, 0, 0],
                (micros, _) => [0, micros / MICROS_PER_DAY, micros % MICROS_PER_DAY],
            };
            CalendarInterval::from_parts(parts.map(i128::from))?
        }
    };
    let value = ScalarValue::IntervalMonthDayNano(Some(interval.into()));
    Some(Expr::Literal(value, Type::CalendarInterval))
}
