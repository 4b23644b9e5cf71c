//! What ALTER TABLE and ALTER VIEW change.

use crate::base::constraint::Constraint;
use crate::base::schema::{ColumnDefinition, Name, PartitionSpec, Properties};
use crate::base::schema_mode::SchemaMode;
use crate::frontend::sql::ast::Query;
use crate::tables::hive::RowFormat;

/// A change that ALTER TABLE makes to stored statistics.
pub enum StatisticsChange {
    /// Sets figures of one column, or without a column, of the table.
    Set {
        column: Option<String>,
        values: Properties,
    },
    /// Makes the table look this many times as large.
    Scale(f64),
    Drop,
}

/// What ALTER TABLE or ALTER VIEW changes.
pub enum Alteration {
    Statistics(StatisticsChange),
    Rename(Name),
    SetProperties(Properties),
    UnsetProperties(Vec<String>),
    /// SET SERDE or SET SERDEPROPERTIES.
    SetSerde(RowFormat),
    ClusterBy(Vec<Name>),
    /// A view's WITH SCHEMA.
    SchemaMode(SchemaMode),
    /// COMMENT ON TABLE.
    Comment(Option<String>),
    /// ALTER VIEW ... AS, with the query as it was typed.
    Query {
        query: Box<Query>,
        text: String,
    },
    SetLocation {
        partition: Option<PartitionSpec>,
        location: String,
    },
    AddColumns(Vec<ColumnDefinition>),
    ChangeColumns(Vec<ColumnChange>),
    AddConstraint(Constraint),
    DropConstraint {
        /// `None` stands for the primary key.
        name: Option<String>,
        if_exists: bool,
    },
    /// Hive's request to merge small files.
    Concatenate,
    RenamePartition {
        from: PartitionSpec,
        to: PartitionSpec,
    },
    AddPartitions {
        partitions: Vec<AddedPartition>,
        if_not_exists: bool,
    },
    DropPartitions {
        partitions: Vec<PartitionSpec>,
        if_exists: bool,
        purge: bool,
    },
}

/// A partition that ALTER TABLE adds.
pub struct AddedPartition {
    pub spec: PartitionSpec,
    pub location: Option<String>,
}

/// What ALTER COLUMN or CHANGE COLUMN asks of one column.
pub struct ColumnChange {
    pub name: String,
    pub action: ColumnAction,
}

pub enum ColumnAction {
    Comment(Option<String>),
    /// SET DEFAULT with its expression, or DROP DEFAULT.
    Default(Option<String>),
    /// SET NOT NULL or DROP NOT NULL.
    NotNull(bool),
    /// Gives the column's name and type again, and perhaps a new comment.
    Redefine(Box<ColumnDefinition>),
}

pub struct Repair {
    pub name: Name,
    /// Whether the partitions that have folders are added.
    pub adds: bool,
    /// Whether those that have none are dropped.
    pub drops: bool,
}
