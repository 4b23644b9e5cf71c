//! CAST and TRY_CAST: which casts exist, and how one is bound. `convert` and `from_text` compute
//! them, and `legacy` has what differs outside ANSI mode. Those of VARIANT are in `from_variant`
//! and `to_variant`.

mod convert;
mod from_text;
mod from_variant;
mod legacy;
#[cfg(test)]
mod tests;
mod to_variant;

use super::coercion::all_field_pairs;
use super::decimal::Digits;
use super::raising::null_after;
use super::{Definition, Environment, Invocation, Role};
use crate::base::error::{Error, Result, error};
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::{Expr, Function, Mode, Notation};
pub use convert::Cast;
pub use from_variant::VariantCast;
use to_variant::casts_to_variant;
pub use to_variant::{has_variant_form, scalar_at, to_variants};

pub static FUNCTIONS: &[Definition] = &[
    cast_function(&["bigint"])
        .example("bigint('42')", "42")
        .bind(|call| cast_to(call, Type::BigInt)),
    cast_function(&["binary"])
        .example("hex(binary('A'))", "41")
        .bind(|call| cast_to(call, Type::Binary)),
    cast_function(&["boolean"])
        .example("boolean('yes')", "true")
        .bind(|call| cast_to(call, Type::Boolean)),
    cast_function(&["date"])
        .example("date('2024-02-29 10:00')", "2024-02-29")
        .bind(|call| cast_to(call, Type::Date)),
    cast_function(&["decimal"])
        .example("decimal(4.6)", "5")
        .bind(|call| cast_to(call, Type::Decimal(10, 0))),
    cast_function(&["double"])
        .example("double('1e3')", "1000.0")
        .bind(|call| cast_to(call, Type::Double)),
    cast_function(&["float"])
        .example("float('0.5')", "0.5")
        .bind(|call| cast_to(call, Type::Float)),
    cast_function(&["int"])
        .example("int(4.6)", "4")
        .bind(|call| cast_to(call, Type::Int)),
    cast_function(&["smallint"])
        .example("smallint('42')", "42")
        .bind(|call| cast_to(call, Type::SmallInt)),
    cast_function(&["string"])
        .example("string(array(4, 7))", "[4, 7]")
        .role(Role::CastToString)
        .bind(|call| cast_to(call, Type::String)),
    cast_function(&["time"])
        .example("time('8:05 PM')", "20:05:00")
        .bind(|call| cast_to(call, Type::TIME)),
    cast_function(&["timestamp"])
        .example("timestamp('2024-02-29')", "2024-02-29 00:00:00")
        .bind(|call| cast_to(call, Type::Timestamp)),
    cast_function(&["tinyint"])
        .example("tinyint('42')", "42")
        .bind(|call| cast_to(call, Type::TinyInt)),
    Definition::named(&["typeof"])
        .usage("(value): the name of the value's type")
        .example("typeof(1.50)", "decimal(3,2)")
        .role(Role::TypeOf)
        .bind(|call| Ok(Expr::string(call.arity(1..=1)?.type_of(0).to_string()))),
];

const fn cast_function(names: &'static [&'static str]) -> Definition {
    Definition::named(names)
        .usage("(value): the value cast to this type")
        .role(Role::Cast)
}

fn cast_to(call: Invocation, target: Type) -> Result<Expr> {
    let call = call.arity(1..=1)?;
    call.environment.cast(call.operand(0), &target)
}

pub static OPERATORS: &[&Function] = &[&CAST, &INSERT_CAST, &WIDENING_CAST];

const fn cast_operator(id: &'static str) -> Function {
    Function::new(id)
        .printed_as("cast")
        .notation(Notation::Cast)
        .reads_mode()
}

static CAST: Function = cast_operator("cast")
    .can_fail()
    .kernel(|call| Cast::for_call(call).into_kernel());

/// The cast of a value to the type of the column that it is stored in.
static INSERT_CAST: Function = cast_operator("insert_cast").can_fail().kernel(|call| {
    let mut cast = Cast::for_call(call);
    cast.on_failure = OnFailure::FailInsert;
    cast.into_kernel()
});

/// A cast that keeps order and loses nothing, so that a comparison can be moved under it.
static WIDENING_CAST: Function = cast_operator("widening_cast")
    .kernel(|call| Cast::for_call(call).into_kernel())
    .inverse(|call| {
        let inverse = Cast {
            source: call.returns.clone(),
            target: call.operand_types[0].clone(),
            zone: call.zone,
            on_failure: OnFailure::Null,
        };
        inverse.into_kernel()
    });

/// What a cast does with a value that it cannot convert.
#[derive(Clone, Copy, PartialEq)]
pub enum OnFailure {
    /// Fails. A cast that is bound outside ANSI mode takes this for `Legacy`.
    Fail,
    Null,
    /// Gives what Spark does outside ANSI mode: mostly NULL, or an integer that has wrapped around.
    Legacy,
    /// Fails with the class that Spark uses in INSERT.
    FailInsert,
}

impl OnFailure {
    pub fn mode(self) -> Mode {
        match self {
            OnFailure::Fail | OnFailure::FailInsert => Mode::Ansi,
            OnFailure::Null => Mode::Try,
            OnFailure::Legacy => Mode::Legacy,
        }
    }
}

impl Environment {
    pub fn cast(&self, operand: Expr, target: &Type) -> Result<Expr> {
        self.cast_or(operand, target, OnFailure::Fail)
    }

    /// Binds a cast, and folds it if the operand is a literal.
    pub fn cast_or(&self, operand: Expr, target: &Type, on_failure: OnFailure) -> Result<Expr> {
        let source = operand.data_type();
        if source == *target {
            return Ok(operand);
        }
        let on_failure = match on_failure {
            OnFailure::Fail if !self.is_ansi() => OnFailure::Legacy,
            other => other,
        };
        if source.is_time() && target.is_timestamp() {
            return self.cast(self.today_at(operand)?, target);
        }
        if !cast_exists(&source, target, on_failure) {
            return Err(impossible_cast(&operand, target, on_failure));
        }
        if source == Type::Null {
            return Ok(null_after(operand, target.clone()));
        }
        if source == Type::String
            && target.is_datetime()
            && let Some(text) = operand.as_text()
            && let Some(moment) = self.named_moment(text, target)
        {
            return Ok(moment);
        }

        let is_widening =
            is_lossless(&source, target) || is_relabelling(&source, target, self.zone);
        let always_succeeds = *target == Type::String
            || (source.is_numeric() && target.is_floating())
            || (source.is_datetime() && target.is_datetime())
            || (source != Type::String && target.is_time())
            || *target == Type::CalendarInterval;
        let never_fails = match on_failure {
            OnFailure::Fail | OnFailure::FailInsert => false,
            OnFailure::Null => true,
            OnFailure::Legacy => !legacy::can_fail(&source, target),
        };
        let function = if is_widening {
            &WIDENING_CAST
        } else if on_failure == OnFailure::FailInsert {
            &INSERT_CAST
        } else {
            &CAST
        };
        let mut call = Invocation::new(function, vec![operand], self)
            .with_mode(on_failure.mode())
            .safe_if(always_succeeds || never_fails);
        if on_failure == OnFailure::Null {
            call.name = "try_cast";
        }
        Ok(call.returns(target.clone())?.folded())
    }

    /// The TIMESTAMP_NTZ of a time on the day on which the statement started.
    fn today_at(&self, time: Expr) -> Result<Expr> {
        let today = self.call("current_date", Vec::new())?;
        Ok(self.call("make_timestamp_ntz", vec![today, time])?.folded())
    }
}

fn impossible_cast(operand: &Expr, target: &Type, on_failure: OnFailure) -> Error {
    let source = operand.data_type();
    let class = match (&source, target) {
        (Type::Date, number) | (number, Type::Date)
            if number.is_numeric() && on_failure != OnFailure::Legacy =>
        {
            "DATATYPE_MISMATCH.CAST_WITH_FUNC_SUGGESTION"
        }
        _ => "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION",
    };
    error!(
        class,
        "Cannot cast \"{operand}\" from {} to {}.",
        source.sql(),
        target.sql()
    )
}

fn cast_exists(source: &Type, target: &Type, on_failure: OnFailure) -> bool {
    if on_failure == OnFailure::Legacy {
        legacy::exists(source, target)
    } else {
        can_cast(source, target)
    }
}

fn can_cast(source: &Type, target: &Type) -> bool {
    use Type::*;
    match (source, target) {
        (Null, _) | (_, String) => true,
        (Variant, _) => has_variant_form(target),
        (_, Variant) => casts_to_variant(source),
        (Array(source), Array(target)) => can_cast(source, target),
        (Map(key1, value1), Map(key2, value2)) => can_cast(key1, key2) && can_cast(value1, value2),
        (Struct(source), Struct(target)) => all_field_pairs(source, target, can_cast),
        (String, _) => !target.is_nested() && *target != Null,
        (YearMonth(..), YearMonth(..)) | (DayTime(..), DayTime(..)) => true,
        (Time(_) | Timestamp | TimestampNtz, Time(_)) => true,
        (Time(_), other) => other.as_decimal().is_some(),
        (Boolean | Timestamp, other) | (other, Boolean | Timestamp) if other.is_numeric() => true,
        (YearMonth(..) | DayTime(..), other) | (other, YearMonth(..) | DayTime(..)) => {
            other.as_decimal().is_some()
        }
        _ => {
            source == target
                || (source.is_numeric() && target.is_numeric())
                || (source.is_datetime() && target.is_datetime())
        }
    }
}

/// Whether different values stay different, and in their order.
pub fn is_lossless(source: &Type, target: &Type) -> bool {
    match (source, target) {
        (Type::Decimal(..), _) if target.is_integral() => false,
        _ if let (Some(source), Some(target)) =
            (Digits::of_type(source), Digits::of_type(target)) =>
        {
            target.scale >= source.scale && target.whole() >= source.whole()
        }
        (Type::TinyInt | Type::SmallInt | Type::Int | Type::Float, Type::Double) => true,
        (Type::Date, Type::Timestamp | Type::TimestampNtz) => true,
        (Type::Time(source), Type::Time(target)) => source <= target,
        _ => false,
    }
}

/// Whether a cast changes only the type. In UTC, an instant and its local time are one number.
fn is_relabelling(source: &Type, target: &Type, zone: Zone) -> bool {
    zone.is_utc()
        && matches!(
            (source, target),
            (Type::Timestamp, Type::TimestampNtz) | (Type::TimestampNtz, Type::Timestamp)
        )
}

/// `value`, if it lies in the range of an integer or interval type.
#[inline]
pub fn in_range(value: i128, target: &Type) -> Option<i64> {
    let limit = 1i128 << (8 * target.default_size() - 1);
    (-limit..limit).contains(&value).then_some(value as i64)
}
