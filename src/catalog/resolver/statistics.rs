//! Gives tables the statistics that the local warehouse keeps for them, and changes those.

use std::sync::Arc;

use super::Resolver;
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::catalog::table::dropped_meanwhile;
use crate::catalog::{Change, Snapshot, Table, TableName};
use crate::statistics::history::History;
use crate::statistics::sketches::Sketches;

impl Resolver {
    /// Lays the local record over what a catalog has `found` under a name.
    pub(in crate::catalog) fn with_local_record(
        &self,
        name: &TableName,
        mut found: Option<Table>,
    ) -> Result<Option<Table>> {
        let catalog = match &found {
            Some(table) => self.catalog_of(table)?,
            None => self.catalog(&name.catalog)?,
        };
        let Some(address) = catalog.shared_address() else {
            return Ok(found);
        };
        let record = self.warehouse.shared_record(address, name)?;
        let obsolete = match &mut found {
            // A user who may not read the table neither sees its record nor outdates it.
            Some(table) if table.id.is_none() && !table.is_view() => None,
            Some(table) => table.lay_over(record),
            None => record.map(|record| (record.id, record.statistics.stamp)),
        };
        if let Some((id, stamp)) = obsolete {
            self.warehouse.mark_obsolete(id, stamp);
        }
        // The columns of a table with a log are known only from its snapshot.
        if let Some(table) = &mut found
            && !table.has_log()
            && !table.has_analyzed_columns()
        {
            table.discard_local_record(&self.warehouse);
        }
        Ok(found)
    }

    /// Like [`Self::with_local_record`], for the tables that a catalog has listed.
    pub(in crate::catalog) fn with_local_records(&self, tables: Vec<Table>) -> Result<Vec<Table>> {
        let mut all = Vec::new();
        for table in tables {
            all.extend(self.with_local_record(&table.full_name.clone(), Some(table))?);
        }
        Ok(all)
    }

    /// The row counts of the subplans that have run.
    pub fn history(&self) -> Arc<History> {
        self.warehouse.history()
    }

    /// The blobs of a table's statistics, without a listing of its files.
    pub fn sketches_of(&self, table: &Table) -> Arc<Sketches> {
        let warehouse = self.warehouse_for(&table.full_name.catalog);
        warehouse.sketches(table)
    }

    /// Gives a new snapshot its blobs, unless they hold the values of files that are gone.
    pub(super) fn attach_statistics(&self, snapshot: &mut Snapshot) {
        snapshot.sketches = self.sketches_of(&snapshot.table);
        snapshot.check_local_statistics(&self.warehouse);
    }

    /// A table with the statistics that may be shown. Those that were kept locally for a table of a
    /// shared catalog are checked against its files first.
    pub fn with_checked_statistics(&self, mut table: Table) -> Table {
        if !table.is_shared() || !table.statistics.has_local_figures() {
            return table;
        }
        if let Ok(snapshot) = self.snapshot(table.clone()) {
            return snapshot.table.clone();
        }
        if table.statistics.sampled.is_some() {
            table.statistics.fall_back();
        }
        table
    }

    /// Adds what a shared catalog tells only on request, for the columns that have no figures.
    pub fn with_column_figures(&self, mut table: Table) -> Result<Table> {
        let statistics = &table.statistics;
        let lacks_figures = |column: &&ColumnDefinition| {
            column.data_type.has_statistics() && !statistics.columns.contains_key(&column.name)
        };
        let lacking = table.data_columns().iter().filter(lacks_figures);
        let lacking: Vec<_> = lacking.cloned().collect();
        if !table.is_shared() || statistics.is_invented || lacking.is_empty() {
            return Ok(table);
        }
        for (name, figures) in self.catalog_of(&table)?.column_figures(&table)? {
            if let Some(column) = lacking.iter().find(|column| column.name == name) {
                table.statistics.add_foreign_column(column, figures);
            }
        }
        Ok(table)
    }

    /// Changes nothing of a table but its statistics. A shared catalog is only read for this, so
    /// what `work` stores can never reach it.
    pub fn update_statistics<T>(
        &self,
        table: &Table,
        work: impl FnOnce(&mut Table, &Change) -> Result<T>,
    ) -> Result<T> {
        let name = &table.full_name;
        let catalog = self.catalog_of(table)?;
        if catalog.shared_address().is_none() {
            return self.update(table, work);
        }
        let stored = catalog.table(name)?.filter(|stored| stored.id == table.id);
        let stored = stored.ok_or_else(|| dropped_meanwhile(name))?;

        self.transact_locally(&name.catalog, |local| {
            let change = Change {
                catalog: &*catalog,
                transaction: local,
                local,
                sources: &self.sources,
            };
            let mut current = change.with_local_record(Table {
                statistics: stored.statistics,
                ..table.clone()
            })?;
            let result = work(&mut current, &change)?;
            change.save_local_record(&current)?;
            Ok(result)
        })
    }
}
