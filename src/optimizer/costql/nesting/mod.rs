//! The ways to nest outer joins (Moerkotte, Fender and Eich, "On the Correct and Complete
//! Enumeration of the Core Search Space", 2013).
//!
//! A region ends at each side that an outer join pads with NULLs. The moves here carry a join
//! across such a border, and so change which regions there are. A *nest* is a tree of adjacent
//! joins of any kind, and a *nesting* is one way to divide it into regions.
//!
//! Take two joins that share a relation M, and whose conditions do not read each other's far side:
//!
//! ```text
//! (X join1 M) join2 Y  =  X join1 (M join2 Y)
//! ```
//!
//! Up to mirror images, this is the paper's associativity, l-asscom and r-asscom in one. Its tables
//! come to this: if either join pads M, the other must be an outer join that keeps the rows of M,
//! and whose condition *rejects NULLs* of M, which is to say that it fails on a padded row.
//!
//! | join1 | join2 | Must reject NULLs of M |
//! |---|---|---|
//! | LEFT | LEFT | join2 |
//! | FULL | LEFT | join2 |
//! | FULL | FULL | Both |
//!
//! Say a row of X has no partner in M, and join2 is `LEFT JOIN y ON coalesce(m.k, 0) = y.k`. On the
//! left, the padded row finds the rows of Y whose key is 0. On the right it is padded after join2,
//! and never meets them. And `(X LEFT JOIN M) FULL JOIN Y` has no other form on any condition: it
//! outputs a row of Y whose only partners in M have none in X, which the right side would lose.
//!
//! A join stays outside every nest if it has a hint or a random condition, or if it is not an inner
//! join and its condition can fail. Any other condition that can fail stays with its operator. The
//! moves only carry a left join past it, which repeats rows but neither adds nor removes one, so it
//! is evaluated on the same values as before.

mod moves;

use std::collections::{BTreeSet, HashSet};
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use itertools::Itertools;

use crate::expr::{Column, Expr};
use crate::optimizer::region::is_movable_join;
use crate::plan::{Join, JoinKind, Node, Plan, Side};
use moves::Mover;
pub use moves::NullRule;

/// The most nodes by which an expression may grow when projections are written into it. Each
/// `FULL JOIN USING` doubles its key.
const MAX_GROWTH: usize = 200;
/// A nest with more inputs than this keeps its nesting, since listing the moves would take long.
const MAX_INPUTS: usize = 24;

/// One nesting of a nest.
#[derive(Clone)]
pub struct Nesting {
    /// The joins and filters, with no projection between them and no right outer join.
    joins: Plan,
    /// The columns that the nest outputs, each with its value over those of the inputs.
    outputs: Vec<(Column, Expr)>,
}

/// Tells nestings apart. It holds a hash of the columns of each padded side.
#[derive(PartialEq, Eq, Hash)]
pub struct Borders(BTreeSet<u64>);

/// Whether a nest takes in the topmost operator of `plan`. It takes in all that a region does.
pub fn is_in_nest(plan: &Plan) -> bool {
    match &plan.node {
        _ if plan.observed.is_some() => false,
        Node::Join(join) => is_movable_join(join),
        Node::Filter(conditions) => {
            !conditions.iter().any(Expr::is_volatile) && is_in_nest(plan.input())
        }
        Node::Project(exprs) => {
            is_in_nest(plan.input()) && exprs.iter().all(|expr| can_be_late(expr, plan.input()))
        }
        _ => false,
    }
}

/// Whether an expression over `input` may be computed above the joins instead. An outer join pads
/// its result with NULL, so it must give NULL on a padded row: `coalesce(a.k, b.k)` does, and
/// `coalesce(a.k, 0)` does not.
fn can_be_late(expr: &Expr, input: &Plan) -> bool {
    expr.reads_any(&input.columns)
        && expr.is_null_without(&input.columns)
        && !expr.can_fail()
        && !expr.is_volatile()
}

/// Lists the operators of the nest at the top of `plan`, and its inputs.
fn collect<'a>(plan: &'a Plan, operators: &mut Vec<&'a Plan>, inputs: &mut Vec<&'a Plan>) {
    if !is_in_nest(plan) {
        inputs.push(plan);
        return;
    }
    operators.push(plan);
    for input in &plan.inputs {
        collect(input, operators, inputs);
    }
}

impl Nesting {
    /// The nesting that `plan` has, if it starts with a nest of two or more outer joins.
    pub fn of(plan: &Plan) -> Option<Nesting> {
        let mut operators = Vec::new();
        let mut inputs = Vec::new();
        collect(plan, &mut operators, &mut inputs);

        let joins = || operators.iter().filter_map(|plan| plan.as_join());
        let is_outer = |join: &&Join| Side::BOTH.into_iter().any(|side| join.kind.pads(side));
        if joins().filter(is_outer).count() < 2 || inputs.len() > MAX_INPUTS {
            return None;
        }
        // A copied subplan repeats its columns, which only a projection had kept apart.
        if !inputs.iter().flat_map(|input| &input.columns).all_unique() {
            return None;
        }
        // Without its projections the nest has larger regions. A join key that can fail might then
        // be computed for rows that it never saw.
        if joins().any(has_fallible_condition) && operators.iter().any(|plan| makes_columns(plan)) {
            return None;
        }

        let (joins, values) = without_projections(plan)?;
        Some(Nesting {
            joins,
            outputs: plan.columns.iter().cloned().zip(values).collect(),
        })
    }

    /// The nestings that are one move away. Only a test has a rule `waived`.
    pub fn neighbours(&self, waived: Option<NullRule>) -> Vec<Nesting> {
        let moved = Mover { waived }.moves(&self.joins);
        let with_outputs = |joins| Nesting {
            joins,
            outputs: self.outputs.clone(),
        };
        moved.into_iter().map(with_outputs).collect()
    }

    pub fn borders(&self) -> Borders {
        let mut operators = Vec::new();
        collect(&self.joins, &mut operators, &mut Vec::new());

        let hasher = FixedState::default();
        let mut borders = BTreeSet::new();
        for plan in operators {
            let Some(join) = plan.as_join() else {
                continue;
            };
            for side in Side::BOTH.into_iter().filter(|side| join.kind.pads(*side)) {
                let columns = plan.inputs[side.index()].columns.iter();
                let hashes = columns.map(|column| hasher.hash_one(column));
                borders.insert(hashes.fold(0, u64::wrapping_add));
            }
        }
        Borders(borders)
    }

    /// A plan with this nesting, which has the columns of the plan that the nest was taken from.
    pub fn to_plan(&self) -> Plan {
        let values = self.outputs.iter().map(|(_, value)| value);
        let needed = values.flat_map(Expr::columns).collect();
        narrowed(self.joins.clone(), &needed).project(self.outputs.clone())
    }
}

fn has_fallible_condition(join: &Join) -> bool {
    let mut conditions = join.conditions.iter();
    conditions.any(|condition| condition.unguarded().can_fail())
}

/// Whether `plan` is a projection that does more than drop columns.
fn makes_columns(plan: &Plan) -> bool {
    let Node::Project(exprs) = &plan.node else {
        return false;
    };
    let mut outputs = exprs.iter().zip(&plan.columns);
    outputs.any(|(expr, column)| expr.as_column() != Some(column))
}

/// Writes the projections of a nest into what reads them. Returns the joins and filters that are
/// left, and the value of each column of `plan`. Gives `None` if an expression grows too large.
fn without_projections(plan: &Plan) -> Option<(Plan, Vec<Expr>)> {
    let own_columns = plan.columns.iter().map(Column::expr).collect_vec();
    if !is_in_nest(plan) {
        return Some((plan.clone(), own_columns));
    }

    let mut inputs = Vec::new();
    let mut columns = Vec::new();
    let mut values = Vec::new();
    for input in &plan.inputs {
        let (joins, input_values) = without_projections(input)?;
        inputs.push(joins);
        columns.extend_from_slice(&input.columns);
        values.extend(input_values);
    }
    let restate = |exprs: &[Expr]| -> Option<Vec<Expr>> {
        let restate_one = |expr: &Expr| {
            let restated = expr.substituted(&columns, &values);
            (restated.size() <= expr.size() + MAX_GROWTH).then_some(restated)
        };
        exprs.iter().map(restate_one).collect()
    };

    let joins = match &plan.node {
        Node::Project(exprs) => return Some((inputs.pop()?, restate(exprs)?)),
        Node::Filter(conditions) => inputs.pop()?.under(Node::Filter(restate(conditions)?)),
        _ => {
            let mut join = plan.as_join()?.clone();
            join.conditions = restate(&join.conditions)?;
            if join.kind == JoinKind::Right {
                join.kind = JoinKind::Left;
                inputs.reverse();
            }
            let [left, right] = inputs.into_iter().collect_array()?;
            left.join(join, right)
        }
    };
    Some((joins, restate(&own_columns)?))
}

/// Drops each column after its last reader, so that a region knows how wide its rows are.
fn narrowed(plan: Plan, needed: &HashSet<Column>) -> Plan {
    if !is_in_nest(&plan) {
        return plan;
    }
    let mut needed_below = needed.clone();
    needed_below.extend(plan.node.exprs().into_iter().flat_map(Expr::columns));
    let plan = plan
        .map_inputs(|input| narrowed(input, &needed_below))
        .refreshed();

    let mut kept = plan.columns.clone();
    kept.retain(|column| needed.contains(column));
    plan.select(&kept)
}
