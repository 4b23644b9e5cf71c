//! A bucket's endpoint and credentials, from Spark's settings or else the `AWS_*` variables.

use std::collections::BTreeMap;

use object_store::ClientConfigKey;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::SERVICE;
use crate::base::error::{Error, Result};
use crate::storage::bucket::{RETRIES, TRANSFER_TIMEOUT, is_printable_ascii};

/// The settings for S3, by what follows `fs.s3a.` in their names.
type S3Options = BTreeMap<String, String>;

const PROVIDER: &str = "aws.credentials.provider";
const CREDENTIALS: [(&str, Key); 3] = [
    ("access.key", Key::AccessKeyId),
    ("secret.key", Key::SecretAccessKey),
    ("session.token", Key::Token),
];
const ADDRESSES: [(&str, Key); 2] = [
    ("endpoint.region", Key::Region),
    ("endpoint", Key::S3Endpoint),
];
/// Variables that together say where temporary keys are to be fetched. With only a part of them,
/// the library would ask the instance's metadata address.
const ROLES: [&[Key]; 3] = [
    &[Key::WebIdentityTokenFile, Key::RoleArn],
    &[Key::ContainerCredentialsRelativeUri],
    &[
        Key::ContainerCredentialsFullUri,
        Key::ContainerAuthorizationTokenFile,
    ],
];

/// How to reach one bucket.
pub struct Access {
    pub builder: AmazonS3Builder,
    /// `None` for Amazon's own.
    pub endpoint: Option<String>,
    pub signing: Signing,
    /// Whether an endpoint without a scheme is reached by HTTPS.
    pub uses_tls: bool,
}

/// What requests are signed with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signing {
    Nothing,
    /// The keys or the role that the builder has.
    Configured,
    Profile,
    /// A profile if there is one with credentials, and else nothing.
    AnyProfile,
}

/// The settings as they apply to one bucket.
struct BucketOptions<'a> {
    bucket: &'a str,
    all: &'a S3Options,
}

impl BucketOptions<'_> {
    /// The bucket's own setting, or else that of all buckets. An empty one counts as not given.
    fn get(&self, name: &str) -> Option<&str> {
        let for_bucket = self.all.get(&format!("bucket.{}.{name}", self.bucket));
        let value = for_bucket.or(self.all.get(name))?;
        (!value.is_empty()).then_some(value.as_str())
    }
}

/// Adds those of the `site` files' options that neither a setting nor a variable overrules. Keys
/// belong together, so any key that is given overrules them all.
pub fn with_site_options(
    mut options: S3Options,
    mut site: S3Options,
    is_variable_set: impl Fn(&str) -> bool,
) -> S3Options {
    if options.contains_key("access.key") || is_variable_set("AWS_ACCESS_KEY_ID") {
        for (name, _) in CREDENTIALS {
            site.remove(name);
        }
        site.remove(PROVIDER);
    }
    if is_variable_set("AWS_ENDPOINT_URL") || is_variable_set("AWS_ENDPOINT_URL_S3") {
        site.remove("endpoint");
    }
    if is_variable_set("AWS_REGION") {
        site.remove("endpoint.region");
    }
    site.append(&mut options);
    site
}

pub fn access(
    bucket: &str,
    options: &S3Options,
    variables: impl Iterator<Item = (String, String)>,
) -> Result<Access> {
    let options = BucketOptions {
        bucket,
        all: options,
    };
    refuse_assumed_role(&options)?;
    let builder = configure(&options, variables);
    check_characters(&builder)?;
    let builder = with_encryption(builder, &options)?;

    let uses_tls = options
        .get("connection.ssl.enabled")
        .is_none_or(|flag| !flag.eq_ignore_ascii_case("false"));
    let for_s3 = builder.get_config_value(&Key::S3Endpoint);
    Ok(Access {
        endpoint: for_s3.or(builder.get_config_value(&Key::Endpoint)),
        signing: signing(&builder, &options),
        uses_tls,
        builder,
    })
}

/// Refuses Hadoop's way to take on a role, since requests would be made in another name than the
/// user meant.
fn refuse_assumed_role(options: &BucketOptions) -> Result<()> {
    let providers = options.get(PROVIDER).unwrap_or_default();
    if providers.contains("AssumedRoleCredentialProvider") {
        let refusal = Error::unsupported("AssumedRoleCredentialProvider");
        return Err(refusal.with_note("Name the role in an AWS profile, as its role_arn."));
    }
    Ok(())
}

/// Applies the variables and then the settings, which so come first.
fn configure(
    options: &BucketOptions,
    variables: impl Iterator<Item = (String, String)>,
) -> AmazonS3Builder {
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(options.bucket)
        .with_retry(RETRIES)
        .with_config(Key::Client(ClientConfigKey::Timeout), TRANSFER_TIMEOUT);

    let settings_have_keys =
        options.get("access.key").is_some() || options.get("secret.key").is_some();
    for (name, value) in variables {
        if !name.starts_with("AWS_") || value.is_empty() {
            continue;
        }
        let Ok(key) = name.to_ascii_lowercase().parse::<Key>() else {
            continue;
        };
        // A token belongs to the keys that it came with.
        let is_credential = CREDENTIALS.iter().any(|(_, credential)| *credential == key);
        if !(is_credential && settings_have_keys) {
            builder = builder.with_config(key, value);
        }
    }

    for (name, key) in CREDENTIALS.into_iter().chain(ADDRESSES) {
        if let Some(value) = options.get(name) {
            builder = builder.with_config(key, value);
        }
    }
    builder
}

/// Has the server encrypt what is written as the settings say. Hadoop has two names for each.
fn with_encryption(builder: AmazonS3Builder, options: &BucketOptions) -> Result<AmazonS3Builder> {
    let algorithm = options.get("encryption.algorithm");
    let Some(algorithm) = algorithm.or(options.get("server-side-encryption-algorithm")) else {
        return Ok(builder);
    };
    let key = options.get("encryption.key");
    let key = key.or(options.get("server-side-encryption.key"));
    // The library does not export the type of this key.
    let with_kind = |builder: AmazonS3Builder, kind: &str| {
        let name = "aws_server_side_encryption"
            .parse()
            .map_err(Error::internal)?;
        Ok(builder.with_config(name, kind))
    };
    match (algorithm.to_ascii_uppercase().as_str(), key) {
        ("AES256", _) => with_kind(builder, "AES256"),
        ("SSE-KMS", None) => with_kind(builder, "aws:kms"),
        ("DSSE-KMS", None) => with_kind(builder, "aws:kms:dsse"),
        ("SSE-KMS", Some(key)) => Ok(builder.with_sse_kms_encryption(key)),
        ("DSSE-KMS", Some(key)) => Ok(builder.with_dsse_kms_encryption(key)),
        ("SSE-C", Some(key)) => Ok(builder.with_ssec_encryption(key)),
        _ => Err(SERVICE.invalid(
            "fs.s3a.encryption.algorithm must be AES256, SSE-KMS or DSSE-KMS, or SSE-C with \
             fs.s3a.encryption.key. costql does not encrypt on the client.",
        )),
    }
}

/// Refuses values that cannot go into the header of a request.
fn check_characters(builder: &AmazonS3Builder) -> Result<()> {
    let keys = CREDENTIALS.iter().map(|(_, key)| key).chain([&Key::Region]);
    let mut values = keys.filter_map(|key| builder.get_config_value(key));
    if !values.all(|value| is_printable_ascii(&value)) {
        return Err(SERVICE.invalid(
            "A key, the session token or the region for S3 holds a blank or a character that is \
             not ASCII.",
        ));
    }
    Ok(())
}

fn signing(builder: &AmazonS3Builder, options: &BucketOptions) -> Signing {
    let is_set = |key: &Key| builder.get_config_value(key).is_some();
    // This is a list of Java classes, which are tried in turn.
    let providers = options.get(PROVIDER).unwrap_or_default();
    let first = providers.split(',').next().unwrap_or_default();
    let is_profile = |class: &str| class.contains("Profile") && !class.contains("Instance");

    let skips_signature = builder.get_config_value(&Key::SkipSignature);
    if first.contains("Anonymous") || skips_signature.as_deref() == Some("true") {
        return Signing::Nothing;
    }
    if is_profile(first) {
        return Signing::Profile;
    }
    let has_keys = is_set(&Key::AccessKeyId) || is_set(&Key::SecretAccessKey);
    let has_role = ROLES.iter().any(|keys| keys.iter().all(is_set));
    if has_keys || has_role {
        return Signing::Configured;
    }
    // The cloud's metadata address is asked only on request: elsewhere it takes long to give no
    // answer.
    let mut classes = providers.split(',');
    match classes.find(|class| is_profile(class) || class.contains("Instance")) {
        Some(class) if !is_profile(class) => Signing::Configured,
        _ => Signing::AnyProfile,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access_with(options: &[(&str, &str)], variables: &[(&str, &str)]) -> Access {
        let owned = |(name, value): &(&str, &str)| (name.to_string(), value.to_string());
        access(
            "b",
            &options.iter().map(owned).collect(),
            variables.iter().map(owned),
        )
        .unwrap()
    }

    #[test]
    fn without_keys_or_a_role_nobody_is_asked_for_any() {
        for variable in [
            ("AWS_ACCESS_KEY_ID", ""),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "token"),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://localhost"),
        ] {
            assert_eq!(access_with(&[], &[variable]).signing, Signing::AnyProfile);
        }
        for (provider, signing) in [
            ("IAMInstanceCredentialsProvider", Signing::Configured),
            ("InstanceProfileCredentialsProvider", Signing::Configured),
            ("ProfileCredentialsProvider", Signing::Profile),
        ] {
            assert_eq!(access_with(&[(PROVIDER, provider)], &[]).signing, signing);
        }
    }

    #[test]
    fn a_role_that_would_be_ignored_is_refused() {
        let class = "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider";
        let options = S3Options::from([(PROVIDER.to_owned(), class.to_owned())]);
        let refusal = access("b", &options, std::iter::empty()).err().unwrap();
        assert!(refusal.to_string().contains("role_arn"), "{refusal}");
    }

    #[test]
    fn a_buckets_settings_come_before_the_others_and_those_before_the_variables() {
        let options = [
            ("access.key", "all"),
            ("bucket.b.access.key", "own"),
            ("endpoint", "host:9"),
        ];
        let access = access_with(
            &options,
            &[
                ("AWS_SESSION_TOKEN", "t"),
                ("AWS_ENDPOINT_URL_S3", "http://other"),
            ],
        );
        let keys = CREDENTIALS.map(|(_, key)| access.builder.get_config_value(&key));
        assert_eq!(
            (keys, access.endpoint.as_deref()),
            ([Some("own".into()), None, None], Some("host:9"))
        );
    }
}
