//! Spark's settings for S3, and keeping the secrets among them out of all that is printed or kept.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// The variable with the secret that a shell and its workers share.
pub const CLUSTER_TOKEN: &str = "COSTQL_CLUSTER_TOKEN";

/// Spark's word for it.
const REDACTED: &str = "*********(redacted)";

/// The name of a setting that holds a secret, or a location up to the keys in it.
static BEFORE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i-u)(fs\.s3a?\.[\w.-]*(?:secret|token|password|access\.?key|encryption\.key)[\w.-]*)|(s3[an]?://)[\w.%-]+:[!-?A-~]*@";
    Regex::new(pattern).expect("a valid pattern")
});

/// What follows `fs.s3a.` in a setting's name. Spark passes on to Hadoop what follows `spark.hadoop.`.
pub fn s3_option(key: &str) -> Option<&str> {
    key.strip_prefix("spark.hadoop.").unwrap_or(key).strip_prefix("fs.s3a.")
}

/// Whether a statement, or a setting's name, may hold or name a secret.
pub fn has_secret(text: &str) -> bool {
    BEFORE_SECRET.is_match(text)
}

/// A setting's value, as it may be shown.
pub fn shown_value<'a>(key: &str, value: &'a str) -> &'a str {
    if has_secret(key) { REDACTED } else { value }
}

/// The same for a variable of the environment.
pub fn shown_variable(name: &str, value: String) -> String {
    let is_secret = name.starts_with("AWS_") && ["ACCESS_KEY", "TOKEN"].iter().any(|part| name.contains(part));
    if is_secret || name == CLUSTER_TOKEN { REDACTED.to_owned() } else { value }
}

/// A statement without all that follows the first secret's name.
pub fn redacted(text: &str) -> Cow<'_, str> {
    match BEFORE_SECRET.captures(text).and_then(|found| found.get(1).or(found.get(2))) {
        Some(name) => format!("{} {REDACTED}", &text[..name.end()]).into(),
        None => text.into(),
    }
}
