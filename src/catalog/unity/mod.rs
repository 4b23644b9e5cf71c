//! Unity Catalog, open-source or on Databricks, which is only read.
//!
//! The server decides who may read a table, for each statement anew. Only after `admission` has
//! asked it does the table get its id, and all that costql holds of the table, such as its samples
//! and its log, is reached by that id alone.
//!
//! `config` says which servers there are, `client` sends a request, and `api` has the calls.

mod admission;
mod api;
mod client;
mod config;
mod credentials;
mod definition;
mod locations;
mod privileges;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::de::IgnoredAny;

use super::interface::list_without_lock;
use super::{Catalog, CatalogServer, Connections, Database, Grants, Table, TableName};
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::settings::Settings;
use crate::storage::Location;
use crate::tables::{FileList, Sources};
use api::{Listed, RemoteName, SchemaInfo, TableInfo, properties};
use client::Client;
use config::Server;
use credentials::TableAccess;
use locations::TableLocations;

/// Adds the catalogs of the connector's settings, and the workspace of Databricks' variables.
pub fn connect(settings: &Settings, connections: &mut Connections) -> Result<()> {
    for named in config::named_catalogs(settings) {
        connections.add(named, |named, _| {
            let client = Client::new(named.server.clone());
            let remote_name = RemoteName::METASTORE.child(&named.remote_name);
            Ok(UnityCatalog::new(&named.name, remote_name, client))
        })?;
    }
    if let Some(server) = Server::of_environment() {
        connections.add_server(server, |server, _| {
            Ok(Workspace(Client::new(server.clone())))
        })?;
    }
    Ok(())
}

/// A server, all of whose catalogs the session has.
struct Workspace(Arc<Client>);

impl CatalogServer for Workspace {
    fn catalog_names(&self) -> Result<Vec<String>> {
        Ok(names_in_order(self.0.children(&RemoteName::METASTORE)?))
    }

    fn catalog(&self, name: &str) -> Result<Option<Arc<dyn Catalog>>> {
        let client = &self.0;
        let remote_name = RemoteName::METASTORE.child(name);
        let found = client.call_on(&remote_name, |name| client.object::<IgnoredAny>(name))?;
        Ok(found.map(|(remote_name, _)| {
            Arc::new(UnityCatalog::new(name, remote_name, client.clone())) as Arc<dyn Catalog>
        }))
    }
}

fn names_in_order(listed: Vec<Listed>) -> Vec<String> {
    let names = listed.iter().map(|object| object.name.to_lowercase());
    names.sorted().dedup().collect()
}

/// One catalog as one token sees it. Another token gets another of these, and none of its caches.
struct UnityCatalog {
    name: String,
    remote_name: RemoteName,
    client: Arc<Client>,
    access: TableAccess,
    locations: TableLocations,
}

impl UnityCatalog {
    fn new(name: &str, remote_name: RemoteName, client: Arc<Client>) -> UnityCatalog {
        UnityCatalog {
            name: name.to_owned(),
            remote_name,
            client,
            access: TableAccess::new(),
            locations: TableLocations::default(),
        }
    }

    fn remote_table_name(&self, name: &TableName) -> RemoteName {
        self.remote_name.child(&name.namespace).child(&name.name)
    }

    fn listed_tables(&self, database: &str) -> Result<Vec<Listed>> {
        let schema = self.remote_name.child(database);
        let client = &self.client;
        let found = client.call_on(&schema, |schema| client.children(schema))?;
        let tables: Vec<Listed> = found.map(|(_, tables)| tables).unwrap_or_default();
        for table in &tables {
            let name = TableName::new(&self.name, database, &table.name.to_lowercase());
            self.locations
                .record(name, table.storage_location.as_deref());
        }
        Ok(tables)
    }

    fn table_info(&self, name: &TableName) -> Result<Option<(RemoteName, TableInfo)>> {
        let client = &self.client;
        client.call_on(&self.remote_table_name(name), |name| client.object(name))
    }
}

fn read_schema(schema: SchemaInfo) -> Database {
    Database {
        properties: properties(&schema.properties),
        comment: schema.comment,
        owner: schema.owner.unwrap_or_default(),
        location: None,
    }
}

impl Catalog for UnityCatalog {
    fn name(&self) -> &str {
        &self.name
    }

    fn description(&self) -> String {
        match self.client.address() {
            "" => format!("the catalog {}", self.name),
            address => format!("the Unity Catalog {} at {address}", self.remote_name),
        }
    }

    fn shared_address(&self) -> Option<&str> {
        Some(self.client.address())
    }

    fn databases(&self) -> Result<BTreeMap<String, Database>> {
        let client = &self.client;
        let found = client.call_on(&self.remote_name, |name| client.children(name))?;
        let Some((_, schemas)) = found else {
            return Err(client.error(format_args!("has no catalog {}", self.remote_name)));
        };
        let named = |schema: SchemaInfo| (schema.name.to_lowercase(), read_schema(schema));
        Ok(schemas.into_iter().map(named).collect())
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        let client = &self.client;
        let found = client.call_on(&self.remote_name.child(name), |name| client.object(name))?;
        Ok(found.map(|(_, schema)| read_schema(schema)))
    }

    fn table_names(&self, database: &str) -> Result<Vec<String>> {
        Ok(names_in_order(self.listed_tables(database)?))
    }

    fn view_names(&self, database: &str) -> Result<Vec<String>> {
        let mut listed = self.listed_tables(database)?;
        listed.retain(|table| table.table_type.as_deref() == Some(definition::VIEW));
        Ok(names_in_order(listed))
    }

    /// A table that is refused is among them with nothing but its name and the reason.
    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for name in self.table_names(database)? {
            let name = TableName::new(&self.name, database, &name);
            match self.table(&name) {
                Ok(found) => tables.extend(found),
                Err(error) if error.is(ErrorClass::UnityCatalogUnavailable) => return Err(error),
                Err(refusal) => tables.push(definition::refused_table(name, refusal)),
            }
        }
        Ok(tables)
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let Some((remote_name, info)) = self.table_info(name)? else {
            return Ok(None);
        };
        self.locations
            .record(name.clone(), info.storage_location.as_deref());
        if info.browse_only == Some(true) {
            return Err(self.client.lacking(&remote_name));
        }
        let mut table = definition::read_table(name, &self.remote_name, &info)?;
        if table.is_view() {
            self.admit_view(&remote_name, &info)?;
        } else {
            self.admit_table(&mut table, &remote_name, &info)?;
        }
        Ok(Some(table))
    }

    fn outline(&self, name: &TableName, denial: Error) -> Result<Table> {
        let client = &self.client;
        match client.call_on(&self.remote_table_name(name), |name| client.browse(name)) {
            Ok(Some((_, info))) => definition::outline(name, &info, denial),
            _ => Err(denial),
        }
    }

    fn list_files(
        &self,
        table: &mut Table,
        version: Option<u64>,
        sources: &Sources,
    ) -> Result<FileList> {
        table.require_readable()?;
        let own_sources = self.access.sources(table.require_id()?, sources)?;
        list_without_lock(self, table, version, &own_sources)
    }

    fn grants(&self) -> Option<&dyn Grants> {
        Some(self)
    }

    fn check_overwrite(&self, location: &Location) -> Result<()> {
        self.locations.refuse_overlap(location)
    }

    fn check_directory(&self, folder: &Location) -> Result<()> {
        self.list_locations()?;
        self.check_overwrite(folder)
    }
}
