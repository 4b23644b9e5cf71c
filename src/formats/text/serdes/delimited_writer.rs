//! Writes the lines of LazySimpleSerDe and MultiDelimitSerDe.

use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use memchr::memmem;

use super::delimiters::Delimiters;
use super::primitives::has_plain_year;
use super::{LineEncoder, breaks_row};
use crate::base::types::Type;
use crate::base::types::text::{is_null, value_text};
use crate::base::types::time::Zone;
use crate::formats::WriteError;

pub struct DelimitedEncoder {
    pub delimiters: Delimiters,
    pub types: Vec<Type>,
    pub zone: Zone,
    /// Whether a value that would break its row is an error.
    pub checks_delimiters: bool,
}

/// Where a value stands in a row.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// The level of the nearest delimiter that would end the value.
    ending_level: usize,
    /// The level of the delimiter between the value's own parts.
    level: usize,
    outer: Option<&'a Place<'a>>,
}

impl<'a> Place<'a> {
    /// The place of a part, which lies so many `levels` deeper.
    fn inner(&'a self, ending_level: usize, levels: usize) -> Place<'a> {
        Place {
            ending_level,
            level: self.level + levels,
            outer: Some(self),
        }
    }

    /// The levels of all the delimiters that would end the value.
    fn ending_levels(&self) -> impl Iterator<Item = usize> {
        let places = std::iter::successors(Some(self), |place| place.outer);
        places.map(|place| place.ending_level)
    }
}

impl LineEncoder for DelimitedEncoder {
    fn encode(
        &self,
        line: &mut Vec<u8>,
        arrays: &[ArrayRef],
        row: usize,
    ) -> Result<(), WriteError> {
        let place = Place {
            ending_level: 0,
            level: 1,
            outer: None,
        };
        let fields = arrays.iter().zip(&self.types);
        self.write_parts(line, fields, 0, |line, (array, data_type)| {
            self.write(line, array, row, data_type, place)
        })
    }
}

impl DelimitedEncoder {
    /// Writes each of `parts`, with the delimiter of a level between them.
    fn write_parts<T>(
        &self,
        line: &mut Vec<u8>,
        parts: impl Iterator<Item = T>,
        level: usize,
        write: impl Fn(&mut Vec<u8>, T) -> Result<(), WriteError>,
    ) -> Result<(), WriteError> {
        for (position, part) in parts.enumerate() {
            if position > 0 {
                line.extend_from_slice(self.delimiters.at(level));
            }
            write(line, part)?;
        }
        Ok(())
    }

    fn write(
        &self,
        line: &mut Vec<u8>,
        array: &dyn Array,
        row: usize,
        data_type: &Type,
        place: Place,
    ) -> Result<(), WriteError> {
        if is_null(array, row) {
            line.extend_from_slice(&self.delimiters.null_text);
            return Ok(());
        }
        let level = place.level;
        match data_type {
            Type::Array(element) => {
                let elements = array.as_list::<i32>().value(row);
                self.write_parts(line, 0..elements.len(), level, |line, index| {
                    self.write(line, &elements, index, element, place.inner(level, 1))
                })
            }
            Type::Struct(fields) => {
                let members = array.as_struct().columns().iter().zip(fields.iter());
                self.write_parts(line, members, level, |line, (member, (_, field))| {
                    self.write(line, member, row, field, place.inner(level, 1))
                })
            }
            Type::Map(key, value) => {
                let entries = array.as_map().value(row);
                // Only the first delimiter of an entry counts, so its value may hold more.
                let value_place = place.inner(level, 2);
                let key_place = value_place.inner(level + 1, 0);
                self.write_parts(line, 0..entries.len(), level, |line, index| {
                    self.write(line, entries.column(0), index, key, key_place)?;
                    line.extend_from_slice(self.delimiters.at(level + 1));
                    self.write(line, entries.column(1), index, value, value_place)
                })
            }
            Type::String => {
                let text = array.as_string_view().value(row);
                match self.delimiters.escape {
                    Some(escape) => self.write_escaped(line, text, escape),
                    None => {
                        self.write_plain(line, text, place, "Give the table ESCAPED BY '\\\\'")?
                    }
                }
                Ok(())
            }
            _ => {
                let text = self.primitive_text(array, row, data_type)?;
                self.write_plain(line, &text, place, "Choose another delimiter")
            }
        }
    }

    fn primitive_text(
        &self,
        array: &dyn Array,
        row: usize,
        data_type: &Type,
    ) -> Result<String, WriteError> {
        if *data_type == Type::Binary {
            return Ok(BASE64_STANDARD.encode(array.as_binary::<i32>().value(row)));
        }
        let text = value_text(array, row, data_type, self.zone)?.unwrap_or_default();
        if data_type.is_datetime() && !has_plain_year(&text) {
            return Err(format!("Hive's text holds the years 1 to 9999, and not {text}.").into());
        }
        Ok(text)
    }

    fn write_escaped(&self, line: &mut Vec<u8>, text: &str, escape: u8) {
        let delimiters = &self.delimiters;
        for byte in text.bytes() {
            let is_special =
                byte == escape || byte == delimiters.at(0)[0] || delimiters.levels.contains(&byte);
            match byte {
                b'\n' => line.extend([escape, b'n']),
                b'\r' => line.extend([escape, b'r']),
                _ if is_special => line.extend([escape, byte]),
                _ => line.push(byte),
            }
        }
    }

    fn write_plain(
        &self,
        line: &mut Vec<u8>,
        text: &str,
        place: Place,
        remedy: &str,
    ) -> Result<(), WriteError> {
        if self.checks_delimiters {
            let would_cut = |level| would_cut(text.as_bytes(), self.delimiters.at(level));
            if text.contains(['\n', '\r']) || place.ending_levels().any(would_cut) {
                return Err(breaks_row(text, remedy));
            }
        }
        line.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

/// Whether a reader would find `delimiter` before the end of `text`. It does so in `a|` too, if the
/// delimiter that follows is `||`.
fn would_cut(text: &[u8], delimiter: &[u8]) -> bool {
    match delimiter {
        [byte] => text.contains(byte),
        _ => memmem::find(&[text, delimiter].concat(), delimiter) != Some(text.len()),
    }
}
