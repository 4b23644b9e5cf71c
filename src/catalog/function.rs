//! SQL functions, which CREATE FUNCTION defines by an expression or a query.

use serde::{Deserialize, Serialize};

use super::{TableName, View};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;

#[derive(Clone, Serialize, Deserialize)]
pub struct SqlFunction {
    /// A temporary function is in no database, as a temporary view is not.
    pub name: TableName,
    pub parameters: Vec<FunctionParameter>,
    pub returns: Returns,
    /// Whether RETURNS names the types of the result. Otherwise they are the body's.
    #[serde(default)]
    pub declares_types: bool,
    /// What follows RETURN, kept as a view's query is. The defaults are bound in its context too.
    pub body: View,
    pub comment: Option<String>,
    pub is_deterministic: bool,
    /// Whether it reads a table or a view, or says that it does.
    pub reads_data: bool,
    /// Whether a call of a scalar function stands for a subquery, or for an expression with one.
    pub has_subquery: bool,
    /// In milliseconds since 1970.
    pub created_at: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FunctionParameter {
    pub column: ColumnDefinition,
    /// The text of the expression for a call that leaves the argument out.
    pub default: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Returns {
    Value(Type),
    Table(Vec<ColumnDefinition>),
}

impl SqlFunction {
    pub fn is_temporary(&self) -> bool {
        self.name.namespace.is_empty()
    }

    /// The name that Spark shows: with the catalog and the database, unless it is temporary.
    pub fn shown_name(&self) -> String {
        let TableName {
            catalog,
            namespace,
            name,
        } = &self.name;
        if self.is_temporary() {
            name.clone()
        } else {
            format!("{catalog}.{namespace}.{name}")
        }
    }
}
