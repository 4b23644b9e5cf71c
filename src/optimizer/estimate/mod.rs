//! costql's estimator.
//!
//! Every operator gets a [`Profile`]: a row count, and a weighted sample of its rows. A filter
//! runs its real predicate on the sample, and a join multiplies each sampled row's weight by the
//! partners that its key is expected to find. Wherever the sample has too few hits to be believed,
//! [`evidence`] falls back on what the summaries predict. `docs/optimizer.md` works an example.

mod arrivals;
mod distinct;
mod edge;
mod evidence;
mod filter;
mod guesses;
mod join;
mod keys;
mod message;
mod operators;
mod partition;
mod partners;
mod profile;
mod sets;
mod skew;
mod summary;
mod table;

pub use operators::profile_of;
pub use profile::{Profile, ROW_OVERHEAD};
pub use sets::SetEstimator;
pub use skew::hottest;
pub use table::share_of_partitions;
