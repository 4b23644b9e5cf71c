//! INSERT, with one branch or several.
//!
//! All branches are bound and checked first. Each then runs into staged files, and one transaction
//! puts all those in place. So either all branches happen or none. Spark runs them one after
//! another, so a branch that would see what an earlier one wrote is refused.

use itertools::{Itertools, izip};

use super::collecting::WriteStatistics;
use super::directory::{replace_directory, take_columns};
use super::table_insert::{InsertMode, TableInsert};
use super::writing::{Purpose, Write, change_files_within};
use super::{Command, Reply};
use crate::base::error::{Error, Result, bail};
use crate::base::settings::Settings;
use crate::catalog::{Change, Lifetime, Table};
use crate::frontend::sql::{Destination, Insert, InsertColumns};
use crate::plan::{Node, Plan, Query};
use crate::tables::commit::Staged;

/// An INSERT whose query is bound.
pub struct Branch {
    pub sink: Sink,
    query: Query,
}

/// Where the rows of a branch go.
pub enum Sink {
    Table(Box<TableInsert>, InsertColumns),
    /// A directory is written as an external table that lasts for the statement.
    Directory(Box<Table>),
}

impl Branch {
    pub fn table(&self) -> &Table {
        match &self.sink {
            Sink::Table(insert, _) => &insert.table,
            Sink::Directory(table) => table,
        }
    }

    /// Its table, with the records of the partitions that get the `staged` files.
    fn known_table(&self, staged: &Staged) -> Result<Table> {
        let written = staged.files.iter().map(|file| &file.partition);
        match &self.sink {
            Sink::Table(insert, _) => insert.known(written.collect()),
            Sink::Directory(table) => Ok(Table::clone(table)),
        }
    }

    fn is_append(&self) -> bool {
        matches!(&self.sink, Sink::Table(insert, _) if insert.mode == InsertMode::Append)
    }

    pub fn is_skipped(&self) -> bool {
        matches!(&self.sink, Sink::Table(insert, _) if insert.is_skipped)
    }

    /// Whether it may create the partition that the `later` branch names in full.
    fn may_create_partition_of(&self, later: &Branch) -> bool {
        let (Sink::Table(own, _), Sink::Table(other, _)) = (&self.sink, &later.sink) else {
            return false;
        };
        let named = other.selection.complete();
        own.table.full_name == other.table.full_name
            && named.is_some_and(|values| own.selection.matches(&values))
    }

    /// Puts the branch's files in place. Returns whether to advise an ANALYZE of its table.
    fn commit(
        &self,
        change: &Change,
        staged: &Staged,
        statistics: Option<WriteStatistics>,
        settings: &Settings,
    ) -> Result<bool> {
        match &self.sink {
            Sink::Table(insert, _) => {
                let commit =
                    |table: &mut Table, change: &Change| insert.commit(table, change, staged);
                change_files_within(change, &insert.table, statistics, settings, commit)
            }
            Sink::Directory(directory) => {
                replace_directory(change, directory, staged)?;
                Ok(false)
            }
        }
    }
}

impl Command<'_> {
    pub(super) fn insert(&mut self, inserts: &[Insert]) -> Result<Reply> {
        let mut branches = self.bind_branches(inserts, Purpose::Run)?;
        // One branch may replace the files of another, so their tables are checked before any is
        // changed.
        let mut read_tables = Vec::new();
        for branch in &mut branches {
            if let Sink::Table(insert, _) = &mut branch.sink
                && inserts.len() > 1
                && std::mem::take(&mut insert.checks_replaced)
            {
                read_tables.push(insert.before.snapshot()?);
            }
        }
        let all_writes = self.writes_of(&branches)?;
        let (branches, writes): (Vec<_>, Vec<_>) = branches
            .iter()
            .zip(all_writes)
            .filter(|(branch, _)| !branch.is_skipped())
            .unzip();
        let Some(first) = branches.first() else {
            return Ok(Reply::written());
        };

        let settings = self.settings().clone();
        let new_statistics = writes.iter().map(|write| write.new_statistics(&settings));
        let mut statistics = new_statistics.collect_vec();
        let mut staged = Vec::new();
        for (write, statistics) in writes.iter().zip(&mut statistics) {
            staged.push(self.write_files(write, statistics.as_mut())?);
        }

        // The files of registered partitions are known only now that the queries have run.
        for branch in &branches {
            if let Sink::Directory(directory) = &branch.sink {
                self.refuse_read_directory(directory)?;
            }
        }

        let mut known_tables = Vec::new();
        for (branch, staged) in branches.iter().zip(&staged) {
            known_tables.push(branch.known_table(staged)?);
        }
        let is_append = branches.iter().all(|branch| branch.is_append());
        self.resolver()
            .upload(&known_tables.iter().zip(&staged).collect_vec(), is_append)?;

        // A directory is changed through the local warehouse, which knows no other catalog's tables.
        let mut tables = branches.iter().map(|branch| branch.table());
        let stored = tables.find(|table| table.lifetime != Lifetime::Statement);
        let changed = stored.unwrap_or(first.table());
        let stale_tables = self.resolver().change_for(changed, |change| {
            for read in &read_tables {
                change.require_unchanged(&change.still_named(&read.table)?, read)?;
            }
            let mut stale_tables = Vec::new();
            for (branch, staged, statistics) in izip!(&branches, &staged, statistics) {
                if branch.commit(change, staged, statistics, &settings)? {
                    stale_tables.push(branch.table());
                }
            }
            Ok(stale_tables)
        })?;
        let catalog = self.resolver().catalog_of(changed)?;
        self.notices.extend(catalog.take_notices());
        for table in stale_tables {
            self.advise_analysis(table);
        }
        Ok(Reply::written())
    }

    /// Checks the destination of each INSERT, and binds its query.
    pub(super) fn bind_branches(
        &mut self,
        inserts: &[Insert],
        purpose: Purpose,
    ) -> Result<Vec<Branch>> {
        let mut sinks = Vec::new();
        let mut directories = Vec::new();
        for insert in inserts {
            sinks.push(match &insert.destination {
                Destination::Table(table) => {
                    let insert = self.table_insert(table, "INSERT")?;
                    Sink::Table(Box::new(insert), table.columns.clone())
                }
                Destination::Directory(destination) => {
                    let directory = self.directory(destination)?;
                    directories.push(directory.clone());
                    Sink::Directory(Box::new(directory))
                }
            });
        }

        // From here on, the resolver's snapshots are those that the queries read.
        self.resolver().forget_snapshots();
        let mut branches = Vec::new();
        for (insert, mut sink) in inserts.iter().zip(sinks) {
            let query = self.bind_for(purpose, &insert.query)?;
            for directory in &directories {
                self.refuse_read_directory(directory)?;
            }
            match &mut sink {
                Sink::Table(insert, _) => {
                    let may_read = self.resolver().may_have_read(&insert.table);
                    let names_table = reads(&query, &insert.table);
                    insert.watch_replaced(may_read, names_table)?;
                }
                Sink::Directory(directory) => take_columns(directory, &query)?,
            }
            let branch = Branch { sink, query };
            refuse_dependence(&branch, &insert.destination, &branches)?;
            branches.push(branch);
        }

        let tables = branches.iter().map(Branch::table);
        if !tables.map(|table| &table.full_name.catalog).all_equal() {
            return Err(Error::unsupported(
                "writing to two catalogs in one statement",
            ));
        }
        Ok(branches)
    }

    /// Matches the columns of each branch's query with those of its table.
    pub(super) fn writes_of<'a>(&self, branches: &'a [Branch]) -> Result<Vec<Write<'a>>> {
        let mut writes = Vec::new();
        for (Branch { sink, query }, number) in branches.iter().zip(0..) {
            let mut write = match sink {
                Sink::Table(insert, naming) => {
                    let table = &insert.table;
                    let assignments = self.assignments(table, query, naming, &insert.selection)?;
                    Write::new(table, query.clone(), assignments, self.settings())?
                }
                Sink::Directory(directory) => self.write_to_new(directory, query)?,
            };
            write.number = number;
            writes.push(write);
        }
        Ok(writes)
    }
}

fn reads(query: &Query, table: &Table) -> bool {
    let mut nodes = query.plans().flat_map(Plan::nodes);
    nodes.any(|plan| match &plan.node {
        Node::Scan(scan) => scan.source.table().full_name == table.full_name,
        _ => false,
    })
}

/// Refuses a branch whose rows, or whose IF NOT EXISTS, depend on what an `earlier` one writes.
fn refuse_dependence(branch: &Branch, destination: &Destination, earlier: &[Branch]) -> Result<()> {
    if branch.is_skipped() {
        return Ok(());
    }
    let is_conditional = matches!(destination, Destination::Table(table) if table.if_not_exists);
    for writer in earlier {
        let writes_table = matches!(writer.sink, Sink::Table(..)) && !writer.is_skipped();
        let is_dependent = || {
            reads(&branch.query, writer.table())
                || (is_conditional && writer.may_create_partition_of(branch))
        };
        if writes_table && is_dependent() {
            bail!(
                "UNSUPPORTED_FEATURE.MULTI_INSERT",
                "An INSERT depends on {}, which an earlier one of the statement changes. Make them \
                 separate statements.",
                writer.table().qualified_name()
            );
        }
    }
    Ok(())
}
