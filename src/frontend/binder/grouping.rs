//! Binds GROUP BY, and expands ROLLUP, CUBE and GROUPING SETS into a list of grouping sets. The
//! operators are added by [`aggregation`](super::aggregation).

use itertools::Itertools;

use super::Binder;
use super::generators::BoundGenerator;
use super::ordering::column_named_all;
use super::relation::Field;
use super::scope::{Clause, Scope};
use crate::base::error::{Error, ErrorClass, Result, bail};
use crate::base::types::same_name;
use crate::expr::Column;
use crate::frontend::sql::ast::{self, GroupByExpr, GroupByWithModifier};
use crate::plan::Plan;

/// How many grouping sets a GROUP BY may have. That is a CUBE of 12 keys.
const MAX_GROUPING_SETS: usize = 4096;

/// The keys of one grouping set, as indices into the scope's grouping keys.
pub type GroupingSet = Vec<usize>;

/// How a query's rows are grouped by the scope's grouping keys.
pub enum Grouping {
    /// Once, by all the keys.
    Plain,
    /// Once for each set.
    Sets(Vec<GroupingSet>),
}

impl Binder<'_> {
    /// Binds the keys of GROUP BY into the scope. Gives `None` if the query has no such clause.
    pub(super) fn bind_group_by(
        &mut self,
        clause: &GroupByExpr,
        scope: &mut Scope,
    ) -> Result<Option<Grouping>> {
        scope.clause = Clause::GroupBy;
        let GroupByExpr::Expressions(items, modifiers) = clause else {
            self.bind_group_by_all(scope)?;
            return Ok(Some(Grouping::Plain));
        };
        if items.is_empty() && modifiers.is_empty() {
            return Ok(None);
        }

        let mut item_sets = Vec::new();
        for item in items {
            item_sets.push(self.bind_grouping_item(item, scope)?);
        }
        let has_only_keys = !items.iter().any(makes_sets);
        let sets = match modifiers.as_slice() {
            [] if has_only_keys => return Ok(Some(Grouping::Plain)),
            [] => cross_product(item_sets)?,
            [GroupByWithModifier::Rollup] if has_only_keys => rollup(&item_sets.concat()),
            [GroupByWithModifier::Cube] if has_only_keys => cube(item_sets.concat())?,
            [GroupByWithModifier::GroupingSets(sets)] if has_only_keys => {
                self.bind_grouping_item(sets, scope)?
            }
            _ => return Err(Error::unsupported(clause)),
        };
        Ok(Some(Grouping::Sets(sets)))
    }

    /// GROUP BY ALL groups by the items of the select list that read no aggregate and no window.
    fn bind_group_by_all(&mut self, scope: &mut Scope) -> Result<()> {
        if let Some(column) = column_named_all(scope) {
            self.bind_grouping_key(&column, scope)?;
            return Ok(());
        }
        scope.grouping_keys = scope
            .outputs
            .iter()
            .map(|output| &output.expr)
            .filter(|expr| !scope.reads_aggregate(expr) && !scope.reads_window(expr))
            .unique()
            .cloned()
            .collect();
        Ok(())
    }

    /// The grouping sets that one comma-separated item of GROUP BY stands for.
    fn bind_grouping_item(
        &mut self,
        item: &ast::Expr,
        scope: &mut Scope,
    ) -> Result<Vec<GroupingSet>> {
        match item {
            ast::Expr::Rollup(lists) => Ok(rollup(&self.bind_key_lists(lists, scope)?)),
            ast::Expr::Cube(lists) => cube(self.bind_key_lists(lists, scope)?),
            ast::Expr::GroupingSets(lists) => self.bind_key_lists(lists, scope),
            ast::Expr::Tuple(keys) => self.bind_key_lists(std::slice::from_ref(keys), scope),
            key => Ok(vec![vec![self.bind_grouping_key(key, scope)?]]),
        }
    }

    fn bind_key_lists(
        &mut self,
        lists: &[Vec<ast::Expr>],
        scope: &mut Scope,
    ) -> Result<Vec<GroupingSet>> {
        let mut sets = Vec::new();
        for list in lists {
            if let [nested @ (ast::Expr::Rollup(_) | ast::Expr::Cube(_))] = list.as_slice() {
                sets.extend(self.bind_grouping_item(nested, scope)?);
                require_few_sets(sets.len())?;
                continue;
            }
            let indices = list.iter().map(|key| self.bind_grouping_key(key, scope));
            sets.push(indices.collect::<Result<_>>()?);
        }
        Ok(sets)
    }

    /// Adds a key to the scope's grouping keys unless it is there already, and returns its index.
    fn bind_grouping_key(&mut self, syntax: &ast::Expr, scope: &mut Scope) -> Result<usize> {
        let key = self.bind_expr_or_position(syntax, "GROUP_BY_POS_OUT_OF_RANGE", scope)?;
        let key = scope.defer_if_random(key);
        if scope.reads_aggregate(&key) || scope.reads_window(&key) {
            let class = match syntax {
                ast::Expr::Value(_) => "GROUP_BY_POS_AGGREGATE",
                _ => "GROUP_BY_AGGREGATE",
            };
            bail!(
                class,
                "GROUP BY {syntax} refers to an aggregate or a window function."
            );
        }

        if let Some(index) = scope.grouping_keys.iter().position(|known| *known == key) {
            return Ok(index);
        }
        scope.grouping_keys.push(key);
        Ok(scope.grouping_keys.len() - 1)
    }
}

fn makes_sets(item: &ast::Expr) -> bool {
    matches!(
        item,
        ast::Expr::Rollup(_) | ast::Expr::Cube(_) | ast::Expr::GroupingSets(_)
    )
}

/// The fields of `(SELECT a AS x, a AS y)` share one column. A grouping set may have `x` and lack
/// `y`, so if `clause` makes sets, each further name of a column gets a copy of its own.
pub fn separate_aliases(plan: Plan, clause: &GroupByExpr, fields: &mut [Field]) -> Plan {
    let has_sets = matches!(clause, GroupByExpr::Expressions(items, modifiers)
        if !modifiers.is_empty() || items.iter().any(makes_sets));
    if !has_sets {
        return plan;
    }

    let mut copies = Vec::new();
    let originals = fields.to_vec();
    for (index, field) in originals.iter().enumerate() {
        let sharers = || (0..index).filter(|earlier| originals[*earlier].column == field.column);
        let namesake = sharers().find(|earlier| same_name(&originals[*earlier].name, &field.name));
        if let Some(namesake) = namesake {
            fields[index].column = fields[namesake].column.clone();
        } else if sharers().next().is_some() && plan.columns.contains(&field.column) {
            let copy = Column::named(field.name.as_str(), &field.column.expr());
            copies.push((copy.clone(), field.column.expr()));
            fields[index].column = copy;
        }
    }
    plan.with_columns(copies)
}

/// As in Spark, a generator runs after the grouping. So a position or ALL that takes one in groups
/// by its whole collection. Its alias does not, since that would look like grouping by element.
pub fn group_by_collections(
    clause: &GroupByExpr,
    generators: &[BoundGenerator],
    scope: &mut Scope,
) {
    let is_named = |name: &str| match clause {
        GroupByExpr::Expressions(items, _) => items.iter().any(
            |item| matches!(item, ast::Expr::Identifier(word) if same_name(&word.value, name)),
        ),
        GroupByExpr::All(_) => false,
    };
    for generator in generators {
        for field in generator
            .fields
            .iter()
            .filter(|field| !is_named(&field.name))
        {
            let mut keys = scope.grouping_keys.iter_mut();
            if let Some(key) = keys.find(|key| **key == field.column.expr()) {
                *key = generator.collection.clone();
            }
        }
    }
    scope.grouping_keys = scope.grouping_keys.drain(..).unique().collect();
}

/// `ROLLUP (a, b)` is the sets `(a, b), (a), ()`.
fn rollup(items: &[GroupingSet]) -> Vec<GroupingSet> {
    (0..=items.len())
        .rev()
        .map(|length| items[..length].concat())
        .collect()
}

/// `CUBE (a, b)` is the sets `(a, b), (a), (b), ()`: each item is either present or absent.
fn cube(items: Vec<GroupingSet>) -> Result<Vec<GroupingSet>> {
    cross_product(items.into_iter().map(|item| vec![item, Vec::new()]))
}

/// Every union of one set from each of the `factors`.
fn cross_product(factors: impl IntoIterator<Item = Vec<GroupingSet>>) -> Result<Vec<GroupingSet>> {
    let mut sets = vec![GroupingSet::new()];
    for factor in factors {
        require_few_sets(sets.len() * factor.len())?;
        sets = sets
            .iter()
            .cartesian_product(&factor)
            .map(|(left, right)| [left.as_slice(), right].concat())
            .collect();
    }
    Ok(sets)
}

fn require_few_sets(count: usize) -> Result<()> {
    if count > MAX_GROUPING_SETS {
        bail!(
            ErrorClass::QueryTooComplex,
            "GROUP BY may have at most {MAX_GROUPING_SETS} grouping sets."
        );
    }
    Ok(())
}
