//! The least or the greatest string or binary value of each group.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BinaryArray, BinaryViewArray};
use datafusion::arrow::buffer::BooleanBuffer;

use super::assignment::with_values;
use super::{Accumulate, Assignment, Finished, Output};
use crate::base::error::Result;
use crate::base::types::Type;

pub struct ByteExtremes {
    is_text: bool,
    /// How a value must compare to its group's to replace that.
    wanted: Ordering,
    /// The values, one after the other, with the gaps that longer ones have left.
    bytes: Vec<u8>,
    places: Vec<Place>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    start: usize,
    length: u32,
    /// The bytes that it has room for. It is 0 only until it has a value.
    room: u32,
}

impl ByteExtremes {
    pub fn new(data_type: &Type, wanted: Ordering) -> Self {
        Self {
            is_text: *data_type == Type::String,
            wanted,
            bytes: Vec::new(),
            places: Vec::new(),
        }
    }

    fn value(&self, group: usize) -> Option<&[u8]> {
        let place = self.places[group];
        (place.room > 0).then(|| &self.bytes[place.start..][..place.length as usize])
    }

    #[inline]
    fn offer(&mut self, group: usize, value: &[u8]) {
        let held = self.value(group);
        if held.is_some_and(|held| compare(value, held) != self.wanted) {
            return;
        }
        let place = &mut self.places[group];
        place.length = value.len() as u32;
        if place.room < place.length.max(1) {
            // The room at least doubles, so the gaps are smaller than what is in use.
            place.room = place.length.max(2 * place.room).max(1);
            place.start = self.bytes.len();
            self.bytes.resize(place.start + place.room as usize, 0);
        }
        self.bytes[place.start..][..value.len()].copy_from_slice(value);
    }
}

/// Most values differ in their first byte, which spares the call of `memcmp`.
#[inline]
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    a.first().cmp(&b.first()).then_with(|| a.cmp(b))
}

impl Accumulate for ByteExtremes {
    fn add(
        &mut self,
        operands: &[ArrayRef],
        passing: Option<&BooleanBuffer>,
        rows: &Assignment,
    ) -> Result<()> {
        self.places.resize(rows.groups, Place::default());
        let included = with_values(&operands[0], passing);
        if let Some(strings) = operands[0].as_string_view_opt() {
            rows.for_each(included.as_ref(), |row, group| {
                self.offer(group, strings.value(row).as_bytes());
            });
        } else {
            let values = operands[0].as_binary::<i32>();
            rows.for_each(included.as_ref(), |row, group| {
                self.offer(group, values.value(row));
            });
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Assignment) -> Result<()> {
        self.add(states, None, rows)
    }

    fn bytes(&self) -> usize {
        self.bytes.capacity() + self.places.capacity() * size_of::<Place>()
    }

    fn finish(mut self: Box<Self>, groups: usize, _: Output) -> Result<Finished> {
        self.places.resize(groups, Place::default());
        Ok(Box::new(move |ids: Range<usize>| {
            let values = ids.map(|group| self.value(group));
            let array: ArrayRef = if self.is_text {
                Arc::new(values.collect::<BinaryViewArray>().to_string_view()?)
            } else {
                Arc::new(values.collect::<BinaryArray>())
            };
            Ok(vec![array])
        }))
    }
}
