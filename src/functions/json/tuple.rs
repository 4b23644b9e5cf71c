//! `json_tuple`: several members of a JSON object, from one parse of its text.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewBuilder, StructArray};
use datafusion::arrow::datatypes::Fields;
use itertools::Itertools;

use super::path::{members_named, write_compact};
use super::{Dialect, JsonNode, Kind, Value, parse};
use crate::base::error::{Result, bail};
use crate::base::types::{Type, struct_fields};
use crate::expr::kernel::{Operand, Row, per_batch};
use crate::expr::{Expr, Function};
use crate::functions::{self, Definition, Generator, Invocation};

pub static FUNCTIONS: &[Definition] = &[Definition::named(&["json_tuple"])
    .usage("(json, name, ...): one row, with a column for each named member of the object")
    .example(r#"json_tuple('{"a": 1, "b": "x"}', 'b', 'a')"#, "x\t1")
    .kind(functions::Kind::Generator(Generator::Inline {
        bind_rows: bind_row,
        is_outer: false,
    }))
    .helpers(&[&JSON_TUPLE])];

/// Takes a text and names, and gives a struct with a field for each name.
static JSON_TUPLE: Function = Function::new("json_fields")
    .printed_as("json_tuple")
    .handles_nulls()
    .kernel(|call| {
        let fields = struct_fields(&result_fields(call.operand_types.len() - 1));
        per_batch(move |operands, rows| extract_fields(operands, rows, fields.clone()))
    });

/// Binds an array with the one row of `json_tuple`.
fn bind_row(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=usize::MAX)?;
    let mut types = call.operands.iter().map(Expr::data_type);
    if let Some(other) = types.find(|data_type| *data_type != Type::String) {
        bail!(
            "DATATYPE_MISMATCH.NON_STRING_TYPE",
            "The arguments of `json_tuple` must be strings, not {}.",
            other.sql()
        );
    }
    let returns = Type::Struct(result_fields(call.operands.len() - 1).into());
    let row = JSON_TUPLE.call(call.operands, returns);
    call.environment.call("array", vec![row])
}

fn result_fields(count: usize) -> Vec<(String, Type)> {
    let field = |position| (format!("c{position}"), Type::String);
    (0..count).map(field).collect()
}

fn extract_fields(operands: &[Operand], rows: usize, fields: Fields) -> Result<ArrayRef> {
    let mut columns = fields
        .iter()
        .map(|_| StringViewBuilder::new())
        .collect_vec();
    let mut row = Row::new(operands);
    let mut nodes = Vec::new();
    for index in 0..rows {
        row.index = index;
        let object = parsed(&row, &mut nodes);
        for (position, column) in (1..).zip(&mut columns) {
            // Of the members with a repeated name, the last counts.
            let found = object
                .filter(|_| !row.is_null(position))
                .and_then(|object| members_named(object, row.text(position)).last());
            match found {
                Some(value) => append(column, value),
                None => column.append_null(),
            }
        }
    }
    let arrays = columns
        .iter_mut()
        .map(|column| Arc::new(column.finish()) as ArrayRef)
        .collect();
    Ok(Arc::new(StructArray::try_new(fields, arrays, None)?))
}

/// The row's document, unless it is NULL or malformed.
fn parsed<'a>(row: &Row<'a>, nodes: &'a mut Vec<JsonNode>) -> Option<Value<'a>> {
    if row.is_null(0) {
        return None;
    }
    let text = row.text(0);
    nodes.clear();
    parse(text.as_bytes(), Dialect::Functions, nodes).ok()?;
    Value::new(text, nodes)
}

/// Appends a string without its quotes, and any other value as JSON.
fn append(column: &mut StringViewBuilder, value: Value) {
    if value.kind() == Kind::String {
        return column.append_value(value.text());
    }
    let mut json = String::new();
    write_compact(&mut json, value);
    column.append_value(json);
}
