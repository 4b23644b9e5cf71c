//! Every figure that is assumed for want of statistics.

/// System R's share of the rows that equal a constant, and that pass an inequality.
pub const UNKNOWN_EQUALITY: f64 = 0.1;
pub const UNKNOWN_INEQUALITY: f64 = 1.0 / 3.0;
/// LIKE, and any other function. Arbitrary, and high, since an underestimate does more harm.
pub const UNKNOWN_PREDICATE: f64 = 0.25;
/// Arbitrary.
pub const UNKNOWN_NULL_SHARE: f64 = 0.02;
/// Distinct values for each row. Arbitrary.
pub const UNKNOWN_DISTINCT_SHARE: f64 = 0.1;
/// Elements in an array or a map. Arbitrary.
pub const UNKNOWN_ELEMENTS: f64 = 4.0;
/// A value's characters in a CSV or a JSON file. Arbitrary.
pub const UNKNOWN_CSV_BYTES: f64 = 8.0;
pub const UNKNOWN_JSON_BYTES: f64 = 20.0;
