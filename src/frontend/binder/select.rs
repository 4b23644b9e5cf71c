//! One SELECT. Its expressions are bound over the FROM clause first. Then operators are stacked in
//! SQL's order, each computing the placeholders that are its own. The [parent module](super) has a
//! worked example.

use itertools::Itertools;

use super::Binder;
use super::generators::BoundGenerator;
use super::grouping::{Grouping, group_by_collections, separate_aliases};
use super::ordering::{SortClauses, project_and_order};
use super::relation::Relation;
use super::scope::{Clause, Scope};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::{Column, Expr};
use crate::frontend::sql::ast;
use crate::plan::Plan;

/// The bound parts of a SELECT that are evaluated after grouping, apart from the select list.
pub struct LateClauses {
    having: Vec<Expr>,
    qualify: Vec<Expr>,
    ordering: SortClauses,
    /// The generators of the select list that are not in the plan yet.
    generators: Vec<BoundGenerator>,
}

impl LateClauses {
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let SortClauses {
            distribute_by,
            sort_by,
            order_by,
        } = &mut self.ordering;
        let sort_keys = sort_by.iter_mut().chain(order_by).map(|key| &mut key.expr);
        let collections = self
            .generators
            .iter_mut()
            .map(|generator| &mut generator.collection);
        self.having
            .iter_mut()
            .chain(&mut self.qualify)
            .chain(distribute_by)
            .chain(sort_keys)
            .chain(collections)
    }

    /// The columns that the generators have yet to add.
    pub fn generated_columns(&self) -> Vec<Column> {
        self.generators
            .iter()
            .flat_map(BoundGenerator::columns)
            .collect()
    }
}

impl Binder<'_> {
    /// Binds a SELECT, with the ORDER BY of the query whose body it is.
    pub(super) fn bind_select(
        &mut self,
        select: &ast::Select,
        order_by: Option<&ast::OrderByKind>,
    ) -> Result<Relation> {
        let Relation {
            mut plan,
            fields,
            hint,
        } = self.bind_from_with_hints(select)?;
        let mut scope = Scope {
            fields,
            clause: Clause::Where,
            named_windows: select.named_window.clone(),
            ..Scope::default()
        };
        if let Some(condition) = &select.selection {
            plan = self.plan_where(plan, condition, &mut scope)?;
        }

        if select.flavor == ast::SelectFlavor::FromFirstNoSelect {
            let fields = scope.fields;
            return self.order_result(Relation { plan, fields, hint }, select, order_by);
        }

        plan = separate_aliases(plan, &select.group_by, &mut scope.fields);
        scope.expect_key_subqueries(&select.group_by);
        self.expect_key_calls(&select.group_by, &mut scope);
        self.open_time_window(&select.group_by, &mut scope)?;
        let generators = self.bind_select_list(select, &mut scope)?;
        let relation = self.finish_select(plan, select, order_by, generators, scope)?;
        Ok(Relation { hint, ..relation })
    }

    /// Binds the clauses from GROUP BY on, and plans them and the scope's outputs over `plan`.
    pub(super) fn finish_select(
        &mut self,
        mut plan: Plan,
        select: &ast::Select,
        order_by: Option<&ast::OrderByKind>,
        generators: Vec<BoundGenerator>,
        mut scope: Scope,
    ) -> Result<Relation> {
        let grouping = self.bind_group_by(&select.group_by, &mut scope)?;
        if matches!(grouping, Some(Grouping::Plain)) {
            group_by_collections(&select.group_by, &generators, &mut scope);
        }
        plan = self.plan_time_window(plan, grouping.as_ref(), &mut scope)?;
        // This is decided before ORDER BY is bound, since an aggregate there does not group a
        // query.
        let is_grouped =
            grouping.is_some() || select.having.is_some() || !scope.aggregates.is_empty();
        let mut late = self.bind_late_clauses(select, order_by, generators, &mut scope)?;

        if is_grouped || !scope.windows.is_empty() {
            self.refuse_self_reference(&plan, "below an aggregate or a window function")?;
        }
        if is_grouped || !scope.groupings.is_empty() {
            let grouping = grouping.unwrap_or(Grouping::Plain);
            plan = self.plan_aggregation(plan, &grouping, &mut scope, &mut late)?;
        } else if let Some((_, call)) = scope.aggregates.first() {
            bail!(
                "UNSUPPORTED_EXPR_FOR_OPERATOR",
                "{call} cannot be used here: the query has no GROUP BY, and selects no aggregate."
            );
        } else {
            plan = self.plan_early_generators(plan, &mut scope, &mut late)?;
        }
        plan = self.plan_late_clauses(plan, &mut scope, &mut late)?;

        let mut relation = project_and_order(plan, select, scope.outputs, late.ordering)?;
        relation.inherit_qualifiers(&scope.fields);
        Ok(relation)
    }

    fn bind_late_clauses(
        &mut self,
        select: &ast::Select,
        order_by: Option<&ast::OrderByKind>,
        generators: Vec<BoundGenerator>,
        scope: &mut Scope,
    ) -> Result<LateClauses> {
        scope.clause = Clause::Having;
        let having = match &select.having {
            Some(condition) => self.bind_having(condition, scope)?,
            None => Vec::new(),
        };

        scope.clause = Clause::Qualify;
        let qualify = match &select.qualify {
            Some(condition) => self.bind_conjuncts(condition, "QUALIFY", scope)?,
            None => Vec::new(),
        };

        let ordering = self.bind_ordering(select, order_by, scope)?;
        Ok(LateClauses {
            having,
            qualify,
            ordering,
            generators,
        })
    }

    /// Binds the condition of HAVING. Unlike that of WHERE, it may be a number, which is cast.
    fn bind_having(&mut self, syntax: &ast::Expr, scope: &mut Scope) -> Result<Vec<Expr>> {
        let mut bound = self.bind_expr(syntax, scope)?;
        if bound.data_type().is_numeric() {
            bound = self.environment.cast(bound, &Type::Boolean)?;
        }
        let condition = self.environment.filter_condition(bound, "HAVING")?;
        Ok(condition.conjuncts())
    }

    /// Adds the generators of a query without grouping. As in Spark, they come before the windows,
    /// up to the first that reads one of them.
    fn plan_early_generators(
        &mut self,
        mut plan: Plan,
        scope: &mut Scope,
        late: &mut LateClauses,
    ) -> Result<Plan> {
        let is_early = |generator: &&BoundGenerator| !scope.reads_window(&generator.collection);
        let early_count = late.generators.iter().take_while(is_early).count();
        for generator in late.generators.drain(..early_count) {
            plan = self.plan_generator(plan, generator, scope)?;
        }
        Ok(plan)
    }

    /// Adds HAVING, the windows, QUALIFY, the generators that are still to come, and then whatever
    /// deferred parts the select list and the sort keys read.
    fn plan_late_clauses(
        &mut self,
        mut plan: Plan,
        scope: &mut Scope,
        late: &mut LateClauses,
    ) -> Result<Plan> {
        let generated = late.generated_columns();
        reject_windows_in_having(&late.having, scope)?;
        reject_late_window_operands(&generated, scope)?;

        // A condition that reads the generator's output has to wait for it.
        let reads_generated = |condition: &mut Expr| scope.reads_any(condition, &generated);
        let mut after_generator = late.having.extract_if(.., reads_generated).collect_vec();
        after_generator.extend(late.qualify.extract_if(.., reads_generated));

        plan = self.plan_filter(plan, std::mem::take(&mut late.having), scope)?;
        plan = self.plan_windows(plan, scope)?;
        plan = self.plan_filter(plan, std::mem::take(&mut late.qualify), scope)?;

        let mut remaining = scope
            .outputs
            .iter()
            .map(|output| output.expr.clone())
            .collect_vec();
        remaining.extend(late.exprs_mut().map(|expr| expr.clone()));
        if !late.generators.is_empty() {
            let before_generator = remaining
                .iter()
                .filter(|expr| !scope.reads_any(expr, &generated))
                .collect_vec();
            plan = self.plan_deferred(plan, before_generator, scope)?;
            for generator in late.generators.drain(..) {
                plan = self.plan_generator(plan, generator, scope)?;
            }
            plan = self.plan_filter(plan, after_generator, scope)?;
        }
        self.plan_deferred(plan, &remaining, scope)
    }
}

/// HAVING runs before the windows, so it cannot read one, even through an alias.
fn reject_windows_in_having(having: &[Expr], scope: &Scope) -> Result<()> {
    if having.iter().any(|condition| scope.reads_window(condition)) {
        bail!(
            "WINDOW_FUNCTION_NOT_ALLOWED_IN_CLAUSE",
            "HAVING cannot use a window function. Use QUALIFY."
        );
    }
    Ok(())
}

/// Refuses a window function that reads what is computed only after the windows: one of the
/// `generated` columns, or a deferred part that itself reads a window.
fn reject_late_window_operands(generated: &[Column], scope: &Scope) -> Result<()> {
    let operands = scope.windows.iter().flat_map(|window| window.exprs());
    for column in operands.flat_map(Expr::columns) {
        let hides_window = scope.is_deferred(&column) && scope.reads_window(&column.expr());
        if hides_window || scope.reads_any(&column.expr(), generated) {
            bail!(
                "UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_WINDOW",
                "A window function cannot read `{column}`, which is computed after it. Use a \
                 subquery."
            );
        }
    }
    Ok(())
}
