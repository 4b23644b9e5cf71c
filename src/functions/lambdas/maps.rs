//! The functions that apply a lambda to each entry of a map, or to each key of two.
//!
//! They are bound to `transform` or `filter` over an array of entries, whose fields take the place
//! of the lambda's parameters.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, ListArray, StructArray, UInt32Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{concat, take};
use indexmap::IndexMap;
use itertools::Itertools;

use super::arrays::{filtered, transformed};
use super::{Arguments, Lambda, full_lambda, takes_values};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::kernel::{Kernel, compacted, nulls_of, per_batch};
use crate::expr::ordering::sortable;
use crate::expr::{Call, Expr, Function};
use crate::functions::collections::entries::{common_key_type, key_and_value_types};
use crate::functions::collections::maps::map_of_old_keys;
use crate::functions::collections::member;
use crate::functions::elements::{element_of, fields_of_elements};
use crate::functions::{Definition, Invocation};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["map_filter"])
        .usage("(map, (key, value) -> condition): the entries that pass")
        .example("map_filter(map(1, 5, 2, 0), (k, v) -> v > 0)", "{1 -> 5}")
        .bind_with_lambda(bind_filter),
    Definition::named(&["transform_keys"])
        .usage("(map, (key, value) -> key): the map with new keys")
        .example(
            "transform_keys(map(1, 5, 2, 0), (k, v) -> k * 10)",
            "{10 -> 5, 20 -> 0}",
        )
        .bind_with_lambda(|call, arguments| bind_transform(call, arguments, Replaced::Keys)),
    Definition::named(&["transform_values"])
        .usage("(map, (key, value) -> value): the map with new values")
        .example(
            "transform_values(map(1, 5, 2, 0), (k, v) -> k + v)",
            "{1 -> 6, 2 -> 2}",
        )
        .bind_with_lambda(|call, arguments| bind_transform(call, arguments, Replaced::Values)),
    Definition::named(&["map_zip_with"])
        .usage("(a, b, (key, x, y) -> value): a map with the keys of both; a missing value is NULL")
        .example(
            "map_zip_with(map(1, 5), map(1, 2, 3, 4), (k, x, y) -> x + y)",
            "{1 -> 7, 3 -> null}",
        )
        .bind_with_lambda(bind_zip_with)
        .helpers(&[&JOINED_ENTRIES]),
];

/// For each key of either of two maps, a struct of the key and its two values.
static JOINED_ENTRIES: Function = Function::new("joined_entries").kernel(joining_kernel);

enum Replaced {
    Keys,
    Values,
}

/// Binds the call's lambda, which follows its maps, as one of a single element of `entries`.
fn lambda_of_entry(
    call: &Invocation,
    arguments: &mut dyn Arguments,
    entries: &Expr,
) -> Result<Lambda> {
    let entry_type = element_of(&entries.data_type());
    let Type::Struct(fields) = entry_type.clone() else {
        unreachable!("an entry is a struct")
    };
    let types = fields.iter().map(|(_, field)| field.clone()).collect_vec();
    let lambda = full_lambda(call, arguments, call.operands.len(), &types)?;
    Lambda::of("entry", entry_type, |entry| {
        let members: Vec<Expr> = fields
            .iter()
            .map(|(name, _)| member(call.environment, entry.clone(), name))
            .try_collect()?;
        Ok(lambda.body.substituted(&lambda.parameters, &members))
    })
}

/// Requires a map and a lambda. Returns the call with the array of the map's entries.
fn takes_map<'a>(
    call: Invocation<'a>,
    arguments: &mut dyn Arguments,
) -> Result<(Invocation<'a>, Expr)> {
    let call = takes_values(call, arguments, 1, 1..=1)?;
    key_and_value_types(&call, 0)?;
    let entries = call
        .environment
        .call("map_entries", vec![call.operand(0)])?;
    Ok((call, entries))
}

fn bind_filter(call: Invocation, arguments: &mut dyn Arguments) -> Result<Expr> {
    let (call, entries) = takes_map(call, arguments)?;
    let predicate = lambda_of_entry(&call, arguments, &entries)?.into_predicate(&call)?;
    let kept = filtered(call.environment, entries, predicate)?;
    Expr::once(kept, |kept| {
        let keys = member(call.environment, kept.clone(), "key")?;
        let values = member(call.environment, kept, "value")?;
        Ok(map_of_old_keys(keys, values))
    })
}

fn bind_transform(
    call: Invocation,
    arguments: &mut dyn Arguments,
    replaced: Replaced,
) -> Result<Expr> {
    let (call, entries) = takes_map(call, arguments)?;
    transform_entries(&call, arguments, entries, replaced)
}

fn transform_entries(
    call: &Invocation,
    arguments: &mut dyn Arguments,
    entries: Expr,
    replaced: Replaced,
) -> Result<Expr> {
    let environment = call.environment;
    let lambda = lambda_of_entry(call, arguments, &entries)?;
    Expr::once(entries, |entries| {
        let results = transformed(environment, entries.clone(), lambda)?;
        match replaced {
            Replaced::Keys => {
                let values = member(environment, entries, "value")?;
                environment.call("map_from_arrays", vec![results, values])
            }
            Replaced::Values => Ok(map_of_old_keys(
                member(environment, entries, "key")?,
                results,
            )),
        }
    })
}

fn bind_zip_with(call: Invocation, arguments: &mut dyn Arguments) -> Result<Expr> {
    let call = takes_values(call, arguments, 2, 1..=1)?;
    let class = "DATATYPE_MISMATCH.MAP_ZIP_WITH_DIFF_TYPES";
    let key = common_key_type(&call, class)?;

    let mut fields = vec![("key".to_owned(), key.clone())];
    let mut maps = Vec::new();
    for (position, name) in ["first", "second"].into_iter().enumerate() {
        let (_, value) = key_and_value_types(&call, position)?;
        let map = Type::Map(key.clone().into(), value.clone().into());
        maps.push(call.environment.cast(call.operand(position), &map)?);
        fields.push((name.to_owned(), value));
    }
    let entries = JOINED_ENTRIES.call(maps, Type::array_of(Type::Struct(fields.into())));
    transform_entries(&call, arguments, entries, Replaced::Values)
}

/// Where a key and its value in each of the two maps lie.
struct JoinedEntry {
    key: u32,
    values: [Option<u32>; 2],
}

/// The keys of the first map come first, and then those that only the second has.
fn joining_kernel(call: &Call) -> Result<Kernel> {
    let list_field = element_of(&call.returns).list_field();
    let fields = fields_of_elements(&call.returns);
    per_batch(move |operands, rows| {
        let first = compacted(&operands[0].array)?;
        let second = compacted(&operands[1].array)?;
        let maps = [first.as_map(), second.as_map()];
        let keys = concat(&[maps[0].keys(), maps[1].keys()])?;
        let first_keys = [0, maps[0].keys().len()];
        let comparable = sortable(std::slice::from_ref(&keys))?;

        let nulls = nulls_of(operands, rows);
        let mut entries = Vec::new();
        let mut lengths = vec![0; rows];
        let mut entries_of_row = IndexMap::new();
        for row in (0..rows).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))) {
            for side in 0..2 {
                let offsets = &maps[side].offsets()[operands[side].index(row)..];
                for value in offsets[0] as u32..offsets[1] as u32 {
                    let key = first_keys[side] + value as usize;
                    let entry = entries_of_row
                        .entry(comparable.row(key))
                        .or_insert(JoinedEntry {
                            key: key as u32,
                            values: [None; 2],
                        });
                    entry.values[side].get_or_insert(value);
                }
            }
            lengths[row] = entries_of_row.len();
            entries.extend(entries_of_row.drain(..).map(|(_, entry)| entry));
        }

        let picked: UInt32Array = entries.iter().map(|entry| entry.key).collect();
        let mut columns = vec![take(&keys, &picked, None)?];
        for (side, map) in maps.iter().enumerate() {
            let picked: UInt32Array = entries.iter().map(|entry| entry.values[side]).collect();
            columns.push(take(map.values(), &picked, None)?);
        }
        let entries = Arc::new(StructArray::try_new(fields.clone(), columns, None)?);
        let offsets = OffsetBuffer::from_lengths(lengths);
        let lists = ListArray::try_new(list_field.clone(), offsets, entries, nulls)?;
        Ok(Arc::new(lists))
    })
}
