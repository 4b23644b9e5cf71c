//! Splits an aggregate whose DISTINCT calls read different sides of a many-to-many join.
//!
//! ```sql
//! SELECT p.brand, count(DISTINCT s.buyer), count(DISTINCT r.author)
//! FROM product p LEFT JOIN sale s ON s.product = p.id LEFT JOIN review r ON r.product = p.id
//! GROUP BY p.brand
//! ```
//!
//! This pairs each sale of a product with each of its reviews. Neither table can be grouped first,
//! since the aggregate needs the buyers of one and the authors of the other. But each call by itself
//! needs only one of them. So each gets a *branch*: a copy of the aggregate and its joins, in which
//! the other table is dropped or grouped. All branches have the same groups, and are joined on those.
//!
//! Both forms are planned, and the cheaper is kept.

use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{CostqlPlanner, Planned, Signature};
use crate::expr::{AggregateCall, Column, Comparison, Expr};
use crate::optimizer::cost::{CostModel, Size};
use crate::optimizer::eager::{leaves_read, rows_of};
use crate::optimizer::estimate::{Detail, ROW_OVERHEAD};
use crate::optimizer::rewrite::{drop_redundant_work, prune_columns};
use crate::plan::keys::agrees_exactly;
use crate::plan::{Join, JoinKind, Node, Plan, Side};

/// An aggregate of fewer rows takes less time than planning its branches. It is arbitrary.
const MIN_ROWS: f64 = 200_000.0;
/// The most branches, each of which is planned in full.
const MAX_BRANCHES: usize = 4;
/// A join is many-to-many if both sides have this many rows for each key. It is arbitrary.
const MIN_ROWS_PER_KEY: f64 = 1.5;
/// The branches must cost at most this share of the written form. A smaller gain may be noise.
const MAX_COST_SHARE: f64 = 0.8;
/// Scanning a row, in nanoseconds. It is about what two columns of TPC-H's `lineitem` take.
const SCAN_ROW: f64 = 8.0;

/// The positions of the calls of each branch, if `plan` is an aggregate that could be split.
pub(super) fn branches_of(plan: &Plan) -> Option<Vec<Vec<usize>>> {
    let Node::Aggregate { keys, calls } = &plan.node else {
        return None;
    };
    let tables_of = |call: &AggregateCall| {
        let columns = call.exprs().flat_map(Expr::columns).collect_vec();
        leaves_read(plan.input(), &columns)
    };
    let (distinct, plain): (Vec<_>, Vec<_>) = (0..calls.len()).partition(|at| calls[*at].distinct);
    let mut branches: IndexMap<Vec<bool>, Vec<usize>> = IndexMap::new();
    for position in distinct {
        let branch = branches.entry(tables_of(&calls[position])).or_default();
        branch.push(position);
    }
    if !(2..=MAX_BRANCHES).contains(&branches.len()) {
        return None;
    }
    for position in plain {
        let branch = branches.get_index_of(&tables_of(&calls[position]));
        branches[branch.unwrap_or(0)].push(position);
    }

    let may_be_copied = |plan: &Plan| {
        let is_loop = matches!(plan.node, Node::Loop(_) | Node::LoopRead(_));
        plan.node.is_repeatable() && !is_loop && plan.observed.is_none()
    };
    let can_split = plan.input().nodes().all(may_be_copied)
        && !plan.node.exprs().into_iter().any(Expr::is_volatile)
        && keys.iter().all(|key| agrees_exactly(&key.data_type()));
    can_split.then(|| branches.into_values().collect())
}

/// The join of an aggregate's `branches`, with the aggregate's own columns.
fn split(aggregate: &Plan, key_count: usize, branches: &[Vec<usize>]) -> Plan {
    let mut values: Vec<Expr> = aggregate.columns.iter().map(Column::expr).collect();
    let mut joined: Option<Plan> = None;
    for positions in branches {
        let mut branch = aggregate.with_new_columns();
        // Its joins will change, and so will their rows.
        branch.visit_mut(&mut |plan| {
            plan.identity = None;
            plan.estimate = None;
        });
        let mut columns = branch.columns[..key_count].to_vec();
        for position in positions.iter().map(|position| key_count + position) {
            values[position] = branch.columns[position].expr();
            columns.push(branch.columns[position].clone());
        }
        let branch = drop_redundant_work(prune_columns(branch.select(&columns)));

        let keys = columns[..key_count].iter().map(Column::expr);
        joined = Some(match joined {
            None => {
                values.splice(..key_count, keys);
                branch
            }
            Some(earlier) => {
                let same = |(left, right): (&Expr, Expr)| {
                    left.clone().compare(Comparison::NullSafeEq, right)
                };
                let conditions = values.iter().zip(keys).map(same).collect();
                earlier.join(Join::new(JoinKind::Inner, conditions), branch)
            }
        });
    }
    let outputs = aggregate.columns.iter().cloned().zip(values).collect();
    joined.unwrap_or_default().project(outputs)
}

impl CostqlPlanner<'_> {
    /// Plans an aggregate as it is written or in `branches`, whichever is cheaper.
    pub(super) fn plan_fans(
        &mut self,
        aggregate: Plan,
        branches: &[Vec<usize>],
        detail: Detail,
    ) -> Planned {
        let mut written = self.plan_operator(aggregate.clone(), detail);
        let is_promising = rows_of(written.plan.input()) >= MIN_ROWS
            && self.has_many_to_many_join(written.plan.input());
        written.plan = self.aggregate_eagerly(written.plan);
        if !is_promising {
            return written;
        }

        let key_count = aggregate.columns.len() - branches.iter().map(Vec::len).sum::<usize>();
        let rival = self.visit_in_detail(split(&aggregate, key_count, branches), Detail::Size);
        if self.cost_of(&rival.plan) < MAX_COST_SHARE * self.cost_of(&written.plan) {
            self.record(rival.plan, Rc::clone(&written.profile))
        } else {
            written
        }
    }

    fn has_many_to_many_join(&self, plan: &Plan) -> bool {
        let is_here = match &plan.node {
            Node::Project(_) | Node::Filter(_) => false,
            Node::Join(join) => {
                let (keys, _) = join.split(&plan.inputs[0].columns, &plan.inputs[1].columns);
                let repeats_keys = |side: Side| {
                    let keys = keys.iter().map(|key| key.side(side).clone()).collect_vec();
                    let signature = Signature::new(&plan.inputs[side.index()]);
                    self.profiles.get(&signature).is_some_and(|profile| {
                        keys.is_empty()
                            || profile.rows() >= MIN_ROWS_PER_KEY * profile.group_count(&keys).value
                    })
                };
                join.kind.outputs_right() && Side::BOTH.into_iter().all(repeats_keys)
            }
            _ => return false,
        };
        let mut inputs = plan.inputs.iter();
        is_here || inputs.any(|input| self.has_many_to_many_join(input))
    }

    /// The cost of the scans, joins and aggregates of a planned subplan.
    fn cost_of(&self, plan: &Plan) -> f64 {
        let size_of = |plan: &Plan| Size::new(rows_of(plan), ROW_OVERHEAD);
        let own_cost = |plan: &Plan| match &plan.node {
            Node::Scan(_) => SCAN_ROW * rows_of(plan),
            Node::Join(join) => {
                let sides = [size_of(&plan.inputs[0]), size_of(&plan.inputs[1])];
                let has_keys = !join.conditions.is_empty();
                self.model.join_cost(sides, size_of(plan), has_keys)
            }
            Node::Aggregate { keys, calls } => {
                let key_columns = plan.columns[..keys.len()].iter();
                let key_bytes = key_columns.map(|column| self.width(column)).sum();
                let calls = CostModel::plain_calls_for(calls);
                CostModel::aggregate_cost(rows_of(plan.input()), rows_of(plan), key_bytes, calls)
            }
            _ => 0.0,
        };
        plan.nodes().map(own_cost).sum()
    }
}
