//! The moves that lead from one nesting to another. `mod.rs` says why they are right.
//!
//! A left join is *raised* out of a padded side, or *sunk* into one. On its way it passes any
//! operator that neither pads its left side nor reads its right, as it could within a region. Two
//! adjacent full joins are *rotated*.

use itertools::Itertools;

use super::is_in_nest;
use crate::expr::{Column, Comparison, Expr};
use crate::plan::{Join, JoinKind, Plan, Side};

/// A demand that a join's condition reject the NULLs of the relation that it shares with another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NullRule {
    Raised,
    Sunk,
    UpperFull,
    LowerFull,
}

pub struct Mover {
    /// A rule that is left out, so that a test can show that it is needed.
    pub waived: Option<NullRule>,
}

/// A left join without its left side.
#[derive(Clone, Copy)]
struct Attachment<'a> {
    join: &'a Join,
    right: &'a Plan,
}

/// `(far FULL JOIN middle) FULL JOIN other`, or one of its mirror images.
struct FullJoins<'a> {
    far: &'a Plan,
    lower: &'a Join,
    middle: &'a Plan,
    upper: &'a Join,
    other: &'a Plan,
}

impl<'a> Attachment<'a> {
    fn at_top_of(plan: &'a Plan) -> Option<Self> {
        let join = join_of_kind(plan, &JoinKind::Left)?;
        Some(Attachment {
            join,
            right: &plan.inputs[1],
        })
    }

    fn attach_to(self, left: Plan) -> Plan {
        left.join(self.join.clone(), self.right.clone())
    }

    /// Whether `left` has all that the conditions read of their left side.
    fn fits(self, left: &Plan) -> bool {
        let is_there =
            |column: Column| left.columns.contains(&column) || self.right.columns.contains(&column);
        let conditions = self.join.conditions.iter();
        conditions.flat_map(Expr::columns).all(is_there)
    }

    fn is_read_by(self, operator: &Plan) -> bool {
        let mut exprs = operator.node.exprs().into_iter();
        exprs.any(|expr| expr.reads_any(&self.right.columns))
    }
}

impl Mover {
    /// Each plan that one move makes of the nest at the top of `plan`.
    pub fn moves(&self, plan: &Plan) -> Vec<Plan> {
        if !is_in_nest(plan) {
            return Vec::new();
        }
        let mut moved = self.raised_out_of(plan);
        if let Some(attachment) = Attachment::at_top_of(plan) {
            moved.extend(self.sunk_into(&plan.inputs[0], attachment));
        }
        for joins in full_joins_at(plan) {
            moved.extend(self.rotated(&joins).or_else(|| rotated_on_one_key(&joins)));
        }

        for (position, input) in plan.inputs.iter().enumerate() {
            for changed in self.moves(input) {
                moved.push(with_input(plan, position, changed));
            }
        }
        moved
    }

    /// Whether `join` finds no partner for a row in which `shared` is padded.
    fn obeys(&self, rule: NullRule, join: &Join, shared: &Plan) -> bool {
        // A tentative condition may let any row through.
        let rejects = |condition: &Expr| {
            !matches!(condition, Expr::Guarded(..)) && condition.rejects_nulls(&shared.columns)
        };
        self.waived == Some(rule) || join.conditions.iter().any(rejects)
    }

    /// Raises each left join that can leave a side which the top of `plan` pads.
    fn raised_out_of(&self, plan: &Plan) -> Vec<Plan> {
        let mut raised = Vec::new();
        for (position, input) in plan.inputs.iter().enumerate() {
            if !pads(plan, position) {
                continue;
            }
            for (rest, attachment) in detachments(input) {
                if !attachment.is_read_by(plan)
                    && self.obeys(NullRule::Raised, attachment.join, &rest)
                {
                    raised.push(attachment.attach_to(with_input(plan, position, rest)));
                }
            }
        }
        raised
    }

    /// Sinks a left join into the first padded side within `plan` that has all that it reads.
    fn sunk_into(&self, plan: &Plan, attachment: Attachment) -> Option<Plan> {
        if !is_in_nest(plan) {
            return None;
        }
        let position = output_positions(plan).find(|at| attachment.fits(&plan.inputs[*at]))?;
        let input = &plan.inputs[position];
        let changed = if !pads(plan, position) {
            self.sunk_into(input, attachment)?
        } else if self.obeys(NullRule::Sunk, attachment.join, input) {
            attachment.attach_to(input.clone())
        } else {
            return None;
        };
        Some(with_input(plan, position, changed))
    }

    /// `far FULL JOIN (middle FULL JOIN other)`, with the conditions as they are.
    fn rotated(&self, joins: &FullJoins) -> Option<Plan> {
        let mut upper_conditions = joins.upper.conditions.iter();
        let is_legal = !upper_conditions.any(|condition| condition.reads_any(&joins.far.columns))
            && self.obeys(NullRule::UpperFull, joins.upper, joins.middle)
            && self.obeys(NullRule::LowerFull, joins.lower, joins.middle);
        is_legal.then(|| {
            let inner = full_join(
                joins.middle.clone(),
                joins.upper.clone(),
                joins.other.clone(),
            );
            full_join(joins.far.clone(), joins.lower.clone(), inner)
        })
    }
}

/// Rotates the joins that USING makes, whose upper condition reads all three relations:
///
/// ```text
/// (F FULL JOIN M ON f = m) FULL JOIN O ON coalesce(f, m) = o
///     =  F FULL JOIN (M FULL JOIN O ON m = o) ON f = coalesce(m, o)
/// ```
///
/// For each value of the key, both give the product of the rows of those relations that have it.
/// A row with a NULL in its key comes out alone. This fails if either join has any other condition.
fn rotated_on_one_key(joins: &FullJoins) -> Option<Plan> {
    let count = joins.lower.conditions.len();
    if count == 0 || count != joins.upper.conditions.len() {
        return None;
    }

    let mut inner_conditions = Vec::new();
    let mut outer_conditions = Vec::new();
    for (lower, upper) in joins.lower.conditions.iter().zip(&joins.upper.conditions) {
        let (far, middle) = equated(lower, joins.far)?;
        let (other, merged) = equated(upper, joins.other)?;
        let is_merged = *merged == either(far, middle) || *merged == either(middle, far);
        if !is_merged || !is_key_of(middle, joins.middle) {
            return None;
        }
        inner_conditions.push(middle.clone().equals(other.clone()));
        outer_conditions.push(far.clone().equals(either(middle, other)));
    }

    let inner = Join::new(JoinKind::Full, inner_conditions);
    let inner = full_join(joins.middle.clone(), inner, joins.other.clone());
    let outer = Join::new(JoinKind::Full, outer_conditions);
    Some(full_join(joins.far.clone(), outer, inner))
}

/// The operands of an equality, of which the first is a key of `side`.
fn equated<'a>(condition: &'a Expr, side: &Plan) -> Option<(&'a Expr, &'a Expr)> {
    let Expr::Compare(Comparison::Eq, left, right) = condition else {
        return None;
    };
    let ways = [(&**left, &**right), (&**right, &**left)];
    ways.into_iter().find(|(key, _)| is_key_of(key, side))
}

/// Whether an expression reads `side` alone, and is NULL where that is padded.
fn is_key_of(expr: &Expr, side: &Plan) -> bool {
    expr.reads_any(&side.columns)
        && expr.reads_only(&side.columns)
        && expr.is_null_without(&side.columns)
}

/// `coalesce(first, second)`, in the form that the binder gives it for two columns.
fn either(first: &Expr, second: &Expr) -> Expr {
    Expr::when(first.clone().present(), first.clone(), second.clone())
}

/// The ways to read the top of `plan` as two full joins.
fn full_joins_at(plan: &Plan) -> Vec<FullJoins<'_>> {
    let Some(upper) = join_of_kind(plan, &JoinKind::Full) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for (side, middle) in Side::BOTH.into_iter().cartesian_product(Side::BOTH) {
        let input = &plan.inputs[side.index()];
        if let Some(lower) = join_of_kind(input, &JoinKind::Full) {
            found.push(FullJoins {
                far: &input.inputs[middle.other().index()],
                lower,
                middle: &input.inputs[middle.index()],
                upper,
                other: &plan.inputs[side.other().index()],
            });
        }
    }
    found
}

/// The side with the largest relation goes on the left, whose sample the estimator keeps.
fn full_join(a: Plan, join: Join, b: Plan) -> Plan {
    let most_rows = |side: &Plan| {
        let estimates = side.nodes().filter_map(|plan| plan.estimate?.rows);
        estimates.fold(0.0, f64::max)
    };
    if most_rows(&a) >= most_rows(&b) {
        a.join(join, b)
    } else {
        b.join(join, a)
    }
}

/// Each left join that could be the last operator of `plan` without crossing a border, with what
/// would then be its left side.
fn detachments(plan: &Plan) -> Vec<(Plan, Attachment<'_>)> {
    if !is_in_nest(plan) {
        return Vec::new();
    }
    let mut found = Vec::new();
    if let Some(attachment) = Attachment::at_top_of(plan) {
        found.push((plan.inputs[0].clone(), attachment));
    }
    for position in output_positions(plan).filter(|position| !pads(plan, *position)) {
        for (rest, attachment) in detachments(&plan.inputs[position]) {
            if !attachment.is_read_by(plan) {
                found.push((with_input(plan, position, rest), attachment));
            }
        }
    }
    found
}

/// The join at the top of `plan`, if it is of this kind and may be moved.
fn join_of_kind<'a>(plan: &'a Plan, kind: &JoinKind) -> Option<&'a Join> {
    let join = plan.as_join()?;
    (join.kind == *kind && is_in_nest(plan)).then_some(join)
}

/// The positions of the inputs whose columns a join or a filter outputs.
fn output_positions(plan: &Plan) -> impl Iterator<Item = usize> {
    let outputs_right = plan.as_join().is_some_and(|join| join.kind.outputs_right());
    0..=usize::from(outputs_right)
}

fn pads(plan: &Plan, position: usize) -> bool {
    let side = Side::BOTH[position];
    plan.as_join().is_some_and(|join| join.kind.pads(side))
}

/// A join or a filter, with another input at `position`.
fn with_input(plan: &Plan, position: usize, input: Plan) -> Plan {
    let mut inputs = plan.inputs[..position].to_vec();
    inputs.push(input);
    inputs.extend_from_slice(&plan.inputs[position + 1..]);
    Plan::new(plan.node.clone(), inputs, Vec::new()).refreshed()
}
