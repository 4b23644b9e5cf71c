//! The profile of a scan: from stored statistics, else from the files' metadata, else from their
//! sizes. This is the only part of the estimator that knows of catalogs and files.
//!
//! Where only some partitions were listed, the others are taken to be as they were analyzed.

mod files;
mod partitions;

use std::rc::Rc;

use datafusion::arrow::array::ArrayRef;

use super::attribute::StoredSample;
use super::guesses::UNKNOWN_CSV_BYTES;
use super::interval::ValueRange;
use super::profile::Profile;
use super::ranges;
use super::sourced::Sourced;
use super::summary::Summary;
use super::table::{AddedFiles, ColumnCounts, TableStatistics, table_profile};
use crate::catalog::{Part, TableSource};
use crate::expr::Column;
use crate::formats::DataFile;
use crate::plan::{Scan, Source};
use crate::statistics::nested::Omissions;
use crate::statistics::sketches::{CommonValues, FILES, SAMPLED_FILES};
use crate::statistics::{ColumnStatistics, Histogram, file_key, fingerprint, number};
pub use files::rows_in_metadata;
use files::{count_rows, summarize_column};
pub use partitions::filtered_scan_profile;

/// The statistics of a table in a catalog, set against the files that it has now.
struct SourceStatistics {
    source: TableSource,
    /// A hash that identifies the table's present files, if all were listed. Each stored figure has
    /// that of the files it was collected from, and is stale if the two differ.
    fingerprint: Option<u64>,
    rows: Sourced,
}

/// The profile of the rows that a scan reads, which are those of the partitions that it keeps.
pub fn scan_profile(scan: &Scan) -> Profile {
    let source = &scan.source;
    let statistics = Rc::new(SourceStatistics::new(scan));
    let whole_table = table_profile(statistics, &scan.table_columns).of_table(scan);
    if scan.partition_filters.is_empty() {
        return whole_table;
    }

    let pruned = whole_table.filtered(&scan.partition_filters);
    if source.table().has_no_data() {
        return pruned;
    }

    // The filters have shaped the weights, but the files that are left tell the rows better. If the
    // statistics are invented (imported, set by hand or scaled), the files' own rows are beside the
    // point, and only their share of the table is used.
    let rows = if source.table().statistics.is_invented {
        Sourced::from_summary(whole_table.rows() * share_of_partitions(scan))
    } else {
        count_rows(source, scan.files())
    };
    pruned
        .with_known_rows(rows.value, rows.source)
        .with_spread(ranges::of_table(rows.source))
}

/// Whether the table's files are not those that its samples were drawn from.
pub fn has_stale_sample(scan: &Scan) -> bool {
    SourceStatistics::new(scan).is_sample_stale()
}

/// The share of a table that its partition filters leave. It goes by the files' sizes or, for a
/// table that was imported without data, by the statistics.
pub fn share_of_partitions(scan: &Scan) -> f64 {
    if scan.partition_filters.is_empty() {
        return 1.0;
    }
    let table = scan.source.table();
    if table.has_no_data() {
        let table_rows = table
            .statistics
            .counted
            .map_or(1, |count| count.rows.max(1));
        return scan_profile(scan).rows() / table_rows as f64;
    }
    match &scan.source {
        TableSource::Whole(snapshot) => scan.bytes() as f64 / snapshot.bytes().max(1) as f64,
        TableSource::Part(part) => share_of_part(part, scan.bytes()),
        TableSource::Unlisted(_) => 1.0,
    }
}

/// The share of a table whose other partitions were not listed: of its recorded size, or else of its
/// partitions.
fn share_of_part(part: &Part, bytes: u64) -> f64 {
    let statistics = &part.table.statistics;
    match statistics.counted {
        Some(count) if count.bytes > 0 && !statistics.is_invented => {
            (bytes as f64 / count.bytes as f64).min(1.0)
        }
        _ => match part.all_partitions {
            Some(all) => part.partition_count() as f64 / all.max(1) as f64,
            None => 1.0,
        },
    }
}

/// The rows of a table whose other partitions were not listed. One that was never counted is taken
/// to be only this part, which is all that a scan of it needs.
fn rows_around_part(source: &TableSource, part: &Part) -> Sourced {
    let Some(count) = part.table.statistics.counted else {
        return count_rows(source, &part.files);
    };
    let added = count_rows(source, &part.files_missing_from(FILES));
    Sourced::from_summary(count.rows as f64 + added.value)
}

/// The rows of a table whose files have this fingerprint.
fn table_rows(source: &TableSource, files: &[DataFile], fingerprint: u64) -> Sourced {
    let table = source.table();
    let bytes = files.iter().map(|file| file.size).sum();
    if let Some(count) = table.statistics.counted
        && count.describes(fingerprint, bytes)
    {
        let source = if table.statistics.is_invented || count.is_foreign() {
            Source::Summary
        } else {
            Source::Exact
        };
        return Sourced::new(count.rows as f64, source);
    }

    if table.has_no_data() {
        // The table was imported with a size and no row count. The size is among the `shown`
        // totals, which are those that Spark would have.
        let bytes = table
            .statistics
            .shown
            .as_ref()
            .map_or(0, |totals| totals.bytes);
        let row_bytes = table.definition.columns.len() as f64 * UNKNOWN_CSV_BYTES;
        return Sourced::guessed(bytes as f64 / row_bytes);
    }
    count_rows(source, files)
}

impl SourceStatistics {
    fn new(scan: &Scan) -> SourceStatistics {
        let source = scan.source.clone();
        if let TableSource::Part(part) = &source {
            return SourceStatistics {
                rows: rows_around_part(&source, part),
                fingerprint: None,
                source,
            };
        }
        let files = source.listed_files().map_or(scan.files(), |files| &**files);
        let fingerprint = fingerprint(files);
        SourceStatistics {
            rows: table_rows(&source, files, fingerprint),
            fingerprint: Some(fingerprint),
            source,
        }
    }

    /// The listed files that the sample was not drawn from.
    fn unsampled_files(&self) -> Vec<DataFile> {
        match &self.source {
            TableSource::Whole(snapshot) => {
                let sampled = snapshot.sketches.file_rows(SAMPLED_FILES);
                let is_unsampled = |file: &&DataFile| !sampled.contains_key(&file_key(file));
                snapshot
                    .files
                    .iter()
                    .filter(is_unsampled)
                    .cloned()
                    .collect()
            }
            TableSource::Part(part) => part.files_missing_from(SAMPLED_FILES),
            TableSource::Unlisted(_) => Vec::new(),
        }
    }

    fn column(&self, column: &Column) -> Option<&ColumnStatistics> {
        let known = self.source.table().statistics.columns.get(&*column.name)?;
        // A struct of a table with a log may have gained fields.
        let nested_type = known.nested_type.as_ref();
        let has_same_type = nested_type.is_none_or(|data_type| *data_type == column.data_type);
        has_same_type.then_some(known)
    }

    fn is_sampled(&self, column: &Column) -> bool {
        self.column(column)
            .is_some_and(|statistics| statistics.is_sampled)
    }
}

impl TableStatistics for SourceStatistics {
    fn rows(&self) -> Sourced {
        self.rows
    }

    fn counts(&self, column: &Column) -> Option<ColumnCounts> {
        let statistics = self.column(column)?;
        let mut counts = ColumnCounts {
            rows: statistics.counted.rows as f64,
            nulls: statistics.nulls as f64,
            distinct: statistics.distinct as f64,
            average_length: statistics.average_length as f64,
        };
        // Another engine's figures may lack the rows, or contradict them.
        if statistics.counted.is_foreign() {
            if counts.rows == 0.0 {
                counts.rows = self.rows.value;
            }
            counts.nulls = counts.nulls.min(counts.rows);
            counts.distinct = counts.distinct.min(counts.rows - counts.nulls);
        }
        Some(counts)
    }

    fn range(&self, column: &Column) -> Option<ValueRange> {
        let (min, max) = self.column(column)?.bounds(&column.data_type)?;
        ValueRange::checked(number(&min)?, number(&max)?)
    }

    fn sample(&self, column: &Column) -> Option<ArrayRef> {
        if !self.is_sampled(column) {
            return None;
        }
        self.source
            .sketches()
            .sample(&column.name, &column.data_type)
    }

    fn omissions(&self, column: &Column) -> Option<Omissions> {
        if !self.is_sampled(column) {
            return None;
        }
        let sketches = self.source.sketches();
        Some(
            sketches
                .nested_sample(&column.name, &column.data_type)?
                .omissions,
        )
    }

    fn common_values(&self, column: &Column) -> Option<CommonValues> {
        // Any that are stored were counted in other rows than another engine's figures.
        if self
            .column(column)
            .is_some_and(|known| known.counted.is_foreign())
        {
            return None;
        }
        self.source
            .sketches()
            .common_values(&column.name, &column.data_type)
    }

    fn histogram(&self, column: &Column) -> Option<Histogram> {
        let known = self.column(column)?;
        if known.histogram.is_some() || known.is_sampled || !known.has_kll_sketch {
            return known.histogram.clone();
        }
        // A sample tells more than the sketch, which is therefore read only where there is none.
        let quantiles = self.source.sketches().quantiles(&column.name)?;
        let rows = known.counted.rows.saturating_sub(known.nulls);
        Some(Histogram::from_quantiles(&quantiles, rows, known.distinct))
    }

    fn is_sample_stale(&self) -> bool {
        let sampled = self.source.table().statistics.sampled;
        sampled.is_some_and(|count| match self.fingerprint {
            Some(fingerprint) => count.fingerprint != fingerprint,
            None => !self.unsampled_files().is_empty(),
        })
    }

    fn added_files(&self, column: &Column) -> Option<AddedFiles> {
        let counted = self.column(column)?.counted;
        if Some(counted.fingerprint) == self.fingerprint || counted.is_foreign() {
            return None;
        }

        let source = &self.source;
        let added = self.unsampled_files();
        let rows = count_rows(source, &added).value;
        if rows > 0.0 {
            Some(AddedFiles {
                rows,
                summary: summarize_column(source, &added, column),
            })
        } else {
            None
        }
    }

    fn summary_from_files(&self, column: &Column) -> Option<Summary> {
        summarize_column(&self.source, self.source.listed_files()?, column)
    }

    fn stored_sample(&self, column: &Column) -> Option<StoredSample> {
        self.is_sampled(column).then(|| StoredSample {
            sketches: self.source.sketches().clone(),
            name: column.name.to_string(),
        })
    }

    fn report_damaged_sample(&self) {
        self.source.sketches().note_damage();
    }
}
