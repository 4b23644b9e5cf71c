//! Parsed statements. A query keeps sqlparser's syntax tree, and every command has a type here.
//! Names are as they were typed: nothing has been looked up yet.

mod alterations;
mod grants;
mod routines;
mod scripts;
mod writes;

use super::ast::Query;
use crate::base::constraint::Constraint;
use crate::base::schema::{ColumnDefinition, Name, PartitionSpec, Properties};
use crate::base::schema_mode::SchemaMode;
use crate::tables::Buckets;
use crate::tables::hive::HiveClauses;
pub use alterations::*;
pub use grants::*;
pub use routines::*;
pub use scripts::*;
pub use writes::*;

pub enum Statement {
    Query(Box<Query>),
    Explain(Explain),
    Set(Set),
    /// RESET of one key, or of all.
    Reset(Option<String>),
    Use(Use),
    Variable(VariableStatement),
    ExecuteImmediate(Box<ExecuteImmediate>),
    /// `BEGIN ... END`
    Script(Step),
    Function(FunctionStatement),
    CreateDatabase(CreateDatabase),
    AlterDatabase {
        name: Name,
        change: DatabaseChange,
    },
    DropDatabase {
        name: Name,
        if_exists: bool,
        cascade: bool,
    },
    CreateTable(Box<CreateTable>),
    CreateView(CreateView),
    /// DROP TABLE or DROP VIEW.
    Drop {
        name: Name,
        view: bool,
        if_exists: bool,
        purge: bool,
    },
    Alter {
        name: Name,
        change: Alteration,
    },
    /// One INSERT, or the branches of a multi-insert.
    Insert(Vec<Insert>),
    Load(Load),
    Truncate {
        name: Name,
        partition: Option<PartitionSpec>,
    },
    Profile(Name),
    /// SHOW GRANTS, GRANT or REVOKE.
    Grants(GrantStatement),
    ExportStatistics {
        database: Option<Name>,
        path: String,
        with_samples: bool,
    },
    ImportStatistics {
        path: String,
        database: Option<Name>,
        table: Option<Name>,
    },
    /// CACHE TABLE or UNCACHE TABLE, of a table or a view that is there already.
    Cache {
        name: Name,
        if_exists: bool,
    },
    /// CLEAR CACHE, or REFRESH of a path.
    ClearCache,
    Refresh(Name),
    /// ADD JAR, ADD FILE or ADD ARCHIVE.
    AddResource,
    CreateWidget {
        name: String,
        default: String,
    },
    RemoveWidget(String),
    /// MSCK REPAIR TABLE, or ALTER TABLE ... RECOVER PARTITIONS.
    Repair(Repair),
    Analyze {
        name: Name,
        partition: Option<PartitionSpec>,
        depth: AnalyzeDepth,
    },
    AnalyzeTables {
        database: Option<Name>,
        depth: AnalyzeDepth,
    },
    Describe(Describe),
    DescribeCatalog(String),
    DescribeDatabase(Name),
    DescribeQuery(Box<Query>),
    Show(Show),
    ShowStatistics {
        name: Name,
        columns: Option<ColumnChoice>,
    },
}

impl Statement {
    /// Turns a statement that has run into the EXPLAIN that draws its plan as a picture.
    pub fn pictured(self) -> Statement {
        let mode = ExplainMode::Html;
        let subject = match self {
            Statement::Explain(explain) => return Statement::Explain(Explain { mode, ..explain }),
            Statement::Query(query) => Explained::Query(query),
            Statement::Insert(inserts) => Explained::Insert(inserts),
            Statement::CreateTable(mut create) => {
                create.disregard_existing();
                Explained::CreateTable(create)
            }
            other => return other,
        };
        Statement::Explain(Explain {
            mode,
            analyze: false,
            compared: None,
            subject,
        })
    }
}

pub struct Explain {
    pub mode: ExplainMode,
    pub analyze: bool,
    /// The two planners of EXPLAIN COMPARE.
    pub compared: Option<[ComparedPlanner; 2]>,
    pub subject: Explained,
}

/// The statements that have a plan.
pub enum Explained {
    Query(Box<Query>),
    Insert(Vec<Insert>),
    /// CREATE TABLE AS.
    CreateTable(Box<CreateTable>),
}

/// A planner, as EXPLAIN COMPARE names it.
#[derive(Clone, Copy, PartialEq)]
pub enum ComparedPlanner {
    /// Spark's planner without its cost-based optimizer.
    Off,
    /// Whichever cost-based optimizer the session has chosen.
    On,
    Spark,
    Costql,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ExplainMode {
    Simple,
    Extended,
    Formatted,
    Cost,
    Json,
    Html,
    Mermaid,
}

pub enum Set {
    /// `SET`
    ListAssigned,
    /// `SET -v`
    ListAll,
    /// `SET key`
    Show(String),
    /// `SET key = value`
    Assign(String, String),
}

/// What CREATE does when the name is taken.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum IfExists {
    #[default]
    Fail,
    Keep,
    Replace,
}

pub struct CreateDatabase {
    pub name: Name,
    pub if_not_exists: bool,
    pub comment: Option<String>,
    pub location: Option<String>,
    pub properties: Properties,
}

/// What ALTER DATABASE or COMMENT ON DATABASE changes.
pub enum DatabaseChange {
    SetProperties(Properties),
    UnsetProperties(Vec<String>),
    SetLocation(String),
    Comment(Option<String>),
}

pub struct CreateTable {
    pub name: Name,
    pub if_exists: IfExists,
    /// Whether this is CREATE TEMPORARY VIEW ... USING, a table that lasts for the session.
    pub temporary: bool,
    /// Whether this is CREATE TEMPORARY TABLE, which can be written too.
    pub is_temporary_table: bool,
    /// The table that gives it its columns, its partitioning and by default its format.
    pub like: Option<Name>,
    pub columns: Vec<ColumnDefinition>,
    /// The name after USING, as it was written.
    pub provider: Option<String>,
    pub hive: HiveClauses,
    pub options: Properties,
    pub location: Option<String>,
    pub partitioned_by: Vec<String>,
    pub constraints: Vec<Constraint>,
    pub buckets: Option<Buckets>,
    /// The columns of CLUSTER BY.
    pub clustering: Vec<Name>,
    pub comment: Option<String>,
    pub properties: Properties,
    pub query: Option<Box<Query>>,
}

impl CreateTable {
    /// Lets the statement be planned though its table and its files exist already.
    pub fn disregard_existing(&mut self) {
        self.if_exists = IfExists::Replace;
        self.location = None;
    }
}

pub struct CreateView {
    pub name: Name,
    pub if_exists: IfExists,
    /// A temporary view's name has one part, or `global_temp` before that if it is global.
    pub temporary: bool,
    /// Empty unless the statement lists the columns.
    pub columns: Vec<ViewColumn>,
    pub comment: Option<String>,
    pub properties: Properties,
    pub schema_mode: SchemaMode,
    pub query: Box<Query>,
    /// The query as it was typed, which is what the view stores.
    pub text: String,
}

/// A column as CREATE VIEW lists it.
pub struct ViewColumn {
    pub name: String,
    pub comment: Option<String>,
}

/// How much ANALYZE finds out.
pub enum AnalyzeDepth {
    /// Only the size of the files.
    NoScan,
    /// The number of rows as well.
    Rows,
    /// The statistics of columns as well.
    Columns(ColumnChoice),
}

pub enum ColumnChoice {
    All,
    Listed(Vec<String>),
}

/// DESCRIBE of a table, a view, a partition or a column.
pub struct Describe {
    pub name: Name,
    pub extended: bool,
    pub partition: Option<PartitionSpec>,
    pub column: Option<Name>,
    pub json: bool,
}

/// What USE or SET CATALOG names.
pub enum Use {
    Catalog(String),
    /// The text of an expression that gives a catalog's name.
    CatalogOf(String),
    Database(Name),
    /// No keyword says which it is.
    Either(Name),
}

pub enum Show {
    Databases {
        catalog: Option<Name>,
        pattern: Option<String>,
    },
    Tables {
        database: Option<Name>,
        pattern: Option<String>,
        views_only: bool,
    },
    /// SHOW TABLE EXTENDED.
    TableDetails {
        database: Option<Name>,
        pattern: String,
        partition: Option<PartitionSpec>,
    },
    Catalogs {
        pattern: Option<String>,
    },
    CurrentDatabase,
    Columns(Name),
    Partitions(Name, PartitionSpec),
    /// A table's properties, or the one with this key.
    Properties(Name, Option<String>),
    CreateTable {
        name: Name,
        as_serde: bool,
    },
    Functions {
        choice: FunctionChoice,
        database: Option<Name>,
        pattern: Option<String>,
    },
    Workers,
}
