//! Spark's options that say how a table of any file format is written.

use std::num::NonZeroU64;

use crate::base::error::Result;
use crate::formats::Options;

const MAX_ROWS: &str = "maxRecordsPerFile";
pub const OVERWRITE_MODE: &str = "partitionOverwriteMode";
pub const NAMES: &[&str] = &[MAX_ROWS, OVERWRITE_MODE];

/// Refuses invalid values. A misspelt `dynamic` would have an overwrite delete other partitions.
pub fn check(options: &Options) -> Result<()> {
    options.choice(OVERWRITE_MODE, &[("static", ()), ("dynamic", ())])?;
    max_rows_per_file(options).map(drop)
}

/// As in Spark, a number below 1 sets no limit.
pub fn max_rows_per_file(options: &Options) -> Result<u64> {
    let parse = |text: &str| text.parse::<i64>().ok();
    let written = options.parse(MAX_ROWS, "a number of rows", parse)?;
    let limit = written.and_then(|rows| NonZeroU64::new(rows.try_into().ok()?));
    Ok(limit.map_or(u64::MAX, NonZeroU64::get))
}
