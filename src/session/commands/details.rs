//! The details of a table or a partition, which DESCRIBE EXTENDED and SHOW TABLE EXTENDED list.

use itertools::Itertools;

use super::Command;
use super::reply::{Row, row};
use super::show_create::visible;
use crate::base::schema::Properties;
use crate::base::settings::secrets::shown_properties;
use crate::catalog::{Body, Table};
use crate::tables::Partition;
use crate::tables::partitions::partition_name;

/// A titled part of a table's description, which lists names and values.
pub struct DetailsSection {
    title: &'static str,
    pub entries: Vec<(&'static str, String)>,
}

impl DetailsSection {
    pub fn new(title: &'static str) -> Self {
        let entries = Vec::new();
        Self { title, entries }
    }

    pub fn rows(&self) -> Vec<Row> {
        let mut rows = vec![row(["", "", ""]), row([self.title, "", ""])];
        rows.extend(
            self.entries
                .iter()
                .map(|(name, value)| row([name, value, ""])),
        );
        rows
    }

    fn add(&mut self, name: &'static str, value: impl ToString) {
        self.entries.push((name, value.to_string()));
    }

    pub fn add_if_some(&mut self, name: &'static str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.add(name, value);
        }
    }

    fn add_buckets(&mut self, table: &Table) {
        if let Some(buckets) = table.storage().and_then(|storage| storage.buckets.as_ref()) {
            self.add("Num Buckets", buckets.count);
            self.add("Bucket Columns", names_text(&buckets.columns));
            self.add("Sort Columns", names_text(&buckets.sort_columns));
        }
    }

    fn add_format(&mut self, table: &Table) {
        if let Some(format) = table.shown_format() {
            self.add("Serde Library", &format.serde);
            self.add("InputFormat", &format.input_format);
            self.add("OutputFormat", &format.output_format);
        }
        let options = table.shown_options().and_then(properties_text);
        self.add_if_some("Storage Properties", options.as_deref().map(visible));
    }
}

impl Command<'_> {
    /// Where the files of a table, or of one of its partitions, are shown to be.
    pub(super) fn location_text(
        &self,
        table: &Table,
        partition: Option<&Partition>,
    ) -> Option<String> {
        if table.has_no_data() {
            return None;
        }
        if let Some(written) = table.refused_location() {
            return Some(written.to_owned());
        }
        let table_folder = self.resolver().file_table(table).ok()?.location;
        let Some(partition) = partition else {
            return Some(table_folder.with_scheme());
        };
        let folder = match &partition.location {
            Some(elsewhere) => elsewhere.clone(),
            None => table_folder.join(partition_name(table.partition_columns(), &partition.values)),
        };
        Some(folder.with_scheme())
    }

    /// A time as Java prints a date: `Tue Mar 03 09:15:00 UTC 2026`.
    pub(super) fn java_date_text(&self, milliseconds: i64) -> Option<String> {
        let local = self.environment.zone.local(milliseconds * 1000).ok()?;
        Some(format!(
            "{} {} {}",
            local.format("%a %b %d %H:%M:%S"),
            self.environment.zone_name,
            local.format("%Y")
        ))
    }

    fn created_text(&self, milliseconds: i64) -> String {
        let text = self
            .java_date_text(milliseconds)
            .filter(|_| milliseconds != 0);
        text.unwrap_or_else(|| "UNKNOWN".to_owned())
    }

    pub(super) fn table_details(&self, table: &Table, staleness: Option<String>) -> DetailsSection {
        let definition = &table.definition;
        let mut details = DetailsSection::new("# Detailed Table Information");
        details.add("Catalog", &table.full_name.catalog);
        details.add("Database", table.database());
        details.add("Table", table.name());
        details.add("Owner", &definition.owner);
        details.add("Created Time", self.created_text(definition.created_at));
        details.add("Last Access", "UNKNOWN");
        details.add("Created By", &definition.created_by);
        details.add("Type", table.kind().name());
        if table.storage().is_some() {
            details.add_if_some("Provider", table.shown_provider());
        }
        details.add_buckets(table);
        details.add_if_some("Version", table.log().map(|log| log.version));
        details.add_if_some("Comment", definition.comment.as_ref());
        if let Body::View(view) = &definition.body {
            details.add("View Text", &view.text);
            let shared = table.shared.as_ref();
            let original = shared.and_then(|shared| shared.original_text.as_ref());
            details.add_if_some("View Original Text", original);
            if !view.schema_mode.is_default() {
                details.add("View Schema Mode", view.schema_mode.words());
            }
            details.add(
                "View Catalog and Namespace",
                format!("{}.{}", view.database.catalog, view.database.name),
            );
            if original.is_some() && !view.outputs.is_empty() {
                details.add("View Query Output Columns", names_text(&view.outputs));
            }
        }
        details.add_if_some("Table Properties", properties_text(&definition.properties));

        if let Some(totals) = &table.statistics.shown {
            details.add("Statistics", totals_text(totals.bytes, totals.rows));
        }
        details.add_if_some("Statistics Version", table.statistics.version);
        if let Some(change) = staleness {
            details.add("Statistics State", format!("stale: {change}"));
        }

        details.add_if_some("Location", self.location_text(table, None));
        details.add_format(table);
        if has_partitions_in_catalog(table) {
            details.add("Partition Provider", "Catalog");
        }
        details
    }

    /// How a table is stored, which follows the details of one of its partitions.
    pub(super) fn storage_details(&self, table: &Table) -> DetailsSection {
        let mut details = DetailsSection::new("# Storage Information");
        details.add_buckets(table);
        details.add_if_some("Location", self.location_text(table, None));
        details.add_format(table);
        details
    }

    pub(super) fn partition_details(&self, table: &Table, partition: &Partition) -> DetailsSection {
        let values = table
            .partition_columns()
            .iter()
            .zip(&partition.values)
            .map(|(column, value)| {
                format!("{}={}", column.name, value.as_deref().unwrap_or("null"))
            })
            .join(", ");

        let mut details = DetailsSection::new("# Detailed Partition Information");
        details.add("Database", table.database());
        details.add("Table", table.name());
        details.add("Partition Values", format!("[{values}]"));
        details.add_if_some("Location", self.location_text(table, Some(partition)));
        details.add("Created Time", self.created_text(partition.created_at));
        details.add("Last Access", "UNKNOWN");
        if let Some(bytes) = partition.bytes {
            details.add("Partition Statistics", totals_text(bytes, partition.rows));
        }
        details
    }
}

/// Whether Spark would say that the catalog provides the table's partitions.
pub fn has_partitions_in_catalog(table: &Table) -> bool {
    match (&table.shared, table.storage()) {
        (Some(_), Some(storage)) => storage.is_hive || storage.has_registered_partitions,
        _ => !table.has_log() && !table.partition_columns().is_empty(),
    }
}

/// Names as ``[`a`, `b`]``.
fn names_text(names: &[String]) -> String {
    let quoted = names.iter().map(|name| format!("`{name}`"));
    format!("[{}]", quoted.format(", "))
}

/// Properties as `[a=1, b=2]`, with secrets hidden, if there are any.
fn properties_text(properties: &Properties) -> Option<String> {
    if properties.is_empty() {
        return None;
    }
    let shown = shown_properties(properties);
    let pairs = shown.iter().map(|(key, value)| format!("{key}={value}"));
    Some(format!("[{}]", pairs.format(", ")))
}

pub fn totals_text(bytes: u64, rows: Option<u64>) -> String {
    match rows {
        Some(rows) => format!("{bytes} bytes, {rows} rows"),
        None => format!("{bytes} bytes"),
    }
}
