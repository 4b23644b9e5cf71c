//! Formats dates and timestamps as text, and parses them, by Java's patterns.

use super::{legacy_text, now, to_micros};
use crate::base::error::{Result, bail, error};
use crate::base::settings::TimeParser;
use crate::base::types::Type::{self, BigInt, Date, String as Text, Timestamp, TimestampNtz};
use crate::base::types::time::{MICROS_PER_SECOND, Zone};
use crate::base::types::time_of_day::parse_time_of_day;
use crate::expr::kernel::{Kernel, Row, per_row, per_text};
use crate::expr::{Call, Constant, Expr, Function, Mode};
use crate::functions::cast::OnFailure;
use crate::functions::date_patterns::Pattern;
use crate::functions::{Definition, Invocation};

/// The pattern of `from_unixtime` and `unix_timestamp` where the call gives none.
const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["date_format"])
        .usage("(timestamp or time, pattern): as text, in a Java pattern")
        .example("date_format(DATE '2024-02-29', 'EEE d MMM')", "Thu 29 Feb")
        .bind(bind_date_format)
        .can_fail()
        .helpers(legacy_text::HELPERS)
        .kernel(date_format_kernel),
    Definition::named(&["from_unixtime"])
        .usage("(seconds[, pattern]): that instant as text")
        .example("from_unixtime(90, 'HH:mm:ss')", "00:01:30")
        .bind(bind_from_unixtime)
        .can_fail()
        .kernel(from_unixtime_kernel),
    Definition::named(&["to_date"])
        .usage("(text[, pattern]): the date that it spells")
        .example("to_date('29/02/2024', 'dd/MM/yyyy')", "2024-02-29")
        .bind(|call| bind_parse(call, Date, OnFailure::Fail)),
    Definition::named(&["try_to_date"])
        .usage("(text[, pattern]): as to_date, or NULL")
        .example("try_to_date('2023-02-29')", "NULL")
        .bind(|call| bind_parse(call, Date, OnFailure::Null)),
    Definition::named(&["to_timestamp", "to_timestamp_ltz"])
        .usage("(text[, pattern]): the timestamp that it spells")
        .example(
            "to_timestamp('29/02/2024 10', 'dd/MM/yyyy HH')",
            "2024-02-29 10:00:00",
        )
        .bind(|call| bind_parse(call, Timestamp, OnFailure::Fail))
        .helpers(&[&PARSE_TIMESTAMP, &RELABEL]),
    Definition::named(&["to_timestamp_ntz"])
        .usage("(text[, pattern]): the timestamp without a zone that it spells")
        .example(
            "to_timestamp_ntz('2024-02-29 10:30')",
            "2024-02-29 10:30:00",
        )
        .bind(|call| bind_parse(call, TimestampNtz, OnFailure::Fail)),
    Definition::named(&["try_to_timestamp"])
        .usage("(text[, pattern]): as to_timestamp, or NULL")
        .example("try_to_timestamp('noon')", "NULL")
        .bind(|call| bind_parse(call, Timestamp, OnFailure::Null)),
    Definition::named(&["to_time"])
        .usage("(text[, pattern]): the time of day that it spells")
        .example("to_time('8.05 PM', 'h.mm a')", "20:05:00")
        .bind(bind_to_time)
        .helpers(&[&PARSE_TIME, &FORMAT_TIME]),
    Definition::named(&["try_to_time"])
        .usage("(text[, pattern]): as to_time, or NULL")
        .example("try_to_time('24:00')", "NULL")
        .bind(|call| bind_to_time(call.with_mode(Mode::Try))),
    Definition::named(&["unix_timestamp", "to_unix_timestamp"])
        .usage("([text, date or timestamp[, pattern]]): seconds since 1970")
        .example("unix_timestamp('1970-01-02', 'yyyy-MM-dd')", "86400")
        .bind(bind_unix_timestamp)
        .helpers(&[&EPOCH_SECONDS]),
];

/// Parses a text by a pattern. It reads the mode itself, because an invalid pattern fails even in
/// try mode.
static PARSE_TIMESTAMP: Function = Function::new("parse_timestamp")
    .can_fail()
    .reads_mode()
    .kernel(parse_kernel);

static PARSE_TIME: Function = Function::new("parse_time")
    .can_fail()
    .reads_mode()
    .kernel(parse_time_kernel);

static FORMAT_TIME: Function = Function::new("format_time").can_fail().kernel(|call| {
    formatting_kernel(call, |pattern, row, out| {
        pattern.write_time(out, row.int(0))
    })
});

/// Keeps the microseconds of a timestamp, and changes whether it has a zone.
static RELABEL: Function =
    Function::new("relabelled").kernel(|call| per_row(call, |row| row.int(0)));

/// The seconds since 1970. Unlike `unix_seconds`, it rounds toward zero.
static EPOCH_SECONDS: Function = Function::new("epoch_seconds")
    .printed_as("unix_timestamp")
    .kernel(|call| per_row(call, |row| row.int(0) / MICROS_PER_SECOND));

/// What a pattern is compiled for.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Format,
    Parse,
}

fn compile_pattern(text: &str, direction: Direction) -> Result<Pattern> {
    match direction {
        Direction::Format => Pattern::new(text),
        Direction::Parse => Pattern::for_parsing(text),
    }
}

/// Checks the pattern in the second operand, if it is a constant, and keeps it for the kernel.
fn keep_constant_pattern(call: Invocation, direction: Direction) -> Result<Invocation> {
    let pattern = call.operand(1).simplified();
    let Some(text) = pattern.as_text() else {
        return Ok(call);
    };
    let compiled = compile_pattern(text, direction)?;
    if direction == Direction::Format {
        let environment = call.environment;
        compiled.check_zone_is_named(environment.zone, Some(&environment.zone_name))?;
    }
    Ok(call.with_constant(Constant::Pattern(text.to_owned())))
}

/// The pattern in a call's second operand. One that is no constant is compiled for each row.
struct PatternOperand {
    constant: Option<Pattern>,
    direction: Direction,
    zone: Zone,
}

impl PatternOperand {
    fn new(call: &Call, direction: Direction) -> Result<Self> {
        let constant = call.text().map(|text| compile_pattern(text, direction));
        Ok(Self {
            constant: constant.transpose()?,
            direction,
            zone: call.zone,
        })
    }

    fn apply<V>(&self, row: &Row, rule: impl FnOnce(&Pattern) -> Result<V>) -> Result<V> {
        if let Some(pattern) = &self.constant {
            return rule(pattern);
        }
        let pattern = compile_pattern(row.text(1), self.direction)?;
        if self.direction == Direction::Format {
            pattern.check_zone_is_named(self.zone, None)?;
        }
        rule(&pattern)
    }
}

/// A kernel from a rule that writes by the pattern in the second operand.
fn formatting_kernel(
    call: &Call,
    rule: impl Fn(&Pattern, &Row, &mut String) -> Result<()> + Send + Sync + 'static,
) -> Result<Kernel> {
    let operand = PatternOperand::new(call, Direction::Format)?;
    per_text(call, move |row, out| {
        operand.apply(row, |pattern| rule(pattern, row, out))
    })
}

/// A kernel from a rule that reads by the pattern in the second operand.
fn parsing_kernel(
    call: &Call,
    rule: impl Fn(&Pattern, &Row) -> Result<Option<i64>> + Send + Sync + 'static,
) -> Result<Kernel> {
    let operand = PatternOperand::new(call, Direction::Parse)?;
    per_row(call, move |row| {
        operand.apply(row, |pattern| rule(pattern, row))
    })
}

fn bind_format(call: Invocation) -> Result<Expr> {
    if call.environment.semantics.time_parser == TimeParser::Legacy {
        return legacy_text::bind_format(call);
    }
    keep_constant_pattern(call, Direction::Format)?.returns(Text)
}

fn bind_date_format(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    if call.type_of(0).is_time() {
        let call = keep_constant_pattern(call.convert(1, &Text)?, Direction::Format)?;
        return call.with_function(&FORMAT_TIME).returns(Text);
    }
    let call = call.takes(&[Timestamp, Text])?;
    bind_format(call)
}

fn date_format_kernel(call: &Call) -> Result<Kernel> {
    let zone = call.zone;
    formatting_kernel(call, move |pattern, row, out| {
        pattern.write(out, row.int(0), zone)
    })
}

fn bind_from_unixtime(call: Invocation) -> Result<Expr> {
    let call = call.defaults(1, &[Expr::string(DEFAULT_PATTERN)])?;
    let call = call.takes(&[BigInt, Text])?;
    bind_format(call)
}

fn from_unixtime_kernel(call: &Call) -> Result<Kernel> {
    let zone = call.zone;
    formatting_kernel(call, move |pattern, row, out| {
        let instant = to_micros(row.int(0), MICROS_PER_SECOND)?;
        pattern.write(out, instant, zone)
    })
}

/// Binds `to_date` and its like, which give the type `target`. With a pattern they make a timestamp
/// first, and cast that.
fn bind_parse(call: Invocation, target: Type, on_failure: OnFailure) -> Result<Expr> {
    let call = call.arity(1..=2)?;
    if call.operands.len() == 1 {
        return bind_parse_as_cast(call, &target, on_failure);
    }

    let environment = call.environment;
    let timestamp_type = if target == TimestampNtz {
        TimestampNtz
    } else {
        Timestamp
    };
    let timestamp = if call.type_of(0).is_datetime() {
        reinterpret_as_timestamp(call, timestamp_type)?
    } else {
        let call = call.takes(&[Text, Text])?.with_mode(on_failure.mode());
        bind_parse_by_pattern(call.null_on_error_unless_ansi(), timestamp_type)?.folded()
    };
    environment.cast(timestamp, &target)
}

/// A TIMESTAMP_NTZ is newer than the legacy parser, and is never read by it.
fn bind_parse_by_pattern(call: Invocation, timestamp_type: Type) -> Result<Expr> {
    let call = match (call.environment.semantics.time_parser, &timestamp_type) {
        (TimeParser::Legacy, Timestamp) => return legacy_text::bind_parse(call),
        (TimeParser::Exception, Timestamp) => legacy_text::require_read_alike(call)?,
        _ => call,
    };
    keep_constant_pattern(call, Direction::Parse)?
        .with_function(&PARSE_TIMESTAMP)
        .returns(timestamp_type)
}

/// Without a pattern, parsing is a cast. Only TIMESTAMP takes a number as seconds since 1970, and
/// the other types read its digits as text.
fn bind_parse_as_cast(mut call: Invocation, target: &Type, on_failure: OnFailure) -> Result<Expr> {
    if call.type_of(0).is_numeric() && *target != Timestamp {
        call = call.convert(0, &Text)?;
    }
    call.environment
        .cast_or(call.operand(0), target, on_failure)
}

/// Given a date or a timestamp, Spark ignores the pattern. It keeps the microseconds, whether they
/// count in UTC or on a clock.
fn reinterpret_as_timestamp(mut call: Invocation, timestamp_type: Type) -> Result<Expr> {
    if call.type_of(0) == Date {
        call = call.convert(0, &Timestamp)?;
    }
    if call.type_of(0) == timestamp_type {
        return Ok(call.operand(0));
    }
    Ok(RELABEL.call(vec![call.operand(0)], timestamp_type).folded())
}

/// A zone in the text overrides the session's. A TIMESTAMP_NTZ ignores both.
fn parse_kernel(call: &Call) -> Result<Kernel> {
    let has_zone = call.returns == Timestamp;
    let session_zone = call.zone;
    let mode = call.mode;
    parsing_kernel(call, move |pattern, row| {
        let Some((local, named_zone)) = pattern.parse(row.text(0))? else {
            if mode == Mode::Try {
                return Ok(None);
            }
            bail!(
                "CANNOT_PARSE_TIMESTAMP",
                "'{}' does not fit the pattern '{}'. Use `try_to_timestamp` to get NULL instead.",
                row.text(0),
                row.text(1)
            );
        };
        let zone = if has_zone {
            named_zone.unwrap_or(session_zone)
        } else {
            Zone::UTC
        };
        Ok(Some(zone.instant(local)))
    })
}

/// Unlike `to_timestamp`, this converts no operand to text, and fails outside ANSI mode too.
fn bind_to_time(call: Invocation) -> Result<Expr> {
    let mut call = call.arity(1..=2)?;
    for position in 0..call.operands.len() {
        if !matches!(call.type_of(position), Text | Type::Null) {
            return Err(call.wrong_type(position, "STRING"));
        }
        call = call.convert(position, &Text)?;
    }
    if call.operands.len() == 2 {
        call = keep_constant_pattern(call, Direction::Parse)?;
    }
    call.with_function(&PARSE_TIME).returns(Type::TIME)
}

fn parse_time_kernel(call: &Call) -> Result<Kernel> {
    let mode = call.mode;
    let checked = move |time: Option<i64>, row: &Row| match time {
        None if mode != Mode::Try => Err(error!(
            "CANNOT_PARSE_TIME",
            "'{}' cannot be read as a time of day. Use `try_to_time` to get NULL instead.",
            row.text(0)
        )),
        time => Ok(time),
    };
    if call.operand_types.len() == 1 {
        return per_row(call, move |row| {
            checked(parse_time_of_day(row.text(0)), row)
        });
    }
    parsing_kernel(call, move |pattern, row| {
        checked(pattern.parse_time(row.text(0)), row)
    })
}

fn bind_unix_timestamp(call: Invocation) -> Result<Expr> {
    if call
        .operands
        .first()
        .is_some_and(|operand| operand.data_type().is_time())
    {
        return Err(call.wrong_type(0, "a string, a date or a timestamp"));
    }
    let environment = call.environment;
    let call = call.defaults(0, &[now(environment), Expr::string(DEFAULT_PATTERN)])?;
    let instant = bind_parse(call, Timestamp, OnFailure::Fail)?;
    Invocation::new(&EPOCH_SECONDS, vec![instant], environment).returns(BigInt)
}
