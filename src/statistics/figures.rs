//! Statistics that come from outside: from an export, from production, or set by hand.
//!
//! Any of these figures may be missing, and none is trusted until
//! [`ColumnFigures::into_statistics`] has checked it against its column.

use datafusion::arrow::array::ArrayRef;
use datafusion::scalar::ScalarValue;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{ColumnStatistics, Coverage, Histogram};
use crate::base::error::{Error, Result, bail, did_you_mean, error};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::base::types::text::value_text;
use crate::base::types::time::Zone;
use crate::formats::from_text;
use crate::functions::cast::OnFailure;

/// The figures of a table. The names of the fields are those of an export.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    pub num_rows: Option<u64>,
    pub size_in_bytes: Option<u64>,
    pub column_statistics: IndexMap<String, ColumnFigures>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnFigures {
    pub min: Option<String>,
    pub max: Option<String>,
    pub distinct_count: Option<u64>,
    pub num_nulls: Option<u64>,
    pub avg_len: Option<u64>,
    pub max_len: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub histogram: Option<Histogram>,
    /// The blob of the column's sample, which is a Parquet file, in Base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<String>,
    /// The blob of the column's common values, in the same form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_values: Option<String>,
}

impl Figures {
    /// The figures that can be set, by their names in SHOW STATISTICS.
    pub const NAMES: [&str; 2] = ["num_rows", "size_in_bytes"];

    /// Sets a figure from text. It may be named as in Spark, Hive or Databricks.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match normalize_name(name).as_str() {
            "numrows" | "rows" => self.num_rows = Some(parse_count(name, value)?),
            "sizeinbytes" | "totalsize" => self.size_in_bytes = Some(parse_count(name, value)?),
            _ => return Err(unknown_figure(name, &Self::NAMES)),
        }
        Ok(())
    }

    /// The figures of a column, whatever the case of its name. They are added if they are missing.
    pub fn column_mut(&mut self, name: &str) -> &mut ColumnFigures {
        let entry = self.column_statistics.entry(name.to_lowercase());
        entry.or_default()
    }
}

impl ColumnFigures {
    /// The figures that can be set, by their names in SHOW STATISTICS.
    pub const NAMES: [&str; 6] = [
        "min",
        "max",
        "distinct_count",
        "num_nulls",
        "avg_len",
        "max_len",
    ];

    /// Sets a figure from text. It may be named as in Spark, Hive or Databricks.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match normalize_name(name).as_str() {
            "min" => self.min = Some(value.to_owned()),
            "max" => self.max = Some(value.to_owned()),
            "distinctcount" => self.distinct_count = Some(parse_count(name, value)?),
            "numnulls" | "nullcount" => self.num_nulls = Some(parse_count(name, value)?),
            "avglen" | "avgcollen" => self.avg_len = Some(parse_count(name, value)?),
            "maxlen" | "maxcollen" => self.max_len = Some(parse_count(name, value)?),
            _ => return Err(unknown_figure(name, &Self::NAMES)),
        }
        Ok(())
    }

    /// The figures of an analyzed column in a table of `table_rows` rows. The table may have grown
    /// since the column was analyzed, so the NULLs keep their share rather than their number.
    pub fn from_statistics(known: &ColumnStatistics, table_rows: u64) -> Self {
        let nulls = known.nulls as f64 * table_rows as f64 / known.counted.rows.max(1) as f64;
        Self {
            min: known.min.clone(),
            max: known.max.clone(),
            distinct_count: Some(known.distinct),
            num_nulls: Some(nulls.round() as u64),
            avg_len: Some(known.average_length),
            max_len: Some(known.max_length),
            histogram: known.histogram.clone(),
            ..Self::default()
        }
    }

    /// Checks the figures against their column and the table's rows, and fills in those that are
    /// missing. A histogram that is not well formed is left out.
    pub fn into_statistics(
        self,
        column: &ColumnDefinition,
        counted: Coverage,
        now: i64,
    ) -> Result<ColumnStatistics> {
        let name = &column.name;
        let data_type = &column.data_type;
        let Some(distinct) = self.distinct_count else {
            bail!(
                "INVALID_STATISTICS",
                "The statistics of `{name}` need a distinct_count."
            )
        };
        if !data_type.has_statistics() {
            bail!(
                "INVALID_STATISTICS",
                "`{name}` is {}, and only atomic columns have statistics.",
                data_type.sql()
            );
        }
        let nulls = self.num_nulls.unwrap_or(0);
        if nulls > counted.rows {
            bail!(
                "INVALID_STATISTICS",
                "`{name}` cannot have more NULLs than the table's {} rows.",
                counted.rows
            );
        }

        let min = parse_bound(self.min.as_deref(), column)?;
        let max = parse_bound(self.max.as_deref(), column)?;
        if let (Some(min), Some(max)) = (&min, &max)
            && ScalarValue::try_from_array(min, 0)? > ScalarValue::try_from_array(max, 0)?
        {
            bail!(
                "INVALID_STATISTICS",
                "The min of `{name}` is above its max."
            );
        }

        let stored_text = |bound: ArrayRef| value_text(&bound, 0, data_type, Zone::UTC).ok()?;
        let average_length = self.avg_len.unwrap_or(data_type.default_size());
        Ok(ColumnStatistics {
            min: min.and_then(stored_text),
            max: max.and_then(stored_text),
            distinct,
            nulls,
            average_length,
            max_length: self.max_len.unwrap_or(average_length),
            total_length: 0,
            histogram: self.histogram.filter(Histogram::is_well_formed),
            has_common_values: self.common_values.is_some(),
            has_kll_sketch: false,
            is_sampled: self.sample.is_some(),
            counted,
            collected_at: now,
            method: String::new(),
            hidden: false,
            nested_type: None,
        })
    }
}

/// Parses the value of the figure `name`, which may be written as `20000`, `20,000` or `2e4`.
pub fn parse_count(name: &str, text: &str) -> Result<u64> {
    let digits = text.replace([',', '_'], "");
    if let Ok(number) = digits.parse::<i64>()
        && number >= 0
    {
        return Ok(number as u64);
    }
    if let Ok(number) = digits.parse::<f64>()
        && (0.0..i64::MAX as f64).contains(&number)
        && number.fract() == 0.0
    {
        return Ok(number as u64);
    }
    bail!(
        "INVALID_STATISTICS",
        "{name} must be a whole number that is not negative, but it is '{text}'."
    )
}

/// Parses a bound into an array of one value. A BINARY column has no bounds, as in Spark.
fn parse_bound(text: Option<&str>, column: &ColumnDefinition) -> Result<Option<ArrayRef>> {
    let Some(text) = text else {
        return Ok(None);
    };
    if column.data_type == Type::Binary {
        return Ok(None);
    }

    let texts = ScalarValue::Utf8View(Some(text.to_owned())).to_array()?;
    match from_text(&texts, &column.data_type, Zone::UTC, OnFailure::Fail) {
        Ok(value) => Ok(Some(value)),
        Err(_) => bail!(
            "INVALID_STATISTICS",
            "'{text}' cannot be a bound of `{}`, which is {}.",
            column.name,
            column.data_type.sql()
        ),
    }
}

/// Removes the difference between `num_rows` and `numRows`.
fn normalize_name(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

fn unknown_figure(name: &str, known: &[&str]) -> Error {
    error!(
        "INVALID_STATISTICS",
        "There is no figure `{name}`. There are {}.{}",
        known.join(", "),
        did_you_mean(name, known)
    )
}
