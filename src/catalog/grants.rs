//! Privileges, for the catalogs whose servers keep them.

use std::fmt;

use super::{DatabaseName, TableName};
use crate::base::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum SecurableKind {
    Catalog,
    Schema,
    /// A table or a view.
    Table,
}

/// What a privilege is held on.
pub enum Securable {
    Catalog(String),
    Schema(DatabaseName),
    Table(TableName),
}

/// A privilege that a principal holds.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub principal: String,
    /// It is in capitals with spaces, as in `USE SCHEMA`.
    pub privilege: String,
    /// The kind and the name of what it was granted on, which may be a parent of the securable.
    pub object_type: String,
    pub object_name: String,
}

/// What a GRANT or a REVOKE does.
pub struct GrantChange {
    pub principal: String,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

/// A catalog's privileges. Its server decides who may see and change them.
pub trait Grants {
    /// The privileges that affect a securable: those of one principal, or of all.
    fn list(&self, securable: &Securable, principal: Option<&str>) -> Result<Vec<Grant>>;

    fn change(&self, securable: &Securable, change: &GrantChange) -> Result<()>;
}

impl Securable {
    pub fn catalog(&self) -> &str {
        match self {
            Securable::Catalog(name) => name,
            Securable::Schema(name) => &name.catalog,
            Securable::Table(name) => &name.catalog,
        }
    }
}

impl fmt::Display for SecurableKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            SecurableKind::Catalog => "catalog",
            SecurableKind::Schema => "schema",
            SecurableKind::Table => "table",
        })
    }
}
