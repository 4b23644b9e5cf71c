//! `from_avro`, `to_avro` and `schema_of_avro`. Each takes an Avro schema as constant JSON.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BinaryBuilder, new_empty_array};
use datafusion::scalar::ScalarValue;

use super::Schema;
use super::binary::Cursor;
use super::decode::Decoder;
use super::encode::{Source, encoder};
use crate::base::error::{Error, Result};
use crate::base::options::Options;
use crate::base::types::Type;
use crate::expr::kernel::{Kernel, Operand, per_batch};
use crate::expr::{Call, Expr};
use crate::functions::Invocation;
use crate::functions::records::options::{kept_options, take_options};

/// The option that gives a later version of the schema, as which values are read.
const EVOLVED_SCHEMA: &str = "avroSchema";

/// What an error calls the operand of `to_avro`.
const OPERAND_NAME: &str = "value";

fn constant_schema(call: &Invocation, position: usize) -> Result<Schema> {
    match call.constant(position)?.as_literal() {
        Some(ScalarValue::Utf8View(Some(text))) => Schema::parse(text),
        _ => Err(call.wrong_type(position, "a STRING that is not NULL")),
    }
}

/// The schema in an operand that binding has found to be constant, in a batch that has rows.
fn schema_in(operand: &Operand) -> Result<Schema> {
    Schema::parse(operand.array.as_string_view().value(0))
}

fn evolved_schema(options: &Options) -> Result<Option<Schema>> {
    options.text(EVOLVED_SCHEMA).map(Schema::parse).transpose()
}

fn is_permissive(options: &Options) -> Result<bool> {
    let mode = options.choice("mode", &[("FAILFAST", false), ("PERMISSIVE", true)])?;
    Ok(mode.unwrap_or(false))
}

pub fn bind_from_avro(call: Invocation) -> Result<Expr> {
    let (call, options) = take_options(call.arity(2..=3)?, 2, &[EVOLVED_SCHEMA])?;
    if !matches!(call.type_of(0), Type::Binary | Type::Null) {
        return Err(call.wrong_type(0, "BINARY"));
    }
    let written = constant_schema(&call, 1)?;
    let evolved = evolved_schema(&options)?;
    let returns = evolved.as_ref().unwrap_or(&written).data_type();
    Decoder::new(&written, evolved.as_ref(), &returns)?;
    call.takes(&[Type::Binary, Type::String])?
        .safe_if(is_permissive(&options)?)
        .returns(returns)
}

pub fn from_avro(call: &Call) -> Result<Kernel> {
    let options = kept_options(call)?;
    let evolved = evolved_schema(&options)?;
    let is_permissive = is_permissive(&options)?;
    let returns = call.returns.clone();
    per_batch(move |operands, rows| {
        if rows == 0 {
            return Ok(new_empty_array(&returns.to_arrow()));
        }
        let mut decoder = Decoder::new(&schema_in(&operands[1])?, evolved.as_ref(), &returns)?;
        for bytes in operands[0].expanded(rows)?.as_binary::<i32>() {
            match bytes.map(|bytes| decoder.read(&mut Cursor::new(bytes))) {
                None => decoder.push_null(),
                Some(Ok(())) => {}
                Some(Err(_)) if is_permissive => decoder.push_malformed(),
                Some(Err(error)) => {
                    return Err(
                        error.with_note("To get NULL instead, add map('mode', 'PERMISSIVE').")
                    );
                }
            }
        }
        decoder.finish()
    })
}

pub fn bind_schema_of_avro(call: Invocation) -> Result<Expr> {
    let (call, options) = take_options(call.arity(1..=2)?, 1, &[EVOLVED_SCHEMA])?;
    let written = constant_schema(&call, 0)?;
    let schema = evolved_schema(&options)?.unwrap_or(written);
    Ok(Expr::string(if is_permissive(&options)? {
        schema.data_type().sql()
    } else {
        schema.type_sql()
    }))
}

pub fn bind_to_avro(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=2)?;
    if call.operands.len() == 1 {
        // Spark's encoding then depends on which members it knows not to be NULL.
        return Err(Error::unsupported("`to_avro` without a schema"));
    }
    let data_type = call.type_of(0);
    let source = Source {
        array: &new_empty_array(&data_type.to_arrow()),
        data_type: &data_type,
        name: OPERAND_NAME,
    };
    encoder(&constant_schema(&call, 1)?, source).map(drop)?;
    call.returns(Type::Binary)
}

pub fn to_avro(call: &Call) -> Result<Kernel> {
    let data_type = call.operand_types[0].clone();
    per_batch(move |operands, rows| {
        let mut results = BinaryBuilder::new();
        if rows == 0 {
            return Ok(Arc::new(results.finish()));
        }
        let array = operands[0].expanded(rows)?;
        let source = Source {
            array: &array,
            data_type: &data_type,
            name: OPERAND_NAME,
        };
        let encode = encoder(&schema_in(&operands[1])?, source)?;
        let nulls = array.logical_nulls();
        let mut bytes = Vec::new();
        for row in 0..rows {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                results.append_null();
                continue;
            }
            bytes.clear();
            encode(row, &mut bytes)?;
            results.append_value(&bytes);
        }
        Ok(Arc::new(results.finish()))
    })
}
