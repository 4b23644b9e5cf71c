//! The operators of pipe syntax, such as `|> WHERE x > 1`.
//!
//! Most are a SELECT over their input, and need nothing more of the binder. EXTEND, SET, DROP,
//! AGGREGATE and TABLESAMPLE have nodes of their own. That of DROP selects `* EXCEPT` its names.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::lookahead::{keyword_at, sees_join, starts_expression, token_at};
use super::operands::{parse_aliased_expr, parse_dotted_name, take_column_alias};
use super::relations::{parse_join, parse_pivot, take_sample};
use super::select::{parse_grouping_item, parse_select_clause, parse_select_item, take_group_by};
use super::windows::take_windows;
use super::{
    Parsed, parse_organization, parse_primary, parse_set_operation, sees_set_operator,
    take_condition,
};
use crate::frontend::nodes::{aliased, all_rows_of, piped, piped_table, star_except, table_alias};

/// Parses the operator after `input |>`.
pub fn parse_operator(parser: &mut Parser, input: SetExpr) -> Parsed<SetExpr> {
    use Keyword::*;
    let select = match keyword_at(parser, 0) {
        SELECT => {
            let mut select = all_rows_of(piped_table(input));
            parse_select_clause(parser, &mut select)?;
            select.group_by = take_group_by(parser)?;
            select.named_window = take_windows(parser)?;
            select
        }
        WHERE => {
            let mut select = all_rows_of(piped_table(input));
            select.selection = take_condition(parser, WHERE)?;
            select
        }
        AS => {
            parser.advance_token();
            let alias = table_alias(parser.parse_identifier()?, Vec::new(), true);
            all_rows_of(aliased(input, alias))
        }
        PIVOT | UNPIVOT => all_rows_of(parse_pivot(parser, piped_table(input))?),
        ORDER | CLUSTER | DISTRIBUTE | SORT | LIMIT | OFFSET => {
            let rows = SetExpr::Select(all_rows_of(piped_table(input)));
            return parse_organization(parser, rows).map(SetExpr::Query);
        }
        _ if sees_join(parser) => {
            let mut select = all_rows_of(piped_table(input));
            select.from[0].joins.push(parse_join(parser)?);
            select
        }
        _ if sees_set_operator(parser) => return parse_set_operation(parser, input, parse_primary),
        _ => {
            let operator = parse_own_operator(parser)?;
            let mut select = all_rows_of(piped_table(input));
            select.named_window = take_windows(parser)?;
            return Ok(piped(SetExpr::Select(select), operator));
        }
    };
    Ok(SetExpr::Select(select))
}

/// An operator that has a node of its own.
fn parse_own_operator(parser: &mut Parser) -> Parsed<PipeOperator> {
    if parser.parse_keyword(Keyword::EXTEND) {
        let exprs = parser.parse_comma_separated(parse_select_item)?;
        Ok(PipeOperator::Extend { exprs })
    } else if parser.parse_keyword(Keyword::SET) {
        let assignments = parser.parse_comma_separated(parse_assignment)?;
        Ok(PipeOperator::Set { assignments })
    } else if parser.parse_keyword(Keyword::DROP) {
        let names = parser.parse_comma_separated(parse_dotted_name)?;
        let rest = star_except(Expr::Wildcard(AttachedToken::empty()), names);
        let exprs = vec![SelectItem::UnnamedExpr(rest)];
        Ok(PipeOperator::Select { exprs })
    } else if parser.parse_keyword(Keyword::AGGREGATE) {
        parse_aggregate(parser)
    } else if let Some(sample) = take_sample(parser)? {
        Ok(PipeOperator::TableSample { sample })
    } else {
        parser.expected_ref("a pipe operator", parser.peek_token_ref())
    }
}

/// `column = expression`
fn parse_assignment(parser: &mut Parser) -> Parsed<Assignment> {
    let target = AssignmentTarget::ColumnName(parser.parse_object_name(false)?);
    parser.expect_token(&Token::Eq)?;
    Ok(Assignment {
        target,
        value: parser.parse_expr()?,
    })
}

/// `[aggregate [alias], ...] [GROUP BY key [alias], ...]`
fn parse_aggregate(parser: &mut Parser) -> Parsed<PipeOperator> {
    let sees_keys = parser.peek_keyword(Keyword::GROUP) && keyword_at(parser, 1) == Keyword::BY;
    let aggregates = if starts_expression(token_at(parser, 0)) && !sees_keys {
        parser.parse_comma_separated(parse_aliased_expr)?
    } else {
        Vec::new()
    };
    let keys = super::take_by_clause(parser, Keyword::GROUP, |parser| {
        Ok(ExprWithAlias {
            expr: parse_grouping_item(parser)?,
            alias: take_column_alias(parser)?,
        })
    })?;
    let unordered = |expr| ExprWithAliasAndOrderBy {
        expr,
        order_by: OrderByOptions::default(),
    };
    Ok(PipeOperator::Aggregate {
        full_table_exprs: aggregates.into_iter().map(unordered).collect(),
        group_by_expr: keys.into_iter().map(unordered).collect(),
    })
}
