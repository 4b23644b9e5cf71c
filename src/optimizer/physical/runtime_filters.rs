//! Places run-time filters.
//!
//! A hash join reads its build side first. It can then hand the keys that it found to the scans
//! below its probe side, which drop the rows with other keys as they decode. In
//!
//! ```sql
//! SELECT * FROM sales s JOIN returns r ON s.item = r.item JOIN items i ON s.item = i.id
//! WHERE i.color = 'red'
//! ```
//!
//! the keys of the red items filter the scan of `sales`. They also filter the scan of `returns`,
//! since its key is joined to the filtered one.
//!
//! The join would drop those rows in the end, so the result is the same. But an operator in between
//! must never see half of a group, or a row that has lost its partner in an outer join: it might
//! fail on such a row where the true rows pass. So a filter is only pushed into a subplan that will
//! then output no row at all with a rejected key.

use super::PhysicalPlanner;
use super::subplan::{Subplan, SubplanId};
use crate::expr::{Column, Expr};
use crate::formats::runtime_filter::{MAX_KEYS, RuntimeFilter};
use crate::plan::physical::RuntimeFilterId;
use crate::plan::{Join, JoinKey, JoinKind, Node, Plan, Scan, Side, Strategy};

/// A scan of fewer rows is not worth filtering.
const MIN_SCANNED_ROWS: f64 = 10_000.0;
/// A scan must have this many rows for each key of the build side, to pay for collecting the keys.
const MIN_ROWS_PER_KEY: f64 = 3.0;
/// A join that keeps a larger share of its probe side gets no filter.
const MAX_KEPT_SHARE: f64 = 0.6;
/// More keys than this take the shell longer to relay to every worker than they are likely to save.
/// The figure is assumed.
const MAX_RELAYED_KEYS: f64 = 1e6;

impl PhysicalPlanner {
    /// Promises filters to the scans below a join, which have yet to be planned. Returns each
    /// filter with the build side's key whose values go into it.
    pub(super) fn promise_runtime_filters(
        &mut self,
        subplan: &Subplan,
        join: &Join,
        keys: &[JoinKey],
    ) -> Vec<(RuntimeFilterId, Expr)> {
        let Some(strategy) = join.strategy.filter(|_| self.is_costql && !self.is_seeded) else {
            return Vec::new();
        };
        let is_on_cluster = self.cluster.is_some();
        let input_rows = Side::BOTH.map(|side| subplan.inputs[side.index()].estimated_rows());
        let output_rows = subplan.estimated_rows();
        let Some(build_side) =
            filtering_side(&join.kind, strategy, input_rows, output_rows, is_on_cluster)
        else {
            return Vec::new();
        };
        let build_rows = input_rows[build_side.index()];
        let probe = &subplan.inputs[build_side.other().index()];

        let mut filters = Vec::new();
        for key in keys.iter().filter(|key| !key.null_safe) {
            let build_key = key.side(build_side);
            let mut search = ScanSearch::new(min_scanned_rows(build_rows), is_on_cluster);
            search.start(probe, build_key, key.side(build_side.other()));
            if search.targets.is_empty() {
                continue;
            }

            let filter = RuntimeFilterId(self.runtime_filter_count);
            self.runtime_filter_count += 1;
            // A scan that rests a filter is like one that starts without it.
            let mut cautious = ScanSearch::new(search.min_rows, true);
            cautious.start(probe, build_key, key.side(build_side.other()));
            if cautious.targets.len() == search.targets.len() {
                self.optional_filters.push(filter);
            }
            for Target { scan, column, .. } in search.targets {
                let promised = self.promised_filters.entry(scan).or_default();
                promised.push((filter, column));
            }
            filters.push((filter, build_key.clone()));
        }
        filters
    }
}

/// The build side of a join, if its keys may filter the probe side and are worth collecting. The
/// search for a join order shares this function and the next three.
pub fn filtering_side(
    kind: &JoinKind,
    strategy: Strategy,
    input_rows: [f64; 2],
    output_rows: f64,
    is_on_cluster: bool,
) -> Option<Side> {
    let build_side = strategy.build_side()?;
    let build_rows = input_rows[build_side.index()];
    let probe_rows = input_rows[build_side.other().index()];

    // Each task of a shuffled join has only some of the keys, and the shell must relay them.
    let has_all_keys = !is_on_cluster || !strategy.is_shuffled() || build_rows <= MAX_RELAYED_KEYS;
    let needs_unmatched_rows =
        kind.keeps_unmatched(build_side.other()) || *kind == JoinKind::NullAwareAnti;
    let is_possible = !strategy.is_nested_loop() && has_all_keys && !needs_unmatched_rows;

    let keeps_most = kept_share(kind, build_side, probe_rows, output_rows)
        .is_some_and(|share| share > MAX_KEPT_SHARE);
    let is_worthwhile = build_rows <= MAX_KEYS as f64 && !keeps_most;

    (is_possible && is_worthwhile).then_some(build_side)
}

/// The most of its probe side that a join is expected to keep. A semi join that builds its left
/// side outputs build rows, so its estimate does not say how many probe rows match.
pub fn kept_share(
    kind: &JoinKind,
    build_side: Side,
    probe_rows: f64,
    output_rows: f64,
) -> Option<f64> {
    let outputs_probe_rows = kind.outputs_right() || build_side == Side::Right;
    outputs_probe_rows.then(|| output_rows / probe_rows.max(f64::MIN_POSITIVE))
}

/// The fewest rows of a scan that is worth filtering by a build side of `build_rows`.
pub fn min_scanned_rows(build_rows: f64) -> f64 {
    MIN_SCANNED_ROWS.max(MIN_ROWS_PER_KEY * build_rows)
}

/// The rows of the largest scan in `plan` that the values of `build_key` could filter, in a join
/// with its `probe_key`.
pub fn filterable_rows(plan: &Plan, build_key: &Expr, probe_key: &Expr) -> Option<f64> {
    let mut search = ScanSearch::new(MIN_SCANNED_ROWS, false);
    search.start(&Subplan::number(plan, &mut 0), build_key, probe_key);
    let rows = search.targets.iter().map(|target| target.rows);
    rows.reduce(f64::max)
}

/// A scan that a filter applies to.
struct Target {
    scan: SubplanId,
    /// The column that holds the key.
    column: Column,
    rows: f64,
}

/// Looks for the scans that the filter of one key may apply to.
struct ScanSearch {
    /// A scan of fewer rows is left alone.
    min_rows: f64,
    /// Whether a scan may start before the filter is complete, as one of a cluster's tasks can.
    may_start_unfiltered: bool,
    /// Whether an operator between here and the join could fail on half of a group.
    may_fail_above: bool,
    /// The scans found so far.
    targets: Vec<Target>,
}

impl ScanSearch {
    fn new(min_rows: f64, may_start_unfiltered: bool) -> Self {
        Self {
            min_rows,
            may_start_unfiltered,
            may_fail_above: false,
            targets: Vec::new(),
        }
    }

    /// Finds the scans in the `probe` side of a join on these keys.
    fn start(&mut self, probe: &Subplan, build_key: &Expr, probe_key: &Expr) {
        if let Some(column) = probe_key.unwidened().as_column()
            && RuntimeFilter::supports(&build_key.data_type(), &column.data_type)
        {
            self.push_into(probe, &column.expr());
        }
    }

    /// Adds the scans in `subplan` that can filter on `key`. Returns whether `subplan` will then
    /// output no row with a rejected key. If not, it adds none.
    fn push_into(&mut self, subplan: &Subplan, key: &Expr) -> bool {
        let Some(column) = key.unwidened().as_column() else {
            return false;
        };
        if !RuntimeFilter::supports(&key.data_type(), &column.data_type) {
            return false;
        }
        let Some(position) = subplan.columns.iter().position(|output| output == column) else {
            return false;
        };
        // The other readers of a repeated subplan want all its rows, and so do a loop's later rounds.
        if subplan.repeat.is_some() || subplan.is_invariant {
            return false;
        }
        // Where only some tasks filter their scans, a group may lose only some of its rows. Its
        // wrong result would be dropped by the join, but could make an operator fail on the way
        // there.
        let has_groups = matches!(subplan.node, Node::Aggregate { .. } | Node::Window { .. });
        if has_groups && self.may_start_unfiltered && self.may_fail_above {
            return false;
        }

        let earlier_targets = self.targets.len();
        let could_fail_above = self.may_fail_above;
        self.may_fail_above |= has_groups || subplan.node.exprs().into_iter().any(Expr::can_fail);
        let is_filtered = self.push_through_operator(subplan, column, position);
        self.may_fail_above = could_fail_above;
        if !is_filtered {
            self.targets.truncate(earlier_targets);
        }
        is_filtered
    }

    /// Follows the `column` at `position` of the output of `subplan` into its inputs.
    fn push_through_operator(
        &mut self,
        subplan: &Subplan,
        column: &Column,
        position: usize,
    ) -> bool {
        let key = column.expr();
        match &subplan.node {
            Node::Scan(scan) => {
                let is_target =
                    subplan.estimated_rows() >= self.min_rows && can_filter_on(scan, column);
                if is_target {
                    self.targets.push(Target {
                        scan: subplan.id,
                        column: column.clone(),
                        rows: subplan.estimated_rows(),
                    });
                }
                is_target
            }
            Node::Filter(_) | Node::Sort { .. } | Node::Repartition(_) => {
                self.push_into(subplan.input(), &key)
            }
            Node::Window { partition, .. } if partition.contains(&key) => {
                self.push_into(subplan.input(), &key)
            }
            Node::Project(exprs) | Node::Aggregate { keys: exprs, .. }
                if position < exprs.len() =>
            {
                self.push_into(subplan.input(), &exprs[position])
            }
            Node::Union => {
                let mut inputs = subplan.inputs.iter();
                inputs.all(|input| self.push_into(input, &input.columns[position].expr()))
            }
            Node::Join(join) => self.push_through_join(subplan, join, &key),
            _ => false,
        }
    }

    /// Follows `key` into the side of a join that has it, and into the other side if that is joined
    /// on it.
    fn push_through_join(&mut self, subplan: &Subplan, join: &Join, key: &Expr) -> bool {
        let has_key = |side: &Side| {
            key.reads_only(&subplan.inputs[side.index()].columns) && !join.kind.pads(*side)
        };
        let Some(side) = Side::BOTH.into_iter().find(has_key) else {
            return false;
        };
        let is_side_filtered = self.push_into(&subplan.inputs[side.index()], key);

        // The other side is left alone where filtering it would change what the join outputs. NOT
        // IN must see all of its subquery. An outer or anti join would output a row as unmatched,
        // if the row passed its own scan while its partner was dropped.
        let may_keep_rejected_rows = self.may_start_unfiltered || !is_side_filtered;
        if join.kind == JoinKind::NullAwareAnti
            || (join.kind.keeps_unmatched(side) && may_keep_rejected_rows)
        {
            return is_side_filtered;
        }

        let (keys, _) = join.split(&subplan.inputs[0].columns, &subplan.inputs[1].columns);
        let Some(equality) = keys.iter().find(|pair| pair.side(side).unwidened() == key) else {
            return is_side_filtered;
        };
        let other_key = equality.side(side.other());
        let is_other_filtered = RuntimeFilter::supports(&key.data_type(), &other_key.data_type())
            && self.push_into(&subplan.inputs[side.other().index()], other_key);
        is_side_filtered || is_other_filtered
    }
}

/// Whether the reader of `scan` can drop rows by the value of `column`.
fn can_filter_on(scan: &Scan, column: &Column) -> bool {
    scan.reader_evaluates_conditions() || scan.per_file_columns().contains(column)
}
