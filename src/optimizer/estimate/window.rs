//! The profile of a window. It keeps its input's rows, and adds a column for each call, whose sample
//! comes from `groups/windows.rs`.

use std::rc::Rc;

use super::attribute::{Attribute, default_width, lazy};
use super::groups::WindowOrder;
use super::profile::Profile;
use super::summary::Summary;
use crate::expr::{Column, Expr, SortKey, WindowCall};

pub fn window_profile(
    input: &Rc<Profile>,
    partition: &[Expr],
    order: &[SortKey],
    calls: &[WindowCall],
    results: &[Column],
) -> Profile {
    let sorted = {
        let (input, partition, order) = (input.clone(), partition.to_vec(), order.to_vec());
        Rc::new(lazy(move || {
            let count = input.group_count(&partition).value;
            let mut input = Profile::clone(&input);
            // A rank among all groups counts the small ones too, of which the sample has fewer.
            if partition.is_empty() {
                input.weights = input.unbiased_weights();
            }
            let typical = || input.typical_groups(input.weighted_row_count(), count);
            let partitions = input.sampled_groups(&partition, count).or_else(typical)?;
            let shown = input.with_hidden_keys();
            WindowOrder::new(partitions, &order, input.sample_size, &|expr| {
                shown.sample_of(expr)
            })
        }))
    };
    let attributes = calls.iter().zip(results).map(|(window, column)| {
        let summary = {
            let (input, partition, window) = (input.clone(), partition.to_vec(), window.clone());
            move || result_summary(&input, &partition, &window)
        };
        let sample = {
            let (input, sorted, window) = (input.clone(), sorted.clone(), window.clone());
            move || Option::as_ref(&sorted)?.results(&window, &|expr| input.sample_of(expr))
        };
        let attribute = Attribute::new(default_width(&column.data_type), summary, sample);
        (column.clone(), Rc::new(attribute))
    });
    Profile::clone(input).with_attributes(attributes)
}

/// A rank runs from 1 to the size of its partition, or to the number of buckets of `ntile`.
/// Nothing is known of any other result.
fn result_summary(input: &Profile, partition: &[Expr], window: &WindowCall) -> Summary {
    if !window.call.function.is_ranking() {
        return Summary::default();
    }
    let highest_rank = match window.call.operands.first().and_then(Expr::as_integer) {
        Some(buckets) => buckets as f64,
        None => input.rows() / input.group_count(partition).value.max(1.0),
    };
    let highest_rank = highest_rank.max(1.0);
    Summary::counting_up_to(highest_rank, highest_rank)
}
