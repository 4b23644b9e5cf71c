//! The selectivity of conditions on one column, from the counts of its most common values.

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;

use super::listed_value_count;
use super::selection::run_conditions;
use crate::expr::compile::Frame;
use crate::expr::{Column, Expr};
use crate::optimizer::estimate::dictionary::Nulls;
use crate::optimizer::estimate::evidence::SampleCount;
use crate::optimizer::estimate::interval::RangeCondition;
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::ranges;
use crate::optimizer::estimate::summary::Summary;
use crate::plan::{Source, Spread};

/// A selectivity that the most common values gave.
#[derive(Clone, Copy)]
pub(super) struct CountedSelectivity {
    pub selectivity: f64,
    /// Whether they are all the values that the column has.
    pub is_exact: bool,
    pub spread: Spread,
}

/// How conditions on one column divide its rows. The shares are of the whole population.
struct CommonValueCounts {
    /// The share of the rows that pass with a NULL or a common value.
    passing_share: f64,
    /// The share of the rows that have a rare value, whether they pass or not.
    rare_share: f64,
    /// The number of common values that the column has.
    common_values: f64,
    /// The number of rare values that pass, if the conditions list them with `=` or IN.
    listed_rare_values: Option<f64>,
}

impl CommonValueCounts {
    /// The share of the rows with rare values that is expected to pass, before any sample is read.
    /// `prior` is the selectivity that was expected among all rows.
    fn rare_prior(
        &self,
        summary: &Summary,
        conditions: &[Expr],
        prior: f64,
        has_sample: bool,
    ) -> f64 {
        if let Some(listed) = self.listed_rare_values
            && let Some(distinct) = summary.distinct
            && prior > 0.0
        {
            // The rare values are taken to be equally common. A prior of 0 is not overruled: it
            // arises if the listed values lie outside the column's range.
            return listed / (distinct - self.common_values).max(1.0);
        }
        if matches!(conditions, [Expr::IsNull(operand)] if operand.as_column().is_some()) {
            return 0.0;
        }

        // A histogram's prior includes the common values that pass. If there is no sample to
        // correct it, their rows are subtracted. Otherwise the prior is taken to hold for all
        // non-NULL rows alike, rare or not.
        let is_range = RangeCondition::recognize(conditions).is_some();
        if is_range && summary.histogram.is_some() && !has_sample {
            return (prior - self.passing_share).max(0.0) / self.rare_share;
        }
        prior.max(0.0) / summary.non_null_share()
    }
}

impl Profile {
    /// Counts the NULLs and the common values that pass conditions on one column, and leaves only
    /// the rare values to the sample. `prior` is the selectivity that was expected in all.
    pub(super) fn count_common_values(
        &self,
        column: &Column,
        conditions: &[Expr],
        passing_rows: Option<&BooleanBuffer>,
        prior: f64,
    ) -> Option<CountedSelectivity> {
        let attribute = self.attribute(&column.expr());
        let common = attribute.common_values.as_ref()?;
        let summary = &attribute.summary;
        let null_share = summary.null_share?;

        let run_on = |values: ArrayRef| {
            let count = values.len();
            run_conditions(
                &Frame::new(vec![column.clone()], vec![values], count).ok()?,
                conditions,
            )
        };
        let passing_values = run_on(common.values.clone())?;
        let null_passes = run_on(new_null_array(common.values.data_type(), 1))?.value(0);
        let common_part: f64 = passing_values
            .set_indices()
            .map(|index| common.shares[index])
            .sum();
        let counts = CommonValueCounts {
            passing_share: common_part + if null_passes { null_share } else { 0.0 },
            rare_share: (1.0 - null_share - common.shares.iter().sum::<f64>()).max(0.0),
            common_values: common.shares.len() as f64,
            listed_rare_values: listed_value_count(conditions)
                .map(|listed| listed - passing_values.count_set_bits() as f64),
        };

        let is_exact = common.max_rare_share == 0.0;
        if is_exact || counts.rare_share == 0.0 {
            return Some(CountedSelectivity {
                selectivity: counts.passing_share,
                is_exact,
                spread: Spread::NONE,
            });
        }

        let rare_prior = counts
            .rare_prior(summary, conditions, prior, passing_rows.is_some())
            .min(1.0);
        let (rare_selectivity, rare_spread) = match passing_rows {
            Some(rows) => {
                let count = self.count_rare_hits(column, rows);
                let share = count.corrected_share(rare_prior);
                (share, count.spread(share))
            }
            None => (
                rare_prior,
                ranges::of_formula(self, conditions, rare_prior, Source::Summary),
            ),
        };
        // No listed value can have more rows than the most common of the rare values.
        let max_rare_part = match counts.listed_rare_values {
            Some(listed) => listed * common.max_rare_share,
            None => 1.0,
        };
        let rare_part = (counts.rare_share * rare_selectivity).min(max_rare_part);
        Some(CountedSelectivity {
            selectivity: counts.passing_share + rare_part,
            is_exact: false,
            spread: Spread::of_sum([
                (counts.passing_share, Spread::NONE),
                (rare_part, rare_spread.capped(rare_part, max_rare_part)),
            ]),
        })
    }

    /// Counts the passing rows among the sampled rows that have a rare value in `column`.
    fn count_rare_hits(&self, column: &Column, passing_rows: &BooleanBuffer) -> SampleCount {
        let dictionary = self.dictionary(&[column.expr()], Nulls::Excluded);
        let hits = passing_rows
            .set_indices()
            .filter(|row| dictionary.is_rare(dictionary.row_codes[*row] as usize))
            .count();
        self.sample_count(hits as f64, dictionary.rare_sample_rows)
    }
}
