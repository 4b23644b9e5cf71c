//! How the columns of a query become those of the table that it is written to.
//!
//! Each column of the table gets an [`Assignment`]. Its expression is computed as a part of the
//! query, and its checks are then applied to each batch.
//!
//! INSERT BY NAME matches the fields of structs by name, but a cast matches them by position. So
//! the value is first cast to the column's type with its fields in the query's order
//! ([`with_field_order_of`]), and the fields of the result are then put in the table's order
//! ([`reorder_fields`]).

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::row_rules::RowRules;
use super::{Command, require_distinct_names};
use crate::base::constraint::Generation;
use crate::base::error::{Result, bail, did_you_mean};
use crate::base::schema::ColumnDefinition;
use crate::base::settings::STORE_ASSIGNMENT;
use crate::base::types::{Type, same_name};
use crate::catalog::Table;
use crate::expr::Expr;
use crate::formats::parse_partition_values;
use crate::frontend::sql::InsertColumns;
use crate::functions::cast::{OnFailure, is_lossless};
use crate::functions::coercion::{all_field_pairs, can_assign};
use crate::functions::lengths;
use crate::plan::Query;
use crate::tables::partitions::Selection;

/// What fills all the columns of a table.
pub struct Assignments<'a> {
    pub columns: Vec<Assignment<'a>>,
    pub rules: RowRules,
}

impl Assignments<'_> {
    /// Turns a batch of the assignments' results into the values of the table's columns.
    pub fn column_values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.rules.apply(batch, &self.columns)
    }
}

/// What fills one column of a table.
pub struct Assignment<'a> {
    pub column: &'a ColumnDefinition,
    /// The value has the column's type, except that the fields of its structs may be in another
    /// order.
    pub value: Expr,
    /// Whether a string that is too long is an error. In CREATE TABLE AS, Spark lets it pass.
    pub checks_length: bool,
    /// Whether the table's [`RowRules`] make the value, for which the query only keeps a place.
    pub is_generated: bool,
}

impl Assignment<'_> {
    /// Turns the results of `value` into the column's values: it orders their fields, and applies
    /// NOT NULL, CHAR and VARCHAR.
    pub fn finish(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let column = self.column;
        if column.not_null && array.logical_null_count() > 0 {
            bail!(
                "NOT_NULL_ASSERT_VIOLATION",
                "`{}` is NOT NULL, and a row has NULL for it.",
                column.name
            );
        }
        let array = reorder_fields(array, &self.value.data_type(), &column.data_type)?;
        match &column.length {
            Some(length) if self.checks_length => lengths::fitted(&array, length, column),
            Some(length) if length.pads() => lengths::padded(&array, length),
            _ => Ok(array),
        }
    }
}

impl Command<'_> {
    /// Gives each of the table's columns its value: from the PARTITION clause (`selection`), from
    /// the query, or else its default.
    pub(super) fn assignments<'a>(
        &self,
        table: &'a Table,
        query: &Query,
        naming: &InsertColumns,
        selection: &Selection,
    ) -> Result<Assignments<'a>> {
        // The value that the PARTITION clause gives a column, if it gives one.
        let static_value = |index: usize| {
            let partition_index = index.checked_sub(table.data_columns().len())?;
            selection.values.get(partition_index)?.as_ref()
        };
        let mut open_columns = table.order();
        open_columns.retain(|index| static_value(*index).is_none());
        let targets = target_columns(table, query, naming, &open_columns)?;

        let mut assignments = Vec::new();
        for (index, column) in table.definition.columns.iter().enumerate() {
            let mut is_generated = false;
            let value = if let Some(text) = static_value(index) {
                self.partition_literal(table, column, text.as_deref())?
            } else if let Some(source) = targets.iter().position(|target| *target == index) {
                self.cast_to_column(query.plan.columns[source].expr(), column, naming)?
            } else if let Some(Generation::Default(text)) = &column.generation {
                self.default_value(column, text)?
            } else {
                is_generated = column.generation.is_some();
                Expr::null(column.data_type.clone())
            };
            assignments.push(Assignment {
                column,
                value,
                checks_length: true,
                is_generated,
            });
        }
        Ok(Assignments {
            rules: self.row_rules(table, &assignments)?,
            columns: assignments,
        })
    }

    /// The value of a partition column, from the text that names its folder.
    fn partition_literal(
        &self,
        table: &Table,
        column: &ColumnDefinition,
        text: Option<&str>,
    ) -> Result<Expr> {
        let array = parse_partition_values([text], &column.data_type, self.folder_zone(table)?)?;
        let value = ScalarValue::try_from_array(&array, 0)?;
        Ok(Expr::Literal(value, column.data_type.clone()))
    }

    /// Casts a value for a column, if that is safe. Only BY NAME matches the fields of a struct by
    /// name. With a list of columns, they go by position.
    fn cast_to_column(
        &self,
        value: Expr,
        column: &ColumnDefinition,
        naming: &InsertColumns,
    ) -> Result<Expr> {
        let source = value.data_type();
        let target = match naming {
            InsertColumns::ByName => {
                with_field_order_of(&source, &column.data_type, &format!("`{}`", column.name))?
            }
            _ => column.data_type.clone(),
        };
        let settings = &self.state.settings;
        let (is_allowed, on_failure) = if settings.is(STORE_ASSIGNMENT, "legacy") {
            (true, OnFailure::Legacy)
        } else if settings.is(STORE_ASSIGNMENT, "strict") {
            (can_widen(&source, &target), OnFailure::FailInsert)
        } else {
            (can_assign(&source, &target), OnFailure::FailInsert)
        };
        if !is_allowed {
            bail!(
                "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST",
                "`{}` is {}, and the query gives {}. Cast it.",
                column.name,
                column.data_type.sql(),
                source.sql()
            );
        }
        self.environment.cast_or(value, &target, on_failure)
    }
}

/// Whether the strict policy lets a value be stored. It allows only what Spark calls an up-cast.
fn can_widen(source: &Type, target: &Type) -> bool {
    use Type::*;
    match (source, target) {
        _ if source == target => true,
        (Array(source), Array(target)) => can_widen(source, target),
        (Map(key1, value1), Map(key2, value2)) => {
            can_widen(key1, key2) && can_widen(value1, value2)
        }
        (Struct(source), Struct(target)) => all_field_pairs(source, target, can_widen),
        (Timestamp, BigInt) | (BigInt, Timestamp) => true,
        (Null, _) | (Timestamp | TimestampNtz, Date | Time(_)) => false,
        (Decimal(precision, 0), _) if target.is_integral() => target
            .as_decimal()
            .is_some_and(|(digits, _)| *precision < digits),
        (_, Float | Double) if source.is_integral() => true,
        _ if source.is_numeric() && target.is_numeric() => is_lossless(source, target),
        _ => can_assign(source, target),
    }
}

/// For each column of the query, the index of the table's column that it fills. That is one of the
/// `open_columns`, to which the PARTITION clause gives no value.
fn target_columns(
    table: &Table,
    query: &Query,
    naming: &InsertColumns,
    open_columns: &[usize],
) -> Result<Vec<usize>> {
    let targets = match naming {
        InsertColumns::ByPosition => open_columns.to_vec(),
        InsertColumns::ByName => find_columns(table, &query.names, open_columns)?,
        InsertColumns::Listed(names) => find_columns(table, names, open_columns)?,
    };
    if targets.len() == query.names.len() {
        return Ok(targets);
    }

    let class = if targets.len() < query.names.len() {
        "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS"
    } else {
        "INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS"
    };
    let columns = &table.definition.columns;
    let target_names = targets.iter().map(|index| &columns[*index].name).join(", ");
    bail!(
        class,
        "{} takes the columns {target_names}, and the query gives {}.",
        table.qualified_name(),
        query.names.len()
    )
}

/// The indices of the columns with these names, among the `open_columns`.
fn find_columns(table: &Table, names: &[String], open_columns: &[usize]) -> Result<Vec<usize>> {
    require_distinct_names(names)?;
    let columns = &table.definition.columns;
    let mut indices = Vec::new();
    for name in names {
        let found = open_columns
            .iter()
            .find(|index| same_name(&columns[**index].name, name));
        let Some(index) = found else {
            bail!(
                "UNRESOLVED_COLUMN.WITH_SUGGESTION",
                "{} has no column `{name}` to insert into.{}",
                table.qualified_name(),
                did_you_mean(name, columns.iter().map(|column| &column.name))
            );
        };
        indices.push(*index);
    }
    Ok(indices)
}

/// The type `target`, with the fields of each struct in the order in which `source` names them.
/// `path` names the value in errors.
fn with_field_order_of(source: &Type, target: &Type, path: &str) -> Result<Type> {
    Ok(match (source, target) {
        (Type::Array(source), Type::Array(target)) => {
            Type::array_of(with_field_order_of(source, target, path)?)
        }
        (Type::Map(source_key, source_value), Type::Map(target_key, target_value)) => {
            let key = with_field_order_of(source_key, target_key, path)?;
            let value = with_field_order_of(source_value, target_value, path)?;
            Type::Map(key.into(), value.into())
        }
        (Type::Struct(sources), Type::Struct(targets)) if source != target => {
            Type::Struct(match_fields(sources, targets, path)?.into())
        }
        _ => target.clone(),
    })
}

/// The fields `targets` in the order of `sources`. The two must have the same names, once each.
fn match_fields(
    sources: &[(String, Type)],
    targets: &[(String, Type)],
    path: &str,
) -> Result<Vec<(String, Type)>> {
    for (name, _) in targets {
        let matching = sources.iter().filter(|(given, _)| same_name(given, name));
        match matching.count() {
            0 => bail!(
                "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_FIND_DATA",
                "The query gives no field {path}.`{name}`."
            ),
            1 => {}
            _ => bail!(
                "INCOMPATIBLE_DATA_FOR_TABLE.AMBIGUOUS_COLUMN_NAME",
                "The query gives {path}.`{name}` twice."
            ),
        }
    }

    let mut fields = Vec::new();
    for (given, source) in sources {
        let matching = targets.iter().filter(|(name, _)| same_name(name, given));
        let Ok((name, target)) = matching.exactly_one() else {
            bail!(
                "INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_STRUCT_FIELDS",
                "{path} has no one field `{given}`."
            );
        };
        let data_type = with_field_order_of(source, target, &format!("{path}.`{name}`"))?;
        fields.push((name.clone(), data_type));
    }
    Ok(fields)
}

/// Puts the fields of the structs in an array of type `source` in the order of `target`.
fn reorder_fields(array: &ArrayRef, source: &Type, target: &Type) -> Result<ArrayRef> {
    if source == target {
        return Ok(array.clone());
    }
    let members = lengths::members(array);
    let members = match (source, target) {
        (Type::Array(source), Type::Array(target)) => {
            vec![reorder_fields(&members[0], source, target)?]
        }
        (Type::Map(source_key, source_value), Type::Map(target_key, target_value)) => vec![
            reorder_fields(&members[0], source_key, target_key)?,
            reorder_fields(&members[1], source_value, target_value)?,
        ],
        (Type::Struct(sources), Type::Struct(targets)) => {
            let mut fields = Vec::new();
            for (name, target) in targets.iter() {
                if let Some(index) = sources.iter().position(|(given, _)| given == name) {
                    let (_, source) = &sources[index];
                    fields.push(reorder_fields(&members[index], source, target)?);
                }
            }
            fields
        }
        _ => members,
    };
    lengths::with_members(array, members, target.to_arrow())
}
