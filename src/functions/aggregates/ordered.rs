//! `listagg`, which takes a group's values in an order of its own.

use std::cmp::Ordering;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::row::Rows;
use itertools::Itertools;

use super::list_of;
use super::lists::{from_list, list_of_structs};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::kernel::{Operand, Row, per_batch, per_row};
use crate::expr::ordering::sortable;
use crate::expr::{Expr, Function, SortKey};
use crate::functions::collections::member;
use crate::functions::elements::{ElementSource, Elements, elements_of_rows};
use crate::functions::{Definition, Emit, Invocation, Role};

pub static FUNCTIONS: &[Definition] = &[Definition::named(&["listagg", "string_agg"])
    .usage("(value[, delimiter]) [WITHIN GROUP (ORDER BY key, ...)]: the values, joined")
    .example(
        "SELECT listagg(x, '-') WITHIN GROUP (ORDER BY x) FROM VALUES 'b', 'a' AS t(x)",
        "a-b",
    )
    .role(Role::WithinGroup { takes_frame: false })
    .bind_aggregate(bind_listagg)
    .helpers(&[&IN_ORDER, &JOINED_BYTES])];

/// Sorts a list of structs by all their fields but the first. For each of those, two more operands
/// say whether it descends, and whether its NULLs come first.
static IN_ORDER: Function = Function::new("in_order").kernel(|_| per_batch(sort_structs));

static JOINED_BYTES: Function = Function::new("joined_bytes")
    .printed_as("array_join")
    .kernel(|call| per_row(call, join_bytes));

fn bind_listagg(call: Invocation, emit: Emit) -> Result<Expr> {
    let call = call.defaults(1, &[Expr::null(Type::Null)])?;
    if call.is_distinct {
        require_ordered_by_value(&call)?;
    }
    let returns = match call.type_of(0) {
        Type::Binary => Type::Binary,
        _ => Type::String,
    };
    let delimiter_type = call.type_of(1);
    if delimiter_type != Type::Null && (delimiter_type == Type::Binary) != (returns == Type::Binary)
    {
        bail!(
            "DATATYPE_MISMATCH.DATA_DIFF_TYPES",
            "The values and the delimiter of `{}` must both be strings, or both be binary.",
            call.name
        );
    }
    let call = call.convert(0, &returns)?.convert(1, &returns)?;
    let environment = call.environment;
    let nothing = environment.cast(Expr::string(""), &returns)?;
    let delimiter = call.constant(1)?.or_else(nothing).simplified();

    let join = |values: Expr| match returns {
        Type::Binary => Ok(JOINED_BYTES.call(vec![values, delimiter], Type::Binary)),
        _ => environment.call("array_join", vec![values, delimiter]),
    };
    let value = call.operand(0);
    if call.order.is_empty() {
        return from_list(&call, emit, list_of(value), join);
    }
    let filter = value.present();
    from_ordered_list(&call, emit, &call.order, filter, join)
}

/// Equal values may differ in any other key, so that their one place would be unknown.
fn require_ordered_by_value(call: &Invocation) -> Result<()> {
    match call.order.iter().find(|key| key.expr != call.operands[0]) {
        Some(key) => bail!(
            "INVALID_WITHIN_GROUP_EXPRESSION.MISMATCH_WITH_DISTINCT_INPUT",
            "With DISTINCT, `{}` can be ordered only by its argument, not by \"{}\".",
            call.name,
            key.expr
        ),
        None => Ok(()),
    }
}

/// Binds what `finish` makes of the first operand's values in the rows that meet `filter`, as a
/// list in that `order`.
fn from_ordered_list(
    call: &Invocation,
    emit: Emit,
    order: &[SortKey],
    filter: Expr,
    finish: impl FnOnce(Expr) -> Result<Expr>,
) -> Result<Expr> {
    let mut members = vec![call.operand(0)];
    members.extend(order.iter().map(|key| key.expr.clone()));
    let list = list_of_structs(call, members, Some(filter))?;
    from_list(call, emit, list, |structs| {
        let list_type = structs.data_type();
        let mut operands = vec![structs];
        for key in order {
            operands.push(Expr::boolean(key.descending));
            operands.push(Expr::boolean(key.nulls_first));
        }
        let sorted = IN_ORDER.call(operands, list_type);
        finish(member(call.environment, sorted, "col1")?)
    })
}

/// The values of one sort key in all the lists of a batch.
struct KeyColumn {
    values: Rows,
    nulls: Option<NullBuffer>,
}

impl KeyColumn {
    fn new(array: &ArrayRef) -> Result<Self> {
        Ok(Self {
            values: sortable(std::slice::from_ref(array))?,
            nulls: array.logical_nulls(),
        })
    }

    fn compare(&self, a: usize, b: usize, descending: bool, nulls_first: bool) -> Ordering {
        let is_null = |index| {
            self.nulls
                .as_ref()
                .is_some_and(|nulls| nulls.is_null(index))
        };
        // In the bytes, NULL is the smallest value.
        let order = self.values.row(a).cmp(&self.values.row(b));
        let is_reversed = if is_null(a) || is_null(b) {
            !nulls_first
        } else {
            descending
        };
        if is_reversed { order.reverse() } else { order }
    }
}

fn sort_structs(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let structs = elements_of_rows(operands[0].array.as_list::<i32>());
    let key_arrays = structs.as_struct().columns()[1..].iter();
    let keys: Vec<KeyColumn> = key_arrays.map(KeyColumn::new).try_collect()?;

    let elements = Elements::gather(operands, &[ElementSource::Array(0)])?;
    elements.pick_array(rows, |elements, row| {
        let flags = (1..row.width()).map(|position| row.boolean(position));
        let directions: Vec<(bool, bool)> = flags.tuples().collect();
        let mut indexes = elements.indexes(0, row).collect_vec();
        indexes.sort_by(|a, b| {
            keys.iter()
                .zip(&directions)
                .map(|(key, (descending, nulls_first))| {
                    key.compare(*a, *b, *descending, *nulls_first)
                })
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        });
        Ok(indexes)
    })
}

/// The row holds a list of binary values, and a delimiter.
fn join_bytes(row: &Row) -> Vec<u8> {
    let (lists, index) = row.array_and_index(0);
    let list = lists.as_list::<i32>().value(index);
    let values = list.as_binary::<i32>().iter().flatten().collect_vec();
    values.join(row.bytes(1))
}
