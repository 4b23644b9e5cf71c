//! Tells a loop how many of its rows a LIMIT reads, so that an endless recursion can end.

use crate::plan::{Node, Plan, WantedRows};

pub fn push_limits_into_loops(mut plan: Plan) -> Plan {
    push(&mut plan, None);
    plan
}

/// `rows` is how many of the first rows of `plan` are read, if that is known.
fn push(plan: &mut Plan, rows: Option<usize>) {
    let input_rows = match &mut plan.node {
        Node::Loop(recursion) => {
            if let Some(rows) = rows {
                recursion.wanted_rows = WantedRows::First(rows);
            }
            None
        }
        Node::Limit { skip, fetch } => {
            let output_rows = rows.into_iter().chain(*fetch).min();
            output_rows.map(|rows| rows.saturating_add(*skip))
        }
        Node::Project(_) | Node::Union => rows,
        _ => None,
    };
    for input in &mut plan.inputs {
        push(input, input_rows);
    }
}
