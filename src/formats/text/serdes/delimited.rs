//! Reads the lines of LazySimpleSerDe and MultiDelimitSerDe, one column at a time.
//!
//! No line is malformed. A field that is missing or is not of its type is NULL, and those beyond
//! the last column are passed over.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, ListArray, MapArray, StructArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::filter;
use itertools::Itertools;

use super::delimiters::Delimiters;
use super::primitives::{Primitives, strings};
use super::{LineParser, Text};
use crate::base::error::Result;
use crate::base::types::text::is_null;
use crate::base::types::{Length, Type, map_entries_field, struct_fields};
use crate::expr::Column;
use crate::expr::ordering::sortable;

pub struct DelimitedParser {
    pub delimiters: Delimiters,
    pub primitives: Primitives,
    pub column_count: usize,
    /// The wanted columns with their indexes, in rising order.
    pub wanted: Vec<(usize, Column)>,
}

/// What the values of one array are, and where they stand in a row.
#[derive(Clone, Copy)]
struct Shape<'a> {
    data_type: &'a Type,
    length: Option<&'a Length>,
    /// The level of the delimiter between their parts.
    level: usize,
}

impl<'a> Shape<'a> {
    /// The shape of the member at `position`, which lies so many `levels` deeper.
    fn member(self, position: usize, data_type: &'a Type, levels: usize) -> Shape<'a> {
        Shape {
            data_type,
            length: self.length.and_then(|length| length.member(position)),
            level: self.level + levels,
        }
    }
}

impl LineParser for DelimitedParser {
    fn parse(&self, lines: &[&[u8]]) -> Result<Vec<ArrayRef>> {
        let mut rests = lines.iter().copied().map(Some).collect_vec();
        let mut next_index = 0;
        let mut arrays = Vec::new();
        for (index, column) in &self.wanted {
            for _ in next_index..*index {
                self.take_fields(&mut rests, 0);
            }
            next_index = index + 1;
            let fields = if self.delimiters.last_takes_rest && next_index == self.column_count {
                std::mem::take(&mut rests)
            } else {
                self.take_fields(&mut rests, 0)
            };
            let shape = Shape {
                data_type: &column.data_type,
                length: column.length.as_deref(),
                level: 1,
            };
            arrays.push(self.build(fields, shape)?);
        }
        Ok(arrays)
    }
}

fn nulls_of(texts: &[Text]) -> Option<NullBuffer> {
    Some(texts.iter().map(Option::is_some).collect())
}

/// Removes the escapes from a string. One at its very end stands for itself.
fn unescaped(text: &[u8], escape: Option<u8>) -> Cow<'_, [u8]> {
    let Some(escape) = escape.filter(|escape| text.contains(escape)) else {
        return text.into();
    };
    let mut plain = Vec::with_capacity(text.len());
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        let escaped = if byte == escape { bytes.next() } else { None };
        plain.push(match escaped {
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(itself) => itself,
            None => byte,
        });
    }
    plain.into()
}

impl DelimitedParser {
    /// Takes the first field off each of `rests`.
    fn take_fields<'a>(&self, rests: &mut [Text<'a>], level: usize) -> Vec<Text<'a>> {
        let take_field = |rest: &mut Text<'a>| {
            let (field, after) = self.delimiters.cut((*rest)?, level);
            *rest = after;
            Some(field)
        };
        rests.iter_mut().map(take_field).collect()
    }

    /// The items of all `collections`, and how many each has. An empty text has none.
    fn items<'a>(&self, collections: &[Text<'a>], level: usize) -> (Vec<Text<'a>>, Vec<usize>) {
        let mut items = Vec::new();
        let mut counts = Vec::with_capacity(collections.len());
        for collection in collections {
            let start = items.len();
            let mut rest = collection.filter(|text| !text.is_empty());
            while let Some(text) = rest {
                let (item, after) = self.delimiters.cut(text, level);
                items.push(Some(item));
                rest = after;
            }
            counts.push(items.len() - start);
        }
        (items, counts)
    }

    fn build(&self, mut texts: Vec<Text>, shape: Shape) -> Result<ArrayRef> {
        for text in &mut texts {
            text.take_if(|text| **text == self.delimiters.null_text[..]);
        }
        match shape.data_type {
            Type::Array(element) => self.build_lists(&texts, shape, element),
            Type::Map(key, value) => self.build_maps(&texts, shape, key, value),
            Type::Struct(fields) => self.build_structs(texts, shape, fields),
            Type::String => {
                let escape = self.delimiters.escape;
                let plain = texts.into_iter().map(|text| Some(unescaped(text?, escape)));
                Ok(strings(plain, shape.length))
            }
            data_type => self.primitives.parse(&texts, data_type),
        }
    }

    fn build_lists(&self, texts: &[Text], shape: Shape, element: &Type) -> Result<ArrayRef> {
        let (items, counts) = self.items(texts, shape.level);
        let elements = self.build(items, shape.member(0, element, 1))?;
        let offsets = OffsetBuffer::from_lengths(counts);
        let lists = ListArray::try_new(element.list_field(), offsets, elements, nulls_of(texts))?;
        Ok(Arc::new(lists))
    }

    fn build_structs(
        &self,
        mut texts: Vec<Text>,
        shape: Shape,
        fields: &[(String, Type)],
    ) -> Result<ArrayRef> {
        let nulls = nulls_of(&texts);
        let mut arrays = Vec::new();
        for (position, (_, field_type)) in fields.iter().enumerate() {
            let members = self.take_fields(&mut texts, shape.level);
            arrays.push(self.build(members, shape.member(position, field_type, 1))?);
        }
        let structs =
            StructArray::try_new_with_length(struct_fields(fields), arrays, nulls, texts.len())?;
        Ok(Arc::new(structs))
    }

    fn build_maps(
        &self,
        texts: &[Text],
        shape: Shape,
        key: &Type,
        value: &Type,
    ) -> Result<ArrayRef> {
        let (mut entries, mut counts) = self.items(texts, shape.level);
        let key_texts = self.take_fields(&mut entries, shape.level + 1);
        let keys = self.build(key_texts, shape.member(0, key, 2))?;
        let values = self.build(entries, shape.member(1, value, 2))?;

        let is_kept = kept_entries(&keys, &mut counts)?;
        let fields = vec![key.field("key").with_nullable(false), value.field("value")];
        let arrays = vec![filter(&keys, &is_kept)?, filter(&values, &is_kept)?];
        let is_sorted = false;
        Ok(Arc::new(MapArray::try_new(
            map_entries_field(key, value),
            OffsetBuffer::from_lengths(counts),
            StructArray::try_new(fields.into(), arrays, None)?,
            nulls_of(texts),
            is_sorted,
        )?))
    }
}

/// Marks the first entry of each key that is not NULL, in maps that have so many entries each.
/// `counts` then has the number of the marked ones.
fn kept_entries(keys: &ArrayRef, counts: &mut [usize]) -> Result<BooleanArray> {
    let encoded = sortable(std::slice::from_ref(keys))?;
    let mut is_kept = Vec::with_capacity(keys.len());
    for count in counts {
        let mut seen = foldhash::HashSet::default();
        let start = is_kept.len();
        for index in start..start + *count {
            is_kept.push(!is_null(keys, index) && seen.insert(encoded.row(index)));
        }
        *count = seen.len();
    }
    Ok(is_kept.into())
}
