//! Computes what is read of a nested column before a generator repeats its row.
//!
//! ```sql
//! SELECT item, size(o.items), o.customer FROM orders LATERAL VIEW explode(o.items) AS item
//! ```
//!
//! As written, each of an order's `n` rows gets a copy of all `n` items, which is quadratic. Here the
//! size and the customer are computed below the generator, and the array then goes no further.
//!
//! An expression that can fail stays where it is. It must not see the rows whose collections are
//! empty, or those that a filter above the generator drops.

use indexmap::IndexMap;

use super::prune_columns;
use crate::expr::{Column, Expr};
use crate::plan::{Node, Plan};

pub fn compute_before_generators(plan: Plan) -> Plan {
    if plan.contains(&mut |plan| matches!(plan.node, Node::Generate { .. })) {
        return prune_columns(move_down(plan));
    }
    plan
}

/// It works from the top down, so that an expression passes one generator after another.
fn move_down(mut plan: Plan) -> Plan {
    let reads_one_input = matches!(
        plan.node,
        Node::Project(_) | Node::Filter(_) | Node::Aggregate { .. } | Node::Generate { .. }
    );
    if !reads_one_input {
        return plan.map_inputs(move_down);
    }

    let repeated = repeated_columns(plan.input());
    let mut moved = IndexMap::<Expr, Column>::new();
    if repeated.iter().any(|column| column.data_type.is_nested()) {
        for expr in plan.node.exprs_mut() {
            expr.replace(&mut |part| {
                let entry = is_worth_moving(part, &repeated).then(|| moved.entry(part.clone()))?;
                Some(entry.or_insert_with(|| Column::holding(part)).expr())
            });
        }
    }
    if moved.is_empty() {
        return plan.map_inputs(move_down);
    }

    let columns = plan.columns.clone();
    let added: Vec<_> = moved.into_iter().map(|(expr, to)| (to, expr)).collect();
    let plan = plan.map_inputs(|input| move_down(add_below_generator(input, &added)));
    plan.refreshed().select(&columns)
}

/// The columns of `plan` that a generator repeats, if only filters and projections are above that.
fn repeated_columns(plan: &Plan) -> Vec<Column> {
    match &plan.node {
        Node::Generate { .. } => plan.input().columns.clone(),
        Node::Filter(_) => repeated_columns(plan.input()),
        Node::Project(exprs) => {
            let mut repeated = repeated_columns(plan.input());
            repeated.retain(|column| {
                let mut outputs = plan.columns.iter().zip(exprs);
                outputs.any(|(output, expr)| output == column && expr.as_column() == Some(column))
            });
            repeated
        }
        _ => Vec::new(),
    }
}

/// Whether `expr` makes a flat value of `repeated` columns, of which one is nested.
fn is_worth_moving(expr: &Expr, repeated: &[Column]) -> bool {
    let mut is_nested_column =
        |node: &Expr| matches!(node, Expr::Column(column) if column.data_type.is_nested());
    !expr.data_type().is_nested()
        && expr.contains(&mut is_nested_column)
        && expr.reads_only(repeated)
        && !expr.can_fail()
        && !expr.is_volatile()
        && !expr.contains(&mut |node| matches!(node, Expr::Local(..) | Expr::Guarded(..)))
}

/// Makes `plan` output the `added` columns too, which are computed below its topmost generator.
fn add_below_generator(mut plan: Plan, added: &[(Column, Expr)]) -> Plan {
    if let Node::Generate { .. } = plan.node {
        let plan = plan.map_inputs(|input| input.with_columns(added.to_vec()));
        return plan.refreshed();
    }
    if let Node::Project(exprs) = &mut plan.node {
        for (column, _) in added {
            exprs.push(column.expr());
            plan.columns.push(column.clone());
        }
    }
    let plan = plan.map_inputs(|input| add_below_generator(input, added));
    plan.refreshed()
}
