//! IMPORT STATISTICS, from an export or from text that was pasted out of Spark. A table that does
//! not exist is created without data.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use itertools::Itertools;

use super::export::{Export, ExportedTable, VERSION, ViewSettings};
use super::{apply_figures, pasted};
use crate::base::error::{Error, Result, bail, error};
use crate::base::schema::{ColumnDefinition, Name};
use crate::base::types::text::plural;
use crate::catalog::{
    Body, Change, DatabaseName, Disposal, Table, TableDefinition, TableName, View, check_name,
};
use crate::frontend::sql::parse_type;
use crate::session::commands::declaration::partitions_last;
use crate::session::commands::recording::drop_statistics;
use crate::session::commands::{Command, refuse_system};
use crate::statistics::figures::Figures;
use crate::storage::Location;
use crate::tables::{Provider, Storage};

const MAX_FILE_BYTES: u64 = 1 << 30;

/// What a file says of one table or view.
#[derive(Debug, Default)]
pub struct ImportedTable {
    pub database: Option<String>,
    pub name: String,
    /// The columns, of which there are none if the file has only figures.
    pub columns: Vec<ColumnDefinition>,
    pub partitioned_by: Vec<String>,
    /// For a view, the text of its query, and that query's own name for each column.
    pub view: Option<(String, Vec<String>)>,
    pub view_settings: ViewSettings,
    pub figures: Figures,
}

impl Command<'_> {
    /// `into` overrides the file's databases, and `for_table` is the table of figures that name
    /// none.
    pub(in crate::session::commands) fn import_statistics(
        &mut self,
        path: &str,
        into: Option<&Name>,
        for_table: Option<&Name>,
    ) -> Result<()> {
        let path = Location::parse_local(path, "importing statistics from a file")?;
        let parsed = parse_file(&read_text(&path)?, for_table)
            .map_err(|error| error.with_note(format_args!("This is in {}.", path.display())))?;

        let into = match into {
            Some(name) => Some(self.database_name(name)?),
            None => None,
        };
        let catalog = &into.as_ref().unwrap_or(&self.state.database).catalog;
        let mut tables = Vec::new();
        for table in parsed {
            let named = into
                .as_ref()
                .map(|into| &into.name)
                .or(table.database.as_ref());
            let database = named.unwrap_or(&self.state.database.name).to_lowercase();
            tables.push((database, table));
        }
        let summary = tables
            .iter()
            .map(|(database, table)| format!("{database}.{} ({})", table.name, table.summary()))
            .join(", ");

        let is_shared = self.resolver().catalog(catalog)?.shared_address().is_some();
        let mut shared = Vec::new();
        let mut own = Vec::new();
        for (database, table) in tables {
            let name = TableName::new(catalog, &database, &table.name.to_lowercase());
            if is_shared
                || self
                    .resolver()
                    .permanent(&name)?
                    .is_some_and(|table| table.is_shared())
            {
                shared.push((name, table));
            } else {
                own.push((name, table));
            }
        }
        if !own.is_empty() {
            self.resolver().change(catalog, |change| {
                for (name, table) in own {
                    import_table(table, &name, change)?;
                }
                Ok(())
            })?;
        }
        self.import_for_shared_tables(shared.into_iter())?;
        self.notices.push(format!("Imported {summary}."));
        Ok(())
    }

    /// Keeps figures locally for tables of a shared catalog, in which an import creates nothing.
    fn import_for_shared_tables(
        &self,
        tables: impl Iterator<Item = (TableName, ImportedTable)>,
    ) -> Result<()> {
        let mut found = Vec::new();
        for (name, imported) in tables {
            refuse_system(&name.namespace)?;
            let Some(table) = self.resolver().permanent(&name)? else {
                bail!(
                    "TABLE_OR_VIEW_NOT_FOUND",
                    "There is no {name} in {}, and an import creates nothing there. \
                     Import the file in a session on a local warehouse.",
                    self.resolver().catalog(&name.catalog)?.description()
                );
            };
            if imported.has_figures() {
                refuse_view(&table)?;
                found.push((self.listed_if_shared(&table)?, imported.figures));
            }
        }
        for (table, figures) in found {
            self.resolver().update_statistics(&table, |table, change| {
                import_figures(table, change, figures)
            })?;
        }
        Ok(())
    }
}

/// Reads a file in UTF-8, or in the encoding that its byte order mark names.
fn read_text(path: &Path) -> Result<String> {
    let unreadable = |cause: std::io::Error| Error::reading(path, cause);
    let file = File::open(path).map_err(unreadable)?;
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(file);

    let mut text = String::new();
    let mut limited = decoded.take(MAX_FILE_BYTES);
    limited.read_to_string(&mut text).map_err(unreadable)?;
    if text.len() as u64 == MAX_FILE_BYTES {
        let cause = "a file of statistics may have at most 1 GiB";
        return Err(Error::reading(path, cause));
    }
    Ok(text)
}

fn parse_file(text: &str, for_table: Option<&Name>) -> Result<Vec<ImportedTable>> {
    let is_export = text.trim_start().starts_with('{') && text.contains("\"costql_statistics\"");
    if is_export {
        return parse_export(text);
    }

    let tables = pasted::parse(text, for_table)?;
    if tables.is_empty() {
        bail!(
            "INVALID_STATISTICS",
            "It is no export, and has no CREATE TABLE, SHOW STATISTICS document, \
             DESC FORMATTED output or TABLE_PARAMS."
        );
    }
    Ok(tables)
}

fn parse_export(text: &str) -> Result<Vec<ImportedTable>> {
    let damaged =
        |cause: serde_json::Error| error!("INVALID_STATISTICS", "The export is damaged: {cause}.");

    // The version comes first, since a later format may have another shape.
    let document: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
    if let Some(version) = document["costql_statistics"].as_u64()
        && version > VERSION
    {
        bail!(
            "INVALID_STATISTICS",
            "The export has version {version}, and this costql reads up to {VERSION}."
        );
    }

    let export: Export = serde_json::from_value(document).map_err(damaged)?;
    export
        .tables
        .into_iter()
        .map(|table| ImportedTable::from_export(table, &export.database))
        .collect()
}

impl ImportedTable {
    fn from_export(table: ExportedTable, database: &str) -> Result<Self> {
        let mut columns = Vec::new();
        for (name, type_text) in table.columns {
            columns.push(ColumnDefinition::new(name, parse_type(&type_text)?));
        }
        Ok(Self {
            database: Some(database.to_owned()),
            name: table.name,
            columns,
            partitioned_by: table.partitioned_by,
            view: table.view,
            view_settings: table.view_settings.unwrap_or_default(),
            figures: table.statistics,
        })
    }

    pub fn has_figures(&self) -> bool {
        self.figures != Figures::default()
    }

    /// A few words for the notice on what was imported.
    fn summary(&self) -> String {
        if self.view.is_some() {
            return "a view".to_owned();
        }
        let rows = match self.figures.num_rows {
            Some(rows) => plural(rows as usize, "row"),
            None => "no row count".to_owned(),
        };
        let columns = plural(self.figures.column_statistics.len(), "column");
        format!("{rows}, figures for {columns}")
    }

    /// The definition of the view, or of a table that has no data.
    fn definition(&self, database: DatabaseName) -> Result<TableDefinition> {
        let columns = partitions_last(self.columns.clone(), &self.partitioned_by)?;
        let body = match self.view.clone() {
            Some((text, outputs)) => Body::View(View {
                text,
                outputs,
                database,
                zone: self.view_settings.zone.clone(),
                semantics: self.view_settings.semantics,
                ..View::default()
            }),
            None => Body::Files(Storage {
                partition_columns: self.partitioned_by.len(),
                ..Storage::external(Provider::default(), Location::default())
            }),
        };
        Ok(TableDefinition::new(columns, body))
    }
}

/// Creates the table if need be, and gives it the figures. An existing view, or a table with data,
/// keeps its definition.
fn import_table(imported: ImportedTable, name: &TableName, change: &Change) -> Result<()> {
    let database = &name.namespace;
    check_name(database)?;
    check_name(&name.name)?;
    refuse_system(database)?;
    change.ensure_database(database)?;

    let existing = change.table(name)?;
    if existing.as_ref().is_none_or(Table::has_no_data) && !imported.columns.is_empty() {
        if let Some(existing) = &existing {
            change.drop_table(existing, None, Disposal::Delete)?;
        }
        change.create(&Table::new(
            name.clone(),
            imported.definition(name.database())?,
        ))?;
    }

    let Some(mut table) = change.table(name)? else {
        bail!(
            "TABLE_OR_VIEW_NOT_FOUND",
            "There are figures for {name}, and no such table. \
             Put its SHOW CREATE TABLE in the file."
        );
    };
    if !imported.has_figures() {
        return Ok(());
    }
    refuse_view(&table)?;
    import_figures(&mut table, change, imported.figures)?;
    change.save(&table)
}

fn refuse_view(table: &Table) -> Result<()> {
    if table.is_view() {
        bail!(
            "INVALID_STATISTICS",
            "{} is a view, and only a table keeps statistics.",
            table.sql_name()
        );
    }
    Ok(())
}

fn import_figures(table: &mut Table, change: &Change, figures: Figures) -> Result<()> {
    // What was measured on a copy of the table would contradict the imported figures.
    if !table.statistics.is_invented && figures.num_rows.is_some() {
        drop_statistics(table, change)?;
        table.statistics.columns.clear();
        table.statistics.counted = None;
    }
    apply_figures(table, change, figures)
        .map_err(|error| error.with_note(format_args!("This is the table {}.", table.full_name)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PASTED: &str = include_str!("../../../../tests/fixtures/pyspark_output.txt");

    /// A row of TABLE_PARAMS in each layout that a client may print it in.
    fn layouts(key: &str, value: u64) -> [String; 4] {
        [
            format!("|7|{key} |{value}  |"),
            format!("7\t{key}\t{value}"),
            format!("7,\"{key}\",{value}"),
            format!("{key}={value}"),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(300))]

        #[test]
        fn damaged_text_is_read_or_refused(
            edits in prop::collection::vec(
                (0..PASTED.len(), 0..40usize, "[ |,\t\n(){}\"0-9a.-]{0,3}"),
                1..6,
            )
        ) {
            let mut text = PASTED.to_owned();
            for (start, length, replacement) in edits {
                let range = start.min(text.len())..(start + length).min(text.len());
                text.replace_range(range, &replacement);
            }
            if let Err(error) = parse_file(&text, None) {
                prop_assert_ne!(error.class(), "INTERNAL_ERROR");
            }
        }

        #[test]
        fn figures_survive_every_layout(
            rows in 0..i64::MAX as u64,
            distinct in 0..1000u64,
            layout in 0..4usize,
        ) {
            let first = layouts("spark.sql.statistics.numRows", rows);
            let second = layouts("spark.sql.statistics.colStats.a.b.distinctCount", distinct);
            let text = format!("{}\r\n{}", first[layout], second[layout]);

            let table = Name(vec!["t".to_owned()]);
            let figures = parse_file(&text, Some(&table)).unwrap().remove(0).figures;
            prop_assert_eq!(figures.num_rows, Some(rows));
            prop_assert_eq!(figures.column_statistics["a.b"].distinct_count, Some(distinct));
        }
    }
}
