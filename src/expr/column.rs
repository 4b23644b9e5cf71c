//! The columns of plans, which are told apart by a number and not by their names.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Deserializer, Serialize};

use super::Expr;
use crate::base::types::{Length, Type};

/// A column of a plan. Two columns are equal only if they have one origin, whatever their names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    #[serde(deserialize_with = "adopted_id")]
    id: u64,
    pub name: Arc<str>,
    pub data_type: Type,
    /// The length that a CHAR or VARCHAR column declares. The binder and Hive's serdes read it.
    pub length: Option<Arc<Length>>,
}

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// Reads the id of a column from another process, and keeps later columns from getting it.
fn adopted_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let id = u64::deserialize(deserializer)?;
    NEXT_ID.fetch_max(id.saturating_add(1), Ordering::Relaxed);
    Ok(id)
}

impl Column {
    pub fn new(name: impl Into<Arc<str>>, data_type: Type) -> Self {
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            name: name.into(),
            data_type,
            length: None,
        }
    }

    /// A new column for the values of `expr`, named after it.
    pub fn holding(expr: &Expr) -> Self {
        Self::named(expr.to_string(), expr)
    }

    /// A new column for the values of `expr`. If that is a column, its length carries over.
    pub fn named(name: impl Into<Arc<str>>, expr: &Expr) -> Self {
        let length = expr.as_column().and_then(|column| column.length.clone());
        Self {
            length,
            ..Self::new(name, expr.data_type())
        }
    }

    /// A different column with this one's name and type.
    pub fn twin(&self) -> Self {
        Self::named(self.name.clone(), &self.expr())
    }

    /// A name that no other column has, for Arrow schemas.
    pub fn field_name(&self) -> String {
        format!("#{}", self.id)
    }

    pub fn expr(&self) -> Expr {
        Expr::Column(self.clone())
    }
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Column {}

impl Hash for Column {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
