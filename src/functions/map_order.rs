//! Maps as keys of a group. Two maps with the same entries are one key, in whatever order they hold
//! them, so the entries are sorted first.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use crate::base::error::Result;
use crate::expr::compile::normalize_floats;
use crate::expr::kernel::per_batch;
use crate::expr::ordering::sortable;
use crate::expr::{Expr, Function};

pub static SORTED_MAPS: Function = Function::new("sorted_maps")
    .printed_as("mapsort")
    .kernel(|_| per_batch(|operands, _| sort_maps(&operands[0].array)));

/// `value` with the entries of each map within it in the order of their keys.
pub fn with_sorted_maps(value: Expr) -> Expr {
    let data_type = value.data_type();
    if !data_type.contains_map() {
        return value;
    }
    SORTED_MAPS.call(vec![value], data_type)
}

fn sort_maps(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Map(..) => Arc::new(sort_entries(array.as_map())?),
        DataType::List(_) => {
            let (field, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            let values = sort_maps(&values)?;
            Arc::new(ListArray::try_new(field, offsets, values, nulls)?)
        }
        DataType::Struct(fields) if !fields.is_empty() => {
            let (fields, members, nulls) = array.as_struct().clone().into_parts();
            let members = members.iter().map(sort_maps).try_collect()?;
            Arc::new(StructArray::try_new(fields, members, nulls)?)
        }
        _ => normalize_floats(array),
    })
}

fn sort_entries(maps: &MapArray) -> Result<MapArray> {
    let keys = sortable(std::slice::from_ref(maps.keys()))?;
    let (field, offsets, entries, nulls, is_sorted) = maps.clone().into_parts();
    let mut order = (0..keys.num_rows() as u32).collect_vec();
    for (start, end) in offsets.iter().tuple_windows() {
        order[*start as usize..*end as usize].sort_by_key(|index| keys.row(*index as usize));
    }
    let entries = sort_maps(&take(&entries, &UInt32Array::from(order), None)?)?;
    let entries = entries.as_struct().clone();
    Ok(MapArray::try_new(
        field, offsets, entries, nulls, is_sorted,
    )?)
}
