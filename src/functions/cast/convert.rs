//! Converts arrays from one type to another, by Spark's rules. The readers of files use it too.

use std::sync::Arc;

use chrono::NaiveTime;
use datafusion::arrow::array::*;
use datafusion::arrow::compute::cast as arrow_cast;
use datafusion::arrow::datatypes::{
    Decimal128Type, Int32Type, Int64Type, TimestampMicrosecondType,
};

use super::from_text::parse_float;
use super::{OnFailure, VariantCast, in_range, is_lossless, is_relabelling, legacy, to_variants};
use crate::base::error::{Error, Result, error};
use crate::base::types::interval::Unit;
use crate::base::types::text::{decimal_text, float_text, parse_decimal, value_text, write_text};
use crate::base::types::time::*;
use crate::base::types::time_of_day::{MAX_TIME_PRECISION, NANOS_PER_MICROSECOND, truncate_time};
use crate::base::types::variant::variants_of;
use crate::base::types::{Type, quote_text};
use crate::expr::kernel::{
    Kernel, Operand, Row, RowResult, compacted, map_rows, per_batch, write_rows,
};
use crate::expr::{Call, Mode};
use crate::functions::collections::member_of;
use crate::functions::decimal::{fit, power, rescale, to_double};
use crate::functions::digits::{DoubleRounder, Rounding};
use crate::functions::lengths::with_members;

/// As a number, a timestamp or an interval of seconds has this many digits after the point.
const MICROSECOND_DIGITS: u8 = 6;

/// Converts to a decimal type that holds every value, and has `digits` more after the point.
fn widened<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &ArrayRef,
    digits: u8,
    target: &Type,
) -> ArrayRef {
    let values = array.as_primitive::<T>();
    let factor = power(digits);
    let decimals: Decimal128Array = match array.as_primitive_opt::<Decimal128Type>() {
        Some(same) if digits == 0 => same.clone(),
        _ => values.unary(|value| value.into().wrapping_mul(factor)),
    };
    Arc::new(decimals.with_data_type(target.to_arrow()))
}

/// A float without its fraction, or nothing for NaN. It saturates beyond the range of 128 bits.
fn truncated(value: f64) -> Option<i128> {
    if value.is_nan() {
        return None;
    }
    // 2^63 is the double nearest to the largest BIGINT, and Spark lets it pass.
    if value == i64::MAX as f64 {
        return Some(i64::MAX.into());
    }
    Some(value as i128)
}

/// A conversion between two types that `can_cast` allows.
#[derive(Clone)]
pub struct Cast {
    pub source: Type,
    pub target: Type,
    pub zone: Zone,
    pub on_failure: OnFailure,
}

impl Cast {
    pub(super) fn for_call(call: &Call) -> Cast {
        Cast {
            source: call.operand_types[0].clone(),
            target: call.returns.clone(),
            zone: call.zone,
            on_failure: match call.mode {
                Mode::Ansi => OnFailure::Fail,
                Mode::Try => OnFailure::Null,
                Mode::Legacy => OnFailure::Legacy,
            },
        }
    }

    pub(super) fn into_kernel(self) -> Result<Kernel> {
        per_batch(move |operands, _| self.apply(&operands[0].array))
    }

    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        use Type::*;
        let source = &self.source;
        let target = &self.target;
        if source == target {
            return Ok(array.clone());
        }
        if self.on_failure == OnFailure::Legacy
            && let Some(converted) = self.convert_by_legacy_rule(array)
        {
            return converted;
        }
        match (source, target) {
            (Null, _) => Ok(new_null_array(&target.to_arrow(), array.len())),
            (Variant, _) => {
                let cast = VariantCast {
                    zone: self.zone,
                    on_failure: self.on_failure,
                };
                cast.apply(&variants_of(array).collect::<Vec<_>>(), target)
            }
            (_, Variant) => to_variants(array, source),
            (_, String) => self.to_texts(array),
            (String, _) => self.parse(array),
            (Array(source), Array(target)) => {
                let lists = compacted(array)?;
                let elements = self.cast_member(lists.as_list::<i32>().values(), source, target)?;
                with_members(&lists, vec![elements], self.target.to_arrow())
            }
            (Map(source_key, source_value), Map(target_key, target_value)) => {
                let maps = compacted(array)?;
                let keys = self.cast_member(maps.as_map().keys(), source_key, target_key)?;
                let values =
                    self.cast_member(maps.as_map().values(), source_value, target_value)?;
                with_members(&maps, vec![keys, values], self.target.to_arrow())
            }
            (Struct(sources), Struct(targets)) => {
                let mut members = Vec::with_capacity(targets.len());
                for (position, (_, target)) in targets.iter().enumerate() {
                    let (_, source) = &sources[position];
                    members.push(self.cast_member(&member_of(array, position)?, source, target)?);
                }
                with_members(array, members, self.target.to_arrow())
            }
            _ if source.is_datetime() && target.is_datetime() => self.convert_datetime(array),
            (_, Time(precision)) => self.convert_to_time(array, *precision),
            (YearMonth(..) | DayTime(..), YearMonth(_, to) | DayTime(_, to)) => {
                // Seconds keep their fraction.
                let step = if *to == Unit::Second { 1 } else { to.size() };
                self.map_values(array, |row| row.int(0) / step * step)
            }
            _ => self.convert_number(array),
        }
    }

    fn to_texts(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let values = array.as_ref();
        let operands = [Operand::varying(array.clone())];
        write_rows(&operands, array.len(), |row, out| {
            write_text(out, values, row.index, &self.source, self.zone)
        })
    }

    /// Casts the elements, keys, values or one field of a nested array.
    pub(super) fn cast_member(
        &self,
        member: &ArrayRef,
        source: &Type,
        target: &Type,
    ) -> Result<ArrayRef> {
        let cast = Cast {
            source: source.clone(),
            target: target.clone(),
            ..*self
        };
        cast.apply(member)
    }

    /// Converts a number to another type, or another type to a number.
    fn convert_number(&self, array: &ArrayRef) -> Result<ArrayRef> {
        use Type::*;
        let source = &self.source;
        let target = &self.target;
        let is_lossless = is_lossless(source, target);
        match (source, target) {
            (Int, Decimal(_, scale)) if is_lossless => {
                Ok(widened::<Int32Type>(array, *scale, target))
            }
            (BigInt, Decimal(_, scale)) if is_lossless => {
                Ok(widened::<Int64Type>(array, *scale, target))
            }
            (Decimal(_, from), Decimal(_, to)) if is_lossless => {
                Ok(widened::<Decimal128Type>(array, to - from, target))
            }
            (Decimal(..), Boolean) => self.map_values(array, |row| row.decimal(0) != 0),
            (_, Boolean) => self.map_values(array, |row| row.double(0) != 0.0),
            (Decimal(_, scale), Float) => self.map_values(array, |row| {
                parse_float::<f32>(&decimal_text(row.decimal(0), *scale))
            }),
            (Decimal(_, scale), Double) => {
                self.map_values(array, |row| to_double(row.decimal(0), *scale))
            }
            (Timestamp, Float | Double) => {
                self.map_values(array, |row| to_double(row.decimal(0), MICROSECOND_DIGITS))
            }
            (_, Float | Double) => Ok(arrow_cast(array, &target.to_arrow())?),
            _ if is_lossless && source.is_integral() && target.is_integral() => {
                Ok(arrow_cast(array, &target.to_arrow())?)
            }
            (Float | Double, Decimal(precision, scale)) => {
                self.float_to_decimal(array, *precision, *scale)
            }
            (Float | Double, _) => {
                let factor = if *target == Timestamp { 1e6 } else { 1.0 };
                self.map_checked(array, |row| {
                    in_range(truncated(row.double(0) * factor)?, target)
                })
            }
            _ => self.convert_exact(array),
        }
    }

    /// Applies a rule to each value that is not NULL.
    pub(super) fn map_values<R: RowResult>(
        &self,
        array: &ArrayRef,
        rule: impl Fn(&Row) -> R,
    ) -> Result<ArrayRef> {
        let operands = [Operand::varying(array.clone())];
        map_rows(&operands, array.len(), &self.target, rule)
    }

    /// Applies a rule that gives `None` for a value that it cannot convert.
    pub(super) fn map_checked<T>(
        &self,
        array: &ArrayRef,
        rule: impl Fn(&Row) -> Option<T>,
    ) -> Result<ArrayRef>
    where
        Result<Option<T>>: RowResult,
    {
        self.map_values(array, |row| match rule(row) {
            None if self.raises_errors() => Err(self.failure(array, row.index)),
            converted => Ok(converted),
        })
    }

    fn raises_errors(&self) -> bool {
        match self.on_failure {
            OnFailure::Fail | OnFailure::FailInsert => true,
            OnFailure::Null => false,
            OnFailure::Legacy => legacy::can_fail(&self.source, &self.target),
        }
    }

    /// The error for a value that cannot be converted.
    fn failure(&self, array: &ArrayRef, row: usize) -> Error {
        let value = match value_text(array, row, &self.source, self.zone) {
            Ok(Some(text)) => text,
            _ => String::new(),
        };
        let target = self.target.sql();
        let to_decimal = matches!(self.target, Type::Decimal(..));
        let is_too_long_decimal = to_decimal && parse_decimal(&value, 0).is_some();
        if self.source == Type::String && !is_too_long_decimal {
            let class = if self.target.is_interval() {
                "INVALID_INTERVAL_FORMAT"
            } else {
                "CAST_INVALID_INPUT"
            };
            return error!(
                class,
                "The value {} cannot be cast to {target} because it is malformed. Use `try_cast` \
                 to get NULL instead.",
                quote_text(&value)
            );
        }

        let class = if self.on_failure == OnFailure::FailInsert {
            "CAST_OVERFLOW_IN_TABLE_INSERT"
        } else if self.target == Type::Timestamp && self.is_nan_or_infinite(array, row) {
            "CAST_INVALID_INPUT"
        } else if to_decimal {
            "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION"
        } else {
            "CAST_OVERFLOW"
        };
        error!(
            class,
            "The {} value {value} does not fit in {target}. Use `try_cast` to get NULL instead.",
            self.source.sql()
        )
    }

    fn is_nan_or_infinite(&self, array: &ArrayRef, row: usize) -> bool {
        let value = [Operand::varying(array.slice(row, 1))];
        self.source.is_floating() && !Row::new(&value).double(0).is_finite()
    }

    fn convert_datetime(&self, array: &ArrayRef) -> Result<ArrayRef> {
        if is_relabelling(&self.source, &self.target, self.zone) {
            let micros = array.as_primitive::<TimestampMicrosecondType>().clone();
            return Ok(Arc::new(micros.with_data_type(self.target.to_arrow())));
        }
        self.map_values(array, |row| self.via_local_time(row.int(0)))
    }

    /// Converts a time or a timestamp to a time. Decimals are cut, and never rounded.
    fn convert_to_time(&self, array: &ArrayRef, precision: u8) -> Result<ArrayRef> {
        match self.source {
            Type::Time(fewer) if fewer <= precision => Ok(array.clone()),
            Type::Time(_) => self.map_values(array, |row| truncate_time(row.int(0), precision)),
            _ => self.map_values(array, |row| -> Result<i64> {
                let micros = self.via_local_time(row.int(0))?.rem_euclid(MICROS_PER_DAY);
                Ok(truncate_time(micros * NANOS_PER_MICROSECOND, precision))
            }),
        }
    }

    /// Converts a date or a timestamp through the local time that it stands for.
    #[inline]
    fn via_local_time(&self, value: i64) -> Result<i64> {
        if self.zone.is_utc() {
            match (&self.source, &self.target) {
                (Type::Date, _) if ORDINARY_DAYS.contains(&value) => {
                    return Ok(value * MICROS_PER_DAY);
                }
                (_, Type::Date) if is_ordinary_instant(value) => {
                    return Ok(value.div_euclid(MICROS_PER_DAY));
                }
                _ => {}
            }
        }
        let local = match self.source {
            Type::Date => date_from_days(value as i32)?.and_time(NaiveTime::MIN),
            Type::Timestamp => self.zone.local(value)?,
            _ => Zone::UTC.local(value)?,
        };
        Ok(match self.target {
            Type::Date => days_since_epoch(local.date()).into(),
            Type::Timestamp if self.source == Type::Date => self.zone.start_of(local.date()),
            Type::Timestamp => self.zone.instant(local),
            _ => micros_since_epoch(local),
        })
    }

    fn float_to_decimal(&self, array: &ArrayRef, precision: u8, scale: u8) -> Result<ArrayRef> {
        let rounder = DoubleRounder::new(scale.into(), Rounding::HalfUp);
        self.map_values(array, |row| {
            let x = row.double(0);
            let units = rounder.and_then(|rounder| rounder.units(x)).map(i128::from);
            // NaN and the infinities become NULL, even in ANSI mode.
            let Some(unscaled) = units.or_else(|| parse_decimal(&float_text(x), scale)) else {
                return Ok(None);
            };
            match fit(unscaled, precision) {
                None if self.raises_errors() => Err(self.failure(array, row.index)),
                fitted => Ok(fitted),
            }
        })
    }

    /// Converts between integers, decimals, booleans, times and intervals. As a number, a time or
    /// a timestamp counts seconds, and an interval counts its last unit.
    fn convert_exact(&self, array: &ArrayRef) -> Result<ArrayRef> {
        // Each source is read as a decimal: the stored value over `divisor`, at this scale.
        let (divisor, scale) = match &self.source {
            Type::Decimal(_, scale) => (1, *scale),
            Type::Time(_) => (1, MAX_TIME_PRECISION),
            Type::Timestamp | Type::DayTime(_, Unit::Second) => (1, MICROSECOND_DIGITS),
            Type::YearMonth(_, unit) | Type::DayTime(_, unit) => (i128::from(unit.size()), 0),
            _ => (1, 0),
        };
        // A division of 128 bits is slow, even by one.
        let divided =
            |value: i128, divisor: i128| match (i64::try_from(value), i64::try_from(divisor)) {
                (_, Ok(1)) => value,
                (Ok(value), Ok(divisor)) => (value / divisor).into(),
                _ => value / divisor,
            };
        let unscaled = |row: &Row| divided(row.decimal(0), divisor);
        let one = power(scale);

        let target = &self.target;
        match target {
            Type::Decimal(precision, new_scale) => self.map_checked(array, |row| {
                fit(rescale(unscaled(row), scale, *new_scale)?, *precision)
            }),
            Type::Timestamp => self.map_checked(array, |row| {
                let micros = unscaled(row).checked_mul(MICROS_PER_SECOND.into())? / one;
                in_range(micros, target)
            }),
            Type::YearMonth(_, unit) | Type::DayTime(_, unit) => self.map_checked(array, |row| {
                let length = unscaled(row).checked_mul(unit.size().into())?;
                in_range(rescale(length, scale, 0)?, target)
            }),
            _ if self.source == Type::Timestamp => {
                self.map_checked(array, |row| in_range(unscaled(row).div_euclid(one), target))
            }
            _ => self.map_checked(array, |row| in_range(divided(unscaled(row), one), target)),
        }
    }
}
