//! CREATE VIEW. A view stores the text of its query, with what is needed to bind that again alike.

use super::declaration::columns_of_query;
use super::properties::{FilePlacement, check_properties};
use super::registering::{Dependencies, ObjectKind};
use super::{Command, require_distinct_names};
use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::schema_mode::SchemaMode;
use crate::catalog::{Body, Table, TableDefinition};
use crate::frontend::binder::Binder;
use crate::frontend::sql::{CreateView, ViewColumn};
use crate::plan::Query;

impl Command<'_> {
    pub(super) fn create_view(&mut self, view: CreateView) -> Result<()> {
        let kind = if view.temporary {
            ObjectKind::TemporaryView
        } else {
            ObjectKind::View
        };
        let Some(target) = self.check_target(&view.name, kind, view.if_exists)? else {
            return Ok(());
        };
        check_properties(&view.properties, FilePlacement::InWarehouse)?;

        let mut binder = Binder::new(&self.state.resolver, self.environment.clone())
            .defining(target.name.to_string());
        let query = binder.bind(&view.query)?;
        let mut stored = binder.store(view.text, query.names.clone())?;
        stored.schema_mode = match view.schema_mode {
            // The names that the statement lists stay, so only the types can follow the query.
            SchemaMode::Evolution if !view.columns.is_empty() => SchemaMode::TypeEvolution,
            mode => mode,
        };
        if !view.temporary {
            stored.require_lasting("view", &target.name)?;
        }
        self.notices.extend(binder.notices);

        let columns = view_columns(&query, view.columns)?;
        let body = Body::View(stored);
        let table = target.table(TableDefinition {
            comment: view.comment,
            properties: view.properties,
            ..TableDefinition::new(columns, body)
        });
        self.register(&target, table, &Dependencies::default(), |_, _| Ok(()))
    }
}

/// Runs ALTER VIEW ... WITH SCHEMA.
pub fn set_schema_mode(table: &mut Table, mode: SchemaMode) -> Result<()> {
    let Body::View(view) = &mut table.definition.body else {
        bail!(
            "EXPECT_VIEW_NOT_TABLE.NO_ALTERNATIVE",
            "WITH SCHEMA needs a view, and {} is a table.",
            table.qualified_name()
        );
    };
    view.schema_mode = mode;
    Ok(())
}

/// The columns of a view's query, under the names and comments that the statement lists, if any.
fn view_columns(query: &Query, listed: Vec<ViewColumn>) -> Result<Vec<ColumnDefinition>> {
    let mut columns = columns_of_query(query);
    if !listed.is_empty() && listed.len() != columns.len() {
        let class = if listed.len() > columns.len() {
            "CREATE_VIEW_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS"
        } else {
            "CREATE_VIEW_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS"
        };
        bail!(
            class,
            "The view names {} columns, and its query gives {}.",
            listed.len(),
            columns.len()
        );
    }

    for (column, ViewColumn { name, comment }) in columns.iter_mut().zip(listed) {
        column.name = name;
        column.comment = comment;
    }
    require_distinct_names(columns.iter().map(|column| &column.name))?;
    Ok(columns)
}
