//! UNION, INTERSECT and EXCEPT.
//!
//! Only UNION ALL has an operator of its own. INTERSECT is a semi join on all columns, and EXCEPT
//! an anti join, in which NULL equals NULL.

use std::collections::HashSet;

use itertools::izip;

use super::Binder;
use super::relation::{Field, Relation};
use crate::base::error::{Error, Result, bail};
use crate::base::types::Type;
use crate::expr::{Column, Comparison, Expr};
use crate::frontend::sql::ast::{SetExpr, SetOperator, SetQuantifier};
use crate::functions::coercion::refuse_variants;
use crate::functions::windows::row_numbers;
use crate::plan::{Join, JoinKind, Node, Plan};

/// What a set operation does with equal rows.
#[derive(Clone, Copy, PartialEq)]
enum Duplicates {
    /// With ALL, each copy of a row counts.
    Keep,
    Remove,
}

impl Binder<'_> {
    pub(super) fn bind_set_operation(
        &mut self,
        left: &SetExpr,
        operator: SetOperator,
        quantifier: SetQuantifier,
        right: &SetExpr,
    ) -> Result<Relation> {
        let mut operands = if operator == SetOperator::Union {
            union_operands(left, quantifier)
        } else {
            vec![left]
        };
        operands.push(right);

        let mut relations = Vec::new();
        for operand in operands {
            relations.push(self.nested(|binder| binder.bind_query_body(operand))?);
        }
        self.combine(relations, operator, quantifier)
    }

    pub(super) fn combine(
        &self,
        operands: Vec<Relation>,
        operator: SetOperator,
        quantifier: SetQuantifier,
    ) -> Result<Relation> {
        let duplicates = match quantifier {
            SetQuantifier::All => Duplicates::Keep,
            SetQuantifier::Distinct | SetQuantifier::None => Duplicates::Remove,
            other => bail!("PARSE_SYNTAX_ERROR", "Spark SQL has no {operator} {other}."),
        };
        let names = operands[0].names();
        if names.is_empty() {
            return Err(Error::unsupported(format_args!("{operator} of no columns")));
        }
        let first_fields: Vec<Field> = operands[0].visible_fields().cloned().collect();
        let inputs: Vec<Plan> = operands.into_iter().map(Relation::into_plan).collect();
        let (inputs, types) = self.widen_in_turn(inputs, operator)?;
        let is_union_all = operator == SetOperator::Union && duplicates == Duplicates::Keep;
        if !is_union_all {
            require_comparable(&types, operator)?;
        }

        let first_columns = inputs[0].columns.clone();
        let new_columns = || result_columns(&names, &types, &first_columns);
        let mut inputs = inputs
            .into_iter()
            .map(|input| self.cast_columns(input, new_columns()))
            .collect::<Result<Vec<_>>>()?;

        let plan = if operator == SetOperator::Union {
            let union = Plan::new(Node::Union, inputs, new_columns());
            if is_union_all {
                union
            } else {
                union.distinct()
            }
        } else {
            let kind = if operator == SetOperator::Intersect {
                JoinKind::Semi
            } else {
                JoinKind::Anti
            };
            let left = inputs.remove(0);
            let right = inputs.remove(0);
            join_on_all_columns(left, kind, right, duplicates)
        };
        // A name that was unambiguous in the first input stays so, as in Spark.
        let mut seen = HashSet::new();
        let mut fields = Vec::new();
        for (field, column) in izip!(first_fields, plan.columns.clone()) {
            let is_new = seen.insert((field.name.to_lowercase(), field.column.clone()));
            fields.push(Field {
                column,
                is_repeat: field.is_repeat || !is_new,
                ..field
            });
        }
        Ok(Relation::new(plan, fields))
    }

    /// Finds the types to which the columns of all `inputs` can be widened, one input after another
    /// as Spark does. The order shows once a column becomes a string: in `1 UNION 2.5 UNION 'a'`,
    /// the 1 is `1.0` by then. So at that point the earlier inputs are cast to their common types.
    fn widen_in_turn(
        &self,
        inputs: Vec<Plan>,
        operator: SetOperator,
    ) -> Result<(Vec<Plan>, Vec<Type>)> {
        let mut types = vec![Type::Null; inputs[0].columns.len()];
        let mut earlier: Vec<Plan> = Vec::new();
        for input in inputs {
            let wider = self.wider_types(&types, &input, operator)?;
            let becomes_text = |(old, new): (&Type, &Type)| {
                old != new && *old != Type::Null && new.contains(&|part| *part == Type::String)
            };
            if !self.environment.is_ansi() && izip!(&types, &wider).any(becomes_text) {
                let cast = |plan: Plan| {
                    let targets = izip!(&plan.columns, &types)
                        .map(|(column, data_type)| {
                            Column::new(column.name.clone(), data_type.clone())
                        })
                        .collect();
                    self.cast_columns(plan, targets)
                };
                earlier = earlier.into_iter().map(cast).collect::<Result<_>>()?;
            }
            types = wider;
            earlier.push(input);
        }
        Ok((earlier, types))
    }

    /// For each position, the type that holds both that of `types` and the column of `input`.
    pub(super) fn wider_types(
        &self,
        types: &[Type],
        input: &Plan,
        operator: SetOperator,
    ) -> Result<Vec<Type>> {
        if input.columns.len() != types.len() {
            bail!(
                "NUM_COLUMNS_MISMATCH",
                "The inputs of {operator} have {} and {} columns.",
                types.len(),
                input.columns.len()
            );
        }
        let mut wider = Vec::new();
        for (position, known, column) in izip!(1.., types, &input.columns) {
            let Some(common) = self
                .environment
                .positional_common_type(known, &column.data_type)
            else {
                bail!(
                    "INCOMPATIBLE_COLUMN_TYPE",
                    "Column {position} of {operator} is {} in one input and {} in another.",
                    known.sql(),
                    column.data_type.sql()
                );
            };
            wider.push(common);
        }
        Ok(wider)
    }

    /// Casts each column of `plan` to the type of the target at its position. A column that has
    /// that type already stays as it is, and its target goes unused.
    pub(super) fn cast_columns(&self, plan: Plan, targets: Vec<Column>) -> Result<Plan> {
        let mut outputs = Vec::new();
        for (column, target) in plan.columns.iter().zip(targets) {
            let cast = self.environment.cast(column.expr(), &target.data_type)?;
            let output = cast.as_column().cloned().unwrap_or(target);
            outputs.push((output, cast));
        }
        Ok(plan.project(outputs))
    }
}

/// The operands of a run of UNIONs with this `quantifier`, from left to right. However long the run
/// is, it becomes one operator.
fn union_operands(mut body: &SetExpr, quantifier: SetQuantifier) -> Vec<&SetExpr> {
    let mut operands = Vec::new();
    while let SetExpr::SetOperation {
        left,
        op: SetOperator::Union,
        set_quantifier,
        right,
    } = body
        && *set_quantifier == quantifier
    {
        operands.push(&**right);
        body = left;
    }
    operands.push(body);
    operands.reverse();
    operands
}

/// New columns of these names and types. Each keeps the declared length of the first input's
/// column, unless its type was widened.
fn result_columns(names: &[String], types: &[Type], first_input: &[Column]) -> Vec<Column> {
    let mut columns = Vec::new();
    for (name, data_type, first) in izip!(names, types, first_input) {
        let mut column = Column::new(name.as_str(), data_type.clone());
        if first.data_type == *data_type {
            column.length = first.length.clone();
        }
        columns.push(column);
    }
    columns
}

/// Plans INTERSECT or EXCEPT. With ALL, the nth copy of a row matches the other side's nth copy.
fn join_on_all_columns(left: Plan, kind: JoinKind, right: Plan, duplicates: Duplicates) -> Plan {
    let columns = left.columns.clone();
    let left = MatchedInput::new(left, duplicates);
    let right = MatchedInput::new(right, duplicates);
    let conditions = izip!(left.keys, right.keys)
        .map(|(left, right)| left.compare(Comparison::NullSafeEq, right))
        .collect();
    let joined = left.plan.join(Join::new(kind, conditions), right.plan);
    match duplicates {
        Duplicates::Keep => joined.select(&columns),
        Duplicates::Remove => joined.distinct(),
    }
}

/// An input of INTERSECT or EXCEPT, and the values by which its rows are matched.
struct MatchedInput {
    plan: Plan,
    keys: Vec<Expr>,
}

impl MatchedInput {
    fn new(plan: Plan, duplicates: Duplicates) -> Self {
        let mut keys: Vec<Expr> = plan.columns.iter().map(Column::expr).collect();
        if duplicates == Duplicates::Remove {
            return Self { plan, keys };
        }

        let (call, copy_number) = row_numbers();
        let window = Node::Window {
            partition: keys.clone(),
            order: Vec::new(),
            calls: vec![call],
        };
        keys.push(copy_number.expr());
        let plan = plan.extended(window, vec![copy_number]);
        Self { plan, keys }
    }
}

/// Refuses columns of `types` in which `operator` could not tell equal rows.
pub(super) fn require_comparable(types: &[Type], operator: SetOperator) -> Result<()> {
    refuse_variants(types, operator)?;
    if types.iter().any(Type::contains_map) {
        bail!(
            "UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE",
            "{operator} cannot compare maps."
        );
    }
    Ok(())
}
