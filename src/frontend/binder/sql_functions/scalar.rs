//! Inlines a function that returns a value.
//!
//! A body without subqueries becomes a part of the caller's expression. Any other needs its
//! arguments as columns for the subqueries to be joined on, so the whole call is deferred.

use std::convert::Infallible;
use std::ops::ControlFlow;

use crate::base::error::{ErrorClass, Result, bail};
use crate::catalog::{Returns, SqlFunction};
use crate::expr::{Column, Expr};
use crate::frontend::binder::calls::{argument_list, is_distinct};
use crate::frontend::binder::deferred::Deferred;
use crate::frontend::binder::scope::{Clause, Scope};
use crate::frontend::binder::{Binder, MAX_DEPTH};
use crate::frontend::sql::ast;
use crate::plan::{Node, Plan};

/// How many nodes the expression of one call may have.
const MAX_SIZE: usize = 200_000;

/// A bound body, and the deferred parts that it reads.
pub struct Body {
    pub value: Expr,
    pub parts: Vec<(Column, Deferred)>,
}

/// A call of a function whose body has subqueries that need joins.
pub struct DeferredCall {
    /// The arguments that are not constants.
    pub arguments: Vec<Expr>,
    /// The column that stands for each of those in the body.
    parameters: Vec<Column>,
    body: Body,
}

impl Body {
    pub fn draws_random_values(&self) -> bool {
        let is_random = |(_, part): &(Column, Deferred)| {
            part.exprs().iter().any(Expr::is_volatile)
                || matches!(part.subquery(), Some(plan) if plan.has_expr(Expr::is_volatile))
                || matches!(part, Deferred::Call(call) if call.body.draws_random_values())
        };
        self.value.is_volatile() || self.parts.iter().any(is_random)
    }
}

impl Binder<'_> {
    pub(in crate::frontend::binder) fn inline_scalar_function(
        &mut self,
        function: &SqlFunction,
        call: &ast::Function,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let name = function.shown_name();
        let Returns::Value(result_type) = &function.returns else {
            bail!(
                "NOT_A_SCALAR_FUNCTION",
                "`{name}` returns a table, so it belongs in FROM."
            );
        };
        reject_aggregate_clauses(&name, call)?;

        let mut arguments = Vec::new();
        let mut parameters = Vec::new();
        let mut values = self.bind_function_arguments(function, argument_list(call), scope)?;
        for (value, declared) in values.iter_mut().zip(&function.parameters) {
            if value.as_literal().is_none() {
                let column = Column::new(declared.column.name.as_str(), value.data_type());
                arguments.push(std::mem::replace(value, column.expr()));
                parameters.push(column);
            }
        }
        let text = &function.body.text;
        let body = self.bind_function_text(function, text, values, |binder, syntax| {
            let Body { value, parts } = binder.bind_scalar_body(syntax)?;
            let value = binder.cast_result(function, value, result_type)?;
            Ok(Body { value, parts })
        })?;

        if !scope.lambdas.is_empty() && (!body.parts.is_empty() || body.value.has_parameter()) {
            bail!(
                "UNSUPPORTED_FEATURE.LAMBDA_FUNCTION_WITH_SQL_UDF",
                "A lambda cannot call `{name}`, which holds a subquery."
            );
        }
        if body.parts.is_empty() {
            return within_limits(body.value.given_all(&parameters, &arguments));
        }
        let call = DeferredCall {
            arguments,
            parameters,
            body,
        };
        let placeholder = Column::new(name, result_type.clone());
        Ok(scope.defer(placeholder, Deferred::Call(Box::new(call))))
    }

    /// Binds the body of a scalar function, whose parameters are in place.
    pub(super) fn bind_scalar_body(&mut self, syntax: &ast::Expr) -> Result<Body> {
        let mut scope = Scope::new(&[], Clause::Select);
        let value = self.bind_expr(syntax, &mut scope)?;

        let parameters = self.outer_columns();
        let is_known = |column: &Column| parameters.contains(column) || scope.is_deferred(column);
        let needs_rows = scope.reads_aggregate(&value) || scope.reads_window(&value);
        if needs_rows || !value.columns().iter().all(is_known) {
            bail!(
                "USER_DEFINED_FUNCTIONS.CANNOT_CONTAIN_COMPLEX_FUNCTIONS",
                "A scalar function can have aggregates and window functions only in a query."
            );
        }
        let body = Body {
            value,
            parts: scope.deferred,
        };
        Ok(match syntax {
            ast::Expr::Subquery(_) => self.without_trivial_query(body),
            _ => body,
        })
    }

    /// Turns the body `SELECT x + 1` into `x + 1`, which needs no join and no query of its own.
    fn without_trivial_query(&mut self, body: Body) -> Body {
        let value = match (&body.value, &body.parts[..], self.subqueries.last()) {
            (_, [(_, Deferred::Scalar(plan))], _) => value_without_rows(plan),
            (Expr::Parameter(read), [], Some((last, plan))) if read == last => {
                let value = value_without_rows(plan);
                self.subqueries.pop_if(|_| value.is_some());
                value
            }
            _ => None,
        };
        let parts = Vec::new();
        value.map_or(body, |value| Body { value, parts })
    }

    /// Extends `input` by what a call needs, and returns the call's value above that.
    pub(in crate::frontend::binder) fn plan_call(
        &mut self,
        input: Plan,
        call: DeferredCall,
    ) -> Result<(Plan, Expr)> {
        let arguments = call.parameters.into_iter().zip(call.arguments).collect();
        let Body { value, parts } = call.body;
        let mut scope = Scope {
            deferred: parts,
            ..Scope::default()
        };
        let plan = self.plan_deferred(input.with_columns(arguments), [&value], &mut scope)?;
        Ok((plan, value))
    }

    /// Notes the calls in a GROUP BY that stand for subqueries, whose copies must get one value.
    pub(in crate::frontend::binder) fn expect_key_calls(
        &mut self,
        group_by: &ast::GroupByExpr,
        scope: &mut Scope,
    ) {
        let ControlFlow::Continue(()) = ast::visit_expressions(group_by, |syntax| {
            if let ast::Expr::Function(call) = syntax
                && let Ok(Some(function)) = self.find_sql_function(&call.name)
                && function.has_subquery
            {
                scope.key_subqueries.push((syntax.clone(), None));
            }
            ControlFlow::<Infallible>::Continue(())
        });
    }
}

/// The value of a scalar subquery that only projects the one row of a query without FROM.
fn value_without_rows(mut plan: &Plan) -> Option<Expr> {
    let mut value = plan.columns.first()?.expr();
    while let Node::Project(exprs) = &plan.node {
        value = value.given_all(&plan.columns, exprs);
        plan = plan.input();
    }
    let is_one_row = matches!(plan.node, Node::Values { rows: 1, .. }) && plan.columns.is_empty();
    is_one_row.then_some(value)
}

/// An argument is nested in the body without any recursion of the binder, which so cannot bound it.
fn within_limits(inlined: Expr) -> Result<Expr> {
    fn depth(expr: &Expr) -> usize {
        1 + expr.children().into_iter().map(depth).max().unwrap_or(0)
    }
    if inlined.size() > MAX_SIZE || depth(&inlined) > MAX_DEPTH {
        bail!(
            ErrorClass::QueryTooComplex,
            "A call of a SQL function may stand for at most {MAX_SIZE} operations, nested at most \
             {MAX_DEPTH} deep."
        );
    }
    Ok(inlined)
}

fn reject_aggregate_clauses(name: &str, call: &ast::Function) -> Result<()> {
    let has_clause = is_distinct(call)
        || call.over.is_some()
        || call.filter.is_some()
        || call.null_treatment.is_some()
        || !call.within_group.is_empty();
    if has_clause {
        bail!(
            "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
            "`{name}` takes no DISTINCT, FILTER, IGNORE NULLS, WITHIN GROUP or OVER."
        );
    }
    Ok(())
}
