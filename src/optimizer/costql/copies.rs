//! Plans equal copies of an aggregate once.
//!
//! A CTE or a view is copied for each use, and one that is used by another is copied for each of
//! that one's uses too. Copies that the rewrites have left equal would get equal plans, so the later
//! ones take the first one's plan and profiles, under their own columns.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;

use super::{CostqlPlanner, Planned, Signature};
use crate::expr::Column;
use crate::optimizer::estimate::{Detail, Profile, renamed_profile};
use crate::plan::fingerprint::{Fingerprint, Fingerprinter};
use crate::plan::{Node, Plan, Query};

/// The aggregates of one query that have been planned.
pub struct PlannedCopies {
    /// It is `None` if the query reads no table twice, and so has no copies.
    fingerprinter: Option<Fingerprinter>,
    originals: HashMap<CopyKey, Original>,
}

/// What copies must agree in. EXPLAIN shows the aliases, so those count too.
#[derive(PartialEq, Eq, Hash)]
struct CopyKey {
    fingerprint: Fingerprint,
    aliases: Vec<Option<String>>,
    detail: Detail,
}

/// The first copy.
struct Original {
    /// Its columns as it was written, by [`all_columns`].
    written_columns: Vec<Column>,
    plan: Plan,
    profile: Rc<Profile>,
    /// The profile of each of the plan's nodes, where the planner has one.
    node_profiles: Vec<Option<Rc<Profile>>>,
    /// The width of each of the plan's columns, by [`all_columns`].
    widths: Vec<Option<f64>>,
}

impl PlannedCopies {
    pub fn new(query: &Query) -> PlannedCopies {
        let nodes = query.plans().flat_map(Plan::nodes);
        let mut tables = nodes.filter_map(|plan| match &plan.node {
            Node::Scan(scan) => Some(&scan.source.table().full_name),
            _ => None,
        });
        PlannedCopies {
            fingerprinter: (!tables.all_unique()).then(|| Fingerprinter::new(query)),
            originals: HashMap::new(),
        }
    }

    fn key_of(&mut self, plan: &Plan, detail: Detail) -> Option<CopyKey> {
        let fingerprinter = self.fingerprinter.as_mut()?;
        // A fingerprint does not tell what an abandoned run has shown of a subplan.
        let is_as_written = |plan: &Plan| plan.observed.is_none();
        if !matches!(plan.node, Node::Aggregate { .. }) || !plan.nodes().all(is_as_written) {
            return None;
        }
        let aliases = plan.nodes().filter_map(|plan| match &plan.node {
            Node::Scan(scan) => Some(scan.alias.clone()),
            _ => None,
        });
        Some(CopyKey {
            fingerprint: fingerprinter.fingerprint_tree(plan)?,
            aliases: aliases.collect(),
            detail,
        })
    }
}

impl CostqlPlanner<'_> {
    /// Plans a subplan, unless an equal one has been planned.
    pub(super) fn plan_once(&mut self, plan: Plan, detail: Detail) -> Planned {
        // The inputs of a nest are planned already, and are known by their columns.
        let key = match self.nest_inputs {
            None => self.copies.key_of(&plan, detail),
            Some(_) => None,
        };
        let Some(key) = key else {
            return self.plan_subplan(plan, detail);
        };
        let written_columns = all_columns(&plan);
        if let Some(copy) = self.copy_of_original(&key, &written_columns) {
            return copy;
        }

        let planned = self.plan_subplan(plan, detail);
        let profile_of = |plan: &Plan| self.profiles.get(&Signature::new(plan)).cloned();
        let width_of = |column: &Column| self.widths.get(column).copied();
        let original = Original {
            written_columns,
            plan: planned.plan.clone(),
            profile: planned.profile.clone(),
            node_profiles: planned.plan.nodes().map(profile_of).collect(),
            widths: all_columns(&planned.plan).iter().map(width_of).collect(),
        };
        self.copies.originals.insert(key, original);
        planned
    }

    fn copy_of_original(&mut self, key: &CopyKey, written_columns: &[Column]) -> Option<Planned> {
        let original = self.copies.originals.get(key)?;
        let twins = paired(&original.written_columns, written_columns)?;
        let plan = original.plan.with_twins(twins);
        let renamed = |profile: &Profile, old: &Plan, new: &Plan| {
            Rc::new(renamed_profile(profile, &old.columns, &new.columns))
        };

        for (column, width) in all_columns(&plan).into_iter().zip(&original.widths) {
            self.widths.extend(width.map(|width| (column, width)));
        }
        let nodes = original.plan.nodes().zip(plan.nodes());
        for ((old, new), profile) in nodes.zip(&original.node_profiles) {
            if let Some(profile) = profile {
                let profile = renamed(profile, old, new);
                self.profiles.insert(Signature::new(new), profile);
            }
        }
        let profile = renamed(&original.profile, &original.plan, &plan);
        Some(Planned { plan, profile })
    }
}

/// The columns of each node of a plan, with those that a scan could read.
fn all_columns(plan: &Plan) -> Vec<Column> {
    let mut columns = Vec::new();
    for plan in plan.nodes() {
        columns.extend_from_slice(&plan.columns);
        if let Node::Scan(scan) = &plan.node {
            columns.extend_from_slice(&scan.table_columns);
        }
    }
    columns
}

/// Each `old` column with the `new` one at its position, if they correspond one to one. They do not
/// if one projection passes on a column that the other gives a new name.
fn paired(old: &[Column], new: &[Column]) -> Option<HashMap<Column, Column>> {
    let pairs = old.iter().cloned().zip(new.iter().cloned());
    let pairs = pairs.unique().collect_vec();
    let is_one_to_one = old.len() == new.len()
        && pairs.iter().map(|(old, _)| old).all_unique()
        && pairs.iter().map(|(_, new)| new).all_unique();
    is_one_to_one.then(|| pairs.into_iter().collect())
}
