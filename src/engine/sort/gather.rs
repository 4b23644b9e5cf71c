//! Copies rows that are in memory into their sorted order, one batch at a time.

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat, interleave, take};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use itertools::{Either, Itertools};

use crate::base::error::Result;
use crate::base::footprint::compact_array;
use crate::expr::compile::batch_of;

/// Where the values of one column are taken from.
enum Source {
    Whole(ArrayRef),
    /// The column of each batch. One array of them all might overflow its offsets.
    Parts(Vec<ArrayRef>),
}

/// The rows of `batches` whose numbers are in `order`, in batches of `batch_rows`.
pub fn in_order(
    batches: Vec<RecordBatch>,
    order: Vec<u32>,
    schema: SchemaRef,
    batch_rows: usize,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    if order.len() == rows && order.is_sorted() {
        return Ok(Either::Left(batches.into_iter().map(Ok)));
    }

    let mut starts = vec![0];
    let mut columns = vec![Vec::new(); schema.fields().len()];
    for batch in batches {
        starts.push(starts[starts.len() - 1] + batch.num_rows());
        for (parts, array) in columns.iter_mut().zip(batch.columns()) {
            parts.push(array.clone());
        }
    }
    // The parts of each column are freed before the next is copied.
    let sources: Vec<Source> = columns.into_iter().map(Source::new).try_collect()?;

    let order = UInt32Array::from(order);
    let batches = (0..order.len()).step_by(batch_rows).map(move |start| {
        let rows = order.slice(start, batch_rows.min(order.len() - start));
        let arrays = sources.iter().map(|source| source.gather(&rows, &starts));
        batch_of(schema.clone(), arrays.try_collect()?, rows.len())
    });
    Ok(Either::Right(batches))
}

impl Source {
    fn new(parts: Vec<ArrayRef>) -> Result<Self> {
        let data_type = parts[0].data_type();
        if data_type.is_nested() || *data_type == DataType::Binary {
            return Ok(Source::Parts(parts));
        }
        let arrays = parts.iter().map(AsRef::as_ref).collect_vec();
        Ok(Source::Whole(concat(&arrays)?))
    }

    /// The values in `rows`. `starts` has the number of each batch's first row.
    fn gather(&self, rows: &UInt32Array, starts: &[usize]) -> Result<ArrayRef> {
        let values = match self {
            Source::Whole(array) => take(array, rows, None)?,
            Source::Parts(parts) => {
                let place_of = |row: &u32| {
                    let part = starts.partition_point(|start| *start <= *row as usize) - 1;
                    (part, *row as usize - starts[part])
                };
                let places = rows.values().iter().map(place_of).collect_vec();
                interleave(&parts.iter().map(AsRef::as_ref).collect_vec(), &places)?
            }
        };
        // The strings would keep those of the whole input in memory.
        compact_array(&values)
    }
}
