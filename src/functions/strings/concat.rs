//! `concat` and `concat_ws`, which join any number of operands.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use itertools::Itertools;

use crate::base::error::Result;
use crate::base::types::Type::{self, Binary, String as Text};
use crate::expr::kernel::{
    Kernel, Operand, Row, nulls_of, per_batch, per_row, per_text, write_rows_except,
};
use crate::expr::{Call, Expr};
use crate::functions::{Definition, Invocation, arrays};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["concat"])
        .usage("(value, ...): strings, binaries or arrays joined")
        .example("concat('to', 'day')", "today")
        .bind(bind_concat)
        .kernel(concat_kernel),
    Definition::named(&["concat_ws"])
        .usage("(separator, text or array, ...): the strings that are not NULL, joined")
        .example("concat_ws('-', 'a', NULL, 'b')", "a-b")
        .bind(bind_concat_ws)
        .handles_nulls()
        .kernel(|_| per_batch(concat_ws)),
];

/// The result is an array if any operand is one, a BINARY if all are, and otherwise a STRING.
fn bind_concat(call: Invocation) -> Result<Expr> {
    let types = call.operands.iter().map(Expr::data_type).collect_vec();
    if types
        .iter()
        .any(|data_type| matches!(data_type, Type::Array(_)))
    {
        return call.unified_from(0)?.returns_first_type();
    }
    if !types.is_empty() && types.iter().all(|data_type| *data_type == Binary) {
        return call.returns(Binary);
    }
    call.takes(&vec![Text; types.len()])?.returns(Text)
}

fn concat_kernel(call: &Call) -> Result<Kernel> {
    match call.returns {
        Type::Array(_) => per_batch(arrays::concatenate),
        Binary => per_row(call, concat_bytes),
        _ => per_text(call, concat_texts),
    }
}

fn concat_bytes(row: &Row) -> Vec<u8> {
    (0..row.width())
        .flat_map(|position| row.bytes(position))
        .copied()
        .collect()
}

fn concat_texts(row: &Row, out: &mut String) {
    for position in 0..row.width() {
        *out += row.text(position);
    }
}

fn bind_concat_ws(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=usize::MAX)?;
    let mut types = vec![Text];
    for operand in &call.operands[1..] {
        types.push(match operand.data_type() {
            Type::Array(_) => Type::array_of(Text),
            _ => Text,
        });
    }
    call.takes(&types)?.returns(Text)
}

/// Only a NULL separator gives NULL. Other NULLs are left out, within arrays too.
fn concat_ws(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let null_separators = nulls_of(&operands[..1], rows);
    write_rows_except(null_separators, operands, rows, |row, out| {
        let mut separator = "";
        for position in 1..row.width() {
            for_each_text(row, position, |text| {
                *out += std::mem::replace(&mut separator, row.text(0));
                *out += text;
            });
        }
    })
}

/// Visits the strings that are not NULL in an operand, which is one or an array of them.
fn for_each_text(row: &Row, position: usize, mut visit: impl FnMut(&str)) {
    if row.is_null(position) {
        return;
    }
    let (array, index) = row.array_and_index(position);
    let Some(arrays) = array.as_list_opt::<i32>() else {
        visit(row.text(position));
        return;
    };

    let elements = arrays.values().as_string_view();
    let offsets = arrays.offsets();
    for element in offsets[index] as usize..offsets[index + 1] as usize {
        if elements.is_valid(element) {
            visit(elements.value(element));
        }
    }
}
