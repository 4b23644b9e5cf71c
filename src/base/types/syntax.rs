//! The syntax of Spark's types, such as `map<string, decimal(10,2)>`.
//!
//! The SQL parser calls these rules in the middle of a statement. File formats call
//! [`parse_stored_type`] on the text that Spark keeps in a file's metadata.

use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Length;
use crate::base::types::interval::{Unit, spanning};
use crate::base::types::time_of_day::{DEFAULT_TIME_PRECISION, MAX_TIME_PRECISION};
use crate::base::types::{MAX_PRECISION, Type};

type Parsed<T> = Result<T, ParserError>;

/// A type, with the lengths of the CHARs and VARCHARs in it.
type Declared = (Type, Option<Length>);

/// What a syntax error says was expected, where a word is no type's name. sqlparser's errors are
/// only text, so this is how the SQL parser knows to give that error its own class.
pub const EXPECTED_TYPE: &str = "a data type";

/// How deeply types may nest. The limit is arbitrary, and bounds the recursion.
const MAX_NESTING: usize = 32;

/// The precision of a DECIMAL that declares none.
const DEFAULT_PRECISION: u64 = 10;

/// The unquoted word `ahead` tokens from here.
pub fn peek_word<'a>(parser: &'a Parser, ahead: usize) -> Option<&'a str> {
    match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
        _ => None,
    }
}

/// Moves past the next token if it is `word` in any letter case, and returns whether it was.
pub fn take_word(parser: &mut Parser, word: &str) -> bool {
    let found = peek_word(parser, 0).is_some_and(|next| next.eq_ignore_ascii_case(word));
    if found {
        parser.advance_token();
    }
    found
}

/// A parser for names and types in a text that Spark has stored.
pub fn stored_text_parser(text: &str) -> Option<Parser<'static>> {
    Parser::new(&TypeDialect).try_with_sql(text).ok()
}

/// Parses a type that stands alone, with the lengths of the CHARs and VARCHARs in it.
pub fn parse_stored_type(text: &str) -> Option<Declared> {
    let mut parser = stored_text_parser(text)?;
    let declared = declared_type(&mut parser).ok()?;
    parser.expect_token(&Token::EOF).ok()?;
    Some(declared)
}

/// The lengths in a type such as `char(3)` or `array<varchar(3)>`.
pub fn parse_length(text: &str) -> Option<Length> {
    let (_, length) = parse_stored_type(text)?;
    length
}

/// As much of Spark's lexical rules as a type needs.
#[derive(Debug)]
struct TypeDialect;

impl Dialect for TypeDialect {
    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }
}

/// Parses a type, and reads CHAR and VARCHAR as plain STRING.
pub fn data_type(parser: &mut Parser) -> Parsed<Type> {
    let (data_type, _) = declared_type(parser)?;
    Ok(data_type)
}

/// Parses a type, with the lengths of the CHARs and VARCHARs in it.
pub fn declared_type(parser: &mut Parser) -> Parsed<Declared> {
    let mut type_parser = TypeParser {
        parser,
        is_closed_early: false,
    };
    type_parser.parse(0)
}

struct TypeParser<'a, 'b> {
    parser: &'a mut Parser<'b>,
    /// Whether the `>` of the type being parsed has been consumed already. That happens when its
    /// last member ends in `>>`, which is one token.
    is_closed_early: bool,
}

impl TypeParser<'_, '_> {
    fn parse(&mut self, depth: usize) -> Parsed<Declared> {
        if depth > MAX_NESTING {
            return Err(ParserError::ParserError(format!(
                "Types may nest at most {MAX_NESTING} deep"
            )));
        }
        let name = peek_word(self.parser, 0)
            .unwrap_or_default()
            .to_ascii_uppercase();
        let name_token = self.parser.next_token();

        let data_type = match name.as_str() {
            "VOID" => Type::Null,
            "BOOLEAN" => Type::Boolean,
            "TINYINT" | "BYTE" => Type::TinyInt,
            "SMALLINT" | "SHORT" => Type::SmallInt,
            "INT" | "INTEGER" => Type::Int,
            "BIGINT" | "LONG" => Type::BigInt,
            "FLOAT" | "REAL" => Type::Float,
            "DOUBLE" => Type::Double,
            "STRING" => {
                self.skip_default_collation();
                Type::String
            }
            "BINARY" => Type::Binary,
            "VARIANT" => Type::Variant,
            "DATE" => Type::Date,
            "TIME" => self.parse_time(name_token)?,
            "TIMESTAMP" => {
                self.skip_timestamp_precision(name_token)?;
                self.parse_zone_clause()
            }
            "TIMESTAMP_LTZ" => {
                self.skip_timestamp_precision(name_token)?;
                Type::Timestamp
            }
            "TIMESTAMP_NTZ" => {
                self.skip_timestamp_precision(name_token)?;
                Type::TimestampNtz
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.parse_decimal(name_token)?,
            "INTERVAL" => self.parse_interval(name_token)?,
            "CHAR" | "CHARACTER" => return self.parse_limited_string(Length::Char, name_token),
            "VARCHAR" => return self.parse_limited_string(Length::Varchar, name_token),
            "ARRAY" => return self.parse_in_angle_brackets(Self::parse_array_element, depth),
            "MAP" => return self.parse_in_angle_brackets(Self::parse_map_entry, depth),
            "STRUCT" => return self.parse_in_angle_brackets(Self::parse_struct_fields, depth),
            _ => return self.parser.expected(EXPECTED_TYPE, name_token),
        };
        Ok((data_type, None))
    }

    /// Parses the `(3)` of `CHAR(3)` or `VARCHAR(3)`.
    fn parse_limited_string(
        &mut self,
        kind: fn(usize) -> Length,
        name_token: TokenWithSpan,
    ) -> Parsed<Declared> {
        let Ok(limit) = i32::try_from(self.parser.parse_precision()?) else {
            return self
                .parser
                .expected("a length that fits an INT", name_token);
        };
        self.skip_default_collation();
        Ok((Type::String, Some(kind(limit as usize))))
    }

    /// Skips `COLLATE UTF8_BINARY`, which Spark 4 writes out although it is the default.
    fn skip_default_collation(&mut self) {
        let collation = peek_word(self.parser, 1);
        let is_default = collation.is_some_and(|name| name.eq_ignore_ascii_case("UTF8_BINARY"));
        if is_default && take_word(self.parser, "COLLATE") {
            self.parser.advance_token();
        }
    }

    /// Skips the `(6)` that may follow the name of a timestamp type.
    fn skip_timestamp_precision(&mut self, name_token: TokenWithSpan) -> Parsed<()> {
        match self.parser.parse_optional_precision()? {
            None | Some(6) => Ok(()),
            Some(_) => self
                .parser
                .expected("a timestamp with 6 decimals", name_token),
        }
    }

    /// Parses the optional `WITHOUT TIME ZONE` or `WITH LOCAL TIME ZONE` after TIMESTAMP.
    fn parse_zone_clause(&mut self) -> Type {
        use Keyword::{LOCAL, TIME, WITH, WITHOUT, ZONE};
        if self.parser.parse_keywords(&[WITHOUT, TIME, ZONE]) {
            return Type::TimestampNtz;
        }
        let _optional = self.parser.parse_keywords(&[WITH, LOCAL, TIME, ZONE]);
        Type::Timestamp
    }

    /// Parses the optional `(3)` and `WITHOUT TIME ZONE` after TIME.
    fn parse_time(&mut self, name_token: TokenWithSpan) -> Parsed<Type> {
        use Keyword::{TIME, WITHOUT, ZONE};
        let precision = self.parser.parse_optional_precision()?;
        let precision = precision.unwrap_or(DEFAULT_TIME_PRECISION.into());
        if precision > MAX_TIME_PRECISION.into() {
            return self
                .parser
                .expected("a time of 0 to 9 decimals", name_token);
        }
        let _optional = self.parser.parse_keywords(&[WITHOUT, TIME, ZONE]);
        Ok(Type::Time(precision as u8))
    }

    /// Parses the optional `(10, 2)` after DECIMAL.
    fn parse_decimal(&mut self, name_token: TokenWithSpan) -> Parsed<Type> {
        let (precision, scale) = self.parser.parse_optional_precision_scale()?;
        let precision = precision.unwrap_or(DEFAULT_PRECISION);
        let scale = scale.unwrap_or(0);
        if !(1..=MAX_PRECISION.into()).contains(&precision) || scale > precision {
            let expected = "a decimal of 1 to 38 digits, with a scale no larger";
            return self.parser.expected(expected, name_token);
        }
        Ok(Type::Decimal(precision as u8, scale as u8))
    }

    /// Parses the optional `DAY` or `DAY TO SECOND` after INTERVAL.
    fn parse_interval(&mut self, name_token: TokenWithSpan) -> Parsed<Type> {
        let from = peek_word(self.parser, 0).and_then(Unit::named);
        if from.is_none() {
            return Ok(Type::CalendarInterval);
        }
        self.parser.advance_token();
        let to = if take_word(self.parser, "TO") {
            Unit::named(&self.parser.parse_identifier()?.value)
        } else {
            from
        };
        if let (Some(from), Some(to)) = (from, to)
            && let Some(interval) = spanning(from, to)
        {
            return Ok(interval);
        }
        self.parser
            .expected("an interval's units, such as DAY TO SECOND", name_token)
    }

    /// Parses the members of a nested type, and the `<` and `>` around them.
    fn parse_in_angle_brackets(
        &mut self,
        parse_members: fn(&mut Self, usize) -> Parsed<Declared>,
        depth: usize,
    ) -> Parsed<Declared> {
        self.parser.expect_token(&Token::Lt)?;
        let nested = parse_members(self, depth + 1)?;
        if self.is_closed_early {
            self.is_closed_early = false;
        } else if depth > 0 && self.parser.consume_token(&Token::ShiftRight) {
            self.is_closed_early = true;
        } else {
            self.parser.expect_token(&Token::Gt)?;
        }
        Ok(nested)
    }

    fn parse_array_element(&mut self, depth: usize) -> Parsed<Declared> {
        let (element, length) = self.parse(depth)?;
        Ok((Type::array_of(element), Length::of_members(vec![length])))
    }

    fn parse_map_entry(&mut self, depth: usize) -> Parsed<Declared> {
        let (key, key_length) = self.parse(depth)?;
        self.parser.expect_token(&Token::Comma)?;
        let (value, value_length) = self.parse(depth)?;
        let lengths = Length::of_members(vec![key_length, value_length]);
        Ok((Type::Map(key.into(), value.into()), lengths))
    }

    /// Parses a list of `name[:] type [NOT NULL] [COMMENT 'text']`, and keeps the names and types.
    fn parse_struct_fields(&mut self, depth: usize) -> Parsed<Declared> {
        let mut fields = Vec::new();
        let mut lengths = Vec::new();
        loop {
            let name = self.parser.parse_identifier()?.value;
            let _optional = self.parser.consume_token(&Token::Colon);
            let (data_type, length) = self.parse(depth)?;
            fields.push((name, data_type));
            lengths.push(length);
            if self.is_closed_early {
                break;
            }

            if take_word(self.parser, "NOT") {
                take_word(self.parser, "NULL");
            }
            if take_word(self.parser, "COMMENT") {
                self.parser.advance_token();
            }
            if !self.parser.consume_token(&Token::Comma) {
                break;
            }
        }
        Ok((Type::Struct(fields.into()), Length::of_members(lengths)))
    }
}
