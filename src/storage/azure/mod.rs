//! Azure's Blob Storage and Data Lake Storage, by the settings of Hadoop's ABFS and WASB drivers.
//!
//! Every account answers at its Blob endpoint, with or without a hierarchical namespace, so all
//! four schemes go there.

mod sign_in;

use std::sync::Arc;

use object_store::ClientConfigKey;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use url::{Host, Url};

use super::bucket::{Bucket, RETRIES, Service, TRANSFER_TIMEOUT, is_plain_name};
use super::connection::{Connection, variable};
use super::{Scheme, Store};
use crate::base::error::{Result, error};

pub const SCHEME: Scheme = Scheme {
    names: &["abfss", "abfs", "wasbs", "wasb"],
    title: "Azure",
    check_host: |scheme, host| Address::parse(scheme, host).map(drop),
    usual_host,
    connect,
};

const SERVICE: Service = Service {
    title: "Azure",
    bucket_word: "container",
    denied_class: "AZURE_ACCESS_DENIED",
    failed_class: "AZURE_REQUEST_FAILED",
    configuration_class: "INVALID_AZURE_CONFIGURATION",
    how_to_give_keys: "Set fs.azure.account.key.ACCOUNT.dfs.core.windows.net, \
                       fs.azure.sas.fixed.token or AZURE_STORAGE_KEY.",
    how_to_give_region: "Check fs.azure.abfs.endpoint.",
};

/// The domains of Azure's clouds. A location may come from a catalog or a log, and credentials go
/// to no other host unless the user names it as the endpoint.
const DOMAINS: [&str; 4] = [
    "core.windows.net",
    "core.chinacloudapi.cn",
    "core.usgovcloudapi.net",
    "fabric.microsoft.com",
];

/// The parts of `container@account.dfs.core.windows.net`.
struct Address<'a> {
    container: &'a str,
    /// All that follows the `@`.
    server: &'a str,
    account: &'a str,
    /// What follows `dfs.` or `blob.`.
    domain: &'a str,
}

impl<'a> Address<'a> {
    fn parse(scheme: &str, host: &'a str) -> Result<Address<'a>> {
        let parts = host.split_once('@');
        let parts =
            parts.filter(|(container, server)| is_plain_name(container) && is_plain_name(server));
        let (container, server) = parts.ok_or_else(|| {
            // The text may hold a secret, and so is not repeated.
            error!(
                "INVALID_LOCATION",
                "A location in Azure is {scheme}://container@account.dfs.core.windows.net/path."
            )
        })?;
        let mut names = server.splitn(3, '.');
        Ok(Address {
            container,
            server,
            account: names.next().unwrap_or_default(),
            domain: names.nth(1).unwrap_or(DOMAINS[0]),
        })
    }
}

/// An account has the same files at its Blob endpoint and at its Data Lake endpoint.
fn usual_host(host: &str) -> String {
    match Address::parse(SCHEME.names[0], host) {
        Ok(Address {
            container,
            account,
            domain,
            ..
        }) => format!("{container}@{account}.dfs.{domain}").to_ascii_lowercase(),
        Err(_) => host.to_owned(),
    }
}

/// The settings and variables as they apply to one container.
struct Account<'a> {
    address: Address<'a>,
    connection: &'a Connection<'a>,
}

impl<'a> Account<'a> {
    /// The setting `name.SERVER`, under any name of this account's server.
    fn own_setting(&self, name: &str) -> Option<&'a str> {
        let Address {
            server,
            account,
            domain,
            ..
        } = self.address;
        let servers = [
            server.to_owned(),
            format!("{account}.dfs.{domain}"),
            format!("{account}.blob.{domain}"),
        ];
        let mut names = servers.iter().map(|server| format!("{name}.{server}"));
        names.find_map(|name| self.connection.setting(&name))
    }

    /// The container's setting, or else the account's, or else that of all accounts.
    fn setting(&self, name: &str) -> Option<&'a str> {
        self.own_setting(&format!("{name}.{}", self.address.container))
            .or_else(|| self.own_setting(name))
            .or_else(|| self.connection.setting(name))
    }

    /// The first of these variables that is set, unless the variables are for another account.
    fn variable(&self, names: &[&str]) -> Option<String> {
        let owner = variable("AZURE_STORAGE_ACCOUNT").or(variable("AZURE_STORAGE_ACCOUNT_NAME"));
        if owner.is_some_and(|owner| owner != self.address.account) {
            return None;
        }
        names.iter().find_map(|name| variable(name))
    }

    /// A field of `AZURE_STORAGE_CONNECTION_STRING`, unless that is for another account.
    fn connection_field(&self, name: &str) -> Option<String> {
        let text = variable("AZURE_STORAGE_CONNECTION_STRING")?;
        let field = |wanted: &str| {
            let mut fields = text.split(';').filter_map(|field| field.split_once('='));
            let (_, value) = fields.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
            Some(value.trim().to_owned())
        };
        let is_own = field("AccountName").is_none_or(|owner| owner == self.address.account);
        field(name).filter(|_| is_own)
    }

    /// The URL at which the account's containers lie.
    fn endpoint(&self) -> Result<String> {
        let Address {
            account, domain, ..
        } = self.address;
        let named = self.setting("fs.azure.abfs.endpoint").map(str::to_owned);
        let named = named
            .or_else(|| self.variable(&["AZURE_STORAGE_ENDPOINT"]))
            .or_else(|| self.connection_field("BlobEndpoint"));
        let Some(named) = named else {
            if !DOMAINS.contains(&domain) {
                return Err(SERVICE.invalid(format_args!(
                    "{} is in none of Azure's clouds. To reach it, set fs.azure.abfs.endpoint.",
                    self.address.server
                )));
            }
            return Ok(format!("https://{account}.blob.{domain}"));
        };

        let always_https = self.setting("fs.azure.always.use.https");
        let uses_tls = always_https.is_none_or(|flag| !flag.eq_ignore_ascii_case("false"));
        let endpoint = SERVICE.endpoint(&named, uses_tls)?;
        // A host such as an emulator's, which has no name of the account's, takes that in the path.
        let lacks_account = |url: Url| {
            let is_dotted = matches!(url.host(), Some(Host::Domain(name)) if name.contains('.'));
            !is_dotted && url.path() == "/"
        };
        if Url::parse(&endpoint).is_ok_and(lacks_account) {
            return Ok(format!("{endpoint}/{account}"));
        }
        Ok(endpoint.replacen(".dfs.", ".blob.", 1))
    }
}

fn connect(connection: &Connection) -> Result<Arc<dyn Store>> {
    let account = Account {
        address: Address::parse(SCHEME.names[0], connection.host)?,
        connection,
    };
    let endpoint = account.endpoint()?;
    let builder = MicrosoftAzureBuilder::new()
        .with_account(account.address.account)
        .with_container_name(account.address.container)
        .with_endpoint(endpoint.clone())
        .with_allow_http(endpoint.starts_with("http://"))
        .with_retry(RETRIES)
        .with_config(
            AzureConfigKey::Client(ClientConfigKey::Timeout),
            TRANSFER_TIMEOUT,
        );

    let signed = sign_in::with_credentials(builder.clone(), &account)?;
    let is_signed = signed.is_some();
    // The library wants credentials even so, and would ask the metadata address for them.
    let unsigned = || builder.with_sas_authorization([]).with_skip_signature(true);
    // The library's message may quote the key.
    let client = signed.unwrap_or_else(unsigned).build().map_err(|_| {
        SERVICE.invalid(format_args!(
            "The key of the account {} is not Base64, or its signature is malformed.",
            account.address.account
        ))
    })?;
    Ok(Arc::new(Bucket {
        service: &SERVICE,
        name: account.address.container.to_owned(),
        client: Arc::new(client),
        endpoint,
        is_signed,
        renewable: connection.vended.clone(),
        has_vended_credentials: connection.vended.is_some(),
    }))
}
