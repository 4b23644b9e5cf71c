//! Casts VARIANTs to SQL's types, a column at a time.
//!
//! The scalars of a column are sorted by their own types, and each lot is cast as a column of that
//! type would be in ANSI mode. A nested target gathers the elements or members of all rows, and
//! casts those in turn. JSON's `null` becomes NULL, and where a failure gives NULL it costs only
//! the innermost value.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::interleave;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Cast, OnFailure, can_cast};
use crate::base::error::{Result, bail};
use crate::base::types::time::Zone;
use crate::base::types::variant::{Content, Scalar, Variant, VariantBuilder, collect_variants};
use crate::base::types::{MAX_PRECISION, Type, map_entries_field, struct_fields};
use crate::expr::kernel::ArrayValue;

/// An error shows this much of a value.
const SHOWN_CHARACTERS: usize = 200;

pub struct VariantCast {
    pub zone: Zone,
    /// Any but [`OnFailure::Null`] fails, even outside ANSI mode.
    pub on_failure: OnFailure,
}

/// The scalars of one type, with the rows that they come from.
#[derive(Default)]
struct Lot<'a> {
    rows: Vec<usize>,
    scalars: Vec<Scalar<'a>>,
}

impl VariantCast {
    pub fn apply(&self, values: &[Option<Variant>], target: &Type) -> Result<ArrayRef> {
        let converted = match target {
            Type::Variant => return collect_variants(values.to_vec(), VariantBuilder::copy),
            Type::Array(element) => self.make_lists(values, element)?,
            Type::Map(_, value) => self.make_maps(values, value)?,
            Type::Struct(fields) => self.make_structs(values, fields)?,
            _ => self.make_scalars(values, target)?,
        };
        if self.on_failure == OnFailure::Null {
            return Ok(converted);
        }
        for (row, value) in values.iter().enumerate() {
            if let Some(value) = value
                && converted.is_null(row)
                && !value.is_null()
            {
                bail!(
                    "INVALID_VARIANT_CAST",
                    "The VARIANT {:.SHOWN_CHARACTERS$} cannot be cast to {}. Use `try_cast` or \
                     `try_variant_get` to get NULL instead.",
                    value.to_json(self.zone)?,
                    target.sql()
                );
            }
        }
        Ok(converted)
    }

    fn make_scalars(&self, values: &[Option<Variant>], target: &Type) -> Result<ArrayRef> {
        // The first array has what is converted here: the NULLs, and what has only a text.
        let mut texts = vec![None];
        let mut sources = vec![(0, 0); values.len()];
        let mut lots: IndexMap<Type, Lot, foldhash::fast::RandomState> = IndexMap::default();
        for (row, value) in values.iter().enumerate() {
            let Some(value) = value else {
                continue;
            };
            let text = match value.content()? {
                Content::Scalar(Scalar::Null) => continue,
                Content::Scalar(scalar) if let Some(source) = lot_type(scalar) => {
                    let lot = lots.entry(source).or_default();
                    lot.rows.push(row);
                    lot.scalars.push(scalar);
                    continue;
                }
                _ if *target != Type::String => continue,
                Content::Scalar(Scalar::Uuid(uuid)) => uuid.to_string(),
                _ => value.to_json(self.zone)?,
            };
            sources[row] = (0, texts.len());
            texts.push(Some(text));
        }

        let mut arrays: Vec<ArrayRef> = vec![match target {
            Type::String => Arc::new(StringViewArray::from(texts)),
            _ => new_null_array(&target.to_arrow(), 1),
        }];
        for (source, lot) in lots {
            if !can_cast(&source, target) {
                continue;
            }
            for (index, row) in lot.rows.into_iter().enumerate() {
                sources[row] = (arrays.len(), index);
            }
            let scalars = array_of(&lot.scalars, &source);
            let cast = Cast {
                source,
                target: target.clone(),
                zone: self.zone,
                on_failure: OnFailure::Null,
            };
            arrays.push(cast.apply(&scalars)?);
        }
        let arrays = arrays.iter().map(|array| &**array).collect_vec();
        Ok(interleave(&arrays, &sources)?)
    }

    fn make_lists(&self, values: &[Option<Variant>], element_type: &Type) -> Result<ArrayRef> {
        let mut arrays = Vec::with_capacity(values.len());
        for value in values {
            arrays.push(match value.map(Variant::content).transpose()? {
                Some(Content::Array(array)) => Some(array.elements()?),
                _ => None,
            });
        }
        let elements = arrays.iter().flatten().flatten().copied().map(Some);
        let elements = self.apply(&elements.collect_vec(), element_type)?;
        let field = element_type.list_field();
        let lists = ListArray::try_new(field, offsets_of(&arrays), elements, nulls_of(&arrays))?;
        Ok(Arc::new(lists))
    }

    fn make_maps(&self, values: &[Option<Variant>], value_type: &Type) -> Result<ArrayRef> {
        let objects = members_of(values)?;
        let members = || objects.iter().flatten().flatten();
        let keys = StringViewArray::from_iter_values(members().map(|(key, _)| key));
        let map_values = members().map(|(_, value)| Some(*value)).collect_vec();

        let fields = vec![
            Type::String.field("key").with_nullable(false),
            value_type.field("value"),
        ];
        let arrays = vec![Arc::new(keys), self.apply(&map_values, value_type)?];
        let is_sorted = false;
        let maps = MapArray::try_new(
            map_entries_field(&Type::String, value_type),
            offsets_of(&objects),
            StructArray::try_new(fields.into(), arrays, None)?,
            nulls_of(&objects),
            is_sorted,
        )?;
        Ok(Arc::new(maps))
    }

    /// A field takes the member whose key is its name in the same case.
    fn make_structs(
        &self,
        values: &[Option<Variant>],
        fields: &[(String, Type)],
    ) -> Result<ArrayRef> {
        let objects = members_of(values)?;
        let names = fields.iter().map(|(name, _)| name.as_str());
        let positions: HashMap<&str, usize> = names.zip(0..).collect();
        let mut columns = vec![vec![None; values.len()]; fields.len()];
        for (row, members) in objects.iter().enumerate() {
            for (key, member) in members.iter().flatten() {
                if let Some(position) = positions.get(key) {
                    columns[*position][row] = Some(*member);
                }
            }
        }

        let arrays = columns
            .iter()
            .zip(fields)
            .map(|(column, (_, field_type))| self.apply(column, field_type))
            .try_collect()?;
        let nulls = nulls_of(&objects);
        let structs =
            StructArray::try_new_with_length(struct_fields(fields), arrays, nulls, values.len())?;
        Ok(Arc::new(structs))
    }
}

type Members<'a> = Vec<(&'a str, Variant<'a>)>;

/// The members of each of `values` that is an object.
fn members_of<'a>(values: &[Option<Variant<'a>>]) -> Result<Vec<Option<Members<'a>>>> {
    let members = |value: &Option<Variant<'a>>| match value.map(Variant::content).transpose()? {
        Some(Content::Object(object)) => object.members().map(Some),
        _ => Ok(None),
    };
    values.iter().map(members).collect()
}

fn offsets_of<T>(containers: &[Option<Vec<T>>]) -> OffsetBuffer<i32> {
    let length = |container: &Option<Vec<T>>| container.as_ref().map_or(0, Vec::len);
    OffsetBuffer::from_lengths(containers.iter().map(length))
}

fn nulls_of<T>(containers: &[Option<T>]) -> Option<NullBuffer> {
    Some(containers.iter().map(Option::is_some).collect())
}

/// The type of the lot that a scalar goes in. All decimals of one scale share a lot.
fn lot_type(scalar: Scalar) -> Option<Type> {
    match scalar {
        Scalar::Decimal(_, scale) => Some(Type::Decimal(MAX_PRECISION, scale)),
        _ => scalar.data_type(),
    }
}

/// The array of `scalars`, all of which have `data_type`.
fn array_of(scalars: &[Scalar], data_type: &Type) -> ArrayRef {
    let mut booleans = Vec::new();
    let mut integers = Vec::new();
    let mut decimals = Vec::new();
    let mut floats = Vec::new();
    let mut binaries = Vec::new();
    let mut texts = Vec::new();
    for scalar in scalars {
        match *scalar {
            Scalar::Boolean(value) => booleans.push(value),
            Scalar::Integer(value) => integers.push(value),
            Scalar::Date(days) => integers.push(days.into()),
            Scalar::Timestamp(micros) | Scalar::TimestampNtz(micros) => integers.push(micros),
            Scalar::Decimal(unscaled, _) => decimals.push(unscaled),
            Scalar::Float(value) => floats.push(f64::from(value)),
            Scalar::Double(value) => floats.push(value),
            Scalar::Binary(bytes) => binaries.push(bytes),
            Scalar::String(text) => texts.push(text),
            Scalar::Null | Scalar::Uuid(_) => {}
        }
    }
    match data_type {
        Type::Boolean => bool::collect(booleans, None, data_type),
        Type::Decimal(..) => i128::collect(decimals, None, data_type),
        Type::Float | Type::Double => f64::collect(floats, None, data_type),
        Type::Binary => Arc::new(BinaryArray::from(binaries)),
        Type::String => Arc::new(StringViewArray::from(texts)),
        _ => i64::collect(integers, None, data_type),
    }
}
