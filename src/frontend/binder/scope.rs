//! The scope of one SELECT, and what a name means in it.
//!
//! A name is looked for among the parameters of the lambdas around it, then among the fields of
//! FROM, then among the aliases of the select list, then among the fields of outer queries, and
//! last among a function's parameters and the session's [`variables`](super::variables).
//! HAVING and ORDER BY mostly try the aliases before the fields, and fall back on the other meaning
//! where the first is ambiguous or lacks the member that is asked of it.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::{Itertools, chain};

use super::deferred::Deferred;
use super::relation::{Field, NameMatch, lookup, unresolved_column};
use super::time_windows::TimeWindowUse;
use super::windows::PendingWindow;
use super::{Binder, point_at};
use crate::base::error::{Result, bail};
use crate::base::types::{Type, same_name};
use crate::expr::compile::evaluate_constant;
use crate::expr::{AggregateCall, Column, Expr};
use crate::frontend::sql::ast::{self, Ident};
use crate::functions::collections::member;

/// The clause that is being bound. It decides how names resolve, and which calls are allowed.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Clause {
    /// A place outside the clauses of a SELECT, such as LIMIT or a row of VALUES.
    #[default]
    Constant,
    /// Any part of FROM: a join's condition, or the arguments of a table function.
    From,
    Where,
    GroupBy,
    Select,
    Having,
    Qualify,
    /// ORDER BY, SORT BY, DISTRIBUTE BY or CLUSTER BY.
    OrderBy,
}

/// A bound expression with its name, such as an item of the select list.
pub struct NamedExpr {
    pub name: String,
    pub expr: Expr,
}

impl NamedExpr {
    pub fn for_field(field: &Field) -> Self {
        Self {
            name: field.name.clone(),
            expr: field.column.expr(),
        }
    }
}

/// The names that one SELECT can use, and the parts of its expressions that need operators of
/// their own. Each such part is listed with its placeholder.
#[derive(Default)]
pub struct Scope {
    /// The fields of the FROM clause.
    pub fields: Vec<Field>,
    pub clause: Clause,
    /// The select list, as far as it is bound.
    pub outputs: Vec<NamedExpr>,
    /// The names of its items that have no alias, such as `a` for `CAST(a AS INT)`.
    pub implicit_names: HashSet<String>,
    /// For each item of the select list that is too large to copy, the placeholder that later items
    /// read when they name its alias.
    pub large_items: IndexMap<Expr, Column>,
    /// The distinct keys of GROUP BY.
    pub grouping_keys: Vec<Expr>,
    /// The subqueries that GROUP BY has, each with its value once it is bound.
    pub key_subqueries: Vec<(ast::Expr, Option<Expr>)>,
    /// The definitions of the WINDOW clause.
    pub named_windows: Vec<ast::NamedWindowDefinition>,
    pub aggregates: Vec<(Column, AggregateCall)>,
    /// The calls of `grouping` and `grouping_id`, each with its operands.
    pub groupings: Vec<(Column, Vec<Expr>)>,
    pub windows: Vec<PendingWindow>,
    pub time_window: TimeWindowUse,
    /// The deferred parts that are not in the plan yet.
    pub deferred: Vec<(Column, Deferred)>,
    /// Whether the arguments of an aggregate are being bound.
    pub in_aggregate: bool,
    /// The parameters of the lambdas around the expression being bound, the innermost last.
    pub lambdas: Vec<Vec<Field>>,
}

impl Scope {
    pub fn new(fields: &[Field], clause: Clause) -> Self {
        Self {
            fields: fields.to_vec(),
            clause,
            ..Self::default()
        }
    }

    /// Whether `expr` depends on an aggregate, on `grouping` or on `grouping_id`.
    pub fn reads_aggregate(&self, expr: &Expr) -> bool {
        let columns = self.transitive_columns(expr);
        self.aggregates
            .iter()
            .any(|(placeholder, _)| columns.contains(placeholder))
            || self
                .groupings
                .iter()
                .any(|(placeholder, _)| columns.contains(placeholder))
    }

    /// Whether `expr` depends on a window function that is not in the plan yet.
    pub fn reads_window(&self, expr: &Expr) -> bool {
        let columns = self.transitive_columns(expr);
        self.windows
            .iter()
            .any(|window| columns.contains(&window.placeholder))
    }

    /// Whether `expr` depends on one of `columns`, itself or through a deferred part.
    pub fn reads_any(&self, expr: &Expr, columns: &[Column]) -> bool {
        self.transitive_columns(expr)
            .iter()
            .any(|column| columns.contains(column))
    }

    /// The item of the select list that has this name, if any.
    fn find_output(&self, name: &Ident) -> Result<Option<Expr>> {
        let candidates = self
            .outputs
            .iter()
            .filter(|output| same_name(&output.name, &name.value))
            .map(|output| &output.expr)
            .unique()
            .collect_vec();
        let in_select_list = self.clause == Clause::Select;
        match candidates[..] {
            [] => Ok(None),
            [only] => match self.large_items.get(only) {
                Some(placeholder) if in_select_list => Ok(Some(placeholder.expr())),
                _ => Ok(Some(only.clone())),
            },
            [first, ..] if self.clause == Clause::GroupBy => Ok(Some(first.clone())),
            _ if in_select_list => bail!(
                "AMBIGUOUS_LATERAL_COLUMN_ALIAS",
                "More than one earlier result column is named `{}`.",
                name.value
            ),
            _ => bail!(
                "AMBIGUOUS_REFERENCE",
                "More than one result column is named `{}`.",
                name.value
            ),
        }
    }

    /// Whether an alias of the select list comes before `field`, the match of the same name in
    /// FROM.
    fn prefers_output(&self, field: Option<&NameMatch>) -> bool {
        if self.in_aggregate || !matches!(self.clause, Clause::OrderBy | Clause::Having) {
            return false;
        }
        let Some(field) = field else {
            return true;
        };
        let is_qualified = field.parts_used > 1;
        let is_key_in_having =
            self.clause == Clause::Having && self.grouping_keys.contains(&field.column.expr());
        !is_qualified && !is_key_in_having
    }
}

/// The value that the first parts of a dotted name stand for.
pub struct Prefix {
    pub value: Expr,
    pub parts_used: usize,
}

impl Prefix {
    pub fn unqualified(value: Expr) -> Self {
        Self {
            value,
            parts_used: 1,
        }
    }
}

impl From<NameMatch> for Prefix {
    fn from(found: NameMatch) -> Self {
        Self {
            value: found.column.expr(),
            parts_used: found.parts_used,
        }
    }
}

impl Binder<'_> {
    /// Binds a dotted name such as `t.address.city`: a column or an alias, then struct members.
    pub(super) fn bind_name(&self, parts: &[Ident], scope: &Scope) -> Result<Expr> {
        self.bind_fitting_name(parts, scope, |_| true)
    }

    /// Binds the dotted name before a `[`. Only ORDER BY lets the subscript choose its meaning.
    pub(super) fn bind_subscripted_name(&self, parts: &[Ident], scope: &Scope) -> Result<Expr> {
        if scope.clause != Clause::OrderBy {
            return self.bind_name(parts, scope);
        }
        self.bind_fitting_name(parts, scope, |value| {
            matches!(
                value.data_type(),
                Type::Array(_) | Type::Map(..) | Type::Struct(_)
            )
        })
    }

    /// Computes the string of an IDENTIFIER clause. It is bound outside any query, so the only
    /// names that it could read are the session's.
    pub fn evaluate_name(&mut self, syntax: &ast::Expr) -> Result<String> {
        let bound = self.bind_expr(syntax, &mut Scope::default())?;
        let is_constant = bound.columns().is_empty() && !bound.has_parameter();
        let class = if !is_constant || bound.is_volatile() {
            "NOT_A_CONSTANT_STRING.NOT_CONSTANT"
        } else {
            match evaluate_constant(&bound)?.try_as_str() {
                Some(Some(name)) => return Ok(name.to_owned()),
                Some(None) => "NOT_A_CONSTANT_STRING.NULL",
                None => "NOT_A_CONSTANT_STRING.WRONG_TYPE",
            }
        };
        bail!(
            class,
            "IDENTIFIER needs a constant STRING that is not NULL, and {syntax} is none."
        )
    }

    /// Binds a name. In HAVING and ORDER BY it may be both a field and an alias, and there the
    /// other meaning is taken if the usual one gives no value that `fits`.
    fn bind_fitting_name(
        &self,
        parts: &[Ident],
        scope: &Scope,
        fits: fn(&Expr) -> bool,
    ) -> Result<Expr> {
        let usual = self
            .resolve_prefix(parts, scope)
            .map_err(point_at(&parts[0]))
            .and_then(|prefix| self.bind_members(prefix, parts));
        let has_two_meanings = scope.prefers_output(None) && scope.lambdas.is_empty();
        if !has_two_meanings || usual.as_ref().is_ok_and(fits) {
            return usual;
        }
        let field = lookup(&scope.fields, parts).ok().flatten();
        let output = scope.find_output(&parts[0]).ok().flatten();
        chain(field.map(Prefix::from), output.map(Prefix::unqualified))
            .filter_map(|prefix| self.bind_members(prefix, parts).ok())
            .find(fits)
            .map_or(usual, Ok)
    }

    /// Takes the members that the `parts` after `prefix` name.
    fn bind_members(&self, prefix: Prefix, parts: &[Ident]) -> Result<Expr> {
        let mut value = prefix.value;
        for name in &parts[prefix.parts_used..] {
            value = member(&self.environment, value, &name.value).map_err(point_at(name))?;
        }
        Ok(value)
    }

    /// What a name stands for outside the query that it is written in.
    fn find_outside(&self, parts: &[Ident]) -> Result<Option<Prefix>> {
        for fields in self.outer_fields.iter().rev() {
            if let Some(outer_field) = lookup(fields, parts)? {
                return Ok(Some(outer_field.into()));
            }
        }
        Ok(self.find_parameter_or_variable(parts))
    }

    fn resolve_prefix(&self, parts: &[Ident], scope: &Scope) -> Result<Prefix> {
        for parameters in scope.lambdas.iter().rev() {
            if let Some(parameter) = lookup(parameters, parts)? {
                return Ok(parameter.into());
            }
        }

        // A name that is ambiguous in FROM is no error if an alias comes first.
        let field = lookup(&scope.fields, parts);
        let unambiguous_field = field.as_ref().ok().and_then(Option::as_ref);
        if scope.prefers_output(unambiguous_field)
            && let Some(output) = scope.find_output(&parts[0])?
        {
            return Ok(Prefix::unqualified(output));
        }
        if let Some(field) = field? {
            return Ok(field.into());
        }

        // Only an alias hides a name from outside the query from the rest of the select list.
        if scope.clause == Clause::Select
            && scope
                .implicit_names
                .contains(&parts[0].value.to_lowercase())
            && let Some(outside) = self.find_outside(parts)?
        {
            return Ok(outside);
        }

        let sees_aliases =
            scope.clause != Clause::GroupBy || self.environment.semantics.groups_by_aliases;
        if sees_aliases && let Some(output) = scope.find_output(&parts[0])? {
            if scope.in_aggregate && scope.clause == Clause::Select {
                bail!(
                    "UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_AGGREGATE_FUNC",
                    "An aggregate cannot read `{}`, an alias of its own select list.",
                    parts[0].value
                );
            }
            return Ok(Prefix::unqualified(output));
        }

        if let Some(outside) = self.find_outside(parts)? {
            return Ok(outside);
        }

        let field_names = scope.fields.iter().map(|field| field.name.as_str());
        let visible_outputs = scope.outputs.iter().filter(|_| sees_aliases);
        let output_names = visible_outputs.map(|output| output.name.as_str());
        Err(unresolved_column(
            parts,
            &field_names.chain(output_names).collect_vec(),
        ))
    }
}
