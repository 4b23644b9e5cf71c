//! The *packed* form of nested values, in which a collection can be cut and still know its size.
//!
//! Each array and each map, however deep it lies, becomes a struct of its size and a list of items:
//!
//! ```text
//! value     [10, 11, 12, 13, 14, 15]
//! packed    {size: 6, items: [10, 11, 12, 13, 14, 15]}
//! cut to 2  {size: 6, items: [11, 15]}
//! ```
//!
//! The items that stay are one from each equal stretch, so those of a sorted array span its range.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, ListArray, MapArray, StructArray, UInt32Array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Int32Type};
use twox_hash::XxHash3_64;

use crate::base::error::{Error, Result};
use crate::base::types::{Type, map_entries_field, struct_fields};
use crate::statistics::sample::detached_copy;

/// A collection inside another keeps this many times fewer elements.
const INNER_CUT: usize = 4;

/// Packed values, from which the true sizes of their collections are read.
#[derive(Clone)]
pub struct Packed(pub(super) ArrayRef);

impl Packed {
    /// Collections of which only the true sizes are known, and nothing of their elements.
    pub fn of_sizes(sizes: Int32Array) -> Option<Packed> {
        let sizes = struct_of(vec![Arc::new(sizes)], None);
        sizes.ok().map(Packed)
    }

    /// The true sizes, if the values are collections.
    pub fn sizes(&self) -> Option<&Int32Array> {
        let sizes = self.0.as_struct_opt()?.columns().first()?;
        sizes.as_primitive_opt::<Int32Type>()
    }

    /// One field, if the values are structs.
    pub fn field(&self, position: usize) -> Option<Packed> {
        let field = self.0.as_struct_opt()?.columns().get(position)?;
        Some(Packed(field.clone()))
    }

    /// The items of all the collections, and where those of each start.
    pub fn items(&self) -> Option<(Packed, OffsetBuffer<i32>)> {
        let items = self.field(1)?;
        let items = items.0.as_list_opt::<i32>()?;
        Some((Packed(items.values().clone()), items.offsets().clone()))
    }

    pub fn at(&self, rows: &UInt32Array) -> Option<Packed> {
        take(&self.0, rows, None).ok().map(Packed)
    }
}

/// The type of a collection's items, which for a map are structs of a key and a value.
fn item_type(data_type: &Type) -> Option<Type> {
    match data_type {
        Type::Array(element) => Some(Type::clone(element)),
        Type::Map(key, value) => Some(struct_type([Type::clone(key), Type::clone(value)])),
        _ => None,
    }
}

/// Fields are named by their positions, since a user's names may repeat.
fn struct_type(fields: impl IntoIterator<Item = Type>) -> Type {
    let numbered = fields.into_iter().enumerate();
    let named = numbered.map(|(position, field)| (position.to_string(), field));
    Type::Struct(named.collect())
}

fn struct_of(members: Vec<ArrayRef>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let numbered = members.iter().enumerate();
    let fields = numbered
        .map(|(position, member)| {
            Field::new(position.to_string(), member.data_type().clone(), true)
        })
        .collect();
    Ok(Arc::new(StructArray::try_new(fields, members, nulls)?))
}

fn list_of(
    offsets: OffsetBuffer<i32>,
    items: ArrayRef,
    nulls: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let lists = ListArray::try_new(field, offsets, items, nulls.cloned())?;
    Ok(Arc::new(lists))
}

/// Applies `change` to each field of some structs, given its type.
fn map_members(
    structs: &ArrayRef,
    fields: &[(String, Type)],
    change: impl Fn(&ArrayRef, &Type) -> Result<ArrayRef>,
) -> Result<Vec<ArrayRef>> {
    let members = structs.as_struct().columns().iter().zip(fields);
    members
        .map(|(member, (_, data_type))| change(member, data_type))
        .collect()
}

pub fn packed_type(data_type: &Type) -> Type {
    match (data_type, item_type(data_type)) {
        (_, Some(item)) => struct_type([Type::Int, Type::array_of(packed_type(&item))]),
        (Type::Struct(fields), _) => {
            struct_type(fields.iter().map(|(_, field)| packed_type(field)))
        }
        _ => data_type.clone(),
    }
}

/// Packs values without copying or cutting them.
pub fn pack(values: &ArrayRef, data_type: &Type) -> Result<ArrayRef> {
    if let Type::Struct(fields) = data_type {
        return struct_of(map_members(values, fields, pack)?, values.nulls().cloned());
    }
    let Some(item_type) = item_type(data_type) else {
        return Ok(values.clone());
    };

    let (offsets, items): (_, ArrayRef) = match values.as_map_opt() {
        Some(maps) => (maps.offsets(), Arc::new(maps.entries().clone())),
        None => {
            let lists = values.as_list::<i32>();
            (lists.offsets(), lists.values().clone())
        }
    };
    let sizes = offsets.lengths().map(|length| length as i32).collect();
    let sizes = Arc::new(Int32Array::try_new(sizes, values.nulls().cloned())?);
    let items = list_of(offsets.clone(), pack(&items, &item_type)?, values.nulls())?;
    struct_of(vec![sizes, items], None)
}

/// Cuts packed collections to `max_elements`, and long strings as any sample does.
pub fn cut(packed: &ArrayRef, data_type: &Type, max_elements: usize) -> Result<ArrayRef> {
    if let Type::Struct(fields) = data_type {
        let members = map_members(packed, fields, |member, data_type| {
            cut(member, data_type, max_elements)
        })?;
        return struct_of(members, packed.nulls().cloned());
    }
    let Some(item_type) = item_type(data_type) else {
        return Ok(detached_copy(packed.clone()));
    };

    let sizes = packed.as_struct().column(0).clone();
    let lists = packed.as_struct().column(1).as_list::<i32>();
    let mut kept = Vec::new();
    let mut lengths = Vec::with_capacity(lists.len());
    for (row, ends) in lists.value_offsets().windows(2).enumerate() {
        let start = ends[0] as usize;
        let length = usize::from(lists.is_valid(row)) * (ends[1] as usize - start);
        lengths.push(length.min(max_elements));
        if length <= max_elements {
            kept.extend(start as u32..(start + length) as u32);
            continue;
        }
        for stretch in 0..max_elements {
            let first = start + stretch * length / max_elements;
            let end = start + (stretch + 1) * length / max_elements;
            let draw = XxHash3_64::oneshot(&(first as u64).to_le_bytes());
            kept.push((first as u64 + draw % (end - first) as u64) as u32);
        }
    }

    let items = take(lists.values(), &UInt32Array::from(kept), None)?;
    let items = cut(&items, &item_type, max_elements.div_ceil(INNER_CUT))?;
    let lists = list_of(OffsetBuffer::from_lengths(lengths), items, lists.nulls())?;
    struct_of(vec![sizes, lists], packed.nulls().cloned())
}

/// Whether any packed collection has fewer items than its size.
pub fn is_cut(packed: &ArrayRef, data_type: &Type) -> bool {
    if let Type::Struct(fields) = data_type {
        let mut members = packed.as_struct().columns().iter().zip(fields.iter());
        return members.any(|(member, (_, data_type))| is_cut(member, data_type));
    }
    let Some(item_type) = item_type(data_type) else {
        return false;
    };
    let sizes = packed.as_struct().column(0).as_primitive::<Int32Type>();
    let lists = packed.as_struct().column(1).as_list::<i32>();
    let mut both = sizes.iter().zip(lists.offsets().lengths());
    both.any(|(size, items)| size.is_some_and(|size| size as usize > items))
        || is_cut(lists.values(), &item_type)
}

/// The values of `data_type` that are left in packed ones.
pub fn unpack(packed: &ArrayRef, data_type: &Type) -> Result<ArrayRef> {
    if let Type::Struct(fields) = data_type {
        let members = map_members(packed, fields, unpack)?;
        let nulls = packed.nulls().cloned();
        let structs = StructArray::try_new(struct_fields(fields), members, nulls)?;
        return Ok(Arc::new(structs));
    }
    let Some(item_type) = item_type(data_type) else {
        return Ok(packed.clone());
    };

    let lists = packed.as_struct().column(1).as_list::<i32>();
    let items = unpack(lists.values(), &item_type)?;
    let offsets = lists.offsets().clone();
    let Type::Map(key, value) = data_type else {
        return list_of(offsets, items, lists.nulls());
    };
    let field = map_entries_field(key, value);
    let DataType::Struct(pair) = field.data_type() else {
        return Err(Error::internal("A map's entries are not structs"));
    };
    let members = items.as_struct().columns().to_vec();
    let entries = StructArray::try_new(pair.clone(), members, None)?;
    let maps = MapArray::try_new(field, offsets, entries, lists.nulls().cloned(), false)?;
    Ok(Arc::new(maps))
}
