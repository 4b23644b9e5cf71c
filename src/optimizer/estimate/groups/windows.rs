//! The result of a window function for each sampled row.
//!
//! The groups are the window's partitions. A row that is the second of four sampled rows, in a
//! partition of forty, is given a place among the second ten.

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt32Array};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use itertools::Itertools;

use super::extremes::extreme_of;
use super::results::{Operand, Totals, typed_results};
use super::{Evaluate, Group, Groups};
use crate::expr::frame::{Bound, Offset, Units, WindowFrame};
use crate::expr::{AggregateFunction, SortKey, WindowCall};
use crate::optimizer::estimate::random::{salt, uniform};
use crate::optimizer::estimate::weights::WeightedRow;

/// At most this many sampled rows of a moving frame are read, and stand for the rest.
const MAX_FRAME_ROWS: usize = 32;

/// The sampled rows of each partition, in the window's order.
pub struct WindowOrder {
    partitions: Groups,
    /// For each member of the partitions, whether its sort keys differ from those before it.
    starts_peers: Vec<bool>,
    sample_size: usize,
}

/// Where a sampled row stands among those of its partition. Positions count from 0.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// The partition's position among the partitions.
    number: usize,
    partition: &'a Group,
    members: &'a [WeightedRow],
    /// For each position, the partition's rows that come before its sampled row's share of them.
    /// One more entry marks the end.
    rows_before: &'a [f64],
    position: usize,
    first_peer: usize,
    last_peer: usize,
    /// The number of different sort keys before its own.
    earlier_keys: usize,
}

fn sort_keys(order: &[SortKey], evaluate: Evaluate) -> Option<Rows> {
    let arrays = order.iter().map(|key| evaluate(&key.expr));
    let arrays: Vec<ArrayRef> = arrays.collect::<Option<_>>()?;
    let field = |(key, array): (&SortKey, &ArrayRef)| {
        let options = SortOptions::new(key.descending, key.nulls_first);
        SortField::new_with_options(array.data_type().clone(), options)
    };
    let converter = RowConverter::new(order.iter().zip(&arrays).map(field).collect()).ok()?;
    converter.convert_columns(&arrays).ok()
}

impl Place<'_> {
    /// The place in the whole partition, from 1, of a position among its sampled rows.
    fn scaled(&self, position: usize) -> f64 {
        let (start, end) = (self.rows_before[position], self.rows_before[position + 1]);
        let row = self.members[self.position].row as usize;
        (start + uniform(row, salt::PLACE) * (end - start)).floor() + 1.0
    }

    /// If even the sample has ties, the keys are few, and it lacks few of them.
    fn is_tied(&self) -> bool {
        self.last_peer > self.first_peer
    }

    fn rank(&self) -> f64 {
        if !self.is_tied() {
            return self.scaled(self.position);
        }
        self.rows_before[self.first_peer].round() + 1.0
    }

    fn dense_rank(&self) -> f64 {
        if self.is_tied() {
            self.earlier_keys as f64 + 1.0
        } else {
            self.scaled(self.earlier_keys)
        }
    }
}

impl WindowOrder {
    pub fn new(
        mut partitions: Groups,
        order: &[SortKey],
        sample_size: usize,
        evaluate: Evaluate,
    ) -> Option<WindowOrder> {
        let mut starts_peers = vec![false; partitions.members.len()];
        if !order.is_empty() {
            let keys = sort_keys(order, evaluate)?;
            let key_of = |member: &WeightedRow| keys.row(member.row as usize);
            for partition in &partitions.groups {
                let members = &mut partitions.members[partition.start..partition.end];
                members.sort_by_key(key_of);
                for (position, (before, own)) in members.iter().tuple_windows().enumerate() {
                    starts_peers[partition.start + position + 1] = key_of(before) != key_of(own);
                }
            }
        }
        Some(WindowOrder {
            partitions,
            starts_peers,
            sample_size,
        })
    }

    /// Computes something for each row, in the window's order. Rows without weight get `None`.
    fn for_each_row<T: Clone>(
        &self,
        mut compute: impl FnMut(Place) -> Option<T>,
    ) -> Vec<Option<T>> {
        let mut results = vec![None; self.sample_size];
        let mut rows_before = Vec::new();
        for (number, partition) in self.partitions.groups.iter().enumerate() {
            let members = self.partitions.members_of(partition);
            let starts_peers = &self.starts_peers[partition.start..partition.end];
            let rows_per_weight = partition.rows / partition.sampled_rows;
            rows_before.clear();
            rows_before.push(0.0);
            for (position, member) in members.iter().enumerate() {
                rows_before
                    .push(rows_before[position] + f64::from(member.weight) * rows_per_weight);
            }

            let mut first_peer = 0;
            for (earlier_keys, peers) in starts_peers.chunk_by(|_, starts| !starts).enumerate() {
                let last_peer = first_peer + peers.len() - 1;
                for position in first_peer..=last_peer {
                    results[members[position].row as usize] = compute(Place {
                        number,
                        partition,
                        members,
                        rows_before: &rows_before,
                        position,
                        first_peer,
                        last_peer,
                        earlier_keys,
                    });
                }
                first_peer = last_peer + 1;
            }
        }
        results
    }

    /// A call's result for each sampled row, if it is of a function that can be estimated.
    pub fn results(&self, window: &WindowCall, evaluate: Evaluate) -> Option<ArrayRef> {
        let call = &window.call;
        let constant = |position: usize| call.operands.get(position)?.as_integer();
        let numbered = |compute: &dyn Fn(Place) -> f64| {
            typed_results(self.for_each_row(|place| Some(compute(place))), call)
        };
        // A value that is picked from a frame is left to the whole partition, unless it is a number.
        let is_of_numbers =
            extreme_of(call.function).is_some() && call.returns.to_arrow().is_primitive();
        let is_picked = call.function.picks_a_value() && !is_of_numbers;
        match call.function {
            AggregateFunction::RowNumber => numbered(&|place| place.scaled(place.position)),
            AggregateFunction::Rank => numbered(&|place| place.rank()),
            AggregateFunction::DenseRank => numbered(&|place| place.dense_rank()),
            AggregateFunction::CumeDist => {
                numbered(&|place| place.scaled(place.last_peer) / place.partition.rows)
            }
            AggregateFunction::PercentRank => {
                numbered(&|place| (place.rank() - 1.0) / (place.partition.rows - 1.0).max(1.0))
            }
            AggregateFunction::Ntile => {
                let buckets = constant(0)? as f64;
                numbered(&|place| {
                    let share = (place.scaled(place.position) - 1.0) / place.partition.rows;
                    (share * buckets.min(place.partition.rows)).floor() + 1.0
                })
            }
            AggregateFunction::Lag => self.shifted(window, -constant(1).unwrap_or(1), evaluate),
            AggregateFunction::Lead => self.shifted(window, constant(1).unwrap_or(1), evaluate),
            _ if is_picked || window.frame == WindowFrame::WHOLE_PARTITION => {
                let results = self.partitions.results(call, evaluate)?;
                let numbers = self.for_each_row(|place| Some(place.number as u32));
                take(&results, &UInt32Array::from(numbers), None).ok()
            }
            _ => self
                .running(window, evaluate)
                .or_else(|| self.moving(window, evaluate)),
        }
    }

    /// The operand of the row so many places on. One that the sample lacks is replaced by any row.
    fn shifted(&self, window: &WindowCall, offset: i64, evaluate: Evaluate) -> Option<ArrayRef> {
        let all = &self.partitions.members;
        let rows = self.for_each_row(|place| {
            let target = place.scaled(place.position) + offset as f64;
            if !(1.0..=place.partition.rows).contains(&target) {
                return None;
            }
            let position = (place.position as i64).saturating_add(offset);
            let neighbour = usize::try_from(position)
                .ok()
                .and_then(|at| place.members.get(at));
            let random = uniform(place.partition.start + place.position, salt::MISSING_ROW);
            Some(
                neighbour
                    .unwrap_or(&all[(random * all.len() as f64) as usize])
                    .row,
            )
        });
        let values = evaluate(window.call.operands.first()?)?;
        let is_inside: BooleanArray = rows.iter().map(Option::is_some).collect();
        let shifted = take(&values, &UInt32Array::from(rows), None).ok()?;
        match window.call.operands.get(2) {
            Some(default) => zip(&is_inside, &shifted, &evaluate(default)?).ok(),
            None => Some(shifted),
        }
    }

    /// An aggregate over the rows from the start of the partition.
    fn running(&self, window: &WindowCall, evaluate: Evaluate) -> Option<ArrayRef> {
        let WindowFrame { units, start, end } = window.frame;
        if start != Bound::Unbounded || end != Bound::CurrentRow {
            return None;
        }
        let function = window.call.function;
        Totals::NONE.result(function)?;
        let operand = Operand::of(&window.call, evaluate)?;

        let mut totals = Totals::NONE;
        let mut added = 0;
        let results = self.for_each_row(|place| {
            if place.position == 0 {
                (totals, added) = (Totals::NONE, 0);
            }
            let last = match units {
                Units::Rows => place.position,
                Units::Range => place.last_peer,
            };
            for member in &place.members[added..last + 1] {
                totals.add(operand.numbers[member.row as usize], 1.0);
            }
            added = last + 1;
            let scaled = totals.scaled(place.scaled(last) / added as f64);
            scaled.result(function).flatten()
        });
        typed_results(results, &window.call)
    }

    /// An aggregate over a frame that is counted in rows. The nearest sampled rows stand for those.
    fn moving(&self, window: &WindowCall, evaluate: Evaluate) -> Option<ArrayRef> {
        let WindowFrame { units, start, end } = window.frame;
        let offset_of = |bound: Bound, unbounded: f64| match (units, bound) {
            (Units::Rows, Bound::Unbounded) => Some(unbounded),
            (Units::Rows, Bound::CurrentRow) => Some(0.0),
            (Units::Rows, Bound::Offset(Offset::Exact(rows))) => Some(rows as f64),
            _ => None,
        };
        let first = offset_of(start, f64::NEG_INFINITY)?;
        let last = offset_of(end, f64::INFINITY)?;
        let function = window.call.function;
        Totals::NONE.result(function)?;
        let operand = Operand::of(&window.call, evaluate)?;

        let results = self.for_each_row(|place| {
            let own = place.scaled(place.position);
            let rows = (own + last).min(place.partition.rows) - (own + first).max(1.0) + 1.0;
            let mut totals = Totals::NONE;
            if rows > 0.0 && first <= last {
                let last_position = (place.members.len() - 1) as f64;
                let at = |offset: f64| (place.position as f64 + offset).clamp(0.0, last_position);
                let frame = &place.members[at(first) as usize..=at(last) as usize];
                let read = frame.iter().step_by(frame.len().div_ceil(MAX_FRAME_ROWS));
                let rows_per_member = rows / read.len() as f64;
                for member in read {
                    totals.add(operand.numbers[member.row as usize], rows_per_member);
                }
            }
            totals.result(function).flatten()
        });
        typed_results(results, &window.call)
    }
}
