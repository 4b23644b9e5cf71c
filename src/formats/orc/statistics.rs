//! Turns the statistics of stripes and row groups into [`Bounds`], by which scans prune and the
//! optimizer estimates. Statistics that a writer may have got wrong are left unused.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, StringViewArray,
    new_null_array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cast_utils::parse_decimal;
use datafusion::arrow::datatypes::Decimal128Type;
use itertools::Itertools;
use orc_rust::proto::ColumnStatistics;
use orc_rust::proto::r#type::Kind;

use super::footer::Footer;
use super::schema::{Parts, Projection};
use super::stripe::Stripe;
use crate::base::types::Type;
use crate::base::types::time::{MICROS_PER_DAY, MICROS_PER_MILLISECOND, MICROS_PER_SECOND, Zone};
use crate::formats::bounds::Bounds;
use crate::formats::calendar::{FIRST_GREGORIAN_DAY, FIRST_MODERN_DAY};
use crate::formats::conform::conform;
use crate::functions::stored_integers::from_integers;

/// Before this version of the writer, bounds were merged wrongly (HIVE-8732).
const FIRST_RELIABLE_VERSION: u32 = 1;
/// Before this version, Java's bounds of short decimals were wrong (ORC-517).
const FIRST_RELIABLE_DECIMAL_VERSION: u32 = 7;

/// The statistics of a column in a stripe or a row group, and the rows of that part.
type Part<'a> = (Option<&'a ColumnStatistics>, u64);

#[derive(Clone, Copy)]
enum End {
    Min,
    Max,
}

impl End {
    fn of<T>(self, min: T, max: T) -> T {
        match self {
            End::Min => min,
            End::Max => max,
        }
    }
}

/// A column's bounds in each stripe. `zone` is the one that its timestamps are read into.
pub fn stripe_bounds(footer: &Footer, column: &Projection, zone: Zone) -> Option<Bounds> {
    let part = |stripe: usize| {
        let statistics = footer.stripe_statistics.get(stripe);
        let statistics = statistics.and_then(|columns| columns.col_stats.get(column.id));
        (statistics, footer.stripes[stripe].number_of_rows())
    };
    let parts = (0..footer.stripes.len()).map(part).collect_vec();
    bounds(footer, column, &parts, zone)
}

/// A column's bounds in some row groups of a stripe whose row index is loaded.
pub fn row_group_bounds(
    stripe: &Stripe,
    row_groups: Range<usize>,
    column: &Projection,
    zone: Zone,
) -> Option<Bounds> {
    let part = |row_group: usize| {
        let entry = stripe.index_entry(column.id, row_group);
        let rows = stripe
            .footer
            .rows_in(stripe.number, row_group..row_group + 1);
        (entry.and_then(|entry| entry.statistics.as_ref()), rows)
    };
    bounds(
        &stripe.footer,
        column,
        &row_groups.map(part).collect_vec(),
        zone,
    )
}

fn bounds(footer: &Footer, column: &Projection, parts: &[Part], zone: Zone) -> Option<Bounds> {
    let Parts::Leaf(stored) = &column.parts else {
        return None;
    };
    // Java's bounds of strings have U+FFFD in place of the bytes that are not UTF-8.
    if footer.writer_version < FIRST_RELIABLE_VERSION || column.wanted == Type::Binary {
        return None;
    }
    let extremes = |end: End| {
        let extremes = Extremes { parts, end }.read(footer, column.kind, stored, zone)?;
        conform(&extremes, &column.wanted).ok()
    };
    Some(Bounds {
        min: extremes(End::Min)?,
        max: extremes(End::Max)?,
        nulls: parts.iter().map(null_count).collect(),
        rows: parts.iter().map(|(_, rows)| Some(*rows)).collect(),
    })
}

fn null_count((statistics, rows): &Part) -> Option<u64> {
    let statistics = (*statistics)?;
    let nulls = rows.checked_sub(statistics.number_of_values?)?;
    let is_contradicted = statistics.has_null == Some(nulls == 0);
    (!is_contradicted).then_some(nulls)
}

/// One end of the bounds of some parts.
struct Extremes<'a> {
    parts: &'a [Part<'a>],
    end: End,
}

impl<'a> Extremes<'a> {
    /// An array of the `stored` type, with NULL for a bound that is not known.
    fn read(&self, footer: &Footer, kind: Kind, stored: &Type, zone: Zone) -> Option<ArrayRef> {
        let end = self.end;
        let has_reliable_decimals =
            !footer.is_written_by_java || footer.writer_version >= FIRST_RELIABLE_DECIMAL_VERSION;
        Some(match (kind, stored) {
            (Kind::Boolean, _) => Arc::new(self.collect::<_, BooleanArray>(|statistics| {
                let trues = *statistics.bucket_statistics.as_ref()?.count.first()?;
                Some(end.of(trues == statistics.number_of_values?, trues > 0))
            })),
            (Kind::Byte | Kind::Short | Kind::Int | Kind::Long, _) => {
                self.integers(stored, |statistics| {
                    let integers = statistics.int_statistics.as_ref()?;
                    end.of(integers.minimum, integers.maximum)
                })?
            }
            (Kind::Date, _) => self.integers(stored, |statistics| {
                let dates = statistics.date_statistics.as_ref()?;
                let day = i64::from(end.of(dates.minimum, dates.maximum)?);
                (!footer.is_hybrid || day >= FIRST_GREGORIAN_DAY).then_some(day)
            })?,
            (_, Type::Timestamp) => {
                self.integers(stored, |statistics| timestamp(statistics, end, zone))?
            }
            (Kind::Float | Kind::Double, _) => {
                let doubles: Float64Array = self.collect(|statistics| {
                    let doubles = statistics.double_statistics.as_ref()?;
                    // A NaN hides the values beside it from the bounds, but shows in the sum.
                    end.of(doubles.minimum, doubles.maximum)
                        .filter(|_| doubles.sum.is_some_and(|sum| !sum.is_nan()))
                });
                cast(&doubles, &stored.to_arrow()).ok()?
            }
            (_, Type::String) => Arc::new(self.collect::<_, StringViewArray>(|statistics| {
                let strings = statistics.string_statistics.as_ref()?;
                let exact = end.of(&strings.minimum, &strings.maximum);
                let shortened = end.of(&strings.lower_bound, &strings.upper_bound);
                exact.as_deref().or(shortened.as_deref())
            })),
            (_, Type::Decimal(precision, scale)) if has_reliable_decimals => {
                let decimals: Decimal128Array = self.collect(|statistics| {
                    let decimals = statistics.decimal_statistics.as_ref()?;
                    let text = end.of(&decimals.minimum, &decimals.maximum).as_ref()?;
                    parse_decimal::<Decimal128Type>(text, *precision, *scale as i8).ok()
                });
                Arc::new(decimals.with_data_type(stored.to_arrow()))
            }
            _ => new_null_array(&stored.to_arrow(), self.parts.len()),
        })
    }

    fn collect<T, A: FromIterator<Option<T>>>(
        &self,
        extreme: impl Fn(&'a ColumnStatistics) -> Option<T>,
    ) -> A {
        let parts = self.parts.iter();
        parts
            .map(|(statistics, _)| statistics.and_then(&extreme))
            .collect()
    }

    fn integers(
        &self,
        stored: &Type,
        extreme: impl Fn(&'a ColumnStatistics) -> Option<i64>,
    ) -> Option<ArrayRef> {
        let (_, values, nulls) = self.collect::<_, Int64Array>(extreme).into_parts();
        from_integers(values.to_vec(), nulls, stored).ok()
    }
}

/// A timestamp's bound is what the writer's clocks showed, to the millisecond. It is moved outward
/// by as much as reading can move a value.
fn timestamp(statistics: &ColumnStatistics, end: End, zone: Zone) -> Option<i64> {
    /// Java reads a time in the last second of 1969 as one second later.
    const MARGIN_IN_UTC: i64 = 2 * MICROS_PER_SECOND;
    /// A time that is later than this is not rebased in any zone.
    const FIRST_SAFE_DAY: i64 = FIRST_MODERN_DAY + 2;

    let timestamps = statistics.timestamp_statistics.as_ref()?;
    let millis = end.of(timestamps.minimum_utc, timestamps.maximum_utc)?;
    let micros = millis.checked_mul(MICROS_PER_MILLISECOND)?;
    if micros < FIRST_SAFE_DAY * MICROS_PER_DAY {
        return None;
    }
    let margin = if zone.is_utc() {
        MARGIN_IN_UTC
    } else {
        MICROS_PER_DAY
    };
    micros.checked_add(end.of(-margin, margin))
}
