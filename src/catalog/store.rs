//! The metastore: one SQLite file in the warehouse, created at the first write.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::crash;
use super::table::{Database, Table};
use crate::error::{Error, Result, bail, error};
use crate::statistics::Statistics;

const FORMAT_VERSION: i64 = 1;
const FILE_NAME: &str = "metastore.sqlite";
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

const SCHEMA: &str = "
    CREATE TABLE databases (name TEXT PRIMARY KEY, definition TEXT NOT NULL);
    CREATE TABLE tables (
        id INTEGER PRIMARY KEY AUTOINCREMENT, database TEXT NOT NULL, name TEXT NOT NULL, stamp INTEGER NOT NULL,
        definition TEXT NOT NULL, contents TEXT NOT NULL, statistics TEXT NOT NULL, UNIQUE (database, name));
    CREATE TABLE blobs (table_id INTEGER NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (table_id, name));
    CREATE TABLE garbage (path TEXT PRIMARY KEY, kept_folder TEXT NOT NULL);";

pub struct Store {
    pub root: PathBuf,
    connection: Mutex<Option<Connection>>,
}

/// The metastore, as one statement of SQL or one transaction sees it.
pub struct Records<'a>(pub(super) &'a Connection);

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        error!("METASTORE_ERROR", "The metastore failed: {cause}.")
    }
}

fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|cause| error!("METASTORE_ERROR", "The metastore cannot record this: {cause}."))
}

fn from_json<T: DeserializeOwned>(text: String) -> Result<T> {
    serde_json::from_str(&text)
        .map_err(|cause| error!("METASTORE_ERROR", "The metastore has a damaged record: {cause}."))
}

fn version_of(connection: &Connection) -> Result<i64> {
    match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
        version @ ..=FORMAT_VERSION => Ok(version),
        version => bail!(
            "UNSUPPORTED_WAREHOUSE_VERSION",
            "The warehouse has format version {version}, and this costql reads up to {FORMAT_VERSION}. Upgrade costql."
        ),
    }
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self { root, connection: Mutex::default() }
    }

    fn connect(&self, create: bool) -> Result<Option<Connection>> {
        let path = self.root.join(FILE_NAME);
        if create {
            std::fs::create_dir_all(&self.root).map_err(|cause| Error::writing(&self.root, cause))?;
        } else if !path.try_exists().map_err(|cause| Error::reading(&self.root, cause))? {
            return Ok(None);
        }
        let mut connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        if version_of(&connection)? == 0 {
            if !create {
                return Ok(None);
            }
            connection.pragma_update(None, "auto_vacuum", "FULL")?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // Another process may have got there first.
            if version_of(&transaction)? == 0 {
                transaction.execute_batch(SCHEMA)?;
                transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
            }
            transaction.commit()?;
        }
        Ok(Some(connection))
    }

    fn with_connection<T>(&self, create: bool, work: impl FnOnce(Option<&mut Connection>) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let attempt = || {
            if connection.is_none() {
                *connection = self.connect(create)?;
            }
            work(connection.as_mut())
        };
        attempt().map_err(|error| match error.class() {
            "METASTORE_ERROR" | "UNSUPPORTED_WAREHOUSE_VERSION" => {
                error.with_note(format_args!("It is {}.", self.root.join(FILE_NAME).display()))
            }
            _ => error,
        })
    }

    /// Gives the default where there is no metastore yet.
    pub fn read<T: Default>(&self, work: impl FnOnce(Records) -> Result<T>) -> Result<T> {
        self.with_connection(false, |connection| {
            connection.map_or(Ok(T::default()), |connection| work(Records(connection)))
        })
    }

    /// Runs `work` as one transaction, with every other writer waiting.
    pub fn write<T>(&self, work: impl FnOnce(&Records) -> Result<T>) -> Result<T> {
        self.with_connection(true, |connection| {
            let connection = connection.ok_or_else(|| Error::internal("The metastore was not created"))?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            version_of(&transaction)?;
            crash::step();
            let outcome = work(&Records(&transaction))?;
            crash::step();
            transaction.commit()?;
            crash::step();
            Ok(outcome)
        })
    }
}

impl Records<'_> {
    pub fn databases(&self) -> Result<Vec<(String, Database)>> {
        let mut query = self.0.prepare_cached("SELECT name, definition FROM databases")?;
        query.query_and_then([], |row| Ok((row.get(0)?, from_json(row.get(1)?)?)))?.collect()
    }

    pub fn add_database(&self, name: &str, database: &Database) -> Result<()> {
        self.0.execute("INSERT INTO databases VALUES (?, ?)", [name, &to_json(database)?])?;
        Ok(())
    }

    pub fn remove_database(&self, name: &str) -> Result<()> {
        self.0.execute("DELETE FROM databases WHERE name = ?", [name])?;
        Ok(())
    }

    fn tables_where(&self, condition: &str, values: impl Params) -> Result<Vec<Table>> {
        let text = format!(
            "SELECT id, database, name, definition, contents, statistics, stamp FROM tables WHERE {condition} ORDER BY database, name"
        );
        let table = |row: &rusqlite::Row| {
            let (definition, contents) = (from_json(row.get(3)?)?, from_json(row.get(4)?)?);
            let damaged = Statistics { is_damaged: true, stamp: row.get(6)?, ..Statistics::default() };
            let statistics = row.get(5).ok().and_then(|text| from_json(text).ok()).unwrap_or(damaged);
            Ok(Table { id: row.get(0)?, database: row.get(1)?, name: row.get(2)?, definition, contents, statistics })
        };
        self.0.prepare_cached(&text)?.query_and_then(values, table)?.collect()
    }

    /// The tables and views of one database, or of all.
    pub fn tables(&self, database: Option<&str>) -> Result<Vec<Table>> {
        self.tables_where("?1 IS NULL OR database = ?1", [database])
    }

    pub fn table(&self, database: &str, name: &str) -> Result<Option<Table>> {
        Ok(self.tables_where("database = ? AND name = ?", [database, name])?.pop())
    }

    /// A table as it is now.
    pub fn current(&self, table: &Table) -> Result<Table> {
        let gone = || {
            error!(
                "TABLE_OR_VIEW_NOT_FOUND",
                "{} was dropped or replaced while the statement ran.",
                table.qualified_name()
            )
        };
        self.tables_where("id = ?", [table.id])?.pop().ok_or_else(gone)
    }

    pub fn save(&self, table: &Table) -> Result<()> {
        let (definition, contents, statistics) =
            (to_json(&table.definition)?, to_json(&table.contents)?, to_json(&table.statistics)?);
        let values =
            params![table.id, table.database, table.name, table.statistics.stamp, definition, contents, statistics];
        self.0.execute("DELETE FROM tables WHERE id = ?", [table.id])?;
        self.0.execute("INSERT INTO tables VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?)", values)?;
        Ok(())
    }

    pub(super) fn remove(&self, table: &Table) -> Result<()> {
        self.0.execute("DELETE FROM tables WHERE id = ?", [table.id])?;
        self.remove_blobs(table)
    }

    pub fn remove_blobs(&self, table: &Table) -> Result<()> {
        self.0.execute("DELETE FROM blobs WHERE table_id = ?", [table.id])?;
        Ok(())
    }

    pub(super) fn blobs(&self, table: &Table) -> Result<HashMap<String, Vec<u8>>> {
        let mut query = self.0.prepare_cached("SELECT name, data FROM blobs WHERE table_id = ?")?;
        query.query_and_then([table.id], |row| Ok((row.get(0)?, row.get(1).unwrap_or_default())))?.collect()
    }

    /// Whether a managed table has this folder.
    pub(super) fn is_taken(&self, folder: &Path) -> Result<bool> {
        Ok(self
            .0
            .prepare_cached("SELECT 1 FROM tables WHERE definition ->> '$.body.files.location' = ?")?
            .exists([folder.to_string_lossy()])?)
    }

    /// Nothing, if the table was analyzed again since its statistics had this stamp.
    pub fn blob(&self, table: i64, stamp: i64, name: &str) -> Result<Option<Vec<u8>>> {
        let mut query = self.0.prepare_cached(
            "SELECT data FROM blobs JOIN tables ON id = table_id WHERE id = ? AND stamp = ? AND blobs.name = ?",
        )?;
        Ok(query.query_row(params![table, stamp, name], |row| row.get(0)).optional()?)
    }

    pub fn set_blob(&self, table: &Table, name: &str, data: Option<&[u8]>) -> Result<()> {
        match data {
            Some(data) => {
                self.0.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?)", params![table.id, name, data])?
            }
            None => self.0.execute("DELETE FROM blobs WHERE table_id = ? AND name = ?", params![table.id, name])?,
        };
        Ok(())
    }
}
