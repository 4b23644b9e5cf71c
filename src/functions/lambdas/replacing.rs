//! Replacing parts of a lambda that has been bound, as GROUP BY `k + 1` must in `x -> x + (k + 1)`.

use std::sync::Arc;

use itertools::Itertools;

use super::{FIRST_ARGUMENT, Lambda};
use crate::base::types::Type;
use crate::expr::{Column, Constant, Expr};

/// As [`Expr::replace`], but it also looks into the bodies of lambdas.
pub fn replace_also_in_lambdas(expr: &mut Expr, replacement: &impl Fn(&Expr) -> Option<Expr>) {
    if let Some(new) = replacement(expr) {
        *expr = new;
        return;
    }
    replace_in_body(expr, replacement);
    for child in expr.children_mut() {
        replace_also_in_lambdas(child, replacement);
    }
}

/// If `expr` is a call with a lambda, replaces parts of its body, and captures what that then reads.
fn replace_in_body(expr: &mut Expr, replacement: &impl Fn(&Expr) -> Option<Expr>) {
    let Expr::Call(call, operands) = expr else {
        return;
    };
    let Some(Constant::Lambda {
        body,
        parameters,
        first_captured,
    }) = call.constant.clone()
    else {
        return;
    };

    // A captured value that is no column must still be computed outside the body, and only once.
    let computed = operands[first_captured..]
        .iter()
        .filter(|value| value.as_column().is_none());
    let computed = computed.cloned().collect_vec();
    let mut stand_ins = Vec::new();
    let mut columns = Vec::new();
    for value in &operands[first_captured..] {
        let column = value.as_column().cloned().unwrap_or_else(|| {
            stand_ins.push(Column::new("captured", value.data_type()));
            stand_ins[stand_ins.len() - 1].clone()
        });
        columns.push(column);
    }

    let mut lambda = reopened(body, parameters, &columns);
    let body_before = lambda.body.clone();
    replace_also_in_lambdas(&mut lambda.body, replacement);
    if lambda.body == body_before {
        return;
    }

    let captured = stand_ins.iter().map(Column::expr).chain(lambda.captured());
    let captured = captured.unique().collect_vec();
    operands.truncate(first_captured);
    operands.extend(
        captured
            .iter()
            .map(|value| value.substituted(&stand_ins, &computed)),
    );
    let call = Arc::make_mut(call);
    call.operand_types = operands.iter().map(Expr::data_type).collect();
    call.constant = Some(Constant::Lambda {
        body: lambda.positional_body(&captured),
        parameters,
        first_captured,
    });
}

/// The lambda of a positional `body`, which reads new columns for its parameters, and `captured`.
fn reopened(mut body: Expr, parameter_count: usize, captured: &[Column]) -> Lambda {
    let position_of = |node: &Expr| match node {
        Expr::Local(number, _) => Some(number.checked_sub(FIRST_ARGUMENT)? as usize),
        _ => None,
    };
    let mut types = vec![Type::Null; parameter_count];
    body.for_each_node(&mut |node| {
        if let Some(data_type) = position_of(node).and_then(|position| types.get_mut(position)) {
            *data_type = node.data_type();
        }
    });

    let parameters = types
        .into_iter()
        .map(|data_type| Column::new("parameter", data_type));
    let parameters = parameters.collect_vec();
    let arguments = [&parameters[..], captured].concat();
    body.replace(&mut |node| Some(arguments[position_of(node)?].expr()));
    Lambda { parameters, body }
}
