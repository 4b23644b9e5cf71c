//! Spark's grammar of queries. It builds sqlparser's syntax tree.
//!
//! sqlparser parses the operators of an expression, and comes back through the
//! [`dialect`](super::dialect) for its [`operands`], which may hold queries again. No rule here
//! backtracks: [`lookahead`] decides between forms that start alike, so nesting never multiplies
//! the work. Rules recurse only inside parentheses, whose depth the tokenizer has bounded.
//!
//! This file has WITH, the set operations, and the clauses that order and limit a result.

pub mod lookahead;
pub mod operands;
mod pipes;
pub mod relations;
pub mod select;
mod windows;

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::frontend::nodes::{self, all_rows_of, named_table, piped_table, query_of};
use lookahead::{keyword_at, sees, sees_parenthesized_query};

pub type Parsed<T> = Result<T, ParserError>;

/// `[WITH ...] term [ORDER BY ...] [LIMIT ...]`
pub fn parse_query(parser: &mut Parser) -> Parsed<Box<Query>> {
    let with = take_with(parser)?;
    let body = parse_term(parser)?;
    let mut query = parse_organization(parser, body)?;
    query.with = with;
    Ok(query)
}

/// `(query)`
fn parse_parenthesized_query(parser: &mut Parser) -> Parsed<Box<Query>> {
    parser.expect_token(&Token::LParen)?;
    let query = parse_query(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(query)
}

/// `[WITH [RECURSIVE] name [(column, ...)] [MAX RECURSION LEVEL n] [AS] (query), ...]`
pub fn take_with(parser: &mut Parser) -> Parsed<Option<With>> {
    if !parser.parse_keyword(Keyword::WITH) {
        return Ok(None);
    }
    let with_token = AttachedToken(parser.get_current_token().clone());
    let is_name = keyword_at(parser, 1) == Keyword::AS;
    Ok(Some(With {
        with_token,
        recursive: !is_name && parser.parse_keyword(Keyword::RECURSIVE),
        cte_tables: parser.parse_comma_separated(parse_cte)?,
    }))
}

fn parse_cte(parser: &mut Parser) -> Parsed<Cte> {
    let name = parser.parse_identifier()?;
    let columns = if sees(parser, Token::LParen) && !sees_parenthesized_query(parser) {
        parse_name_list(parser)?
    } else {
        Vec::new()
    };
    let max_level = take_max_recursion_level(parser)?;
    skip(parser, Keyword::AS);
    Ok(Cte {
        alias: nodes::table_alias(name, columns, false),
        query: parse_parenthesized_query(parser)?,
        // The syntax tree has no other place for the level, and Spark has no use for this one.
        from: max_level.map(|level| Ident::new(level.to_string())),
        materialized: None,
        closing_paren_token: AttachedToken(parser.get_current_token().clone()),
    })
}

fn take_max_recursion_level(parser: &mut Parser) -> Parsed<Option<u64>> {
    if !parser.parse_keyword(Keyword::MAX) {
        return Ok(None);
    }
    let is_recursion = |word: Ident| word.value.eq_ignore_ascii_case("recursion");
    if !parser.parse_identifier().is_ok_and(is_recursion) || !parser.parse_keyword(Keyword::LEVEL) {
        return refuse(parser, "Expected MAX RECURSION LEVEL and a number");
    }
    parser.parse_literal_uint().map(Some)
}

/// Queries that are combined by set operations and pipe operators. These apply from left to right,
/// except that INTERSECT binds more tightly.
fn parse_term(parser: &mut Parser) -> Parsed<SetExpr> {
    let mut term = parse_primary(parser)?;
    loop {
        if parser.consume_token(&Token::VerticalBarRightAngleBracket) {
            term = pipes::parse_operator(parser, term)?;
        } else if sees_set_operator(parser) {
            let is_tight = parser.peek_keyword(Keyword::INTERSECT);
            let operand = if is_tight {
                parse_primary
            } else {
                parse_intersection
            };
            term = parse_set_operation(parser, term, operand)?;
        } else {
            return Ok(term);
        }
    }
}

fn parse_intersection(parser: &mut Parser) -> Parsed<SetExpr> {
    let mut term = parse_primary(parser)?;
    while parser.peek_keyword(Keyword::INTERSECT) {
        term = parse_set_operation(parser, term, parse_primary)?;
    }
    Ok(term)
}

fn sees_set_operator(parser: &Parser) -> bool {
    lookahead::SET_OPERATORS.contains(&keyword_at(parser, 0))
}

/// `{UNION | INTERSECT | EXCEPT | MINUS} [ALL | DISTINCT] operand`
fn parse_set_operation(
    parser: &mut Parser,
    left: SetExpr,
    operand: fn(&mut Parser) -> Parsed<SetExpr>,
) -> Parsed<SetExpr> {
    let word = parser.next_token();
    let Some(op) = parser.parse_set_operator(&word.token) else {
        return parser.expected("a set operator", word);
    };
    Ok(SetExpr::SetOperation {
        left: Box::new(left),
        op,
        set_quantifier: parser.parse_set_quantifier(&Some(op)),
        right: Box::new(operand(parser)?),
    })
}

/// `SELECT ...`, `FROM ...`, `TABLE name`, `VALUES ...` or `(query)`
fn parse_primary(parser: &mut Parser) -> Parsed<SetExpr> {
    match keyword_at(parser, 0) {
        Keyword::SELECT => Ok(SetExpr::Select(select::parse_select(parser)?)),
        Keyword::FROM => select::parse_from_first(parser),
        Keyword::TABLE => {
            parser.advance_token();
            let table = named_table(parser.parse_object_name(false)?, None, None);
            Ok(SetExpr::Select(all_rows_of(table)))
        }
        Keyword::VALUES => {
            let values = relations::parse_values(parser)?;
            Ok(match relations::take_table_alias(parser)? {
                Some(alias) => SetExpr::Select(all_rows_of(nodes::aliased(values, alias))),
                None => values,
            })
        }
        _ if sees(parser, Token::LParen) => Ok(SetExpr::Query(parse_parenthesized_query(parser)?)),
        _ => parser.expected_ref("a query", parser.peek_token_ref()),
    }
}

/// The clauses that arrange the rows of `body`: ORDER BY, CLUSTER BY, DISTRIBUTE BY, SORT BY,
/// WINDOW, LIMIT and OFFSET.
pub fn parse_organization(parser: &mut Parser, mut body: SetExpr) -> Parsed<Box<Query>> {
    let mut order_by = take_order_by(parser)?;
    let cluster_by = take_by_clause(parser, Keyword::CLUSTER, |parser| parser.parse_expr())?;
    let distribute_by = take_by_clause(parser, Keyword::DISTRIBUTE, |parser| parser.parse_expr())?;
    let sort_by = take_by_clause(parser, Keyword::SORT, |parser| parser.parse_order_by_expr())?;
    if order_by.is_none() {
        order_by = take_order_by(parser)?;
    }
    let windows = windows::take_windows(parser)?;

    let is_partitioned = !cluster_by.is_empty() || !distribute_by.is_empty() || !sort_by.is_empty();
    if is_partitioned || order_by.is_some() {
        body = without_parentheses(body);
    }
    if is_partitioned || !windows.is_empty() {
        // The syntax tree keeps these clauses in a SELECT.
        let mut select = match body {
            SetExpr::Select(select) => select,
            other => all_rows_of(piped_table(other)),
        };
        select.cluster_by = cluster_by;
        select.distribute_by = distribute_by;
        select.sort_by = sort_by;
        select.named_window.extend(windows);
        body = SetExpr::Select(select);
    }

    let mut query = query_of(body);
    query.order_by = order_by;
    query.limit_clause = take_limit(parser)?;
    if parser.peek_keyword(Keyword::FETCH) {
        return refuse(parser, "Spark SQL has no FETCH clause. Use LIMIT");
    }
    Ok(query)
}

/// `(SELECT ...)` as the bare SELECT, so that the sort keys after it can name columns of its FROM.
fn without_parentheses(body: SetExpr) -> SetExpr {
    let is_bare_select = |query: &Query| {
        let is_unsorted = query.body.as_select().is_some_and(|select| {
            select.cluster_by.is_empty()
                && select.distribute_by.is_empty()
                && select.sort_by.is_empty()
        });
        is_unsorted && has_only_body(query)
    };
    match body {
        SetExpr::Query(query) if is_bare_select(&query) => *query.body,
        other => other,
    }
}

fn has_only_body(query: &Query) -> bool {
    query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.pipe_operators.is_empty()
}

fn take_order_by(parser: &mut Parser) -> Parsed<Option<OrderBy>> {
    let keys = take_by_clause(parser, Keyword::ORDER, |parser| {
        parser.parse_order_by_expr()
    })?;
    let kind = match keys.as_slice() {
        [] => return Ok(None),
        [only] if is_word_all(&only.expr) => OrderByKind::All(only.options),
        _ => OrderByKind::Expressions(keys),
    };
    Ok(Some(OrderBy {
        kind,
        interpolate: None,
    }))
}

/// Whether a key is the word ALL. It has its special meaning only as the single key of its clause.
pub fn is_word_all(key: &Expr) -> bool {
    matches!(key, Expr::Identifier(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("all"))
}

/// `[keyword BY key, ...]`
fn take_by_clause<T>(
    parser: &mut Parser,
    keyword: Keyword,
    key: fn(&mut Parser) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    if parser.parse_keywords(&[keyword, Keyword::BY]) {
        parser.parse_comma_separated(key)
    } else {
        Ok(Vec::new())
    }
}

/// `[LIMIT {ALL | count}] [OFFSET count]`
fn take_limit(parser: &mut Parser) -> Parsed<Option<LimitClause>> {
    let mut offset = take_offset(parser)?;
    let limit = if parser.parse_keyword(Keyword::LIMIT) {
        let all = || Expr::Identifier(Ident::new("ALL"));
        Some(parser.parse_limit()?.unwrap_or_else(all))
    } else {
        None
    };
    if offset.is_none() {
        offset = take_offset(parser)?;
    }
    if limit.is_none() && offset.is_none() {
        return Ok(None);
    }
    Ok(Some(LimitClause::LimitOffset {
        limit,
        offset,
        limit_by: Vec::new(),
    }))
}

fn take_offset(parser: &mut Parser) -> Parsed<Option<Offset>> {
    let is_given = parser.parse_keyword(Keyword::OFFSET);
    is_given.then(|| parser.parse_offset()).transpose()
}

/// `[keyword expression]`
fn take_condition(parser: &mut Parser, keyword: Keyword) -> Parsed<Option<Expr>> {
    let is_given = parser.parse_keyword(keyword);
    is_given.then(|| parser.parse_expr()).transpose()
}

/// `(item, ...)`
fn parse_list<T>(parser: &mut Parser, item: fn(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let items = parser.parse_comma_separated(item)?;
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

/// `(name, ...)`
fn parse_name_list(parser: &mut Parser) -> Parsed<Vec<Ident>> {
    parse_list(parser, |parser| parser.parse_identifier())
}

/// Consumes a keyword that may be left out.
fn skip(parser: &mut Parser, keyword: Keyword) {
    if parser.peek_keyword(keyword) {
        parser.advance_token();
    }
}

/// Fails with a syntax error at the next token, which says `message`.
fn refuse<T>(parser: &Parser, message: &str) -> Parsed<T> {
    let location = parser.peek_token_ref().span.start;
    Err(ParserError::ParserError(format!("{message}{location}")))
}
