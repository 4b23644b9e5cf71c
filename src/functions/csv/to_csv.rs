//! `to_csv`, which writes a struct as Spark writes a row of a CSV file. Unlike costql's files, the
//! record need not read back the same: by default its strings are trimmed.

use datafusion::arrow::array::{Array, AsArray};
use itertools::Itertools;

use super::{Markers, OPTION_NAMES};
use crate::base::error::{Error, Result, bail};
use crate::base::options::Options;
use crate::base::types::Type;
use crate::base::types::text::{is_null, value_text};
use crate::base::types::time::Zone;
use crate::expr::kernel::{Kernel, per_row};
use crate::expr::{Call, Expr};
use crate::functions::Invocation;
use crate::functions::json::java_decimal_text;
use crate::functions::records::options::{kept_options, take_options};
use crate::functions::records::times::TimeWriter;

pub fn bind(call: Invocation) -> Result<Expr> {
    let (call, options) = take_options(call.arity(1..=2)?, 1, OPTION_NAMES)?;
    if !matches!(call.type_of(0), Type::Struct(_)) {
        bail!(
            "DATATYPE_MISMATCH.UNSUPPORTED_INPUT_TYPE",
            "`to_csv` takes a struct, not {}.",
            call.type_of(0).sql()
        );
    }
    if call.type_of(0).contains_variant() {
        bail!(
            "DATATYPE_MISMATCH.UNSUPPORTED_INPUT_TYPE",
            "`to_csv` cannot write a VARIANT. Cast it."
        );
    }
    CsvWriter::new(&options, call.environment.zone)?;
    call.returns(Type::String)
}

pub fn kernel(call: &Call) -> Result<Kernel> {
    let Type::Struct(members) = call.operand_types[0].clone() else {
        return Err(Error::internal("The operand of to_csv is not a struct"));
    };
    let writer = CsvWriter::new(&kept_options(call)?, call.zone)?;
    per_row(call, move |row| -> Result<Option<String>> {
        let (structs, index) = row.array_and_index(0);
        let mut record = String::new();
        let columns = structs.as_struct().columns().iter().zip(members.iter());
        for (position, (array, (_, data_type))) in columns.enumerate() {
            if position > 0 {
                record += &writer.markers.separator;
            }
            let text = writer.text(array, index, data_type)?;
            writer.write_field(&mut record, text.as_deref(), position == 0);
        }
        // Spark writes no empty record, which a lone NULL would be.
        Ok((!record.is_empty()).then_some(record))
    })
}

struct CsvWriter {
    markers: Markers,
    times: TimeWriter,
    null_value: Option<String>,
    /// What is written for the empty string, as it stands.
    empty_value: String,
    trims_start: bool,
    trims_end: bool,
    quotes_all: bool,
}

impl CsvWriter {
    fn new(options: &Options, zone: Zone) -> Result<CsvWriter> {
        let markers = Markers::new(options)?;
        if markers.quote.is_none() || markers.escape.is_none() {
            return Err(Error::unsupported("`to_csv` without a quote or an escape"));
        }
        Ok(CsvWriter {
            markers,
            times: TimeWriter::of_function(options, zone)?,
            null_value: options.text("nullValue").map(str::to_owned),
            empty_value: options.text("emptyValue").unwrap_or("\"\"").to_owned(),
            trims_start: options.boolean("ignoreLeadingWhiteSpace")?.unwrap_or(true),
            trims_end: options.boolean("ignoreTrailingWhiteSpace")?.unwrap_or(true),
            quotes_all: options.flag("quoteAll")?,
        })
    }

    /// The text of a value, or `None` for NULL. A nested value looks as it does in `show()`.
    fn text(&self, array: &dyn Array, index: usize, data_type: &Type) -> Result<Option<String>> {
        if is_null(array, index) {
            return Ok(None);
        }
        let mut parts = Vec::new();
        let text = match data_type {
            _ if data_type.is_datetime() || data_type.is_time() => {
                self.times.text(array, index, data_type)?
            }
            Type::Decimal(_, scale) => java_decimal_text(array, index, *scale),
            Type::Binary => {
                let bytes = array.as_binary::<i32>().value(index);
                format!(
                    "[{}]",
                    bytes.iter().map(|byte| format!("{byte:02X}")).join(" ")
                )
            }
            Type::Array(element_type) => {
                let elements = array.as_list::<i32>().value(index);
                for element in 0..elements.len() {
                    parts.push(self.nested_text(&elements, element, element_type)?);
                }
                format!("[{}]", joined(parts))
            }
            Type::Struct(members) => {
                for (member, (_, member_type)) in array.as_struct().columns().iter().zip(&**members)
                {
                    parts.push(self.nested_text(member, index, member_type)?);
                }
                format!("{{{}}}", joined(parts))
            }
            Type::Map(key_type, value_type) => {
                let entries = array.as_map().value(index);
                for entry in 0..entries.len() {
                    let key = self.nested_text(entries.column(0), entry, key_type)?;
                    let value = self.nested_text(entries.column(1), entry, value_type)?;
                    parts.push(Some(format!(
                        "{} ->{}",
                        key.unwrap_or_default(),
                        spaced(value)
                    )));
                }
                format!("{{{}}}", joined(parts))
            }
            _ => return value_text(array, index, data_type, Zone::UTC),
        };
        Ok(Some(text))
    }

    fn nested_text(
        &self,
        array: &dyn Array,
        index: usize,
        data_type: &Type,
    ) -> Result<Option<String>> {
        let text = self.text(array, index, data_type)?;
        Ok(text.or_else(|| self.null_value.clone()))
    }

    fn write_field(&self, out: &mut String, text: Option<&str>, is_first: bool) {
        let null_value = self.null_value.as_deref().unwrap_or_default();
        let is_blank = |character: char| character <= ' ';
        let mut trimmed = text.unwrap_or(null_value);
        if self.trims_start {
            trimmed = trimmed.trim_start_matches(is_blank);
        }
        if self.trims_end {
            trimmed = trimmed.trim_end_matches(is_blank);
        }
        if trimmed.is_empty() && text.is_some() {
            *out += &self.empty_value;
            return;
        }

        let quote = self.markers.quote.map_or('"', char::from);
        let escape = self.markers.escape.map_or(quote, char::from);
        let needs_quotes = self.quotes_all
            || trimmed.contains(&self.markers.separator)
            || trimmed.contains([quote, '\n', '\r'])
            || (is_first && trimmed.starts_with('#'));
        if !needs_quotes {
            *out += trimmed;
            return;
        }
        out.push(quote);
        for character in trimmed.chars() {
            if character == quote || character == escape {
                out.push(escape);
            }
            out.push(character);
        }
        out.push(quote);
    }
}

/// A part of a nested value after its blank. A NULL that has no text has no blank either.
fn spaced(part: Option<String>) -> String {
    part.map(|part| format!(" {part}")).unwrap_or_default()
}

fn joined(parts: Vec<Option<String>>) -> String {
    let mut parts = parts.into_iter();
    let first = parts.next().flatten().unwrap_or_default();
    parts.fold(first, |text, part| text + "," + &spaced(part))
}
