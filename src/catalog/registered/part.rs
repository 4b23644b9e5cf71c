//! Some of a table's registered partitions, and what they tell of its statistics.

use std::collections::HashMap;
use std::sync::Arc;

use super::RegisteredTable;
use crate::base::types::text::plural;
use crate::catalog::Table;
use crate::formats::{DataFile, file_key};
use crate::statistics::sketches::{FILES, SAMPLED_FILES, Sketches};

/// Some of a table's partitions, with their files. Nothing is known of the others.
pub struct Part {
    pub of: Arc<RegisteredTable>,
    /// Its list of partitions has only these.
    pub table: Table,
    pub sketches: Arc<Sketches>,
    pub files: Arc<[DataFile]>,
    pub notice: Option<String>,
    /// The number of partitions in the whole table, if all their names were fetched.
    pub all_partitions: Option<usize>,
}

impl Part {
    pub fn partition_count(&self) -> usize {
        self.table.contents.partitions.len()
    }

    /// Drops the table's local figures and blobs, if they are seen to hold rows that are gone.
    pub(super) fn check_local_statistics(&mut self) {
        if self.has_replaced_partition() {
            self.table.statistics.fall_back();
            self.sketches = Sketches::new(|_| None);
        }
        self.table.apply_partition_totals();
    }

    /// Whether one of its partitions was there when the table was sampled, and now has only other
    /// files.
    fn has_replaced_partition(&self) -> bool {
        let columns = self.table.statistics.columns.values();
        let sampled_columns = columns.filter(|column| column.is_sampled);
        let Some(sampled_at) = sampled_columns.map(|column| column.collected_at).max() else {
            return false;
        };
        let sampled_keys = self.sketches.file_rows(SAMPLED_FILES);
        let mut has_sampled_file = HashMap::new();
        for file in self.files.iter() {
            let is_sampled = sampled_keys.contains_key(&file_key(file));
            *has_sampled_file.entry(&file.partition).or_insert(false) |= is_sampled;
        }
        self.table.contents.partitions.iter().any(|partition| {
            partition.created_at <= sampled_at
                && has_sampled_file.get(&partition.values) == Some(&false)
        })
    }

    /// Those of its files that one of the statistics' lists of files lacks. Figures that come
    /// without such a list, as Spark's do, are taken to cover all.
    pub fn files_missing_from(&self, list: &str) -> Vec<DataFile> {
        let analyzed = self.sketches.file_rows(list);
        if analyzed.is_empty() {
            return Vec::new();
        }
        let is_missing = |file: &&DataFile| !analyzed.contains_key(&file_key(file));
        self.files.iter().filter(is_missing).cloned().collect()
    }

    /// How its files have changed since the table was analyzed, as far as that shows. A file that
    /// was only removed does not.
    pub fn staleness(&self) -> Option<String> {
        let lists = [SAMPLED_FILES, FILES].into_iter();
        let mut counts = lists.map(|list| self.files_missing_from(list).len());
        let added = counts.find(|count| *count > 0)?;
        Some(format!(
            "{} added to these partitions",
            plural(added, "file")
        ))
    }
}
