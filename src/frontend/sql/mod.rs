//! Parses text into statements.
//!
//! A script is first [`split`] into the texts of its statements. [`parse`] then cuts one into
//! [`tokens`], and chooses a grammar by its first word:
//!
//! - A query is parsed by the rules of [`query`], and the operators of its expressions by
//!   sqlparser, to which [`dialect`] teaches Spark's. The syntax tree is sqlparser's, and goes on
//!   to the binder.
//! - Any other statement is a *command*, and is parsed by rules of our own over the same tokens.
//!   They start in [`commands`], and are built from those of [`cursor`].
//! - `BEGIN ... END` is cut into its statements by [`scripts`].
//! - SET and RESET of settings are read from the raw text, in [`set`], and ADD JAR in [`resources`].

mod alter;
mod clauses;
mod columns;
mod commands;
mod comments;
mod compound;
mod create;
mod cursor;
mod dialect;
mod errors;
mod escapes;
mod foreign;
mod functions;
mod grants;
pub mod hints;
mod identifier_clause;
mod insert;
mod inspection;
pub mod intervals;
pub mod markers;
mod notebook;
mod query;
mod resources;
mod scripts;
pub mod secrets;
mod set;
pub mod split;
mod statement;
mod statistics;
mod tokens;
mod variables;
pub mod widgets;

pub use datafusion::sql::sqlparser::ast;
pub use foreign::ForeignTable;
pub use query::is_word_all;
pub use statement::*;

use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;

use crate::base::error::{Error, Result, bail};
use crate::base::types::{Type, syntax};
use cursor::Cursor;
use dialect::SparkDialect;
use identifier_clause::EvaluateName;
use markers::Argument;

pub const MAX_STATEMENT_BYTES: usize = 64 << 20;

/// Parses one statement, with or without its `;`. It cannot have an IDENTIFIER clause.
pub fn parse(text: &str) -> Result<Statement> {
    parse_with_names(text, &mut |_| Err(Error::unsupported("IDENTIFIER() here")))
}

/// Parses one statement, whose IDENTIFIER clauses `evaluate` computes.
pub fn parse_with_names(text: &str, evaluate: EvaluateName) -> Result<Statement> {
    parse_statement(text, None, evaluate)
}

/// Parses the statement of an EXECUTE IMMEDIATE, whose markers stand for `arguments`.
pub fn parse_with_arguments(
    text: &str,
    arguments: &[Argument],
    evaluate: EvaluateName,
) -> Result<Statement> {
    parse_statement(text, Some(arguments), evaluate)
}

fn parse_statement(
    text: &str,
    arguments: Option<&[Argument]>,
    evaluate: EvaluateName,
) -> Result<Statement> {
    if text.len() > MAX_STATEMENT_BYTES {
        bail!(
            "STATEMENT_TOO_LARGE",
            "A statement may be at most {} MiB long.",
            MAX_STATEMENT_BYTES >> 20
        );
    }
    if let Some(statement) = resources::parse(text)? {
        return Ok(statement);
    }
    if let Some(statement) = set::parse(text)? {
        return Ok(statement);
    }
    let tokens = tokens::tokenize(text)?;
    if compound::starts_block(&tokens) {
        if arguments.is_some() {
            bail!(
                "SQL_SCRIPT_IN_EXECUTE_IMMEDIATE",
                "EXECUTE IMMEDIATE cannot run a BEGIN ... END."
            );
        }
        return parse_tokens(text, tokens, scripts::script).map(Statement::Script);
    }
    let (tokens, markers) = match arguments {
        Some(arguments) => markers::substitute_markers(&tokens, arguments)?,
        None => (tokens, Vec::new()),
    };
    let tokens = identifier_clause::substitute_names(tokens, evaluate)?;
    parse_tokens(text, tokens, |cursor| {
        cursor.markers = markers;
        commands::statement(cursor)
    })
}

/// Parses what follows RETURN or DEFAULT. A query is given as a subquery.
pub fn parse_function_body(text: &str, evaluate: EvaluateName) -> Result<ast::Expr> {
    parse_tokens(text, tokens_with_names(text, evaluate)?, functions::body)
}

/// Has `evaluate` compute each IDENTIFIER clause in `text`.
pub fn evaluate_names(text: &str, evaluate: EvaluateName) -> Result<()> {
    tokens_with_names(text, evaluate).map(drop)
}

pub fn parse_query(text: &str) -> Result<Box<ast::Query>> {
    parse_all(text, |cursor| cursor.query())
}

pub fn parse_query_with_names(text: &str, evaluate: EvaluateName) -> Result<Box<ast::Query>> {
    parse_tokens(text, tokens_with_names(text, evaluate)?, |cursor| {
        cursor.query()
    })
}

pub fn parse_expr(text: &str) -> Result<ast::Expr> {
    parse_all(text, |cursor| Ok(cursor.parser.parse_expr()?))
}

pub fn parse_type(text: &str) -> Result<Type> {
    parse_all(text, |cursor| Ok(syntax::data_type(&mut cursor.parser)?))
}

/// Parses another system's CREATE TABLE, and skips what costql has no use for.
pub fn parse_foreign_table(text: &str) -> Result<ForeignTable> {
    parse_all(text, foreign::table)
}

/// The type that a node of the syntax tree stands for. sqlparser has no nodes for most of Spark's
/// types, so the dialect keeps a type there by its name.
pub fn spark_type(node: &ast::DataType) -> Result<Type> {
    parse_type(&node.to_string())
}

/// Parses `text` with `rule`, which must consume all of it.
fn parse_all<T>(text: &str, rule: impl FnOnce(&mut Cursor) -> Result<T>) -> Result<T> {
    parse_tokens(text, tokens::tokenize(text)?, rule)
}

fn tokens_with_names(text: &str, evaluate: EvaluateName) -> Result<Vec<TokenWithSpan>> {
    identifier_clause::substitute_names(tokens::tokenize(text)?, evaluate)
}

fn parse_tokens<T>(
    text: &str,
    tokens: Vec<TokenWithSpan>,
    rule: impl FnOnce(&mut Cursor) -> Result<T>,
) -> Result<T> {
    let dialect = SparkDialect::default();
    let mut cursor = Cursor::new(&dialect, text, tokens);
    let parsed = rule(&mut cursor)?;
    cursor.finish()?;
    Ok(parsed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    const STATEMENTS: &[&str] = &[
        "CREATE TEMP FUNCTION f ( a INT DEFAULT 1 COMMENT 'c' ) RETURNS TABLE ( b INT ) \
         NOT DETERMINISTIC RETURN ( SELECT d . g ( a ) ) UNION ( SELECT 1 )",
        "EXECUTE IMMEDIATE s INTO a , session . b USING ( 1 AS c , d )",
        "WITH c ( a ) AS ( VALUES 1 , 2 AS v ( a ) ) SELECT * EXCEPT ( s . a ) , ( a x , 1 ) \
         FROM ( ( TABLE c ) UNION ( FROM c ) ) u JOIN LATERAL f ( * ) ON a IN ( SELECT 1 )",
        "FROM t |> SET a = 1 |> AGGREGATE sum ( a ) GROUP BY b c |> PIVOT ( max ( a ) FOR c IN ( 1 ) )",
        "SELECT f ( ( a , b ) -> a ) OVER w FROM t TABLESAMPLE ( 1 ROWS ) GROUP BY GROUPING SETS \
         ( ( ) , CUBE ( a ) ) WINDOW w AS ( ) SORT BY a LIMIT 1",
        "CREATE TABLE IF NOT EXISTS d . t ( a ARRAY < INT > NOT NULL , p DATE ) USING csv \
         OPTIONS ( sep ';' ) PARTITIONED BY ( p )",
        "ALTER TABLE t ADD IF NOT EXISTS PARTITION ( p = - 1 , q = NULL ) LOCATION 'x'",
        "ALTER TABLE t ALTER COLUMN a SET STATISTICS ( min = 1 , max = '9' )",
        "ANALYZE TABLE t PARTITION ( p ) COMPUTE STATISTICS FOR COLUMNS a , `b`",
        "INSERT OVERWRITE t PARTITION ( p = DATE '2020-01-01' ) ( a ) VALUES 1 , INTERVAL - 2 DAYS",
        "EXPLAIN COMPARE off WITH spark ANALYZE FORMAT JSON SELECT 1",
        "IMPORT STATISTICS FROM 'f' FOR TABLE t",
        "DESC FORMATTED t PARTITION ( p = 1 ) a AS JSON",
    ];

    /// A random change to the words of a statement.
    #[derive(Clone, Debug)]
    enum Edit {
        Insert(&'static str),
        Replace(&'static str),
        DropFollowing,
    }

    fn edit() -> impl Strategy<Value = Edit> {
        let words: Vec<&str> = STATEMENTS.iter().flat_map(|text| text.split(' ')).collect();
        let word = prop::sample::select(words);
        prop_oneof![
            word.clone().prop_map(Edit::Insert),
            word.prop_map(Edit::Replace),
            Just(Edit::DropFollowing),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(2000))]

        #[test]
        fn a_statement_with_words_moved_parses_or_gets_an_error(
            statement in prop::sample::select(STATEMENTS),
            edits in prop::collection::vec((any::<prop::sample::Index>(), edit()), 0..4),
        ) {
            let mut words: Vec<&str> = statement.split(' ').collect();
            for (index, edit) in &edits {
                let index = index.index(words.len());
                match edit {
                    Edit::Insert(word) => words.insert(index, word),
                    Edit::Replace(word) => words[index] = word,
                    Edit::DropFollowing => words.truncate(index + 1),
                }
            }
            match super::parse(&words.join(" ")) {
                Ok(_) => prop_assert!(super::parse(&words.join("\n/* */ ")).is_ok()),
                Err(error) => {
                    prop_assert!(!edits.is_empty(), "{error}");
                    prop_assert_ne!(error.class(), "INTERNAL_ERROR", "{}", error);
                }
            }
        }
    }
}
