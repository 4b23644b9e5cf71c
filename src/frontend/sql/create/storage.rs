//! The grammar of the clauses that say how a table's rows lie in files: ROW FORMAT, STORED AS,
//! CLUSTERED BY and CLUSTER BY.

use datafusion::sql::sqlparser::tokenizer::Token;

use crate::base::error::{Error, Result, bail};
use crate::base::schema::{Name, Properties};
use crate::frontend::sql::cursor::Cursor;
use crate::tables::Buckets;
use crate::tables::hive::{RowFormat, StoredAs};

/// The clauses of ROW FORMAT DELIMITED, each with the properties of the serde that it sets.
const DELIMITER_CLAUSES: [(&str, &[&str]); 6] = [
    (
        "FIELDS TERMINATED BY",
        &["field.delim", "serialization.format"],
    ),
    ("ESCAPED BY", &["escape.delim"]),
    // Spark's serde knows the property only under this spelling.
    ("COLLECTION ITEMS TERMINATED BY", &["colelction.delim"]),
    ("MAP KEYS TERMINATED BY", &["mapkey.delim"]),
    ("LINES TERMINATED BY", &["line.delim"]),
    ("NULL DEFINED AS", &["serialization.null.format"]),
];

/// `DELIMITED [clause ...]` or `SERDE 'class' [WITH SERDEPROPERTIES (...)]`, after ROW FORMAT
pub fn row_format(cursor: &mut Cursor) -> Result<RowFormat> {
    if cursor.take_words("SERDE") {
        return serde_with_properties(cursor);
    }
    if !cursor.take_words("DELIMITED") {
        return cursor.expected("DELIMITED or SERDE");
    }
    let mut properties = Properties::new();
    while let Some((phrase, keys)) = DELIMITER_CLAUSES
        .iter()
        .find(|(phrase, _)| cursor.take_words(phrase))
    {
        let value = cursor.string()?;
        for key in *keys {
            if properties
                .insert((*key).to_owned(), value.clone())
                .is_some()
            {
                bail!("DUPLICATE_CLAUSES", "{phrase} is given twice.");
            }
        }
    }
    // Hive also takes the line feed by its number.
    if properties
        .get("line.delim")
        .is_some_and(|end| end != "\n" && end != "10")
    {
        return Err(Error::unsupported(
            "LINES TERMINATED BY anything but '\\n', and nor does Spark",
        ));
    }
    Ok(RowFormat {
        serde: None,
        properties,
    })
}

/// `'class' [WITH SERDEPROPERTIES (...)]`
pub fn serde_with_properties(cursor: &mut Cursor) -> Result<RowFormat> {
    let serde = Some(cursor.string()?);
    let properties = cursor.take_clause("WITH SERDEPROPERTIES", Cursor::properties)?;
    Ok(RowFormat {
        serde,
        properties: properties.unwrap_or_default(),
    })
}

/// `AS name` or `AS INPUTFORMAT 'class' OUTPUTFORMAT 'class'`, after STORED
pub fn stored_as(cursor: &mut Cursor) -> Result<StoredAs> {
    if cursor.take_words("BY") {
        let handler = cursor.property_key()?;
        return Err(Error::unsupported(format_args!(
            "tables that are STORED BY {handler}"
        )));
    }
    cursor.expect_words("AS")?;
    let Some(input_format) = cursor.take_clause("INPUTFORMAT", Cursor::string)? else {
        return Ok(StoredAs::Name(cursor.name()?.0.join(".")));
    };
    cursor.expect_words("OUTPUTFORMAT")?;
    let output_format = cursor.string()?;
    Ok(StoredAs::Classes {
        input_format,
        output_format,
    })
}

/// `(column, ...) [SORTED BY (column [ASC], ...)] INTO count BUCKETS`, after CLUSTERED BY
pub fn buckets(cursor: &mut Cursor) -> Result<Buckets> {
    let columns = cursor.parenthesized(Cursor::identifier)?;
    let sort_columns =
        cursor.take_clause("SORTED BY", |cursor| cursor.parenthesized(sort_column))?;
    cursor.expect_words("INTO")?;
    let count = bucket_count(cursor)?;
    cursor.expect_words("BUCKETS")?;
    Ok(Buckets {
        count,
        columns,
        sort_columns: sort_columns.unwrap_or_default(),
    })
}

/// `(count, column, ...)`, after the partition transform `bucket`
pub fn bucket_transform(cursor: &mut Cursor) -> Result<Buckets> {
    cursor.parser.expect_token(&Token::LParen)?;
    let count = bucket_count(cursor)?;
    cursor.parser.expect_token(&Token::Comma)?;
    let columns = cursor.list(Cursor::identifier)?;
    cursor.parser.expect_token(&Token::RParen)?;
    Ok(Buckets {
        count,
        columns,
        sort_columns: Vec::new(),
    })
}

fn bucket_count(cursor: &mut Cursor) -> Result<u32> {
    if let Token::Number(digits, _) = cursor.peek(0)
        && let Ok(count) = digits.parse()
    {
        cursor.parser.advance_token();
        return Ok(count);
    }
    cursor.expected("a number of buckets")
}

fn sort_column(cursor: &mut Cursor) -> Result<String> {
    let name = cursor.identifier()?;
    if cursor.sees_words("DESC") {
        bail!(
            "INVALID_STATEMENT_OR_CLAUSE",
            "As in Spark, buckets are sorted only in rising order, so `{name}` cannot be DESC."
        );
    }
    cursor.take_words("ASC");
    Ok(name)
}

/// `(column, ...)`, `NONE` or `AUTO`, after CLUSTER BY. With AUTO, Databricks would choose columns.
pub fn clustering(cursor: &mut Cursor) -> Result<Vec<Name>> {
    if cursor.take_one_of(&["NONE", "AUTO"]) {
        return Ok(Vec::new());
    }
    cursor.parenthesized(Cursor::name)
}
