//! OVER clauses.

use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::Binder;
use super::scope::Scope;
use super::select::sort_key;
use crate::error::{Error, Result, bail, error};
use crate::expr::compile::evaluate_constant;
use crate::expr::{AggregateCall, Column, Expr, Function, Notation, SortKey, WindowCall};
use crate::functions::coercion::require_orderable;
use crate::functions::{self, Builder};
use crate::plan::{Node, Plan};
use crate::sql::ast;
use crate::types::{Type, same_name};

#[derive(Clone, PartialEq)]
pub struct Window {
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    frame: WindowFrame,
}

pub struct PendingWindow {
    pub column: Column,
    window: Window,
    call: AggregateCall,
}

impl PendingWindow {
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.window
            .partition
            .iter_mut()
            .chain(self.window.order.iter_mut().map(|key| &mut key.expr))
            .chain(self.call.exprs_mut())
    }
}

impl Scope {
    pub fn add_window(&mut self, window: &Window, call: AggregateCall) -> Expr {
        if let Some(known) = self.windows.iter().find(|known| known.window == *window && known.call == call) {
            return known.column.expr();
        }
        let column = Column::new(call.to_string(), call.returns.clone());
        self.windows.push(PendingWindow { column: column.clone(), window: window.clone(), call });
        column.expr()
    }

    fn named_window(&self, name: &ast::Ident) -> Result<ast::WindowSpec> {
        let mut name = name;
        for _ in 0..self.named_windows.len() {
            match self
                .named_windows
                .iter()
                .find(|definition| same_name(&definition.0.value, &name.value))
                .map(|definition| &definition.1)
            {
                Some(ast::NamedWindowExpr::WindowSpec(spec)) => return Ok(spec.clone()),
                Some(ast::NamedWindowExpr::NamedWindow(other)) => name = other,
                None => break,
            }
        }
        bail!("MISSING_WINDOW_SPECIFICATION", "The WINDOW clause does not define `{}`.", name.value)
    }
}

impl Binder<'_> {
    pub(super) fn window(&mut self, over: &ast::WindowType, function: &str, scope: &mut Scope) -> Result<Window> {
        let spec = match over {
            ast::WindowType::NamedWindow(name) => scope.named_window(name)?,
            ast::WindowType::WindowSpec(spec) => match &spec.window_name {
                Some(name)
                    if spec.partition_by.is_empty() && spec.order_by.is_empty() && spec.window_frame.is_none() =>
                {
                    scope.named_window(name)?
                }
                Some(_) => bail!("PARSE_SYNTAX_ERROR", "In Spark SQL, one window cannot extend another."),
                None => spec.clone(),
            },
        };
        let partition = self.exprs(&spec.partition_by, scope)?;
        partition.iter().try_for_each(|key| require_orderable(key, "PARTITION BY"))?;
        let mut order = spec
            .order_by
            .iter()
            .map(|key| sort_key(self.expr(&key.expr, scope)?, &key.options))
            .collect::<Result<Vec<_>>>()?;
        if order.is_empty() && matches!(functions::find(function)?.1.builder, Builder::Window(_)) {
            bail!("WINDOW_FUNCTION_FRAME_NOT_ORDERED", "`{function}` needs a window with an ORDER BY.");
        }
        let frame = match &spec.window_frame {
            None if order.is_empty() => WindowFrame::new(None),
            None => self.frame(&ast::WindowFrame::default(), &mut order)?,
            Some(frame) => self.frame(frame, &mut order)?,
        };
        Ok(Window { partition, order, frame })
    }

    fn frame(&mut self, frame: &ast::WindowFrame, order: &mut [SortKey]) -> Result<WindowFrame> {
        use ast::WindowFrameBound::*;
        let (start, end) = (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow));
        if matches!(
            (start, end),
            (Following(None), _)
                | (_, Preceding(None))
                | (Following(_) | CurrentRow, Preceding(_))
                | (Following(_), CurrentRow)
        ) {
            bail!(
                "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WRONG_COMPARISON",
                "A window frame cannot start after its end."
            );
        }
        let has_offset = [start, end].iter().any(|bound| matches!(bound, Preceding(Some(_)) | Following(Some(_))));
        let (units, distance_type) = match (frame.units, order) {
            (ast::WindowFrameUnits::Rows, _) => (WindowFrameUnits::Rows, None),
            (ast::WindowFrameUnits::Groups, _) => bail!("PARSE_SYNTAX_ERROR", "Spark SQL has no GROUPS frames."),
            (_, []) if (start, end) == (&Preceding(None), &Following(None)) => (WindowFrameUnits::Rows, None),
            (_, []) => bail!("DATATYPE_MISMATCH.RANGE_FRAME_WITHOUT_ORDER", "A RANGE frame needs an ORDER BY."),
            (_, _) if !has_offset => (WindowFrameUnits::Range, None),
            (_, [key]) => (WindowFrameUnits::Range, Some(self.as_distance(key)?)),
            _ => bail!(
                "DATATYPE_MISMATCH.RANGE_FRAME_MULTI_ORDER",
                "A RANGE frame with an offset needs exactly one ORDER BY key."
            ),
        };
        let mut bound = |bound: &ast::WindowFrameBound| {
            let mut distance = |offset: &Option<Box<ast::Expr>>| match (offset, &distance_type) {
                (None, _) => Ok(ScalarValue::UInt64(None)),
                (Some(offset), None) => Ok(ScalarValue::UInt64(Some(self.row_count(offset)? as u64))),
                (Some(offset), Some(written)) => self.range_offset(offset, written),
            };
            Ok::<_, Error>(match bound {
                CurrentRow => WindowFrameBound::CurrentRow,
                Preceding(offset) => WindowFrameBound::Preceding(distance(offset)?),
                Following(offset) => WindowFrameBound::Following(distance(offset)?),
            })
        };
        Ok(WindowFrame::new_bounds(units, bound(start)?, bound(end)?))
    }

    /// Turns the key of a RANGE frame into a number that an offset can be added to, and returns its former type.
    fn as_distance(&self, key: &mut SortKey) -> Result<Type> {
        let written = key.expr.data_type();
        key.expr = match &written {
            _ if written.is_integral() => self.environment.cast(key.expr.clone(), &Type::BigInt)?,
            _ if written.is_numeric() => key.expr.clone(),
            _ if written.is_datetime() => self.environment.wall_clock_micros(key.expr.clone())?,
            _ if written.is_interval() => Function::of_rows("units", Type::BigInt, |row| row.int(0))
                .written(Notation::Hidden)
                .call(vec![key.expr.clone()]),
            _ => bail!(
                "DATATYPE_MISMATCH.RANGE_FRAME_INVALID_TYPE",
                "A RANGE frame cannot measure distances in {}.",
                written.sql()
            ),
        };
        Ok(written)
    }

    fn range_offset(&mut self, offset: &ast::Expr, key: &Type) -> Result<ScalarValue> {
        let value = self.constant(offset)?;
        let distance = match (value.as_literal(), value.as_integer()) {
            (Some(ScalarValue::DurationMicrosecond(Some(micros))), _)
                if key.is_datetime() || matches!(key, Type::DayTime(..)) =>
            {
                Some(ScalarValue::from(*micros))
            }
            (Some(ScalarValue::IntervalYearMonth(Some(months))), _) if matches!(key, Type::YearMonth(..)) => {
                Some(ScalarValue::from(i64::from(*months)))
            }
            (_, Some(days)) if *key == Type::Date => {
                days.checked_mul(crate::types::time::MICROS_PER_DAY).map(ScalarValue::from)
            }
            _ if key.is_numeric() && value.data_type().is_numeric() => Some(evaluate_constant(
                &self.environment.cast(value, if key.is_integral() { &Type::BigInt } else { key })?,
            )?),
            _ => None,
        };
        let is_usable =
            |distance: &ScalarValue| ScalarValue::new_zero(&distance.data_type()).is_ok_and(|zero| *distance >= zero);
        distance.filter(is_usable).ok_or_else(|| {
            error!("UNSUPPORTED_FEATURE", "costql does not support this offset in a RANGE frame over {}.", key.sql())
        })
    }

    /// Adds one operator for each partitioning and order, each after those whose results it reads.
    pub(super) fn windowed(&mut self, mut plan: Plan, scope: &mut Scope) -> Result<Plan> {
        while let Some(Window { partition, order, .. }) = scope.windows.first().map(|first| first.window.clone()) {
            let later = scope.windows.iter().map(|pending| pending.column.clone()).collect_vec();
            let is_ready = |pending: &mut PendingWindow| {
                pending.window.partition == partition
                    && pending.window.order == order
                    && !pending.exprs_mut().any(|expr| expr.reads_any(&later))
            };
            let ready = scope.windows.extract_if(.., is_ready).collect_vec();
            let (columns, calls) = ready
                .into_iter()
                .map(|pending| (pending.column, WindowCall { call: pending.call, frame: pending.window.frame }))
                .unzip();
            let node = Node::Window { partition, order, calls };
            plan = self.attach(plan, node.exprs(), scope)?.extended(node, columns);
        }
        Ok(plan)
    }
}
