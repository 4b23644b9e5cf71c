//! Reads one split of an ORC file, batch by batch.
//!
//! A split covers the stripes that start within its bytes. Threads that share a split cut each
//! stripe into *slices* of row groups, and take those in turns. A slice is pruned first by its
//! stripe's statistics, and then by those of its row groups. The rows that are left are decoded,
//! and then filtered.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray};
use itertools::Itertools;
use orc_rust::proto::r#type::Kind;

use super::column::ColumnReader;
use super::footer::Footer;
use super::format::OrcOptions;
use super::schema::{Parts, Projection, ROOT, find_column};
use super::statistics::{row_group_bounds, stripe_bounds};
use super::stripe::Stripe;
use crate::base::error::{Error, Result};
use crate::base::footprint::rows_per_batch;
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::{Column, Expr};
use crate::formats::batch_filter::BatchFilter;
use crate::formats::bounds::pruning_column;
use crate::formats::runtime_filter::RuntimeFilter;
use crate::formats::{DataFile, Reader, RowStream, Rows, Split};
use crate::storage::Handle;

/// Fewer row groups are not worth decoding their stripe's dictionaries once more.
const MIN_SLICE_ROW_GROUPS: usize = 2;

/// Consecutive row groups of one stripe.
struct Slice {
    stripe: usize,
    row_groups: Range<usize>,
}

/// A predicate that bounds can decide.
struct PruningPredicate {
    predicate: Expr,
    column: Projection,
    /// For each stripe, whether no row of it can meet the predicate.
    ruled_out_stripes: Option<BooleanArray>,
    /// The run-time filter whose range of keys it is, if it is one's.
    source: Option<Arc<RuntimeFilter>>,
}

pub fn read(reader: &Arc<Reader>, split: &Split) -> Result<RowStream> {
    let footer = Footer::load(&split.file)?;
    let columns = reader.decoded_columns();
    let mut scan = SplitScan {
        reader: reader.clone(),
        handle: split.file.open()?,
        zone: timestamp_zone(reader),
        row: project_row(reader, &footer, &columns, &split.file)?,
        pruning_predicates: pruning_predicates(reader, &footer),
        filter: BatchFilter::new(reader, &columns)?,
        slices: assigned_slices(&footer, split).into_iter(),
        footer,
        stripe: None,
        runs: Vec::new().into_iter(),
        row_reader: None,
        unread_rows: 0,
    };
    let location = split.file.location.clone();
    Ok(Box::new(std::iter::from_fn(move || {
        let batch = scan.next_batch().map_err(|cause| {
            let failed_request = scan.handle.failure();
            failed_request.unwrap_or_else(|| location.read_error(cause.message()))
        });
        batch.transpose()
    })))
}

fn timestamp_zone(reader: &Reader) -> Zone {
    reader.options.zone.unwrap_or(reader.zone)
}

/// Finds a column of the table in a file. A partition column is in none.
fn project(reader: &Reader, footer: &Footer, column: &Column) -> Result<Option<Projection>> {
    let data_columns = &reader.columns[..reader.data_columns];
    let Some(position) = data_columns.iter().position(|other| other == column) else {
        return Ok(None);
    };
    let by_position = OrcOptions::parse(&reader.options)?.by_position;
    let id = find_column(footer, position, &column.name, by_position)?;
    id.map(|id| Projection::new(footer, id, &column.data_type))
        .transpose()
}

/// The file's rows as structs of `columns`, or `None` if they are only counted.
fn project_row(
    reader: &Reader,
    footer: &Footer,
    columns: &[Column],
    file: &DataFile,
) -> Result<Option<Projection>> {
    if columns.is_empty() {
        return Ok(None);
    }
    let mut projections = Vec::new();
    for column in columns {
        let name_column = |error: Error| {
            error.with_note(format_args!("It is in `{column}` of {}.", file.location))
        };
        projections.push(project(reader, footer, column).map_err(name_column)?);
    }
    let member = |column: &Column| (column.name.to_string(), column.data_type.clone());
    let members: Arc<[_]> = columns.iter().map(member).collect();
    Ok(Some(Projection {
        id: ROOT,
        kind: Kind::Struct,
        wanted: Type::Struct(members.clone()),
        parts: Parts::Struct(members, projections),
    }))
}

fn pruning_predicates(reader: &Reader, footer: &Footer) -> Vec<PruningPredicate> {
    let prepare = |predicate: Expr, source: Option<&Arc<RuntimeFilter>>| {
        let column = project(reader, footer, pruning_column(&predicate)?).ok()??;
        let bounds = stripe_bounds(footer, &column, timestamp_zone(reader));
        Some(PruningPredicate {
            ruled_out_stripes: bounds.and_then(|bounds| bounds.ruled_out(&predicate)),
            predicate,
            column,
            source: source.cloned(),
        })
    };
    let mut prepared = Vec::new();
    for predicate in &reader.pruning_predicates {
        prepared.extend(prepare(predicate.clone(), None));
    }
    for (column, filter) in &reader.runtime_filters {
        for predicate in filter.range_predicates(column) {
            prepared.extend(prepare(predicate, Some(filter)));
        }
    }
    prepared
}

impl PruningPredicate {
    fn note_pruning(&self) {
        if let Some(filter) = &self.source {
            filter.dropped.add(1);
        }
    }
}

/// The slices that the reader of `split` is to read, in the file's order.
fn assigned_slices(footer: &Footer, split: &Split) -> Vec<Slice> {
    // From an object store, each thread would fetch the whole stripe for its slice.
    let is_remote = split.file.location.is_remote();
    let max_slices = if is_remote { 1 } else { split.share.count };

    let mut slices = Vec::new();
    for (stripe, information) in footer.stripes.iter().enumerate() {
        if split.bytes.contains(&information.offset()) && information.number_of_rows() > 0 {
            let row_groups = footer.row_group_count(stripe);
            let count = (row_groups / MIN_SLICE_ROW_GROUPS).clamp(1, max_slices);
            slices.extend((0..count).map(|index| Slice {
                stripe,
                row_groups: row_groups * index / count..row_groups * (index + 1) / count,
            }));
        }
    }
    let from_first = slices.into_iter().skip(split.share.index);
    from_first.step_by(split.share.count).collect()
}

/// The state of one thread's reading of one split.
struct SplitScan {
    reader: Arc<Reader>,
    footer: Arc<Footer>,
    handle: Handle,
    zone: Zone,
    row: Option<Projection>,
    pruning_predicates: Vec<PruningPredicate>,
    filter: BatchFilter,
    /// The slices after the current one.
    slices: std::vec::IntoIter<Slice>,
    /// The stripe of the current slice, if it had to be opened.
    stripe: Option<Stripe>,
    /// The *runs* of the current slice after the current one. A run is row groups that are all read.
    runs: std::vec::IntoIter<Slice>,
    row_reader: Option<ColumnReader>,
    /// What is left of the current run.
    unread_rows: u64,
}

impl SplitScan {
    /// Reads the next batch, or returns `None` at the end. A batch in which no row passes is given
    /// too, so that a long search can be interrupted.
    fn next_batch(&mut self) -> Result<Option<Rows>> {
        while self.unread_rows == 0 {
            if let Some(run) = self.runs.next() {
                self.start_run(run)?;
            } else if let Some(slice) = self.slices.next() {
                self.start_slice(slice)?;
            } else {
                return Ok(None);
            }
        }

        let batch_rows = rows_per_batch(self.reader.wanted.len() * size_of::<i64>());
        let count = self.unread_rows.min(batch_rows as u64) as usize;
        self.unread_rows -= count as u64;
        self.reader.rows_scanned.add(count);
        let arrays = match &mut self.row_reader {
            Some(rows) => rows.read(count)?.as_struct().columns().to_vec(),
            None => Vec::new(),
        };
        self.filter.apply(Rows { arrays, count }).map(Some)
    }

    fn start_slice(&mut self, slice: Slice) -> Result<()> {
        let runs = self.unpruned_runs(&slice)?;
        let read_count: usize = runs.iter().map(ExactSizeIterator::len).sum();
        let count = slice.row_groups.len();
        self.reader.row_groups.add(count);
        self.reader.row_groups_skipped.add(count - read_count);
        let stripe_bytes = self.footer.stripes[slice.stripe].data_length();
        let row_group_bytes = stripe_bytes / self.footer.row_group_count(slice.stripe) as u64;
        self.reader.progress.advance(row_group_bytes * count as u64);

        let in_stripe = |row_groups| Slice {
            stripe: slice.stripe,
            row_groups,
        };
        self.runs = runs.into_iter().map(in_stripe).collect_vec().into_iter();
        Ok(())
    }

    /// The runs of a slice that statistics do not rule out. Opens their stripe if they are decoded.
    fn unpruned_runs(&mut self, slice: &Slice) -> Result<Vec<Range<usize>>> {
        for predicate in &self.pruning_predicates {
            let ruled_out = predicate.ruled_out_stripes.as_ref();
            if ruled_out.is_some_and(|stripes| stripes.value(slice.stripe)) {
                predicate.note_pruning();
                return Ok(Vec::new());
            }
        }
        let mut runs = vec![slice.row_groups.clone()];
        let Some(row) = &self.row else {
            return Ok(runs);
        };

        let ids = row.ids();
        let mut stripe = Stripe::open(&self.handle, &self.footer, slice.stripe)?;
        let can_prune = !self.pruning_predicates.is_empty() && slice.row_groups.len() > 1;
        if can_prune || slice.row_groups.start > 0 {
            stripe.load_row_indexes(&ids)?;
            runs = self.prune_row_groups(&stripe, slice.row_groups.clone());
        }
        if !runs.is_empty() {
            stripe.prefetch_values(&ids)?;
        }
        self.stripe = Some(stripe);
        Ok(runs)
    }

    fn prune_row_groups(&self, stripe: &Stripe, all: Range<usize>) -> Vec<Range<usize>> {
        let mut kept = all.clone().collect_vec();
        for pruning in &self.pruning_predicates {
            let bounds = row_group_bounds(stripe, all.clone(), &pruning.column, self.zone);
            if let Some(ruled_out) = bounds.and_then(|bounds| bounds.ruled_out(&pruning.predicate))
            {
                let count_before = kept.len();
                kept.retain(|row_group| !ruled_out.value(row_group - all.start));
                if kept.len() < count_before {
                    pruning.note_pruning();
                }
            }
        }
        let runs = kept.chunk_by(|earlier, later| earlier + 1 == *later);
        runs.map(|run| run[0]..run[0] + run.len()).collect()
    }

    fn start_run(&mut self, run: Slice) -> Result<()> {
        if let (Some(stripe), Some(row)) = (&mut self.stripe, &self.row) {
            let first = run.row_groups.start;
            self.row_reader = Some(ColumnReader::new(stripe, row, first, self.zone)?);
        }
        self.unread_rows = self.footer.rows_in(run.stripe, run.row_groups);
        Ok(())
    }
}
