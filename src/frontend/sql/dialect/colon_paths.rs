//! The path after a colon, as in `raw:store.books[0]['first edition']`.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{Expr, JsonPath, JsonPathElem};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::frontend::sql::query::Parsed;
use crate::frontend::sql::query::lookahead::token_at;

/// Whether a colon and a path come next.
pub fn sees_colon_path(parser: &Parser) -> bool {
    *token_at(parser, 0) == Token::Colon
        && matches!(token_at(parser, 1), Token::Word(_) | Token::LBracket)
}

/// `:{name | [subscript]} {.name | [subscript]}...`, after `value`
pub fn parse_colon_path(parser: &mut Parser, value: Box<Expr>) -> Parsed<Expr> {
    parser.expect_token(&Token::Colon)?;
    let mut path = Vec::new();
    loop {
        if parser.consume_token(&Token::LBracket) {
            let key = parse_subscript(parser)?;
            parser.expect_token(&Token::RBracket)?;
            path.push(JsonPathElem::Bracket { key });
        } else if path.is_empty() || parser.consume_token(&Token::Period) {
            let token = parser.next_token();
            let Token::Word(word) = token.token else {
                return parser.expected("the name of a member", token);
            };
            path.push(JsonPathElem::Dot {
                key: word.value,
                quoted: word.quote_style.is_some(),
            });
        } else {
            let path = JsonPath { path };
            return Ok(Expr::JsonAccess { value, path });
        }
    }
}

/// `{'key' | index | *}`
fn parse_subscript(parser: &mut Parser) -> Parsed<Expr> {
    match token_at(parser, 0) {
        Token::Mul => Ok(Expr::Wildcard(AttachedToken(parser.next_token()))),
        Token::SingleQuotedString(_) => parser.parse_value().map(Expr::Value),
        Token::Number(digits, false) if digits.parse::<i32>().is_ok() => {
            parser.parse_value().map(Expr::Value)
        }
        _ => parser.expected_ref("a string, an index or *", parser.peek_token_ref()),
    }
}
