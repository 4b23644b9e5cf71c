//! Subqueries in expressions: scalar ones, IN and EXISTS.
//!
//! Each is bound at once. An uncorrelated scalar subquery becomes a parameter of the query. Any
//! other is [deferred](super::deferred), and is joined in when its place in the plan is known.

use std::convert::Infallible;
use std::ops::ControlFlow;

use super::Binder;
use super::deferred::{Deferred, Existence};
use super::relation::{Field, lookup};
use super::scope::{Clause, Scope};
use crate::base::error::{Error, Result, bail};
use crate::base::types::{Type, same_name};
use crate::expr::{Column, Expr, Parameter};
use crate::frontend::nodes::{dotted_name, row_members};
use crate::frontend::sql::ast;
use crate::functions::aggregates::{any_value, count_rows};
use crate::functions::internal::at_most_one;
use crate::functions::{self, Kind};
use crate::plan::decorrelate::is_correlated;
use crate::plan::{Node, Plan};

impl Binder<'_> {
    /// Binds a query that may read the fields of `scope` as outer ones.
    fn bind_subquery(&mut self, query: &ast::Query, scope: &mut Scope) -> Result<Plan> {
        self.count_relation()?;
        self.outer_fields.push(scope.fields_for_subquery());
        let takes_aggregates = scope.clause == Clause::Having && !scope.in_aggregate;
        let lent = takes_aggregates.then(|| std::mem::take(scope));
        let outer_having = std::mem::replace(&mut self.having_scope, lent);

        let relation = self.bind_query(query);

        if let Some(lent) = std::mem::replace(&mut self.having_scope, outer_having) {
            *scope = lent;
        }
        self.outer_fields.pop();
        Ok(relation?.into_plan())
    }

    /// Whether `call` is an aggregate that reads only columns of the query in whose HAVING this
    /// subquery stands. SQL gives it to that query, which computes it once for each group.
    pub(super) fn is_outer_aggregate(&self, call: &ast::Function, scope: &Scope) -> bool {
        let (Some(having), Some(outer_fields)) = (&self.having_scope, self.outer_fields.last())
        else {
            return false;
        };
        let is_outer = |parts: &[ast::Ident]| {
            matches!(lookup(&scope.fields, parts), Ok(None))
                && matches!(lookup(outer_fields, parts), Ok(Some(found))
                    if having.fields.iter().any(|field| field.column == found.column))
        };
        let is_aggregate = functions::find(&call.name.to_string())
            .is_ok_and(|(_, definition)| matches!(definition.kind, Kind::Aggregate(_)));
        if !is_aggregate || call.over.is_some() || !scope.lambdas.is_empty() {
            return false;
        }

        let mut reads_column = false;
        let search = ast::visit_expressions(call, |syntax| match dotted_name(syntax) {
            Some(parts) if !is_outer(parts) => ControlFlow::Break(()),
            name => {
                reads_column |= name.is_some();
                ControlFlow::Continue(())
            }
        });
        reads_column && search.is_continue()
    }

    /// Binds an aggregate as if it stood in the HAVING around this subquery.
    pub(super) fn bind_outer_aggregate(&mut self, call: &ast::Expr) -> Result<Expr> {
        let Some(mut having) = self.having_scope.take() else {
            return Err(Error::internal("no query takes the aggregate"));
        };
        let own_fields = self.outer_fields.pop();
        let bound = self.bind_expr(call, &mut having);
        self.outer_fields.extend(own_fields);
        self.having_scope = Some(having);
        bound
    }

    /// Binds a subquery that GROUP BY has too. All its copies get one value, or the select list
    /// could not be matched with the keys.
    pub(super) fn bind_key_subquery(
        &mut self,
        syntax: &ast::Expr,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let copies = scope
            .key_subqueries
            .extract_if(.., |(known, _)| known == syntax);
        let value = match copies.filter_map(|(_, value)| value).last() {
            Some(value) => value,
            None => self.bind_expr(syntax, scope)?,
        };
        scope
            .key_subqueries
            .push((syntax.clone(), Some(value.clone())));
        Ok(value)
    }

    pub(super) fn bind_scalar_subquery(
        &mut self,
        query: &ast::Query,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let subquery = self.bind_subquery(query, scope)?;
        let [column] = subquery.columns.as_slice() else {
            bail!(
                "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN",
                "A subquery that is used as a value must have one column, not {}.",
                subquery.columns.len()
            );
        };
        let data_type = column.data_type.clone();

        let mut outer_columns = self.outer_columns();
        outer_columns.extend(
            scope
                .fields_for_subquery()
                .into_iter()
                .map(|field| field.column),
        );
        outer_columns.extend(scope.aggregates.iter().map(|(column, _)| column.clone()));
        // A parameter has one value for the whole statement.
        if is_correlated(&subquery, &outer_columns) || self.reads_previous_round(&subquery) {
            let placeholder = Column::new("scalarsubquery()", data_type);
            return Ok(scope.defer(placeholder, Deferred::Scalar(at_most_one_row(subquery))));
        }

        let parameter = Parameter {
            number: self.subqueries.len() + 1,
            data_type,
            value: Default::default(),
            expected: Default::default(),
        };
        self.subqueries
            .push((parameter.clone(), at_most_one_row(subquery)));
        Ok(Expr::Parameter(parameter))
    }

    pub(super) fn bind_exists(&mut self, query: &ast::Query, scope: &mut Scope) -> Result<Expr> {
        let subquery = strip_for_exists(self.bind_subquery(query, scope)?);
        Ok(defer_existence(subquery, Vec::new(), scope))
    }

    /// Binds `tested IN (query)`. A tuple has an operand for each of the query's columns.
    pub(super) fn bind_in_subquery(
        &mut self,
        tested: &ast::Expr,
        query: &ast::Query,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let subquery = self.bind_subquery(query, scope)?;
        let operands = match subquery.columns.len() {
            1 if !matches!(tested, ast::Expr::Tuple(_)) => vec![self.bind_expr(tested, scope)?],
            _ => self.bind_exprs(row_members(tested), scope)?,
        };
        if operands.len() != subquery.columns.len() {
            bail!(
                "DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH",
                "IN compares {} values with a subquery of {} columns.",
                operands.len(),
                subquery.columns.len()
            );
        }

        let is_null = matches!(&operands[..], [only] if only.is_null_literal());
        let mut equalities = Vec::new();
        for (operand, column) in operands.into_iter().zip(&subquery.columns) {
            let operand = scope.defer_if_random(operand);
            equalities.push(self.environment.equals_member(operand, column.expr())?);
        }

        // `NULL IN (query)` is NULL if the query has a row, and false if it has none. Outside ANSI
        // mode it is always NULL.
        if is_null && !self.environment.is_ansi() {
            return Ok(Expr::null(Type::Boolean));
        }
        if is_null {
            let has_rows = defer_existence(subquery, Vec::new(), scope);
            return Ok(Expr::when(
                has_rows,
                Expr::null(Type::Boolean),
                Expr::boolean(false),
            ));
        }
        Ok(defer_existence(subquery, equalities, scope))
    }
}

impl Scope {
    /// The fields that a subquery can read. In HAVING, those include each alias of a column or of an
    /// aggregate, unless FROM has its name.
    fn fields_for_subquery(&self) -> Vec<Field> {
        let mut fields = self.fields.clone();
        if self.clause != Clause::Having {
            return fields;
        }
        let is_readable = |column: &Column| {
            self.fields.iter().any(|field| field.column == *column)
                || self.aggregates.iter().any(|(known, _)| known == column)
        };
        for output in &self.outputs {
            if let Some(column) = output.expr.as_column()
                && is_readable(column)
                && !self
                    .fields
                    .iter()
                    .any(|field| same_name(&field.name, &output.name))
            {
                fields.push(Field::new(&output.name, column.clone()));
            }
        }
        fields
    }

    /// Notes the subqueries of a GROUP BY, before the select list is bound.
    pub fn expect_key_subqueries(&mut self, group_by: &ast::GroupByExpr) {
        let ControlFlow::Continue(()) = ast::visit_expressions(group_by, |syntax| {
            if is_subquery(syntax) {
                self.key_subqueries.push((syntax.clone(), None));
            }
            ControlFlow::<Infallible>::Continue(())
        });
    }

    pub fn is_key_subquery(&self, syntax: &ast::Expr) -> bool {
        let may_be_key = is_subquery(syntax) || matches!(syntax, ast::Expr::Function(_));
        may_be_key && self.key_subqueries.iter().any(|(known, _)| known == syntax)
    }
}

fn is_subquery(syntax: &ast::Expr) -> bool {
    matches!(
        syntax,
        ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. }
    )
}

fn defer_existence(subquery: Plan, equalities: Vec<Expr>, scope: &mut Scope) -> Expr {
    let placeholder = Column::new("exists", Type::Boolean);
    scope.defer(
        placeholder,
        Deferred::Existence(Existence {
            subquery,
            equalities,
        }),
    )
}

/// Drops the operators at the top of `plan` that cannot change whether it has a row: the select
/// list, the order and a positive limit.
fn strip_for_exists(mut plan: Plan) -> Plan {
    while matches!(
        plan.node,
        Node::Project(_)
            | Node::Sort { .. }
            | Node::Limit {
                skip: 0,
                fetch: Some(1..)
            }
    ) {
        plan = plan.inputs.remove(0);
    }
    plan
}

/// Makes a subquery of one column give at most one row, and fail if it would have had more. The
/// check is an aggregate, so that decorrelation can apply it to each outer row's matches.
fn at_most_one_row(subquery: Plan) -> Plan {
    if subquery.has_at_most_one_row() {
        return subquery;
    }
    let column = subquery.columns[0].clone();
    let rows = Column::new("rows", Type::BigInt);
    let value = column.twin();
    let checked = value.expr().only_if(at_most_one(rows.expr()));
    let calls = vec![(rows, count_rows(None)), (value, any_value(column.expr()))];
    subquery
        .aggregate(Vec::new(), calls)
        .project(vec![(column.twin(), checked)])
}
