//! Tells which values of a Parquet file are in the [hybrid calendar](crate::formats::calendar), and
//! rebases them. Spark 2 wrote that calendar, and later versions still can.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, make_array};
use datafusion::arrow::datatypes::{
    ArrowTimestampType, DataType, Date32Type, TimeUnit, TimestampMicrosecondType,
    TimestampMillisecondType,
};
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::schema::types::ColumnDescPtr;

use super::Footer;
use super::format::ParquetOptions;
use super::spark_schema::VERSION_KEY;
use crate::base::error::{Result, error};
use crate::base::types::time::{MICROS_PER_DAY, Zone};
use crate::formats::Reader;
use crate::formats::calendar::{
    FIRST_GREGORIAN_DAY, FIRST_MODERN_DAY, LEGACY_DATES_KEY, TIME_ZONE_KEY, rebase_dates,
    rebase_instant,
};

/// Spark notes under this key of a footer that it wrote INT96 times in the hybrid calendar.
const LEGACY_INT96_KEY: &str = "org.apache.spark.legacyINT96";

/// Which kinds of value a file has in the hybrid calendar. Spark has a setting for each.
#[derive(Clone, Copy)]
struct HybridValues {
    /// This covers dates, and the timestamps that are not INT96.
    dates: bool,
    int96: bool,
}

impl HybridValues {
    /// What the footer says, or `None` if Spark did not write the file.
    fn declared_in(footer: &Footer) -> Option<Self> {
        let mut numbers = footer
            .property(VERSION_KEY)?
            .split('.')
            .map(|number| number.parse::<u32>().unwrap_or(0));
        let major = numbers.next()?;
        let minor = numbers.next().unwrap_or(0);
        Some(Self {
            dates: (major, minor) < (3, 0) || footer.property(LEGACY_DATES_KEY).is_some(),
            int96: (major, minor) < (3, 1) || footer.property(LEGACY_INT96_KEY).is_some(),
        })
    }
}

/// What is assumed of a file whose footer does not say how it was written.
#[derive(Clone, Copy)]
pub struct RebaseDefaults {
    hybrid: HybridValues,
    zone: Zone,
}

impl RebaseDefaults {
    pub fn new(reader: &Reader) -> Result<Self> {
        let options = ParquetOptions::parse(&reader.options)?;
        let hybrid = HybridValues {
            dates: options.rebases_dates,
            int96: options.rebases_int96,
        };
        Ok(Self {
            hybrid,
            zone: reader.zone,
        })
    }
}

/// How one file's values are rebased.
pub struct Rebase {
    hybrid: HybridValues,
    /// The writer's zone, or its name if it is not known here. That is an error only once a
    /// timestamp needs rebasing.
    zone: Result<Zone, String>,
}

impl Rebase {
    /// Returns `None` for a file that has no values in the hybrid calendar.
    pub fn for_file(footer: &Footer, defaults: RebaseDefaults) -> Option<Rebase> {
        let hybrid = HybridValues::declared_in(footer).unwrap_or(defaults.hybrid);
        if !hybrid.dates && !hybrid.int96 {
            return None;
        }
        let zone = match footer.property(TIME_ZONE_KEY) {
            Some(name) => Zone::parse(name).ok_or_else(|| name.to_owned()),
            None => Ok(defaults.zone),
        };
        Some(Rebase { hybrid, zone })
    }

    /// Rebases the dates and timestamps in `array`, at any depth. It takes the array's leaf columns
    /// off the front of `leaves`, which tell INT96 timestamps from others.
    pub fn apply(
        &self,
        array: &ArrayRef,
        leaves: &mut std::slice::Iter<ColumnDescPtr>,
    ) -> Result<ArrayRef> {
        if array.data_type().is_nested() {
            let data = array.to_data();
            let mut children = Vec::new();
            for child in data.child_data() {
                let rebased = self.apply(&make_array(child.clone()), leaves)?;
                children.push(rebased.to_data());
            }
            let rebased = data.into_builder().child_data(children).build()?;
            return Ok(make_array(rebased));
        }

        let is_hybrid = match leaves.next().map(|leaf| leaf.physical_type()) {
            Some(PhysicalType::INT96) => self.hybrid.int96,
            _ => self.hybrid.dates,
        };
        if !is_hybrid {
            return Ok(array.clone());
        }
        // A timestamp without a zone is never hybrid.
        match array.data_type() {
            DataType::Date32 => rebase_dates(array),
            DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
                self.rebase_timestamps::<TimestampMicrosecondType>(array, 1)
            }
            DataType::Timestamp(TimeUnit::Millisecond, Some(_)) => {
                self.rebase_timestamps::<TimestampMillisecondType>(array, 1000)
            }
            _ => Ok(array.clone()),
        }
    }

    fn rebase_timestamps<T: ArrowTimestampType>(
        &self,
        array: &ArrayRef,
        micros_per_unit: i64,
    ) -> Result<ArrayRef> {
        let rebase = |value: i64| -> Result<i64> {
            let micros = value.saturating_mul(micros_per_unit);
            if micros >= FIRST_MODERN_DAY * MICROS_PER_DAY {
                return Ok(value);
            }
            Ok(self.rebase_instant(micros)? / micros_per_unit)
        };
        let rebased = array.as_primitive::<T>().try_unary::<_, T, _>(rebase)?;
        Ok(Arc::new(rebased.with_data_type(array.data_type().clone())))
    }

    /// Rebases an instant before 1900, by way of what the writer's clocks showed.
    fn rebase_instant(&self, micros: i64) -> Result<i64> {
        let zone = self.zone.clone().map_err(|name| {
            error!(
                "FAILED_READ_FILE",
                "its times before 1900 are in the time zone {name}, which is not known."
            )
        })?;
        rebase_instant(micros, zone)
    }
}

/// One end of a range of values.
#[derive(Clone, Copy)]
pub enum Bound {
    Lower,
    Upper,
}

/// Moves the lower or the upper bounds of a footer's row groups outward, by as much as rebasing can
/// move a value. Rebasing the bounds themselves would not do: it folds two days into one, and so
/// does not keep the order of values.
pub fn widen_for_rebasing(footer: &Footer, values: ArrayRef, bound: Bound) -> ArrayRef {
    /// Bounds from this day on are safe, since a zone moves a time by less than two days.
    const FIRST_SAFE_TIMESTAMP_DAY: i64 = FIRST_MODERN_DAY + 2;

    if HybridValues::declared_in(footer).is_some_and(|hybrid| !hybrid.dates) {
        return values;
    }
    if let Some(days) = values.as_primitive_opt::<Date32Type>() {
        let widen = |day: i32| {
            let widened = widen_value(day.into(), bound, 1, FIRST_GREGORIAN_DAY);
            widened.max(i32::MIN.into()) as i32
        };
        return Arc::new(days.unary::<_, Date32Type>(widen));
    }
    if let Some(times) = values.as_primitive_opt::<TimestampMicrosecondType>() {
        let widen = |micros| widen_value(micros, bound, MICROS_PER_DAY, FIRST_SAFE_TIMESTAMP_DAY);
        let widened = times.unary::<_, TimestampMicrosecondType>(widen);
        return Arc::new(widened.with_data_type(values.data_type().clone()));
    }
    values
}

/// Moves one bound outward if it lies before `first_safe_day`.
fn widen_value(value: i64, bound: Bound, units_per_day: i64, first_safe_day: i64) -> i64 {
    /// The calendars are ten days apart in 1582, and a zone adds less than two.
    const MARGIN_DAYS: i64 = 12;
    /// They drift apart by three days in four centuries, which is less than one day in this many.
    const DAYS_PER_DAY_OF_DRIFT: i64 = 40_000;

    if value >= first_safe_day * units_per_day {
        return value;
    }
    let drift = value.saturating_abs() / DAYS_PER_DAY_OF_DRIFT;
    let margin = (MARGIN_DAYS * units_per_day).saturating_add(drift);
    match bound {
        Bound::Lower => value.saturating_sub(margin),
        Bound::Upper => value.saturating_add(margin),
    }
}
