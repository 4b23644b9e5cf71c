//! Spark's estimate of a filter.
//!
//! Conditions count as independent, and one that Spark has no formula for keeps every row. Each
//! condition that must hold narrows the figures of its column for the conditions after it.

use std::collections::HashMap;
use std::slice;

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::statistics::{ColumnStats, PlanStats, round_up};
use crate::base::types::Type;
use crate::expr::{Column, Comparison, Expr};
use crate::optimizer::estimate::ValueRange;
use crate::plan::{Plan, Scan};
use crate::statistics::number;

/// Spark's selectivity for a comparison of two columns whose ranges overlap.
const OVERLAP_SELECTIVITY: f64 = 1.0 / 3.0;

struct FilterEstimator {
    /// The input's statistics, as the conditions so far have narrowed them.
    stats: PlanStats,
    /// Spark trusts counts of NULLs only directly above a scan.
    is_above_leaf: bool,
}

/// Whether every row of the filter's output passes a condition, or only may, as under OR and NOT.
#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Always,
    Perhaps,
}

/// What a condition on one column does.
struct ColumnEffect {
    selectivity: f64,
    /// The column's figures among the rows that pass.
    narrowed: ColumnStats,
}

/// The statistics of the filter at the top of `plan`, if its input has a row count.
pub fn estimate_filter(plan: &Plan, conditions: &[Expr], input: &PlanStats) -> Option<PlanStats> {
    let is_above_leaf = plan.input().inputs.is_empty();
    filtered(input, conditions, &plan.columns, is_above_leaf)
}

/// The statistics of the partitions that a scan keeps, if its whole `table` has a row count.
pub fn estimate_pruning(scan: &Scan, table: &PlanStats) -> Option<PlanStats> {
    filtered(table, &scan.partition_filters, &scan.table_columns, true)
}

fn filtered(
    input: &PlanStats,
    conditions: &[Expr],
    output: &[Column],
    is_above_leaf: bool,
) -> Option<PlanStats> {
    let input_rows = input.rows?;
    let mut estimator = FilterEstimator {
        stats: input.clone(),
        is_above_leaf,
    };
    let rows = round_up(input_rows * estimator.conjunction(conditions, Holds::Always));

    let mut columns = HashMap::new();
    if rows > 0.0 {
        for (column, narrowed) in &estimator.stats.columns {
            let stats = narrowed.shrunk(&input.columns[column], rows / input_rows);
            columns.insert(column.clone(), stats);
        }
    }
    Some(PlanStats::from_rows(rows, output, columns))
}

impl FilterEstimator {
    /// The selectivity of a condition, or `None` if Spark has no formula or no figures for it.
    fn selectivity(&mut self, condition: &Expr, holds: Holds) -> Option<f64> {
        match condition.unguarded() {
            Expr::And(terms) => Some(self.conjunction(terms, holds)),
            Expr::Or(terms) => Some(self.disjunction(terms)),
            Expr::IsNull(operand) => {
                let effect = self.only_nulls(operand)?;
                self.apply(operand, effect, holds)
            }
            Expr::Not(negated) if let Expr::IsNull(operand) = &**negated => {
                let effect = self.without_nulls(operand)?;
                self.apply(operand, effect, holds)
            }
            Expr::Not(negated) => self.negation(negated),
            Expr::In(operand, values) => {
                let effect = membership(self.stats.column(operand)?, &operand.data_type(), values);
                self.apply(operand, effect, holds)
            }
            Expr::Compare(Comparison::NotEq, left, right) => {
                self.negation(&left.as_ref().clone().equals(right.as_ref().clone()))
            }
            Expr::Compare(comparison, operand, value) if let Some(value) = value.as_literal() => {
                let effect = self.compared_with_constant(operand, *comparison, value)?;
                self.apply(operand, effect, holds)
            }
            Expr::Compare(comparison, left, right) => between_columns(
                self.stats.column(left)?,
                *comparison,
                self.stats.column(right)?,
            ),
            _ => None,
        }
    }

    fn conjunction(&mut self, terms: &[Expr], holds: Holds) -> f64 {
        terms
            .iter()
            .map(|term| self.selectivity(term, holds).unwrap_or(1.0))
            .product()
    }

    fn disjunction(&mut self, terms: &[Expr]) -> f64 {
        let mut failing_share = 1.0;
        for term in terms {
            failing_share *= 1.0 - self.selectivity(term, Holds::Perhaps).unwrap_or(1.0);
        }
        1.0 - failing_share
    }

    fn negation(&mut self, negated: &Expr) -> Option<f64> {
        Some(1.0 - self.selectivity(negated, Holds::Perhaps)?)
    }

    /// Narrows the column if the condition always holds, and returns the selectivity.
    fn apply(&mut self, operand: &Expr, effect: ColumnEffect, holds: Holds) -> Option<f64> {
        if holds == Holds::Always {
            self.stats
                .columns
                .insert(operand.as_column()?.clone(), effect.narrowed);
        }
        Some(effect.selectivity.clamp(0.0, 1.0))
    }

    fn null_share(&self, stats: &ColumnStats) -> Option<f64> {
        if !self.is_above_leaf {
            return None;
        }
        Some(stats.nulls / self.stats.rows?.max(1.0))
    }

    fn only_nulls(&self, operand: &Expr) -> Option<ColumnEffect> {
        let stats = self.stats.column(operand)?;
        Some(ColumnEffect {
            selectivity: self.null_share(stats)?,
            narrowed: ColumnStats {
                distinct: 0.0,
                range: None,
                ..stats.clone()
            },
        })
    }

    fn without_nulls(&self, operand: &Expr) -> Option<ColumnEffect> {
        let stats = self.stats.column(operand)?;
        Some(ColumnEffect {
            selectivity: 1.0 - self.null_share(stats)?,
            narrowed: ColumnStats {
                nulls: 0.0,
                ..stats.clone()
            },
        })
    }

    fn compared_with_constant(
        &self,
        operand: &Expr,
        comparison: Comparison,
        value: &ScalarValue,
    ) -> Option<ColumnEffect> {
        let stats = self.stats.column(operand)?;
        let data_type = operand.data_type();
        match comparison {
            Comparison::Eq | Comparison::NullSafeEq => {
                Some(membership(stats, &data_type, slice::from_ref(value)))
            }
            _ if data_type == Type::String => None,
            _ => inequality(stats, comparison, number(value)?),
        }
    }
}

/// The effect of a column's being one of some values.
fn membership(stats: &ColumnStats, data_type: &Type, values: &[ScalarValue]) -> ColumnEffect {
    let mut narrowed = ColumnStats {
        nulls: 0.0,
        ..stats.clone()
    };
    if matches!(data_type, Type::String | Type::Binary) {
        narrowed.distinct = stats.distinct.min(values.len() as f64);
        return ColumnEffect {
            selectivity: narrowed.distinct / stats.distinct.max(1.0),
            narrowed,
        };
    }

    let in_range = values
        .iter()
        .filter_map(number)
        .filter(|value| stats.range.is_some_and(|range| range.contains(*value)))
        .collect_vec();
    narrowed.distinct = stats.distinct.min(in_range.len() as f64);
    narrowed.range = in_range
        .iter()
        .copied()
        .map(ValueRange::single)
        .reduce(ValueRange::union);

    // Spark consults the histogram only for a single value.
    let selectivity = match (&stats.histogram, stats.range, &in_range[..]) {
        (Some(histogram), Some(range), [value]) if values.len() == 1 => {
            let share_in_range =
                histogram.share_below(range.max, true) - histogram.share_below(range.min, false);
            histogram.share_of(*value) / share_in_range.max(f64::MIN_POSITIVE)
        }
        _ => narrowed.distinct / stats.distinct.max(1.0),
    };
    ColumnEffect {
        selectivity,
        narrowed,
    }
}

/// The effect of `<`, `<=`, `>` or `>=` between a column and a number.
fn inequality(stats: &ColumnStats, comparison: Comparison, value: f64) -> Option<ColumnEffect> {
    let range = stats
        .range
        .filter(|range| (range.length() + value).is_finite())?;

    // `x > v` is the complement of `x <= v`, and `x >= v` is that of `x < v`.
    let counts_value = matches!(comparison, Comparison::LtEq | Comparison::Gt);
    let mut selectivity = share_below(stats, range, value, counts_value);
    let mut narrowed_range = range;
    if matches!(comparison, Comparison::Lt | Comparison::LtEq) {
        narrowed_range.max = value.min(range.max);
    } else {
        selectivity = 1.0 - selectivity;
        narrowed_range.min = value.max(range.min);
    }

    let narrowed = ColumnStats {
        distinct: round_up(stats.distinct * selectivity),
        nulls: 0.0,
        range: Some(narrowed_range),
        ..stats.clone()
    };
    Some(ColumnEffect {
        selectivity,
        narrowed,
    })
}

/// The share of a column's `range` that lies below `value`, or up to it if it `counts_value`.
fn share_below(stats: &ColumnStats, range: ValueRange, value: f64, counts_value: bool) -> f64 {
    let ValueRange { min, max } = range;
    if value < min || (value == min && !counts_value) {
        return 0.0;
    }
    if value > max || (value == max && counts_value) {
        return 1.0;
    }

    if let Some(histogram) = &stats.histogram {
        let start = histogram.share_below(min, false);
        let share_in_range = histogram.share_below(max, true) - start;
        (histogram.share_below(value, counts_value) - start) / share_in_range.max(f64::MIN_POSITIVE)
    } else if value == min {
        1.0 / stats.distinct
    } else if value == max {
        1.0 - 1.0 / stats.distinct
    } else {
        (value - min) / (max - min)
    }
}

/// The selectivity of a comparison of two columns. Their ranges may show that it never holds, or
/// that it always does.
fn between_columns(left: &ColumnStats, comparison: Comparison, right: &ColumnStats) -> Option<f64> {
    if matches!(comparison, Comparison::Gt | Comparison::GtEq) {
        return between_columns(right, comparison.mirrored(), left);
    }
    let a = left.range?;
    let b = right.range?;

    let never_holds = match comparison {
        Comparison::Lt => a.min >= b.max,
        Comparison::LtEq => a.min > b.max,
        _ => a.max < b.min || b.max < a.min,
    };
    let always_holds = match comparison {
        Comparison::Lt => a.max < b.min,
        Comparison::LtEq => a.max <= b.min,
        _ => a == b && left.distinct == right.distinct,
    };
    Some(if never_holds {
        0.0
    } else if always_holds && left.nulls + right.nulls == 0.0 {
        1.0
    } else {
        OVERLAP_SELECTIVITY
    })
}
