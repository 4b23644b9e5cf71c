//! The functions that apply a lambda to each element of an array, or to each pair from two.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, ListArray, UInt32Array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{filter, take};
use itertools::Itertools;

use super::body::{CompiledBody, lists_of, rows_of_elements};
use super::{Arguments, Lambda, element_type, full_lambda, takes_values};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::kernel::{Kernel, Operand, per_batch};
use crate::expr::{Call, Expr};
use crate::functions::arrays::array_at;
use crate::functions::arrays::zipping::Zipped;
use crate::functions::elements::element_of;
use crate::functions::{Definition, Environment, Invocation, find};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["transform"])
        .usage("(array, x -> value) or (array, (x, i) -> value): the value for each element")
        .example("transform(array(10, 20), (x, i) -> x + i)", "[10, 21]")
        .bind_with_lambda(|call, arguments| {
            let (call, lambda) = bind_over_elements(call, arguments, Parameters::ElementAndIndex)?;
            returns_array_of_results(call, lambda)
        })
        .handles_nulls()
        .can_fail()
        .kernel(transform_kernel),
    Definition::named(&["filter"])
        .usage("(array, x -> condition) or (array, (x, i) -> condition): the elements that pass")
        .example("filter(array(4, 7, 9), x -> x > 5)", "[7, 9]")
        .bind_with_lambda(|call, arguments| {
            bind_predicate(call, arguments, Parameters::ElementAndIndex)?.returns_first_type()
        })
        .handles_nulls()
        .can_fail()
        .kernel(|call| lambda_kernel(call, filter_elements)),
    Definition::named(&["exists"])
        .usage("(array, x -> condition): whether any element passes")
        .example("exists(array(4, 7, 9), x -> x > 5)", "true")
        .bind_with_lambda(bind_quantifier)
        .handles_nulls()
        .can_fail()
        .kernel(|call| quantifier_kernel(call, true)),
    Definition::named(&["forall"])
        .usage("(array, x -> condition): whether all elements pass")
        .example("forall(array(4, 7, 9), x -> x > 5)", "false")
        .bind_with_lambda(bind_quantifier)
        .handles_nulls()
        .can_fail()
        .kernel(|call| quantifier_kernel(call, false)),
    Definition::named(&["zip_with"])
        .usage("(a, b, (x, y) -> value): the value for each pair; NULLs fill up the shorter array")
        .example(
            "zip_with(array(2, 3), array(10, 100), (x, y) -> x * y)",
            "[20, 300]",
        )
        .bind_with_lambda(bind_zip_with)
        .handles_nulls()
        .can_fail()
        .kernel(zip_with_kernel),
];

/// The parameters that a function lets its lambda name.
enum Parameters {
    Element,
    ElementAndIndex,
}

/// Binds `transform(array, lambda)`, for a function that is defined by it.
pub fn transformed(environment: &Environment, array: Expr, lambda: Lambda) -> Result<Expr> {
    let (name, definition) = find("transform")?;
    let call = definition.invocation(name, vec![array], environment);
    returns_array_of_results(call, lambda)
}

/// Binds `filter(array, predicate)`, for a function that is defined by it.
pub(super) fn filtered(environment: &Environment, array: Expr, predicate: Lambda) -> Result<Expr> {
    let (name, definition) = find("filter")?;
    let call = definition.invocation(name, vec![array], environment);
    predicate.attach_to(call)?.returns_first_type()
}

fn returns_array_of_results(call: Invocation, lambda: Lambda) -> Result<Expr> {
    let returns = Type::array_of(lambda.body.data_type());
    lambda.attach_to(call)?.returns(returns)
}

fn bind_over_elements<'a>(
    call: Invocation<'a>,
    arguments: &mut dyn Arguments,
    parameters: Parameters,
) -> Result<(Invocation<'a>, Lambda)> {
    let call = array_at(takes_values(call, arguments, 1, 1..=1)?, 0)?;
    let element = element_type(&call, 0)?;
    let lambda = match parameters {
        Parameters::Element => arguments.lambda(1, &[element])?,
        Parameters::ElementAndIndex => arguments.lambda(1, &[element, Type::Int])?,
    };
    Ok((call, lambda))
}

/// Binds a lambda whose body is a condition, and attaches it to the call.
fn bind_predicate<'a>(
    call: Invocation<'a>,
    arguments: &mut dyn Arguments,
    parameters: Parameters,
) -> Result<Invocation<'a>> {
    let (call, lambda) = bind_over_elements(call, arguments, parameters)?;
    lambda.into_predicate(&call)?.attach_to(call)
}

fn bind_quantifier(call: Invocation, arguments: &mut dyn Arguments) -> Result<Expr> {
    bind_predicate(call, arguments, Parameters::Element)?.returns(Type::Boolean)
}

fn bind_zip_with(call: Invocation, arguments: &mut dyn Arguments) -> Result<Expr> {
    let call = takes_values(call, arguments, 2, 1..=1)?;
    let call = array_at(array_at(call, 0)?, 1)?;
    let types = [element_type(&call, 0)?, element_type(&call, 1)?];
    let lambda = full_lambda(&call, arguments, 2, &types)?;
    returns_array_of_results(call, lambda)
}

fn zip_with_kernel(call: &Call) -> Result<Kernel> {
    let types = call.operand_types[..2].iter().map(element_of).collect_vec();
    let body = CompiledBody::new(call, &types)?;
    let field = element_of(&call.returns).list_field();
    per_batch(move |operands, rows| {
        let zipped = Zipped::new(&operands[..2], rows)?;
        let rows = rows_of_elements(zipped.offsets.lengths());
        let values = body.evaluate(zipped.columns, operands, &rows)?;
        let lists = ListArray::try_new(field.clone(), zipped.offsets, values, zipped.nulls)?;
        Ok(Arc::new(lists))
    })
}

/// A lambda's body, with its arguments for the elements of one batch's arrays.
struct AppliedBody<'a> {
    body: &'a CompiledBody,
    parameters: Vec<ArrayRef>,
    operands: &'a [Operand],
    /// The row of each element.
    rows: UInt32Array,
}

impl AppliedBody<'_> {
    fn evaluate_all(&self) -> Result<ArrayRef> {
        self.body
            .evaluate(self.parameters.clone(), self.operands, &self.rows)
    }

    fn evaluate_some(&self, elements: &UInt32Array) -> Result<ArrayRef> {
        let parameters = self
            .parameters
            .iter()
            .map(|array| take(array, elements, None));
        let rows = take(&self.rows, elements, None)?;
        self.body.evaluate(
            parameters.try_collect()?,
            self.operands,
            rows.as_primitive(),
        )
    }
}

/// `compute` is given a batch's arrays, and the body to evaluate on their elements.
fn lambda_kernel(
    call: &Call,
    compute: impl Fn(ListArray, &AppliedBody) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Kernel> {
    let body = CompiledBody::new(call, &[element_of(&call.operand_types[0]), Type::Int])?;
    per_batch(move |operands, rows| {
        let lists = lists_of(&operands[0], rows)?;
        let mut parameters = vec![lists.values().clone()];
        if body.parameters > 1 {
            let lengths = lists.offsets().lengths();
            let indexes: Int32Array = lengths.flat_map(|length| 0..length as i32).collect();
            parameters.push(Arc::new(indexes));
        }
        let applied = AppliedBody {
            body: &body,
            parameters,
            operands,
            rows: rows_of_elements(lists.offsets().lengths()),
        };
        compute(lists, &applied)
    })
}

fn transform_kernel(call: &Call) -> Result<Kernel> {
    let field = element_of(&call.returns).list_field();
    lambda_kernel(call, move |lists, body| {
        let (_, offsets, _, nulls) = lists.into_parts();
        let values = body.evaluate_all()?;
        let lists = ListArray::try_new(field.clone(), offsets, values, nulls)?;
        Ok(Arc::new(lists))
    })
}

/// Cuts a condition's results for all elements into those for each array.
fn results_by_row<'a>(
    lists: &'a ListArray,
    results: &'a ArrayRef,
) -> impl Iterator<Item = BooleanArray> + 'a {
    let results = results.as_boolean();
    let spans = lists.offsets().iter().tuple_windows();
    spans.map(|(start, end)| results.slice(*start as usize, (end - start) as usize))
}

fn filter_elements(lists: ListArray, body: &AppliedBody) -> Result<ArrayRef> {
    let results = body.evaluate_all()?;
    let lengths = results_by_row(&lists, &results).map(|results| results.true_count());
    let offsets = OffsetBuffer::from_lengths(lengths);
    let (field, _, values, nulls) = lists.into_parts();
    let kept = filter(&values, results.as_boolean())?;
    Ok(Arc::new(ListArray::try_new(field, offsets, kept, nulls)?))
}

/// One element with the `decisive` result settles its row. Otherwise a NULL leaves the row NULL.
fn quantifier_kernel(call: &Call, decisive: bool) -> Result<Kernel> {
    lambda_kernel(call, move |lists, body| {
        let Ok(results) = body.evaluate_all() else {
            return quantify_from_the_left(&lists, body, decisive);
        };
        let verdict = |(row, results): (usize, BooleanArray)| {
            if results.iter().contains(&Some(decisive)) {
                return Some(decisive);
            }
            (lists.is_valid(row) && results.null_count() == 0).then_some(!decisive)
        };
        let verdicts = results_by_row(&lists, &results).enumerate().map(verdict);
        Ok(Arc::new(verdicts.collect::<BooleanArray>()))
    })
}

/// Goes through all arrays from the left together, so that an element fails only if none before it
/// settled its row. Each step takes twice as many elements of each array as the last, or a single
/// one after a failure.
fn quantify_from_the_left(
    lists: &ListArray,
    body: &AppliedBody,
    decisive: bool,
) -> Result<ArrayRef> {
    let mut verdicts = (0..lists.len())
        .map(|row| lists.is_valid(row).then_some(!decisive))
        .collect_vec();
    let mut open_rows = (0..lists.len())
        .filter(|row| lists.is_valid(*row))
        .collect_vec();
    let mut done = 0;
    let mut step = 1;
    while !open_rows.is_empty() {
        let next_elements = |row: usize| {
            let elements = lists.offsets()[row]..lists.offsets()[row + 1];
            elements.skip(done).take(step)
        };
        let elements = open_rows
            .iter()
            .flat_map(|row| next_elements(*row))
            .map(|element| element as u32)
            .collect();
        let results = match body.evaluate_some(&elements) {
            Ok(results) => results,
            Err(error) if step == 1 => return Err(error),
            Err(_) => {
                step = 1;
                continue;
            }
        };

        let rows_of_elements = open_rows
            .iter()
            .flat_map(|row| next_elements(*row).map(|_| *row));
        for (row, result) in rows_of_elements.zip(results.as_boolean()) {
            if verdicts[row] != Some(decisive) && result != Some(!decisive) {
                verdicts[row] = result;
            }
        }
        done += step;
        step *= 2;
        open_rows.retain(|row| {
            verdicts[*row] != Some(decisive) && lists.value_length(*row) as usize > done
        });
    }
    Ok(Arc::new(BooleanArray::from(verdicts)))
}
