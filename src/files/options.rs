//! A table's OPTIONS, under Spark's names and with Spark's defaults, except for `mode`.

use encoding_rs::Encoding;

use super::Format;
use crate::error::{Error, Result, did_you_mean, error};
use crate::sql::Properties;
use crate::types::time::Zone;

/// What to do with a row that does not fit the table.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Fail,
    Nulls,
    Drop,
}

#[derive(Clone)]
pub struct Options {
    pub header: bool,
    pub separator: u8,
    /// Whether the user chose the separator.
    pub has_separator: bool,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    pub skip_rows: usize,
    pub null_value: String,
    pub trim: (bool, bool),
    pub has_decimal_comma: bool,
    /// Whether a row of nothing but separators is passed over.
    pub skips_empty_rows: bool,
    pub infer_schema: bool,
    pub merge_schema: bool,
    /// Whether a Parquet file that does not say so has its dates, or its INT96 times, in the legacy calendar.
    pub date_rebase: Option<bool>,
    pub int96_rebase: Option<bool>,
    pub recursive: bool,
    /// The zone of times in text and in folders' names, in place of the session's.
    pub zone: Option<Zone>,
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    pub encoding: Option<&'static Encoding>,
    pub mode: Mode,
}

const COMMON: &str = "recursiveFileLookup timeZone";
const PARQUET: &str = "mergeSchema datetimeRebaseMode int96RebaseMode";
const JSON: &str = "multiLine mode encoding charset dateFormat timestampFormat inferSchema";
const CSV: &str = "header sep delimiter quote escape comment skipRows nullValue decimalSeparator skipEmptyRows \
    ignoreLeadingWhiteSpace ignoreTrailingWhiteSpace";

impl Options {
    /// An option that is not known is refused, since ignoring it could change what is read.
    pub fn new(format: Format, written: &Properties) -> Result<Options> {
        let known = match format {
            Format::Parquet => [COMMON, PARQUET].join(" "),
            Format::Delta if let Some(key) = written.keys().find(|key| !key.eq_ignore_ascii_case("timeZone")) => {
                let error = Error::unsupported(format_args!("the delta option `{key}`"));
                return Err(error.with_note("For an earlier version, write VERSION AS OF in the query."));
            }
            Format::Delta => "timeZone".to_owned(),
            Format::Json => [COMMON, JSON].join(" "),
            Format::Csv => [COMMON, JSON, CSV].join(" "),
        };
        let is_snappy = |key: &str| {
            format == Format::Parquet
                && key.eq_ignore_ascii_case("compression")
                && written[key].eq_ignore_ascii_case("snappy")
        };
        if let Some(key) =
            written.keys().find(|key| !is_snappy(key) && !known.split(' ').any(|name| name.eq_ignore_ascii_case(key)))
        {
            let error = Error::unsupported(format_args!("the {} option `{key}`", format.name()));
            return Err(error.with_note(format_args!(
                "It has {}.{}",
                known.replace(' ', ", "),
                did_you_mean(key, known.split(' '))
            )));
        }
        let text = |name: &str| {
            written.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
        };
        let invalid = |name: &str, wanted: &str| {
            error!(
                "INVALID_OPTION_VALUE",
                "The option `{name}` must be {wanted}, not '{}'.",
                text(name).unwrap_or_default()
            )
        };
        let flag = |name: &str| {
            text(name)
                .map_or(Ok(false), |value| value.to_lowercase().parse().map_err(|_| invalid(name, "true or false")))
        };
        let character = |name: &str, default: Option<u8>| match text(name).map(str::as_bytes) {
            None => Ok(default),
            Some([]) => Ok(None),
            Some(b"\\t") => Ok(Some(b'\t')),
            Some([character]) => Ok(Some(*character)),
            Some(_) => Err(invalid(name, "one ASCII character")),
        };
        let separator = character("sep", character("delimiter", None)?)?;
        let encoding = ["encoding", "charset"].into_iter().find_map(|name| Some((name, text(name)?)));
        let encoding = encoding
            .map(|(name, label)| {
                Encoding::for_label(label.as_bytes())
                    .ok_or_else(|| invalid(name, "an encoding such as UTF-8 or windows-1252"))
            })
            .transpose()?;
        let is_legacy = |name: &str| match text(name).map(str::to_uppercase).as_deref() {
            None => Ok(None),
            Some("LEGACY") => Ok(Some(true)),
            Some("CORRECTED") => Ok(Some(false)),
            Some(_) => Err(invalid(name, "LEGACY or CORRECTED")),
        };
        flag("multiLine")?;
        Ok(Options {
            header: flag("header")?,
            separator: separator.unwrap_or(b','),
            has_separator: separator.is_some(),
            quote: character("quote", Some(b'"'))?,
            escape: character("escape", None)?,
            comment: character("comment", None)?,
            skip_rows: text("skipRows")
                .map_or(Ok(0), str::parse)
                .map_err(|_| invalid("skipRows", "a number of rows"))?,
            null_value: text("nullValue").unwrap_or_default().to_owned(),
            trim: (flag("ignoreLeadingWhiteSpace")?, flag("ignoreTrailingWhiteSpace")?),
            has_decimal_comma: match text("decimalSeparator") {
                None | Some(".") => false,
                Some(",") => true,
                Some(_) => return Err(invalid("decimalSeparator", "'.' or ','")),
            },
            skips_empty_rows: flag("skipEmptyRows")?,
            infer_schema: flag("inferSchema")?,
            merge_schema: flag("mergeSchema")?,
            date_rebase: is_legacy("datetimeRebaseMode")?,
            int96_rebase: is_legacy("int96RebaseMode")?,
            recursive: flag("recursiveFileLookup")?,
            zone: text("timeZone")
                .map(|name| Zone::parse(name).ok_or_else(|| invalid("timeZone", "a zone such as Asia/Tokyo or +09:00")))
                .transpose()?,
            date_format: text("dateFormat").map(str::to_owned),
            timestamp_format: text("timestampFormat").map(str::to_owned),
            encoding: encoding.filter(|encoding| *encoding != encoding_rs::UTF_8),
            mode: match text("mode").map(str::to_uppercase).as_deref() {
                None | Some("FAILFAST") => Mode::Fail,
                Some("PERMISSIVE") => Mode::Nulls,
                Some("DROPMALFORMED") => Mode::Drop,
                Some(_) => return Err(invalid("mode", "FAILFAST, PERMISSIVE or DROPMALFORMED")),
            },
        })
    }
}
