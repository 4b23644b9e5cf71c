//! SHOW STATISTICS, as Databricks lays it out.

use chrono::SecondsFormat;
use serde_json::{Value, json};

use super::describe_json::{table_document, time_text};
use super::{Command, Reply, Shape};
use crate::base::error::Result;
use crate::base::schema::{ColumnDefinition, Name};
use crate::base::settings;
use crate::catalog::Table;
use crate::frontend::sql::ColumnChoice;
use crate::statistics::Totals;

impl Command<'_> {
    pub(super) fn show_statistics(
        &self,
        name: &Name,
        columns: Option<ColumnChoice>,
    ) -> Result<Reply> {
        let table = self.stored_table(name, "SHOW STATISTICS")?;
        // Only the columns' figures hold values of rows, and are worth listing every partition.
        let mut table = match columns {
            None if table.has_registered_partitions() => table,
            _ => self.resolver().with_checked_statistics(table),
        };
        let mut statistics = totals_json(table.statistics.shown.as_ref());
        if let Some(choice) = columns {
            table = self.resolver().with_column_figures(table)?;
            statistics["column_statistics"] = chosen_columns(&table, &choice)?
                .into_iter()
                .map(|column| {
                    (
                        column.name.clone(),
                        self.column_statistics_json(&table, column),
                    )
                })
                .collect();
        }

        let mut document = table_document(&table);
        document["statistics"] = statistics;
        Reply::cell("json_metadata", &document.to_string(), Shape::Json)
    }

    /// A column's figures, which are all null if it has no statistics.
    fn column_statistics_json(&self, table: &Table, column: &ColumnDefinition) -> Value {
        let known = table.statistics.shown_column(&column.name);
        let zone = Some(self.environment.zone);
        let mut figures = json!({
            "min": known.and_then(|known| known.shown_min(&column.data_type, zone)),
            "max": known.and_then(|known| known.shown_max(&column.data_type, zone)),
            "distinct_count": known.map(|known| known.distinct),
            "num_nulls": known.map(|known| known.nulls),
            "avg_len": known.map(|known| known.average_length),
            "max_len": known.map(|known| known.max_length),
            "has_histogram": known.map(|known| known.histogram.is_some()),
        });
        if self.settings().is_on(settings::MCV) {
            figures["has_mcv"] = json!(known.map(|known| known.has_common_values));
        }
        if self.settings().is_on(settings::KLL) {
            figures["has_kll_sketch"] = json!(known.map(|known| known.has_kll_sketch));
        }
        figures
    }
}

fn totals_json(totals: Option<&Totals>) -> Value {
    let Some(totals) = totals else {
        return json!({ "num_rows": null, "collection_source": null, "created_at": null });
    };
    json!({
        "size_in_bytes": totals.bytes,
        "num_rows": totals.rows,
        "collection_source": totals.source.to_string(),
        "created_at": totals.time().map(|time| time_text(time, SecondsFormat::Millis)),
    })
}

fn chosen_columns<'a>(
    table: &'a Table,
    choice: &ColumnChoice,
) -> Result<Vec<&'a ColumnDefinition>> {
    let columns = &table.definition.columns;
    match choice {
        ColumnChoice::All => {
            let atomic = columns.iter().filter(|column| {
                !column.data_type.is_nested() && !column.data_type.contains_variant()
            });
            Ok(atomic.collect())
        }
        ColumnChoice::Listed(names) => names
            .iter()
            .map(|name| Ok(&columns[table.column(name)?]))
            .collect(),
    }
}
