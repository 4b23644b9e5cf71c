//! Decides which rows of a file one thread reads.
//!
//! A split covers the row groups that start within its bytes. The splits of n threads may have the
//! same bytes, and differ only in their `share`. Each thread then cuts the row groups into the same
//! slices, and takes every nth of them. So all threads have work even if the file has few row
//! groups, or the rows that pass the filter lie together.

use std::ops::Range;

use super::{Footer, row_group_offset};
use crate::base::progress::Progress;
use crate::expr::Expr;
use crate::formats::Split;

/// Fewer rows are not worth decoding their row group's dictionaries once more.
const MIN_SLICE_ROWS: usize = 20_000;
/// Threads alternate at least this often, so that they share any long run of rows that pass.
const MAX_SLICE_ROWS: usize = 1 << 18;
/// With fewer row groups than this for each thread, every thread gets a slice of each.
const MIN_ROW_GROUPS_PER_THREAD: usize = 2;

/// Consecutive rows of one row group.
pub struct Slice {
    pub row_group: usize,
    /// The rows are counted from the row group's first.
    pub rows: Range<usize>,
}

impl Slice {
    /// Adds this slice's part of its row group's bytes to the statement's progress.
    pub fn report_progress(&self, footer: &Footer, progress: &Progress) {
        let row_group = &footer.row_groups()[self.row_group];
        let all_bytes = row_group.compressed_size() as f64;
        let all_rows = row_group.num_rows().max(1) as f64;
        progress.advance((all_bytes * self.rows.len() as f64 / all_rows) as u64);
    }
}

/// The slices that the reader of `split` is to read, in the file's order.
pub fn assigned_slices(footer: &Footer, split: &Split) -> Vec<Slice> {
    let row_groups = footer.row_groups();
    let mut slices = Vec::new();
    let mut slice_number = 0;
    for (row_group, metadata) in row_groups.iter().enumerate() {
        if !split.bytes.contains(&row_group_offset(metadata)) {
            continue;
        }
        let rows = metadata.num_rows().max(0) as usize;
        let count = slice_count(split, rows, row_group, row_groups.len());
        for index in 0..count {
            if slice_number % split.share.count == split.share.index {
                slices.push(Slice {
                    row_group,
                    rows: rows * index / count..rows * (index + 1) / count,
                });
            }
            slice_number += 1;
        }
    }
    slices
}

/// How many slices to cut a `row_group` of `rows` rows into, in a file of `row_groups`.
fn slice_count(split: &Split, rows: usize, row_group: usize, row_groups: usize) -> usize {
    let threads = split.share.count;
    // From an object store, each thread would fetch the whole row group for its slice.
    let is_remote = split.file.location.is_remote();
    if threads == 1 || is_remote {
        return 1;
    }

    let mut count = rows.div_ceil(MAX_SLICE_ROWS);
    // The last row groups, which are too few to go round, would leave some threads idle.
    let is_left_over = row_group >= row_groups - row_groups % threads;
    if is_left_over || row_groups < MIN_ROW_GROUPS_PER_THREAD * threads {
        count = count.max(threads);
    }
    count.min(rows / MIN_SLICE_ROWS).max(1)
}

/// Removes the slices of the row groups in which no row can meet `predicate`, by the footer's
/// statistics. Returns how many slices it removed.
pub fn prune(
    slices: &mut Vec<Slice>,
    footer: &Footer,
    predicate: &Expr,
    progress: &Progress,
) -> usize {
    let Some(ruled_out) = footer.ruled_out(predicate) else {
        return 0;
    };
    let mut removed = 0;
    for slice in slices.extract_if(.., |slice| ruled_out.value(slice.row_group)) {
        slice.report_progress(footer, progress);
        removed += 1;
    }
    removed
}

/// Counts the row groups whose first slice is among `slices`. Summed over the threads of a scan,
/// that counts each row group once.
pub fn count_row_groups(slices: &[Slice]) -> usize {
    slices.iter().filter(|slice| slice.rows.start == 0).count()
}
