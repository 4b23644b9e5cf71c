//! The parts of expressions that are computed by operators of their own, just before they are read.
//!
//! When such a part is bound, it is not known yet where it will be evaluated: in
//! `SELECT sum((SELECT ...)), (SELECT ...)`, the first subquery belongs below the aggregate and the
//! second above it. So the scope keeps the part, and a placeholder stands for it. Whoever adds an
//! operator first calls [`Binder::plan_deferred`] with that operator's expressions.

mod file_facts;

use std::slice;

use indexmap::IndexSet;

use super::Binder;
use super::negated_in::true_or_null;
use super::scope::Scope;
use super::sql_functions::scalar::DeferredCall;
use crate::base::error::Result;
use crate::expr::{Column, Expr};
use crate::plan::decorrelate::{Decorrelated, decorrelate, join_scalar};
use crate::plan::{Join, JoinKey, JoinKind, Plan};
use file_facts::FactUse;

pub enum Deferred {
    /// A correlated scalar subquery.
    Scalar(Plan),
    /// IN or EXISTS.
    Existence(Existence),
    /// A value that must be computed only once, since it is random or large.
    Value(Expr),
    /// A fact of the file that a row comes from.
    FileFact(FactUse),
    /// A call of a SQL function whose subqueries need joins.
    Call(Box<DeferredCall>),
}

/// A test of whether a subquery has a row that passes the `equalities`.
pub struct Existence {
    pub subquery: Plan,
    /// For IN, an equality for each column of the subquery. For EXISTS, none.
    pub equalities: Vec<Expr>,
}

impl Deferred {
    pub fn subquery(&self) -> Option<&Plan> {
        match self {
            Deferred::Scalar(subquery) => Some(subquery),
            Deferred::Existence(test) => Some(&test.subquery),
            Deferred::Value(_) | Deferred::Call(_) | Deferred::FileFact(_) => None,
        }
    }

    pub fn subquery_mut(&mut self) -> Option<&mut Plan> {
        match self {
            Deferred::Scalar(subquery) => Some(subquery),
            Deferred::Existence(test) => Some(&mut test.subquery),
            Deferred::Value(_) | Deferred::Call(_) | Deferred::FileFact(_) => None,
        }
    }

    /// The expressions of this part that lie outside its subquery.
    pub fn exprs(&self) -> &[Expr] {
        match self {
            Deferred::Scalar(_) | Deferred::FileFact(_) => &[],
            Deferred::Existence(test) => &test.equalities,
            Deferred::Value(value) => slice::from_ref(value),
            Deferred::Call(call) => &call.arguments,
        }
    }

    pub fn exprs_mut(&mut self) -> &mut [Expr] {
        match self {
            Deferred::Scalar(_) | Deferred::FileFact(_) => &mut [],
            Deferred::Existence(test) => &mut test.equalities,
            Deferred::Value(value) => slice::from_mut(value),
            Deferred::Call(call) => &mut call.arguments,
        }
    }
}

impl Scope {
    /// Keeps a part for later, and returns the expression that reads its placeholder.
    pub fn defer(&mut self, placeholder: Column, part: Deferred) -> Expr {
        let expr = placeholder.expr();
        self.deferred.push((placeholder, part));
        expr
    }

    /// Returns an expression for `value` whose copies all agree. A random value is deferred, so
    /// that it is drawn once for each row.
    pub fn defer_if_random(&mut self, value: Expr) -> Expr {
        if value.is_volatile() {
            self.defer(Column::holding(&value), Deferred::Value(value))
        } else {
            value
        }
    }

    /// Whether `column` is the placeholder of a part that is not in the plan yet.
    pub fn is_deferred(&self, column: &Column) -> bool {
        self.deferred_index(column).is_some()
    }

    /// The columns that `expr` reads, itself or through deferred values and the operands of IN.
    pub fn transitive_columns(&self, expr: &Expr) -> IndexSet<Column> {
        let mut columns: IndexSet<Column> = expr.columns().into_iter().collect();
        let mut visited = 0;
        while let Some(column) = columns.get_index(visited) {
            if let Some(index) = self.deferred_index(column) {
                let (_, part) = &self.deferred[index];
                columns.extend(part.exprs().iter().flat_map(Expr::columns));
            }
            visited += 1;
        }
        columns
    }

    fn deferred_index(&self, column: &Column) -> Option<usize> {
        self.deferred
            .iter()
            .position(|(placeholder, _)| placeholder == column)
    }

    fn take_deferred(&mut self, column: &Column) -> Option<Deferred> {
        let (_, part) = self.deferred.remove(self.deferred_index(column)?);
        Some(part)
    }

    /// Takes the IN or EXISTS whose placeholder is the whole of `expr`, if there is one.
    fn take_existence(&mut self, expr: &Expr) -> Option<Existence> {
        let index = self.deferred_index(expr.as_column()?)?;
        match self.deferred.remove(index) {
            (_, Deferred::Existence(test)) => Some(test),
            other => {
                self.deferred.insert(index, other);
                None
            }
        }
    }
}

impl Binder<'_> {
    /// Extends `plan` by the placeholders of the deferred parts that `exprs` read.
    pub(super) fn plan_deferred<'e>(
        &mut self,
        mut plan: Plan,
        exprs: impl IntoIterator<Item = &'e Expr>,
        scope: &mut Scope,
    ) -> Result<Plan> {
        if scope.deferred.is_empty() {
            return Ok(plan);
        }
        for placeholder in exprs.into_iter().flat_map(Expr::columns) {
            let Some(part) = scope.take_deferred(&placeholder) else {
                continue;
            };
            let input = self.plan_deferred(plan, part.exprs(), scope)?;
            let (extended, value) = match part {
                Deferred::Value(value) => (input, value),
                Deferred::FileFact(wanted) => wanted.plan(input)?,
                Deferred::Call(call) => self.plan_call(input, *call)?,
                Deferred::Scalar(subquery) => join_scalar(input, subquery, &mut self.shared)?,
                Deferred::Existence(test) => {
                    let mark = placeholder.twin();
                    (self.plan_mark_join(input, test, mark.clone())?, mark.expr())
                }
            };
            plan = extended.with_columns(vec![(placeholder, value)]);
        }
        Ok(plan)
    }

    /// Filters `plan`. A condition that is a whole IN or EXISTS becomes a semi join, and its
    /// negation an anti join.
    pub(super) fn plan_filter(
        &mut self,
        mut plan: Plan,
        mut conditions: Vec<Expr>,
        scope: &mut Scope,
    ) -> Result<Plan> {
        // A subquery may come to read a copy of the rows so far, so those should be few. The
        // conditions go first for which nothing could show that they were moved.
        if scope
            .deferred
            .iter()
            .any(|(_, part)| !matches!(part, Deferred::Value(_)))
        {
            let can_go_first = |condition: &mut Expr| {
                let reads_deferred = condition
                    .columns()
                    .iter()
                    .any(|column| scope.is_deferred(column));
                !reads_deferred && !condition.can_fail() && !condition.is_volatile()
            };
            plan = plan.filter(conditions.extract_if(.., can_go_first).collect());
        }

        for condition in conditions {
            plan = if let Some(test) = scope.take_existence(&condition) {
                self.plan_semi_join(plan, test, scope)?
            } else if let Expr::Not(operand) = &condition
                && let Some(test) = scope.take_existence(operand)
            {
                self.plan_anti_join(plan, test, scope)?
            } else {
                self.plan_deferred(plan, [&condition], scope)?
                    .filter(vec![condition])
            };
        }
        Ok(plan)
    }

    /// Keeps the rows of `plan` for which `test` is true.
    fn plan_semi_join(&mut self, plan: Plan, test: Existence, scope: &mut Scope) -> Result<Plan> {
        let mut left = self.plan_deferred(plan, &test.equalities, scope)?;
        let Decorrelated {
            plan: right,
            correlation,
        } = decorrelate(test.subquery, &mut left, &mut self.shared)?;
        let join = Join::new(JoinKind::Semi, [correlation, test.equalities].concat());
        Ok(left.join(join, right))
    }

    /// Keeps the rows of `plan` for which `test` is false. IN is NULL where a NULL may have
    /// matched, so such a row is dropped too.
    fn plan_anti_join(&mut self, plan: Plan, test: Existence, scope: &mut Scope) -> Result<Plan> {
        let mut left = self.plan_deferred(plan, &test.equalities, scope)?;
        let Decorrelated {
            plan: right,
            correlation,
        } = decorrelate(test.subquery, &mut left, &mut self.shared)?;
        let has_single_key = match (&correlation[..], &test.equalities[..]) {
            ([], [equality]) => JoinKey::of(equality, &left.columns, &right.columns).is_some(),
            _ => false,
        };
        let join = if has_single_key {
            Join::new(JoinKind::NullAwareAnti, test.equalities)
        } else {
            Join::new(
                JoinKind::Anti,
                [correlation, true_or_null(&test.equalities)].concat(),
            )
        };
        Ok(left.join(join, right))
    }

    /// Keeps all rows of `left`, and adds the column `mark`, which says whether `test` is true.
    fn plan_mark_join(&mut self, mut left: Plan, test: Existence, mark: Column) -> Result<Plan> {
        let Decorrelated {
            plan: right,
            correlation,
        } = decorrelate(test.subquery, &mut left, &mut self.shared)?;
        let mut join = Join::new(JoinKind::Mark(mark), correlation);
        join.compared = test.equalities.len();
        join.conditions.extend(test.equalities);
        Ok(left.join(join, right))
    }
}
