//! A subplan in the form that a trial runs. Each profile carries the recipe of its relation, if it
//! is made of operators that a trial can run, over tables that have samples.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::draw::Draw;
use super::slice::{Reach, Slice};
use crate::expr::{AggregateCall, Column, Expr, SortKey, WindowCall};
use crate::optimizer::estimate::attribute::{Lazy, lazy};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::scan::has_stale_sample;
use crate::plan::{Join, JoinKey, JoinKind, Node, Plan, Scan};
use crate::statistics::key_samples::WHOLE_TABLE;
use crate::statistics::sketches::Sketches;

/// A subplan of more operators than this gets no trial. A shared plan counts once for each read.
const MAX_STEPS: usize = 100;

pub struct Recipe {
    pub(super) step: Step,
    pub(super) inputs: Vec<Rc<Recipe>>,
    pub(super) columns: Vec<Column>,
    step_count: usize,
    /// What it gave for each slice so far. The trials of a region share their leaves.
    pub(super) draws: RefCell<Vec<(Slice, Option<Rc<Draw>>)>>,
    pub(super) reaches: RefCell<Vec<(Vec<Column>, Option<Reach>)>>,
}

pub(super) enum Step {
    Table(SampledTable),
    Filter(Vec<Expr>),
    Project(Vec<Expr>),
    Aggregate {
        keys: Vec<Expr>,
        calls: Vec<AggregateCall>,
    },
    Window {
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        calls: Vec<WindowCall>,
    },
    Union,
    Join {
        kind: JoinKind,
        keys: Vec<JoinKey>,
        residual: Vec<Expr>,
    },
}

pub(super) struct SampledTable {
    /// Its attributes have the uniform sample.
    pub profile: Profile,
    pub sketches: Option<Arc<Sketches>>,
    /// Whether the key samples are those of the rows that the table has now. Only a trial asks,
    /// and the answer takes a pass over the list of files.
    is_fresh: Lazy<bool>,
}

impl SampledTable {
    /// The threshold up to which the pool has all the rows of each value of some column in `key`.
    pub fn pool_threshold(&self, key: &[Column]) -> Option<u64> {
        let sketches = self.sketches.as_ref().filter(|_| *self.is_fresh)?;
        let thresholds = sketches.key_thresholds()?.into_iter();
        let serves = |(name, threshold): &(String, u64)| {
            *threshold == WHOLE_TABLE || key.iter().any(|column| *column.name == **name)
        };
        thresholds
            .filter(serves)
            .map(|(_, threshold)| threshold)
            .max()
    }
}

/// The conditions that drop rows.
fn effective(conditions: &[Expr]) -> Vec<Expr> {
    let first_checks = conditions.iter().filter_map(Expr::first_check);
    first_checks.cloned().collect()
}

impl Recipe {
    fn new(step: Step, inputs: Vec<Rc<Recipe>>, columns: Vec<Column>) -> Option<Rc<Recipe>> {
        let step_count = 1 + inputs.iter().map(|input| input.step_count).sum::<usize>();
        (step_count <= MAX_STEPS).then(|| {
            Rc::new(Recipe {
                step,
                inputs,
                columns,
                step_count,
                draws: RefCell::default(),
                reaches: RefCell::default(),
            })
        })
    }

    /// The recipe of the topmost operator of `plan`, whose profile is `output`.
    pub fn of(plan: &Plan, inputs: &[Rc<Profile>], output: &Profile) -> Option<Rc<Recipe>> {
        let recipes = inputs.iter().map(|input| input.recipe.clone());
        let recipes: Vec<_> = recipes.collect::<Option<_>>()?;
        let columns = &plan.columns;
        let step = match &plan.node {
            Node::Scan(scan) => return Recipe::of_scan(scan, output),
            Node::Values { .. } | Node::Range { .. } if output.is_fully_sampled() => {
                Step::Table(SampledTable {
                    profile: output.clone(),
                    sketches: None,
                    is_fresh: lazy(|| false),
                })
            }
            Node::Shared(read) if recipes.len() == 1 => {
                Step::Project(read.sources.iter().map(Column::expr).collect())
            }
            Node::Filter(conditions) => return recipes[0].filtered(conditions),
            Node::Project(exprs) => Step::Project(exprs.clone()),
            Node::Aggregate { keys, calls } => Step::Aggregate {
                keys: keys.clone(),
                calls: calls.clone(),
            },
            Node::Window {
                partition,
                order,
                calls,
            } => Step::Window {
                partition: partition.clone(),
                order: order.clone(),
                calls: calls.clone(),
            },
            Node::Sort { .. } | Node::Repartition(_) => return recipes.first().cloned(),
            Node::Union => {
                let lists = plan.inputs.iter().map(|input| &input.columns);
                let lists = lists.map(|columns| columns.iter().map(Column::expr).collect());
                return Recipe::union(recipes.into_iter().zip(lists), columns);
            }
            Node::Expand(lists) => {
                let copies = lists.iter().map(|list| (recipes[0].clone(), list.clone()));
                return Recipe::union(copies, columns);
            }
            Node::Join(join) => return recipes[0].joined(join, &recipes[1]),
            _ => return None,
        };
        Recipe::new(step, recipes, columns.clone())
    }

    /// Invented figures have no trial, since their sample was not drawn from the rows that they claim.
    fn of_scan(scan: &Scan, profile: &Profile) -> Option<Rc<Recipe>> {
        let statistics = &scan.source.table().statistics;
        let sampled = statistics.sampled.filter(|_| !statistics.is_invented)?;
        if profile.sample_size == 0 {
            return None;
        }
        let has_same_rows = sampled.rows as f64 == profile.population;
        let own_scan = scan.clone();
        let table = SampledTable {
            profile: profile.clone(),
            sketches: Some(scan.source.sketches().clone()),
            is_fresh: lazy(move || has_same_rows && !has_stale_sample(&own_scan)),
        };
        let table = Recipe::new(Step::Table(table), Vec::new(), scan.table_columns.to_vec())?;
        table.filtered(&scan.partition_filters)
    }

    pub fn projected(self: &Rc<Self>, exprs: Vec<Expr>, columns: &[Column]) -> Option<Rc<Recipe>> {
        Recipe::new(Step::Project(exprs), vec![self.clone()], columns.to_vec())
    }

    /// The union of a projection of each input.
    fn union(
        inputs: impl Iterator<Item = (Rc<Recipe>, Vec<Expr>)>,
        columns: &[Column],
    ) -> Option<Rc<Recipe>> {
        let projected = |(input, exprs): (Rc<Recipe>, _)| input.projected(exprs, columns);
        let inputs = inputs.map(projected).collect::<Option<_>>()?;
        Recipe::new(Step::Union, inputs, columns.to_vec())
    }

    pub fn filtered(self: &Rc<Self>, conditions: &[Expr]) -> Option<Rc<Recipe>> {
        let conditions = effective(conditions);
        if conditions.is_empty() {
            return Some(self.clone());
        }
        Recipe::new(
            Step::Filter(conditions),
            vec![self.clone()],
            self.columns.clone(),
        )
    }

    pub fn joined(self: &Rc<Self>, join: &Join, right: &Rc<Recipe>) -> Option<Rc<Recipe>> {
        let (kind, inputs) = match &join.kind {
            JoinKind::Full => return None,
            JoinKind::Right => (JoinKind::Left, vec![right.clone(), self.clone()]),
            kind => (kind.clone(), vec![self.clone(), right.clone()]),
        };
        let (left, right) = (&inputs[0].columns, &inputs[1].columns);
        let join = Join::new(JoinKind::Inner, effective(&join.conditions));
        let (keys, residual) = join.split(left, right);
        let columns = kind.output(left, right);
        Recipe::new(
            Step::Join {
                kind,
                keys,
                residual,
            },
            inputs,
            columns,
        )
    }

    /// Whether its rows have the results of an aggregate with keys, or of a window.
    pub fn has_group_results(&self) -> bool {
        match &self.step {
            Step::Aggregate { keys, .. } => !keys.is_empty(),
            Step::Window { .. } => true,
            Step::Filter(_) | Step::Project(_) | Step::Union => {
                self.inputs.iter().any(|input| input.has_group_results())
            }
            Step::Table(_) | Step::Join { .. } => false,
        }
    }

    /// The number of inputs of its topmost joins. It is 1 if there is no such join.
    pub fn joined_input_count(&self) -> usize {
        match &self.step {
            Step::Join { .. } | Step::Filter(_) | Step::Project(_) => {
                let inputs = self.inputs.iter();
                inputs.map(|input| input.joined_input_count()).sum()
            }
            Step::Table(_) | Step::Aggregate { .. } | Step::Window { .. } | Step::Union => 1,
        }
    }

    fn tables(&self) -> Vec<&Arc<Sketches>> {
        match &self.step {
            Step::Table(table) => table.sketches.iter().collect(),
            _ => self
                .inputs
                .iter()
                .flat_map(|input| input.tables())
                .collect(),
        }
    }

    pub fn shares_a_table_with(&self, other: &Recipe) -> bool {
        let mut pairs = self.tables().into_iter().cartesian_product(other.tables());
        pairs.any(|(own, other)| Arc::ptr_eq(own, other))
    }
}
