//! Finds values in arrays, for `array_contains`, `array_position`, the set operations and the
//! lookups in maps. A constant array is indexed once for a batch, so its length costs no row.

use std::borrow::Cow;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::kernels::cmp;
use foldhash::HashMap;

use super::comparing::{ARRAY_AND_VALUE, key_of_value};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::Call;
use crate::expr::compile::normalize_floats;
use crate::expr::kernel::{Kernel, Operand, Row, RowResult, can_blend, map_rows, per_batch};
use crate::functions::elements::{
    ComparableElement, Elements, MAX_SCANNED_LENGTH, elements_of_rows,
};

/// One array, ready to be searched.
#[derive(Clone)]
pub struct Searchable<'a> {
    elements: &'a Elements<'a>,
    indexes: Range<usize>,
    /// The first position of each element, if the array is worth an index.
    positions: Option<HashMap<ComparableElement<'a>, usize>>,
}

impl<'a> Searchable<'a> {
    fn scanned(elements: &'a Elements<'a>, indexes: Range<usize>) -> Self {
        Self {
            elements,
            indexes,
            positions: None,
        }
    }

    fn indexed(elements: &'a Elements<'a>, indexes: Range<usize>) -> Self {
        let positions = (indexes.len() > MAX_SCANNED_LENGTH).then(|| {
            let from_last = indexes.clone().enumerate().rev();
            from_last
                .map(|(position, index)| (elements.key(index), position))
                .collect()
        });
        Self {
            elements,
            indexes,
            positions,
        }
    }

    /// The position from 0 of the first element that equals `wanted`.
    pub fn position(&self, wanted: ComparableElement<'a>) -> Option<usize> {
        match &self.positions {
            Some(positions) => positions.get(&wanted).copied(),
            None => {
                let mut indexes = self.indexes.clone();
                indexes.position(|index| self.elements.key(index) == wanted)
            }
        }
    }
}

/// An operand whose arrays are searched.
pub struct Haystack<'a> {
    elements: &'a Elements<'a>,
    position: usize,
    /// The array if it is a constant, and whether that has a NULL.
    constant: Option<(Searchable<'a>, bool)>,
}

impl<'a> Haystack<'a> {
    pub fn new(elements: &'a Elements<'a>, position: usize) -> Self {
        let constant = elements.constant_indexes(position).map(|indexes| {
            let has_null = indexes.clone().any(|index| elements.is_null(index));
            (Searchable::indexed(elements, indexes), has_null)
        });
        Self {
            elements,
            position,
            constant,
        }
    }

    pub fn for_many_searches(&self, row: &Row) -> Cow<'_, Searchable<'a>> {
        self.array_in(row, Searchable::indexed)
    }

    fn array_in(
        &self,
        row: &Row,
        prepare: fn(&'a Elements<'a>, Range<usize>) -> Searchable<'a>,
    ) -> Cow<'_, Searchable<'a>> {
        match &self.constant {
            Some((array, _)) => Cow::Borrowed(array),
            None => {
                let indexes = self.elements.indexes(self.position, row);
                Cow::Owned(prepare(self.elements, indexes))
            }
        }
    }

    pub fn has_null(&self, row: &Row) -> bool {
        match self.constant {
            Some((_, has_null)) => has_null,
            None => self.elements.has_null(self.position, row),
        }
    }
}

/// The outcome of searching one array for one value.
enum Search {
    /// The value's first position, from 0.
    Found(usize),
    Missing {
        array_has_null: bool,
    },
}

/// As with IN, the answer is NULL if the value is not found and the array holds a NULL.
pub fn contains_kernel(call: &Call) -> Result<Kernel> {
    search_kernel(call, |search| match search {
        Search::Found(_) => Some(true),
        Search::Missing { array_has_null } => (!array_has_null).then_some(false),
    })
}

pub fn position_kernel(call: &Call) -> Result<Kernel> {
    search_kernel(call, |search| match search {
        Search::Found(position) => position as i64 + 1,
        Search::Missing { .. } => 0,
    })
}

/// A kernel that searches the first operand for the second.
fn search_kernel<R: RowResult>(
    call: &Call,
    answer: impl Fn(Search) -> R + Send + Sync + 'static,
) -> Result<Kernel> {
    let returns = call.returns.clone();
    per_batch(move |operands, rows| {
        let value = &operands[1];
        if value.constant && can_blend(value.array.data_type()) {
            return search_for_constant(operands, rows, &returns, &answer);
        }
        let elements = Elements::gather_comparable(operands, ARRAY_AND_VALUE)?;
        let haystack = Haystack::new(&elements, 0);
        map_rows(operands, rows, &returns, |row| {
            let array = haystack.array_in(row, Searchable::scanned);
            answer(match array.position(key_of_value(&elements, row)) {
                Some(position) => Search::Found(position),
                None => Search::Missing {
                    array_has_null: haystack.has_null(row),
                },
            })
        })
    })
}

/// Compares all elements of the batch with the value at once, which needs no keys.
fn search_for_constant<R: RowResult>(
    operands: &[Operand],
    rows: usize,
    returns: &Type,
    answer: impl Fn(Search) -> R,
) -> Result<ArrayRef> {
    let lists = operands[0].array.as_list::<i32>();
    let wanted = Operand {
        array: normalize_floats(&operands[1].array),
        constant: true,
    };
    let is_equal = cmp::eq(&normalize_floats(&elements_of_rows(lists)), &wanted)?;
    let offsets = lists.value_offsets();
    let place = |list: usize| (offsets[list] - offsets[0]) as usize;
    map_rows(operands, rows, returns, |row| {
        let list = operands[0].index(row.index);
        let mut array_has_null = false;
        for (position, index) in (place(list)..place(list + 1)).enumerate() {
            if is_equal.is_null(index) {
                array_has_null = true;
            } else if is_equal.value(index) {
                return answer(Search::Found(position));
            }
        }
        answer(Search::Missing { array_has_null })
    })
}
