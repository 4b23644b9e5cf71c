//! What is known of a table and its columns, and the one pass over its files that learns it.
//!
//! # What ANALYZE collects
//!
//! ANALYZE reads each file once, in bounded memory. It keeps only summaries that *merge*: the
//! summaries of two sets of rows combine into the summary of both, without the rows.
//!
//! | Summary | Module | How two of them merge |
//! |---|---|---|
//! | NULLs, lengths, bounds | `column` | Sums, minima and maxima. |
//! | Counts of values | `frequencies` | Counts add up. The rarest go when there are too many. |
//! | Distinct values | `frequencies` | The union of HyperLogLog sketches of those that went. |
//! | A sample of rows | `sample` | Each row has a random number, and the smallest stay. |
//! | The rows of some keys | `key_samples` | The keys with the smallest hashes stay. |
//! | A KLL sketch of quantiles | `column` | By the sketch's own rule. |
//!
//! Equi-height histograms do not merge, so they are drawn from the sample at the end. Arrays, maps,
//! structs and variants are only sampled ([`nested`]).
//!
//! A [`collector::Collector`] holds all these summaries for some columns. Merging serves three
//! purposes:
//!
//! - **Parallel reading.** A [`pass::Pass`] cuts the files into *lanes*, which are runs of row
//!   groups or whole files. Each lane is collected on a thread or a worker, and the lanes are
//!   merged in their order, so every run gives the same figures. Only KLL sketches are random.
//! - **Incremental analysis.** A collector can be restored from what was stored. If files were only
//!   added since, ANALYZE reads those alone and merges them in.
//! - **Collecting during a write.** INSERT collects from the rows that it writes, and merges them
//!   into the restored collector in the same way.
//!
//! Say that a table of 1,000,000 rows has a sample of 10,000, and that 250,000 rows are appended.
//! The stored rows stand for the random numbers below 1%, so only the 2,500 or so new rows below 1%
//! are candidates. Of the 12,500, the smallest 10,000 stay: about 8,000 old rows and 2,000 new
//! ones, which is their proportion in the table.
//!
//! # What is stored
//!
//! The small figures are one [`Statistics`] record for each table. The large parts (samples, common
//! values, sketches and lists of files) are named blobs, which a [`StatisticsStore`] keeps and
//! [`sketches::Sketches`] reads on demand. Every figure carries its [`Coverage`], the files that it
//! describes, and is *stale* once the table's files have another fingerprint.
//!
//! All of it has a size limit ([`budget`]), for which a wide table gives up detail and sampled rows.
//!
//! Spark drops a table's statistics when the table is written to. costql *hides* them instead:
//! DESCRIBE and the models of Spark's planners see only what is *shown*, while costql's planner
//! goes on using the rest.
//!
//! # Statistics from elsewhere
//!
//! [`figures`] holds statistics that were imported or set by hand until they have been checked, and
//! [`spark_keys`] translates them to and from the table parameters in which Spark keeps its own.
//! [`parameters`] reads and writes those in a shared catalog, and [`overlay`] joins what is there
//! with what the local warehouse keeps.
//!
//! # Counts from queries
//!
//! [`history`] keeps the row counts of subplans that have run.

pub mod budget;
pub mod collector;
mod column;
pub mod figures;
mod frequencies;
mod histogram;
mod histogram_text;
pub mod history;
pub mod key_hash;
pub mod key_samples;
pub mod nested;
pub mod overlay;
mod parallel;
pub mod parameters;
pub mod pass;
mod planes;
mod record;
mod sample;
pub mod sketches;
pub mod spark_keys;
mod store;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::take;

use crate::base::error::Result;
pub use crate::formats::{file_key, fingerprint};
pub use histogram::{Bin, Histogram, number, numbers};
pub use record::{CollectionSource, ColumnStatistics, Coverage, Statistics, Totals};
pub use store::StatisticsStore;

/// Strings are cut to this many bytes in bounds and samples, and longer ones are never common
/// values.
pub const MAX_VALUE_BYTES: usize = 1024;

/// Expands a dictionary array into its values, row by row. Any other array is returned as it is.
fn expand_dictionary(array: &ArrayRef) -> Result<ArrayRef> {
    match array.as_any_dictionary_opt() {
        Some(dictionary) => Ok(take(dictionary.values(), dictionary.keys(), None)?),
        None => Ok(array.clone()),
    }
}
