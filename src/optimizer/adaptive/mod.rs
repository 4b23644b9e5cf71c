//! Adaptive execution: the decisions by which costql's planner recovers from a wrong estimate.
//! `session/commands/adaptive.rs` acts on them, and `engine/watch.rs` does the counting.
//!
//! A plan runs as it always does, with all its parallelism and its run-time filters. But the input
//! of each build side passes a *checkpoint*, which counts the rows and keeps a reference to them.
//! While the count stays in the checkpoint's range, nothing else happens. This is progressive
//! optimization (Markl et al., "Robust Query Processing through Progressive Optimization", 2004).
//!
//! ```sql
//! SELECT count(*) FROM sales s JOIN items i ON s.item = i.id JOIN shops h ON s.shop = h.id
//! WHERE upper(i.color) = 'RED' AND upper(h.city) = 'OSLO'
//! ```
//!
//! Say that 100 shops are expected, and one comes. The checkpoint then holds its join back, and the
//! *remainder* is planned: the query in which each finished subplan is a leaf of literal rows. The
//! estimator knows such a leaf exactly, so it now joins the shop first and filters the scan of
//! `sales` by it. If the remainder's plan is the one that is running, the join goes on. Otherwise
//! the program is dropped and the new one starts. No row has been output, since a query is watched
//! only until its first.
//!
//! Two things are learned more cheaply before the first program starts: that a table's recorded
//! size is false, and which rows of a small table without a sample pass its filter.
//!
//! | File | Its job |
//! |---|---|
//! | `distrust.rs` | Drops the statistics that a table's files contradict. |
//! | `pilots.rs` | Chooses the filters that run before the joins are planned. |
//! | `checkpoints.rs` | Places checkpoints, and gives each its range. |
//! | `remainder.rs` | Puts finished results in the place of their subplans, and plans the rest. |
//! | `comparison.rs` | Compares two physical plans of one query. |

mod checkpoints;
mod comparison;
mod distrust;
mod pilots;
mod remainder;

use super::Planner;
use crate::base::settings::{self, Settings};
use crate::expr::Expr;
use crate::plan::{Plan, Query};
pub use checkpoints::place_checkpoints;
pub use comparison::{restore_first_estimates, runs_alike};
pub use distrust::drop_contradicted_statistics;
pub use pilots::{Pilot, choose_pilots};
pub use remainder::{FinishedSubplan, Remainder};

/// Whether a bound query that runs in this process is to adapt. A loop's step runs many times, and
/// seeded random values depend on the order of the rows, so such queries keep their first plans.
pub fn can_adapt(query: &Query, settings: &Settings) -> bool {
    settings.is_on(settings::ADAPTIVE)
        && Planner::chosen_by(settings) == Planner::Costql
        && nodes_of(query).any(|plan| plan.as_join().is_some())
        && !query.has_loop()
        && !query.plans().any(|plan| plan.has_expr(Expr::is_seeded))
}

/// Every node of a query, in the order of their ids.
fn nodes_of(query: &Query) -> impl Iterator<Item = &Plan> {
    query.plans().flat_map(Plan::nodes)
}
