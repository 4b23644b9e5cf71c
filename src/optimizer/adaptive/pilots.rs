//! Chooses the *pilots*: filters of small tables that run before the joins are planned.
//!
//! Without a sample, the planner may guess well how many of the 73,049 days of a calendar lie in
//! 2001. It cannot know that those 365 are a fifth of the days on which anything was sold, and so
//! puts their join with the sales 40 times too low. No checkpoint would notice, since the calendar's
//! own count is right. But the filter has to run anyway, and takes no time beside the sales. Run
//! first, its rows are a sample of themselves.

use std::collections::HashMap;

use super::nodes_of;
use crate::base::settings::{self, Settings};
use crate::expr::Expr;
use crate::optimizer::estimate::profile_of;
use crate::plan::fingerprint::Fingerprinter;
use crate::plan::physical::with_columns_of;
use crate::plan::{Node, Plan, Query, SubplanId};

/// A pilot may read this many values for each row of the query's largest scan. It forgoes run-time
/// filters, so it must be cheap beside the rest. The figure is arbitrary.
const MAX_VALUES_PER_LARGEST_ROW: f64 = 0.5;
/// A pilot of more values than this may read only a tenth as many. It would hold many rows, of which
/// the joins may need few.
const MAX_VALUES_OF_SMALL_PILOT: f64 = 1e6;
/// A query has pilots only if its largest scan has this many times `costql.adaptive.minRows`.
const MIN_LARGEST_SCAN: f64 = 5.0;

pub struct Pilot {
    pub plan: Plan,
    /// The subplans that it stands for, which all give the same rows.
    pub subplans: Vec<SubplanId>,
}

/// The pilots of a rewritten query.
pub fn choose_pilots(query: &Query, settings: &Settings) -> Vec<Pilot> {
    let mut search = Search::default();
    for plan in query.plans() {
        search.visit(plan, false, false);
    }
    if search.candidates.is_empty() {
        return Vec::new();
    }
    let is_scan = |plan: &&Plan| matches!(plan.node, Node::Scan(_));
    let largest_scan = nodes_of(query)
        .filter(is_scan)
        .map(scanned_rows)
        .fold(0.0, f64::max);
    if largest_scan < MIN_LARGEST_SCAN * settings.number(settings::ADAPTIVE_MIN_ROWS) {
        return Vec::new();
    }

    let affordable_values = MAX_VALUES_PER_LARGEST_ROW * largest_scan;
    let max_values = affordable_values.min(MAX_VALUES_OF_SMALL_PILOT.max(affordable_values / 10.0));

    // Equal filters share a result, so that the subplans around them are still seen to be equal.
    let mut fingerprinter = Fingerprinter::new(query);
    let mut positions = HashMap::new();
    let mut pilots: Vec<Pilot> = Vec::new();
    for (id, plan) in search.candidates {
        if values_read(plan) > max_values {
            continue;
        }
        let position = match fingerprinter.fingerprint_tree(plan) {
            Some(fingerprint) => *positions.entry(fingerprint).or_insert(pilots.len()),
            None => pilots.len(),
        };
        if position == pilots.len() {
            pilots.push(Pilot {
                plan: plan.clone(),
                subplans: Vec::new(),
            });
        }
        pilots[position].subplans.push(id);
    }
    pilots
}

#[derive(Default)]
struct Search<'a> {
    visited: usize,
    candidates: Vec<(SubplanId, &'a Plan)>,
}

impl<'a> Search<'a> {
    /// `may_stop_early` says that a LIMIT may leave most rows of `plan` unread.
    fn visit(&mut self, plan: &'a Plan, is_joined: bool, may_stop_early: bool) {
        if is_joined && !may_stop_early && is_unsampled_filter(plan) {
            self.candidates.push((SubplanId(self.visited), plan));
        }
        self.visited += 1;
        let may_stop_early = match plan.node {
            Node::Limit { .. } => true,
            Node::Sort { .. } | Node::Aggregate { .. } | Node::Window { .. } => false,
            _ => may_stop_early,
        };
        for input in &plan.inputs {
            self.visit(input, plan.as_join().is_some(), may_stop_early);
        }
    }
}

/// Whether `plan` only filters a table without a sample, and does nothing that could fail or that
/// must wait for a subquery.
fn is_unsampled_filter(plan: &Plan) -> bool {
    let filter = match plan.node {
        Node::Project(_) => plan.input(),
        _ => plan,
    };
    let must_wait = |expr: &Expr| {
        expr.can_fail()
            || expr.is_volatile()
            || expr.has_parameter()
            || expr.contains(&mut |node| matches!(node, Expr::Guarded(..)))
    };
    if let Node::Filter(_) = filter.node
        && let Node::Scan(scan) = &filter.input().node
    {
        return scan.source.table().statistics.sampled.is_none() && !plan.has_expr(must_wait);
    }
    false
}

fn scanned_rows(scan: &Plan) -> f64 {
    profile_of(scan, &[]).rows()
}

/// The rows of a candidate's table, times the columns that it reads.
fn values_read(plan: &Plan) -> f64 {
    let exprs = plan.nodes().flat_map(|plan| plan.node.exprs());
    let columns = with_columns_of(&plan.columns, exprs).len();
    plan.nodes().last().map_or(0.0, scanned_rows) * columns as f64
}
