//! Aggregates that collect a group's values into a list, and then compute their result from that.
//!
//! After a GROUP BY, the computation is a scalar expression over the list, so that several calls
//! share one list. Over a window, every row would get a copy of its frame's list. There the
//! window evaluates the expression itself ([`AggregateCall::finish`]).

use super::list_of;
use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::compile::{Compiled, compile};
use crate::expr::{AggregateCall, Column, Expr};
use crate::functions::{Emit, Invocation};

/// The number of the local by which a finishing expression reads the list. No `Let` has it.
const LIST_LOCAL: u32 = 0;

/// Binds `call` as what `finish` makes of `list`. That may read no column besides the list, which
/// is NULL if it would be empty.
pub fn from_list(
    call: &Invocation,
    emit: Emit,
    list: AggregateCall,
    finish: impl FnOnce(Expr) -> Result<Expr>,
) -> Result<Expr> {
    if !call.is_over_window {
        return finish(emit(list));
    }
    let result = finish(Expr::Local(LIST_LOCAL, list.returns.clone()))?;
    Ok(emit(AggregateCall {
        name: call.name.into(),
        returns: result.data_type(),
        finish: Some(Box::new(result)),
        ..list
    }))
}

/// An array with a struct of the `members` for each row that meets `filter`.
pub fn list_of_structs(
    call: &Invocation,
    members: Vec<Expr>,
    filter: Option<Expr>,
) -> Result<AggregateCall> {
    let list = list_of(call.environment.call("struct", members)?);
    Ok(AggregateCall { filter, ..list })
}

/// The expression that finishes `call`, if it has one, for batches whose one column is the list.
pub fn compile_finish(call: &AggregateCall) -> Result<Option<Compiled>> {
    let Some(finish) = &call.finish else {
        return Ok(None);
    };
    let list = Column::new("list", Type::array_of(call.operands[0].data_type()));
    let mut body = Expr::clone(finish);
    body.fill_local(LIST_LOCAL, &list.expr());
    compile(&body, &[list]).map(Some)
}
