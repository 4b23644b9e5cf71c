//! JSON as Spark reads and writes it, and the functions on it.
//!
//! `syntax` parses a text into the nodes of `value`. `columns` and `scalars` convert those to
//! arrays, and `shapes` infers their type. `variants` makes VARIANTs of them, and `writer` writes
//! values. The JSON file format uses these parts too.

pub mod colon;
pub mod columns;
mod from_json;
mod path;
mod pretty;
mod scalars;
pub mod shapes;
mod syntax;
pub mod tuple;
mod value;
pub mod variants;
mod writer;

use super::records::options::{kept_options, take_options};
use super::records::times::TimeWriter;
use super::{Definition, Invocation};
use crate::base::error::{Error, Result, bail};
use crate::base::options::Options;
use crate::base::types::Type::{self, String as Text};
use crate::base::types::time::Zone;
use crate::expr::kernel::{Kernel, per_batch, per_row, per_text};
use crate::expr::{Call, Expr, Function};
pub use syntax::{Dialect, parse};
pub use value::{JsonNode, Kind, Value};
pub use writer::{JsonWriter, java_decimal_text};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["get_json_object"])
        .usage("(json, path): the part at a path such as $.a[0].b, or NULL")
        .example(r#"get_json_object('{"a": [4, 7]}', '$.a[1]')"#, "7")
        .bind(|call| call.takes(&[Text, Text])?.returns(Text))
        .kernel(|_| per_batch(path::extract_all)),
    Definition::named(&["to_json"])
        .usage("(struct, array, map or variant[, options]): the value as JSON")
        .example("to_json(named_struct('a', array(4, 7)))", r#"{"a":[4,7]}"#)
        .bind(bind_to_json)
        .can_fail()
        .kernel(to_json_kernel),
    Definition::named(&["from_json"])
        .usage("(json, schema[, options]): the struct, array, map or VARIANT that it holds")
        .example(
            r#"from_json('{"sizes": [3, 5]}', 'sizes ARRAY<INT>').sizes[1]"#,
            "5",
        )
        .bind(from_json::bind)
        .can_fail()
        .kernel(from_json::kernel),
    Definition::named(&["schema_of_json"])
        .usage("(json[, options]): the type of a constant JSON text, for from_json")
        .example(
            r#"schema_of_json('{"sizes": [3, 5]}')"#,
            "STRUCT<sizes: ARRAY<BIGINT>>",
        )
        .bind(from_json::bind_schema_of),
    Definition::named(&["json_array_length"])
        .usage("(json): the number of elements of an array, or NULL for anything else")
        .example("json_array_length('[3, [5, 8]]')", "2")
        .bind(|call| takes_json(call)?.returns(Type::Int))
        .kernel(|call| per_row(call, |row| array_length(row.text(0)))),
    Definition::named(&["json_object_keys"])
        .usage("(json): the keys of an object, or NULL for anything else")
        .example(
            r#"json_object_keys('{"id": 1, "item": {"size": 3}}')[1]"#,
            "item",
        )
        .bind(|call| takes_json(call)?.returns(Type::array_of(Text)))
        .kernel(|call| per_row(call, |row| object_keys(row.text(0)))),
];

pub static OPERATORS: &[&Function] = &[&colon::JSON_COLON];

/// The options of JSON, besides those of both formats.
const OPTION_NAMES: &[&str] = &[
    "allowSingleQuotes",
    "allowNonNumericNumbers",
    "allowUnquotedControlChars",
    "allowComments",
    "allowUnquotedFieldNames",
    "allowNumericLeadingZeros",
    "allowBackslashEscapingAnyCharacter",
    "primitivesAsString",
    "prefersDecimal",
    "dropFieldIfAllNull",
    "ignoreNullFields",
    "pretty",
];

/// Requires one operand that is a string already.
fn takes_json(call: Invocation) -> Result<Invocation> {
    let call = call.arity(1..=1)?;
    if !matches!(call.type_of(0), Text | Type::Null) {
        return Err(call.wrong_type(0, "STRING"));
    }
    call.takes(&[Text])
}

/// The value that `json` starts with, if it is of this `kind`.
fn root_of_kind<'a>(json: &'a str, kind: Kind, nodes: &'a mut Vec<JsonNode>) -> Option<Value<'a>> {
    parse(json.as_bytes(), Dialect::Functions, nodes).ok()?;
    Value::new(json, nodes).filter(|root| root.kind() == kind)
}

fn array_length(json: &str) -> Option<i64> {
    let mut nodes = Vec::new();
    let array = root_of_kind(json, Kind::Array, &mut nodes)?;
    Some(array.elements().count() as i64)
}

fn object_keys(json: &str) -> Option<Vec<String>> {
    let mut nodes = Vec::new();
    let object = root_of_kind(json, Kind::Object, &mut nodes)?;
    Some(object.members().map(|(key, _)| key.into_owned()).collect())
}

fn json_writer(options: &Options, zone: Zone) -> Result<JsonWriter> {
    Ok(JsonWriter {
        times: TimeWriter::of_function(options, zone)?,
        keeps_nulls: options.boolean("ignoreNullFields")? == Some(false),
    })
}

fn bind_to_json(call: Invocation) -> Result<Expr> {
    let (call, options) = take_options(call.arity(1..=2)?, 1, OPTION_NAMES)?;
    json_writer(&options, call.environment.zone)?;
    let data_type = call.type_of(0);
    if data_type == Type::Null {
        return Ok(Expr::null(Text));
    }
    if data_type.is_nested() && data_type.contains_variant() && options.flag("pretty")? {
        return Err(Error::unsupported("the option `pretty` around a VARIANT"));
    }
    if !data_type.is_nested() && data_type != Type::Variant {
        bail!(
            "DATATYPE_MISMATCH.INVALID_JSON_SCHEMA",
            "`to_json` takes a struct, an array, a map or a VARIANT, not {}.",
            data_type.sql()
        );
    }
    call.returns(Text)
}

fn to_json_kernel(call: &Call) -> Result<Kernel> {
    let data_type = call.operand_types[0].clone();
    let options = kept_options(call)?;
    let writer = json_writer(&options, call.zone)?;
    // Spark writes a VARIANT in one way only.
    let is_pretty = options.flag("pretty")? && data_type != Type::Variant;
    per_text(call, move |row, out| -> Result<()> {
        let (array, index) = row.array_and_index(0);
        writer.write(out, array, index, &data_type)?;
        if is_pretty {
            *out = pretty::prettified(out);
        }
        Ok(())
    })
}
