//! The markers `?` and `:name` in the statement that EXECUTE IMMEDIATE runs.
//!
//! Each marker gives way to its value once the statement is cut into tokens, so no value is ever
//! read as SQL. A value that a command could want, such as a string, becomes a literal's token, and
//! works wherever a literal does. Any other becomes a numbered placeholder, for the binder.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};
use itertools::Itertools;

use super::tokens::is_blank;
use crate::base::error::{Error, Result, bail, error};
use crate::base::types::text::scalar_text;
use crate::base::types::time::Zone;
use crate::base::types::{Type, quote_text};
use crate::expr::Expr;

/// An item of USING.
pub struct Argument {
    pub name: Option<String>,
    /// A literal.
    pub value: Expr,
}

/// A marker that has got its value.
pub struct BoundMarker {
    pub span: Span,
    /// The value as SQL, for the text that a view or a function keeps. Not every type has one.
    pub sql: Option<String>,
}

/// A marker as it is written.
struct Marker<'t> {
    name: Option<&'t str>,
    span: Span,
}

/// The index of the argument that a numbered placeholder stands for.
pub fn argument_index(placeholder: &str) -> Option<usize> {
    placeholder.strip_prefix('?')?.parse().ok()
}

/// Replaces each marker among `tokens` by its argument.
pub fn substitute_markers(
    tokens: &[TokenWithSpan],
    arguments: &[Argument],
) -> Result<(Vec<TokenWithSpan>, Vec<BoundMarker>)> {
    let markers = (0..tokens.len())
        .filter_map(|start| Some((start, marker_at(tokens, start, arguments)?)))
        .collect_vec();
    let mut kinds = markers.iter().map(|(_, marker)| marker.name.is_some());
    if !kinds.all_equal() {
        bail!(
            "INVALID_QUERY_MIXED_QUERY_PARAMETERS",
            "A statement takes its parameters by `?` or by `:name`, but not in both ways."
        );
    }

    let mut result = Vec::with_capacity(tokens.len());
    let mut bound = Vec::new();
    let mut copied = 0;
    for (position, (start, Marker { name, span })) in markers.into_iter().enumerate() {
        let index = find_argument(name, position, arguments)
            .map_err(|error| error.at(span.start.line, span.start.column))?;
        let value = &arguments[index].value;
        let placeholder = || vec![Token::Placeholder(format!("?{index}"))];
        let replacement = literal_tokens(value).unwrap_or_else(placeholder);

        result.extend_from_slice(&tokens[copied..start]);
        let located = |token| TokenWithSpan::new(token, span);
        result.extend(replacement.into_iter().map(located));
        copied = start + if name.is_some() { 2 } else { 1 };
        let sql = literal_sql(value);
        bound.push(BoundMarker { span, sql });
    }
    result.extend_from_slice(&tokens[copied..]);
    Ok((result, bound))
}

/// The marker that starts at a token. A colon also starts a path, as in `v:a`, and a member's type,
/// as in `STRUCT<a:INT>`. Those follow their operand closely, or else name no argument.
fn marker_at<'t>(
    tokens: &'t [TokenWithSpan],
    start: usize,
    arguments: &[Argument],
) -> Option<Marker<'t>> {
    let span = tokens[start].span;
    match &tokens[start].token {
        Token::Placeholder(text) if text == "?" => return Some(Marker { name: None, span }),
        Token::Colon => {}
        _ => return None,
    }
    let next = tokens.get(start + 1)?;
    let Token::Word(word) = &next.token else {
        return None;
    };
    let name = Some(word.value.as_str());

    let earlier = &tokens[..start];
    let is_close = !is_blank(earlier.last()?);
    let is_argument = || arguments.iter().any(|given| given.name.as_deref() == name);
    let is_marker = match &earlier.iter().rfind(|token| !is_blank(token))?.token {
        Token::Word(before) if before.keyword != Keyword::NoKeyword => !is_close,
        Token::Word(_) | Token::RParen | Token::RBracket | Token::Placeholder(_) => {
            !is_close && is_argument()
        }
        // Spark joins a string and a marker, as in `'sales_':year`, and has no path on a string.
        Token::SingleQuotedString(_) => is_argument() || !is_close,
        _ => true,
    };
    let span = span.union(&next.span);
    is_marker.then_some(Marker { name, span })
}

/// The index of the argument for a marker, which has a name or else goes by its position.
fn find_argument(name: Option<&str>, position: usize, arguments: &[Argument]) -> Result<usize> {
    let Some(name) = name else {
        if position >= arguments.len() {
            return Err(unbound_marker("?"));
        }
        return Ok(position);
    };
    if arguments.iter().any(|argument| argument.name.is_none()) {
        bail!(
            "ALL_PARAMETERS_MUST_BE_NAMED",
            "The statement has the marker :{name}, so each item of USING needs a name, as in \
             USING 1 AS {name}."
        );
    }
    let has_name = |argument: &Argument| argument.name.as_deref() == Some(name);
    let index = arguments.iter().position(has_name);
    index.ok_or_else(|| unbound_marker(&format!(":{name}")))
}

pub fn unbound_marker(marker: &str) -> Error {
    error!(
        "UNBOUND_SQL_PARAMETER",
        "The parameter {marker} has no value. EXECUTE IMMEDIATE gives it one with USING."
    )
}

/// The text of a literal that is not NULL, as a cast to STRING in UTC writes it.
fn text_of(value: &Expr) -> Option<String> {
    scalar_text(value.as_literal()?, &value.data_type(), Zone::UTC).ok()?
}

fn literal_tokens(value: &Expr) -> Option<Vec<Token>> {
    let is_natural = value.as_integer().is_some_and(|number| number >= 0);
    Some(match value.data_type() {
        Type::String => vec![Token::SingleQuotedString(value.as_text()?.to_owned())],
        Type::Boolean => vec![Token::make_keyword(&text_of(value)?)],
        Type::Int if is_natural => vec![Token::Number(text_of(value)?, false)],
        Type::BigInt if is_natural => vec![Token::Number(text_of(value)? + "L", false)],
        Type::Date => vec![
            Token::make_keyword("DATE"),
            Token::SingleQuotedString(text_of(value)?),
        ],
        _ => return None,
    })
}

fn literal_sql(value: &Expr) -> Option<String> {
    if let Some(tokens) = literal_tokens(value) {
        let token_sql = |token: &Token| match token {
            Token::SingleQuotedString(text) => quote_text(text),
            other => other.to_string(),
        };
        return Some(tokens.iter().map(token_sql).join(" "));
    }
    let data_type = value.data_type();
    let operand = match &data_type {
        _ if value.is_null_literal() => "NULL".to_owned(),
        Type::Binary | Type::Variant => return None,
        nested if nested.is_nested() => return None,
        Type::Timestamp => quote_text(&(text_of(value)? + "Z")),
        _ => quote_text(&text_of(value)?),
    };
    Some(format!("CAST({operand} AS {})", data_type.sql()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::frontend::sql::tokens::tokenize;

    proptest! {
        #![proptest_config(crate::seeded_cases(500))]

        #[test]
        fn a_string_stays_one_token_also_in_a_definition(text in r#"[a'"\\`;?:%_\n\-/* u0]{0,12}"#) {
            let arguments = [Argument { name: None, value: Expr::string(&text) }];
            let (tokens, markers) = substitute_markers(&tokenize("?").unwrap(), &arguments).unwrap();
            let kept = tokenize(markers[0].sql.as_ref().unwrap()).unwrap();
            for tokens in [tokens, kept] {
                let tokens = tokens.into_iter().map(|token| token.token).collect_vec();
                prop_assert_eq!(tokens, [Token::SingleQuotedString(text.clone())]);
            }
        }
    }
}
