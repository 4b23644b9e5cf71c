//! Column mapping: the names or numbers under which a table's files hold its columns.
//!
//! A table with a log can rename a column, or a member of a struct, without rewriting its files.

use std::slice;

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::base::error::{Result, bail};
use crate::base::types::{Type, same_name};

/// No file has a member whose name starts so, and such a member therefore reads as NULL.
pub(super) const ABSENT: &str = "\0absent";

/// Each of a table's columns by its name, with the field that holds it in the files.
#[derive(Default)]
pub struct ColumnMapping(Vec<(String, StoredField)>);

/// A column or a member of a struct, as the files know it.
pub struct StoredField {
    pub name: String,
    /// The number that files are searched for in place of the name, if the table says so.
    pub id: Option<String>,
    /// The members of a struct, or of the structs within an array or a map, in order.
    pub members: Vec<StoredField>,
}

impl ColumnMapping {
    pub fn add(&mut self, column: String, field: StoredField) {
        self.0.push((column, field));
    }

    pub fn field(&self, column: &str) -> Option<&StoredField> {
        let (_, field) = self.0.iter().find(|(name, _)| name == column)?;
        Some(field)
    }
}

fn id_of(field: &FieldRef) -> Option<&String> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)
}

impl StoredField {
    /// Its index among a file's `fields`, or `None` if the file lacks it.
    pub fn position(&self, fields: &Fields) -> Result<Option<usize>> {
        let Some(id) = &self.id else {
            let has_name = |field: &FieldRef| same_name(field.name(), &self.name);
            return Ok(fields.iter().position(has_name));
        };
        if fields.iter().all(|field| id_of(field).is_none()) {
            bail!(
                "DELTA_MISSING_FIELD_IDS",
                "The table maps its columns by number, and a file has no numbers."
            );
        }
        Ok(fields.iter().position(|field| id_of(field) == Some(id)))
    }

    /// The type that the table gives the field, with its members named as in a file that holds it
    /// as `in_file`.
    pub fn type_in_file(&self, in_table: &Type, in_file: &DataType) -> Result<Type> {
        with_file_names(in_table, Some(in_file), &mut self.members.iter())
    }
}

/// The element of a list, the key and the value of a map, or the members of a struct.
fn inner_fields(data_type: Option<&DataType>) -> Fields {
    match data_type {
        Some(DataType::List(element)) => Fields::from(vec![element.clone()]),
        Some(DataType::Map(entries, _)) => inner_fields(Some(entries.data_type())),
        Some(DataType::Struct(fields)) => fields.clone(),
        _ => Fields::empty(),
    }
}

/// Renames the members of the outermost structs in a type, which take their turns from `members`.
fn with_file_names(
    in_table: &Type,
    in_file: Option<&DataType>,
    members: &mut slice::Iter<StoredField>,
) -> Result<Type> {
    let inner = inner_fields(in_file);
    let inner_type = |index: usize| inner.get(index).map(|field| field.data_type());
    match in_table {
        Type::Array(element) => {
            let element = with_file_names(element, inner_type(0), members)?;
            Ok(Type::array_of(element))
        }
        Type::Map(key, value) => {
            let key = with_file_names(key, inner_type(0), members)?;
            let value = with_file_names(value, inner_type(1), members)?;
            Ok(Type::Map(key.into(), value.into()))
        }
        Type::Struct(fields) => {
            let mut renamed = Vec::new();
            for (number, ((_, member_type), stored)) in fields.iter().zip(members).enumerate() {
                if !inner.is_empty()
                    && let Some(index) = stored.position(&inner)?
                {
                    let field = &inner[index];
                    let member_type = stored.type_in_file(member_type, field.data_type())?;
                    renamed.push((field.name().clone(), member_type));
                } else {
                    renamed.push((format!("{ABSENT}{number}"), member_type.clone()));
                }
            }
            Ok(Type::Struct(renamed.into()))
        }
        _ => Ok(in_table.clone()),
    }
}
