//! Building structs, and reading their fields.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray};
use datafusion::arrow::compute::{is_null, nullif};
use itertools::Itertools;

use super::{element, takes_pairs};
use crate::base::error::{Error, Result, bail};
use crate::base::types::{Type, same_name, struct_fields};
use crate::expr::kernel::{Kernel, per_batch};
use crate::expr::{Call, Column, Constant, Expr, Function};
use crate::functions::{Definition, Environment, Invocation, Role};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["struct"])
        .usage("(value [AS name], ...): a struct of the values")
        .example("struct(4 AS width, 7)", "{4, 7}")
        .role(Role::Struct)
        .bind(bind_struct),
    Definition::named(&["named_struct"])
        .usage("(name, value, ...): a struct with these fields")
        .example("named_struct('width', 4, 'height', 7)", "{4, 7}")
        .bind(bind_named_struct),
];

/// Builds a struct from its operands. The names of the fields are in the call's result type.
pub(super) static STRUCT: Function = Function::new("make_struct")
    .printed_as("struct")
    .handles_nulls()
    .kernel(struct_kernel);

/// The operator `value.name`. Its constant is the field's position.
pub(super) static FIELD: Function = Function::new("field").free().kernel(field_kernel);

/// Spark names the fields `col1`, `col2` and so on.
fn bind_struct(call: Invocation) -> Result<Expr> {
    let names = (1..=call.operands.len())
        .map(|position| format!("col{position}"))
        .collect();
    make_struct(names, call.operands)
}

fn bind_named_struct(call: Invocation) -> Result<Expr> {
    let call = takes_pairs(call)?;
    let mut names = Vec::new();
    let mut values = Vec::new();
    for position in (0..call.operands.len()).step_by(2) {
        let name = call.constant(position)?;
        let Some(name) = name.as_text() else {
            return Err(call.wrong_type(position, "a constant STRING"));
        };
        names.push(name.to_owned());
        values.push(call.operand(position + 1));
    }
    make_struct(names, values)
}

fn make_struct(names: Vec<String>, values: Vec<Expr>) -> Result<Expr> {
    if values.is_empty() {
        return Err(Error::unsupported("a struct without fields"));
    }
    let types = values.iter().map(Expr::data_type);
    let returns = Type::Struct(names.into_iter().zip(types).collect());
    Ok(STRUCT.call(values, returns))
}

/// A struct of `values`, of which there must be some, and a column for it. Then, for each value,
/// the expression that reads it back from that column.
pub fn packed(values: Vec<Expr>) -> Result<(Expr, Column, Vec<Expr>)> {
    let types = values.iter().map(Expr::data_type).collect_vec();
    let names = (0..values.len()).map(|position| position.to_string());
    let whole = make_struct(names.clone().collect(), values)?;
    let column = Column::new("packed", whole.data_type());
    let environment = Environment::default();
    let read = |(position, field)| member_at(&environment, column.expr(), position, field);
    let fields = names.zip(types).enumerate().map(read).try_collect()?;
    Ok((whole, column, fields))
}

fn struct_kernel(call: &Call) -> Result<Kernel> {
    let Type::Struct(fields) = &call.returns else {
        unreachable!("the result is a struct")
    };
    let fields = struct_fields(fields);
    per_batch(move |operands, rows| {
        let columns = operands.iter().map(|operand| operand.expanded(rows));
        let columns = columns.collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            columns,
            None,
        )?))
    })
}

/// Binds `value.name`, which is a struct's field, that field of each struct in an array, or a map's
/// value.
pub fn member(environment: &Environment, value: Expr, name: &str) -> Result<Expr> {
    let value_type = value.data_type();
    let fields = match &value_type {
        Type::Struct(fields) => fields,
        Type::Array(element) if let Type::Struct(fields) = &**element => fields,
        Type::Map(..) => return element(environment, value, Expr::string(name)),
        _ => bail!(
            "INVALID_EXTRACT_BASE_FIELD_TYPE",
            "\"{value}\" is {}, which has no field `{name}`.",
            value_type.sql()
        ),
    };
    let position = find_field(fields, name, &value)?;
    member_at(environment, value, position, fields[position].clone())
}

/// Binds the field at `position` of a struct, or of each struct in an array.
pub fn member_at(
    environment: &Environment,
    value: Expr,
    position: usize,
    (declared_name, field_type): (String, Type),
) -> Result<Expr> {
    let returns = match value.data_type() {
        Type::Array(_) => Type::array_of(field_type),
        _ => field_type,
    };

    // The name is an operand only so that it is printed.
    Invocation::new(
        &FIELD,
        vec![value, Expr::string(declared_name)],
        environment,
    )
    .with_constant(Constant::Integer(position as i64))
    .returns(returns)
}

/// The position of the only field called `name`. The `value` that has the fields is named in
/// errors.
fn find_field(fields: &[(String, Type)], name: &str, value: &Expr) -> Result<usize> {
    let mut matching = fields.iter().positions(|(field, _)| same_name(field, name));
    let Some(position) = matching.next() else {
        bail!(
            "FIELD_NOT_FOUND",
            "\"{value}\" has no field `{name}`. Its fields are {}.",
            fields
                .iter()
                .map(|(field, _)| format!("`{field}`"))
                .join(", ")
        );
    };
    if matching.next().is_some() {
        bail!(
            "AMBIGUOUS_REFERENCE_TO_FIELDS",
            "\"{value}\" has more than one field `{name}`."
        );
    }
    Ok(position)
}

fn field_kernel(call: &Call) -> Result<Kernel> {
    let position = call.integer()? as usize;
    match (&call.operand_types[0], &call.returns) {
        (Type::Array(_), Type::Array(field_type)) => {
            let list_field = field_type.list_field();
            per_batch(move |operands, _| {
                let arrays = operands[0].array.as_list::<i32>();
                let (_, offsets, structs, nulls) = arrays.clone().into_parts();
                let values = member_of(&structs, position)?;
                Ok(Arc::new(ListArray::try_new(
                    list_field.clone(),
                    offsets,
                    values,
                    nulls,
                )?))
            })
        }
        _ => per_batch(move |operands, _| member_of(&operands[0].array, position)),
    }
}

/// The values of a field, which are NULL where the struct is. Arrow leaves them undefined there.
pub fn member_of(structs: &ArrayRef, position: usize) -> Result<ArrayRef> {
    let values = structs.as_struct().column(position);
    if structs.null_count() == 0 || values.data_type().is_null() {
        return Ok(values.clone());
    }
    Ok(nullif(values, &is_null(structs)?)?)
}
