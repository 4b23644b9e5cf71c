//! PIVOT and UNPIVOT.
//!
//! `t PIVOT (sum(x) FOR k IN (1, 2))` groups by the columns that the clause does not name, and
//! computes `sum(x) FILTER (WHERE k <=> 1)` and `sum(x) FILTER (WHERE k <=> 2)`. There `k` is the
//! *pivot column*, and `sum(x)` is a *measure*.
//!
//! `t UNPIVOT (v FOR name IN (a, b))` expands each row into two, with `('a', a)` and `('b', b)` for
//! `(name, v)`.

use itertools::Itertools;

use super::naming::result_name;
use super::relation::{Field, Relation};
use super::scope::{Clause, Scope};
use super::{Binder, tuple_members};
use crate::base::error::{Error, Result, bail};
use crate::base::types::Type;
use crate::expr::{AggregateCall, Column, Comparison, Expr};
use crate::frontend::sql::ast::{self, TableFactor};
use crate::functions::aggregates::count_rows;
use crate::functions::coercion::{require_groupable, require_orderable};
use crate::plan::{Node, Plan};

impl Binder<'_> {
    pub(super) fn bind_pivot(&mut self, factor: &TableFactor) -> Result<Relation> {
        let TableFactor::Pivot {
            table,
            aggregate_functions: written_measures,
            value_column,
            value_source: ast::PivotValueSource::List(values),
            default_on_null: None,
            ..
        } = factor
        else {
            return Err(Error::unsupported("a PIVOT without a list of values"));
        };
        let input = self.nested(|binder| binder.bind_table_factor(table))?;
        self.refuse_self_reference(&input.plan, "below a PIVOT")?;
        let mut scope = Scope::new(&input.fields, Clause::Select);
        let pivot_columns =
            self.bind_exprs(value_column.iter().flat_map(tuple_members), &mut scope)?;
        let measures = self.bind_measures(written_measures, &mut scope)?;
        for column in &pivot_columns {
            require_orderable(column, "PIVOT")?;
        }

        let mut fields = implicit_grouping_fields(&input, &pivot_columns, &scope);
        let keys = fields
            .iter()
            .map(|field| (field.column.clone(), field.column.expr()))
            .collect_vec();
        for (_, key) in &keys {
            require_groupable(key)?;
        }
        let mut outputs = keys.clone();
        let mut calls = Vec::new();
        for value in values {
            let conditions = self.bind_pivot_value(&value.expr, &pivot_columns)?;
            let results = filter_measures(&measures, &scope.aggregates, &conditions, &mut calls);
            for (result, measure) in results.into_iter().zip(written_measures) {
                let mut name = pivot_label(value);
                if measures.len() > 1 {
                    name += &format!("_{}", pivot_label(measure));
                }
                let column = Column::new(name, result.data_type());
                fields.push(Field::for_column(&column));
                outputs.push((column, result));
            }
        }

        let operands = calls.iter().flat_map(|(_, call)| call.exprs());
        let plan = self.plan_deferred(input.plan, operands, &mut scope)?;
        Ok(Relation::new(
            plan.aggregate(keys, calls).project(outputs),
            fields,
        ))
    }

    /// Binds the measures of a PIVOT, whose aggregate calls go to the scope.
    fn bind_measures(
        &mut self,
        measures: &[ast::ExprWithAlias],
        scope: &mut Scope,
    ) -> Result<Vec<Expr>> {
        let measures = self.bind_exprs(measures.iter().map(|measure| &measure.expr), scope)?;
        let results = placeholders(&scope.aggregates);
        if results.is_empty() || !measures.iter().all(|measure| measure.reads_only(&results)) {
            bail!(
                "AGGREGATE_EXPRESSION_REQUIRED_FOR_PIVOT",
                "PIVOT needs aggregates, with no column outside them."
            );
        }
        Ok(measures)
    }

    /// The conditions under which a row belongs to one `value` of a PIVOT's list.
    fn bind_pivot_value(&mut self, value: &ast::Expr, pivot_columns: &[Expr]) -> Result<Vec<Expr>> {
        // For a single pivot column, a tuple is one struct.
        let members = match pivot_columns {
            [_] => std::slice::from_ref(value),
            _ => tuple_members(value),
        };
        if members.len() != pivot_columns.len() {
            bail!(
                "PIVOT_VALUE_DATA_TYPE_MISMATCH",
                "{value} does not have one value for each pivot column."
            );
        }
        let mut conditions = Vec::new();
        for (column, member) in pivot_columns.iter().zip(members) {
            let constant = self.bind_constant(member)?;
            let constant = self.environment.cast(constant, &column.data_type())?;
            conditions.push(column.clone().compare(Comparison::NullSafeEq, constant));
        }
        Ok(conditions)
    }

    pub(super) fn bind_unpivot(&mut self, factor: &TableFactor) -> Result<Relation> {
        let TableFactor::Unpivot {
            table,
            value,
            name,
            columns: items,
            null_inclusion,
            ..
        } = factor
        else {
            return Err(Error::unsupported(factor));
        };
        let input = self.nested(|binder| binder.bind_table_factor(table))?;
        let value_names = tuple_members(value).iter().map(plain_name).collect_vec();
        let sources = self.bind_unpivot_sources(items, value_names.len(), &input)?;
        let unpivoted = sources
            .iter()
            .flatten()
            .flat_map(Expr::columns)
            .collect_vec();
        let kept = input
            .visible_fields()
            .filter(|field| !unpivoted.contains(&field.column))
            .collect_vec();
        let sources = sources
            .into_iter()
            .map(|source| self.environment.unify(source, "UNPIVOT"))
            .collect::<Result<Vec<_>>>()?;

        let mut copies = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let mut copy = kept.iter().map(|field| field.column.expr()).collect_vec();
            copy.push(Expr::string(unpivot_label(item)));
            copy.extend(sources.iter().map(|source| source[index].clone()));
            copies.push(copy);
        }

        let value_columns = value_names
            .into_iter()
            .zip(&sources)
            .map(|(name, source)| Column::new(name, source[0].data_type()))
            .collect_vec();
        let mut columns = kept
            .iter()
            .map(|field| Column::new(field.name.as_str(), field.column.data_type.clone()))
            .collect_vec();
        columns.push(Column::new(name.value.as_str(), Type::String));
        columns.extend(value_columns.clone());

        let mut plan = Plan::new(Node::Expand(copies), vec![input.plan], columns);
        if *null_inclusion != Some(ast::NullInclusion::IncludeNulls) {
            let has_value = value_columns
                .iter()
                .map(|column| column.expr().present())
                .collect();
            plan = plan.filter(vec![Expr::any(has_value)]);
        }
        Ok(Relation::from_plan(plan))
    }

    /// For each of the `width` value columns of an UNPIVOT, the expression that each item gives it.
    fn bind_unpivot_sources(
        &mut self,
        items: &[ast::ExprWithAlias],
        width: usize,
        input: &Relation,
    ) -> Result<Vec<Vec<Expr>>> {
        let mut scope = Scope::new(&input.fields, Clause::Constant);
        let mut sources = vec![Vec::new(); width];
        for item in items {
            let members = tuple_members(&item.expr);
            if members.len() != width {
                bail!(
                    "UNPIVOT_VALUE_SIZE_MISMATCH",
                    "{} does not have {width} columns.",
                    item.expr
                );
            }
            for (source, member) in sources.iter_mut().zip(members) {
                source.push(self.bind_expr(member, &mut scope)?);
            }
        }
        Ok(sources)
    }
}

fn placeholders(calls: &[(Column, AggregateCall)]) -> Vec<Column> {
    calls.iter().map(|(column, _)| column.clone()).collect()
}

/// The fields that a PIVOT groups by: those that neither a pivot column nor a measure reads.
fn implicit_grouping_fields(input: &Relation, pivot_columns: &[Expr], scope: &Scope) -> Vec<Field> {
    let operands = scope.aggregates.iter().flat_map(|(_, call)| call.exprs());
    let read = pivot_columns
        .iter()
        .chain(operands)
        .flat_map(|expr| scope.transitive_columns(expr))
        .collect_vec();
    input
        .visible_fields()
        .filter(|field| !read.contains(&field.column))
        .cloned()
        .collect()
}

/// Gives the `measures` over only the rows that pass `conditions`. The filtered copies of their
/// `aggregates` are appended to `calls`.
fn filter_measures(
    measures: &[Expr],
    aggregates: &[(Column, AggregateCall)],
    conditions: &[Expr],
    calls: &mut Vec<(Column, AggregateCall)>,
) -> Vec<Expr> {
    let rows = Column::new("rows", Type::BigInt);
    calls.push((
        rows.clone(),
        count_rows(Some(Expr::all(conditions.to_vec()))),
    ));

    let mut filtered_results = Vec::new();
    for (placeholder, call) in aggregates {
        let filter = Expr::all(conditions.iter().chain(&call.filter).cloned().collect());
        let result = placeholder.twin();
        filtered_results.push(result.expr());
        calls.push((
            result,
            AggregateCall {
                filter: Some(filter),
                ..call.clone()
            },
        ));
    }

    // In Spark, even a count is NULL for a value that a group lacks.
    let has_rows = rows.expr().compare(Comparison::Gt, Expr::bigint(0));
    let results = placeholders(aggregates);
    measures
        .iter()
        .map(|measure| {
            measure
                .substituted(&results, &filtered_results)
                .only_if(has_rows.clone())
        })
        .collect()
}

/// The name of an expression, in which a dotted name counts as its last part.
fn plain_name(expr: &ast::Expr) -> String {
    result_name(expr, &[])
}

/// The part of a result column's name that comes from a value or a measure of PIVOT.
fn pivot_label(item: &ast::ExprWithAlias) -> String {
    let name = |expr: &ast::Expr| match expr {
        ast::Expr::Value(value) if value.value == ast::Value::Null => "null".to_owned(),
        _ => plain_name(expr),
    };
    match (&item.alias, &item.expr) {
        (Some(alias), _) => alias.value.clone(),
        (None, ast::Expr::Tuple(members)) => format!("{{{}}}", members.iter().map(name).join(", ")),
        (None, expr) => name(expr),
    }
}

/// The value of UNPIVOT's name column in the rows that come from `item`.
fn unpivot_label(item: &ast::ExprWithAlias) -> String {
    match &item.alias {
        Some(alias) => alias.value.clone(),
        None => tuple_members(&item.expr).iter().map(plain_name).join("_"),
    }
}
