//! GRANT, REVOKE and SHOW GRANTS, in Databricks' grammar.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::clauses::DATABASE_WORDS;
use super::cursor::Cursor;
use super::statement::{GrantAction, GrantStatement, SecurableName, Statement};
use crate::base::error::{Error, Result};

/// Databricks' other kinds of securable, which are refused by name.
const OTHER_SECURABLES: &[&str] = &[
    "ANONYMOUS FUNCTION",
    "ANY FILE",
    "CLEAN ROOM",
    "CONNECTION",
    "CREDENTIAL",
    "EXTERNAL LOCATION",
    "FUNCTION",
    "METASTORE",
    "PROCEDURE",
    "SERVICE CREDENTIAL",
    "SHARE",
    "STORAGE CREDENTIAL",
    "VOLUME",
];

/// `GRANT privilege [, ...] ON securable TO principal`
pub fn grant(cursor: &mut Cursor) -> Result<Statement> {
    change(cursor, "TO", |privileges, principal| GrantAction::Grant {
        privileges,
        principal,
    })
}

/// `REVOKE privilege [, ...] ON securable FROM principal`
pub fn revoke(cursor: &mut Cursor) -> Result<Statement> {
    change(cursor, "FROM", |privileges, principal| {
        GrantAction::Revoke {
            privileges,
            principal,
        }
    })
}

/// `SHOW GRANTS [principal] ON securable`
pub fn show(cursor: &mut Cursor) -> Result<Statement> {
    let mut principal = None;
    if !cursor.take_words("ON") {
        principal = Some(cursor.identifier()?);
        cursor.expect_words("ON")?;
    }
    Ok(Statement::Grants(GrantStatement {
        securable: securable(cursor, None)?,
        action: GrantAction::Show { principal },
    }))
}

fn change(
    cursor: &mut Cursor,
    preposition: &str,
    action: fn(Vec<String>, String) -> GrantAction,
) -> Result<Statement> {
    let privileges = cursor.list(privilege)?;
    cursor.expect_words("ON")?;
    let securable = securable(cursor, Some(preposition))?;
    cursor.expect_words(preposition)?;
    let action = action(privileges, cursor.identifier()?);
    Ok(Statement::Grants(GrantStatement { securable, action }))
}

/// Any words, since it is the server that knows its privileges.
fn privilege(cursor: &mut Cursor) -> Result<String> {
    let mut words = Vec::new();
    while cursor.peek_word(0).is_some() && cursor.sees_one_of(&["ON", "TO", "FROM"]).is_none() {
        words.push(cursor.identifier()?.to_uppercase());
    }
    if words.is_empty() {
        return cursor.expected("a privilege");
    }
    Ok(words.join(" "))
}

/// `CATALOG [name]`, `SCHEMA name` or `[TABLE | [MATERIALIZED] VIEW] name`, which the word `next`
/// or else the end of the statement follows.
fn securable(cursor: &mut Cursor, next: Option<&str>) -> Result<SecurableName> {
    let sees_next =
        |cursor: &Cursor| next.map_or(cursor.sees_end(), |word| cursor.sees_words(word));
    // Before a dot, a keyword is a part of a table's name.
    if *cursor.peek(1) != Token::Period {
        if cursor.take_words("CATALOG") {
            let name = (!sees_next(cursor)).then(|| cursor.identifier());
            return Ok(SecurableName::Catalog(name.transpose()?));
        }
        if cursor.take_one_of(DATABASE_WORDS) {
            return Ok(SecurableName::Schema(cursor.name()?));
        }
        if let Some(kind) = cursor.sees_one_of(OTHER_SECURABLES) {
            return Err(Error::unsupported(format_args!(
                "grants ON {kind}, only those on catalogs, schemas, tables and views"
            )));
        }
        cursor.take_one_of(&["TABLE", "VIEW", "MATERIALIZED VIEW"]);
    }
    Ok(SecurableName::Table(cursor.name()?))
}
