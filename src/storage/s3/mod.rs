//! Amazon S3 and the servers that speak its protocol.

mod config;
mod http;
mod profile;

use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, resolve_bucket_region};

use super::bucket::{Bucket, Service, is_plain_name, is_printable_ascii, with_timeout};
use super::connection::{Connection, variable};
use super::runtime::wait;
use super::vended::Credential;
use super::{Scheme, Store};
use crate::base::error::{Result, bail};
use config::Signing;
use profile::Profile;

pub const SCHEME: Scheme = Scheme {
    names: &["s3", "s3a", "s3n"],
    title: "S3",
    check_host: check_bucket_name,
    usual_host: str::to_owned,
    connect,
};

const SERVICE: Service = Service {
    title: "S3",
    bucket_word: "bucket",
    denied_class: "S3_ACCESS_DENIED",
    failed_class: "S3_REQUEST_FAILED",
    configuration_class: "INVALID_S3_CONFIGURATION",
    how_to_give_keys: "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or fs.s3a.access.key and \
                       fs.s3a.secret.key, or AWS_PROFILE.",
    how_to_give_region: "Set AWS_REGION or fs.s3a.endpoint.region.",
};

/// How the names of the settings for S3 start.
const SETTINGS_PREFIX: &str = "fs.s3a.";

fn check_bucket_name(scheme: &str, name: &str) -> Result<()> {
    if !is_plain_name(name) {
        // The name may hold a secret, and so is not repeated.
        bail!(
            "INVALID_LOCATION",
            "A location in S3 is {scheme}://bucket/path. Keys go in AWS_* variables or fs.s3a.* \
             settings."
        );
    }
    Ok(())
}

fn access(connection: &Connection) -> Result<config::Access> {
    let options = config::with_site_options(
        connection.session.below(SETTINGS_PREFIX),
        connection.site.below(SETTINGS_PREFIX),
        |name| variable(name).is_some(),
    );
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    config::access(connection.host, &options, variables)
}

fn connect(connection: &Connection) -> Result<Arc<dyn Store>> {
    let name = connection.host;
    let access = access(connection)?;
    let profile = Profile::selected()?;
    let renewable = match (&connection.vended, access.signing) {
        (Some(vended), _) => Some(vended.clone()),
        (None, Signing::Profile) => Some(profile.credentials()?),
        (None, Signing::AnyProfile) => profile.credentials_if_any()?,
        (None, Signing::Nothing | Signing::Configured) => None,
    };
    let is_signed = renewable.is_some() || access.signing == Signing::Configured;

    let mut builder = access.builder.with_skip_signature(!is_signed);
    if let Some(credentials) = &renewable {
        builder = builder.with_credentials(credentials.provider(to_library));
    } else if !is_signed {
        // These are never sent. Without any, the library would be ready to ask the metadata address.
        builder = builder.with_access_key_id("").with_secret_access_key("");
    }

    let endpoint = match access.endpoint.or(profile.endpoint) {
        Some(written) => Some(SERVICE.endpoint(&written, access.uses_tls)?),
        None => None,
    };
    if let Some(endpoint) = &endpoint {
        builder = builder
            .with_config(AmazonS3ConfigKey::S3Endpoint, endpoint)
            .with_allow_http(endpoint.starts_with("http://"));
    }
    let amazon_bucket = endpoint.is_none().then_some(name);
    let client = with_region(builder, amazon_bucket, profile.region)?
        .build()
        .map_err(|cause| {
            SERVICE.invalid(format_args!("S3 cannot be reached like this: {cause}."))
        })?;
    Ok(Arc::new(Bucket {
        service: &SERVICE,
        name: name.to_owned(),
        client: Arc::new(client),
        endpoint: endpoint.unwrap_or_else(|| "Amazon S3".to_owned()),
        is_signed,
        renewable,
        has_vended_credentials: connection.vended.is_some(),
    }))
}

/// Gives the builder a region if it has none. That of a bucket at Amazon is looked up, since a
/// profile's region is only where its user mostly works.
fn with_region(
    builder: AmazonS3Builder,
    amazon_bucket: Option<&str>,
    of_profile: Option<String>,
) -> Result<AmazonS3Builder> {
    if builder
        .get_config_value(&AmazonS3ConfigKey::Region)
        .is_some()
    {
        return Ok(builder);
    }
    let looked_up = match amazon_bucket.map(str::to_owned) {
        Some(bucket) => wait(look_up_region(bucket))?,
        None => None,
    };
    Ok(match looked_up.or(of_profile) {
        Some(region) => builder.with_region(region),
        None => builder,
    })
}

async fn look_up_region(bucket: String) -> Option<String> {
    let options = Default::default();
    let region = with_timeout(resolve_bucket_region(&bucket, &options));
    region.await.ok()
}

fn to_library(credential: Credential) -> Option<AwsCredential> {
    let Credential::S3 {
        access_key,
        secret_key,
        session_token,
    } = credential
    else {
        return None;
    };
    let token = session_token.filter(|token| !token.is_empty());
    let is_sound =
        is_printable_ascii(&access_key) && token.as_deref().is_none_or(is_printable_ascii);
    is_sound.then_some(AwsCredential {
        key_id: access_key,
        secret_key,
        token,
    })
}
