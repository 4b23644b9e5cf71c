//! Plans the operators that compute or drop columns.

use super::subplan::Subplan;
use super::{PhysicalPlanner, Request};
use crate::base::error::Result;
use crate::expr::{Column, Expr};
use crate::plan::physical::{Operator, PhysicalPlan};

/// Those of `columns` that are `wanted`, in the order of `columns`.
pub fn columns_among(columns: &[Column], wanted: &[Column]) -> Vec<Column> {
    let kept = columns.iter().filter(|column| wanted.contains(column));
    kept.cloned().collect()
}

/// Makes `input` output exactly `columns`.
pub fn select(input: PhysicalPlan, columns: &[Column]) -> PhysicalPlan {
    if input.columns == columns {
        return input;
    }
    let exprs = columns.iter().map(Column::expr).collect();
    project_implicitly(input, columns.to_vec(), exprs)
}

/// Makes `input`, which computes `subplan`, output exactly its columns, so that its rows could take
/// the subplan's place in a later plan.
pub fn select_output_of(input: PhysicalPlan, subplan: &Subplan) -> PhysicalPlan {
    PhysicalPlan {
        origin: Some(subplan.id),
        ..select(input, &subplan.columns)
    }
}

/// Computes `columns` in a projection that EXPLAIN does not show.
pub fn project_implicitly(
    input: PhysicalPlan,
    columns: Vec<Column>,
    exprs: Vec<Expr>,
) -> PhysicalPlan {
    let hash_keys = projected_hash_keys(&input, &columns, &exprs);
    let mut project = input.then(Operator::Project {
        exprs,
        is_implicit: true,
    });
    project.columns = columns;
    project.distribution.hash_keys = hash_keys;
    project
}

/// Adds a column for each of `exprs` that is not one yet, so that each is computed once. Returns
/// the plan, and the column of each expression.
pub fn materialize(input: PhysicalPlan, exprs: Vec<Expr>) -> (PhysicalPlan, Vec<Column>) {
    let mut output_columns = input.columns.clone();
    let mut output_exprs: Vec<Expr> = input.columns.iter().map(Column::expr).collect();
    let mut holders = Vec::new();
    for expr in exprs {
        if let Some(column) = expr.as_column() {
            holders.push(column.clone());
        } else {
            let holder = Column::holding(&expr);
            holders.push(holder.clone());
            output_columns.push(holder);
            output_exprs.push(expr);
        }
    }
    if output_columns.len() == input.columns.len() {
        return (input, holders);
    }
    let plan = project_implicitly(input, output_columns, output_exprs);
    (plan, holders)
}

/// The hash keys of `input` that a projection passes on, in terms of the projection's `columns`.
fn projected_hash_keys(input: &PhysicalPlan, columns: &[Column], exprs: &[Expr]) -> Vec<Vec<Expr>> {
    if input.distribution.hash_keys.is_empty() {
        return Vec::new();
    }
    let mut passed_on = Vec::new();
    let mut renamed_to = Vec::new();
    for (column, expr) in columns.iter().zip(exprs) {
        if let Some(source) = expr.as_column() {
            passed_on.push(source.clone());
            renamed_to.push(column.expr());
        }
    }
    let mut hash_keys = Vec::new();
    for keys in &input.distribution.hash_keys {
        if keys.iter().all(|key| key.reads_only(&passed_on)) {
            let rename = |key: &Expr| key.substituted(&passed_on, &renamed_to);
            hash_keys.push(keys.iter().map(rename).collect());
        }
    }
    hash_keys
}

impl PhysicalPlanner {
    pub(super) fn plan_project(
        &mut self,
        subplan: &Subplan,
        exprs: &[Expr],
        request: &Request,
    ) -> Result<PhysicalPlan> {
        let input = self.plan(subplan.input(), &request.consumed_by(subplan))?;

        // The input was asked for these columns alone, so it usually drops the others by itself.
        let mut outputs = subplan.columns.iter().zip(exprs);
        if outputs.all(|(column, expr)| expr.as_column() == Some(column)) {
            return Ok(select(input, &subplan.columns));
        }

        let hash_keys = projected_hash_keys(&input, &subplan.columns, exprs);
        let mut project = input.then(Operator::Project {
            exprs: exprs.to_vec(),
            is_implicit: false,
        });
        project.columns = subplan.columns.clone();
        project.distribution.hash_keys = hash_keys;
        project.estimate = subplan.estimate;
        Ok(project)
    }
}
