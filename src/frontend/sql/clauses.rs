//! The clauses that several commands have: properties, PARTITION, and the name of a database.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::base::error::{Result, bail};
use crate::base::schema::{Name, PartitionSpec, PartitionValue, Properties};
use crate::base::types::time_of_day::MAX_TIME_PRECISION;
use crate::base::types::{Type, same_name};

/// The words that all mean a database.
pub const DATABASE_WORDS: &[&str] = &["DATABASE", "SCHEMA", "NAMESPACE"];

/// The words that may stand before a partition's value, and the types that they name.
const LITERAL_TYPES: [(&str, Type); 5] = [
    ("DATE", Type::Date),
    ("TIME", Type::Time(MAX_TIME_PRECISION)),
    ("TIMESTAMP", Type::Timestamp),
    ("TIMESTAMP_LTZ", Type::Timestamp),
    ("TIMESTAMP_NTZ", Type::TimestampNtz),
];

impl Cursor<'_> {
    /// `[{FROM | IN} database]`
    pub fn take_in_database(&mut self) -> Result<Option<Name>> {
        if self.take_one_of(&["FROM", "IN"]) {
            self.name().map(Some)
        } else {
            Ok(None)
        }
    }

    /// A quoted string, or a dotted name.
    pub fn property_key(&mut self) -> Result<String> {
        match self.take_string() {
            Some(key) => Ok(key),
            None => Ok(self.name()?.0.join(".")),
        }
    }

    /// `(key [=] value, ...)`
    pub fn properties(&mut self) -> Result<Properties> {
        let mut properties = Properties::new();
        self.parenthesized(|cursor| {
            let key = cursor.property_key()?;
            cursor.take(Token::Eq);
            let Some(value) = cursor.constant()? else {
                return cursor.expected("a value that is not NULL");
            };
            if properties.contains_key(&key) {
                bail!("DUPLICATE_KEY", "The key `{key}` is given twice.");
            }
            properties.insert(key, value);
            Ok(())
        })?;
        Ok(properties)
    }

    /// `[PARTITION (column [= value], ...)]`
    pub fn take_partition_spec(&mut self) -> Result<Option<PartitionSpec>> {
        if *self.peek(1) != Token::LParen || !self.take_words("PARTITION") {
            return Ok(None);
        }
        let entries = self.parenthesized(|cursor| {
            let column = cursor.identifier()?;
            let value = if cursor.take(Token::Eq) {
                Some(cursor.partition_value()?)
            } else {
                None
            };
            Ok((column, value))
        })?;
        for (index, (column, _)) in entries.iter().enumerate() {
            if entries[..index]
                .iter()
                .any(|(earlier, _)| same_name(earlier, column))
            {
                bail!(
                    "DUPLICATE_KEY",
                    "The partition column `{column}` is given twice."
                );
            }
        }
        Ok(Some(PartitionSpec(entries)))
    }

    /// `[PARTITION (column = value, ...)]`, for a command that adds or deletes. There, a column
    /// without a value would choose all partitions.
    pub fn take_valued_partition_spec(&mut self) -> Result<Option<PartitionSpec>> {
        let Some(spec) = self.take_partition_spec()? else {
            return Ok(None);
        };
        if let Some((column, _)) = spec.0.iter().find(|(_, value)| value.is_none()) {
            bail!(
                "INVALID_SQL_SYNTAX.EMPTY_PARTITION_VALUE",
                "The partition column `{column}` needs a value here."
            );
        }
        Ok(Some(spec))
    }

    fn partition_value(&mut self) -> Result<PartitionValue> {
        let data_type = match LITERAL_TYPES
            .into_iter()
            .find(|(word, _)| self.take_words(word))
        {
            Some((_, data_type)) => data_type,
            None => Type::String,
        };
        let is_number = matches!(self.peek(0), Token::Number(..) | Token::Minus);
        let mut text = self.constant()?;
        if is_number {
            // A number stands for its value, so 01 names the partition '1' of a STRING column.
            text = text.as_deref().map(without_leading_zeros);
        }
        Ok(PartitionValue { text, data_type })
    }

    /// A string, a number or a truth value, as text. NULL is `None`.
    fn constant(&mut self) -> Result<Option<String>> {
        if self.take_words("NULL") {
            return Ok(None);
        }
        if self.sees_words("TRUE") || self.sees_words("FALSE") {
            return Ok(Some(self.identifier()?.to_lowercase()));
        }

        self.take_one_of(&["DATE", "TIMESTAMP"]);
        let is_negative = self.take(Token::Minus);
        let text = match self.peek(0) {
            Token::Number(number, _) => {
                let sign = if is_negative { "-" } else { "" };
                let digits = number.trim_end_matches(char::is_alphabetic);
                format!("{sign}{digits}")
            }
            Token::SingleQuotedString(text) if !is_negative => text.clone(),
            _ => return self.expected("a quoted string or a number"),
        };
        self.parser.advance_token();
        Ok(Some(text))
    }
}

/// Writes a number with no zeros before its first digit, and with at least one digit before a
/// point.
fn without_leading_zeros(number: &str) -> String {
    let sign = if number.starts_with('-') { "-" } else { "" };
    let digits = number[sign.len()..].trim_start_matches('0');
    if digits.starts_with(|first: char| first.is_ascii_digit()) {
        format!("{sign}{digits}")
    } else {
        format!("{sign}0{digits}")
    }
}
