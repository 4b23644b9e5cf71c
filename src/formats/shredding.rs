//! Reads the struct in which a file holds a VARIANT.
//!
//! Spark *shreds* a variant: the values that have the type usual for their path get columns of
//! their own, under `typed_value`, and only the others stay encoded, in `value`. `{"a": 1, "b": 2}`
//! may be held so:
//!
//! ```text
//! metadata                     the keys a and b
//! value                        {"b": 2}
//! typed_value.a.value          NULL
//! typed_value.a.typed_value    1
//! ```
//!
//! The two are put together again as they are read.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray};
use datafusion::arrow::datatypes::DataType;

use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::variant::{
    Content, Scalar, Variant, VariantBuilder, collect_variants, malformed,
};
use crate::functions::cast::scalar_at;

const METADATA: &str = "metadata";
const VALUE: &str = "value";
const TYPED_VALUE: &str = "typed_value";

/// Whether a struct of these members may hold a variant.
pub fn may_hold_variant(members: &[(String, Type)]) -> bool {
    let is_known = |(name, data_type): &(String, Type)| match name.as_str() {
        METADATA | VALUE => *data_type == Type::Binary,
        other => other == TYPED_VALUE,
    };
    let has_metadata = members.iter().any(|(name, _)| name == METADATA);
    has_metadata && members.len() > 1 && members.iter().all(is_known)
}

/// Makes VARIANTs of structs that [`may_hold_variant`].
pub fn unshred(stored: &StructArray) -> Result<ArrayRef> {
    let metadata = stored.column_by_name(METADATA).ok_or_else(malformed)?;
    if stored.column_by_name(TYPED_VALUE).is_none()
        && let Some(values) = stored.column_by_name(VALUE)
        && values.null_count() <= stored.null_count()
    {
        let parts = vec![values.clone(), metadata.clone()];
        let nulls = stored.nulls().cloned();
        let variants = StructArray::try_new(Type::variant_fields(), parts, nulls)?;
        return Ok(Arc::new(variants));
    }

    let metadata = metadata.as_binary_opt::<i32>().ok_or_else(malformed)?;
    let rows = (0..stored.len()).map(|row| stored.is_valid(row).then_some(row));
    collect_variants(rows, |builder, row| {
        Shredded::at(stored, row, metadata.value(row))?.write(builder)
    })
}

/// What one pair of `value` and `typed_value` holds in one row.
#[derive(Clone, Copy)]
struct Shredded<'a> {
    encoded: Option<Variant<'a>>,
    /// The typed column, if it is not NULL in the row.
    typed: Option<&'a ArrayRef>,
    row: usize,
    metadata: &'a [u8],
}

impl<'a> Shredded<'a> {
    fn at(pairs: &'a dyn Array, row: usize, metadata: &'a [u8]) -> Result<Self> {
        let pairs = pairs.as_struct_opt().ok_or_else(malformed)?;
        let present = |name: &str| {
            let column = pairs.column_by_name(name)?;
            (pairs.is_valid(row) && column.is_valid(row)).then_some(column)
        };
        let values =
            present(VALUE).map(|values| values.as_binary_opt::<i32>().ok_or_else(malformed));
        let values = values.transpose()?;
        Ok(Self {
            encoded: values.map(|values| Variant::new(values.value(row), metadata)),
            typed: present(TYPED_VALUE),
            row,
            metadata,
        })
    }

    fn write(self, builder: &mut VariantBuilder) -> Result<()> {
        let Some(typed) = self.typed else {
            return match self.encoded {
                Some(encoded) => builder.copy(encoded),
                None => builder.scalar(Scalar::Null),
            };
        };
        match typed.data_type() {
            DataType::Struct(_) => {
                let members = self.members(typed.as_struct())?;
                builder.object(members, |builder, member| member.write(builder))
            }
            DataType::List(_) => {
                let lists = typed.as_list::<i32>();
                let offsets = lists.value_offsets();
                let elements = offsets[self.row] as usize..offsets[self.row + 1] as usize;
                builder.array(elements, |builder, index| {
                    Shredded::at(lists.values(), index, self.metadata)?.write(builder)
                })
            }
            _ => builder.scalar(scalar_at(typed, self.row)?),
        }
    }

    /// The members of an object: those that have columns in `typed`, and then the others.
    fn members(self, typed: &'a StructArray) -> Result<Vec<(&'a str, Shredded<'a>)>> {
        let mut members = Vec::new();
        for (field, pairs) in typed.fields().iter().zip(typed.columns()) {
            let member = Shredded::at(pairs, self.row, self.metadata)?;
            if member.encoded.is_some() || member.typed.is_some() {
                members.push((field.name().as_str(), member));
            }
        }
        let others = match self.encoded.map(Variant::content).transpose()? {
            Some(Content::Object(object)) => object.members()?,
            Some(_) => return Err(malformed()),
            None => Vec::new(),
        };
        for (key, value) in others {
            let member = Shredded {
                encoded: Some(value),
                typed: None,
                ..self
            };
            members.push((key, member));
        }
        Ok(members)
    }
}
