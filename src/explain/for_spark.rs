//! A FROM clause in a plan's order, with hints for its strategies, to paste into Spark.

use itertools::Itertools;

use super::Trees;
use super::annotated::Step;
use super::layout::Point;
use crate::expr::{Comparison, Expr};
use crate::plan::{FromClause, JoinKind, Side, Strategy};

struct Writer<'a> {
    clause: &'a FromClause,
    hints: Vec<String>,
    /// The joins that no hint can name.
    unhinted: usize,
}

/// Some of the clause's items, and the lines that join them.
struct Part {
    items: Vec<usize>,
    lines: Vec<String>,
}

pub fn rewritten(clause: &FromClause, trees: &Trees) -> Option<Point> {
    let mut writer = Writer { clause, hints: Vec::new(), unhinted: 0 };
    let root =
        trees.roots.iter().map(|(_, root)| root).find(|root| writer.items_of(root).len() == clause.items.len())?;
    let mut lines = writer.write(root).filter(|part| part.items.len() == clause.items.len())?.lines;
    lines[0].insert_str(0, "FROM ");
    if !writer.hints.is_empty() {
        lines.insert(0, format!("SELECT /*+ {} */ ...", writer.hints.join(", ")));
    }
    let place = clause.view.as_ref().map_or(String::new(), |view| format!(" in the view {view}"));
    let mut text = format!("For these joins in Spark, write this{place}, and keep the other clauses.");
    if clause.has_using {
        text += " The columns of USING then need a table's name.";
    }
    if writer.unhinted > 0 {
        text += " No hint can name a side that is itself a join, so Spark chooses the strategy there.";
    }
    Some(Point { text, lines })
}

impl Writer<'_> {
    fn items_of(&self, step: &Step) -> Vec<usize> {
        let is_below = |scan| step.relations.iter().any(|relation| relation.scan.as_ref() == Some(scan));
        self.clause.items.iter().positions(|item| item.scans.iter().any(is_below)).collect()
    }

    /// Nothing, if the plan takes an item apart.
    fn write(&mut self, step: &Step) -> Option<Part> {
        let items = self.items_of(step);
        if let [item] = items[..] {
            return Some(Part { items, lines: vec![self.clause.items[item].text.clone()] });
        }
        let (left, right) = match step.children.iter().filter(|child| !self.items_of(child).is_empty()).collect_vec()[..]
        {
            [only] => return self.write(only),
            [left, right] => (self.write(left)?, self.write(right)?),
            _ => return None,
        };
        let join = step
            .operator
            .join
            .as_ref()
            .filter(|join| join.kind == JoinKind::Inner && left.items.len() + right.items.len() == items.len())?;
        let lone = |side: Side| {
            [&left, &right][side as usize].items.iter().exactly_one().ok().map(|item| &self.clause.items[*item].name)
        };
        let (hint, named) = match join.strategy? {
            Strategy::BroadcastHash(side) | Strategy::NestedLoop(side) => ("BROADCAST", lone(side)),
            Strategy::ShuffledHash(side) => ("SHUFFLE_HASH", lone(side)),
            Strategy::SortMerge => ("MERGE", lone(Side::Right).or(lone(Side::Left))),
            Strategy::Cartesian(_) => ("SHUFFLE_REPLICATE_NL", lone(Side::Right).or(lone(Side::Left))),
        };
        self.unhinted += usize::from(named.is_none());
        self.hints.extend(named.map(|name| format!("{hint}({name})")));
        let on = self.conditions(&left, &right, &join.conditions);
        // The sides of an inner join may swap, and a list reads better than a nest.
        let (mut first, mut second) = if left.items.len() < right.items.len() { (right, left) } else { (left, right) };
        if second.items.len() > 1 {
            second.lines.iter_mut().skip(1).for_each(|line| line.insert_str(0, "      "));
            second.lines[0].insert(0, '(');
            second.lines.last_mut()?.push(')');
        }
        second.lines[0].insert_str(0, if on.is_empty() { "CROSS JOIN " } else { "JOIN " });
        second
            .lines
            .last_mut()?
            .extend(on.iter().enumerate().flat_map(|(place, term)| [if place == 0 { " ON " } else { " AND " }, term]));
        first.lines.append(&mut second.lines);
        Some(Part { items, lines: first.lines })
    }

    /// The written conditions that can first be checked here or, if none links the sides, the plan's equalities.
    fn conditions(&self, left: &Part, right: &Part, planned: &[Expr]) -> Vec<String> {
        let holds = |part: &Part, items: &[usize]| items.iter().all(|item| part.items.contains(item));
        let is_placed = |items: &[usize]| [left, right].iter().any(|part| part.items.len() > 1 && holds(part, items));
        let written = self.clause.conditions.iter().filter(|condition| {
            condition.items.iter().all(|item| left.items.contains(item) || right.items.contains(item))
                && !is_placed(&condition.items)
        });
        let is_linked = written.clone().any(|condition| condition.items.len() > 1);
        let name = |side: &Expr| {
            let column = side.unwidened().as_column()?;
            self.clause.items.iter().flat_map(|item| &item.columns).find(|(own, _)| own == column).map(|(_, name)| name)
        };
        let implied = planned.iter().filter(|_| !is_linked).filter_map(|condition| match condition {
            Expr::Compare(Comparison::Eq, a, b) => Some(format!("{} = {}", name(a)?, name(b)?)),
            _ => None,
        });
        implied.chain(written.map(|condition| condition.text.clone())).collect()
    }
}
