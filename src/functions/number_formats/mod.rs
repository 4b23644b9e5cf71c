//! `to_char` and `to_number`, which write and read numbers by formats such as `$9,999.00S`.
//!
//! `format` compiles a format, and `write` and `read` apply one.

mod format;
mod read;
mod write;

use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{self, String as Text};
use crate::base::types::{MAX_PRECISION, quote_text};
use crate::expr::kernel::{Kernel, per_row};
use crate::expr::{Call, Constant, Expr};
use format::NumberFormat;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["to_char", "to_varchar"])
        .usage(
            "(value, format): a number in a format of 0 9 , . $ S MI PR, a time in a Java pattern, \
             or a binary as 'base64', 'hex' or 'utf-8'",
        )
        .example("to_char(-1250.5, '$9,999.00S')", "$1,250.50-")
        .bind(bind_to_char)
        .kernel(to_char_kernel),
    Definition::named(&["to_number"])
        .usage("(text, format): the decimal that it spells in a format of 0 9 , . $ S MI PR")
        .example("to_number('$1,250.5-', '$9,999.00S')", "-1250.50")
        .bind(bind_to_number)
        .can_fail()
        .kernel(to_number_kernel),
    Definition::named(&["try_to_number"])
        .usage("(text, format): as to_number, or NULL")
        .example("try_to_number('1250', '9,999')", "NULL")
        .bind(bind_to_number)
        .kernel(try_to_number_kernel),
];

/// Removes the format, which is the second operand, and returns its text unless it is NULL.
fn take_format(call: &mut Invocation) -> Result<Option<String>> {
    let format = call.constant(1)?.as_text().map(str::to_uppercase);
    call.operands.truncate(1);
    Ok(format)
}

fn kept_format(call: &Call) -> Result<NumberFormat> {
    NumberFormat::new(call.text().ok_or_else(|| call.missing_constant())?)
}

fn bind_to_char(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    // These are the decimals to which Spark casts the other types.
    let (precision, scale) = match call.type_of(0) {
        time if time.is_datetime() || time.is_time() => {
            return call.environment.call("date_format", call.operands);
        }
        Type::Binary => return bind_binary_to_char(call),
        Type::Float => (14, 7),
        Type::Double => (30, 15),
        other => other.as_decimal().unwrap_or((MAX_PRECISION, 18)),
    };
    let mut call = call.takes(&[Type::Decimal(precision, scale), Text])?;
    let Some(format) = take_format(&mut call)? else {
        return Ok(Expr::null(Text));
    };
    NumberFormat::new(&format)?;
    call.with_constant(Constant::Text(format)).returns(Text)
}

fn bind_binary_to_char(call: Invocation) -> Result<Expr> {
    let environment = call.environment;
    let format = call.constant(1)?;
    let bytes = call.operand(0);
    let name = format.as_text().unwrap_or_default();
    match name.trim().to_lowercase().as_str() {
        "base64" => environment.call("base64", vec![bytes]),
        "hex" => environment.call("hex", vec![bytes]),
        "utf-8" => environment.call("decode", vec![bytes, Expr::string("UTF-8")]),
        _ => bail!(
            "INVALID_PARAMETER_VALUE.BINARY_FORMAT",
            "The format of a binary must be 'base64', 'hex' or 'utf-8', not \"{format}\"."
        ),
    }
}

fn to_char_kernel(call: &Call) -> Result<Kernel> {
    let format = kept_format(call)?;
    let (_, scale) = call.operand_types[0].as_decimal().unwrap_or_default();
    per_row(call, move |row| format.write(row.decimal(0), scale))
}

fn bind_to_number(call: Invocation) -> Result<Expr> {
    let mut call = call.takes(&[Text, Text])?;
    let Some(text) = take_format(&mut call)? else {
        return Ok(Expr::null(Type::Decimal(10, 0)));
    };
    let format = NumberFormat::new(&text)?;
    let precision = format.whole_digits() + format.scale;
    if precision > MAX_PRECISION.into() {
        bail!(
            "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
            "The format has {precision} digits, and a decimal at most {MAX_PRECISION}."
        );
    }
    call.with_constant(Constant::Text(text))
        .returns(Type::Decimal(precision as u8, format.scale as u8))
}

fn to_number_kernel(call: &Call) -> Result<Kernel> {
    let format = kept_format(call)?;
    let format_text = quote_text(call.text().unwrap_or_default());
    per_row(call, move |row| -> Result<i128> {
        match format.read(row.text(0)) {
            Some(unscaled) => Ok(unscaled),
            None => bail!(
                "INVALID_FORMAT.MISMATCH_INPUT",
                "'{}' does not fit the format {format_text}. Use `try_to_number` to get NULL \
                 instead.",
                row.text(0)
            ),
        }
    })
}

fn try_to_number_kernel(call: &Call) -> Result<Kernel> {
    let format = kept_format(call)?;
    per_row(call, move |row| format.read(row.text(0)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::NumberFormat;

    const FORMATS: [&str; 5] = [
        "S000,000.99",
        "$000000D00MI",
        "000G000.00PR",
        "MI$000000.99",
        "999999.99S",
    ];

    proptest! {
        #![proptest_config(crate::seeded_cases(500))]

        #[test]
        fn a_number_that_fits_its_format_is_read_back(
            format in prop::sample::select(&FORMATS[..]),
            cents in -99_999_999i128..=99_999_999,
        ) {
            let format = NumberFormat::new(format).unwrap();
            prop_assert_eq!(format.read(format.write(cents, 2).trim()), Some(cents));
        }
    }
}
