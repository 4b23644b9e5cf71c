//! SQL functions, as Spark 4 keeps them in a metastore.
//!
//! Hive knows only functions that are Java classes, with the files that they need. So Spark gives
//! a SQL function a class that does not exist, and cuts a JSON object with its definition into the
//! URIs of files, each after its number in three digits.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location as Position, Token};
use itertools::Itertools;
use serde_json::json;

use super::changes::USER;
use super::changes::calls::named;
use super::changes::columns::{MAX_VALUE_LENGTH, ascii_json, split};
use super::changes::creation::{SPARK_VERSION, context_parameters, now_in_seconds};
use super::thrift::FaultKind::{Meta, NoSuchObject};
use super::thrift::fields::{function, resource};
use super::thrift::{Client, Fault, Method, RESULT, Record, Value};
use super::{keys, views};
use crate::base::error::{Error, Result, bail, error};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::types::syntax::{data_type, parse_stored_type, stored_text_parser, take_word};
use crate::base::types::{quote_name, quote_text};
use crate::catalog::{FunctionParameter, Returns, SqlFunction, TableName};

const GET_FUNCTIONS: Method = Method::reading("get_functions", &[Meta]);
const GET_FUNCTION: Method = Method::reading("get_function", &[Meta, NoSuchObject]);

/// The class of every SQL function, and the start of the keys of its definition.
const PREFIX: &str = "sqlFunction.";
const NUMBER_DIGITS: usize = 3;
const MAX_PARTS: usize = 1000;
/// Members of Hive's `FunctionType` and `ResourceType`.
const JAVA: i32 = 1;
const FILE: i32 = 2;

/// The words with which a query can start.
const QUERY_WORDS: [&str; 5] = ["SELECT", "WITH", "VALUES", "FROM", "TABLE"];

impl Client {
    pub fn function(&self, name: &TableName) -> Result<Option<Record>> {
        let reply = Fault::unless_missing(self.call(&GET_FUNCTION, named(name)))?;
        Ok(reply.and_then(|mut reply| reply.take_record(RESULT)))
    }

    /// The names of a database's functions, in order.
    pub fn function_names(&self, database: &str) -> Result<Vec<String>> {
        let reply = self.call(&GET_FUNCTIONS, Record::new().with(1, database).with(2, "*"))?;
        Ok(reply
            .texts(RESULT)
            .map(str::to_lowercase)
            .sorted()
            .collect())
    }
}

pub fn record_of(new: &SqlFunction) -> Result<Record> {
    let text = ascii_json(&json!(properties_of(new)));
    let parts = split(&text, MAX_VALUE_LENGTH - NUMBER_DIGITS);
    if parts.len() > MAX_PARTS {
        bail!(
            "USER_DEFINED_FUNCTIONS.ROUTINE_PROPERTY_TOO_LARGE",
            "The definition of {} is too long for a metastore.",
            new.name
        );
    }
    let resources = parts.iter().enumerate().map(|(number, part)| {
        let uri = format!("{number:0NUMBER_DIGITS$}{part}");
        Record::new()
            .with(resource::TYPE, FILE)
            .with(resource::URI, uri)
    });
    Ok(Record::new()
        .with(function::NAME, &new.name.name)
        .with(function::DATABASE, &new.name.namespace)
        .with(function::CLASS, PREFIX)
        .with(function::OWNER_TYPE, USER)
        .with(function::CREATE_TIME, now_in_seconds())
        .with(function::TYPE, JAVA)
        .with(function::RESOURCES, Value::records(resources)))
}

fn properties_of(new: &SqlFunction) -> Properties {
    let mut properties = Properties::new();
    for (key, value) in context_parameters(&new.body) {
        let key = key.strip_prefix(keys::VIEW_PREFIX).unwrap_or(&key);
        properties.insert(key.to_owned(), value);
    }
    for kind in ["View", "Functions", "Variable"] {
        properties.insert(format!("referredTemp{kind}Names"), "[]".to_owned());
    }

    let mut set = |key: &str, value: String| properties.insert(format!("{PREFIX}{key}"), value);
    let is_table = matches!(new.returns, Returns::Table(_));
    let text = new.body.text.clone();
    if is_table || words(&text).next().is_some_and(is_query_word) && !text.starts_with('(') {
        set("query", text);
    } else if new.has_subquery && text.starts_with('(') {
        // `(SELECT 1) UNION (SELECT 2)` is an expression only in parentheses of its own.
        set("expression", format!("({text})"));
    } else {
        set("expression", text);
    }
    let result = match &new.returns {
        Returns::Value(data_type) => data_type.sql(),
        Returns::Table(columns) => columns
            .iter()
            .map(|column| declaration(column, None))
            .join(","),
    };
    set("returnType", result);
    if !new.parameters.is_empty() {
        let parameters = new.parameters.iter();
        let mut declarations =
            parameters.map(|one| declaration(&one.column, one.default.as_deref()));
        set("inputParam", declarations.join(", "));
    }
    if let Some(comment) = &new.comment {
        set("comment", comment.clone());
    }
    set("isTableFunc", is_table.to_string());
    set("deterministic", new.is_deterministic.to_string());
    set("containsSQL", (!new.reads_data).to_string());
    set("createTime", new.created_at.to_string());
    properties
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| !word.is_empty())
}

fn is_query_word(word: &str) -> bool {
    QUERY_WORDS.iter().any(|own| own.eq_ignore_ascii_case(word))
}

/// `name type [DEFAULT expression] [COMMENT 'text']`
fn declaration(column: &ColumnDefinition, default: Option<&str>) -> String {
    let mut parts = vec![quote_name(&column.name), column.data_type.sql()];
    parts.extend(default.map(|text| format!("DEFAULT {text}")));
    let comment = column.comment.as_deref();
    parts.extend(comment.map(|text| format!("COMMENT {}", quote_text(text))));
    parts.join(" ")
}

/// The function of a record. One that is a Java class is refused.
pub fn read_function(name: &TableName, record: &Record) -> Result<SqlFunction> {
    let class = record.text(function::CLASS).unwrap_or_default();
    if class != PREFIX {
        return Err(Error::unsupported(format_args!(
            "the function {name}, which is the Java class {class}"
        )));
    }
    let damaged = || {
        error!(
            "CORRUPTED_CATALOG_FUNCTION",
            "The metastore's definition of the function {name} cannot be read."
        )
    };
    let resources = record.records(function::RESOURCES);
    let uris = resources.filter_map(|file| file.text(resource::URI));
    let parts = uris.sorted().filter_map(|uri| uri.get(NUMBER_DIGITS..));
    let properties: Properties =
        serde_json::from_str(&parts.collect::<String>()).map_err(|_| damaged())?;
    let get = |key: &str| {
        properties
            .get(&format!("{PREFIX}{key}"))
            .map(String::as_str)
    };

    let text = get("expression").or(get("query")).ok_or_else(damaged)?;
    let result = get("returnType").ok_or_else(damaged)?;
    let returns = if get("isTableFunc") == Some("true") {
        let columns = parse_declarations(result).ok_or_else(damaged)?.into_iter();
        Returns::Table(columns.map(|declared| declared.column).collect())
    } else {
        Returns::Value(parse_stored_type(result).ok_or_else(damaged)?.0)
    };
    let parameters = parse_declarations(get("inputParam").unwrap_or_default());

    // The body's context has the keys of a view's, without their prefix.
    let mut context = Properties::from([(keys::CREATE_VERSION.into(), SPARK_VERSION.into())]);
    context.extend(get("collation").map(|name| (keys::COLLATION.to_owned(), name.to_owned())));
    for (key, value) in &properties {
        context.insert(format!("{}{key}", keys::VIEW_PREFIX), value.clone());
    }
    let reads_data = get("containsSQL") == Some("false");
    let created_at = get("createTime").and_then(|text| text.parse().ok());
    let stored_at = record.integer(function::CREATE_TIME).unwrap_or(0);
    Ok(SqlFunction {
        name: name.clone(),
        parameters: parameters.ok_or_else(damaged)?,
        returns,
        declares_types: true,
        body: views::read_view(name, text, &[], &context)?,
        comment: get("comment").map(str::to_owned),
        is_deterministic: get("deterministic") != Some("false"),
        reads_data,
        has_subquery: reads_data || words(text).any(|word| word.eq_ignore_ascii_case("SELECT")),
        created_at: created_at.unwrap_or(stored_at.saturating_mul(1000)),
    })
}

/// Parses a list of what [`declaration`] writes.
fn parse_declarations(text: &str) -> Option<Vec<FunctionParameter>> {
    let mut parser = stored_text_parser(text)?;
    let mut declarations = Vec::new();
    while parser.peek_token().token != Token::EOF {
        let Token::Word(name) = parser.next_token().token else {
            return None;
        };
        let mut column = ColumnDefinition::new(name.value, data_type(&mut parser).ok()?);
        if take_word(&mut parser, "NOT") && !take_word(&mut parser, "NULL") {
            return None;
        }
        let has_default = take_word(&mut parser, "DEFAULT");
        let default = has_default.then(|| take_expression(&mut parser, text));
        if take_word(&mut parser, "COMMENT") {
            column.comment = Some(parser.parse_literal_string().ok()?);
        }
        declarations.push(FunctionParameter { column, default });
        if !parser.consume_token(&Token::Comma) {
            parser.expect_token(&Token::EOF).ok()?;
        }
    }
    Some(declarations)
}

/// Moves on to the next comma or COMMENT outside brackets, and returns the `text` up to there.
fn take_expression(parser: &mut Parser, text: &str) -> String {
    let start = offset_of(parser.peek_token().span.start, text);
    let mut end = start;
    let mut depth = 0;
    loop {
        let next = parser.peek_token();
        match &next.token {
            Token::EOF => break,
            Token::Comma if depth == 0 => break,
            Token::Word(word) if depth == 0 && word.to_string() == "COMMENT" => break,
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth -= 1,
            _ => {}
        }
        end = offset_of(next.span.end, text);
        parser.advance_token();
    }
    text[start..end].to_owned()
}

/// The index of the byte at a line and a column, which count characters from 1.
fn offset_of(position: Position, text: &str) -> usize {
    let lines = text.split_inclusive('\n');
    let earlier = lines.take((position.line as usize).saturating_sub(1));
    let line_start: usize = earlier.map(str::len).sum();
    let mut letters = text[line_start..].char_indices();
    let found = letters.nth((position.column as usize).saturating_sub(1));
    found.map_or(text.len(), |(index, _)| line_start + index)
}
