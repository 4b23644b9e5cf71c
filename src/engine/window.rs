//! Window functions, over rows that are partitioned and sorted for them.

use std::sync::Arc;

use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf};
use datafusion::logical_expr::WindowFunctionDefinition;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, create_window_expr};
use itertools::Itertools;

use super::aggregate::compile_call;
use super::exchange::is_clustered;
use super::expand::opaque;
use super::lower::{Lowered, Lowering, list};
use super::window_runs::{Method, Windowing};
use super::{Exec, sliding};
use crate::error::Result;
use crate::expr::{Expr, Implementation, SortKey, WindowCall};
use crate::plan::Plan;

impl Lowering {
    pub(super) fn window(
        &self,
        plan: &Plan,
        partition: &[Expr],
        order: &[SortKey],
        calls: &[WindowCall],
    ) -> Result<Lowered> {
        let (input, partition) =
            (self.lower(plan.input(), &plan.input().columns)?, partition.iter().unique().cloned().collect_vec());
        let input = match () {
            _ if partition.is_empty() => input.in_one_partition()?,
            _ if is_clustered(&input, &partition) || input.partitions() == 1 => input,
            _ if self.is_small(plan.input()) => input.in_one_partition()?,
            _ => self.hashed(input, &partition)?,
        };
        let keys = partition.iter().cloned().map(SortKey::ascending).chain(order.iter().cloned()).collect_vec();
        let (mut input, compiled) = input.ordering(&keys)?;
        // DataFusion loses track of a partition key that it knows to be constant.
        input.exec = opaque(input.exec, &input.columns);
        let input = input.sorted_by(compiled.clone(), &keys);
        let (partition_by, order_by) = (
            compiled[..partition.len()].iter().map(|key| key.expr.clone()).collect_vec(),
            &compiled[partition.len()..],
        );
        let (schema, results, mut exprs) =
            (input.exec.schema(), &plan.columns[plan.input().columns.len()..], Vec::new());
        for (WindowCall { call, frame }, column) in calls.iter().zip(results) {
            let ((operands, filter), mut distinct) = (compile_call(call, &input.columns)?, call.distinct);
            let function = match &call.implementation {
                Implementation::Window(function) => WindowFunctionDefinition::WindowUDF(function.clone()),
                _ if call.name == "first" && filter.is_none() => {
                    WindowFunctionDefinition::WindowUDF(first_value_udwf())
                }
                _ if call.name == "last" && filter.is_none() => WindowFunctionDefinition::WindowUDF(last_value_udwf()),
                Implementation::Aggregate(function)
                    if frame.is_ever_expanding() || (call.name == "count" && !distinct) =>
                {
                    WindowFunctionDefinition::AggregateUDF(function.clone())
                }
                Implementation::Aggregate(function) => {
                    distinct = false;
                    WindowFunctionDefinition::AggregateUDF(sliding::function(function, call, &operands, &schema)?)
                }
            };
            exprs.push(create_window_expr(
                &function,
                column.field_name(),
                &operands,
                &partition_by,
                order_by,
                Arc::new(frame.clone()),
                schema.clone(),
                call.ignore_nulls,
                distinct,
                filter,
            )?);
        }
        let methods = calls.iter().zip(&exprs).map(|(call, expr)| Method::of(call, &**expr)).collect_vec();
        let fits = plan.input().estimate.is_some_and(|estimate| estimate.safe_bytes <= self.max_held_bytes);
        let is_faster = fits && !methods.iter().any(|method| matches!(method, Method::General));
        let exec: Exec = if is_faster || !exprs.iter().all(|expr| expr.uses_bounded_memory()) {
            let (keys, calls) =
                (compiled.into_iter().map(|key| key.expr).collect(), methods.into_iter().zip(exprs).collect());
            Windowing { keys, partition_keys: partition.len(), calls }.over(input.exec.clone())?
        } else {
            Arc::new(BoundedWindowAggExec::try_new(exprs, input.exec.clone(), InputOrderMode::Sorted, true)?)
        };
        let (arguments, columns) = (
            format!("{}, {}, {}", list(calls.iter().map(|window| &window.call)), list(&partition), list(order)),
            [&input.columns[..], results].concat(),
        );
        Lowered { columns, ..input.under("Window", arguments, exec, plan.estimate) }.selecting(&plan.columns)
    }
}
