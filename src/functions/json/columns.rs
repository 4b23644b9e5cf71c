//! Builds Arrow arrays from JSON values, one column at a time.
//!
//! The values for one array are first gathered as [`Slot`]s, one for each of its elements. A nested
//! type gathers the slots of its members or elements from those, and builds their arrays in turn.
//!
//! A value that is not of its type is a *mismatch*, and becomes NULL. As in Spark, a struct loses
//! only that member, but one bad element makes a whole array or map NULL.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ListArray, MapArray, StructArray, UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::take;
use itertools::Itertools;

use super::scalars::{build_map_keys, build_scalars};
use super::variants::build_variants;
use super::{Kind, Value};
use crate::base::error::Result;
use crate::base::types::{Type, map_entries_field, struct_fields};
use crate::functions::records::values::ValueSyntax;

/// The choices about how JSON becomes values.
pub struct Conversion {
    pub syntax: ValueSyntax,
    /// Whether a key matches a member only in the same case.
    pub is_case_sensitive: bool,
    /// Whether a string such as `"NaN"` is a FLOAT or a DOUBLE.
    pub accepts_non_finite: bool,
    /// Whether a STRING gets another kind of value in its normal form, and not as it was written.
    pub compacts_strings: bool,
}

/// The JSON for one element of an Arrow array.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    /// The index in its batch of the document that it comes from.
    pub document: usize,
    /// This is `None` both for `null` and for a member that is missing.
    pub value: Option<Value<'a>>,
    /// This keeps a `null`, as a VARIANT does.
    pub written: Option<Value<'a>>,
}

impl<'a> Slot<'a> {
    pub fn empty(document: usize) -> Slot<'a> {
        Slot {
            document,
            value: None,
            written: None,
        }
    }

    /// A slot of the same document that holds `value`.
    pub fn holding(self, value: Value<'a>) -> Slot<'a> {
        Slot {
            document: self.document,
            value: (value.kind() != Kind::Null).then_some(value),
            written: Some(value),
        }
    }

    /// The value, if it is of this `kind`.
    pub fn value_of_kind(self, kind: Kind) -> Option<Value<'a>> {
        self.value.filter(|value| value.kind() == kind)
    }
}

/// Gives, for each of `names`, the member of that name from each of `objects`.
///
/// The last of equal keys counts. If the options say that case does not matter, an object that
/// lacks the exact name gives its first key in another case.
pub fn member_columns<'a, 'n>(
    objects: &[Slot<'a>],
    names: impl Iterator<Item = &'n str>,
    conversion: &Conversion,
) -> impl Iterator<Item = Vec<Slot<'a>>> {
    // There may be thousands of names, of which each object has a few. So the members are found
    // in one pass, but are spread over slots for only one column at a time.
    let found = find_members(objects, &names.collect_vec(), conversion);
    found.into_iter().map(|members| {
        let mut slots = objects
            .iter()
            .map(|object| Slot::empty(object.document))
            .collect_vec();
        for FoundMember { object, value } in members {
            slots[object] = objects[object].holding(value);
        }
        slots
    })
}

#[derive(Clone)]
struct FoundMember<'a> {
    /// The index of the object that has it.
    object: usize,
    value: Value<'a>,
}

/// Lists for each of `names` the members of `objects` that match it. Of several from one object,
/// the one that counts comes last.
fn find_members<'a>(
    objects: &[Slot<'a>],
    names: &[&str],
    conversion: &Conversion,
) -> Vec<Vec<FoundMember<'a>>> {
    let mut found = vec![Vec::new(); names.len()];
    if names.is_empty() {
        return found;
    }
    let column_by_name: HashMap<&str, usize, foldhash::fast::RandomState> =
        names.iter().copied().zip(0..).collect();
    let mut columns_by_lowercase_name: HashMap<String, Vec<usize>> = HashMap::new();
    if !conversion.is_case_sensitive {
        let lowercase_names = names.iter().map(|name| name.to_lowercase());
        columns_by_lowercase_name = lowercase_names.zip(0..).into_group_map();
    }

    for (object, slot) in objects.iter().enumerate() {
        let Some(json) = slot.value else {
            continue;
        };
        // Keys in any case go in backwards, so that the first counts unless an exact one follows.
        if !conversion.is_case_sensitive {
            for (key, value) in json.members().collect_vec().into_iter().rev() {
                let columns = columns_by_lowercase_name.get(&key.to_lowercase());
                for column in columns.into_iter().flatten() {
                    found[*column].push(FoundMember { object, value });
                }
            }
        }
        for (key, value) in json.members() {
            if let Some(column) = column_by_name.get(&*key) {
                found[*column].push(FoundMember { object, value });
            }
        }
    }
    found
}

/// Builds the array of one column, and collects its mismatches.
pub struct ColumnBuilder<'c, 'a> {
    conversion: &'c Conversion,
    /// The values that were not of their types, with the innermost first.
    pub mismatches: Vec<Slot<'a>>,
}

impl<'c, 'a> ColumnBuilder<'c, 'a> {
    pub fn new(conversion: &'c Conversion) -> Self {
        Self {
            conversion,
            mismatches: Vec::new(),
        }
    }

    /// Builds an array of `data_type` with an element for each of `slots`.
    pub fn build(&mut self, slots: &[Slot<'a>], data_type: &Type) -> Result<ArrayRef> {
        let array = match data_type {
            Type::Struct(members) => self.build_structs(slots, members)?,
            Type::Array(element) => self.build_lists(slots, element, None)?,
            Type::Map(key, value) => self.build_maps(slots, key, value)?,
            Type::Variant => build_variants(slots),
            Type::Null => new_null_array(&data_type.to_arrow(), slots.len()),
            _ => build_scalars(slots, data_type, self.conversion)?,
        };
        Ok(self.noting_mismatches(slots, array))
    }

    /// This is [`Self::build`] for whole documents, where one object may stand for an array of
    /// structs.
    pub fn build_root(&mut self, slots: &[Slot<'a>], data_type: &Type) -> Result<ArrayRef> {
        match data_type {
            Type::Array(element) if matches!(**element, Type::Struct(_)) => {
                let lists = self.build_lists(slots, element, Some(Kind::Object))?;
                Ok(self.noting_mismatches(slots, lists))
            }
            _ => self.build(slots, data_type),
        }
    }

    fn noting_mismatches(&mut self, slots: &[Slot<'a>], array: ArrayRef) -> ArrayRef {
        if array.null_count() > 0 {
            for (index, slot) in slots.iter().enumerate() {
                if self.is_mismatch(*slot, &array, index) {
                    self.mismatches.push(*slot);
                }
            }
        }
        array
    }

    /// Whether `slot` has a value, and yet became NULL at `index` of `array`.
    fn is_mismatch(&self, slot: Slot, array: &ArrayRef, index: usize) -> bool {
        let Some(value) = slot.value else {
            return false;
        };
        if !array.is_null(index) {
            return false;
        }
        // Without a named mode, the empty string is NULL of any other type, as it is to inference.
        let stands_for_null = !self.conversion.syntax.follows_spark
            && value.kind() == Kind::String
            && value.text().is_empty();
        !stands_for_null
    }

    fn build_structs(
        &mut self,
        slots: &[Slot<'a>],
        members: &[(String, Type)],
    ) -> Result<ArrayRef> {
        let names = members.iter().map(|(name, _)| &**name);
        let arrays = member_columns(slots, names, self.conversion)
            .zip(members)
            .map(|(member_slots, (_, member_type))| self.build(&member_slots, member_type))
            .try_collect()?;
        let is_object = slots
            .iter()
            .map(|slot| slot.value_of_kind(Kind::Object).is_some())
            .collect();
        let fields = struct_fields(members);
        let structs =
            StructArray::try_new_with_length(fields, arrays, Some(is_object), slots.len());
        Ok(Arc::new(structs?))
    }

    /// A value of the kind `lone_element` is taken for an array of itself.
    fn build_lists(
        &mut self,
        slots: &[Slot<'a>],
        element_type: &Type,
        lone_element: Option<Kind>,
    ) -> Result<ArrayRef> {
        let mut element_slots = Vec::new();
        let mut ranges = Vec::with_capacity(slots.len());
        for slot in slots {
            let start = element_slots.len();
            match slot.value {
                Some(array) if array.kind() == Kind::Array => {
                    element_slots.extend(array.elements().map(|element| slot.holding(element)));
                }
                Some(value) if Some(value.kind()) == lone_element => element_slots.push(*slot),
                _ => {
                    ranges.push(None);
                    continue;
                }
            }
            ranges.push(Some(start..element_slots.len()));
        }

        let elements = self.build(&element_slots, element_type)?;
        let is_bad = |index: usize| self.is_mismatch(element_slots[index], &elements, index);
        let layout = ContainerLayout::new(ranges, is_bad);

        let elements = layout.keep_elements(elements)?;
        let field = element_type.list_field();
        let lists = ListArray::try_new(field, layout.offsets, elements, Some(layout.nulls))?;
        Ok(Arc::new(lists))
    }

    fn build_maps(
        &mut self,
        slots: &[Slot<'a>],
        key_type: &Type,
        value_type: &Type,
    ) -> Result<ArrayRef> {
        let mut key_texts = Vec::new();
        let mut value_slots = Vec::new();
        let mut ranges = Vec::with_capacity(slots.len());
        for slot in slots {
            let Some(object) = slot.value_of_kind(Kind::Object) else {
                ranges.push(None);
                continue;
            };
            let start = value_slots.len();
            for (key, value) in object.members() {
                key_texts.push(key);
                value_slots.push(slot.holding(value));
            }
            ranges.push(Some(start..value_slots.len()));
        }

        let keys = build_map_keys(&key_texts, key_type)?;
        let values = self.build(&value_slots, value_type)?;
        let is_bad = |index: usize| {
            keys.is_null(index) || self.is_mismatch(value_slots[index], &values, index)
        };
        let layout = ContainerLayout::new(ranges, is_bad);

        let fields = vec![
            key_type.field("key").with_nullable(false),
            value_type.field("value"),
        ];
        let arrays = vec![layout.keep_elements(keys)?, layout.keep_elements(values)?];
        let entries = StructArray::try_new(fields.into(), arrays, None)?;
        let is_sorted = false;
        let maps = MapArray::try_new(
            map_entries_field(key_type, value_type),
            layout.offsets,
            entries,
            Some(layout.nulls),
            is_sorted,
        )?;
        Ok(Arc::new(maps))
    }
}

/// Where each list or map of an array has its elements, once those with a bad element are NULL.
struct ContainerLayout {
    nulls: NullBuffer,
    offsets: OffsetBuffer<i32>,
    /// The indices, among all elements, of those whose containers are not NULL.
    kept_elements: UInt32Array,
}

impl ContainerLayout {
    /// `ranges` gives each container's elements, or `None` where there is no container.
    fn new(mut ranges: Vec<Option<Range<usize>>>, is_bad: impl Fn(usize) -> bool) -> Self {
        for range in &mut ranges {
            if range
                .clone()
                .is_some_and(|mut indices| indices.any(&is_bad))
            {
                *range = None;
            }
        }
        let lengths = ranges
            .iter()
            .map(|range| range.as_ref().map_or(0, |range| range.len()));
        let kept_elements = ranges.iter().flatten().flat_map(|range| range.clone());
        Self {
            nulls: ranges.iter().map(Option::is_some).collect(),
            offsets: OffsetBuffer::from_lengths(lengths),
            kept_elements: UInt32Array::from_iter_values(kept_elements.map(|index| index as u32)),
        }
    }

    /// Drops from all `elements` those of the containers that became NULL.
    fn keep_elements(&self, elements: ArrayRef) -> Result<ArrayRef> {
        if elements.len() == self.kept_elements.len() {
            return Ok(elements);
        }
        Ok(take(&elements, &self.kept_elements, None)?)
    }
}
