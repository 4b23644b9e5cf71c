//! EXPORT STATISTICS, and the format of its file.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;

use base64::prelude::*;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result, bail};
use crate::base::schema::{ColumnDefinition, Name};
use crate::base::settings::Semantics;
use crate::base::types::text::plural;
use crate::catalog::{Body, Table};
use crate::session::commands::{Command, refuse_system};
use crate::statistics::figures::{ColumnFigures, Figures};
use crate::statistics::sketches::ColumnBlob;
use crate::storage::Location;

/// The version of the format that is written, which is also the latest that is read.
pub const VERSION: u64 = 1;

/// The JSON document of an export.
#[derive(Serialize, Deserialize)]
pub struct Export {
    /// The version of the format. The name of this key also marks the file as an export.
    pub costql_statistics: u64,
    pub database: String,
    pub tables: Vec<ExportedTable>,
}

#[derive(Serialize, Deserialize)]
pub struct ExportedTable {
    pub name: String,
    /// The name and the SQL type of each column.
    pub columns: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitioned_by: Vec<String>,
    /// For a view, the text of its query, and that query's own name for each column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<(String, Vec<String>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view_settings: Option<ViewSettings>,
    #[serde(default)]
    pub statistics: Figures,
}

/// The settings under which a view was made, and is read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ViewSettings {
    pub zone: Option<String>,
    pub semantics: Semantics,
}

impl Command<'_> {
    pub(in crate::session::commands) fn export_statistics(
        &mut self,
        database: Option<&Name>,
        path: &str,
        with_samples: bool,
    ) -> Result<()> {
        let database = self.database_or_current(database)?;
        let path = Location::parse_local(path, "exporting statistics to a file")?;
        refuse_system(&database.name)?;
        self.resolver().check_output(&path)?;

        let mut tables = Vec::new();
        for table in self.resolver().tables(&database)? {
            if let Err(refusal) = table.require_readable() {
                self.notices.push(refusal.message().to_owned());
                continue;
            }
            let table = self.with_current_columns(table);
            let table = self.resolver().with_checked_statistics(table);
            let table = self.resolver().with_column_figures(table)?;
            let mut exported = ExportedTable::new(&table);
            if with_samples {
                self.add_samples(&table, &mut exported.statistics);
            }
            tables.push(exported);
        }
        let export = Export {
            costql_statistics: VERSION,
            database: database.name,
            tables,
        };
        export.write(&path)?;

        let contents = if with_samples {
            "It holds sampled rows and common values, which are real data."
        } else {
            "It holds no sampled rows or common values. \
             Minima, maxima, the bounds of histograms and the text of views remain."
        };
        self.notices.push(format!(
            "Exported {} to {}. {contents}",
            plural(export.tables.len(), "table"),
            path.display()
        ));
        let unanalyzed = export.count_unanalyzed();
        if unanalyzed > 0 {
            let notice = format!("{unanalyzed} of them had not been analyzed.");
            self.notices.push(notice);
        }
        Ok(())
    }

    /// Adds the sample and the common values of each column to a table's exported figures.
    fn add_samples(&self, table: &Table, figures: &mut Figures) {
        let sketches = self.resolver().sketches_of(table);
        for (name, column) in &mut figures.column_statistics {
            if table.statistics.columns[name].counted.is_foreign() {
                continue;
            }
            let encoded = |kind: ColumnBlob| {
                let blob = sketches.blob(&kind.name(name))?;
                Some(BASE64_STANDARD.encode(blob))
            };
            column.sample = encoded(ColumnBlob::Sample);
            // The counts of common values hold only for the number of rows that they were made of.
            let analyzed_rows = table.statistics.columns[name].counted.rows;
            if figures.num_rows == Some(analyzed_rows) {
                column.common_values = encoded(ColumnBlob::CommonValues);
            }
        }
    }
}

impl ExportedTable {
    /// Describes a table or a view, without samples and common values.
    fn new(table: &Table) -> Self {
        let name_and_type =
            |column: &ColumnDefinition| (column.name.clone(), column.data_type.sql());
        let partition_columns = table.partition_columns().iter();
        let view = match &table.definition.body {
            Body::View(view) => Some(view),
            _ => None,
        };
        Self {
            name: table.name().to_owned(),
            columns: table.definition.columns.iter().map(name_and_type).collect(),
            partitioned_by: partition_columns
                .map(|column| column.name.clone())
                .collect_vec(),
            view: view.map(|view| (view.text.clone(), view.outputs.clone())),
            view_settings: view.map(|view| ViewSettings {
                zone: view.zone.clone(),
                semantics: view.semantics,
            }),
            statistics: exported_figures(table),
        }
    }
}

/// The figures that costql's planner has of a table, be they hidden or not.
fn exported_figures(table: &Table) -> Figures {
    let statistics = &table.statistics;
    let Some(count) = statistics.counted else {
        return Figures {
            size_in_bytes: statistics.shown.as_ref().map(|totals| totals.bytes),
            ..Figures::default()
        };
    };
    let atomic = statistics.columns.iter();
    let atomic = atomic.filter(|(_, known)| known.nested_type.is_none());
    let columns = atomic.map(|(name, known)| {
        (
            name.clone(),
            ColumnFigures::from_statistics(known, count.rows),
        )
    });
    Figures {
        num_rows: Some(count.rows),
        size_in_bytes: Some(count.bytes),
        column_statistics: columns.collect(),
    }
}

impl Export {
    fn count_unanalyzed(&self) -> usize {
        let tables = self.tables.iter().filter(|table| table.view.is_none());
        tables
            .filter(|table| table.statistics.num_rows.is_none())
            .count()
    }

    /// Writes the file. It replaces an earlier export, and no other file.
    fn write(&self, path: &Path) -> Result<()> {
        if path.exists() && !is_export(path) {
            bail!(
                "PATH_ALREADY_EXISTS",
                "{} exists, and is not an earlier export.",
                path.display()
            );
        }
        self.write_atomically(path)
            .map_err(|cause| Error::writing(path, cause))
    }

    fn write_atomically(&self, path: &Path) -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(&serde_json::to_vec_pretty(self)?)?;
        file.persist(path)?;
        Ok(())
    }
}

fn is_export(path: &Path) -> bool {
    let Ok(file) = File::open(path) else {
        return false;
    };
    serde_json::from_reader::<_, Export>(BufReader::new(file)).is_ok()
}
