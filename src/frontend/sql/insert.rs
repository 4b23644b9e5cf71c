//! The grammar of INSERT, with its forms that start with WITH or FROM, and of LOAD DATA.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;

use super::ast;
use super::create::storage::{row_format, stored_as};
use super::create::take_path_option;
use super::cursor::Cursor;
use super::query::relations::parse_from;
use super::query::select::parse_select_after_from;
use super::query::{parse_organization, take_with};
use super::statement::{
    Destination, DirectoryDestination, Insert, InsertColumns, Load, Statement, TableDestination,
};
use crate::base::error::{Error, Result, bail};
use crate::frontend::nodes::blank_select;
use crate::tables::hive::{HiveClauses, RowFormat};

/// How many branches a multi-insert may have. Each has a copy of the FROM clause.
const MAX_BRANCHES: usize = 1_000;

/// The index and the keyword of each token outside parentheses that is not blank.
fn top_level_keywords<'t>(
    tokens: impl Iterator<Item = &'t TokenWithSpan>,
) -> impl Iterator<Item = (usize, Keyword)> {
    let mut depth = 0_usize;
    tokens.enumerate().filter_map(move |(index, token)| {
        let keyword = match &token.token {
            Token::Whitespace(_) => return None,
            Token::Word(word) => word.keyword,
            Token::LParen => {
                depth += 1;
                Keyword::NoKeyword
            }
            Token::RParen => {
                depth = depth.saturating_sub(1);
                Keyword::NoKeyword
            }
            _ => Keyword::NoKeyword,
        };
        (depth == 0).then_some((index, keyword))
    })
}

/// Whether two words start an INSERT. Alone, the first could be a name.
fn starts_insert(first: Keyword, second: Keyword) -> bool {
    first == Keyword::INSERT && matches!(second, Keyword::INTO | Keyword::OVERWRITE)
}

/// Whether an INSERT comes next, perhaps after a WITH or a FROM clause.
pub fn sees_insert(cursor: &Cursor) -> bool {
    if cursor.sees_one_of(&["WITH", "FROM"]).is_none() {
        return cursor.sees_words("INSERT");
    }
    let tokens = (cursor.parser.index()..)
        .map(|index| cursor.parser.token_at(index))
        .take_while(|token| token.token != Token::EOF);
    top_level_keywords(tokens)
        .map(|(_, keyword)| keyword)
        .take_while(|keyword| *keyword != Keyword::SELECT)
        .tuple_windows()
        .any(|(first, second)| starts_insert(first, second))
}

/// `[WITH ...] INSERT destination query` or
/// `[WITH ...] FROM source INSERT destination SELECT ... [INSERT destination SELECT ...]`
pub fn inserts(cursor: &mut Cursor) -> Result<Vec<Insert>> {
    let with = take_with(&mut cursor.parser)?;
    let mut inserts = if cursor.sees_words("FROM") {
        branches(cursor)?
    } else {
        let destination = destination(cursor)?;
        let query = cursor.query()?;
        vec![Insert { destination, query }]
    };
    if let Some(with) = with {
        for insert in &mut inserts {
            add_with_clause(&mut insert.query, with.clone());
        }
    }
    Ok(inserts)
}

/// A query that has a WITH clause already goes in parentheses, so that its names hide the others.
fn add_with_clause(query: &mut ast::Query, with: ast::With) {
    if query.with.is_some() {
        *query.body = ast::SetExpr::Query(Box::new(query.clone()));
        query.order_by = None;
        query.limit_clause = None;
        query.pipe_operators.clear();
    }
    query.with = Some(with);
}

/// A FROM clause, and the branches of a multi-insert that share it.
fn branches(cursor: &mut Cursor) -> Result<Vec<Insert>> {
    let mut source = blank_select();
    parse_from(&mut cursor.parser, &mut source)?;
    let mut inserts = Vec::new();
    while inserts.is_empty() || cursor.sees_words("INSERT") {
        if inserts.len() == MAX_BRANCHES {
            bail!(
                "STATEMENT_TOO_LARGE",
                "A statement may have at most {MAX_BRANCHES} INSERTs."
            );
        }
        let destination = destination(cursor)?;
        let mut select = source.clone();
        parse_select_after_from(&mut cursor.parser, &mut select)?;
        let query = parse_organization(&mut cursor.parser, ast::SetExpr::Select(select))?;
        inserts.push(Insert { destination, query });
    }
    Ok(inserts)
}

/// `INSERT OVERWRITE [LOCAL] DIRECTORY ...` or `INSERT {INTO | OVERWRITE} [TABLE] name
/// [PARTITION (...) [IF NOT EXISTS]] [BY NAME | (column, ...)]`
fn destination(cursor: &mut Cursor) -> Result<Destination> {
    cursor.expect_words("INSERT")?;
    let overwrite = cursor.take_words("OVERWRITE");
    if !overwrite {
        cursor.expect_words("INTO")?;
    } else if cursor.take_words("DIRECTORY") {
        return directory(cursor, false).map(Destination::Directory);
    } else if cursor.take_words("LOCAL DIRECTORY") {
        return directory(cursor, true).map(Destination::Directory);
    }

    cursor.take_words("TABLE");
    let name = cursor.name()?;
    let partition = cursor.take_partition_spec()?.unwrap_or_default();
    let if_not_exists = overwrite && !partition.0.is_empty() && cursor.take_words("IF NOT EXISTS");
    let columns = if cursor.take_words("BY NAME") {
        InsertColumns::ByName
    } else if cursor.sees(Token::LParen) && !cursor.sees_query() {
        InsertColumns::Listed(cursor.parenthesized(Cursor::identifier)?)
    } else {
        InsertColumns::ByPosition
    };
    if cursor
        .sees_one_of(&["REPLACE WHERE", "REPLACE USING", "REPLACE ON"])
        .is_some()
    {
        return Err(Error::unsupported("INSERT ... REPLACE"));
    }
    Ok(Destination::Table(TableDestination {
        name,
        overwrite,
        partition,
        if_not_exists,
        columns,
    }))
}

/// `['path'] {USING format | [ROW FORMAT ...] [STORED AS ...]} [OPTIONS (...)]`
fn directory(cursor: &mut Cursor, is_local: bool) -> Result<DirectoryDestination> {
    let written_path = cursor.take_string();
    let provider = cursor.take_clause("USING", Cursor::name)?;
    let provider = provider.map(|name| name.0.join("."));
    let mut hive = HiveClauses::default();
    if provider.is_none() {
        hive.stored_as = cursor.take_clause("STORED", stored_as)?;
        // Without a format, the rows are written as Hive's text.
        let written = cursor.take_clause("ROW FORMAT", row_format)?;
        if hive.stored_as.is_none() {
            hive.stored_as = cursor.take_clause("STORED", stored_as)?;
        }
        hive.row_format = written.or_else(|| hive.is_empty().then(RowFormat::default));
    }
    let mut options = cursor
        .take_clause("OPTIONS", Cursor::properties)?
        .unwrap_or_default();
    match (written_path, take_path_option(&mut options)) {
        (Some(path), None) | (None, Some(path)) => Ok(DirectoryDestination {
            path,
            is_local,
            provider,
            hive,
            options,
        }),
        _ => bail!(
            "PARSE_SYNTAX_ERROR",
            "Give the directory once: after DIRECTORY, or as the `path` option."
        ),
    }
}

/// `LOAD DATA [LOCAL] INPATH 'path' [OVERWRITE] INTO TABLE name [PARTITION (...)]`
pub fn load(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect_words("DATA")?;
    let is_local = cursor.take_words("LOCAL");
    cursor.expect_words("INPATH")?;
    let path = cursor.string()?;
    let overwrite = cursor.take_words("OVERWRITE");
    cursor.expect_words("INTO TABLE")?;
    let name = cursor.name()?;
    let partition = cursor.take_valued_partition_spec()?.unwrap_or_default();
    Ok(Statement::Load(Load {
        path,
        is_local,
        destination: TableDestination {
            name,
            overwrite,
            partition,
            if_not_exists: false,
            columns: InsertColumns::ByPosition,
        },
    }))
}
