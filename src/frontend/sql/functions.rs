//! The grammar of CREATE FUNCTION and DROP FUNCTION.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::Expr;
use super::cursor::Cursor;
use super::query::lookahead::starts_query;
use super::statement::{
    CreateFunction, DeclaredParameter, DeclaredReturns, FunctionStatement, IfExists, Statement,
    WrittenExpr,
};
use crate::base::error::{Error, Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::{Type, syntax};

pub const TEMPORARY_WORDS: &[&str] = &["TEMPORARY", "TEMP"];

/// The characteristics that Spark's grammar has, and its SQL functions do not.
const REFUSED_CHARACTERISTICS: &[&str] = &[
    "NO SQL",
    "RETURNS NULL ON NULL INPUT",
    "SQL SECURITY INVOKER",
    "SPECIFIC",
];

/// What may stand between RETURNS and RETURN.
#[derive(Default)]
struct Characteristics {
    comment: Option<String>,
    is_deterministic: Option<bool>,
    reads_data: Option<bool>,
}

/// Whether what follows CREATE is `[OR REPLACE] [TEMPORARY] FUNCTION`.
pub fn sees_function(cursor: &Cursor) -> bool {
    let is_modifier = |word: &&str| {
        let mut modifiers = ["OR", "REPLACE"].iter().chain(TEMPORARY_WORDS);
        modifiers.any(|modifier| modifier.eq_ignore_ascii_case(word))
    };
    let mut words = (0..4).map_while(|ahead| cursor.peek_word(ahead));
    let object = words.find(|word| !is_modifier(word));
    object.is_some_and(|word| word.eq_ignore_ascii_case("FUNCTION"))
}

/// ```text
/// CREATE [OR REPLACE] [TEMPORARY] FUNCTION [IF NOT EXISTS] name ([parameter, ...])
///     [RETURNS {type | TABLE [(column, ...)]}] [characteristic ...] RETURN {expression | query}
/// ```
pub fn create(cursor: &mut Cursor) -> Result<Statement> {
    let or_replace = cursor.take_words("OR REPLACE");
    let temporary = cursor.take_one_of(TEMPORARY_WORDS);
    cursor.expect_words("FUNCTION")?;
    let if_exists = match (or_replace, cursor.take_words("IF NOT EXISTS")) {
        (true, true) => bail!(
            "INVALID_SQL_SYNTAX.CREATE_ROUTINE_WITH_IF_NOT_EXISTS_AND_REPLACE",
            "OR REPLACE and IF NOT EXISTS contradict each other."
        ),
        (false, true) if temporary => bail!(
            "INVALID_SQL_SYNTAX.CREATE_TEMP_FUNC_WITH_IF_NOT_EXISTS",
            "A temporary function takes no IF NOT EXISTS."
        ),
        (false, true) => IfExists::Keep,
        (true, false) => IfExists::Replace,
        (false, false) => IfExists::Fail,
    };
    let name = cursor.name()?;
    if cursor.sees_words("AS") {
        return Err(Error::unsupported(
            "a function that is a Java class, since it has no JVM. \
             Define it in SQL, with parameters and RETURN",
        ));
    }

    let parameters = if cursor
        .parser
        .consume_tokens(&[Token::LParen, Token::RParen])
    {
        Vec::new()
    } else {
        cursor.parenthesized(parameter)?
    };
    let returns = returns(cursor)?;
    let characteristics = characteristics(cursor)?;
    cursor.expect_words("RETURN")?;
    let (syntax, text) = cursor.with_text(body)?;
    let function = CreateFunction {
        name,
        if_exists,
        temporary,
        parameters,
        returns,
        comment: characteristics.comment,
        is_deterministic: characteristics.is_deterministic,
        reads_data: characteristics.reads_data,
        body: WrittenExpr { syntax, text },
    };
    let create = FunctionStatement::Create(Box::new(function));
    Ok(Statement::Function(create))
}

/// An expression, or a query, which is given as a subquery.
pub fn body(cursor: &mut Cursor) -> Result<Expr> {
    let expression = |cursor: &mut Cursor| Ok(cursor.parser.parse_expr()?);
    if !starts_query(&cursor.parser, 0) {
        if !cursor.sees(Token::LParen) || !cursor.sees_query() {
            return expression(cursor);
        }
        // `(SELECT 1) + 2` is an expression, and `(SELECT 1) UNION (SELECT 2)` is not.
        if let Some(whole) = cursor.take_rest(expression) {
            return Ok(whole);
        }
    }
    cursor.query().map(Expr::Subquery)
}

/// `name type [DEFAULT expression] [COMMENT 'text']`
fn parameter(cursor: &mut Cursor) -> Result<DeclaredParameter> {
    let mut column = column(cursor)?;
    let default = cursor.take_default()?;
    if column.comment.is_none() {
        column.comment = cursor.take_clause("COMMENT", Cursor::string)?;
    }
    Ok(DeclaredParameter { column, default })
}

/// `name type [COMMENT 'text']`
fn column(cursor: &mut Cursor) -> Result<ColumnDefinition> {
    let name = cursor.identifier()?;
    let mut column = ColumnDefinition::new(name, type_without_length(cursor)?);
    if cursor.sees_words("NOT NULL") {
        bail!(
            "USER_DEFINED_FUNCTIONS.NOT_NULL_ON_FUNCTION_PARAMETERS",
            "A function's parameters and columns cannot be NOT NULL."
        );
    }
    column.comment = cursor.take_clause("COMMENT", Cursor::string)?;
    Ok(column)
}

fn type_without_length(cursor: &mut Cursor) -> Result<Type> {
    let (data_type, None) = syntax::declared_type(&mut cursor.parser)? else {
        bail!(
            "UNSUPPORTED_CHAR_OR_VARCHAR_AS_STRING",
            "A function takes and returns no CHAR or VARCHAR. Use STRING."
        );
    };
    Ok(data_type)
}

/// `[RETURNS {type | TABLE [(column, ...)]}]`
fn returns(cursor: &mut Cursor) -> Result<DeclaredReturns> {
    if cursor.sees_words("RETURNS NULL") || !cursor.take_words("RETURNS") {
        return Ok(DeclaredReturns::Value(None));
    }
    if !cursor.take_words("TABLE") {
        return Ok(DeclaredReturns::Value(Some(type_without_length(cursor)?)));
    }
    let has_columns = cursor.sees(Token::LParen);
    let columns = has_columns.then(|| cursor.parenthesized(column));
    Ok(DeclaredReturns::Table(columns.transpose()?))
}

/// The characteristics, which may come in any order.
fn characteristics(cursor: &mut Cursor) -> Result<Characteristics> {
    let mut found = Characteristics::default();
    let mut seen = Vec::new();
    loop {
        if let Some(phrase) = cursor.sees_one_of(REFUSED_CHARACTERISTICS) {
            return Err(Error::unsupported(format_args!(
                "{phrase} in a SQL function, and neither does Spark"
            )));
        }
        let Some(clause) = take_characteristic(cursor, &mut found)? else {
            return Ok(found);
        };
        if seen.contains(&clause) {
            bail!("DUPLICATE_CLAUSES", "{clause} is given twice.");
        }
        seen.push(clause);
    }
}

/// Consumes one characteristic if one comes next, and returns the name of its kind.
fn take_characteristic(
    cursor: &mut Cursor,
    found: &mut Characteristics,
) -> Result<Option<&'static str>> {
    let clause = if cursor.take_words("COMMENT") {
        found.comment = Some(cursor.string()?);
        "COMMENT"
    } else if cursor.take_words("LANGUAGE") {
        let language = cursor.identifier()?.to_uppercase();
        if language != "SQL" {
            return Err(Error::unsupported(format_args!(
                "functions in the language {language}, since it runs only SQL"
            )));
        }
        "LANGUAGE"
    } else if let Some(phrase) = cursor.sees_one_of(&["DETERMINISTIC", "NOT DETERMINISTIC"]) {
        found.is_deterministic = Some(cursor.sees_words("DETERMINISTIC"));
        cursor.take_words(phrase);
        "DETERMINISTIC"
    } else if let Some(phrase) = cursor.sees_one_of(&["READS SQL DATA", "CONTAINS SQL"]) {
        found.reads_data = Some(cursor.sees_words("READS"));
        cursor.take_words(phrase);
        "The access to data"
    } else if cursor.take_words("CALLED ON NULL INPUT") {
        "CALLED ON NULL INPUT"
    } else if cursor.take_words("SQL SECURITY DEFINER") {
        "SQL SECURITY"
    } else {
        return Ok(None);
    };
    Ok(Some(clause))
}

/// `DROP [TEMPORARY] FUNCTION [IF EXISTS] name`, after FUNCTION
pub fn drop(cursor: &mut Cursor, temporary: bool) -> Result<Statement> {
    let if_exists = cursor.take_words("IF EXISTS");
    Ok(Statement::Function(FunctionStatement::Drop {
        name: cursor.name()?,
        temporary,
        if_exists,
    }))
}
