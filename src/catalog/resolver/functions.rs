//! Finds the SQL function that a name stands for.

use super::Resolver;
use crate::base::error::Result;
use crate::base::schema::Name;
use crate::catalog::{DatabaseName, SqlFunction, session_name};

impl Resolver {
    pub fn temporary_function(&self, name: &Name) -> Option<&SqlFunction> {
        self.temporary_functions.get(&session_name(&name.0)?)
    }

    /// The permanent function that a typed name stands for, in the `current` database.
    pub fn permanent_function(
        &self,
        name: &Name,
        current: &DatabaseName,
    ) -> Result<Option<SqlFunction>> {
        let name = self.table_name(name, current)?;
        self.catalog(&name.catalog)?.function(&name)
    }

    /// The functions of a database, and then the temporary ones.
    pub fn functions_with(&self, database: &DatabaseName) -> Result<Vec<SqlFunction>> {
        let mut functions = self.catalog(&database.catalog)?.functions(&database.name)?;
        functions.extend(self.temporary_functions.values().cloned());
        Ok(functions)
    }
}
