//! Building maps, and reading their keys and values.
//!
//! Only the conversions between a map and two arrays have kernels. The other functions are bound
//! to those and to array functions.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use foldhash::HashMap;
use itertools::Itertools;

use super::takes_pairs;
use crate::base::error::{Result, bail};
use crate::base::types::{Type, map_entries_field};
use crate::expr::kernel::{Kernel, Operand, Row, per_batch};
use crate::expr::{Call, Expr, Function};
use crate::functions::arithmetic::Operator;
use crate::functions::arrays::array_at;
use crate::functions::elements::{ElementSource, Elements, element_of};
use crate::functions::{Definition, Environment, Invocation};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["map"])
        .usage("(key, value, ...): a map of the pairs")
        .example("map(1, 5, 2, 0)", "{1 -> 5, 2 -> 0}")
        .bind(bind_map),
    Definition::named(&["map_from_arrays"])
        .usage("(keys, values): a map from two arrays")
        .example(
            "map_from_arrays(array(1, 2), array(5, 0))",
            "{1 -> 5, 2 -> 0}",
        )
        .bind(bind_map_from_arrays)
        .can_fail()
        .helpers(&[&MAP_OF_LAST_VALUES, &MAP_OF_OLD_KEYS])
        .kernel(|call| map_from_arrays_kernel(call, RepeatedKey::Fails)),
    Definition::named(&["map_keys"])
        .usage("(map): an array of its keys")
        .example("map_keys(map(1, 5, 2, 0))", "[1, 2]")
        .bind(|call| bind_map_part(call, Part::Keys))
        .kernel(|call| map_part_kernel(call, Part::Keys)),
    Definition::named(&["map_values"])
        .usage("(map): an array of its values")
        .example("map_values(map(1, 5, 2, 0))", "[5, 0]")
        .bind(|call| bind_map_part(call, Part::Values))
        .kernel(|call| map_part_kernel(call, Part::Values)),
    Definition::named(&["map_contains_key"])
        .usage("(map, key): whether it has the key")
        .example("map_contains_key(map(1, 5), 1)", "true")
        .bind(bind_contains_key),
];

static MAP_OF_LAST_VALUES: Function = Function::new("map_of_last_values")
    .can_fail()
    .kernel(|call| map_from_arrays_kernel(call, RepeatedKey::KeepsLastValue));

static MAP_OF_OLD_KEYS: Function = Function::new("map_of_old_keys")
    .printed_as("map_from_arrays")
    .kernel(old_keys_kernel);

/// The two values of `spark.sql.mapKeyDedupPolicy`.
#[derive(Clone, Copy, PartialEq)]
enum RepeatedKey {
    Fails,
    /// The key stays where it first was.
    KeepsLastValue,
}

#[derive(Clone, Copy)]
enum Part {
    Keys,
    Values,
}

fn bind_map(call: Invocation) -> Result<Expr> {
    let call = takes_pairs(call)?;
    let environment = call.environment;
    let (keys, values): (Vec<Expr>, Vec<Expr>) =
        call.operands.into_iter().tuples::<(_, _)>().unzip();
    let keys = environment.call("array", keys)?;
    let values = environment.call("array", values)?;
    environment.call("map_from_arrays", vec![keys, values])
}

fn bind_map_from_arrays(call: Invocation) -> Result<Expr> {
    let call = array_at(call.arity(2..=2)?, 0)?;
    if call.type_of(0).contains_variant() {
        bail!(
            "DATATYPE_MISMATCH.INVALID_MAP_KEY_TYPE",
            "The keys of a map cannot be VARIANTs, nor hold any."
        );
    }
    let call = array_at(call, 1)?.orderable(0)?;
    let (Type::Array(key), Type::Array(value)) = (call.type_of(0), call.type_of(1)) else {
        return Err(call.wrong_type(0, "an ARRAY"));
    };
    if call.environment.semantics.last_map_key_wins {
        return call
            .with_function(&MAP_OF_LAST_VALUES)
            .returns(Type::Map(key, value));
    }
    call.returns(Type::Map(key, value))
}

fn map_from_arrays_kernel(call: &Call, repeated_key: RepeatedKey) -> Result<Kernel> {
    let Type::Map(key_type, value_type) = call.returns.clone() else {
        unreachable!("the result is a map")
    };
    per_batch(move |operands, rows| {
        map_from_arrays(operands, rows, &key_type, &value_type, repeated_key)
    })
}

fn map_from_arrays(
    operands: &[Operand],
    rows: usize,
    key_type: &Type,
    value_type: &Type,
    repeated_key: RepeatedKey,
) -> Result<ArrayRef> {
    let all_keys = Elements::gather_comparable(operands, &[ElementSource::Array(0)])?;
    let all_values = Elements::gather(operands, &[ElementSource::Array(1)])?;

    // Both operands give one element for each distinct key, so the two arrays have the same offsets.
    let keys = all_keys.pick_array(rows, |keys, row| {
        check_keys(keys, row, all_values.indexes(1, row).len())?;
        let given = keys.indexes(0, row);
        let distinct = keys.without_repeats(given.clone());
        if distinct.len() < given.len() && repeated_key == RepeatedKey::Fails {
            bail!(
                "DUPLICATED_MAP_KEY",
                "A map cannot have the same key twice, unless spark.sql.mapKeyDedupPolicy is LAST_WIN."
            );
        }
        Ok(distinct)
    })?;
    let values = all_values.pick_array(rows, |values, row| {
        if repeated_key == RepeatedKey::Fails {
            return Ok(values.indexes(1, row).collect());
        }
        let keys = || all_keys.indexes(0, row).map(|index| all_keys.key(index));
        let last_values: HashMap<_, _> = keys().zip(values.indexes(1, row)).collect();
        Ok(keys().unique().map(|key| last_values[&key]).collect())
    })?;

    assemble_maps(&keys, &values, key_type, value_type)
}

/// A map of `keys` that come from another map, with as many `values`. The keys are not checked
/// again, since a cast or a file may have repeated one, which Spark then keeps.
pub fn map_of_old_keys(keys: Expr, values: Expr) -> Expr {
    let key_type = element_of(&keys.data_type());
    let value_type = element_of(&values.data_type());
    let returns = Type::Map(key_type.into(), value_type.into());
    MAP_OF_OLD_KEYS.call(vec![keys, values], returns).folded()
}

fn old_keys_kernel(call: &Call) -> Result<Kernel> {
    let key_type = element_of(&call.operand_types[0]);
    let value_type = element_of(&call.operand_types[1]);
    per_batch(move |operands, rows| {
        let arrays_at = |position| {
            let elements = Elements::gather(operands, &[ElementSource::Array(position)])?;
            elements.pick_array(rows, |elements, row| {
                Ok(elements.indexes(position, row).collect())
            })
        };
        assemble_maps(&arrays_at(0)?, &arrays_at(1)?, &key_type, &value_type)
    })
}

/// The arrays of `keys` and of `values` must have the same offsets.
fn assemble_maps(
    keys: &ArrayRef,
    values: &ArrayRef,
    key_type: &Type,
    value_type: &Type,
) -> Result<ArrayRef> {
    let (_, offsets, keys, nulls) = keys.as_list::<i32>().clone().into_parts();
    let fields = vec![
        key_type.field("key").with_nullable(false),
        value_type.field("value"),
    ];
    let entries = StructArray::try_new(
        fields.into(),
        vec![keys, values.as_list::<i32>().values().clone()],
        None,
    )?;
    let entries_field = map_entries_field(key_type, value_type);
    Ok(Arc::new(MapArray::try_new(
        entries_field,
        offsets,
        entries,
        nulls,
        false,
    )?))
}

fn check_keys(keys: &Elements, row: &Row, value_count: usize) -> Result<()> {
    if keys.has_null(0, row) {
        bail!("NULL_MAP_KEY", "A map's key cannot be NULL.");
    }
    if keys.indexes(0, row).len() != value_count {
        bail!(
            "MAP_KEY_VALUE_DIFF_SIZES",
            "A map needs as many values as keys."
        );
    }
    Ok(())
}

fn bind_map_part(call: Invocation, part: Part) -> Result<Expr> {
    let call = call.arity(1..=1)?;
    let Type::Map(key_type, value_type) = call.type_of(0) else {
        return Err(call.wrong_type(0, "a MAP"));
    };
    match part {
        Part::Keys => call.returns(Type::Array(key_type)),
        Part::Values => call.returns(Type::Array(value_type)),
    }
}

fn map_part_kernel(call: &Call, part: Part) -> Result<Kernel> {
    let Type::Array(element_type) = call.returns.clone() else {
        unreachable!("the result is an array")
    };
    per_batch(move |operands, _| {
        let maps = operands[0].array.as_map();
        let elements = match part {
            Part::Keys => maps.keys(),
            Part::Values => maps.values(),
        };
        Ok(Arc::new(ListArray::try_new(
            element_type.list_field(),
            maps.offsets().clone(),
            elements.clone(),
            maps.nulls().cloned(),
        )?))
    })
}

fn bind_contains_key(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    let keys = call.environment.call("map_keys", vec![call.operand(0)])?;
    call.environment
        .call("array_contains", vec![keys, call.operand(1)])
}

/// Binds `map[key]`. A missing key has the position 0 and so the index -1, for which `get` gives
/// NULL, as Spark does even in ANSI mode.
pub(super) fn look_up(environment: &Environment, map: Expr, key: Expr) -> Result<Expr> {
    Expr::once(map, |map| {
        let keys = environment.call("map_keys", vec![map.clone()])?;
        let position = environment.call("array_position", vec![keys, key])?;
        let index = environment.arithmetic(position, Operator::Subtract, Expr::int(1))?;
        let values = environment.call("map_values", vec![map])?;
        environment.call("get", vec![values, index])
    })
}
