//! The grammar of the statements that only report: EXPLAIN, DESCRIBE and SHOW.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::clauses::DATABASE_WORDS;
use super::create::create;
use super::cursor::Cursor;
use super::insert::{inserts, sees_insert};
use super::statement::{
    ComparedPlanner, Describe, Explain, ExplainMode, Explained, FunctionChoice, FunctionStatement,
    Show, Statement,
};
use super::statistics::show_statistics;
use crate::base::error::{Error, Result, bail};
use crate::base::schema::Name;
use crate::base::types::same_name;

const EXPLAIN_MODES: [(&str, ExplainMode); 7] = [
    ("EXTENDED", ExplainMode::Extended),
    ("FORMATTED", ExplainMode::Formatted),
    ("COST", ExplainMode::Cost),
    ("FORMAT JSON", ExplainMode::Json),
    ("FORMAT HTML", ExplainMode::Html),
    ("FORMAT MERMAID", ExplainMode::Mermaid),
    ("FORMAT TEXT", ExplainMode::Simple),
];

const FUNCTION_CHOICES: [(&str, FunctionChoice); 4] = [
    ("FUNCTIONS", FunctionChoice::All),
    ("ALL FUNCTIONS", FunctionChoice::All),
    ("SYSTEM FUNCTIONS", FunctionChoice::System),
    ("USER FUNCTIONS", FunctionChoice::User),
];

/// `EXPLAIN [COMPARE [planner WITH planner]] [mode] statement`, with one ANALYZE anywhere before
/// the statement
pub fn explain(cursor: &mut Cursor) -> Result<Statement> {
    let mut analyze = cursor.take_words("ANALYZE");
    let compared = cursor.take_clause("COMPARE", compared_planners)?;
    analyze = analyze || cursor.take_words("ANALYZE");
    let mode = match EXPLAIN_MODES
        .into_iter()
        .find(|(phrase, _)| cursor.take_words(phrase))
    {
        Some((_, mode)) => mode,
        None => ExplainMode::Simple,
    };
    analyze = analyze || cursor.take_words("ANALYZE");

    if cursor.take_words("FORMAT") {
        return cursor.expected("TEXT, JSON, HTML or MERMAID");
    }
    let is_sparks_mode = matches!(
        mode,
        ExplainMode::Extended | ExplainMode::Formatted | ExplainMode::Cost
    );
    if compared.is_some() && is_sparks_mode {
        bail!(
            "PARSE_SYNTAX_ERROR",
            "EXPLAIN COMPARE takes ANALYZE and FORMAT, but not EXTENDED, FORMATTED or COST."
        );
    }
    if cursor.sees_words("CODEGEN") {
        return Err(Error::unsupported("EXPLAIN CODEGEN: it generates no code"));
    }
    Ok(Statement::Explain(Explain {
        mode,
        analyze,
        compared,
        subject: explained(cursor)?,
    }))
}

/// A query, an INSERT or a CREATE TABLE AS.
fn explained(cursor: &mut Cursor) -> Result<Explained> {
    if sees_insert(cursor) {
        return inserts(cursor).map(Explained::Insert);
    }
    if cursor.sees_query() {
        return cursor.query().map(Explained::Query);
    }
    if !cursor.take_words("CREATE") {
        return cursor.expected("a query, INSERT or CREATE TABLE AS");
    }
    match create(cursor)? {
        Statement::CreateTable(table) if table.query.is_some() => Ok(Explained::CreateTable(table)),
        _ => Err(Error::unsupported(
            "EXPLAIN of a CREATE that writes no rows, and so has no plan",
        )),
    }
}

/// `[planner WITH planner]`
fn compared_planners(cursor: &mut Cursor) -> Result<[ComparedPlanner; 2]> {
    let Some(first) = take_planner(cursor) else {
        return Ok([ComparedPlanner::Off, ComparedPlanner::On]);
    };
    if cursor.take_one_of(&["WITH", "AND", "TO", "VS"])
        && let Some(second) = take_planner(cursor)
    {
        return Ok([first, second]);
    }
    cursor.expected("WITH and a second planner: off, spark or costql")
}

fn take_planner(cursor: &mut Cursor) -> Option<ComparedPlanner> {
    const PLANNERS: [(&str, ComparedPlanner); 4] = [
        ("OFF", ComparedPlanner::Off),
        ("ON", ComparedPlanner::On),
        ("SPARK", ComparedPlanner::Spark),
        ("COSTQL", ComparedPlanner::Costql),
    ];
    let (_, planner) = PLANNERS
        .into_iter()
        .find(|(word, _)| cursor.take_words(word))?;
    Some(planner)
}

/// `DESCRIBE [QUERY] query`, `DESCRIBE {CATALOG | DATABASE | FUNCTION} [EXTENDED] name` or
/// `DESCRIBE [TABLE] [FORMATTED | EXTENDED] name [PARTITION (...)] [column] [AS JSON]`
pub fn describe(cursor: &mut Cursor) -> Result<Statement> {
    if take_unless_name(cursor, &["QUERY"]) || cursor.sees_query() {
        return Ok(Statement::DescribeQuery(cursor.query()?));
    }
    if take_unless_name(cursor, &["CATALOG"]) {
        take_unless_name(cursor, &["EXTENDED"]);
        return Ok(Statement::DescribeCatalog(cursor.identifier()?));
    }
    if take_unless_name(cursor, DATABASE_WORDS) {
        take_unless_name(cursor, &["EXTENDED"]);
        return Ok(Statement::DescribeDatabase(cursor.name()?));
    }
    if take_unless_name(cursor, &["FUNCTION"]) {
        let extended = take_unless_name(cursor, &["EXTENDED"]);
        let name = match cursor.take_string() {
            Some(name) => Name(vec![name]),
            None => cursor.name()?,
        };
        let describe = FunctionStatement::Describe { name, extended };
        return Ok(Statement::Function(describe));
    }

    take_unless_name(cursor, &["TABLE"]);
    let extended = take_unless_name(cursor, &["FORMATTED", "EXTENDED"]);
    let name = cursor.name()?;
    let partition = cursor.take_partition_spec()?;
    let has_column = !cursor.sees_end() && !cursor.sees_words("AS JSON");
    let column = if has_column {
        Some(cursor.name()?)
    } else {
        None
    };
    let json = cursor.take_words("AS JSON");
    Ok(Statement::Describe(Describe {
        name,
        extended,
        partition,
        column,
        json,
    }))
}

/// Consumes one of `keywords`, unless the statement's end or a dot after it shows that it is a
/// name.
fn take_unless_name(cursor: &mut Cursor, keywords: &[&str]) -> bool {
    let is_name = matches!(
        cursor.peek(1),
        Token::EOF | Token::SemiColon | Token::Period
    );
    !is_name && cursor.take_one_of(keywords)
}

/// `SHOW`, and then one of the kinds of thing that the last error below lists.
pub fn show(cursor: &mut Cursor) -> Result<Statement> {
    if cursor.take_words("STATISTICS") {
        return show_statistics(cursor);
    }
    let views_only = cursor.take_words("VIEWS");
    let show = if views_only || cursor.take_words("TABLES") {
        let database = cursor.take_in_database()?;
        Show::Tables {
            database,
            pattern: take_pattern(cursor)?,
            views_only,
        }
    } else if cursor.take_one_of(&["DATABASES", "SCHEMAS", "NAMESPACES"]) {
        Show::Databases {
            catalog: cursor.take_in_database()?,
            pattern: take_pattern(cursor)?,
        }
    } else if cursor.take_one_of(&["COLUMNS FROM", "COLUMNS IN"]) {
        Show::Columns(table_in_database(cursor)?)
    } else if cursor.take_words("PARTITIONS") {
        let table = cursor.name()?;
        Show::Partitions(table, cursor.take_partition_spec()?.unwrap_or_default())
    } else if cursor.take_words("TBLPROPERTIES") {
        let table = cursor.name()?;
        Show::Properties(table, take_key_in_parentheses(cursor)?)
    } else if cursor.take_words("CREATE TABLE") {
        Show::CreateTable {
            name: cursor.name()?,
            as_serde: cursor.take_words("AS SERDE"),
        }
    } else if let Some((_, choice)) = FUNCTION_CHOICES
        .into_iter()
        .find(|(phrase, _)| cursor.take_words(phrase))
    {
        show_functions(cursor, choice)?
    } else if cursor.take_words("WORKERS") {
        Show::Workers
    } else if cursor.take_words("TABLE EXTENDED") {
        let database = cursor.take_in_database()?;
        cursor.expect_words("LIKE")?;
        Show::TableDetails {
            database,
            pattern: cursor.string()?,
            partition: cursor.take_valued_partition_spec()?,
        }
    } else if cursor.take_words("CATALOGS") {
        Show::Catalogs {
            pattern: take_pattern(cursor)?,
        }
    } else if cursor.take_one_of(&["CURRENT DATABASE", "CURRENT SCHEMA", "CURRENT NAMESPACE"]) {
        Show::CurrentDatabase
    } else if cursor.take_one_of(&["GRANT", "GRANTS"]) {
        return super::grants::show(cursor);
    } else {
        return cursor.expected(
            "DATABASES, TABLES, VIEWS, COLUMNS IN, PARTITIONS, TBLPROPERTIES, CREATE TABLE, \
             TABLE EXTENDED, CATALOGS, CURRENT SCHEMA, FUNCTIONS, GRANTS, STATISTICS or WORKERS",
        );
    };
    Ok(Statement::Show(show))
}

/// `[{FROM | IN} database] [[LIKE] {'pattern' | [database.]name}]`
fn show_functions(cursor: &mut Cursor, choice: FunctionChoice) -> Result<Show> {
    let mut database = cursor.take_in_database()?;
    let has_pattern = cursor.take_words("LIKE") || !cursor.sees_end();
    let mut pattern = cursor.take_string();
    if has_pattern && pattern.is_none() {
        let Name(mut parts) = cursor.name()?;
        pattern = parts.pop();
        if !parts.is_empty() {
            database = Some(Name(parts));
        }
    }
    Ok(Show::Functions {
        choice,
        database,
        pattern,
    })
}

/// `[[LIKE] 'pattern']`
fn take_pattern(cursor: &mut Cursor) -> Result<Option<String>> {
    if cursor.take_words("LIKE") {
        cursor.string().map(Some)
    } else {
        Ok(cursor.take_string())
    }
}

/// `table [{FROM | IN} database]`, as one name.
fn table_in_database(cursor: &mut Cursor) -> Result<Name> {
    let table = cursor.name()?;
    let Some(database) = cursor.take_in_database()? else {
        return Ok(table);
    };
    let own_database = &table.0[..table.0.len() - 1];
    let mut from_the_end = own_database.iter().rev().zip(database.0.iter().rev());
    if !from_the_end.all(|(own, given)| same_name(own, given)) {
        bail!(
            "SHOW_COLUMNS_WITH_CONFLICT_NAMESPACE",
            "{table} is not in {database}."
        );
    }
    let missing = database.0.len().saturating_sub(own_database.len());
    Ok(Name([&database.0[..missing], &table.0[..]].concat()))
}

/// `[(key)]`
fn take_key_in_parentheses(cursor: &mut Cursor) -> Result<Option<String>> {
    if !cursor.sees(Token::LParen) {
        return Ok(None);
    }
    Ok(Some(cursor.parenthesized(Cursor::property_key)?.join(",")))
}
