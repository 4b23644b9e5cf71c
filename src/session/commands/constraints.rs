//! Declares a table's constraints and generated columns, in CREATE and in ALTER TABLE.
//! Writes then keep to them, by the [rules](super::row_rules) for their rows.

use super::row_rules::row_columns;
use super::{Command, require_distinct_names};
use crate::base::constraint::{Constraint, Generation, Rule};
use crate::base::error::{Error, Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::{Type, quote_name, same_name};
use crate::catalog::Table;
use crate::frontend::sql::{ColumnAction, ColumnChange, CreateTable, parse_query};

impl Command<'_> {
    /// Gives a new table what its statement declares, and checks the columns that it fills itself.
    pub(super) fn declare_rules(&self, table: &mut Table, create: &CreateTable) -> Result<()> {
        let definitions = &table.definition.columns;
        let row = row_columns(definitions);
        for column in definitions {
            match &column.generation {
                Some(Generation::Default(text)) => _ = self.default_value(column, text)?,
                Some(Generation::Computed(text)) => {
                    self.computed_value(column, text, definitions, &row)?;
                }
                Some(Generation::Identity(_)) if column.data_type != Type::BigInt => bail!(
                    "IDENTITY_COLUMNS_UNSUPPORTED_DATA_TYPE",
                    "The identity column `{}` must be a BIGINT.",
                    column.name
                ),
                _ => {}
            }
        }
        for constraint in &create.constraints {
            if let Rule::Check { condition, .. } = &constraint.rule {
                self.row_condition(condition, &row)?;
            }
            record_constraint(table, constraint.clone())?;
        }
        // A table that is made LIKE another numbers its rows from the start.
        for column in &mut table.definition.columns {
            if let Some(Generation::Identity(identity)) = &mut column.generation {
                identity.next = identity.start;
            }
        }
        Ok(())
    }

    /// Adds a constraint, if the rows that the table has keep to it.
    pub(super) fn add_constraint(&mut self, table: &Table, constraint: Constraint) -> Result<()> {
        if let Rule::Check { condition, .. } = &constraint.rule {
            self.row_condition(condition, &row_columns(&table.definition.columns))?;
        }
        let mut conditions = Vec::new();
        conditions.extend(constraint.rule.enforced_condition().map(str::to_owned));
        if let Rule::PrimaryKey(names) = &constraint.rule {
            conditions.extend(names.iter().map(|name| has_value(name)));
        }
        self.update_if_rows_meet(table, &conditions, |table| {
            record_constraint(table, constraint)
        })
    }

    /// Checks the new defaults among some `changes`. Returns the conditions that the table's rows
    /// must meet for them.
    pub(super) fn check_column_changes(
        &self,
        table: &Table,
        changes: &[ColumnChange],
    ) -> Result<Vec<String>> {
        let mut conditions = Vec::new();
        for ColumnChange { name, action } in changes {
            match action {
                ColumnAction::Default(Some(text)) => {
                    self.default_value(&table.definition.columns[table.column(name)?], text)?;
                }
                ColumnAction::NotNull(true) => conditions.push(has_value(name)),
                _ => {}
            }
        }
        Ok(conditions)
    }

    /// Changes a table's definition, unless one of `conditions` is false for one of its rows.
    pub(super) fn update_if_rows_meet(
        &mut self,
        table: &Table,
        conditions: &[String],
        work: impl FnOnce(&mut Table) -> Result<()>,
    ) -> Result<()> {
        let mut read = None;
        for condition in conditions {
            read = Some(self.resolver().snapshot(table.clone())?);
            let name = table.full_name.to_full_sql();
            let violations = format!("SELECT 1 FROM {name} WHERE NOT ({condition}) LIMIT 1");
            let query = self.bind(&*parse_query(&violations)?);
            for batch in self.start(query.map_err(Error::without_position)?)? {
                if batch?.num_rows() > 0 {
                    bail!(
                        "NEW_CHECK_CONSTRAINT_VIOLATION",
                        "{} has a row for which {condition} is false.",
                        table.sql_name()
                    );
                }
            }
        }
        self.resolver().update(table, |current, change| {
            if let Some(read) = &read {
                change.require_unchanged(current, read)?;
            }
            work(current)
        })
    }
}

fn has_value(column: &str) -> String {
    format!("{} IS NOT NULL", quote_name(column))
}

/// Whether a table has a generated column or an enforced CHECK, which its rows are known to meet.
pub fn checks_rows(table: &Table) -> bool {
    let definition = &table.definition;
    let mut rules = definition.constraints.iter().map(|known| &known.rule);
    definition
        .columns
        .iter()
        .any(ColumnDefinition::is_generated)
        || rules.any(|rule| rule.enforced_condition().is_some())
}

/// Refuses files that costql has not written for a table whose rows it must fill in or check.
pub fn refuse_foreign_rows(table: &Table) -> Result<()> {
    let mut columns = table.definition.columns.iter();
    if checks_rows(table) || columns.any(|column| column.generation.is_some()) {
        return Err(Error::unsupported(
            "existing files in a table with a DEFAULT, a generated column or a CHECK. Add their \
             rows with INSERT",
        ));
    }
    Ok(())
}

/// Whether a column is part of a table's primary key.
pub fn is_in_primary_key(table: &Table, column: &str) -> bool {
    find_constraint(table, None).is_some_and(|index| {
        let mut names = table.definition.constraints[index]
            .rule
            .key_columns()
            .iter();
        names.any(|name| same_name(name, column))
    })
}

/// Adds a constraint to a definition, under a name of its own.
fn record_constraint(table: &mut Table, mut constraint: Constraint) -> Result<()> {
    let is_primary = matches!(constraint.rule, Rule::PrimaryKey(_));
    if is_primary && find_constraint(table, None).is_some() {
        bail!(
            "MULTIPLE_PRIMARY_KEYS",
            "A table can have only one primary key."
        );
    }
    require_distinct_names(constraint.rule.key_columns())?;
    for name in constraint.rule.key_columns() {
        let index = table.column(name)?;
        table.definition.columns[index].not_null |= is_primary;
    }

    let is_taken = |name: &str| find_constraint(table, Some(name)).is_some();
    match &constraint.name {
        Some(name) if is_taken(name) => bail!(
            "CONSTRAINT_ALREADY_EXISTS",
            "{} has a constraint `{name}` already.",
            table.qualified_name()
        ),
        Some(_) => {}
        None => {
            let kind = match constraint.rule {
                Rule::Check { .. } => "chk",
                Rule::PrimaryKey(_) => "pk",
                Rule::Unique(_) => "uniq",
                Rule::ForeignKey { .. } => "fk",
            };
            let stem = format!("{}_{kind}", table.name());
            let numbered = (2_usize..).map(|number| format!("{stem}_{number}"));
            let mut names = std::iter::once(stem.clone()).chain(numbered);
            constraint.name = names.find(|name| !is_taken(name));
        }
    }
    table.definition.constraints.push(constraint);
    Ok(())
}

/// The index of the constraint with this name, or without a name, of the primary key.
fn find_constraint(table: &Table, name: Option<&str>) -> Option<usize> {
    let mut constraints = table.definition.constraints.iter();
    constraints.position(|constraint| match name {
        Some(name) => same_name(constraint.name(), name),
        None => matches!(constraint.rule, Rule::PrimaryKey(_)),
    })
}

/// Drops the constraint with this name, or without a name, the primary key.
pub fn drop_constraint(table: &mut Table, name: Option<&str>, if_exists: bool) -> Result<()> {
    match find_constraint(table, name) {
        Some(index) => _ = table.definition.constraints.remove(index),
        None if if_exists => {}
        None => bail!(
            "CONSTRAINT_DOES_NOT_EXIST",
            "{} has no such constraint. DESCRIBE EXTENDED lists those that it has.",
            table.qualified_name()
        ),
    }
    Ok(())
}
