//! DESCRIBE of tables, partitions, columns, queries, databases and functions, in Spark's layouts.

use itertools::Itertools;

use super::details::DetailsSection;
use super::layout::clustering_columns;
use super::query::output_of;
use super::reply::{Row, row};
use super::{Command, Reply};
use crate::base::constraint::Generation;
use crate::base::error::{Error, ErrorClass, Result, bail};
use crate::base::schema::{ColumnDefinition, Name, PartitionSpec};
use crate::base::settings::secrets::shown_properties;
use crate::base::types::Type;
use crate::base::types::text::float_text;
use crate::base::types::time::Zone;
use crate::catalog::{Resolved, Table};
use crate::frontend::sql::{Describe, ast};
use crate::statistics::{ColumnStatistics, Histogram};
use crate::tables::{Partition, Provider};

const TABLE_HEADINGS: [&str; 3] = ["col_name", "data_type", "comment"];
const INFO_HEADINGS: [&str; 2] = ["info_name", "info_value"];

impl Command<'_> {
    pub(super) fn describe(&mut self, describe: Describe) -> Result<Reply> {
        let found = if describe.extended || describe.partition.is_some() {
            self.table(&describe.name)
        } else {
            self.table_or_outline(&describe.name)
        };
        let mut table = found.or_else(|not_found| self.table_at_path(&describe, not_found))?;

        let staleness = if describe.extended {
            // Only a column's figures hold values of rows, and are worth listing every partition.
            if describe.column.is_some() || !table.has_registered_partitions() {
                table = self.resolver().with_checked_statistics(table);
            }
            self.staleness(&table)
        } else {
            None
        };
        // These two layouts have no place for it.
        if let Some(change) = &staleness
            && (describe.column.is_some() || describe.json)
        {
            let name = table.sql_name();
            self.notices
                .push(format!("The statistics of {name} are stale: {change}."));
        }

        if let Err(refusal) = table.require_readable() {
            self.notices.push(refusal.message().to_owned());
        }

        check_options(&describe)?;
        if let Some(column) = &describe.column {
            if describe.extended {
                table = self.resolver().with_column_figures(table)?;
            }
            return self.describe_column(&table, column, describe.extended);
        }
        let partition = match &describe.partition {
            Some(spec) => Some(self.described_partition(&table, spec)?),
            None => None,
        };
        if describe.json {
            return self.describe_json(&table, partition.as_ref());
        }

        let mut rows = schema_rows(&table);
        if describe.extended && !table.is_temporary() {
            if let Some(partition) = &partition {
                rows.extend(self.partition_details(&table, partition).rows());
                rows.extend(self.storage_details(&table).rows());
            } else {
                rows.extend(self.table_details(&table, staleness).rows());
            }
        }
        rows.extend(default_rows(&table));
        if describe.extended && partition.is_none() {
            rows.extend(constraint_rows(&table));
        }
        Reply::strings(&TABLE_HEADINGS, rows)
    }

    /// The named table, or only its columns if the user may see those and not read it.
    pub(super) fn table_or_outline(&self, name: &Name) -> Result<Table> {
        match self.table(name) {
            Err(denial) if denial.is(ErrorClass::InsufficientPermissions) => {
                let name = self.resolver().table_name(name, &self.state.database)?;
                self.resolver()
                    .catalog(&name.catalog)?
                    .outline(&name, denial)
            }
            found => found,
        }
    }

    /// Takes a name that is no table's for a path, as a query does. Otherwise returns `not_found`.
    fn table_at_path(&self, describe: &Describe, not_found: Error) -> Result<Table> {
        // Delta's DESCRIBE HISTORY t parses as the column `t` of a table `HISTORY`.
        if let ([word], Some(_)) = (&describe.name.0[..], &describe.column) {
            let word = word.to_uppercase();
            if matches!(word.as_str(), "HISTORY" | "DETAIL") {
                return Err(Error::unsupported(format_args!(
                    "DESCRIBE {word}. DESCRIBE FORMATTED shows a Delta table's version"
                )));
            }
        }

        // A server that has failed is not waited for twice.
        let may_be_path = matches!(&describe.name.0[..],
            [format, _] if !matches!(Provider::find(format), Ok(None)));
        if !may_be_path {
            return Err(not_found);
        }

        let database = &self.state.database;
        match self
            .resolver()
            .resolve(&describe.name, None, database, self.environment.zone)?
        {
            Resolved::Files(source) => Ok(source.table().clone()),
            _ => Err(not_found),
        }
    }

    /// How a table's files have changed since it was analyzed, if they have.
    fn staleness(&self, table: &Table) -> Option<String> {
        if table.statistics.counted.is_none() && !table.statistics.is_damaged {
            return None;
        }
        // A table whose files are gone can still be described.
        self.resolver().source(table.clone()).ok()?.staleness()
    }

    /// The one partition that `spec` names, which must exist.
    pub(super) fn described_partition(
        &self,
        table: &Table,
        spec: &PartitionSpec,
    ) -> Result<Partition> {
        if table.is_view() {
            bail!(
                "FORBIDDEN_OPERATION",
                "{} is a view, and has no partitions.",
                table.qualified_name()
            );
        }
        let values = self.named_partition(table, spec)?;
        let selection = self.selection(table, spec)?;
        self.matching_partitions(table, &selection)?;

        let table = self
            .resolver()
            .source(table.clone())?
            .with_records(&selection)?;
        if let Some(recorded) = table.contents.recorded(&values) {
            return Ok(recorded.clone());
        }
        // The metastore has no record of a partition that is known only from its files.
        Ok(Partition {
            values,
            created_at: table.definition.created_at,
            ..Partition::default()
        })
    }

    fn describe_column(&self, table: &Table, name: &Name, extended: bool) -> Result<Reply> {
        let [name_as_typed] = &name.0[..] else {
            bail!(
                "UNSUPPORTED_FEATURE.DESC_NESTED_COLUMN",
                "Only a top-level column can be described, and {name} is not one."
            )
        };
        let column = &table.definition.columns[table.column(name_as_typed)?];

        let mut rows = vec![
            row(["col_name", name_as_typed]),
            row(["data_type", &column.type_name()]),
            info_row("comment", column.comment.as_ref()),
        ];
        if extended {
            let known = table.statistics.shown_column(&column.name);
            rows.extend(figure_rows(known, &column.data_type, self.environment.zone));
            rows.extend(histogram_rows(
                known.and_then(|known| known.histogram.as_ref()),
            ));
        }
        Reply::strings(&INFO_HEADINGS, rows)
    }

    pub(super) fn describe_query(&mut self, query: &ast::Query) -> Result<Reply> {
        let output = output_of(&self.bind(query)?);
        let rows = output
            .into_iter()
            .map(|(name, data_type)| column_row(&ColumnDefinition::new(name, data_type)));
        Reply::strings(&TABLE_HEADINGS, rows)
    }

    pub(super) fn describe_database(&mut self, name: &Name) -> Result<Reply> {
        let name = self.database_or_current(Some(name))?;
        let database = self.resolver().database(&name)?;
        let catalog = self.resolver().catalog(&name.catalog)?;
        let folder = database.location.or(catalog.database_location(&name.name));
        let location = folder.map_or(String::new(), |folder| folder.with_scheme());

        let mut rows = vec![
            row(["Catalog Name", &name.catalog]),
            row(["Namespace Name", &name.name]),
            row(["Comment", database.comment.as_deref().unwrap_or("")]),
            row(["Location", &location]),
            row(["Owner", &database.owner]),
        ];
        if !database.properties.is_empty() {
            let shown = shown_properties(&database.properties);
            let pairs = shown.iter().map(|(key, value)| format!("({key},{value})"));
            rows.push(row(["Properties", &format!("({})", pairs.format(", "))]));
        }
        Reply::strings(&INFO_HEADINGS, rows)
    }
}

/// Refuses the parts of a DESCRIBE that do not go together.
fn check_options(describe: &Describe) -> Result<()> {
    if describe.column.is_some() && describe.partition.is_some() {
        bail!(
            "UNSUPPORTED_FEATURE.DESC_TABLE_COLUMN_PARTITION",
            "A partition has no column statistics of its own."
        );
    }
    if describe.column.is_some() && describe.json {
        bail!(
            "UNSUPPORTED_FEATURE.DESC_TABLE_COLUMN_JSON",
            "A column cannot be described AS JSON. Use SHOW STATISTICS."
        );
    }
    if describe.json && !describe.extended {
        bail!(
            "DESCRIBE_JSON_NOT_EXTENDED",
            "AS JSON needs DESCRIBE EXTENDED or DESCRIBE FORMATTED."
        );
    }
    Ok(())
}

/// All of a table's columns, and then its partition or clustering columns again.
fn schema_rows(table: &Table) -> Vec<Row> {
    let column_row = |column: &ColumnDefinition| {
        let mut row = column_row(column);
        row[1] = Some(table.shown_type(column));
        row
    };
    let mut rows = table.shown_columns().map(column_row).collect_vec();
    if !table.partition_columns().is_empty() {
        rows.push(row(["# Partition Information", "", ""]));
        rows.push(row(["# col_name", "data_type", "comment"]));
        rows.extend(table.partition_columns().iter().map(column_row));
    }
    let clustering = clustering_columns(&table.definition.columns, &table.definition.properties);
    if !clustering.is_empty() {
        rows.push(row(["# Clustering Information", "", ""]));
        rows.push(row(["# col_name", "data_type", "comment"]));
        rows.extend(clustering.iter().map(column_row));
    }
    rows
}

fn default_rows(table: &Table) -> Vec<Row> {
    let mut defaults = Vec::new();
    for column in table.shown_columns() {
        if let Some(Generation::Default(value)) = &column.generation {
            defaults.push(row([&column.name, &column.type_name(), value]));
        }
    }
    section_if_any("# Column Default Values", defaults)
}

fn constraint_rows(table: &Table) -> Vec<Row> {
    let constraints = table.definition.constraints.iter();
    let constraints = constraints.map(|known| row([known.name(), &known.rule.to_string(), ""]));
    section_if_any("# Constraints", constraints.collect())
}

/// The `entries` under their title, or nothing if there are none.
fn section_if_any(title: &'static str, entries: Vec<Row>) -> Vec<Row> {
    let mut rows = Vec::new();
    if !entries.is_empty() {
        rows.extend(DetailsSection::new(title).rows());
        rows.extend(entries);
    }
    rows
}

fn column_row(column: &ColumnDefinition) -> Row {
    vec![
        Some(column.name.clone()),
        Some(column.type_name()),
        column.comment.clone(),
    ]
}

/// A row of a column's description. As in Spark, a missing value is the word NULL.
fn info_row(name: &str, value: Option<impl ToString>) -> Row {
    match value {
        Some(value) => row([name, &value.to_string()]),
        None => row([name, "NULL"]),
    }
}

fn figure_rows(known: Option<&ColumnStatistics>, data_type: &Type, zone: Zone) -> Vec<Row> {
    let min = known.and_then(|known| known.shown_min(data_type, Some(zone)));
    let max = known.and_then(|known| known.shown_max(data_type, Some(zone)));
    vec![
        info_row("min", min),
        info_row("max", max),
        info_row("num_nulls", known.map(|known| known.nulls)),
        info_row("distinct_count", known.map(|known| known.distinct)),
        info_row("avg_col_len", known.map(|known| known.average_length)),
        info_row("max_col_len", known.map(|known| known.max_length)),
    ]
}

fn histogram_rows(histogram: Option<&Histogram>) -> Vec<Row> {
    let Some(Histogram { height, bins }) = histogram else {
        return vec![row(["histogram", "NULL"])];
    };
    let heading = format!(
        "height: {}, num_of_bins: {}",
        float_text(*height),
        bins.len()
    );
    let mut rows = vec![row(["histogram", &heading])];
    for (number, bin) in bins.iter().enumerate() {
        let text = format!(
            "lower_bound: {}, upper_bound: {}, distinct_count: {}",
            float_text(bin.lower),
            float_text(bin.upper),
            bin.distinct
        );
        rows.push(row([&format!("bin_{number}"), &text]));
    }
    rows
}
