//! The record that is stored of a table's statistics. The names of its fields are part of the
//! warehouse's format.

use std::fmt;

use chrono::FixedOffset;
use datafusion::scalar::ScalarValue;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Histogram;
use super::overlay::Overlay;
use crate::base::types::Type;
use crate::base::types::time::{Zone, micros_since_epoch, parse_timestamp};
use crate::formats::parse_stored_values;

/// All that is known of a table, except for its [sketches](super::sketches).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    /// The totals that Spark would have. A write drops them.
    pub shown: Option<Totals>,
    /// The latest count of the rows, which costql's planner keeps using after a write.
    pub counted: Option<Coverage>,
    /// The files that the sample was drawn from.
    pub sampled: Option<Coverage>,
    pub columns: IndexMap<String, ColumnStatistics>,
    /// A number that changes whenever the sketches do, so that they can be cached.
    pub stamp: i64,
    /// Whether any figures were imported, set by hand or scaled.
    pub is_invented: bool,
    /// The version of a Delta table whose rows were last counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// Whether the stored record could not be read.
    #[serde(skip)]
    pub is_damaged: bool,
    /// Whether this transaction has changed the table's files, so that a shared catalog must drop
    /// its figures.
    #[serde(skip)]
    pub is_outdated: bool,
    #[serde(default, skip_serializing_if = "Overlay::is_empty")]
    pub overlay: Overlay,
}

/// The size of a table, as DESCRIBE and SHOW STATISTICS give it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Totals {
    pub bytes: u64,
    pub rows: Option<u64>,
    pub source: CollectionSource,
    /// Milliseconds since 1970.
    pub collected_at: i64,
}

impl Totals {
    /// Spark and Hive do not record when they collected their figures.
    pub const UNKNOWN_TIME: i64 = 0;

    /// When they were collected, if that is known.
    pub fn time(&self) -> Option<i64> {
        (self.collected_at != Self::UNKNOWN_TIME).then_some(self.collected_at)
    }
}

/// How a table's statistics came about. They are stored and shown under Databricks' names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CollectionSource {
    /// ANALYZE collected them.
    #[serde(rename = "Manual Analyze")]
    Manual,
    /// A write collected them.
    #[serde(rename = "Auto Stats")]
    Auto,
    /// They were collected unasked, before a query was planned.
    #[serde(rename = "Predictive Analyze")]
    Predictive,
    /// They were imported, set by hand or scaled, or found in a shared catalog.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for CollectionSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            CollectionSource::Manual => "Manual Analyze",
            CollectionSource::Auto => "Auto Stats",
            CollectionSource::Predictive => "Predictive Analyze",
            CollectionSource::Unknown => "Unknown",
        })
    }
}

/// The files that some figures describe: their rows, their size and which files they were.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub rows: u64,
    pub bytes: u64,
    pub fingerprint: u64,
}

impl Coverage {
    const UNKNOWN_FILES: u64 = u64::MAX;

    /// The coverage of figures in a shared catalog, which does not say which files they describe.
    /// A column's `rows` are 0 if it does not say that either.
    pub fn foreign(rows: u64, bytes: u64) -> Coverage {
        Coverage {
            rows,
            bytes,
            fingerprint: Self::UNKNOWN_FILES,
        }
    }

    pub fn is_foreign(&self) -> bool {
        self.fingerprint == Self::UNKNOWN_FILES
    }

    /// Whether it is that of the files with this fingerprint and size, as far as can be told.
    pub fn describes(&self, fingerprint: u64, bytes: u64) -> bool {
        if self.is_foreign() {
            self.bytes == bytes
        } else {
            self.fingerprint == fingerprint
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnStatistics {
    /// The bounds are kept as a cast to STRING writes them, in UTC.
    pub min: Option<String>,
    pub max: Option<String>,
    pub distinct: u64,
    pub nulls: u64,
    /// Lengths are in bytes.
    pub average_length: u64,
    pub max_length: u64,
    /// The sum of the lengths, from which the average is computed again after an append.
    #[serde(default, skip_serializing_if = "is_default")]
    pub total_length: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub histogram: Option<Histogram>,
    /// Whether any of the stored common values occurs more than once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_common_values: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_kll_sketch: bool,
    /// Whether the table's sample has this column.
    pub is_sampled: bool,
    /// The files that these figures were collected from.
    pub counted: Coverage,
    /// Milliseconds since 1970.
    pub collected_at: i64,
    /// A signature of the settings that these figures were collected under.
    pub method: String,
    /// Whether Spark would have dropped these figures.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hidden: bool,
    /// The column's type, if it is [nested](super::nested). It then has only its NULLs, its lengths
    /// and its sample, and those are never shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nested_type: Option<Type>,
}

/// A wide table's record is a good part of its statistics, so it leaves out what goes without saying.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Statistics {
    /// A column's statistics, unless Spark would have dropped them.
    pub fn shown_column(&self, name: &str) -> Option<&ColumnStatistics> {
        self.atomic_column(name).filter(|column| !column.hidden)
    }

    /// A column's statistics, hidden or not, unless they are only those of a nested column.
    pub fn atomic_column(&self, name: &str) -> Option<&ColumnStatistics> {
        let known = self.columns.get(name);
        known.filter(|column| column.nested_type.is_none())
    }

    /// Hides what Spark drops when a table is written to. Returns whether a number of rows was
    /// shown until then.
    pub fn hide(&mut self) -> bool {
        self.is_outdated = true;
        self.overlay.partitions.clear();
        self.hide_columns();
        let totals = self.shown.take();
        totals.is_some_and(|totals| totals.rows.is_some())
    }

    /// The size that a write has measured, which a shared catalog gets in place of its old figures.
    pub fn size_after_write(&self) -> Option<u64> {
        let totals = self.shown.as_ref()?;
        (totals.source == CollectionSource::Auto).then_some(totals.bytes)
    }

    pub fn hide_columns(&mut self) {
        for column in self.columns.values_mut() {
            column.hidden = true;
        }
    }
}

impl ColumnStatistics {
    /// Those of a nested column that is not in the sample.
    pub fn of_nested(data_type: &Type, average_length: u64, counted: Coverage, now: i64) -> Self {
        ColumnStatistics {
            min: None,
            max: None,
            distinct: 0,
            nulls: 0,
            average_length,
            max_length: average_length,
            total_length: 0,
            histogram: None,
            has_common_values: false,
            has_kll_sketch: false,
            is_sampled: false,
            counted,
            collected_at: now,
            method: String::new(),
            hidden: false,
            nested_type: Some(data_type.clone()),
        }
    }

    /// The minimum as Spark prints it. With a zone, a timestamp shows its offset.
    pub fn shown_min(&self, data_type: &Type, zone: Option<Zone>) -> Option<String> {
        bound_text(self.min.as_deref()?, data_type, zone)
    }

    /// The maximum as Spark prints it. With a zone, a timestamp shows its offset.
    pub fn shown_max(&self, data_type: &Type, zone: Option<Zone>) -> Option<String> {
        bound_text(self.max.as_deref()?, data_type, zone)
    }

    /// The minimum and the maximum as values, if both are known.
    pub fn bounds(&self, data_type: &Type) -> Option<(ScalarValue, ScalarValue)> {
        let texts = [self.min.as_deref()?, self.max.as_deref()?];
        let values = parse_stored_values(texts.map(Some), data_type).ok()?;
        let min = ScalarValue::try_from_array(&values, 0).ok()?;
        let max = ScalarValue::try_from_array(&values, 1).ok()?;
        Some((min, max))
    }
}

/// A decimal as Java's `BigDecimal` writes it, which is with an exponent below a millionth.
fn java_decimal(plain: String) -> String {
    let (sign, unsigned) = plain.split_at(usize::from(plain.starts_with('-')));
    let Some(fraction) = unsigned.strip_prefix("0.") else {
        return plain;
    };
    let digits = fraction.trim_start_matches('0');
    let digits = if digits.is_empty() { "0" } else { digits };
    let exponent = fraction.len() + 1 - digits.len();
    if exponent <= 6 {
        return plain;
    }
    let (first, rest) = digits.split_at(1);
    let point = if rest.is_empty() { "" } else { "." };
    format!("{sign}{first}{point}{rest}E-{exponent}")
}

/// Spark prints a bound as it is stored, except that a timestamp always has six decimals, and a
/// tiny decimal has an exponent.
fn bound_text(stored: &str, data_type: &Type, zone: Option<Zone>) -> Option<String> {
    const TIME: &str = "%Y-%m-%d %H:%M:%S%.6f";

    if matches!(data_type, Type::Decimal(..)) {
        return Some(java_decimal(stored.to_owned()));
    }
    if !matches!(data_type, Type::Timestamp | Type::TimestampNtz) {
        return Some(stored.to_owned());
    }
    let Some((time, _)) = parse_timestamp(stored) else {
        return Some(stored.to_owned());
    };
    let (Type::Timestamp, Some(zone)) = (data_type, zone) else {
        return Some(time.format(TIME).to_string());
    };

    let offset_seconds = zone.offset_at(micros_since_epoch(time)).ok()?;
    let offset = FixedOffset::east_opt(offset_seconds)?;
    let local = time.and_utc().with_timezone(&offset);
    Some(local.format(&format!("{TIME} %z")).to_string())
}
