//! Lowers joins.
//!
//! DataFusion always builds its left input. So the two inputs are here called the *first*, which is
//! the build side, and the *second*. A join that builds its right side is mirrored: a left outer
//! join, for example, is given to DataFusion as a right outer join of the swapped inputs.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode, SortMergeJoinExec};
use datafusion::physical_plan::metrics::Count;

use super::columns::{opaque, pick_columns, positions_in};
use super::lower::Lowering;
use super::nested_loop::NestedLoop;
use super::not_in::NotInSubquery;
use super::{Exec, runtime_filters};
use crate::base::error::Result;
use crate::expr::compile::{Compiled, compile_filter, compile_key, schema_of};
use crate::expr::{Column, Expr};
use crate::plan::physical::{PhysicalJoin, PhysicalPlan, with_columns_of};
use crate::plan::{JoinKind, Side, Strategy};

/// A join with its inputs in DataFusion's order.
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
        let oriented = OrientedJoin::new(plan, join, inputs);
        self.lower_oriented_join(plan, oriented, &plan.columns)
    }

    /// NOT IN is an anti join, whose unmatched rows are then checked for NULLs.
    fn lower_not_in(
        &mut self,
        plan: &PhysicalPlan,
        join: &PhysicalJoin,
        inputs: &[Exec],
    ) -> Result<Exec> {
        let key = &join.uniform_keys[0];
        let subquery = Arc::new(NotInSubquery::default());
        let right = subquery.observe(inputs[1].clone(), &plan.inputs[1].columns, &key.right)?;
        let oriented = OrientedJoin::new(plan, join, &[inputs[0].clone(), right]);

        let columns = with_columns_of(&plan.columns, [&key.left]);
        let unmatched = self.lower_oriented_join(plan, oriented, &columns)?;
        let certain = subquery.drop_uncertain_rows(unmatched, &columns, &key.left)?;
        self.measure(plan, &certain);
        Ok(opaque(certain, &plan.columns))
    }

    /// Lowers a join to an operator with the `output` columns.
    ///
    /// DataFusion's join is hidden behind an operator of ours, for two reasons. DataFusion has its
    /// own name for the column in which a mark join says whether a row has a match. And it tracks
    /// which columns are equal, in time that grows fast with the number of joins.
    fn lower_oriented_join(
        &mut self,
        plan: &PhysicalPlan,
        join: OrientedJoin,
        output: &[Column],
    ) -> Result<Exec> {
        let mode = match join.join.strategy {
            Strategy::BroadcastHash(_) => PartitionMode::CollectLeft,
            Strategy::ShuffledHash(_) => PartitionMode::Partitioned,
            Strategy::SortMerge => {
                let positions = positions_in(&join.all_columns(), output)?;
                let exec = join.sort_merge_join()?;
                self.measure(plan, &exec);
                return Ok(pick_columns(exec, positions, output));
            }
            Strategy::Range(_) | Strategy::Disjunctive(_) => unreachable!("it is lowered above"),
            Strategy::NestedLoop(_) | Strategy::Cartesian(_) => {
                let spilled = Count::new();
                let exec = join.nested_loop_join(output, spilled.clone())?;
                self.measure(plan, &exec).spilled_bytes = Some(spilled);
                return Ok(exec);
            }
        };
        let exec = join.hash_join(mode, output)?;
        self.measure(plan, &exec);
        Ok(opaque(exec, output))
    }
}

impl<'a> OrientedJoin<'a> {
    fn new(plan: &'a PhysicalPlan, join: &'a PhysicalJoin, inputs: &[Exec]) -> Self {
        let input = |side: Side| JoinInput {
            exec: inputs[side.index()].clone(),
            columns: &plan.inputs[side.index()].columns,
        };
        let first_side = join.first_side();
        let mut second = input(first_side.other());
        if !join.runtime_filters.is_empty() {
            second.exec = runtime_filters::start_on_demand(second.exec);
        }
        let join_type = match first_side {
            Side::Left => join_type_of(&join.logical.kind),
            Side::Right => join_type_of(&join.logical.kind).swap(),
        };
        Self {
            join,
            join_type,
            first: input(first_side),
            second,
        }
    }

    /// The columns that DataFusion's join gives without a projection.
    fn all_columns(&self) -> Vec<Column> {
        let kind = &self.join.logical.kind;
        if kind.outputs_right() {
            return kind.output(self.first.columns, self.second.columns);
        }
        // A semi, anti or mark join outputs the plan's left input, whichever side is built.
        let left = match self.join.first_side() {
            Side::Left => &self.first,
            Side::Right => &self.second,
        };
        kind.output(left.columns, &[])
    }

    fn hash_join(self, mode: PartitionMode, output: &[Column]) -> Result<Exec> {
        // NOT IN has its own handling, which works across partitions.
        const IS_NULL_AWARE: bool = false;
        Ok(Arc::new(HashJoinExec::try_new(
            self.first.exec.clone(),
            self.second.exec.clone(),
            self.compile_keys()?,
            self.compile_residual()?,
            &self.join_type,
            Some(positions_in(&self.all_columns(), output)?),
            mode,
            self.null_equality(),
            IS_NULL_AWARE,
        )?))
    }

    fn sort_merge_join(self) -> Result<Exec> {
        let keys = self.compile_keys()?;
        let sort_options = vec![SortOptions::default(); keys.len()];
        Ok(Arc::new(SortMergeJoinExec::try_new(
            self.first.exec.clone(),
            self.second.exec.clone(),
            keys,
            self.compile_residual()?,
            self.join_type,
            sort_options,
            self.null_equality(),
        )?))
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

    /// Each key of the first input, with the key of the second that it must equal.
    fn compile_keys(&self) -> Result<Vec<(Compiled, Compiled)>> {
        let first_side = self.join.first_side();
        let mut pairs = Vec::new();
        for key in &self.join.uniform_keys {
            let first = compile_key(key.side(first_side), self.first.columns)?;
            let second = compile_key(key.side(first_side.other()), self.second.columns)?;
            pairs.push((first, second));
        }
        Ok(pairs)
    }

    fn null_equality(&self) -> NullEquality {
        if self.join.uniform_keys.iter().all(|key| key.null_safe) {
            NullEquality::NullEqualsNull
        } else {
            NullEquality::NullEqualsNothing
        }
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
