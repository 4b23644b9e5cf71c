//! The calls that read the records of databases and tables. Hive 2.3 to 4 have them all.

use super::thrift::FaultKind::{InvalidOperation, Meta, NoSuchObject};
use super::thrift::{Client, Fault, Method, RESULT, Record, Value};
use crate::base::error::Result;

const GET_ALL_DATABASES: Method = Method::reading("get_all_databases", &[Meta]);
const GET_DATABASE: Method = Method::reading("get_database", &[NoSuchObject, Meta]);
const GET_ALL_TABLES: Method = Method::reading("get_all_tables", &[Meta]);
const GET_TABLES_BY_TYPE: Method = Method::reading("get_tables_by_type", &[Meta]);
const GET_TABLE: Method = Method::reading("get_table_req", &[Meta, NoSuchObject]);
const GET_TABLES: Method = Method::reading(
    "get_table_objects_by_name_req",
    &[Meta, InvalidOperation, NoSuchObject],
);

/// How many tables one call asks for. It is the default of Hive's own client.
const TABLES_PER_CALL: usize = 300;

/// Hive 3 hides its insert-only tables from a client that does not claim this capability. We claim
/// it to list them, and to refuse them by name.
const INSERT_ONLY_TABLES: i32 = 2;

impl Client {
    /// The names of the databases, in order.
    pub fn database_names(&self) -> Result<Vec<String>> {
        let reply = self.call(&GET_ALL_DATABASES, Record::new())?;
        Ok(sorted_names(&reply))
    }

    pub fn database(&self, name: &str) -> Result<Option<Record>> {
        if !may_exist(name) {
            return Ok(None);
        }
        let reply = self.call(&GET_DATABASE, Record::new().with(1, name));
        let reply = Fault::unless_missing(reply)?;
        Ok(reply.and_then(|mut reply| reply.take_record(RESULT)))
    }

    /// The names of a database's tables and views, in order.
    pub fn table_names(&self, database: &str) -> Result<Vec<String>> {
        if !may_exist(database) {
            return Ok(Vec::new());
        }
        let reply = self.call(&GET_ALL_TABLES, Record::new().with(1, database))?;
        Ok(sorted_names(&reply))
    }

    /// The names of a database's tables that have a type, such as `VIRTUAL_VIEW`, in order.
    pub fn names_of_type(&self, database: &str, table_type: &str) -> Result<Vec<String>> {
        if !may_exist(database) {
            return Ok(Vec::new());
        }
        let arguments = Record::new()
            .with(1, database)
            .with(2, "*")
            .with(3, table_type);
        Ok(sorted_names(&self.call(&GET_TABLES_BY_TYPE, arguments)?))
    }

    /// The record of a table or a view, as it is now.
    pub fn table(&self, database: &str, name: &str) -> Result<Option<Record>> {
        if !may_exist(database) {
            return Ok(None);
        }
        let reply = self.call(&GET_TABLE, table_request(database, name.into()));
        let reply = Fault::unless_missing(reply)?;
        Ok(reply.and_then(|mut reply| reply.take_record(RESULT)?.take_record(1)))
    }

    /// The records of those of the named tables that exist, in no order.
    pub fn tables(&self, database: &str, names: &[String]) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for batch in names.chunks(TABLES_PER_CALL) {
            let reply = self.call(&GET_TABLES, table_request(database, Value::texts(batch)));
            let reply = Fault::unless_missing(reply)?;
            if let Some(mut result) = reply.and_then(|mut reply| reply.take_record(RESULT)) {
                records.extend(result.take_records(1));
            }
        }
        Ok(records)
    }
}

/// Whether a database can have this name. Hive 3 would take `@catalog#name` for a database of
/// another catalog, and `!` for none.
fn may_exist(database: &str) -> bool {
    !database.is_empty() && !database.starts_with(['@', '!'])
}

fn table_request(database: &str, names: Value) -> Record {
    let capabilities = Record::new().with(1, Value::numbers([INSERT_ONLY_TABLES]));
    let request = Record::new()
        .with(1, database)
        .with(2, names)
        .with(3, capabilities);
    Record::new().with(1, request)
}

fn sorted_names(reply: &Record) -> Vec<String> {
    let mut names: Vec<_> = reply.texts(RESULT).map(str::to_lowercase).collect();
    names.sort();
    names
}
