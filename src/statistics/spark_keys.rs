//! Spark's statistics as table parameters: the `spark.sql.statistics.*` keys and their values.
//!
//! Spark keeps a table's statistics in the metastore as pairs of text. This module is the only one
//! that knows how they are written. After [`PREFIX`], the keys are:
//!
//! | Key | Value |
//! |---|---|
//! | `totalSize`, `numRows` | The table's bytes and rows. |
//! | `colStats.c.version` | The version of this layout, 2. |
//! | `colStats.c.distinctCount`, `.nullCount`, `.avgLen`, `.maxLen` | Figures of the column `c`. |
//! | `colStats.c.min`, `.max` | Its bounds as text, with times in UTC. Strings have none. |
//! | `colStats.c.histogram` | Its histogram, as `histogram_text` writes it. |
//! | `colStats.c.histogram.numParts`, `.histogram.part.N` | The same, if it is too long for one. |
//!
//! Version 1 differs only in that its times are in the writer's zone. That is not recorded, so
//! they are read as UTC too.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::figures::{ColumnFigures, Figures};
use super::{ColumnStatistics, Histogram, Statistics, histogram_text, number};
use crate::base::error::{Result, bail};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::types::Type;

/// What all the keys start with.
pub const PREFIX: &str = "spark.sql.statistics.";

pub(super) const TOTAL_SIZE: &str = "totalSize";
pub(super) const NUM_ROWS: &str = "numRows";
const COLUMN_LAYOUT_VERSION: u64 = 2;

const VERSION: &str = "version";
const DISTINCT_COUNT: &str = "distinctCount";
const NULL_COUNT: &str = "nullCount";
const AVERAGE_LENGTH: &str = "avgLen";
const MAX_LENGTH: &str = "maxLen";
const MIN: &str = "min";
const MAX: &str = "max";
const HISTOGRAM: &str = "histogram";
const HISTOGRAM_PARTS: &str = "histogram.numParts";

/// The most characters that a metastore's key may have.
const MAX_KEY_LENGTH: usize = 256;
/// The most that a value may have in the older schemas of a metastore.
const MAX_VALUE_LENGTH: usize = 4000;

/// What the value of a key is about.
#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    Table {
        figure: &'a str,
    },
    Column {
        column: &'a str,
        figure: &'a str,
    },
    /// A column's histogram, or one numbered part of it.
    Histogram {
        column: &'a str,
        part: Option<usize>,
    },
}

impl<'a> Key<'a> {
    /// Returns `None` for a key that holds no figure, such as a column's `version`.
    pub fn parse(key: &'a str) -> Option<Self> {
        // A column's name may contain dots, so the key's end says where the name stops.
        static COLUMN_KEY: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?x) ^colStats \. (?<column> .+? ) \. (?:
                (?<figure> min | max | \w+Count | \w+Len )
                | histogram (?: \.part\. (?<part> \d+ ) )?
            )$";
            Regex::new(pattern).expect("a valid pattern")
        });

        let key = key.strip_prefix(PREFIX)?;
        if matches!(key, TOTAL_SIZE | NUM_ROWS) {
            return Some(Key::Table { figure: key });
        }

        let captures = COLUMN_KEY.captures(key)?;
        let captured = |name| captures.name(name).map(|found| found.as_str());
        let column = captured("column")?;
        if let Some(figure) = captured("figure") {
            return Some(Key::Column { column, figure });
        }
        let part = captured("part").and_then(|number| number.parse().ok());
        Some(Key::Histogram { column, part })
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Table { figure } => write!(f, "{PREFIX}{figure}"),
            Key::Column { column, figure } => write!(f, "{PREFIX}colStats.{column}.{figure}"),
            Key::Histogram { column, part } => {
                write!(f, "{PREFIX}colStats.{column}.histogram")?;
                match part {
                    Some(part) => write!(f, ".part.{part}"),
                    None => Ok(()),
                }
            }
        }
    }
}

/// The keys and values that Spark would store for a table with these statistics and columns.
pub fn encode(statistics: &Statistics, columns: &[ColumnDefinition]) -> Vec<(String, String)> {
    let mut parameters = Vec::new();
    if let Some(totals) = &statistics.shown {
        for (figure, value) in [(TOTAL_SIZE, Some(totals.bytes)), (NUM_ROWS, totals.rows)] {
            let key = Key::Table { figure }.to_string();
            parameters.extend(value.map(|value| (key, value.to_string())));
        }
    }
    for column in columns {
        if let Some(known) = statistics.shown_column(&column.name) {
            parameters.extend(encode_column(column, known));
        }
    }
    parameters
}

/// Whether Spark can plan with a column's figures. It fails on a comparison with a TIME, a
/// TIMESTAMP_NTZ or a collated string that has any, and on bounds that are not finite. And it takes
/// a column without bounds to match nothing.
pub fn suits_spark(column: &ColumnDefinition, known: &ColumnStatistics) -> bool {
    let data_type = &column.data_type;
    let longest_key = Key::Column {
        column: &column.name,
        figure: HISTOGRAM_PARTS,
    };
    let needs_bounds = known.distinct > 0 && !matches!(data_type, Type::String | Type::Binary);
    let is_finite = |bound| number(&bound).is_some_and(f64::is_finite);
    let bounds = known.bounds(data_type);
    let has_bounds = bounds.is_some_and(|(min, max)| is_finite(min) && is_finite(max));
    longest_key.to_string().chars().count() <= MAX_KEY_LENGTH
        && !data_type.is_time()
        && *data_type != Type::TimestampNtz
        && column.collation.is_none()
        && (has_bounds || !needs_bounds)
}

/// The keys and values of one column.
pub(super) fn encode_column(
    column: &ColumnDefinition,
    known: &ColumnStatistics,
) -> Vec<(String, String)> {
    let data_type = &column.data_type;
    let mut figures = ColumnFigures {
        distinct_count: Some(known.distinct),
        num_nulls: Some(known.nulls),
        avg_len: Some(known.average_length),
        max_len: Some(known.max_length),
        ..ColumnFigures::default()
    };
    if *data_type != Type::String {
        figures.min = known.shown_min(data_type, None);
        figures.max = known.shown_max(data_type, None);
        figures.histogram = spanning_histogram(known, data_type);
    }
    encode_figures(&column.name, &figures)
}

/// A column's histogram, with bins that reach exactly from its minimum to its maximum as Spark
/// computes those. Its planner fails on a value within the bounds that no bin holds.
fn spanning_histogram(known: &ColumnStatistics, data_type: &Type) -> Option<Histogram> {
    let mut histogram = known.histogram.clone()?;
    // Spark turns a number into a double by way of its text, so that a FLOAT 0.7 stays 0.7.
    let (min, max) = if data_type.is_numeric() {
        let bounds = [&known.min, &known.max].into_iter().flatten();
        let numbers = bounds.filter_map(|text| text.parse::<f64>().ok());
        numbers.collect_tuple()?
    } else {
        let (min, max) = known.bounds(data_type)?;
        number(&min).zip(number(&max))?
    };
    if !min.is_finite() || !max.is_finite() || min > max {
        return None;
    }

    let first = histogram.bins.first()?.lower;
    let last = histogram.bins.last()?.upper;
    let moved = |edge: f64| match data_type {
        _ if edge == first => min,
        _ if edge == last => max,
        Type::Float => {
            let shortest = (edge as f32).to_string().parse().unwrap_or(edge);
            shortest.clamp(min, max)
        }
        _ => edge.clamp(min, max),
    };
    for bin in &mut histogram.bins {
        bin.lower = moved(bin.lower);
        bin.upper = moved(bin.upper);
    }
    histogram.bins.last_mut()?.upper = max;
    Some(histogram)
}

fn encode_figures(column: &str, figures: &ColumnFigures) -> Vec<(String, String)> {
    let text = |number: Option<u64>| number.map(|number| number.to_string());
    let mut parameters = Vec::new();
    let mut push = |key: Key, value: Option<String>| {
        if let Some(value) = value {
            parameters.push((key.to_string(), value));
        }
    };

    let key = |figure| Key::Column { column, figure };
    push(key(VERSION), text(Some(COLUMN_LAYOUT_VERSION)));
    push(key(DISTINCT_COUNT), text(figures.distinct_count));
    push(key(NULL_COUNT), text(figures.num_nulls));
    push(key(AVERAGE_LENGTH), text(figures.avg_len));
    push(key(MAX_LENGTH), text(figures.max_len));
    push(key(MIN), figures.min.clone());
    push(key(MAX), figures.max.clone());

    match figures.histogram.as_ref().map(histogram_text::encode) {
        Some(whole) if whole.len() > MAX_VALUE_LENGTH => {
            let parts = whole.as_bytes().chunks(MAX_VALUE_LENGTH);
            push(key(HISTOGRAM_PARTS), text(Some(parts.len() as u64)));
            for (number, bytes) in parts.enumerate() {
                let part = Some(number);
                let value = String::from_utf8_lossy(bytes).into_owned();
                push(Key::Histogram { column, part }, Some(value));
            }
        }
        whole => push(key(HISTOGRAM), whole),
    }
    parameters
}

/// A count as Spark writes it, unless it is damaged or negative.
pub(super) fn parse_number(text: &str) -> Option<u64> {
    text.parse::<i64>().ok()?.try_into().ok()
}

/// The figures of one column among a table's parameters, without those that are damaged.
pub(super) fn column_figures(parameters: &Properties, column: &str) -> Option<ColumnFigures> {
    let text = |figure: &str| parameters.get(&Key::Column { column, figure }.to_string());
    let count = |figure: &str| parse_number(text(figure)?);
    if !(1..=COLUMN_LAYOUT_VERSION).contains(&count(VERSION)?) {
        return None;
    }

    let part = |number: u64| text(&format!("{HISTOGRAM}.part.{number}")).map(String::as_str);
    let joined_parts = || (0..count(HISTOGRAM_PARTS)?).map(part).collect();
    let histogram: Option<String> = text(HISTOGRAM).cloned().or_else(joined_parts);
    Some(ColumnFigures {
        min: text(MIN).cloned(),
        max: text(MAX).cloned(),
        distinct_count: count(DISTINCT_COUNT),
        num_nulls: count(NULL_COUNT),
        avg_len: count(AVERAGE_LENGTH),
        max_len: count(MAX_LENGTH),
        histogram: histogram.as_deref().and_then(histogram_text::decode),
        ..ColumnFigures::default()
    })
}

/// Removes a column's keys. Those of a column `a.b` start as those of `a` do, and stay.
pub(super) fn remove_column(parameters: &mut Properties, column: &str) {
    let start = Key::Column { column, figure: "" }.to_string();
    let is_own = |figure: &str| {
        let part = figure.strip_prefix("histogram.part.");
        part.is_some_and(|number| number.parse::<usize>().is_ok())
            || figure == HISTOGRAM_PARTS
            || !figure.contains('.')
    };
    let from_start = parameters.range(start.clone()..).map(|(key, _)| key);
    let figures = from_start.map_while(|key| key.strip_prefix(&start));
    let own = figures.filter(|figure| is_own(figure));
    for key in own.map(|figure| format!("{start}{figure}")).collect_vec() {
        parameters.remove(&key);
    }
}

pub(super) fn remove_all_columns(parameters: &mut Properties) {
    let start = format!("{PREFIX}colStats.");
    parameters.retain(|key, _| !key.starts_with(&start));
}

/// Reads the keys of one table into its [`Figures`]. They may come in any order.
#[derive(Default)]
pub struct Decoder {
    /// The parts of each column's histogram by their numbers, which are decoded at the end.
    histogram_parts: BTreeMap<String, BTreeMap<usize, String>>,
}

impl Decoder {
    pub fn read(&mut self, key: Key, value: &str, figures: &mut Figures) -> Result<()> {
        match key {
            Key::Table { figure } => figures.set(figure, value),
            Key::Column { column, figure } => figures.column_mut(column).set(figure, value),
            Key::Histogram { column, part } => {
                let parts = self.histogram_parts.entry(column.to_lowercase());
                parts
                    .or_default()
                    .insert(part.unwrap_or(0), value.to_owned());
                Ok(())
            }
        }
    }

    /// Adds the histograms, once all keys have been read.
    pub fn finish(self, figures: &mut Figures) -> Result<()> {
        for (column, parts) in self.histogram_parts {
            let text: String = parts.into_values().collect();
            let Some(histogram) = histogram_text::decode(&text) else {
                bail!(
                    "INVALID_STATISTICS",
                    "The histogram of `{column}` is damaged or cut."
                );
            };
            figures.column_mut(&column).histogram = Some(histogram);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::option;
    use proptest::prelude::*;

    use super::*;
    use crate::statistics::histogram_text::tests::any_histogram;

    /// Names with dots, and with the words that keys end in.
    const COLUMN_NAME: &str = r"[a-c_ é]{1,4}(\.(min|histogram|part|0|version|[a-c])){0,3}";

    fn any_count() -> impl Strategy<Value = Option<u64>> {
        option::of(0..=i64::MAX as u64)
    }

    prop_compose! {
        fn any_column()(
            min in option::of(".{0,8}"),
            max in option::of(".{0,8}"),
            distinct in 0..=i64::MAX as u64,
            num_nulls in any_count(),
            avg_len in any_count(),
            max_len in any_count(),
            histogram in option::of(any_histogram()),
        ) -> ColumnFigures {
            ColumnFigures {
                min,
                max,
                distinct_count: Some(distinct),
                num_nulls,
                avg_len,
                max_len,
                histogram,
                ..ColumnFigures::default()
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(128))]

        /// A metastore lists its keys as text, so the parts of a histogram come in that order.
        #[test]
        fn figures_are_read_and_removed_as_they_were_written(
            columns in btree_map(COLUMN_NAME, any_column(), 1..4)
        ) {
            let encoded = columns.iter().flat_map(|(name, figures)| encode_figures(name, figures));
            let mut parameters: Properties = encoded.collect();
            prop_assert!(parameters.values().all(|value| value.len() <= MAX_VALUE_LENGTH));

            let mut pasted = Figures::default();
            let mut decoder = Decoder::default();
            for (key, value) in &parameters {
                if let Some(key) = Key::parse(key) {
                    decoder.read(key, value, &mut pasted).unwrap();
                }
            }
            decoder.finish(&mut pasted).unwrap();

            for (name, figures) in &columns {
                prop_assert_eq!(&pasted.column_statistics[name], figures);
                prop_assert_eq!(column_figures(&parameters, name), Some(figures.clone()));
                remove_column(&mut parameters, name);
            }
            prop_assert!(parameters.is_empty());
        }
    }
}
