//! The full names of databases and tables. All their parts are in lower case.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::error::{Result, bail};
use crate::base::types::quote_name;

/// The catalog in which a session starts: the local warehouse, or what has taken its place.
pub const DEFAULT_CATALOG: &str = "spark_catalog";
/// The catalog of a session's temporary tables.
pub const TEMPORARY_CATALOG: &str = "temporary";
pub const DEFAULT_DATABASE: &str = "default";
/// The database of the default catalog that shows its metastore as tables.
pub const SYSTEM_DATABASE: &str = "sys";
/// The database that global temporary views are named by.
pub const GLOBAL_DATABASE: &str = "global_temp";
const MAX_NAME_BYTES: usize = 128;

/// It displays without its catalog if that is the default one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "StoredDatabaseName", into = "StoredDatabaseName")]
pub struct DatabaseName {
    pub catalog: String,
    pub name: String,
}

/// A database of the default catalog is stored as its bare name.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredDatabaseName {
    Bare(String),
    Full { catalog: String, name: String },
}

/// It displays without its catalog if that is the default one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub catalog: String,
    /// The database. It is empty for a temporary view that is not global.
    pub namespace: String,
    pub name: String,
}

impl DatabaseName {
    pub fn new(catalog: &str, name: &str) -> DatabaseName {
        DatabaseName {
            catalog: catalog.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn in_default_catalog(name: &str) -> DatabaseName {
        DatabaseName::new(DEFAULT_CATALOG, name)
    }

    pub fn is_global(&self) -> bool {
        self.catalog == DEFAULT_CATALOG && self.name == GLOBAL_DATABASE
    }

    pub fn is_system(&self) -> bool {
        self.catalog == DEFAULT_CATALOG && self.name == SYSTEM_DATABASE
    }
}

impl Default for DatabaseName {
    fn default() -> DatabaseName {
        DatabaseName::in_default_catalog(DEFAULT_DATABASE)
    }
}

impl From<StoredDatabaseName> for DatabaseName {
    fn from(stored: StoredDatabaseName) -> DatabaseName {
        match stored {
            StoredDatabaseName::Bare(name) => DatabaseName::in_default_catalog(&name),
            StoredDatabaseName::Full { catalog, name } => DatabaseName { catalog, name },
        }
    }
}

impl From<DatabaseName> for StoredDatabaseName {
    fn from(DatabaseName { catalog, name }: DatabaseName) -> StoredDatabaseName {
        if catalog == DEFAULT_CATALOG {
            StoredDatabaseName::Bare(name)
        } else {
            StoredDatabaseName::Full { catalog, name }
        }
    }
}

impl TableName {
    pub fn new(catalog: &str, namespace: &str, name: &str) -> TableName {
        TableName {
            catalog: catalog.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn temporary(name: &str) -> TableName {
        TableName::new(DEFAULT_CATALOG, "", name)
    }

    pub fn database(&self) -> DatabaseName {
        DatabaseName::new(&self.catalog, &self.namespace)
    }

    /// The name as a statement must write it while the `current` database is in use.
    pub fn to_sql(&self, current: &DatabaseName) -> String {
        let local = format!("{}.{}", quote_name(&self.namespace), quote_name(&self.name));
        if self.catalog == DEFAULT_CATALOG && current.catalog == DEFAULT_CATALOG {
            local
        } else {
            format!("{}.{local}", quote_name(&self.catalog))
        }
    }

    /// The name with all its parts, which no setting and no USE can make another table's.
    pub fn to_full_sql(&self) -> String {
        let parts = [&self.catalog, &self.namespace, &self.name];
        parts.map(|part| quote_name(part)).join(".")
    }
}

impl fmt::Display for DatabaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.catalog != DEFAULT_CATALOG {
            write!(f, "{}.", self.catalog)?;
        }
        f.write_str(&self.name)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.catalog != DEFAULT_CATALOG {
            write!(f, "{}.", self.catalog)?;
        }
        if !self.namespace.is_empty() {
            write!(f, "{}.", self.namespace)?;
        }
        f.write_str(&self.name)
    }
}

/// Refuses a new name that could not be a folder's.
pub fn check_name(name: &str) -> Result<()> {
    let is_allowed = |letter: char| letter.is_alphanumeric() || letter == '_';
    if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.chars().all(is_allowed) {
        bail!(
            "INVALID_SCHEMA_OR_RELATION_NAME",
            "`{name}` cannot name a table or a database. Use letters, digits and _, in at most \
             {MAX_NAME_BYTES} bytes."
        );
    }
    Ok(())
}
