//! Statistics that were not measured here: exported, imported, set by hand or scaled.
//!
//! They let a user ask how a query would be planned on tables that are not at hand. Every such
//! statement comes down to some [`Figures`], which [`apply_figures`] checks and stores. The table's
//! statistics are then marked as invented, until an ANALYZE drops them.

mod export;
mod import;
mod pasted;

use std::sync::Arc;

use base64::prelude::*;
use datafusion::arrow::array::Int64Array;

use super::Command;
use super::recording::{drop_statistics, forget_partition_totals};
use crate::base::error::{Result, bail};
use crate::base::schema::Properties;
use crate::catalog::{Change, Table};
use crate::frontend::sql::StatisticsChange;
use crate::statistics::figures::{ColumnFigures, Figures};
use crate::statistics::sketches::{ColumnBlob, CommonValues, encode_blob};
use crate::statistics::{CollectionSource, ColumnStatistics, Coverage, Totals, fingerprint};
use crate::tables::now;

/// A column with more than this many distinct values for each row is taken to gain values as its
/// table grows.
const GROWING_SHARE: f64 = 0.1;
/// A scaled count stops here, well within a BIGINT.
const MAX_SCALED_COUNT: f64 = i64::MAX as f64 / 2.0;

impl Command<'_> {
    /// Runs ALTER TABLE's SET, SCALE or DROP STATISTICS.
    pub(super) fn change_statistics(
        &mut self,
        table: &Table,
        wanted: StatisticsChange,
    ) -> Result<()> {
        let is_drop = matches!(wanted, StatisticsChange::Drop);
        if is_drop && table.is_shared() {
            let place = self
                .resolver()
                .catalog(&table.full_name.catalog)?
                .description();
            self.notices.push(format!(
                "Only the statistics that were kept locally are dropped. Any in {place} remain."
            ));
        }
        // Dropping needs no files, which may be gone.
        let table = if is_drop {
            table.clone()
        } else {
            self.listed_if_shared(table)?
        };

        self.resolver()
            .update_statistics(&table, |table, change| match wanted {
                StatisticsChange::Drop => drop_statistics(table, change),
                StatisticsChange::Scale(factor) => scale_table(table, change, factor),
                StatisticsChange::Set { column, values } => {
                    let figures = match column {
                        Some(column) => column_figures_by_hand(table, &column, &values)?,
                        None => table_figures_by_hand(&values)?,
                    };
                    apply_figures(table, change, figures)
                }
            })
    }

    /// A table of a shared catalog comes without its partitions, and with local statistics that
    /// nobody has checked against its files. Its snapshot mends both.
    fn listed_if_shared(&self, table: &Table) -> Result<Table> {
        if !table.is_shared() {
            return Ok(table.clone());
        }
        Ok(self.resolver().snapshot(table.clone())?.table.clone())
    }
}

fn table_figures_by_hand(values: &Properties) -> Result<Figures> {
    let mut figures = Figures::default();
    for (name, value) in values {
        figures.set(name, value)?;
    }
    Ok(figures)
}

/// The figures that a column has, with `values` in place of some of them.
fn column_figures_by_hand(table: &Table, column: &str, values: &Properties) -> Result<Figures> {
    let column = &table.definition.columns[table.column(column)?].name;
    let statistics = &table.statistics;
    let mut column_figures = match (statistics.atomic_column(column), statistics.counted) {
        (Some(known), Some(count)) => ColumnFigures::from_statistics(known, count.rows),
        _ => ColumnFigures::default(),
    };
    // A histogram would overrule the new figures, as the sample and the common values would.
    column_figures.histogram = None;
    for (name, value) in values {
        column_figures.set(name, value)?;
    }

    Ok(Figures {
        column_statistics: [(column.clone(), column_figures)].into(),
        ..Figures::default()
    })
}

/// Replaces those of a table's statistics that are given. All of them then count as describing the
/// files that the table has.
fn apply_figures(table: &mut Table, change: &Change, figures: Figures) -> Result<()> {
    let fingerprint = fingerprint(&change.files_of(table)?);
    let old_rows = table.statistics.counted.map(|count| count.rows);
    let rows = figures.num_rows.or(old_rows);
    let bytes = match (figures.size_in_bytes, rows) {
        (Some(bytes), _) => bytes,
        (None, Some(rows)) => estimate_bytes(table, rows),
        (None, None) => 0,
    };
    let counted = rows.map(|rows| Coverage {
        rows,
        bytes,
        fingerprint,
    });

    for (column, column_figures) in figures.column_statistics {
        apply_column_figures(table, change, &column, column_figures, counted)?;
    }

    let statistics = &mut table.statistics;
    for known in statistics.columns.values_mut() {
        if known.counted.is_foreign() && known.counted.rows == 0 {
            known.counted.rows = rows.unwrap_or(0).max(known.nulls);
        }
        known.counted.fingerprint = fingerprint;
        known.hidden = false;
    }
    statistics.shown = Some(Totals {
        bytes,
        rows,
        source: CollectionSource::Unknown,
        collected_at: now(),
    });
    statistics.counted = counted;
    statistics.sampled = counted;
    statistics.is_invented = true;
    statistics.stamp += 1;
    forget_partition_totals(table);
    Ok(())
}

/// The size of so many rows of a table: by its known rows if it has any, or else by its types.
fn estimate_bytes(table: &Table, rows: u64) -> u64 {
    if let Some(known) = table.statistics.counted
        && known.rows > 0
    {
        return (known.bytes as f64 * rows as f64 / known.rows as f64) as u64;
    }
    let columns = table.definition.columns.iter();
    let row_width = columns.map(|column| column.data_type.default_size()).sum();
    rows.saturating_mul(row_width)
}

/// Replaces a column's statistics and all its blobs. `counted` is the table's new count.
fn apply_column_figures(
    table: &mut Table,
    change: &Change,
    column: &str,
    figures: ColumnFigures,
    counted: Option<Coverage>,
) -> Result<()> {
    let definition = table.definition.columns[table.column(column)?].clone();
    let encoded_blobs = [
        (ColumnBlob::Sample, figures.sample.as_deref()),
        (ColumnBlob::CommonValues, figures.common_values.as_deref()),
        (ColumnBlob::Distinct, None),
        (ColumnBlob::Kll, None),
    ];
    for (kind, text) in encoded_blobs {
        let blob = match text.map(|text| BASE64_STANDARD.decode(text)) {
            None => None,
            Some(Ok(blob)) => Some(blob),
            Some(Err(cause)) => bail!(
                "INVALID_STATISTICS",
                "The sample or common values of `{column}` are damaged: {cause}."
            ),
        };
        let name = kind.name(&definition.name);
        change.set_blob(table, &name, blob.as_deref())?;
    }

    let Some(counted) = counted else {
        bail!(
            "INVALID_STATISTICS",
            "A column's statistics need its table's rows. \
             Run ALTER TABLE {} SET STATISTICS (num_rows = ...).",
            table.full_name.to_full_sql()
        );
    };
    // An imported sample has other rows than the one that the nested columns are in.
    if figures.sample.is_some() {
        let columns = table.statistics.columns.values_mut();
        for known in columns.filter(|known| known.nested_type.is_some()) {
            known.is_sampled = false;
        }
    }
    let statistics = figures.into_statistics(&definition, counted, now())?;
    table.statistics.columns.insert(definition.name, statistics);
    Ok(())
}

/// Multiplies a table's rows and bytes. Keys, and columns that are nearly keys, gain distinct
/// values. The other columns keep their values, and those values' shares.
fn scale_table(table: &mut Table, change: &Change, factor: f64) -> Result<()> {
    let Some(count) = table.statistics.counted else {
        bail!(
            "INVALID_STATISTICS",
            "{} has no statistics to scale. Run ANALYZE TABLE first.",
            table.sql_name()
        );
    };

    let sketches = change.sketches_of(table)?;
    let mut new_blobs = Vec::new();
    for column in &table.definition.columns {
        let Some(known) = table.statistics.columns.get_mut(&column.name) else {
            continue;
        };
        let common = sketches.common_values(&column.name, &column.data_type);
        let mut common_blob = None;
        if gains_values(known) {
            scale_distinct_values(known, factor);
            // The sample and the common values have none of the new values.
            known.is_sampled = false;
            known.has_common_values = false;
            new_blobs.push((ColumnBlob::Sample.name(&column.name), None));
        } else if let Some(common) = common {
            common_blob = Some(scaled_common_values(common, factor)?);
        }
        new_blobs.push((ColumnBlob::CommonValues.name(&column.name), common_blob));
        scale_rows(known, factor);
    }
    for (name, blob) in &new_blobs {
        change.set_blob(table, name, blob.as_deref())?;
    }

    let figures = Figures {
        num_rows: Some(scaled(count.rows, factor)),
        size_in_bytes: Some(scaled(count.bytes, factor)),
        ..Figures::default()
    };
    apply_figures(table, change, figures)
}

/// Whether a column would have more distinct values in a larger table.
fn gains_values(column: &ColumnStatistics) -> bool {
    let non_null_rows = column.counted.rows.saturating_sub(column.nulls);
    column.distinct as f64 > GROWING_SHARE * non_null_rows as f64
}

fn scale_distinct_values(column: &mut ColumnStatistics, factor: f64) {
    column.distinct = scaled(column.distinct, factor).max(1);
    if let Some(histogram) = &mut column.histogram {
        for bin in &mut histogram.bins {
            if bin.lower < bin.upper {
                bin.distinct = scaled(bin.distinct, factor);
            }
        }
    }
}

fn scale_rows(column: &mut ColumnStatistics, factor: f64) {
    column.counted.rows = scaled(column.counted.rows, factor);
    column.nulls = scaled(column.nulls, factor);
    column.distinct = column.distinct.min(column.counted.rows);
    if let Some(histogram) = &mut column.histogram {
        histogram.height *= factor;
    }
}

/// The blob of the same common values with scaled counts.
fn scaled_common_values(common: CommonValues, factor: f64) -> Result<Vec<u8>> {
    let scaled_count = |count: &f64| scaled(*count as u64, factor).max(1) as i64;
    let counts: Int64Array = common.counts.iter().map(scaled_count).collect();
    encode_blob(&[common.values, Arc::new(counts)])
}

fn scaled(count: u64, factor: f64) -> u64 {
    (count as f64 * factor).round().min(MAX_SCALED_COUNT) as u64
}
