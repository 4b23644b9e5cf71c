//! Every figure that the estimator assumes, and every threshold at which it starts to believe
//! something. Each comes with its origin, or is admitted to be arbitrary.
//!
//! Limits that only bound time or memory stand beside the code that they limit.

use crate::plan::Spread;

// Figures that stand in for missing statistics.

/// The selectivity of an equality with a constant. It is System R's.
pub const UNKNOWN_EQUALITY: f64 = 0.1;
/// The selectivity of an inequality. It is System R's.
pub const UNKNOWN_INEQUALITY: f64 = 1.0 / 3.0;
/// The selectivity of LIKE and of any other function. It is arbitrary, and high, since an
/// underestimate does more harm than an overestimate.
pub const UNKNOWN_PREDICATE: f64 = 0.25;
/// The share of a column's rows that are NULL. It is arbitrary.
pub const UNKNOWN_NULL_SHARE: f64 = 0.02;
/// A column's distinct values for each of its rows. It is arbitrary.
pub const UNKNOWN_DISTINCT_SHARE: f64 = 0.1;
/// The number of elements in an array or a map. It is arbitrary.
pub const UNKNOWN_ELEMENTS: f64 = 4.0;
/// The bytes that a value takes in a CSV file. It is arbitrary.
pub const UNKNOWN_CSV_BYTES: f64 = 8.0;
/// The bytes that a value takes in a JSON file, with its name. It is arbitrary.
pub const UNKNOWN_JSON_BYTES: f64 = 20.0;
/// The share of appended rows that carry on where a column's old range ended, when no footer
/// tells. It is arbitrary.
pub const UNKNOWN_SHARE_BEYOND_RANGE: f64 = 0.5;
/// The rounds of a recursive CTE, with the anchor's. It is PostgreSQL's figure.
pub const UNKNOWN_ROUNDS: i32 = 10;
/// The rows of a round, where the anchor's are not known. It is arbitrary.
pub const UNKNOWN_ROUND_ROWS: f64 = 100.0;
/// How many times larger than its estimate a round is allowed to be. It is arbitrary.
pub const ROUND_SPREAD: f64 = 100.0;

// How far a sample is believed.

/// The deviance, or measure of surprise, that a sample must exceed to correct a prior (see
/// `evidence.rs`). Chance alone gives 1 on average, and any threshold from 1 to 2 gives about
/// equally good estimates.
pub const CHANCE_DEVIANCE: f64 = 1.5;
/// The hits that a sample without any is credited with, since absence from a sample never means
/// zero. It is arbitrary: halfway between none and one.
pub const HITS_IF_NONE: f64 = 0.5;

// How far an estimate may be off (see `ranges.rs`). The factors were fitted to TPC-H, TPC-DS and
// queries on the flights and on Stack Exchange's tables.

/// The standard deviations from a measurement to either end of its range. Nine tenths of a normal
/// distribution lie within them.
pub const RANGE_DEVIATIONS: f64 = 1.645;
/// The factor by which a figure from a sample may be off, if its hits are not known.
pub const SAMPLE_SPREAD: f64 = 1.25;
/// The factor by which a formula on summaries may be off.
pub const FORMULA_SPREAD: f64 = 3.0;
/// The factor by which an assumption of independence may be off, if no sample can check it.
pub const INDEPENDENCE_SPREAD: f64 = 5.0;
/// The factor by which a guess may be off.
pub const GUESS_SPREAD: f64 = 20.0;
/// How far a count of groups may be off if the sample shows few of them. Rows that come in clusters
/// and keys that depend on each other both make it too high.
pub const GROUPS_SPREAD: Spread = Spread {
    low: 0.125,
    high: 3.0,
};
/// The factor by which a join that may well be empty can exceed its estimate if it is not.
pub const NOT_EMPTY_SPREAD: f64 = 10.0;
/// The power to which the high end of a join to a thinly sampled child is raised.
pub const SHRUNK_ANSWERS_EXPONENT: f64 = 1.8;
/// The factor by which the rare keys' part of a self-join may be off. The sample meets only itself,
/// and so gives no independent evidence.
pub const SELF_JOIN_SPREAD: f64 = 1.5;
/// The factor by which a trial may be off beyond what its hits explain.
pub const TRIAL_BIAS: f64 = 1.025;
/// The factor by which a later step may be off because a filter on drawn results, such as ranks, has
/// kept the wrong rows of the sample. More hits do not lessen it.
pub const DRAWN_WEIGHTS_SPREAD: f64 = 1.1;
/// The factor by which skew may multiply a join whose key repeats on both sides, and has no sample.
pub const UNSEEN_SKEW: f64 = 30.0;
/// The further factor by which a join on a composite key without a sample may fall short.
pub const COMPOSITE_KEY_SPREAD: f64 = 300.0;
/// A side of a join is known to repeat its key if it has at most this many keys for each row.
pub const REPEATED_KEY_SHARE: f64 = 0.9;

// Columns.

/// A column counts as unique if its distinct count is this share of its values. ANALYZE's
/// distinct counts may be 2% below the truth.
pub const NEARLY_UNIQUE: f64 = 0.98;
/// A rare value is allowed at least this many times the mean count of the rare values. It is
/// arbitrary.
pub const RARE_VALUE_SPREAD: f64 = 2.0;
/// A nested column is judged only by the sampled rows that have values of their own, if at least
/// this many are left. It is arbitrary.
pub const MIN_OWN_ROWS: usize = 100;

// Filters.

/// An interval with fewer hits than this is judged by this many sampled values nearest to it. It
/// is arbitrary.
pub const NEAREST_VALUES: usize = 16;
/// An equality with the inexact value of a subquery is run as if that were a literal once this many
/// sampled rows have the value. One of them may be the row that the value was taken from.
pub const MIN_HITS_OF_EXPECTED_VALUE: usize = 2;
/// Partitions with this many sampled rows are judged by those rows alone. It is arbitrary.
pub const ENOUGH_PARTITION_ROWS: f64 = 1000.0;
/// A partition's bounds on a column are informative if they hold less than this share of the
/// table's values. It is arbitrary.
pub const NARROW_BOUNDS: f64 = 0.5;

// Joins.
//
// The mean weight of a key's rows is estimated from its sampled rows and from the mean of similar
// keys, which counts as a number of further rows, the *prior rows* (see `join/message.rs`).

/// The fewest prior rows, however alike the rows of one key are. It is arbitrary, and small enough
/// to matter only for a key with no sampled row.
pub const MIN_PRIOR_ROWS: f64 = 0.01;
/// With fewer sampled rows than this that repeat a key, the sample does not tell how alike the
/// rows of one key are. It is arbitrary.
pub const MIN_REPEATED_ROWS: f64 = 10.0;
/// The number of prior rows if the sample does not tell. It is arbitrary.
pub const UNKNOWN_PRIOR_ROWS: f64 = 1.0;
/// In a self-join on a key that looks unique, the other rows that a key is expected to have. It
/// is arbitrary, but above zero, so that the sample can prove that keys repeat.
pub const MIN_OTHER_ROWS: f64 = 0.001;
/// A set of tables that is expected to give this many rows is taken to give at least one. It is
/// arbitrary.
pub const SURELY_NOT_EMPTY: f64 = 10.0;

// Distinct counts, aggregates, unions and skew.

/// Fewer sampled rows than this say too little of the values that they lack. It is arbitrary.
pub const MIN_ROWS_FOR_DISTINCT_COUNT: usize = 20;
/// A cardinality may fall short of what its sampled rows stand for by this factor before any
/// distinct value is taken to be lost. It is arbitrary.
pub const CARDINALITY_TOLERANCE: f64 = 1.25;
/// With this many sampled rows for each group or value, a sample shows nearly all of them. It is
/// arbitrary.
pub const ROWS_TO_TELL_GROUPS: f64 = 3.0;
/// The standard deviation of groups' sizes as a share of their mean, beyond that of chance, until the
/// sample tells. It is arbitrary.
pub const GROUP_SIZE_VARIATION: f64 = 0.5;
/// That assumption counts as this many sampled pairs of rows from one group. It is arbitrary.
pub const PRIOR_PAIRS: f64 = 4.0;
/// With this many sampled rows, a group's own values show how far its extreme may lie beyond them. It
/// is arbitrary.
pub const MIN_ROWS_FOR_TAIL: usize = 8;
/// A group's sampled extreme is taken for its true one if this many sampled rows have it. It is
/// arbitrary.
pub const TIES_OF_TRUE_EXTREME: usize = 3;
/// At least this many rows of a partial sample stand for the first rows of an order. It is arbitrary.
pub const MIN_TOP_ROWS: usize = 20;
/// The share of an aggregate's groups that must be sampled for a join to look up their keys. It is
/// arbitrary.
pub const MIN_JOINED_SHARE: f64 = 0.5;
/// How far two sets of keys from one domain are taken to be independent, from 0 if the larger holds
/// the smaller to 1. It is arbitrary.
pub const KEY_INDEPENDENCE: f64 = 0.75;
/// The least share of the smaller set that the larger is still taken to hold. It is arbitrary.
pub const MIN_KEY_OVERLAP: f64 = 0.05;
/// How far the rows that a filter keeps of an unsampled table are taken to lie within the range of
/// the key that they are joined to, from 0 if only by chance to 1 if wholly. It is arbitrary.
pub const RANGE_CROWDING: f64 = 0.75;
/// The number of rows for each hit that a trial is expected to have counts as this many of its real
/// hits. It is arbitrary.
pub const PRIOR_TRIAL_HITS: f64 = 4.0;
/// A trial may lose this share of the rows because their keys are NULL. It is arbitrary.
pub const MAX_LOST_NULL_SHARE: f64 = 0.05;
/// With this many effective hits, a trial's own range replaces the estimate's. It is arbitrary.
pub const CONVINCING_HITS: f64 = 8.0;
/// The keys that a join is unsure of are settled by lot only if that leaves this many sampled rows.
/// As many must have real partners to show a dependency between tables. It is arbitrary.
pub const MIN_SETTLED_ROWS: usize = 50;
/// A join that loses at most this share of its keys counts as keeping them all. It is arbitrary.
pub const FEW_KEYS_LOST: f64 = 0.1;
/// Columns with a value for this many of a join's keys, or fewer, group about as those keys do. It is
/// arbitrary.
pub const FEW_MERGED_KEYS: f64 = 2.0;
/// The standard deviations by which chance may have raised a sample's repeated rows. Two is the
/// convention.
pub const REPEAT_DEVIATIONS: f64 = 2.0;
/// A sample in which fewer rows than this repeat a value gives only a lower bound on a distinct count.
/// It is arbitrary.
pub const CONCLUSIVE_REPEATS: f64 = 5.0;
/// An input of a union is large if it has over this share of the mean input's rows. It is
/// arbitrary.
pub const LARGE_UNION_INPUT: f64 = 0.1;
/// Fewer sampled rows than this make any value look common. It is arbitrary.
pub const MIN_ROWS_FOR_SKEW: usize = 50;
