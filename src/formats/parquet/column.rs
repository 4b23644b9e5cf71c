//! Puts a scan's column together from the parts of it that a query reads.
//!
//! Take `address STRUCT<street: STRING, city: STRING, zip: INT>`, of which only `address.zip` is
//! read. That member is flat, so it goes through our own decoder, and is NULL wherever it or the
//! struct is. The column keeps its type: the other members are NULL, in arrays that all batches
//! share, and the struct itself never is.
//!
//! That will not do for a struct that is tested for NULL or lies in an array. There the Arrow
//! reader assembles the value, from only the leaves that are needed.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StructArray, new_null_array};
use datafusion::arrow::datatypes::Fields;
use itertools::Itertools;

use super::column_chunk::ColumnChunkReader;
use super::file::{FileColumn, MIN_VALUE_BYTES};
use super::selection::RowSelection;
use crate::base::error::Result;
use crate::base::types::{Type, struct_fields};
use crate::formats::parts::Parts;

/// Where the values of a column or a member come from, in one file.
pub enum Source {
    /// The file lacks it, or nothing reads it.
    Nulls(Type),
    Stored(Arc<FileColumn>),
    /// A struct whose members are read by themselves.
    Members(Fields, Vec<Source>),
}

impl Source {
    pub fn new(found: Option<FileColumn>, data_type: &Type, parts: &Parts) -> Result<Source> {
        let Some(column) = found else {
            return Ok(Source::Nulls(data_type.clone()));
        };
        let (
            Type::Struct(fields),
            Parts::Some {
                members,
                has_null_test: false,
            },
        ) = (data_type, parts)
        else {
            return Ok(Source::Stored(Arc::new(column.narrowed(parts)?)));
        };

        let mut sources = Vec::new();
        for (position, (_, member_type)) in fields.iter().enumerate() {
            sources.push(match members.get(&position) {
                Some(parts) => Source::new(column.member(position)?, member_type, parts)?,
                None => Source::Nulls(member_type.clone()),
            });
        }
        Ok(Source::Members(struct_fields(fields), sources))
    }

    /// The parts of it that are read from the file.
    pub fn stored(&self) -> Vec<&FileColumn> {
        match self {
            Source::Nulls(_) => Vec::new(),
            Source::Stored(column) => vec![column.as_ref()],
            Source::Members(_, members) => members.iter().flat_map(Source::stored).collect(),
        }
    }

    /// About the memory that a row's value takes, once an operator has copied it.
    pub fn decoded_bytes_per_row(&self, row_group: usize) -> f64 {
        match self {
            Source::Nulls(_) => MIN_VALUE_BYTES,
            Source::Stored(column) => column.decoded_bytes_per_row(row_group),
            Source::Members(_, members) => {
                let bytes = |member: &Source| member.decoded_bytes_per_row(row_group);
                members.iter().map(bytes).sum()
            }
        }
    }

    /// Starts on a row group, in which `open` gives the reader of a stored part.
    pub fn reader(
        &self,
        nulls: &mut NullArrays,
        open: &impl Fn(&Arc<FileColumn>) -> ColumnChunkReader,
    ) -> ColumnReader {
        match self {
            Source::Nulls(data_type) => ColumnReader::Nulls(nulls.of(data_type)),
            Source::Stored(column) => ColumnReader::Stored(Box::new(open(column))),
            Source::Members(fields, members) => {
                let readers = members.iter().map(|member| member.reader(nulls, open));
                ColumnReader::Members(fields.clone(), readers.collect())
            }
        }
    }
}

/// A batch's worth of NULLs of each type that has been asked for.
pub struct NullArrays {
    rows: usize,
    arrays: HashMap<Type, ArrayRef>,
}

impl NullArrays {
    pub fn new(rows: usize) -> Self {
        Self {
            rows,
            arrays: HashMap::new(),
        }
    }

    fn of(&mut self, data_type: &Type) -> ArrayRef {
        let entry = self.arrays.entry(data_type.clone());
        let array = entry.or_insert_with(|| new_null_array(&data_type.to_arrow(), self.rows));
        array.clone()
    }
}

/// Reads a [`Source`] in one row group. It takes selections as a [`ColumnChunkReader`] does.
pub enum ColumnReader {
    Nulls(ArrayRef),
    Stored(Box<ColumnChunkReader>),
    Members(Fields, Vec<ColumnReader>),
}

impl ColumnReader {
    /// The values of the selected rows.
    pub fn values(&mut self, selection: &RowSelection) -> Result<ArrayRef> {
        match self {
            ColumnReader::Nulls(nulls) => Ok(nulls.slice(0, selection.count())),
            ColumnReader::Stored(chunk) => chunk.values(selection),
            ColumnReader::Members(fields, members) => {
                let arrays = members.iter_mut().map(|member| member.values(selection));
                let structs = StructArray::try_new(fields.clone(), arrays.try_collect()?, None)?;
                Ok(Arc::new(structs))
            }
        }
    }

    /// The reader of the first part that is read from the file.
    pub fn first_chunk(&mut self) -> Option<&mut ColumnChunkReader> {
        match self {
            ColumnReader::Nulls(_) => None,
            ColumnReader::Stored(chunk) => Some(chunk),
            ColumnReader::Members(_, members) => members.iter_mut().find_map(Self::first_chunk),
        }
    }
}
