//! The columns that Spark added to a table with a DEFAULT. The files that were written before lack
//! such a column, and their rows have that value for it and not NULL.

use std::sync::Arc;

use super::Binder;
use crate::base::error::Result;
use crate::catalog::TableSource;
use crate::expr::file_facts::{FileFact, listed_name};
use crate::expr::{Column, Expr};
use crate::frontend::sql::parse_expr;
use crate::plan::{Node, Plan};

impl Binder<'_> {
    /// The value of each of a table's columns, from its `scan`. Where a value depends on the columns
    /// that a file has, the scan is made to give their names too.
    pub(super) fn column_values(
        &mut self,
        source: &TableSource,
        scan: &mut Plan,
    ) -> Result<Vec<Expr>> {
        let mut values: Vec<_> = scan.columns.iter().map(Column::expr).collect();
        let capabilities = source.storage().file_format().capabilities();
        let names_columns = capabilities.has_footer || capabilities.repeats_column_names;
        let shared = source.table().shared.as_ref();
        let Some(shared) = shared.filter(|_| names_columns && !source.table().has_log()) else {
            return Ok(values);
        };

        let mut names = None;
        for (value, column) in values.iter_mut().zip(source.table().data_columns()) {
            let Some(text) = shared.existence_defaults.get(&column.name) else {
                continue;
            };
            let constant = parse_expr(text).and_then(|syntax| self.bind_constant(&syntax));
            let constant = constant.map_err(|error| {
                let note = format!("This is in the DEFAULT of `{}`.", column.name);
                error.without_position().with_note(note)
            })?;
            let default = self.environment.cast(constant, &column.data_type)?;

            let names = names.get_or_insert_with(|| add_column_names(scan));
            let operands = vec![names.expr(), Expr::string(listed_name(&column.name))];
            let is_stored = self.environment.call("contains", operands)?;
            *value = Expr::when(is_stored, value.clone(), default);
        }
        Ok(values)
    }
}

fn add_column_names(plan: &mut Plan) -> Column {
    let column = FileFact::ColumnNames.new_column();
    if let Node::Scan(scan) = &mut plan.node {
        let added = std::slice::from_ref(&column);
        scan.table_columns = Arc::from([&scan.table_columns[..], added].concat());
    }
    plan.columns.push(column.clone());
    column
}
