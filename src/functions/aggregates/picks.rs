//! `first` and `last` for many groups at once.
//!
//! DataFusion keeps a slice of a batch for each group, and counts the whole batch each time. So a
//! few megabytes would seem to exhaust any memory. Here the groups' values share arrays.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{interleave, take};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result as EngineResult;
use datafusion::functions_aggregate::first_last::{first_value_udaf, last_value_udaf};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
};
use itertools::Itertools;

use crate::base::footprint::compact_array;

/// A part, and an index in it.
type Place = (usize, usize);

/// The place of a group that has no value yet. It holds a NULL.
const UNSET: Place = (0, 0);

/// The function that gives a group's first value, or its last one if `keeps_last`.
pub fn grouped_pick(keeps_last: bool) -> Arc<AggregateUDF> {
    let ungrouped = if keeps_last {
        last_value_udaf()
    } else {
        first_value_udaf()
    };
    let function = GroupedPick {
        ungrouped,
        keeps_last,
    };
    Arc::new(function.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct GroupedPick {
    /// DataFusion's function, which serves for a single group.
    ungrouped: Arc<AggregateUDF>,
    keeps_last: bool,
}

impl AggregateUDFImpl for GroupedPick {
    fn name(&self) -> &str {
        "grouped_pick"
    }

    fn signature(&self) -> &Signature {
        self.ungrouped.signature()
    }

    fn return_type(&self, operands: &[DataType]) -> EngineResult<DataType> {
        Ok(operands[0].clone())
    }

    /// The state is the value, and whether there is one.
    fn state_fields(&self, args: StateFieldsArgs) -> EngineResult<Vec<FieldRef>> {
        self.ungrouped.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> EngineResult<Box<dyn Accumulator>> {
        self.ungrouped.accumulator(args)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> EngineResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Picks {
            keeps_last: self.keeps_last,
            ignores_nulls: args.ignore_nulls,
            parts: vec![new_null_array(args.return_field.data_type(), 1)],
            places: Vec::new(),
            held_values: 0,
            held_bytes: 0,
        }))
    }
}

struct Picks {
    keeps_last: bool,
    ignores_nulls: bool,
    /// The values that were picked from each batch.
    parts: Vec<ArrayRef>,
    /// The place of each group's value.
    places: Vec<Place>,
    /// The values in `parts`, with those that have been replaced or emitted.
    held_values: usize,
    held_bytes: usize,
}

impl Picks {
    /// Whether each row has a value that may be picked.
    fn candidates(&self, values: &ArrayRef, filter: Option<&BooleanArray>) -> BooleanArray {
        let mut candidates = match filter {
            Some(filter) => filter.values().clone(),
            None => BooleanBuffer::new_set(values.len()),
        };
        let value_nulls = values.nulls().filter(|_| self.ignores_nulls);
        for nulls in value_nulls.into_iter().chain(filter.and_then(Array::nulls)) {
            candidates = &candidates & nulls.inner();
        }
        BooleanArray::new(candidates, None)
    }

    fn hold(&mut self, values: ArrayRef) -> EngineResult<()> {
        let part = compact_array(&values)?;
        self.held_values += part.len();
        self.held_bytes += part.get_array_memory_size();
        self.parts.push(part);
        Ok(())
    }

    fn values_at(&self, places: &[Place]) -> EngineResult<ArrayRef> {
        let parts = self.parts.iter().map(AsRef::as_ref).collect_vec();
        Ok(interleave(&parts, places)?)
    }

    /// Frees the values that no group has, once they are the majority.
    fn drop_unused(&mut self) -> EngineResult<()> {
        if self.held_values <= 2 * self.places.len() {
            return Ok(());
        }
        let values = self.values_at(&self.places)?;
        self.parts.truncate(1);
        self.held_values = 0;
        self.held_bytes = 0;
        for (group, place) in self.places.iter_mut().enumerate() {
            if *place != UNSET {
                *place = (1, group);
            }
        }
        self.hold(values)
    }
}

impl GroupsAccumulator for Picks {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total_groups: usize,
    ) -> EngineResult<()> {
        let states = self.convert_to_state(values, filter)?;
        self.merge_batch(&states, groups, total_groups)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        total_groups: usize,
    ) -> EngineResult<()> {
        self.places.resize(total_groups, UNSET);
        let part = self.parts.len();
        let mut picked = Vec::new();
        for row in states[1].as_boolean().values().set_indices() {
            let place = &mut self.places[groups[row]];
            if *place != UNSET && !self.keeps_last {
                continue;
            }
            if place.0 == part {
                picked[place.1] = row as u32;
            } else {
                *place = (part, picked.len());
                picked.push(row as u32);
            }
        }
        if !picked.is_empty() {
            self.hold(take(&states[0], &UInt32Array::from(picked), None)?)?;
        }
        self.drop_unused()
    }

    fn evaluate(&mut self, emit: EmitTo) -> EngineResult<ArrayRef> {
        Ok(self.state(emit)?.remove(0))
    }

    fn state(&mut self, emit: EmitTo) -> EngineResult<Vec<ArrayRef>> {
        let places = emit.take_needed(&mut self.places);
        let values = self.values_at(&places)?;
        let is_set = places.iter().map(|place| *place != UNSET).collect_vec();
        self.drop_unused()?;
        Ok(vec![values, Arc::new(BooleanArray::from(is_set))])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> EngineResult<Vec<ArrayRef>> {
        let is_set = self.candidates(&values[0], filter);
        Ok(vec![values[0].clone(), Arc::new(is_set)])
    }

    fn size(&self) -> usize {
        self.held_bytes + self.places.capacity() * size_of::<Place>()
    }
}
