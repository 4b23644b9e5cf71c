//! Spark's syntax of expressions, where it differs from sqlparser's defaults.
//!
//! sqlparser asks its dialect first at each operand and each operator of an expression. The hooks
//! here give `None` to leave a form to sqlparser.

mod colon_paths;
mod operator_calls;

use std::cell::Cell;

use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::dialect::{Dialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::intervals::parse_interval;
use super::query::Parsed;
use super::query::lookahead::keyword_at;
use super::query::operands::{
    parse_call, parse_exists, parse_in, parse_parentheses, parse_trim_of_spaces,
};
use crate::base::types::Type;
use crate::base::types::syntax::{self, peek_word, take_word};
use crate::frontend::nodes::UNSIGNED_SHIFT;
use colon_paths::{parse_colon_path, sees_colon_path};
use operator_calls::take_operator_call;

/// How many operators a statement may have. A chain of them nests in the syntax tree without
/// recursion in the parser, so the parser's own depth limit does not bound it.
pub const MAX_OPERATORS: usize = 200_000;

/// The dialect for parsing one statement.
#[derive(Debug, Default)]
pub struct SparkDialect {
    /// How many operators have been parsed so far.
    operator_count: Cell<usize>,
}

/// Turns on the features of these names.
macro_rules! supports {
    ($($feature:ident),+) => { $(fn $feature(&self) -> bool { true })+ };
}

impl Dialect for SparkDialect {
    supports!(
        allow_extract_custom,
        allow_extract_single_quotes,
        supports_bang_not_operator,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_lambda_functions,
        supports_nested_comments,
        supports_pipe_operator,
        supports_string_literal_backslash_escape,
        supports_string_literal_concatenation,
        supports_window_clause_named_window_reference
    );

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        false
    }

    /// Spark's order, tightest first: `* / % DIV`, `+ - ||`, shifts, `&`, `^`, `|`, comparisons.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Parsed<u8>> {
        match &parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus))),
            Token::Colon if sees_colon_path(parser) => {
                Some(Ok(self.prec_value(Precedence::DoubleColon)))
            }
            Token::ShiftLeft | Token::ShiftRight => Some(Ok(self.prec_value(Precedence::Xor))),
            _ => None,
        }
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Parsed<Expr>> {
        let earlier_operators = self.operator_count.get();
        self.operator_count.set(earlier_operators + 1);
        if earlier_operators >= MAX_OPERATORS {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        parse_spark_infix(parser, left, precedence).transpose()
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed<Expr>> {
        if parser.get_current_token().token == Token::Period {
            // After a dot, no word is a keyword.
            return parse_name_or_call(parser);
        }
        let (op, precedence) = match parser.peek_token_ref().token {
            Token::LParen => return Some(parse_parentheses(parser)),
            Token::Minus => (UnaryOperator::Minus, Precedence::MulDivModOp),
            Token::Plus => (UnaryOperator::Plus, Precedence::MulDivModOp),
            Token::Tilde => (UnaryOperator::BitwiseNot, Precedence::MulDivModOp),
            Token::ExclamationMark => (UnaryOperator::Not, Precedence::UnaryNot),
            _ if parser.peek_keyword(Keyword::NOT) => (UnaryOperator::Not, Precedence::UnaryNot),
            _ => return parse_keyword_operand(parser),
        };
        parser.advance_token();
        let operand = parser.parse_subexpr(self.prec_value(precedence));
        Some(operand.map(|operand| Expr::UnaryOp {
            op,
            expr: Box::new(operand),
        }))
    }
}

/// Parses the operator after `left`, if it is one that sqlparser lacks or reads differently.
fn parse_spark_infix(parser: &mut Parser, left: &Expr, precedence: u8) -> Parsed<Option<Expr>> {
    use Keyword::{DISTINCT, FROM, IN, IS, NOT};
    // The left side may be large, so it is copied only if it is used.
    let left = || Box::new(left.clone());
    let right = |parser: &mut Parser| parser.parse_subexpr(precedence).map(Box::new);

    let expr = if take_word(parser, "DIV") {
        let right = right(parser)?;
        Expr::BinaryOp {
            left: left(),
            op: BinaryOperator::MyIntegerDivide,
            right,
        }
    } else if parser.consume_tokens(&[Token::ShiftRight, Token::Gt]) {
        let right = right(parser)?;
        Expr::BinaryOp {
            left: left(),
            op: BinaryOperator::Custom(UNSIGNED_SHIFT.to_owned()),
            right,
        }
    } else if parser.parse_keyword(IN) {
        parse_in(parser, left(), false)?
    } else if parser.parse_keywords(&[NOT, IN]) {
        parse_in(parser, left(), true)?
    } else if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
        // sqlparser's own rule would take a following AND into the right side.
        Expr::IsDistinctFrom(left(), right(parser)?)
    } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
        Expr::IsNotDistinctFrom(left(), right(parser)?)
    } else if let Some(negated) = take_rlike(parser) {
        // sqlparser's own rule would drop a NULL that starts the pattern.
        Expr::RLike {
            negated,
            expr: left(),
            pattern: right(parser)?,
            regexp: false,
        }
    } else if sees_colon_path(parser) {
        parse_colon_path(parser, left())?
    } else if parser.consume_token(&Token::DoubleColon) {
        let target = syntax::data_type(parser)?;
        parser.parse_compound_expr(cast(CastKind::Cast, left(), &target), Vec::new())?
    } else {
        return Ok(None);
    };
    Ok(Some(expr))
}

/// Consumes `[NOT] {RLIKE | REGEXP}` if it comes next, and returns whether it is negated.
fn take_rlike(parser: &mut Parser) -> Option<bool> {
    for operator in [Keyword::RLIKE, Keyword::REGEXP] {
        if parser.parse_keyword(operator) {
            return Some(false);
        }
        if parser.parse_keywords(&[Keyword::NOT, operator]) {
            return Some(true);
        }
    }
    None
}

/// Parses an operand that starts with a word. Few words are keywords here, and the rest are names.
fn parse_keyword_operand(parser: &mut Parser) -> Option<Parsed<Expr>> {
    let word = peek_word(parser, 0)
        .unwrap_or_default()
        .to_ascii_uppercase();
    let next = &parser.peek_nth_token_ref(1).token;
    Some(match (word.as_str(), next) {
        ("CAST", Token::LParen) => parse_cast(parser, CastKind::Cast),
        ("TRY_CAST", Token::LParen) => parse_cast(parser, CastKind::TryCast),
        ("EXISTS", Token::LParen) => parse_exists(parser),
        ("TRIM", Token::LParen) if sees_trim_of_spaces(parser) => parse_trim_of_spaces(parser),
        (
            "DATE" | "TIME" | "TIMESTAMP" | "TIMESTAMP_LTZ" | "TIMESTAMP_NTZ",
            Token::SingleQuotedString(_),
        ) => parse_datetime_literal(parser),
        (
            "INTERVAL",
            Token::SingleQuotedString(_) | Token::Number(..) | Token::Minus | Token::Plus,
        ) => parse_interval(parser),
        // sqlparser would take a keyword for a column's name, and report the error further on.
        ("FROM" | "WHERE" | "SELECT", _) => {
            parser.expected_ref("an expression", parser.peek_token_ref())
        }
        ("CASE" | "NULL" | "TRUE" | "FALSE", _)
        | ("EXTRACT" | "OVERLAY" | "POSITION" | "SUBSTR" | "SUBSTRING" | "TRIM", Token::LParen)
        | (_, Token::Arrow | Token::SingleQuotedString(_)) => return None,
        _ => return take_operator_call(parser).or_else(|| parse_name_or_call(parser)),
    })
}

fn sees_trim_of_spaces(parser: &Parser) -> bool {
    use Keyword::{BOTH, FROM, LEADING, TRAILING};
    matches!(keyword_at(parser, 2), BOTH | LEADING | TRAILING) && keyword_at(parser, 3) == FROM
}

fn parse_name_or_call(parser: &mut Parser) -> Option<Parsed<Expr>> {
    match parser.peek_tokens_ref().map(|token| &token.token) {
        [Token::Word(_), Token::LParen] => Some(parse_call(parser)),
        [Token::Word(_), Token::Period] if sees_qualified_call(parser) => Some(parse_call(parser)),
        [Token::Word(_), _] => Some(parser.parse_identifier().map(Expr::Identifier)),
        _ => None,
    }
}

/// Whether `database.function(` or `catalog.database.function(` comes next.
fn sees_qualified_call(parser: &Parser) -> bool {
    use Token::{LParen, Period, Word};
    matches!(
        parser.peek_tokens_ref().map(|token| &token.token),
        [_, _, Word(_), LParen, _, _] | [_, _, Word(_), Period, Word(_), LParen]
    )
}

/// The node for a type. sqlparser has none for most of Spark's types, so this is a custom type with
/// the canonical name, which [`spark_type`](super::spark_type) reads back.
fn type_node(data_type: &Type) -> DataType {
    DataType::Custom(
        ObjectName::from(vec![Ident::new(data_type.sql())]),
        Vec::new(),
    )
}

fn cast(kind: CastKind, expr: Box<Expr>, target: &Type) -> Expr {
    Expr::Cast {
        kind,
        expr,
        data_type: type_node(target),
        array: false,
        format: None,
    }
}

pub fn typed_literal(data_type: &Type, value: ValueWithSpan) -> Expr {
    Expr::TypedString(TypedString {
        data_type: type_node(data_type),
        value,
        uses_odbc_syntax: false,
    })
}

/// `DATE '2024-01-31'`, or the like for a time or a timestamp
fn parse_datetime_literal(parser: &mut Parser) -> Parsed<Expr> {
    let data_type = syntax::data_type(parser)?;
    Ok(typed_literal(&data_type, parser.parse_value()?))
}

/// `{CAST | TRY_CAST} (expression AS type)`
fn parse_cast(parser: &mut Parser, kind: CastKind) -> Parsed<Expr> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let operand = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::AS)?;
    let target = syntax::data_type(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(cast(kind, Box::new(operand), &target))
}
