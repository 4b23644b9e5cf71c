//! Operators that compute, pick or rename columns.

use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::physical_expr::expressions::CastExpr;
use datafusion::physical_plan::projection::ProjectionExec;

use super::{Exec, custom};
use crate::base::error::{Error, Result};
use crate::expr::compile::{Compiled, batch_of, compile, schema_of};
use crate::expr::shared::{compile_sharing, have_shared_part};
use crate::expr::{Column, Expr};
use crate::functions::collections::structs::packed;

/// The value of `expr` for each row of `batch`.
pub fn evaluate(expr: &Compiled, batch: &RecordBatch) -> Result<ArrayRef> {
    Ok(expr.evaluate(batch)?.into_array(batch.num_rows())?)
}

/// The position of each of the `wanted` columns among `columns`.
pub fn positions_in(columns: &[Column], wanted: &[Column]) -> Result<Vec<usize>> {
    let position_of = |wanted: &Column| {
        let position = columns.iter().position(|column| column == wanted);
        position
            .ok_or_else(|| Error::internal(format_args!("An operator lacks its input {wanted}")))
    };
    wanted.iter().map(position_of).collect()
}

/// Computes the `output` columns from `exprs`. A value is cast to its column's type where
/// DataFusion gives it another.
pub fn project(
    input: Exec,
    input_columns: &[Column],
    exprs: &[Expr],
    output: &[Column],
) -> Result<Exec> {
    if have_shared_part(exprs) {
        return project_sharing(input, input_columns, exprs, output);
    }
    let schema = input.schema();
    let mut fields = Vec::new();
    for (expr, column) in exprs.iter().zip(output) {
        let mut compiled = compile(expr, input_columns)?;
        let declared_type = column.data_type.to_arrow();
        if compiled.data_type(&schema)? != declared_type {
            compiled = Arc::new(CastExpr::new(compiled, declared_type, None));
        }
        fields.push((compiled, column.field_name()));
    }
    Ok(Arc::new(ProjectionExec::try_new(fields, input)?))
}

/// DataFusion evaluates each expression of a projection by itself. So expressions that have a part
/// in common are computed as the fields of one struct, which a second projection takes apart.
fn project_sharing(
    input: Exec,
    input_columns: &[Column],
    exprs: &[Expr],
    output: &[Column],
) -> Result<Exec> {
    let is_computed = |expr: &Expr| !matches!(expr, Expr::Column(_) | Expr::Literal(..));
    let computed = exprs.iter().filter(|expr| is_computed(expr));
    let (whole, whole_column, fields) = packed(computed.cloned().collect())?;

    let mut columns = input_columns.to_vec();
    let mut compiled = Vec::new();
    for column in &columns {
        compiled.push((compile(&column.expr(), &columns)?, column.field_name()));
    }
    let whole = compile_sharing(compile, &whole, input_columns)?;
    compiled.push((whole, whole_column.field_name()));
    columns.push(whole_column);
    let computing: Exec = Arc::new(ProjectionExec::try_new(compiled, input)?);

    let mut exprs = exprs.to_vec();
    let computed = exprs.iter_mut().filter(|expr| is_computed(expr));
    for (expr, field) in computed.zip(fields) {
        *expr = field;
    }
    project(computing, &columns, &exprs, output)
}

/// Outputs the columns at `positions` under the names of `output`.
///
/// DataFusion cannot see through this operator, so it forgets which columns it believed to be
/// sorted, constant or equal.
pub fn pick_columns(input: Exec, positions: Vec<usize>, output: &[Column]) -> Exec {
    let schema = schema_of(output);
    let positions: Arc<[usize]> = positions.into();
    custom::flat_map(input, schema.clone(), move |batch| {
        let arrays = positions.iter().map(|at| batch.column(*at).clone());
        let picked = batch_of(schema.clone(), arrays.collect(), batch.num_rows());
        Ok(iter::once(picked))
    })
}

/// Outputs the same rows, of which DataFusion then assumes nothing.
pub fn opaque(input: Exec, output: &[Column]) -> Exec {
    pick_columns(input, (0..output.len()).collect(), output)
}
