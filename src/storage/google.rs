//! Google Cloud Storage, by the settings of its Hadoop connector.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, StaticCredentialProvider};
use serde_json::{Value, json};

use super::bucket::{
    Bucket, RETRIES, Service, TRANSFER_TIMEOUT, is_plain_name, is_printable_ascii,
};
use super::connection::{Connection, variable};
use super::vended::Credential;
use super::{Scheme, Store};
use crate::base::error::{Error, Result, bail};

pub const SCHEME: Scheme = Scheme {
    names: &["gs"],
    title: "Google Cloud Storage",
    check_host: check_bucket_name,
    usual_host: str::to_owned,
    connect,
};

const SERVICE: Service = Service {
    title: "Google Cloud Storage",
    bucket_word: "bucket",
    denied_class: "GCS_ACCESS_DENIED",
    failed_class: "GCS_REQUEST_FAILED",
    configuration_class: "INVALID_GCS_CONFIGURATION",
    how_to_give_keys: "Set GOOGLE_APPLICATION_CREDENTIALS or \
                       fs.gs.auth.service.account.json.keyfile.",
    how_to_give_region: "Check fs.gs.storage.root.url.",
};

/// Where `gcloud auth application-default login` leaves its credentials, in the home folder.
const DEFAULT_CREDENTIALS: &str = ".config/gcloud/application_default_credentials.json";

enum SignIn {
    Anonymous,
    /// A JSON file of a service account or of a user.
    File(PathBuf),
    /// What such a file holds for a service account.
    ServiceAccount(String),
    /// The account of the machine, from the metadata address.
    ComputeEngine,
}

fn check_bucket_name(scheme: &str, name: &str) -> Result<()> {
    if !is_plain_name(name) {
        bail!(
            "INVALID_LOCATION",
            "A location in Google Cloud Storage is {scheme}://bucket/path."
        );
    }
    Ok(())
}

/// The connector takes each setting for signing in under two prefixes.
fn auth_setting<'a>(connection: &'a Connection, name: &str) -> Option<&'a str> {
    let own = connection.setting(&format!("fs.gs.auth.{name}"));
    own.or_else(|| connection.setting(&format!("google.cloud.auth.{name}")))
}

fn application_default() -> Option<SignIn> {
    let of_gcloud = || Some(PathBuf::from(variable("HOME")?).join(DEFAULT_CREDENTIALS));
    let named = variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    let file = named.or_else(|| of_gcloud().filter(|file| file.exists()));
    file.map(SignIn::File)
}

fn sign_in(connection: &Connection) -> Result<SignIn> {
    let setting = |name| auth_setting(connection, name);
    let key_file = setting("service.account.json.keyfile").map(|file| SignIn::File(file.into()));
    let inline_key = setting("service.account.private.key").map(|key| {
        let account = json!({
            "private_key": key.replace("\\n", "\n"),
            "private_key_id": setting("service.account.private.key.id").unwrap_or_default(),
            "client_email": setting("service.account.email").unwrap_or_default(),
        });
        SignIn::ServiceAccount(account.to_string())
    });

    let Some(kind) = setting("type") else {
        if setting("null.enable").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
            return Ok(SignIn::Anonymous);
        }
        let given = key_file.or(inline_key).or_else(application_default);
        return Ok(given.unwrap_or(SignIn::Anonymous));
    };
    let given = match kind.to_ascii_uppercase().as_str() {
        "UNAUTHENTICATED" => Some(SignIn::Anonymous),
        "COMPUTE_ENGINE" => Some(SignIn::ComputeEngine),
        "APPLICATION_DEFAULT" => application_default(),
        "SERVICE_ACCOUNT_JSON_KEYFILE" => key_file,
        _ => return Err(Error::unsupported(format_args!("fs.gs.auth.type={kind}"))),
    };
    given.ok_or_else(|| {
        SERVICE.invalid(format_args!(
            "fs.gs.auth.type is {kind}, but there is no file of credentials. {}",
            SERVICE.how_to_give_keys
        ))
    })
}

fn with_file(
    builder: GoogleCloudStorageBuilder,
    file: PathBuf,
) -> Result<GoogleCloudStorageBuilder> {
    // The name is not repeated, since the key itself is often given in its place.
    let text = std::fs::read_to_string(&file).map_err(|cause| {
        SERVICE.invalid(format_args!(
            "The file of Google credentials cannot be read: {cause}."
        ))
    })?;
    let document: Value = serde_json::from_str(&text).unwrap_or_default();
    match document["type"].as_str() {
        None | Some("service_account") => Ok(builder.with_service_account_key(text)),
        Some("authorized_user") => Ok(builder.with_application_credentials(file.to_string_lossy())),
        Some(kind) => Err(Error::unsupported(format_args!(
            "Google credentials of the type {kind}"
        ))),
    }
}

/// A builder with credentials, and whether it signs its requests.
fn signed_in(connection: &Connection) -> Result<(GoogleCloudStorageBuilder, bool)> {
    let builder = GoogleCloudStorageBuilder::new();
    if let Some(vended) = &connection.vended {
        return Ok((builder.with_credentials(vended.provider(to_library)), true));
    }
    Ok(match sign_in(connection)? {
        SignIn::Anonymous => {
            // Without a token, the library would ask the metadata address for one before a write.
            let bearer = String::new();
            let none = Arc::new(StaticCredentialProvider::new(GcpCredential { bearer }));
            (
                builder.with_credentials(none).with_skip_signature(true),
                false,
            )
        }
        SignIn::File(file) => (with_file(builder, file)?, true),
        SignIn::ServiceAccount(key) => (builder.with_service_account_key(key), true),
        SignIn::ComputeEngine => (builder, true),
    })
}

fn connect(connection: &Connection) -> Result<Arc<dyn Store>> {
    let (builder, is_signed) = signed_in(connection)?;
    let mut builder = builder
        .with_bucket_name(connection.host)
        .with_retry(RETRIES)
        .with_config(
            GoogleConfigKey::Client(ClientConfigKey::Timeout),
            TRANSFER_TIMEOUT,
        );

    let named = connection.setting("fs.gs.storage.root.url");
    let endpoint = match (named, variable("STORAGE_EMULATOR_HOST")) {
        (Some(url), _) => Some(SERVICE.endpoint(url, true)?),
        (None, Some(emulator)) => Some(SERVICE.endpoint(&emulator, false)?),
        (None, None) => None,
    };
    if let Some(endpoint) = &endpoint {
        let allows_http = endpoint.starts_with("http://").to_string();
        builder = builder.with_base_url(endpoint).with_config(
            GoogleConfigKey::Client(ClientConfigKey::AllowHttp),
            allows_http,
        );
    }

    // The library's message may quote the key.
    let client = builder.build().map_err(|_| {
        SERVICE.invalid("The Google credentials are not a service account's key, nor a user's.")
    })?;
    Ok(Arc::new(Bucket {
        service: &SERVICE,
        name: connection.host.to_owned(),
        client: Arc::new(client),
        endpoint: endpoint.unwrap_or_else(|| SERVICE.title.to_owned()),
        is_signed,
        renewable: connection.vended.clone(),
        has_vended_credentials: connection.vended.is_some(),
    }))
}

fn to_library(credential: Credential) -> Option<GcpCredential> {
    match credential {
        Credential::GoogleToken(bearer) if is_printable_ascii(&bearer) => {
            Some(GcpCredential { bearer })
        }
        _ => None,
    }
}
