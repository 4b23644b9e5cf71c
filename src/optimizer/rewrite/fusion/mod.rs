//! Computes aggregates over the same tables together (Bruno and others, "Computation Reuse via Fusion
//! in Amazon Athena", 2022).
//!
//! The uses of a CTE are copies, and the other rewrites give each its own columns and filters. In
//!
//! ```sql
//! WITH spend AS (SELECT buyer, sum(price) AS total, max(day) AS last FROM sale GROUP BY buyer)
//! SELECT * FROM spend WHERE buyer < 100 AND total > (SELECT avg(total) FROM spend)
//! ```
//!
//! one copy has both calls for a few buyers, and the other has one call for all. They are *fused*
//! into a shared plan with both calls for all buyers, and the first reader checks `buyer < 100` on
//! the result. Aggregates without keys are fused whatever their filters, each of which becomes the
//! FILTER of some calls.
//!
//! This module finds the aggregates and decides. `fuse.rs` builds the plan. Copies that are still
//! equal are left to `physical/sharing.rs`, which knows their size.

mod aggregates;
mod fuse;

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, Hasher};
use std::mem::{self, discriminant};

use foldhash::quality::FixedState;
use indexmap::IndexMap;
use itertools::Itertools;

use super::prune_columns;
use crate::expr::{Column, Expr};
use crate::plan::fingerprint::Fingerprinter;
use crate::plan::{Node, Plan, Query, SharedPlans, Side};
use fuse::{Fused, fuse};

/// Smaller tables are read again in less time than it takes to keep a result. It is arbitrary.
const MIN_SCANNED_BYTES: u64 = 100_000;
/// Apart, the aggregates must scan this many times the columns that they scan together. Fusing has
/// costs too: each column is then decoded for the rows of all.
const MIN_COLUMN_OVERLAP: f64 = 1.3;
/// The most times that a query is searched, and the most aggregates that are fused at once. Both
/// bound the time of planning.
const MAX_FUSIONS: usize = 16;
const MAX_MEMBERS: usize = 64;

/// An aggregate in a query.
struct Candidate<'a> {
    plan: &'a Plan,
    /// Its position among the nodes of the query's plans.
    number: usize,
    /// Whether a join above it may have few keys to filter its scans by.
    may_be_thinned: bool,
}

pub fn fuse_aggregates(query: &mut Query) {
    for _ in 0..MAX_FUSIONS {
        let Some((numbers, fused)) = choose(query) else {
            return;
        };
        install(query, &numbers, fused);
    }
}

/// The largest aggregates that are worth fusing, by their numbers, and what they become.
fn choose(query: &Query) -> Option<(Vec<usize>, Fused)> {
    let mut search = Search::default();
    let shared = query.shared.iter().map(|plan| (None, plan));
    let subqueries = query.subqueries.iter();
    let subqueries = subqueries.map(|(parameter, plan)| (Some(parameter.number), plan));
    let deciding = deciding_parameters(query);
    for (parameter, plan) in shared.chain(subqueries).chain([(None, &query.plan)]) {
        search.must_be_traceable = parameter.is_some_and(|number| deciding.contains(&number));
        search.visit(plan, false);
    }

    let classes = search
        .by_shape
        .into_values()
        .filter(|class| class.len() > 1);
    let classes = classes.sorted_by_cached_key(|class| usize::MAX - class[0].plan.nodes().count());
    classes
        .into_iter()
        .find_map(|class| best_fusion(query, class))
}

/// The parameters that some condition reads.
fn deciding_parameters(query: &Query) -> HashSet<usize> {
    let nodes = query.plans().flat_map(Plan::nodes);
    parameters_of(nodes.filter(|plan| matches!(plan.node, Node::Filter(_) | Node::Join(_))))
}

fn parameters_of<'a>(nodes: impl Iterator<Item = &'a Plan>) -> HashSet<usize> {
    let mut numbers = HashSet::new();
    for expr in nodes.flat_map(|plan| plan.node.exprs()) {
        expr.for_each_node(&mut |node| {
            if let Expr::Parameter(parameter) = node {
                numbers.insert(parameter.number);
            }
        });
    }
    numbers
}

#[derive(Default)]
struct Search<'a> {
    visited: usize,
    /// Whether the estimator must be able to trace the plan's value to an aggregate of its own.
    must_be_traceable: bool,
    by_shape: IndexMap<u64, Vec<Candidate<'a>>>,
}

impl<'a> Search<'a> {
    /// Notes the aggregates in `plan`, and returns a hash of its operators other than filters and
    /// projections.
    fn visit(&mut self, plan: &'a Plan, may_be_thinned: bool) -> u64 {
        let number = self.visited;
        if let Node::Loop(_) = plan.node {
            self.visited += plan.nodes().count();
            return number as u64;
        }
        self.visited += 1;
        let mut shapes = Vec::new();
        for (position, input) in plan.inputs.iter().enumerate() {
            shapes.push(self.visit(input, may_thin_input(plan, position, may_be_thinned)));
        }

        let mut hasher = FixedState::default().build_hasher();
        (discriminant(&plan.node), &shapes).hash(&mut hasher);
        match &plan.node {
            Node::Filter(_) | Node::Project(_) => return shapes[0],
            Node::Scan(scan) => scan.source.table().full_name.hash(&mut hasher),
            Node::Aggregate { keys, .. } => keys.is_empty().hash(&mut hasher),
            _ => {}
        }
        let shape = hasher.finish();

        if let Node::Aggregate { keys, .. } = &plan.node
            && !(keys.is_empty() && self.must_be_traceable)
        {
            self.by_shape.entry(shape).or_default().push(Candidate {
                plan,
                number,
                may_be_thinned: may_be_thinned && !keys.is_empty(),
            });
        }
        shape
    }
}

/// Whether a run-time filter with few keys may reach an input of `plan`, given whether one may reach
/// `plan` itself.
fn may_thin_input(plan: &Plan, position: usize, may_be_thinned: bool) -> bool {
    match &plan.node {
        Node::Limit { .. } => false,
        Node::Aggregate { keys, .. } if keys.is_empty() => false,
        Node::Join(join) if !join.kind.keeps_unmatched(Side::BOTH[position]) => {
            may_be_thinned || may_have_few_keys(&plan.inputs[1 - position])
        }
        _ => may_be_thinned,
    }
}

/// Whether a side of a join has a limit or a filtered table. What is in an aggregate does not count,
/// since the uses of a CTE are often joined with each other, on nearly all their keys.
fn may_have_few_keys(plan: &Plan) -> bool {
    match plan.node {
        Node::Limit { .. } => true,
        Node::Filter(_) if matches!(plan.input().node, Node::Scan(_)) => true,
        Node::Aggregate { .. } => false,
        _ => plan.inputs.iter().any(may_have_few_keys),
    }
}

/// Fuses some of the aggregates of one shape, if that pays.
fn best_fusion(query: &Query, mut class: Vec<Candidate>) -> Option<(Vec<usize>, Fused)> {
    class.truncate(MAX_MEMBERS);
    while class.len() > 1 {
        let mut members = vec![class.remove(0)];
        if scanned_bytes(members[0].plan) < MIN_SCANNED_BYTES {
            continue;
        }
        let first = members[0].plan;
        members.extend(class.extract_if(.., |other| fuse(&[first, other.plan]).is_some()));
        let plans = members.iter().map(|member| member.plan).collect_vec();
        if plans.len() > 1
            && let Some(mut fused) = fuse(&plans)
        {
            fused.plan = prune_columns(fused.plan);
            if is_worthwhile(query, &members, &fused) {
                return Some((members.iter().map(|member| member.number).collect(), fused));
            }
        }
    }
    None
}

fn is_worthwhile(query: &Query, members: &[Candidate], fused: &Fused) -> bool {
    let plans = || members.iter().map(|member| member.plan);
    let mut fingerprinter = Fingerprinter::new(query);
    let mut fingerprints = plans().map(|plan| fingerprinter.fingerprint_tree(plan));
    if fingerprints.all_equal() {
        return false;
    }
    // The result must not wait for a subquery that is itself one of its readers.
    let parameters = parameters_of(fused.plan.nodes());
    if !plans().all(|plan| parameters.is_subset(&parameters_of(plan.nodes()))) {
        return false;
    }
    let columns_apart: usize = plans().map(scanned_columns).sum();
    if (columns_apart as f64) < MIN_COLUMN_OVERLAP * scanned_columns(&fused.plan) as f64 {
        return false;
    }

    // If one member reads all the rows anyway, the others come free. If they filter one table in
    // different ways, together they read no more rows than apart.
    let mut pairs = members.iter().zip(&fused.members);
    let has_whole_member = pairs.any(|(member, fused)| fused.is_whole && !member.may_be_thinned);
    has_whole_member || (fused.is_exact && !members.iter().any(|member| member.may_be_thinned))
}

fn scanned_bytes(plan: &Plan) -> u64 {
    let bytes_of = |plan: &Plan| match &plan.node {
        Node::Scan(scan) => scan.bytes(),
        _ => 0,
    };
    plan.nodes().map(bytes_of).sum()
}

/// The number of columns that a plan reads of its tables.
fn scanned_columns(plan: &Plan) -> usize {
    let exprs = plan.nodes().flat_map(|plan| plan.node.exprs());
    let read: HashSet<Column> = exprs.flat_map(Expr::columns).collect();
    let scans = plan
        .nodes()
        .filter(|plan| matches!(plan.node, Node::Scan(_)));
    let columns = scans.flat_map(|scan| &scan.columns);
    columns.filter(|column| read.contains(column)).count()
}

/// Makes `fused` a shared plan, and puts a read of it in the place of the nodes with these `numbers`.
fn install(query: &mut Query, numbers: &[usize], fused: Fused) {
    // It has the first member's columns, which that member's readers go on using.
    let plan = fused.plan.with_new_columns();
    let mut shared = SharedPlans::new(vec![Plan::default(); query.shared.len()]);
    let read = shared.share(plan);

    let mut reads = HashMap::new();
    for (number, member) in numbers.iter().zip(fused.members) {
        let read = read.with_new_columns();
        let columns = read.columns.iter().map(Column::expr).collect_vec();
        let restated = |expr: &Expr| expr.substituted(&fused.plan.columns, &columns);
        let conditions = member.conditions.iter().map(restated).collect();
        let outputs = member.columns.into_iter();
        let outputs = outputs.map(|(own, fused)| (own, restated(&fused.expr())));
        reads.insert(*number, read.filter(conditions).project(outputs.collect()));
    }

    let mut visited = 0;
    for plan in query.plans_mut() {
        replace(plan, &mut visited, &mut reads);
        *plan = prune_columns(mem::take(plan));
    }
    for (number, plan) in mem::take(&mut query.shared).into_iter().enumerate() {
        *shared.plan_mut(number) = plan;
    }
    shared.finish(query);
}

fn replace(plan: &mut Plan, visited: &mut usize, replacements: &mut HashMap<usize, Plan>) {
    if let Some(replacement) = replacements.remove(visited) {
        *visited += plan.nodes().count();
        *plan = replacement;
        return;
    }
    *visited += 1;
    for input in &mut plan.inputs {
        replace(input, visited, replacements);
    }
}
