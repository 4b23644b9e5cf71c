//! The FROM clause and each of its tables: named tables, subqueries, table functions and aliases.
//!
//! sqlparser calls one such table a *table factor*. What joins them is in [`joins`](super::joins).

use super::relation::Relation;
use super::{Binder, name_parts, point_at};
use crate::base::error::{Error, ErrorClass, Result, bail, error};
use crate::base::schema::Name;
use crate::catalog::{Resolved, TableName};
use crate::expr::Column;
use crate::frontend::nodes::piped_query;
use crate::frontend::sql::ast::{self, Ident, TableFactor};
use crate::plan::{Node, Plan};

/// How many tables one FROM clause may join.
const MAX_JOINED_TABLES: usize = 1_000;

impl Binder<'_> {
    /// Binds the FROM clause of `select`, with its lateral views. Without one, there is one row.
    pub(super) fn bind_from(&mut self, select: &ast::Select) -> Result<Relation> {
        let table_count: usize = select.from.iter().map(|item| 1 + item.joins.len()).sum();
        if table_count > MAX_JOINED_TABLES {
            bail!(
                ErrorClass::QueryTooComplex,
                "A FROM clause may join at most {MAX_JOINED_TABLES} tables."
            );
        }

        let outer_item_count = self.from_items.len();
        let mut joined = None;
        for item in &select.from {
            joined = Some(self.bind_joined_tables(item, joined)?);
        }
        let mut relation = joined.unwrap_or_default();
        self.record_from_clause(select, outer_item_count, &relation.fields);

        for view in &select.lateral_views {
            relation = self.bind_lateral_view(relation, view)?;
        }
        Ok(relation)
    }

    /// Binds one table of FROM, with its alias, its sample and the hint that names it.
    pub(super) fn bind_table_factor(&mut self, factor: &TableFactor) -> Result<Relation> {
        self.count_relation()?;
        let relation = self.bind_table_source(factor)?;
        let alias = table_alias(factor);
        let mut relation = apply_alias(relation, alias)?;
        if let Some(sample) = table_sample(factor) {
            relation.plan = self.plan_sample(relation.plan, sample)?;
        }

        let name = match (alias, factor, relation.fields.first()) {
            (Some(alias), ..) => std::slice::from_ref(&alias.name.value),
            (None, TableFactor::Table { .. }, Some(field)) => field.qualifier.as_slice(),
            _ => &[],
        };
        relation.hint = self.take_hint_for(name).or(relation.hint);
        self.record_from_item(factor, &relation);
        Ok(relation)
    }

    /// Binds what a table of FROM reads, without its alias and its sample.
    fn bind_table_source(&mut self, factor: &TableFactor) -> Result<Relation> {
        match factor {
            TableFactor::Table {
                name,
                args: Some(arguments),
                ..
            } => self.bind_table_function(name, &arguments.args, Relation::default(), false),
            TableFactor::Function { name, args, .. } => {
                self.bind_table_function(name, args, Relation::default(), false)
            }
            TableFactor::Table {
                name,
                version,
                with_hints,
                ..
            } if with_hints.is_empty() => {
                let parts = name_parts(name);
                self.bind_named_table(&parts, version.as_ref())
                    .map_err(point_at(&parts[0]))
            }
            TableFactor::Derived {
                subquery,
                alias: None,
                ..
            } => self.bind_query(subquery).map(Relation::without_qualifiers),
            TableFactor::Derived { subquery, .. } => {
                // An alias hides the subquery's tables from the hints around it.
                let outer_hints = std::mem::take(&mut self.hints);
                let relation = self.bind_query(subquery);
                self.hints.extend(outer_hints);
                relation
            }
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => self.nested(|binder| binder.bind_joined_tables(table_with_joins, None)),
            TableFactor::Pivot { .. } => self.bind_pivot(factor),
            TableFactor::Unpivot { .. } => self.bind_unpivot(factor),
            piped if let Some(query) = piped_query(piped) => self.bind_query(query),
            other => Err(Error::unsupported(format_args!("\"{other}\" in FROM"))),
        }
    }

    /// Binds a name that stands for a CTE, or else for something in the catalog.
    fn bind_named_table(
        &mut self,
        parts: &[Ident],
        version: Option<&ast::TableVersion>,
    ) -> Result<Relation> {
        let version = version.map(version_number).transpose()?;
        if let [name] = parts
            && let Some(relation) = self.bind_cte(&name.value)?
        {
            if version.is_some() {
                bail!(
                    "UNSUPPORTED_FEATURE.TIME_TRAVEL",
                    "`{}` is not a Delta table, and so has no versions.",
                    name.value
                );
            }
            return Ok(relation);
        }

        let name = self.name_in_view(Name(parts.iter().map(|part| part.value.clone()).collect()));
        let database = self.current_database();
        let resolved = self
            .resolver
            .resolve(&name, version, &database, self.environment.zone)?;
        let mut relation = self.bind_resolved(resolved.clone())?;
        let TableName {
            catalog,
            namespace,
            name,
        } = resolved.table().full_name.clone();
        self.resolved.push(resolved);

        let qualifier = vec![catalog, namespace, name];
        for field in &mut relation.fields {
            field.qualifier = qualifier.clone();
        }
        Ok(relation)
    }

    fn bind_resolved(&mut self, resolved: Resolved) -> Result<Relation> {
        match resolved {
            Resolved::Files(source) => {
                self.notices.extend(source.notice());
                self.padded_scan(source)
            }
            Resolved::View(table, view) => self.bind_view(&table, &view),
            Resolved::Rows(table, arrays) => {
                let columns = table
                    .definition
                    .columns
                    .iter()
                    .map(|column| Column::new(column.name.as_str(), column.data_type.clone()))
                    .collect();
                let node = Node::Values {
                    rows: arrays[0].len(),
                    arrays,
                };
                Ok(Relation::from_plan(Plan::new(node, Vec::new(), columns)))
            }
        }
    }
}

/// Renames a relation and perhaps its fields, as `AS name (a, b)` does.
pub fn apply_alias(mut relation: Relation, alias: Option<&ast::TableAlias>) -> Result<Relation> {
    let Some(alias) = alias else {
        return Ok(relation);
    };
    let name = &alias.name.value;
    if let Node::Scan(scan) = &mut relation.plan.node {
        scan.alias = Some(name.clone());
    }

    // Only its old qualifier could reach a hidden field.
    relation.fields.retain(|field| !field.hidden);
    if !alias.columns.is_empty() && alias.columns.len() != relation.fields.len() {
        bail!(
            "ASSIGNMENT_ARITY_MISMATCH",
            "`{name}` names {} columns, but has {}.",
            alias.columns.len(),
            relation.fields.len()
        );
    }
    for (field, column) in relation.fields.iter_mut().zip(&alias.columns) {
        field.name = column.name.value.clone();
        field.is_repeat = false;
    }
    for field in &mut relation.fields {
        field.qualifier = vec![name.clone()];
    }
    Ok(relation)
}

fn table_alias(factor: &TableFactor) -> Option<&ast::TableAlias> {
    match factor {
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::Function { alias, .. }
        | TableFactor::TableFunction { alias, .. }
        | TableFactor::NestedJoin { alias, .. }
        | TableFactor::Pivot { alias, .. }
        | TableFactor::Unpivot { alias, .. } => alias.as_ref(),
        _ => None,
    }
}

fn table_sample(factor: &TableFactor) -> Option<&ast::TableSample> {
    let (TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. }) = factor else {
        return None;
    };
    match sample.as_ref()? {
        ast::TableSampleKind::BeforeTableAlias(sample)
        | ast::TableSampleKind::AfterTableAlias(sample) => Some(sample),
    }
}

fn version_number(version: &ast::TableVersion) -> Result<u64> {
    let ast::TableVersion::VersionAsOf(number) = version else {
        return Err(Error::unsupported(
            "time travel other than by VERSION AS OF",
        ));
    };
    number.to_string().parse().map_err(|_| {
        error!(
            "INVALID_TIME_TRAVEL_VERSION",
            "A table's version is a whole number, and {number} is not one."
        )
    })
}
