//! The JsonSerDes of HCatalog, Hive and OpenX, in which each line is an object. A key matches its
//! column in any case.

use datafusion::arrow::array::{Array, ArrayRef};
use itertools::Itertools;

use super::primitives::Primitives;
use super::{LineEncoder, LineParser};
use crate::base::error::{Error, Result, error};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::Column;
use crate::formats::text::excerpt;
use crate::formats::{DataFile, Options, Reader, WriteError};
use crate::functions::cast::{Cast, OnFailure};
use crate::functions::fill_nulls;
use crate::functions::json::columns::{ColumnBuilder, Conversion, Slot, member_columns};
use crate::functions::json::{Dialect, JsonNode, JsonWriter, Kind, Value, parse};
use crate::functions::records::times::TimeWriter;
use crate::functions::records::values::ValueSyntax;
use crate::storage::Location;

const IGNORES_MALFORMED: &str = "ignore.malformed.json";
const IGNORES_CASE: &str = "case.insensitive";
const DOTS_IN_KEYS: &str = "dots.in.keys";
pub const PROPERTIES: &[&str] = &[IGNORES_MALFORMED, IGNORES_CASE, DOTS_IN_KEYS];
/// A property `mapping.column` gives the key of that column.
pub const MAPPING_PREFIX: &str = "mapping.";

pub fn check_options(options: &Options) -> Result<()> {
    options.boolean(IGNORES_MALFORMED)?;
    options.boolean(IGNORES_CASE)?;
    if options.flag(DOTS_IN_KEYS)? {
        return Err(Error::unsupported(format_args!(
            "the property '{DOTS_IN_KEYS}'. Name each such key, as in 'mapping.a_b' = 'a.b'"
        )));
    }
    Ok(())
}

fn key_of(name: &str, options: &Options) -> String {
    let mapped = options.text(&format!("{MAPPING_PREFIX}{name}"));
    mapped.unwrap_or(name).to_owned()
}

/// A type whose structs have their keys for the names of their fields.
fn keyed_type(data_type: &Type, options: &Options) -> Type {
    match data_type {
        Type::Array(element) => Type::array_of(keyed_type(element, options)),
        Type::Map(key, value) => Type::Map(key.clone(), keyed_type(value, options).into()),
        Type::Struct(fields) => {
            let keyed = |(name, field): &(String, Type)| {
                (key_of(name, options), keyed_type(field, options))
            };
            Type::Struct(fields.iter().map(keyed).collect())
        }
        other => other.clone(),
    }
}

/// A wanted column, as the files name it and its fields.
struct KeyedColumn {
    column: Column,
    key: String,
    keyed_type: Type,
}

pub struct JsonParser {
    location: Location,
    columns: Vec<KeyedColumn>,
    conversion: Conversion,
    primitives: Primitives,
    /// Whether what cannot be read is NULL, and no error.
    ignores_malformed: bool,
}

impl JsonParser {
    pub fn new(reader: &Reader, file: &DataFile) -> Result<JsonParser> {
        let options = &reader.options;
        let zone = options.zone.unwrap_or(reader.zone);
        let columns = reader.stored_columns().map(|(_, column)| KeyedColumn {
            column: column.clone(),
            key: key_of(&column.name, options),
            keyed_type: keyed_type(&column.data_type, options),
        });
        Ok(JsonParser {
            location: file.location.clone(),
            columns: columns.collect(),
            conversion: Conversion {
                syntax: ValueSyntax {
                    zone,
                    ..ValueSyntax::default()
                },
                is_case_sensitive: options.boolean(IGNORES_CASE)? == Some(false),
                accepts_non_finite: true,
                compacts_strings: true,
            },
            primitives: Primitives::new(options, zone)?,
            ignores_malformed: options.flag(IGNORES_MALFORMED)?,
        })
    }

    fn malformed(&self, text: &str, problem: impl std::fmt::Display) -> Error {
        error!(
            "MALFORMED_RECORD_IN_PARSING",
            "In {}, {} {problem}. To get NULL instead, set the serde's property \
             '{IGNORES_MALFORMED}' to 'true'.",
            self.location,
            excerpt(text)
        )
    }

    /// The nodes of a line's object. A blank line has none, and is a row of NULLs.
    fn parse_line(&self, line: &str) -> Result<Vec<JsonNode>> {
        let mut nodes = Vec::new();
        let is_object = parse(line.as_bytes(), Dialect::Files, &mut nodes).is_ok()
            && Value::new(line, &nodes).is_some_and(|root| root.kind() == Kind::Object);
        if is_object {
            Ok(nodes)
        } else if self.ignores_malformed || line.trim_ascii().is_empty() {
            Ok(Vec::new())
        } else {
            Err(self.malformed(line, "is not a JSON object on one line"))
        }
    }

    fn build(&self, slots: &[Slot], keyed: &KeyedColumn) -> Result<ArrayRef> {
        let data_type = &keyed.column.data_type;
        let mut builder = ColumnBuilder::new(&self.conversion);
        let mut array = builder.build(slots, &keyed.keyed_type)?;
        let mut mismatches = builder.mismatches;
        // Hive's own forms of a timestamp come first.
        if matches!(data_type, Type::Timestamp | Type::TimestampNtz) {
            let texts = slots
                .iter()
                .map(|slot| slot.value.map(Value::text))
                .collect_vec();
            let texts = texts.iter().map(|text| text.as_deref().map(str::as_bytes));
            array = fill_nulls(
                &self.primitives.parse(&texts.collect_vec(), data_type)?,
                &array,
            )?;
            mismatches.retain(|slot| array.is_null(slot.document));
        }
        if !self.ignores_malformed
            && let Some(value) = mismatches.iter().find_map(|slot| slot.value)
        {
            let problem = format!(
                "does not fit `{}`, which is {}",
                keyed.column,
                data_type.sql()
            );
            return Err(self.malformed(value.raw(), problem));
        }
        if keyed.keyed_type == *data_type {
            return Ok(array);
        }
        // A cast matches the fields of structs by their positions.
        let renaming = Cast {
            source: keyed.keyed_type.clone(),
            target: data_type.clone(),
            zone: Zone::UTC,
            on_failure: OnFailure::Null,
        };
        renaming.apply(&array)
    }
}

impl LineParser for JsonParser {
    fn parse(&self, lines: &[&[u8]]) -> Result<Vec<ArrayRef>> {
        let lines = lines
            .iter()
            .map(|line| String::from_utf8_lossy(line))
            .collect_vec();
        let nodes: Vec<_> = lines
            .iter()
            .map(|line| self.parse_line(line))
            .try_collect()?;
        let objects = lines.iter().zip(&nodes).enumerate();
        let objects = objects.map(|(document, (line, nodes))| {
            let empty = Slot::empty(document);
            Value::new(line, nodes).map_or(empty, |object| empty.holding(object))
        });
        let objects = objects.collect_vec();
        let keys = self.columns.iter().map(|keyed| keyed.key.as_str());
        member_columns(&objects, keys, &self.conversion)
            .zip(&self.columns)
            .map(|(slots, keyed)| self.build(&slots, keyed))
            .collect()
    }
}

pub struct JsonEncoder {
    writer: JsonWriter,
    /// The key and the keyed type of each column.
    members: Vec<(String, Type)>,
}

impl JsonEncoder {
    pub fn new(columns: &[ColumnDefinition], options: &Options, zone: Zone) -> Result<JsonEncoder> {
        const TIMESTAMP_PATTERN: &str = "yyyy-MM-dd HH:mm:ss.SSSSSS";
        let patterns = ["timestampFormat", "timestampNTZFormat"];
        let patterns = patterns.map(|name| (name.to_owned(), TIMESTAMP_PATTERN.to_owned()));
        let times = TimeWriter::of_function(&Options::new(&Properties::from(patterns))?, zone)?;
        let members = columns.iter().map(|column| {
            (
                key_of(&column.name, options),
                keyed_type(&column.data_type, options),
            )
        });
        Ok(JsonEncoder {
            writer: JsonWriter {
                times,
                keeps_nulls: true,
            },
            members: members.collect(),
        })
    }
}

impl LineEncoder for JsonEncoder {
    fn encode(
        &self,
        line: &mut Vec<u8>,
        arrays: &[ArrayRef],
        row: usize,
    ) -> Result<(), WriteError> {
        let members = self
            .members
            .iter()
            .map(|(key, data_type)| (key.as_str(), data_type));
        let mut object = String::new();
        self.writer
            .write_object(&mut object, members, arrays, row)?;
        line.extend_from_slice(object.as_bytes());
        Ok(())
    }
}
