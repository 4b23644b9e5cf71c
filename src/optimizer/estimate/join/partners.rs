//! Gives each of a parent's sampled rows the columns of one of its partners in the child, so that
//! later operators can be estimated on the columns of both sides.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::arrow::array::UInt32Array;

use super::MAX_DRAWN_ROWS;
use super::edge::Edge;
use crate::expr::Column;
use crate::optimizer::estimate::attribute::{Attribute, Origin, RowMapping, lazy};
use crate::optimizer::estimate::dictionary::{KeyDictionary, NULL_CODE};
use crate::optimizer::estimate::guesses::{FEW_KEYS_LOST, MIN_ROWS_FOR_DISTINCT_COUNT};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::random::{salt, uniform};
use crate::optimizer::estimate::weights::{WeightedRow, Weights, sort_by_code};

/// How faithfully the chosen partners stand for the real ones.
#[derive(Clone, Copy, PartialEq)]
pub enum PartnerChoice {
    /// Each row has at most one partner, and it is the chosen one.
    Exact,
    /// Partners are drawn by chance, so the child's columns are better known in the child.
    Random,
}

/// The child's columns as attributes of the parent, at the rows that `partners` picks.
pub fn partner_attributes(
    child: &Rc<Profile>,
    partners: &RowMapping,
    choice: PartnerChoice,
) -> Vec<(Column, Rc<Attribute>)> {
    let mut attributes = Vec::with_capacity(child.attributes.len());
    for (column, in_child) in child.attributes.iter() {
        let mut attribute = child.resampled_attribute(&column.expr(), partners);
        attribute.origin = in_child.origin.clone();
        if attribute.origin.is_none() && choice == PartnerChoice::Random {
            attribute.origin = Some(Origin {
                profile: child.clone(),
                expr: column.expr(),
            });
        }
        attributes.push((column.clone(), Rc::new(attribute)));
    }
    attributes
}

/// Draws one of the child's sampled rows, by weight, for each of the parent's that `is_matched`.
/// It is drawn from those with the same key if there are any, and otherwise a stand-in.
pub fn choose_partners(
    edge: &Arc<Edge>,
    child: &Rc<Profile>,
    is_matched: impl Fn(usize) -> bool + 'static,
) -> RowMapping {
    let edge = edge.clone();
    let child = child.clone();
    Rc::new(lazy(move || {
        draw_partners(&edge, &child.weights, is_matched)
    }))
}

fn draw_partners(
    edge: &Edge,
    child_weights: &Weights,
    is_matched: impl Fn(usize) -> bool,
) -> Option<UInt32Array> {
    let parent_codes = &edge.parent.dictionary.row_codes;
    let parent_rows = edge.parent.sample_size;
    let child_keys = &edge.child.dictionary;
    let stand_ins = child_weights.draw(parent_rows.min(MAX_DRAWN_ROWS), salt::RIGHT_ROWS);
    if stand_ins.is_empty() {
        return None;
    }
    if parent_codes.is_empty() || !child_keys.has_sample() {
        let stand_in = |row: usize| is_matched(row).then(|| stand_ins[row % stand_ins.len()]);
        return Some((0..parent_rows).map(stand_in).collect());
    }

    let index = RowsByKey::new(child_weights, child_keys);
    let reached_rows = reached_rows(edge, &index);
    let partner_of = |row: usize| {
        let key = edge.matches[parent_codes[row] as usize];
        let child_code = key.child_code as usize;
        let candidates = index.positions(child_code);

        // In a self-join, a row meets itself far more often in the sample than in the table. So
        // the sampled rows are chosen only as often as their share of the key's fan-out.
        let is_partner_unsampled = edge.is_self_join
            && uniform(row, salt::UNSAMPLED_PARTNER) * f64::from(key.fan_out)
                > candidates.len() as f64
            && !child_keys.is_common(child_code);

        if child_code == NULL_CODE || candidates.is_empty() || is_partner_unsampled {
            match &reached_rows {
                // One key keeps one stand-in, so that it still determines the child's columns.
                Some(reached) => {
                    let fraction = uniform(parent_codes[row] as usize, salt::PARTNER);
                    reached[(fraction * reached.len() as f64) as usize]
                }
                None => stand_ins[row % stand_ins.len()],
            }
        } else {
            index.pick(candidates, uniform(row, salt::PARTNER))
        }
    };
    Some(
        (0..parent_codes.len())
            .map(|row| is_matched(row).then(|| partner_of(row)))
            .collect(),
    )
}

/// The child's sampled rows that the parent's keys find, if they make better stand-ins than any row.
/// They do if the child's key is unique and the parent's sample has nearly all its keys. Sales from
/// five years then take no date from the rest of a calendar.
fn reached_rows(edge: &Edge, index: &RowsByKey) -> Option<Vec<u32>> {
    let parent_counts = &edge.parent.dictionary.sample_counts[NULL_CODE + 1..];
    let child_counts = &edge.child.dictionary.sample_counts[NULL_CODE + 1..];
    let singletons = parent_counts.iter().filter(|count| **count == 1).count();
    let sampled_rows = edge.parent.dictionary.row_codes.len();
    let shows_most_keys = (singletons as f64) < FEW_KEYS_LOST * sampled_rows as f64;
    if edge.is_self_join || !shows_most_keys || child_counts.iter().any(|count| *count > 1) {
        return None;
    }

    let codes = edge.matches.iter().map(|key| key.child_code as usize);
    let rows: Vec<u32> = codes
        .filter(|code| *code != NULL_CODE)
        .flat_map(|code| index.positions(code))
        .map(|position| index.rows[position].row)
        .collect();
    (rows.len() >= MIN_ROWS_FOR_DISTINCT_COUNT).then_some(rows)
}

/// A sample's weighted rows, sorted by the code of their key.
struct RowsByKey {
    rows: Vec<WeightedRow>,
    /// For each code, the position of its first row. One more entry marks the end.
    starts: Vec<usize>,
    /// For each position, the sum of the weights before it. One more entry holds the total.
    cumulative_weights: Vec<f64>,
}

impl RowsByKey {
    fn new(weights: &Weights, dictionary: &KeyDictionary) -> RowsByKey {
        let (rows, starts) = sort_by_code(
            &weights.entries,
            &dictionary.row_codes,
            dictionary.code_count(),
        );

        let mut cumulative_weights = Vec::with_capacity(rows.len() + 1);
        let mut sum = 0.0;
        cumulative_weights.push(sum);
        for entry in &rows {
            sum += f64::from(entry.weight);
            cumulative_weights.push(sum);
        }
        RowsByKey {
            rows,
            starts,
            cumulative_weights,
        }
    }

    /// The positions of the rows that have a code.
    fn positions(&self, code: usize) -> Range<usize> {
        self.starts[code]..self.starts[code + 1]
    }

    /// The row that lies `fraction` of the way through the weight of some positions.
    fn pick(&self, positions: Range<usize>, fraction: f64) -> u32 {
        let Range { start, end } = positions;
        let cumulative = &self.cumulative_weights;
        let target = cumulative[start] + fraction * (cumulative[end] - cumulative[start]);
        let offset = cumulative[start + 1..end].partition_point(|sum| *sum <= target);
        self.rows[start + offset].row
    }
}
