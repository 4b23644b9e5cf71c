//! Decorrelates a subquery by computing it for all values of the outer columns at once.
//!
//! The *domain* is the set of distinct values of the outer columns that the subquery reads. The
//! subquery is rewritten from the bottom up, so that each subplan gives its rows for every value of
//! the domain, and has extra *domain columns* that say for which one:
//!
//! - A subplan that reads no outer column is cross joined with the domain.
//! - An expression reads the domain columns in place of the outer ones.
//! - An operator that relates rows to each other does so only within one value: the domain columns
//!   become keys of an aggregate, of a window's partitions and of a join.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Decorrelated, exprs_of, is_correlated, is_global_aggregate, results_or_empty_values};
use crate::base::error::{Error, Result};
use crate::expr::{Column, Comparison, Expr, SortKey};
use crate::functions::windows::row_numbers;
use crate::plan::{Join, JoinKind, Node, Plan, SharedPlans};

/// Decorrelates `subquery`, which reads the `correlated` columns of `outer`. The result holds
/// copies of `outer`.
pub fn evaluate_over_domain(
    subquery: Plan,
    outer: &Plan,
    correlated: &[Column],
    shared: &mut SharedPlans,
) -> Result<Decorrelated> {
    let mut rewriter = DomainRewriter {
        outer,
        correlated,
        shared,
        rewritten_shared: HashMap::new(),
    };
    let OverDomain {
        plan,
        domain_columns,
    } = rewriter.rewrite(subquery)?;
    Ok(Decorrelated {
        plan,
        correlation: same_values(correlated, &domain_columns),
    })
}

struct DomainRewriter<'a> {
    outer: &'a Plan,
    /// The columns of `outer` that the subquery reads.
    correlated: &'a [Column],
    shared: &'a mut SharedPlans,
    /// What became of each shared plan that read the outer columns, by its number.
    rewritten_shared: HashMap<usize, OverDomain>,
}

/// The rows of a subplan for every value of the domain.
#[derive(Clone)]
struct OverDomain {
    plan: Plan,
    /// The columns of `plan` that hold that value, one for each correlated column.
    domain_columns: Vec<Column>,
}

impl DomainRewriter<'_> {
    /// A plan that gives each value of the domain once, under new columns.
    fn values(&self) -> Plan {
        let outputs = self
            .correlated
            .iter()
            .map(|column| (column.twin(), column.expr()))
            .collect();
        self.outer.clone().project(outputs).distinct()
    }

    fn rewrite(&mut self, mut plan: Plan) -> Result<OverDomain> {
        if !is_correlated(&plan, self.correlated) {
            let values = self.values();
            let domain_columns = values.columns.clone();
            let plan = plan.join(Join::new(JoinKind::Inner, Vec::new()), values);
            return Ok(OverDomain {
                plan,
                domain_columns,
            });
        }
        match &plan.node {
            &Node::Limit { skip, fetch } => self.rewrite_limit(plan.inputs.remove(0), skip, fetch),
            Node::Shared(read) => self.rewrite_shared(read.number, plan.inputs.remove(0)),
            _ if is_global_aggregate(&plan) => self.rewrite_global_aggregate(plan),
            _ => self.rewrite_operator(plan),
        }
    }

    /// Rewrites the inputs of `plan`, and then adapts its top operator to their domain columns.
    fn rewrite_operator(&mut self, mut plan: Plan) -> Result<OverDomain> {
        let mut input_domains = Vec::new();
        for input in &mut plan.inputs {
            let rewritten = self.rewrite(std::mem::take(input))?;
            *input = rewritten.plan;
            input_domains.push(rewritten.domain_columns);
        }

        // A right join pads its left side, so there the right side's domain columns are used.
        let is_right_join = plan
            .as_join()
            .is_some_and(|join| join.kind == JoinKind::Right);
        let mut domain_columns = input_domains[if is_right_join { 1 } else { 0 }].clone();
        let domain_values = exprs_of(&domain_columns);
        for expr in plan.node.exprs_mut() {
            *expr = expr.substituted(self.correlated, &domain_values);
        }

        match &mut plan.node {
            Node::Project(exprs) => {
                exprs.extend(domain_values);
                plan.columns.extend(domain_columns.clone());
            }
            Node::Expand(lists) => {
                for list in lists {
                    list.extend(domain_values.clone());
                }
                domain_columns = twins(&domain_columns);
                plan.columns.extend(domain_columns.clone());
            }
            Node::Aggregate { keys, .. } => {
                plan.columns
                    .splice(keys.len()..keys.len(), domain_columns.clone());
                keys.extend(domain_values);
            }
            Node::Window { partition, .. } => partition.extend(domain_values),
            Node::Union => {
                for (input, input_domain) in plan.inputs.iter_mut().zip(&input_domains) {
                    *input = move_to_end(std::mem::take(input), input_domain);
                }
                domain_columns = twins(&domain_columns);
                plan.columns.extend(domain_columns.clone());
            }
            Node::Join(join) => match_within_domain(join, &input_domains[0], &input_domains[1])?,
            _ => {}
        }
        Ok(OverDomain {
            plan: plan.refreshed(),
            domain_columns,
        })
    }

    /// A global aggregate gives a row even for a value of the domain that matches nothing. Grouping
    /// by the domain loses those rows, so a left join from the whole domain brings them back.
    fn rewrite_global_aggregate(&mut self, aggregate: Plan) -> Result<OverDomain> {
        let mut grouped = self.rewrite_operator(aggregate.clone())?;
        // The aggregate's own columns are kept for the results with the padding filled in.
        let results = twins(&aggregate.columns);
        grouped.plan.columns = [&grouped.domain_columns[..], &results].concat();

        let values = self.values();
        let domain_columns = values.columns.clone();
        let conditions = same_values(&domain_columns, &grouped.domain_columns);
        let joined = values.join(Join::new(JoinKind::Left, conditions), grouped.plan);

        let filled = results_or_empty_values(&aggregate, &results);
        let mut outputs = aggregate.columns.into_iter().zip(filled).collect_vec();
        outputs.extend(
            domain_columns
                .iter()
                .map(|column| (column.clone(), column.expr())),
        );
        Ok(OverDomain {
            plan: joined.project(outputs),
            domain_columns,
        })
    }

    /// Rewrites a read of the shared plan of this `number`, which is `plan`. All its reads become
    /// reads of one plan again, each with domain columns of its own.
    fn rewrite_shared(&mut self, number: usize, plan: Plan) -> Result<OverDomain> {
        let mut outputs = plan
            .columns
            .iter()
            .map(|column| (column.clone(), column.expr()))
            .collect_vec();
        if !self.rewritten_shared.contains_key(&number) {
            let mut rewritten = self.rewrite(plan)?;
            rewritten.plan = self.shared.share(rewritten.plan);
            self.rewritten_shared.insert(number, rewritten);
        }
        let read = self.rewritten_shared[&number].clone();
        let domain_columns = twins(&read.domain_columns);
        outputs.extend(
            domain_columns
                .iter()
                .cloned()
                .zip(exprs_of(&read.domain_columns)),
        );
        Ok(OverDomain {
            plan: read.plan.project(outputs),
            domain_columns,
        })
    }

    /// A limit on `input` for each value of the domain is a filter on row numbers.
    fn rewrite_limit(
        &mut self,
        input: Plan,
        skip: usize,
        fetch: Option<usize>,
    ) -> Result<OverDomain> {
        let mut columns = input.columns.clone();
        let (unsorted, mut order) = split_off_sort(input);
        let OverDomain {
            plan,
            domain_columns,
        } = self.rewrite(unsorted)?;
        let partition = exprs_of(&domain_columns);
        for key in &mut order {
            key.expr = key.expr.substituted(self.correlated, &partition);
        }

        let (call, window_column) = row_numbers();
        let row_number = window_column.expr();
        let window = Node::Window {
            partition,
            order,
            calls: vec![call],
        };
        let as_int = |count: usize| Expr::int(i32::try_from(count).unwrap_or(i32::MAX));
        let mut conditions = vec![row_number.clone().compare(Comparison::Gt, as_int(skip))];
        if let Some(fetch) = fetch {
            let last = as_int(skip.saturating_add(fetch));
            conditions.push(row_number.compare(Comparison::LtEq, last));
        }

        columns.extend(domain_columns.clone());
        let plan = plan
            .extended(window, vec![window_column])
            .filter(conditions)
            .select(&columns);
        Ok(OverDomain {
            plan,
            domain_columns,
        })
    }
}

/// Takes the sort off the top of `plan`, or from right below a projection. The rows that are
/// returned have the columns of `plan`, and those that the sort keys read.
fn split_off_sort(mut plan: Plan) -> (Plan, Vec<SortKey>) {
    match &plan.node {
        Node::Sort { keys, .. } => (plan.inputs.remove(0), keys.clone()),
        Node::Project(exprs) if let Node::Sort { keys, .. } = &plan.input().node => {
            let projected = plan.columns.iter().cloned().zip(exprs.clone()).collect();
            let unsorted = plan.input().input().clone();
            (unsorted.with_columns(projected), keys.clone())
        }
        _ => (plan, Vec::new()),
    }
}

/// Makes `join` match only rows that belong to the same value of the domain.
fn match_within_domain(
    join: &mut Join,
    left_domain: &[Column],
    right_domain: &[Column],
) -> Result<()> {
    match join.kind {
        // Either side's domain columns could be padded.
        JoinKind::Full => return Err(Error::unsupported("a correlated column under a full join")),
        // That kind has only one key, so the rule that NULL matches moves into the condition.
        JoinKind::NullAwareAnti => {
            join.kind = JoinKind::Anti;
            let equalities = join.conditions.drain(..);
            join.conditions = equalities
                .map(|equality| equality.or_else(Expr::boolean(true)))
                .collect();
        }
        _ => {}
    }
    join.conditions
        .splice(0..0, same_values(left_domain, right_domain));
    Ok(())
}

/// Reorders the columns of `plan` so that `last` are the last, since a union matches by position.
fn move_to_end(plan: Plan, last: &[Column]) -> Plan {
    let others = plan.columns.iter().filter(|column| !last.contains(column));
    let columns = others.chain(last).cloned().collect_vec();
    plan.select(&columns)
}

/// The conditions that two lists of columns are equal. NULL is a value of the domain like any
/// other.
fn same_values(left: &[Column], right: &[Column]) -> Vec<Expr> {
    left.iter()
        .zip(right)
        .map(|(left, right)| left.expr().compare(Comparison::NullSafeEq, right.expr()))
        .collect()
}

fn twins(columns: &[Column]) -> Vec<Column> {
    columns.iter().map(Column::twin).collect()
}
