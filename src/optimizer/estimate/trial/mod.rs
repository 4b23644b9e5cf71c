//! Trial runs: a subplan is run on the stored samples, and its rows are counted and scaled up.
//!
//! Weights and messages follow each sampled row by itself. They cannot see what depends on several
//! rows together, such as a group's maximum or a condition that closes a cycle of joins. A trial
//! can, since it simply runs the joins and the aggregates.
//!
//! ```sql
//! SELECT * FROM lines a
//! WHERE EXISTS (SELECT * FROM lines b WHERE b.order = a.order AND b.supplier <> a.supplier)
//! ```
//!
//! A uniform sample of 0.3% of the lines almost never has two of one order. The key sample of `order`
//! has all the lines of 0.1% of the orders, so the query gives the right answer for each of those. If
//! 5,700 lines pass, the table's estimate is 5,700,000.
//!
//! # Slices
//!
//! A trial first chooses a *slice*: one class of equal columns, and a threshold on the hash of their
//! values. Each table that has such a column gives only its rows within the threshold, from its key
//! sample if it has one. Any other table gives its uniform sample, or all its rows. The chance that a
//! row of the true result is found, its *rate*, is then the slice's share once, times the coverage of
//! each uniform sample. An aggregate, a window, and the right side of a semi, anti or outer join need
//! all the rows of the slice, and so accept no uniform sample.
//!
//! The slice that promises the most hits is taken, which may be none. A skewed key promises few,
//! since its slice most likely lacks the few keys that make most of the rows.
//!
//! # Belief
//!
//! The count is only evidence against the estimate that was made without it (`evidence.rs`). Hits
//! that stem from one key, or from one sampled row, count as one.
//!
//! | File | Its job |
//! |---|---|
//! | `recipe.rs` | The subplan in the form that a trial runs. |
//! | `slice.rs` | What each slice would cover, and the choice of one. |
//! | `run.rs`, `join.rs` | The operators. |
//! | `draw.rs` | The rows that they pass on. |

mod draw;
mod join;
mod recipe;
mod run;
mod slice;

use datafusion::arrow::array::ArrayRef;

use super::evidence::Evidence;
use super::groups::Groups;
use super::guesses::{CONVINCING_HITS, PRIOR_TRIAL_HITS};
use super::profile::Profile;
use super::ranges;
use super::weights::WeightedRow;
use crate::expr::AggregateCall;
use crate::plan::Source;
pub use recipe::Recipe;
use recipe::Step;

/// What a trial has made of an estimate.
#[derive(Clone, Copy)]
pub struct Verdict {
    pub rows: f64,
    /// The effective hits behind it. They are infinite if the trial had every row.
    pub hits: f64,
    /// Whether it has moved the estimate at all.
    is_surprising: bool,
}

impl Recipe {
    /// Corrects the `prior` cardinality by a trial, if one can be run.
    pub fn try_out(&self, prior: f64) -> Option<Verdict> {
        crate::base::interrupt::checkpoint();
        let (slice, reach) = self.best_slice(prior)?;
        let (found, variance) = self.run(&slice)?.count(&slice);
        if variance == 0.0 && reach.rate() == 1.0 {
            return Some(Verdict {
                rows: found,
                hits: f64::INFINITY,
                is_surprising: true,
            });
        }

        let prior = prior.max(f64::MIN_POSITIVE.sqrt());
        let ratio = found / prior;
        let mut hits = 0.0;
        if found > 0.0 {
            hits = (found * found / variance).min(reach.expected_hits(f64::INFINITY));
        }
        // A shortfall may be of a few large keys, whose size the hits that were found do not show.
        let mut rows_per_hit = found / hits;
        if ratio < 1.0 {
            let usual_rows = prior / reach.expected_hits(prior);
            rows_per_hit = (found + PRIOR_TRIAL_HITS * usual_rows) / (hits + PRIOR_TRIAL_HITS);
        }
        let evidence = Evidence {
            ratio,
            expected_hits: prior / rows_per_hit,
            observed_hits: hits,
        };
        let correction = evidence.correction();
        Some(Verdict {
            rows: prior * correction,
            hits,
            is_surprising: correction != 1.0,
        })
    }

    /// Whether it gives the distinct rows of a semi or an anti join, as INTERSECT and EXCEPT do. Such a
    /// join keeps or drops whole keys, and often the common ones rather than the rare.
    pub fn is_set_operation(&self) -> bool {
        matches!(&self.step, Step::Aggregate { calls, .. } if calls.is_empty())
            && self.inputs[0].is_reduction()
    }

    fn is_reduction(&self) -> bool {
        match &self.step {
            Step::Project(_) => self.inputs[0].is_reduction(),
            Step::Join { kind, .. } => !kind.outputs_right(),
            _ => false,
        }
    }

    /// The count or the sum of something over all the `rows` of the relation, as an array of one, if a
    /// trial finds enough of them.
    pub fn total(&self, call: &AggregateCall, rows: f64) -> Option<ArrayRef> {
        let (slice, _) = self.best_slice(rows)?;
        let draw = self.run(&slice)?;
        let (found, variance) = draw.count(&slice);
        if !(found > 0.0 && found * found >= CONVINCING_HITS * variance) {
            return None;
        }
        let scale = rows as f32 / draw.weights.iter().sum::<f32>();
        let scaled = |(weight, row): (&f32, u32)| WeightedRow {
            row,
            weight: weight * scale,
        };
        let entries: Vec<_> = draw.weights.iter().zip(0..).map(scaled).collect();
        let all = Groups::new(&entries, &vec![0; entries.len()]);
        all.results(call, &|expr| draw.evaluate(expr))
    }
}

impl Profile {
    /// This profile with the cardinality that a trial has found.
    pub fn with_verdict(self, verdict: Verdict) -> Profile {
        if verdict.hits >= CONVINCING_HITS {
            return self.with_measured_rows(verdict.rows, verdict.hits);
        }
        let mut spread = ranges::of_trial(verdict.hits);
        if !verdict.is_surprising {
            // The prior stands, but the trial was too small to show that it is right.
            let unchecked = spread.narrowed_by(ranges::usual(Source::Summary));
            spread = self.spread().and(unchecked);
        }
        self.with_rows(verdict.rows, Source::Sample)
            .with_spread(spread)
    }
}
