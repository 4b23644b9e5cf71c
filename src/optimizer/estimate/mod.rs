//! costql's cardinality estimator: how many rows each operator of a plan gives.
//!
//! # Motive
//!
//! The textbook estimator keeps a few figures for each column and multiplies selectivities as if
//! all conditions were independent. Real columns are correlated, within a table and across its
//! joins, so the errors multiply too. A sample of rows shows any correlation and can run any
//! predicate, but after a few selective conditions it has no rows left to show anything with.
//!
//! This estimator uses both. The figures give a prediction, and the sample corrects that
//! prediction as far as chance cannot explain the difference between the two.
//!
//! # Terms
//!
//! - The **cardinality** of a relation is its number of rows. The code says `rows`.
//! - A **population** is a set of rows with a uniform **sample**, usually a table. Its
//!   **coverage** is the share of it that is in the sample, and the rest is **unsampled**.
//! - The **selectivity** of a condition is the share of a population's rows that pass it. Rows
//!   with NULLs count among the population.
//! - A column's **summary** is its distinct count, share of NULLs, range and histogram.
//! - A column's **most common values** are listed with their counts. Every other value, NULL
//!   aside, is called **rare**.
//! - The **weight** of a sampled row says how much of a relation's output stems from rows like
//!   it. A filter multiplies it by 0 or 1, and a join by the row's number of partners.
//! - A **profile** is all that is known of an operator's output: a population, the statistics of
//!   its columns (the **attributes**), the weights and the cardinality.
//! - Of the two sides of a join, the **parent** is the one whose population and sample the result
//!   keeps, and the other is the **child**. A key's **fan-out** is the number of rows that the
//!   child's population has for it.
//! - A **prior** is what is expected before the sample is looked at, and a **hit** is a sampled
//!   row that passes.
//! - The [`Source`](crate::plan::Source) of an estimate is the weakest thing that it rests on.
//!   From the strongest to the weakest, the sources are an exact count, a sample, a summary, the
//!   files' footers and a guess. They are ordered so, and `max` gives the weaker of two.
//! - The **range** of an estimate should hold the truth nine times in ten. Its **spread** is its
//!   two ends as multiples of the estimate, and the size at its high end is the **safe** size.
//! - A **constraint** is a comparison of a column with constants that every row is known to pass.
//! - A key's **code** is the small number that `dictionary.rs` gives to each of its known values.
//! - A condition that can fail may be in a plan twice: as a **tentative** copy that runs early, and
//!   as a **recheck** where it was written (`rewrite/guards.rs`). The estimator skips the recheck,
//!   and counts the tentative copy, as `Expr::first_check` gives it.
//!
//! # Method
//!
//! Profiles are computed from the scans upward. Filters and joins on keys draw no new sample: they
//! change the weights. Each such step multiplies the cardinality by its mean effect on the whole
//! population, as the textbook does. It then compares that with its effect on the weighted
//! sample, and applies as much of the difference as is significant.
//!
//! Several joins are laid out as a tree, rooted at the largest table, and estimated by message
//! passing: each child tells its parent how many rows it gives for each key. What depends on several
//! rows at once, such as a cycle or a group's maximum, is corrected by a *trial*, which runs that part
//! of the plan on the samples.
//!
//! # An example
//!
//! ```sql
//! SELECT c.city, count(*)
//! FROM orders o JOIN customers c ON o.customer = c.id
//! WHERE o.priority = 1 AND c.tier = 1
//! GROUP BY c.city
//! ```
//!
//! There are 100,000 orders, of which 1,000 are sampled. There are 100 customers, all sampled,
//! and each has 1,000 orders. `tests.rs` builds these tables and checks the numbers below.
//!
//! 1. **Scans.** Every sampled row starts with the weight 1.
//! 2. **Filters.** Priority 1 is a most common value, with a count of 20,000, so that
//!    cardinality is exact. The 200 sampled orders that pass keep their weights, and the other
//!    800 drop out. The filter on customers runs on the whole table and leaves exactly 10.
//! 3. **The join's prior.** Orders is the larger table, and so the parent. The message from
//!    customers says 1 for each of the 10 keys that are left, and 0 for the other 90. Over all
//!    orders its mean is 0.1. If priority and tier were independent, the join would give
//!    20,000 × 0.1 = 2,000 rows. The textbook stops here.
//! 4. **The join's correction.** Independence predicts that 20 of the 200 sampled orders find a
//!    partner, but 80 do, since the best customers are often in a hurry. Chance explains very
//!    little of a ratio of 4 on so many rows, so the prior is multiplied by 3.94, which gives
//!    7,884 rows. Had 22 found a partner, the estimate would have stayed at 2,000.
//! 5. **The aggregate.** Each of the 80 sampled orders has taken on the columns of its customer.
//!    They show 5 cities, and each many times, so it is unlikely that the sample missed any. The
//!    estimate is 5 groups. These become the sample of a new population, each with a count of
//!    about 7,884 / 5, on which a HAVING clause or another join can be estimated in turn.
//!
//! # Where the method is rough
//!
//! - Once no sampled row is left, further conditions count as independent.
//! - A key that closes a cycle of joins counts as independent, unless a trial finds rows.
//! - A sampled row takes the columns of one partner only. If the child's sample holds none of
//!   its partners, it takes those of another row, which hides a correlation between the two tables.
//! - A semi join to a filtered large table is overestimated if a key's rows pass or fail together,
//!   and its key sample has too few keys to show that.
//! - Rows that were added since ANALYZE are taken to be like the old ones, except where they lie
//!   beyond a column's old range.
//! - Without statistics, only files' metadata and the constants of `guesses.rs` remain.
//!
//! # Files
//!
//! | File | Its job |
//! |---|---|
//! | `operators.rs` | The entry point: the profile of an operator from those of its inputs. |
//! | `region/` | The entry point of the join search: an estimate for each set of tables. |
//! | `profile.rs`, `attribute.rs` | What is known of a relation, and of one of its columns. |
//! | `weights.rs` | The weights of a sample, and how a step multiplies them. |
//! | `evidence.rs` | How far a sample is believed when it contradicts a prior. |
//! | `ranges.rs` | How far each kind of step may be off. |
//! | `summary.rs`, `interval.rs` | A column's summary, and ranges of numbers. |
//! | `dictionary.rs` | Numbers the values of a key, so that arrays can be indexed by them. |
//! | `table.rs` | The estimator's view of a table's statistics, and the profile made from it. |
//! | `scan/` | Supplies that view from the catalog and the files, and handles partitions. |
//! | `appended.rs` | The rows that a table has gained since it was analyzed. |
//! | `filter/`, `formulas.rs` | Selectivity from samples and counts, and from summaries alone. |
//! | `subquery.rs`, `parameters.rs` | The expected value of a scalar subquery, and its use. |
//! | `join/` | Joins of every kind. |
//! | `nested.rs`, `generate.rs` | Expressions over nested columns, and the profile of `explode`. |
//! | `values.rs` | The profile of literal rows, and of a result that has been kept. |
//! | `groups/`, `having.rs`, `window.rs` | The results of groups, a filter on them, and windows. |
//! | `trial/`, `region/tangles.rs` | Trials, and the sets of tables that get one. |
//! | `distinct/`, `lineage.rs` | Distinct counts, and where the counted columns came from. |
//! | `aggregate.rs` | The profile of an aggregate. |
//! | `top.rs` | The profiles of a sort and of a limit. |
//! | `union.rs` | The profile of a union. |
//! | `recursion.rs` | The profiles of a loop and of its rounds. |
//! | `skew.rs` | The most common key of a shuffle, for EXPLAIN's advice. |
//! | `guesses.rs` | Every assumed figure and every threshold of belief. |
//! | `sourced.rs`, `random.rs` | A number with its source, and repeatable random numbers. |
//! | `tests.rs`, `made_up.rs` | Lessons on tables that consist of made-up statistics. |

mod aggregate;
mod appended;
mod attribute;
mod dictionary;
mod distinct;
mod evidence;
mod filter;
mod formulas;
mod generate;
mod groups;
mod guesses;
mod having;
mod interval;
mod join;
mod lineage;
#[cfg(test)]
mod made_up;
mod nested;
mod operators;
mod parameters;
mod profile;
mod random;
mod ranges;
mod recursion;
mod region;
mod scan;
mod skew;
mod sourced;
mod subquery;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod top;
mod trial;
mod union;
mod values;
mod weights;
mod window;

pub use aggregate::Detail;
pub use interval::ValueRange;
pub use operators::{profile_in_detail, profile_of, renamed_profile};
pub use profile::{Profile, ROW_OVERHEAD};
pub use recursion::round_profile;
pub use region::SetEstimator;
pub use scan::{rows_in_metadata, share_of_partitions};
pub use skew::{CommonKey, most_common_key};
pub use subquery::SubqueryTracer;
pub use table::STRING_OVERHEAD;
