//! The functions that look for one string within another.

use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, Datum};
use datafusion::arrow::compute::kernels::comparison;
use datafusion::arrow::error::ArrowError;

use super::separator::find_part;
use super::{binary_if_both, byte_offset, character_count};
use crate::base::error::Result;
use crate::base::types::Type::{Boolean, Int, String as Text};
use crate::expr::Expr;
use crate::expr::kernel::{Kernel, per_batch, per_row};
use crate::functions::{Definition, Invocation};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["contains"])
        .usage("(text or binary, part): whether it holds the part")
        .example("contains('monday', 'nd')", "true")
        .bind(bind_test)
        .kernel(|_| arrow_kernel(comparison::contains)),
    Definition::named(&["startswith"])
        .usage("(text or binary, part): whether it starts with the part")
        .example("startswith('monday', 'mon')", "true")
        .bind(bind_test)
        .kernel(|_| arrow_kernel(comparison::starts_with)),
    Definition::named(&["endswith"])
        .usage("(text or binary, part): whether it ends with the part")
        .example("endswith('monday', 'mon')", "false")
        .bind(bind_test)
        .kernel(|_| arrow_kernel(comparison::ends_with)),
    Definition::named(&["instr"])
        .usage("(text, part): the part's position, or 0")
        .example("instr('monday', 'day')", "4")
        .bind(|call| call.takes(&[Text, Text])?.returns(Int))
        .kernel(|call| per_row(call, |row| locate(row.text(1), row.text(0), 1))),
    Definition::named(&["locate", "position", "charindex"])
        .usage("(part, text[, start]): the part's position from the start on, or 0")
        .example("locate('a', 'banana', 3)", "4")
        .bind(bind_locate)
        .kernel(|call| per_row(call, |row| locate(row.text(0), row.text(1), row.int(2)))),
    Definition::named(&["find_in_set"])
        .usage("(item, list): the item's position in a list with commas, or 0")
        .example("find_in_set('b', 'a,b,c')", "2")
        .bind(|call| call.takes(&[Text, Text])?.returns(Int))
        .kernel(|call| per_row(call, |row| find_in_set(row.text(0), row.text(1)))),
];

fn bind_test(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    let data_type = binary_if_both(&call, 0, 1);
    call.takes(&[data_type.clone(), data_type])?
        .returns(Boolean)
}

type ArrowPredicate = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

fn arrow_kernel(predicate: ArrowPredicate) -> Result<Kernel> {
    per_batch(move |operands, _| Ok(Arc::new(predicate(&operands[0], &operands[1])?)))
}

/// A NULL start gives 0, whatever the other operands are.
fn bind_locate(call: Invocation) -> Result<Expr> {
    let call = call.defaults(2, &[Expr::int(1)])?;
    let mut call = call.takes(&[Text, Text, Int])?;
    let start = call.operands.remove(2);
    Expr::once(start, |start| {
        call.operands.push(start.clone());
        let position = call.returns(Int)?;
        Ok(Expr::when(start.missing(), Expr::int(0), position))
    })
}

/// A start below 1 finds nothing. With any other start, an empty part is found at position 1.
fn locate(part: &str, text: &str, start: i64) -> i64 {
    if start < 1 {
        return 0;
    }
    if part.is_empty() {
        return 1;
    }
    let skipped_bytes = byte_offset(text, start as usize - 1);
    match find_part(&text[skipped_bytes..], part) {
        Some(found) => character_count(&text[..skipped_bytes + found]) + 1,
        None => 0,
    }
}

fn find_in_set(wanted: &str, list: &str) -> i64 {
    let found = list.split(',').position(|item| item == wanted);
    found.map_or(0, |index| index as i64 + 1)
}
