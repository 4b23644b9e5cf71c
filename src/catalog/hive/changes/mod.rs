//! Changes to a metastore, which has no transactions across calls.
//!
//! A change that can be taken back is sent at once, and the call that undoes it is kept for the
//! case that the statement fails. A drop cannot be taken back, so it waits until all else has
//! succeeded.
//!
//! | File | Its job |
//! |---|---|
//! | `calls` | The arguments of each call. |
//! | `databases`, `tables`, `partitions` | Which calls each change takes. |
//! | `creation` | The record of a new table or view, as Spark would write it. |
//! | `edits` | Applies to a record what a statement has changed, and nothing else. |
//! | `columns` | A table's columns in Hive's form and in Spark's. |
//! | `limits` | What the metastore or Spark could not hold. |

pub(super) mod calls;
pub(super) mod columns;
pub(super) mod creation;
mod databases;
mod edits;
pub(super) mod limits;
mod partitions;
mod tables;

use std::cell::RefCell;
use std::collections::HashMap;

use super::HiveCatalog;
use super::thrift::{Fault, Record};
use crate::base::error::{Error, Result, catch_panic};
use crate::catalog::interface::TransactionWork;
use crate::catalog::{
    Catalog, Database, Disposal, PartitionEditor, SqlFunction, Table, TableName, Transaction,
};
use crate::storage::Location;
use crate::tables::TableId;
use calls::Call;
use partitions::PartitionDrop;

/// The `PrincipalType` of a user.
pub(super) const USER: i32 = 1;

struct HiveTransaction<'a> {
    catalog: &'a HiveCatalog,
    /// The tables as they were read, from which `save` finds what has changed.
    read: RefCell<HashMap<TableId, Table>>,
    /// The calls that take back those that were sent, in the order of those.
    undoing: RefCell<Vec<Call>>,
    drops: RefCell<Drops>,
}

/// What is to be dropped at the end.
#[derive(Default)]
struct Drops {
    tables: Vec<(TableName, Disposal)>,
    partitions: Vec<PartitionDrop>,
    functions: Vec<TableName>,
    /// A database, and whether all that it holds goes with it.
    database: Option<(String, bool)>,
}

pub(super) fn transact(catalog: &HiveCatalog, work: TransactionWork) -> Result<()> {
    let transaction = HiveTransaction {
        catalog,
        read: RefCell::default(),
        undoing: RefCell::default(),
        drops: RefCell::default(),
    };
    // An interruption unwinds, and must be undone as any other failure is.
    match catch_panic(|| work(&transaction)) {
        Ok(()) => transaction.send_drops(),
        Err(error) => Err(transaction.undo(error)),
    }
}

/// Hive deletes the files only after it has removed the record, and so may report a failure late.
fn failed_drop(fault: Fault) -> Error {
    Error::from(fault).with_note("The metastore may have dropped some or all of it even so.")
}

impl HiveTransaction<'_> {
    fn send(&self, call: Call) -> Result<Record, Fault> {
        call.send(&self.catalog.client)
    }

    fn undo_with(&self, call: Call) {
        self.undoing.borrow_mut().push(call);
    }

    /// Takes back what was sent before an `error`, and adds to that if it cannot.
    fn undo(&self, error: Error) -> Error {
        let client = &*self.catalog.client;
        let mut calls = self.undoing.take().into_iter().rev();
        let send_all = move || calls.try_for_each(|call| call.send(client).map(drop));
        // Another thread does not see that the statement was interrupted.
        match std::thread::scope(|scope| scope.spawn(send_all).join()) {
            Ok(Err(fault)) => error.with_note(format_args!(
                "What the statement had changed in the metastore could not be taken back. {fault}"
            )),
            _ => error,
        }
    }

    fn send_drops(&self) -> Result<()> {
        let drops = self.drops.take();
        if let Some((name, cascade)) = drops.database {
            return self.drop_database(&name, cascade);
        }
        for (name, disposal) in drops.tables {
            self.send(calls::drop_table(&name, disposal))
                .map_err(failed_drop)?;
        }
        for name in drops.functions {
            self.send(calls::drop_function(&name))?;
        }
        let mut partitions = drops.partitions.into_iter();
        partitions.try_for_each(|drop| self.drop_partitions(drop))
    }

    fn remember(&self, table: &Table) {
        if let Some(id) = table.id {
            let mut read = self.read.borrow_mut();
            read.entry(id).or_insert_with(|| table.clone());
        }
    }

    fn is_dropped(&self, name: &TableName) -> bool {
        let drops = self.drops.borrow();
        drops.tables.iter().any(|(dropped, _)| dropped == name)
    }
}

impl Transaction for HiveTransaction<'_> {
    fn database(&self, name: &str) -> Result<Option<Database>> {
        self.catalog.database(name)
    }

    fn save_database(&self, name: &str, database: &Database) -> Result<()> {
        match self.catalog.client.database(name)? {
            Some(record) => self.alter_database(name, record, database),
            None => self.create_database(name, database),
        }
    }

    fn remove_database(&self, name: &str, cascade: bool) -> Result<()> {
        self.drops.borrow_mut().database = Some((name.to_owned(), cascade));
        Ok(())
    }

    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        let tables = self.catalog.tables(database)?;
        tables.iter().for_each(|table| self.remember(table));
        Ok(tables)
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        if self.is_dropped(name) {
            return Ok(None);
        }
        let table = self.catalog.table(name)?;
        Ok(table.inspect(|table| self.remember(table)))
    }

    fn current(&self, table: &Table) -> Result<Table> {
        self.current_table(table)
    }

    fn add(&self, table: &Table) -> Result<()> {
        limits::check_new(table)?;
        if self.is_dropped(&table.full_name) {
            return self.replace_view(table);
        }
        self.create_table(table)
    }

    fn save(&self, table: &Table) -> Result<()> {
        self.alter_table(table)
    }

    fn remove(&self, table: &Table, disposal: Disposal) -> Result<()> {
        let dropped = (table.full_name.clone(), disposal);
        self.drops.borrow_mut().tables.push(dropped);
        Ok(())
    }

    fn functions(&self, database: &str) -> Result<Vec<SqlFunction>> {
        self.catalog.functions(database)
    }

    fn function(&self, name: &TableName) -> Result<Option<SqlFunction>> {
        self.catalog.function(name)
    }

    fn save_function(&self, function: &SqlFunction) -> Result<()> {
        let name = &function.name;
        let record = super::functions::record_of(function)?;
        match self.catalog.client.function(name)? {
            Some(old) => {
                self.send(calls::alter_function(name, record))?;
                self.undo_with(calls::alter_function(name, old));
            }
            None => {
                self.send(calls::create_function(record))?;
                self.undo_with(calls::drop_function(name));
            }
        }
        Ok(())
    }

    fn remove_function(&self, name: &TableName) -> Result<()> {
        self.drops.borrow_mut().functions.push(name.clone());
        Ok(())
    }

    fn claim_folder(&self, name: &TableName) -> Result<Location> {
        Err(Error::internal(format_args!(
            "A metastore cannot list the files of {name}"
        )))
    }

    fn partition_editor(&self) -> Option<&dyn PartitionEditor> {
        Some(self)
    }
}
