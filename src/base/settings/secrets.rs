//! Recognizes secrets among settings, properties and options, so that none is printed or stored.
//!
//! The parser's `secrets` module uses the same patterns to find them in the text of a statement.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::schema::Properties;

/// The environment variable with the secret that a shell and its workers share.
pub const CLUSTER_TOKEN: &str = "COSTQL_CLUSTER_TOKEN";

/// What Spark shows in place of a secret.
pub const REDACTED: &str = "*********(redacted)";

/// The words that mark a secret.
const SECRET_WORDS: &str = concat!(
    // These are those of Spark's `spark.redaction.regex`.
    r"(?:secret|password|token|access[.]?key",
    // These are in the names of the clouds' other keys.
    r"|encryption\.key|account\.key|storage\.key|\.sas\.|private[._]key|storage\.connection\.string",
    r"|oauth2\.credential",
    // These start a key within Azure's signatures and connection strings.
    r"|[?&]sig=|;accountkey=)",
);

/// Compiles a pattern that ignores case, and in which `WORD` stands for any of [`SECRET_WORDS`].
pub fn secret_pattern(text: &str) -> Regex {
    let pattern = format!("(?i-u){}", text.replace("WORD", SECRET_WORDS));
    Regex::new(&pattern).expect("a valid pattern")
}

pub static SECRET_WORD: LazyLock<Regex> = LazyLock::new(|| secret_pattern("WORD"));

/// Matches a URL or a connection string with a secret in it. The one group that takes part in a
/// match ends before the secret.
pub static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    secret_pattern(concat!(
        // In `s3://id:key@bucket`, the key may hold a slash.
        r"(s3[an]?://)[\w.%-]+:[!-?A-~]*@",
        // In any other `scheme://user:password@host`, it may not.
        r"|(://)[\w.%-]*:[!-.0-?A-~]*@",
        // This is a parameter, such as `?token=abc` or `;password=abc`.
        r#"|((?:^|['"?&;])[\w.-]*WORD[\w.-]*)=[\w%]"#,
        r"|([?&]sig|;accountkey)=[\w%+/]",
    ))
});

/// Matches `password=...` or `"token": ...`, as a connection string or a document has it.
static SECRET_ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| secret_pattern(r#"WORD[\w.-]*['"]?\s*[=:]|[?&]sig=|;accountkey="#));

/// Whether a setting or a property must never be stored, nor copied into a statement.
pub fn is_secret(key: &str, value: &str) -> bool {
    SECRET_WORD.is_match(key)
        || SECRET_ASSIGNMENT.is_match(value)
        || (value.contains('@') && CREDENTIALS.is_match(value))
}

/// Whether an environment variable is a secret. Its name has `_` where a setting's has `.`.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    is_secret(&name.replace('_', "."), value)
}

/// The value of a setting, a property or an option, as it may be shown. Like Spark, this also hides
/// a value that only mentions a secret, and any under a key with `url` in it.
pub fn shown_value<'a>(key: &str, value: &'a str) -> &'a str {
    let is_hidden = is_secret(key, value)
        || SECRET_WORD.is_match(value)
        || key.to_ascii_lowercase().contains("url");
    if is_hidden { REDACTED } else { value }
}

pub fn shown_properties(properties: &Properties) -> Properties {
    properties
        .iter()
        .map(|(key, value)| (key.clone(), shown_value(key, value).to_owned()))
        .collect()
}
