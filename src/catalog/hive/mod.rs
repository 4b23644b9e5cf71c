//! A Hive metastore, as the session's `spark_catalog`.
//!
//! `config` finds the server in the settings, and `thrift` speaks its protocol. `records` has the
//! calls that read, and `definition` turns what they give into tables. It finds columns with
//! `schema`, files with `storages`, and the rest in the parameters that `keys` names.
//! `functions` reads and writes SQL functions, and `changes` does all other writing.
//! `publishing` stores the figures of an ANALYZE, and `column_statistics` reads Hive's own.

mod changes;
mod column_statistics;
mod config;
mod definition;
mod functions;
pub(super) mod keys;
mod partitions;
mod publishing;
mod records;
pub(super) mod schema;
pub(super) mod storages;
mod thrift;
pub(super) mod views;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use itertools::Itertools;

use self::column_statistics::KeptFigures;
pub use self::config::read_hive_site;
use self::partitions::PartitionReader;
use self::thrift::fields::table_type;
use self::thrift::{Client, Record, Server};
use super::interface::TransactionWork;
use super::{
    Body, Catalog, Connections, DEFAULT_CATALOG, Database, PartitionRegistry, Publication,
    SqlFunction, Table, TableName, shared_table_id,
};
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::types::time::Zone;
use crate::statistics::figures::ColumnFigures;
use crate::statistics::parameters::{Measured, table_statistics};
use crate::tables::{DefineRequest, Sources};

pub struct HiveCatalog {
    client: Arc<Client>,
    /// The server's URIs, in an order that does not depend on how they were given.
    address: String,
    sources: Arc<Sources>,
    kept_figures: KeptFigures,
    /// What changes have left undone, until the statement takes it.
    notices: Mutex<Vec<String>>,
}

/// Adds the metastore that the settings name, if they name one.
pub fn connect(settings: &Settings, connections: &mut Connections) -> Result<()> {
    let Some(server) = config::server(settings)? else {
        return Ok(());
    };
    connections.add(server, |server, local| {
        Ok(HiveCatalog::new(server.clone(), local.sources.clone()))
    })
}

impl HiveCatalog {
    fn new(server: Server, sources: Arc<Sources>) -> Self {
        let addresses = server.addresses.iter().sorted().dedup();
        let mut uris = addresses.map(|address| format!("thrift://{address}"));
        Self {
            address: uris.join(","),
            client: Arc::new(Client::new(server)),
            sources,
            kept_figures: KeptFigures::default(),
            notices: Mutex::default(),
        }
    }

    fn notices(&self) -> MutexGuard<'_, Vec<String>> {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The record of a table or a view, as it is now.
    fn record(&self, name: &TableName) -> Result<Option<Record>> {
        self.client.table(&name.namespace, &name.name)
    }

    /// The table of a record. This sends no request, so a table with a log may lack its columns.
    fn read_table(&self, record: &Record) -> Table {
        self.identified(definition::read_table(record))
    }

    /// Gives a table its id and its statistics.
    fn identified(&self, mut table: Table) -> Table {
        let incarnation = table.definition.created_at.to_string();
        let id = shared_table_id(&self.address, &table.full_name, &incarnation);
        table.id = Some(id);
        if let Some(shared) = &table.shared {
            table.statistics = table_statistics(&shared.parameters, &table.definition.columns);
        }
        table
    }

    /// Takes the columns from the files where the metastore lacks them: for a table with a log, or
    /// for one that Spark made before 2.1. A failure is left for whoever reads the table.
    fn complete_columns(&self, table: &mut Table) {
        let lacks_columns = table.has_log() || table.definition.columns.is_empty();
        if !lacks_columns || table.require_readable().is_err() {
            return;
        }
        let Body::Files(storage) = &mut table.definition.body else {
            return;
        };
        let mut request = DefineRequest {
            columns: Vec::new(),
            storage: storage.clone(),
            version: None,
            zone: Zone::UTC,
        };
        request.storage.partition_columns = 0;
        if let Ok(found) = storage.table_format().define(request, &self.sources) {
            table.definition.columns = found.columns;
            storage.partition_columns = found.storage.partition_columns;
            storage.log = found.storage.log;
            storage.order = found.storage.order;
        }
    }
}

impl Catalog for HiveCatalog {
    fn name(&self) -> &str {
        DEFAULT_CATALOG
    }

    fn description(&self) -> String {
        format!("the metastore {}", self.address)
    }

    fn shared_address(&self) -> Option<&str> {
        Some(&self.address)
    }

    fn server_name(&self) -> Option<&str> {
        self.address.split(',').next()
    }

    fn partition_registry(&self, table: &Table) -> Result<Box<dyn PartitionRegistry>> {
        let reader = PartitionReader::new(self.client.clone(), table, &self.sources)?;
        Ok(Box::new(reader))
    }

    fn databases(&self) -> Result<BTreeMap<String, Database>> {
        let mut databases = BTreeMap::new();
        for name in self.database_names()? {
            databases.extend(self.database(&name)?.map(|database| (name, database)));
        }
        Ok(databases)
    }

    fn database_names(&self) -> Result<Vec<String>> {
        self.client.database_names()
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        let record = self.client.database(name)?;
        Ok(record.as_ref().map(definition::read_database))
    }

    fn table_names(&self, database: &str) -> Result<Vec<String>> {
        self.client.table_names(database)
    }

    fn view_names(&self, database: &str) -> Result<Vec<String>> {
        self.client.names_of_type(database, table_type::VIEW)
    }

    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        let names = self.client.table_names(database)?;
        let records = self.client.tables(database, &names)?;
        let tables = records.iter().map(|record| self.read_table(record));
        Ok(tables
            .sorted_by(|one, other| one.full_name.cmp(&other.full_name))
            .collect())
    }

    /// Those that costql cannot call, such as Java classes, are left out.
    fn functions(&self, database: &str) -> Result<Vec<SqlFunction>> {
        let mut found = Vec::new();
        for name in self.client.function_names(database)? {
            let name = TableName::new(DEFAULT_CATALOG, database, &name);
            let record = self.client.function(&name)?;
            found.extend(record.and_then(|record| functions::read_function(&name, &record).ok()));
        }
        Ok(found)
    }

    fn function(&self, name: &TableName) -> Result<Option<SqlFunction>> {
        let record = self.client.function(name)?;
        let function = record.map(|record| functions::read_function(name, &record));
        function.transpose()
    }

    fn check_change(&self) -> Result<()> {
        Ok(())
    }

    fn is_metastore(&self) -> bool {
        true
    }

    fn check_definition(&self, table: &Table) -> Result<()> {
        changes::limits::check_new(table)
    }

    fn transact(&self, _sources: &Sources, work: TransactionWork) -> Result<()> {
        changes::transact(self, work)
    }

    fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices())
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let Some(record) = self.record(name)? else {
            return Ok(None);
        };
        let mut table = definition::read_table(&record);
        self.complete_columns(&mut table);
        Ok(Some(self.identified(table)))
    }

    fn column_figures(&self, table: &Table) -> Result<Vec<(String, ColumnFigures)>> {
        self.hive_column_figures(table)
    }

    fn publish_statistics(&self, table: &Table, measured: &Measured) -> Result<Publication> {
        self.publish(table, measured)
    }
}
