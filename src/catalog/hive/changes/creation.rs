//! The record of a new table or view, as Spark would write it.

use itertools::Itertools;
use thrift::protocol::TType;

use super::USER;
use super::columns::{has_hive_type, hive_field, placeholder_field, write_spark_schema};
use crate::base::error::Result;
use crate::base::schema::Properties;
use crate::base::schema_mode::SchemaMode;
use crate::base::settings::TIME_ZONE;
use crate::catalog::hive::keys;
use crate::catalog::hive::thrift::fields::{order, serde_info, storage, table, table_type};
use crate::catalog::hive::thrift::{Record, Value};
use crate::catalog::{Body, EXTERNAL, Table, View};
use crate::storage::Location;
use crate::storage::listing::is_pattern;
use crate::tables::hive::HiveFormat;
use crate::tables::{Buckets, Storage, now};

/// The version of Spark whose records these are.
pub const SPARK_VERSION: &str = "4.3.0";

/// What Hive grants the owner of a new table.
const OWNER_PRIVILEGES: [&str; 4] = ["INSERT", "SELECT", "UPDATE", "DELETE"];

/// How much of a table Hive itself gets to know.
pub enum Form {
    /// Its columns, its classes and its location, so that Hive can read it too.
    Hive,
    /// Only Spark's parameters describe it. Hive needs a folder even so, and is given this one.
    SparkOnly { folder: Option<Location> },
}

/// Whether a table or a view can have [`Form::Hive`].
pub fn suits_hive(table: &Table) -> bool {
    let mut columns = table.definition.columns.iter();
    let has_hive_columns =
        columns.all(|column| has_hive_type(column) && !column.name.contains(','));
    has_hive_columns
        && table.storage().is_none_or(|storage| {
            hive_format(storage).is_some() && !is_pattern(storage.location.key())
        })
}

fn hive_format(storage: &Storage) -> Option<HiveFormat> {
    match &storage.hive_format {
        Some(format) => Some(HiveFormat::clone(format)),
        None => HiveFormat::of_provider(storage.provider),
    }
}

/// The classes that Hive gives a table which names none.
fn placeholder_format() -> HiveFormat {
    HiveFormat {
        serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".to_owned(),
        input_format: "org.apache.hadoop.mapred.SequenceFileInputFormat".to_owned(),
        output_format: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat".to_owned(),
        properties: Properties::new(),
    }
}

pub fn new_record(new: &Table, form: &Form, owner: &str) -> Result<Record> {
    let has_log = new.has_log();
    let partition_keys = new.partition_columns().iter().filter(|_| !has_log);
    let mut record = Record::new()
        .with(table::NAME, new.name())
        .with(table::DATABASE, new.database())
        .with(table::OWNER, owner)
        .with(table::CREATE_TIME, now_in_seconds())
        .with(table::LAST_ACCESS_TIME, 0_i32)
        .with(table::RETENTION, 0_i32)
        .with(table::STORAGE, descriptor(new, form))
        .with(
            table::PARTITION_KEYS,
            Value::records(partition_keys.map(hive_field)),
        )
        .with(table::PARAMETERS, &parameters(new)?)
        .with(table::PRIVILEGES, owner_privileges(owner));

    match &new.definition.body {
        Body::View(view) => {
            record.set(table::TYPE, table_type::VIEW);
            record.set(table::VIEW_ORIGINAL_TEXT, &view.text);
            record.set(table::VIEW_EXPANDED_TEXT, &view.text);
        }
        Body::Files(storage) if storage.owns_folder => record.set(table::TYPE, table_type::MANAGED),
        _ => record.set(table::TYPE, table_type::EXTERNAL),
    }
    Ok(record)
}

pub fn now_in_seconds() -> i32 {
    i32::try_from(now() / 1000).unwrap_or(i32::MAX)
}

fn descriptor(new: &Table, form: &Form) -> Record {
    let own = new.storage();
    let (fields, format, location) = match form {
        Form::Hive => (
            new.data_columns().iter().map(hive_field).collect(),
            own.and_then(hive_format),
            own.map(|own| &own.location),
        ),
        Form::SparkOnly { folder } => (vec![placeholder_field()], None, folder.as_ref()),
    };
    let format = format.unwrap_or_else(placeholder_format);
    let serde = Record::new()
        .with(serde_info::CLASS, format.serde)
        .with(serde_info::PARAMETERS, &serde_parameters(own));
    let mut descriptor = Record::new()
        .with(storage::COLUMNS, Value::records(fields))
        .with(storage::INPUT_FORMAT, format.input_format)
        .with(storage::OUTPUT_FORMAT, format.output_format)
        .with(storage::COMPRESSED, false)
        .with(storage::SERDE, serde)
        .with(storage::PARAMETERS, &Properties::new());
    if let Some(location) = location {
        descriptor.set(storage::LOCATION, location.with_scheme());
    }

    // A data source table's buckets have another hash than Hive's, so Hive is not told of them.
    let of_hive = own.filter(|own| own.is_hive);
    set_buckets(
        &mut descriptor,
        of_hive.and_then(|own| own.buckets.as_deref()),
    );
    descriptor
}

fn serde_parameters(own: Option<&Storage>) -> Properties {
    let mut parameters = Properties::from([(keys::SERIALIZATION_FORMAT.to_owned(), "1".into())]);
    if let Some(own) = own {
        parameters.extend(own.declared_options().clone());
        if !own.is_hive {
            parameters.insert(keys::PATH.to_owned(), own.location.with_scheme());
        }
    }
    parameters
}

fn set_buckets(descriptor: &mut Record, buckets: Option<&Buckets>) {
    // Hive has the columns in lower case, and refuses to alter a table whose buckets differ.
    let count = buckets.map_or(-1, |buckets| buckets.count as i32);
    let columns = buckets.iter().flat_map(|buckets| &buckets.columns);
    let sort_columns = buckets.iter().flat_map(|buckets| &buckets.sort_columns);
    let ascending = |name: &String| {
        Record::new()
            .with(order::COLUMN, name.to_lowercase())
            .with(order::DIRECTION, 1_i32)
    };
    descriptor.set(storage::BUCKET_COUNT, count);
    descriptor.set(
        storage::BUCKET_COLUMNS,
        Value::texts(columns.map(|name| name.to_lowercase())),
    );
    descriptor.set(
        storage::SORT_COLUMNS,
        Value::records(sort_columns.map(ascending)),
    );
}

fn parameters(new: &Table) -> Result<Properties> {
    let mut parameters = new.definition.properties.clone();
    write_spark_schema(new, &mut parameters)?;
    if let Body::View(view) = &new.definition.body {
        parameters.extend(view_parameters(view));
    }

    let mut set = |key: &str, value: &str| parameters.insert(key.to_owned(), value.to_owned());
    set(keys::CREATE_VERSION, SPARK_VERSION);
    if let Some(comment) = &new.definition.comment {
        set(keys::COMMENT, comment);
    }
    if let Some(own) = new.storage() {
        if !own.owns_folder {
            set(EXTERNAL, "TRUE");
        }
        if !own.is_hive {
            set(keys::PROVIDER, own.provider.name());
            if own.has_registered_partitions || new.has_log() {
                set(keys::PARTITION_PROVIDER, keys::IN_CATALOG);
            }
        }
    }
    Ok(parameters)
}

fn view_parameters(view: &View) -> Properties {
    let mut parameters = context_parameters(view);
    for kind in ["View", "Functions", "Variables"] {
        parameters.insert(format!("view.referredTemp{kind}Names"), "[]".to_owned());
    }
    let mode = view.schema_mode.words().to_owned();
    parameters.insert(keys::VIEW_SCHEMA_MODE.to_owned(), mode);
    if view.schema_mode != SchemaMode::Evolution {
        keys::VIEW_OUTPUTS.write(&view.outputs, &mut parameters);
    }
    parameters
}

/// The database and the settings that a view's text is bound under.
pub fn context_parameters(view: &View) -> Properties {
    let zone = view.zone.clone().map(|zone| (TIME_ZONE.name, zone));
    let settings = view.semantics.assignments().into_iter().chain(zone);
    let mut parameters: Properties = settings
        .map(|(key, value)| (format!("{}{key}", keys::VIEW_SETTING_PREFIX), value))
        .collect();
    let namespace = [view.database.catalog.clone(), view.database.name.clone()];
    keys::VIEW_NAMESPACE.write(&namespace, &mut parameters);
    parameters
}

/// A `PrincipalPrivilegeSet`. Without it, Hive's own authorization keeps the owner from the table.
fn owner_privileges(owner: &str) -> Record {
    let grant = |privilege: &str| {
        Record::new()
            .with(1, privilege)
            .with(2, -1_i32)
            .with(3, owner)
            .with(4, USER)
            .with(5, true)
    };
    let grants = OWNER_PRIVILEGES.into_iter().map(grant).collect_vec();
    let by_user = vec![(owner.into(), Value::records(grants))];
    Record::new().with(1, Value::Map(TType::String, TType::List, by_user))
}
