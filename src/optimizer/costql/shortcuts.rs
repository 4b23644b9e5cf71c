//! Finds the shortcuts that a region's joins could take, so that the search can allow for them:
//! the keys that could filter a scan, and the groups that each set of leaves would make.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;

use super::CostqlPlanner;
use crate::expr::{Column, Expr};
use crate::optimizer::cost::CostModel;
use crate::optimizer::eager::{PartialAggregate, can_group_by};
use crate::optimizer::estimate::Profile;
use crate::optimizer::join_order::JoinGraph;
use crate::optimizer::join_order::shortcuts::{AggregateAbove, FilterPath, GroupKeys, Shortcuts};
use crate::optimizer::physical::runtime_filters::filterable_rows;
use crate::optimizer::region::Region;
use crate::optimizer::set::LeafSet;
use crate::plan::Source;

/// Columns of one leaf that an early grouping may have to keep as keys.
struct KeyColumns {
    leaf: usize,
    columns: Vec<Column>,
    purpose: Purpose,
    width: f64,
    /// Their distinct count in the leaf. It is `None` if they cannot be grouped by, or if the count
    /// is a guess.
    distinct: OnceCell<Option<f64>>,
}

/// What reads some key columns.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// An operator above the region's joins.
    Output,
    /// The equalities of the class with these leaves. A set keeps the columns of its first member.
    Class(LeafSet),
    /// Another condition, which is checked once these leaves are joined.
    Condition(LeafSet),
}

impl KeyColumns {
    fn are_kept_by(&self, set: LeafSet) -> bool {
        set.contains(self.leaf)
            && match self.purpose {
                Purpose::Output => true,
                Purpose::Class(leaves) => {
                    !set.contains_all(leaves) && (set & leaves).first() == self.leaf
                }
                Purpose::Condition(leaves) => !set.contains_all(leaves),
            }
    }

    fn distinct_count(&self, profile: &Profile) -> Option<f64> {
        *self.distinct.get_or_init(|| {
            if !self.columns.iter().all(can_group_by) {
                return None;
            }
            let count = profile.group_count(&self.columns.iter().map(Column::expr).collect_vec());
            (count.source != Source::Guess).then_some(count.value.max(1.0))
        })
    }
}

impl CostqlPlanner<'_> {
    /// The shortcuts of a region whose leaves have `profiles`. There are none on a guess.
    pub(super) fn shortcuts<'a>(
        &self,
        region: &Region,
        graph: &JoinGraph,
        profiles: &'a [Rc<Profile>],
        aggregate: Option<PartialAggregate>,
    ) -> Option<Shortcuts<'a>> {
        let is_guessed = |profile: &Rc<Profile>| profile.source >= Source::Footer;
        if profiles.len() < 3 || profiles.iter().any(is_guessed) {
            return None;
        }
        Some(Shortcuts {
            filter_paths: filter_paths(region, graph),
            aggregate: aggregate.map(|above| self.early_groups(region, graph, profiles, &above)),
        })
    }

    fn early_groups<'a>(
        &self,
        region: &Region,
        graph: &JoinGraph,
        profiles: &'a [Rc<Profile>],
        aggregate: &PartialAggregate,
    ) -> AggregateAbove<'a> {
        let keys = self.key_columns(region, graph, aggregate);
        let operands = aggregate.operands();
        let operand_leaves = LeafSet::union_of(operands.map(|expr| region.leaves_read(expr)));
        let keys_of = move |set: LeafSet| {
            if set.contains_all(operand_leaves) {
                group_keys(&keys, profiles, set)
            } else {
                None
            }
        };

        let calls = aggregate.calls.len();
        let key_bytes = aggregate.keys.iter().map(|key| self.width(key)).sum();
        AggregateAbove {
            calls,
            cost_per_row: CostModel::aggregate_cost(1.0, 0.0, key_bytes, calls),
            may_group_both_sides: aggregate.only_counts_rows(),
            keys_of: Box::new(keys_of),
        }
    }

    /// Lists the columns that anything but the aggregate's calls reads, by leaf and purpose.
    fn key_columns(
        &self,
        region: &Region,
        graph: &JoinGraph,
        aggregate: &PartialAggregate,
    ) -> Vec<KeyColumns> {
        let late_columns = region.late_conditions().iter().flat_map(Expr::columns);
        let output = aggregate.keys.iter().cloned().chain(late_columns);
        let output = output.unique().collect_vec();

        let mut reads = Vec::new();
        for class in &graph.classes {
            for key in class.leaves.members().filter_map(|leaf| class.member(leaf)) {
                reads.push((key.columns(), Purpose::Class(class.leaves)));
            }
        }
        for predicate in &graph.residuals {
            let purpose = Purpose::Condition(predicate.leaves);
            reads.push((predicate.condition.columns(), purpose));
        }
        for (leaf, attachment) in graph.attachments.iter().enumerate() {
            for condition in attachment.iter().flat_map(|join| &join.conditions) {
                let purpose = Purpose::Condition(LeafSet::single(leaf));
                reads.push((condition.columns(), purpose));
            }
        }
        for (columns, _) in &mut reads {
            columns.retain(|column| !output.contains(column));
        }
        reads.push((output, Purpose::Output));

        let mut keys = Vec::new();
        for (columns, purpose) in reads {
            let leaves = columns
                .iter()
                .map(|column| region.leaves_read(&column.expr()));
            for leaf in LeafSet::union_of(leaves).members() {
                let mut columns = columns.clone();
                columns.retain(|column| region.leaves_read(&column.expr()).contains(leaf));
                keys.push(KeyColumns {
                    leaf,
                    width: columns.iter().map(|column| self.width(column)).sum(),
                    columns,
                    purpose,
                    distinct: OnceCell::new(),
                });
            }
        }
        keys
    }
}

/// The keys by which `set` would be grouped. Their distinct counts are multiplied, up to the rows
/// of each leaf. That errs toward too many groups, and needs few counts for all the sets.
fn group_keys(keys: &[KeyColumns], profiles: &[Rc<Profile>], set: LeafSet) -> Option<GroupKeys> {
    let kept = keys.iter().filter(|key| key.are_kept_by(set));
    let mut by_leaf = HashMap::new();
    let mut width = 0.0;
    for key in kept.unique_by(|key| &key.columns) {
        *by_leaf.entry(key.leaf).or_insert(1.0) *= key.distinct_count(&profiles[key.leaf])?;
        width += key.width;
    }

    let of_leaf = |leaf: usize| {
        Some(f64::min(
            *by_leaf.get(&leaf)?,
            profiles[leaf].rows().max(1.0),
        ))
    };
    let combinations = set.members().filter_map(of_leaf).reduce(|a, b| a * b)?;
    Some(GroupKeys {
        combinations,
        width,
    })
}

/// The keys of a region that a run-time filter could carry to a scan.
fn filter_paths(region: &Region, graph: &JoinGraph) -> Vec<FilterPath> {
    let mut paths = Vec::new();
    let mut add = |build_key: &Expr, probe_key: &Expr| {
        let Ok(to) = region.leaves_read(probe_key).members().exactly_one() else {
            return;
        };
        if let Some(scanned_rows) = filterable_rows(&region.leaves[to], build_key, probe_key) {
            paths.push(FilterPath {
                from: region.leaves_read(build_key),
                to,
                scanned_rows,
            });
        }
    };

    for class in graph.classes.iter().filter(|class| class.is_transitive()) {
        let keys = class.leaves.members().filter_map(|leaf| class.member(leaf));
        for [a, b] in keys.collect_vec().into_iter().array_combinations() {
            add(a, b);
            add(b, a);
        }
    }
    // A filter does not enter a side that an outer join pads, unless it is that join's own.
    let unattached = (graph.all - graph.attached).members();
    let left_columns = unattached.flat_map(|leaf| region.leaves[leaf].columns.clone());
    let left_columns = left_columns.collect_vec();
    for (leaf, attachment) in region.leaves.iter().zip(&graph.attachments) {
        let Some(join) = attachment else {
            continue;
        };
        let (keys, _) = join.split(&left_columns, &leaf.columns);
        for key in keys.iter().filter(|key| !key.null_safe) {
            add(&key.left, &key.right);
            add(&key.right, &key.left);
        }
    }
    paths
}
