//! Runs a recipe on the samples. It gives `None` if a column has no sample, if a function cannot be
//! estimated, or if an expression raises an error.

use std::rc::Rc;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::{concat, take};
use itertools::Itertools;

use super::draw::{Draw, LazyColumns};
use super::join::join;
use super::recipe::{Recipe, SampledTable, Step};
use super::slice::Slice;
use crate::expr::{AggregateCall, Column, Expr, SortKey, WindowCall};
use crate::optimizer::estimate::attribute::lazy;
use crate::optimizer::estimate::groups::{Groups, WindowOrder, row_codes};
use crate::statistics::key_hash::share_within;

/// Columns that `compute` gives by their positions, when they are first read.
fn lazy_columns(
    columns: &[Column],
    compute: impl Fn(usize) -> Option<ArrayRef> + 'static,
) -> LazyColumns {
    let compute = Rc::new(compute);
    let entry = |(position, column): (usize, &Column)| {
        let compute = compute.clone();
        (column.clone(), lazy(move || compute(position)))
    };
    columns.iter().enumerate().map(entry).collect()
}

impl SampledTable {
    /// The rows of the pool if that serves the key, and otherwise those of the uniform sample.
    fn draw(&self, columns: &[Column], key: &[Column]) -> Option<Draw> {
        let profile = self.profile.clone();
        let listed = columns.to_vec();
        if let Some(sketches) = self.sketches.clone()
            && !profile.is_fully_sampled()
            && self.pool_threshold(key).is_some()
        {
            let pooled =
                move |column: &Column| sketches.key_sample(&column.name, &column.data_type);
            let rows = key.iter().chain(columns).find_map(&pooled)?.len();
            let values = move |position: usize| {
                pooled(&listed[position]).filter(|values| values.len() == rows)
            };
            return Some(Draw::new(lazy_columns(columns, values), rows, 1.0, None));
        }

        let (rows, coverage) = (profile.sample_size, profile.coverage());
        let values = move |position: usize| {
            let attribute = profile.attribute(&listed[position].expr());
            // Cut or borrowed values would mislead a trial, which takes its rows to be real.
            let is_whole = attribute.omissions.is_empty();
            attribute.sample.clone().filter(|_| is_whole)
        };
        let sample_of = self.sketches.clone().filter(|_| coverage < 1.0);
        Some(Draw::new(
            lazy_columns(columns, values),
            rows,
            coverage,
            sample_of,
        ))
    }
}

impl Recipe {
    pub(super) fn run(&self, slice: &Slice) -> Option<Rc<Draw>> {
        if let Some((_, draw)) = self.draws.borrow().iter().find(|(known, _)| known == slice) {
            return draw.clone();
        }
        let draw = self.run_step(slice).map(Rc::new);
        self.draws.borrow_mut().push((slice.clone(), draw.clone()));
        draw
    }

    fn run_step(&self, slice: &Slice) -> Option<Draw> {
        let with_key = |key| Slice { key, ..*slice };
        let own = with_key(self.own_part(&slice.key));
        let below = with_key(self.key_below(&slice.key));
        let input = |position: usize| self.inputs[position].run(&below);

        // An operator whose input cannot be sliced has to slice its own output.
        let (draw, is_sliced) = match &self.step {
            Step::Table(table) => (table.draw(&self.columns, &own.key)?, false),
            Step::Filter(conditions) => {
                let input = input(0)?;
                (input.take(input.passing(conditions)?)?, true)
            }
            Step::Project(exprs) => {
                let (input, exprs) = (input(0)?, exprs.clone());
                let draw = Draw::clone(&input);
                let values = move |position: usize| input.evaluate(&exprs[position]);
                let columns = lazy_columns(&self.columns, values);
                (draw.with_columns(columns), !below.key.is_empty())
            }
            Step::Aggregate { .. } | Step::Window { .. } => {
                if self.reach_by_own_key(&slice.key).is_some() {
                    (self.run_on_groups(input(0)?)?, !below.key.is_empty())
                } else {
                    let other = self.slice_of_groups()?;
                    let groups = self.run_on_groups(self.inputs[0].run(&other)?)?;
                    (groups.thinned_to(share_within(other.threshold)), false)
                }
            }
            Step::Union => {
                let inputs = (0..self.inputs.len()).map(input).collect::<Option<_>>()?;
                (union(inputs, &self.columns), true)
            }
            Step::Join {
                kind,
                keys,
                residual,
            } => (join(&*input(0)?, &*input(1)?, kind, keys, residual)?, true),
        };
        if is_sliced {
            Some(draw)
        } else {
            draw.within(&own)
        }
    }

    /// Runs an aggregate or a window on an input that has whole groups.
    fn run_on_groups(&self, input: Rc<Draw>) -> Option<Draw> {
        if input.is_thinned {
            return None;
        }
        match &self.step {
            Step::Aggregate { keys, calls } => aggregate(input, keys, calls, &self.columns),
            Step::Window {
                partition,
                order,
                calls,
            } => window(input, partition, order, calls, &self.columns),
            _ => None,
        }
    }
}

fn group(input: &Draw, keys: &[Expr]) -> Option<(Groups, Vec<ArrayRef>)> {
    let values: Vec<_> = keys
        .iter()
        .map(|key| input.evaluate(key))
        .collect::<Option<_>>()?;
    Some((
        Groups::of_whole(&row_codes(&values, input.row_count())),
        values,
    ))
}

fn aggregate(
    input: Rc<Draw>,
    keys: &[Expr],
    calls: &[AggregateCall],
    columns: &[Column],
) -> Option<Draw> {
    let (groups, keys) = group(&input, keys)?;
    let first_rows = UInt32Array::from(groups.first_rows());
    let count = first_rows.len();
    // Without keys there is a row even for no input, which has no group to stand for it.
    if keys.is_empty() && count == 0 {
        return None;
    }
    let calls = calls.to_vec();
    let values = move |position: usize| match keys.get(position) {
        Some(key) => take(key, &first_rows, None).ok(),
        None => groups.results(&calls[position - keys.len()], &|expr| input.evaluate(expr)),
    };
    Some(Draw::new(lazy_columns(columns, values), count, 1.0, None))
}

fn window(
    input: Rc<Draw>,
    partition: &[Expr],
    order: &[SortKey],
    calls: &[WindowCall],
    columns: &[Column],
) -> Option<Draw> {
    let (partitions, _) = group(&input, partition)?;
    let order = WindowOrder::new(partitions, order, input.row_count(), &|expr| {
        input.evaluate(expr)
    })?;
    let draw = Draw::clone(&input);
    let results = &columns[columns.len() - calls.len()..];
    let calls = calls.to_vec();
    let values =
        move |position: usize| order.results(&calls[position], &|expr| input.evaluate(expr));
    Some(draw.with_columns(lazy_columns(results, values)))
}

/// All the inputs have these `columns`.
fn union(inputs: Vec<Rc<Draw>>, columns: &[Column]) -> Draw {
    let weights = inputs
        .iter()
        .flat_map(|input| &input.weights)
        .copied()
        .collect_vec();
    let is_thinned = weights.iter().any(|weight| *weight != 1.0);
    let listed = columns.to_vec();
    let values = move |position: usize| {
        let parts = inputs
            .iter()
            .map(|input| input.evaluate(&listed[position].expr()));
        let parts: Vec<ArrayRef> = parts.collect::<Option<_>>()?;
        concat(&parts.iter().map(AsRef::as_ref).collect_vec()).ok()
    };
    let mut draw = Draw::new(lazy_columns(columns, values), weights.len(), 1.0, None);
    draw.weights = weights;
    draw.is_thinned = is_thinned;
    draw
}
