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
use crate::plan::{Join, JoinKey, JoinKind, Node, Scan, Side};

/// A scan of fewer rows is not worth filtering.
const MIN_SCANNED_ROWS: f64 = 10_000.0;
/// A scan must have this many rows for each key of the build side, to pay for collecting the keys.
const MIN_ROWS_PER_KEY: f64 = 3.0;
/// A join that keeps a larger share of its probe side gets no filter.
const MAX_KEPT_SHARE: f64 = 0.6;

impl PhysicalPlanner {
    /// Promises filters to the scans below a join, which have yet to be planned. Returns each
    /// filter with the build side's key whose values go into it.
    pub(super) fn promise_runtime_filters(
        &mut self,
        subplan: &Subplan,
        join: &Join,
        keys: &[JoinKey],
    ) -> Vec<(RuntimeFilterId, Expr)> {
        let Some(build_side) = self.filtering_side(subplan, join) else {
            return Vec::new();
        };
        let build_rows = subplan.inputs[build_side.index()].estimated_rows();
        let probe = &subplan.inputs[build_side.other().index()];

        let mut filters = Vec::new();
        for key in keys.iter().filter(|key| !key.null_safe) {
            let build_key = key.side(build_side);
            let Some(probe_key) = key.side(build_side.other()).unwidened().as_column() else {
                continue;
            };
            if !RuntimeFilter::supports(&build_key.data_type(), &probe_key.data_type) {
                continue;
            }
            let mut search = ScanSearch {
                min_rows: MIN_SCANNED_ROWS.max(MIN_ROWS_PER_KEY * build_rows),
                may_start_unfiltered: self.cluster.is_some(),
                may_fail_above: false,
                targets: Vec::new(),
            };
            search.push_into(probe, &probe_key.expr());
            if search.targets.is_empty() {
                continue;
            }

            let filter = RuntimeFilterId(self.runtime_filter_count);
            self.runtime_filter_count += 1;
            for (scan, column) in search.targets {
                let promised = self.promised_filters.entry(scan).or_default();
                promised.push((filter, column));
            }
            filters.push((filter, build_key.clone()));
        }
        filters
    }

    /// The build side of a join, if its keys may filter the probe side and are worth collecting.
    fn filtering_side(&self, subplan: &Subplan, join: &Join) -> Option<Side> {
        let strategy = join.strategy?;
        let build_side = strategy.build_side()?;
        let build_rows = subplan.inputs[build_side.index()].estimated_rows();
        let probe_rows = subplan.inputs[build_side.other().index()].estimated_rows();

        // Each task of a shuffled join has only some of the keys.
        let has_all_keys = self.cluster.is_none() || !strategy.is_shuffled();
        let needs_unmatched_rows =
            join.kind.keeps_unmatched(build_side.other()) || join.kind == JoinKind::NullAwareAnti;
        let is_possible =
            self.is_costql && !self.is_seeded && has_all_keys && !needs_unmatched_rows;

        // A semi join that builds its left side outputs build rows, so its estimate does not say
        // how many probe rows match.
        let outputs_probe_rows = join.kind.outputs_right() || build_side == Side::Right;
        let keeps_most =
            outputs_probe_rows && subplan.estimated_rows() > MAX_KEPT_SHARE * probe_rows;
        let is_worthwhile = build_rows <= MAX_KEYS as f64 && !keeps_most;

        (is_possible && is_worthwhile).then_some(build_side)
    }
}

/// Looks for the scans that the filter of one key may apply to.
struct ScanSearch {
    /// A scan of fewer rows is left alone.
    min_rows: f64,
    /// Whether a scan may start before the filter is complete, as one of a cluster's tasks can.
    may_start_unfiltered: bool,
    /// Whether an operator between here and the join could fail on half of a group.
    may_fail_above: bool,
    /// The scans found so far, each with the column that holds the key.
    targets: Vec<(SubplanId, Column)>,
}

impl ScanSearch {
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
                    self.targets.push((subplan.id, column.clone()));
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
