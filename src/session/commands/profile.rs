//! PROFILE: a table at a glance, from its stored statistics. It has a line for each column, with a
//! small chart of its values.

use datafusion::arrow::array::ArrayRef;
use itertools::Itertools;

use super::reply::{Row, row};
use super::{Command, Reply};
use crate::base::error::Result;
use crate::base::schema::{ColumnDefinition, Name};
use crate::base::types::Type;
use crate::base::types::text::{count_text, plural, scalar_text, value_text};
use crate::base::types::time::Zone;
use crate::catalog::{DatabaseName, Snapshot};
use crate::statistics::sketches::CommonValues;
use crate::statistics::{ColumnStatistics, Histogram, number, numbers};

const HEADINGS: [&str; 7] = [
    "column",
    "type",
    "nulls",
    "distinct",
    "chart",
    "range",
    "top_values",
];
/// The bars of a chart, from an empty one to the tallest.
const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The number of bars in a chart.
const CHART_WIDTH: usize = 10;
/// A range of up to this many whole numbers gets a bar for each, so that no bar holds more of them
/// than another.
const MAX_SINGLE_VALUE_BARS: f64 = 12.0;
/// The number of common values that are listed.
const TOP_VALUES: usize = 3;
/// A value is cut to this many columns of the screen.
const VALUE_WIDTH: usize = 24;

impl Command<'_> {
    pub(super) fn profile(&mut self, name: &Name) -> Result<Reply> {
        let table = self.stored_table(name, "PROFILE")?;
        let snapshot = self.resolver().snapshot(table)?;
        self.notices
            .push(table_summary(&snapshot, &self.state.database));

        let columns = snapshot.table.definition.columns.iter();
        let rows = columns.map(|column| column_row(&snapshot, column, self.environment.zone));
        Reply::strings(&HEADINGS, rows)
    }
}

/// A notice that gives the table's rows, or says what is amiss with its statistics.
fn table_summary(snapshot: &Snapshot, current: &DatabaseName) -> String {
    let table = &snapshot.table;
    let name = table.full_name.to_sql(current);
    let advice = format!("Run ANALYZE TABLE {name} COMPUTE STATISTICS FOR ALL COLUMNS.");
    let staleness = snapshot.staleness();

    let Some(count) = table.statistics.counted else {
        return format!("{name} has not been analyzed. {advice}");
    };
    if let Some(change) = staleness {
        return format!("The statistics of {name} are stale: {change}. {advice}");
    }
    let lacks_statistics = |column: &&ColumnDefinition| {
        column.data_type.has_statistics() && !table.statistics.columns.contains_key(&column.name)
    };
    let missing = table
        .definition
        .columns
        .iter()
        .filter(lacks_statistics)
        .count();
    if missing > 0 {
        let columns = plural(missing, "column");
        return format!("{name} has {columns} without statistics. {advice}");
    }
    format!("{name} has {}.", plural(count.rows as usize, "row"))
}

fn column_row(snapshot: &Snapshot, column: &ColumnDefinition, zone: Zone) -> Row {
    let Some(known) = snapshot.table.statistics.atomic_column(&column.name) else {
        return row([&column.name, &column.type_name(), "", "", "", "", ""]);
    };
    let data_type = &column.data_type;
    let rows = (known.counted.rows as f64).max(1.0);
    let common = snapshot.sketches.common_values(&column.name, data_type);
    let sample = if known.is_sampled {
        snapshot.sketches.sample(&column.name, data_type)
    } else {
        None
    };

    // Values that lie on no number line are charted by their frequency instead.
    let heights = match (distribution(known, data_type, sample), &common) {
        (Some(heights), _) => heights,
        (None, Some(common)) => {
            let counts = common.counts.iter().copied();
            counts.k_largest_by(CHART_WIDTH, f64::total_cmp).collect()
        }
        (None, None) => Vec::new(),
    };
    let top_values = match &common {
        Some(common) => top_values_text(common, rows, data_type, zone),
        None => String::new(),
    };
    row([
        &column.name,
        &column.type_name(),
        &percent_text(known.nulls as f64 / rows),
        &count_text(known.distinct as f64),
        &chart(&heights),
        &range_text(known, data_type, zone),
        &top_values,
    ])
}

/// The bounds as `1 to 9`, or only one value if they read the same.
fn range_text(known: &ColumnStatistics, data_type: &Type, zone: Zone) -> String {
    let Some((min, max)) = known.bounds(data_type) else {
        return String::new();
    };
    [min, max]
        .iter()
        .filter_map(|bound| scalar_text(bound, data_type, zone).ok().flatten())
        .map(|text| shortened(&text))
        .dedup()
        .join(" to ")
}

/// The most common of the values that occur more than once, each with its share of the `rows`.
fn top_values_text(common: &CommonValues, rows: f64, data_type: &Type, zone: Zone) -> String {
    let counts = &common.counts;
    let commonest_first = |a: &usize, b: &usize| counts[*b].total_cmp(&counts[*a]).then(a.cmp(b));
    let describe = |index: usize| {
        let value = value_text(&common.values, index, data_type, zone).ok()??;
        let share = percent_text(counts[index] / rows);
        Some(format!("{} ({share})", shortened(&value)))
    };
    (0..counts.len())
        .filter(|index| counts[*index] > 1.0)
        .k_smallest_by(TOP_VALUES, commonest_first)
        .filter_map(describe)
        .join(", ")
}

/// The heights of bars over equal stretches from the minimum to the maximum. They come from the
/// sample, or else from a histogram.
fn distribution(
    known: &ColumnStatistics,
    data_type: &Type,
    sample: Option<ArrayRef>,
) -> Option<Vec<f64>> {
    let values = sample.map(|sample| {
        let values = numbers(&sample).into_iter().flatten();
        values.filter(|value| value.is_finite()).collect_vec()
    });
    let (min, max) = match finite_bounds(known, data_type) {
        Some(bounds) => bounds,
        None => values.as_ref()?.iter().copied().minmax().into_option()?,
    };

    let axis = Axis::new(min, max, data_type);
    match values {
        Some(values) => Some(axis.count_values(&values)),
        None => Some(axis.histogram_shares(known.histogram.as_ref()?)),
    }
}

/// A column's bounds as numbers, if the distance between them is finite.
fn finite_bounds(known: &ColumnStatistics, data_type: &Type) -> Option<(f64, f64)> {
    let (min, max) = known.bounds(data_type)?;
    let min = number(&min)?;
    let max = number(&max)?;
    (max - min).is_finite().then_some((min, max))
}

/// The horizontal axis of a chart, cut into bars of equal width.
struct Axis {
    start: f64,
    bar_width: f64,
    bars: usize,
}

impl Axis {
    fn new(min: f64, max: f64, data_type: &Type) -> Self {
        let is_discrete =
            data_type.is_integral() || matches!(data_type, Type::Date | Type::Boolean);
        let span = max - min;
        let bars = if max == min || (is_discrete && span < MAX_SINGLE_VALUE_BARS) {
            span as usize + 1
        } else {
            CHART_WIDTH
        };
        // The largest of some whole numbers takes up a width of its own.
        let length = if is_discrete { span + 1.0 } else { span };
        Self {
            start: min,
            bar_width: length / bars as f64,
            bars,
        }
    }

    /// The number of values in each bar.
    fn count_values(&self, values: &[f64]) -> Vec<f64> {
        let mut counts = vec![0.0; self.bars];
        for value in values {
            let bar = ((value - self.start) / self.bar_width) as usize;
            counts[bar.min(self.bars - 1)] += 1.0;
        }
        counts
    }

    /// The share of a histogram's rows in each bar.
    fn histogram_shares(&self, histogram: &Histogram) -> Vec<f64> {
        let share_before = |bar: usize| {
            if bar == self.bars {
                return 1.0;
            }
            histogram.share_below(self.start + self.bar_width * bar as f64, false)
        };
        let shares = (0..self.bars).map(|bar| share_before(bar + 1) - share_before(bar));
        shares.collect()
    }
}

/// Draws the heights in proportion to the tallest. Only a height of zero gets an empty bar.
fn chart(heights: &[f64]) -> String {
    const TOP_LEVEL: usize = BARS.len() - 1;
    let tallest = heights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let bar = |height: &f64| {
        let level = (height / tallest * TOP_LEVEL as f64).ceil() as usize;
        BARS[level.min(TOP_LEVEL)]
    };
    heights.iter().map(bar).collect()
}

/// A share with about two digits. It is never rounded to none or to all.
fn percent_text(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".to_owned(),
        ..0.05 => "<0.1%".to_owned(),
        small @ ..9.95 => format!("{small:.1}%"),
        100.0.. => "100%".to_owned(),
        large => format!("{:.0}%", large.min(99.0)),
    }
}

fn shortened(value: &str) -> String {
    console::truncate_str(value, VALUE_WIDTH, "…").into_owned()
}
