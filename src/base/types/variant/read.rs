//! Decodes variants, a level at a time. Bytes may come from any file, so each read is checked.

use datafusion::arrow::array::{Array, AsArray};
use itertools::Itertools;

use super::{MAX_DEPTH, Scalar, VERSION, layout, malformed, primitive, too_deep};
use crate::base::error::{Result, bail};

/// A view of a variant, or of a value within one.
#[derive(Clone, Copy)]
pub struct Variant<'a> {
    /// It starts with the value's header, and may go on beyond the value.
    value: &'a [u8],
    metadata: &'a [u8],
    /// How many arrays and objects are around it.
    depth: usize,
}

pub enum Content<'a> {
    Scalar(Scalar<'a>),
    Array(Container<'a>),
    Object(Container<'a>),
}

/// The parts of an array or an object.
#[derive(Clone, Copy)]
pub struct Container<'a> {
    count: usize,
    /// Each member's number in the dictionary. An array has none.
    key_numbers: Numbers<'a>,
    /// Where each value starts in `values`, and then the length of those.
    offsets: Numbers<'a>,
    /// All the values, as if they were one.
    values: Variant<'a>,
}

/// Unsigned integers of one width, with the lowest byte first.
#[derive(Clone, Copy)]
struct Numbers<'a> {
    bytes: &'a [u8],
    width: usize,
}

/// The rows of an array of VARIANTs.
pub fn variants_of(array: &dyn Array) -> impl Iterator<Item = Option<Variant<'_>>> {
    let structs = array.as_struct();
    let values = structs.column(0).as_binary::<i32>();
    let metadata = structs.column(1).as_binary::<i32>();
    (0..structs.len()).map(move |row| {
        let variant = Variant::new(values.value(row), metadata.value(row));
        structs.is_valid(row).then_some(variant)
    })
}

impl<'a> Variant<'a> {
    /// JSON's `null`.
    pub const NULL: Variant<'static> = Variant::new(&[0], &[VERSION, 0, 0]);

    pub const fn new(value: &'a [u8], metadata: &'a [u8]) -> Self {
        Self {
            value,
            metadata,
            depth: 0,
        }
    }

    /// The value at `row` of an array of VARIANTs, which must not be NULL there.
    pub fn at(array: &'a dyn Array, row: usize) -> Self {
        let part = |index| array.as_struct().column(index).as_binary::<i32>();
        Self::new(part(0).value(row), part(1).value(row))
    }

    /// Whether it is JSON's `null`.
    pub fn is_null(self) -> bool {
        self.value.first() == Some(&0)
    }

    pub fn content(self) -> Result<Content<'a>> {
        const LARGE_ARRAY: u8 = 1 << 2;
        const LARGE_OBJECT: u8 = 1 << 4;

        let version = self.metadata.first().map(|header| header & 0xf);
        let (Some((header, mut rest)), Some(VERSION)) = (self.value.split_first(), version) else {
            return Err(malformed());
        };
        let details = header >> 2;
        Ok(match header & 3 {
            layout::PRIMITIVE => Content::Scalar(read_primitive(details, rest)?),
            layout::SHORT_STRING => {
                let bytes = take(&mut rest, details.into())?;
                Content::Scalar(Scalar::String(as_text(bytes)?))
            }
            layout::ARRAY => Content::Array(self.container(details & LARGE_ARRAY != 0, 0)?),
            _ => {
                let key_width = width_in(details >> 2);
                Content::Object(self.container(details & LARGE_OBJECT != 0, key_width)?)
            }
        })
    }

    fn container(self, is_large: bool, key_width: usize) -> Result<Container<'a>> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        let offset_width = width_in(self.value[0] >> 2);
        let mut rest = &self.value[1..];
        let count = take_number(&mut rest, if is_large { 4 } else { 1 })?;
        let key_numbers = Numbers::take(&mut rest, count, key_width)?;
        let offsets = Numbers::take(&mut rest, count + 1, offset_width)?;
        let values = Variant {
            value: take(&mut rest, offsets.get(count))?,
            metadata: self.metadata,
            depth: self.depth + 1,
        };
        Ok(Container {
            count,
            key_numbers,
            offsets,
            values,
        })
    }

    /// Fails unless all of the value can be decoded.
    pub fn validate(self) -> Result<()> {
        match self.content()? {
            Content::Scalar(_) => Ok(()),
            Content::Array(array) => array.elements()?.into_iter().try_for_each(Self::validate),
            Content::Object(object) => {
                let mut members = object.members()?.into_iter();
                members.try_for_each(|(_, member)| member.validate())
            }
        }
    }
}

impl<'a> Container<'a> {
    /// The element of an array at `index`, if it has one.
    pub fn element(self, index: usize) -> Result<Option<Variant<'a>>> {
        let value = || self.between(self.offsets.get(index), self.offsets.get(index + 1));
        (index < self.count).then(value).transpose()
    }

    pub fn elements(self) -> Result<Vec<Variant<'a>>> {
        let offsets = (0..=self.count).map(|index| self.offsets.get(index));
        let bounds = offsets.tuple_windows();
        bounds
            .map(|(start, end)| self.between(start, end))
            .collect()
    }

    /// The member of an object that has `key`. Writers disagree on the order of keys, so the search
    /// does not rely on it.
    pub fn member(self, key: &str) -> Result<Option<Variant<'a>>> {
        let dictionary = Dictionary::new(self.values.metadata)?;
        for index in 0..self.count {
            if dictionary.key(self.key_numbers.get(index))? == key.as_bytes() {
                let end = self.values.value.len();
                return self.between(self.offsets.get(index), end).map(Some);
            }
        }
        Ok(None)
    }

    /// The keys and values of an object, in the order of the keys.
    pub fn members(self) -> Result<Vec<(&'a str, Variant<'a>)>> {
        // The values lie in any order. Each is cut off where the next starts, since members that
        // shared their bytes could make a few of them stand for a value of any size.
        let starts = (0..self.count).map(|index| (self.offsets.get(index), index));
        let dictionary = Dictionary::new(self.values.metadata)?;
        let mut members = vec![("", Variant::NULL); self.count];
        let mut end = self.values.value.len();
        for (start, index) in starts.sorted_unstable().rev() {
            let key = as_text(dictionary.key(self.key_numbers.get(index))?)?;
            members[index] = (key, self.between(start, end)?);
            end = start;
        }
        Ok(members)
    }

    fn between(self, start: usize, end: usize) -> Result<Variant<'a>> {
        Ok(Variant {
            value: self.values.value.get(start..end).ok_or_else(malformed)?,
            ..self.values
        })
    }
}

/// The keys that the metadata holds.
struct Dictionary<'a> {
    count: usize,
    offsets: Numbers<'a>,
    text: &'a [u8],
}

impl<'a> Dictionary<'a> {
    fn new(mut metadata: &'a [u8]) -> Result<Self> {
        let width = width_in(take(&mut metadata, 1)?[0] >> 6);
        let count = take_number(&mut metadata, width)?;
        let offsets = Numbers::take(&mut metadata, count + 1, width)?;
        Ok(Self {
            count,
            offsets,
            text: metadata,
        })
    }

    fn key(&self, number: usize) -> Result<&'a [u8]> {
        if number >= self.count {
            return Err(malformed());
        }
        let range = self.offsets.get(number)..self.offsets.get(number + 1);
        self.text.get(range).ok_or_else(malformed)
    }
}

impl<'a> Numbers<'a> {
    fn take(rest: &mut &'a [u8], count: usize, width: usize) -> Result<Self> {
        let bytes = take(rest, count * width)?;
        Ok(Self { bytes, width })
    }

    fn get(self, index: usize) -> usize {
        let bytes = self.bytes[index * self.width..][..self.width].iter();
        bytes.rfold(0, |number, byte| (number << 8) | usize::from(*byte))
    }
}

/// The width of 1 to 4 bytes that the two lowest bits stand for.
fn width_in(bits: u8) -> usize {
    usize::from(bits & 3) + 1
}

fn take<'a>(rest: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    rest.split_off(..length).ok_or_else(malformed)
}

fn take_number(rest: &mut &[u8], width: usize) -> Result<usize> {
    Ok(Numbers::take(rest, 1, width)?.get(0))
}

fn leading<const LENGTH: usize>(bytes: &[u8]) -> Result<[u8; LENGTH]> {
    bytes.first_chunk().copied().ok_or_else(malformed)
}

fn as_text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| malformed())
}

fn read_primitive(number: u8, payload: &[u8]) -> Result<Scalar<'_>> {
    use primitive::*;
    Ok(match number {
        NULL => Scalar::Null,
        TRUE => Scalar::Boolean(true),
        FALSE => Scalar::Boolean(false),
        INT8 => Scalar::Integer(i8::from_le_bytes(leading(payload)?).into()),
        INT16 => Scalar::Integer(i16::from_le_bytes(leading(payload)?).into()),
        INT32 => Scalar::Integer(i32::from_le_bytes(leading(payload)?).into()),
        INT64 => Scalar::Integer(i64::from_le_bytes(leading(payload)?)),
        DECIMAL32 | DECIMAL64 | DECIMAL128 => read_decimal(number, payload)?,
        FLOAT => Scalar::Float(f32::from_le_bytes(leading(payload)?)),
        DOUBLE => Scalar::Double(f64::from_le_bytes(leading(payload)?)),
        DATE => Scalar::Date(i32::from_le_bytes(leading(payload)?)),
        TIMESTAMP => Scalar::Timestamp(i64::from_le_bytes(leading(payload)?)),
        TIMESTAMP_NTZ => Scalar::TimestampNtz(i64::from_le_bytes(leading(payload)?)),
        BINARY => Scalar::Binary(after_length(payload)?),
        STRING => Scalar::String(as_text(after_length(payload)?)?),
        UUID => Scalar::Uuid(uuid::Uuid::from_bytes(leading(payload)?)),
        _ => bail!(
            "UNKNOWN_PRIMITIVE_TYPE_IN_VARIANT",
            "A VARIANT holds a value of the type numbered {number}, which Spark SQL lacks."
        ),
    })
}

fn after_length(mut payload: &[u8]) -> Result<&[u8]> {
    let length = take_number(&mut payload, 4)?;
    take(&mut payload, length)
}

/// As in Spark, 1.50 is read as 1.5.
fn read_decimal(number: u8, mut payload: &[u8]) -> Result<Scalar<'static>> {
    let mut scale = take(&mut payload, 1)?[0];
    let mut unscaled = match number {
        primitive::DECIMAL32 => i32::from_le_bytes(leading(payload)?).into(),
        primitive::DECIMAL64 => i64::from_le_bytes(leading(payload)?).into(),
        _ => i128::from_le_bytes(leading(payload)?),
    };
    while scale > 0 && unscaled % 10 == 0 {
        unscaled /= 10;
        scale -= 1;
    }
    Scalar::decimal(unscaled, scale).ok_or_else(malformed)
}
