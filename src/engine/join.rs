//! Lowers joins.
//!
//! Joins on keys are our own (`hash_join/`). A nested loop is DataFusion's, which always builds its
//! left input. So its two inputs are here called the *first*, which is the build side, and the
//! *second*. One that builds its right side is mirrored: a left outer join, for example, is given to
//! DataFusion as a right outer join of the swapped inputs.

use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::metrics::Count;

use super::columns::opaque;
use super::hash_join::{EquiJoin, MemoryUse, Shape};
use super::lower::Lowering;
use super::nested_loop::NestedLoop;
use super::not_in::NotInSubquery;
use super::{Exec, runtime_filters};
use crate::base::error::Result;
use crate::expr::compile::{compile_filter, schema_of};
use crate::expr::{Column, Expr};
use crate::plan::physical::{PhysicalJoin, PhysicalPlan, with_columns_of};
use crate::plan::{JoinKind, Side, Strategy};

/// A nested loop with its inputs in DataFusion's order.
struct OrientedJoin<'a> {
    join: &'a PhysicalJoin,
    join_type: JoinType,
    first: JoinInput<'a>,
    second: JoinInput<'a>,
}

struct JoinInput<'a> {
    exec: Exec,
    columns: &'a [Column],
}

impl Lowering<'_> {
    pub(super) fn lower_join(
        &mut self,
        plan: &PhysicalPlan,
        join: &PhysicalJoin,
        inputs: &[Exec],
    ) -> Result<Exec> {
        if join.strategy.is_indexed() {
            return self.lower_range_join(plan, join, inputs);
        }
        if join.logical.kind == JoinKind::NullAwareAnti {
            return self.lower_not_in(plan, join, inputs);
        }
        if !join.strategy.is_nested_loop() {
            return self.lower_equi_join(plan, join, inputs, &plan.columns);
        }
        let spilled = Count::new();
        let oriented = OrientedJoin::new(plan, join, inputs);
        let exec = oriented.nested_loop_join(&plan.columns, spilled.clone())?;
        self.measure(plan, &exec).spilled_bytes = Some(spilled);
        Ok(exec)
    }

    /// NOT IN is an anti join, whose unmatched rows are then checked for NULLs.
    fn lower_not_in(
        &mut self,
        plan: &PhysicalPlan,
        join: &PhysicalJoin,
        inputs: &[Exec],
    ) -> Result<Exec> {
        let key = &join.keys[0];
        let subquery = Arc::new(NotInSubquery::default());
        let right = subquery.observe(inputs[1].clone(), &plan.inputs[1].columns, &key.right)?;
        let inputs = [inputs[0].clone(), right];

        let columns = with_columns_of(&plan.columns, [&key.left]);
        let unmatched = self.lower_equi_join(plan, join, &inputs, &columns)?;
        let rows = Count::new();
        let certain = subquery.drop_uncertain_rows(unmatched, &columns, &key.left, rows.clone())?;
        self.instruments.node(plan.id).rows = Some(rows);
        Ok(opaque(certain, &plan.columns))
    }

    /// Lowers a hash join or a sort-merge join to an operator with the `output` columns.
    fn lower_equi_join(
        &mut self,
        plan: &PhysicalPlan,
        join: &PhysicalJoin,
        inputs: &[Exec],
        output: &[Column],
    ) -> Result<Exec> {
        // A sort-merge join holds some of its right side at a time.
        let build_side = join.strategy.build_side().unwrap_or(Side::Right);
        let columns = Side::BOTH.map(|side| &plan.inputs[side.index()].columns[..]);
        let memory = MemoryUse::default();
        let spilled = Count::new();
        let mut equi_join = EquiJoin {
            shape: Arc::new(Shape::new(join, build_side, columns, output)?),
            build: inputs[build_side.index()].clone(),
            probe: inputs[build_side.other().index()].clone(),
            memory: memory.clone(),
            spilled: spilled.clone(),
        };
        if !join.runtime_filters.is_empty() {
            equi_join.probe = runtime_filters::start_on_demand(equi_join.probe);
        }

        let exec = if join.strategy == Strategy::SortMerge {
            equi_join.by_merging()
        } else if join.is_partitioned() {
            equi_join.by_partition()
        } else {
            equi_join.build = Arc::new(CoalescePartitionsExec::new(equi_join.build));
            equi_join.with_shared_table()
        };
        let instruments = self.measure(plan, &exec);
        instruments.spilled_bytes = Some(spilled);
        instruments.memory_bytes = Some(memory.peak);
        Ok(exec)
    }
}

impl<'a> OrientedJoin<'a> {
    fn new(plan: &'a PhysicalPlan, join: &'a PhysicalJoin, inputs: &[Exec]) -> Self {
        let input = |side: Side| JoinInput {
            exec: inputs[side.index()].clone(),
            columns: &plan.inputs[side.index()].columns,
        };
        let first_side = join.first_side();
        let join_type = match first_side {
            Side::Left => join_type_of(&join.logical.kind),
            Side::Right => join_type_of(&join.logical.kind).swap(),
        };
        Self {
            join,
            join_type,
            first: input(first_side),
            second: input(first_side.other()),
        }
    }

    fn nested_loop_join(self, output: &[Column], spilled: Count) -> Result<Exec> {
        let mark = match &self.join.logical.kind {
            JoinKind::Mark(mark) => Some(mark.clone()),
            _ => None,
        };
        let nested_loop = NestedLoop {
            join_type: self.join_type,
            filter: self.compile_residual()?,
            build_columns: self.first.columns.to_vec(),
            probe_columns: self.second.columns.to_vec(),
            mark,
            output: output.to_vec(),
        };
        Ok(nested_loop.into_exec(self.first.exec, self.second.exec, spilled))
    }

    /// DataFusion evaluates a join's filter on a batch of only the columns that the filter reads.
    fn compile_residual(&self) -> Result<Option<JoinFilter>> {
        let conditions: &[Expr] = &self.join.residual;
        if conditions.is_empty() {
            return Ok(None);
        }
        let read = with_columns_of(&[], conditions);
        let mut columns = Vec::new();
        let mut sources = Vec::new();
        for (side, input) in [
            (JoinSide::Left, &self.first),
            (JoinSide::Right, &self.second),
        ] {
            for (index, column) in input.columns.iter().enumerate() {
                if read.contains(column) {
                    columns.push(column.clone());
                    sources.push(ColumnIndex { index, side });
                }
            }
        }
        let condition = compile_filter(conditions, &columns)?;
        let filter = JoinFilter::new(condition, sources, schema_of(&columns));
        Ok(Some(filter))
    }
}

fn join_type_of(kind: &JoinKind) -> JoinType {
    match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::LeftSemi,
        JoinKind::Anti | JoinKind::NullAwareAnti => JoinType::LeftAnti,
        JoinKind::Mark(_) => JoinType::LeftMark,
    }
}
