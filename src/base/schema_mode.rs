//! What a view does when the columns of its query are no longer those that it was made with.

use serde::{Deserialize, Serialize};

/// The choice that a view's WITH SCHEMA clause makes.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SchemaMode {
    /// The view keeps its columns and their types, and casts only where nothing is lost.
    Binding,
    /// The view keeps its columns and their types, with any cast that ANSI mode has.
    #[default]
    Compensation,
    /// The view keeps its columns, which take their new types.
    TypeEvolution,
    /// The view has whatever columns its query gives.
    Evolution,
}

impl SchemaMode {
    pub const ALL: [Self; 4] = [
        Self::Binding,
        Self::Compensation,
        Self::TypeEvolution,
        Self::Evolution,
    ];

    /// The words after WITH SCHEMA.
    pub fn words(self) -> &'static str {
        match self {
            Self::Binding => "BINDING",
            Self::Compensation => "COMPENSATION",
            Self::TypeEvolution => "TYPE EVOLUTION",
            Self::Evolution => "EVOLUTION",
        }
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}
