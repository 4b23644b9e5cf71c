//! Inlines a function that returns a table, as a subquery of FROM.
//!
//! An argument that reads a column makes that subquery correlated, and the LATERAL join around it
//! decorrelates it. Arguments that cannot be copied are computed in one row, to which the body is
//! joined.

use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::catalog::{Returns, SqlFunction};
use crate::expr::{Column, Expr};
use crate::frontend::binder::Binder;
use crate::frontend::binder::relation::Relation;
use crate::frontend::binder::scope::{Clause, Scope};
use crate::frontend::sql::ast;
use crate::plan::decorrelate::decorrelate;
use crate::plan::{Join, JoinKind, Plan};

impl Binder<'_> {
    pub(in crate::frontend::binder) fn inline_table_function(
        &mut self,
        function: &SqlFunction,
        arguments: &[ast::FunctionArg],
    ) -> Result<Relation> {
        let name = function.shown_name();
        let Returns::Table(declared) = &function.returns else {
            bail!(
                "NOT_A_TABLE_FUNCTION",
                "`{name}` returns a value, so it cannot stand in FROM."
            );
        };

        let mut scope = Scope::new(&[], Clause::From);
        let mut values = self.bind_function_arguments(function, arguments, &mut scope)?;
        let mut computed = Vec::new();
        for (value, parameter) in values.iter_mut().zip(&function.parameters) {
            let reads_subquery =
                value.has_parameter() || value.columns().iter().any(|read| scope.is_deferred(read));
            if reads_subquery || !value.may_be_copied() {
                let column = Column::new(parameter.column.name.as_str(), value.data_type());
                let argument = std::mem::replace(value, column.expr());
                computed.push((column, argument));
            }
        }

        let text = &function.body.text;
        let mut plan = self.bind_function_text(function, text, values, |binder, syntax| {
            let body = binder.bind_table_body(&name, syntax)?;
            cast_to_declared(body.into_plan(), declared, &name, |result, data_type| {
                binder.cast_result(function, result, data_type)
            })
        })?;
        if !computed.is_empty() {
            let columns = plan.columns.clone();
            let read = computed.iter().map(|(_, argument)| argument);
            let row = self.plan_deferred(Plan::one_row(), read, &mut scope)?;
            let mut row = row.project(computed);
            let right = decorrelate(plan, &mut row, &mut self.shared)?;
            let join = Join::new(JoinKind::Inner, right.correlation);
            plan = row.join(join, right.plan).select(&columns);
        }

        let mut relation = Relation::from_plan(plan);
        for field in &mut relation.fields {
            field.qualifier = vec![function.name.name.clone()];
        }
        Ok(relation)
    }

    /// Binds the body of a table function, whose parameters are in place.
    pub(super) fn bind_table_body(
        &mut self,
        function: &str,
        syntax: &ast::Expr,
    ) -> Result<Relation> {
        let ast::Expr::Subquery(query) = syntax else {
            bail!(
                "USER_DEFINED_FUNCTIONS.SQL_TABLE_UDF_BODY_MUST_BE_A_QUERY",
                "`{function}` returns a table, so a query must follow RETURN."
            );
        };
        self.bind_query(query)
    }
}

/// Gives a body's columns the names and the types that the function declares.
pub(super) fn cast_to_declared(
    body: Plan,
    declared: &[ColumnDefinition],
    function: &str,
    cast: impl Fn(Expr, &Type) -> Result<Expr>,
) -> Result<Plan> {
    if body.columns.len() != declared.len() {
        bail!(
            "USER_DEFINED_FUNCTIONS.RETURN_COLUMN_COUNT_MISMATCH",
            "`{function}` returns {} columns, but its query gives {}.",
            declared.len(),
            body.columns.len()
        );
    }
    let mut outputs = Vec::new();
    for (given, wanted) in body.columns.iter().zip(declared) {
        let column = Column::new(wanted.name.as_str(), wanted.data_type.clone());
        let value = cast(given.expr(), &wanted.data_type)?;
        outputs.push((column, value));
    }
    Ok(body.project(outputs))
}
