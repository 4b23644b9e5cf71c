//! The metastore's rows, as one transaction sees them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::claims::{companion_claims, read_claims};
use super::metastore::Metastore;
use super::migration::{FORMAT_1, upgrade_table};
use crate::base::error::{Error, ErrorClass, Result, error};
use crate::catalog::shared::is_shared_id;
use crate::catalog::table::dropped_meanwhile;
use crate::catalog::{Database, Lifetime, Table, TableName};
use crate::statistics::{Statistics, StatisticsStore};
use crate::storage::Location;
use crate::tables::TableId;
use crate::tables::commit::garbage::Garbage;
use crate::tables::commit::journal::{Journal, Move, relative_to_warehouse};
use crate::tables::commit::ownership::Claim;

pub struct Records<'a> {
    pub connection: &'a Connection,
    /// The warehouse's folder.
    pub root: &'a Path,
    catalog: &'static str,
    companion: Option<&'a Metastore>,
    /// The version of the warehouse's format.
    pub version: i64,
    /// Whether the transaction has moved files.
    pub has_moved: Cell<bool>,
    /// Whether it has deleted values of a table's rows, of which no trace may stay.
    pub has_erased: Cell<bool>,
    /// The tables whose blobs it has erased. Their history must go too.
    pub forgotten: RefCell<Vec<TableId>>,
    /// The locations of all tables, once they have been resolved. Saving a table forgets them.
    claims: RefCell<Option<Vec<Claim>>>,
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| {
        error!(
            ErrorClass::MetastoreError,
            "The metastore cannot record this: {cause}."
        )
    })
}

pub fn from_json<T: DeserializeOwned>(text: String) -> Result<T> {
    serde_json::from_str(&text).map_err(|cause| {
        error!(
            ErrorClass::MetastoreError,
            "The metastore has a damaged record: {cause}."
        )
    })
}

/// The statistics in a row of `tables`. Damaged ones are empty, since a table can do without.
fn statistics_in(row: &Row) -> Result<Statistics> {
    let stamp = row.get(6)?;
    if let Ok(text) = row.get(5)
        && let Ok(statistics) = from_json(text)
    {
        return Ok(statistics);
    }
    Ok(Statistics {
        is_damaged: true,
        stamp,
        ..Statistics::default()
    })
}

impl<'a> Records<'a> {
    pub fn new(connection: &'a Connection, metastore: &'a Metastore, version: i64) -> Self {
        Self {
            connection,
            root: &metastore.root,
            catalog: metastore.catalog,
            companion: metastore.companion.get().map(Box::as_ref),
            version,
            has_moved: Cell::new(false),
            has_erased: Cell::new(false),
            forgotten: RefCell::default(),
            claims: RefCell::default(),
        }
    }
}

/// Databases. The default one has no record until it is altered.
impl Records<'_> {
    pub fn databases(&self) -> Result<BTreeMap<String, Database>> {
        let sql = "SELECT name, definition FROM databases";
        let mut query = self.connection.prepare_cached(sql)?;
        query
            .query_and_then([], |row| Ok((row.get(0)?, from_json(row.get(1)?)?)))?
            .collect()
    }

    pub fn save_database(&self, name: &str, database: &Database) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO databases VALUES (?, ?)";
        self.connection.execute(sql, [name, &to_json(database)?])?;
        Ok(())
    }

    pub fn remove_database(&self, name: &str) -> Result<()> {
        let sql = "DELETE FROM databases WHERE name = ?";
        self.connection.execute(sql, [name])?;
        Ok(())
    }
}

/// Tables and views.
impl Records<'_> {
    fn tables_where(&self, condition: &str, values: impl Params) -> Result<Vec<Table>> {
        let sql = format!(
            "SELECT id, database, name, definition, contents, statistics, stamp FROM tables \
             WHERE {condition} ORDER BY database, name"
        );
        let mut query = self.connection.prepare_cached(&sql)?;
        query
            .query_and_then(values, |row| self.table_in(row))?
            .collect()
    }

    fn table_in(&self, row: &Row) -> Result<Table> {
        let mut table = Table {
            id: Some(TableId(row.get(0)?)),
            full_name: TableName {
                catalog: self.catalog.to_owned(),
                namespace: row.get(1)?,
                name: row.get(2)?,
            },
            lifetime: Lifetime::Permanent,
            definition: from_json(row.get(3)?)?,
            contents: from_json(row.get(4)?)?,
            shared: None,
            statistics: statistics_in(row)?,
        };
        if self.version == FORMAT_1 {
            upgrade_table(&mut table);
        }
        Ok(table)
    }

    pub fn all_tables(&self) -> Result<Vec<Table>> {
        self.tables_where("true", [])
    }

    pub fn tables(&self, database: &str) -> Result<Vec<Table>> {
        self.tables_where("database = ?", [database])
    }

    pub fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let values = [&name.namespace, &name.name];
        Ok(self
            .tables_where("database = ? AND name = ?", values)?
            .pop())
    }

    pub fn table_by_id(&self, id: TableId) -> Result<Option<Table>> {
        Ok(self.tables_where("id = ?", [id.0])?.pop())
    }

    /// A table as it is now.
    pub fn current(&self, table: &Table) -> Result<Table> {
        let current = self.table_by_id(table.require_id()?)?;
        current.ok_or_else(|| dropped_meanwhile(&table.full_name))
    }

    /// Whether a managed table has this folder.
    pub fn is_taken(&self, folder: &Location) -> Result<bool> {
        let sql = "SELECT 1 FROM tables WHERE definition ->> '$.body.files.location' = ?";
        let mut query = self.connection.prepare_cached(sql)?;
        Ok(query.exists([folder.to_string()])?)
    }

    /// Replaces a table's record. SQLite numbers one that has no id.
    pub fn save(&self, table: &Table) -> Result<()> {
        let id = table.id.map(|id| id.0);
        let definition = to_json(&table.definition)?;
        let contents = to_json(&table.contents)?;
        let statistics = to_json(&table.statistics)?;
        let values = params![
            id,
            table.database(),
            table.name(),
            table.statistics.stamp,
            definition,
            contents,
            statistics
        ];
        let connection = self.connection;
        connection.execute("DELETE FROM tables WHERE id = ?", [id])?;
        connection.execute("INSERT INTO tables VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
        self.claims.take();
        Ok(())
    }

    /// Saves a table but for its statistics, which stay as they are stored, even if damaged.
    pub fn save_definition(&self, table: &Table) -> Result<()> {
        let definition = to_json(&table.definition)?;
        let contents = to_json(&table.contents)?;
        let sql = "UPDATE tables SET definition = ?, contents = ? WHERE id = ?";
        let values = params![definition, contents, table.require_id()?.0];
        self.connection.execute(sql, values)?;
        self.claims.take();
        Ok(())
    }

    pub fn remove(&self, table: &Table) -> Result<()> {
        let id = table.require_id()?;
        self.connection
            .execute("DELETE FROM tables WHERE id = ?", [id.0])?;
        if let Some(claims) = &mut *self.claims.borrow_mut() {
            claims.retain(|claim| claim.table != Some(id));
        }
        self.erase(id, &table.statistics)
    }

    /// The wanted ones among the locations of all tables and partitions, including those of
    /// the companion.
    pub fn claims(&self, is_wanted: impl Fn(&Claim) -> bool) -> Result<Vec<Claim>> {
        let mut known = self.claims.borrow_mut();
        if known.is_none() {
            let mut claims = read_claims(self.connection, self.root)?;
            if let Some(companion) = self.companion {
                claims.extend(companion_claims(companion)?);
            }
            *known = Some(claims);
        }
        let all = known.iter().flatten();
        Ok(all.filter(|claim| is_wanted(claim)).cloned().collect())
    }

    /// One blob, unless the table was analyzed again since its statistics had this `stamp`.
    pub fn blob(&self, table: TableId, stamp: i64, name: &str) -> Result<Option<Vec<u8>>> {
        if is_shared_id(table) {
            return self.shared_blob(table, stamp, name);
        }
        let sql = "SELECT data FROM blobs JOIN tables ON id = table_id \
                   WHERE id = ? AND stamp = ? AND blobs.name = ?";
        let mut query = self.connection.prepare_cached(sql)?;
        let found = query.query_row(params![table.0, stamp, name], |row| row.get(0));
        Ok(found.optional()?)
    }
}

impl StatisticsStore for Records<'_> {
    fn blobs(&self, table: TableId) -> Result<HashMap<String, Vec<u8>>> {
        let sql = "SELECT name, data FROM blobs WHERE table_id = ?";
        let mut query = self.connection.prepare_cached(sql)?;
        // What is no blob is read as an empty one, which its reader reports as damaged.
        let blob_in = |row: &Row| Ok((row.get(0)?, row.get(1).unwrap_or_default()));
        query.query_and_then([table.0], blob_in)?.collect()
    }

    fn set_blob(&self, table: TableId, name: &str, data: Option<&[u8]>) -> Result<()> {
        if let Some(data) = data {
            let sql = "INSERT OR REPLACE INTO blobs VALUES (?, ?, ?)";
            self.connection.execute(sql, params![table.0, name, data])?;
        } else {
            let sql = "DELETE FROM blobs WHERE table_id = ? AND name = ?";
            self.connection.execute(sql, params![table.0, name])?;
        }
        Ok(())
    }

    fn erase(&self, table: TableId, record: &Statistics) -> Result<()> {
        let sql = "DELETE FROM blobs WHERE table_id = ?";
        let removed = self.connection.execute(sql, [table.0])?;
        self.forgotten.borrow_mut().push(table);
        if removed > 0 || !record.columns.is_empty() {
            self.has_erased.set(true);
        }
        Ok(())
    }
}

/// Commits, their journals and their garbage.
impl Records<'_> {
    /// How many transactions have moved files.
    pub fn commit_count(&self) -> Result<i64> {
        if self.version == FORMAT_1 {
            return Ok(0);
        }
        let mut query = self
            .connection
            .prepare_cached("SELECT count FROM commits")?;
        Ok(query.query_row([], |row| row.get(0))?)
    }

    /// The journal of the last commit that moved files.
    pub fn last_journal(&self) -> Result<Journal<'_>> {
        Ok(Journal::new(self.root, self.commit_count()?))
    }

    /// The journal of the next commit. If it exists when a transaction starts, its writer failed
    /// between its first move and its commit.
    pub fn next_journal(&self) -> Result<Journal<'_>> {
        Ok(Journal::new(self.root, self.commit_count()? + 1))
    }

    /// Makes moves durably, as part of this transaction.
    pub fn carry_out(&self, moves: &[Move]) -> Result<()> {
        if moves.is_empty() {
            return Ok(());
        }
        self.has_moved.set(true);
        self.next_journal()?.carry_out(moves)
    }

    /// All garbage. What a folder holds comes before the folder.
    pub fn garbage(&self) -> Result<Vec<Garbage>> {
        let sql = "SELECT path, kept_folder FROM garbage ORDER BY path DESC";
        let mut query = self.connection.prepare_cached(sql)?;
        let garbage_in = |row: &Row| {
            Ok(Garbage {
                path: self.root.join(row.get::<_, String>(0)?),
                kept_folder: self.root.join(row.get::<_, String>(1)?),
            })
        };
        query.query_and_then([], garbage_in)?.collect()
    }

    /// Lists garbage. Both paths are absolute, or start in the warehouse.
    pub fn discard(&self, path: &Path, kept_folder: &Path) -> Result<()> {
        let stored = relative_to_warehouse(path, self.root)
            .to_str()
            .ok_or_else(|| Error::writing(path, "its name is not UTF-8"))?;
        let kept_folder = relative_to_warehouse(kept_folder, self.root).to_string_lossy();
        let sql = "INSERT OR REPLACE INTO garbage VALUES (?, ?)";
        let mut statement = self.connection.prepare_cached(sql)?;
        statement.execute([stored, &kept_folder])?;
        Ok(())
    }

    /// Takes deleted garbage off the list, however its path is stored.
    pub fn forget_garbage(&self, path: &Path) -> Result<()> {
        let relative = relative_to_warehouse(path, self.root);
        let sql = "DELETE FROM garbage WHERE path IN (?, ?)";
        let mut statement = self.connection.prepare_cached(sql)?;
        statement.execute([path.to_string_lossy(), relative.to_string_lossy()])?;
        Ok(())
    }
}
