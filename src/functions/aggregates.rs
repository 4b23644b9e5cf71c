//! Spark's aggregates. Each is bound to an expression over a few plain ones, which are listed in
//! [`AggregateFunction`].

pub mod bitmaps;
pub mod folds;
pub mod frequent;
pub mod histogram;
pub mod lists;
pub mod ordered;
pub mod percentiles;
pub mod picks;
pub mod statistics;
pub mod top;
pub mod vectors;

use super::arithmetic::{Operator, null_on_error, overflow};
use super::cast::OnFailure;
use super::checked_sum::sum_lists;
use super::collections::empty_array;
use super::raising::null_after_reading;
use super::{BindOverRows, Definition, Emit, Invocation, Kind, Role, decimal};
use crate::base::error::Result;
use crate::base::types::{MAX_PRECISION, Type};
use crate::expr::kernel::{Kernel, per_batch, per_row};
use crate::expr::ordering::{carried, keyed};
use crate::expr::{AggregateCall, AggregateFunction, Call, Expr, Function, Notation, Overflow};

/// Spark's sum of decimals has this many more digits: room for ten billion rows.
const SUM_EXTRA_DIGITS: u8 = 10;

/// Spark's mean of decimals has this many more digits after the point.
const MEAN_EXTRA_DIGITS: u8 = 4;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["count"])
        .usage("(value, ...): the rows in which no value is NULL")
        .example("SELECT count(x) FROM VALUES 1, 3, 5 AS t(x)", "3")
        .role(Role::Count)
        .bind_aggregate(|call, emit| Ok(emit(count(call.arity(1..=usize::MAX)?)?))),
    Definition::named(&["count_if"])
        .usage("(condition): the rows that meet it")
        .example("SELECT count_if(x > 2) FROM VALUES 1, 3, 5 AS t(x)", "2")
        .bind_aggregate(|call, emit| {
            let condition = call.takes(&[Type::Boolean])?.operand(0);
            Ok(emit(count_rows(Some(condition))))
        }),
    Definition::named(&["approx_count_distinct"])
        .usage("(value[, error]): the distinct values; costql counts exactly")
        .example(
            "SELECT approx_count_distinct(x) FROM VALUES 1, 3, 5 AS t(x)",
            "3",
        )
        .bind_aggregate(|call, emit| {
            let mut call = call.arity(1..=2)?;
            call.operands.truncate(1);
            Ok(emit(AggregateCall {
                distinct: true,
                ..count(call)?
            }))
        }),
    Definition::named(&["sum"])
        .usage("(x): the sum")
        .example("SELECT sum(x) FROM VALUES 1, 3, 5 AS t(x)", "9")
        .bind_aggregate(sum),
    Definition::named(&["try_sum"])
        .usage("(x): the sum, or NULL on overflow")
        .example("SELECT try_sum(x) FROM VALUES 1, 3, 5 AS t(x)", "9")
        .bind_aggregate(try_sum)
        .helpers(&[&SUM_OF_LIST]),
    Definition::named(&["avg", "mean"])
        .usage("(x): the mean")
        .example("SELECT avg(x) FROM VALUES 1, 3, 5 AS t(x)", "3.0")
        .bind_aggregate(|call, emit| average(call, emit, sum))
        .helpers(&[&DOUBLE_MEAN, &DECIMAL_MEAN]),
    Definition::named(&["try_avg"])
        .usage("(x): the mean, or NULL on overflow")
        .example("SELECT try_avg(x) FROM VALUES 1, 3, 5 AS t(x)", "3.0")
        .bind_aggregate(|call, emit| Ok(null_on_error("try_avg", average(call, emit, try_sum)?))),
    Definition::named(&["min"])
        .usage("(value): the smallest")
        .example("SELECT min(x) FROM VALUES 1, 3, 5 AS t(x)", "1")
        .bind_aggregate(|call, emit| extreme(call, emit, AggregateFunction::Min))
        .helpers(&[&ORDERED_BITS, &FROM_ORDERED_BITS]),
    Definition::named(&["max"])
        .usage("(value): the largest")
        .example("SELECT max(x) FROM VALUES 1, 3, 5 AS t(x)", "5")
        .bind_aggregate(|call, emit| extreme(call, emit, AggregateFunction::Max)),
    Definition::named(&["min_by"])
        .usage("(value, key[, k]): the value in the row with the smallest key, or those of k rows")
        .example("SELECT min_by(x, -x) FROM VALUES 1, 3, 5 AS t(x)", "5")
        .bind_aggregate(|call, emit| extreme_by(call, emit, AggregateFunction::MinBy)),
    Definition::named(&["max_by"])
        .usage("(value, key[, k]): the value in the row with the largest key, or those of k rows")
        .example("SELECT max_by(x, -x) FROM VALUES 1, 3, 5 AS t(x)", "1")
        .bind_aggregate(|call, emit| extreme_by(call, emit, AggregateFunction::MaxBy)),
    Definition::named(&["first", "first_value", "any_value"])
        .usage("(value[, ignore_nulls]): the value in the first row")
        .example("SELECT first(x) FROM VALUES 1, 3, 5 AS t(x)", "1")
        .bind_aggregate(|call, emit| pick(call, emit, "first", AggregateFunction::First)),
    Definition::named(&["last", "last_value"])
        .usage("(value[, ignore_nulls]): the value in the last row")
        .example("SELECT last(x) FROM VALUES 1, 3, 5 AS t(x)", "5")
        .bind_aggregate(|call, emit| pick(call, emit, "last", AggregateFunction::Last)),
    Definition::named(&["bool_and", "every"])
        .usage("(condition): whether it always holds")
        .example(
            "SELECT bool_and(x > 2) FROM VALUES 1, 3, 5 AS t(x)",
            "false",
        )
        .bind_aggregate(|call, emit| {
            same_type(
                call.takes(&[Type::Boolean])?,
                emit,
                AggregateFunction::BoolAnd,
            )
        }),
    Definition::named(&["bool_or", "any", "some"])
        .usage("(condition): whether it ever holds")
        .example("SELECT bool_or(x > 2) FROM VALUES 1, 3, 5 AS t(x)", "true")
        .bind_aggregate(|call, emit| {
            same_type(
                call.takes(&[Type::Boolean])?,
                emit,
                AggregateFunction::BoolOr,
            )
        }),
    Definition::named(&["bit_and"])
        .usage("(integer): the bits set in all")
        .example("SELECT bit_and(x) FROM VALUES 1, 3, 5 AS t(x)", "1")
        .bind_aggregate(|call, emit| {
            same_type(one_integer(call)?, emit, AggregateFunction::BitAnd)
        }),
    Definition::named(&["bit_or"])
        .usage("(integer): the bits set in any")
        .example("SELECT bit_or(x) FROM VALUES 1, 3, 5 AS t(x)", "7")
        .bind_aggregate(|call, emit| same_type(one_integer(call)?, emit, AggregateFunction::BitOr)),
    Definition::named(&["bit_xor"])
        .usage("(integer): the bits set an odd number of times")
        .example("SELECT bit_xor(x) FROM VALUES 1, 3, 5 AS t(x)", "7")
        .bind_aggregate(|call, emit| {
            same_type(one_integer(call)?, emit, AggregateFunction::BitXor)
        }),
    Definition::named(&["collect_list", "array_agg"])
        .usage("(value): an array of the values that are not NULL")
        .example(
            "SELECT collect_list(x) FROM VALUES 1, 3, 5 AS t(x)",
            "[1, 3, 5]",
        )
        .bind_aggregate(collect),
    Definition::named(&["collect_set"])
        .usage("(value): an array of the distinct values that are not NULL")
        .example(
            "SELECT size(collect_set(x % 2)) FROM VALUES 1, 3, 5 AS t(x)",
            "1",
        )
        .bind_aggregate(|call, emit| {
            collect(call, &mut |list| {
                emit(AggregateCall {
                    distinct: true,
                    ..list
                })
            })
        }),
    Definition::named(&["grouping"])
        .usage("(key): 1 if the row's grouping set leaves the key out, else 0")
        .example(
            "SELECT id, grouping(id) FROM range(1) GROUP BY ROLLUP(id) ORDER BY 2",
            "0\t0\nNULL\t1",
        )
        .kind(Kind::Grouping(|| Type::TinyInt)),
    Definition::named(&["grouping_id"])
        .usage("([key, ...]): `grouping` of each key, as the bits of one number")
        .example(
            "SELECT id, grouping_id() FROM range(1) GROUP BY ROLLUP(id) ORDER BY 2",
            "0\t0\nNULL\t1",
        )
        .kind(Kind::Grouping(|| Type::BigInt)),
];

pub fn count_rows(filter: Option<Expr>) -> AggregateCall {
    AggregateCall {
        filter,
        ..count_values(Expr::int(1))
    }
}

fn count_values(value: Expr) -> AggregateCall {
    AggregateCall::new("count", AggregateFunction::Count, vec![value], Type::BigInt)
}

pub fn any_value(value: Expr) -> AggregateCall {
    let returns = value.data_type();
    AggregateCall::new("first", AggregateFunction::First, vec![value], returns)
}

/// An array of the values that are not NULL, or NULL if there are none.
pub fn list_of(value: Expr) -> AggregateCall {
    let filter = Some(value.clone().present());
    let returns = Type::array_of(value.data_type());
    let list = AggregateCall::new(
        "collect_list",
        AggregateFunction::CollectList,
        vec![value],
        returns,
    );
    AggregateCall { filter, ..list }
}

fn count(call: Invocation) -> Result<AggregateCall> {
    let counted = match call.operands.as_slice() {
        [only] if only.data_type() == Type::Null => null_after_reading(only.clone(), Type::Int),
        [only] => only.clone(),
        several => {
            let all_present = Expr::And(several.iter().cloned().map(Expr::present).collect());
            let together = call.environment.call("struct", several.to_vec())?;
            together.only_if(all_present)
        }
    };
    Ok(count_values(counted))
}

/// Emits a call whose result has the type of its first operand.
fn same_type(call: Invocation, emit: Emit, function: AggregateFunction) -> Result<Expr> {
    let returns = call.type_of(0);
    Ok(emit(AggregateCall::new(
        call.name,
        function,
        call.operands,
        returns,
    )))
}

fn one_integer(call: Invocation) -> Result<Invocation> {
    let call = call.arity(1..=1)?;
    if !call.type_of(0).is_integral() {
        return Err(call.wrong_type(0, "an integer"));
    }
    Ok(call)
}

/// Requires one operand that can be summed. A timestamp counts as its seconds since 1970.
fn takes_summand(call: Invocation) -> Result<Invocation> {
    let mut call = call.arity(1..=1)?;
    if call.type_of(0) == Type::Timestamp {
        call.operands[0] = call.environment.cast(call.operand(0), &Type::Double)?;
    }
    call.takes_number_or_interval()
}

fn sum(call: Invocation, emit: Emit) -> Result<Expr> {
    let call = takes_summand(call)?;
    let returns = match call.type_of(0) {
        Type::Decimal(precision, scale) if precision + SUM_EXTRA_DIGITS <= MAX_PRECISION => {
            // DataFusion widens a decimal by the same ten digits, so the operand needs no cast.
            let returns = Type::Decimal(precision + SUM_EXTRA_DIGITS, scale);
            let sum = AggregateCall::sum(call.operand(0), returns, Overflow::Unchecked);
            return Ok(emit(sum));
        }
        Type::Decimal(_, scale) => Type::Decimal(MAX_PRECISION, scale),
        Type::Float | Type::Double => Type::Double,
        integer if integer.is_integral() => Type::BigInt,
        interval => interval,
    };
    let overflow = match returns {
        Type::Double => Overflow::Unchecked,
        _ if returns.is_numeric() && !call.environment.is_ansi() => Overflow::Legacy,
        _ => Overflow::Checked,
    };
    let operand = call.environment.cast(call.operand(0), &returns)?;
    Ok(emit(AggregateCall::sum(operand, returns, overflow)))
}

fn try_sum(call: Invocation, emit: Emit) -> Result<Expr> {
    let call = call.takes_number_or_interval()?;
    let environment = call.environment;
    let returns = match call.type_of(0) {
        integer if integer.is_integral() => {
            // As decimals, the integers are summed without overflow.
            let total = sum(call.convert(0, &Type::Decimal(20, 0))?, emit)?;
            return environment.cast_or(total, &Type::BigInt, OnFailure::Null);
        }
        Type::Decimal(precision, scale) if precision + SUM_EXTRA_DIGITS > MAX_PRECISION => {
            Type::Decimal(MAX_PRECISION, scale)
        }
        interval if interval.is_interval() => interval,
        _ => return sum(call, emit),
    };

    let operand = environment.cast(call.operand(0), &returns)?;
    if call.is_over_window && returns.is_numeric() {
        return Ok(emit(AggregateCall::sum(operand, returns, Overflow::Legacy)));
    }
    // No wider type holds the total, so the values are collected, and summed by a scalar function.
    let values = emit(list_of(operand));
    let total = SUM_OF_LIST.call(vec![values], returns);
    Ok(null_on_error(call.name, total))
}

static SUM_OF_LIST: Function = Function::new("sum_of_list").can_fail().kernel(|call| {
    let returns = call.returns.clone();
    per_batch(move |operands, _| sum_lists(&operands[0].array, &returns))
});

/// Divides the total that `bind_sum` gives by a count.
fn average(call: Invocation, emit: Emit, bind_sum: BindOverRows) -> Result<Expr> {
    let mut call = takes_summand(call)?;
    if call.type_of(0).is_integral() {
        call = call.convert(0, &Type::Double)?;
    }
    let environment = call.environment;
    let source = call.type_of(0);
    let rows = emit(count_values(call.operand(0)));
    let total = bind_sum(call, emit)?;

    match source {
        Type::Decimal(precision, scale) => {
            let precision = (precision + MEAN_EXTRA_DIGITS).min(MAX_PRECISION);
            let scale = (scale + MEAN_EXTRA_DIGITS).min(MAX_PRECISION);
            Invocation::new(&DECIMAL_MEAN, vec![total, rows], environment)
                .safe_if(precision < MAX_PRECISION)
                .null_on_error_unless_ansi()
                .returns(Type::Decimal(precision, scale))
        }
        Type::YearMonth(..) | Type::DayTime(..) => {
            environment.arithmetic(total, Operator::Divide, rows)
        }
        _ => Invocation::new(&DOUBLE_MEAN, vec![total, rows], environment).returns(Type::Double),
    }
}

/// A total over a count. The total of no rows is NULL, so the count is never zero.
static DOUBLE_MEAN: Function = Function::new("double_mean")
    .printed_as("/")
    .notation(Notation::Infix)
    .kernel(|call| per_row(call, |row| row.double(0) / row.double(1)));

static DECIMAL_MEAN: Function = Function::new("decimal_mean")
    .printed_as("/")
    .notation(Notation::Infix)
    .can_fail()
    .kernel(decimal_mean_kernel);

fn decimal_mean_kernel(call: &Call) -> Result<Kernel> {
    let Type::Decimal(_, total_scale) = call.operand_types[0] else {
        unreachable!("the total is a decimal")
    };
    let Type::Decimal(precision, scale) = call.returns else {
        unreachable!("the mean is a decimal")
    };
    per_row(call, move |row| {
        decimal::shifted_quotient(row.decimal(0), scale - total_scale, row.decimal(1))
            .and_then(|mean| decimal::fit(mean, precision))
            .ok_or_else(|| overflow("avg", &Type::Decimal(precision, scale)))
    })
}

/// Flips a double's bits so that they order as an integer's do. It is its own inverse.
pub fn ordered_bits(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

static ORDERED_BITS: Function = Function::new("ordered_bits")
    .notation(Notation::Hidden)
    .kernel(|call| {
        per_row(call, |row| {
            let value = row.double(0);
            let value = if value.is_nan() { f64::NAN } else { value };
            ordered_bits(value.to_bits() as i64)
        })
    });

static FROM_ORDERED_BITS: Function = Function::new("from_ordered_bits")
    .notation(Notation::Hidden)
    .kernel(|call| per_row(call, |row| f64::from_bits(ordered_bits(row.int(0)) as u64)));

fn extreme(call: Invocation, emit: Emit, function: AggregateFunction) -> Result<Expr> {
    let mut call = call.arity(1..=1)?.orderable(0)?;
    let value = call.operand(0);
    match value.data_type() {
        Type::Null => {
            // The query must still be an aggregation, and an `assert_true` must still run.
            let rows = emit(count(call)?);
            Ok(null_after_reading(rows, Type::Null))
        }
        // DataFusion has no one place for NaN, which to Spark is the largest number.
        float if float.is_floating() => {
            call.operands[0] = ORDERED_BITS.call(vec![value], Type::BigInt);
            let bits = same_type(call, emit, function)?;
            Ok(FROM_ORDERED_BITS.call(vec![bits], float))
        }
        nested if nested.is_nested() => {
            call.operands[0] = keyed(value.clone(), value, Notation::Hidden);
            Ok(carried(same_type(call, emit, function)?, nested))
        }
        _ => same_type(call, emit, function),
    }
}

fn extreme_by(call: Invocation, emit: Emit, function: AggregateFunction) -> Result<Expr> {
    let call = call.arity(2..=3)?;
    if call.operands.len() == 3 {
        return top::bind_top_values(call, emit, function == AggregateFunction::MaxBy);
    }
    let mut call = call.orderable(1)?;
    let returns = call.type_of(0);
    call.operands = vec![keyed(call.operand(1), call.operand(0), Notation::Call)];
    Ok(carried(same_type(call, emit, function)?, returns))
}

/// Binds `first` or `last`, which is printed as `name` whichever alias called it.
fn pick(
    call: Invocation,
    emit: Emit,
    name: &'static str,
    function: AggregateFunction,
) -> Result<Expr> {
    let call = call
        .defaults(1, &[Expr::boolean(false)])?
        .convert(1, &Type::Boolean)?;
    let mut picked = AggregateCall::new(name, function, vec![call.operand(0)], call.type_of(0));
    picked.ignore_nulls = call.ignore_nulls || call.constant(1)?.as_boolean() == Some(true);
    Ok(emit(picked))
}

fn collect(call: Invocation, emit: Emit) -> Result<Expr> {
    let call = call.arity(1..=1)?;
    let mut list = list_of(call.operand(0));
    if call.respect_nulls {
        list.filter = None;
    }
    Ok(emit(list).or_else(empty_array(call.type_of(0))))
}
