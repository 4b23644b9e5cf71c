//! The columns that a view gives. Since it was made, a `*` in its query may have come to stand for
//! other columns, and their types may have changed. Its [`SchemaMode`] says what happens then.

use itertools::Itertools;

use super::Binder;
use super::relation::{Field, Relation};
use crate::base::error::{Result, bail};
use crate::base::schema_mode::SchemaMode;
use crate::base::types::same_name;
use crate::catalog::{Table, View};
use crate::expr::Column;
use crate::functions::coercion::can_up_cast;

impl Binder<'_> {
    /// Turns `relation`, which is the view's query, into the columns of the view.
    pub(super) fn conform_to_view_schema(
        &self,
        relation: Relation,
        table: &Table,
        view: &View,
    ) -> Result<Relation> {
        let mut unused = relation
            .fields
            .into_iter()
            .filter(|field| !field.hidden)
            .collect_vec();
        if view.schema_mode == SchemaMode::Evolution {
            let unqualified = |field: Field| Field::new(field.name, field.column);
            return Ok(Relation {
                plan: relation.plan,
                fields: unused.into_iter().map(unqualified).collect(),
                hint: relation.hint,
            });
        }

        let mut fields = Vec::new();
        let mut casts = Vec::new();
        // A value that no longer fits is an error, whatever the reader's mode.
        let mut in_ansi_mode = self.environment.clone();
        in_ansi_mode.semantics.is_ansi = true;
        for (position, declared) in table.definition.columns.iter().enumerate() {
            let output = view.outputs.get(position).unwrap_or(&declared.name);
            let Some(index) = self.find_view_output(&unused, position, view) else {
                bail!(
                    "INCOMPATIBLE_VIEW_SCHEMA_CHANGE",
                    "The query of {} no longer gives `{output}`. Create the view again.",
                    table.qualified_name()
                );
            };
            let mut column = unused.remove(index).column;
            if view.schema_mode == SchemaMode::Binding
                && !can_up_cast(&column.data_type, &declared.data_type)
            {
                bail!(
                    "CANNOT_UP_CAST_DATATYPE",
                    "The query of {} now gives `{output}` as {}, which does not fit in {}. Create \
                     the view again, or alter it WITH SCHEMA COMPENSATION.",
                    table.qualified_name(),
                    column.data_type.sql(),
                    declared.data_type.sql()
                );
            }
            let keeps_types = view.schema_mode != SchemaMode::TypeEvolution;
            if keeps_types && column.data_type != declared.data_type {
                let cast = in_ansi_mode.cast(column.expr(), &declared.data_type)?;
                column = Column::new(declared.name.as_str(), declared.data_type.clone());
                casts.push((column.clone(), cast));
            }
            fields.push(Field::new(&declared.name, column));
        }
        Ok(Relation {
            plan: relation.plan.with_columns(casts),
            fields,
            hint: relation.hint,
        })
    }

    /// The index among the unclaimed `fields` of the view's column at `position`.
    ///
    /// The version of costql that made the view may have generated another name for an expression.
    /// Those columns keep their order, so the first one that nothing else claims is meant.
    fn find_view_output(&self, fields: &[Field], position: usize, view: &View) -> Option<usize> {
        // A view that Hive made has no such names, and its columns are the query's in their order.
        let Some(output) = view.outputs.get(position) else {
            return (!fields.is_empty()).then_some(0);
        };
        let count_in = |outputs: &[String], name: &str| {
            let outputs = outputs.iter();
            outputs.filter(|other| same_name(other, name)).count()
        };
        let has_name = |field: &Field| same_name(&field.name, output);
        // A generated name may now equal another column's, as that of `string(s)` equals `s`.
        let is_renamed = |field: &Field| {
            let namesakes = fields.iter();
            let namesakes = namesakes.filter(|other| same_name(&other.name, &field.name));
            self.generated_names.contains(&field.name)
                && namesakes.count() > count_in(&view.outputs[position..], &field.name)
        };
        match fields.iter().position(has_name) {
            Some(index) if count_in(&view.outputs, output) == 1 => Some(index),
            _ => fields
                .iter()
                .position(|field| has_name(field) || is_renamed(field)),
        }
    }
}
