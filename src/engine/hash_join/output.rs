//! Makes batches of the rows that a join has paired or kept.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result as EngineResult;
use itertools::Itertools;

use super::shape::{Kept, Projection, Shape, Source};
use super::table::Table;
use crate::base::footprint::{BATCH_BYTES, compact_array, used_bytes_of};
use crate::engine::keys::ABSENT;
use crate::expr::compile::batch_of;

/// Rows are gathered until they make a batch divided by this. Copying more together would cost more
/// than the operators above save.
const SMALL_BATCH_DIVISOR: usize = 4;
/// No more pieces are gathered than this, so that a rare match soon reaches a LIMIT.
const MAX_PIECES: usize = 64;
/// A batch that only repeats the longest list may be this many times as large as batches should.
/// Allowing for that list in full would make every batch short.
const MAX_OVERSIZE: usize = 8;

/// Rows of a probe batch, each with a row of the table.
pub struct Pairs {
    /// `None` stands for every row once, in which case the columns need no copy.
    pub probe: Option<UInt32Array>,
    /// A row without a partner has [`ABSENT`].
    pub build: Vec<u32>,
}

/// Gathers the output of probing one table.
pub struct Output<'a> {
    shape: &'a Shape,
    table: &'a Table,
    /// The gathered pieces of each column. Those of the table are fetched only for a whole batch.
    pieces: Vec<Vec<ArrayRef>>,
    piece_count: usize,
    piece_bytes: usize,
    build_rows: Vec<u32>,
    pub ready: VecDeque<RecordBatch>,
}

impl Pairs {
    pub fn probe_row(&self, pair: usize) -> u32 {
        let rows = self.probe.as_ref();
        rows.map_or(pair as u32, |rows| rows.value(pair))
    }

    fn probe_column(&self, array: &ArrayRef) -> EngineResult<ArrayRef> {
        match &self.probe {
            Some(rows) => Ok(take(array, rows, None)?),
            None => Ok(array.clone()),
        }
    }

    /// The columns that a condition reads. Every row must have a partner.
    pub fn project(
        &self,
        projection: &Projection,
        table: &Table,
        probe: &RecordBatch,
    ) -> EngineResult<RecordBatch> {
        let build_rows = UInt32Array::from(self.build.clone());
        let mut arrays = Vec::new();
        for source in &projection.sources {
            arrays.push(match source {
                Source::Build(position) => take(&table.columns[*position], &build_rows, None)?,
                Source::Probe(position) => self.probe_column(probe.column(*position))?,
                Source::Mark => unreachable!("a join's condition cannot read its own mark"),
            });
        }
        let schema = projection.schema.clone();
        Ok(batch_of(schema, arrays, build_rows.len())?)
    }
}

impl<'a> Output<'a> {
    pub fn new(shape: &'a Shape, table: &'a Table) -> Self {
        Self {
            shape,
            table,
            pieces: vec![Vec::new(); shape.output.sources.len()],
            piece_count: 0,
            piece_bytes: 0,
            build_rows: Vec::new(),
            ready: VecDeque::new(),
        }
    }

    /// Adds `pairs`. A mark join gives all the rows of `probe`, with which of them are `matched`.
    pub fn push(
        &mut self,
        probe: &RecordBatch,
        pairs: Pairs,
        matched: &[bool],
    ) -> EngineResult<()> {
        if pairs.build.is_empty() {
            return Ok(());
        }
        let enough_rows = self.table.batch_rows() / SMALL_BATCH_DIVISOR;
        let is_small = pairs.build.len() < enough_rows;
        if !is_small {
            self.flush()?;
        }
        for (source, pieces) in self.shape.output.sources.iter().zip(&mut self.pieces) {
            let mut piece = match source {
                Source::Build(_) => continue,
                Source::Probe(position) => pairs.probe_column(probe.column(*position))?,
                Source::Mark => Arc::new(BooleanArray::from(matched.to_vec())),
            };
            if is_small {
                // A few strings must not keep the pages of many batches in memory.
                piece = compact_array(&piece)?;
                self.piece_bytes += used_bytes_of(&piece);
            }
            pieces.push(piece);
        }
        self.piece_count += 1;
        if self.build_rows.is_empty() {
            self.build_rows = pairs.build;
        } else {
            self.build_rows.extend(pairs.build);
        }

        let is_full = self.piece_count == MAX_PIECES || self.piece_bytes >= BATCH_BYTES;
        if is_full || self.build_rows.len() >= enough_rows {
            self.flush()?;
        }
        Ok(())
    }

    /// Makes a batch of what has been gathered.
    pub fn flush(&mut self) -> EngineResult<()> {
        let rows = self.build_rows.len();
        if rows == 0 {
            return Ok(());
        }
        let build_rows = mem::take(&mut self.build_rows);
        let build_rows = if self.shape.outputs_pairs && self.shape.probe_rows == Kept::Unmatched {
            with_nulls(build_rows)
        } else {
            UInt32Array::from(build_rows)
        };

        let Projection { schema, sources } = &self.shape.output;
        let mut arrays = Vec::new();
        for (source, pieces) in sources.iter().zip(&mut self.pieces) {
            arrays.push(match (source, &pieces[..]) {
                (Source::Build(position), _) if self.table.rows == 0 => {
                    new_null_array(self.table.columns[*position].data_type(), rows)
                }
                (Source::Build(position), _) => {
                    take(&self.table.columns[*position], &build_rows, None)?
                }
                (_, [only]) => only.clone(),
                (_, several) => concat(&several.iter().map(AsRef::as_ref).collect_vec())?,
            });
            pieces.clear();
        }
        self.piece_count = 0;
        self.piece_bytes = 0;
        let batch = batch_of(schema.clone(), arrays, rows)?;
        self.ready.push_back(batch);
        Ok(())
    }
}

/// The size to allow for a row of `columns` that a join may repeat.
pub fn bytes_per_row(columns: &[ArrayRef]) -> usize {
    let bytes_of = |array: &ArrayRef| {
        let mean = used_bytes_of(array) / array.len().max(1);
        mean.max(longest_list_bytes(array) / MAX_OVERSIZE)
    };
    columns.iter().map(bytes_of).sum()
}

/// About the most that repeating one value copies. A string is not copied, but a list is.
fn longest_list_bytes(array: &dyn Array) -> usize {
    let (offsets, elements) = match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            (lists.offsets(), lists.values().as_ref())
        }
        DataType::Map(..) => (
            array.as_map().offsets(),
            array.as_map().entries() as &dyn Array,
        ),
        DataType::Struct(_) => {
            let members = array.as_struct().columns().iter();
            return members.map(|member| longest_list_bytes(member)).sum();
        }
        _ => return 0,
    };
    let longest = offsets.lengths().max().unwrap_or(0);
    longest * (used_bytes_of(elements) / elements.len().max(1)) + longest_list_bytes(elements)
}

/// The `rows`, with a NULL for each that is absent.
fn with_nulls(mut rows: Vec<u32>) -> UInt32Array {
    if !rows.contains(&ABSENT) {
        return UInt32Array::from(rows);
    }
    let present = BooleanBuffer::collect_bool(rows.len(), |at| rows[at] != ABSENT);
    for row in &mut rows {
        *row = if *row == ABSENT { 0 } else { *row };
    }
    UInt32Array::new(rows.into(), Some(NullBuffer::new(present)))
}

/// Those of a table's `rows` that are output without a partner, once all of the probe side has come.
pub fn kept_build_rows(
    shape: &Shape,
    table: &Table,
    rows: Range<u32>,
) -> EngineResult<RecordBatch> {
    let marks = rows.clone().map(|row| table.is_marked(row)).collect_vec();
    let mut kept = positions(marks.iter().map(|mark| shape.build_rows.includes(*mark)));
    for row in &mut kept {
        *row += rows.start;
    }
    let kept = UInt32Array::from(kept);

    let Projection { schema, sources } = &shape.output;
    let mut arrays = Vec::new();
    for (source, field) in sources.iter().zip(schema.fields()) {
        arrays.push(match source {
            Source::Build(position) => take(&table.columns[*position], &kept, None)?,
            Source::Probe(_) => new_null_array(field.data_type(), kept.len()),
            Source::Mark => Arc::new(BooleanArray::from(marks.clone())),
        });
    }
    Ok(batch_of(schema.clone(), arrays, kept.len())?)
}

/// The positions of the flags that are true. It has no branch, which would often be mispredicted.
pub fn positions(flags: impl ExactSizeIterator<Item = bool>) -> Vec<u32> {
    let mut positions = vec![0; flags.len()];
    let mut count = 0;
    for (position, flag) in flags.enumerate() {
        positions[count] = position as u32;
        count += usize::from(flag);
    }
    positions.truncate(count);
    positions
}
