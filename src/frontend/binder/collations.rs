//! Strings to which COLLATE, or Spark's schema in a Parquet footer, gives a collation.
//!
//! Types here have no collation, so every operator would take such strings by their bytes. This
//! pass follows the columns up a bound plan. Where one is compared, sorted or grouped, the pass
//! puts a *collation key* in its place, whose bytes are equal and ordered as the collation says. It
//! refuses every use that it does not know.

mod marks;

use std::collections::HashMap;

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::Binder;
use crate::base::error::{Error, Result, error};
use crate::base::types::Type;
use crate::expr::{AggregateCall, Column, Expr};
use crate::functions::aggregates::any_value;
use crate::functions::collation::{
    COLLATION_NAME, Collation, DEFAULT_COLLATION, UNCOLLATED, explicit_collation, qualified_name,
};
use crate::functions::internal::TYPE_NAME;
use crate::plan::{Node, Plan, Query};

impl Binder<'_> {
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
    /// The name of the collation of `expr`, if that is not the default.
    fn collation_name<'a>(&'a self, expr: &'a Expr) -> Option<&'a str> {
        match explicit_collation(expr) {
            Some((name, _)) => Some(name).filter(|name| *name != DEFAULT_COLLATION),
            None => self.0.get(expr.as_column()?).map(String::as_str),
        }
    }

    /// Takes the marks of COLLATE away from an expression whose collation has been followed.
    fn unmark(&self, expr: &mut Expr) -> Result<()> {
        while let Some((_, text)) = explicit_collation(expr) {
            *expr = text.clone();
        }
        if self.is_collated(expr) {
            return Ok(());
        }
        self.rewrite_expr(expr)
    }

    fn replace_by_key(&self, expr: &mut Expr, collation: Collation) -> Result<()> {
        self.unmark(expr)?;
        *expr = collation.key(expr);
        Ok(())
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
        let collation = self.collation_name(column).unwrap_or_default();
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
        if let Some(collation) = self.collation_name(source).map(str::to_owned) {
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
                let definitions = &scan.source.table().definition.columns;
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
                    self.inherit(column, expr);
                    self.unmark(expr)?;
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
            let mut original = key.clone();
            self.rewrite_key(key)?;
            if self.is_collated(&original) {
                // The key gets a new column, and its old one becomes the result of a new call.
                self.inherit(&outputs[index], &original);
                plan.columns[index] = Column::holding(key);
                plan.columns.push(outputs[index].clone());
                self.unmark(&mut original)?;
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
            } else if is_count {
                // A plain count only asks whether a value is NULL, and so may read any column.
                self.unmark(operand)?;
            } else {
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
        let collation = self.require_supported_collation(expr)?;
        self.replace_by_key(expr, collation)
    }

    /// Rewrites the comparisons of collated columns in `expr`, and refuses their other uses.
    fn rewrite_expr(&self, expr: &mut Expr) -> Result<()> {
        if self.is_collated(expr) {
            return Err(self.unsupported_use(expr));
        }
        if explicit_collation(expr).is_some() {
            return self.unmark(expr);
        }
        if let Some(description) = self.described_collation(expr) {
            *expr = Expr::string(description);
            return Ok(());
        }
        match expr {
            Expr::IsNull(operand) => self.unmark(operand),
            Expr::Call(call, operands) if *call.function == UNCOLLATED => {
                self.unmark(&mut operands[0])
            }
            Expr::Compare(_, left, right) if self.is_collated(left) => {
                self.rewrite_comparison(left, right)
            }
            Expr::Compare(_, left, right) if self.is_collated(right) => {
                self.rewrite_comparison(right, left)
            }
            // In `'B' IN (c, 'b')`, the two constants would be compared by their bytes.
            Expr::Or(tests)
                if let [Expr::In(operand, _), others @ ..] = &tests[..]
                    && operand.as_literal().is_some()
                    && let Some(column) = others
                        .iter()
                        .flat_map(Expr::children)
                        .find(|side| self.is_collated(side)) =>
            {
                Err(self.unsupported_use(column))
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
                self.replace_by_key(operand, collation)
            }
            _ => expr
                .children_mut()
                .into_iter()
                .try_for_each(|child| self.rewrite_expr(child)),
        }
    }

    /// The value of `expr`, if it asks for the type or the collation of a string that was given one.
    fn described_collation(&self, expr: &Expr) -> Option<String> {
        let Expr::Call(call, operands) = expr else {
            return None;
        };
        let text = operands
            .first()
            .filter(|text| text.data_type() == Type::String)?;
        let explicit = explicit_collation(text).map(|(name, _)| name);
        let name = explicit.or_else(|| self.collation_name(text))?;
        if *call.function == TYPE_NAME {
            return Some(format!("string collate {name}"));
        }
        (*call.function == COLLATION_NAME).then(|| qualified_name(name))
    }

    /// A collated column may be compared with a constant, or with a column of the same collation.
    fn rewrite_comparison(&self, column: &mut Expr, other: &mut Expr) -> Result<()> {
        let collation = self.require_supported_collation(column)?;
        let is_comparable = other.as_literal().is_some()
            || self.collation_name(other) == self.collation_name(column);
        if !is_comparable {
            return Err(self.unsupported_use(column));
        }
        self.replace_by_key(column, collation)?;
        self.replace_by_key(other, collation)
    }
}
