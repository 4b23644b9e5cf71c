//! LIKE, and regular expressions in Java's syntax.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::kernels::comparison;
use fancy_regex::{Captures, Regex};

use super::strings::offset_of;
use super::{Definition, Invocation, scalar};
use crate::error::{Error, Result, bail, error};
use crate::expr::kernel::{Operand, Outcome, Row, map_rows};
use crate::expr::{Expr, Function, Notation};
use crate::types::Type::{self, Int, String as Text};

pub const FUNCTIONS: &[Definition] = &[
    scalar("like", "(text, pattern[, escape]): whether it matches, with % for any text and _ for one character", like),
    scalar("ilike", "(text, pattern[, escape]): as like, ignoring case", |call| {
        let mut call = call.arity(2..=3)?;
        for position in 0..2 {
            call.operands[position] = call.environment.call("lower", vec![call.operand(position)])?;
        }
        like(call)
    }),
    scalar("rlike regexp_like regexp", "(text, regex): whether a part of it matches", |call| {
        with_regex(call.takes(&[Text, Text])?, Type::Boolean, false, |regex, row| {
            regex.is_match(row.text(0)).map_err(gave_up)
        })
    }),
    scalar("regexp_count", "(text, regex): the number of matches", |call| {
        with_regex(call.takes(&[Text, Text])?, Int, false, |regex, row| Ok(matches(regex, row.text(0))?.len() as i64))
    }),
    scalar("regexp_substr", "(text, regex): the first match, or NULL", |call| {
        with_regex(call.takes(&[Text, Text])?, Text, false, |regex, row| {
            Ok(regex
                .find(row.text(0))
                .map_err(gave_up)?
                .map(|found| found.as_str().to_owned())
                .filter(|found| !found.is_empty()))
        })
    }),
    scalar("regexp_extract", "(text, regex[, group]): a group of the first match, or ''", |call| {
        with_regex(call.defaults(2, &[Expr::int(1)])?.takes(&[Text, Text, Int])?, Text, true, |regex, row| {
            regex.captures(row.text(0)).map_err(gave_up)?.map_or(Ok(String::new()), |found| group(&found, row.int(2)))
        })
    }),
    scalar("regexp_extract_all", "(text, regex[, group]): that group of each match", |call| {
        with_regex(
            call.defaults(2, &[Expr::int(1)])?.takes(&[Text, Text, Int])?,
            Type::array_of(Text),
            true,
            |regex, row| {
                matches(regex, row.text(0))?.iter().map(|found| group(found, row.int(2))).collect::<Result<Vec<_>>>()
            },
        )
    }),
    scalar("regexp_replace", "(text, regex, replacement[, start]): with each match replaced; $1 is a group", |call| {
        with_regex(call.defaults(3, &[Expr::int(1)])?.takes(&[Text, Text, Text, Int])?, Text, true, replace)
    }),
    scalar("split", "(text, regex[, limit]): the parts between the matches", |call| {
        with_regex(call.defaults(2, &[Expr::int(-1)])?.takes(&[Text, Text, Int])?, Type::array_of(Text), false, split)
    }),
];

/// Rewrites a pattern to use the backslash as its escape, which is the only one that Arrow knows.
fn like_pattern(pattern: &str, escape: char) -> Result<String> {
    let (mut characters, mut rewritten) = (pattern.chars(), String::new());
    while let Some(character) = characters.next() {
        let (character, is_literal) = match character {
            _ if character != escape => (character, false),
            _ => match characters.next() {
                Some(next) if next == escape || next == '%' || next == '_' => (next, true),
                Some(next) => bail!(
                    "INVALID_FORMAT.ESC_IN_THE_MIDDLE",
                    "In the pattern '{pattern}', the escape character cannot come before '{next}'."
                ),
                None => bail!(
                    "INVALID_FORMAT.ESC_AT_THE_END",
                    "The pattern '{pattern}' cannot end with its escape character."
                ),
            },
        };
        if character == '\\' || (is_literal && matches!(character, '%' | '_')) {
            rewritten.push('\\');
        }
        rewritten.push(character);
    }
    Ok(rewritten)
}

fn like(call: Invocation) -> Result<Expr> {
    let mut call = call.defaults(2, &[Expr::string("\\")])?.takes(&[Text, Text, Text])?;
    let escape = call.constant(2)?.as_text().and_then(|text| text.parse::<char>().ok());
    let escape = escape.ok_or_else(|| error!("INVALID_ESCAPE_CHAR", "The escape of LIKE must be one character."))?;
    let rewrite = Function::of_rows("like_pattern", Text, move |row| like_pattern(row.text(0), escape));
    let pattern = rewrite.written(Notation::Hidden).call(call.operands.split_off(1)).folded();
    let function = Function::new("LIKE", Type::Boolean, |operands, _| {
        Ok(Arc::new(comparison::like(&operands[0], &operands[1])?) as ArrayRef)
    });
    Ok(function.written(Notation::Infix).call(vec![call.operand(0), pattern]))
}

/// Java's character classes are ASCII only, and it has a few escapes of its own.
fn translate(java: &str) -> String {
    const POSIX: [&str; 13] = [
        "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit",
        "Space",
    ];
    let (mut rest, mut pattern, mut depth) = (java, String::new(), 0usize);
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match (character, rest.chars().next()) {
            ('\\', Some(escaped)) => {
                rest = &rest[escaped.len_utf8()..];
                let posix = POSIX.iter().find(|name| {
                    rest.strip_prefix('{')
                        .and_then(|rest| rest.strip_prefix(**name))
                        .is_some_and(|rest| rest.starts_with('}'))
                });
                let class = |members: &str| format!("[{}{members}]", if escaped.is_uppercase() { "^" } else { "" });
                pattern += &match (escaped, posix) {
                    ('d' | 'D', _) => class("0-9"),
                    ('w' | 'W', _) => class("0-9A-Za-z_"),
                    ('s' | 'S', _) => class(r"\x20\t\n\x0B\f\r"),
                    ('h' | 'H', _) => class(r"\t\p{Zs}"),
                    ('b', _) if depth == 0 => {
                        r"(?:(?<![0-9A-Za-z_])(?=[0-9A-Za-z_])|(?<=[0-9A-Za-z_])(?![0-9A-Za-z_]))".to_owned()
                    }
                    ('p' | 'P', Some(name)) => {
                        rest = &rest[name.len() + 2..];
                        class(&format!("[:{}:]", name.to_lowercase()))
                    }
                    ('Q', _) => {
                        let quoted;
                        (quoted, rest) = rest.split_once("\\E").unwrap_or((rest, ""));
                        regex::escape(quoted)
                    }
                    (plain, _) if !plain.is_ascii_alphanumeric() => regex::escape(&plain.to_string()),
                    _ => format!("\\{escaped}"),
                };
            }
            ('[', next) => {
                depth += 1;
                // Java reads [[:alpha:]] as a set of those characters.
                pattern += if depth > 1 && next == Some(':') { "[\\x3A" } else { "[" };
            }
            (']', _) if depth > 0 => {
                depth -= 1;
                pattern.push(']');
            }
            // Java's end of input also matches before a last line break.
            ('$', _) if depth == 0 && !java.contains("(?m") => pattern += r"(?=(?:\r\n|\n|\r)?\z)",
            ('.', _) if depth == 0 && !java.contains("(?s") && !java.contains("(?is") => {
                pattern += r"[^\n\r\u{85}\u{2028}\u{2029}]"
            }
            _ => pattern.push(character),
        }
    }
    pattern
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(&translate(pattern)).map_err(|_| {
        error!("INVALID_PARAMETER_VALUE.PATTERN", "'{pattern}' is not a regular expression that costql can read.")
    })
}

fn gave_up(_: fancy_regex::Error) -> Error {
    error!("REGEX_TOO_COMPLEX", "A regular expression backtracked over a million times on one value.")
}

/// Finishes with a rule that is given the second operand, compiled.
fn with_regex<V: 'static>(
    call: Invocation,
    returns: Type,
    can_fail: bool,
    rule: fn(&Regex, &Row) -> Result<V>,
) -> Result<Expr>
where
    Result<V>: Outcome,
{
    let fixed = call.operand(1).simplified().as_text().and_then(|pattern| compile(pattern).ok());
    let can_fail = can_fail || fixed.is_none();
    let function = Function::new(call.name, returns.clone(), move |operands: &[Operand], rows| {
        let mut latest: Option<(usize, Regex)> = None;
        map_rows(operands, rows, &returns, |row| match (&fixed, &latest) {
            (Some(regex), _) => rule(regex, row),
            (_, Some((index, regex))) if operands[1].array.as_string_view().value(*index) == row.text(1) => {
                rule(regex, row)
            }
            _ => rule(&latest.insert((row.cell(1).1, compile(row.text(1))?)).1, row),
        })
    });
    call.finish(function.failing(can_fail))
}

/// Unlike Rust, Java also finds an empty match right after a longer one.
fn matches<'t>(regex: &Regex, text: &'t str) -> Result<Vec<Captures<'t, str>>> {
    let (mut all, mut from) = (Vec::new(), 0);
    while from <= text.len()
        && let Some(found) = regex.captures_from_pos(text, from).map_err(gave_up)?
    {
        let range = whole(&found);
        from =
            range.end + if range.is_empty() { text[range.end..].chars().next().map_or(1, char::len_utf8) } else { 0 };
        all.push(found);
    }
    Ok(all)
}

fn whole(found: &Captures<str>) -> std::ops::Range<usize> {
    found.get(0).map_or(0..0, |whole| whole.range())
}

fn group(found: &Captures<str>, index: i64) -> Result<String> {
    if !(0..found.len() as i64).contains(&index) {
        bail!(
            "INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX",
            "The regular expression has groups 0 to {}, and no group {index}.",
            found.len() - 1
        );
    }
    Ok(found.get(index as usize).map_or("", |group| group.as_str()).to_owned())
}

fn replace(regex: &Regex, row: &Row) -> Result<String> {
    if row.int(3) < 1 {
        bail!("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", "The start of `regexp_replace` must be positive.");
    }
    if row.int(3) > 1 && row.int(3) > row.text(0).chars().count() as i64 {
        return Ok(row.text(0).to_owned());
    }
    let (before, text) = row.text(0).split_at(offset_of(row.text(0), row.int(3) as usize - 1));
    let (mut result, mut copied) = (before.to_owned(), 0);
    for found in matches(regex, text)? {
        result += &text[copied..whole(&found).start];
        expand(row.text(2), &found, &mut result).ok_or_else(|| {
            error!(
                "INVALID_REGEXP_REPLACE",
                "The replacement '{}' has a stray $ or \\, or names a group that is not there.",
                row.text(2)
            )
        })?;
        copied = whole(&found).end;
    }
    Ok(result + &text[copied..])
}

fn expand(replacement: &str, found: &Captures<str>, result: &mut String) -> Option<()> {
    let mut characters = replacement.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => result.push(characters.next()?),
            '$' if characters.next_if_eq(&'{').is_some() => {
                *result +=
                    found.name(&characters.by_ref().take_while(|next| *next != '}').collect::<String>())?.as_str()
            }
            '$' => {
                let mut index = i64::from(characters.next()?.to_digit(10)?);
                while let Some(longer) = characters
                    .peek()
                    .and_then(|next| next.to_digit(10))
                    .map(|digit| index * 10 + i64::from(digit))
                    .filter(|longer| *longer < found.len() as i64)
                {
                    index = longer;
                    characters.next();
                }
                *result += &group(found, index).ok()?;
            }
            plain => result.push(plain),
        }
    }
    Some(())
}

fn split(regex: &Regex, row: &Row) -> Result<Vec<String>> {
    let (text, limit) =
        (row.text(0), usize::try_from(row.int(2)).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX));
    let is_cut = |range: &std::ops::Range<usize>| range.end > 0 && !(row.text(1).is_empty() && range.end == text.len());
    let (mut parts, mut start) = (Vec::new(), 0);
    for range in matches(regex, text)?.iter().map(whole).filter(is_cut).take(limit - 1) {
        parts.push(text[start..range.start].to_owned());
        start = range.end;
    }
    parts.push(text[start..].to_owned());
    Ok(parts)
}
