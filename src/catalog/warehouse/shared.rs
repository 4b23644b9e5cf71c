//! What the warehouse keeps of the tables of shared catalogs: a record of statistics for each, with
//! its blobs. The SQLite table for these is created with the first record.

use std::sync::PoisonError;

use rusqlite::{OptionalExtension, Params, params};

use super::Warehouse;
use super::records::{Records, from_json, to_json};
use crate::base::error::Result;
use crate::catalog::TableName;
use crate::statistics::{Statistics, StatisticsStore};
use crate::tables::TableId;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS shared_tables (
        id INTEGER PRIMARY KEY, address TEXT NOT NULL, catalog TEXT NOT NULL, database TEXT NOT NULL,
        name TEXT NOT NULL, stamp INTEGER NOT NULL, statistics TEXT NOT NULL,
        UNIQUE (address, catalog, database, name))";

/// The local record of one table.
pub struct LocalRecord {
    pub id: TableId,
    pub name: TableName,
    pub statistics: Statistics,
}

impl Records<'_> {
    fn has_shared_tables(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM sqlite_master WHERE name = 'shared_tables'";
        Ok(self.connection.prepare_cached(sql)?.exists([])?)
    }

    fn shared_where(&self, condition: &str, values: impl Params) -> Result<Option<LocalRecord>> {
        if !self.has_shared_tables()? {
            return Ok(None);
        }
        let sql = format!(
            "SELECT id, catalog, database, name, stamp, statistics FROM shared_tables \
             WHERE {condition}"
        );
        let mut query = self.connection.prepare_cached(&sql)?;
        let found = query.query_row(values, |row| {
            let stored = row.get(5).ok().and_then(|text| from_json(text).ok());
            let statistics = stored.unwrap_or_else(|| Statistics {
                is_damaged: true,
                ..Statistics::default()
            });
            Ok(LocalRecord {
                id: TableId(row.get(0)?),
                name: TableName {
                    catalog: row.get(1)?,
                    namespace: row.get(2)?,
                    name: row.get(3)?,
                },
                statistics: Statistics {
                    stamp: row.get(4)?,
                    ..statistics
                },
            })
        });
        Ok(found.optional()?)
    }

    /// The record under a name, which may be that of an earlier table of that name.
    pub fn shared_named(&self, address: &str, name: &TableName) -> Result<Option<LocalRecord>> {
        let condition = "address = ? AND catalog = ? AND database = ? AND name = ?";
        let values = params![address, name.catalog, name.namespace, name.name];
        self.shared_where(condition, values)
    }

    pub fn shared_by_id(&self, id: TableId) -> Result<Option<LocalRecord>> {
        self.shared_where("id = ?", [id.0])
    }

    /// Stores a record, and erases that of any earlier table of its name.
    pub fn save_shared(&self, address: &str, record: &LocalRecord) -> Result<()> {
        let LocalRecord { id, name, .. } = record;
        self.connection.execute_batch(SCHEMA)?;
        let old = self.shared_named(address, name)?;
        if let Some(old) = old.as_ref().filter(|old| old.id != *id) {
            self.remove_shared(old.id)?;
        }

        // An id comes back after its record was erased, so a stamp must never do so.
        let mut stamp = record.statistics.stamp;
        let old_stamp = old.map_or(0, |old| old.statistics.stamp);
        if stamp != old_stamp || stamp == 0 {
            stamp = chrono::Utc::now().timestamp_micros().max(old_stamp + 1);
        }
        let statistics = to_json(&record.statistics)?;
        let sql = "INSERT OR REPLACE INTO shared_tables VALUES (?, ?, ?, ?, ?, ?, ?)";
        let values = params![
            id.0,
            address,
            name.catalog,
            name.namespace,
            name.name,
            stamp,
            statistics
        ];
        self.connection.execute(sql, values)?;
        Ok(())
    }

    /// Stores the record of a table that had the id `old` until it was renamed.
    pub fn move_shared(&self, old: TableId, address: &str, record: &LocalRecord) -> Result<()> {
        if record.id != old {
            self.remove_shared(record.id)?;
            let sql = "UPDATE blobs SET table_id = ? WHERE table_id = ?";
            self.connection.execute(sql, [record.id.0, old.0])?;
            let sql = "DELETE FROM shared_tables WHERE id = ?";
            self.connection.execute(sql, [old.0])?;
        }
        self.save_shared(address, record)
    }

    /// Erases a record with its blobs, if there is one.
    pub fn remove_shared(&self, id: TableId) -> Result<()> {
        let Some(record) = self.shared_by_id(id)? else {
            return self.erase(id, &Statistics::default());
        };
        let sql = "DELETE FROM shared_tables WHERE id = ?";
        self.connection.execute(sql, [id.0])?;
        self.erase(id, &record.statistics)
    }

    /// One blob, unless the table was analyzed again since its statistics had this `stamp`.
    pub fn shared_blob(&self, table: TableId, stamp: i64, name: &str) -> Result<Option<Vec<u8>>> {
        if !self.has_shared_tables()? {
            return Ok(None);
        }
        let sql = "SELECT data FROM blobs JOIN shared_tables ON id = table_id \
                   WHERE id = ? AND stamp = ? AND blobs.name = ?";
        let mut query = self.connection.prepare_cached(sql)?;
        let found = query.query_row(params![table.0, stamp, name], |row| row.get(0));
        Ok(found.optional()?)
    }
}

impl Warehouse {
    /// The record under a name. Looking for it does not create the warehouse.
    pub fn shared_record(&self, address: &str, name: &TableName) -> Result<Option<LocalRecord>> {
        self.metastore
            .read(|records| records.shared_named(address, name))
    }

    /// Has the next write erase the record with this stamp, since a query itself writes nothing.
    pub fn mark_obsolete(&self, id: TableId, stamp: i64) {
        let mut obsolete = self.obsolete.lock().unwrap_or_else(PoisonError::into_inner);
        obsolete.insert(id, stamp);
    }

    /// The marks stay, since the transaction may yet fail.
    pub(super) fn erase_obsolete(&self, records: &Records) -> Result<()> {
        let obsolete = self.obsolete.lock().unwrap_or_else(PoisonError::into_inner);
        for (id, stamp) in obsolete.iter() {
            let record = records.shared_by_id(*id)?;
            if record.is_some_and(|record| record.statistics.stamp == *stamp) {
                records.remove_shared(*id)?;
            }
        }
        Ok(())
    }
}
