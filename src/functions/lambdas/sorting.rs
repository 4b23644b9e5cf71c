//! `array_sort`, which may take a lambda that compares two elements.
//!
//! With one, it is a stable merge sort from the bottom up. All the merges of a level, in all the
//! arrays of a batch, advance together, so one evaluation of the lambda serves them all.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::Int32Type;
use itertools::Itertools;

use super::body::{CompiledBody, lists_of};
use super::{Arguments, element_type, full_lambda, takes_values};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::kernel::{Kernel, Operand, per_batch};
use crate::expr::{Call, Expr, Function};
use crate::functions::arrays::array_at;
use crate::functions::elements::{ElementSource, Elements, element_of};
use crate::functions::{Definition, Invocation};

pub static FUNCTIONS: &[Definition] = &[Definition::named(&["array_sort"])
    .usage(
        "(array[, (a, b) -> order]): the array in order, NULLs last; the order is negative if a \
         comes before b",
    )
    .example("array_sort(array(2, 9, 4), (a, b) -> b - a)", "[9, 4, 2]")
    .bind_with_lambda(bind_sort)
    .helpers(&[&SORT_BY_COMPARATOR])
    .kernel(|_| per_batch(sort_with_nulls_last))];

static SORT_BY_COMPARATOR: Function = Function::new("sort_by_comparator")
    .handles_nulls()
    .can_fail()
    .kernel(comparator_kernel);

fn bind_sort(call: Invocation, arguments: &mut dyn Arguments) -> Result<Expr> {
    let call = array_at(takes_values(call, arguments, 1, 0..=1)?, 0)?;
    if arguments.count() == 1 {
        return call.orderable(0)?.returns_first_type();
    }
    let element = element_type(&call, 0)?;
    let comparator = full_lambda(&call, arguments, 1, &[element.clone(), element])?;
    if comparator.body.data_type() != Type::Int {
        bail!(
            "DATATYPE_MISMATCH.UNEXPECTED_RETURN_TYPE",
            "The lambda of `array_sort` must give an INT, not {}.",
            comparator.body.data_type().sql()
        );
    }
    // A body that cannot fail can still give NULL, which is an error here. So no call is safe.
    comparator
        .add_operands(call.with_function(&SORT_BY_COMPARATOR))?
        .returns_first_type()
}

fn sort_with_nulls_last(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    let elements = Elements::gather_comparable(operands, &[ElementSource::Array(0)])?;
    elements.pick_array(rows, |elements, row| {
        let key = |index: &usize| (elements.is_null(*index), elements.key(*index));
        Ok(elements.indexes(0, row).sorted_by_key(key).collect())
    })
}

fn comparator_kernel(call: &Call) -> Result<Kernel> {
    let element = element_of(&call.returns);
    let body = CompiledBody::new(call, &[element.clone(), element])?;
    per_batch(move |operands, rows| {
        let lists = lists_of(&operands[0], rows)?;
        let longest = lists.offsets().lengths().max().unwrap_or(0);
        let mut order = (0..lists.values().len() as u32).collect_vec();
        let mut run_length = 1;
        while run_length < longest {
            order = merge_runs(&lists, &order, run_length, &body, operands)?;
            run_length *= 2;
        }
        let (field, offsets, values, nulls) = lists.into_parts();
        let values = take(&values, &UInt32Array::from(order), None)?;
        Ok(Arc::new(ListArray::try_new(field, offsets, values, nulls)?))
    })
}

/// What is left of two neighbouring runs that are being merged.
struct Merge {
    row: u32,
    earlier: Range<usize>,
    later: Range<usize>,
    /// Where the next element goes.
    output: usize,
}

fn merges_of(lists: &ListArray, run_length: usize) -> Vec<Merge> {
    let mut merges = Vec::new();
    for (row, (start, end)) in lists.offsets().iter().tuple_windows().enumerate() {
        let end = *end as usize;
        for first in (*start as usize..end).step_by(2 * run_length) {
            let middle = end.min(first + run_length);
            merges.push(Merge {
                row: row as u32,
                earlier: first..middle,
                later: middle..end.min(middle + run_length),
                output: first,
            });
        }
    }
    merges
}

/// `order` has the elements' indexes in sorted runs. The result has runs of twice the length.
fn merge_runs(
    lists: &ListArray,
    order: &[u32],
    run_length: usize,
    body: &CompiledBody,
    operands: &[Operand],
) -> Result<Vec<u32>> {
    let mut merged = vec![0; order.len()];
    let mut merges = merges_of(lists, run_length);
    loop {
        let has_one_run = |merge: &mut Merge| merge.earlier.is_empty() || merge.later.is_empty();
        for merge in merges.extract_if(.., has_one_run) {
            for (output, rest) in (merge.output..).zip(merge.earlier.chain(merge.later)) {
                merged[output] = order[rest];
            }
        }
        if merges.is_empty() {
            return Ok(merged);
        }

        // Java asks whether the later element is less. That matters if the lambda never gives 0.
        let later: UInt32Array = merges
            .iter()
            .map(|merge| order[merge.later.start])
            .collect();
        let earlier: UInt32Array = merges
            .iter()
            .map(|merge| order[merge.earlier.start])
            .collect();
        let rows = merges.iter().map(|merge| merge.row).collect();
        let parameters = vec![
            take(lists.values(), &later, None)?,
            take(lists.values(), &earlier, None)?,
        ];
        let comparisons = body.evaluate(parameters, operands, &rows)?;
        if comparisons.null_count() > 0 {
            bail!(
                "COMPARATOR_RETURNS_NULL",
                "The lambda of `array_sort` gave NULL for two elements."
            );
        }

        let comparisons = comparisons.as_primitive::<Int32Type>().values();
        for (merge, comparison) in merges.iter_mut().zip(comparisons) {
            let run = if *comparison < 0 {
                &mut merge.later
            } else {
                &mut merge.earlier
            };
            merged[merge.output] = order[run.start];
            run.start += 1;
            merge.output += 1;
        }
    }
}
