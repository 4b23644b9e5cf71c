//! The rows that an operator of a trial gives. They are indices into the samples, and a column's
//! values are fetched only when it is read.

use std::collections::HashMap;
use std::rc::Rc;
use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;
use itertools::Itertools;

use super::slice::Slice;
use crate::expr::compile::Frame;
use crate::expr::{Column, Expr};
use crate::optimizer::estimate::attribute::{Lazy, take_sampled};
use crate::optimizer::estimate::parameters::assumed;
use crate::statistics::key_hash::{key_hashes, share_within};
use crate::statistics::key_samples::WHOLE_TABLE;
use crate::statistics::sketches::Sketches;

pub type LazyColumns = HashMap<Column, Lazy<Option<ArrayRef>>>;

#[derive(Clone)]
pub struct Draw {
    parts: Vec<Part>,
    /// For each row, the rows of the slice that it stands for.
    pub weights: Vec<f32>,
    /// Whether rows were left out at random to bound the work.
    pub is_thinned: bool,
}

/// The columns that a draw has from one table or one operator.
#[derive(Clone)]
struct Part {
    columns: Rc<LazyColumns>,
    /// For each of the draw's rows, its index in those columns. It is NULL in a padded row.
    rows: UInt32Array,
    /// The chance that each row of the columns had to be in them.
    coverage: f64,
    /// The statistics whose uniform sample the columns are.
    sample_of: Option<Arc<Sketches>>,
}

fn first_rows(count: usize) -> UInt32Array {
    UInt32Array::from_iter_values(0..count as u32)
}

/// The sum of the squares of the clusters' weights.
fn clustered_squares(clusters: impl Iterator<Item = u64>, weights: &[f32]) -> f64 {
    let mut sums = foldhash::HashMap::<u64, f64>::default();
    for (cluster, weight) in clusters.zip(weights) {
        *sums.entry(cluster).or_default() += f64::from(*weight);
    }
    let sorted = sums.into_values().sorted_by(f64::total_cmp);
    sorted.map(|sum| sum * sum).sum()
}

impl Draw {
    /// So many rows, each of which was drawn with the chance `coverage`.
    pub fn new(
        columns: LazyColumns,
        rows: usize,
        coverage: f64,
        sample_of: Option<Arc<Sketches>>,
    ) -> Draw {
        Draw {
            parts: vec![Part {
                columns: Rc::new(columns),
                rows: first_rows(rows),
                coverage,
                sample_of,
            }],
            weights: vec![1.0 / coverage as f32; rows],
            is_thinned: false,
        }
    }

    pub fn row_count(&self) -> usize {
        self.weights.len()
    }

    /// Adds columns that have a value for each row, and hide any earlier ones of theirs.
    pub fn with_columns(mut self, columns: LazyColumns) -> Draw {
        self.parts.push(Part {
            columns: Rc::new(columns),
            rows: first_rows(self.row_count()),
            coverage: 1.0,
            sample_of: None,
        });
        self
    }

    fn column(&self, column: &Column) -> Option<ArrayRef> {
        let mut parts = self.parts.iter().rev();
        let part = parts.find(|part| part.columns.contains_key(column))?;
        take_sampled(part.columns[column].as_ref()?, &part.rows)
    }

    fn frame(&self, exprs: &[Expr]) -> Option<Frame> {
        let columns = exprs.iter().flat_map(Expr::columns).unique().collect_vec();
        let arrays = columns.iter().map(|column| self.column(column));
        let arrays = arrays.collect::<Option<_>>()?;
        let frame = Frame::new(columns, arrays, self.row_count()).ok()?;
        Some(frame.into_sample())
    }

    pub fn evaluate(&self, expr: &Expr) -> Option<ArrayRef> {
        match expr.as_column() {
            Some(column) => self.column(column),
            None => self
                .frame(slice::from_ref(expr))?
                .evaluate(&assumed(expr))
                .ok(),
        }
    }

    /// The rows that pass all of `conditions`.
    pub fn passing(&self, conditions: &[Expr]) -> Option<Vec<u32>> {
        let conditions = conditions.iter().map(assumed).collect_vec();
        let passing = self.frame(&conditions)?.passing(&conditions).ok()?;
        Some(passing.values().set_indices_u32().collect())
    }

    pub fn take(&self, rows: Vec<u32>) -> Option<Draw> {
        self.take_padded(&rows.into())
    }

    /// Some of its rows. A NULL gives a row of NULLs that has the weight 1.
    pub fn take_padded(&self, rows: &UInt32Array) -> Option<Draw> {
        let taken = |part: &Part| {
            let rows = take(&part.rows, rows, None).ok()?;
            Some(Part {
                rows: rows.to_data().into(),
                ..part.clone()
            })
        };
        let weight_of = |row: Option<u32>| row.map_or(1.0, |row| self.weights[row as usize]);
        Some(Draw {
            parts: self.parts.iter().map(taken).collect::<Option<_>>()?,
            weights: rows.iter().map(weight_of).collect(),
            is_thinned: self.is_thinned,
        })
    }

    /// Puts each row of another draw beside the one at its position.
    pub fn beside(mut self, other: Draw) -> Draw {
        for (weight, factor) in self.weights.iter_mut().zip(&other.weights) {
            *weight *= factor;
        }
        // A row that meets itself in a self-join had to be sampled only once.
        for part in &other.parts {
            let is_same_sample = |own: &&Part| match (&own.sample_of, &part.sample_of) {
                (Some(own), Some(other)) => Arc::ptr_eq(own, other),
                _ => false,
            };
            let twins = self.parts.iter().filter(is_same_sample).collect_vec();
            if twins.is_empty() {
                continue;
            }
            for (position, row) in part.rows.values().iter().enumerate() {
                if twins.iter().any(|twin| twin.rows.value(position) == *row) {
                    self.weights[position] *= part.coverage as f32;
                }
            }
        }
        self.parts.extend(other.parts);
        self.is_thinned |= other.is_thinned;
        self
    }

    /// Makes each row stand for more, since only a share of them was kept.
    pub fn thinned_to(mut self, share: f64) -> Draw {
        if share < 1.0 {
            for weight in &mut self.weights {
                *weight /= share as f32;
            }
            self.is_thinned = true;
        }
        self
    }

    fn key_hashes(&self, slice: &Slice) -> Option<Vec<u64>> {
        key_hashes(&slice.key.iter().find_map(|column| self.column(column))?)
    }

    /// Its rows within a slice, all of whose columns it has.
    pub fn within(self, slice: &Slice) -> Option<Draw> {
        if slice.key.is_empty() || slice.threshold == WHOLE_TABLE {
            return Some(self);
        }
        let hashes = self.key_hashes(slice)?.into_iter();
        let rows = hashes.positions(|hash| hash <= slice.threshold);
        self.take(rows.map(|row| row as u32).collect())
    }

    /// The rows that it stands for in all slices, and the variance of that number. Each thing that
    /// was left to chance adds to the variance: a key's being in the slice, a row's being in a
    /// sample, and the thinning.
    pub fn count(&self, slice: &Slice) -> (f64, f64) {
        let weights = || self.weights.iter().map(|weight| f64::from(*weight));
        let row_squares: f64 = weights().map(|weight| weight * weight).sum();
        let mut variance = if self.is_thinned { row_squares } else { 0.0 };
        for part in self.parts.iter().filter(|part| part.coverage < 1.0) {
            let rows = part.rows.values().iter().map(|row| u64::from(*row));
            variance += (1.0 - part.coverage) * clustered_squares(rows, &self.weights);
        }
        let share = share_within(slice.threshold);
        if share < 1.0 {
            let by_key = |hashes: Vec<u64>| clustered_squares(hashes.into_iter(), &self.weights);
            variance += (1.0 - share) * self.key_hashes(slice).map_or(row_squares, by_key);
        }
        (weights().sum::<f64>() / share, variance / (share * share))
    }
}
