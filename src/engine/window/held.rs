//! Rows that a window reads more than once. They are held in memory if the pool allows, and else on
//! disk. Either way they are a list of *blocks*, and a [`Cursor`] has one block at hand.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::execution::memory_pool::MemoryReservation;

use crate::base::error::Result;
use crate::base::footprint::held_bytes;
use crate::engine::spill::{SpillWriter, SpilledRows};
use crate::engine::workspace::Workspace;
use crate::expr::compile::batch_of;

/// So many blocks are held whatever the pool says. Small partitions never need more.
const UNCONDITIONAL_BLOCKS: usize = 2;

/// Collects rows.
pub struct Holder {
    schema: SchemaRef,
    blocks: Vec<RecordBatch>,
    reservation: MemoryReservation,
    /// Once the pool has refused, this has all the rows.
    writer: Option<SpillWriter>,
    workspace: Workspace,
}

pub struct HeldRows {
    /// The number of each block's first row, and then the number of rows.
    starts: Vec<usize>,
    in_memory: Vec<RecordBatch>,
    on_disk: Option<SpilledRows>,
    _reservation: MemoryReservation,
}

/// Reads rows by their numbers, from blocks that it has decoded to `T`.
pub struct Cursor<T> {
    rows: Arc<HeldRows>,
    decode: fn(&RecordBatch) -> Result<T>,
    span: Range<usize>,
    block: Option<T>,
}

/// The schema of arrays that have these types.
pub fn schema_for(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let field = |(number, data_type): (usize, _)| Field::new(number.to_string(), data_type, true);
    let fields: Vec<Field> = types.into_iter().enumerate().map(field).collect();
    Arc::new(Schema::new(fields))
}

impl Holder {
    pub fn new(schema: SchemaRef, workspace: &Workspace) -> Self {
        Self {
            schema,
            blocks: Vec::new(),
            reservation: workspace.reservation("a window's partition"),
            writer: None,
            workspace: workspace.clone(),
        }
    }

    pub fn push(&mut self, arrays: Vec<ArrayRef>, rows: usize) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let block = batch_of(self.schema.clone(), arrays, rows)?;
        if let Some(writer) = &mut self.writer {
            return Ok(writer.push(&block)?);
        }
        let bytes = held_bytes(&block);
        self.blocks.push(block);
        if self.blocks.len() <= UNCONDITIONAL_BLOCKS {
            self.reservation.grow(bytes);
        } else if self.reservation.try_grow(bytes).is_err() {
            let mut writer = self.workspace.spill_writer(self.schema.clone());
            for block in self.blocks.drain(..) {
                writer.push(&block)?;
            }
            self.writer = Some(writer);
            self.reservation.free();
        }
        Ok(())
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.reservation.size()
    }

    pub fn finish(self) -> Result<Arc<HeldRows>> {
        let on_disk = self.writer.map(SpillWriter::finish).transpose()?;
        let held_lengths = self.blocks.iter().map(RecordBatch::num_rows);
        let mut starts = vec![0];
        for length in held_lengths.chain(on_disk.iter().flat_map(SpilledRows::chunk_rows)) {
            starts.push(starts[starts.len() - 1] + length);
        }
        Ok(Arc::new(HeldRows {
            starts,
            in_memory: self.blocks,
            on_disk,
            _reservation: self.reservation,
        }))
    }
}

impl HeldRows {
    pub fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// The block that has `row`, with the numbers of its rows.
    pub fn block_at(&self, row: usize) -> Result<(RecordBatch, Range<usize>)> {
        let number = self.starts.partition_point(|start| *start <= row) - 1;
        let block = match &self.on_disk {
            Some(spilled) => spilled.chunk(number)?,
            None => self.in_memory[number].clone(),
        };
        Ok((block, self.starts[number]..self.starts[number + 1]))
    }

    pub fn blocks(self: Arc<Self>) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let numbers = 0..self.starts.len() - 1;
        numbers.map(move |number| Ok(self.block_at(self.starts[number])?.0))
    }
}

impl<T> Cursor<T> {
    pub fn new(rows: &Arc<HeldRows>, decode: fn(&RecordBatch) -> Result<T>) -> Self {
        Self {
            rows: rows.clone(),
            decode,
            span: 0..0,
            block: None,
        }
    }

    /// The block that has `row`, with the numbers of its rows.
    #[inline]
    pub fn seek(&mut self, row: usize) -> Result<(&T, Range<usize>)> {
        if !self.span.contains(&row) {
            self.load(row)?;
        }
        let block = self.block.as_ref().expect("a span has its block");
        Ok((block, self.span.clone()))
    }

    #[cold]
    fn load(&mut self, row: usize) -> Result<()> {
        let (block, span) = self.rows.block_at(row)?;
        self.block = Some((self.decode)(&block)?);
        self.span = span;
        Ok(())
    }

    /// Calls `visit` with each block that has some of `rows`, and with their indexes in it.
    #[inline]
    pub fn scan(
        &mut self,
        mut rows: Range<usize>,
        mut visit: impl FnMut(&T, Range<usize>),
    ) -> Result<()> {
        while rows.start < rows.end {
            let (block, span) = self.seek(rows.start)?;
            let end = rows.end.min(span.end);
            visit(block, rows.start - span.start..end - span.start);
            rows.start = end;
        }
        Ok(())
    }
}

impl Cursor<ArrayRef> {
    pub fn of_first_column(rows: &Arc<HeldRows>) -> Self {
        Self::new(rows, |block| Ok(block.column(0).clone()))
    }
}
