//! The samples of *nested* columns: arrays, maps, structs and variants.
//!
//! Such a column has no bounds or counts, but is in the table's sample like any other. The
//! estimator can then run `s.a = 1` or `explode(tags)` on real values.
//!
//! One value may be as large as a table, so there are two ways to leave data out:
//!
//! - A long collection is **cut** to some of its elements, and keeps its true size beside them
//!   (`packing.rs`).
//! - A sampled row may be **blank**: its value in this column is not stored. When the sample is
//!   read, it borrows that of the last row before it which has its *own*. The rows are in the order
//!   of the files, so the borrowed values follow whatever the table is sorted by.
//!
//! Say that each row has 768 floats, and that 16,384 rows are sampled, which is 48 MiB. Cut to 16
//! elements that is 1 MiB, and with seven rows in eight left blank it is 128 KiB. The other columns
//! keep all their rows, and `explode` is still known to give 768 rows for each.

mod packing;

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use super::sketches::encode_blob;
use crate::base::error::Result;
use crate::base::types::{Type, struct_fields};
pub use packing::Packed;
use packing::{cut, is_cut, pack, packed_type, unpack};

/// The elements that a collection keeps when its row is sampled.
const MAX_ELEMENTS: usize = 64;
/// The elements that it keeps if its column is too large to store. The second number applies if
/// the first would leave fewer than one row in `MAX_BLANK_RUN` with a value.
const FEWER_ELEMENTS: [usize; 2] = [16, 4];
const MAX_BLANK_RUN: usize = 8;

/// Beyond so many candidates for the sample, their values may take this many bytes on average.
const FREE_ROWS: usize = 1000;
const MAX_BYTES_PER_ROW: usize = 512;
/// A sample is not used if it would take more memory than this once its blanks are filled.
const MAX_FILLED_BYTES: usize = 64 << 20;

/// The nested columns stay whole if together they take this share of the sample's target size.
const WHOLE_SHARE: f64 = 0.75;
/// Those that do not are reduced to this share.
const REDUCED_SHARE: f64 = 1.0 / 3.0;

/// A nested column's values in the sampled rows.
#[derive(Clone)]
pub struct NestedSample {
    pub values: ArrayRef,
    pub omissions: Omissions,
}

/// What the values of a sample lack.
#[derive(Clone, Default)]
pub struct Omissions {
    /// The values with the true sizes of their collections, if any of those was cut.
    pub packed: Option<Packed>,
    /// The rows that have values of their own, in order, if there are others.
    pub own_rows: Option<UInt32Array>,
}

/// How a column's sample is made smaller.
#[derive(Clone, Copy)]
pub struct Reduction {
    max_elements: usize,
    /// One row in so many keeps its value.
    stride: usize,
}

/// Whether a column of this type is sampled although it has no statistics.
pub fn is_nested_column(data_type: &Type) -> bool {
    // The blobs are Parquet files, which cannot hold these.
    let is_unstorable = |part: &Type| match part {
        Type::Null | Type::CalendarInterval => true,
        Type::Struct(fields) => fields.is_empty(),
        _ => part.is_interval(),
    };
    (data_type.is_nested() || *data_type == Type::Variant) && !data_type.contains(&is_unstorable)
}

/// The type in which a column is sampled. For a nested one it is a struct around the packed value,
/// which is NULL in a blank row.
pub fn stored_type(data_type: &Type) -> Type {
    if is_nested_column(data_type) {
        Type::Struct([wrapper_field(data_type)].into())
    } else {
        data_type.clone()
    }
}

fn wrapper_field(data_type: &Type) -> (String, Type) {
    ("value".to_owned(), packed_type(data_type))
}

/// The stored form of the values of rows that are candidates for a sample. The rows have these
/// `hashes`, and the sample has `candidates` with them.
pub fn stored_values(
    values: &ArrayRef,
    data_type: &Type,
    hashes: &[u64],
    candidates: usize,
) -> Result<ArrayRef> {
    let packed = cut(&pack(values, data_type)?, data_type, MAX_ELEMENTS)?;
    let stride = value_bytes(&packed).div_ceil(MAX_BYTES_PER_ROW * packed.len().max(1)) as u64;
    let fields = struct_fields(&[wrapper_field(data_type)]);
    let stored: ArrayRef = Arc::new(StructArray::try_new(fields, vec![packed], None)?);
    if candidates <= FREE_ROWS || stride <= 1 {
        return Ok(stored);
    }

    // The sample is chosen by the hashes' high bits, and these are the low ones.
    let rows = hashes.iter().zip(0u32..);
    let kept = rows.map(|(hash, row)| hash.is_multiple_of(stride).then_some(row));
    let blanked = take(&stored, &kept.collect::<UInt32Array>(), None)?;
    recut(&blanked, data_type, MAX_ELEMENTS)
}

/// Cuts the collections of stored values. The result shares no memory with them.
pub fn recut(stored: &ArrayRef, data_type: &Type, max_elements: usize) -> Result<ArrayRef> {
    let (fields, members, nulls) = stored.as_struct().clone().into_parts();
    let packed = cut(&members[0], data_type, max_elements)?;
    Ok(Arc::new(StructArray::try_new(fields, vec![packed], nulls)?))
}

impl Reduction {
    pub fn apply(self, stored: &ArrayRef, data_type: &Type) -> Result<ArrayRef> {
        let mut kept = vec![None; stored.len()];
        for start in (0..stored.len()).step_by(self.stride) {
            let mut run = start..stored.len().min(start + self.stride);
            if let Some(row) = run.find(|row| stored.is_valid(*row)) {
                kept[row] = Some(row as u32);
            }
        }
        let blanked = take(stored, &UInt32Array::from(kept), None)?;
        recut(&blanked, data_type, self.max_elements)
    }

    /// The reduction after which stored values take about `bytes`.
    fn to_size(stored: &ArrayRef, data_type: &Type, bytes: f64) -> Result<Reduction> {
        let mut reduction = Reduction {
            max_elements: MAX_ELEMENTS,
            stride: 1,
        };
        for max_elements in FEWER_ELEMENTS {
            let size = encoded_size(&recut(stored, data_type, max_elements)?)?;
            // The stride is among all rows, of which some may be blank already.
            let own_rows = (stored.len() - stored.null_count()).max(1);
            let stride = size / bytes * stored.len() as f64 / own_rows as f64;
            reduction = Reduction {
                max_elements,
                stride: (stride.ceil() as usize).clamp(1, stored.len().max(1)),
            };
            if reduction.stride <= MAX_BLANK_RUN {
                break;
            }
        }
        Ok(reduction)
    }
}

/// Says for each nested column of the smallest sample that may be stored how it must be reduced,
/// if at all. The small columns go first, and leave what they do not need to the large ones.
pub fn choose_reductions(
    columns: &[(&ArrayRef, &Type)],
    target_size: f64,
) -> Result<Vec<Option<Reduction>>> {
    let sizes = columns.iter().map(|(stored, _)| encoded_size(stored));
    let sizes: Vec<f64> = sizes.try_collect()?;
    let by_size = (0..columns.len()).sorted_by(|a, b| sizes[*a].total_cmp(&sizes[*b]));

    let mut reductions = vec![None; columns.len()];
    let mut room = WHOLE_SHARE * target_size;
    for (index, columns_left) in by_size.zip((1..=columns.len()).rev()) {
        let share = room / columns_left as f64;
        if sizes[index] <= share {
            room -= sizes[index];
            continue;
        }
        let (stored, data_type) = columns[index];
        let bytes = share.min(REDUCED_SHARE * target_size).max(1.0);
        reductions[index] = Some(Reduction::to_size(stored, data_type, bytes)?);
        room -= bytes;
    }
    Ok(reductions)
}

fn encoded_size(stored: &ArrayRef) -> Result<f64> {
    Ok(encode_blob(std::slice::from_ref(stored))?.len() as f64)
}

impl NestedSample {
    /// Fills the blanks of a stored sample. It is `None` if there is nothing to fill them with.
    pub fn from_stored(stored: &ArrayRef, data_type: &Type) -> Option<NestedSample> {
        let mut packed = stored.as_struct_opt()?.column(0).clone();
        let mut omissions = Omissions::default();
        if let Some(nulls) = stored.nulls().filter(|nulls| nulls.null_count() > 0) {
            let own_rows = nulls.valid_indices().map(|row| row as u32).collect_vec();
            let mut lender = *own_rows.first()?;
            let own_rows = UInt32Array::from(own_rows);
            let own_bytes = value_bytes(&take(&packed, &own_rows, None).ok()?);
            if own_bytes / own_rows.len() * stored.len() > MAX_FILLED_BYTES {
                return None;
            }

            let lenders = UInt32Array::from_iter_values((0..stored.len()).map(|row| {
                if nulls.is_valid(row) {
                    lender = row as u32;
                }
                lender
            }));
            packed = take(&packed, &lenders, None).ok()?;
            omissions.own_rows = Some(own_rows);
        }

        let values = unpack(&packed, data_type).ok()?;
        omissions.packed = is_cut(&packed, data_type).then_some(Packed(packed));
        Some(NestedSample { values, omissions })
    }
}

impl Omissions {
    pub fn is_empty(&self) -> bool {
        self.packed.is_none() && self.own_rows.is_none()
    }

    /// What the values at some of the rows lack.
    pub fn at(&self, rows: &UInt32Array) -> Omissions {
        let is_own = |own_rows: &UInt32Array, row: Option<u32>| {
            row.is_none_or(|row| own_rows.values().binary_search(&row).is_ok())
        };
        let own_rows = self.own_rows.as_ref().map(|own_rows| {
            let positions = rows.iter().positions(|row| is_own(own_rows, row));
            UInt32Array::from_iter_values(positions.map(|position| position as u32))
        });
        Omissions {
            packed: self.packed.as_ref().and_then(|packed| packed.at(rows)),
            own_rows,
        }
    }
}

/// The bytes of an array's values, without what Arrow adds to hold them.
pub fn value_bytes(array: &ArrayRef) -> usize {
    let spanned = |offsets: &[i32]| {
        let start = offsets[0] as usize;
        (start, offsets[offsets.len() - 1] as usize - start)
    };
    match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let (start, length) = spanned(lists.value_offsets());
            value_bytes(&lists.values().slice(start, length))
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let (start, length) = spanned(maps.value_offsets());
            let entries = maps.entries().slice(start, length);
            entries.columns().iter().map(value_bytes).sum()
        }
        DataType::Struct(_) => array.as_struct().columns().iter().map(value_bytes).sum(),
        DataType::Utf8View => {
            let lengths = array.as_string_view().lengths();
            lengths.map(|length| length as usize).sum()
        }
        DataType::Binary => spanned(array.as_binary::<i32>().value_offsets()).1,
        other => other.primitive_width().unwrap_or(1) * array.len(),
    }
}
