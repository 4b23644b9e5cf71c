//! OpenCSVSerde, whose columns are all strings, and whose quotes never span lines.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder};
use itertools::Itertools;

use super::{LineEncoder, LineParser, breaks_row};
use crate::base::error::{Result, bail};
use crate::formats::{Options, WriteError};

pub const PROPERTIES: &[&str] = &["separatorChar", "quoteChar", "escapeChar"];

pub struct CsvSyntax {
    separator: char,
    quote: char,
    escape: char,
}

impl CsvSyntax {
    pub fn new(options: &Options) -> Result<CsvSyntax> {
        let first_of = |name| options.parse(name, "a character", |text| text.chars().next());
        // The serde takes its default, the double quote, to mean the backslash.
        let escape = first_of("escapeChar")?.filter(|escape| *escape != '"');
        let syntax = CsvSyntax {
            separator: first_of("separatorChar")?.unwrap_or(','),
            quote: first_of("quoteChar")?.unwrap_or('"'),
            escape: escape.unwrap_or('\\'),
        };
        let characters = [syntax.separator, syntax.quote, syntax.escape];
        if !characters
            .iter()
            .filter(|character| **character != '\0')
            .all_unique()
        {
            bail!(
                "INVALID_OPTION_VALUE",
                "The separatorChar, quoteChar and escapeChar of OpenCSVSerde must differ."
            );
        }
        Ok(syntax)
    }

    /// Gives each field of a line to `emit`, as opencsv 2.3 finds them. A field whose quote stays
    /// open is lost.
    fn split(&self, line: &[char], mut emit: impl FnMut(&str)) {
        let mut field = String::new();
        let mut is_quoted = false;
        let mut is_in_field = false;
        let mut characters = line.iter().copied().enumerate().peekable();
        while let Some((index, character)) = characters.next() {
            let can_escape = is_quoted || is_in_field;
            if character == self.escape {
                let is_escapable = |next: char| next == self.quote || next == self.escape;
                let escaped = characters.next_if(|(_, next)| can_escape && is_escapable(*next));
                field.extend(escaped.map(|(_, next)| next));
            } else if character == self.quote {
                if characters
                    .next_if(|(_, next)| can_escape && *next == self.quote)
                    .is_some()
                {
                    field.push(character);
                } else {
                    self.keep_inner_quote(line, index, &mut field);
                    is_quoted = !is_quoted;
                }
                is_in_field = !is_in_field;
            } else if character == self.separator && !is_quoted {
                emit(&field);
                field.clear();
                is_in_field = false;
            } else {
                field.push(character);
                is_in_field = true;
            }
        }
        if !is_quoted && !line.is_empty() {
            emit(&field);
        }
    }

    /// A quote in the middle of a field is text too, unless it is among the line's first three
    /// characters. After nothing but blanks, it drops those instead.
    fn keep_inner_quote(&self, line: &[char], index: usize, field: &mut String) {
        let is_inner = index > 2
            && line[index - 1] != self.separator
            && line
                .get(index + 1)
                .is_some_and(|next| *next != self.separator);
        if !is_inner {
            return;
        }
        if !field.is_empty() && field.chars().all(char::is_whitespace) {
            field.clear();
        } else {
            field.push(self.quote);
        }
    }
}

pub struct CsvParser {
    pub syntax: CsvSyntax,
    /// The indexes of the wanted columns, in rising order.
    pub wanted: Vec<usize>,
}

impl LineParser for CsvParser {
    fn parse(&self, lines: &[&[u8]]) -> Result<Vec<ArrayRef>> {
        let new_builder = |_| StringViewBuilder::with_capacity(lines.len());
        let mut builders = self.wanted.iter().map(new_builder).collect_vec();
        let mut characters = Vec::new();
        for line in lines {
            characters.clear();
            characters.extend(String::from_utf8_lossy(line).chars());
            let mut unfilled = self.wanted.iter().zip(&mut builders).peekable();
            let mut index = 0;
            self.syntax.split(&characters, |field| {
                if let Some((_, builder)) = unfilled.next_if(|(wanted, _)| **wanted == index) {
                    builder.append_value(field);
                }
                index += 1;
            });
            unfilled.for_each(|(_, builder)| builder.append_null());
        }
        let finish = |mut builder: StringViewBuilder| -> ArrayRef { Arc::new(builder.finish()) };
        Ok(builders.into_iter().map(finish).collect())
    }
}

pub struct CsvEncoder {
    pub syntax: CsvSyntax,
    /// Whether a value that would break its row is an error.
    pub checks_delimiters: bool,
}

impl LineEncoder for CsvEncoder {
    /// The serde has no NULL. As in Spark, that is an empty field, and any other is quoted.
    fn encode(
        &self,
        line: &mut Vec<u8>,
        arrays: &[ArrayRef],
        row: usize,
    ) -> Result<(), WriteError> {
        let CsvSyntax {
            separator,
            quote,
            escape,
        } = self.syntax;
        let mut fields = String::new();
        for (position, array) in arrays.iter().enumerate() {
            if position > 0 {
                fields.push(separator);
            }
            if array.is_null(row) {
                continue;
            }
            let text = array.as_string_view().value(row);
            if self.checks_delimiters && text.contains(['\n', '\r']) {
                return Err(breaks_row(text, "Replace the line breaks"));
            }
            fields.push(quote);
            for character in text.chars() {
                if character == quote || character == escape {
                    fields.push(character);
                }
                fields.push(character);
            }
            fields.push(quote);
        }
        line.extend_from_slice(fields.as_bytes());
        Ok(())
    }
}
