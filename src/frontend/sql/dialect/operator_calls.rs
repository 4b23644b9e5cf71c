//! Operators that are written as calls, such as `` `+`(1, 2) `` or `and(a, b)`.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::frontend::sql::query::Parsed;

/// The operators that Spark also lists as functions.
enum Operator {
    Prefix(UnaryOperator),
    Infix(BinaryOperator),
    In,
}

impl Operator {
    fn named(name: &str) -> Option<Self> {
        use BinaryOperator::*;
        Some(Self::Infix(match name.to_ascii_lowercase().as_str() {
            "!" => return Some(Self::Prefix(UnaryOperator::Not)),
            "~" => return Some(Self::Prefix(UnaryOperator::BitwiseNot)),
            "in" => return Some(Self::In),
            "+" => Plus,
            "-" => Minus,
            "*" => Multiply,
            "/" => Divide,
            "%" => Modulo,
            "=" | "==" => Eq,
            "<=>" => Spaceship,
            "<" => Lt,
            "<=" => LtEq,
            ">" => Gt,
            ">=" => GtEq,
            "&" => BitwiseAnd,
            "|" => BitwiseOr,
            "^" => BitwiseXor,
            "and" => And,
            "or" => Or,
            _ => return None,
        }))
    }
}

/// `operator(operand, ...)`, if that comes next.
pub fn take_operator_call(parser: &mut Parser) -> Option<Parsed<Expr>> {
    let [Token::Word(word), Token::LParen] = parser.peek_tokens_ref().map(|token| &token.token)
    else {
        return None;
    };
    let operator = Operator::named(&word.value)?;
    parser.advance_token();
    Some(parse_operands(parser, operator))
}

fn parse_operands(parser: &mut Parser, operator: Operator) -> Parsed<Expr> {
    parser.expect_token(&Token::LParen)?;
    let first = Box::new(parser.parse_expr()?);
    let expr = match operator {
        Operator::Prefix(op) => Expr::UnaryOp { op, expr: first },
        Operator::Infix(op) => {
            parser.expect_token(&Token::Comma)?;
            Expr::BinaryOp {
                left: first,
                op,
                right: Box::new(parser.parse_expr()?),
            }
        }
        Operator::In => {
            parser.expect_token(&Token::Comma)?;
            Expr::InList {
                expr: first,
                list: parser.parse_comma_separated(Parser::parse_expr)?,
                negated: false,
            }
        }
    };
    parser.expect_token(&Token::RParen)?;
    Ok(expr)
}
