//! Which calls share an accumulator: equal ones, and the quantiles of one operand.

use indexmap::IndexMap;

use crate::expr::{AggregateCall, AggregateFunction, Expr, Quantile};

/// The call for which an accumulator is made.
pub struct SharedCall {
    pub call: AggregateCall,
    /// If the call is a quantile, all that are wanted. It has a result for each.
    pub quantiles: Vec<Quantile>,
}

impl SharedCall {
    pub fn result_count(&self) -> usize {
        self.quantiles.len().max(1)
    }
}

/// Also gives the position of each call's result among those of the shared calls.
pub fn share(calls: &[AggregateCall]) -> (Vec<SharedCall>, Vec<usize>) {
    let mut shared = IndexMap::new();
    let mut places = Vec::new();
    for (number, call) in calls.iter().enumerate() {
        let quantile = match call.function {
            AggregateFunction::Quantile(quantile) => Some(quantile),
            _ => None,
        };
        let function = quantile.is_none().then_some(call.function);
        let copy = call.exprs().any(Expr::is_volatile).then_some(number);
        let flags = (call.distinct, call.ignore_nulls, copy);
        let entry = shared.entry((function, &call.operands, &call.filter, &call.returns, flags));
        let index = entry.index();
        let entry = entry.or_insert_with(|| SharedCall {
            call: call.clone(),
            quantiles: Vec::new(),
        });
        places.push((index, entry.quantiles.len()));
        entry.quantiles.extend(quantile);
    }

    let shared: Vec<SharedCall> = shared.into_values().collect();
    let mut starts = vec![0];
    for (index, call) in shared.iter().enumerate() {
        starts.push(starts[index] + call.result_count());
    }
    let position = |(index, offset): (usize, usize)| starts[index] + offset;
    (shared, places.into_iter().map(position).collect())
}
