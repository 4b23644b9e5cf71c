//! The memory that batches take.
//!
//! An Arrow array may be a small part of its buffers: a slice of a longer array, or a few strings
//! that point into a decoded page. So a batch has two sizes. It *holds* all of its buffers, and its
//! rows *use* some of their bytes. Rows that repeat one long string use more than is held.

use std::cell::Cell;
use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray,
    UInt32Array,
};
use datafusion::arrow::compute::{take, take_arrays};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::utils::memory::get_record_batch_memory_size;

use super::error::Result;

/// The most rows in a batch. It is DataFusion's default.
pub const BATCH_ROWS: usize = 8192;
/// A batch of wide rows is cut short near this size. Rows of up to 512 bytes fill a batch.
pub const BATCH_BYTES: usize = 4 << 20;
/// Planning gives up a sampled value that would take more than this for all rows of its sample.
pub const MAX_SAMPLE_BYTES: usize = 32 << 20;
/// An array is compacted only if its buffers are this much larger than twice its values.
const COMPACTION_SLACK_BYTES: usize = 16 << 10;

/// The size of a string's view. No value of variable size is taken to need less.
const VIEW_BYTES: usize = 16;

thread_local! {
    /// The size of the largest array so far, while this thread is in [`largest_noted`].
    static LARGEST_NOTED: Cell<Option<usize>> = const { Cell::new(None) };
}

/// How many rows of this size make a batch.
pub fn rows_per_batch(bytes_per_row: usize) -> usize {
    (BATCH_BYTES / bytes_per_row.max(1)).clamp(1, BATCH_ROWS)
}

/// The bytes that a value of a type takes, however small it is.
pub fn least_value_bytes(data_type: &DataType) -> usize {
    match data_type {
        DataType::Null | DataType::Boolean => 1,
        DataType::Struct(members) => {
            let types = members.iter().map(|member| member.data_type());
            types.map(least_value_bytes).sum()
        }
        other => other.primitive_width().unwrap_or(VIEW_BYTES),
    }
}

/// The bytes that a row takes, however small its values are.
pub fn least_row_bytes(schema: &Schema) -> usize {
    let types = schema.fields().iter().map(|field| field.data_type());
    types.map(least_value_bytes).sum()
}

/// The memory that holding `batch` takes, with each buffer counted once. Rows without columns count
/// too, or there would be no end to how many are held.
pub fn held_bytes(batch: &RecordBatch) -> usize {
    get_record_batch_memory_size(batch).max(batch.num_rows())
}

/// The bytes that the rows of `batch` refer to.
pub fn used_bytes(batch: &RecordBatch) -> usize {
    let columns = batch.columns().iter();
    columns.map(|array| used_bytes_of(array.as_ref())).sum()
}

/// The bytes that the values of `array` refer to.
pub fn used_bytes_of(array: &dyn Array) -> usize {
    let with_elements = |offsets: &[i32], elements: &dyn Array| {
        let start = offsets[0] as usize;
        let end = offsets[array.len()] as usize;
        size_of_val(offsets) + used_bytes_of(elements.slice(start, end - start).as_ref())
    };
    match array.data_type() {
        DataType::Utf8View => {
            let strings = array.as_string_view();
            let views = strings.views().inner().len();
            if strings.data_buffers().is_empty() {
                return views;
            }
            views + strings.total_buffer_bytes_used()
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            with_elements(lists.value_offsets(), lists.values().as_ref())
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            with_elements(maps.value_offsets(), maps.entries())
        }
        DataType::Struct(_) => {
            let members = array.as_struct().columns().iter();
            members.map(|member| used_bytes_of(member.as_ref())).sum()
        }
        other => match other.primitive_width() {
            Some(width) => width * array.len(),
            None => array.to_data().get_slice_memory_size().unwrap_or(0),
        },
    }
}

/// Adds to `bytes` what a copy of each value of `array` takes. A copy of a string shares its text.
pub fn add_copy_bytes(array: &dyn Array, bytes: &mut [usize]) {
    let mut add_ranges = |offsets: &[i32], bytes_before: &dyn Fn(usize) -> usize| {
        for (sum, range) in bytes.iter_mut().zip(offsets.windows(2)) {
            *sum += bytes_before(range[1] as usize) - bytes_before(range[0] as usize);
        }
    };
    let (offsets, elements): (_, &dyn Array) = match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            (lists.value_offsets(), lists.values().as_ref())
        }
        DataType::Map(..) => (array.as_map().value_offsets(), array.as_map().entries()),
        DataType::Binary => return add_ranges(array.as_binary::<i32>().value_offsets(), &|at| at),
        DataType::Struct(_) => {
            for member in array.as_struct().columns() {
                add_copy_bytes(member.as_ref(), bytes);
            }
            return;
        }
        flat => {
            let width = least_value_bytes(flat);
            return bytes.iter_mut().for_each(|sum| *sum += width);
        }
    };
    if !elements.data_type().is_nested() && *elements.data_type() != DataType::Binary {
        let width = least_value_bytes(elements.data_type());
        return add_ranges(offsets, &|at| at * width);
    }

    let first = offsets[0] as usize;
    let elements = elements.slice(first, offsets[array.len()] as usize - first);
    let mut bytes_before = vec![0; elements.len() + 1];
    add_copy_bytes(elements.as_ref(), &mut bytes_before[1..]);
    for at in 1..bytes_before.len() {
        bytes_before[at] += bytes_before[at - 1];
    }
    add_ranges(offsets, &|at| bytes_before[at - first]);
}

/// Runs `work`, and returns the used bytes of the largest array that it gave to [`note`].
pub fn largest_noted(work: impl FnOnce()) -> usize {
    LARGEST_NOTED.set(Some(0));
    work();
    LARGEST_NOTED.take().unwrap_or(0)
}

/// Tells of a value that an expression has made. It does nothing outside [`largest_noted`].
pub fn note(array: &dyn Array) {
    if let Some(largest) = LARGEST_NOTED.get() {
        LARGEST_NOTED.set(Some(largest.max(used_bytes_of(array))));
    }
}

/// A copy of so many `rows`, which are spread evenly over `batch`.
pub fn spread_rows(batch: &RecordBatch, rows: usize) -> Result<RecordBatch> {
    let middle_of = |stretch| ((2 * stretch + 1) * batch.num_rows() / (2 * rows)) as u32;
    let chosen = UInt32Array::from_iter_values((0..rows).map(middle_of));
    with_arrays(batch, take_arrays(batch.columns(), &chosen, None)?, rows)
}

fn with_arrays(batch: &RecordBatch, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        arrays,
        &options,
    )?)
}

/// Cuts `batch` into slices of `rows` rows.
pub fn slices(batch: RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> {
    let total = batch.num_rows();
    let starts = (0..total).step_by(rows);
    starts.map(move |start| batch.slice(start, rows.min(total - start)))
}

/// Cuts `batch` into slices that use at most `max_bytes` each, but for those of a single row.
pub fn slices_of_size(batch: RecordBatch, max_bytes: usize) -> impl Iterator<Item = RecordBatch> {
    // The rows may differ widely in size, so a slice that is too large is halved.
    let mut later = vec![batch];
    iter::from_fn(move || {
        let mut slice = later.pop()?;
        while slice.num_rows() > 1 && used_bytes(&slice) > max_bytes {
            let half = slice.num_rows() / 2;
            later.push(slice.slice(half, slice.num_rows() - half));
            slice = slice.slice(0, half);
        }
        Some(slice)
    })
}

/// The same rows, with each column copied that is a small part of its buffers.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let arrays = batch.columns().iter().map(compact_array);
    with_arrays(batch, arrays.collect::<Result<_>>()?, batch.num_rows())
}

/// The same values, copied if they are a small part of their buffers.
pub fn compact_array(array: &ArrayRef) -> Result<ArrayRef> {
    let held_bytes = array.get_buffer_memory_size();
    if held_bytes <= COMPACTION_SLACK_BYTES
        || held_bytes <= 2 * used_bytes_of(array.as_ref()) + COMPACTION_SLACK_BYTES
    {
        return Ok(array.clone());
    }
    // `take` copies all but the bytes of long strings.
    let all_rows = UInt32Array::from_iter_values(0..array.len() as u32);
    compact_strings(&take(array, &all_rows, None)?)
}

/// Copies the long strings of `array`, at any depth, where that frees memory.
fn compact_strings(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Utf8View => {
            let strings = array.as_string_view();
            if used_bytes_of(strings) >= strings.get_buffer_memory_size() {
                return Ok(array.clone());
            }
            Arc::new(strings.gc())
        }
        DataType::List(_) => {
            let (field, offsets, elements, nulls) = array.as_list::<i32>().clone().into_parts();
            let elements = compact_strings(&elements)?;
            Arc::new(ListArray::try_new(field, offsets, elements, nulls)?)
        }
        DataType::Map(..) => {
            let (field, offsets, entries, nulls, is_sorted) = array.as_map().clone().into_parts();
            let entries = compact_members(&entries)?;
            let maps = MapArray::try_new(field, offsets, entries, nulls, is_sorted)?;
            Arc::new(maps)
        }
        DataType::Struct(_) => Arc::new(compact_members(array.as_struct())?),
        _ => array.clone(),
    })
}

fn compact_members(structs: &StructArray) -> Result<StructArray> {
    let (fields, members, nulls) = structs.clone().into_parts();
    let members = members.iter().map(compact_strings).collect::<Result<_>>()?;
    let compacted = StructArray::try_new_with_length(fields, members, nulls, structs.len())?;
    Ok(compacted)
}
