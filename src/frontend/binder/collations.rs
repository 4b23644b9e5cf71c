//! Columns to which Spark's schema in a Parquet footer gives a collation, such as UTF8_LCASE.
//!
//! Types here have no collation, so every operator would take such strings by their bytes. This
//! pass follows the columns up a bound plan. Where one is compared, sorted or grouped, the pass
//! puts a *collation key* in its place, whose bytes are equal and ordered as the collation says. It
//! refuses every use that it does not know.

use std::collections::HashMap;

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::Binder;
use super::calls::CallSite;
use crate::base::error::{Error, Result, error};
use crate::base::types::Type;
use crate::catalog::Resolved;
use crate::expr::{AggregateCall, Column, Expr};
use crate::functions::Role;
use crate::functions::aggregates::any_value;
use crate::functions::collation::{Collation, UNCOLLATED};
use crate::functions::internal::type_name;
use crate::plan::{Node, Plan, Query};

impl Binder<'_> {
    /// Whether a table that has been bound so far has a column with a collation.
    fn reads_collations(&self) -> bool {
        self.resolved.iter().any(|resolved| match resolved {
            Resolved::Files(source) => source
                .table
                .definition
                .columns
                .iter()
                .any(|column| column.collation.is_some()),
            _ => false,
        })
    }

    /// Marks the operand of a cast as having lost its collation. A cast from STRING to STRING would
    /// otherwise leave no trace in the plan.
    pub(super) fn drop_collation(&self, operand: Expr) -> Expr {
        let may_be_collated = self.reads_collations()
            && operand.as_column().is_some()
            && operand.data_type() == Type::String;
        if may_be_collated {
            UNCOLLATED.call(vec![operand], Type::String)
        } else {
            operand
        }
    }

    /// Calls a scalar function. `string` and `typeof` would be folded away, so they are kept in the
    /// plan if their operand may have a collation.
    pub(super) fn call_tracking_collations(
        &self,
        call: CallSite,
        operands: Vec<Expr>,
    ) -> Result<Expr> {
        match (call.definition.role, &operands[..]) {
            (Role::CastToString, [operand]) => self
                .environment
                .call(call.name, vec![self.drop_collation(operand.clone())]),
            (Role::TypeOf, [operand]) if self.reads_collations() => Ok(type_name(operand.clone())),
            _ => self.environment.call(call.name, operands),
        }
    }

    /// Makes a bound query follow its columns' collations, and notes those of its results.
    pub(super) fn apply_collations(&self, query: &mut Query) -> Result<()> {
        if !self.reads_collations() {
            return Ok(());
        }
        let mut collated = CollatedColumns::default();
        for plan in &mut query.shared {
            collated.rewrite_plan(plan)?;
        }
        for (_, plan) in &mut query.subqueries {
            collated.rewrite_plan(plan)?;
            // The parameter that takes a subquery's value cannot carry a collation.
            for column in &plan.columns {
                collated.rewrite_expr(&mut column.expr())?;
            }
        }
        collated.rewrite_plan(&mut query.plan)?;

        let results = query.plan.columns.iter();
        query.collations = results
            .map(|column| collated.0.get(column).cloned())
            .collect();
        Ok(())
    }
}

/// The name of the collation of each column that has one.
#[derive(Default)]
struct CollatedColumns(HashMap<Column, String>);

impl CollatedColumns {
    /// The name of the collation of `expr`, if it is a collated column.
    fn collation_name(&self, expr: &Expr) -> Option<&String> {
        self.0.get(expr.as_column()?)
    }

    fn is_collated(&self, expr: &Expr) -> bool {
        self.collation_name(expr).is_some()
    }

    /// The collation of a collated column, if keys can be made for it.
    fn supported_collation(&self, column: &Expr) -> Option<Collation> {
        if column.data_type() != Type::String {
            return None;
        }
        Collation::named(self.collation_name(column)?)
    }

    fn require_supported_collation(&self, column: &Expr) -> Result<Collation> {
        self.supported_collation(column)
            .ok_or_else(|| self.unsupported_use(column))
    }

    fn unsupported_use(&self, column: &Expr) -> Error {
        let collation = self.collation_name(column).cloned().unwrap_or_default();
        let uses = match self.supported_collation(column) {
            Some(_) => {
                "select, count, sort and group by it, and compare it with constants and with its \
                 like"
            }
            None => "select and count it",
        };
        error!(
            "UNSUPPORTED_FEATURE.COLLATION",
            "`{column}` has the collation {collation}, so costql can only {uses}. A cast to STRING \
             drops the collation."
        )
    }

    /// Gives `column` the collation of `source`, if that has one.
    fn inherit(&mut self, column: &Column, source: &Expr) {
        if let Some(collation) = self.collation_name(source).cloned() {
            self.0.insert(column.clone(), collation);
        }
    }

    /// Rewrites `plan` from the bottom up. The match has no wildcard, since a new kind of node that
    /// gives its input's values under new columns must pass their collations on.
    fn rewrite_plan(&mut self, plan: &mut Plan) -> Result<()> {
        for input in &mut plan.inputs {
            self.rewrite_plan(input)?;
        }
        match &mut plan.node {
            Node::Scan(scan) => {
                let definitions = &scan.source.table.definition.columns;
                for (column, definition) in scan.table_columns.iter().zip(definitions) {
                    if let Some(collation) = &definition.collation {
                        self.0.insert(column.clone(), collation.clone());
                    }
                }
            }
            Node::Shared(read) => {
                for (column, source) in plan.columns.iter().zip(&read.sources) {
                    self.inherit(column, &source.expr());
                }
            }
            Node::Project(exprs) => {
                for (column, expr) in plan.columns.iter().zip(exprs) {
                    if self.is_collated(expr) {
                        self.inherit(column, expr);
                    } else {
                        self.rewrite_expr(expr)?;
                    }
                }
            }
            Node::Aggregate { .. } => self.rewrite_aggregate(plan)?,
            Node::Union => self.check_union(plan)?,
            Node::Sort { keys, .. } => {
                for key in keys {
                    self.rewrite_key(&mut key.expr)?;
                }
            }
            Node::Repartition(keys) => {
                for key in keys {
                    self.rewrite_key(key)?;
                }
            }
            Node::Window {
                partition,
                order,
                calls,
            } => {
                let sort_keys = order.iter_mut().map(|key| &mut key.expr);
                for key in partition.iter_mut().chain(sort_keys) {
                    self.rewrite_key(key)?;
                }
                for window in calls {
                    self.rewrite_call(&mut window.call)?;
                }
            }
            Node::Filter(_) | Node::Join(_) | Node::Expand(_) | Node::Generate { .. } => {
                for expr in plan.node.exprs_mut() {
                    self.rewrite_expr(expr)?;
                }
            }
            // The step has been rewritten by now, as if the previous round had no collation.
            Node::Loop(_) => {
                let sources = plan.inputs.iter().flat_map(|input| &input.columns);
                let mut sources = sources.map(Column::expr);
                if let Some(collated) = sources.find(|source| self.is_collated(source)) {
                    return Err(self.unsupported_use(&collated));
                }
            }
            Node::Values { .. } | Node::Range { .. } | Node::Limit { .. } | Node::LoopRead(_) => {}
        }
        Ok(())
    }

    /// Groups by the keys of collated columns. As in Spark, a group shows any one of its strings.
    fn rewrite_aggregate(&mut self, plan: &mut Plan) -> Result<()> {
        let Node::Aggregate { keys, calls } = &mut plan.node else {
            return Ok(());
        };
        for call in calls.iter_mut() {
            self.rewrite_call(call)?;
        }

        let outputs = plan.columns.clone();
        for (index, key) in keys.iter_mut().enumerate() {
            let original = key.clone();
            self.rewrite_key(key)?;
            if self.is_collated(&original) {
                // The key gets a new column, and its old one becomes the result of a new call.
                self.inherit(&outputs[index], &original);
                plan.columns[index] = Column::holding(key);
                plan.columns.push(outputs[index].clone());
                calls.push(any_value(original));
            }
        }
        *plan = std::mem::take(plan).select(&outputs);
        Ok(())
    }

    /// The inputs of a union must agree on the collation of each column.
    fn check_union(&mut self, union: &Plan) -> Result<()> {
        for (index, output) in union.columns.iter().enumerate() {
            let sources = union
                .inputs
                .iter()
                .map(|input| input.columns[index].expr())
                .collect_vec();
            let Some(collated) = sources.iter().find(|source| self.is_collated(source)) else {
                continue;
            };
            if !sources
                .iter()
                .map(|source| self.collation_name(source))
                .all_equal()
            {
                return Err(self.unsupported_use(collated));
            }
            self.inherit(output, collated);
        }
        Ok(())
    }

    fn rewrite_call(&self, call: &mut AggregateCall) -> Result<()> {
        let is_count = call.is_count();
        for operand in &mut call.operands {
            if is_count && call.distinct {
                self.rewrite_key(operand)?;
            } else if !is_count || !self.is_collated(operand) {
                // A plain count only asks whether a value is NULL, and so may read any column.
                self.rewrite_expr(operand)?;
            }
        }
        if let Some(filter) = &mut call.filter {
            self.rewrite_expr(filter)?;
        }
        Ok(())
    }

    /// Rewrites an expression that is used only to tell rows apart, or to order them.
    fn rewrite_key(&self, expr: &mut Expr) -> Result<()> {
        if !self.is_collated(expr) {
            return self.rewrite_expr(expr);
        }
        *expr = self.require_supported_collation(expr)?.key(expr);
        Ok(())
    }

    /// Rewrites the comparisons of collated columns in `expr`, and refuses their other uses.
    fn rewrite_expr(&self, expr: &mut Expr) -> Result<()> {
        match expr {
            Expr::Column(column) if self.0.contains_key(column) => {
                Err(self.unsupported_use(&column.expr()))
            }
            Expr::IsNull(operand) if self.is_collated(operand) => Ok(()),
            Expr::Call(call, _) if *call.function == UNCOLLATED => Ok(()),
            Expr::Compare(_, left, right) if self.is_collated(left) => {
                self.rewrite_comparison(left, right)
            }
            Expr::Compare(_, left, right) if self.is_collated(right) => {
                self.rewrite_comparison(right, left)
            }
            Expr::In(operand, values) if self.is_collated(operand) => {
                let collation = self.require_supported_collation(operand)?;
                *values = values
                    .iter()
                    .filter_map(|value| value.try_as_str().flatten())
                    .map(|text| collation.key_of(text))
                    .unique()
                    .map(|key| ScalarValue::Utf8View(Some(key)))
                    .collect();
                **operand = collation.key(operand);
                Ok(())
            }
            _ => expr
                .children_mut()
                .into_iter()
                .try_for_each(|child| self.rewrite_expr(child)),
        }
    }

    /// A collated column may be compared with a constant, or with a column of the same collation.
    fn rewrite_comparison(&self, column: &mut Expr, other: &mut Expr) -> Result<()> {
        let collation = self.require_supported_collation(column)?;
        let is_comparable = other.as_literal().is_some()
            || self.collation_name(other) == self.collation_name(column);
        if !is_comparable {
            return Err(self.unsupported_use(column));
        }
        *column = collation.key(column);
        *other = collation.key(other);
        Ok(())
    }
}
