//! The interface of a catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Database, Disposal, Grants, PartitionEditor, PartitionRegistry, SqlFunction, Table, TableName,
};
use crate::base::error::{Error, Result, bail};
use crate::statistics::figures::ColumnFigures;
use crate::statistics::parameters::Measured;
use crate::storage::Location;
use crate::tables::{FileList, ListRequest, Sources};

/// What runs in a transaction.
pub type TransactionWork<'a> = Box<dyn FnOnce(&dyn Transaction) -> Result<()> + 'a>;

/// Whether a catalog has taken the figures of an ANALYZE.
pub enum Publication {
    Done,
    /// It keeps none, or was not asked to.
    None,
    /// Its server refused them, in these words.
    Refused(String),
}

/// A place where databases, tables and views are defined.
///
/// A catalog that is only read needs [`name`](Self::name), [`databases`](Self::databases) and
/// [`tables`](Self::tables). Queries, DESCRIBE and SHOW then work on `name.database.table`, and
/// every change is refused. All names that it is given, and that it gives, are in lower case.
///
/// A catalog gives definitions, and no rows. For Parquet files in a folder, it would make
///
/// ```text
/// let storage = Storage::external(Provider::named("parquet")?, Location::parse("/data/t")?);
/// let definition = TableDefinition::new(columns, Body::Files(storage));
/// Table::new(TableName::new(self.name(), database, "t"), definition)
/// ```
pub trait Catalog: Send + Sync {
    /// The first part of its tables' names.
    fn name(&self) -> &str;

    fn databases(&self) -> Result<BTreeMap<String, Database>>;

    /// The names of its databases, in order. Override this and the next if they are cheaper than
    /// reading every database.
    fn database_names(&self) -> Result<Vec<String>> {
        Ok(self.databases()?.into_keys().collect())
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        Ok(self.databases()?.remove(name))
    }

    /// The tables and views of a database, in the order of their names. A database that does not
    /// exist has none.
    fn tables(&self, database: &str) -> Result<Vec<Table>>;

    /// One table or view. Override this if it is cheaper than listing the database.
    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let tables = self.tables(&name.namespace)?;
        Ok(tables.into_iter().find(|table| table.full_name == *name))
    }

    /// The columns alone of a table that [`table`](Self::table) has denied for lack of a privilege,
    /// if the user may see those. Otherwise it returns the `denial`.
    fn outline(&self, _name: &TableName, denial: Error) -> Result<Table> {
        Err(denial)
    }

    /// The names of a database's tables and views, in order, with those that cannot be read.
    /// Override this and the next if they are cheaper than reading every definition.
    fn table_names(&self, database: &str) -> Result<Vec<String>> {
        let tables = self.tables(database)?.into_iter();
        Ok(tables.map(|table| table.full_name.name).collect())
    }

    /// The names of a database's views, in order.
    fn view_names(&self, database: &str) -> Result<Vec<String>> {
        let views = self.tables(database)?.into_iter().filter(Table::is_view);
        Ok(views.map(|view| view.full_name.name).collect())
    }

    /// The tables and views of all its databases.
    fn all_tables(&self) -> Result<Vec<Table>> {
        let mut all = Vec::new();
        for database in self.database_names()? {
            all.extend(self.tables(&database)?);
        }
        Ok(all)
    }

    /// The SQL functions of a database, in the order of their names.
    fn functions(&self, _database: &str) -> Result<Vec<SqlFunction>> {
        Ok(Vec::new())
    }

    /// One SQL function. Override this if it is cheaper than listing the database.
    fn function(&self, name: &TableName) -> Result<Option<SqlFunction>> {
        let mut functions = self.functions(&name.namespace)?.into_iter();
        Ok(functions.find(|function| function.name == *name))
    }

    /// What a message calls it. This names its server or folder, if it has one, so that it changes
    /// when its name comes to stand for other tables.
    fn description(&self) -> String {
        format!("the catalog {}", self.name())
    }

    /// The absolute form of a location that one of its definitions holds.
    fn locate(&self, stored: &Location) -> Location {
        stored.clone()
    }

    /// The folder of the managed tables of a database without a LOCATION, if it has one.
    fn database_location(&self, _database: &str) -> Option<Location> {
        None
    }

    /// The files of one of its tables, at a version or as they are now. A catalog that locks the
    /// table meanwhile may bring `table` up to date.
    fn list_files(
        &self,
        table: &mut Table,
        version: Option<u64>,
        sources: &Sources,
    ) -> Result<FileList> {
        list_without_lock(self, table, version, sources)
    }

    /// Its list of the partitions of a table that has registered ones. A statement finds that
    /// table's files through this, and not through [`list_files`](Self::list_files).
    fn partition_registry(&self, table: &Table) -> Result<Box<dyn PartitionRegistry>> {
        Err(Error::internal(format_args!(
            "{} has no registered partitions",
            table.full_name
        )))
    }

    /// Where it is, if other engines use it too: its server's URL or its folder, with no secret.
    /// Its tables then need a [`shared_table_id`](super::shared_table_id), under which the local
    /// warehouse keeps their statistics. That allows ANALYZE and what-if figures.
    fn shared_address(&self) -> Option<&str> {
        None
    }

    /// What the prompt shows of its server, if it is `spark_catalog`.
    fn server_name(&self) -> Option<&str> {
        None
    }

    /// The figures of a table's columns that take a request of their own, by the columns' names.
    fn column_figures(&self, _table: &Table) -> Result<Vec<(String, ColumnFigures)>> {
        Ok(Vec::new())
    }

    /// Stores what ANALYZE has measured for other engines, and changes nothing else of the table.
    /// No figures reach a shared catalog in any other way.
    fn publish_statistics(&self, _table: &Table, _measured: &Measured) -> Result<Publication> {
        Ok(Publication::None)
    }

    /// Its privileges, if it keeps any.
    fn grants(&self) -> Option<&dyn Grants> {
        None
    }

    /// Refuses every change, before a statement has done any work for it. A shared catalog that can
    /// be changed overrides both this and [`transact`](Self::transact).
    fn check_change(&self) -> Result<()> {
        bail!(
            "UNSUPPORTED_FEATURE.CATALOG",
            "costql only reads {}, so the change is refused.",
            self.description()
        )
    }

    /// Whether its new tables are a Hive metastore's: it registers their partitions and not their
    /// files, and a table without a LOCATION owns a whole folder.
    fn is_metastore(&self) -> bool {
        false
    }

    /// Refuses a new table that it could not hold, before a statement has done any work for it.
    fn check_definition(&self, _table: &Table) -> Result<()> {
        Ok(())
    }

    /// Runs `work` such that all its changes happen, or none. A transaction of the local warehouse
    /// is open meanwhile, which moves the files and fails with this one.
    fn transact(&self, _sources: &Sources, _work: TransactionWork) -> Result<()> {
        Err(Error::internal(format_args!(
            "There are no transactions in {}",
            self.description()
        )))
    }

    /// What the changes that succeeded have left undone, since this was last asked.
    fn take_notices(&self) -> Vec<String> {
        Vec::new()
    }

    /// The catalog that one of its tables really belongs to, if it shows another's among its own.
    fn owner_of(&self, _table: &Table) -> Option<Arc<dyn Catalog>> {
        None
    }

    /// A catalog that is not shared has its changes made in the `local` warehouse. It may stand
    /// between the two, to refuse some.
    fn guard<'a>(&'a self, _local: &'a dyn Transaction) -> Option<Box<dyn Transaction + 'a>> {
        None
    }

    /// Refuses a location that a statement is to replace, if the catalog knows of files there.
    fn check_overwrite(&self, _location: &Location) -> Result<()> {
        Ok(())
    }

    /// Like [`check_overwrite`](Self::check_overwrite), for a folder that is to lose all its files.
    /// That is worth asking a server where its tables are.
    fn check_directory(&self, folder: &Location) -> Result<()> {
        self.check_overwrite(folder)
    }
}

/// Lists a table's files by asking its format, while writers go on.
pub(super) fn list_without_lock(
    catalog: &(impl Catalog + ?Sized),
    table: &Table,
    version: Option<u64>,
    sources: &Sources,
) -> Result<FileList> {
    let request = ListRequest {
        version,
        ..ListRequest::default()
    };
    let file_table = table.file_table(catalog)?;
    file_table.list_files(&table.contents, &request, sources)
}

/// A catalog while one statement changes it. These are the plain operations on its records.
/// [`super::Change`] adds the rules that hold in every catalog, and is what statements use.
pub trait Transaction {
    fn database(&self, name: &str) -> Result<Option<Database>>;

    /// Records a database, in place of any of that name.
    fn save_database(&self, name: &str, database: &Database) -> Result<()>;

    /// Removes a database, whose tables and SQL functions have been removed. With `cascade`,
    /// whatever else it holds goes too.
    fn remove_database(&self, name: &str, cascade: bool) -> Result<()>;

    fn tables(&self, database: &str) -> Result<Vec<Table>>;

    fn table(&self, name: &TableName) -> Result<Option<Table>>;

    /// A table that was read earlier, as it is now and whatever its name is now. It is an error if
    /// it has been dropped or replaced.
    fn current(&self, table: &Table) -> Result<Table>;

    /// Records a new table under a free name, and gives it its id.
    fn add(&self, table: &Table) -> Result<()>;

    /// Replaces the record of a table that this transaction has read.
    fn save(&self, table: &Table) -> Result<()>;

    /// Removes the record of a table with its statistics. It leaves the files, unless its server
    /// deletes those of a table that owns its folder.
    fn remove(&self, table: &Table, files: Disposal) -> Result<()>;

    fn functions(&self, database: &str) -> Result<Vec<SqlFunction>>;

    fn function(&self, name: &TableName) -> Result<Option<SqlFunction>>;

    /// Records a function, in place of any of its name.
    fn save_function(&self, function: &SqlFunction) -> Result<()>;

    /// Removes a function that this transaction has read.
    fn remove_function(&self, name: &TableName) -> Result<()>;

    /// Creates the folder of a new managed table, and returns the location to record for it.
    fn claim_folder(&self, name: &TableName) -> Result<Location>;

    /// It must have one if any of its tables has registered partitions.
    fn partition_editor(&self) -> Option<&dyn PartitionEditor> {
        None
    }
}
