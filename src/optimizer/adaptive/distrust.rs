//! Drops the statistics that a table's files contradict.
//!
//! Figures that were scaled, set by hand, imported or left by another engine may say anything. A
//! scan reads the footers of its files anyway, and those count the rows. If the recorded count is
//! far from theirs, the columns' figures deserve no more trust, and the table is planned as one that
//! was never analyzed.

use std::sync::Arc;

use crate::catalog::{Snapshot, TableSource};
use crate::optimizer::estimate::rows_in_metadata;
use crate::plan::{Adaptation, Cause, Node, Query, Scan};

/// A count that is off by less than this factor seldom changes a plan. It is arbitrary.
const MIN_CONTRADICTION: f64 = 4.0;

/// Takes the false statistics from the scans of a rewritten query, and reports each such table once.
pub fn drop_contradicted_statistics(query: &mut Query) -> Vec<Adaptation> {
    let mut adaptations: Vec<Adaptation> = Vec::new();
    for plan in query.plans_mut() {
        plan.visit_mut(&mut |plan| {
            if let Node::Scan(scan) = &mut plan.node
                && let Some(adaptation) = drop_if_contradicted(scan)
                && !adaptations
                    .iter()
                    .any(|known| known.tables == adaptation.tables)
            {
                adaptations.push(adaptation);
            }
        });
    }
    adaptations
}

fn drop_if_contradicted(scan: &mut Scan) -> Option<Adaptation> {
    let TableSource::Whole(snapshot) = &scan.source else {
        return None;
    };
    let table = &snapshot.table;
    let count = table.statistics.counted?;
    // The planner already discounts another engine's count of other files, and counts the rows of
    // chosen partitions itself.
    let is_taken_on_trust =
        count.is_foreign() && count.bytes == snapshot.bytes() && scan.partition_filters.is_empty();
    if table.has_no_data() || !(table.statistics.is_invented || is_taken_on_trust) {
        return None;
    }

    let recorded = count.rows as f64;
    let found = rows_in_metadata(&scan.source, &snapshot.files)?;
    if recorded.max(found) < MIN_CONTRADICTION * recorded.min(found).max(1.0) {
        return None;
    }
    let adaptation = Adaptation {
        cause: Cause::Contradicted,
        tables: vec![table.name().to_owned()],
        estimated_rows: recorded,
        actual_rows: found,
        is_replanned: true,
    };
    scan.source = TableSource::Whole(Arc::new(without_figures(snapshot)));
    Some(adaptation)
}

/// The sketches stay, since they have the rows that ANALYZE counted in each file.
fn without_figures(snapshot: &Snapshot) -> Snapshot {
    let mut bare = snapshot.clone();
    bare.table.statistics = Default::default();
    bare
}
