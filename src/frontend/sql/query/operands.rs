//! The operands of an expression that hold lists or queries: calls, parentheses, stars, and the
//! right side of IN.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::lookahead::{
    keyword_at, sees, sees_column_alias, sees_parenthesized_query, sees_star, starts_expression,
    starts_query, token_at,
};
use super::windows::take_over;
use super::{Parsed, has_only_body, parse_list, parse_parenthesized_query};
use crate::frontend::nodes::{piped_query, star_except};
use crate::functions::Definition;

/// `(query)`, `(expression)`, the tuple `(a [AS x], b, ...)`, or the lambda `(a, b) -> body`
pub fn parse_parentheses(parser: &mut Parser) -> Parsed<Expr> {
    if sees_parenthesized_query(parser) {
        return parse_parenthesized_query(parser).map(Expr::Subquery);
    }
    let start = parser.peek_token();
    let mut members = parse_list(parser, parse_member)?;
    if sees(parser, Token::Arrow) {
        return parse_lambda(parser, members);
    }
    match members.as_slice() {
        [Expr::Named { .. }] => parser.expected("a second member, since the first is named", start),
        [_] => Ok(Expr::Nested(Box::new(members.remove(0)))),
        _ => Ok(Expr::Tuple(members)),
    }
}

/// The `-> body` after a lambda's `parameters`.
fn parse_lambda(parser: &mut Parser, parameters: Vec<Expr>) -> Parsed<Expr> {
    let arrow = parser.next_token();
    let mut names = Vec::new();
    for parameter in parameters {
        let Expr::Identifier(name) = parameter else {
            return parser.expected("only names before it", arrow);
        };
        names.push(LambdaFunctionParameter {
            name,
            data_type: None,
        });
    }
    Ok(Expr::Lambda(LambdaFunction {
        params: OneOrManyWithParens::Many(names),
        body: Box::new(parser.parse_expr()?),
        syntax: LambdaSyntax::Arrow,
    }))
}

/// `EXISTS (query)`, or the function that takes an array and a lambda.
pub fn parse_exists(parser: &mut Parser) -> Parsed<Expr> {
    parser.advance_token();
    if sees_parenthesized_query(parser) {
        return Ok(Expr::Exists {
            subquery: parse_parenthesized_query(parser)?,
            negated: false,
        });
    }
    parser.prev_token();
    parse_call(parser)
}

/// The `(query)` or `(value, ...)` after `tested [NOT] IN`.
pub fn parse_in(parser: &mut Parser, tested: Box<Expr>, negated: bool) -> Parsed<Expr> {
    let list = if sees_parenthesized_query(parser) {
        let subquery = parse_parenthesized_query(parser)?;
        // `IN ((query))` is a list of one value, which the query must give.
        if !is_in_parentheses(&subquery) {
            return Ok(Expr::InSubquery {
                expr: tested,
                subquery,
                negated,
            });
        }
        vec![Expr::Subquery(subquery)]
    } else {
        parse_list(parser, parse_expr_or_star)?
    };
    Ok(Expr::InList {
        expr: tested,
        list,
        negated,
    })
}

/// Whether all of `query` stands in parentheses. A pipe operator nests a query too, but without them.
fn is_in_parentheses(query: &Query) -> bool {
    let SetExpr::Query(inner) = &*query.body else {
        return false;
    };
    let first_table = inner
        .body
        .as_select()
        .and_then(|select| select.from.first());
    let is_piped = first_table.is_some_and(|table| piped_query(&table.relation).is_some());
    has_only_body(query) && !is_piped
}

/// `TRIM({BOTH | LEADING | TRAILING} FROM text)`, which sqlparser knows only with the characters.
pub fn parse_trim_of_spaces(parser: &mut Parser) -> Parsed<Expr> {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let side = parser.parse_trim_where()?;
    parser.expect_keyword_is(Keyword::FROM)?;
    let text = parser.parse_expr()?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Trim {
        expr: Box::new(text),
        trim_where: Some(side),
        trim_what: None,
        trim_characters: None,
    })
}

/// An expression, or `[qualifier.]* [EXCEPT (name, ...)]`
pub fn parse_expr_or_star(parser: &mut Parser) -> Parsed<Expr> {
    if !sees_star(parser) {
        return parser.parse_expr();
    }
    let mut qualifier = Vec::new();
    while !sees(parser, Token::Mul) {
        qualifier.push(parser.parse_identifier()?);
        parser.advance_token();
    }
    let token = AttachedToken(parser.next_token());
    let star = if qualifier.is_empty() {
        Expr::Wildcard(token)
    } else {
        Expr::QualifiedWildcard(ObjectName::from(qualifier), token)
    };

    // Before a query, EXCEPT is the set operation.
    let has_names = *token_at(parser, 1) == Token::LParen
        && matches!(token_at(parser, 2), Token::Word(_))
        && !starts_query(parser, 2);
    if has_names && parser.parse_keyword(Keyword::EXCEPT) {
        return Ok(star_except(star, parse_list(parser, parse_dotted_name)?));
    }
    Ok(star)
}

pub fn parse_dotted_name(parser: &mut Parser) -> Parsed<Vec<Ident>> {
    let mut parts = vec![parser.parse_identifier()?];
    while parser.consume_token(&Token::Period) {
        parts.push(parser.parse_identifier()?);
    }
    Ok(parts)
}

/// `[[AS] name]`
pub fn take_column_alias(parser: &mut Parser) -> Parsed<Option<Ident>> {
    let has_alias = parser.parse_keyword(Keyword::AS) || sees_column_alias(parser);
    has_alias.then(|| parser.parse_identifier()).transpose()
}

/// `expression [[AS] name]`
pub fn parse_aliased_expr(parser: &mut Parser) -> Parsed<ExprWithAlias> {
    Ok(ExprWithAlias {
        expr: parse_expr_or_star(parser)?,
        alias: take_column_alias(parser)?,
    })
}

/// A member of a tuple or of `struct(...)`, with its name if it has one.
fn parse_member(parser: &mut Parser) -> Parsed<Expr> {
    let ExprWithAlias { expr, alias } = parse_aliased_expr(parser)?;
    Ok(match alias {
        Some(name) => Expr::Named {
            expr: Box::new(expr),
            name,
        },
        None => expr,
    })
}

/// ```text
/// name([ALL | DISTINCT] argument, ...) [WITHIN GROUP (ORDER BY key, ...)]
///     [FILTER (WHERE condition)] [{IGNORE | RESPECT} NULLS] [OVER window]
/// ```
pub fn parse_call(parser: &mut Parser) -> Parsed<Expr> {
    let is_struct = parser.peek_keyword(Keyword::STRUCT);
    let name = without_quotes(parser.parse_object_name(false)?);
    parser.expect_token(&Token::LParen)?;
    let duplicate_treatment = take_quantifier(parser);
    let args = if is_struct {
        let members = parser.parse_comma_separated0(parse_member, Token::RParen)?;
        let unnamed = |member: Expr| FunctionArg::Unnamed(member.into());
        members.into_iter().map(unnamed).collect()
    } else {
        parse_arguments(parser)?
    };
    // `first(x IGNORE NULLS)` has the clause inside its parentheses.
    let inner_null_treatment = take_null_treatment(parser);
    parser.expect_token(&Token::RParen)?;

    let within_group = take_within_group(parser)?;
    let filter = take_filter(parser)?;
    Ok(Expr::Function(Function {
        name,
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment,
            args,
            clauses: Vec::new(),
        }),
        within_group,
        filter,
        null_treatment: inner_null_treatment.or_else(|| take_null_treatment(parser)),
        over: take_over(parser)?,
    }))
}

/// A function's name without backticks, since functions are looked up by the text of their names.
/// A built-in function loses its qualifier, `builtin` or `system.builtin`.
pub fn without_quotes(mut name: ObjectName) -> ObjectName {
    for part in &mut name.0 {
        if let ObjectNamePart::Identifier(part) = part {
            part.quote_style = None;
        }
    }
    if let Some((qualifier, function)) = name.to_string().to_lowercase().rsplit_once('.')
        && matches!(qualifier, "builtin" | "system.builtin")
        && Definition::is_built_in(function)
    {
        return vec![Ident::new(function)].into();
    }
    name
}

/// `[[name =>] value, ...]`, up to a closing parenthesis
pub fn parse_arguments(parser: &mut Parser) -> Parsed<Vec<FunctionArg>> {
    parser.parse_comma_separated0(parse_argument, Token::RParen)
}

fn parse_argument(parser: &mut Parser) -> Parsed<FunctionArg> {
    if *token_at(parser, 1) != Token::RArrow {
        return Ok(FunctionArg::Unnamed(parse_expr_or_star(parser)?.into()));
    }
    let name = parser.parse_identifier()?;
    parser.advance_token();
    Ok(FunctionArg::Named {
        name,
        arg: parse_expr_or_star(parser)?.into(),
        operator: FunctionArgOperator::RightArrow,
    })
}

fn take_quantifier(parser: &mut Parser) -> Option<DuplicateTreatment> {
    let next = token_at(parser, 1);
    let quantifier = match keyword_at(parser, 0) {
        Keyword::DISTINCT if *next == Token::Mul || starts_expression(next) => {
            DuplicateTreatment::Distinct
        }
        Keyword::ALL if starts_expression(next) => DuplicateTreatment::All,
        _ => return None,
    };
    parser.advance_token();
    Some(quantifier)
}

fn take_null_treatment(parser: &mut Parser) -> Option<NullTreatment> {
    if parser.parse_keywords(&[Keyword::IGNORE, Keyword::NULLS]) {
        Some(NullTreatment::IgnoreNulls)
    } else if parser.parse_keywords(&[Keyword::RESPECT, Keyword::NULLS]) {
        Some(NullTreatment::RespectNulls)
    } else {
        None
    }
}

fn take_within_group(parser: &mut Parser) -> Parsed<Vec<OrderByExpr>> {
    if !parser.parse_keywords(&[Keyword::WITHIN, Keyword::GROUP]) {
        return Ok(Vec::new());
    }
    parser.expect_token(&Token::LParen)?;
    parser.expect_keywords(&[Keyword::ORDER, Keyword::BY])?;
    let keys = parser.parse_comma_separated(Parser::parse_order_by_expr)?;
    parser.expect_token(&Token::RParen)?;
    Ok(keys)
}

fn take_filter(parser: &mut Parser) -> Parsed<Option<Box<Expr>>> {
    if !parser.parse_keyword_with_tokens(Keyword::FILTER, &[Token::LParen]) {
        return Ok(None);
    }
    parser.expect_keyword_is(Keyword::WHERE)?;
    let condition = parser.parse_expr()?;
    parser.expect_token(&Token::RParen)?;
    Ok(Some(Box::new(condition)))
}
