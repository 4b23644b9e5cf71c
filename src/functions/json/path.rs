//! `get_json_object`: follows a path such as `$.a[0].b` into a JSON text.
//!
//! Whether the matches of a wildcard are wrapped in an array depends on their number and on the
//! steps around it. These are Spark's rules:
//!
//! ```text
//! JSON           path       result
//! ["a"]          $[0]       a          A string loses its quotes, unless it is under a wildcard.
//! ["a"]          $[*]       "a"        A single match is not wrapped,
//! ["a","b"]      $[*]       ["a","b"]  but several are.
//! [["a"]]        $[0][*]    ["a"]      After an index or under a wildcard, even one is wrapped.
//! [[1,[2]],3]    $[*][*]    [1,2,3]    Two wildcards in a row flatten every level.
//! ```

use std::sync::LazyLock;

use datafusion::arrow::array::{ArrayRef, AsArray};
use regex::Regex;

use super::{Dialect, JsonNode, Kind, Value, parse};
use crate::base::error::Result;
use crate::base::types::json_string::write_string;
use crate::base::types::text::float_text;
use crate::expr::kernel::{Operand, write_rows};

enum PathStep<'a> {
    /// `.name` or `['name']` selects a member of an object.
    Name(&'a str),
    /// `[0]` selects an element of an array.
    Index(usize),
    /// `[*]` selects every element of an array.
    Wildcard,
}

/// How a match is written.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// A string is written without its quotes.
    Raw,
    /// Every value is written as JSON.
    Quoted,
    /// An array is replaced by its elements.
    Flattened,
}

/// The kernel of `get_json_object`. The result is NULL if the text or the path is malformed.
pub fn extract_all(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let paths = operands[1].array.as_string_view();
    let mut latest_path = "";
    let mut steps = None;
    let mut nodes = Vec::new();
    write_rows(operands, rows, |row, out| {
        let path = paths.value(operands[1].index(row.index));
        if path != latest_path {
            latest_path = path;
            steps = parse_path(path);
        }
        extract(row.text(0), steps.as_deref()?, &mut nodes, out)
    })
}

/// Appends the part of `json` that `steps` select, if there is one.
fn extract(
    json: &str,
    steps: &[PathStep],
    nodes: &mut Vec<JsonNode>,
    out: &mut String,
) -> Option<()> {
    nodes.clear();
    parse(json.as_bytes(), Dialect::Functions, nodes).ok()?;
    let root = Value::new(json, nodes)?;

    if steps.iter().any(|step| matches!(step, PathStep::Wildcard)) {
        let mut written = Vec::new();
        let has_match = follow(root, steps, Style::Raw, &mut written);
        return has_match.then(|| *out += &written.join(" "));
    }
    let found = find_single(root, steps)?;
    if found.kind() == Kind::String {
        *out += &found.text();
    } else {
        write_compact(out, found);
    }
    Some(())
}

/// The value that [`follow`] would match, for steps without a wildcard.
fn find_single<'a>(value: Value<'a>, steps: &[PathStep]) -> Option<Value<'a>> {
    match steps {
        [] => Some(value),
        [PathStep::Name(name), rest @ ..] => {
            members_named(value, name).find_map(|member| find_single(member, rest))
        }
        [PathStep::Index(index), rest @ ..] => find_single(value.elements().nth(*index)?, rest),
        [PathStep::Wildcard, ..] => None,
    }
}

/// The members of an object that have this name, and are not `null`.
pub fn members_named<'a>(object: Value<'a>, name: &str) -> impl Iterator<Item = Value<'a>> {
    let members = object.members_named(name);
    members.filter(|member| member.kind() != Kind::Null)
}

/// Returns `None` for a malformed path, and for one with a wildcard in place of a name, which
/// matches nothing in Spark.
fn parse_path(path: &str) -> Option<Vec<PathStep<'_>>> {
    static STEP: LazyLock<Regex> = LazyLock::new(|| {
        let dotted_name = r"\.\s*([^.\[*][^.\[]*)";
        let quoted_name = r"\['\s*([^']+)'\]";
        let index = r"\[\s*([0-9]+)\]";
        let wildcard = r"\[\*\]";
        Regex::new(&format!(
            "^(?:{dotted_name}|{quoted_name}|{index}|{wildcard})"
        ))
        .expect("a valid pattern")
    });

    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let groups = STEP.captures(rest)?;
        let name = groups.get(1).or(groups.get(2));
        let index = groups.get(3);
        steps.push(match (name, index) {
            (Some(name), _) if name.as_str() == "*" => return None,
            (Some(name), _) => PathStep::Name(name.as_str()),
            (None, Some(index)) => PathStep::Index(index.as_str().parse().ok()?),
            (None, None) => PathStep::Wildcard,
        });
        rest = &rest[groups[0].len()..];
    }
    Some(steps)
}

/// Adds to `out` what `steps` lead to from `value`, and returns whether anything matched. An empty
/// array may be added even though nothing did.
fn follow(value: Value, steps: &[PathStep], style: Style, out: &mut Vec<String>) -> bool {
    match steps {
        [] => add_match(value, style, out),
        // Of the members with a repeated name, the first that leads to a match is taken.
        [PathStep::Name(name), rest @ ..] => {
            members_named(value, name).any(|member| follow(member, rest, style, out))
        }
        [PathStep::Index(index), rest @ ..] => {
            let Some(element) = value.elements().nth(*index) else {
                return false;
            };
            match rest {
                [PathStep::Wildcard, ..] => follow(element, rest, Style::Quoted, out),
                _ => follow(element, rest, style, out),
            }
        }
        [PathStep::Wildcard, rest @ ..] => {
            value.kind() == Kind::Array && follow_wildcard(value, rest, style, out)
        }
    }
}

/// Follows `rest`, the steps after a wildcard, from each element of `array`.
fn follow_wildcard(array: Value, rest: &[PathStep], style: Style, out: &mut Vec<String>) -> bool {
    let mut inner = Vec::new();
    let match_count = match rest {
        [PathStep::Wildcard, rest @ ..] => follow_each(array, rest, Style::Flattened, &mut inner),
        _ if style == Style::Raw => follow_each(array, rest, Style::Quoted, &mut inner),
        _ => follow_each(array, rest, style, &mut inner),
    };

    let always_wraps = style == Style::Quoted || matches!(rest, [PathStep::Wildcard, ..]);
    if always_wraps || match_count > 1 {
        out.push(format!("[{}]", inner.join(",")));
    } else if match_count == 1 {
        out.push(inner.join(","));
    }
    match_count > 0
}

/// Follows `steps` from each element of `array`, and returns how many of them led to a match.
fn follow_each(array: Value, steps: &[PathStep], style: Style, out: &mut Vec<String>) -> usize {
    let mut match_count = 0;
    for element in array.elements() {
        if follow(element, steps, style, out) {
            match_count += 1;
        }
    }
    match_count
}

/// Adds the value at the end of a path to `out`. Returns false if flattening left nothing of it.
fn add_match(value: Value, style: Style, out: &mut Vec<String>) -> bool {
    match (value.kind(), style) {
        (Kind::Array, Style::Flattened) => return follow_each(value, &[], style, out) > 0,
        (Kind::String, Style::Raw) => out.push(value.text().into_owned()),
        _ => {
            let mut json = String::new();
            write_compact(&mut json, value);
            out.push(json);
        }
    }
    true
}

/// Writes `value` without blanks, and with its strings and numbers normalized as Jackson does.
pub fn write_compact(out: &mut String, value: Value) {
    match value.kind() {
        Kind::String => write_string_escaping_surrogates(out, &value.text()),
        Kind::Integer if value.raw() == "-0" => out.push('0'),
        Kind::Fraction => *out += &fraction_text(value.raw()),
        Kind::Array => {
            out.push('[');
            for (index, element) in value.elements().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_compact(out, element);
            }
            out.push(']');
        }
        Kind::Object => {
            out.push('{');
            for (index, (key, member)) in value.members().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_string_escaping_surrogates(out, &key);
                out.push(':');
                write_compact(out, member);
            }
            out.push('}');
        }
        _ => *out += value.raw(),
    }
}

/// Writes a JSON string. Here, unlike in `to_json`, Spark escapes a character beyond the first
/// 65,536 as a surrogate pair.
fn write_string_escaping_surrogates(out: &mut String, text: &str) {
    if text.is_ascii() {
        return write_string(out, text);
    }
    let mut json = String::new();
    write_string(&mut json, text);
    for character in json.chars() {
        match character.encode_utf16(&mut [0; 2]) {
            [high, low] => *out += &format!("\\u{high:04X}\\u{low:04X}"),
            _ => out.push(character),
        }
    }
}

/// Spark writes a fraction as Java writes a double. Where that would change its value, it is kept
/// as it was written.
fn fraction_text(written: &str) -> String {
    match written.parse::<f64>().map(float_text) {
        Ok(as_double) if significant_digits(&as_double) == significant_digits(written) => as_double,
        _ => written.to_owned(),
    }
}

/// The digits of a number's mantissa, without leading and trailing zeros.
fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}
