//! Functions that take a lambda. Its body is evaluated once for a whole batch's elements.

use std::hash::BuildHasher;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, ListArray, UInt32Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{filter, take};
use itertools::Itertools;

use super::arrays::array_at;
use super::{Builder, Definition, Invocation};
use crate::error::{Error, Result};
use crate::expr::compile::Frame;
use crate::expr::kernel::Operand;
use crate::expr::{Column, Expr, Function};
use crate::types::Type;

const fn with_lambda(names: &'static str, usage: &'static str, build: BuildWithLambda) -> Definition {
    Definition { names, usage, builder: Builder::WithLambda(build) }
}

pub const FUNCTIONS: &[Definition] = &[
    with_lambda(
        "transform",
        "(array, x -> value) or (array, (x, i) -> value): the value for each element",
        |call, bind| {
            let (call, lambda) = over_elements(call, bind, 2)?;
            let element = lambda.body.data_type();
            lambda.call(call, Type::array_of(element.clone()), move |lists, values| {
                Ok(Arc::new(ListArray::try_new(
                    element.list_field(),
                    lists.offsets().clone(),
                    values,
                    lists.nulls().cloned(),
                )?))
            })
        },
    ),
    with_lambda(
        "filter",
        "(array, x -> condition) or (array, (x, i) -> condition): the elements that pass",
        |call, bind| {
            let (call, lambda) = testing(call, bind, 2)?;
            let returns = call.type_of(0);
            lambda.call(call, returns, |lists, passed| {
                let offsets = OffsetBuffer::from_lengths(outcomes(&lists, &passed).map(|passed| passed.true_count()));
                let (field, _, values, nulls) = lists.into_parts();
                Ok(Arc::new(ListArray::try_new(field, offsets, filter(&values, passed.as_boolean())?, nulls)?))
            })
        },
    ),
    with_lambda("exists", "(array, x -> condition): whether any element passes", |call, bind| {
        quantified(call, bind, true)
    }),
    with_lambda("forall", "(array, x -> condition): whether all elements pass", |call, bind| {
        quantified(call, bind, false)
    }),
];

pub struct Lambda {
    pub parameters: Vec<Column>,
    pub body: Expr,
}

/// Binds the call's lambda, which may name as many parameters as it is given types.
pub type BindLambda<'a> = &'a mut dyn FnMut(&[Type]) -> Result<Lambda>;
pub type BuildWithLambda = fn(Invocation, BindLambda) -> Result<Expr>;

fn over_elements<'a>(call: Invocation<'a>, bind: BindLambda, parameters: usize) -> Result<(Invocation<'a>, Lambda)> {
    let call = array_at(call, 0)?;
    let Type::Array(element) = call.type_of(0) else { return Err(call.wrong_type(0, "an ARRAY")) };
    let lambda = bind(&[(*element).clone(), Type::Int][..parameters])?;
    if lambda.body.has_parameter() || lambda.body.is_volatile() {
        return Err(Error::unsupported("a subquery or a random value in a lambda"));
    }
    Ok((call, lambda))
}

fn testing<'a>(call: Invocation<'a>, bind: BindLambda, parameters: usize) -> Result<(Invocation<'a>, Lambda)> {
    let (call, lambda) = over_elements(call, bind, parameters)?;
    let body = call.environment.condition(lambda.body, call.name)?;
    Ok((call, Lambda { body, ..lambda }))
}

fn outcomes<'a>(lists: &'a ListArray, passed: &'a ArrayRef) -> impl Iterator<Item = BooleanArray> + 'a {
    let spans = lists.offsets().iter().tuple_windows();
    spans.map(|(start, end)| passed.as_boolean().slice(*start as usize, (end - start) as usize))
}

/// One element with the `decisive` outcome settles it. Otherwise a NULL leaves it open.
fn quantified(call: Invocation, bind: BindLambda, decisive: bool) -> Result<Expr> {
    let (call, lambda) = testing(call, bind, 1)?;
    lambda.call(call, Type::Boolean, move |lists, passed| {
        let verdict = |(row, passed): (usize, BooleanArray)| match passed.iter().contains(&Some(decisive)) {
            true => Some(decisive),
            false => (lists.is_valid(row) && passed.null_count() == 0).then_some(!decisive),
        };
        Ok(Arc::new(outcomes(&lists, &passed).enumerate().map(verdict).collect::<BooleanArray>()))
    })
}

impl Lambda {
    /// `finish` is given the arrays, and the body's value for each of their elements.
    fn call(
        self,
        mut call: Invocation,
        returns: Type,
        finish: impl Fn(ListArray, ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Expr> {
        let Lambda { parameters, body } = self;
        let captured = body.columns().into_iter().filter(|column| !parameters.contains(column)).collect_vec();
        // Calls are told apart by their operands, so the body must show among them.
        let places = (0..parameters.len()).map(|place| Expr::string(format!("\0{place}"))).collect_vec();
        let fingerprint = foldhash::fast::FixedState::default().hash_one(body.substituted(&parameters, &places));
        call.operands.push(Expr::string(format!("lambda({body}) #{fingerprint:x}")));
        call.operands.extend(captured.iter().map(Column::expr));
        let can_fail = body.can_fail();
        let kernel = move |operands: &[Operand], rows| {
            // Taking every row leaves out the elements that no row holds.
            let all = UInt32Array::from_iter_values((0..rows).map(|row| operands[0].index(row) as u32));
            let lists = take(&operands[0].array, &all, None)?.as_list::<i32>().clone();
            let lengths = || lists.offsets().lengths().enumerate();
            let indexes: Int32Array = lengths().flat_map(|(_, length)| 0..length as i32).collect();
            let mut arrays = vec![lists.values().clone(), Arc::new(indexes)];
            arrays.truncate(parameters.len());
            for operand in &operands[2..] {
                let owners = lengths().flat_map(|(row, length)| std::iter::repeat_n(operand.index(row) as u32, length));
                arrays.push(take(&operand.array, &owners.collect::<UInt32Array>(), None)?);
            }
            let values =
                Frame::new([&parameters[..], &captured].concat(), arrays, lists.values().len())?.evaluate(&body)?;
            finish(lists, values)
        };
        let function = Function::new(call.name, returns, kernel);
        call.finish(function.lenient().failing(can_fail))
    }
}
