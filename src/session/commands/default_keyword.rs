//! The word DEFAULT as a value of an INSERT, which gives way to its column's default before the
//! query is bound.

use itertools::Itertools;

use super::Command;
use crate::base::constraint::Generation;
use crate::base::error::{Error, Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::same_name;
use crate::catalog::Table;
use crate::frontend::sql::{Destination, Insert, InsertColumns, TableDestination, ast, parse_expr};

impl Command<'_> {
    pub(super) fn with_defaults(&mut self, mut inserts: Vec<Insert>) -> Result<Vec<Insert>> {
        for Insert { destination, query } in &mut inserts {
            let Destination::Table(destination) = destination else {
                continue;
            };
            let mut values = rows_of(query).into_iter().flatten();
            // A query that binds as it is reads a column of that name.
            if values.any(|value| is_default(value)) && self.bind(query).is_err() {
                let table = self.stored_table(&destination.name, "INSERT")?;
                replace_defaults(&table, destination, query)?;
            }
        }
        Ok(inserts)
    }
}

fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(name)
        if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("DEFAULT"))
}

/// The rows of VALUES, or as one row, a select list that has no star.
fn rows_of(query: &mut ast::Query) -> Vec<Vec<&mut ast::Expr>> {
    match &mut *query.body {
        ast::SetExpr::Values(values) => {
            let rows = values.rows.iter_mut();
            rows.map(|row| row.iter_mut().collect()).collect()
        }
        ast::SetExpr::Select(select) => {
            let items = select.projection.iter_mut().map(|item| match item {
                ast::SelectItem::UnnamedExpr(expr)
                | ast::SelectItem::ExprWithAlias { expr, .. } => Some(expr),
                _ => None,
            });
            items.collect::<Option<_>>().into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// The column that each value of a row goes to.
fn targets<'t>(
    table: &'t Table,
    destination: &TableDestination,
) -> Result<Vec<&'t ColumnDefinition>> {
    match &destination.columns {
        InsertColumns::ByName => Err(Error::unsupported("DEFAULT in INSERT BY NAME")),
        InsertColumns::Listed(names) => {
            let column = |name: &String| Ok(&table.definition.columns[table.column(name)?]);
            names.iter().map(column).collect()
        }
        InsertColumns::ByPosition => {
            let is_open = |column: &&ColumnDefinition| {
                let mut spec = destination.partition.0.iter();
                !spec.any(|(name, value)| value.is_some() && same_name(name, &column.name))
            };
            Ok(table.shown_columns().filter(is_open).collect())
        }
    }
}

/// Puts each column's default in the place of the word. A generated column has no expression to
/// put there, so it is taken out of the INSERT.
fn replace_defaults(
    table: &Table,
    destination: &mut TableDestination,
    query: &mut ast::Query,
) -> Result<()> {
    let mut columns = targets(table, destination)?;
    if rows_of(query).iter().any(|row| row.len() != columns.len()) {
        bail!(
            "INSERT_COLUMN_ARITY_MISMATCH",
            "{} takes a value for each of {}.",
            table.qualified_name(),
            columns.iter().map(|column| &column.name).join(", ")
        );
    }
    for index in (0..columns.len()).rev() {
        let column = columns[index];
        let rows = rows_of(query);
        let has_any = rows.iter().any(|row| is_default(row[index]));
        let has_only = rows.iter().all(|row| is_default(row[index]));
        let text = match &column.generation {
            _ if !has_any => continue,
            None => "NULL",
            Some(Generation::Default(text)) => text,
            Some(_) if has_only && remove_values(query, index) => {
                columns.remove(index);
                continue;
            }
            Some(_) => {
                return Err(Error::unsupported(format_args!(
                    "DEFAULT for the generated column `{}` here. Leave the column out of the INSERT",
                    column.name
                )));
            }
        };
        let value = parse_expr(&format!("CAST({text} AS {})", column.data_type.sql()))?;
        for row in &mut rows_of(query) {
            if is_default(row[index]) {
                *row[index] = value.clone();
            }
        }
    }
    let names = columns.iter().map(|column| column.name.clone());
    destination.columns = InsertColumns::Listed(names.collect());
    Ok(())
}

/// Takes one value out of each row of VALUES, unless it is the only one. Returns whether it did.
fn remove_values(query: &mut ast::Query, index: usize) -> bool {
    match &mut *query.body {
        ast::SetExpr::Values(values) if values.rows[0].len() > 1 => {
            for row in &mut values.rows {
                row.remove(index);
            }
            true
        }
        _ => false,
    }
}
