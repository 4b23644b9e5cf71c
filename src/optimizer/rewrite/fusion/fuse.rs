//! Builds one plan from which the rows of several others, its *members*, can be taken.
//!
//! The members must agree in their tables, joins and grouping keys. A condition that only some have
//! is left for those to check on the result, and the fused plan keeps the rows that any of them needs.
//! Its operators may thus meet rows that their members would have dropped, and must not fail on them.

use indexmap::IndexMap;
use itertools::Itertools;

use super::aggregates::fuse_groupings;
use crate::base::interrupt;
use crate::expr::{Column, Expr};
use crate::plan::fingerprint::reads_same_rows;
use crate::plan::{Join, JoinKind, Node, Plan, Side};

pub struct Fused {
    pub plan: Plan,
    pub members: Vec<Member>,
    /// Whether some member needs each row of the plan.
    pub is_exact: bool,
}

/// How to take one member's rows from a fused plan.
#[derive(Clone)]
pub struct Member {
    /// Each of the member's columns, in order, with the plan's column for it.
    pub columns: IndexMap<Column, Column>,
    /// The conditions on the plan's columns that its rows pass. They cannot fail.
    pub conditions: Vec<Expr>,
    /// Whether it would by itself have read all the rows that the plan reads.
    pub is_whole: bool,
}

impl Member {
    pub(super) fn restate(&self, expr: &Expr) -> Expr {
        let mut restated = expr.clone();
        restated.replace(&mut |node| Some(self.columns.get(node.as_column()?)?.expr()));
        restated
    }

    pub(super) fn restate_all(&self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.restate(expr)).collect()
    }
}

impl Fused {
    fn has_conditions(&self) -> bool {
        let mut members = self.members.iter();
        members.any(|member| !member.conditions.is_empty())
    }

    /// Whether an operator on top may evaluate `expr` for all rows.
    pub(super) fn allows(&self, expr: &Expr) -> bool {
        !self.has_conditions() || !expr.can_fail()
    }
}

/// Fuses pruned plans, if they differ in no more than their filters, projections and calls.
pub fn fuse(plans: &[&Plan]) -> Option<Fused> {
    interrupt::checkpoint();
    let is_fixed = |expr: &Expr| expr.is_volatile() || matches!(expr, Expr::Guarded(..));
    if plans
        .iter()
        .flat_map(|plan| plan.node.exprs())
        .any(is_fixed)
    {
        return None;
    }
    if plans
        .iter()
        .any(|plan| matches!(plan.node, Node::Project(_)))
    {
        return fuse_projections(plans);
    }
    if plans
        .iter()
        .any(|plan| matches!(plan.node, Node::Filter(_)))
    {
        return fuse_filters(plans);
    }
    let mut kinds = plans
        .iter()
        .map(|plan| (std::mem::discriminant(&plan.node), plan.inputs.len()));
    if !kinds.all_equal() {
        return None;
    }
    match &plans[0].node {
        Node::Scan(_) => fuse_scans(plans),
        Node::Join(join) => fuse_joins(plans, join),
        Node::Aggregate { .. } => fuse_groupings(plans),
        Node::Union => fuse_unions(plans),
        _ => None,
    }
}

pub(super) fn fuse_inputs(plans: &[&Plan], position: usize) -> Option<Fused> {
    let inputs = plans.iter().map(|plan| &plan.inputs[position]);
    fuse(&inputs.collect_vec())
}

/// Fuses the inputs of the plans whose top passes `is_skipped`, with the other plans themselves.
fn fuse_below(plans: &[&Plan], is_skipped: fn(&Node) -> bool) -> Option<Fused> {
    let below = plans.iter().map(|plan| match is_skipped(&plan.node) {
        true => plan.input(),
        false => *plan,
    });
    fuse(&below.collect_vec())
}

fn fuse_scans(plans: &[&Plan]) -> Option<Fused> {
    let first = plans[0];
    let member = |plan: &&Plan| {
        let columns = plan.columns.iter().cloned().zip(first.columns.clone());
        reads_same_rows(first, plan).then(|| Member {
            columns: columns.collect(),
            conditions: Vec::new(),
            is_whole: true,
        })
    };
    Some(Fused {
        members: plans.iter().map(member).collect::<Option<_>>()?,
        plan: first.clone(),
        is_exact: true,
    })
}

fn fuse_projections(plans: &[&Plan]) -> Option<Fused> {
    let mut fused = fuse_below(plans, |node| matches!(node, Node::Project(_)))?;
    let values_of = |(plan, member): (&&Plan, &Member)| match &plan.node {
        Node::Project(exprs) => Some(member.restate_all(exprs)),
        _ => None,
    };
    let lists = plans
        .iter()
        .zip(&fused.members)
        .map(values_of)
        .collect_vec();
    let is_for_all_rows = |value: &Expr| {
        let mut lists = lists.iter();
        fused.is_exact && lists.all(|list| list.iter().flatten().contains(value))
    };

    let mut computed: IndexMap<Expr, Column> = IndexMap::new();
    for ((plan, member), values) in plans.iter().zip(&mut fused.members).zip(lists.clone()) {
        let Some(values) = values else {
            continue;
        };
        let mut columns = IndexMap::new();
        for (column, mut value) in plan.columns.iter().zip(values) {
            if value.can_fail() && !member.conditions.is_empty() && !is_for_all_rows(&value) {
                value = value.only_if(Expr::all(member.conditions.clone()));
            }
            let source = match value {
                Expr::Column(source) => source,
                _ => computed.entry(value).or_insert(column.twin()).clone(),
            };
            columns.insert(column.clone(), source);
        }
        member.columns = columns;
    }
    let added = computed.into_iter().map(|(value, column)| (column, value));
    fused.plan = fused.plan.with_columns(added.collect());
    Some(fused)
}

fn fuse_filters(plans: &[&Plan]) -> Option<Fused> {
    let mut fused = fuse_below(plans, |node| matches!(node, Node::Filter(_)))?;
    let conditions_of = |(plan, member): (&&Plan, &Member)| match &plan.node {
        Node::Filter(conditions) => member.restate_all(conditions),
        _ => Vec::new(),
    };
    let lists = plans
        .iter()
        .zip(&fused.members)
        .map(conditions_of)
        .collect_vec();
    let can_fail = lists.iter().flatten().any(Expr::can_fail);
    if can_fail && (fused.has_conditions() || !lists.iter().all_equal()) {
        return None;
    }

    let mut common = lists[0].clone();
    common.retain(|condition| lists.iter().all(|list| list.contains(condition)));
    let had_conditions = fused.has_conditions();
    let mut alternatives = Vec::new();
    for (mut own, member) in lists.into_iter().zip(&mut fused.members) {
        own.retain(|condition| !common.contains(condition));
        fused.is_exact &= own.is_empty() || !had_conditions;
        member.is_whole &= own.is_empty();
        member.conditions.extend(own.clone());
        alternatives.push(Expr::all(own));
    }
    common.extend(Expr::any(alternatives).simplified().conjuncts());
    fused.plan = fused.plan.filter(common);
    Some(fused)
}

fn fuse_joins(plans: &[&Plan], first: &Join) -> Option<Fused> {
    let sides = [fuse_inputs(plans, 0)?, fuse_inputs(plans, 1)?];
    // A condition can be checked above a join only for a side that is output and never padded.
    for side in Side::BOTH {
        let is_output = side == Side::Left || first.kind.outputs_right();
        if sides[side.index()].has_conditions() && (!is_output || first.kind.pads(side)) {
            return None;
        }
    }
    let [left, right] = sides;

    let mut members = Vec::new();
    let mut lists = Vec::new();
    for (position, plan) in plans.iter().enumerate() {
        let join = plan.as_join()?;
        if join.kind != first.kind || join.is_hinted() || matches!(join.kind, JoinKind::Mark(_)) {
            return None;
        }
        let mut member = left.members[position].clone();
        let other = right.members[position].clone();
        member.columns.extend(other.columns);
        member.conditions.extend(other.conditions);
        member.is_whole &= other.is_whole;
        lists.push(member.restate_all(&join.conditions));
        member
            .columns
            .retain(|column, _| plan.columns.contains(column));
        members.push(member);
    }
    let conditions = lists.into_iter().all_equal_value().ok()?;
    if !conditions
        .iter()
        .all(|expr| left.allows(expr) && right.allows(expr))
    {
        return None;
    }

    let differs_on_both_sides = left.has_conditions() && right.has_conditions();
    let join = Join {
        conditions,
        ..first.clone()
    };
    Some(Fused {
        is_exact: left.is_exact && right.is_exact && !differs_on_both_sides,
        plan: left.plan.join(join, right.plan),
        members,
    })
}

/// The members' conditions must be the same in all inputs of a union, and read only its columns.
fn fuse_unions(plans: &[&Plan]) -> Option<Fused> {
    let inputs = (0..plans[0].inputs.len()).map(|position| fuse_inputs(plans, position));
    let inputs: Vec<Fused> = inputs.collect::<Option<_>>()?;

    // Each output, by the columns of the inputs that it is made of.
    let mut outputs: IndexMap<Vec<Column>, Column> = IndexMap::new();
    let mut members = Vec::new();
    for (user, plan) in plans.iter().enumerate() {
        let mut columns = IndexMap::new();
        for (position, column) in plan.columns.iter().enumerate() {
            let pairs = inputs.iter().zip(&plan.inputs);
            let sources = pairs.map(|(fused, own)| {
                let source = fused.members[user].columns.get(&own.columns[position]);
                source.cloned()
            });
            let output = outputs.entry(sources.collect::<Option<_>>()?);
            columns.insert(column.clone(), output.or_insert(column.twin()).clone());
        }
        members.push(Member {
            columns,
            conditions: Vec::new(),
            is_whole: inputs.iter().all(|input| input.members[user].is_whole),
        });
    }

    let columns = outputs.values().cloned().collect_vec();
    let values = columns.iter().map(Column::expr).collect_vec();
    let is_exact = inputs.iter().all(|input| input.is_exact);
    let mut selected = Vec::new();
    for (position, input) in inputs.into_iter().enumerate() {
        let sources = outputs.keys().map(|sources| sources[position].clone());
        let sources = sources.collect_vec();
        for (member, below) in members.iter_mut().zip(&input.members) {
            let conditions = below.conditions.iter();
            let conditions = conditions.map(|expr| expr.substituted(&sources, &values));
            let conditions = conditions.collect_vec();
            let is_usable = conditions.iter().all(|expr| expr.reads_only(&columns));
            if !is_usable || (position > 0 && conditions != member.conditions) {
                return None;
            }
            member.conditions = conditions;
        }
        let outputs = sources.iter().map(|source| (source.twin(), source.expr()));
        selected.push(input.plan.project(outputs.collect()));
    }
    Some(Fused {
        plan: Plan::new(Node::Union, selected, columns),
        members,
        is_exact,
    })
}
