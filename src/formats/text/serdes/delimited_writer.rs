//! Writes the lines of LazySimpleSerDe and MultiDelimitSerDe.

use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use memchr::{memchr2, memmem};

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
        self.write_parts(line, fields, None, |line, (array, data_type)| {
            self.write(line, array, row, data_type, place)
        })
    }
}

impl DelimitedEncoder {
    /// Writes each of the `parts` of the value at a `place`, or of the row, with delimiters between.
    fn write_parts<T>(
        &self,
        line: &mut Vec<u8>,
        parts: impl Iterator<Item = T>,
        place: Option<Place>,
        write: impl Fn(&mut Vec<u8>, T) -> Result<(), WriteError>,
    ) -> Result<(), WriteError> {
        for (position, part) in parts.enumerate() {
            if position > 0 {
                self.write_delimiter(line, place.map_or(0, |place| place.level), place)?;
            }
            write(line, part)?;
        }
        Ok(())
    }

    /// Writes the delimiter of a level, which must not end the value that it is `within`.
    fn write_delimiter(
        &self,
        line: &mut Vec<u8>,
        level: usize,
        within: Option<Place>,
    ) -> Result<(), WriteError> {
        let delimiter = self.delimiters.at(level);
        if self.would_break(delimiter, within) {
            let text = String::from_utf8_lossy(delimiter);
            return Err(breaks_row(
                &text,
                "Give lines, fields, items and keys different delimiters",
            ));
        }
        line.extend_from_slice(delimiter);
        Ok(())
    }

    /// Whether `text` is to be refused, since it would end its line or the value at a `place`.
    fn would_break(&self, text: &[u8], place: Option<Place>) -> bool {
        let would_cut = |level| would_cut(text, self.delimiters.at(level));
        self.checks_delimiters
            && (memchr2(b'\n', b'\r', text).is_some()
                || place.is_some_and(|place| place.ending_levels().any(would_cut)))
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
                self.write_parts(line, 0..elements.len(), Some(place), |line, index| {
                    self.write(line, &elements, index, element, place.inner(level, 1))
                })
            }
            Type::Struct(fields) => {
                let members = array.as_struct().columns().iter().zip(fields.iter());
                self.write_parts(line, members, Some(place), |line, (member, (_, field))| {
                    self.write(line, member, row, field, place.inner(level, 1))
                })
            }
            Type::Map(key, value) => {
                let entries = array.as_map().value(row);
                // Only the first delimiter of an entry counts, so its value may hold more.
                let value_place = place.inner(level, 2);
                let key_place = value_place.inner(level + 1, 0);
                self.write_parts(line, 0..entries.len(), Some(place), |line, index| {
                    self.write(line, entries.column(0), index, key, key_place)?;
                    self.write_delimiter(line, level + 1, Some(value_place))?;
                    self.write(line, entries.column(1), index, value, value_place)
                })
            }
            Type::String => {
                let text = array.as_string_view().value(row);
                match self.delimiters.escape {
                    Some(escape) => self.write_escaped(line, text, place, escape),
                    None => self.write_plain(line, text, place, "Give the table ESCAPED BY '\\\\'"),
                }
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

    fn write_escaped(
        &self,
        line: &mut Vec<u8>,
        text: &str,
        place: Place,
        escape: u8,
    ) -> Result<(), WriteError> {
        let delimiters = &self.delimiters;
        let start = line.len();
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
        let has_escapes = line.len() - start > text.len();
        if has_escapes && self.would_break(&[escape], Some(place)) {
            return Err(breaks_row(text, "Choose an escape that is no delimiter"));
        }
        Ok(())
    }

    fn write_plain(
        &self,
        line: &mut Vec<u8>,
        text: &str,
        place: Place,
        remedy: &str,
    ) -> Result<(), WriteError> {
        if self.would_break(text.as_bytes(), Some(place)) {
            return Err(breaks_row(text, remedy));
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
