//! `input_file_name()` and `_metadata`, which read columns that a scan has only if it is asked.
//!
//! Each use is a deferred part. When that is planned, the scan below gets the column, and each
//! operator on the way up passes it on.

use std::sync::Arc;

use itertools::Itertools;

use super::Deferred;
use crate::base::error::{Error, Result, bail};
use crate::base::types::same_name;
use crate::expr::file_facts::{FileFact, METADATA_FIELDS};
use crate::expr::{Column, Expr};
use crate::frontend::binder::Binder;
use crate::frontend::binder::relation::unresolved_column;
use crate::frontend::binder::scope::{Clause, Scope};
use crate::frontend::sql::ast::Ident;
use crate::functions::collections::member;
use crate::plan::{Node, Plan};

const METADATA: &str = "_metadata";

/// One use of a fact of the file that a row comes from.
#[derive(PartialEq)]
pub struct FactUse {
    fact: FileFact,
    /// The columns of the tables that it may be about. They choose among the sides of a join.
    table_columns: Vec<Column>,
    /// The value of a function for a row that comes from no file. `_metadata` has none.
    without_file: Option<Expr>,
}

impl Scope {
    /// Defers a fact of the tables that `qualifier` matches. Equal uses share a placeholder.
    pub fn defer_file_fact(
        &mut self,
        fact: FileFact,
        qualifier: &[Ident],
        without_file: Option<Expr>,
    ) -> Result<Expr> {
        match (self.clause, &without_file) {
            (Clause::Constant, Some(value)) => return Ok(value.clone()),
            (Clause::Constant | Clause::From, _) => {
                return Err(Error::unsupported(
                    "`_metadata` and `input_file_name` in FROM. Select them in a subquery",
                ));
            }
            _ => {}
        }
        let fields = self
            .fields
            .iter()
            .filter(|field| field.matches_qualifier(qualifier));
        let table_columns = fields.map(|field| field.column.clone()).collect();
        let wanted = FactUse {
            fact,
            table_columns,
            without_file,
        };
        for (placeholder, part) in &self.deferred {
            if matches!(part, Deferred::FileFact(known) if *known == wanted) {
                return Ok(placeholder.expr());
            }
        }
        Ok(self.defer(fact.new_column(), Deferred::FileFact(wanted)))
    }
}

impl Binder<'_> {
    /// Binds a dotted name. If nothing else is called `_metadata`, that is the struct of a file's
    /// facts.
    pub(in crate::frontend::binder) fn bind_name_or_metadata(
        &self,
        parts: &[Ident],
        scope: &mut Scope,
    ) -> Result<Expr> {
        let usual = self.bind_name(parts, scope);
        let position = parts
            .iter()
            .position(|part| same_name(&part.value, METADATA));
        let (Err(_), Some(position)) = (&usual, position) else {
            return usual;
        };
        let qualifier = &parts[..position];
        let mut tables = scope
            .fields
            .iter()
            .filter(|field| field.matches_qualifier(qualifier))
            .peekable();
        if tables.peek().is_none() || tables.any(|field| same_name(&field.name, METADATA)) {
            return usual;
        }

        // Only the field that is named is read, unless the struct lacks it and must say so.
        let members = &parts[position + 1..];
        let is_named = |name: &str| {
            members
                .first()
                .is_some_and(|part| same_name(&part.value, name))
        };
        let mut fields = METADATA_FIELDS.to_vec();
        if fields.iter().any(|(name, _)| is_named(name)) {
            fields.retain(|(name, _)| is_named(name));
        }
        let mut operands = Vec::new();
        for (name, fact) in fields {
            operands.push(Expr::string(name));
            operands.push(scope.defer_file_fact(fact, qualifier, None)?);
        }
        if let ([_, only], [_]) = (&operands[..], members) {
            return Ok(only.clone());
        }
        let whole = self.environment.call("named_struct", operands)?;
        members.iter().try_fold(whole, |value, name| {
            member(&self.environment, value, &name.value)
        })
    }
}

impl FactUse {
    /// Makes `plan` output the fact, and returns it with the expression that reads that.
    pub fn plan(self, plan: Plan) -> Result<(Plan, Expr)> {
        let routes = routes_to_scans(&plan, self.table_columns)?;
        match (&routes[..], self.without_file) {
            ([route], _) => {
                let (plan, column) = with_fact(plan, route, self.fact);
                Ok((plan, column.expr()))
            }
            ([], Some(value)) => Ok((plan, value)),
            ([], None) => Err(unresolved_column(&[Ident::new(METADATA)], &[])),
            (_, Some(_)) => bail!(
                "MULTI_SOURCES_UNSUPPORTED_FOR_EXPRESSION",
                "A row of a join comes from several files. Ask for one table's in a subquery."
            ),
            (_, None) => bail!(
                "AMBIGUOUS_REFERENCE",
                "Several tables have a `{METADATA}`. Put the name of one before it."
            ),
        }
    }
}

/// The index of the input to take at each operator, from a scan up to the top.
type Route = Vec<usize>;

/// The routes to the scans whose rows become those of `plan`. A join leads to the sides that give
/// any of the `wanted` columns, or else to both.
fn routes_to_scans(plan: &Plan, mut wanted: Vec<Column>) -> Result<Vec<Route>> {
    let mut inputs = plan.inputs.iter().enumerate().collect_vec();
    match &plan.node {
        Node::Scan(_) => return Ok(vec![Route::new()]),
        Node::Values { .. } | Node::Range { .. } | Node::Aggregate { .. } => return Ok(Vec::new()),
        Node::Filter(_)
        | Node::Sort { .. }
        | Node::Limit { .. }
        | Node::Repartition(_)
        | Node::Window { .. }
        | Node::Generate { .. } => {}
        Node::Project(exprs) => {
            let outputs = plan.columns.iter().zip(exprs);
            let sources = outputs.filter(|(column, _)| wanted.contains(column));
            wanted = sources.flat_map(|(_, expr)| expr.columns()).collect();
        }
        Node::Join(_) => {
            let gives_any = |input: &Plan, columns: &[Column]| {
                input.columns.iter().any(|column| columns.contains(column))
            };
            inputs.retain(|(_, input)| gives_any(input, &plan.columns));
            if inputs.iter().any(|(_, input)| gives_any(input, &wanted)) {
                inputs.retain(|(_, input)| gives_any(input, &wanted));
            }
        }
        _ => {
            return Err(Error::unsupported(
                "`_metadata` and `input_file_name` above a set operation, grouping sets, or a \
                 subquery that is computed once. Select them next to the table",
            ));
        }
    }
    let mut routes = Vec::new();
    for (index, input) in inputs {
        for mut route in routes_to_scans(input, wanted.clone())? {
            route.push(index);
            routes.push(route);
        }
    }
    Ok(routes)
}

/// Has the scan at the start of `route` give a fact, and all operators above it pass that on.
fn with_fact(mut plan: Plan, route: &[usize], fact: FileFact) -> (Plan, Column) {
    let column = match route.split_last() {
        Some((index, rest)) => {
            let (input, column) = with_fact(std::mem::take(&mut plan.inputs[*index]), rest, fact);
            plan.inputs[*index] = input;
            column
        }
        None => fact_column(&mut plan, fact),
    };
    if plan.columns.contains(&column) {
        return (plan, column);
    }
    match &mut plan.node {
        Node::Scan(_) => plan.columns.push(column.clone()),
        Node::Project(exprs) => {
            exprs.push(column.expr());
            plan.columns.push(column.clone());
        }
        _ => plan = plan.refreshed(),
    }
    (plan, column)
}

/// A scan's column for a fact, which is added if it has none yet.
fn fact_column(plan: &mut Plan, fact: FileFact) -> Column {
    let column = fact.new_column();
    if let Node::Scan(scan) = &mut plan.node {
        let facts = &scan.table_columns[scan.source.table().definition.columns.len()..];
        if let Some(known) = facts
            .iter()
            .find(|known| FileFact::of_column(known) == Some(fact))
        {
            return known.clone();
        }
        scan.table_columns =
            Arc::from([&scan.table_columns[..], std::slice::from_ref(&column)].concat());
    }
    column
}
