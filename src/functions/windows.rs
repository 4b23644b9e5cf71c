//! Functions that need an OVER clause.

mod counter;

use super::{Definition, Emit, Invocation, Role};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::frame::WindowFrame;
use crate::expr::{AggregateCall, AggregateFunction, Column, Expr, WindowCall};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["row_number"])
        .usage("(): the row's place, from 1")
        .example(
            "SELECT row_number() OVER (ORDER BY x) FROM VALUES 4, 4, 7 AS t(x)",
            "1\n2\n3",
        )
        .bind_window(|call, emit| ranking(call.takes(&[])?, emit, AggregateFunction::RowNumber)),
    Definition::named(&["rank"])
        .usage("(): the place of the row's first peer")
        .example(
            "SELECT rank() OVER (ORDER BY x) FROM VALUES 4, 4, 7 AS t(x)",
            "1\n1\n3",
        )
        .bind_window(|call, emit| ranking(call.takes(&[])?, emit, AggregateFunction::Rank)),
    Definition::named(&["dense_rank"])
        .usage("(): the rank, without gaps after ties")
        .example(
            "SELECT dense_rank() OVER (ORDER BY x) FROM VALUES 4, 4, 7 AS t(x)",
            "1\n1\n2",
        )
        .bind_window(|call, emit| ranking(call.takes(&[])?, emit, AggregateFunction::DenseRank)),
    Definition::named(&["ntile"])
        .usage("(n): which of n even buckets the row is in")
        .example(
            "SELECT ntile(2) OVER (ORDER BY x) FROM VALUES 4, 4, 7 AS t(x)",
            "1\n1\n2",
        )
        .bind_window(|call, emit| {
            let call = positive_constant(call.defaults(0, &[Expr::int(1)])?, 0)?;
            ranking(call, emit, AggregateFunction::Ntile)
        }),
    Definition::named(&["percent_rank"])
        .usage("(): the rank, from 0 to 1")
        .example(
            "SELECT percent_rank() OVER (ORDER BY x) FROM VALUES 4, 4, 7 AS t(x)",
            "0.0\n0.0\n1.0",
        )
        .bind_window(|call, emit| relative_rank(call, emit, AggregateFunction::PercentRank)),
    Definition::named(&["cume_dist"])
        .usage("(): the share of rows up to the row's last peer")
        .example(
            "SELECT round(cume_dist() OVER (ORDER BY x), 2) FROM VALUES 4, 4, 7 AS t(x)",
            "0.67\n0.67\n1.0",
        )
        .bind_window(|call, emit| relative_rank(call, emit, AggregateFunction::CumeDist)),
    Definition::named(&["lag"])
        .usage("(value[, offset[, default]]): the value in an earlier row")
        .example(
            "SELECT lag(x) OVER (ORDER BY x) FROM VALUES 4, 4, 7 AS t(x)",
            "NULL\n4\n4",
        )
        .bind_window(|call, emit| neighbour(call, emit, AggregateFunction::Lag)),
    Definition::named(&["lead"])
        .usage("(value[, offset[, default]]): the value in a later row")
        .example(
            "SELECT lead(x, 1, 0) OVER (ORDER BY x) FROM VALUES 4, 4, 7 AS t(x)",
            "4\n7\n0",
        )
        .bind_window(|call, emit| neighbour(call, emit, AggregateFunction::Lead)),
    Definition::named(&["counter_diff"])
        .usage("(value[, start_time]): a counter's increase since its last value, or NULL at a reset")
        .example(
            "SELECT counter_diff(x) OVER (ORDER BY i) FROM VALUES (1, 4), (2, 7), (3, 2) AS t(i, x)",
            "NULL\n3\nNULL",
        )
        .parameters_with_defaults(&["value", "start_time"], || vec![Expr::null(Type::Null)])
        .bind_window(counter::bind)
        .helpers(&[&counter::INCREASE]),
    Definition::named(&["nth_value"])
        .usage("(value, n): the value in the frame's nth row")
        .example(
            "SELECT nth_value(x, 3) OVER (ORDER BY x) FROM VALUES 4, 4, 7 AS t(x)",
            "NULL\nNULL\n7",
        )
        .role(Role::ReadsFrame)
        .bind_window(|call, emit| {
            let call = positive_constant(call.arity(2..=2)?, 1)?;
            let returns = call.type_of(0);
            Ok(emit(window_call(
                call,
                AggregateFunction::NthValue,
                returns,
            )))
        }),
];

fn window_call(call: Invocation, function: AggregateFunction, returns: Type) -> AggregateCall {
    AggregateCall {
        ignore_nulls: call.ignore_nulls,
        ..AggregateCall::new(call.name, function, call.operands, returns)
    }
}

/// Requires a positive constant, and makes it a BIGINT literal.
fn positive_constant(call: Invocation, position: usize) -> Result<Invocation> {
    let mut call = call.convert(position, &Type::BigInt)?;
    let literal = call.constant(position)?;
    if literal.as_integer().is_none_or(|count| count < 1) {
        bail!(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "Argument {} of `{}` must be positive.",
            position + 1,
            call.name
        );
    }
    call.operands[position] = literal;
    Ok(call)
}

fn ranking(call: Invocation, emit: Emit, function: AggregateFunction) -> Result<Expr> {
    Ok(emit(window_call(call, function, Type::Int)))
}

fn relative_rank(call: Invocation, emit: Emit, function: AggregateFunction) -> Result<Expr> {
    Ok(emit(window_call(call.takes(&[])?, function, Type::Double)))
}

/// A `row_number()` that costql adds to a plan for its own use, and the column of its result.
pub fn row_numbers() -> (WindowCall, Column) {
    let function = AggregateFunction::RowNumber;
    let call = WindowCall {
        call: AggregateCall::new("row_number", function, Vec::new(), Type::Int),
        frame: WindowFrame::UP_TO_ROW,
    };
    (call, Column::new("row_number", Type::Int))
}

/// Binds `lag` or `lead`.
fn neighbour(call: Invocation, emit: Emit, function: AggregateFunction) -> Result<Expr> {
    let call = call.defaults(1, &[Expr::int(1), Expr::null(Type::Null)])?;
    let returns = call.type_of(0);
    let mut call = call.takes(&[returns.clone(), Type::BigInt, returns.clone()])?;
    let offset = constant_offset(&call)?;
    call.operands[1] = Expr::bigint(offset);
    // With no row to step over, there is no NULL to skip.
    call.ignore_nulls &= offset != 0;

    let default = call.operand(2).simplified();
    if default.as_literal().is_some() {
        call.operands[2] = default;
        return Ok(emit(window_call(call, function, returns)));
    }

    // A window takes only a constant default, so a second call finds whether the row exists.
    call.operands.truncate(2);
    let probe = if call.ignore_nulls {
        call.operand(0)
    } else {
        Expr::boolean(true)
    };
    let value = window_call(call, function, returns);
    let exists = AggregateCall {
        returns: probe.data_type(),
        operands: vec![probe, Expr::bigint(offset)],
        ..value.clone()
    };
    Ok(Expr::when(emit(exists).present(), emit(value), default))
}

fn constant_offset(call: &Invocation) -> Result<i64> {
    let Some(offset) = call.constant(1)?.as_integer() else {
        bail!(
            "DATATYPE_MISMATCH.UNEXPECTED_NULL",
            "The offset of `{}` cannot be NULL.",
            call.name
        );
    };
    if i32::try_from(offset).is_err() {
        bail!(
            "CAST_OVERFLOW",
            "The offset of `{}` must fit in an INT, but it is {offset}.",
            call.name
        );
    }
    Ok(offset)
}
