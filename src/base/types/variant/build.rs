//! Encodes variants, and collects them in arrays.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryBuilder, NullBufferBuilder, StructArray};
use indexmap::IndexSet;
use itertools::Itertools;

use super::{
    Content, MAX_BYTES, MAX_DEPTH, Scalar, VERSION, Variant, compare_keys, layout, precision,
    primitive, too_deep, too_large,
};
use crate::base::error::{Result, bail};
use crate::base::types::Type;

/// The longest string whose length fits its header.
const MAX_SHORT_STRING: usize = 63;

/// Writes one variant. Each method writes one value, which is the whole or the next in a container.
#[derive(Default)]
pub struct VariantBuilder {
    value: Vec<u8>,
    keys: IndexSet<String, foldhash::fast::RandomState>,
    /// How many containers are being written.
    depth: usize,
}

impl VariantBuilder {
    pub fn scalar(&mut self, scalar: Scalar) -> Result<()> {
        use primitive::*;
        match scalar {
            Scalar::Null => self.primitive(NULL, &[]),
            Scalar::Boolean(true) => self.primitive(TRUE, &[]),
            Scalar::Boolean(false) => self.primitive(FALSE, &[]),
            Scalar::Integer(value) => self.integer(value),
            Scalar::Decimal(unscaled, scale) => self.decimal(unscaled, scale),
            Scalar::Float(value) => self.primitive(FLOAT, &value.to_le_bytes()),
            Scalar::Double(value) => self.primitive(DOUBLE, &value.to_le_bytes()),
            Scalar::Date(days) => self.primitive(DATE, &days.to_le_bytes()),
            Scalar::Timestamp(micros) => self.primitive(TIMESTAMP, &micros.to_le_bytes()),
            Scalar::TimestampNtz(micros) => self.primitive(TIMESTAMP_NTZ, &micros.to_le_bytes()),
            Scalar::Binary(bytes) => self.with_length(BINARY, bytes),
            Scalar::String(text) if text.len() <= MAX_SHORT_STRING => {
                self.value.push(header(layout::SHORT_STRING, text.len()));
                self.value.extend_from_slice(text.as_bytes());
            }
            Scalar::String(text) => self.with_length(STRING, text.as_bytes()),
            Scalar::Uuid(uuid) => self.primitive(UUID, uuid.as_bytes()),
        }
        check_size(self.value.len())
    }

    fn primitive(&mut self, number: u8, payload: &[u8]) {
        self.value.push(header(layout::PRIMITIVE, number.into()));
        self.value.extend_from_slice(payload);
    }

    fn integer(&mut self, value: i64) {
        let (number, width) = match value {
            _ if i8::try_from(value).is_ok() => (primitive::INT8, 1),
            _ if i16::try_from(value).is_ok() => (primitive::INT16, 2),
            _ if i32::try_from(value).is_ok() => (primitive::INT32, 4),
            _ => (primitive::INT64, 8),
        };
        self.primitive(number, &value.to_le_bytes()[..width]);
    }

    fn decimal(&mut self, unscaled: i128, scale: u8) {
        let (number, width) = match precision(unscaled, scale) {
            ..=9 => (primitive::DECIMAL32, 4),
            10..=18 => (primitive::DECIMAL64, 8),
            _ => (primitive::DECIMAL128, 16),
        };
        self.primitive(number, &[scale]);
        self.value.extend(&unscaled.to_le_bytes()[..width]);
    }

    fn with_length(&mut self, number: u8, bytes: &[u8]) {
        self.primitive(number, &(bytes.len() as u32).to_le_bytes());
        self.value.extend_from_slice(bytes);
    }

    /// Writes an array, with one call of `write` for each of `elements`.
    pub fn array<T>(
        &mut self,
        elements: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        let start = self.open()?;
        let mut offsets = Vec::new();
        for element in elements {
            offsets.push(self.value.len() - start);
            write(self, element)?;
        }
        self.close(start, None, &offsets)
    }

    /// Writes an object, with one call of `write` for each of `members`, whose keys must differ.
    pub fn object<T>(
        &mut self,
        members: impl IntoIterator<Item = (impl AsRef<str>, T)>,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        let start = self.open()?;
        let mut entries = Vec::new();
        for (key, member) in members {
            entries.push((self.number_of(key.as_ref()), self.value.len() - start));
            write(self, member)?;
        }

        entries.sort_by(|(a, _), (b, _)| compare_keys(&self.keys[*a], &self.keys[*b]));
        let (key_numbers, offsets): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        if let Some(pair) = key_numbers.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!(
                "VARIANT_DUPLICATE_KEY",
                "An object of a VARIANT cannot have the key `{}` twice.",
                self.keys[pair[0]]
            );
        }
        self.close(start, Some(&key_numbers), &offsets)
    }

    /// Writes a value of another variant, and takes along only the keys that it uses.
    pub fn copy(&mut self, variant: Variant) -> Result<()> {
        match variant.content()? {
            Content::Scalar(scalar) => self.scalar(scalar),
            Content::Array(array) => self.array(array.elements()?, Self::copy),
            Content::Object(object) => self.object(object.members()?, Self::copy),
        }
    }

    fn number_of(&mut self, key: &str) -> usize {
        let known = self.keys.get_index_of(key);
        known.unwrap_or_else(|| self.keys.insert_full(key.to_owned()).0)
    }

    /// Starts a container, and returns where its values will start.
    fn open(&mut self) -> Result<usize> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        Ok(self.value.len())
    }

    /// Puts before a container's values all that says where they are. An array has no keys.
    fn close(
        &mut self,
        start: usize,
        key_numbers: Option<&[usize]>,
        offsets: &[usize],
    ) -> Result<()> {
        let length = self.value.len() - start;
        let offset_width = width_for(length);
        let key_width = width_for(self.keys.len());
        let is_large = offsets.len() > u8::MAX.into();
        let large_bit = usize::from(is_large);
        let mut front = vec![match key_numbers {
            None => header(layout::ARRAY, (large_bit << 2) | (offset_width - 1)),
            Some(_) => header(
                layout::OBJECT,
                (large_bit << 4) | ((key_width - 1) << 2) | (offset_width - 1),
            ),
        }];
        push_numbers(&mut front, &[offsets.len()], if is_large { 4 } else { 1 });
        push_numbers(&mut front, key_numbers.unwrap_or_default(), key_width);
        push_numbers(&mut front, offsets, offset_width);
        push_numbers(&mut front, &[length], offset_width);

        self.value.splice(start..start, front);
        self.depth -= 1;
        check_size(self.value.len())
    }

    fn metadata(&self) -> Vec<u8> {
        let mut offsets = vec![0];
        let mut length = 0;
        for key in &self.keys {
            length += key.len();
            offsets.push(length);
        }
        let width = width_for(length.max(self.keys.len()));
        let mut metadata = vec![VERSION | ((width as u8 - 1) << 6)];
        push_numbers(&mut metadata, &[self.keys.len()], width);
        push_numbers(&mut metadata, &offsets, width);
        for key in &self.keys {
            metadata.extend_from_slice(key.as_bytes());
        }
        metadata
    }

    fn clear(&mut self) {
        self.value.clear();
        self.keys.clear();
        self.depth = 0;
    }
}

fn header(layout: u8, details: usize) -> u8 {
    ((details as u8) << 2) | layout
}

/// The fewest bytes that hold `number`.
fn width_for(number: usize) -> usize {
    number.checked_ilog2().unwrap_or(0) as usize / 8 + 1
}

fn push_numbers(bytes: &mut Vec<u8>, numbers: &[usize], width: usize) {
    for number in numbers {
        bytes.extend_from_slice(&number.to_le_bytes()[..width]);
    }
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        return Err(too_large());
    }
    Ok(())
}

/// Builds an array of VARIANTs.
pub struct VariantArrayBuilder {
    row: VariantBuilder,
    values: BinaryBuilder,
    metadata: BinaryBuilder,
    nulls: NullBufferBuilder,
}

impl Default for VariantArrayBuilder {
    fn default() -> Self {
        Self {
            row: VariantBuilder::default(),
            values: BinaryBuilder::new(),
            metadata: BinaryBuilder::new(),
            nulls: NullBufferBuilder::new(0),
        }
    }
}

impl VariantArrayBuilder {
    /// Adds the row that `write` writes. If that fails, nothing is added.
    pub fn append(&mut self, write: impl FnOnce(&mut VariantBuilder) -> Result<()>) -> Result<()> {
        self.row.clear();
        write(&mut self.row)?;
        let metadata = self.row.metadata();
        check_size(metadata.len())?;

        let earlier_bytes = self.values.values_slice().len() + self.metadata.values_slice().len();
        if i32::try_from(earlier_bytes + self.row.value.len() + metadata.len()).is_err() {
            bail!(
                "VARIANT_SIZE_LIMIT",
                "The VARIANTs of one batch of rows may take at most 2 GiB together."
            );
        }
        self.values.append_value(&self.row.value);
        self.metadata.append_value(metadata);
        self.nulls.append_non_null();
        Ok(())
    }

    pub fn append_null(&mut self) {
        self.values.append_null();
        self.metadata.append_null();
        self.nulls.append_null();
    }

    pub fn finish(mut self) -> ArrayRef {
        let parts = [self.values.finish(), self.metadata.finish()].into_iter();
        let parts = parts.map(|part| Arc::new(part) as ArrayRef).collect_vec();
        let nulls = self.nulls.finish();
        Arc::new(StructArray::new(Type::variant_fields(), parts, nulls))
    }
}

/// An array with what `write` writes for each of `rows`, and NULL for `None`.
pub fn collect_variants<T>(
    rows: impl IntoIterator<Item = Option<T>>,
    mut write: impl FnMut(&mut VariantBuilder, T) -> Result<()>,
) -> Result<ArrayRef> {
    let mut variants = VariantArrayBuilder::default();
    for row in rows {
        match row {
            Some(row) => variants.append(|builder| write(builder, row))?,
            None => variants.append_null(),
        }
    }
    Ok(variants.finish())
}
