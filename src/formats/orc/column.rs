//! Builds a column's arrays from its streams.
//!
//! A reader first reads the bits of PRESENT, then as many values as are not NULL, and then spreads
//! those over the rows. Its children know nothing of its NULLs.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, Float32Array, Float64Array, Int64Array, ListArray, MapArray,
    StructArray, UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take;
use itertools::Itertools;
use orc_rust::proto::column_encoding::Kind as EncodingKind;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::r#type::Kind;

use super::damaged;
use super::rle::{BitReader, Encoding, IntegerReader, Sign};
use super::schema::{Parts, Projection};
use super::stream::{Positions, Stream};
use super::stripe::Stripe;
use super::timestamps::Clock;
use super::values::{read_bytes_as, read_decimals, read_fixed, read_offsets};
use crate::base::error::{Result, error};
use crate::base::types::time::Zone;
use crate::base::types::{Type, map_entries_field, struct_fields};
use crate::formats::calendar::rebase_dates;
use crate::formats::conform::conform;
use crate::functions::stored_integers::from_integers;

/// Reads one column of a stripe, from some row group on.
pub struct ColumnReader {
    present: Option<BitReader>,
    values: Values,
    wanted: Type,
}

/// The streams of a column's values.
enum Values {
    Booleans(BitReader),
    /// The type is the one that they are stored as.
    Integers(IntegerReader, Type),
    HybridDates(IntegerReader),
    Floats(Stream),
    Doubles(Stream),
    Decimals {
        digits: Stream,
        scales: IntegerReader,
        precision: u8,
        scale: u8,
    },
    Timestamps {
        seconds: IntegerReader,
        nanos: IntegerReader,
        clock: Clock,
    },
    Bytes {
        data: Stream,
        lengths: IntegerReader,
        wanted: Type,
    },
    Dictionary {
        indices: IntegerReader,
        entries: ArrayRef,
    },
    List {
        lengths: IntegerReader,
        elements: Box<ColumnReader>,
    },
    Map {
        lengths: IntegerReader,
        keys: Box<ColumnReader>,
        values: Box<ColumnReader>,
    },
    /// A member that the file lacks has no reader.
    Struct(Arc<[(String, Type)]>, Vec<Option<ColumnReader>>),
}

/// Opens the streams of one column. They must be opened in the order of their positions.
struct Streams<'a> {
    stripe: &'a mut Stripe,
    id: usize,
    positions: Positions,
}

impl Streams<'_> {
    fn plain(&mut self, kind: StreamKind) -> Result<Stream> {
        self.stripe.stream(self.id, kind).seek(&mut self.positions)
    }

    fn bits(&mut self, kind: StreamKind) -> Result<BitReader> {
        BitReader::new(self.stripe.stream(self.id, kind), &mut self.positions)
    }

    fn integers(&mut self, kind: StreamKind, sign: Sign) -> Result<IntegerReader> {
        let column_kind = self.stripe.footer.types[self.id].kind();
        let encoding = match self.stripe.encoding(self.id).kind() {
            _ if column_kind == Kind::Byte => Encoding::Bytes,
            EncodingKind::Direct | EncodingKind::Dictionary => Encoding::Version1,
            EncodingKind::DirectV2 | EncodingKind::DictionaryV2 => Encoding::Version2,
        };
        let stream = self.stripe.stream(self.id, kind);
        IntegerReader::new(stream, encoding, sign, &mut self.positions)
    }

    fn lengths(&mut self) -> Result<IntegerReader> {
        self.integers(StreamKind::Length, Sign::Unsigned)
    }

    fn leaf(&mut self, projection: &Projection, stored: &Type, zone: Zone) -> Result<Values> {
        use StreamKind::{Data, Secondary};

        let is_hybrid = self.stripe.footer.is_hybrid;
        let has_dictionary = matches!(
            self.stripe.encoding(self.id).kind(),
            EncodingKind::Dictionary | EncodingKind::DictionaryV2
        );
        Ok(match stored {
            Type::Boolean => Values::Booleans(self.bits(Data)?),
            Type::Float => Values::Floats(self.plain(Data)?),
            Type::Double => Values::Doubles(self.plain(Data)?),
            Type::Date if is_hybrid => Values::HybridDates(self.integers(Data, Sign::Signed)?),
            Type::Decimal(precision, scale) => Values::Decimals {
                digits: self.plain(Data)?,
                scales: self.integers(Secondary, Sign::Signed)?,
                precision: *precision,
                scale: *scale,
            },
            Type::Timestamp => Values::Timestamps {
                seconds: self.integers(Data, Sign::Signed)?,
                nanos: self.integers(Secondary, Sign::Unsigned)?,
                clock: self.clock(projection, zone)?,
            },
            Type::String | Type::Binary if has_dictionary => Values::Dictionary {
                indices: self.integers(Data, Sign::Unsigned)?,
                entries: self.dictionary(&projection.wanted)?,
            },
            Type::String | Type::Binary => Values::Bytes {
                data: self.plain(Data)?,
                lengths: self.lengths()?,
                wanted: projection.wanted.clone(),
            },
            _ => Values::Integers(self.integers(Data, Sign::Signed)?, stored.clone()),
        })
    }

    fn clock(&self, projection: &Projection, zone: Zone) -> Result<Clock> {
        let is_hybrid = self.stripe.footer.is_hybrid;
        let writer_zone = self.stripe.writer_zone.as_deref();
        match (projection.kind, &projection.wanted) {
            (Kind::TimestampInstant, _) => Ok(Clock::of_instants(is_hybrid)),
            (_, Type::TimestampNtz) => Clock::new(writer_zone, Zone::UTC, is_hybrid),
            _ => Clock::new(writer_zone, zone, is_hybrid),
        }
    }

    fn dictionary(&mut self, wanted: &Type) -> Result<ArrayRef> {
        if let Some(entries) = self.stripe.dictionaries.get(&self.id) {
            return Ok(entries.clone());
        }
        self.positions = Positions::StartOfStripe;
        let size = self.stripe.encoding(self.id).dictionary_size() as usize;
        let mut data = self.plain(StreamKind::DictionaryData)?;
        let entries = read_bytes_as(wanted, &mut data, &mut self.lengths()?, size)?;
        self.stripe.dictionaries.insert(self.id, entries.clone());
        Ok(entries)
    }
}

impl ColumnReader {
    /// A reader from the start of `row_group`. Timestamps are read into `zone`.
    pub fn new(
        stripe: &mut Stripe,
        projection: &Projection,
        row_group: usize,
        zone: Zone,
    ) -> Result<ColumnReader> {
        let id = projection.id;
        let has_nulls = stripe.has_stream(id, StreamKind::Present);
        let positions = stripe.positions(id, row_group);
        let mut streams = Streams {
            stripe,
            id,
            positions,
        };
        let present = has_nulls.then(|| streams.bits(StreamKind::Present));
        let child = |streams: &mut Streams, projection: &Projection| {
            ColumnReader::new(streams.stripe, projection, row_group, zone)
        };

        let values = match &projection.parts {
            Parts::Leaf(stored) => streams.leaf(projection, stored, zone)?,
            Parts::List(element) => Values::List {
                lengths: streams.lengths()?,
                elements: child(&mut streams, element)?.into(),
            },
            Parts::Map(key, value) => Values::Map {
                lengths: streams.lengths()?,
                keys: child(&mut streams, key)?.into(),
                values: child(&mut streams, value)?.into(),
            },
            Parts::Struct(members, projections) => {
                let mut readers = Vec::new();
                for projection in projections {
                    let reader = projection.as_ref().map(|found| child(&mut streams, found));
                    readers.push(reader.transpose()?);
                }
                Values::Struct(members.clone(), readers)
            }
        };
        Ok(ColumnReader {
            present: present.transpose()?,
            values,
            wanted: projection.wanted.clone(),
        })
    }

    /// The next `count` rows, as the wanted type.
    pub fn read(&mut self, count: usize) -> Result<ArrayRef> {
        let Some(present) = &mut self.present else {
            return conform(&self.values.read(count)?, &self.wanted);
        };
        let is_present = present.read(count)?;
        let values = self.values.read(is_present.count_set_bits())?;
        spread(conform(&values, &self.wanted)?, is_present)
    }
}

/// Puts `values` at the rows whose bits are set, and NULL at the others.
fn spread(values: ArrayRef, is_present: BooleanBuffer) -> Result<ArrayRef> {
    if values.len() == is_present.len() {
        return Ok(values);
    }
    if values.is_empty() {
        return Ok(new_null_array(values.data_type(), is_present.len()));
    }
    let mut indices = vec![0; is_present.len()];
    for (index, row) in is_present.set_indices().enumerate() {
        indices[row] = index as u32;
    }
    let indices = UInt32Array::new(indices.into(), Some(is_present.into()));
    Ok(take(&values, &indices, None)?)
}

impl Values {
    fn read(&mut self, count: usize) -> Result<ArrayRef> {
        Ok(match self {
            Values::Booleans(bits) => Arc::new(BooleanArray::from(bits.read(count)?)),
            Values::Integers(integers, stored) => {
                from_integers(integers.read(count)?, None, stored)?
            }
            Values::HybridDates(days) => {
                rebase_dates(&from_integers(days.read(count)?, None, &Type::Date)?)?
            }
            Values::Floats(data) => Arc::new(Float32Array::from(read_fixed(
                data,
                count,
                f32::from_le_bytes,
            )?)),
            Values::Doubles(data) => Arc::new(Float64Array::from(read_fixed(
                data,
                count,
                f64::from_le_bytes,
            )?)),
            Values::Decimals {
                digits,
                scales,
                precision,
                scale,
            } => read_decimals(digits, &scales.read(count)?, *precision, *scale)?,
            Values::Timestamps {
                seconds,
                nanos,
                clock,
            } => {
                let pairs = seconds.read(count)?.into_iter().zip(nanos.read(count)?);
                let micros = pairs.map(|(seconds, nanos)| clock.decode(seconds, nanos));
                from_integers(micros.try_collect()?, None, &Type::Timestamp)?
            }
            Values::Bytes {
                data,
                lengths,
                wanted,
            } => read_bytes_as(wanted, data, lengths, count)?,
            Values::Dictionary { indices, entries } => {
                let indices = indices.read(count)?;
                if indices.iter().any(|index| *index as usize >= entries.len()) {
                    return Err(damaged("a string is not in its dictionary"));
                }
                take(entries, &Int64Array::from(indices), None)?
            }
            Values::List { lengths, elements } => {
                let (offsets, total) = read_offsets(lengths, count)?;
                let field = elements.wanted.list_field();
                Arc::new(ListArray::try_new(
                    field,
                    offsets,
                    elements.read(total)?,
                    None,
                )?)
            }
            Values::Map {
                lengths,
                keys,
                values,
            } => read_maps(lengths, keys, values, count)?,
            Values::Struct(members, readers) => read_structs(members, readers, count)?,
        })
    }
}

fn read_maps(
    lengths: &mut IntegerReader,
    keys: &mut ColumnReader,
    values: &mut ColumnReader,
    count: usize,
) -> Result<ArrayRef> {
    let (offsets, total) = read_offsets(lengths, count)?;
    let fields = vec![
        keys.wanted.field("key").with_nullable(false),
        values.wanted.field("value"),
    ];
    let arrays = vec![keys.read(total)?, values.read(total)?];
    if arrays[0].null_count() > 0 {
        return Err(error!("NULL_MAP_KEY", "a map has NULL for a key."));
    }
    let entries = StructArray::try_new(fields.into(), arrays, None)?;
    let field = map_entries_field(&keys.wanted, &values.wanted);
    let is_sorted = false;
    Ok(Arc::new(MapArray::try_new(
        field, offsets, entries, None, is_sorted,
    )?))
}

fn read_structs(
    members: &[(String, Type)],
    readers: &mut [Option<ColumnReader>],
    count: usize,
) -> Result<ArrayRef> {
    // The stored members go first, so that a wrong `count` fails before NULLs are made for it.
    let stored: Vec<Option<ArrayRef>> = readers
        .iter_mut()
        .map(|reader| reader.as_mut().map(|reader| reader.read(count)).transpose())
        .try_collect()?;
    let mut arrays = Vec::new();
    for (array, (_, wanted)) in stored.into_iter().zip(members) {
        arrays.push(array.unwrap_or_else(|| new_null_array(&wanted.to_arrow(), count)));
    }
    let structs = StructArray::try_new_with_length(struct_fields(members), arrays, None, count)?;
    Ok(Arc::new(structs))
}
