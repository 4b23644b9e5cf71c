//! Interval literals: `INTERVAL 1 DAY 2 HOURS`, `INTERVAL '1 day'` and
//! `INTERVAL '1-2' YEAR TO MONTH`.

use datafusion::sql::sqlparser::ast::{Expr, TypedString, Value};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::dialect::typed_literal;
use super::spark_type;
use crate::base::types::Type;
use crate::base::types::calendar_interval::CalendarInterval;
use crate::base::types::interval::{self, Unit};
use crate::base::types::syntax::{peek_word, take_word};

/// Parses an interval into a typed literal. The value of `'1-2' YEAR TO MONTH` is a number of months
/// or of microseconds. Amounts with their units stay text, since a setting decides their type.
pub fn parse_interval(parser: &mut Parser) -> Result<Expr, ParserError> {
    let keyword = parser.next_token();
    let words = take_amounts_and_units(parser);
    let interval = match words.as_slice() {
        [fields, first_unit] if take_word(parser, "TO") => {
            let parsed = parse_fields(fields, first_unit, &parser.parse_identifier()?.value);
            parsed.map(|(count, data_type)| (Value::Number(count.to_string(), false), data_type))
        }
        _ => {
            let text = words.join(" ");
            let is_valid = CalendarInterval::parse(&text).is_some();
            is_valid.then_some((Value::SingleQuotedString(text), Type::CalendarInterval))
        }
    };
    let Some((value, data_type)) = interval else {
        return Err(ParserError::ParserError(format!(
            "'{}' is not an interval{}",
            words.join(" "),
            keyword.span.start
        )));
    };
    Ok(typed_literal(&data_type, value.with_span(keyword.span)))
}

/// Consumes `[+ | -] amount unit` as often as it comes, and returns the amounts and units in turn.
/// The first amount may have no unit, since a string such as `'1 day'` holds its own.
fn take_amounts_and_units(parser: &mut Parser) -> Vec<String> {
    let mut words = Vec::new();
    loop {
        let first = &parser.peek_token_ref().token;
        let amount_index = if matches!(first, Token::Minus | Token::Plus) {
            1
        } else {
            0
        };
        let (Token::Number(amount, _) | Token::SingleQuotedString(amount)) =
            &parser.peek_nth_token_ref(amount_index).token
        else {
            return words;
        };
        let amount = if *first == Token::Minus {
            negated(amount)
        } else {
            amount.clone()
        };

        match peek_word(parser, amount_index + 1) {
            Some(unit) if interval::unit_word(unit).is_some() => {
                words.extend([amount, unit.to_owned()]);
                skip_tokens(parser, amount_index + 2);
            }
            _ if words.is_empty() => {
                skip_tokens(parser, amount_index + 1);
                return vec![amount];
            }
            // This is the next operand, as in `INTERVAL 1 DAY + 1`.
            _ => return words,
        }
    }
}

/// The months or the microseconds of a literal from [`parse_interval`], with the standard's type
/// for it. One that mixes months with days has none.
pub fn standard_interval(literal: &TypedString) -> Option<(i64, Type)> {
    match (&literal.value.value, spark_type(&literal.data_type).ok()?) {
        (Value::Number(count, _), data_type) => Some((count.parse().ok()?, data_type)),
        (Value::SingleQuotedString(text), Type::CalendarInterval) => interval::parse_units(text),
        _ => None,
    }
}

fn negated(amount: &str) -> String {
    match amount.strip_prefix('-') {
        Some(positive) => positive.to_owned(),
        None => format!("-{amount}"),
    }
}

fn skip_tokens(parser: &mut Parser, count: usize) {
    for _ in 0..count {
        parser.advance_token();
    }
}

/// The value and the type of `'fields' first_unit TO last_unit`.
fn parse_fields(fields: &str, first_unit: &str, last_unit: &str) -> Option<(i64, Type)> {
    let first = Unit::named(first_unit)?;
    let last = Unit::named(last_unit)?;
    let data_type = interval::spanning(first, last)?;
    Some((interval::parse_fields(fields, first, last)?, data_type))
}
