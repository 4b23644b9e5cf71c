//! The operator `:` on a string that holds JSON, as Databricks documents it. Spark itself has the
//! operator only for a VARIANT.
//!
//! ```text
//! JSON                  path       result
//! {"Owner": "amy"}      owner      amy         A name matches in any case, and quotes are dropped.
//! {"Owner": "amy"}      ['owner']  NULL        In brackets it matches only in its own.
//! [{"a": 1}, {}]        [*].a      [1,null]    A wildcard gives an array with a place for each,
//! [[1, 2], [3]]         [*][*]     [1,2,3]     and one that follows another adds to its array.
//! ```

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::path::write_compact;
use super::{Dialect, Kind, Value, parse};
use crate::base::error::{Error, Result, bail};
use crate::base::types::{Type, same_name};
use crate::expr::kernel::{Kernel, per_row};
use crate::expr::{Call, Constant, Expr, Failure, Function, Notation};
use crate::functions::{Environment, Invocation};

/// A step of the path after a colon.
#[derive(Serialize, Deserialize)]
pub enum ColonStep {
    /// `.name`
    Name(String),
    /// `['name']`
    Key(String),
    /// `[0]`
    Index(usize),
    /// `[*]`
    Wildcard,
}

/// Its constant has the steps. Its second operand only shows them in a plan.
pub static JSON_COLON: Function = Function::new("json_colon")
    .printed_as(":")
    .notation(Notation::Infix)
    .failure(Failure::Negligible)
    .kernel(kernel);

/// Binds `json:path`, where `shown` is the text of the path.
pub fn bind_json_colon(
    environment: &Environment,
    json: Expr,
    steps: &[ColonStep],
    shown: &str,
) -> Result<Expr> {
    let steps = serde_json::to_string(steps).map_err(Error::internal)?;
    let call = Invocation::new(&JSON_COLON, vec![json, Expr::string(shown)], environment);
    let call = call.with_constant(Constant::Text(steps));
    Ok(call.returns(Type::String)?.folded())
}

fn kernel(call: &Call) -> Result<Kernel> {
    let Some(Constant::Text(steps)) = &call.constant else {
        return Err(call.missing_constant());
    };
    let steps: Vec<ColonStep> = serde_json::from_str(steps).map_err(Error::internal)?;
    per_row(call, move |row| extract(row.text(0), &steps))
}

/// The text of what `steps` lead to. There is none for `null`, nor in malformed JSON.
fn extract(json: &str, steps: &[ColonStep]) -> Result<Option<String>> {
    let mut nodes = Vec::new();
    if parse(json.as_bytes(), Dialect::Functions, &mut nodes).is_err() {
        return Ok(None);
    }
    let found = Value::new(json, &nodes).map(|root| follow(root, steps));
    Ok(match found.transpose()? {
        None | Some(Found::Nothing) => None,
        Some(Found::One(value)) if value.kind() == Kind::Null => None,
        Some(Found::One(value)) if value.kind() == Kind::String => Some(value.text().into_owned()),
        Some(other) => Some(other.into_json()),
    })
}

enum Found<'a> {
    Nothing,
    One(Value<'a>),
    /// What a wildcard found in each element.
    Each(Vec<Found<'a>>),
}

impl Found<'_> {
    fn into_json(self) -> String {
        match self {
            Found::Nothing => "null".to_owned(),
            Found::One(value) => {
                let mut json = String::new();
                write_compact(&mut json, value);
                json
            }
            Found::Each(found) => format!("[{}]", found.into_iter().map(Self::into_json).join(",")),
        }
    }
}

fn follow<'a>(value: Value<'a>, steps: &[ColonStep]) -> Result<Found<'a>> {
    let Some((step, rest)) = steps.split_first() else {
        return Ok(Found::One(value));
    };
    let next = match step {
        ColonStep::Name(name) => member_in_any_case(value, name)?,
        ColonStep::Key(name) => {
            let mut members = value.members();
            members.find_map(|(key, member)| (key == *name).then_some(member))
        }
        ColonStep::Index(index) => value.elements().nth(*index),
        ColonStep::Wildcard if value.kind() == Kind::Array => return follow_each(value, rest),
        ColonStep::Wildcard => None,
    };
    next.map_or(Ok(Found::Nothing), |next| follow(next, rest))
}

fn follow_each<'a>(array: Value<'a>, rest: &[ColonStep]) -> Result<Found<'a>> {
    let flattens = matches!(rest, [ColonStep::Wildcard, ..]);
    let mut found = Vec::new();
    for element in array.elements() {
        match follow(element, rest)? {
            Found::Each(inner) if flattens => found.extend(inner),
            other => found.push(other),
        }
    }
    Ok(Found::Each(found))
}

fn member_in_any_case<'a>(object: Value<'a>, name: &str) -> Result<Option<Value<'a>>> {
    let mut matches = object.members().filter(|(key, _)| same_name(key, name));
    let Some((key, member)) = matches.next() else {
        return Ok(None);
    };
    if let Some((other_key, _)) = matches.find(|(other_key, _)| *other_key != key) {
        bail!(
            "AMBIGUOUS_REFERENCE_TO_FIELDS",
            "An object has both `{key}` and `{other_key}`. Write ['{key}'] to choose one."
        );
    }
    Ok(Some(member))
}
