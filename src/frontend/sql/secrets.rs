//! Finds secrets in the text of a statement, to keep them out of echoes, errors and the history.
//!
//! The statement may not parse, so this goes by patterns. It looks for the places where a secret
//! is given a name, and so a column that is called `token` does not count.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::comments::blank_comments;
use crate::base::settings::secrets::{CREDENTIALS, REDACTED, SECRET_WORD, secret_pattern};

/// The ways in which a statement names a secret. Each has one group, which ends before the secret.
static SECRET_NAMINGS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    let store_option = r"((?:fs\.(?:s3a?|azure|gs)|google\.cloud)\b[\w.-]*WORD[\w.-]*)";
    // A SET may start a string, for EXECUTE IMMEDIATE to run, or a list of statements in a script.
    let script_word = r"\b(?:atomic|begin|do|else|loop|repeat|then|handler\s+for\s[\w\s.,]*?)\s";
    let start = format!(r#"(?m)(?:^|[;'"]|\*/|{script_word})\s*"#);
    let key_of_set = format!(r"{start}((?:re)?set(?u:[\s`/][^=;]*?)WORD[\w.-]*)");
    let value_of_set = format!(r"{start}(set(?u:[\s`/][^=;]*))=(?u:[^;]*)WORD");
    let variable = r#"\b((?:declare|create\s+widget)\s(?u:[^=;'"]*?)WORD\w*)"#;
    // An item of USING has its value before its name.
    let argument = r"\b(execute\s+immediate)\b(?su:.*)\busing\b(?su:.*)WORD";

    // The word may stand anywhere in a list of properties, options or tags, even inside a string.
    let open_single = r"'(?:[^'\\]|\\.)*";
    let open_double = r#""(?:[^"\\]|\\.)*"#;
    let whole_items = format!(r#"(?:{open_single}'|{open_double}"|`[^`]*`|[^)'"])*"#);
    let open_string = format!("(?:{open_single}|{open_double})?");
    let in_list =
        format!(r"((?:properties|options|set\s+tags)\s*\()(?su:{whole_items}{open_string})WORD");

    [
        store_option,
        key_of_set.as_str(),
        value_of_set.as_str(),
        variable,
        argument,
        in_list.as_str(),
    ]
    .map(secret_pattern)
});

/// Whether a statement may hold a secret.
pub fn has_secret(statement: &str) -> bool {
    safe_length(statement).is_some()
}

/// A statement with its first secret, and all that follows, left out.
pub fn redacted(statement: &str) -> Cow<'_, str> {
    match safe_length(statement) {
        Some(length) => format!("{} {REDACTED}", statement[..length].trim_end()).into(),
        None => statement.into(),
    }
}

/// How many bytes of a statement come before its first secret, or `None` if it has no secret.
fn safe_length(statement: &str) -> Option<usize> {
    // Most statements need none of the longer patterns to be compiled.
    if !SECRET_WORD.is_match(statement) && !statement.contains('@') {
        return None;
    }
    // A comment may hold a secret, or stand between a secret's words, so both texts are searched.
    let with_comments = first_secret_offset(statement);
    let without_comments = first_secret_offset(&blank_comments(statement));
    with_comments.into_iter().chain(without_comments).min()
}

fn first_secret_offset(text: &str) -> Option<usize> {
    let patterns = SECRET_NAMINGS.iter().chain([&*CREDENTIALS]);
    patterns
        .filter_map(|pattern| end_of_group(pattern, text))
        .min()
}

/// Where the first group ends that takes part in the pattern's first match.
fn end_of_group(pattern: &Regex, text: &str) -> Option<usize> {
    let captures = pattern.captures(text)?;
    let group = captures.iter().skip(1).flatten().next()?;
    Some(group.end())
}
