//! Chooses the rule for a statement by its first word, and holds the rules of the shorter commands.
//!
//! Each rule starts after that word. Its comment gives the whole statement's grammar.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::clauses::DATABASE_WORDS;
use super::cursor::Cursor;
use super::statement::{CreateView, FunctionStatement, IfExists, Repair, Statement, Use};
use super::{alter, create, functions, grants, insert, inspection, statistics, variables, widgets};
use crate::base::error::{Error, Result, did_you_mean};
use crate::base::schema::Properties;

/// The first words that are suggested for a misspelled one.
const SUGGESTED_VERBS: &[&str] = &[
    "ALTER", "ANALYZE", "BEGIN", "CREATE", "DECLARE", "DESCRIBE", "DROP", "EXECUTE", "EXPLAIN",
    "EXPORT", "GRANT", "IMPORT", "INSERT", "MSCK", "PROFILE", "REFRESH", "RESET", "REVOKE",
    "SELECT", "SET", "SHOW", "TRUNCATE", "USE", "VALUES", "WITH",
];

/// The first words of those statements of Spark and Databricks that are refused by name.
const UNSUPPORTED_VERBS: &[&str] = &[
    "ADD", "CALL", "COMMIT", "COPY", "DELETE", "DENY", "MERGE", "OPTIMIZE", "REPLACE", "RESTORE",
    "ROLLBACK", "UPDATE", "VACUUM",
];

/// Any statement but SET and RESET of settings.
pub fn statement(cursor: &mut Cursor) -> Result<Statement> {
    if insert::sees_insert(cursor) {
        return insert::inserts(cursor).map(Statement::Insert);
    }
    if cursor.sees_query() || cursor.sees(Token::LParen) || cursor.sees_words("TABLE") {
        return Ok(Statement::Query(cursor.query()?));
    }
    let verb = cursor.peek_word(0).unwrap_or_default().to_ascii_uppercase();
    let rule = match verb.as_str() {
        "ALTER" => alter::alter,
        "ANALYZE" => statistics::analyze,
        "CACHE" => cache,
        "CLEAR" => clear_cache,
        "COMMENT" => alter::comment,
        "CREATE" => create,
        "DECLARE" => variables::declare,
        "DESC" | "DESCRIBE" => inspection::describe,
        "DROP" => drop,
        "EXECUTE" => variables::execute,
        "EXPLAIN" => inspection::explain,
        "EXPORT" => statistics::export,
        "GRANT" => grants::grant,
        "IMPORT" => statistics::import,
        "LOAD" => insert::load,
        "MSCK" | "REPAIR" => repair,
        "PROFILE" => profile,
        "REFRESH" => refresh,
        "REMOVE" => widgets::remove,
        "REVOKE" => grants::revoke,
        "SET" => variables::set,
        "SHOW" => inspection::show,
        "TRUNCATE" => truncate,
        "UNCACHE" => uncache,
        "USE" => use_database,
        other if UNSUPPORTED_VERBS.contains(&other) => {
            return Err(Error::unsupported(format_args!("{verb} statements")));
        }
        _ => {
            let suggestion = did_you_mean(&verb, SUGGESTED_VERBS);
            let error = cursor.expected("a statement");
            return error.map_err(|error| error.with_note(suggestion.trim_start()));
        }
    };
    cursor.parser.advance_token();
    rule(cursor)
}

fn create(cursor: &mut Cursor) -> Result<Statement> {
    if functions::sees_function(cursor) {
        functions::create(cursor)
    } else {
        create::create(cursor)
    }
}

/// `DROP [TEMPORARY] {FUNCTION | VARIABLE} ...`,
/// `DROP DATABASE [IF EXISTS] name [RESTRICT | CASCADE]` or
/// `DROP {TABLE | VIEW} [IF EXISTS] name [PURGE]`
fn drop(cursor: &mut Cursor) -> Result<Statement> {
    let temporary = cursor.take_one_of(functions::TEMPORARY_WORDS);
    if cursor.take_words("FUNCTION") {
        return functions::drop(cursor, temporary);
    }
    if temporary {
        return variables::drop(cursor);
    }
    if cursor.take_one_of(DATABASE_WORDS) {
        let if_exists = cursor.take_words("IF EXISTS");
        let name = cursor.name()?;
        let cascade = !cursor.take_words("RESTRICT") && cursor.take_words("CASCADE");
        return Ok(Statement::DropDatabase {
            name,
            if_exists,
            cascade,
        });
    }

    let view = cursor.take_words("VIEW");
    if !view && !cursor.take_words("TABLE") {
        return cursor.expected("TABLE, VIEW, DATABASE, FUNCTION or TEMPORARY");
    }
    let if_exists = cursor.take_words("IF EXISTS");
    let name = cursor.name()?;
    Ok(Statement::Drop {
        name,
        view,
        if_exists,
        purge: cursor.take_words("PURGE"),
    })
}

/// `CACHE [LAZY] TABLE name [OPTIONS (...)] [[AS] query]`. With a query it makes a temporary view.
fn cache(cursor: &mut Cursor) -> Result<Statement> {
    cursor.take_words("LAZY");
    cursor.expect_words("TABLE")?;
    let name = cursor.name()?;
    cursor.take_clause("OPTIONS", Cursor::properties)?;
    if !cursor.take_words("AS") && !cursor.sees_query() {
        return Ok(Statement::Cache {
            name,
            if_exists: false,
        });
    }
    create::check_temporary_name(&name)?;
    let (query, text) = cursor.query_with_text()?;
    Ok(Statement::CreateView(CreateView {
        name,
        if_exists: IfExists::Fail,
        temporary: true,
        columns: Vec::new(),
        comment: None,
        properties: Properties::new(),
        schema_mode: Default::default(),
        query,
        text,
    }))
}

/// `UNCACHE TABLE [IF EXISTS] name`
fn uncache(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect_words("TABLE")?;
    let if_exists = cursor.take_words("IF EXISTS");
    let name = cursor.name()?;
    Ok(Statement::Cache { name, if_exists })
}

/// `CLEAR CACHE`
fn clear_cache(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect_words("CACHE")?;
    Ok(Statement::ClearCache)
}

/// `[MSCK] REPAIR TABLE name [{ADD | DROP | SYNC} PARTITIONS]`
fn repair(cursor: &mut Cursor) -> Result<Statement> {
    cursor.take_words("REPAIR");
    cursor.expect_words("TABLE")?;
    let name = cursor.name()?;
    let adds = !cursor.sees_words("DROP PARTITIONS");
    let drops = cursor.take_one_of(&["DROP PARTITIONS", "SYNC PARTITIONS"]);
    if !drops {
        cursor.take_words("ADD PARTITIONS");
    }
    Ok(Statement::Repair(Repair { name, adds, drops }))
}

/// `PROFILE [TABLE] name`
fn profile(cursor: &mut Cursor) -> Result<Statement> {
    cursor.take_words("TABLE");
    Ok(Statement::Profile(cursor.name()?))
}

/// `REFRESH [TABLE | FUNCTION] name` or `REFRESH 'path'`
fn refresh(cursor: &mut Cursor) -> Result<Statement> {
    if cursor.take_string().is_some() {
        return Ok(Statement::ClearCache);
    }
    if matches!(cursor.peek(1), Token::Word(_)) && cursor.take_words("FUNCTION") {
        let refresh = FunctionStatement::Refresh(cursor.name()?);
        return Ok(Statement::Function(refresh));
    }
    cursor.take_words("TABLE");
    Ok(Statement::Refresh(cursor.name()?))
}

/// `TRUNCATE [TABLE] name [PARTITION (...)]`
fn truncate(cursor: &mut Cursor) -> Result<Statement> {
    cursor.take_words("TABLE");
    let name = cursor.name()?;
    let partition = cursor.take_valued_partition_spec()?;
    Ok(Statement::Truncate { name, partition })
}

/// `USE [DATABASE] name` or `USE CATALOG name`
fn use_database(cursor: &mut Cursor) -> Result<Statement> {
    // With no word after it, a keyword is the database's name.
    if matches!(
        cursor.peek(1),
        Token::Word(_) | Token::SingleQuotedString(_)
    ) {
        if cursor.take_words("CATALOG") {
            let catalog = cursor.property_key()?;
            return Ok(Statement::Use(Use::Catalog(catalog)));
        }
        if cursor.take_one_of(DATABASE_WORDS) {
            return Ok(Statement::Use(Use::Database(cursor.name()?)));
        }
    }
    Ok(Statement::Use(Use::Either(cursor.name()?)))
}
