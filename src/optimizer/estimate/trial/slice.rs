//! What a trial on each slice would cover, and the choice of one. Nothing is run here.

use std::slice;

use itertools::Itertools;

use super::recipe::{Recipe, SampledTable, Step};
use crate::expr::{Column, Expr};
use crate::optimizer::estimate::attribute::without_lossless_casts;
use crate::optimizer::estimate::guesses::MAX_LOST_NULL_SHARE;
use crate::plan::{JoinKey, JoinKind};
use crate::statistics::key_hash::{is_key_type, share_within};
use crate::statistics::key_samples::WHOLE_TABLE;

/// The rows in which some equal columns have a value whose hash is within a threshold.
#[derive(Clone, PartialEq)]
pub(super) struct Slice {
    pub key: Vec<Column>,
    pub threshold: u64,
}

/// How much of a relation a trial finds, if it is sliced by a given key.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// The highest threshold that all its key samples serve.
    threshold: u64,
    /// The chance that a row within the slice is found.
    coverage: f64,
    /// The number of equally common keys that would be as skewed as the real ones.
    effective_keys: f64,
    /// The rows that a row shares its key with, itself among them. They are found or missed together.
    rows_per_key: f64,
    /// Whether an aggregate or a window has to take a slice of its own, whose keys are not counted.
    has_inner_slice: bool,
    /// The share of the rows whose key is NULL. Only a slice of everything has those.
    null_share: f64,
}

impl Reach {
    const EVERYTHING: Reach = Reach {
        threshold: WHOLE_TABLE,
        coverage: 1.0,
        effective_keys: f64::INFINITY,
        rows_per_key: 1.0,
        has_inner_slice: false,
        null_share: 0.0,
    };

    pub fn rate(self) -> f64 {
        share_within(self.threshold) * self.coverage
    }

    fn is_whole(self) -> bool {
        self.coverage == 1.0
    }

    /// The effective hits of a trial of a relation with so many rows.
    pub fn expected_hits(self, rows: f64) -> f64 {
        let odds = |share: f64| share / (1.0 - share);
        let keys = self.effective_keys * odds(share_within(self.threshold));
        (rows / self.rows_per_key * odds(self.rate())).min(keys)
    }

    /// The reach of a join, in which a NULL in the slice's key may be sure to find no partner.
    fn joined(self, right: Reach, kind: &JoinKind, drops_nulls: bool) -> Option<Reach> {
        if *kind != JoinKind::Inner && !right.is_whole() {
            return None;
        }
        let mut reach = self.combined(right, self.coverage * right.coverage);
        if !kind.outputs_right() {
            reach.rows_per_key = self.rows_per_key;
        }
        // However few they are, rows with NULL may be all that a join leaves unmatched.
        let decisive_nulls = match kind {
            JoinKind::Inner | JoinKind::Semi if drops_nulls => 0.0,
            JoinKind::Inner | JoinKind::Semi => return Some(reach),
            JoinKind::NullAwareAnti => reach.null_share,
            _ => self.null_share,
        };
        reach.null_share = f64::from(decisive_nulls > 0.0);
        Some(reach)
    }

    fn combined(self, other: Reach, coverage: f64) -> Reach {
        Reach {
            threshold: self.threshold.min(other.threshold),
            coverage,
            effective_keys: self.effective_keys.min(other.effective_keys),
            rows_per_key: self.rows_per_key.max(other.rows_per_key),
            has_inner_slice: self.has_inner_slice || other.has_inner_slice,
            null_share: self.null_share.max(other.null_share),
        }
    }
}

/// The column whose hashes an expression has.
fn key_column(expr: &Expr) -> Option<&Column> {
    let column = without_lossless_casts(expr).as_column();
    column.filter(|column| is_key_type(&column.data_type))
}

impl SampledTable {
    fn reach(&self, key: &[Column]) -> Reach {
        let attribute = key
            .first()
            .map(|column| self.profile.attribute(&column.expr()));
        Reach {
            null_share: attribute.map_or(0.0, |key| 1.0 - key.summary.non_null_share()),
            ..self.reach_of_values(key)
        }
    }

    fn reach_of_values(&self, key: &[Column]) -> Reach {
        let profile = &self.profile;
        if profile.is_fully_sampled() {
            return Reach::EVERYTHING;
        }
        let Some(threshold) = self.pool_threshold(key) else {
            return Reach {
                coverage: profile.coverage(),
                ..Reach::EVERYTHING
            };
        };

        let sliced = key.first().filter(|_| threshold != WHOLE_TABLE);
        let Some(attribute) = sliced.map(|column| profile.attribute(&column.expr())) else {
            return Reach::EVERYTHING;
        };
        // This is the chance that two rows have the same key.
        let summary = &attribute.summary;
        let common = attribute
            .common_values
            .iter()
            .flat_map(|common| &common.shares);
        let rare_share = summary.non_null_share() - common.clone().sum::<f64>();
        let collisions = common.map(|share| share * share).sum::<f64>()
            + rare_share * rare_share / summary.distinct.unwrap_or(profile.population).max(1.0);
        Reach {
            threshold,
            coverage: 1.0,
            effective_keys: summary.non_null_share().powi(2) / collisions,
            rows_per_key: (profile.population * collisions).max(1.0),
            ..Reach::EVERYTHING
        }
    }
}

impl Recipe {
    /// The slice that promises the most hits, if the relation has `prior` rows.
    pub(super) fn best_slice(&self, prior: f64) -> Option<(Slice, Reach)> {
        let mut keys = vec![Vec::new()];
        for column in self.key_columns() {
            if !keys.iter().any(|key| key.contains(&column)) {
                keys.push(self.equal_columns(slice::from_ref(&column)));
            }
        }
        let promise = |reach: &Reach| (!reach.has_inner_slice, reach.expected_hits(prior.max(1.0)));
        self.slices(keys).reduce(|best, next| {
            if promise(&next.1) > promise(&best.1) {
                next
            } else {
                best
            }
        })
    }

    /// The slices by those keys that a trial can be run on.
    fn slices(&self, keys: Vec<Vec<Column>>) -> impl Iterator<Item = (Slice, Reach)> {
        keys.into_iter().filter_map(|key| {
            let reach = self.reach(&key)?;
            let threshold = reach.threshold;
            let is_fair = threshold == WHOLE_TABLE || reach.null_share <= MAX_LOST_NULL_SHARE;
            is_fair.then_some((Slice { key, threshold }, reach))
        })
    }

    /// The columns that its topmost joins, groups or partitions go by.
    fn key_columns(&self) -> Vec<Column> {
        let below = || self.inputs.iter().flat_map(|input| input.key_columns());
        match &self.step {
            Step::Join { keys, .. } => {
                let own = keys.iter().filter_map(|key| key_column(&key.left));
                own.cloned().chain(below()).collect()
            }
            Step::Aggregate { keys, .. } => self.columns[..keys.len()].to_vec(),
            Step::Window { partition, .. } => {
                partition.iter().filter_map(key_column).cloned().collect()
            }
            Step::Project(exprs) => {
                let below = below().collect_vec();
                let is_key = |expr| key_column(expr).is_some_and(|column| below.contains(column));
                let positions = exprs.iter().positions(is_key);
                positions
                    .map(|position| self.columns[position].clone())
                    .collect()
            }
            Step::Filter(_) | Step::Union | Step::Table(_) => below().collect(),
        }
    }

    /// Some columns, and all that its topmost joins make equal to them.
    fn equal_columns(&self, columns: &[Column]) -> Vec<Column> {
        let mut pairs = Vec::new();
        self.add_equalities(&mut pairs);
        let mut equal = columns.to_vec();
        while let Some((left, right)) = pairs
            .iter()
            .find(|(left, right)| equal.contains(left) != equal.contains(right))
        {
            let new = if equal.contains(left) { right } else { left };
            equal.push(Column::clone(new));
        }
        equal
    }

    fn add_equalities<'a>(&'a self, pairs: &mut Vec<(&'a Column, &'a Column)>) {
        match &self.step {
            Step::Join { keys, .. } => {
                let sides = keys
                    .iter()
                    .map(|key| (key_column(&key.left), key_column(&key.right)));
                pairs.extend(sides.filter_map(|(left, right)| left.zip(right)));
            }
            Step::Filter(_) => {}
            _ => return,
        }
        for input in &self.inputs {
            input.add_equalities(pairs);
        }
    }

    /// Those of a key's columns that it outputs.
    pub(super) fn own_part(&self, key: &[Column]) -> Vec<Column> {
        let is_own = |column: &&Column| self.columns.contains(column);
        key.iter().filter(is_own).cloned().collect()
    }

    /// The key by which its inputs are sliced if it is sliced by `key`. That is empty if the key is
    /// computed here, or would cut its groups apart.
    pub(super) fn key_below(&self, key: &[Column]) -> Vec<Column> {
        let sources = |exprs: &[Expr]| {
            let outputs = exprs.iter().zip(&self.columns);
            let in_key = outputs.filter(|(_, output)| key.contains(output));
            let sources = in_key.filter_map(|(expr, _)| key_column(expr).cloned());
            self.inputs[0].equal_columns(&sources.collect_vec())
        };
        match &self.step {
            Step::Project(exprs) | Step::Aggregate { keys: exprs, .. } => sources(exprs),
            Step::Window { partition, .. } => {
                let columns = partition.iter().filter_map(key_column);
                let in_key = columns.filter(|column| key.contains(column)).cloned();
                self.inputs[0].equal_columns(&in_key.collect_vec())
            }
            _ => key.to_vec(),
        }
    }

    /// The thickest slice of its input that has whole groups, for an aggregate or a window that is
    /// not sliced by one of its keys.
    pub(super) fn slice_of_groups(&self) -> Option<Slice> {
        let keys = self.key_columns().into_iter();
        let keys = keys.map(|column| self.key_below(slice::from_ref(&column)));
        let keys = keys.chain([Vec::new()]).collect();
        let whole = self.inputs[0]
            .slices(keys)
            .filter(|(_, reach)| reach.is_whole());
        whole
            .map(|(slice, _)| slice)
            .max_by_key(|slice| slice.threshold)
    }

    /// The reach of an aggregate or a window, if its groups are whole when it is sliced by `key`.
    pub(super) fn reach_by_own_key(&self, key: &[Column]) -> Option<Reach> {
        let reach = self.inputs[0].reach(&self.key_below(key));
        let mut reach = reach.filter(|reach| reach.is_whole())?;
        if matches!(&self.step, Step::Aggregate { keys, .. } if keys.len() == 1) {
            reach.rows_per_key = 1.0;
            // The NULLs are one group, unless a join below has found them decisive.
            reach.null_share = reach.null_share.floor();
        }
        Some(reach)
    }

    /// It is remembered, since each aggregate or window asks its input for several keys.
    fn reach(&self, key: &[Column]) -> Option<Reach> {
        if let Some((_, reach)) = self.reaches.borrow().iter().find(|(known, _)| known == key) {
            return *reach;
        }
        let reach = self.reach_of_step(key);
        self.reaches.borrow_mut().push((key.to_vec(), reach));
        reach
    }

    fn reach_of_step(&self, key: &[Column]) -> Option<Reach> {
        let below = |input: usize| self.inputs[input].reach(&self.key_below(key));
        match &self.step {
            Step::Table(table) => Some(table.reach(&self.own_part(key))),
            Step::Filter(_) | Step::Project(_) => below(0),
            Step::Aggregate { .. } | Step::Window { .. } => {
                self.reach_by_own_key(key).or_else(|| {
                    Some(Reach {
                        coverage: share_within(self.slice_of_groups()?.threshold),
                        has_inner_slice: true,
                        ..Reach::EVERYTHING
                    })
                })
            }
            Step::Union => (0..self.inputs.len()).try_fold(Reach::EVERYTHING, |all, input| {
                let own = below(input)?;
                Some(all.combined(own, all.coverage.min(own.coverage)))
            }),
            Step::Join { kind, keys, .. } => {
                let in_slice =
                    |pair: &JoinKey| key_column(&pair.left).is_some_and(|own| key.contains(own));
                let drops_nulls = keys.iter().any(|pair| !pair.null_safe && in_slice(pair));
                below(0)?.joined(below(1)?, kind, drops_nulls)
            }
        }
    }
}
