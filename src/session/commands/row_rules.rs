//! What a table does to the rows that are written to it: it fills in defaults, numbers and
//! generated columns, and checks its constraints.
//!
//! A default is a constant, and becomes a part of the query. The others need the row as it will be
//! stored, so they are applied to each batch on its way to the files.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::Command;
use super::assignment::Assignment;
use crate::base::constraint::Generation;
use crate::base::error::{Result, bail, error};
use crate::base::schema::ColumnDefinition;
use crate::base::types::{Type, quote_name};
use crate::catalog::Table;
use crate::expr::compile::{Compiled, batch_of, compile, evaluate_constant, schema_of};
use crate::expr::{Column, Expr};
use crate::frontend::binder::Binder;
use crate::functions::cast::OnFailure;
use crate::functions::coercion::can_assign;
use crate::tables::commit::changed_meanwhile;

/// The rules of one write. Columns are known by their index in the table.
pub struct RowRules {
    schema: SchemaRef,
    counters: Vec<Counter>,
    computed: Vec<(usize, Compiled)>,
    checks: Vec<Check>,
}

/// An identity column that the write fills.
struct Counter {
    index: usize,
    step: i64,
    /// The number that the table's counter stood at when the write began.
    first: Cell<i64>,
    next: Cell<i64>,
}

struct Check {
    condition: Compiled,
    /// The declaration that a row breaks if the condition is false.
    declaration: String,
}

impl Counter {
    fn take(&self, count: usize) -> Result<ArrayRef> {
        let mut numbers = Vec::with_capacity(count);
        for _ in 0..count {
            let number = self.next.get();
            let Some(next) = number.checked_add(self.step) else {
                bail!(
                    "ARITHMETIC_OVERFLOW",
                    "An identity column has run out of numbers."
                );
            };
            numbers.push(number);
            self.next.set(next);
        }
        Ok(Arc::new(Int64Array::from(numbers)))
    }
}

impl RowRules {
    /// Turns a batch of the assignments' results into the values of the table's columns.
    pub fn apply(&self, batch: &RecordBatch, assignments: &[Assignment]) -> Result<Vec<ArrayRef>> {
        let rows = batch.num_rows();
        let mut arrays = batch.columns().to_vec();
        for (assignment, array) in assignments.iter().zip(&mut arrays) {
            if !assignment.is_generated {
                *array = assignment.finish(array)?;
            }
        }
        for counter in &self.counters {
            arrays[counter.index] = counter.take(rows)?;
        }

        let evaluate = |compiled: &Compiled, arrays: &[ArrayRef]| -> Result<ArrayRef> {
            let batch = batch_of(self.schema.clone(), arrays.to_vec(), rows)?;
            Ok(compiled.evaluate(&batch)?.into_array(rows)?)
        };
        for (index, value) in &self.computed {
            arrays[*index] = assignments[*index].finish(&evaluate(value, &arrays)?)?;
        }
        for check in &self.checks {
            if evaluate(&check.condition, &arrays)?
                .as_boolean()
                .false_count()
                > 0
            {
                bail!(
                    "CHECK_CONSTRAINT_VIOLATION",
                    "A row breaks {}.",
                    check.declaration
                );
            }
        }
        Ok(arrays)
    }
}

/// Columns for expressions to read a row of the table by.
pub fn row_columns(definitions: &[ColumnDefinition]) -> Vec<Column> {
    let columns = definitions.iter().map(|definition| {
        let mut column = Column::new(definition.name.as_str(), definition.data_type.clone());
        column.length = definition.length.clone().map(Into::into);
        column
    });
    columns.collect()
}

impl Command<'_> {
    /// The rules for a write that gives the table's columns these `assignments`.
    pub(super) fn row_rules(&self, table: &Table, assignments: &[Assignment]) -> Result<RowRules> {
        let definitions = &table.definition.columns;
        let row = row_columns(definitions);
        let mut rules = RowRules {
            schema: schema_of(&row),
            counters: Vec::new(),
            computed: Vec::new(),
            checks: Vec::new(),
        };
        for (index, assignment) in assignments.iter().enumerate() {
            let column = assignment.column;
            match &column.generation {
                Some(Generation::Identity(identity)) if assignment.is_generated => {
                    rules.counters.push(Counter {
                        index,
                        step: identity.step,
                        first: Cell::new(identity.next),
                        next: Cell::new(identity.next),
                    });
                }
                Some(Generation::Identity(identity)) if !identity.accepts_values => bail!(
                    "IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED",
                    "`{}` is GENERATED ALWAYS AS IDENTITY, and takes no value. List the other \
                     columns after the table's name.",
                    column.name
                ),
                Some(Generation::Computed(text)) if assignment.is_generated => {
                    let value = self.computed_value(column, text, definitions, &row)?;
                    rules.computed.push((index, compile(&value, &row)?));
                }
                Some(generation @ Generation::Computed(text)) => {
                    let name = quote_name(&column.name);
                    let agrees = format!("{name} <=> CAST({text} AS {})", column.data_type.sql());
                    rules.checks.push(Check {
                        condition: compile(&self.row_condition(&agrees, &row)?, &row)?,
                        declaration: format!("{name} {generation}"),
                    });
                }
                _ => {}
            }
        }
        for constraint in &table.definition.constraints {
            if let Some(condition) = constraint.rule.enforced_condition() {
                rules.checks.push(Check {
                    condition: compile(&self.row_condition(condition, &row)?, &row)?,
                    declaration: constraint.to_string(),
                });
            }
        }
        Ok(rules)
    }

    /// Takes the counters up where they stand now, which an earlier branch of the statement may
    /// have moved.
    pub(super) fn resume_counters(&self, table: &Table, rules: &RowRules) -> Result<()> {
        for counter in &rules.counters {
            let name = &table.definition.columns[counter.index].name;
            if let Some(current) = self.resolver().permanent(&table.full_name)?
                && let Some(Generation::Identity(identity)) =
                    current.definition.columns[current.column(name)?].generation
            {
                counter.first.set(identity.next);
                counter.next.set(identity.next);
            }
        }
        Ok(())
    }

    /// Records the numbers that a write has taken. That comes before its commit, so a write that
    /// fails may leave a gap, and no number is ever used twice.
    pub(super) fn keep_counters(&self, table: &Table, rules: &RowRules) -> Result<()> {
        for counter in &rules.counters {
            let name = &table.definition.columns[counter.index].name;
            self.resolver().update(table, |current, _| {
                let index = current.column(name)?;
                match &mut current.definition.columns[index].generation {
                    Some(Generation::Identity(identity))
                        if identity.next == counter.first.get() =>
                    {
                        identity.next = counter.next.get();
                        Ok(())
                    }
                    _ => Err(changed_meanwhile(&table.qualified_name())),
                }
            })?;
        }
        Ok(())
    }

    fn row_expression(&self, text: &str, row: &[Column]) -> Result<Expr> {
        let mut binder = Binder::new(self.resolver(), self.environment.clone());
        binder.bind_row_expression(text, row).map_err(|error| {
            error
                .without_position()
                .with_note(format_args!("This is in {text}."))
        })
    }

    pub(super) fn row_condition(&self, text: &str, row: &[Column]) -> Result<Expr> {
        let condition = self.row_expression(text, row)?;
        if condition.data_type() != Type::Boolean {
            bail!(
                "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                "CHECK needs a BOOLEAN, and {text} is {}.",
                condition.data_type().sql()
            );
        }
        Ok(condition)
    }

    /// The value of a `column` whose DEFAULT is `text`. As in Spark, a string may stand for a value
    /// of any type.
    pub(super) fn default_value(&self, column: &ColumnDefinition, text: &str) -> Result<Expr> {
        let value = self.row_expression(text, &[])?;
        let source = value.data_type();
        let target = &column.data_type;
        let mismatch = || {
            error!(
                "INVALID_DEFAULT_VALUE.DATA_TYPE",
                "`{}` is {}, and cannot have the DEFAULT {text}.",
                column.name,
                target.sql()
            )
        };
        if source != Type::String && !can_assign(&source, target) {
            return Err(mismatch());
        }
        let cast = self
            .environment
            .cast_or(value, target, OnFailure::FailInsert);
        let constant = cast.and_then(|cast| evaluate_constant(&cast));
        Ok(Expr::Literal(
            constant.map_err(|_| mismatch())?,
            target.clone(),
        ))
    }

    /// The value of a `column` that is generated as `text`. Of the table's `row`, it can read the
    /// columns that are not generated in that way.
    pub(super) fn computed_value(
        &self,
        column: &ColumnDefinition,
        text: &str,
        definitions: &[ColumnDefinition],
        row: &[Column],
    ) -> Result<Expr> {
        let readable = definitions
            .iter()
            .zip(row)
            .filter(|(other, _)| !matches!(other.generation, Some(Generation::Computed(_))))
            .map(|(_, column)| column.clone())
            .collect_vec();
        let value = self.row_expression(text, &readable)?;
        if !can_assign(&value.data_type(), &column.data_type) {
            bail!(
                "UNSUPPORTED_EXPRESSION_GENERATED_COLUMN",
                "`{}` is {}, and {text} is {}.",
                column.name,
                column.data_type.sql(),
                value.data_type().sql()
            );
        }
        self.environment
            .cast_or(value, &column.data_type, OnFailure::FailInsert)
    }
}
