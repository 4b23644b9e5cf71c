//! The frames of windows: ROWS and RANGE, with their bounds.

use crate::base::error::{Error, Result, bail};
use crate::base::types::Type;
use crate::base::types::calendar_interval::CalendarInterval;
use crate::base::types::interval::Unit;
use crate::base::types::time::{MICROS_PER_DAY, Zone};
use crate::expr::compile::evaluate_constant;
use crate::expr::frame::{Bound, Offset, Units, WindowFrame};
use crate::expr::kernel::{Operand, Row};
use crate::expr::{Expr, SortKey};
use crate::frontend::binder::Binder;
use crate::frontend::sql::ast::WindowFrameBound::{CurrentRow, Following, Preceding};
use crate::frontend::sql::ast::{self, WindowFrameBound, WindowFrameUnits};
use crate::functions::internal::frame_position;

impl Binder<'_> {
    /// Binds a frame. A RANGE frame with an offset also turns the one key of `order` into a number
    /// to which the offset can be added.
    pub(super) fn bind_frame(
        &mut self,
        syntax: &ast::WindowFrame,
        order: &mut [SortKey],
    ) -> Result<WindowFrame> {
        let start = &syntax.start_bound;
        let end = syntax.end_bound.as_ref().unwrap_or(&CurrentRow);
        // A bound without a distance is UNBOUNDED.
        if *start == Following(None) || *end == Preceding(None) {
            bail!(
                "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_INVALID_BOUND",
                "A frame cannot run from {start} to {end}."
            );
        }

        let is_whole_partition = *start == Preceding(None) && *end == Following(None);
        let units = match syntax.units {
            WindowFrameUnits::Rows => Units::Rows,
            WindowFrameUnits::Range if !order.is_empty() => Units::Range,
            WindowFrameUnits::Range if is_whole_partition => Units::Rows,
            WindowFrameUnits::Range => bail!(
                "DATATYPE_MISMATCH.RANGE_FRAME_WITHOUT_ORDER",
                "A RANGE frame needs an ORDER BY."
            ),
            WindowFrameUnits::Groups => {
                bail!("PARSE_SYNTAX_ERROR", "Spark SQL has no GROUPS frames.")
            }
        };
        let has_range_offset = units == Units::Range && (has_offset(start) || has_offset(end));
        if has_range_offset && order.len() > 1 {
            bail!(
                "DATATYPE_MISMATCH.RANGE_FRAME_MULTI_ORDER",
                "A RANGE frame with an offset needs exactly one ORDER BY key."
            );
        }

        let key_type = has_range_offset.then(|| order[0].expr.data_type());
        let frame = WindowFrame {
            units,
            start: self.bind_bound(start, key_type.as_ref())?,
            end: self.bind_bound(end, key_type.as_ref())?,
        };
        // Spark compares only two offsets. A frame that runs back from or to the current row is
        // just empty.
        if frame.is_backward() && frame.start != Bound::CurrentRow && frame.end != Bound::CurrentRow
        {
            bail!(
                "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WRONG_COMPARISON",
                "A frame cannot start at {start}, after its end at {end}."
            );
        }

        if has_range_offset {
            order[0].expr = frame_position(order[0].expr.clone());
        }
        Ok(WindowFrame {
            units,
            start: without_calendar(frame.start),
            end: without_calendar(frame.end),
        })
    }

    /// Binds one end of a frame. An offset is a distance between values of `key_type`, or without
    /// that, a number of rows.
    fn bind_bound(&mut self, syntax: &WindowFrameBound, key_type: Option<&Type>) -> Result<Bound> {
        let distance = match syntax {
            CurrentRow => return Ok(Bound::CurrentRow),
            Preceding(None) | Following(None) => return Ok(Bound::Unbounded),
            Preceding(Some(distance)) | Following(Some(distance)) => {
                self.bind_constant(without_implied_interval(distance))?
            }
        };
        let offset = match key_type {
            Some(key_type) => self.range_offset(distance, key_type)?,
            None => rows_offset(&distance)?,
        };
        let is_preceding = matches!(syntax, Preceding(_));
        Ok(Bound::Offset(if is_preceding {
            offset.negated()
        } else {
            offset
        }))
    }

    fn range_offset(&self, distance: Expr, key_type: &Type) -> Result<Offset> {
        let offset_type = range_offset_type(key_type, distance.data_type())?;
        let value = evaluate_constant(&self.environment.cast(distance, &offset_type)?)?;
        if value.is_null() {
            return Err(Error::unsupported("NULL as the offset of a frame"));
        }

        let operands = [Operand::varying(value.to_array()?)];
        let row = Row::new(&operands);
        let zone = self.environment.zone_of(key_type);
        Ok(match offset_type {
            Type::Float | Type::Double if row.double(0).is_nan() => {
                return Err(Error::unsupported("NaN as the offset of a frame"));
            }
            Type::Float | Type::Double => Offset::Float(row.double(0)),
            _ if !key_type.is_datetime() => Offset::Exact(row.decimal(0)),
            Type::YearMonth(..) => Offset::Calendar {
                months: row.int(0),
                micros: 0,
                zone,
            },
            Type::DayTime(..) => Offset::Calendar {
                months: 0,
                micros: row.int(0),
                zone,
            },
            Type::CalendarInterval => mixed_offset(row.calendar_interval(0), zone)?,
            // An integer beside a date is a number of days.
            _ => Offset::Exact(row.decimal(0) * i128::from(MICROS_PER_DAY)),
        })
    }
}

/// An offset has one direction, and takes every 24 hours for a day of the calendar.
fn mixed_offset(interval: CalendarInterval, zone: Zone) -> Result<Offset> {
    let parts = interval.parts();
    let has_one_sign = parts.iter().all(|part| *part >= 0) || parts.iter().all(|part| *part <= 0);
    let keeps_hours = zone.is_fixed() || interval.micros / MICROS_PER_DAY == 0;
    let [_, days, micros] = parts;
    match i64::try_from(days * i128::from(MICROS_PER_DAY) + micros) {
        Ok(micros) if has_one_sign && keeps_hours => Ok(Offset::Calendar {
            months: interval.months.into(),
            micros,
            zone,
        }),
        _ => Err(Error::unsupported(format_args!(
            "'{interval}' as the offset of a frame"
        ))),
    }
}

/// sqlparser takes an offset that is a bare string for an interval. To Spark it is a string.
fn without_implied_interval(distance: &ast::Expr) -> &ast::Expr {
    match distance {
        ast::Expr::Interval(interval) if interval.leading_field.is_none() => &interval.value,
        other => other,
    }
}

fn has_offset(bound: &WindowFrameBound) -> bool {
    matches!(bound, Preceding(Some(_)) | Following(Some(_)))
}

/// The type to which an offset of the `written` type is cast, in a RANGE frame over a `key`.
fn range_offset_type(key: &Type, written: Type) -> Result<Type> {
    if key.is_numeric() && (written.is_numeric() || written == Type::String) {
        return Ok(if key.is_integral() {
            Type::BigInt
        } else {
            key.clone()
        });
    }
    if key.is_interval() && written.to_arrow() == key.to_arrow() {
        return Ok(key.clone());
    }
    if *key == Type::Date && written.is_integral() {
        return Ok(Type::Int);
    }
    if key.is_timestamp() && written == Type::CalendarInterval {
        return Ok(written);
    }
    // No date lies a part of a day from another.
    let splits_days =
        *key == Type::Date && matches!(written, Type::DayTime(_, last) if last != Unit::Day);
    if key.is_datetime() && written.is_interval() && !splits_days {
        return Ok(written);
    }
    bail!(
        "DATATYPE_MISMATCH.RANGE_FRAME_INVALID_TYPE",
        "A RANGE frame over {} cannot have an offset of {}.",
        key.sql(),
        written.sql()
    )
}

fn rows_offset(distance: &Expr) -> Result<Offset> {
    match distance.as_integer() {
        Some(rows) if distance.data_type() == Type::Int => Ok(Offset::Exact(rows.into())),
        _ => bail!(
            "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE",
            "The offset of a ROWS frame must be an INT, but it is the {} {distance}.",
            distance.data_type().sql()
        ),
    }
}

/// Makes an interval a fixed distance if it needs no calendar: if it is under a day, or if all days
/// in its time zone are of one length.
fn without_calendar(bound: Bound) -> Bound {
    match bound {
        Bound::Offset(Offset::Calendar {
            months: 0,
            micros,
            zone,
        }) if zone.is_fixed() || micros / MICROS_PER_DAY == 0 => {
            Bound::Offset(Offset::Exact(micros.into()))
        }
        other => other,
    }
}
