//! Text to statements. `sqlparser` reads queries, through [`dialect`]; commands are parsed here.

mod commands;
mod cursor;
mod definitions;
mod dialect;
pub mod hints;
pub mod split;
mod statement;
mod tokens;
mod type_syntax;

pub use datafusion::sql::sqlparser::ast;
pub use statement::*;

use crate::error::{Result, bail};
use crate::types::Type;
use cursor::Cursor;
use dialect::SparkDialect;

pub const MAX_STATEMENT_BYTES: usize = 64 << 20;

/// Parses one statement, with or without its `;`.
pub fn parse(text: &str) -> Result<Statement> {
    if text.len() > MAX_STATEMENT_BYTES {
        bail!("STATEMENT_TOO_LARGE", "A statement may be at most {} MiB long.", MAX_STATEMENT_BYTES >> 20);
    }
    match commands::setting_statement(text) {
        Some(statement) => statement,
        None => parse_all(text, commands::statement),
    }
}

pub fn parse_query(text: &str) -> Result<Box<ast::Query>> {
    parse_all(text, |cursor| cursor.query())
}

pub fn parse_expr(text: &str) -> Result<ast::Expr> {
    parse_all(text, |cursor| Ok(cursor.parser.parse_expr()?))
}

pub fn parse_type(text: &str) -> Result<Type> {
    parse_all(text, |cursor| Ok(type_syntax::data_type(&mut cursor.parser)?))
}

fn parse_all<T>(text: &str, rule: impl FnOnce(&mut Cursor) -> Result<T>) -> Result<T> {
    let dialect = SparkDialect::default();
    let mut cursor = Cursor::new(&dialect, text)?;
    let parsed = rule(&mut cursor)?;
    cursor.finish()?;
    Ok(parsed)
}
