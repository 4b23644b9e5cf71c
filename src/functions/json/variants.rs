//! Makes VARIANTs of JSON.

use datafusion::arrow::array::{ArrayRef, StringViewArray};

use super::columns::Slot;
use super::{Dialect, JsonNode, Kind, Value, parse};
use crate::base::error::{Error, Result, error};
use crate::base::types::variant::{Scalar, VariantArrayBuilder, VariantBuilder};
use crate::functions::cast::OnFailure;

/// Jackson's limit on the length of a number.
const MAX_NUMBER_LENGTH: usize = 1000;

/// An error shows this much of a text.
const SHOWN_CHARACTERS: usize = 200;

/// Computes `parse_json` or `try_parse_json`.
pub fn parse_variants(texts: &StringViewArray, on_failure: OnFailure) -> Result<ArrayRef> {
    let mut variants = VariantArrayBuilder::default();
    let mut nodes = Vec::new();
    for text in texts {
        match text.map(|text| variants.append(|builder| write_text(builder, text, &mut nodes))) {
            Some(Ok(())) => {}
            Some(Err(error)) if on_failure != OnFailure::Null => return Err(error),
            _ => variants.append_null(),
        }
    }
    Ok(variants.finish())
}

/// An array with a VARIANT for each of `slots`. It is NULL for a value that none can hold.
pub fn build_variants(slots: &[Slot]) -> ArrayRef {
    let mut variants = VariantArrayBuilder::default();
    for slot in slots {
        let value = slot.written;
        let appended = value.map(|value| variants.append(|builder| write_value(builder, value)));
        if !matches!(appended, Some(Ok(()))) {
            variants.append_null();
        }
    }
    variants.finish()
}

fn write_text(builder: &mut VariantBuilder, text: &str, nodes: &mut Vec<JsonNode>) -> Result<()> {
    nodes.clear();
    let end = parse(text.as_bytes(), Dialect::Strict, nodes)
        .map_err(|error| not_a_variant(text, error.problem))?;
    let value = Value::new(text, nodes).ok_or_else(|| not_a_variant(text, "it is empty"))?;

    // Spark looks at what follows the value only to find where a number ends.
    let is_number = matches!(value.kind(), Kind::Integer | Kind::Fraction);
    if is_number && text[end..].starts_with(|next| !matches!(next, ' ' | '\t' | '\n' | '\r')) {
        return Err(not_a_variant(text, "a number is misspelled"));
    }
    write_value(builder, value).map_err(|error| match error.class() {
        "VARIANT_DUPLICATE_KEY" => not_a_variant(text, "an object has a key twice"),
        _ => error,
    })
}

fn not_a_variant(text: &str, problem: &str) -> Error {
    error!(
        "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION",
        "Cannot parse '{text:.SHOWN_CHARACTERS$}' as JSON: {problem}. Use `try_parse_json` to get \
         NULL instead."
    )
}

fn write_value(builder: &mut VariantBuilder, value: Value) -> Result<()> {
    match value.kind() {
        Kind::Null => builder.scalar(Scalar::Null),
        Kind::Boolean => builder.scalar(Scalar::Boolean(value.raw() == "true")),
        Kind::String | Kind::BareKey => builder.scalar(Scalar::String(&value.text())),
        Kind::Integer | Kind::Fraction | Kind::NonFinite => builder.scalar(number(value.raw())?),
        Kind::Array => builder.array(value.elements(), write_value),
        Kind::Object => builder.object(value.members(), write_value),
    }
}

/// A number is exact unless it has an exponent or too many digits.
fn number(text: &str) -> Result<Scalar<'static>> {
    if let Ok(integer) = text.parse() {
        return Ok(Scalar::Integer(integer));
    }
    if text.len() > MAX_NUMBER_LENGTH {
        return Err(not_a_variant(text, "a number has over 1,000 digits"));
    }
    let double = || text.parse().ok().map(Scalar::Double);
    let number = decimal(text).or_else(double);
    number.ok_or_else(|| not_a_variant(text, "a number is misspelled"))
}

fn decimal(text: &str) -> Option<Scalar<'static>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let unscaled = [whole, fraction].concat().parse().ok()?;
    Scalar::decimal(unscaled, fraction.len().try_into().ok()?)
}
