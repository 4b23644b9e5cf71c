//! A Delta table's columns, and the names or numbers under which its files hold them.

use std::sync::Arc;

use delta_kernel::Snapshot;
use delta_kernel::schema::{DataType, MetadataValue, PrimitiveType, StructField};
use delta_kernel::table_features::ColumnMappingMode;
use itertools::Itertools;

use crate::base::error::{Error, Result};
use crate::base::schema::ColumnDefinition;
use crate::base::types::syntax::parse_length;
use crate::base::types::{Type, same_name};
use crate::formats::{ColumnMapping, StoredField};

pub struct Schema {
    /// The data columns, then the partition columns.
    columns: Vec<DeltaColumn>,
    partition_count: usize,
    /// The indexes of `columns`, in the table's own order.
    pub order: Vec<usize>,
    pub mapping: Arc<ColumnMapping>,
    table_id: String,
}

pub struct DeltaColumn {
    pub definition: ColumnDefinition,
    /// Its name in files and in the log. With column mapping, that stays when it is renamed.
    pub stored_name: String,
    /// Whether older files hold it in a narrower type.
    pub was_widened: bool,
}

/// The fields of a struct, or of the structs within an array or a map, in order.
fn members_of(data_type: &DataType) -> Vec<&StructField> {
    match data_type {
        DataType::Struct(members) => members.fields().collect(),
        DataType::Array(array) => members_of(&array.element_type),
        DataType::Map(map) => [members_of(&map.key_type), members_of(&map.value_type)].concat(),
        _ => Vec::new(),
    }
}

fn type_of(data_type: &DataType) -> Result<Type> {
    Ok(match data_type {
        DataType::Primitive(PrimitiveType::String) => Type::String,
        DataType::Primitive(PrimitiveType::Long) => Type::BigInt,
        DataType::Primitive(PrimitiveType::Integer) => Type::Int,
        DataType::Primitive(PrimitiveType::Short) => Type::SmallInt,
        DataType::Primitive(PrimitiveType::Byte) => Type::TinyInt,
        DataType::Primitive(PrimitiveType::Float) => Type::Float,
        DataType::Primitive(PrimitiveType::Double) => Type::Double,
        DataType::Primitive(PrimitiveType::Boolean) => Type::Boolean,
        DataType::Primitive(PrimitiveType::Binary) => Type::Binary,
        DataType::Primitive(PrimitiveType::Date) => Type::Date,
        DataType::Primitive(PrimitiveType::Timestamp) => Type::Timestamp,
        DataType::Primitive(PrimitiveType::TimestampNtz) => Type::TimestampNtz,
        DataType::Primitive(PrimitiveType::Void) => Type::Null,
        DataType::Primitive(PrimitiveType::Decimal(decimal)) => {
            Type::Decimal(decimal.precision(), decimal.scale())
        }
        DataType::Array(array) => Type::array_of(type_of(&array.element_type)?),
        DataType::Map(map) => {
            let key = type_of(&map.key_type)?;
            let value = type_of(&map.value_type)?;
            Type::Map(key.into(), value.into())
        }
        DataType::Struct(members) => {
            let mut fields = Vec::new();
            for member in members.fields() {
                fields.push((member.name.clone(), type_of(&member.data_type)?));
            }
            Type::Struct(fields.into())
        }
        DataType::Variant(_) => Type::Variant,
        other => return Err(Error::unsupported(format_args!("the type {other}"))),
    })
}

fn metadata_text<'a>(field: &'a StructField, key: &str) -> Option<&'a str> {
    match field.metadata.get(key)? {
        MetadataValue::String(text) => Some(text),
        _ => None,
    }
}

fn definition_of(field: &StructField) -> Result<ColumnDefinition> {
    let data_type = type_of(&field.data_type)
        .map_err(|error| error.with_note(format_args!("It is that of `{}`.", field.name)))?;
    Ok(ColumnDefinition {
        length: metadata_text(field, "__CHAR_VARCHAR_TYPE_STRING").and_then(parse_length),
        comment: metadata_text(field, "comment").map(str::to_owned),
        ..ColumnDefinition::new(&field.name, data_type)
    })
}

fn stored_field(field: &StructField, mode: ColumnMappingMode) -> Result<StoredField> {
    // Its strings would compare in another way than Spark's do.
    if field.metadata.contains_key("__COLLATIONS") {
        return Err(Error::unsupported(format_args!(
            "the collation of `{}`",
            field.name
        )));
    }
    let id = match mode {
        ColumnMappingMode::Id => field.column_mapping_id(),
        _ => None,
    };
    let members = members_of(&field.data_type).into_iter();
    Ok(StoredField {
        name: field.physical_name(mode).to_owned(),
        id: id.map(|id| id.to_string()),
        members: members
            .map(|member| stored_field(member, mode))
            .try_collect()?,
    })
}

impl Schema {
    pub fn new(snapshot: &Snapshot) -> Result<Schema> {
        let logged = snapshot.schema();
        let table = snapshot.table_configuration();
        let partitioned_by = table.metadata().partition_columns();
        let partition_index = |field: &&StructField| {
            partitioned_by
                .iter()
                .position(|name| same_name(name, &field.name))
        };
        // The data columns have no index, and so come first.
        let fields = logged.fields().sorted_by_key(partition_index).collect_vec();

        let mut columns = Vec::new();
        let mut mapping = ColumnMapping::default();
        for field in &fields {
            let definition = definition_of(field)?;
            let stored = stored_field(field, table.column_mapping_mode())?;
            columns.push(DeltaColumn {
                definition,
                stored_name: stored.name.clone(),
                was_widened: field.metadata.contains_key("delta.typeChanges"),
            });
            mapping.add(field.name.clone(), stored);
        }

        let index_of = |field: &StructField| fields.iter().position(|own| own.name == field.name);
        let schema = Schema {
            columns,
            partition_count: fields.iter().filter_map(partition_index).count(),
            order: logged.fields().filter_map(index_of).collect(),
            mapping: Arc::new(mapping),
            table_id: table.metadata().id().to_owned(),
        };
        for DeltaColumn { definition, .. } in schema.partition_columns() {
            if definition.data_type == Type::Binary {
                return Err(Error::unsupported(format_args!(
                    "the BINARY partition column `{}`",
                    definition.name
                )));
            }
        }
        Ok(schema)
    }

    pub fn definitions(&self) -> Vec<ColumnDefinition> {
        let columns = self.columns.iter();
        columns.map(|column| column.definition.clone()).collect()
    }

    pub fn partition_columns(&self) -> &[DeltaColumn] {
        &self.columns[self.columns.len() - self.partition_count..]
    }

    pub fn column(&self, name: &str) -> Option<&DeltaColumn> {
        self.columns
            .iter()
            .find(|column| column.definition.name == name)
    }

    /// For each column, what stays the same for as long as its statistics hold.
    pub fn identities(&self) -> Vec<String> {
        let identity = |column: &DeltaColumn| {
            let data_type = &column.definition.data_type;
            format!("{} {} {data_type}", self.table_id, column.stored_name)
        };
        self.columns.iter().map(identity).collect()
    }
}
