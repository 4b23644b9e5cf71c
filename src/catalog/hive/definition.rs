//! Turns the metastore's records into databases and tables.
//!
//! A record is one of three things. A *view* has a text. A *data source table*, which USING makes,
//! is described by Spark's parameters alone: its Hive columns and classes may be placeholders. Any
//! other is a *Hive table*, for which Spark's parameters only restore the case of its names.

use std::sync::Arc;

use super::thrift::Record;
use super::thrift::fields::{database, order, storage, table, table_type};
use super::{keys, schema, storages, views};
use crate::base::error::{Error, Result};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::catalog::{
    Body, DEFAULT_CATALOG, Database, EXTERNAL, SharedRecord, Table, TableDefinition, TableName,
    View,
};
use crate::storage::Location;
use crate::tables::{Buckets, Provider, Storage};

/// The types of table that have a text, and not files.
const VIEW_TYPES: [&str; 2] = [table_type::VIEW, "MATERIALIZED_VIEW"];

pub fn read_database(record: &Record) -> Database {
    let comment = record.text(database::DESCRIPTION);
    let location = record.text(database::LOCATION);
    Database {
        comment: comment.filter(|text| !text.is_empty()).map(str::to_owned),
        properties: record.properties(database::PARAMETERS),
        owner: record.text(database::OWNER).unwrap_or_default().to_owned(),
        location: location.and_then(|text| storages::parse_location(text).ok()),
    }
}

/// A table without its id and statistics. Where it cannot be read, its shared record says why.
pub fn read_table(record: &Record) -> Table {
    let text = |field| record.text(field).unwrap_or_default();
    let name = TableName::new(
        DEFAULT_CATALOG,
        &text(table::DATABASE).to_lowercase(),
        &text(table::NAME).to_lowercase(),
    );
    let parameters = record.properties(table::PARAMETERS);
    let no_descriptor = Record::new();
    let mut reader = TableReader {
        record,
        descriptor: record.record(table::STORAGE).unwrap_or(&no_descriptor),
        parameters: &parameters,
        shared: SharedRecord::default(),
    };

    let kind = reader.check_kind();
    reader.shared.or_refuse(kind);
    let is_view = VIEW_TYPES.contains(&text(table::TYPE));
    let (columns, body) = match parameters.get(keys::PROVIDER) {
        _ if is_view => reader.view(&name),
        Some(provider) => reader.data_source_table(provider),
        None => reader.hive_table(),
    };
    let mut shared = reader.shared;

    let version = parameters.get(keys::CREATE_VERSION);
    let definition = TableDefinition {
        comment: parameters.get(keys::COMMENT).cloned(),
        properties: keys::shown_properties(&parameters, is_view),
        owner: text(table::OWNER).to_owned(),
        created_at: record
            .integer(table::CREATE_TIME)
            .unwrap_or(0)
            .saturating_mul(1000),
        created_by: format!("Spark {}", version.map_or("2.2 or prior", String::as_str)),
        ..TableDefinition::new(columns, body)
    };
    shared.parameters = parameters;
    Table {
        shared: Some(Arc::new(shared)),
        ..Table::new(name, definition)
    }
}

struct TableReader<'a> {
    record: &'a Record,
    descriptor: &'a Record,
    parameters: &'a Properties,
    shared: SharedRecord,
}

impl TableReader<'_> {
    fn has_parameter(&self, key: &str, value: &str) -> bool {
        let mut parameters = self.parameters.iter();
        parameters.any(|own| own.0.eq_ignore_ascii_case(key) && own.1.eq_ignore_ascii_case(value))
    }

    /// Refuses the kinds of table whose rows are not simply those in their files.
    fn check_kind(&mut self) -> Result<()> {
        const READ_TYPES: [&str; 3] = [table_type::MANAGED, table_type::EXTERNAL, table_type::VIEW];

        let kind = self.record.text(table::TYPE).unwrap_or(table_type::MANAGED);
        let handler = self.parameters.get("storage_handler");
        let is_iceberg = self.has_parameter("table_type", "iceberg")
            || handler.is_some_and(|class| class.ends_with("IcebergStorageHandler"));
        let what = if is_iceberg {
            self.shared.provider = Some("iceberg".to_owned());
            "Iceberg tables".to_owned()
        } else if self.has_parameter("transactional", "true") {
            "Hive's transactional (ACID) tables".to_owned()
        } else if let Some(class) = handler {
            format!("the storage handler {class}")
        } else if !READ_TYPES.contains(&kind) {
            format!("Hive's tables of the type {kind}")
        } else if self.descriptor.is_true(storage::STORED_AS_SUBDIRECTORIES) {
            "skewed tables that are STORED AS DIRECTORIES".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::unsupported(what))
    }

    /// The columns as Hive has them, with the partition columns last.
    fn hive_columns(&mut self) -> Vec<ColumnDefinition> {
        let data = self.descriptor.records(storage::COLUMNS);
        let fields = data.chain(self.record.records(table::PARTITION_KEYS));
        fields
            .map(|field| schema::hive_column(field, &mut self.shared))
            .collect()
    }

    fn view(&mut self, name: &TableName) -> (Vec<ColumnDefinition>, Body) {
        let restored = spark_columns(self.parameters, &mut self.shared);
        let mut columns = match self.shared.or_refuse(restored).flatten() {
            Some((columns, _)) => columns,
            None => self.hive_columns(),
        };
        // These are traces of the tables that the query reads.
        self.shared.existence_defaults.clear();
        for column in &mut columns {
            column.generation = None;
            column.not_null = false;
        }

        let original = self.record.text(table::VIEW_ORIGINAL_TEXT);
        let text = self.record.text(table::VIEW_EXPANDED_TEXT).or(original);
        let text = text.unwrap_or_default();
        self.shared.original_text = original.map(str::to_owned);
        let view = views::read_view(name, text, &columns, self.parameters);
        let view = self.shared.or_refuse(view).unwrap_or_else(|| View {
            text: text.to_owned(),
            database: name.database(),
            ..View::default()
        });
        (columns, Body::View(view))
    }

    fn data_source_table(&mut self, provider: &str) -> (Vec<ColumnDefinition>, Body) {
        let mut format = storages::read_format(self.descriptor);
        let path = storages::take_path(&mut format.properties);
        let stored = self.descriptor.text(storage::LOCATION);
        self.shared.provider = Some(provider.to_owned());
        let provider = self.shared.or_refuse(storages::data_source(provider));

        // Hive's own location may be a placeholder. But it has the scheme that a bare path lacks.
        let is_stored = |path: &str| stored.is_some_and(|stored| stored.ends_with(path));
        let written = path.as_deref().filter(|path| !is_stored(path)).or(stored);
        let mut storage = self.storage_at(written);
        storage.provider = provider.unwrap_or_default();
        storage.options = storages::options_in_effect(storage.provider, &format.properties);
        self.shared.or_refuse(storage.parse_options());
        self.shared.format = Some(format);

        let restored = spark_columns(self.parameters, &mut self.shared);
        let restored = self.shared.or_refuse(restored).flatten();
        let (columns, partition_columns) = restored.unwrap_or_default();
        storage.partition_columns = partition_columns;
        storage.has_existence_defaults = !self.shared.existence_defaults.is_empty();
        storage.has_registered_partitions = partition_columns > 0
            && !storage.provider.has_log()
            && self.has_parameter(keys::PARTITION_PROVIDER, keys::IN_CATALOG);
        let buckets = spark_buckets(self.parameters);
        storage.buckets = self.shared.or_refuse(buckets).flatten();
        (columns, Body::Files(storage))
    }

    fn hive_table(&mut self) -> (Vec<ColumnDefinition>, Body) {
        let format = storages::read_format(self.descriptor);
        let mut storage = self.storage_at(self.descriptor.text(storage::LOCATION));
        storage.is_hive = true;
        storage.hive_format = Some(Box::new(format.clone()));
        storage.partition_columns = self.record.records(table::PARTITION_KEYS).count();
        storage.has_registered_partitions = storage.partition_columns > 0;
        storage.buckets = hive_buckets(self.descriptor);
        self.shared.format = Some(format);

        // Hive may have changed the columns since Spark wrote its own copy of them.
        let mut columns = self.hive_columns();
        let mut of_copy = SharedRecord::default();
        if let Ok(Some((restored, _))) = spark_columns(self.parameters, &mut of_copy)
            && schema::agree(&restored, &columns)
        {
            columns = restored;
            if let Ok(Some(buckets)) = spark_buckets(self.parameters) {
                storage.buckets = Some(buckets);
            }
        }

        let properties = keys::shown_properties(self.parameters, false);
        let followed = storage.follow_hive_format(&properties);
        if self.shared.or_refuse(followed).is_some() {
            let imposed = storage.impose_serde_columns(&mut columns);
            self.shared.or_refuse(imposed);
        }
        (columns, Body::Files(storage))
    }

    /// A storage that has only its location and its ownership yet.
    fn storage_at(&mut self, written: Option<&str>) -> Storage {
        self.shared.location = written.map(str::to_owned);
        let location = storages::parse_location(written.unwrap_or_default());
        // An empty location would mean a table of statistics alone.
        let placeholder = || Location::local("unknown");
        let location = self.shared.or_refuse(location).unwrap_or_else(placeholder);
        Storage {
            owns_folder: self.record.text(table::TYPE) == Some(table_type::MANAGED)
                && !self.has_parameter(EXTERNAL, "true"),
            may_lack_folder: true,
            ..Storage::external(Provider::default(), location)
        }
    }
}

/// The columns in Spark's parameters, and how many of the last are partition columns.
fn spark_columns(
    parameters: &Properties,
    shared: &mut SharedRecord,
) -> Result<Option<(Vec<ColumnDefinition>, usize)>> {
    let Some(fields) = schema::spark_fields(parameters)? else {
        return Ok(None);
    };
    let fields = fields.iter();
    let mut columns = fields
        .map(|field| schema::spark_column(field, shared))
        .collect();
    let partitioning = keys::PARTITION_COLUMNS.read(parameters)?;
    schema::put_last(&mut columns, &partitioning)?;
    Ok(Some((columns, partitioning.len())))
}

fn spark_buckets(parameters: &Properties) -> Result<Option<Box<Buckets>>> {
    let Some(count) = parameters.get(keys::BUCKET_COUNT) else {
        return Ok(None);
    };
    let count = count.parse().ok().filter(|count| *count > 0);
    Ok(Some(Box::new(Buckets {
        count: count.ok_or_else(|| keys::damaged(keys::BUCKET_COUNT))?,
        columns: keys::BUCKET_COLUMNS.read(parameters)?,
        sort_columns: keys::SORT_COLUMNS.read(parameters)?,
    })))
}

fn hive_buckets(descriptor: &Record) -> Option<Box<Buckets>> {
    let count = u32::try_from(descriptor.integer(storage::BUCKET_COUNT)?).ok()?;
    let columns = descriptor.texts(storage::BUCKET_COLUMNS);
    let columns: Vec<_> = columns.map(str::to_owned).collect();
    // As in Spark, an order counts only if all of it is ascending.
    let ascending = |key: &Record| {
        let name = key.text(order::COLUMN)?.to_owned();
        (key.integer(order::DIRECTION) == Some(1)).then_some(name)
    };
    let keys = descriptor.records(storage::SORT_COLUMNS);
    let sort_columns: Option<_> = keys.map(ascending).collect();
    (count > 0 && !columns.is_empty()).then(|| {
        Box::new(Buckets {
            count,
            columns,
            sort_columns: sort_columns.unwrap_or_default(),
        })
    })
}
