//! Plans `window` and `session_window`. A SELECT may use one window of time, in its select list and
//! in GROUP BY. It is added to the rows as a column, after WHERE and before they are grouped.
//! WHERE may use another, which is added before it.
//!
//! A tumbling window is computed from the row's time, and sliding windows are generated. Sessions
//! are found with window functions, among the rows that agree in the other keys of GROUP BY:
//!
//! ```text
//! time   own end   latest earlier end   begins a session   start   end
//! 0:00   0:05                           yes                0:00    0:09
//! 0:04   0:09      0:05                                    0:00    0:09
//! 0:10   0:15      0:09                 yes                0:10    0:15
//! ```

use itertools::Itertools;

use super::Binder;
use super::calls::{CallSite, argument_list};
use super::generators::generator_kind;
use super::grouping::Grouping;
use super::relation::Field;
use super::scope::{Clause, Scope};
use crate::base::error::{Error, Result};
use crate::base::types::{Type, same_name};
use crate::expr::frame::{Bound, Offset, WindowFrame};
use crate::expr::{
    AggregateCall, AggregateFunction, Column, Comparison, Expr, SortKey, WindowCall,
};
use crate::frontend::sql::ast;
use crate::functions::map_order::with_sorted_maps;
use crate::functions::time_windows::{TimeWindow, WindowShape, shifted, window_type};
use crate::functions::{BindTimeWindow, Generator};
use crate::plan::{Node, Plan};

/// What a scope knows of its window of time.
#[derive(Default)]
pub enum TimeWindowUse {
    /// It has none, and the clause that is being bound cannot introduce one.
    #[default]
    Forbidden,
    Allowed,
    /// It has this one, which the column holds.
    Bound(Column, Box<TimeWindow>),
}

impl Binder<'_> {
    /// Allows a window of time in the scope. One that is a key of GROUP BY is bound at once, since
    /// the select list may read it by the function's name, as in `window.start`.
    pub(super) fn open_time_window(
        &mut self,
        group_by: &ast::GroupByExpr,
        scope: &mut Scope,
    ) -> Result<()> {
        scope.time_window = TimeWindowUse::Allowed;
        let ast::GroupByExpr::Expressions(items, _) = group_by else {
            return Ok(());
        };
        let Some(key) = items
            .iter()
            .flat_map(keys_of)
            .find(|key| is_time_window(key))
        else {
            return Ok(());
        };
        scope.clause = Clause::GroupBy;
        let column = match self.bind_expr(key, scope) {
            Ok(Expr::Column(column)) => column,
            // The key may read an alias of the select list. It is bound again after that.
            _ => return Ok(()),
        };
        let mut fields = scope.fields.iter();
        if !fields.any(|field| same_name(&field.name, &column.name)) {
            scope.fields.push(Field::for_column(&column));
        }
        Ok(())
    }

    /// Binds and plans WHERE. As in Spark, its window of time becomes the rows' first column.
    pub(super) fn plan_where(
        &mut self,
        plan: Plan,
        condition: &ast::Expr,
        scope: &mut Scope,
    ) -> Result<Plan> {
        scope.time_window = TimeWindowUse::Allowed;
        let conditions = self.bind_filter(condition, "WHERE", scope)?;
        if let TimeWindowUse::Bound(column, _) = &scope.time_window {
            scope.fields.insert(0, Field::for_column(column));
        }
        let plan = self.plan_time_window(plan, None, scope)?;
        scope.time_window = TimeWindowUse::Forbidden;
        self.plan_filter(plan, conditions, scope)
    }

    /// Binds a call of `window` or `session_window` to the column that will hold the window.
    pub(super) fn bind_time_window(
        &mut self,
        call: CallSite,
        bind: BindTimeWindow,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let name = call.name;
        let arguments = argument_list(call.syntax);
        let operands = self.bind_call_arguments(name, call.definition, arguments, scope)?;
        let reads_many_rows = |expr: &Expr| scope.reads_aggregate(expr) || scope.reads_window(expr);
        let is_over_input = scope.lambdas.is_empty() && !operands.iter().any(reads_many_rows);
        let operands = operands
            .into_iter()
            .map(|operand| scope.defer_if_random(operand))
            .collect();
        let window = bind(
            call.definition
                .invocation(name, operands, &self.environment),
        )?;

        match &scope.time_window {
            TimeWindowUse::Bound(column, known) if **known == window => Ok(column.expr()),
            TimeWindowUse::Bound(..) => Err(Error::unsupported(
                "two windows of time in one SELECT. Use a subquery",
            )),
            TimeWindowUse::Allowed if is_over_input => {
                let column = Column::new(name, window_type(window.time.data_type()));
                scope.time_window = TimeWindowUse::Bound(column.clone(), Box::new(window));
                Ok(column.expr())
            }
            _ => Err(Error::unsupported(format_args!(
                "`{name}` here. Use it on columns, in the select list, WHERE or GROUP BY"
            ))),
        }
    }

    /// Adds the scope's window of time to `plan`, if it has one. A row without a time is dropped.
    pub(super) fn plan_time_window(
        &mut self,
        plan: Plan,
        grouping: Option<&Grouping>,
        scope: &mut Scope,
    ) -> Result<Plan> {
        let TimeWindowUse::Bound(column, window) = &scope.time_window else {
            scope.time_window = TimeWindowUse::Forbidden;
            return Ok(plan);
        };
        let column = column.clone();
        let TimeWindow { time, shape } = (**window).clone();
        let plan = self.plan_deferred(plan, [&time], scope)?;

        let windowed = match shape {
            WindowShape::Tumbling { start, duration } => {
                Windowed::lasting(plan.filter(vec![time.present()]), start, duration)
            }
            WindowShape::Sliding { starts, duration } => {
                let start = Column::new("start", time.data_type());
                let node = Node::Generate {
                    collection: starts,
                    outer: false,
                };
                let added = vec![Column::new("pos", Type::Int), start.clone()];
                Windowed::lasting(plan.extended(node, added), start.expr(), duration)
            }
            WindowShape::Session { end } => {
                let has_length = end.clone().compare(Comparison::Gt, time.clone());
                let rows = Windowed {
                    plan: self
                        .plan_deferred(plan, [&end], scope)?
                        .filter(vec![has_length]),
                    start: time,
                    end,
                };
                self.plan_sessions(rows, &column, grouping, scope)?
            }
        };
        let members = vec![
            Expr::string("start"),
            windowed.start,
            Expr::string("end"),
            windowed.end,
        ];
        let value = self.environment.call("named_struct", members)?;
        Ok(windowed.plan.with_columns(vec![(column, value)]))
    }

    /// Merges the rows' own windows into sessions, if the query groups by their `column`.
    fn plan_sessions(
        &mut self,
        mut rows: Windowed,
        column: &Column,
        grouping: Option<&Grouping>,
        scope: &mut Scope,
    ) -> Result<Windowed> {
        if !scope.grouping_keys.contains(&column.expr()) {
            return Ok(rows);
        }
        if matches!(grouping, Some(Grouping::Sets(_))) {
            return Err(Error::unsupported("`session_window` in grouping sets"));
        }
        let other_keys = scope
            .grouping_keys
            .iter()
            .filter(|key| !scope.reads_any(key, std::slice::from_ref(column)))
            .cloned()
            .map(with_sorted_maps)
            .collect_vec();
        rows.plan = self.plan_deferred(rows.plan, &other_keys, scope)?;
        Ok(rows.merged(other_keys))
    }
}

/// Rows, with the ends of each one's window.
struct Windowed {
    plan: Plan,
    start: Expr,
    end: Expr,
}

impl Windowed {
    fn lasting(plan: Plan, start: Expr, duration: i64) -> Self {
        let end = shifted(start.clone(), Expr::bigint(duration));
        Self { plan, start, end }
    }

    /// Merges the windows that overlap or touch, among the rows with equal `keys`.
    fn merged(self, mut keys: Vec<Expr>) -> Self {
        let by_time = [SortKey::ascending(self.start.clone())];
        let earlier_rows = WindowFrame {
            end: Bound::Offset(Offset::Exact(-1)),
            ..WindowFrame::UP_TO_ROW
        };
        let (plan, earlier_end) = with_latest(self.plan, &self.end, &keys, &by_time, earlier_rows);

        let goes_on = self.start.clone().compare(Comparison::LtEq, earlier_end);
        let beginning = Expr::when(goes_on, Expr::null(self.start.data_type()), self.start);
        let rows_so_far = WindowFrame::UP_TO_LAST_PEER;
        let (plan, start) = with_latest(plan, &beginning, &keys, &by_time, rows_so_far);

        keys.push(start.clone());
        let (plan, end) = with_latest(plan, &self.end, &keys, &[], WindowFrame::WHOLE_PARTITION);
        Self { plan, start, end }
    }
}

/// Adds `max(time)` over a window to `plan`, and gives the expression that reads it.
fn with_latest(
    plan: Plan,
    time: &Expr,
    partition: &[Expr],
    order: &[SortKey],
    frame: WindowFrame,
) -> (Plan, Expr) {
    let operands = vec![time.clone()];
    let call = AggregateCall::new("max", AggregateFunction::Max, operands, time.data_type());
    let latest = Column::new(call.to_string(), time.data_type());
    let node = Node::Window {
        partition: partition.to_vec(),
        order: order.to_vec(),
        calls: vec![WindowCall { call, frame }],
    };
    (plan.extended(node, vec![latest.clone()]), latest.expr())
}

/// The keys that one item of GROUP BY lists.
fn keys_of(item: &ast::Expr) -> Vec<&ast::Expr> {
    match item {
        ast::Expr::Rollup(lists) | ast::Expr::Cube(lists) | ast::Expr::GroupingSets(lists) => {
            lists.iter().flatten().collect()
        }
        key => vec![key],
    }
}

fn is_time_window(syntax: &ast::Expr) -> bool {
    let ast::Expr::Function(call) = syntax else {
        return false;
    };
    matches!(generator_kind(&call.name), Some(Generator::TimeWindow(_)))
}
