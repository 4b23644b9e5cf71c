//! What the operators above a subplan cannot tell about its rows.

use crate::expr::{AggregateCall, Expr, WindowCall};
use crate::plan::{Node, Plan};

#[derive(Clone, Copy, Default)]
pub struct Indifference {
    /// The order of the rows does not show in the result.
    pub to_order: bool,
    /// How often a row occurs does not show, so long as it does occur.
    pub to_duplicates: bool,
    /// That is because of an aggregate, and duplicates would meet no join on their way to it.
    pub is_regrouped: bool,
}

impl Indifference {
    /// The indifference to the input of `plan` at `position`, where `self` is that to `plan`.
    pub fn to_input(self, plan: &Plan, position: usize) -> Indifference {
        if plan.node.exprs().into_iter().any(Expr::is_volatile) {
            return Indifference::default();
        }
        let only_to_order = |to_order| Indifference {
            to_order,
            ..Indifference::default()
        };
        match &plan.node {
            Node::Project(_) | Node::Filter(_) | Node::Union => self,
            Node::Aggregate { calls, .. } => {
                let to_duplicates = calls.iter().all(AggregateCall::ignores_duplicates);
                Indifference {
                    to_order: calls.iter().all(AggregateCall::is_repeatable),
                    to_duplicates,
                    is_regrouped: to_duplicates,
                }
            }
            Node::Sort { global, .. } => Indifference {
                to_order: self.to_order || *global,
                ..self
            },
            Node::Join(join) if position == 1 && !join.kind.outputs_right() => Indifference {
                to_order: true,
                to_duplicates: true,
                is_regrouped: false,
            },
            Node::Join(_) | Node::Expand(_) | Node::Generate { .. } => Indifference {
                is_regrouped: false,
                ..self
            },
            Node::Window { calls, .. } => {
                only_to_order(self.to_order && calls.iter().all(WindowCall::is_repeatable))
            }
            _ => Indifference::default(),
        }
    }
}
