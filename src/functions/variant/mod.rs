//! The functions that make a VARIANT and read from one.
//!
//! `path` finds a value within one, `editing` changes it, `schema` describes it and `explode` makes
//! rows of it. The encoding is in [`crate::base::types::variant`], the casts are in
//! [`cast`](super::cast), and the way from JSON is in [`json`](super::json).

pub mod editing;
pub mod explode;
pub mod path;
pub mod schema;

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray};

use super::cast::{OnFailure, VariantCast, has_variant_form, to_variants};
use super::json::variants::parse_variants;
use super::records::schema::take_schema;
use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::base::types::variant::{Variant, variants_of};
use crate::expr::kernel::{Kernel, Row, per_batch, per_row};
use crate::expr::{Call, Expr};
use path::{PathParser, follow, parse_path};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["parse_json"])
        .usage("(json): the VARIANT that the text holds")
        .example(r#"parse_json('{"b": 1.50, "a": 2}')"#, r#"{"a":2,"b":1.5}"#)
        .bind(bind_parse)
        .can_fail()
        .kernel(|_| parse_kernel(OnFailure::Fail)),
    Definition::named(&["try_parse_json"])
        .usage("(json): as parse_json, but NULL for a text that is not JSON")
        .example("try_parse_json('[4, 7')", "NULL")
        .bind(bind_parse)
        .kernel(|_| parse_kernel(OnFailure::Null)),
    Definition::named(&["to_variant_object"])
        .usage("(struct, map or array): a VARIANT in which structs and maps are objects")
        .example("to_variant_object(map('size', 3))", r#"{"size":3}"#)
        .bind(bind_to_object)
        .can_fail()
        .kernel(|call| {
            let source = call.operand_types[0].clone();
            per_batch(move |operands, rows| to_variants(&operands[0].expanded(rows)?, &source))
        }),
    Definition::named(&["variant_get"])
        .usage("(variant, path[, type]): the value at a path such as $.a[0], cast to the type")
        .example("variant_get(parse_json('[4, 7]'), '$[1]', 'int')", "7")
        .bind(|call| bind_get(call, OnFailure::Fail))
        .can_fail()
        .kernel(|call| get_kernel(call, OnFailure::Fail)),
    Definition::named(&["try_variant_get"])
        .usage("(variant, path[, type]): as variant_get, but NULL where the cast fails")
        .example("try_variant_get(parse_json('[4]'), '$', 'int')", "NULL")
        .bind(|call| bind_get(call, OnFailure::Null))
        .can_fail()
        .kernel(|call| get_kernel(call, OnFailure::Null)),
    Definition::named(&["is_variant_null"])
        .usage("(variant): whether it is JSON's null, which SQL's NULL is not")
        .example("is_variant_null(parse_json('null'))", "true")
        .bind(|call| takes_exactly(call, &[Type::Variant])?.returns(Type::Boolean))
        .handles_nulls()
        .kernel(|_| {
            per_batch(|operands, rows| {
                let variants = operands[0].expanded(rows)?;
                let is_null = variants_of(&variants).map(|row| row.is_some_and(Variant::is_null));
                Ok(Arc::new(is_null.collect::<BooleanArray>()))
            })
        }),
    Definition::named(&["is_valid_variant"])
        .usage("(variant): whether its bytes are well formed, as those from a file may not be")
        .example("is_valid_variant(parse_json('[4, 7]'))", "true")
        .bind(|call| takes_exactly(call, &[Type::Variant])?.returns(Type::Boolean))
        .kernel(|call| per_row(call, |row| variant_in(row, 0).validate().is_ok())),
];

/// Requires operands of `types`. Spark converts none for these functions but a bare NULL.
fn takes_exactly<'a>(call: Invocation<'a>, types: &[Type]) -> Result<Invocation<'a>> {
    let call = call.arity(types.len()..=types.len())?;
    for (position, wanted) in types.iter().enumerate() {
        if ![wanted, &Type::Null].contains(&&call.type_of(position)) {
            return Err(call.wrong_type(position, &wanted.sql()));
        }
    }
    call.takes(types)
}

/// The operand at `position`, which must not be NULL in this row.
fn variant_in<'a>(row: &Row<'a>, position: usize) -> Variant<'a> {
    let (array, index) = row.array_and_index(position);
    Variant::at(array, index)
}

fn bind_parse(call: Invocation) -> Result<Expr> {
    takes_exactly(call, &[Type::String])?.returns(Type::Variant)
}

fn parse_kernel(on_failure: OnFailure) -> Result<Kernel> {
    per_batch(move |operands, rows| {
        parse_variants(operands[0].expanded(rows)?.as_string_view(), on_failure)
    })
}

fn bind_to_object(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=1)?;
    let source = call.type_of(0);
    if !source.is_nested() || !has_variant_form(&source) {
        bail!(
            "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION",
            "`to_variant_object` takes a struct, an array or a map with STRING keys, of values \
             that a VARIANT can hold, and not {}.",
            source.sql()
        );
    }
    call.returns(Type::Variant)
}

fn bind_get(call: Invocation, on_failure: OnFailure) -> Result<Expr> {
    let mut call = call.arity(2..=3)?;
    let mut target = Type::Variant;
    if call.operands.len() == 3 {
        // The type is written as the schema of `from_json` is, which comes second there.
        call.operands.swap(1, 2);
        target = take_schema(&mut call)?;
    }
    if !has_variant_form(&target) {
        bail!(
            "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION",
            "Cannot cast a VARIANT to {}.",
            target.sql()
        );
    }
    let call = takes_exactly(call, &[Type::Variant, Type::String])?;
    let is_valid_path = call.operands[1].as_text().and_then(parse_path).is_some();
    let is_safe_cast =
        on_failure == OnFailure::Null || matches!(target, Type::Variant | Type::String);
    call.safe_if(is_valid_path && is_safe_cast).returns(target)
}

fn get_kernel(call: &Call, on_failure: OnFailure) -> Result<Kernel> {
    let target = call.returns.clone();
    let cast = VariantCast {
        zone: call.zone,
        on_failure,
    };
    per_batch(move |operands, rows| {
        let variants = operands[0].expanded(rows)?;
        let paths = operands[1].expanded(rows)?;
        let mut parser = PathParser::default();
        let mut found = Vec::with_capacity(rows);
        for (variant, path) in variants_of(&variants).zip(paths.as_string_view()) {
            let Some((variant, path)) = variant.zip(path) else {
                found.push(None);
                continue;
            };
            let Some(steps) = parser.parse(path) else {
                bail!(
                    "INVALID_VARIANT_GET_PATH",
                    "'{path}' is not a path such as $.a[0]['b c']."
                );
            };
            found.push(follow(variant, steps)?);
        }
        cast.apply(&found, &target)
    })
}
