//! How sure an estimate is: the range that each kind of step gives to its cardinality.
//!
//! A cardinality is a product with a factor for each scan, filter and join, so its error is a
//! product too. Each step has a spread of its own, which follows from what the step rests on:
//!
//! | The step rests on | Its spread |
//! |---|---|
//! | Counts, or a sample of the whole table | None |
//! | Hits in a sample | The means of a Poisson distribution that could give so many hits |
//! | Independence, since the hits ran out | `INDEPENDENCE_SPREAD` |
//! | A formula on summaries | `FORMULA_SPREAD` on the odds of passing |
//! | A guess, or bounds that say nothing of skew | From `GUESS_SPREAD` fewer to every row |
//!
//! Chance errors are independent, and [`Spread::and`] combines them. Formulas all take the data to
//! be even and uncorrelated, and so tend to fall short together. Their high ends multiply in full.
//!
//! # An example
//!
//! A filter passes 100 rows of a thin sample. That is plausible for a mean of 85 to 118, so the
//! spread is 0.85 to 1.18. A second filter leaves 10 of them, which allows 6 to 16.7. That is
//! narrowed a little, since the two filters agree with independence. Together they give about 0.6
//! to 1.7, much as the 10 hits would alone: the thinnest step decides.
//!
//! The constants were set so that the truth lies within the range nine times in ten.

use std::slice;

use super::attribute::without_lossless_casts;
use super::guesses::{
    COMPOSITE_KEY_SPREAD, FORMULA_SPREAD, GROUPS_SPREAD, GUESS_SPREAD, HITS_IF_NONE,
    INDEPENDENCE_SPREAD, NOT_EMPTY_SPREAD, RANGE_DEVIATIONS, SAMPLE_SPREAD,
    SHRUNK_ANSWERS_EXPONENT, TRIAL_BIAS, UNSEEN_SKEW,
};
use super::interval::RangeCondition;
use super::profile::Profile;
use crate::expr::Expr;
use crate::plan::{Source, Spread};

/// What some step multiplies a cardinality by.
#[derive(Clone, Copy)]
pub struct Factor {
    pub value: f64,
    pub spread: Spread,
    pub source: Source,
}

impl Factor {
    /// That of the step which makes `after` of `before`.
    pub fn between(before: &Profile, after: &Profile) -> Factor {
        let value = if before.rows() > 0.0 {
            after.rows() / before.rows()
        } else {
            1.0
        };
        Factor {
            value,
            spread: after.spread().without(before.spread()),
            source: after.source,
        }
    }
}

/// The spread of a number of which only the source is known.
pub fn usual(source: Source) -> Spread {
    match source {
        Source::Exact | Source::History => Spread::NONE,
        Source::Sample | Source::Footer => Spread::within(SAMPLE_SPREAD),
        Source::Summary => Spread::within(FORMULA_SPREAD),
        Source::Guess => Spread::within(GUESS_SPREAD),
    }
}

/// The spread of the rows of a table, or of some of its files.
pub fn of_table(source: Source) -> Spread {
    match source {
        Source::Guess => usual(Source::Summary),
        Source::Summary => usual(Source::Sample),
        _ => Spread::NONE,
    }
}

/// The means of a Poisson distribution that could well give `hits`, by the score test.
pub fn plausible_hits(hits: f64) -> (f64, f64) {
    let square = RANGE_DEVIATIONS * RANGE_DEVIATIONS;
    let centre = hits + square / 2.0;
    let margin = RANGE_DEVIATIONS * (hits + square / 4.0).sqrt();
    ((centre - margin).max(0.0), centre + margin)
}

/// The spread of a count that was measured with so many effective hits.
pub fn of_hits(hits: f64) -> Spread {
    if hits.is_infinite() {
        return Spread::NONE;
    }
    let (low, high) = plausible_hits(hits);
    Spread::between(low, hits.max(HITS_IF_NONE), high)
}

/// The spread of a trial's result. Unless it saw every row, it may also be a little biased.
pub fn of_trial(hits: f64) -> Spread {
    if hits.is_infinite() {
        return Spread::NONE;
    }
    let chance = of_hits(hits);
    Spread::new(chance.low / TRIAL_BIAS, chance.high * TRIAL_BIAS)
}

/// The share whose odds are `factor` times those of `share`.
fn with_odds_times(share: f64, factor: f64) -> f64 {
    let passing = share * factor;
    passing / (passing + 1.0 - share)
}

/// The spread of a selectivity that no sample has checked. It is the odds that err by the usual
/// factor, so that a share near 1 has little room. A guessed condition may drop no row at all.
pub fn of_share(share: f64, source: Source) -> Spread {
    let share = share.min(1.0);
    let odds = usual(source);
    let high = if source == Source::Guess {
        1.0
    } else {
        with_odds_times(share, odds.high)
    };
    Spread::between(with_odds_times(share, odds.low), share, high)
}

/// The spread of the `share` that a formula gives to conditions on `input`.
pub fn of_formula(input: &Profile, conditions: &[Expr], share: f64, source: Source) -> Spread {
    // Bounds alone say little of a number: one outlier puts nearly all rows at the other end. Times
    // are spread far more evenly.
    let rests_on_bounds = |condition: &Expr| {
        RangeCondition::recognize(slice::from_ref(condition)).is_some_and(|range| {
            let is_time = without_lossless_casts(range.operand)
                .data_type()
                .is_datetime();
            !is_time && input.attribute(range.operand).summary.histogram.is_none()
        })
    };
    // A distinct count that was read off the footers says nothing of skew either.
    let is_unanalyzed = input.source >= Source::Footer && input.sample_size == 0;
    let is_range =
        |condition: &Expr| RangeCondition::recognize(slice::from_ref(condition)).is_some();
    if conditions.iter().any(rests_on_bounds) || (is_unanalyzed && !conditions.iter().any(is_range))
    {
        of_share(share, Source::Guess)
    } else {
        of_share(share, source)
    }
}

/// The spread of `input` once it is multiplied by a `share` that no sample has checked.
pub fn of_unsampled_filter(input: &Profile, share: f64, spread: Spread) -> Spread {
    // Bounds that were worked out from a guess rule nothing out.
    if share == 0.0 && input.source == Source::Guess {
        return Spread::between(0.0, 0.0, input.most_rows());
    }
    let rows = input.rows() * share;
    let low = input.spread().and(spread).low_end(rows);
    Spread::between(low, rows, input.most_rows() * share * spread.high)
}

/// The spread of `input` once a step that rests on `source` has made `rows` of it.
pub fn of_step(input: &Profile, rows: f64, source: Source) -> Spread {
    let spread = input.spread();
    if input.rows() <= 0.0 {
        return spread;
    }
    let factor = rows / input.rows();
    if factor > 1.0 {
        // Only the rows that are added are in doubt.
        let parts = [(1.0, Spread::NONE), (factor - 1.0, usual(source))];
        return spread.and(Spread::of_sum(parts));
    }
    of_unsampled_filter(input, factor, of_share(factor, source))
}

/// The spread of the `rows` of an inner join whose keys were compared by `source`. `weighted` is
/// the parent's spread together with what the comparison of the samples has added.
pub fn of_join(
    parent: &Profile,
    child: &Profile,
    rows: f64,
    weighted: Spread,
    source: Source,
) -> Spread {
    let inputs = weighted.and(child.spread());
    let spread = match source {
        // Both sides may be at their high ends at once, up to every row of the larger.
        Source::Summary => {
            let spread = inputs.and(usual(source));
            let together = rows * parent.spread().high * child.spread().high * FORMULA_SPREAD;
            let larger_side = parent.most_rows().max(child.most_rows());
            let high = spread.high_end(rows).max(together.min(larger_side));
            Spread::between(spread.low_end(rows), rows, high)
        }
        // A guessed join may keep every row of its larger side.
        Source::Guess => {
            let low = inputs.and(usual(source)).low_end(rows);
            let larger_side = parent.most_rows().max(child.most_rows());
            Spread::between(low, rows, larger_side)
        }
        _ => inputs,
    };
    spread.capped(rows, parent.most_rows() * child.most_rows())
}

/// The spread of a join to a thinly sampled child, given that of its `hits`. The child's answers are
/// shrunk toward a mean over all its keys, which is too low if the parent has mostly those that pass.
pub fn of_shrunk_answers(hits: Spread) -> Spread {
    Spread::new(hits.low, hits.high.powf(SHRUNK_ANSWERS_EXPONENT))
}

/// What is known of a join's key without a sample.
pub struct UnsampledKey {
    pub is_composite: bool,
    /// Whether both sides are known to repeat it.
    pub is_many_to_many: bool,
}

/// The spread of a `joined` pair whose key has no sample. The formula takes the keys of one side to
/// be among the other's, and all keys to be equally common.
pub fn of_unsampled_join(
    parent: &Profile,
    child: &Profile,
    joined: &Profile,
    key: UnsampledKey,
) -> Spread {
    let rows = joined.rows();
    let mut low = joined.fewest_rows();
    let mut high = joined.most_rows();
    // Two tables may share the values of each column, and hardly any combination of them.
    if key.is_composite {
        low /= COMPOSITE_KEY_SPREAD;
    }
    // A key that is common on one side tends to be so on the other.
    if key.is_many_to_many {
        high = high.max(rows * parent.spread().high * child.spread().high * UNSEEN_SKEW);
    }
    Spread::between(low, rows, high.min(parent.most_rows() * child.most_rows()))
}

/// The spread of a join's `rows`, if they were pieced together from smaller joins. `pieces` is the
/// product of those joins' spreads, and `most_rows` the highest of their high ends.
pub fn of_pieces(rows: f64, pieces: Spread, most_rows: f64, source: Source) -> Spread {
    if source == Source::Guess {
        Spread::between(pieces.low_end(rows), rows, most_rows)
    } else {
        pieces
    }
}

/// The spread of the `rows` that a join gives if it gives any. It may well give none, and is
/// expected to give `mean` rows with the spread `of_mean`.
pub fn if_not_empty(mean: f64, of_mean: Spread, rows: f64) -> Spread {
    let high = of_mean.high_end(mean).max(rows * NOT_EMPTY_SPREAD);
    Spread::between(0.0, rows, high)
}

/// Which rows of its left side a join gives.
#[derive(Clone, Copy)]
pub enum LeftRows {
    Matched,
    Unmatched,
    /// Each at least once, as in an outer join.
    All,
}

/// The spread of the `rows` of a semi, anti, mark or outer join, given the `inner` join of the same
/// sides.
pub fn of_reduction(
    left: &Profile,
    inner: &Profile,
    kept: LeftRows,
    rows: f64,
    source: Source,
) -> Spread {
    let share = (rows / left.rows().max(f64::MIN_POSITIVE)).min(1.0);
    // The number of partners is in doubt, and so is how they are spread over the left rows.
    let partners = inner.spread().without(left.spread());
    let matched_rows = match kept {
        LeftRows::Unmatched => left.rows() - rows,
        _ => rows,
    };
    let repeated_share = (1.0 - matched_rows / inner.rows().max(1.0)).max(0.0);
    let clustering = if source <= Source::History {
        Spread::NONE
    } else {
        Spread::within(INDEPENDENCE_SPREAD).powered(repeated_share)
    };
    let odds = partners.and(usual(source)).and(clustering);
    let matched_range = |matched: f64| {
        let low = with_odds_times(matched, odds.low);
        let high = with_odds_times(matched, odds.high);
        (low.min(matched * partners.low.sqrt()), high)
    };
    let (low, high) = match kept {
        LeftRows::Matched => matched_range(share),
        LeftRows::Unmatched => {
            let (fewest_matched, most_matched) = matched_range(1.0 - share);
            (1.0 - most_matched, 1.0 - fewest_matched)
        }
        LeftRows::All => {
            let repeated_rows = (rows - left.rows()).max(0.0);
            let once = (left.rows(), left.spread());
            let repeats = (repeated_rows > 0.0).then_some((repeated_rows, inner.spread()));
            return Spread::of_sum([once].into_iter().chain(repeats));
        }
    };
    let own = Spread::between(low * left.rows(), rows, high * left.rows());
    if source == Source::Guess {
        let low = left.spread().and(own).low_end(rows);
        return Spread::between(low, rows, left.most_rows());
    }
    left.spread().and(own).capped(rows, left.most_rows())
}

/// The spread of the number of `groups` that an aggregate makes of `input`.
pub fn of_groups(input: &Profile, groups: f64, source: Source) -> Spread {
    if source <= Source::History {
        return Spread::NONE;
    }
    if source == Source::Guess {
        return Spread::between(input.fewest_rows().min(1.0), groups, input.most_rows());
    }
    // Groups of one row come and go with the input's rows, and large groups stay.
    let dependence = (groups / input.rows().max(f64::MIN_POSITIVE)).min(1.0);
    // A sample with many rows for each group has missed few.
    let sampled_rows_per_group = input.weighted_row_count() as f64 / groups.max(1.0);
    let own = match source {
        Source::Summary | Source::Footer => GROUPS_SPREAD,
        _ => GROUPS_SPREAD.powered(1.0 / (1.0 + sampled_rows_per_group).sqrt()),
    };
    let spread = input.spread().powered(dependence).and(own);
    let low = spread.low_end(groups).min(input.fewest_rows());
    let high = spread.high_end(groups).min(input.most_rows());
    Spread::between(low, groups, high)
}
