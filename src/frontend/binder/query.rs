//! A whole query: its WITH clause, its body, and the ORDER BY and LIMIT after that.

use itertools::Itertools;

use super::Binder;
use super::relation::Relation;
use super::views::Cte;
use crate::base::error::{Error, Result, bail};
use crate::base::types::Type;
use crate::frontend::nodes::blank_select;
use crate::frontend::sql::ast::{self, SetExpr};
use crate::frontend::sql::is_word_all;
use crate::plan::{Node, Plan};

impl Binder<'_> {
    pub(super) fn bind_query(&mut self, query: &ast::Query) -> Result<Relation> {
        let outer_cte_count = self.ctes.len();
        let relation = self.nested(|binder| binder.bind_query_clauses(query));
        self.ctes.truncate(outer_cte_count);

        // Only a subquery may have no column, since its rows still count.
        let relation = relation?;
        if self.depth == 0 && relation.visible_fields().next().is_none() {
            bail!(
                "INVALID_USAGE_OF_STAR_OR_REGEX",
                "`*` stands for no column here."
            );
        }
        Ok(relation)
    }

    fn bind_query_clauses(&mut self, query: &ast::Query) -> Result<Relation> {
        self.declare_ctes(query.with.as_ref())?;

        let order_by = query.order_by.as_ref().map(|order_by| &order_by.kind);
        let mut relation = match (&*query.body, order_by) {
            // A SELECT binds the ORDER BY itself, since that may name columns of its FROM clause.
            (SetExpr::Select(select), _) => self.bind_select(select, order_by)?,
            (body, None) => self.bind_query_body(body)?,
            (body, Some(_)) => {
                let relation = self.bind_query_body(body)?;
                self.order_result(relation, &blank_select(), order_by)?
            }
        };

        if order_by.is_some() {
            self.refuse_self_reference(&relation.plan, "below an ORDER BY")?;
        }
        if let Some(clause) = &query.limit_clause {
            relation.plan = self.plan_limit(relation.plan, clause)?;
        }
        for operator in &query.pipe_operators {
            let windows = query
                .body
                .as_select()
                .map(|select| &select.named_window[..]);
            relation = self.bind_pipe_operator(relation, operator, windows.unwrap_or_default())?;
        }
        Ok(relation)
    }

    /// Brings the CTEs of a WITH clause into scope. Each is bound only where it is used.
    pub(super) fn declare_ctes(&mut self, with: Option<&ast::With>) -> Result<()> {
        let Some(with) = with else {
            return Ok(());
        };
        let names = with
            .cte_tables
            .iter()
            .map(|cte| cte.alias.name.value.to_lowercase());
        if let Some(name) = names.duplicates().next() {
            bail!("DUPLICATED_CTE_NAMES", "WITH defines `{name}` twice.");
        }
        for syntax in &with.cte_tables {
            let cte = Cte::new(syntax, with.recursive);
            if !with.recursive && cte.max_recursion_level().is_some() {
                bail!(
                    "PARSE_SYNTAX_ERROR",
                    "MAX RECURSION LEVEL needs WITH RECURSIVE."
                );
            }
            self.ctes.push(cte);
        }
        Ok(())
    }

    pub(super) fn bind_query_body(&mut self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.bind_select(select, None),
            SetExpr::Query(query) => self.bind_query(query),
            SetExpr::Values(values) => self.bind_values(values),
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => self.bind_set_operation(left, *op, *set_quantifier, right),
            other => Err(Error::unsupported(format_args!("\"{other}\" as a query"))),
        }
    }

    fn plan_limit(&mut self, mut plan: Plan, clause: &ast::LimitClause) -> Result<Plan> {
        let (limit, offset) = match clause {
            ast::LimitClause::LimitOffset {
                limit,
                offset,
                limit_by,
            } if limit_by.is_empty() => (limit, offset),
            other => return Err(Error::unsupported(other.to_string().trim())),
        };
        let fetch = match limit {
            Some(limit) if is_word_all(limit) => {
                self.allow_all_rows(&mut plan);
                None
            }
            Some(limit) => Some(self.bind_row_count(limit)?),
            None => None,
        };
        let skip = match offset {
            Some(offset) => self.bind_row_count(&offset.value)?,
            None => 0,
        };
        if fetch.is_none() && offset.is_none() {
            return Ok(plan);
        }
        Ok(plan.under(Node::Limit { skip, fetch }))
    }

    /// Evaluates the number of rows in LIMIT, OFFSET or TABLESAMPLE.
    pub(super) fn bind_row_count(&mut self, syntax: &ast::Expr) -> Result<usize> {
        let count = self.bind_constant(syntax)?;
        let class = if count.data_type() == Type::Int {
            match count.as_integer() {
                Some(count @ 0..) => return Ok(count as usize),
                Some(_) => "INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE",
                None => "INVALID_LIMIT_LIKE_EXPRESSION.IS_NULL",
            }
        } else {
            "INVALID_LIMIT_LIKE_EXPRESSION.DATA_TYPE"
        };
        bail!(
            class,
            "A number of rows must be an INT that is not negative, but it is {syntax}."
        )
    }
}
