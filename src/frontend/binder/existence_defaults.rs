//! The columns that Spark added to a table with a DEFAULT. The files that were written before lack
//! such a column, and their rows have that value for it and not NULL.

use std::sync::Arc;

use super::Binder;
use crate::base::error::Result;
use crate::catalog::TableSource;
use crate::expr::file_facts::{FileFact, listed_name};
use crate::expr::{Column, Expr};
use crate::formats::Defaults;
use crate::frontend::sql::parse_expr;
use crate::plan::{Node, Plan};

impl Binder<'_> {
    /// The constants that stand for a table's columns in the rows without them.
    pub fn existence_defaults(&mut self, source: &TableSource) -> Result<Defaults> {
        let table = source.table();
        let Some(shared) = table.shared.as_ref().filter(|_| !table.has_log()) else {
            return Ok(Defaults::default());
        };
        let mut defaults = Vec::new();
        for column in table.data_columns() {
            let Some(text) = shared.existence_defaults.get(&column.name) else {
                continue;
            };
            let constant = parse_expr(text).and_then(|syntax| self.bind_constant(&syntax));
            let constant = constant.map_err(|error| {
                let note = format!("This is in the DEFAULT of `{}`.", column.name);
                error.without_position().with_note(note)
            })?;
            let constant = self.environment.cast(constant, &column.data_type)?;
            defaults.push((column.name.clone(), constant));
        }
        Ok(Defaults(defaults.into()))
    }

    /// The value of each of a table's columns, from its `scan`. Where a value depends on the columns
    /// that a file has, the scan is made to give their names too.
    pub(super) fn column_values(
        &mut self,
        source: &TableSource,
        scan: &mut Plan,
    ) -> Result<Vec<Expr>> {
        let columns = scan.columns.clone();
        let mut values: Vec<_> = columns.iter().map(Column::expr).collect();
        let defaults = self.existence_defaults(source)?;
        // A reader of text fills them in row by row. One of footers would first filter on the NULLs.
        if !source.file_format().capabilities().has_footer {
            if let Node::Scan(scan) = &mut scan.node {
                scan.defaults = defaults;
            }
            return Ok(values);
        }

        let mut names = None;
        for (value, column) in values.iter_mut().zip(&columns) {
            let Some(default) = defaults.of(column) else {
                continue;
            };
            let names = names.get_or_insert_with(|| add_column_names(scan));
            let operands = vec![names.expr(), Expr::string(listed_name(&column.name))];
            let is_stored = self.environment.call("contains", operands)?;
            *value = Expr::when(is_stored, value.clone(), default.clone());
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
