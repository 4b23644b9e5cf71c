//! Encodes the arrays of one column, and of the columns within it, into a stripe's streams.

use std::mem::take;

use datafusion::arrow::array::{Array, AsArray, BooleanArray, BooleanBufferBuilder};
use datafusion::arrow::compute::filter;
use datafusion::arrow::datatypes::{Decimal128Type, Float32Type, Float64Type};
use itertools::Itertools;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, ColumnStatistics};

use super::encoding::{write_bits, write_bytes, write_integers, write_signed};
use super::statistics::{Extent, Summary};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::formats::orc::rle::Sign;
use crate::formats::orc::schema::{SPARK_TYPE_KEY, substitute_kind};
use crate::formats::orc::timestamps;
use crate::functions::stored_integers::to_integers;

pub struct ColumnWriter {
    data_type: Type,
    children: Vec<ColumnWriter>,
    present: BooleanBufferBuilder,
    /// The values of a BOOLEAN, which are encoded when the stripe ends.
    booleans: BooleanBufferBuilder,
    data: Vec<u8>,
    lengths: Vec<u8>,
    /// The scales of decimals, or the nanoseconds of timestamps.
    secondary: Vec<u8>,
    of_stripe: Summary,
    /// This covers the stripes that are finished.
    of_file: Summary,
}

/// One column of a finished stripe.
pub struct EncodedColumn {
    pub streams: Vec<(StreamKind, Vec<u8>)>,
    pub statistics: ColumnStatistics,
}

/// How a file declares a type, apart from its children.
fn declaration(data_type: &Type) -> proto::Type {
    let mut declared = proto::Type::default();
    let kind = match data_type {
        _ if let Some(kind) = substitute_kind(data_type) => {
            declared.attributes.push(proto::StringPair {
                key: Some(SPARK_TYPE_KEY.to_owned()),
                value: Some(data_type.to_string()),
            });
            kind
        }
        Type::Decimal(precision, scale) => {
            declared.precision = Some((*precision).into());
            declared.scale = Some((*scale).into());
            Kind::Decimal
        }
        Type::Struct(members) => {
            declared.field_names = members.iter().map(|(name, _)| name.clone()).collect();
            Kind::Struct
        }
        Type::Array(_) => Kind::List,
        Type::Map(..) => Kind::Map,
        Type::Boolean => Kind::Boolean,
        Type::TinyInt => Kind::Byte,
        Type::SmallInt => Kind::Short,
        Type::Int => Kind::Int,
        Type::Float => Kind::Float,
        Type::Double => Kind::Double,
        Type::String => Kind::String,
        Type::Binary => Kind::Binary,
        Type::Date => Kind::Date,
        Type::Timestamp => Kind::Timestamp,
        _ => Kind::Long,
    };
    declared.set_kind(kind);
    declared
}

impl ColumnWriter {
    /// A writer of a storable type, which adds its declaration and those of its children to `types`.
    pub fn new(data_type: &Type, types: &mut Vec<proto::Type>) -> ColumnWriter {
        let id = types.len();
        types.push(declaration(data_type));
        let child_types = match data_type {
            Type::Array(element) => vec![&**element],
            Type::Map(key, value) => vec![&**key, &**value],
            Type::Struct(members) => members.iter().map(|(_, member)| member).collect(),
            _ => Vec::new(),
        };
        let mut children = Vec::new();
        for child_type in child_types {
            let child_id = types.len() as u32;
            types[id].subtypes.push(child_id);
            children.push(ColumnWriter::new(child_type, types));
        }
        ColumnWriter {
            data_type: data_type.clone(),
            children,
            present: BooleanBufferBuilder::new(0),
            booleans: BooleanBufferBuilder::new(0),
            data: Vec::new(),
            lengths: Vec::new(),
            secondary: Vec::new(),
            of_stripe: Summary::default(),
            of_file: Summary::default(),
        }
    }

    pub fn append(&mut self, array: &dyn Array) -> Result<()> {
        let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
            self.present.append_n(array.len(), true);
            return self.append_values(array);
        };
        self.present.append_buffer(nulls.inner());
        self.of_stripe.has_null = true;
        self.append_values(&filter(array, &BooleanArray::from(nulls.inner().clone()))?)
    }

    /// Takes an array without NULLs.
    fn append_values(&mut self, array: &dyn Array) -> Result<()> {
        self.of_stripe.count += array.len() as u64;
        match self.data_type {
            Type::Boolean => {
                self.booleans.append_buffer(array.as_boolean().values());
                self.of_stripe.total += array.as_boolean().true_count() as u64;
            }
            Type::Float => {
                let values = array.as_primitive::<Float32Type>().values();
                self.data
                    .extend(values.iter().flat_map(|value| value.to_le_bytes()));
                self.summarize_doubles(values.iter().copied().map(f64::from));
            }
            Type::Double => {
                let values = array.as_primitive::<Float64Type>().values();
                self.data
                    .extend(values.iter().flat_map(|value| value.to_le_bytes()));
                self.summarize_doubles(values.iter().copied());
            }
            Type::Decimal(_, scale) => {
                self.append_decimals(array.as_primitive::<Decimal128Type>().values(), scale);
            }
            Type::String => {
                let texts = array.as_string_view().iter().flatten();
                let mut extent = Extent::default();
                extent.include(texts.clone());
                self.of_stripe
                    .strings
                    .include(extent.ends().map(str::to_owned));
                self.append_bytes(texts.map(str::as_bytes));
            }
            Type::Binary => self.append_bytes(array.as_binary::<i32>().iter().flatten()),
            Type::Array(_) => {
                let lists = array.as_list::<i32>();
                self.append_collections(lists.value_offsets(), &[lists.values()])?;
            }
            Type::Map(..) => {
                let maps = array.as_map();
                self.append_collections(maps.value_offsets(), &[maps.keys(), maps.values()])?;
            }
            Type::Struct(_) => {
                for (child, member) in self.children.iter_mut().zip(array.as_struct().columns()) {
                    child.append(member)?;
                }
            }
            _ => self.append_integers(to_integers(array)?.values())?,
        }
        Ok(())
    }

    fn summarize_doubles(&mut self, values: impl Iterator<Item = f64> + Clone) {
        self.of_stripe.sum_of_doubles += values.clone().sum::<f64>();
        self.of_stripe
            .doubles
            .include(values.filter(|value| !value.is_nan()));
    }

    fn append_decimals(&mut self, values: &[i128], scale: u8) {
        self.of_stripe.decimals.include(values.iter().copied());
        for value in values {
            write_signed(*value, &mut self.data);
        }
        let scales = vec![i64::from(scale); values.len()];
        write_integers(&scales, Sign::Signed, &mut self.secondary);
    }

    fn append_integers(&mut self, values: &[i64]) -> Result<()> {
        self.of_stripe.integers.include(values.iter().copied());
        match self.data_type {
            Type::TinyInt => {
                let bytes = values.iter().map(|value| *value as u8).collect_vec();
                write_bytes(&bytes, &mut self.data);
            }
            Type::Timestamp => {
                let encoded = values.iter().map(|micros| timestamps::encode(*micros));
                let (seconds, nanos): (Vec<_>, Vec<_>) = encoded.try_collect()?;
                write_integers(&seconds, Sign::Signed, &mut self.data);
                write_integers(&nanos, Sign::Unsigned, &mut self.secondary);
            }
            _ => write_integers(values, Sign::Signed, &mut self.data),
        }
        Ok(())
    }

    fn append_bytes<'a>(&mut self, values: impl Iterator<Item = &'a [u8]>) {
        let mut lengths = Vec::new();
        for value in values {
            self.data.extend_from_slice(value);
            self.of_stripe.total += value.len() as u64;
            lengths.push(value.len() as i64);
        }
        write_integers(&lengths, Sign::Unsigned, &mut self.lengths);
    }

    /// Appends lists or maps, whose `offsets` point into each of their `contents`.
    fn append_collections(&mut self, offsets: &[i32], contents: &[&dyn Array]) -> Result<()> {
        let lengths = offsets.windows(2).map(|ends| i64::from(ends[1] - ends[0]));
        write_integers(&lengths.collect_vec(), Sign::Unsigned, &mut self.lengths);
        let start = offsets[0] as usize;
        let end = offsets[offsets.len() - 1] as usize;
        for (child, content) in self.children.iter_mut().zip(contents) {
            child.append(&content.slice(start, end - start))?;
        }
        Ok(())
    }

    /// The memory that the streams of this column and its children take.
    pub fn buffered_bytes(&self) -> usize {
        let bits = self.present.len() + self.booleans.len();
        let own = bits / 8 + self.data.len() + self.lengths.len() + self.secondary.len();
        own + self
            .children
            .iter()
            .map(Self::buffered_bytes)
            .sum::<usize>()
    }

    /// Takes the streams of this column and of those within it, in the order of their numbers.
    pub fn finish_stripe(&mut self) -> Vec<EncodedColumn> {
        let summary = take(&mut self.of_stripe);
        self.of_file += &summary;

        let mut streams = Vec::new();
        let present = self.present.finish();
        if summary.has_null {
            let mut bytes = Vec::new();
            write_bits(&present, &mut bytes);
            streams.push((StreamKind::Present, bytes));
        }
        write_bits(&self.booleans.finish(), &mut self.data);
        // Readers expect each stream of a type, even if it is empty.
        if !self.data_type.is_nested() {
            streams.push((StreamKind::Data, take(&mut self.data)));
        }
        match self.data_type {
            Type::String | Type::Binary | Type::Array(_) | Type::Map(..) => {
                streams.push((StreamKind::Length, take(&mut self.lengths)));
            }
            Type::Decimal(..) | Type::Timestamp => {
                streams.push((StreamKind::Secondary, take(&mut self.secondary)));
            }
            _ => {}
        }

        let mut columns = vec![EncodedColumn {
            streams,
            statistics: summary.to_message(&self.data_type),
        }];
        columns.extend(self.children.iter_mut().flat_map(Self::finish_stripe));
        columns
    }

    /// The statistics of this column and of those within it, over all finished stripes.
    pub fn file_statistics(&self) -> Vec<ColumnStatistics> {
        let mut statistics = vec![self.of_file.to_message(&self.data_type)];
        statistics.extend(self.children.iter().flat_map(Self::file_statistics));
        statistics
    }
}
