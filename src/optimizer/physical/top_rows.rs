//! Tells the scans below a top-N sort which rows it will keep. `formats/top_rows.rs` has what they
//! do with that.
//!
//! A scan drops a row because it has output N better ones. So every row that it outputs must reach
//! the sort, and nothing on the way may fail on a row or count on seeing it.

use crate::expr::{Column, Expr};
use crate::formats::top_rows::TopRows;
use crate::plan::Scan;
use crate::plan::physical::{Operator, PhysicalPlan, PhysicalQuery, SortScope};

/// The scan sorts this many keys for each batch with a better one, so more would not pay.
const MAX_TOP_ROWS: usize = 2000;
/// A scan of fewer rows than this is only a few batches, and is left alone.
const MIN_SCANNED_ROWS: f64 = 20_000.0;

pub fn bound_scans(query: &mut PhysicalQuery) {
    let subqueries = query.subqueries.iter_mut().map(|(_, plan)| plan);
    let mut pending: Vec<_> = subqueries.chain([&mut query.main]).collect();
    while let Some(plan) = pending.pop() {
        if let Operator::Sort(sort) = &plan.operator
            && let SortScope::Top(count @ 1..=MAX_TOP_ROWS) = sort.scope
            && let Some(key) = sort.order.keys.first()
        {
            let top = TopRows {
                column: sort.order.columns[0].clone(),
                descending: key.descending,
                nulls_first: key.nulls_first,
                count,
            };
            push_into(&mut plan.inputs[0], &top, &query.scans);
        }
        pending.extend(&mut plan.inputs);
    }
}

/// Returns whether any scan in `plan` took the bound.
fn push_into(plan: &mut PhysicalPlan, top: &TopRows, scans: &[Scan]) -> bool {
    let is_bounded = match &mut plan.operator {
        Operator::Scan(scan) => {
            let rows = plan.estimate.and_then(|estimate| estimate.rows);
            let is_large = rows.is_some_and(|rows| rows >= MIN_SCANNED_ROWS);
            if is_large && can_bound(&scans[scan.scan.0], &top.column) {
                scan.top_rows = Some(top.clone());
            }
            scan.top_rows.is_some()
        }
        Operator::Filter { residual, .. } if residual.is_empty() => {
            push_into(&mut plan.inputs[0], top, scans)
        }
        Operator::Project { exprs, .. } => {
            let needs_all_rows = |expr: &Expr| expr.can_fail() || expr.is_volatile();
            let position = plan.columns.iter().position(|column| *column == top.column);
            match position.and_then(|position| exprs[position].as_column()) {
                Some(column) if !exprs.iter().any(needs_all_rows) => {
                    let renamed = TopRows {
                        column: column.clone(),
                        ..top.clone()
                    };
                    push_into(&mut plan.inputs[0], &renamed, scans)
                }
                _ => false,
            }
        }
        Operator::Union => {
            let mut is_any_bounded = false;
            for input in &mut plan.inputs {
                is_any_bounded |= push_into(input, top, scans);
            }
            is_any_bounded
        }
        _ => false,
    };
    // The history must not learn the count of the rows that are left.
    if is_bounded {
        plan.subject = None;
    }
    is_bounded
}

fn can_bound(scan: &Scan, column: &Column) -> bool {
    let data_type = column.data_type.to_arrow();
    scan.source.file_format().capabilities().keeps_top_rows
        && !data_type.is_nested()
        && !data_type.is_null()
        && !scan.per_file_columns().contains(column)
        && scan.defaults.of(column).is_none()
}
