//! Functions that make rows. The binder plans them, all as the elements of one collection: `stack`
//! and `json_tuple` are `inline` of an array of structs that is built here.

mod keywords;

use itertools::Itertools;

use super::{Definition, Generator, Invocation, Kind, find};
use crate::base::error::{ErrorClass, Result, bail};
use crate::base::types::Type;
use crate::expr::Expr;

/// How many rows `stack` may make of one.
const MAX_STACKED_ROWS: i64 = 10_000;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["explode"])
        .usage("(array or map): a row for each element")
        .example("SELECT explode(array(4, 7))", "4\n7")
        .parameters(&["collection"])
        .kind(Kind::Generator(Generator::Explode {
            has_position: false,
            is_outer: false,
        })),
    Definition::named(&["explode_outer"])
        .usage("(array or map): a row for each element, or one of NULLs if there is none")
        .example("SELECT explode_outer(array())", "NULL")
        .parameters(&["collection"])
        .kind(Kind::Generator(Generator::Explode {
            has_position: false,
            is_outer: true,
        })),
    Definition::named(&["posexplode"])
        .usage("(array or map): a row for each element, with its position from 0")
        .example("SELECT posexplode(array(4, 7))", "0\t4\n1\t7")
        .parameters(&["collection"])
        .kind(Kind::Generator(Generator::Explode {
            has_position: true,
            is_outer: false,
        })),
    Definition::named(&["posexplode_outer"])
        .usage("(array or map): as posexplode, with a row of NULLs if there is no element")
        .example("SELECT posexplode_outer(array())", "NULL\tNULL")
        .parameters(&["collection"])
        .kind(Kind::Generator(Generator::Explode {
            has_position: true,
            is_outer: true,
        })),
    Definition::named(&["inline"])
        .usage("(array of structs): a row for each struct, with a column for each field")
        .example(
            "SELECT inline(array(struct(1, 'a'), struct(2, 'b')))",
            "1\ta\n2\tb",
        )
        .parameters(&["input"])
        .kind(Kind::Generator(Generator::Inline {
            bind_rows: written_rows,
            is_outer: false,
        })),
    Definition::named(&["inline_outer"])
        .usage("(array of structs): as inline, with a row of NULLs if there is no struct")
        .example(
            "SELECT inline_outer(slice(array(struct(1, 'a')), 1, 0))",
            "NULL\tNULL",
        )
        .parameters(&["input"])
        .kind(Kind::Generator(Generator::Inline {
            bind_rows: written_rows,
            is_outer: true,
        })),
    Definition::named(&["stack"])
        .usage("(n, value, ...): the values, laid out in n rows")
        .example("SELECT stack(2, 'a', 1, 'b', 2)", "a\t1\nb\t2")
        .kind(Kind::Generator(Generator::Inline {
            bind_rows: stacked_rows,
            is_outer: false,
        })),
    Definition::named(&["sql_keywords"])
        .usage("(): a row for each of Spark's keywords, which says whether it is reserved")
        .example("SELECT * FROM sql_keywords() LIMIT 1", "ADD\tfalse")
        .kind(Kind::Generator(Generator::Inline {
            bind_rows: keywords::keyword_rows,
            is_outer: false,
        })),
    Definition::named(&["range"])
        .usage("([start,] end[, step]): in FROM, a table of one column, id")
        .example("SELECT * FROM range(1, 7, 3)", "1\n4")
        .kind(Kind::Generator(Generator::Range)),
];

impl Expr {
    /// The length of this array if its elements are listed one by one, as in `array(a, b)`.
    pub fn listed_length(&self) -> Option<usize> {
        let Expr::Call(call, elements) = self else {
            return None;
        };
        let (_, array) = find("array").ok()?;
        (*call.function == array.function).then_some(elements.len())
    }
}

fn written_rows(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=1)?;
    match call.type_of(0) {
        Type::Array(element) if matches!(*element, Type::Struct(_)) => Ok(call.operand(0)),
        _ => Err(call.wrong_type(0, "an ARRAY of STRUCTs")),
    }
}

/// The values fill the rows one after the other, and NULLs fill what is left.
fn stacked_rows(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=usize::MAX)?;
    let row_count = stacked_row_count(&call)?;
    let values = &call.operands[1..];
    let width = values.len().div_ceil(row_count);
    let column_type = |column: usize| stacked_type(values[column..].iter().step_by(width));
    let types: Vec<Type> = (0..width).map(column_type).try_collect()?;

    let mut rows = Vec::new();
    for row in 0..row_count {
        let mut names_and_values = Vec::new();
        for (column, data_type) in types.iter().enumerate() {
            names_and_values.push(Expr::string(format!("col{column}")));
            names_and_values.push(match values.get(row * width + column) {
                Some(value) => call.environment.cast(value.clone(), data_type)?,
                None => Expr::null(data_type.clone()),
            });
        }
        rows.push(call.environment.call("named_struct", names_and_values)?);
    }
    call.environment.call("array", rows)
}

fn stacked_row_count(call: &Invocation) -> Result<usize> {
    if call.type_of(0) != Type::Int {
        return Err(call.wrong_type(0, "INT"));
    }
    match call.constant(0)?.as_integer() {
        Some(count @ 1..=MAX_STACKED_ROWS) => Ok(count as usize),
        Some(1..) => bail!(
            ErrorClass::QueryTooComplex,
            "`stack` may make at most {MAX_STACKED_ROWS} rows of one."
        ),
        _ => bail!(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "The number of rows of `stack` must be positive."
        ),
    }
}

/// The one type of a column's values. Spark converts none but a bare NULL.
fn stacked_type<'a>(values: impl Iterator<Item = &'a Expr>) -> Result<Type> {
    let mut types = values
        .map(Expr::data_type)
        .filter(|data_type| *data_type != Type::Null);
    let first = types.next().unwrap_or(Type::Null);
    if let Some(other) = types.find(|other| *other != first) {
        bail!(
            "DATATYPE_MISMATCH.STACK_COLUMN_DIFF_TYPES",
            "A column of `stack` cannot hold both {} and {}. Cast its values to one type.",
            first.sql(),
            other.sql()
        );
    }
    Ok(first)
}
