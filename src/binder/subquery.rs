//! Subqueries in expressions. Each is bound at once, and joined in when its place in the plan is known.

use itertools::Itertools;

use super::Binder;
use super::scope::Scope;
use crate::error::{Error, Result, bail, error};
use crate::expr::{Column, Comparison, Expr, Function, Parameter};
use crate::functions::aggregates::{any_value, count_rows};
use crate::plan::decorrelate::{decorrelate, is_correlated, is_global_aggregate, join_scalar};
use crate::plan::{Join, JoinKey, JoinKind, Node, Plan};
use crate::sql::ast;
use crate::types::Type;

pub enum Deferred {
    /// A correlated scalar subquery.
    Scalar(Plan),
    /// IN, with an equality for each of the subquery's columns, or EXISTS, with none.
    Match(Plan, Vec<Expr>),
    /// A value that must be computed only once.
    Value(Expr),
}

impl Deferred {
    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Deferred::Scalar(plan) | Deferred::Match(plan, _) => Some(plan),
            Deferred::Value(_) => None,
        }
    }

    pub fn exprs_mut(&mut self) -> &mut [Expr] {
        match self {
            Deferred::Scalar(_) => &mut [],
            Deferred::Match(_, equalities) => equalities,
            Deferred::Value(value) => std::slice::from_mut(value),
        }
    }
}

impl Scope {
    pub fn defer(&mut self, column: Column, deferred: Deferred) -> Expr {
        self.deferred.push((column.clone(), deferred));
        column.expr()
    }

    fn take(&mut self, column: &Column, wanted: impl Fn(&Deferred) -> bool) -> Option<Deferred> {
        let position = self.deferred.iter().position(|(own, deferred)| own == column && wanted(deferred))?;
        Some(self.deferred.remove(position).1)
    }
}

pub fn too_many_rows() -> Error {
    error!("SCALAR_SUBQUERY_TOO_MANY_ROWS", "A subquery that is used as a value gave more than one row.")
}

impl Binder<'_> {
    fn subquery(&mut self, query: &ast::Query, scope: &Scope) -> Result<Plan> {
        self.count_relation()?;
        self.outer.push(scope.fields.clone());
        let relation = self.query(query);
        self.outer.pop();
        Ok(relation?.into_plan())
    }

    pub(super) fn scalar_subquery(&mut self, query: &ast::Query, scope: &mut Scope) -> Result<Expr> {
        let plan = self.subquery(query, scope)?;
        let [column] = plan.columns.as_slice() else {
            bail!(
                "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN",
                "A subquery that is used as a value must have one column, not {}.",
                plan.columns.len()
            );
        };
        let data_type = column.data_type.clone();
        let outer = self.outer.iter().flatten().chain(&scope.fields).map(|field| field.column.clone()).collect_vec();
        if is_correlated(&plan, &outer) {
            return Ok(scope.defer(Column::new("scalarsubquery()", data_type), Deferred::Scalar(at_most_one_row(plan))));
        }
        let parameter = Parameter { number: self.subqueries.len() + 1, data_type, value: Default::default() };
        self.subqueries.push((parameter.clone(), at_most_one_row(plan)));
        Ok(Expr::Parameter(parameter))
    }

    /// `operands IN (query)` or, without operands, `EXISTS (query)`.
    pub(super) fn matches(&mut self, operands: Vec<Expr>, query: &ast::Query, scope: &mut Scope) -> Result<Expr> {
        let mut plan = self.subquery(query, scope)?;
        if operands.is_empty() {
            plan = without_irrelevant_top(plan);
        } else if operands.len() != plan.columns.len() {
            bail!(
                "DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH",
                "IN compares {} values with a subquery of {} columns.",
                operands.len(),
                plan.columns.len()
            );
        }
        let equal =
            |(operand, column): (Expr, &Column)| self.environment.compare(operand, Comparison::Eq, column.expr());
        let equalities = operands.into_iter().zip(&plan.columns).map(equal).collect::<Result<_>>()?;
        Ok(scope.defer(Column::new("exists", Type::Boolean), Deferred::Match(plan, equalities)))
    }

    /// Filters `plan`. A condition that is a whole IN or EXISTS becomes a semi or anti join.
    pub(super) fn filtered(&mut self, mut plan: Plan, conditions: Vec<Expr>, scope: &mut Scope) -> Result<Plan> {
        for condition in conditions {
            let (tested, negated) = match &condition {
                Expr::Not(tested) => (&**tested, true),
                _ => (&condition, false),
            };
            let found = tested
                .as_column()
                .and_then(|column| scope.take(column, |deferred| matches!(deferred, Deferred::Match(..))));
            let Some(Deferred::Match(subquery, equalities)) = found else {
                plan = self.attach(plan, [&condition], scope)?.filter(vec![condition]);
                continue;
            };
            plan = self.attach(plan, &equalities, scope)?;
            let (right, correlation) = decorrelate(subquery, &plan)?;
            let join = match equalities.as_slice() {
                _ if !negated => Join::new(JoinKind::Semi, [correlation, equalities].concat()),
                [only] if correlation.is_empty() && JoinKey::of(only, &plan.columns, &right.columns).is_some() => {
                    Join::new(JoinKind::NullAwareAnti, equalities)
                }
                _ => Join::new(JoinKind::Anti, [correlation, not_false(&equalities)].concat()),
            };
            plan = plan.join(join, right);
        }
        Ok(plan)
    }

    /// Adds the columns that stand for the deferred parts of `exprs`.
    pub(super) fn attach<'e>(
        &mut self,
        mut plan: Plan,
        exprs: impl IntoIterator<Item = &'e Expr>,
        scope: &mut Scope,
    ) -> Result<Plan> {
        if scope.deferred.is_empty() {
            return Ok(plan);
        }
        for (expr, column) in
            exprs.into_iter().flat_map(|expr| expr.columns().into_iter().map(move |column| (expr, column)))
        {
            let Some(mut deferred) = scope.take(&column, |_| true) else { continue };
            plan = self.attach(plan, deferred.exprs_mut().to_vec().iter(), scope)?;
            let value;
            (plan, value) = match deferred {
                Deferred::Value(value) => (plan, value),
                Deferred::Scalar(subquery) => join_scalar(plan, subquery)?,
                Deferred::Match(subquery, equalities) => {
                    marked(plan, subquery, equalities, is_negated(expr, &column, false))?
                }
            };
            plan = plan.with_columns(vec![(column, value)]);
        }
        Ok(plan)
    }
}

fn not_false(conditions: &[Expr]) -> Vec<Expr> {
    conditions.iter().map(|condition| Expr::Or(vec![condition.clone(), condition.clone().missing()])).collect()
}

/// Whether NOT applies to a column, through any ANDs and ORs.
fn is_negated(expr: &Expr, column: &Column, negated: bool) -> bool {
    match expr {
        Expr::Column(own) => negated && own == column,
        Expr::Not(operand) => is_negated(operand, column, !negated),
        _ => {
            let negated = negated && matches!(expr, Expr::And(_) | Expr::Or(_));
            expr.children().into_iter().any(|child| is_negated(child, column, negated))
        }
    }
}

/// The value of IN or EXISTS for each row. Where only a NULL may have matched, standard SQL has
/// NULL. In Spark, both IN and NOT IN are false there.
fn marked(plan: Plan, subquery: Plan, equalities: Vec<Expr>, negated: bool) -> Result<(Plan, Expr)> {
    let (right, correlation) = decorrelate(subquery, &plan)?;
    let mark = |plan: Plan, right: Plan, conditions: Vec<Expr>| {
        let column = Column::new("exists", Type::Boolean);
        (
            plan.join(Join::new(JoinKind::Mark(column.clone()), [correlation.clone(), conditions].concat()), right),
            column.expr(),
        )
    };
    let (plan, found, possible) = match equalities.as_slice() {
        _ if !negated => return Ok(mark(plan, right, equalities)),
        [only]
            if correlation.is_empty()
                && let Some(key) = JoinKey::of(only, &plan.columns, &right.columns) =>
        {
            let (plan, found) = mark(plan, right.clone(), equalities.clone());
            // One row says whether there are rows, and whether one is NULL, in place of a nested loop.
            let (rows, known) = (Column::new("rows", Type::BigInt), Column::new("known", Type::BigInt));
            let counts = right.aggregate(
                Vec::new(),
                vec![(rows.clone(), count_rows(None)), (known.clone(), count_rows(Some(key.right.present())))],
            );
            let has_rows = rows.expr().compare(Comparison::Gt, Expr::bigint(0));
            let possible = Expr::Or(vec![
                Expr::And(vec![key.left.missing(), has_rows]),
                known.expr().compare(Comparison::Lt, rows.expr()),
            ]);
            (plan.join(Join::new(JoinKind::Inner, Vec::new()), counts), found, possible)
        }
        _ => return Ok(mark(plan, right, not_false(&equalities))),
    };
    Ok((plan, Expr::Or(vec![found, possible])))
}

/// EXISTS depends on neither the select list, nor the order, nor a positive limit.
fn without_irrelevant_top(mut plan: Plan) -> Plan {
    while matches!(plan.node, Node::Project(_) | Node::Sort { .. } | Node::Limit { skip: 0, fetch: Some(1..) }) {
        plan = plan.inputs.remove(0);
    }
    plan
}

/// Makes a subquery of one column fail where it has several rows.
fn at_most_one_row(plan: Plan) -> Plan {
    let mut top = &plan;
    while matches!(top.node, Node::Project(_) | Node::Filter(_)) {
        top = top.input();
    }
    if is_global_aggregate(top)
        || matches!(top.node, Node::Limit { fetch: Some(..=1), .. } | Node::Values { rows: ..=1, .. })
    {
        return plan;
    }
    let column = plan.columns[0].clone();
    let (rows, value) = (Column::new("rows", Type::BigInt), column.twin());
    let check =
        Function::of_rows(
            "at_most_one",
            Type::Boolean,
            |row| if row.int(0) > 1 { Err(too_many_rows()) } else { Ok(true) },
        );
    let checked = value.expr().only_if(check.call(vec![rows.expr()]));
    plan.aggregate(Vec::new(), vec![(rows, count_rows(None)), (value, any_value(column.expr()))])
        .project(vec![(column.twin(), checked)])
}
