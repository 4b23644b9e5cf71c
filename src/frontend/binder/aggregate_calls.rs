//! Calls that read many rows: aggregates, and anything with an OVER clause.
//!
//! The function's definition states the call as an expression over one or more plain calls, as
//! `avg` is a sum over a count. Each plain call goes to the scope, and its placeholder into that
//! expression.

use super::Binder;
use super::calls::{CallSite, argument_list, is_distinct};
use super::ordering::sort_key;
use super::scope::{Clause, Scope};
use crate::base::error::{Error, Result, bail};
use crate::expr::{AggregateCall, AggregateFunction, Column, Expr, SortKey};
use crate::frontend::sql::ast::{self, FunctionArg, FunctionArgExpr};
use crate::functions::coercion::refuse_variants;
use crate::functions::map_order::with_sorted_maps;
use crate::functions::{BindOverRows, Role};

/// What a call reads of each row.
struct CallInputs {
    operands: Vec<Expr>,
    /// The condition of its FILTER clause.
    filter: Option<Expr>,
    /// The keys of its WITHIN GROUP clause.
    order: Vec<SortKey>,
}

impl Binder<'_> {
    pub(super) fn bind_aggregate_call(
        &mut self,
        call: CallSite,
        bind: BindOverRows,
        scope: &mut Scope,
    ) -> Result<Expr> {
        require_allowed_here(call, scope)?;
        let is_window = call.syntax.over.is_some();
        let distinct = is_distinct(call.syntax);

        // A window function may read aggregates, so only an aggregate restricts its arguments.
        scope.in_aggregate = !is_window;
        let inputs = self.bind_call_inputs(call, scope);
        scope.in_aggregate = false;
        let inputs = inputs?;

        if !is_window {
            let keys = inputs.order.iter().map(|key| &key.expr);
            let read: Vec<Expr> = inputs.operands.iter().chain(keys).cloned().collect();
            self.check_aggregate_operands(call.name, &read, scope)?;
        } else if distinct {
            bail!(
                "DISTINCT_WINDOW_FUNCTION_UNSUPPORTED",
                "A window function cannot take DISTINCT."
            );
        }
        let CallInputs {
            operands,
            filter,
            order,
        } = defer_random_inputs(inputs, scope);
        let window = match &call.syntax.over {
            Some(over) => Some(self.bind_window(over, call, scope)?),
            None => None,
        };

        let mut compared_types = Vec::new();
        let mut add_plain_call = |mut plain: AggregateCall| {
            plain.distinct |= distinct;
            // Spark lets only `collect_set` tell VARIANTs apart, which it does by their bytes.
            if plain.distinct && plain.function != AggregateFunction::CollectList {
                compared_types.extend(plain.operands.iter().map(Expr::data_type));
            }
            if plain.distinct {
                plain.operands = plain.operands.into_iter().map(with_sorted_maps).collect();
            }
            plain.filter = match (filter.clone(), plain.filter.take()) {
                (Some(written), Some(implied)) => Some(Expr::And(vec![written, implied])),
                (written, implied) => written.or(implied),
            };
            match &window {
                Some(window) => scope.add_window(window, plain),
                None => scope.add_aggregate(plain),
            }
        };
        let mut invocation = call
            .definition
            .invocation(call.name, operands, &self.environment);
        invocation.ignore_nulls =
            call.syntax.null_treatment == Some(ast::NullTreatment::IgnoreNulls);
        invocation.respect_nulls =
            call.syntax.null_treatment == Some(ast::NullTreatment::RespectNulls);
        invocation.is_distinct = distinct;
        invocation.is_over_window = is_window;
        invocation.order = order;
        let bound = bind(invocation, &mut add_plain_call)?;
        refuse_variants(&compared_types, format_args!("`{}`", call.name))?;
        Ok(bound)
    }

    fn bind_call_inputs(&mut self, call: CallSite, scope: &mut Scope) -> Result<CallInputs> {
        let counts_rows = call.definition.role == Role::Count && !is_distinct(call.syntax);
        let operands = match argument_list(call.syntax) {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if counts_rows => vec![Expr::int(1)],
            [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table))] if counts_rows => {
                bail!(
                    "INVALID_USAGE_OF_STAR_WITH_TABLE_IDENTIFIER_IN_COUNT",
                    "count({table}.*) would skip each row that has a NULL. Write count(*), or list \
                     the columns."
                )
            }
            arguments => self.bind_call_arguments(call.name, call.definition, arguments, scope)?,
        };
        let filter = match &call.syntax.filter {
            Some(condition) => Some(Expr::all(self.bind_conjuncts(condition, "FILTER", scope)?)),
            None => None,
        };
        let mut order = Vec::new();
        for key in &call.syntax.within_group {
            order.push(sort_key(self.bind_expr(&key.expr, scope)?, &key.options)?);
        }
        Ok(CallInputs {
            operands,
            filter,
            order,
        })
    }

    fn check_aggregate_operands(&self, name: &str, operands: &[Expr], scope: &Scope) -> Result<()> {
        // SQL gives such an aggregate to the outer query.
        let outer_columns = self.outer_columns();
        if operands
            .iter()
            .any(|operand| operand.reads_any(&outer_columns))
            && operands
                .iter()
                .all(|operand| operand.reads_only(&outer_columns))
        {
            return Err(Error::unsupported(
                "an aggregate over the columns of an outer query",
            ));
        }
        // An aggregate that is written inside another is refused earlier. This one came by an
        // alias.
        if operands
            .iter()
            .any(|operand| scope.reads_aggregate(operand))
        {
            bail!(
                "NESTED_AGGREGATE_FUNCTION",
                "`{name}` cannot read another aggregate. Use a subquery."
            );
        }
        Ok(())
    }
}

impl Scope {
    /// Returns the placeholder for an aggregate. Equal calls share one.
    fn add_aggregate(&mut self, call: AggregateCall) -> Expr {
        if let Some((placeholder, _)) = self.aggregates.iter().find(|(_, known)| *known == call) {
            return placeholder.expr();
        }
        let placeholder = Column::new(call.to_string(), call.returns.clone());
        self.aggregates.push((placeholder.clone(), call));
        placeholder.expr()
    }
}

/// Refuses a call in a place that is evaluated before the call could be.
fn require_allowed_here(CallSite { syntax, name, .. }: CallSite, scope: &Scope) -> Result<()> {
    if scope.in_aggregate {
        bail!(
            "NESTED_AGGREGATE_FUNCTION",
            "`{name}` cannot be used inside an aggregate. Use a subquery."
        );
    }
    let is_window = syntax.over.is_some();
    match scope.clause {
        Clause::Select | Clause::Qualify | Clause::OrderBy => Ok(()),
        Clause::Where | Clause::Having if is_window => bail!(
            "WINDOW_FUNCTION_NOT_ALLOWED_IN_CLAUSE",
            "WHERE and HAVING cannot use the window function `{name}`. Use QUALIFY."
        ),
        Clause::Having => Ok(()),
        Clause::Where => {
            bail!(
                "INVALID_WHERE_CONDITION",
                "WHERE cannot use the aggregate `{name}`. Use HAVING."
            )
        }
        Clause::GroupBy if !is_window => {
            bail!(
                "GROUP_BY_AGGREGATE",
                "GROUP BY cannot use the aggregate `{name}`."
            )
        }
        Clause::GroupBy | Clause::From | Clause::Constant => bail!(
            "UNSUPPORTED_EXPR_FOR_OPERATOR",
            "`{name}` reads many rows, so it cannot be used in this clause."
        ),
    }
}

/// Defers the inputs that are random, since all the plain calls that make up one call must see the
/// same values.
fn defer_random_inputs(mut inputs: CallInputs, scope: &mut Scope) -> CallInputs {
    inputs.filter = inputs.filter.map(|filter| scope.defer_if_random(filter));
    let keys = inputs.order.iter_mut().map(|key| &mut key.expr);
    for input in inputs.operands.iter_mut().chain(keys) {
        // A deferred operand is computed ahead of the call, where the filter must still guard it.
        if let Some(filter) = &inputs.filter
            && input.is_volatile()
        {
            *input = input.clone().only_if(filter.clone());
        }
        *input = scope.defer_if_random(input.clone());
    }
    inputs
}
