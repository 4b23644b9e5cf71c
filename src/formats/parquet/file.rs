//! A Parquet file that is open for reading, and a table's columns in it.
//!
//! A file may hold a column of its table in a narrower type, name its struct members otherwise, or
//! have its dates in another calendar. [`FileColumn`] hides all that from the scan.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::parquet::schema::types::ColumnDescriptor;
use itertools::Itertools;

use super::Footer;
use super::calendar::{Rebase, RebaseDefaults};
use crate::base::error::{Error, Result, bail};
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::Column;
use crate::formats::DataFile;
use crate::formats::conform::{can_conform, conform, index_of_name};
use crate::formats::parts::Parts;
use crate::functions::cast::{Cast, OnFailure};
use crate::storage::{Handle, Location};

/// A decoded value takes about this much, however well its page is encoded.
pub const MIN_VALUE_BYTES: f64 = 8.0;

/// What the readers of a file's columns share. It is for one thread, since all reads through a
/// local handle move the same position.
pub struct OpenFile {
    pub footer: Footer,
    pub handle: Arc<Handle>,
    pub location: Location,
    /// How to rebase dates and times, if the file has them in the hybrid calendar.
    rebase: Option<Rebase>,
}

impl OpenFile {
    pub fn open(file: &DataFile, rebase_defaults: RebaseDefaults) -> Result<Arc<Self>> {
        let handle = Arc::new(file.open()?);
        let footer = Footer::load(file)?;
        let rebase = Rebase::for_file(&footer, rebase_defaults);
        Ok(Arc::new(Self {
            footer,
            handle,
            location: file.location.clone(),
            rebase,
        }))
    }

    /// The error for a failure to read this file. If a request has failed, that is the true cause,
    /// which the `parquet` crate passes on only as text.
    pub fn read_error(&self, cause: impl std::fmt::Display) -> Error {
        self.handle
            .failure()
            .unwrap_or_else(|| self.location.read_error(cause))
    }
}

/// A table's column, or a member of one that lies in no array or map, as one file holds it.
#[derive(Clone)]
pub struct FileColumn {
    pub file: Arc<OpenFile>,
    pub table_type: Type,
    /// The type that it is decoded as, with all its members.
    pub stored_type: DataType,
    /// The number of structs that it lies in.
    pub depth: usize,
    /// The leaf columns that are read, in ascending order. There is at least one.
    pub leaves: Vec<usize>,
    /// The table's type, with struct members named as in the file.
    type_with_file_names: Type,
}

impl FileColumn {
    /// Finds `column` in `file`, or returns `None` if the file lacks it. Fails if the file holds it
    /// in a type that cannot be converted.
    pub fn find(file: &Arc<OpenFile>, column: &Column) -> Result<Option<Self>> {
        let footer = &file.footer;
        let name_file = |error: Error| error.with_note(format_args!("It is {}.", file.location));
        let Some(field_index) = footer.field_index(column).map_err(name_file)? else {
            return Ok(None);
        };

        let arrow_type = footer.arrow_schema().field(field_index).data_type();
        let type_with_file_names = footer
            .type_with_file_names(column, arrow_type)
            .map_err(name_file)?;
        let stored_type = Type::from_arrow(arrow_type)?;
        if !can_conform(&stored_type, &type_with_file_names) {
            bail!(
                "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH",
                "`{column}` is {} in the table, but {} in {}.",
                column.data_type.sql(),
                stored_type.sql(),
                file.location
            );
        }

        let first = footer.first_leaf(field_index);
        Ok(first.map(|first| Self {
            file: file.clone(),
            table_type: column.data_type.clone(),
            stored_type: arrow_type.clone(),
            depth: 0,
            leaves: (first..first + leaf_count(arrow_type)).collect(),
            type_with_file_names,
        }))
    }

    /// The member at `position` of a struct that is read whole, or `None` if the file lacks it.
    pub fn member(&self, position: usize) -> Result<Option<Self>> {
        let (Type::Struct(in_table), Type::Struct(in_file), DataType::Struct(stored)) = (
            &self.table_type,
            &self.type_with_file_names,
            &self.stored_type,
        ) else {
            return Ok(None);
        };
        let (name, type_with_file_names) = &in_file[position];
        let Some(index) = index_of_name(stored.iter().map(|field| field.name()), name)? else {
            return Ok(None);
        };

        let earlier = stored[..index].iter();
        let skipped: usize = earlier.map(|field| leaf_count(field.data_type())).sum();
        let stored_type = stored[index].data_type();
        let leaves = &self.leaves[skipped..][..leaf_count(stored_type)];
        Ok((!leaves.is_empty()).then(|| Self {
            file: self.file.clone(),
            table_type: in_table[position].1.clone(),
            stored_type: stored_type.clone(),
            depth: self.depth + 1,
            leaves: leaves.to_vec(),
            type_with_file_names: type_with_file_names.clone(),
        }))
    }

    /// Narrows a column that is read whole to the leaves that `parts` need. Its other members will
    /// be NULL.
    pub fn narrowed(mut self, parts: &Parts) -> Result<Self> {
        if parts.leaves_out_any(&self.table_type) {
            self.type_with_file_names = parts.hide_unread(&self.type_with_file_names);
            let wanted = Some(&self.type_with_file_names);
            self.leaves = needed_leaves(&self.stored_type, wanted, &self.leaves)?;
        }
        Ok(self)
    }

    /// Its only leaf column, if it is flat.
    pub fn flat_descriptor(&self) -> Option<&ColumnDescriptor> {
        let descriptor = &self.file.footer.parquet_schema().columns()[self.leaves[0]];
        let is_flat = !self.stored_type.is_nested() && descriptor.max_rep_level() == 0;
        is_flat.then_some(&**descriptor)
    }

    /// The decompressed bytes for each row of a row group, as a measure of what reading the column
    /// costs.
    pub fn bytes_per_row(&self, row_group: usize) -> f64 {
        self.mean_over_rows(row_group, |bytes, _| bytes)
    }

    /// About the memory that a row's value takes once it is decoded.
    pub fn decoded_bytes_per_row(&self, row_group: usize) -> f64 {
        self.mean_over_rows(row_group, |bytes, values| {
            bytes.max(values * MIN_VALUE_BYTES)
        })
    }

    /// Sums a `size` of each column chunk's decompressed bytes and values, and divides by the rows.
    fn mean_over_rows(&self, row_group: usize, size: impl Fn(f64, f64) -> f64) -> f64 {
        let row_group = &self.file.footer.row_groups()[row_group];
        let chunks = self.leaves.iter().map(|leaf| row_group.column(*leaf));
        let sizes =
            chunks.map(|chunk| size(chunk.uncompressed_size() as f64, chunk.num_values() as f64));
        sizes.sum::<f64>() / row_group.num_rows().max(1) as f64
    }

    /// Whether [`to_table_type`](Self::to_table_type) would change nothing.
    pub fn is_stored_as_in_table(&self) -> bool {
        let may_be_rebased = self.file.rebase.is_some() && self.stored_type.is_temporal();
        !may_be_rebased && self.stored_type == self.table_type.to_arrow()
    }

    /// Converts values as the file holds them to the table's type and calendar.
    pub fn to_table_type(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        let conformed = self
            .rebase(stored)
            .and_then(|rebased| conform(&rebased, &self.type_with_file_names))
            .map_err(|cause| self.file.read_error(cause.message()))?;

        // The two types differ at most in the names of struct members.
        let rename_members = Cast {
            source: self.type_with_file_names.clone(),
            target: self.table_type.clone(),
            zone: Zone::UTC,
            on_failure: OnFailure::Fail,
        };
        rename_members.apply(&conformed)
    }

    fn rebase(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        let Some(rebase) = &self.file.rebase else {
            return Ok(stored.clone());
        };
        let schema = self.file.footer.parquet_schema();
        let leaves = self.leaves.iter().map(|leaf| schema.column(*leaf));
        rebase.apply(stored, &mut leaves.collect_vec().iter())
    }
}

fn leaf_count(stored: &DataType) -> usize {
    match stored {
        DataType::List(inner) | DataType::Map(inner, _) => leaf_count(inner.data_type()),
        DataType::Struct(fields) => fields
            .iter()
            .map(|field| leaf_count(field.data_type()))
            .sum(),
        _ => 1,
    }
}

/// Those of the `leaves` of a `stored` value that the `wanted` type has members for. Any leaf shows
/// the NULLs and the sizes of all that it lies in, so where none is wanted, the first is taken.
fn needed_leaves(stored: &DataType, wanted: Option<&Type>, leaves: &[usize]) -> Result<Vec<usize>> {
    let (fields, members) = match (stored, wanted) {
        (DataType::List(inner), Some(Type::Array(element))) => {
            return needed_leaves(inner.data_type(), Some(&**element), leaves);
        }
        (DataType::List(inner), None) => return needed_leaves(inner.data_type(), None, leaves),
        (DataType::Struct(fields), Some(Type::Struct(members))) => (fields, &members[..]),
        (DataType::Struct(fields), None) => (fields, &[][..]),
        _ => return Ok(leaves.to_vec()),
    };

    let leaves_of = |index: usize, wanted: Option<&Type>| {
        let earlier = fields[..index].iter();
        let skipped: usize = earlier.map(|field| leaf_count(field.data_type())).sum();
        let stored = fields[index].data_type();
        needed_leaves(stored, wanted, &leaves[skipped..][..leaf_count(stored)])
    };
    let mut needed = Vec::new();
    for (name, member) in members {
        if let Some(index) = index_of_name(fields.iter().map(|field| field.name()), name)? {
            needed.extend(leaves_of(index, Some(member))?);
        }
    }
    if needed.is_empty() && !fields.is_empty() {
        return leaves_of(0, None);
    }
    Ok(needed.into_iter().sorted().dedup().collect())
}
