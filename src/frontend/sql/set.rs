//! SET and RESET. Their keys and values are not SQL tokens, so they are read from the raw text.

use std::sync::LazyLock;

use regex::Regex;

use super::ast::Expr;
use super::comments::without_comments;
use super::intervals::standard_interval;
use super::parse_expr;
use super::statement::{Set, Statement, Use};
use crate::base::error::{Result, bail};
use crate::base::settings::TIME_ZONE;
use crate::base::types::Type;
use crate::base::types::time::{MICROS_PER_SECOND, Zone, offset_text};

/// SET or RESET, after any comments.
static VERB: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?is)^\s*(?:--[^\n]*\n\s*|/\*.*?\*/\s*)*?(?<reset>re)?set\b";
    Regex::new(pattern).expect("a valid pattern")
});

/// What follows SET in `SET TIME ZONE 'UTC'`, `SET TIME ZONE LOCAL` and
/// `SET TIME ZONE INTERVAL 2 HOURS`.
static TIME_ZONE_FORM: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?is)^time\s+zone\s+(?:['"](?<zone>.*)['"]|local|(?<offset>interval\b.*))$"#;
    Regex::new(pattern).expect("a valid pattern")
});

/// What follows SET in `SET CATALOG name`.
static CATALOG_FORM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?is)^catalog\s+(?<name>[^=\s].*)$").expect("a valid pattern"));

/// The names that Databricks SQL has for settings of Spark's.
const DATABRICKS_KEYS: [(&str, &str); 2] = [
    ("ansi_mode", "spark.sql.ansi.enabled"),
    (
        "legacy_time_parser_policy",
        "spark.sql.legacy.timeParserPolicy",
    ),
];

/// What follows SET in `SET VAR v = 1` and `SET VARIABLE (a, b) = ...`, but not in `SET var = 1`.
static VARIABLE_FORM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^var(?:iable)?(?:\s*[(`]|\s+[^=\s])").expect("a valid pattern")
});

/// Parses `text` if it is SET or RESET of settings.
pub fn parse(text: &str) -> Result<Option<Statement>> {
    // Many statements can be ruled out without compiling the pattern.
    if !text
        .trim_start()
        .starts_with(['s', 'S', 'r', 'R', '-', '/'])
    {
        return Ok(None);
    }
    let Some(verb) = VERB.captures(text) else {
        return Ok(None);
    };
    let rest = without_comments(&text[verb[0].len()..]);
    let rest = rest.trim().trim_end_matches(';').trim_end();

    let statement = if verb.name("reset").is_none() {
        if VARIABLE_FORM.is_match(rest) {
            return Ok(None);
        }
        match CATALOG_FORM.captures(rest) {
            Some(form) => Statement::Use(Use::CatalogOf(form["name"].to_owned())),
            None => Statement::Set(set(rest)?),
        }
    } else if rest.is_empty() {
        Statement::Reset(None)
    } else {
        Statement::Reset(Some(key(rest)?))
    };
    Ok(Some(statement))
}

/// Parses what follows SET.
fn set(text: &str) -> Result<Set> {
    if text.is_empty() {
        return Ok(Set::ListAssigned);
    }
    if text == "-v" {
        return Ok(Set::ListAll);
    }
    if let Some(form) = TIME_ZONE_FORM.captures(text) {
        let zone = match (form.name("zone"), form.name("offset")) {
            (Some(zone), _) => zone.as_str().to_owned(),
            (_, Some(offset)) => zone_at_offset(offset.as_str())?,
            // A session starts in UTC, whatever the machine's zone is.
            _ => Zone::UTC.to_string(),
        };
        return Ok(Set::Assign(TIME_ZONE.name.to_owned(), zone));
    }
    match text.split_once('=') {
        Some((name, value)) => Ok(Set::Assign(
            key(name)?,
            value.trim().trim_matches('`').to_owned(),
        )),
        None => Ok(Set::Show(key(text)?)),
    }
}

/// The name of the zone that is ahead of UTC by an interval literal.
fn zone_at_offset(interval: &str) -> Result<String> {
    if let Expr::TypedString(literal) = parse_expr(interval)?
        && let Some((micros, Type::DayTime(..))) = standard_interval(&literal)
        && micros % MICROS_PER_SECOND == 0
        && let Ok(seconds) = i32::try_from(micros / MICROS_PER_SECOND)
        && Zone::parse(&offset_text(seconds)).is_some()
    {
        return Ok(if seconds == 0 {
            "Z".to_owned()
        } else {
            offset_text(seconds)
        });
    }
    bail!(
        "INVALID_INTERVAL_FORMAT.TIMEZONE_INTERVAL_OUT_OF_RANGE",
        "The offset of a time zone must be whole seconds, and at most 18 hours."
    )
}

fn key(text: &str) -> Result<String> {
    let text = text.trim();
    if let Some(quoted) = text
        .strip_prefix('`')
        .and_then(|rest| rest.strip_suffix('`'))
    {
        return Ok(quoted.to_owned());
    }
    let is_allowed = |character: char| character.is_alphanumeric() || "_.:-".contains(character);
    if text.is_empty() || text.starts_with('-') || !text.chars().all(is_allowed) {
        bail!(
            "INVALID_SET_SYNTAX",
            "Expected SET, SET key, SET key=value or RESET key. A key with other characters needs \
             backticks."
        );
    }
    let mut renamed = DATABRICKS_KEYS.into_iter();
    let renamed = renamed.find(|(name, _)| name.eq_ignore_ascii_case(text));
    Ok(renamed.map_or(text, |(_, key)| key).to_owned())
}
