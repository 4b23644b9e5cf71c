//! The words in which tables are described: names, columns, properties and partitions.
//!
//! The parser produces these, and the catalog and the file formats keep and read them.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::constraint::Generation;
use super::types::length::{type_name, type_sql};
use super::types::{Length, Type, same_name};

/// The keys and values of an OPTIONS or a TBLPROPERTIES clause.
pub type Properties = BTreeMap<String, String>;

/// A dotted name, as typed.
#[derive(Clone, Debug, PartialEq)]
pub struct Name(pub Vec<String>);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}",
            self.0.iter().map(|part| format!("`{part}`")).join(".")
        )
    }
}

/// Partition columns, each with its value if one was given. That value may be NULL.
#[derive(Clone, Debug, Default)]
pub struct PartitionSpec(pub Vec<(String, Option<PartitionValue>)>);

/// A literal in a PARTITION clause.
#[derive(Clone, Debug)]
pub struct PartitionValue {
    /// The text of the literal, or `None` for NULL.
    pub text: Option<String>,
    /// STRING, unless the literal names its type, as `DATE'2024-01-31'` does.
    pub data_type: Type,
}

/// A table's column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: Type,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<Length>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub not_null: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// The collation, such as UTF8_LCASE, if Spark wrote this string column with one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<Generation>,
}

/// The index of the column that has a name, in any case.
pub fn position_of(columns: &[ColumnDefinition], name: &str) -> Option<usize> {
    let mut names = columns.iter().map(|column| &column.name);
    names.position(|candidate| same_name(candidate, name))
}

impl ColumnDefinition {
    pub fn new(name: impl Into<String>, data_type: Type) -> Self {
        Self {
            name: name.into(),
            data_type,
            length: None,
            not_null: false,
            comment: None,
            collation: None,
            generation: None,
        }
    }

    /// Whether its table computes or numbers its values, row by row.
    pub fn is_generated(&self) -> bool {
        !matches!(self.generation, None | Some(Generation::Default(_)))
    }

    /// The type as DESCRIBE shows it.
    pub fn type_name(&self) -> String {
        let name = type_name(&self.data_type, self.length.as_ref());
        match &self.collation {
            Some(collation) => format!("{name} collate {collation}"),
            None => name,
        }
    }

    /// The type as a statement must write it.
    pub fn type_sql(&self) -> String {
        type_sql(&self.data_type, self.length.as_ref())
    }
}
