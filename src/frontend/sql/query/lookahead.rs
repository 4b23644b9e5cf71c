//! Decides what comes next, without consuming it.
//!
//! Spark reserves almost no word: `limit`, `order` and `values` are fine names of columns and
//! aliases. So a keyword counts as one only where the tokens around it say so.

use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

pub const SET_OPERATORS: [Keyword; 4] = [UNION, INTERSECT, EXCEPT, MINUS];

/// The words with which a join can start.
const JOIN_STARTS: [Keyword; 9] = [JOIN, INNER, CROSS, LEFT, RIGHT, FULL, SEMI, ANTI, NATURAL];

/// The words that start a clause when BY follows them.
const BY_CLAUSES: [Keyword; 5] = [GROUP, ORDER, SORT, CLUSTER, DISTRIBUTE];

/// The words that may follow a column's name, and with which no expression starts.
const AFTER_NAME: [Keyword; 11] = [
    AS, FROM, AND, OR, IS, IN, BETWEEN, LIKE, ILIKE, RLIKE, REGEXP,
];

/// The keyword that `token` is, or `NoKeyword`.
pub fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => NoKeyword,
    }
}

/// The token `ahead` places after the next one.
pub fn token_at<'a>(parser: &'a Parser, ahead: usize) -> &'a Token {
    &parser.peek_nth_token_ref(ahead).token
}

pub fn keyword_at(parser: &Parser, ahead: usize) -> Keyword {
    keyword(token_at(parser, ahead))
}

pub fn sees(parser: &Parser, token: Token) -> bool {
    *token_at(parser, 0) == token
}

/// The rest of the statement, without blanks and comments.
fn remaining_tokens<'a>(parser: &'a Parser) -> impl Iterator<Item = &'a Token> {
    (parser.index()..)
        .map(|index| &parser.token_at(index).token)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .take_while(|token| **token != Token::EOF)
}

/// Whether `token` can start an expression, after a word that may instead be a column's name.
pub fn starts_expression(token: &Token) -> bool {
    match token {
        Token::Word(word) => !AFTER_NAME.contains(&word.keyword),
        Token::Number(..) | Token::SingleQuotedString(_) | Token::HexStringLiteral(_) => true,
        Token::LParen | Token::Minus | Token::Plus | Token::Tilde | Token::ExclamationMark => true,
        Token::Placeholder(_) => true,
        _ => false,
    }
}

/// Whether the keyword that starts a query stands `ahead` tokens from here.
pub fn starts_query(parser: &Parser, ahead: usize) -> bool {
    let next = token_at(parser, ahead + 1);
    match keyword_at(parser, ahead) {
        SELECT => true,
        FROM => matches!(next, Token::Word(_) | Token::LParen),
        WITH | TABLE => matches!(next, Token::Word(_)) && starts_expression(next),
        VALUES => starts_expression(next),
        _ => false,
    }
}

/// Whether the next token is a `(` that holds a query and nothing else. That of
/// `((SELECT 1) UNION (SELECT 2))` does, and that of `((SELECT 1) + 2)` does not.
pub fn sees_parenthesized_query(parser: &Parser) -> bool {
    let opened = remaining_tokens(parser)
        .take_while(|token| **token == Token::LParen)
        .count();
    if opened == 0 || !starts_query(parser, opened) {
        return false;
    }

    let mut still_open = opened;
    let mut depth = opened;
    for (token, next) in remaining_tokens(parser).skip(opened).tuple_windows() {
        if still_open == 1 {
            break;
        }
        match token {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            _ => {}
        }
        if depth < still_open {
            if !may_follow_query(next) {
                return false;
            }
            still_open = depth;
        }
    }
    true
}

fn may_follow_query(token: &Token) -> bool {
    let word = keyword(token);
    matches!(token, Token::RParen | Token::VerticalBarRightAngleBracket)
        || SET_OPERATORS.contains(&word)
        || BY_CLAUSES.contains(&word)
        || matches!(word, LIMIT | OFFSET | WINDOW)
}

/// Whether `*` or `name.*` comes next.
pub fn sees_star(parser: &Parser) -> bool {
    let mut tokens = remaining_tokens(parser);
    loop {
        match tokens.next() {
            Some(Token::Mul) => return true,
            Some(Token::Word(_)) if tokens.next() == Some(&Token::Period) => {}
            _ => return false,
        }
    }
}

/// Whether the two tokens after a single `|` start a pipe operator, and not the operand of an OR.
pub fn starts_pipe_operator(first: &Token, second: &Token) -> bool {
    let word = keyword(first);
    let is_operator = match word {
        SELECT | EXTEND | SET | DROP | AS | WHERE | AGGREGATE | LIMIT | OFFSET => true,
        PIVOT | UNPIVOT | TABLESAMPLE => true,
        LEFT | RIGHT => *second != Token::LParen,
        _ if BY_CLAUSES.contains(&word) => keyword(second) == BY,
        _ => JOIN_STARTS.contains(&word) || SET_OPERATORS.contains(&word),
    };
    is_operator && (starts_expression(second) || *second == Token::Mul)
}

pub fn sees_join(parser: &Parser) -> bool {
    JOIN_STARTS.contains(&keyword_at(parser, 0))
}

/// Whether the next token is an alias without AS, and does not start the next clause.
pub fn sees_column_alias(parser: &Parser) -> bool {
    let Token::Word(word) = token_at(parser, 0) else {
        return false;
    };
    let next = token_at(parser, 1);
    match word.keyword {
        SELECT | FROM | WHERE | HAVING => false,
        word if SET_OPERATORS.contains(&word) => false,
        word if BY_CLAUSES.contains(&word) => keyword(next) != BY,
        LIMIT | OFFSET | WINDOW | QUALIFY | LATERAL | INSERT | INTO | FETCH | FOR | WITH => {
            follows_alias(next)
        }
        _ => true,
    }
}

/// Whether the next token is a table's alias without AS.
pub fn sees_table_alias(parser: &Parser) -> bool {
    match keyword_at(parser, 0) {
        ON | USING | LATERAL | OUTER => false,
        PIVOT | UNPIVOT | TABLESAMPLE => follows_alias(token_at(parser, 1)),
        _ => !sees_join(parser) && sees_column_alias(parser),
    }
}

/// Whether `token` can follow an alias, and cannot follow the first word of a clause.
fn follows_alias(token: &Token) -> bool {
    matches!(token, Token::Comma | Token::RParen)
        || matches!(keyword(token), FROM | WHERE | ON | JOIN)
}
