//! Restates an aggregate's calls over the parts and the weights that early groupings give.
//!
//! In `sum(CASE WHEN d.name = 'Monday' THEN s.price END)`, the condition reads another table than the
//! value. So the prices alone are summed early, and the condition becomes a *mask* on their parts.
//!
//! A sum of decimals is taken in parts only if it has room for ten billion rows. Otherwise a part could
//! overflow in a group that a join drops, or that other groups cancel.

use std::mem;

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::partial::can_move_operand;
use super::{columns_of, leaves_read};
use crate::base::types::{MAX_PRECISION, Type};
use crate::expr::{AggregateCall, AggregateFunction, Column, Expr, Overflow};
use crate::functions::Environment;
use crate::functions::aggregates::count_rows;
use crate::functions::arithmetic::Operator;
use crate::functions::partial_sums::repeated;
use crate::plan::{Node, Plan};

/// The most digits that a summed decimal may have at the scale of its sum. Spark leaves a sum the same
/// ten digits of room.
const MAX_SUMMED_DIGITS: u8 = MAX_PRECISION - 10;

/// One of the aggregate's calls, and what the groupings so far have made of it.
pub(super) struct CallState {
    call: AggregateCall,
    /// Its result over an early group, once it is computed there.
    part: Option<Expr>,
    /// The weights of the other groupings. Each row counts as often as their product says.
    weights: Vec<Expr>,
    mask: Option<Mask>,
}

/// A CASE that has been taken off a call's operand.
struct Mask {
    condition: Expr,
    /// What the other rows add to the result: NULL or zero.
    otherwise: Expr,
    written: AggregateCall,
}

impl Mask {
    /// The mask of a sum or a count over `input`, if it has one, and the call without it.
    fn take_off(call: &AggregateCall, input: &Plan) -> Option<(Mask, AggregateCall)> {
        let operand = call.operands.first().filter(|_| is_additive(call))?;
        let Expr::Case(branches, otherwise) = operand.unwidened() else {
            return None;
        };
        let [(condition, value)] = &branches[..] else {
            return None;
        };
        let is_zero = |value: &ScalarValue| {
            ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| zero == *value)
        };
        let adds_nothing = otherwise.is_null_literal()
            || (!call.is_count() && otherwise.as_literal().is_some_and(is_zero));

        let [tested, summed] = [condition, value].map(|expr| leaves_read(input, &expr.columns()));
        let shares_a_table = tested.iter().zip(&summed).any(|(a, b)| *a && *b);
        let is_separable = summed.contains(&true) && !shares_a_table && !operand.can_fail();
        (adds_nothing && is_separable && call.filter.is_none()).then(|| {
            let mask = Mask {
                condition: condition.clone(),
                otherwise: match call.is_count() {
                    true => Expr::bigint(0),
                    false => Expr::clone(otherwise),
                },
                written: call.clone(),
            };
            let unmasked = AggregateCall {
                operands: vec![converted(value.clone(), &operand.data_type())],
                ..call.clone()
            };
            (mask, unmasked)
        })
    }
}

/// A call that could be computed over some subplan.
#[derive(Clone)]
pub(super) struct EarlyCall {
    /// Its position among the aggregate's calls.
    pub position: usize,
    /// The call over that subplan's columns.
    pub call: AggregateCall,
    /// The constant that it reads in a padded row, if the subplan can be padded.
    padding: Option<Expr>,
}

impl EarlyCall {
    pub fn below_projection(&self, columns: &[Column], exprs: &[Expr]) -> Option<EarlyCall> {
        let mut below = self.clone();
        for operand in below.call.exprs_mut() {
            *operand = operand.substituted(columns, exprs);
        }
        let can_move = below.call.exprs().all(can_move_operand);
        can_move.then_some(below)
    }

    /// This call within a side of a join whose `columns` may be padded.
    pub fn below_padding(&self, columns: &[Column]) -> Option<EarlyCall> {
        let mut value = self.call.operands[0].clone();
        if let Some(filter) = &self.call.filter {
            value = value.only_if(filter.clone());
        }
        let nulls = columns
            .iter()
            .map(|column| Expr::null(column.data_type.clone()));
        let padding = value
            .substituted(columns, &nulls.collect_vec())
            .simplified();

        // A row shows that it is padded, but not by which join.
        let is_unambiguous = self.padding.as_ref().is_none_or(|above| *above == padding);
        let is_constant =
            padding.is_null_literal() || (padding.as_literal().is_some() && !self.call.distinct);
        (is_constant && is_unambiguous).then(|| EarlyCall {
            padding: Some(padding),
            ..self.clone()
        })
    }
}

impl CallState {
    /// Gives `None` for a call over `input` that could not allow for a weight.
    pub fn new(call: &AggregateCall, input: &Plan) -> Option<CallState> {
        let can_be_weighted = call.ignores_duplicates() || is_additive(call);
        if !can_be_weighted || call.exprs().any(Expr::is_volatile) {
            return None;
        }
        let (mask, unmasked) = Mask::take_off(call, input).unzip();
        Some(CallState {
            call: unmasked.unwrap_or_else(|| call.clone()),
            part: None,
            weights: Vec::new(),
            mask,
        })
    }

    pub fn has_mask(&self) -> bool {
        self.mask.is_some()
    }

    /// The call as one that could move down from the aggregate, where it has this `position`.
    pub fn early_call(&self, position: usize) -> Option<EarlyCall> {
        let call = &self.call;
        let has_parts = match call.distinct {
            true => call.is_count() && call.operands.len() == 1,
            false => is_additive(call) || call.partial().is_some(),
        };
        let can_move = self.part.is_none() && has_parts && call.exprs().all(can_move_operand);
        can_move.then(|| EarlyCall {
            position,
            call: call.clone(),
            padding: None,
        })
    }

    /// The columns that it reads whatever the next grouping does, given whether it `may_move`.
    pub fn fixed_columns(&self, may_move: bool) -> Vec<Column> {
        let stays = self.part.is_none() && !may_move;
        let operands = self.call.exprs().filter(|_| stays);
        let mask = self.mask.iter().map(|mask| &mask.condition);
        columns_of(operands.chain(mask).chain(&self.part).chain(&self.weights))
    }

    pub fn needs_weights(&self) -> bool {
        !self.call.ignores_duplicates()
    }

    pub fn add_weight(&mut self, weight: Expr) {
        self.weights.push(weight);
    }

    /// Has a grouping compute the call. `result_of` adds a call to the grouping.
    pub fn take_part(
        &mut self,
        early: &EarlyCall,
        result_of: &mut impl FnMut(AggregateCall) -> Expr,
    ) {
        let part = result_of(early.call.partial().unwrap_or_else(|| early.call.clone()));
        self.part = Some(match &early.padding {
            Some(padding) if self.call.is_count() => {
                part.or_else(Expr::bigint(i64::from(!padding.is_null_literal())))
            }
            Some(padding) if !padding.is_null_literal() => {
                let is_padded = result_of(count_rows(None)).missing();
                let padding = converted(padding.clone(), &part.data_type());
                Expr::when(is_padded, padding.simplified(), part)
            }
            _ => part,
        });
    }

    /// The call that gives the original one's result.
    fn merged(mut self) -> AggregateCall {
        let Some(mask) = self.mask.take() else {
            return self.merged_unmasked();
        };
        if self.part.is_none() && self.weights.is_empty() {
            return mask.written;
        }
        let mut merged = self.merged_unmasked();
        let value = merged.operands.remove(0);
        let otherwise = converted(mask.otherwise, &value.data_type()).simplified();
        merged.operands = vec![Expr::when(mask.condition, value, otherwise)];
        merged
    }

    fn merged_unmasked(self) -> AggregateCall {
        let CallState {
            call,
            part,
            weights,
            ..
        } = self;
        let returns = call.returns.clone();
        let Some(weight) = weights.into_iter().reduce(product) else {
            return match part {
                None => call,
                Some(part) if call.distinct => {
                    AggregateCall::new("max", AggregateFunction::Max, vec![part], returns)
                }
                Some(part) => call.merging(part).expect("a part can be merged"),
            };
        };

        let filter = call.filter.clone().filter(|_| part.is_none());
        if call.is_count() {
            let count = match part {
                Some(part) => product(part, weight),
                None => {
                    let counted = call.operands[0].clone();
                    let counted = filter.into_iter().fold(counted, Expr::only_if);
                    Expr::when(counted.present(), weight, Expr::bigint(0)).simplified()
                }
            };
            return AggregateCall::sum(count, returns, Overflow::Checked);
        }
        let value = part.unwrap_or_else(|| call.operands[0].clone());
        let total = match returns {
            Type::Double => product(value, weight),
            Type::BigInt => repeated(value, weight, Type::Decimal(MAX_PRECISION, 0)),
            _ => repeated(value, weight, returns),
        };
        AggregateCall {
            filter,
            ..call.merging(total).expect("a sum can be merged")
        }
    }
}

/// Whether a call is a count or a sum that can be taken in parts, and multiplied.
fn is_additive(call: &AggregateCall) -> bool {
    if call.distinct || call.operands.len() != 1 {
        return false;
    }
    match (call.function, &call.returns) {
        (AggregateFunction::Count, _) => true,
        (AggregateFunction::Sum(Overflow::Legacy), _) => false,
        (AggregateFunction::Sum(overflow), Type::Decimal(MAX_PRECISION, scale)) => {
            let summed = call.operands[0].unwidened().data_type();
            overflow == Overflow::Checked
                && matches!(summed, Type::Decimal(digits, own_scale)
                    if digits + *scale <= MAX_SUMMED_DIGITS + own_scale)
        }
        (AggregateFunction::Sum(_), Type::Decimal(..) | Type::BigInt | Type::Double) => true,
        _ => false,
    }
}

fn product(left: Expr, right: Expr) -> Expr {
    let product = Environment::default().arithmetic(left, Operator::Multiply, right);
    product.expect("weights and sums are numbers")
}

fn converted(value: Expr, target: &Type) -> Expr {
    let converted = Environment::default().cast(value, target);
    converted.expect("a part has its operand's type, or a wider one")
}

pub(super) fn column_for(call: &AggregateCall) -> Column {
    Column::new(call.to_string(), call.returns.clone())
}

/// Makes an aggregate, whose input has been grouped, give its old results.
pub(super) fn merged_aggregate(mut plan: Plan, states: Vec<CallState>) -> Plan {
    let Node::Aggregate { keys, calls } = &mut plan.node else {
        return plan;
    };
    let written = mem::replace(calls, states.into_iter().map(CallState::merged).collect());
    if !keys.is_empty() {
        return plan;
    }

    // A count of no rows is 0, but the sum of no parts is NULL.
    let mut outputs = Vec::new();
    for (column, call) in plan.columns.iter_mut().zip(&written) {
        let output = column.clone();
        let mut value = column.expr();
        if call.is_count() {
            *column = column.twin();
            value = column.expr().or_else(call.on_empty());
        }
        outputs.push((output, value));
    }
    let estimate = plan.estimate;
    Plan {
        estimate,
        ..plan.project(outputs)
    }
}
