//! `variant_explode`: a row for each element or member of a VARIANT.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, Int32Array, ListArray, StringViewArray, StructArray,
};
use datafusion::arrow::buffer::OffsetBuffer;

use super::takes_exactly;
use crate::base::error::Result;
use crate::base::types::variant::{Content, VariantBuilder, collect_variants, variants_of};
use crate::base::types::{Type, struct_fields};
use crate::expr::kernel::per_batch;
use crate::expr::{Expr, Failure, Function};
use crate::functions::{Definition, Generator, Invocation, Kind};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["variant_explode"])
        .usage("(variant): in FROM, the pos, key and value of each element or member")
        .example(
            r#"SELECT * FROM variant_explode(parse_json('{"a": 4, "b": 7}'))"#,
            "0\ta\t4\n1\tb\t7",
        )
        .parameters(&["input"])
        .kind(Kind::Generator(Generator::Inline {
            bind_rows,
            is_outer: false,
        }))
        .helpers(&[&VARIANT_ENTRIES]),
    Definition::named(&["variant_explode_outer"])
        .usage("(variant): as variant_explode, with a row of NULLs if there is no other")
        .example(
            "SELECT * FROM variant_explode_outer(parse_json('[]'))",
            "NULL\tNULL\tNULL",
        )
        .parameters(&["input"])
        .kind(Kind::Generator(Generator::Inline {
            bind_rows,
            is_outer: true,
        })),
];

/// Gives an array with a struct for each row. It is empty for a scalar.
static VARIANT_ENTRIES: Function = Function::new("variant_entries")
    .failure(Failure::Negligible)
    .kernel(|_| per_batch(|operands, rows| entries(&operands[0].expanded(rows)?)));

fn entry_fields() -> [(String, Type); 3] {
    [
        ("pos".to_owned(), Type::Int),
        ("key".to_owned(), Type::String),
        ("value".to_owned(), Type::Variant),
    ]
}

fn entry_type() -> Type {
    Type::Struct(entry_fields().into())
}

fn bind_rows(call: Invocation) -> Result<Expr> {
    let call = takes_exactly(call, &[Type::Variant])?;
    Ok(VARIANT_ENTRIES.call(call.operands, Type::array_of(entry_type())))
}

fn entries(variants: &ArrayRef) -> Result<ArrayRef> {
    let mut lengths = Vec::with_capacity(variants.len());
    let mut keys = Vec::new();
    let mut values = Vec::new();
    for variant in variants_of(variants) {
        let start = values.len();
        match variant.map(|variant| variant.content()).transpose()? {
            Some(Content::Array(array)) => {
                values.extend(array.elements()?);
                keys.resize(values.len(), None);
            }
            Some(Content::Object(object)) => {
                for (key, member) in object.members()? {
                    keys.push(Some(key));
                    values.push(member);
                }
            }
            _ => {}
        }
        lengths.push(values.len() - start);
    }

    let positions = lengths.iter().flat_map(|length| 0..*length as i32);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int32Array::from_iter_values(positions)),
        Arc::new(StringViewArray::from(keys)),
        collect_variants(values.into_iter().map(Some), VariantBuilder::copy)?,
    ];
    let entries = StructArray::try_new(struct_fields(&entry_fields()), columns, None)?;
    Ok(Arc::new(ListArray::try_new(
        entry_type().list_field(),
        OffsetBuffer::from_lengths(lengths),
        Arc::new(entries),
        variants.nulls().cloned(),
    )?))
}
