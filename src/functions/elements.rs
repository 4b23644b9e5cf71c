//! The common ground of the array functions, which lets them work on elements of any type.
//!
//! [`Elements`] gathers all the elements of a batch's operands into one Arrow array. A function's
//! rule then only says, by their indexes in that array, which elements it wants. For example, two
//! rows of `array_append(a, v)` are laid out like this:
//!
//! ```text
//! a        v      index    0  1  2  3  4     the rule picks
//! [7, 8]   1      element  7  8  9  1  2     0, 1, 3
//! [9]      2                                 2, 4
//! ```

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, NullBufferBuilder, UInt64Array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{concat, take};
use datafusion::arrow::datatypes::{Field, Fields};
use datafusion::arrow::row::{self, Rows};
use foldhash::{HashSet, HashSetExt};

use crate::base::error::{Result, bail};
use crate::base::types::{Type, struct_fields};
use crate::expr::kernel::{Operand, Row, nulls_of};
use crate::expr::ordering::sortable;

/// The elements that the arrays of one batch of rows may hold together. It keeps a call such as
/// `sequence(1, 2000000000)` from exhausting the memory.
const MAX_ELEMENTS: usize = 1 << 28;

/// An array of at most so many elements is scanned, which is quicker than hashing them. The figure
/// is a guess.
pub const MAX_SCANNED_LENGTH: usize = 8;

/// An operand that supplies elements, by its position in the call.
#[derive(Clone, Copy)]
pub enum ElementSource {
    /// The operand is an array, and supplies its elements.
    Array(usize),
    /// The operand itself is one element.
    Value(usize),
}

/// An element encoded as bytes that compare as Spark compares the elements. NULL is the smallest,
/// and equal to itself.
pub type ComparableElement<'a> = row::Row<'a>;

/// Where an operand's elements lie among all.
#[derive(Clone, Copy, Default)]
struct Placement<'a> {
    start: usize,
    /// The offsets of an operand that is an array. Those of a slice do not start at zero.
    offsets: Option<&'a [i32]>,
}

/// The elements of some operands of one batch, in one array.
pub struct Elements<'a> {
    operands: &'a [Operand],
    /// There is one placement for each operand, which means nothing unless that is a source.
    placements: Vec<Placement<'a>>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
    sort_keys: Option<Rows>,
}

/// Fails if a batch would hold too many elements.
pub fn check_length(length: usize) -> Result<()> {
    if length > MAX_ELEMENTS {
        bail!(
            "COLLECTION_SIZE_LIMIT_EXCEEDED",
            "The arrays of one batch of rows may hold at most {MAX_ELEMENTS} elements."
        );
    }
    Ok(())
}

/// The type of the elements of a type that the binder has found to be an array.
pub fn element_of(array: &Type) -> Type {
    let Type::Array(element) = array else {
        unreachable!("the type is an array")
    };
    Type::clone(element)
}

/// The fields of a type that the binder has found to be an array of structs.
pub fn fields_of_elements(array: &Type) -> Fields {
    let Type::Struct(fields) = element_of(array) else {
        unreachable!("the elements are structs")
    };
    struct_fields(&fields)
}

/// The elements of `lists`, without those before and after them that a slice leaves behind.
pub fn elements_of_rows(lists: &ListArray) -> ArrayRef {
    let offsets = lists.value_offsets();
    let length = offsets[lists.len()] - offsets[0];
    lists.values().slice(offsets[0] as usize, length as usize)
}

impl<'a> Elements<'a> {
    /// Gathers the elements of `sources`, which must all have one type.
    pub fn gather(operands: &'a [Operand], sources: &[ElementSource]) -> Result<Self> {
        let mut placements = vec![Placement::default(); operands.len()];
        let mut parts = Vec::new();
        let mut start = 0;
        for &source in sources {
            let (ElementSource::Array(position) | ElementSource::Value(position)) = source;
            let mut part = operands[position].array.clone();
            let mut offsets = None;
            if matches!(source, ElementSource::Array(_)) {
                let lists = operands[position].array.as_list::<i32>();
                part = elements_of_rows(lists);
                offsets = Some(lists.value_offsets());
            }
            placements[position] = Placement { start, offsets };
            start += part.len();
            parts.push(part);
        }

        let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
        let values = concat(&parts)?;
        Ok(Self {
            operands,
            placements,
            nulls: values.logical_nulls(),
            values,
            sort_keys: None,
        })
    }

    /// Gathers the elements of `sources`, and computes the keys that [`Self::key`] returns.
    pub fn gather_comparable(operands: &'a [Operand], sources: &[ElementSource]) -> Result<Self> {
        let mut elements = Self::gather(operands, sources)?;
        elements.sort_keys = Some(sortable(std::slice::from_ref(&elements.values))?);
        Ok(elements)
    }

    pub fn key(&self, index: usize) -> ComparableElement<'_> {
        let keys = self.sort_keys.as_ref();
        keys.expect("the elements were gathered as comparable")
            .row(index)
    }

    pub fn is_null(&self, index: usize) -> bool {
        self.nulls
            .as_ref()
            .is_some_and(|nulls| nulls.is_null(index))
    }

    /// The indexes of the elements that the operand at `position` has in `row`.
    pub fn indexes(&self, position: usize, row: &Row) -> Range<usize> {
        let (_, index) = row.array_and_index(position);
        self.indexes_at(position, index)
    }

    /// The indexes of the elements of the operand at `position`, if it is a constant.
    pub fn constant_indexes(&self, position: usize) -> Option<Range<usize>> {
        let is_constant = self.operands[position].constant;
        is_constant.then(|| self.indexes_at(position, 0))
    }

    /// The indexes of the elements of one value in the array of the operand at `position`.
    #[inline]
    fn indexes_at(&self, position: usize, index: usize) -> Range<usize> {
        let Placement { start, offsets } = self.placements[position];
        let Some(offsets) = offsets else {
            return start + index..start + index + 1;
        };
        let place = |offset: i32| start + (offset - offsets[0]) as usize;
        place(offsets[index])..place(offsets[index + 1])
    }

    /// The `indexes` without those whose elements came before. The elements must be comparable.
    pub fn without_repeats(&self, indexes: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut kept: Vec<usize> = indexes.collect();
        if kept.len() > MAX_SCANNED_LENGTH {
            let mut seen = HashSet::with_capacity(kept.len());
            kept.retain(|index| seen.insert(self.key(*index)));
            return kept;
        }
        let mut count = 0;
        for next in 0..kept.len() {
            let key = self.key(kept[next]);
            if kept[..count].iter().all(|index| self.key(*index) != key) {
                kept[count] = kept[next];
                count += 1;
            }
        }
        kept.truncate(count);
        kept
    }

    /// Whether the operand at `position` has a NULL element in `row`.
    pub fn has_null(&self, position: usize, row: &Row) -> bool {
        self.nulls.is_some() && self.indexes(position, row).any(|index| self.is_null(index))
    }

    /// The indexes of the operand's elements in `row` that are not NULL.
    pub fn non_null_indexes(&self, position: usize, row: &Row) -> impl Iterator<Item = usize> {
        self.indexes(position, row)
            .filter(|index| !self.is_null(*index))
    }

    /// Builds a result of one element for each row. `rule` returns its index, or `None` for NULL. A
    /// row with a NULL operand gives NULL.
    pub fn pick_element(
        &self,
        rows: usize,
        rule: impl Fn(&Self, &Row) -> Result<Option<usize>>,
    ) -> Result<ArrayRef> {
        let skipped = nulls_of(self.operands, rows);
        let mut row = Row::new(self.operands);
        let mut picked = Vec::with_capacity(rows);
        for index in 0..rows {
            row.index = index;
            let element = if is_skipped(&skipped, index) {
                None
            } else {
                rule(self, &row)?
            };
            picked.push(element.map(|element| element as u64));
        }
        Ok(take(&self.values, &UInt64Array::from(picked), None)?)
    }

    /// Builds a result of one array for each row. `rule` returns the indexes of its elements. A row
    /// with a NULL operand gives NULL.
    pub fn pick_array(
        &self,
        rows: usize,
        rule: impl Fn(&Self, &Row) -> Result<Vec<usize>>,
    ) -> Result<ArrayRef> {
        let skipped = nulls_of(self.operands, rows);
        self.pick_array_handling_nulls(rows, |elements, row| {
            if is_skipped(&skipped, row.index) {
                return Ok(None);
            }
            rule(elements, row).map(Some)
        })
    }

    /// Builds a result of one array for each row, for a function that is not strict. `rule` sees
    /// every row, and returns `None` for NULL.
    pub fn pick_array_handling_nulls(
        &self,
        rows: usize,
        rule: impl Fn(&Self, &Row) -> Result<Option<Vec<usize>>>,
    ) -> Result<ArrayRef> {
        let mut row = Row::new(self.operands);
        let mut picked: Vec<u64> = Vec::new();
        let mut lengths = Vec::with_capacity(rows);
        let mut nulls = NullBufferBuilder::new(rows);
        for index in 0..rows {
            row.index = index;
            let array = rule(self, &row)?;
            nulls.append(array.is_some());

            let array = array.unwrap_or_default();
            lengths.push(array.len());
            picked.extend(array.into_iter().map(|element| element as u64));
            check_length(picked.len())?;
        }

        let field = Arc::new(Field::new_list_field(self.values.data_type().clone(), true));
        let offsets = OffsetBuffer::from_lengths(lengths);
        let values = take(&self.values, &UInt64Array::from(picked), None)?;
        Ok(Arc::new(ListArray::try_new(
            field,
            offsets,
            values,
            nulls.finish(),
        )?))
    }
}

fn is_skipped(skipped: &Option<NullBuffer>, row: usize) -> bool {
    skipped.as_ref().is_some_and(|nulls| nulls.is_null(row))
}
