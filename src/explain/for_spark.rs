//! Rewrites a FROM clause in the order of costql's plan, with hints for the plan's strategies, so
//! that it can be pasted into Spark.
//!
//! The clause's *items* are its tables and subqueries, in the user's own words. The plan is walked
//! from the top, and each join of items becomes a JOIN with the conditions that it is first to
//! meet.

use itertools::Itertools;

use super::annotated::{AnnotatedNode, AnnotatedQuery};
use super::finding::Finding;
use super::label::RowSource;
use crate::base::settings;
use crate::expr::{Comparison, Expr};
use crate::plan::physical::PhysicalJoin;
use crate::plan::{FromClause, JoinKind, Side, Strategy};

struct ClauseWriter<'a> {
    clause: &'a FromClause,
    broadcast_threshold: f64,
    hints: Vec<String>,
    /// Whether a join has no hint because the side to name is itself a join.
    has_unnamed_side: bool,
    /// Whether a join has no hint because Spark would then hold more than this plan does, or than
    /// it should.
    has_withheld_hint: bool,
}

/// Some of the clause's items, and the lines of SQL that join them.
struct Fragment {
    /// The positions of the items in the clause.
    items: Vec<usize>,
    lines: Vec<String>,
}

/// The advice for one FROM clause, unless the plan does not join exactly its items.
pub fn rewrite_clause(clause: &FromClause, plan: &AnnotatedQuery) -> Option<Finding> {
    let settings = &plan.explanation.settings;
    let mut writer = ClauseWriter {
        clause,
        broadcast_threshold: settings.number(settings::BROADCAST_THRESHOLD),
        hints: Vec::new(),
        has_unnamed_side: false,
        has_withheld_hint: false,
    };
    let has_all_items =
        |root: &&AnnotatedNode| writer.items_below(root).len() == clause.items.len();
    let root = plan.roots().find(has_all_items)?;

    let mut lines = writer.write(root)?.lines;
    lines[0].insert_str(0, "FROM ");
    if let Some(select) = writer.select_line() {
        lines.insert(0, select);
    }
    Some(Finding::new(writer.introduction()).with_verbatim_lines(lines))
}

impl ClauseWriter<'_> {
    /// The SELECT clause, if it must change: for hints, or to keep the columns of `*` in order.
    fn select_line(&self) -> Option<String> {
        let star = self.clause.star.as_deref();
        if self.hints.is_empty() {
            return star.map(|columns| format!("SELECT {columns}"));
        }
        let hints = self.hints.join(", ");
        Some(format!("SELECT /*+ {hints} */ {}", star.unwrap_or("...")))
    }

    fn introduction(&self) -> String {
        let mut text = "For these joins in Spark, write this".to_owned();
        if let Some(view) = &self.clause.view {
            text += &format!(" in the view {view}");
        }
        text += ", and keep the other clauses.";
        if self.clause.has_using {
            text += " The columns of USING then need a table's name.";
        }
        if self.has_unnamed_side {
            text += " No hint can name a side that is itself a join, so Spark chooses the \
                     strategy there.";
        }
        if self.has_withheld_hint {
            text += " A side that may be too large for Spark to hold in memory gets no hint.";
        }
        text
    }

    /// The items of which a scan lies at or below `node`.
    fn items_below(&self, node: &AnnotatedNode) -> Vec<usize> {
        let is_below = |scan| {
            let mut relations = node.relations.iter();
            relations.any(|relation| relation.scan.as_ref() == Some(scan))
        };
        let items = self.clause.items.iter();
        items
            .positions(|item| item.scans.iter().any(is_below))
            .collect()
    }

    /// The SQL for the items below `node`, unless the plan takes one of them apart.
    fn write(&mut self, node: &AnnotatedNode) -> Option<Fragment> {
        let items = self.items_below(node);
        if let [item] = items[..] {
            let lines = vec![self.clause.items[item].text.clone()];
            return Some(Fragment { items, lines });
        }

        let has_items = |child: &&AnnotatedNode| !self.items_below(child).is_empty();
        let children = node.children.iter().filter(has_items).collect_vec();
        let sides = match children[..] {
            [only] => return self.write(only),
            [left, right] => [self.write(left)?, self.write(right)?],
            _ => return None,
        };
        let join = node.join()?;
        let shares_an_item = sides[0].items.len() + sides[1].items.len() != items.len();
        if join.logical.kind != JoinKind::Inner || shares_an_item {
            return None;
        }

        self.add_hint(node, join, &sides);
        let conditions = self.conditions(&sides, &join.logical.conditions);
        let lines = join_lines(sides, &conditions);
        Some(Fragment { items, lines })
    }

    fn add_hint(&mut self, node: &AnnotatedNode, join: &PhysicalJoin, sides: &[Fragment; 2]) {
        // A hint can name only a side that is one item.
        let lone_item = |side: Side| sides[side.index()].items.iter().exactly_one().ok().copied();
        let either_item = lone_item(Side::Right).or(lone_item(Side::Left));
        let (hint, held_side) = match join.strategy {
            Strategy::BroadcastHash(side)
            | Strategy::NestedLoop(side)
            | Strategy::Range(side)
            | Strategy::Disjunctive(side) => ("BROADCAST", Some(side)),
            Strategy::ShuffledHash(side) => ("SHUFFLE_HASH", Some(side)),
            Strategy::SortMerge => ("MERGE", None),
            Strategy::Cartesian(_) => ("SHUFFLE_REPLICATE_NL", None),
        };
        let Some(item) = held_side.map_or(either_item, lone_item) else {
            self.has_unnamed_side = true;
            return;
        };
        if held_side.is_some_and(|side| !self.can_spark_hold(node, side, item)) {
            self.has_withheld_hint = true;
            return;
        }
        let name = &self.clause.items[item].name;
        self.hints.push(format!("{hint}({name})"));
    }

    /// Whether the `side` that a join builds, which is `item`, is as small in Spark as here. There
    /// it is not aggregated ahead of the join, nor first joined to a subquery from elsewhere.
    fn can_spark_hold(&self, node: &AnnotatedNode, side: Side, item: usize) -> bool {
        let (Some(join), Some(review)) = (node.join(), node.review()) else {
            return false;
        };
        let scans = &self.clause.items[item].scans;
        let is_of_item = |relation: &RowSource| {
            relation
                .scan
                .as_ref()
                .is_some_and(|scan| scans.contains(scan))
        };
        let is_the_item_alone = node.children[side.index()].relations.iter().all(is_of_item);
        // A nested loop builds a side whatever its size.
        let is_too_large = join.strategy.is_nested_loop()
            && review.sides[side.index()].safe_bytes() > self.broadcast_threshold;
        is_the_item_alone && !join.logical.is_grouped_early[side.index()] && !is_too_large
    }

    /// The written conditions that can first be checked at the join of `sides`. If none of them
    /// links the sides, the plan has inferred its own equalities, and those come first.
    fn conditions(&self, sides: &[Fragment; 2], planned: &[Expr]) -> Vec<String> {
        let is_here = |item: &usize| sides.iter().any(|side| side.items.contains(item));
        let is_checked_below = |items: &[usize]| {
            let mut joined_sides = sides.iter().filter(|side| side.items.len() > 1);
            joined_sides.any(|side| items.iter().all(|item| side.items.contains(item)))
        };
        let mut written = self.clause.conditions.iter().collect_vec();
        written.retain(|term| term.items.iter().all(is_here) && !is_checked_below(&term.items));

        let mut conditions = Vec::new();
        if written.iter().all(|term| term.items.len() <= 1) {
            conditions.extend(planned.iter().filter_map(|term| self.equality_text(term)));
        }
        conditions.extend(written.iter().map(|term| term.text.clone()));
        conditions
    }

    /// `condition` in the user's names, if it is an equality of two of the items' columns.
    fn equality_text(&self, condition: &Expr) -> Option<String> {
        let Expr::Compare(Comparison::Eq, left, right) = condition else {
            return None;
        };
        let name_of = |operand: &Expr| {
            let wanted = operand.unwidened().as_column()?;
            let mut columns = self.clause.items.iter().flat_map(|item| &item.columns);
            let (_, name) = columns.find(|(column, _)| column == wanted)?;
            Some(name)
        };
        Some(format!("{} = {}", name_of(left)?, name_of(right)?))
    }
}

/// The lines of an inner join. Its sides may swap, so the longer one goes first: a list of joins
/// reads better than a nest.
fn join_lines(mut sides: [Fragment; 2], conditions: &[String]) -> Vec<String> {
    if sides[0].items.len() < sides[1].items.len() {
        sides.reverse();
    }
    let [first, second] = sides;

    let mut joined = second.lines;
    let last = joined.len() - 1;
    if second.items.len() > 1 {
        for line in &mut joined[1..] {
            line.insert_str(0, "      ");
        }
        joined[0].insert(0, '(');
        joined[last].push(')');
    }
    if conditions.is_empty() {
        joined[0].insert_str(0, "CROSS JOIN ");
    } else {
        joined[0].insert_str(0, "JOIN ");
        joined[last] += &format!(" ON {}", conditions.join(" AND "));
    }
    [first.lines, joined].concat()
}
