//! ORDER BY, SORT BY, DISTRIBUTE BY and CLUSTER BY, and the top of a SELECT's plan, where they meet
//! the select list and DISTINCT.

use itertools::Itertools;

use super::Binder;
use super::relation::{Field, Relation};
use super::scope::{Clause, NamedExpr, Scope};
use crate::base::error::{Error, Result, bail};
use crate::base::types::{Type, same_name};
use crate::expr::{Column, Expr, SortKey};
use crate::frontend::sql::ast::{self, Ident};
use crate::functions::coercion::{refuse_variants, require_orderable};
use crate::plan::{Node, Plan};

/// How the rows of a SELECT are arranged. CLUSTER BY is DISTRIBUTE BY and SORT BY in one.
pub struct SortClauses {
    pub distribute_by: Vec<Expr>,
    /// The order within each partition.
    pub sort_by: Vec<SortKey>,
    pub order_by: Vec<SortKey>,
}

impl Binder<'_> {
    pub(super) fn bind_ordering(
        &mut self,
        select: &ast::Select,
        order_by: Option<&ast::OrderByKind>,
        scope: &mut Scope,
    ) -> Result<SortClauses> {
        scope.clause = Clause::OrderBy;
        let distribution_keys = select.distribute_by.iter().chain(&select.cluster_by);
        let distribute_by = self.bind_exprs(distribution_keys, scope)?;
        let mut keys = distribute_by.iter();
        if let Some(key) = keys.find(|key| key.data_type().contains_variant()) {
            bail!(
                "UNSUPPORTED_FEATURE.PARTITION_BY_VARIANT",
                "Rows cannot be distributed by \"{key}\", which holds a VARIANT. Cast it."
            );
        }
        let sort_by = if select.cluster_by.is_empty() {
            self.bind_sort_keys(&select.sort_by, scope)?
        } else {
            distribute_by
                .iter()
                .cloned()
                .map(SortKey::ascending)
                .collect()
        };
        let order_by = match order_by {
            Some(order_by) => self.bind_order_by(order_by, scope)?,
            None => Vec::new(),
        };
        Ok(SortClauses {
            distribute_by,
            sort_by,
            order_by,
        })
    }

    /// Arranges rows that have no select list of their own, by `order_by` and the clauses of
    /// `select`. Only the columns of `relation` can be named.
    pub(super) fn order_result(
        &mut self,
        mut relation: Relation,
        select: &ast::Select,
        order_by: Option<&ast::OrderByKind>,
    ) -> Result<Relation> {
        let mut scope = Scope::new(&relation.fields, Clause::OrderBy);
        scope.outputs = relation
            .visible_fields()
            .map(NamedExpr::for_field)
            .collect();
        let ordering = self.bind_ordering(select, order_by, &mut scope)?;
        if !scope.aggregates.is_empty() || !scope.groupings.is_empty() || !scope.windows.is_empty()
        {
            return Err(Error::unsupported(
                "an aggregate or a window in an ORDER BY that follows no select list",
            ));
        }

        let sort_keys = ordering.sort_by.iter().chain(&ordering.order_by);
        let keys = sort_keys
            .map(|key| &key.expr)
            .chain(&ordering.distribute_by);
        let plan = self.plan_deferred(relation.plan, keys, &mut scope)?;
        relation.plan = ordering.apply(plan);
        Ok(relation)
    }

    fn bind_order_by(
        &mut self,
        order_by: &ast::OrderByKind,
        scope: &mut Scope,
    ) -> Result<Vec<SortKey>> {
        let options = match order_by {
            ast::OrderByKind::Expressions(keys) => return self.bind_sort_keys(keys, scope),
            ast::OrderByKind::All(options) => options,
        };
        let exprs = match column_named_all(scope) {
            Some(column) => vec![self.bind_expr(&column, scope)?],
            None => scope
                .outputs
                .iter()
                .map(|output| output.expr.clone())
                .collect(),
        };
        exprs
            .into_iter()
            .map(|expr| sort_key(expr, options))
            .collect()
    }

    fn bind_sort_keys(
        &mut self,
        keys: &[ast::OrderByExpr],
        scope: &mut Scope,
    ) -> Result<Vec<SortKey>> {
        let mut bound = Vec::new();
        for key in keys {
            let expr = self.bind_expr_or_position(&key.expr, "ORDER_BY_POS_OUT_OF_RANGE", scope)?;
            bound.push(sort_key(expr, &key.options)?);
        }
        Ok(bound)
    }

    /// Binds a key of ORDER BY or GROUP BY, where an INT literal is a position in the select list.
    pub(super) fn bind_expr_or_position(
        &mut self,
        syntax: &ast::Expr,
        out_of_range_class: &'static str,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let bound = self.bind_expr(syntax, scope)?;
        let semantics = self.environment.semantics;
        let takes_positions = match scope.clause {
            Clause::GroupBy => semantics.groups_by_ordinal,
            _ => semantics.orders_by_ordinal,
        };
        let Some(position) = written_position(syntax, &bound).filter(|_| takes_positions) else {
            return Ok(bound);
        };

        let output_count = scope.outputs.len();
        if !(1..=output_count as i64).contains(&position) {
            bail!(
                out_of_range_class,
                "Position {position} is not in the select list, which has {output_count} columns."
            );
        }
        Ok(scope.outputs[position as usize - 1].expr.clone())
    }
}

/// The position for which a key stands, if it is written as an INT literal.
pub fn written_position(syntax: &ast::Expr, bound: &Expr) -> Option<i64> {
    let is_literal = match syntax {
        ast::Expr::UnaryOp { expr, .. } => matches!(**expr, ast::Expr::Value(_)),
        _ => matches!(syntax, ast::Expr::Value(_)),
    };
    bound
        .as_integer()
        .filter(|_| is_literal && bound.data_type() == Type::Int)
}

/// The word ALL of GROUP BY or ORDER BY as a name, if a column or an alias has that name.
pub fn column_named_all(scope: &Scope) -> Option<ast::Expr> {
    let is_field = scope
        .fields
        .iter()
        .any(|field| !field.hidden && same_name(&field.name, "all"));
    let is_output = scope
        .outputs
        .iter()
        .any(|output| same_name(&output.name, "all"));
    (is_field || is_output).then(|| ast::Expr::Identifier(Ident::new("all")))
}

/// A sort key with Spark's defaults: ascending, and with NULL as the smallest value.
pub fn sort_key(expr: Expr, options: &ast::OrderByOptions) -> Result<SortKey> {
    require_orderable(&expr, "ORDER BY")?;
    let descending = options.asc == Some(false);
    Ok(SortKey {
        expr,
        descending,
        nulls_first: options.nulls_first.unwrap_or(!descending),
    })
}

/// Computes the select list over `input`, removes duplicates if `select` says DISTINCT, and
/// arranges the rows. Columns that only the ordering reads are carried along, and dropped last.
pub fn project_and_order(
    input: Plan,
    select: &ast::Select,
    outputs: Vec<NamedExpr>,
    mut ordering: SortClauses,
) -> Result<Relation> {
    let mut fields = Vec::new();
    let mut projection = Vec::new();
    for NamedExpr { name, expr } in outputs {
        let column = match expr.as_column() {
            Some(column) if input.columns.contains(column) => column.clone(),
            _ => Column::named(name.as_str(), &expr),
        };
        fields.push(Field::new(name, column.clone()));
        projection.push((column, expr));
    }
    let results = fields
        .iter()
        .map(|field| field.column.clone())
        .unique()
        .collect_vec();

    ordering.restate_over(&mut projection, &input.columns);
    let is_distinct = matches!(select.distinct, Some(ast::Distinct::Distinct));
    if is_distinct && let Some((unselected, _)) = projection.get(fields.len()) {
        bail!(
            "UNRESOLVED_COLUMN.WITH_SUGGESTION",
            "`{unselected}` is not in the select list, so SELECT DISTINCT cannot be ordered by it."
        );
    }

    let mut plan = input.project(projection);
    if is_distinct {
        refuse_variants(results.iter().map(|column| &column.data_type), "DISTINCT")?;
        if results.iter().any(|column| column.data_type.contains_map()) {
            bail!(
                "UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE",
                "DISTINCT cannot compare maps."
            );
        }
        plan = plan.distinct();
    }
    plan = ordering.apply(plan);
    Ok(Relation::new(plan.select(&results), fields))
}

impl SortClauses {
    /// Makes the keys read the output of `projection` where it computes a part of them. The
    /// `input_columns` that they read besides are appended to the projection.
    fn restate_over(&mut self, projection: &mut Vec<(Column, Expr)>, input_columns: &[Column]) {
        let selected = projection
            .iter()
            .map(|(column, _)| column.clone())
            .collect_vec();
        let sort_keys = self
            .sort_by
            .iter_mut()
            .chain(&mut self.order_by)
            .map(|key| &mut key.expr);
        for key in sort_keys.chain(&mut self.distribute_by) {
            key.replace(&mut |node| {
                let (column, expr) = projection.iter().find(|(_, expr)| expr == node)?;
                expr.as_literal().is_none().then(|| column.expr())
            });
            for column in key.columns() {
                if !selected.contains(&column) && input_columns.contains(&column) {
                    projection.push((column.clone(), column.expr()));
                }
            }
        }
    }

    fn apply(self, mut plan: Plan) -> Plan {
        if !self.distribute_by.is_empty() {
            plan = plan.under(Node::Repartition(self.distribute_by));
        }
        if !self.sort_by.is_empty() {
            plan = plan.under(Node::Sort {
                keys: self.sort_by,
                global: false,
            });
        }
        if !self.order_by.is_empty() {
            plan = plan.under(Node::Sort {
                keys: self.order_by,
                global: true,
            });
        }
        plan
    }
}
