//! The profiles of `~/.aws/config` and `~/.aws/credentials`, which `aws-config` reads and follows.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::Region;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::ProvideCredentials;
use itertools::Itertools;

use super::{SERVICE, http};
use crate::base::error::{Error, Result, causes, error};
use crate::base::settings::secrets::{REDACTED, is_secret};
use crate::storage::bucket::is_plain_name;
use crate::storage::connection::variable;
use crate::storage::runtime::wait;
use crate::storage::vended::{Credential, TemporaryCredential, VendedCredentials, Vendor};

/// A `credential_process` may wait for its user, who has this long.
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(60);
/// Where a role is assumed if no region is named.
const DEFAULT_REGION: &str = "us-east-1";
/// A profile has credentials if it has one of these.
const CREDENTIAL_PROPERTIES: [&str; 7] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "role_arn",
    "credential_process",
    "sso_account_id",
    "web_identity_token_file",
    "login_session",
];

/// The profile that `AWS_PROFILE` names, or else the default one.
#[derive(Clone)]
pub struct Profile {
    name: String,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    has_credentials: bool,
    /// Why it cannot be used. That matters only to one who has no other credentials.
    fault: Option<Error>,
}

impl Profile {
    pub fn selected() -> Result<Profile> {
        let named = variable("AWS_PROFILE");
        let mut profile = Profile {
            name: named.clone().unwrap_or_else(|| "default".to_owned()),
            region: None,
            endpoint: None,
            has_credentials: false,
            fault: None,
        };
        let name = profile.name.clone();
        let loaded = wait(async move {
            let files = Default::default();
            let system = Default::default();
            let environment = Default::default();
            aws_config::profile::load(&system, &environment, &files, Some(name.into())).await
        })?;
        let Ok(profiles) = loaded else {
            // The parser's message may quote a key.
            let message = "The files of AWS profiles are faulty. `aws configure list` shows where.";
            profile.fault = Some(SERVICE.invalid(message));
            return Ok(profile);
        };

        if let Some(name) = named.filter(|name| profiles.get_profile(name).is_none()) {
            profile.fault = Some(SERVICE.invalid(format_args!(
                "AWS_PROFILE names `{name}`, but there is no such profile."
            )));
        }
        let property = |name: &str| profiles.get(name).filter(|value| !value.is_empty());
        let region = property("region").filter(|region| is_plain_name(region));
        profile.region = region.map(str::to_owned);
        profile.endpoint = property("endpoint_url").map(str::to_owned);
        profile.has_credentials = CREDENTIAL_PROPERTIES
            .iter()
            .any(|name| property(name).is_some());
        Ok(profile)
    }

    /// Signs in, unless the profile has no credentials.
    pub fn credentials_if_any(&self) -> Result<Option<Arc<VendedCredentials>>> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        if !self.has_credentials {
            return Ok(None);
        }
        let vendor = self.clone();
        let first = wait(async move { vendor.vend().await })??;
        Ok(Some(VendedCredentials::new(self.clone(), Some(first))))
    }

    pub fn credentials(&self) -> Result<Arc<VendedCredentials>> {
        self.credentials_if_any()?
            .ok_or_else(|| self.failure("it has none"))
    }

    fn failure(&self, reason: &str) -> Error {
        error!(
            SERVICE.denied_class,
            "The AWS profile `{}` gives no keys: {}.",
            self.name,
            reason.trim_end_matches(['.', '\n'])
        )
    }
}

#[async_trait]
impl Vendor for Profile {
    /// The files are read anew each time, since another program may have put fresh keys there.
    async fn vend(&self) -> Result<TemporaryCredential> {
        let region = variable("AWS_REGION").or_else(|| self.region.clone());
        let region = region.unwrap_or_else(|| DEFAULT_REGION.to_owned());
        let configuration = ProviderConfig::without_region()
            .with_region(Some(Region::new(region)))
            .with_http_client(http::client());
        let provider = ProfileFileCredentialsProvider::builder()
            .configure(&configuration)
            .profile_name(&self.name)
            .build();

        let answer = tokio::time::timeout(SIGN_IN_TIMEOUT, provider.provide_credentials()).await;
        let answer = answer.map_err(|_| self.failure("signing in took over a minute"))?;
        let keys = answer.map_err(|cause| self.failure(&reason(&cause)))?;
        Ok(TemporaryCredential {
            credential: Credential::S3 {
                access_key: keys.access_key_id().to_owned(),
                secret_key: keys.secret_access_key().to_owned(),
                session_token: keys.session_token().map(str::to_owned),
            },
            expires: keys.expiry(),
        })
    }
}

/// The causes of an error, which may repeat what a `credential_process` has printed.
fn reason(error: &(dyn std::error::Error + 'static)) -> String {
    let shown = |cause: &(dyn std::error::Error + 'static)| {
        let text = cause.to_string();
        if is_secret("", &text) {
            REDACTED.to_owned()
        } else {
            text
        }
    };
    causes(error).map(shown).dedup().join(": ")
}
