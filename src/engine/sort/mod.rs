//! Sorts. Each partition is sorted by itself (`runs.rs`), and the partitions are then merged
//! (`merge.rs`). A sort in memory first finds the order of the rows (`order.rs`), and then copies each
//! row once (`gather.rs`).

mod gather;
pub mod integers;
mod merge;
mod order;
mod radix;
mod runs;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};

use super::Exec;
use super::custom::partition_count;
use super::lower::Lowering;
use crate::base::error::{Error, Result};
use crate::expr::Column;
use crate::expr::compile::{compile_sort_key, schema_of};
use crate::plan::physical::{PhysicalPlan, Sort, SortOrder, SortScope};
use merge::merge_partitions;
pub use runs::sort_stream;

#[derive(Clone)]
pub struct CompiledSort {
    pub schema: SchemaRef,
    ordering: LexOrdering,
    /// Only so many first rows are wanted.
    fetch: Option<usize>,
}

impl CompiledSort {
    pub fn new(order: &SortOrder, columns: &[Column], fetch: Option<usize>) -> Result<Self> {
        let Some(ordering) = LexOrdering::new(compile_order(order, columns)?) else {
            return Err(Error::internal("A sort has no keys"));
        };
        Ok(Self {
            schema: schema_of(columns),
            ordering,
            fetch,
        })
    }
}

impl Lowering<'_> {
    pub(super) fn lower_sort(
        &mut self,
        plan: &PhysicalPlan,
        sort: &Sort,
        input: Exec,
    ) -> Result<Exec> {
        let fetch = match sort.scope {
            SortScope::Top(rows) => Some(rows),
            SortScope::Partition | SortScope::Task => None,
        };
        let compiled = CompiledSort::new(&sort.order, &plan.columns, fetch)?;
        let for_merge = compiled.clone();
        let sorted = self.lower_with_workspace(plan, input, move |batches, workspace| {
            Ok(sort_stream(batches, compiled.clone(), workspace))
        });
        if sort.scope == SortScope::Partition || partition_count(&sorted) == 1 {
            return Ok(sorted);
        }
        let merged = merge_partitions(sorted.clone(), for_merge);
        self.measure(plan, &merged).earlier_step = Some(sorted);
        Ok(merged)
    }
}

pub fn merge_sorted(
    plan: &PhysicalPlan,
    order: &SortOrder,
    fetch: Option<usize>,
    input: Exec,
) -> Result<Exec> {
    let sort = CompiledSort::new(order, &plan.columns, fetch)?;
    Ok(merge_partitions(input, sort))
}

pub fn compile_order(order: &SortOrder, input: &[Column]) -> Result<Vec<PhysicalSortExpr>> {
    let keys = order.keys.iter().zip(&order.columns);
    keys.map(|(key, column)| compile_sort_key(key, column, input))
        .collect()
}
