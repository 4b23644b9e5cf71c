//! The metastore's records of SQL functions. Their table is created with the first of them.

use rusqlite::Params;

use super::records::{Records, from_json, to_json};
use crate::base::error::Result;
use crate::catalog::{SqlFunction, TableName};

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS functions (
    database TEXT NOT NULL, name TEXT NOT NULL, definition TEXT NOT NULL, PRIMARY KEY (database, name))";

impl Records<'_> {
    fn functions_where(&self, condition: &str, values: impl Params) -> Result<Vec<SqlFunction>> {
        let sql = "SELECT 1 FROM sqlite_schema WHERE name = 'functions'";
        if !self.connection.prepare_cached(sql)?.exists([])? {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT definition FROM functions WHERE {condition} ORDER BY name");
        let mut query = self.connection.prepare_cached(&sql)?;
        query
            .query_and_then(values, |row| from_json(row.get(0)?))?
            .collect()
    }

    pub fn functions(&self, database: &str) -> Result<Vec<SqlFunction>> {
        self.functions_where("database = ?", [database])
    }

    pub fn function(&self, name: &TableName) -> Result<Option<SqlFunction>> {
        let values = [&name.namespace, &name.name];
        let mut found = self.functions_where("database = ? AND name = ?", values)?;
        Ok(found.pop())
    }

    pub fn save_function(&self, function: &SqlFunction) -> Result<()> {
        self.connection.execute(SCHEMA, [])?;
        let name = &function.name;
        let values = [&name.namespace, &name.name, &to_json(function)?];
        let sql = "INSERT OR REPLACE INTO functions VALUES (?, ?, ?)";
        self.connection.execute(sql, values)?;
        Ok(())
    }

    pub fn remove_function(&self, name: &TableName) -> Result<()> {
        let sql = "DELETE FROM functions WHERE database = ? AND name = ?";
        self.connection
            .execute(sql, [&name.namespace, &name.name])?;
        Ok(())
    }
}
