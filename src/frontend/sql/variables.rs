//! The grammar of DECLARE, SET VAR, DROP TEMPORARY VARIABLE and EXECUTE IMMEDIATE.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::{Expr, ExprWithAlias, Ident, SelectFlavor, SelectItem, SetExpr};
use super::cursor::Cursor;
use super::query::operands::parse_aliased_expr;
use super::statement::{Declare, ExecuteImmediate, Statement, VariableStatement};
use crate::base::error::{Result, bail};
use crate::base::schema::Name;
use crate::base::types::syntax;
use crate::frontend::nodes::{blank_select, dotted_name, query_of};

const VARIABLE_WORDS: &[&str] = &["VARIABLE", "VAR"];

/// `DECLARE [OR REPLACE] [VARIABLE] name, ... [type] [{DEFAULT | =} expression]`
pub fn declare(cursor: &mut Cursor) -> Result<Statement> {
    let or_replace = cursor.take_words("OR REPLACE");
    // A variable may itself be called `var`.
    let name_follows = matches!(cursor.peek(1), Token::Word(_))
        && cursor
            .sees_one_of(&["VAR DEFAULT", "VARIABLE DEFAULT"])
            .is_none();
    if name_follows {
        cursor.take_one_of(VARIABLE_WORDS);
    }
    let names = cursor.list(Cursor::name)?;

    let has_type = !cursor.sees_end() && !cursor.sees(Token::Eq) && !cursor.sees_words("DEFAULT");
    let declared_type = has_type
        .then(|| syntax::declared_type(&mut cursor.parser))
        .transpose()?;
    let default = cursor.take_default()?.map(Box::new);
    if declared_type.is_none() && default.is_none() {
        bail!(
            "INVALID_SQL_SYNTAX.VARIABLE_TYPE_OR_DEFAULT_REQUIRED",
            "A variable needs a type or a DEFAULT."
        );
    }
    Ok(Statement::Variable(VariableStatement::Declare(Declare {
        names,
        or_replace,
        declared_type,
        default,
    })))
}

/// `SET VARIABLE name = expression, ...` or `SET VARIABLE (name, ...) = (query)`
pub fn set(cursor: &mut Cursor) -> Result<Statement> {
    if !cursor.take_one_of(VARIABLE_WORDS) {
        return cursor.expected("VARIABLE");
    }
    if cursor.sees(Token::LParen) {
        let names = cursor.parenthesized(Cursor::name)?;
        cursor.parser.expect_token(&Token::Eq)?;
        cursor.parser.expect_token(&Token::LParen)?;
        let query = cursor.query()?;
        cursor.parser.expect_token(&Token::RParen)?;
        return Ok(Statement::Variable(VariableStatement::Set { names, query }));
    }

    let mut items = Vec::new();
    let names = cursor.list(|cursor| {
        let name = cursor.name()?;
        cursor.parser.expect_token(&Token::Eq)?;
        let value = cursor.parser.parse_expr()?;
        items.push(assigned_item(&name, value));
        Ok(name)
    })?;
    let mut select = blank_select();
    select.flavor = SelectFlavor::Standard;
    select.projection = items;
    let query = query_of(SetExpr::Select(select));
    Ok(Statement::Variable(VariableStatement::Set { names, query }))
}

/// As in Spark, a value that is not just a name has its variable's name as an alias, by which the
/// later assignments read it.
fn assigned_item(variable: &Name, expr: Expr) -> SelectItem {
    match variable.0.last() {
        Some(name) if dotted_name(&expr).is_none() => {
            let alias = Ident::new(name);
            SelectItem::ExprWithAlias { expr, alias }
        }
        _ => SelectItem::UnnamedExpr(expr),
    }
}

/// `DROP TEMPORARY VARIABLE [IF EXISTS] name`, after TEMPORARY
pub fn drop(cursor: &mut Cursor) -> Result<Statement> {
    if !cursor.take_one_of(VARIABLE_WORDS) {
        return cursor.expected("VARIABLE or FUNCTION");
    }
    let if_exists = cursor.take_words("IF EXISTS");
    let name = cursor.name()?;
    let drop = VariableStatement::Drop { name, if_exists };
    Ok(Statement::Variable(drop))
}

/// `EXECUTE IMMEDIATE expression [INTO name, ...] [USING arguments]`
pub fn execute(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect_words("IMMEDIATE")?;
    let text = cursor.parser.parse_expr()?;
    let into = cursor.take_clause("INTO", |cursor| cursor.list(Cursor::name))?;
    let using = cursor.take_clause("USING", arguments)?;
    Ok(Statement::ExecuteImmediate(Box::new(ExecuteImmediate {
        text,
        into: into.unwrap_or_default(),
        using: using.unwrap_or_default(),
    })))
}

/// `expression [[AS] name], ...`, with or without parentheses around all of it
fn arguments(cursor: &mut Cursor) -> Result<Vec<ExprWithAlias>> {
    let argument = |cursor: &mut Cursor| Ok(parse_aliased_expr(&mut cursor.parser)?);
    match cursor.take_rest(|cursor| cursor.parenthesized(argument)) {
        Some(arguments) => Ok(arguments),
        None => cursor.list(argument),
    }
}
