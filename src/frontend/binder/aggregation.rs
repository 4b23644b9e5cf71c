//! Adds the aggregate of a SELECT to its plan, and restates the later clauses over its output.
//!
//! Those clauses were bound over the columns of FROM. In `SELECT (a + b) * 2 ... GROUP BY a + b`,
//! the part `a + b` equals a key, and gives way to the aggregate's column for that key.
//!
//! Grouping sets are one aggregate too. An `Expand` below it copies each row once for each set,
//! with NULL for the keys that the set lacks, and with the set's number as one more key.

use itertools::Itertools;

use super::Binder;
use super::deferred::Deferred;
use super::grouping::{Grouping, GroupingSet};
use super::scope::Scope;
use super::select::LateClauses;
use crate::base::error::{Error, Result, bail, error};
use crate::base::types::Type;
use crate::expr::{AggregateCall, Column, Expr};
use crate::functions::coercion::require_groupable;
use crate::functions::lambdas::replace_also_in_lambdas;
use crate::functions::map_order::with_sorted_maps;
use crate::plan::decorrelate::correlated_columns;
use crate::plan::{Node, Plan};

/// An aggregate in the plan, and how the expressions above it are to read it.
struct Aggregation {
    plan: Plan,
    substitutions: Vec<Substitution>,
}

/// A grouping key or the placeholder of a call of `grouping`, and its value above the aggregate.
struct Substitution {
    below: Expr,
    above: Expr,
}

impl Binder<'_> {
    /// Aggregates `input` by the scope's keys and calls, and makes the rest of the scope and the
    /// `late` clauses read the aggregate's output.
    pub(super) fn plan_aggregation(
        &mut self,
        input: Plan,
        grouping: &Grouping,
        scope: &mut Scope,
        late: &mut LateClauses,
    ) -> Result<Plan> {
        let keys = std::mem::take(&mut scope.grouping_keys);
        keys.iter().try_for_each(require_groupable)?;
        let calls = std::mem::take(&mut scope.aggregates);
        let operands = calls.iter().flat_map(|(_, call)| call.exprs());
        let input = self.plan_deferred(input, keys.iter().chain(operands), scope)?;
        let mut input_columns = input.columns.clone();
        defer_large_items_again(&mut input_columns, scope);

        let Aggregation {
            plan,
            substitutions,
        } = match grouping {
            Grouping::Plain => aggregate_by_keys(input, &keys, calls, scope)?,
            Grouping::Sets(sets) if keys.is_empty() && sets.len() == 1 => {
                self.aggregate_grand_total(input, calls, scope)?
            }
            Grouping::Sets(sets) => {
                let expansion = SetExpansion::new(&keys, sets, &calls, &input_columns);
                self.aggregate_by_sets(input, expansion, calls, scope)?
            }
        };

        let generated = late.generated_columns();
        let ungrouped = input_columns
            .into_iter()
            .filter(|column| !plan.columns.contains(column))
            .filter(|column| !generated.contains(column))
            .collect_vec();
        for subquery in scope
            .deferred
            .iter_mut()
            .filter_map(|(_, deferred)| deferred.subquery_mut())
        {
            substitute_outer_keys(subquery, &substitutions, &ungrouped);
            if let Some(column) = correlated_columns(subquery, &ungrouped).first() {
                return Err(not_grouped(column, &keys));
            }
        }
        for expr in exprs_above_aggregate(scope, late) {
            replace_also_in_lambdas(expr, &|node| find_substitution(node, &substitutions));
            if let Some(column) = expr
                .columns()
                .iter()
                .find(|column| ungrouped.contains(column))
            {
                return Err(not_grouped(column, &keys));
            }
        }
        Ok(plan)
    }

    /// Plans the empty grouping set when it is the only one. It gives a row even for no input rows,
    /// which in Spark no other grouping set does.
    fn aggregate_grand_total(
        &self,
        input: Plan,
        calls: Vec<(Column, AggregateCall)>,
        scope: &Scope,
    ) -> Result<Aggregation> {
        let mut substitutions = Vec::new();
        for (placeholder, operands) in &scope.groupings {
            // With no keys, only `grouping_id()` passes this check, and it has no bit to set.
            grouping_operand_indices(operands, &[])?;
            let above = self
                .environment
                .cast(Expr::int(0), &placeholder.data_type)?;
            substitutions.push(Substitution {
                below: placeholder.expr(),
                above,
            });
        }
        Ok(Aggregation {
            plan: input.aggregate(Vec::new(), calls),
            substitutions,
        })
    }

    fn aggregate_by_sets(
        &self,
        input: Plan,
        expansion: SetExpansion,
        calls: Vec<(Column, AggregateCall)>,
        scope: &Scope,
    ) -> Result<Aggregation> {
        let mut substitutions = Vec::new();
        for (placeholder, operands) in &scope.groupings {
            let operands = operands
                .iter()
                .map(|operand| unalias(operand, expansion.keys, scope).clone())
                .collect_vec();
            let flags = expansion.grouping_flags(&operands)?;
            let above = self.environment.cast(flags, &placeholder.data_type)?;
            substitutions.push(Substitution {
                below: placeholder.expr(),
                above,
            });
        }
        for (key, column) in expansion.keys.iter().zip(&expansion.key_columns) {
            substitutions.push(Substitution {
                below: key.clone(),
                above: column.expr(),
            });
        }

        let grouped_columns = expansion.key_columns.iter().chain([&expansion.set_number]);
        let keys = grouped_columns
            .map(|column| (column.clone(), column.expr()))
            .collect();
        let plan = expansion.apply(input).aggregate(keys, calls);
        Ok(Aggregation {
            plan,
            substitutions,
        })
    }
}

/// A large item of the select list is already among `input_columns` if a key has read its
/// placeholder. The aggregate drops that column, so the item is deferred once more, to be computed
/// from the keys above the aggregate.
fn defer_large_items_again(input_columns: &mut Vec<Column>, scope: &mut Scope) {
    for (item, placeholder) in &scope.large_items {
        if let Some(index) = input_columns
            .iter()
            .position(|column| column == placeholder)
        {
            scope
                .deferred
                .push((input_columns.remove(index), Deferred::Value(item.clone())));
        }
    }
}

/// Plans a plain GROUP BY, or an aggregate without one.
fn aggregate_by_keys(
    input: Plan,
    keys: &[Expr],
    calls: Vec<(Column, AggregateCall)>,
    scope: &Scope,
) -> Result<Aggregation> {
    if !scope.groupings.is_empty() {
        bail!(
            "UNSUPPORTED_GROUPING_EXPRESSION",
            "`grouping` and `grouping_id` need ROLLUP, CUBE or GROUPING SETS."
        );
    }
    let mut outputs = Vec::new();
    let mut substitutions = Vec::new();
    for key in keys {
        let comparable = with_sorted_maps(key.clone());
        let column = input.column_for(&comparable);
        substitutions.push(Substitution {
            below: key.clone(),
            above: column.expr(),
        });
        outputs.push((column, comparable));
    }
    Ok(Aggregation {
        plan: input.aggregate(outputs, calls),
        substitutions,
    })
}

/// The operator that copies each row once for each grouping set.
struct SetExpansion<'a> {
    keys: &'a [Expr],
    sets: &'a [GroupingSet],
    /// The input's columns that the aggregate calls read, which are the same in every copy.
    operand_columns: Vec<Column>,
    /// A column for each key, which is NULL in the copies for the sets that lack the key.
    key_columns: Vec<Column>,
    /// The index of the set that a copy is for.
    set_number: Column,
}

impl<'a> SetExpansion<'a> {
    fn new(
        keys: &'a [Expr],
        sets: &'a [GroupingSet],
        calls: &[(Column, AggregateCall)],
        input_columns: &[Column],
    ) -> Self {
        let operand_columns = calls
            .iter()
            .flat_map(|(_, call)| call.exprs())
            .flat_map(Expr::columns)
            .filter(|column| input_columns.contains(column))
            .unique()
            .collect();
        let set_number = Column::new("spark_grouping_id", Type::Int);
        let key_columns = keys.iter().map(Column::holding).collect();
        Self {
            keys,
            sets,
            operand_columns,
            key_columns,
            set_number,
        }
    }

    fn apply(self, input: Plan) -> Plan {
        let mut copies = Vec::new();
        for (number, set) in self.sets.iter().enumerate() {
            let mut copy = self.operand_columns.iter().map(Column::expr).collect_vec();
            for (index, key) in self.keys.iter().enumerate() {
                copy.push(if set.contains(&index) {
                    with_sorted_maps(key.clone())
                } else {
                    Expr::null(key.data_type())
                });
            }
            copy.push(Expr::int(number as i32));
            copies.push(copy);
        }
        let columns = [
            self.operand_columns,
            self.key_columns,
            vec![self.set_number],
        ]
        .concat();
        Plan::new(Node::Expand(copies), vec![input], columns)
    }

    /// The value of `grouping_id(operands)`: a bit for each operand, the first one highest, which
    /// is set where the row's grouping set lacks that operand.
    fn grouping_flags(&self, operands: &[Expr]) -> Result<Expr> {
        let indices = grouping_operand_indices(operands, self.keys)?;
        let mut branches = Vec::new();
        for (number, set) in self.sets.iter().enumerate() {
            let mut flags = 0;
            for index in &indices {
                flags = flags << 1 | i64::from(!set.contains(index));
            }
            let is_in_set = self.set_number.expr().equals(Expr::int(number as i32));
            branches.push((is_in_set, Expr::bigint(flags)));
        }
        Ok(Expr::Case(branches, Box::new(Expr::null(Type::BigInt))))
    }
}

/// The index among `keys` of each operand of `grouping` or `grouping_id`. No operands mean all
/// keys.
fn grouping_operand_indices(operands: &[Expr], keys: &[Expr]) -> Result<Vec<usize>> {
    let operands = if operands.is_empty() { keys } else { operands };
    let mut indices = Vec::new();
    for operand in operands {
        let Some(index) = keys.iter().position(|key| key == operand) else {
            bail!(
                "GROUPING_COLUMN_MISMATCH",
                "\"{operand}\" is not in GROUP BY."
            );
        };
        indices.push(index);
    }
    Ok(indices)
}

/// The large item of the select list whose placeholder `operand` is, unless the placeholder is
/// itself one of the `keys`. Any other operand stands for itself.
fn unalias<'a>(operand: &'a Expr, keys: &[Expr], scope: &'a Scope) -> &'a Expr {
    let aliased = scope
        .large_items
        .iter()
        .find(|(_, placeholder)| operand.as_column() == Some(placeholder));
    match aliased {
        Some((item, _)) if !keys.contains(operand) => item,
        _ => operand,
    }
}

/// All the expressions of a SELECT that are evaluated above its aggregate.
fn exprs_above_aggregate<'a>(
    scope: &'a mut Scope,
    late: &'a mut LateClauses,
) -> impl Iterator<Item = &'a mut Expr> {
    let outputs = scope.outputs.iter_mut().map(|output| &mut output.expr);
    let windows = scope
        .windows
        .iter_mut()
        .flat_map(|window| window.exprs_mut());
    let deferred = scope
        .deferred
        .iter_mut()
        .flat_map(|(_, deferred)| deferred.exprs_mut());
    outputs
        .chain(windows)
        .chain(deferred)
        .chain(late.exprs_mut())
}

/// Makes a subquery above the aggregate read the aggregate's column for each key that is one of the
/// `replaced` columns of its input, as a map is.
fn substitute_outer_keys(subquery: &mut Plan, substitutions: &[Substitution], replaced: &[Column]) {
    subquery.visit_mut(&mut |plan| {
        for expr in plan.node.exprs_mut() {
            expr.replace(&mut |node| {
                node.as_column()
                    .filter(|column| replaced.contains(column))?;
                find_substitution(node, substitutions)
            });
        }
    });
}

/// What `node` is to be above the aggregate. A constant stays as it is, even if it is a key.
fn find_substitution(node: &Expr, substitutions: &[Substitution]) -> Option<Expr> {
    let substitution = substitutions.iter().find(|Substitution { below, .. }| {
        below.equals_up_to_commutation(node) && below.as_literal().is_none()
    })?;
    Some(substitution.above.clone())
}

fn not_grouped(column: &Column, keys: &[Expr]) -> Error {
    let class = if keys.is_empty() {
        "MISSING_GROUP_BY"
    } else {
        "MISSING_AGGREGATION"
    };
    error!(
        class,
        "`{column}` is neither in GROUP BY nor inside an aggregate. Group by it, or use \
         `any_value({column})`."
    )
}
