//! The operators that run, as text.

use itertools::Itertools;

use super::{Explanation, draw, milliseconds};
use crate::engine::Operator;
use crate::optimizer::Planner;
use crate::types::text::count_text;

/// The main plan, then each subquery's, with its title.
fn roots<'a>(explanation: &'a Explanation) -> impl Iterator<Item = (String, &'a Operator)> {
    let subqueries = explanation
        .program
        .subqueries
        .iter()
        .map(|(parameter, root)| (format!("\nSubquery scalar-subquery#{}\n", parameter.number), root));
    std::iter::once((String::new(), &explanation.program.root)).chain(subqueries)
}

/// What was expected of an operator and, if it ran, what it did.
fn figures(operator: &Operator, explanation: &Explanation) -> Vec<(&'static str, String)> {
    let mut figures = Vec::new();
    if let Some((rows, source)) = operator.estimate.and_then(|estimate| Some((estimate.rows?, estimate.source))) {
        figures.push(("estimated rows", count_text(rows)));
        figures.extend((explanation.planner == Planner::Costql).then(|| ("source", source.name().to_owned())));
    }
    if explanation.execution_time.is_some() {
        figures.extend([
            ("actual rows", count_text(operator.actual_rows() as f64)),
            ("time", milliseconds(operator.time())),
        ]);
        figures.extend(
            operator
                .row_groups
                .iter()
                .map(|(all, skipped)| ("row groups skipped", format!("{} of {}", skipped.value(), all.value()))),
        );
    }
    figures
}

fn heading(name: &str, rest: &str) -> String {
    if rest.is_empty() || (rest.starts_with('(') && name != "Filter" && name != "Range") {
        format!("{name}{rest}")
    } else {
        format!("{name} {rest}")
    }
}

pub fn tree(explanation: &Explanation) -> String {
    let mut line = |operator: &Operator| {
        let (heading, figures) = (heading(operator.name, &operator.arguments), figures(operator, explanation));
        if figures.is_empty() {
            heading
        } else {
            format!("{heading}  ({})", figures.iter().map(|(name, value)| format!("{name}: {value}")).join(", "))
        }
    };
    roots(explanation).map(|(title, root)| title + &draw(root, |operator| &operator.children, &mut line)).collect()
}

fn post_order<'a>(operator: &'a Operator, operators: &mut Vec<&'a Operator>) {
    operator.children.iter().for_each(|child| post_order(child, operators));
    operators.push(operator);
}

fn all_operators<'a>(explanation: &'a Explanation) -> Vec<&'a Operator> {
    let mut operators = Vec::new();
    roots(explanation).for_each(|(_, root)| post_order(root, &mut operators));
    operators
}

/// A tree of numbered names, then a block for each.
pub fn formatted(explanation: &Explanation) -> String {
    let operators = all_operators(explanation);
    let numbers: std::collections::HashMap<_, _> =
        operators.iter().map(|operator| std::ptr::from_ref(*operator)).zip(1..).collect();
    let mut line = |operator: &Operator| {
        format!("{} ({})", heading(operator.name, &operator.label), numbers[&std::ptr::from_ref(operator)])
    };
    let mut text: String =
        roots(explanation).map(|(title, root)| title + &draw(root, |operator| &operator.children, &mut line)).collect();
    for (operator, number) in operators.into_iter().zip(1..) {
        text += &format!(
            "\n({number}) {}\n",
            heading(operator.name, if operator.table.is_some() { &operator.label } else { "" })
        );
        let arguments = (operator.details.is_empty() && !operator.arguments.is_empty())
            .then(|| (if operator.name == "Filter" { "Condition" } else { "Arguments" }, operator.arguments.clone()));
        for (name, value) in operator.details.iter().cloned().chain(arguments).chain(figures(operator, explanation)) {
            text += &format!("{}{}: {value}\n", name[..1].to_uppercase(), &name[1..]);
        }
    }
    text
}

/// How each group of joins came to be in its order.
pub fn join_orders(explanation: &Explanation) -> Option<String> {
    let details = all_operators(explanation).into_iter().flat_map(|operator| &operator.details);
    Some(details.filter(|(name, _)| *name == "Join order").map(|(_, search)| format!("{search}\n")).collect::<String>())
        .filter(|text| !text.is_empty())
}
