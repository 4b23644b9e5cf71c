//! A view of the logical plan in which each node has a number, so that a decision that is made at
//! one node can name another.

use std::ops::Deref;

use crate::expr::Parameter;
pub use crate::plan::SubplanId;
use crate::plan::fingerprint::Fingerprint;
use crate::plan::{Plan, Query};

/// A logical node. It dereferences to the [`Plan`] that it stands for.
pub struct Subplan<'a> {
    pub id: SubplanId,
    plan: &'a Plan,
    pub inputs: Vec<Subplan<'a>>,
    /// Its fingerprint, if it occurs several times and is to be computed once.
    pub repeat: Option<Fingerprint>,
    /// Whether it is a part of a loop's step that is to be computed once for all rounds.
    pub is_invariant: bool,
}

/// The plans of a [`Query`], numbered.
pub struct Subplans<'a> {
    pub shared: Vec<Subplan<'a>>,
    pub subqueries: Vec<(&'a Parameter, Subplan<'a>)>,
    pub main: Subplan<'a>,
}

impl<'a> Subplans<'a> {
    pub fn number(query: &'a Query) -> Self {
        let mut count = 0;
        let mut number = |plan: &'a Plan| Subplan::number(plan, &mut count);
        let shared = query.shared.iter().map(&mut number).collect();
        let mut subqueries = Vec::new();
        for (parameter, plan) in &query.subqueries {
            subqueries.push((parameter, number(plan)));
        }
        Self {
            shared,
            subqueries,
            main: number(&query.plan),
        }
    }
}

impl<'a> Subplan<'a> {
    /// Numbers the nodes of `plan` from `count` on, and adds them to it.
    pub(super) fn number(plan: &'a Plan, count: &mut usize) -> Self {
        let id = SubplanId(*count);
        *count += 1;
        let inputs = plan.inputs.iter().map(|input| Self::number(input, count));
        Self {
            id,
            plan,
            inputs: inputs.collect(),
            repeat: None,
            is_invariant: false,
        }
    }

    /// The input of an operator that has one.
    pub fn input(&self) -> &Subplan<'a> {
        &self.inputs[0]
    }

    /// The rows that it is expected to give, or 0 if the planner has only a size.
    pub fn estimated_rows(&self) -> f64 {
        let rows = self.estimate.and_then(|estimate| estimate.rows);
        rows.unwrap_or(0.0)
    }
}

impl Deref for Subplan<'_> {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        self.plan
    }
}
