//! The temporary credentials with which a table's files are read.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::api::{ROOT, RemoteName};
use super::client::{Answer, Client, Request};
use crate::base::error::{Error, Result};
use crate::storage::vended::{Credential, TemporaryCredential, VendedCredentials, Vendor};
use crate::tables::{Sources, TableId};

/// So many tables keep their connections and their logs between statements.
const MAX_CONNECTED_TABLES: u64 = 64;

/// The server's answer, in which any field may be missing. It is empty for local files.
#[derive(Deserialize)]
struct Vended {
    aws_temp_credentials: Option<AwsKeys>,
    azure_user_delegation_sas: Option<AzureSas>,
    azure_aad: Option<AzureToken>,
    gcp_oauth_token: Option<GoogleToken>,
    /// Milliseconds since 1970.
    expiration_time: Option<u64>,
}

#[derive(Deserialize)]
struct AwsKeys {
    access_key_id: Option<String>,
    secret_access_key: Option<String>,
    session_token: Option<String>,
}

#[derive(Deserialize)]
struct AzureSas {
    sas_token: Option<String>,
}

#[derive(Deserialize)]
struct AzureToken {
    aad_token: Option<String>,
}

#[derive(Deserialize)]
struct GoogleToken {
    oauth_token: Option<String>,
}

impl AwsKeys {
    fn into_credential(self) -> Option<Credential> {
        Some(Credential::S3 {
            access_key: self.access_key_id?,
            secret_key: self.secret_access_key?,
            session_token: self.session_token.filter(|token| !token.is_empty()),
        })
    }
}

impl Vended {
    fn into_credential(self) -> Option<TemporaryCredential> {
        let credential = self
            .aws_temp_credentials
            .and_then(AwsKeys::into_credential)
            .or_else(|| {
                Some(Credential::AzureSas(
                    self.azure_user_delegation_sas?.sas_token?,
                ))
            })
            .or_else(|| Some(Credential::AzureToken(self.azure_aad?.aad_token?)))
            .or_else(|| Some(Credential::GoogleToken(self.gcp_oauth_token?.oauth_token?)))?;
        let end = self.expiration_time.filter(|time| *time > 0);
        Some(TemporaryCredential {
            credential,
            expires: end.and_then(|time| UNIX_EPOCH.checked_add(Duration::from_millis(time))),
        })
    }
}

/// Asks the server for the right to read one table.
pub struct TableVendor {
    client: Arc<Client>,
    request: Request,
    name: RemoteName,
}

impl TableVendor {
    pub fn new(client: Arc<Client>, remote_id: &str, name: RemoteName) -> TableVendor {
        let path = format!("{ROOT}/temporary-table-credentials");
        let body = json!({ "table_id": remote_id, "operation": "READ" });
        TableVendor {
            client,
            request: Request::with_body(Method::POST, path, body),
            name,
        }
    }

    /// Any answer but a refusal proves that the token may read the table.
    pub fn first_credential(&self) -> Answer<Option<TemporaryCredential>> {
        let vended: Vended = self.client.ask(self.request.clone())?;
        Ok(vended.into_credential())
    }
}

#[async_trait]
impl Vendor for TableVendor {
    async fn vend(&self) -> Result<TemporaryCredential> {
        let name = &self.name;
        let vended: Vended = self.client.send(&self.request).await.map_err(|failure| {
            let note = format!("The credentials of {name} could therefore not be renewed.");
            Error::from(failure).with_note(note)
        })?;
        vended.into_credential().ok_or_else(|| {
            self.client.error(format_args!(
                "vends no credentials for {name} that costql can use, and your own keys are \
                 never used for its tables"
            ))
        })
    }
}

/// The ways to the files of the tables that the server has let a token read.
pub struct TableAccess {
    credentials: Mutex<HashMap<TableId, Arc<VendedCredentials>>>,
    connected: Cache<TableId, Arc<Sources>>,
}

impl TableAccess {
    pub fn new() -> TableAccess {
        TableAccess {
            credentials: Mutex::default(),
            connected: Cache::builder()
                .max_capacity(MAX_CONNECTED_TABLES)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
        }
    }

    fn credentials(&self) -> MutexGuard<'_, HashMap<TableId, Arc<VendedCredentials>>> {
        let locked = self.credentials.lock();
        locked.unwrap_or_else(PoisonError::into_inner)
    }

    /// A table that was allowed before takes the new credentials, since its files may have moved.
    pub fn allow(&self, id: TableId, vendor: TableVendor, latest: Option<TemporaryCredential>) {
        match self.credentials().entry(id) {
            Entry::Occupied(known) => known.get().replace(latest),
            Entry::Vacant(place) => _ = place.insert(VendedCredentials::new(vendor, latest)),
        }
    }

    /// A table's own sources, which have the session's endpoints and none of its keys.
    pub fn sources(&self, id: TableId, session: &Sources) -> Result<Arc<Sources>> {
        let credentials = self.credentials().get(&id).cloned();
        let credentials = credentials
            .ok_or_else(|| Error::internal("A table is read that its catalog has not allowed"))?;
        let connect = || Arc::new(session.with_credentials(credentials));
        let sources = self.connected.get_with(id, connect);
        sources.follow(session);
        Ok(sources)
    }
}
