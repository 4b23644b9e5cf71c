//! Another system's CREATE TABLE, such as one that is pasted along with a table's statistics.
//!
//! Only the name, the columns and the partitioning matter. Everything else is skipped, whether or
//! not costql would understand it.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::base::error::Result;
use crate::base::schema::{ColumnDefinition, Name};
use crate::base::types::{Type, syntax};

/// What is kept of another system's CREATE TABLE.
pub struct ForeignTable {
    pub name: Name,
    pub columns: Vec<ColumnDefinition>,
    pub partitioned_by: Vec<String>,
}

/// A column in the table's list or in PARTITIONED BY, where it may have no type.
struct ListedColumn {
    name: String,
    data_type: Option<Type>,
}

pub fn table(cursor: &mut Cursor) -> Result<ForeignTable> {
    while !cursor.take_words("TABLE") && !cursor.sees_end() {
        skip_token_or_group(cursor);
    }
    cursor.take_words("IF NOT EXISTS");
    let name = cursor.name()?;
    let mut listed = column_list(cursor)?;

    let mut partitioned_by = Vec::new();
    while !cursor.sees_end() {
        if let Some(partitioning) = cursor.take_clause("PARTITIONED BY", column_list)? {
            partitioned_by = partitioning
                .iter()
                .map(|column| column.name.clone())
                .collect();
            listed.extend(partitioning);
        } else {
            skip_token_or_group(cursor);
        }
    }

    let columns = listed
        .into_iter()
        .filter_map(|column| Some(ColumnDefinition::new(column.name, column.data_type?)))
        .collect();
    Ok(ForeignTable {
        name,
        columns,
        partitioned_by,
    })
}

fn column_list(cursor: &mut Cursor) -> Result<Vec<ListedColumn>> {
    let items = cursor.parenthesized(list_item)?;
    Ok(items.into_iter().flatten().collect())
}

/// One item of a list of columns. Gives `None` for a constraint, or a transform such as `days(ts)`.
fn list_item(cursor: &mut Cursor) -> Result<Option<ListedColumn>> {
    if cursor.take_one_of(&["CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY"])
        || *cursor.peek(1) == Token::LParen
    {
        skip_rest_of_item(cursor);
        return Ok(None);
    }
    let name = cursor.identifier()?;
    let data_type = if cursor.sees_end_of_item() {
        None
    } else {
        Some(column_type(cursor)?)
    };
    skip_rest_of_item(cursor);
    Ok(Some(ListedColumn { name, data_type }))
}

/// A column's type. One that costql lacks, such as GEOMETRY, counts as BINARY.
fn column_type(cursor: &mut Cursor) -> Result<Type> {
    if let Some(data_type) = cursor.parser.maybe_parse(syntax::data_type)? {
        return Ok(data_type);
    }
    // A comma between angle brackets belongs to the type, and does not end the item.
    let mut open_brackets = 0;
    while !cursor.sees(Token::EOF) && (open_brackets > 0 || !cursor.sees_end_of_item()) {
        match cursor.peek(0) {
            Token::Lt => open_brackets += 1,
            Token::Gt => open_brackets -= 1,
            Token::ShiftRight => open_brackets -= 2,
            _ => {}
        }
        skip_token_or_group(cursor);
    }
    Ok(Type::Binary)
}

fn skip_rest_of_item(cursor: &mut Cursor) {
    while !cursor.sees(Token::EOF) && !cursor.sees_end_of_item() {
        skip_token_or_group(cursor);
    }
}

/// Skips one token, or if that is `(`, everything up to and including the matching `)`.
fn skip_token_or_group(cursor: &mut Cursor) {
    let mut depth = 0;
    loop {
        match cursor.peek(0) {
            Token::EOF => return,
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            _ => {}
        }
        cursor.parser.advance_token();
        if depth <= 0 {
            return;
        }
    }
}
