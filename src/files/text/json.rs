//! Reads JSON files: objects one after another, or arrays of them, on any number of lines.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use datafusion::arrow::array::{Array, ArrayRef, BinaryArray, ListArray, MapArray, StringViewArray, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use itertools::{Either, Itertools};
use serde_json::Value;

use super::csv::{parsed, without_bad_rows};
use super::options::Mode;
use super::{BATCH_ROWS, DataFile, Options, Reader, RowStream, Rows, open_text};
use crate::error::{Result, error};
use crate::sql::ColumnDefinition;
use crate::types::{Type, map_entries_field, same_name, struct_fields};

fn objects(file: &DataFile, options: &Options) -> Result<impl Iterator<Item = Result<Value>> + Send + use<>> {
    let documents =
        serde_json::Deserializer::from_reader(BufReader::new(open_text(file, options)?)).into_iter::<Value>();
    let path = file.path.clone();
    let elements = documents.map_ok(|document| {
        if let Value::Array(elements) = document {
            Either::Left(elements.into_iter())
        } else {
            Either::Right(std::iter::once(document))
        }
    });
    Ok(elements.flatten_ok().enumerate().map(move |(number, element)| match element {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(error!(
            "MALFORMED_RECORD_IN_PARSING",
            "Record {} of {} is not a JSON object.",
            number + 1,
            path.display()
        )),
        Err(cause) => Err(error!("MALFORMED_RECORD_IN_PARSING", "{} is not JSON: {cause}.", path.display())),
    }))
}

/// What values were seen at one place in the documents.
#[derive(Default)]
enum Shape {
    #[default]
    Nothing,
    Atom(Type),
    Array(Box<Shape>),
    Object(BTreeMap<String, Shape>),
}

impl Shape {
    fn observe(&mut self, value: &Value) {
        let atom = match (&mut *self, value) {
            (_, Value::Null) => return,
            (Shape::Nothing, Value::Array(_) | Value::Object(_)) => {
                *self = if value.is_array() { Shape::Array(Box::default()) } else { Shape::Object(BTreeMap::new()) };
                return self.observe(value);
            }
            (Shape::Array(shape), Value::Array(elements)) => {
                return elements.iter().for_each(|element| shape.observe(element));
            }
            (Shape::Object(shapes), Value::Object(members)) => {
                return members
                    .iter()
                    .for_each(|(name, member)| shapes.entry(name.clone()).or_default().observe(member));
            }
            (Shape::Nothing | Shape::Atom(Type::Boolean), Value::Bool(_)) => Type::Boolean,
            (Shape::Nothing | Shape::Atom(Type::BigInt), Value::Number(number)) if number.is_i64() => Type::BigInt,
            (Shape::Nothing | Shape::Atom(Type::BigInt | Type::Decimal(..)), Value::Number(number))
                if !number.is_f64() =>
            {
                Type::Decimal(20, 0)
            }
            (Shape::Nothing | Shape::Atom(Type::BigInt | Type::Decimal(..) | Type::Double), Value::Number(_)) => {
                Type::Double
            }
            _ => Type::String,
        };
        *self = Shape::Atom(atom);
    }

    fn data_type(self) -> Type {
        match self {
            Shape::Atom(data_type) => data_type,
            Shape::Array(element) => Type::array_of(element.data_type()),
            Shape::Object(members) if !members.is_empty() => {
                Type::Struct(members.into_iter().map(|(name, shape)| (name, shape.data_type())).collect())
            }
            _ => Type::String,
        }
    }
}

/// As in Spark, the columns come in alphabetical order.
pub fn infer(files: &[DataFile], options: &Options) -> Result<Vec<ColumnDefinition>> {
    let mut shape = Shape::Nothing;
    for file in files {
        objects(file, options)?.try_for_each(|object| object.map(|object| shape.observe(&object)))?;
    }
    Ok(match shape.data_type() {
        Type::Struct(members) => {
            members.iter().map(|(name, data_type)| ColumnDefinition::new(name, data_type.clone())).collect()
        }
        _ => Vec::new(),
    })
}

/// A value, or none, with the row of the batch that it is in.
type Cell<'a> = (usize, Option<&'a Value>);

fn members<'a>(objects: &[Cell<'a>], name: &str) -> Vec<Cell<'a>> {
    let member = |object: &'a Value| {
        object
            .get(name)
            .or_else(|| object.as_object()?.iter().find(|(own, _)| same_name(own, name)).map(|(_, member)| member))
    };
    objects.iter().map(|(row, object)| (*row, object.and_then(member))).collect()
}

/// Builds an array, and adds to `misfits` the values that are not of its type.
fn build<'a>(reader: &Reader, cells: &[Cell<'a>], data_type: &Type, misfits: &mut Vec<Cell<'a>>) -> Result<ArrayRef> {
    let values = || cells.iter().map(|(_, value)| value.filter(|value| !value.is_null()));
    let having = |test: fn(&Value) -> bool| Some(values().map(|value| value.is_some_and(test)).collect());
    let array: ArrayRef = match data_type {
        Type::Struct(fields) => {
            let arrays = fields
                .iter()
                .map(|(name, field)| build(reader, &members(cells, name), field, misfits))
                .collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(struct_fields(fields), arrays, having(Value::is_object))?)
        }
        Type::Array(element) => {
            let lists =
                values().map(|value| value.and_then(Value::as_array).map_or(&[][..], Vec::as_slice)).collect_vec();
            let elements = cells
                .iter()
                .zip(&lists)
                .flat_map(|((row, _), list)| list.iter().map(|element| (*row, Some(element))))
                .collect_vec();
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.len()));
            Arc::new(ListArray::try_new(
                element.list_field(),
                offsets,
                build(reader, &elements, element, misfits)?,
                having(Value::is_array),
            )?)
        }
        Type::Map(key, value) => {
            let entries = || {
                cells.iter().flat_map(|(row, map)| {
                    map.and_then(Value::as_object)
                        .into_iter()
                        .flatten()
                        .map(|(name, member)| (name.as_str(), (*row, Some(member))))
                })
            };
            let keys = super::partition_array(entries().map(|(name, _)| Some(name)), key)?;
            let pair = vec![key.field("key").with_nullable(false), value.field("value")];
            let pairs = StructArray::try_new(
                pair.into(),
                vec![keys, build(reader, &entries().map(|(_, cell)| cell).collect_vec(), value, misfits)?],
                None,
            )?;
            let offsets = OffsetBuffer::from_lengths(
                values().map(|map| map.and_then(Value::as_object).map_or(0, |map| map.len())),
            );
            Arc::new(MapArray::try_new(map_entries_field(key, value), offsets, pairs, having(Value::is_object), false)?)
        }
        Type::Binary => Arc::new(
            values()
                .map(|value| base64::prelude::BASE64_STANDARD.decode(value?.as_str()?).ok())
                .collect::<BinaryArray>(),
        ),
        _ => {
            let texts: StringViewArray = values()
                .map(|value| value.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
                .collect();
            parsed(&(Arc::new(texts) as ArrayRef), data_type, &reader.options, reader.zone)?
        }
    };
    misfits.extend(
        cells
            .iter()
            .zip(values())
            .enumerate()
            .filter(|(index, (_, value))| value.is_some() && array.is_null(*index))
            .map(|(_, (cell, _))| *cell),
    );
    Ok(array)
}

fn convert(reader: &Reader, path: &Path, earlier: usize, objects: &[Value]) -> Result<Rows> {
    let (cells, mut is_good, mut arrays) =
        (objects.iter().map(Some).enumerate().collect_vec(), vec![true; objects.len()], Vec::new());
    for (_, column) in reader.stored() {
        let mut misfits = Vec::new();
        arrays.push(build(reader, &members(&cells, &column.name), &column.data_type, &mut misfits)?);
        if let (Mode::Fail, Some((row, Some(value)))) = (reader.options.mode, misfits.first()) {
            let (number, wanted, advice) =
                (earlier + row + 1, column.data_type.sql(), super::csv::advice(&value.to_string(), column));
            return Err(error!(
                "MALFORMED_RECORD_IN_PARSING",
                "Record {number} of {}: {value} does not fit `{column}`, which is {wanted}. {advice}",
                path.display()
            ));
        }
        misfits.iter().for_each(|(row, _)| is_good[*row] = false);
    }
    without_bad_rows(arrays, is_good, reader.options.mode)
}

pub fn read(reader: &Arc<Reader>, file: &DataFile) -> Result<RowStream> {
    let (mut objects, reader, path) = (objects(file, &reader.options)?, reader.clone(), file.path.clone());
    let batches = std::iter::from_fn(move || {
        Some(objects.by_ref().take(BATCH_ROWS).collect::<Result<Vec<_>>>())
            .filter(|batch| !batch.as_ref().is_ok_and(Vec::is_empty))
    });
    Ok(Box::new(batches.enumerate().map(move |(number, batch)| convert(&reader, &path, number * BATCH_ROWS, &batch?))))
}
