//! An Avro schema, as it is parsed from JSON, and the type that its values are read as.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;

use crate::base::error::{Error, Result, error};
use crate::base::types::syntax::parse_stored_type;
use crate::base::types::time::MICROS_PER_MILLISECOND;
use crate::base::types::{MAX_PRECISION, Type, quote_name};

/// Spark stores intervals as integers, and names their types in this property.
pub const SPARK_TYPE_KEY: &str = "spark.sql.catalyst.type";

/// The deepest that records, arrays and maps may be nested.
const MAX_NESTING: usize = 32;
/// The most parts that a schema may have once each name is replaced by what it stands for.
const MAX_PARTS: usize = 200_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Schema {
    Null,
    Boolean,
    /// An int or a long, which stands for a value of this type.
    Integer(Type),
    /// A long that counts milliseconds, and stands for a timestamp of this type.
    Millis(Type),
    Float,
    Double,
    String,
    /// Bytes, with their number if it is fixed.
    Bytes(Option<usize>),
    /// A precision and a scale, and the number of bytes if it is fixed.
    Decimal(u8, u8, Option<usize>),
    Enum {
        symbols: Vec<String>,
        /// What a reader takes for a symbol that it lacks.
        default: Option<String>,
    },
    Array(Box<Schema>),
    /// A map's keys are strings. This is the schema of its values.
    Map(Box<Schema>),
    Record(Vec<Field>),
    Union(Vec<Schema>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    /// The names that earlier versions of the schema gave it.
    pub aliases: Vec<String>,
    pub schema: Schema,
    pub default: Option<Value>,
    pub doc: Option<String>,
}

fn invalid(fault: impl std::fmt::Display) -> Error {
    error!("INVALID_AVRO_SCHEMA", "The Avro schema {fault}.")
}

/// The name of the struct member for a union's branch. `index` does not count the branch for null.
pub fn member_name(index: usize) -> String {
    format!("member{index}")
}

impl Schema {
    pub fn parse(text: &str) -> Result<Schema> {
        let json: Value = serde_json::from_str(text)
            .map_err(|cause| invalid(format_args!("is not valid JSON: {cause}")))?;
        Parser::default().schema(&json, "", 0)
    }

    /// The schemas other than null that a value may have. Only a union has several.
    pub fn alternatives(&self) -> Vec<&Schema> {
        match self {
            Schema::Null => Vec::new(),
            Schema::Union(branches) => branches.iter().flat_map(Schema::alternatives).collect(),
            other => vec![other],
        }
    }

    pub fn is_nullable(&self) -> bool {
        match self {
            Schema::Union(branches) => branches.contains(&Schema::Null),
            other => *other == Schema::Null,
        }
    }

    /// The one alternative that holds every value but null. A union that has none is read as a
    /// struct with a member for each alternative.
    pub fn widest(&self) -> Option<&Schema> {
        use Schema::{Double, Float, Integer};
        match self.alternatives()[..] {
            [] => Some(&Schema::Null),
            [only] => Some(only),
            [Float, wide @ Double] | [wide @ Double, Float] => Some(wide),
            [Integer(Type::Int), wide @ Integer(Type::BigInt)]
            | [wide @ Integer(Type::BigInt), Integer(Type::Int)] => Some(wide),
            _ => None,
        }
    }

    pub fn data_type(&self) -> Type {
        match self {
            Schema::Null => Type::Null,
            Schema::Boolean => Type::Boolean,
            Schema::Integer(data_type) | Schema::Millis(data_type) => data_type.clone(),
            Schema::Float => Type::Float,
            Schema::Double => Type::Double,
            Schema::String | Schema::Enum { .. } => Type::String,
            Schema::Bytes(_) => Type::Binary,
            Schema::Decimal(precision, scale, _) => Type::Decimal(*precision, *scale),
            Schema::Array(items) => Type::array_of(items.data_type()),
            Schema::Map(values) => Type::Map(Type::String.into(), values.data_type().into()),
            Schema::Record(fields) => {
                let member = |field: &Field| (field.name.clone(), field.schema.data_type());
                Type::Struct(fields.iter().map(member).collect())
            }
            Schema::Union(_) if let Some(widest) = self.widest() => widest.data_type(),
            Schema::Union(_) => {
                let alternatives = self.alternatives().into_iter().enumerate();
                let members = alternatives.map(|(index, it)| (member_name(index), it.data_type()));
                Type::Struct(members.collect())
            }
        }
    }

    /// Its type as DDL, with NOT NULL at each field that cannot be null.
    pub fn type_sql(&self) -> String {
        let field_sql = |field: &Field| {
            let constraint = if field.schema.is_nullable() {
                ""
            } else {
                " NOT NULL"
            };
            format!(
                "{}: {}{constraint}",
                quote_name(&field.name),
                field.schema.type_sql()
            )
        };
        let members = match self.widest() {
            Some(Schema::Array(items)) => return format!("ARRAY<{}>", items.type_sql()),
            Some(Schema::Map(values)) => return format!("MAP<STRING, {}>", values.type_sql()),
            Some(Schema::Record(fields)) => fields.iter().map(field_sql).join(", "),
            Some(plain) => return plain.data_type().sql(),
            None => {
                let alternatives = self.alternatives().into_iter().enumerate();
                alternatives
                    .map(|(index, it)| format!("{}: {}", member_name(index), it.type_sql()))
                    .join(", ")
            }
        };
        format!("STRUCT<{members}>")
    }

    /// If this is an integer that can stand for values of `data_type`, how many of that type's units
    /// make one of its own.
    pub fn units_of(&self, data_type: &Type) -> Option<i64> {
        use Type::{BigInt, Date, DayTime, Int, Timestamp, TimestampNtz, YearMonth};
        match (self, data_type) {
            // Before Avro had timestamps, Spark and Sqoop stored milliseconds in a plain long.
            (Schema::Millis(_) | Schema::Integer(BigInt), Timestamp | TimestampNtz) => {
                Some(MICROS_PER_MILLISECOND)
            }
            (Schema::Integer(Timestamp | TimestampNtz), Timestamp | TimestampNtz)
            | (Schema::Integer(Int | Date), Date)
            | (Schema::Integer(Int | YearMonth(..)), YearMonth(..))
            | (Schema::Integer(BigInt | DayTime(..)), DayTime(..)) => Some(1),
            (Schema::Integer(Int | BigInt), _) if data_type.is_integral() => Some(1),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Parser<'a> {
    /// The JSON of each record, enum and fixed so far, by its full name. It is parsed again wherever
    /// its name is used.
    definitions: HashMap<String, &'a Value>,
    /// The full names of the records whose fields are being parsed.
    open_records: Vec<String>,
    parts: usize,
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

fn namespace_of(full_name: &str) -> &str {
    full_name
        .rsplit_once('.')
        .map_or("", |(namespace, _)| namespace)
}

fn strings(json: &Value) -> Vec<String> {
    let elements = json.as_array().into_iter().flatten();
    elements
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}

impl<'a> Parser<'a> {
    fn schema(&mut self, json: &'a Value, namespace: &str, depth: usize) -> Result<Schema> {
        self.parts += 1;
        if depth > MAX_NESTING + 1 || self.parts > MAX_PARTS {
            return Err(invalid(format_args!(
                "is nested more than {MAX_NESTING} deep, or has more than {MAX_PARTS} parts"
            )));
        }
        if let Value::Array(branches) = json {
            if branches.iter().any(Value::is_array) {
                return Err(invalid("has a union directly within a union"));
            }
            let branches = branches
                .iter()
                .map(|branch| self.schema(branch, namespace, depth));
            return Ok(Schema::Union(branches.try_collect()?));
        }

        let Some(name) = json.as_str().or(json["type"].as_str()) else {
            return Err(invalid(format_args!("has {json} where a type is expected")));
        };
        Ok(match name {
            "null" => Schema::Null,
            "boolean" => Schema::Boolean,
            "int" => integer(json, Type::Int),
            "long" => integer(json, Type::BigInt),
            "float" => Schema::Float,
            "double" => Schema::Double,
            "string" => Schema::String,
            "bytes" => bytes(json, None)?,
            "array" => Schema::Array(self.schema(&json["items"], namespace, depth + 1)?.into()),
            "map" => Schema::Map(self.schema(&json["values"], namespace, depth + 1)?.into()),
            "record" | "error" | "enum" | "fixed" => self.definition(json, namespace, depth)?,
            _ => self.reference(name, namespace, depth)?,
        })
    }

    fn reference(&mut self, name: &str, namespace: &str, depth: usize) -> Result<Schema> {
        let found = self.definitions.get_key_value(&full_name(name, namespace));
        let Some((name, json)) = found.or(self.definitions.get_key_value(name)) else {
            return Err(invalid(format_args!("has the unknown type \"{name}\"")));
        };
        if self.open_records.contains(name) {
            return Err(Error::unsupported(format_args!(
                "recursive Avro schemas, and the record {name} contains itself"
            )));
        }
        let namespace = namespace_of(name).to_owned();
        self.definition(json, &namespace, depth)
    }

    fn definition(&mut self, json: &'a Value, namespace: &str, depth: usize) -> Result<Schema> {
        let name = json["name"].as_str();
        let name = name.ok_or_else(|| invalid("has a record, enum or fixed without a name"))?;
        let name = full_name(name, json["namespace"].as_str().unwrap_or(namespace));
        self.definitions.insert(name.clone(), json);

        if json["type"] == "enum" {
            let symbols = strings(&json["symbols"]);
            self.parts += symbols.len();
            let default = json["default"].as_str().map(str::to_owned);
            return Ok(Schema::Enum { symbols, default });
        }
        if json["type"] == "fixed" {
            let size = json["size"].as_u64();
            let size = size.ok_or_else(|| invalid(format_args!("gives {name} no size")))?;
            return bytes(json, Some(size as usize));
        }

        let Some(declared_fields) = json["fields"].as_array() else {
            return Err(invalid(format_args!("gives the record {name} no fields")));
        };
        self.open_records.push(name.clone());
        let mut fields = Vec::new();
        for field in declared_fields {
            let field_name = field["name"].as_str().map(str::to_owned);
            fields.push(Field {
                name: field_name.ok_or_else(|| invalid("has a field without a name"))?,
                aliases: strings(&field["aliases"]),
                schema: self.schema(&field["type"], namespace_of(&name), depth + 1)?,
                default: field.get("default").cloned(),
                doc: field["doc"].as_str().map(str::to_owned),
            });
        }
        self.open_records.pop();
        Ok(Schema::Record(fields))
    }
}

/// An int or a long, whose own type is `plain`. A logical type that does not fit it is ignored, as
/// the specification says.
fn integer(json: &Value, plain: Type) -> Schema {
    let declared = json[SPARK_TYPE_KEY].as_str().and_then(parse_stored_type);
    match (&plain, json["logicalType"].as_str(), declared) {
        (Type::Int, Some("date"), _) => Schema::Integer(Type::Date),
        (Type::BigInt, Some("timestamp-millis"), _) => Schema::Millis(Type::Timestamp),
        (Type::BigInt, Some("timestamp-micros"), _) => Schema::Integer(Type::Timestamp),
        (Type::BigInt, Some("local-timestamp-millis"), _) => Schema::Millis(Type::TimestampNtz),
        (Type::BigInt, Some("local-timestamp-micros"), _) => Schema::Integer(Type::TimestampNtz),
        (Type::Int, _, Some((interval @ Type::YearMonth(..), _)))
        | (Type::BigInt, _, Some((interval @ Type::DayTime(..), _))) => Schema::Integer(interval),
        _ => Schema::Integer(plain),
    }
}

fn bytes(json: &Value, size: Option<usize>) -> Result<Schema> {
    let precision = json["precision"].as_u64().unwrap_or(0);
    let scale = json["scale"].as_u64().unwrap_or(0);
    if json["logicalType"] != "decimal" || precision == 0 || scale > precision {
        return Ok(Schema::Bytes(size));
    }
    if precision > MAX_PRECISION.into() {
        return Err(error!(
            "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
            "The Avro schema has a decimal of {precision} digits, and {MAX_PRECISION} is the most."
        ));
    }
    Ok(Schema::Decimal(precision as u8, scale as u8, size))
}
