//! The settings that say how stores are reached. They have Hadoop's names.

use crate::base::error::did_you_mean;

/// How their names start.
const PREFIXES: [&str; 4] = ["fs.", "dfs.", "google.cloud.auth.", "hadoop.security."];

/// The options that may follow `fs.s3a.`. `path.style.access` is accepted and not read, since a
/// request to an endpoint always names the bucket in its path.
const S3_OPTIONS: [&str; 12] = [
    "access.key",
    "secret.key",
    "session.token",
    "endpoint",
    "endpoint.region",
    "connection.ssl.enabled",
    "aws.credentials.provider",
    "encryption.algorithm",
    "encryption.key",
    "server-side-encryption-algorithm",
    "server-side-encryption.key",
    "path.style.access",
];

/// Hadoop's name for a setting, if it is one for a store. The key may start with `spark.hadoop.`,
/// which Spark strips before it passes a setting on to Hadoop.
pub fn store_option(key: &str) -> Option<&str> {
    let name = key.strip_prefix("spark.hadoop.").unwrap_or(key);
    let is_for_store = PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    is_for_store.then_some(name)
}

/// A notice for an option of S3 that costql does not read.
pub(super) fn unknown_option_notice(key: &str) -> Option<String> {
    let option = store_option(key)?.strip_prefix("fs.s3a.")?;
    // An option is set for all buckets, or for one as `bucket.NAME.option`.
    let is_known = if option.starts_with("bucket.") {
        S3_OPTIONS.iter().any(|known| option.ends_with(known))
    } else {
        S3_OPTIONS.contains(&option)
    };
    let suggestion = did_you_mean(option, S3_OPTIONS);
    (!is_known).then(|| format!("{key} has no effect here.{suggestion}"))
}
