//! A region: adjacent joins whose order is free, taken apart into leaves and predicates.
//!
//! A *leaf* is an input of those joins that is not such a join itself, such as a filtered scan or
//! an aggregate. The right side of an outer, semi or anti join is one leaf, and that join is its
//! *attachment*. A planner extracts a region from a plan, chooses a [`JoinTree`] over its leaves,
//! and builds a plan again, in which each predicate is checked at the first join that can.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::rc::Rc;

use itertools::Itertools;

use super::set::LeafSet;
use crate::expr::{Column, Expr};
use crate::optimizer::rewrite::guards::{is_movable, split_off_recheck};
use crate::plan::reasons::OrderSearch;
use crate::plan::{Join, JoinKind, Node, Plan};

/// Which joins a region takes in. A join with a hint always stays as it is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Inner joins, down their left sides. The model of Spark uses it.
    LeftDeep,
    /// Inner joins that have a condition. The model of Spark uses it.
    Conditioned,
    /// Every join but a full outer one. Of an outer, semi or anti join, only the side whose rows it
    /// keeps is taken apart further. costql's planner uses it.
    Everything,
}

/// An order in which to join the leaves of a region.
#[derive(Clone, Debug, PartialEq)]
pub enum JoinTree {
    Leaf(usize),
    /// The left and the right side.
    Join(Rc<[JoinTree; 2]>),
}

/// A condition, with the leaves that it reads.
#[derive(Clone)]
pub struct Predicate {
    pub condition: Expr,
    pub leaves: LeafSet,
}

/// What an operator of a rebuilt region computes.
#[derive(Clone, Copy)]
pub enum RegionPart {
    /// The join of these leaves, with every predicate that they can check.
    Complete(LeafSet),
    /// The outer, semi or anti join that makes `leaves` of `left`, before the filter that checks
    /// the predicates.
    BeforeFilter { leaves: LeafSet, left: LeafSet },
}

impl RegionPart {
    pub fn leaves(self) -> LeafSet {
        match self {
            RegionPart::Complete(leaves) | RegionPart::BeforeFilter { leaves, .. } => leaves,
        }
    }
}

/// A callback that gives each operator of a region its estimate as the operator is built.
pub type Annotate<'a> = &'a mut dyn FnMut(&mut Plan, RegionPart);

pub struct Region {
    pub leaves: Vec<Plan>,
    /// For each leaf, the outer, semi or anti join whose right side it is, if any.
    pub attachments: Vec<Option<Join>>,
    pub predicates: Vec<Predicate>,
    /// Conditions that stay above all the joins: those that read no leaf or cannot be moved, and
    /// the rechecks of those that can fail.
    late_conditions: Vec<Expr>,
    pub output: Vec<Column>,
    /// The order in which the query joins the leaves.
    pub written: JoinTree,
    leaf_of_column: HashMap<Column, usize>,
    /// Whether the query asks for a cross product among these joins.
    may_cross: bool,
}

impl JoinTree {
    pub fn join(left: JoinTree, right: JoinTree) -> JoinTree {
        JoinTree::Join(Rc::new([left, right]))
    }

    pub fn leaves(&self) -> LeafSet {
        match self {
            JoinTree::Leaf(leaf) => LeafSet::single(*leaf),
            JoinTree::Join(sides) => sides[0].leaves() | sides[1].leaves(),
        }
    }

    fn renumbered(&self, new_indices: &[usize]) -> JoinTree {
        match self {
            JoinTree::Leaf(leaf) => JoinTree::Leaf(new_indices[*leaf]),
            JoinTree::Join(sides) => JoinTree::join(
                sides[0].renumbered(new_indices),
                sides[1].renumbered(new_indices),
            ),
        }
    }
}

impl Reach {
    /// Whether a region takes the topmost operator of `plan` apart.
    pub fn includes(self, plan: &Plan) -> bool {
        match &plan.node {
            // A count that a run has shown holds only for the subplan as a whole.
            _ if plan.observed.is_some() => false,
            Node::Join(join) => self.includes_join(join),
            Node::Project(exprs) => {
                let mut outputs = exprs.iter().zip(&plan.columns);
                let only_drops_columns =
                    outputs.all(|(expr, column)| expr.as_column() == Some(column));
                only_drops_columns && self.includes(plan.input())
            }
            Node::Filter(conditions) => {
                !conditions.iter().any(Expr::is_volatile) && self.includes(plan.input())
            }
            _ => false,
        }
    }

    fn includes_join(self, join: &Join) -> bool {
        if !is_movable_join(join) {
            return false;
        }
        match self {
            Reach::LeftDeep => join.kind == JoinKind::Inner,
            Reach::Conditioned => join.kind == JoinKind::Inner && !join.conditions.is_empty(),
            Reach::Everything => join.kind != JoinKind::Full,
        }
    }

    /// Whether a region that includes `plan` may go on into its input at `position`.
    fn enters_input(self, plan: &Plan, position: usize) -> bool {
        match plan.as_join().map(|join| &join.kind) {
            None => true,
            Some(JoinKind::Inner) => position == 0 || self != Reach::LeftDeep,
            Some(JoinKind::Right) => position == 1,
            Some(_) => position == 0,
        }
    }

    /// Lists the leaves of the region that includes `plan`.
    fn collect_leaves<'a>(self, plan: &'a Plan, leaves: &mut Vec<&'a Plan>) {
        for (position, input) in plan.inputs.iter().enumerate() {
            if self.enters_input(plan, position) && self.includes(input) {
                self.collect_leaves(input, leaves);
            } else {
                leaves.push(input);
            }
        }
    }
}

impl Region {
    /// Takes apart the region at the top of `plan`, or hands the plan back if there is none.
    #[expect(clippy::result_large_err, reason = "the plan is only handed back")]
    pub fn extract(plan: Plan, reach: Reach) -> Result<Region, Plan> {
        if !reach.includes(&plan) {
            return Err(plan);
        }
        let mut leaves = Vec::new();
        reach.collect_leaves(&plan, &mut leaves);
        // A copied subplan repeats its columns, which only a projection had kept apart.
        let has_unique_columns = leaves.iter().flat_map(|leaf| &leaf.columns).all_unique();
        if leaves.len() > LeafSet::CAPACITY || !has_unique_columns {
            return Err(plan);
        }

        let mut region = Region {
            leaves: Vec::new(),
            attachments: Vec::new(),
            predicates: Vec::new(),
            late_conditions: Vec::new(),
            output: plan.columns.clone(),
            written: JoinTree::Leaf(0),
            leaf_of_column: HashMap::new(),
            may_cross: false,
        };
        region.written = region.take_apart(plan, reach);
        Ok(region)
    }

    /// Adds the leaves and the conditions of `plan`, and returns the order in which it joins them.
    fn take_apart(&mut self, mut plan: Plan, reach: Reach) -> JoinTree {
        if !reach.includes(&plan) {
            return self.add_leaf(plan, None);
        }
        match plan.node {
            Node::Join(join) => self.take_join_apart(join, plan.inputs, reach),
            Node::Filter(conditions) => {
                let tree = self.take_apart(plan.inputs.remove(0), reach);
                self.add_conditions(conditions);
                tree
            }
            // A projection that only drops columns is made again when the region is built.
            _ => self.take_apart(plan.inputs.remove(0), reach),
        }
    }

    fn take_join_apart(&mut self, mut join: Join, mut inputs: Vec<Plan>, reach: Reach) -> JoinTree {
        if join.kind == JoinKind::Right {
            join.kind = JoinKind::Left;
            inputs.reverse();
        }
        let [left, right] = inputs
            .into_iter()
            .collect_array()
            .expect("a join has two inputs");

        let left = self.take_apart(left, reach);
        if join.kind != JoinKind::Inner {
            return JoinTree::join(left, self.add_leaf(right, Some(join)));
        }
        let right = if reach == Reach::LeftDeep {
            self.add_leaf(right, None)
        } else {
            self.take_apart(right, reach)
        };

        self.may_cross |= join.may_cross && join.conditions.is_empty();
        self.add_conditions(join.conditions);
        JoinTree::join(left, right)
    }

    fn add_leaf(&mut self, plan: Plan, attachment: Option<Join>) -> JoinTree {
        let leaf = self.leaves.len();
        for column in &plan.columns {
            self.leaf_of_column.insert(column.clone(), leaf);
        }
        if let Some(Join {
            kind: JoinKind::Mark(mark),
            ..
        }) = &attachment
        {
            self.leaf_of_column.insert(mark.clone(), leaf);
        }

        self.leaves.push(plan);
        self.attachments.push(attachment);
        JoinTree::Leaf(leaf)
    }

    /// Makes predicates of conditions. One that can fail is split in two: a tentative copy, which
    /// may run ahead of its guards, and a recheck above the joins (see `rewrite/guards.rs`).
    fn add_conditions(&mut self, conditions: Vec<Expr>) {
        for condition in conditions {
            let leaves = self.leaves_read(&condition);
            if !is_movable(&condition) || leaves.is_empty() {
                self.late_conditions.push(condition);
                continue;
            }
            let (condition, recheck) = split_off_recheck(condition);
            self.predicates.push(Predicate { condition, leaves });
            self.late_conditions.extend(recheck);
        }
    }

    pub fn late_conditions(&self) -> &[Expr] {
        &self.late_conditions
    }

    /// The leaves whose columns an expression reads.
    pub fn leaves_read(&self, expr: &Expr) -> LeafSet {
        let columns = expr.columns();
        columns
            .iter()
            .filter_map(|column| self.leaf_of_column.get(column).copied())
            .collect()
    }

    /// Puts the leaves in a new order, which lists their present indices.
    pub fn renumber(&mut self, order: &[usize]) {
        let mut new_indices = vec![0; order.len()];
        for (new, old) in order.iter().enumerate() {
            new_indices[*old] = new;
        }

        self.leaves = order
            .iter()
            .map(|old| mem::take(&mut self.leaves[*old]))
            .collect();
        self.attachments = order
            .iter()
            .map(|old| self.attachments[*old].take())
            .collect();
        for leaf in self.leaf_of_column.values_mut() {
            *leaf = new_indices[*leaf];
        }
        for predicate in &mut self.predicates {
            predicate.leaves = predicate
                .leaves
                .members()
                .map(|old| new_indices[old])
                .collect();
        }
        self.written = self.written.renumbered(&new_indices);
    }

    /// The conditions that can first be checked when two sets are joined.
    pub fn conditions_between(&self, left: LeafSet, right: LeafSet) -> impl Iterator<Item = &Expr> {
        let is_new = move |predicate: &&Predicate| {
            (left | right).contains_all(predicate.leaves)
                && !left.contains_all(predicate.leaves)
                && !right.contains_all(predicate.leaves)
        };
        self.predicates
            .iter()
            .filter(is_new)
            .map(|predicate| &predicate.condition)
    }

    /// Whether the join of two sets has any condition.
    pub fn has_condition_between(&self, left: LeafSet, right: LeafSet) -> bool {
        self.conditions_between(left, right).next().is_some()
    }

    /// The conditions that read one leaf alone.
    fn conditions_on(&self, leaf: usize) -> Vec<Expr> {
        self.predicates
            .iter()
            .filter(|predicate| predicate.leaves == LeafSet::single(leaf))
            .map(|predicate| predicate.condition.clone())
            .collect()
    }

    /// The columns that are read after `set` is joined.
    pub fn needed_above(&self, set: LeafSet) -> HashSet<Column> {
        let pending = self
            .predicates
            .iter()
            .filter(|predicate| !set.contains_all(predicate.leaves))
            .map(|predicate| &predicate.condition);
        pending
            .chain(&self.late_conditions)
            .flat_map(Expr::columns)
            .chain(self.output.iter().cloned())
            .collect()
    }

    /// Builds the plan that joins the leaves as `tree` says. `search` says how that order was
    /// found.
    pub fn build(self, tree: &JoinTree, search: Option<OrderSearch>) -> Plan {
        self.build_annotated(tree, search, &mut |_, _| {})
    }

    /// Builds the plan as [`Region::build`] does, and shows each operator to `annotate`.
    pub fn build_annotated(
        mut self,
        tree: &JoinTree,
        search: Option<OrderSearch>,
        annotate: Annotate,
    ) -> Plan {
        let mut plan = self.assemble(tree, annotate);
        if let Some(join) = topmost_join(&mut plan) {
            join.search = search.map(Box::new);
        }
        plan.filter(self.late_conditions).select(&self.output)
    }

    fn assemble(&mut self, tree: &JoinTree, annotate: Annotate) -> Plan {
        let mut plan = match tree {
            JoinTree::Leaf(leaf) => {
                mem::take(&mut self.leaves[*leaf]).filter(self.conditions_on(*leaf))
            }
            JoinTree::Join(sides) => self.assemble_join(&sides[0], &sides[1], annotate),
        };
        annotate(&mut plan, RegionPart::Complete(tree.leaves()));
        plan
    }

    fn assemble_join(&mut self, left: &JoinTree, right: &JoinTree, annotate: Annotate) -> Plan {
        let left_plan = self.assemble(left, annotate);
        let mut conditions = self
            .conditions_between(left.leaves(), right.leaves())
            .cloned()
            .collect_vec();

        // An attachment keeps its own conditions. The region's are checked above it, since within
        // or below the join they would mean something else.
        if let JoinTree::Leaf(leaf) = *right
            && let Some(join) = self.attachments[leaf].take()
        {
            let mut joined = left_plan.join(join, mem::take(&mut self.leaves[leaf]));
            let leaves = left.leaves() | right.leaves();
            annotate(
                &mut joined,
                RegionPart::BeforeFilter {
                    leaves,
                    left: left.leaves(),
                },
            );
            conditions.extend(self.conditions_on(leaf));
            return joined.filter(conditions);
        }

        let join = Join {
            may_cross: self.may_cross,
            ..Join::new(JoinKind::Inner, conditions)
        };
        left_plan.join(join, self.assemble(right, annotate))
    }
}

/// Whether a join may be done elsewhere than where it is written.
pub fn is_movable_join(join: &Join) -> bool {
    if join.is_hinted() || join.conditions.iter().any(Expr::is_volatile) {
        return false;
    }
    // The conditions of any other join cannot leave it, so it must not be moved ahead of what
    // guards them.
    join.kind == JoinKind::Inner || !join.conditions.iter().any(Expr::can_fail)
}

pub fn topmost_join(plan: &mut Plan) -> Option<&mut Join> {
    match &mut plan.node {
        Node::Join(join) => Some(join),
        _ => topmost_join(plan.inputs.first_mut()?),
    }
}
