//! The pipe operators that no SELECT can stand for: EXTEND, SET, DROP, AGGREGATE and TABLESAMPLE.
//!
//! A pipe operator reads the fields of its input, and those keep their tables' names and aliases
//! for as long as they are passed on.

use itertools::Itertools;

use super::relation::{Field, Relation, lookup, unresolved_column};
use super::scope::{Clause, NamedExpr, Scope};
use super::{Binder, name_parts, point_at};
use crate::base::error::{Error, Result, bail};
use crate::base::types::same_name;
use crate::frontend::nodes::blank_select;
use crate::frontend::sql::ast::{self, Ident, PipeOperator, SelectItem};

impl Binder<'_> {
    /// Applies `operator`, whose expressions may name the `windows` of its WINDOW clause.
    pub(super) fn bind_pipe_operator(
        &mut self,
        mut input: Relation,
        operator: &PipeOperator,
        windows: &[ast::NamedWindowDefinition],
    ) -> Result<Relation> {
        match operator {
            PipeOperator::Extend { exprs } => self.bind_extend(input, exprs, windows, "EXTEND"),
            PipeOperator::Set { assignments } => {
                assignments.iter().try_fold(input, |input, assignment| {
                    self.bind_set(input, assignment, windows)
                })
            }
            PipeOperator::Select { exprs } => self.bind_drop(input, exprs),
            PipeOperator::Aggregate {
                full_table_exprs,
                group_by_expr,
            } => self.bind_pipe_aggregate(input, full_table_exprs, group_by_expr),
            PipeOperator::TableSample { sample } => {
                input.plan = self.plan_sample(input.plan, sample)?;
                Ok(input)
            }
            other => Err(Error::unsupported(format_args!("|> {other}"))),
        }
    }

    /// Appends the columns of `items` to those of `input`.
    fn bind_extend(
        &mut self,
        input: Relation,
        items: &[SelectItem],
        windows: &[ast::NamedWindowDefinition],
        operator: &str,
    ) -> Result<Relation> {
        let mut select = blank_select();
        select.projection = items.to_vec();
        let mut scope = Scope::new(&input.fields, Clause::Select);
        scope.named_windows = windows.to_vec();
        let generators = self.bind_select_list(&select, &mut scope)?;
        if let Some((_, call)) = scope.aggregates.first() {
            bail!(
                "PIPE_OPERATOR_CONTAINS_AGGREGATE_FUNCTION",
                "|> {operator} cannot use the aggregate {call}. Use |> AGGREGATE."
            );
        }

        // The input's columns are selected last, so that the items cannot take them for aliases.
        let added = scope.outputs.len();
        let carried = input.fields.iter().map(NamedExpr::for_field);
        scope.outputs.extend(carried);
        let mut relation = self.finish_select(input.plan, &select, None, generators, scope)?;
        relation.fields.truncate(added);
        relation.fields.splice(0..0, input.fields);
        relation.hint = input.hint;
        Ok(relation)
    }

    /// Keeps the columns of `rest`, and the hidden ones, which only their tables' names reach.
    fn bind_drop(&mut self, input: Relation, rest: &[SelectItem]) -> Result<Relation> {
        let input_count = input.fields.len();
        let mut relation = self.bind_extend(input, rest, &[], "DROP")?;
        let kept = relation.fields.split_off(input_count);
        relation.fields.retain(|field| field.hidden);
        relation.fields.splice(0..0, kept);
        Ok(relation)
    }

    /// Gives a new value to one column, which keeps its place.
    fn bind_set(
        &mut self,
        input: Relation,
        assignment: &ast::Assignment,
        windows: &[ast::NamedWindowDefinition],
    ) -> Result<Relation> {
        let target = match &assignment.target {
            ast::AssignmentTarget::ColumnName(name) => name_parts(name),
            ast::AssignmentTarget::Tuple(_) => Vec::new(),
        };
        let [name] = target.as_slice() else {
            bail!(
                "INVALID_SQL_SYNTAX.MULTI_PART_NAME",
                "|> SET takes the plain name of a column, and not {}.",
                assignment.target
            );
        };
        let index = field_index(&input.fields, name).map_err(point_at(name))?;
        let item = SelectItem::ExprWithAlias {
            expr: assignment.value.clone(),
            alias: name.clone(),
        };
        let mut relation = self.bind_extend(input, &[item], windows, "SET")?;
        relation.fields.swap_remove(index);
        Ok(relation)
    }

    /// Groups `input`. The result has the keys and then the aggregates.
    fn bind_pipe_aggregate(
        &mut self,
        input: Relation,
        aggregates: &[ast::ExprWithAliasAndOrderBy],
        keys: &[ast::ExprWithAliasAndOrderBy],
    ) -> Result<Relation> {
        if aggregates.is_empty() && keys.is_empty() {
            bail!(
                "PARSE_SYNTAX_ERROR",
                "|> AGGREGATE needs an aggregate or a GROUP BY."
            );
        }
        let mut scope = Scope::new(&input.fields, Clause::Select);
        for key in keys {
            self.bind_pipe_key(&key.expr, &input, &mut scope)?;
        }
        for ast::ExprWithAliasAndOrderBy { expr: item, .. } in aggregates {
            let expr = self.bind_expr(&item.expr, &mut scope)?;
            if !scope.reads_aggregate(&expr) && scope.windows.is_empty() {
                bail!(
                    "PIPE_OPERATOR_AGGREGATE_EXPRESSION_CONTAINS_NO_AGGREGATE_FUNCTION",
                    "\"{}\" has no aggregate. Move it to the GROUP BY of |> AGGREGATE.",
                    item.expr
                );
            }
            self.add_item(&item.expr, item.alias.as_ref(), expr, &mut scope);
        }
        if !scope.windows.is_empty() || !scope.groupings.is_empty() {
            bail!(
                "UNSUPPORTED_FEATURE.PIPE_OPERATOR_AGGREGATE_UNSUPPORTED_CASE",
                "|> AGGREGATE cannot use a window function or `grouping`."
            );
        }

        let mut select = blank_select();
        let position =
            |number: usize| ast::Expr::value(ast::Value::Number(number.to_string(), false));
        let positions = (1..=keys.len()).map(position).collect();
        select.group_by = ast::GroupByExpr::Expressions(positions, Vec::new());
        // These positions are not the user's, so no setting may turn them into constants.
        let semantics = self.environment.semantics;
        self.environment.semantics.groups_by_ordinal = true;
        let relation = self.finish_select(input.plan, &select, None, Vec::new(), scope);
        self.environment.semantics = semantics;
        relation
    }

    /// Adds a key to the scope's outputs. A number is a position among the columns of `input`.
    fn bind_pipe_key(
        &mut self,
        key: &ast::ExprWithAlias,
        input: &Relation,
        scope: &mut Scope,
    ) -> Result<()> {
        if let ast::Expr::Rollup(_) | ast::Expr::Cube(_) | ast::Expr::GroupingSets(_) = key.expr {
            bail!(
                "UNSUPPORTED_FEATURE.PIPE_OPERATOR_AGGREGATE_UNSUPPORTED_CASE",
                "|> AGGREGATE cannot use ROLLUP, CUBE or GROUPING SETS."
            );
        }
        let expr = self.bind_expr(&key.expr, scope)?;
        let position = super::ordering::written_position(&key.expr, &expr);
        let takes_position = key.alias.is_none() && self.environment.semantics.groups_by_ordinal;
        let Some(position) = position.filter(|_| takes_position) else {
            self.add_item(&key.expr, key.alias.as_ref(), expr, scope);
            return Ok(());
        };
        let index = usize::try_from(position - 1).ok();
        let Some(field) = index.and_then(|index| input.visible_fields().nth(index)) else {
            bail!(
                "GROUP_BY_POS_OUT_OF_RANGE",
                "Position {position} is not among the {} columns of the input.",
                input.visible_fields().count()
            );
        };
        scope.outputs.push(NamedExpr::for_field(field));
        Ok(())
    }
}

/// The index of the field that `name` stands for.
fn field_index(fields: &[Field], name: &Ident) -> Result<usize> {
    let parts = std::slice::from_ref(name);
    // This refuses a name that is ambiguous.
    lookup(fields, parts)?;
    let has_name = |field: &Field| !field.hidden && same_name(&field.name, &name.value);
    fields.iter().position(has_name).ok_or_else(|| {
        let known = fields.iter().map(|field| field.name.as_str()).collect_vec();
        unresolved_column(parts, &known)
    })
}
