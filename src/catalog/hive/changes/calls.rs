//! The calls that change a metastore, as values that can be sent now or kept for later. Hive 2.3
//! to 4 have them all.

use crate::base::schema::Properties;
use crate::catalog::hive::thrift::FaultKind::{
    AlreadyExists, InvalidObject, InvalidOperation, Meta, NoSuchObject,
};
use crate::catalog::hive::thrift::{Client, Fault, FaultKind, Method, Record, Value};
use crate::catalog::{Disposal, TableName};

const CREATE_FAULTS: &[FaultKind] = &[AlreadyExists, InvalidObject, Meta, NoSuchObject];
const ALTER_FAULTS: &[FaultKind] = &[InvalidOperation, Meta];
const DROP_FAULTS: &[FaultKind] = &[NoSuchObject, Meta];

pub struct Call {
    method: Method,
    arguments: Record,
}

impl Call {
    fn new(name: &'static str, throws: &'static [FaultKind], arguments: Record) -> Self {
        Self {
            method: Method::changing(name, throws),
            arguments,
        }
    }

    pub fn send(self, client: &Client) -> Result<Record, Fault> {
        client.call(&self.method, self.arguments)
    }
}

/// The first two arguments of most calls.
pub fn named(name: &TableName) -> Record {
    Record::new().with(1, &name.namespace).with(2, &name.name)
}

/// An `EnvironmentContext` with one switch.
fn context(key: &str, is_on: bool) -> Record {
    let value = if is_on { "true" } else { "false" };
    Record::new().with(1, &Properties::from([(key.to_owned(), value.to_owned())]))
}

/// Keeps the metastore from listing the files to count them.
fn leaving_statistics() -> Record {
    context("DO_NOT_UPDATE_STATS", true)
}

fn purging(disposal: Disposal) -> Record {
    context("ifPurge", disposal == Disposal::Purge)
}

pub fn create_database(database: Record) -> Call {
    let arguments = Record::new().with(1, database);
    Call::new("create_database", CREATE_FAULTS, arguments)
}

pub fn alter_database(name: &str, database: Record) -> Call {
    let arguments = Record::new().with(1, name).with(2, database);
    Call::new("alter_database", &[Meta, NoSuchObject], arguments)
}

/// Drops a database with its folder.
pub fn drop_database(name: &str, cascade: bool) -> Call {
    let arguments = Record::new().with(1, name).with(2, true).with(3, cascade);
    let throws = &[NoSuchObject, InvalidOperation, Meta];
    Call::new("drop_database", throws, arguments)
}

pub fn create_table(table: Record) -> Call {
    Call::new("create_table", CREATE_FAULTS, Record::new().with(1, table))
}

pub fn alter_table(name: &TableName, table: Record) -> Call {
    let arguments = named(name).with(3, table).with(4, leaving_statistics());
    let method = "alter_table_with_environment_context";
    Call::new(method, ALTER_FAULTS, arguments)
}

pub fn drop_table(name: &TableName, disposal: Disposal) -> Call {
    let arguments = named(name)
        .with(3, disposal != Disposal::Keep)
        .with(4, purging(disposal));
    let method = "drop_table_with_environment_context";
    Call::new(method, DROP_FAULTS, arguments)
}

/// Adds those of the partitions that do not exist. Field 1 of the result lists them.
pub fn add_partitions(name: &TableName, partitions: Vec<Record>) -> Call {
    let request = named(name)
        .with(3, Value::records(partitions))
        .with(4, true)
        .with(5, true);
    let arguments = Record::new().with(1, request);
    let throws = &[InvalidObject, AlreadyExists, Meta];
    Call::new("add_partitions_req", throws, arguments)
}

pub fn alter_partitions(name: &TableName, partitions: Vec<Record>) -> Call {
    let arguments = named(name)
        .with(3, Value::records(partitions))
        .with(4, leaving_statistics());
    let method = "alter_partitions_with_environment_context";
    Call::new(method, ALTER_FAULTS, arguments)
}

pub fn rename_partition(name: &TableName, old_values: Value, partition: Record) -> Call {
    let arguments = named(name).with(3, old_values).with(4, partition);
    Call::new("rename_partition", ALTER_FAULTS, arguments)
}

/// Drops those of the named partitions that exist.
pub fn drop_partitions(name: &TableName, partitions: &[String], disposal: Disposal) -> Call {
    let request = named(name)
        .with(3, Record::new().with(1, Value::texts(partitions)))
        .with(4, disposal != Disposal::Keep)
        .with(5, true)
        .with(7, purging(disposal))
        .with(8, false);
    let arguments = Record::new().with(1, request);
    Call::new("drop_partitions_req", DROP_FAULTS, arguments)
}

pub fn create_function(function: Record) -> Call {
    let arguments = Record::new().with(1, function);
    Call::new("create_function", CREATE_FAULTS, arguments)
}

pub fn alter_function(name: &TableName, function: Record) -> Call {
    let arguments = named(name).with(3, function);
    Call::new("alter_function", ALTER_FAULTS, arguments)
}

pub fn drop_function(name: &TableName) -> Call {
    Call::new("drop_function", DROP_FAULTS, named(name))
}
