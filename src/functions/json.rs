//! JSON in strings.

use std::sync::LazyLock;

use datafusion::arrow::array::{Array, AsArray};
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use super::date_patterns::Pattern;
use super::{Definition, scalar};
use crate::error::{Result, bail};
use crate::types::Type::{self, String as Text};
use crate::types::text::{cell_text, float_text, is_null, json_string, write_json};
use crate::types::time::Zone;

pub const FUNCTIONS: &[Definition] = &[
    scalar("get_json_object", "(json, path): the part at a path such as $.a[0].b, or NULL", |call| {
        call.takes(&[Text, Text])?.rows(Text, |row| extract(row.text(0), row.text(1)))
    }),
    scalar("to_json", "(struct, array or map): the value as JSON", |call| {
        let call = call.arity(1..=1)?;
        let (data_type, zone) = (call.type_of(0), call.environment.zone);
        if !data_type.is_nested() {
            bail!(
                "DATATYPE_MISMATCH.INVALID_JSON_SCHEMA",
                "`to_json` takes a struct, an array or a map, not {}.",
                data_type.sql()
            );
        }
        call.rows(Text, move |row| to_json(row.cell(0).0, row.cell(0).1, &data_type, zone, "SSS"))
    }),
];

/// A field's name or an array's index; neither stands for every element.
type Step<'a> = (Option<&'a str>, Option<usize>);

fn steps(path: &str) -> Option<Vec<Step<'_>>> {
    static STEP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:\.([^.\[]+)|\['([^'?]+)'\]|\[(\d+)\]|\[\*\])").expect("a valid pattern"));
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let parts = STEP.captures(rest)?;
        steps.push((
            parts.get(1).or(parts.get(2)).map(|name| name.as_str()),
            parts.get(3).map(|index| index.as_str().parse().unwrap_or(usize::MAX)),
        ));
        rest = &rest[parts[0].len()..];
    }
    Some(steps)
}

fn follow(value: &Value, steps: &[Step], in_wildcard: bool) -> Option<Value> {
    match steps {
        [] => Some(value.clone()),
        [(Some(name), _), rest @ ..] => follow(value.get(name).filter(|member| !member.is_null())?, rest, in_wildcard),
        [(_, Some(index)), rest @ ..] => {
            follow(value.get(index)?, rest, in_wildcard || rest.first() == Some(&(None, None)))
        }
        [_, rest @ ..] => {
            match value.as_array()?.iter().filter_map(|element| follow(element, rest, true)).collect_vec() {
                found if found.is_empty() => None,
                mut found if found.len() == 1 && !in_wildcard => found.pop(),
                found => Some(Value::Array(found)),
            }
        }
    }
}

/// Compact JSON, with fractions as Java writes them.
fn compact(value: &Value) -> String {
    match value {
        Value::Number(number) if number.is_f64() => float_text(number.as_f64().unwrap_or_default()),
        Value::Array(elements) => format!("[{}]", elements.iter().map(compact).join(",")),
        Value::Object(members) => format!(
            "{{{}}}",
            members.iter().map(|(name, member)| format!("{}:{}", json_string(name), compact(member))).join(",")
        ),
        other => other.to_string(),
    }
}

fn extract(json: &str, path: &str) -> Option<String> {
    let (document, steps) = (serde_json::Deserializer::from_str(json).into_iter().next()?.ok()?, steps(path)?);
    match follow(&document, &steps, false)? {
        Value::String(text) if !steps.contains(&(None, None)) => Some(text),
        other => Some(compact(&other)),
    }
}

/// As Spark writes JSON: NULL fields are left out, and a map is an object. `fraction` is the
/// pattern for the decimals of a second.
pub fn to_json(array: &dyn Array, index: usize, data_type: &Type, zone: Zone, fraction: &str) -> Result<String> {
    let object = |members: Vec<(String, String)>| {
        format!("{{{}}}", members.iter().map(|(name, value)| format!("{}:{value}", json_string(name))).join(","))
    };
    Ok(match data_type {
        _ if is_null(array, index) => "null".to_owned(),
        Type::Array(element) => {
            let elements = array.as_list::<i32>().value(index);
            format!(
                "[{}]",
                (0..elements.len())
                    .map(|index| to_json(&elements, index, element, zone, fraction))
                    .collect::<Result<Vec<_>>>()?
                    .join(",")
            )
        }
        Type::Struct(members) => {
            let members =
                array.as_struct().columns().iter().zip(&**members).filter(|(member, _)| !is_null(member, index));
            object(
                members
                    .map(|(member, (name, data_type))| {
                        Ok((name.clone(), to_json(member, index, data_type, zone, fraction)?))
                    })
                    .collect::<Result<_>>()?,
            )
        }
        Type::Map(key, value) => {
            let entries = array.as_map().value(index);
            let entry = |index| {
                Ok((
                    cell_text(entries.column(0), index, key, zone)?.unwrap_or_default(),
                    to_json(entries.column(1), index, value, zone, fraction)?,
                ))
            };
            object((0..entries.len()).map(entry).collect::<Result<_>>()?)
        }
        Type::Timestamp | Type::TimestampNtz => {
            let (offset, zone) = if *data_type == Type::Timestamp { ("XXX", zone) } else { ("", Zone::UTC) };
            json_string(&Pattern::new(&format!("yyyy-MM-dd'T'HH:mm:ss.{fraction}{offset}"))?.format(
                array.as_primitive::<datafusion::arrow::datatypes::TimestampMicrosecondType>().value(index),
                zone,
            )?)
        }
        // Java writes a small decimal with an exponent.
        Type::Decimal(_, scale @ 7..)
            if let unscaled = array.as_primitive::<datafusion::arrow::datatypes::Decimal128Type>().value(index)
                && unscaled.unsigned_abs() < 10u128.pow(u32::from(*scale) - 6) =>
        {
            let decimals = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8;
            format!("{}E-{}", crate::types::text::decimal_text(unscaled, decimals), scale - decimals)
        }
        Type::Binary => json_string(&base64::Engine::encode(
            &base64::prelude::BASE64_STANDARD,
            array.as_binary::<i32>().value(index),
        )),
        _ => {
            let mut json = String::new();
            write_json(&mut json, array, index, data_type, zone)?;
            json
        }
    })
}
