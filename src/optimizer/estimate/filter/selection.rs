//! The selectivity of one group of conditions in a whole population, and the sampled rows that pass.

use datafusion::arrow::buffer::BooleanBuffer;
use itertools::Itertools;

use super::Selection;
use crate::expr::Expr;
use crate::expr::compile::Frame;
use crate::optimizer::estimate::evidence::SampleCount;
use crate::optimizer::estimate::guesses::{HITS_IF_NONE, NEAREST_VALUES};
use crate::optimizer::estimate::interval::{Domain, Interval, RangeCondition};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::ranges;
use crate::plan::{Source, Spread};
use crate::statistics::numbers;

impl Profile {
    /// Estimates conditions by the best means that the statistics allow: a sample that holds the
    /// whole population, else the most common values, else a prior that the sample corrects.
    pub(super) fn selection(&self, conditions: &[Expr]) -> Selection {
        let columns = conditions
            .iter()
            .flat_map(Expr::columns)
            .unique()
            .collect_vec();
        let is_volatile = conditions.iter().any(Expr::is_volatile);
        let passing_rows = self.run_on_sample(conditions);
        let hits = passing_rows
            .as_ref()
            .map(|rows| rows.count_set_bits() as f64);

        if let Some(hits) = hits
            && self.is_fully_sampled()
        {
            return Selection {
                selectivity: hits / self.sample_size as f64,
                passing_rows,
                source: if is_volatile {
                    Source::Sample
                } else {
                    Source::Exact
                },
                spread: if is_volatile {
                    ranges::of_hits(hits)
                } else {
                    Spread::NONE
                },
            };
        }

        let formula = self.formula_selectivity(conditions);
        let prior = self
            .narrow_range_selectivity(conditions, hits)
            .unwrap_or(formula.value);
        let mut source = if hits.is_some() {
            Source::Sample
        } else {
            formula.source
        };

        let counted = match &columns[..] {
            [column] if !is_volatile => {
                self.count_common_values(column, conditions, passing_rows.as_ref(), prior)
            }
            _ => None,
        };
        let mut selectivity = match (counted, hits) {
            (Some(counted), _) => counted.selectivity,
            (None, Some(hits)) => self
                .sample_count(hits, self.sample_size as f64)
                .corrected_share(prior),
            (None, None) => prior,
        };

        let mut spread = match (counted, hits) {
            (Some(counted), _) => counted.spread,
            (None, Some(hits)) => self
                .sample_count(hits, self.sample_size as f64)
                .spread(selectivity),
            (None, None) => ranges::of_formula(self, conditions, prior, source),
        };

        // Rows that were appended beyond the column's old range are in none of those statistics.
        if let [column] = &columns[..]
            && let Some(appended) = &self.attribute(&column.expr()).summary.appended
        {
            if let Some(hits) = hits {
                let among_old_rows = self.selectivity_among_old_rows(hits, selectivity);
                selectivity = appended.overall_selectivity(column, conditions, among_old_rows);
            }
            source = source.max(Source::Footer);
            spread = ranges::of_share(selectivity, Source::Summary);
        } else if counted.is_some_and(|counted| counted.is_exact) {
            source = Source::Exact;
        }
        Selection {
            selectivity,
            passing_rows,
            source,
            spread,
        }
    }

    /// Which sampled rows pass all of `conditions`, if those can be run.
    pub(in crate::optimizer::estimate) fn run_on_sample(
        &self,
        conditions: &[Expr],
    ) -> Option<BooleanBuffer> {
        let (frame, conditions) = self.frame_for(conditions)?;
        run_conditions(&frame, &conditions)
    }

    pub(super) fn sample_count(&self, hits: f64, rows: f64) -> SampleCount {
        SampleCount {
            hits,
            rows,
            unsampled_share: self.unsampled_share(),
        }
    }

    /// The selectivity among the rows that ANALYZE saw. A summary's range takes in the appended
    /// rows too, so only the sample speaks of the old ones alone. If it has no hits, `estimated` is
    /// kept, but capped at what a sample without hits allows.
    fn selectivity_among_old_rows(&self, hits: f64, estimated: f64) -> f64 {
        if hits == 0.0 {
            estimated.min(HITS_IF_NONE / self.sample_size as f64)
        } else {
            hits / self.sample_size as f64
        }
    }

    /// The selectivity of a range with too few hits to go by. The range is widened until it holds
    /// enough sampled values, and those are taken to be spread evenly over it.
    fn narrow_range_selectivity(&self, conditions: &[Expr], hits: Option<f64>) -> Option<f64> {
        if hits? >= NEAREST_VALUES as f64 {
            return None;
        }
        let RangeCondition { operand, interval } = RangeCondition::recognize(conditions)?;
        let attribute = self.attribute(operand);
        let mut values = numbers(attribute.sample.as_ref()?)
            .into_iter()
            .flatten()
            .filter(|value| value.is_finite())
            .collect_vec();
        let range = attribute.summary.range?;
        if values.len() <= NEAREST_VALUES {
            return None;
        }

        let (_, first_left_out, _) = values.select_nth_unstable_by(NEAREST_VALUES, |a, b| {
            interval
                .distance_to(*a)
                .total_cmp(&interval.distance_to(*b))
        });
        let margin = interval.distance_to(*first_left_out);
        let widened = Interval::closed(interval.low.value - margin, interval.high.value + margin);

        let domain = Domain::of_expr(operand);
        let widened_selectivity = NEAREST_VALUES as f64 / self.sample_size as f64;
        let selectivity = widened_selectivity * interval.length_within(range, domain)
            / widened.length_within(range, domain);
        selectivity.is_finite().then_some(selectivity)
    }
}

/// Which rows of a frame pass. It is `None` if a condition raises an error on some row, and the
/// caller then falls back on the summaries.
pub(super) fn run_conditions(frame: &Frame, conditions: &[Expr]) -> Option<BooleanBuffer> {
    Some(frame.passing(conditions).ok()?.values().clone())
}
