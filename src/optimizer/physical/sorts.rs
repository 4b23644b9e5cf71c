//! Plans sorts and limits.

use super::exchanges::gather_to_one_task;
use super::projections::{materialize, project_implicitly};
use super::subplan::Subplan;
use super::{PhysicalPlanner, Request};
use crate::base::error::Result;
use crate::expr::SortKey;
use crate::expr::ordering::sort_value;
use crate::plan::physical::{
    Distribution, ExchangeReason, Operator, PhysicalPlan, Sort, SortOrder, SortScope,
};
use crate::plan::{Estimate, Node};

/// A limit of more rows than this is planned above a full sort. It is the default of Spark's
/// `spark.sql.execution.topKSortFallbackThreshold`.
const MAX_TOP_ROWS: usize = i32::MAX as usize - 15;

/// Puts each key in a column, in the form in which it is compared.
pub fn with_sort_columns(input: PhysicalPlan, keys: &[SortKey]) -> (PhysicalPlan, SortOrder) {
    let values = keys.iter().map(|key| sort_value(&key.expr)).collect();
    let (plan, columns) = materialize(input, values);
    let keys = keys.to_vec();
    (plan, SortOrder { keys, columns })
}

/// Sorts each partition by itself.
pub fn sort_partitions(input: PhysicalPlan, keys: &[SortKey]) -> PhysicalPlan {
    let (keyed, order) = with_sort_columns(input, keys);
    sort_partitions_by(keyed, order)
}

/// Sorts each partition of an input that already has the columns of `order`.
pub fn sort_partitions_by(input: PhysicalPlan, order: SortOrder) -> PhysicalPlan {
    if order.keys.is_empty() {
        return input;
    }
    let scope = SortScope::Partition;
    input.then(Operator::Sort(Sort { order, scope }))
}

/// Sorts all rows into one partition, and keeps at most `fetch` of them.
pub fn sort_globally(input: PhysicalPlan, keys: &[SortKey], fetch: Option<usize>) -> PhysicalPlan {
    if keys.is_empty() {
        return input;
    }
    let (keyed, order) = with_sort_columns(input, keys);
    let estimate = keyed.estimate;
    let tasks = keyed.distribution.tasks;

    let mut sorted = keyed.then(Operator::Sort(Sort {
        order: order.clone(),
        scope: fetch.map_or(SortScope::Task, SortScope::Top),
    }));
    sorted.distribution = Distribution::source(tasks, 1);
    if tasks == 1 {
        return sorted;
    }

    // Each task sends a sorted run, and one task merges them.
    if let Some(fetch) = fetch {
        sorted.estimate = capped(estimate, fetch * tasks);
    }
    let runs = gather_to_one_task(sorted, ExchangeReason::GlobalOrder);
    PhysicalPlan {
        distribution: Distribution::source(1, 1),
        estimate,
        ..runs.then(Operator::MergeSorted { order, fetch })
    }
}

/// The estimate with at most `max_rows` rows.
fn capped(estimate: Option<Estimate>, max_rows: usize) -> Option<Estimate> {
    let estimate = estimate?;
    let rows = estimate.rows.map(|rows| rows.min(max_rows as f64));
    Some(Estimate { rows, ..estimate })
}

/// Puts a limit on top. It reads each task's rows as one partition.
fn add_limit(input: PhysicalPlan, limit: Operator, estimate: Option<Estimate>) -> PhysicalPlan {
    let mut limited = input.then(limit);
    limited.distribution.partitions_per_task = 1;
    limited.distribution.hash_keys.clear();
    limited.estimate = estimate;
    limited
}

impl PhysicalPlanner {
    pub(super) fn plan_limit(
        &mut self,
        subplan: &Subplan,
        skip: usize,
        fetch: Option<usize>,
        request: &Request,
    ) -> Result<PhysicalPlan> {
        let input_request = request.for_input_of(subplan, request.columns.clone());
        let rows_read = fetch.map(|fetch| fetch.saturating_add(skip));

        let top = match rows_read {
            Some(rows @ 1..=MAX_TOP_ROWS) => {
                self.plan_top(subplan.input(), rows, &input_request, subplan.estimate)?
            }
            _ => None,
        };
        let mut input = match top {
            Some(top) if skip == 0 => return Ok(top),
            Some(top) => top,
            None => self.plan(subplan.input(), &input_request)?,
        };

        // No task need send more rows than the limit reads.
        let tasks = input.distribution.tasks;
        if let Some(rows) = rows_read
            && tasks > 1
        {
            let estimate = capped(input.estimate, rows.saturating_mul(tasks));
            let local_limit = Operator::Limit {
                skip: 0,
                fetch: Some(rows),
                is_local: true,
            };
            input = add_limit(input, local_limit, estimate);
        }

        let gathered = gather_to_one_task(input, ExchangeReason::GlobalOrder);
        let global_limit = Operator::Limit {
            skip,
            fetch,
            is_local: false,
        };
        Ok(add_limit(gathered, global_limit, subplan.estimate))
    }

    /// Plans the first `rows` of `subplan` as a top-N sort, if it is a sort or projections over
    /// one. The `estimate` is that of the limit.
    fn plan_top(
        &mut self,
        subplan: &Subplan,
        rows: usize,
        request: &Request,
        estimate: Option<Estimate>,
    ) -> Result<Option<PhysicalPlan>> {
        match &subplan.node {
            Node::Sort { keys, global: true } if !keys.is_empty() => {
                let input = self.plan(subplan.input(), &request.passed_through(subplan))?;
                let top = sort_globally(input, keys, Some(rows));
                Ok(Some(PhysicalPlan { estimate, ..top }))
            }
            Node::Project(exprs) => {
                let input_request = request.consumed_by(subplan);
                let top = self.plan_top(subplan.input(), rows, &input_request, estimate)?;
                Ok(top.map(|top| project_implicitly(top, subplan.columns.clone(), exprs.clone())))
            }
            _ => Ok(None),
        }
    }
}
