//! The clauses of one SELECT, apart from the tables of its FROM.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Whitespace};

use super::lookahead::{keyword_at, starts_expression, token_at};
use super::operands::{parse_expr_or_star, take_column_alias};
use super::relations::{parse_from, parse_lateral_views};
use super::windows::take_windows;
use super::{
    Parsed, has_only_body, is_word_all, parse_list, parse_name_list, parse_organization, refuse,
    skip, take_condition,
};
use crate::frontend::nodes::blank_select;

/// How much text the further SELECTs after one leading FROM may copy of it. Without a limit, nesting
/// would double a query at each level.
const MAX_COPIED_BYTES: usize = 100_000;
/// A copy counts as at least this long, so that there are at most a thousand.
const MIN_BRANCH_BYTES: usize = 100;

/// `SELECT ... [FROM ...] [WHERE ...] ...`
pub fn parse_select(parser: &mut Parser) -> Parsed<Box<Select>> {
    let mut select = blank_select();
    parse_select_clause(parser, &mut select)?;
    select.flavor = SelectFlavor::Standard;
    if parser.peek_keyword(Keyword::FROM) {
        parse_from(parser, &mut select)?;
    }
    parse_later_clauses(parser, &mut select)?;
    Ok(select)
}

/// `FROM ... [SELECT ... [WHERE ...] ... [LIMIT ...]] ...`. Several SELECTs are a UNION ALL, in which
/// each reads the FROM.
pub fn parse_from_first(parser: &mut Parser) -> Parsed<SetExpr> {
    let mut source = blank_select();
    parse_from(parser, &mut source)?;
    if !parser.peek_keyword(Keyword::SELECT) {
        return Ok(SetExpr::Select(source));
    }

    let mut union = parse_branch(parser, source.clone())?;
    let mut copied_bytes = 0;
    while parser.peek_keyword(Keyword::SELECT) {
        copied_bytes += source.to_string().len().max(MIN_BRANCH_BYTES);
        if copied_bytes > MAX_COPIED_BYTES {
            return refuse(
                parser,
                "Too many SELECTs follow one FROM. Use WITH and UNION ALL",
            );
        }
        union = SetExpr::SetOperation {
            left: Box::new(union),
            op: SetOperator::Union,
            set_quantifier: SetQuantifier::All,
            right: Box::new(parse_branch(parser, source.clone())?),
        };
    }
    Ok(union)
}

/// One SELECT after a leading FROM, with its own ORDER BY and LIMIT.
fn parse_branch(parser: &mut Parser, mut select: Box<Select>) -> Parsed<SetExpr> {
    parse_select_after_from(parser, &mut select)?;
    let query = parse_organization(parser, SetExpr::Select(select))?;
    if has_only_body(&query) {
        return Ok(*query.body);
    }
    Ok(SetExpr::Query(query))
}

/// `SELECT ... [WHERE ...] ...`, for a `select` that already has its FROM.
pub fn parse_select_after_from(parser: &mut Parser, select: &mut Select) -> Parsed<()> {
    parse_select_clause(parser, select)?;
    parse_later_clauses(parser, select)
}

/// `SELECT [hints] [ALL | DISTINCT] item, ...`
pub fn parse_select_clause(parser: &mut Parser, select: &mut Select) -> Parsed<()> {
    select.flavor = SelectFlavor::FromFirst;
    select.select_token = AttachedToken(parser.expect_keyword(Keyword::SELECT)?);
    select.optimizer_hints = take_hints(parser);

    let next = token_at(parser, 1);
    let is_quantifier = starts_expression(next) || *next == Token::Mul;
    match keyword_at(parser, 0) {
        Keyword::DISTINCT if keyword_at(parser, 1) == Keyword::ON => {
            return refuse(parser, "Spark SQL has no DISTINCT ON");
        }
        Keyword::TOP if matches!(next, Token::Number(..)) => {
            return refuse(parser, "Spark SQL has no TOP. Use LIMIT");
        }
        Keyword::DISTINCT => {
            parser.advance_token();
            select.distinct = Some(Distinct::Distinct);
        }
        Keyword::ALL if is_quantifier => parser.advance_token(),
        _ => {}
    }
    select.projection = parser.parse_comma_separated(parse_select_item)?;
    Ok(())
}

/// The comments that come next and start with `/*+`.
fn take_hints(parser: &mut Parser) -> Vec<OptimizerHint> {
    let mut hints = Vec::new();
    while let Token::Whitespace(blank) = parser.peek_token_no_skip().token {
        parser.next_token_no_skip();
        if let Whitespace::MultiLineComment(comment) = blank
            && let Some(text) = comment.strip_prefix('+')
        {
            hints.push(OptimizerHint {
                prefix: String::new(),
                text: text.to_owned(),
                style: OptimizerHintStyle::MultiLine,
            });
        }
    }
    hints
}

/// A star, or `expression [[AS] {name | (name, ...)}]`
pub fn parse_select_item(parser: &mut Parser) -> Parsed<SelectItem> {
    let expr = match parse_expr_or_star(parser)? {
        Expr::Wildcard(_) => return Ok(SelectItem::Wildcard(Default::default())),
        other => other,
    };
    let has_as = parser.peek_keyword(Keyword::AS);
    if *token_at(parser, usize::from(has_as)) == Token::LParen {
        skip(parser, Keyword::AS);
        let aliases = parse_name_list(parser)?;
        return Ok(SelectItem::ExprWithAliases { expr, aliases });
    }
    Ok(match take_column_alias(parser)? {
        Some(alias) => SelectItem::ExprWithAlias { expr, alias },
        None => SelectItem::UnnamedExpr(expr),
    })
}

/// The clauses from LATERAL VIEW to QUALIFY.
fn parse_later_clauses(parser: &mut Parser, select: &mut Select) -> Parsed<()> {
    parse_lateral_views(parser, select)?;
    select.selection = take_condition(parser, Keyword::WHERE)?;
    select.group_by = take_group_by(parser)?;
    select.having = take_condition(parser, Keyword::HAVING)?;
    select.named_window = take_windows(parser)?;
    select.qualify = take_condition(parser, Keyword::QUALIFY)?;
    select.named_window.extend(take_windows(parser)?);
    Ok(())
}

/// `[GROUP BY {ALL | item, ...} [WITH ROLLUP | WITH CUBE | GROUPING SETS (...)]]`
pub fn take_group_by(parser: &mut Parser) -> Parsed<GroupByExpr> {
    if !parser.parse_keywords(&[Keyword::GROUP, Keyword::BY]) {
        return Ok(GroupByExpr::Expressions(Vec::new(), Vec::new()));
    }
    let items = parser.parse_comma_separated(parse_grouping_item)?;
    let modifiers = Vec::from_iter(take_grouping_modifier(parser)?);
    Ok(match items.as_slice() {
        [only] if modifiers.is_empty() && is_word_all(only) => GroupByExpr::All(modifiers),
        _ => GroupByExpr::Expressions(items, modifiers),
    })
}

fn take_grouping_modifier(parser: &mut Parser) -> Parsed<Option<GroupByWithModifier>> {
    Ok(
        if parser.parse_keywords(&[Keyword::WITH, Keyword::ROLLUP]) {
            Some(GroupByWithModifier::Rollup)
        } else if parser.parse_keywords(&[Keyword::WITH, Keyword::CUBE]) {
            Some(GroupByWithModifier::Cube)
        } else if parser.peek_keyword(Keyword::GROUPING) {
            Some(GroupByWithModifier::GroupingSets(parse_grouping_item(
                parser,
            )?))
        } else {
            None
        },
    )
}

/// `ROLLUP (set, ...)`, `CUBE (set, ...)`, `GROUPING SETS (element, ...)`, `()` or an expression
pub fn parse_grouping_item(parser: &mut Parser) -> Parsed<Expr> {
    if parser.parse_keywords(&[Keyword::GROUPING, Keyword::SETS]) {
        let elements = parse_list(parser, parse_grouping_element)?;
        return Ok(Expr::GroupingSets(elements.into_iter().flatten().collect()));
    }
    if let Some(empty) = take_empty_set(parser) {
        return Ok(empty);
    }
    let has_list = *token_at(parser, 1) == Token::LParen;
    if has_list && parser.parse_keyword(Keyword::ROLLUP) {
        Ok(Expr::Rollup(parse_list(parser, parse_grouping_set)?))
    } else if has_list && parser.parse_keyword(Keyword::CUBE) {
        Ok(Expr::Cube(parse_list(parser, parse_grouping_set)?))
    } else {
        parser.parse_expr()
    }
}

/// The sets for which one element of GROUPING SETS stands. A ROLLUP or a CUBE is left for the binder
/// to expand, as the only key of a set.
fn parse_grouping_element(parser: &mut Parser) -> Parsed<Vec<Vec<Expr>>> {
    Ok(match parse_grouping_item(parser)? {
        Expr::GroupingSets(sets) => sets,
        other => vec![keys_of_set(other)],
    })
}

fn parse_grouping_set(parser: &mut Parser) -> Parsed<Vec<Expr>> {
    take_empty_set(parser)
        .map_or_else(|| parser.parse_expr(), Ok)
        .map(keys_of_set)
}

fn take_empty_set(parser: &mut Parser) -> Option<Expr> {
    let is_empty = parser.consume_tokens(&[Token::LParen, Token::RParen]);
    is_empty.then(|| Expr::Tuple(Vec::new()))
}

fn keys_of_set(set: Expr) -> Vec<Expr> {
    match set {
        Expr::Tuple(keys) => keys,
        Expr::Nested(key) => vec![*key],
        key => vec![key],
    }
}
