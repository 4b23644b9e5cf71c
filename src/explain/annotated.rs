//! The tree that every format of EXPLAIN draws: the physical operators that are shown, each with
//! its label, its estimate and, if the query has run, what was measured of it.

mod early_stops;

use std::time::Duration;

use itertools::Itertools;

use self::early_stops::EarlyStop;
use super::Explanation;
use super::label::{Label, RowSource};
use crate::base::settings;
use crate::base::types::text::count_text;
use crate::engine::Counters;
use crate::optimizer::Planner;
use crate::plan::physical::{Operator, PhysicalJoin, PhysicalPlan, RuntimeFilterId};
use crate::plan::reasons::{BroadcastCandidate, Review};
use crate::plan::{Side, Source};

/// An estimate that is off by less than this factor is not worth pointing at.
const MIN_NOTABLE_Q_ERROR: f64 = 2.0;

/// A range is shown if its high end is this many times its low end, and at least `MIN_WIDE_ROWS`.
const MIN_WIDE_RATIO: f64 = 4.0;
const MIN_WIDE_ROWS: f64 = 10.0;

/// The annotated trees of one plan of a query.
pub struct AnnotatedQuery<'a> {
    pub explanation: &'a Explanation,
    /// The main tree, then those of the scalar subqueries.
    pub trees: Vec<AnnotatedTree<'a>>,
}

pub struct AnnotatedTree<'a> {
    /// The heading of a subquery's tree.
    pub title: Option<String>,
    pub root: AnnotatedNode<'a>,
}

pub struct AnnotatedNode<'a> {
    pub plan: &'a PhysicalPlan,
    pub label: Label,
    pub children: Vec<AnnotatedNode<'a>>,
    /// The tables at or below it.
    pub relations: Vec<RowSource>,
    pub estimated_rows: Option<f64>,
    /// What the estimate rests on. Only costql's planner says.
    pub source: Option<Source>,
    /// The rows that it output, if the query has run.
    pub actual_rows: Option<f64>,
    /// What else was measured. Everything is 0 if the query has not run.
    pub counters: Counters,
    /// Why it output only some of its rows, so that its estimate cannot be judged.
    pub cut_short_by: Option<EarlyStop>,
    pub is_worst_estimate: bool,
    pub is_slowest: bool,
    /// Whether the plan that this one is compared with lacks it.
    pub differs: bool,
    /// The broadcast that Spark's adaptive execution would probably make of this sort-merge join.
    pub adaptive_broadcast: Option<AdaptiveBroadcast>,
    /// The run-time filters that apply at or below it, and are filled by joins above it.
    runtime_filters: Vec<RuntimeFilterId>,
    /// The time of the hidden operators right above it. They work for its parent, which shows it.
    hidden_time: Duration,
}

#[derive(Clone, Copy)]
pub struct AdaptiveBroadcast {
    pub side: Side,
    pub bytes: f64,
}

impl<'a> AnnotatedQuery<'a> {
    pub fn new(explanation: &'a Explanation) -> Self {
        let tree = |title: Option<String>, plan: &'a PhysicalPlan| {
            let mut root = AnnotatedNode::new(plan, explanation);
            root.counters.time += root.hidden_time;
            if let Some(run) = &explanation.run {
                root.mark_early_stops(None, &run.measurements);
            }
            AnnotatedTree { title, root }
        };
        let mut trees = vec![tree(None, &explanation.physical.main)];
        for (parameter, plan) in &explanation.physical.subqueries {
            let title = format!("Subquery scalar-subquery#{}", parameter.number);
            trees.push(tree(Some(title), plan));
        }
        let mut query = Self { explanation, trees };
        query.mark_worst_and_slowest();
        query
    }

    /// Puts a node on top of the main tree, which takes all its rows.
    pub fn add_root(&mut self, plan: &'a PhysicalPlan, label: Label) {
        let input = self.trees.remove(0).root;
        let root = AnnotatedNode {
            plan,
            label,
            relations: input.relations.clone(),
            estimated_rows: input.estimated_rows,
            source: input.source,
            actual_rows: input.actual_rows,
            counters: Counters::default(),
            cut_short_by: input.cut_short_by,
            is_worst_estimate: false,
            is_slowest: false,
            differs: false,
            adaptive_broadcast: None,
            runtime_filters: Vec::new(),
            hidden_time: Duration::ZERO,
            children: vec![input],
        };
        self.trees.insert(0, AnnotatedTree { title: None, root });
    }

    /// Of several nodes with the same error, the lowest is marked, since the error arose there.
    fn mark_worst_and_slowest(&mut self) {
        let q_errors = self.nodes().filter_map(AnnotatedNode::q_error);
        let mut worst = q_errors
            .filter(|q_error| *q_error >= MIN_NOTABLE_Q_ERROR)
            .reduce(f64::max);
        let times = self.nodes().map(|node| node.counters.time);
        let mut slowest = times.max().filter(|time| *time > Duration::ZERO);

        self.visit_mut(&mut |node| {
            if worst.is_some() && node.q_error() == worst {
                node.is_worst_estimate = true;
                worst = None;
            }
            if Some(node.counters.time) == slowest {
                node.is_slowest = true;
                slowest = None;
            }
        });
    }

    pub fn roots(&self) -> impl Iterator<Item = &AnnotatedNode<'a>> {
        self.trees.iter().map(|tree| &tree.root)
    }

    /// The nodes of each tree, children before their parents.
    pub fn nodes(&self) -> impl Iterator<Item = &AnnotatedNode<'a>> {
        self.roots().flat_map(AnnotatedNode::nodes)
    }

    pub fn joins(&self) -> impl Iterator<Item = &AnnotatedNode<'a>> {
        self.nodes().filter(|node| node.join().is_some())
    }

    /// Calls `visit` on each node, in the order of [`Self::nodes`].
    pub fn visit_mut(&mut self, visit: &mut impl FnMut(&mut AnnotatedNode<'a>)) {
        for tree in &mut self.trees {
            tree.root.visit_mut(visit);
        }
    }

    /// The rows that all joins together output, which shows how good their order is.
    pub fn rows_through_joins(&self) -> f64 {
        let rows = self.joins().filter_map(|join| join.actual_rows);
        rows.fold(0.0, |sum, rows| sum + rows)
    }
}

impl<'a> AnnotatedNode<'a> {
    fn new(plan: &'a PhysicalPlan, explanation: &Explanation) -> Self {
        let Some(label) = Label::of(plan, &explanation.physical) else {
            let mut shown = Self::new(plan.input(), explanation);
            if let Some(run) = &explanation.run {
                shown.hidden_time += run.measurements.node(plan.id).time;
            }
            return shown;
        };
        let annotate = |input| Self::new(input, explanation);
        let children = plan.inputs.iter().map(annotate).collect_vec();

        let mut relations = label.relation.iter().cloned().collect_vec();
        for child in &children {
            relations.extend_from_slice(&child.relations);
        }
        let is_costql = explanation.planner() == Planner::Costql;
        let mut node = Self {
            plan,
            label,
            relations,
            estimated_rows: plan.estimate.and_then(|estimate| estimate.rows),
            source: plan
                .estimate
                .filter(|_| is_costql)
                .map(|estimate| estimate.source),
            actual_rows: None,
            counters: Counters::default(),
            cut_short_by: None,
            is_worst_estimate: false,
            is_slowest: false,
            differs: false,
            adaptive_broadcast: None,
            runtime_filters: runtime_filters_below(plan, &children),
            hidden_time: Duration::ZERO,
            children,
        };

        if let Some(run) = &explanation.run {
            node.counters = run.measurements.node(plan.id);
            let hidden_times = node.children.iter().map(|child| child.hidden_time);
            node.counters.time += hidden_times.sum::<Duration>();
            if let (None, [input]) = (node.counters.rows, &node.children[..]) {
                node.counters.rounds = input.counters.rounds;
            }
            node.actual_rows = Some(match node.counters.rows {
                Some(rows) => rows as f64,
                None => node.input_rows(),
            });
        }
        if !is_costql {
            let threshold = explanation.settings.number(settings::BROADCAST_THRESHOLD);
            node.adaptive_broadcast = node.smallest_broadcast(threshold);
        }
        node
    }

    fn output_rows(&self) -> f64 {
        self.actual_rows.unwrap_or(0.0)
    }

    fn input_rows(&self) -> f64 {
        let rows = self.children.iter().map(Self::output_rows);
        rows.fold(0.0, |sum, rows| sum + rows)
    }

    /// The smaller side of a sort-merge join that is within `threshold`, by the rows that it had
    /// or, if the query has not run, by costql's estimate of them.
    fn smallest_broadcast(&self, threshold: f64) -> Option<AdaptiveBroadcast> {
        let size_of = |candidate: &BroadcastCandidate| {
            // The join may stop reading its sort, but the sort has read all of its own input.
            let sort = &self.children[candidate.side.index()];
            let actual_rows = sort.children.first().and_then(|input| input.actual_rows);
            AdaptiveBroadcast {
                side: candidate.side,
                bytes: actual_rows.unwrap_or(candidate.rows) * candidate.bytes_per_row,
            }
        };
        let sizes = self.review()?.broadcast_candidates.iter().map(size_of);
        sizes
            .filter(|size| size.bytes <= threshold)
            .min_by(|a, b| a.bytes.total_cmp(&b.bytes))
    }

    pub fn join(&self) -> Option<&'a PhysicalJoin> {
        match &self.plan.operator {
            Operator::Join(join) => Some(join),
            _ => None,
        }
    }

    pub fn review(&self) -> Option<&'a Review> {
        self.join()?.logical.review.as_ref()
    }

    /// The fewest and the most rows that were expected. Only costql's planner says.
    pub fn range(&self) -> Option<(f64, f64)> {
        self.source.and(self.plan.estimate)?.range()
    }

    /// The range, rounded outward to two digits, if it is wide enough to be worth showing.
    pub fn wide_range(&self) -> Option<(f64, f64)> {
        let (low, high) = self.range()?;
        let is_wide = high >= MIN_WIDE_ROWS && high >= MIN_WIDE_RATIO * low;
        is_wide.then(|| (two_digits(low, f64::floor), two_digits(high, f64::ceil)))
    }

    /// `3 to 1,000`, if the range is wide.
    pub fn range_text(&self) -> Option<String> {
        let (low, high) = self.wide_range()?;
        Some(format!("{} to {}", count_text(low), count_text(high)))
    }

    /// The estimate for all the rounds that it ran in. That of a loop's step is for one.
    fn estimated_total(&self) -> Option<f64> {
        Some(self.estimated_rows? * self.counters.rounds.max(1) as f64)
    }

    /// The estimate divided by the truth, unless the rows were cut short.
    fn estimate_ratio(&self) -> Option<f64> {
        if self.cut_short_by.is_some() {
            return None;
        }
        Some(self.estimated_total()?.max(1.0) / self.actual_rows?.max(1.0))
    }

    /// The factor by which the estimate is off, in either direction.
    pub fn q_error(&self) -> Option<f64> {
        self.estimate_ratio().map(|ratio| ratio.max(1.0 / ratio))
    }

    /// `1.0x`, `3.5x over` or `120x under`.
    pub fn error_text(&self) -> Option<String> {
        let q_error = self.q_error()?;
        let direction = if self.estimate_ratio()? > 1.0 {
            "over"
        } else {
            "under"
        };
        Some(match q_error {
            ..1.05 => "1.0x".to_owned(),
            ..9.95 => format!("{q_error:.1}x {direction}"),
            _ => format!("{}x {direction}", count_text(q_error)),
        })
    }

    /// `estimated 10 (2 to 50)` and `actual 12`, as far as they are known.
    pub fn row_counts(&self) -> Vec<String> {
        let mut counts = Vec::new();
        if let Some(rows) = self.estimated_rows {
            let range = self.range_text().map(|range| format!(" ({range})"));
            counts.push(format!(
                "estimated {}{}",
                count_text(rows),
                range.unwrap_or_default()
            ));
        }
        if let Some(rows) = self.actual_rows {
            counts.push(format!("actual {}", count_text(rows)));
        }
        counts
    }

    /// What makes the node stand out from the others.
    pub fn highlights(&self) -> Vec<&'static str> {
        let mut highlights = Vec::new();
        if self.is_worst_estimate {
            highlights.push("worst estimate");
        }
        if self.is_slowest {
            highlights.push("slowest");
        }
        highlights
    }

    /// The node's name followed by `text`. Spark puts no space before a function's parentheses.
    pub fn heading(&self, text: &str) -> String {
        let name = self.label.name;
        let has_bare_arguments = matches!(
            self.plan.operator,
            Operator::Filter { .. } | Operator::Range { .. }
        );
        if text.is_empty() || (text.starts_with('(') && !has_bare_arguments) {
            format!("{name}{text}")
        } else {
            format!("{name} {text}")
        }
    }

    /// The tables that it reads, as `f` or `(f + p)`.
    pub fn tables_text(&self) -> String {
        const MAX_LISTED: usize = 4;
        match &self.relations[..] {
            [only] => only.name.clone(),
            [first, second, rest @ ..] if self.relations.len() > MAX_LISTED => {
                format!("({} + {} + {} more)", first.name, second.name, rest.len())
            }
            all => format!(
                "({})",
                all.iter().map(|relation| &relation.name).join(" + ")
            ),
        }
    }

    /// This node and all below it, children before their parents.
    pub fn nodes(&self) -> Vec<&AnnotatedNode<'a>> {
        let mut nodes = Vec::new();
        let mut pending = vec![self];
        while let Some(node) = pending.pop() {
            nodes.push(node);
            pending.extend(&node.children);
        }
        nodes.reverse();
        nodes
    }

    fn visit_mut(&mut self, visit: &mut impl FnMut(&mut AnnotatedNode<'a>)) {
        for child in &mut self.children {
            child.visit_mut(visit);
        }
        visit(self);
    }
}

/// A count with all but its first two digits rounded away.
fn two_digits(count: f64, round: fn(f64) -> f64) -> f64 {
    let unit = 10f64.powf(count.max(10.0).log10().floor() - 1.0);
    (round(count / unit) * unit).min(f64::MAX)
}

/// The run-time filters that thin the output of `plan`. A join's own do not, since it would have
/// dropped those rows anyway.
fn runtime_filters_below(plan: &PhysicalPlan, children: &[AnnotatedNode]) -> Vec<RuntimeFilterId> {
    let inherited = children.iter().flat_map(|child| &child.runtime_filters);
    let mut filters = inherited.copied().collect_vec();
    match &plan.operator {
        Operator::Scan(scan) => filters.extend(scan.runtime_filters.iter().map(|(id, _)| *id)),
        Operator::Join(join) => filters.retain(|id| !join.runtime_filters.contains(id)),
        _ => {}
    }
    filters
}
