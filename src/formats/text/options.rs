//! The OPTIONS of CSV and JSON tables, under Spark's names and with Spark's defaults, except for
//! `mode`.

use encoding_rs::Encoding;

use crate::base::error::Result;
use crate::base::types::time::Zone;
use crate::formats::Options;
use crate::functions::csv::fields::FieldSyntax;
use crate::functions::records::values::{TIME_PARSER, ValueSyntax, has_legacy_patterns};

/// The names of the options of both formats.
pub const COMMON_NAMES: &[&str] = &[
    "multiLine",
    "mode",
    "columnNameOfCorruptRecord",
    "encoding",
    "charset",
    "dateFormat",
    "timestampFormat",
    "timestampNTZFormat",
    TIME_PARSER,
    "timeFormat",
    "inferSchema",
];

pub const CSV_NAMES: &[&str] = &[
    "header",
    "sep",
    "delimiter",
    "quote",
    "escape",
    "comment",
    "skipRows",
    "nullValue",
    "emptyValue",
    "decimalSeparator",
    "skipEmptyRows",
    "ignoreLeadingWhiteSpace",
    "ignoreTrailingWhiteSpace",
    "preferDoubledQuotes",
];

pub const JSON_NAMES: &[&str] = &["readerCaseSensitive", "singleVariantColumn"];

/// What to do with a row that does not fit the table.
#[derive(Clone, Copy, PartialEq)]
pub enum ParseMode {
    /// It is an error. But a value that has one plain meaning, such as ` 1`, fits though Spark
    /// would make it NULL.
    Default,
    FailFast,
    Permissive,
    DropMalformed,
}

impl ParseMode {
    /// Whether a malformed record is an error.
    pub fn fails(self) -> bool {
        matches!(self, ParseMode::Default | ParseMode::FailFast)
    }
}

/// The options of a CSV or JSON table, with the defaults filled in.
#[derive(Clone)]
pub struct TextOptions {
    pub header: bool,
    pub separator: u8,
    /// Whether the user chose the separator.
    pub has_separator: bool,
    pub quote: Option<u8>,
    /// The user's choice of an escape character, or of having none. It is `None` without a choice.
    pub escape: Option<Option<u8>>,
    /// Whether backslashes are text in a file that does not tell.
    pub prefers_doubled_quotes: bool,
    /// Whether a record may span lines, if the user has said.
    pub multi_line: Option<bool>,
    pub comment: Option<u8>,
    pub skip_rows: usize,
    pub null_value: String,
    /// What `""` is read as.
    pub empty_value: String,
    pub trims_start: bool,
    pub trims_end: bool,
    pub has_decimal_comma: bool,
    /// Whether a row of nothing but separators is passed over.
    pub skips_empty_rows: bool,
    pub infer_schema: bool,
    /// Whether a JSON key matches a column only in the same case.
    pub is_case_sensitive: bool,
    /// The name of the one column of a table whose rows are whole JSON documents.
    pub single_variant_column: Option<String>,
    /// The zone of times in text, in place of the session's.
    pub zone: Option<Zone>,
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    pub timestamp_ntz_format: Option<String>,
    /// Whether the patterns of DATE and TIMESTAMP are those of Spark 2.
    pub has_legacy_patterns: bool,
    pub time_format: Option<String>,
    /// The files' encoding, or `None` for UTF-8.
    pub encoding: Option<&'static Encoding>,
    pub mode: ParseMode,
    /// The name of the column that gets the text of malformed records.
    pub corrupt_column: String,
}

/// As in Spark, a quote or an escape character of NUL means that there is none.
fn unless_nul(character: Option<u8>) -> Option<u8> {
    character.filter(|character| *character != 0)
}

fn encoding(options: &Options, name: &str) -> Result<Option<&'static Encoding>> {
    let parse = |label: &str| Encoding::for_label(label.as_bytes());
    options.parse(name, "an encoding such as UTF-8 or windows-1252", parse)
}

impl TextOptions {
    pub fn parse(options: &Options) -> Result<TextOptions> {
        const MODES: [(&str, ParseMode); 3] = [
            ("FAILFAST", ParseMode::FailFast),
            ("PERMISSIVE", ParseMode::Permissive),
            ("DROPMALFORMED", ParseMode::DropMalformed),
        ];
        const DECIMAL_COMMA: [(&str, bool); 2] = [(".", false), (",", true)];

        let text = |name| options.text(name).map(str::to_owned);
        let separator = options
            .character("sep")?
            .or(options.character("delimiter")?);
        let separator = separator.flatten();
        let encoding = encoding(options, "encoding")?.or(encoding(options, "charset")?);
        Ok(TextOptions {
            header: options.flag("header")?,
            separator: separator.unwrap_or(b','),
            has_separator: separator.is_some(),
            quote: options.character("quote")?.map_or(Some(b'"'), unless_nul),
            escape: options.character("escape")?.map(unless_nul),
            prefers_doubled_quotes: options.flag("preferDoubledQuotes")?,
            multi_line: options.boolean("multiLine")?,
            comment: options.character("comment")?.flatten(),
            skip_rows: options
                .parse("skipRows", "a number of rows", |text| text.parse().ok())?
                .unwrap_or(0),
            null_value: text("nullValue").unwrap_or_default(),
            empty_value: text("emptyValue").unwrap_or_default(),
            trims_start: options.flag("ignoreLeadingWhiteSpace")?,
            trims_end: options.flag("ignoreTrailingWhiteSpace")?,
            has_decimal_comma: options
                .choice("decimalSeparator", &DECIMAL_COMMA)?
                .unwrap_or(false),
            skips_empty_rows: options.flag("skipEmptyRows")?,
            infer_schema: options.flag("inferSchema")?,
            is_case_sensitive: options.boolean("readerCaseSensitive")?.unwrap_or(true),
            single_variant_column: text("singleVariantColumn"),
            zone: options.zone,
            date_format: text("dateFormat"),
            timestamp_format: text("timestampFormat"),
            timestamp_ntz_format: text("timestampNTZFormat"),
            has_legacy_patterns: has_legacy_patterns(options)?,
            time_format: text("timeFormat"),
            encoding: encoding.filter(|encoding| *encoding != encoding_rs::UTF_8),
            mode: options
                .choice("mode", &MODES)?
                .unwrap_or(ParseMode::Default),
            corrupt_column: text("columnNameOfCorruptRecord")
                .unwrap_or_else(|| "_corrupt_record".to_owned()),
        })
    }

    pub fn field_syntax(&self) -> FieldSyntax {
        FieldSyntax {
            separator: self.separator,
            quote: self.quote,
            trims_start: self.trims_start,
            trims_end: self.trims_end,
        }
    }

    /// How values are written, where `zone` is that of the times that name none.
    pub fn value_syntax(&self, zone: Zone) -> ValueSyntax {
        ValueSyntax {
            zone,
            follows_spark: self.mode != ParseMode::Default,
            has_decimal_comma: self.has_decimal_comma,
            date_format: self.date_format.clone(),
            timestamp_format: self.timestamp_format.clone(),
            timestamp_ntz_format: self.timestamp_ntz_format.clone(),
            time_format: self.time_format.clone(),
            tentative_ntz_format: self.timestamp_format.clone(),
            has_legacy_patterns: self.has_legacy_patterns,
            casts_misfits: self.has_legacy_patterns,
        }
    }
}
