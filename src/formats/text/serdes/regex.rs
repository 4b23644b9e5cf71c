//! RegexSerDe, in which each group of a pattern is a column. A line that the pattern does not match
//! as a whole is a row of NULLs.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use itertools::Itertools;

use super::primitives::{Primitives, strings};
use super::{LineParser, Text};
use crate::base::error::{Error, Result, bail};
use crate::base::types::Type;
use crate::expr::Column;
use crate::formats::Options;
use crate::functions::java_regex::{JavaRegex, Match, Purpose};

const PATTERN: &str = "input.regex";
const IGNORES_CASE: &str = "input.regex.case.insensitive";
pub const PROPERTIES: &[&str] = &[PATTERN, IGNORES_CASE];

pub fn compile(options: &Options) -> Result<JavaRegex> {
    let Some(pattern) = options.text(PATTERN) else {
        bail!(
            "INVALID_OPTION_VALUE",
            "RegexSerDe needs the property '{PATTERN}'."
        );
    };
    // A pattern is checked by itself, since the group around it could close one that is open.
    JavaRegex::new(pattern, Purpose::Test)?;
    let flags = if options.flag(IGNORES_CASE)? {
        "si"
    } else {
        "s"
    };
    JavaRegex::new(&format!(r"\A(?{flags}:{pattern})\z"), Purpose::Capture)
}

pub fn cannot_write() -> Error {
    Error::unsupported("writing through RegexSerDe, which only reads. Use LOAD DATA")
}

pub struct RegexParser {
    regex: JavaRegex,
    primitives: Primitives,
    column_count: usize,
    /// The wanted columns with their indexes.
    wanted: Vec<(usize, Column)>,
}

impl RegexParser {
    pub fn new(
        options: &Options,
        primitives: Primitives,
        column_count: usize,
        wanted: Vec<(usize, Column)>,
    ) -> Result<RegexParser> {
        Ok(RegexParser {
            regex: compile(options)?,
            primitives,
            column_count,
            wanted,
        })
    }

    fn match_line<'t>(&self, line: &'t str) -> Result<Option<Match<'t>>> {
        let found = self.regex.matches(line).next().transpose()?;
        if let Some(found) = &found
            && found.group_count() != self.column_count + 1
        {
            bail!(
                "INVALID_OPTION_VALUE",
                "The table has {} columns, and its '{PATTERN}' has {} groups.",
                self.column_count,
                found.group_count() - 1
            );
        }
        Ok(found)
    }

    /// This serde differs from the others in two rules. Whatever is not `true` is false, and an
    /// integer has no fraction.
    fn build(&self, mut texts: Vec<Text>, column: &Column) -> Result<ArrayRef> {
        match &column.data_type {
            Type::String => return Ok(strings(texts.into_iter(), column.length.as_deref())),
            Type::Boolean => {
                let values = texts
                    .iter()
                    .map(|text| text.map(|text| text.eq_ignore_ascii_case(b"true")));
                return Ok(Arc::new(values.collect::<BooleanArray>()));
            }
            data_type if data_type.is_integral() => {
                for text in &mut texts {
                    text.take_if(|text| text.contains(&b'.'));
                }
            }
            _ => {}
        }
        self.primitives.parse(&texts, &column.data_type)
    }
}

impl LineParser for RegexParser {
    fn parse(&self, lines: &[&[u8]]) -> Result<Vec<ArrayRef>> {
        let lines = lines
            .iter()
            .map(|line| String::from_utf8_lossy(line))
            .collect_vec();
        let matches: Vec<_> = lines
            .iter()
            .map(|line| self.match_line(line))
            .try_collect()?;
        let mut arrays = Vec::new();
        for (index, column) in &self.wanted {
            let groups = matches
                .iter()
                .map(|found| found.as_ref()?.captured(index + 1));
            let texts = groups.map(|group| group.map(str::as_bytes)).collect();
            arrays.push(self.build(texts, column)?);
        }
        Ok(arrays)
    }
}
