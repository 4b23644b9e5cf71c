//! The ways to sign in to an account. Settings come before variables.

use object_store::azure::{AzureCredential, MicrosoftAzureBuilder as Builder};
use percent_encoding::percent_decode_str;

use super::{Account, SERVICE};
use crate::base::error::{Error, Result};
use crate::storage::bucket::is_printable_ascii;
use crate::storage::connection::variable;
use crate::storage::vended::Credential;

const ACCOUNT_KEY: &str = "fs.azure.account.key";
const FIXED_SIGNATURE: &str = "fs.azure.sas.fixed.token";
const CLIENT_ID: &str = "fs.azure.account.oauth2.client.id";

/// The builder with credentials, or `None` if there are none.
pub(super) fn with_credentials(builder: Builder, account: &Account) -> Result<Option<Builder>> {
    if let Some(vended) = &account.connection.vended {
        return Ok(Some(builder.with_credentials(vended.provider(to_library))));
    }
    // This is WASB's name for a container's signature.
    let of_container = account.own_setting(&format!("fs.azure.sas.{}", account.address.container));
    let signature = of_container.or(account.setting(FIXED_SIGNATURE));
    let key = account.setting(ACCOUNT_KEY);

    let kind = account.setting("fs.azure.account.auth.type");
    let signed = match (kind.map(str::to_ascii_lowercase).as_deref(), key, signature) {
        (Some("oauth"), ..) => with_oauth(builder, account)?,
        (Some("sas"), _, None) => return Err(missing(FIXED_SIGNATURE)),
        (Some("sas"), _, Some(signature)) | (None, None, Some(signature)) => {
            with_signature(builder, signature)?
        }
        (Some("sharedkey") | None, Some(key), _) => builder.with_access_key(key),
        (Some("sharedkey") | None, None, _) => return from_variables(builder, account),
        (Some(kind), ..) => {
            let setting = format!("fs.azure.account.auth.type={kind}");
            return Err(Error::unsupported(setting));
        }
    };
    Ok(Some(signed))
}

fn missing(name: &str) -> Error {
    SERVICE.invalid(format_args!(
        "This fs.azure.account.auth.type needs {name}, which is not set."
    ))
}

/// The parameters of a shared access signature. A `+` in it is Base64's, and no blank.
fn signature_parameters(signature: &str) -> Option<Vec<(String, String)>> {
    let decoded = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let parameters = signature.trim().trim_start_matches('?').split('&');
    parameters
        .filter(|parameter| !parameter.is_empty())
        .map(|parameter| {
            let (name, value) = parameter.split_once('=')?;
            Some((decoded(name)?, decoded(value)?))
        })
        .collect()
}

fn with_signature(builder: Builder, signature: &str) -> Result<Builder> {
    let parameters = signature_parameters(signature).ok_or_else(|| {
        SERVICE.invalid("The shared access signature is not written as the query of a URL.")
    })?;
    Ok(builder.with_sas_authorization(parameters))
}

fn with_oauth(builder: Builder, account: &Account) -> Result<Builder> {
    let required = |name| account.setting(name).ok_or_else(|| missing(name));
    let provider = required("fs.azure.account.oauth.provider.type")?;
    match provider.rsplit('.').next().unwrap_or_default() {
        "ClientCredsTokenProvider" => {
            let endpoint = required("fs.azure.account.oauth2.client.endpoint")?;
            let endpoint = SERVICE.endpoint(endpoint, true)?;
            let start = endpoint.split_once("/oauth2/");
            let parts = start.and_then(|(start, _)| start.rsplit_once('/'));
            let parts = parts.filter(|(authority, _)| authority.contains("://"));
            let (authority, tenant) = parts.ok_or_else(|| {
                SERVICE.invalid(
                    "fs.azure.account.oauth2.client.endpoint must look like \
                     https://login.microsoftonline.com/TENANT/oauth2/token.",
                )
            })?;
            let secret = required("fs.azure.account.oauth2.client.secret")?;
            Ok(builder
                .with_authority_host(authority)
                .with_client_secret_authorization(required(CLIENT_ID)?, secret, tenant))
        }
        "WorkloadIdentityTokenProvider" => {
            let file = account.setting("fs.azure.account.oauth2.token.file");
            let file = file.unwrap_or("/var/run/secrets/azure/tokens/azure-identity-token");
            let authority = account.setting("fs.azure.account.oauth2.msi.authority");
            Ok(with_authority(builder, authority)?
                .with_client_id(required(CLIENT_ID)?)
                .with_tenant_id(required("fs.azure.account.oauth2.msi.tenant")?)
                .with_federated_token_file(file))
        }
        // With no other credentials, the library asks the metadata address.
        "MsiTokenProvider" => {
            let mut builder = builder;
            if let Some(client) = account.setting(CLIENT_ID) {
                builder = builder.with_client_id(client);
            }
            if let Some(endpoint) = account.setting("fs.azure.account.oauth2.msi.endpoint") {
                builder = builder.with_msi_endpoint(SERVICE.endpoint(endpoint, false)?);
            }
            Ok(builder)
        }
        other => Err(Error::unsupported(format_args!("Azure's {other}"))),
    }
}

fn with_authority(builder: Builder, authority: Option<&str>) -> Result<Builder> {
    Ok(match authority {
        Some(authority) => builder.with_authority_host(SERVICE.endpoint(authority, true)?),
        None => builder,
    })
}

/// Takes the variables that Azure's own tools read.
fn from_variables(builder: Builder, account: &Account) -> Result<Option<Builder>> {
    let key = account.variable(&["AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"]);
    if let Some(key) = key.or_else(|| account.connection_field("AccountKey")) {
        return Ok(Some(builder.with_access_key(key)));
    }
    let signature = account.variable(&["AZURE_STORAGE_SAS_TOKEN"]);
    if let Some(signature) = signature.or_else(|| account.connection_field("SharedAccessSignature"))
    {
        return with_signature(builder, &signature).map(Some);
    }

    let (Some(client), Some(tenant)) = (variable("AZURE_CLIENT_ID"), variable("AZURE_TENANT_ID"))
    else {
        return Ok(None);
    };
    let builder = with_authority(builder, variable("AZURE_AUTHORITY_HOST").as_deref())?
        .with_client_id(client)
        .with_tenant_id(tenant);
    Ok(match variable("AZURE_CLIENT_SECRET") {
        Some(secret) => Some(builder.with_client_secret(secret)),
        None => variable("AZURE_FEDERATED_TOKEN_FILE")
            .map(|file| builder.with_federated_token_file(file)),
    })
}

fn to_library(credential: Credential) -> Option<AzureCredential> {
    match credential {
        Credential::AzureSas(text) => signature_parameters(&text).map(AzureCredential::SASToken),
        Credential::AzureToken(token) if is_printable_ascii(&token) => {
            Some(AzureCredential::BearerToken(token))
        }
        _ => None,
    }
}
