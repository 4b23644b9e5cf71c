//! The grammar of CREATE DATABASE, CREATE TABLE and CREATE VIEW.

pub mod storage;

use datafusion::sql::sqlparser::tokenizer::Token;

use super::clauses::DATABASE_WORDS;
use super::columns::{TableElements, column_after_name, table_elements};
use super::cursor::Cursor;
use super::statement::{CreateDatabase, CreateTable, CreateView, IfExists, Statement, ViewColumn};
use super::widgets;
use crate::base::error::{Error, Result, bail};
use crate::base::schema::{Name, Properties};
use crate::base::schema_mode::SchemaMode;
use crate::catalog::{EXTERNAL, GLOBAL_DATABASE};
use crate::tables::Buckets;
use crate::tables::hive::HiveClauses;

/// What CREATE TABLE and CREATE VIEW say up to and including the name.
struct Header {
    name: Name,
    if_exists: IfExists,
    temporary: bool,
}

/// Parses the rest of one clause of CREATE TABLE into the table.
type TableClauseRule = fn(&mut Cursor, &mut CreateTable) -> Result<()>;

/// The clauses between a table's columns and its query, which may come in any order.
const TABLE_CLAUSES: &[(&str, TableClauseRule)] = &[
    ("USING", provider),
    ("STORED", |cursor, table| {
        table.hive.stored_as = Some(storage::stored_as(cursor)?);
        Ok(())
    }),
    ("ROW FORMAT", |cursor, table| {
        table.hive.row_format = Some(storage::row_format(cursor)?);
        Ok(())
    }),
    ("CLUSTERED BY", |cursor, table| {
        set_buckets(table, storage::buckets(cursor)?)
    }),
    ("CLUSTER BY", |cursor, table| {
        table.clustering = storage::clustering(cursor)?;
        Ok(())
    }),
    ("SKEWED BY", |_, _| {
        bail!(
            "INVALID_STATEMENT_OR_CLAUSE",
            "As in Spark, a table cannot be SKEWED BY. Leave the clause out."
        )
    }),
    ("OPTIONS", |cursor, table| {
        table.options = cursor.properties()?;
        Ok(())
    }),
    ("PARTITIONED BY", |cursor, table| {
        cursor.parenthesized(|cursor| partitioning(cursor, table))?;
        Ok(())
    }),
    ("LOCATION", |cursor, table| {
        table.location = Some(cursor.string()?);
        Ok(())
    }),
    ("COMMENT", |cursor, table| {
        table.comment = Some(cursor.string()?);
        Ok(())
    }),
    ("TBLPROPERTIES", |cursor, table| {
        table.properties = cursor.properties()?;
        Ok(())
    }),
];

/// `CREATE DATABASE ...` or
/// `CREATE [OR REPLACE] [[GLOBAL] TEMPORARY] [EXTERNAL] {TABLE | VIEW} [IF NOT EXISTS] name ...`
pub fn create(cursor: &mut Cursor) -> Result<Statement> {
    let or_replace = cursor.take_words("OR REPLACE");
    if cursor.take_one_of(DATABASE_WORDS) {
        return create_database(cursor);
    }

    if cursor.take_words("WIDGET") {
        return widgets::create(cursor);
    }
    if cursor
        .sees_one_of(&["OR REFRESH", "STREAMING", "LIVE"])
        .is_some()
    {
        return Err(Error::unsupported(
            "the streaming and live tables of Databricks' pipelines",
        ));
    }

    let global = cursor.take_one_of(&["GLOBAL TEMPORARY", "GLOBAL TEMP"]);
    let temporary = global || cursor.take_one_of(&["TEMPORARY", "TEMP"]);
    let external = cursor.take_words("EXTERNAL");
    if let Some(word) = cursor.sees_one_of(&[
        "CATALOG",
        "FUNCTION",
        "INDEX",
        "MATERIALIZED",
        "PROCEDURE",
        "VOLUME",
    ]) {
        return Err(Error::unsupported(format_args!("CREATE {word} statements")));
    }
    let is_view = cursor.take_words("VIEW");
    if !is_view && !cursor.take_words("TABLE") {
        return cursor.expected("TABLE, VIEW or DATABASE");
    }
    let is_temporary_table = temporary && !global && !is_view;
    if global && !is_view {
        return cursor.expected("VIEW after GLOBAL TEMPORARY");
    }
    let temporary = temporary && is_view;

    let if_exists = match (or_replace, cursor.take_words("IF NOT EXISTS")) {
        (true, true) => {
            bail!(
                "PARSE_SYNTAX_ERROR",
                "OR REPLACE cannot be combined with IF NOT EXISTS."
            )
        }
        (true, false) => IfExists::Replace,
        (false, true) => IfExists::Keep,
        (false, false) => IfExists::Fail,
    };
    let mut name = cursor.name()?;
    if temporary {
        check_temporary_name(&name)?;
    }
    if global {
        name.0.insert(0, GLOBAL_DATABASE.to_owned());
    }
    let header = Header {
        name,
        if_exists,
        temporary,
    };

    // `CREATE TEMPORARY VIEW ... USING format` defines a table over files, for this session.
    let is_over_files = temporary && sees_using_before_as(cursor);
    if is_view && !is_over_files {
        return create_view(cursor, header);
    }
    let mut table = create_table(cursor, header)?;
    table.is_temporary_table = is_temporary_table;
    // Hive keeps such a table in the warehouse, and leaves its files when it is dropped.
    if external && table.location.is_none() && !table.hive.is_empty() {
        table
            .properties
            .retain(|key, _| !key.eq_ignore_ascii_case(EXTERNAL));
        table
            .properties
            .insert(EXTERNAL.to_owned(), "TRUE".to_owned());
    } else if (external || temporary) && table.location.is_none() {
        bail!(
            "PARSE_SYNTAX_ERROR",
            "{} needs a LOCATION or a `path` option.",
            table.name
        );
    }
    Ok(Statement::CreateTable(Box::new(table)))
}

pub fn check_temporary_name(name: &Name) -> Result<()> {
    if name.0.len() > 1 {
        bail!(
            "TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS",
            "A temporary view belongs to no database, so {name} cannot name one."
        );
    }
    Ok(())
}

fn sees_using_before_as(cursor: &Cursor) -> bool {
    let mut ahead = 0;
    loop {
        match cursor.peek(ahead) {
            Token::Word(word) if word.value.eq_ignore_ascii_case("USING") => return true,
            Token::Word(word) if word.value.eq_ignore_ascii_case("AS") => return false,
            Token::EOF => return false,
            _ => ahead += 1,
        }
    }
}

/// `[IF NOT EXISTS] name [COMMENT 'text'] [LOCATION 'path'] [WITH DBPROPERTIES (...)]`, with the
/// clauses in any order
fn create_database(cursor: &mut Cursor) -> Result<Statement> {
    let if_not_exists = cursor.take_words("IF NOT EXISTS");
    let name = cursor.name()?;
    let mut comment = None;
    let mut location = None;
    let mut properties = None;
    loop {
        let is_repeated = if cursor.take_words("COMMENT") {
            comment.replace(cursor.string()?).is_some()
        } else if cursor.take_one_of(&["LOCATION", "MANAGED LOCATION"]) {
            location.replace(cursor.string()?).is_some()
        } else if cursor.take_one_of(&["WITH DBPROPERTIES", "WITH PROPERTIES"]) {
            properties.replace(cursor.properties()?).is_some()
        } else {
            break;
        };
        if is_repeated {
            bail!("DUPLICATE_CLAUSES", "A clause is given twice.");
        }
    }
    Ok(Statement::CreateDatabase(CreateDatabase {
        name,
        if_not_exists,
        comment,
        location,
        properties: properties.unwrap_or_default(),
    }))
}

/// ```text
/// [(column [COMMENT 'text'], ...)] [COMMENT 'text'] [TBLPROPERTIES (...)] [WITH SCHEMA mode]
///     AS query
/// ```
fn create_view(cursor: &mut Cursor, header: Header) -> Result<Statement> {
    let Header {
        name,
        if_exists,
        temporary,
    } = header;
    let columns = if cursor.sees(Token::LParen) {
        cursor.parenthesized(view_column)?
    } else {
        Vec::new()
    };
    let mut schema_mode = take_schema_mode(cursor)?;
    let comment = take_comment(cursor)?;
    schema_mode = take_schema_mode(cursor)?.or(schema_mode);
    let properties = cursor
        .take_clause("TBLPROPERTIES", Cursor::properties)?
        .unwrap_or_default();
    schema_mode = take_schema_mode(cursor)?.or(schema_mode);
    if cursor.sees_words("WITH METRICS") {
        return Err(Error::unsupported("a view WITH METRICS"));
    }
    cursor.expect_words("AS")?;
    let (query, text) = cursor.query_with_text()?;
    Ok(Statement::CreateView(CreateView {
        name,
        if_exists,
        temporary,
        columns,
        comment,
        properties,
        schema_mode: schema_mode.unwrap_or_default(),
        query,
        text,
    }))
}

/// `[WITH SCHEMA {BINDING | COMPENSATION | [TYPE] EVOLUTION}]`
pub fn take_schema_mode(cursor: &mut Cursor) -> Result<Option<SchemaMode>> {
    if !cursor.take_words("WITH SCHEMA") {
        return Ok(None);
    }
    let mut modes = SchemaMode::ALL.into_iter();
    match modes.find(|mode| cursor.take_words(mode.words())) {
        Some(mode) => Ok(Some(mode)),
        None => cursor.expected("BINDING, COMPENSATION, TYPE EVOLUTION or EVOLUTION"),
    }
}

fn view_column(cursor: &mut Cursor) -> Result<ViewColumn> {
    let name = cursor.identifier()?;
    let comment = take_comment(cursor)?;
    Ok(ViewColumn { name, comment })
}

/// `[(column type, ...) | LIKE table] [clause ...] [[AS] query]`
fn create_table(cursor: &mut Cursor, header: Header) -> Result<CreateTable> {
    let Header {
        name,
        if_exists,
        temporary,
    } = header;
    if cursor
        .sees_one_of(&["CLONE", "DEEP CLONE", "SHALLOW CLONE"])
        .is_some()
    {
        return Err(Error::unsupported(
            "Delta Lake's CLONE. Use CREATE TABLE AS",
        ));
    }
    let like = cursor.take_clause("LIKE", Cursor::name)?;
    let has_columns = cursor.sees(Token::LParen) && !cursor.sees_query();
    let TableElements {
        columns,
        constraints,
    } = if has_columns {
        table_elements(cursor)?
    } else {
        TableElements::default()
    };
    let mut table = CreateTable {
        name,
        if_exists,
        temporary,
        is_temporary_table: false,
        like,
        columns,
        constraints,
        provider: None,
        hive: HiveClauses::default(),
        options: Properties::new(),
        location: None,
        partitioned_by: Vec::new(),
        buckets: None,
        clustering: Vec::new(),
        comment: None,
        properties: Properties::new(),
        query: None,
    };

    table_clauses(cursor, &mut table)?;
    move_path_option_to_location(&mut table)?;
    if cursor.take_words("AS") || cursor.sees_query() {
        table.query = Some(cursor.query()?);
    }
    if table.like.is_some() && table.if_exists == IfExists::Replace {
        bail!(
            "PARSE_SYNTAX_ERROR",
            "LIKE cannot be combined with OR REPLACE."
        );
    }
    let has_own_columns = has_columns || !table.partitioned_by.is_empty() || table.query.is_some();
    if table.like.is_some() && has_own_columns {
        bail!(
            "PARSE_SYNTAX_ERROR",
            "LIKE cannot be combined with a list of columns, PARTITIONED BY or AS SELECT."
        );
    }
    Ok(table)
}

fn table_clauses(cursor: &mut Cursor, table: &mut CreateTable) -> Result<()> {
    let mut is_given = [false; TABLE_CLAUSES.len()];
    while let Some(index) = TABLE_CLAUSES
        .iter()
        .position(|(phrase, _)| cursor.take_words(phrase))
    {
        let (phrase, rule) = TABLE_CLAUSES[index];
        if is_given[index] {
            bail!("DUPLICATE_CLAUSES", "{phrase} is given twice.");
        }
        is_given[index] = true;
        rule(cursor, table)?;
    }
    Ok(())
}

fn provider(cursor: &mut Cursor, table: &mut CreateTable) -> Result<()> {
    table.provider = Some(cursor.name()?.0.join("."));
    Ok(())
}

pub fn take_path_option(options: &mut Properties) -> Option<String> {
    let paths = options.extract_if(.., |key, _| key.eq_ignore_ascii_case("path"));
    paths.last().map(|(_, path)| path)
}

fn move_path_option_to_location(table: &mut CreateTable) -> Result<()> {
    let Some(path) = take_path_option(&mut table.options) else {
        return Ok(());
    };
    if table.location.is_some() {
        bail!(
            "DUPLICATE_CLAUSES",
            "LOCATION and the `path` option mean the same. Give one of them."
        );
    }
    table.location = Some(path);
    Ok(())
}

fn set_buckets(table: &mut CreateTable, buckets: Buckets) -> Result<()> {
    if table.buckets.replace(buckets).is_some() {
        bail!("DUPLICATE_CLAUSES", "The table's buckets are given twice.");
    }
    Ok(())
}

/// One item of PARTITIONED BY: `bucket(count, column, ...)` or a column's name. Hive's form gives a
/// type too, and so adds a column to the table.
fn partitioning(cursor: &mut Cursor, table: &mut CreateTable) -> Result<()> {
    let name = cursor.identifier()?;
    if cursor.sees(Token::LParen) {
        if name.eq_ignore_ascii_case("bucket") {
            return set_buckets(table, storage::bucket_transform(cursor)?);
        }
        return Err(Error::unsupported(format_args!(
            "the partition transform {name}()"
        )));
    }
    if !cursor.sees_end_of_item() {
        table.columns.push(column_after_name(cursor, name.clone())?);
    }
    table.partitioned_by.push(name);
    Ok(())
}

fn take_comment(cursor: &mut Cursor) -> Result<Option<String>> {
    cursor.take_clause("COMMENT", Cursor::string)
}
