//! The windows of OVER and of the WINDOW clause.

use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::lookahead::{keyword_at, sees, token_at};
use super::{Parsed, take_by_clause};

/// `[OVER {name | (specification)}]`
pub fn take_over(parser: &mut Parser) -> Parsed<Option<WindowType>> {
    // Without a window after it, the word is an alias.
    let has_window = matches!(token_at(parser, 1), Token::LParen | Token::Word(_))
        && keyword_at(parser, 1) != Keyword::FROM;
    if !has_window || !parser.parse_keyword(Keyword::OVER) {
        return Ok(None);
    }
    Ok(Some(if sees(parser, Token::LParen) {
        WindowType::WindowSpec(parse_specification(parser)?)
    } else {
        WindowType::NamedWindow(parser.parse_identifier()?)
    }))
}

/// `[WINDOW name AS {name | (specification)}, ...]`
pub fn take_windows(parser: &mut Parser) -> Parsed<Vec<NamedWindowDefinition>> {
    if parser.parse_keyword(Keyword::WINDOW) {
        parser.parse_comma_separated(parse_definition)
    } else {
        Ok(Vec::new())
    }
}

fn parse_definition(parser: &mut Parser) -> Parsed<NamedWindowDefinition> {
    let name = parser.parse_identifier()?;
    parser.expect_keyword_is(Keyword::AS)?;
    let window = if sees(parser, Token::LParen) {
        NamedWindowExpr::WindowSpec(parse_specification(parser)?)
    } else {
        NamedWindowExpr::NamedWindow(parser.parse_identifier()?)
    };
    Ok(NamedWindowDefinition(name, window))
}

/// ```text
/// ([name] [{PARTITION | DISTRIBUTE} BY key, ...] [{ORDER | SORT} BY key, ...] [frame])
/// ([name] CLUSTER BY key, ... [frame])
/// ```
///
/// Unlike a query's CLUSTER BY, that of a window does not sort.
fn parse_specification(parser: &mut Parser) -> Parsed<WindowSpec> {
    use Keyword::{CLUSTER, DISTRIBUTE, ORDER, PARTITION, SORT};
    parser.expect_token(&Token::LParen)?;
    let window_name = if sees_window_name(parser) {
        Some(parser.parse_identifier()?)
    } else {
        None
    };
    let expression: fn(&mut Parser) -> Parsed<Expr> = |parser| parser.parse_expr();
    let mut partition_by = take_by_clause(parser, CLUSTER, expression)?;
    let mut order_by = Vec::new();
    if partition_by.is_empty() {
        partition_by = take_either_clause(parser, [PARTITION, DISTRIBUTE], expression)?;
        order_by =
            take_either_clause(parser, [ORDER, SORT], |parser| parser.parse_order_by_expr())?;
    }
    let window_frame = if sees(parser, Token::RParen) {
        None
    } else {
        Some(parser.parse_window_frame()?)
    };
    parser.expect_token(&Token::RParen)?;
    Ok(WindowSpec {
        window_name,
        partition_by,
        order_by,
        window_frame,
    })
}

/// Whether the next word names another window, and starts no clause of this one.
fn sees_window_name(parser: &Parser) -> bool {
    use Keyword::{GROUPS, ORDER, PARTITION, RANGE, ROWS};
    let starts_clause = keyword_at(parser, 1) == Keyword::BY
        || matches!(
            keyword_at(parser, 0),
            ROWS | RANGE | GROUPS | PARTITION | ORDER
        );
    matches!(token_at(parser, 0), Token::Word(_)) && !starts_clause
}

/// The keys of a clause that has two spellings.
fn take_either_clause<T>(
    parser: &mut Parser,
    [usual, other]: [Keyword; 2],
    key: fn(&mut Parser) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    let keyword = if parser.peek_keyword(other) {
        other
    } else {
        usual
    };
    take_by_clause(parser, keyword, key)
}
