//! Temporary credentials, such as a catalog vends for one table, renewed before they expire.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use object_store::CredentialProvider;
use tokio::sync::Mutex;

use crate::base::error::{Error, Result, error};

/// Credentials are renewed this long before their end, or halfway there if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

/// What lets its holder into a bucket. It has no `Debug`, so that it cannot be printed.
#[derive(Clone)]
pub enum Credential {
    S3 {
        access_key: String,
        secret_key: String,
        session_token: Option<String>,
    },
    /// A shared access signature, as the query of a URL.
    AzureSas(String),
    /// A bearer token of Microsoft Entra ID.
    AzureToken(String),
    /// An OAuth access token.
    GoogleToken(String),
}

#[derive(Clone)]
pub struct TemporaryCredential {
    pub credential: Credential,
    /// `None` if it does not expire.
    pub expires: Option<SystemTime>,
}

/// Gives out fresh credentials.
#[async_trait]
pub trait Vendor: Send + Sync {
    /// Runs on the threads of [`super::runtime`], and so must not block. Its error reaches the user
    /// as it is.
    async fn vend(&self) -> Result<TemporaryCredential>;
}

/// A vendor's latest credentials.
pub struct VendedCredentials {
    vendor: Box<dyn Vendor>,
    held: Mutex<Option<Held>>,
}

struct Held {
    temporary: TemporaryCredential,
    received: Instant,
    renew_at: Option<SystemTime>,
}

impl Held {
    fn new(temporary: TemporaryCredential) -> Held {
        let renew_at = temporary.expires.map(|end| {
            let life = end.duration_since(SystemTime::now()).unwrap_or_default();
            end - RENEWAL_MARGIN.min(life / 2)
        });
        Held {
            temporary,
            received: Instant::now(),
            renew_at,
        }
    }

    fn is_fresh(&self) -> bool {
        self.renew_at.is_none_or(|time| SystemTime::now() < time)
    }
}

impl VendedCredentials {
    /// The vendor is first asked when a request needs credentials, unless `first` is given.
    pub fn new(vendor: impl Vendor + 'static, first: Option<TemporaryCredential>) -> Arc<Self> {
        Arc::new(VendedCredentials {
            vendor: Box::new(vendor),
            held: Mutex::new(first.map(Held::new)),
        })
    }

    /// Takes credentials that were vended apart from these, unless a request is looking at them.
    pub fn replace(&self, latest: Option<TemporaryCredential>) {
        if let Ok(mut held) = self.held.try_lock() {
            *held = latest.map(Held::new);
        }
    }

    /// The credentials, renewed if they are near their end. Concurrent callers share one renewal.
    async fn current(&self) -> Result<TemporaryCredential> {
        let mut held = self.held.lock().await;
        if let Some(held) = held.as_ref().filter(|held| held.is_fresh()) {
            return Ok(held.temporary.clone());
        }
        let temporary = self.vendor.vend().await?;
        *held = Some(Held::new(temporary.clone()));
        Ok(temporary)
    }

    /// Forgets credentials that a store has refused, unless they were renewed since the request
    /// `started`.
    pub(super) async fn discard(&self, started: Instant) {
        self.held
            .lock()
            .await
            .take_if(|held| held.received <= started);
    }

    /// These credentials as `object_store` takes them. `convert` gives `None` for those that the
    /// service cannot use.
    pub(super) fn provider<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        convert: fn(Credential) -> Option<T>,
    ) -> Arc<dyn CredentialProvider<Credential = T>> {
        Arc::new(Provider {
            credentials: self.clone(),
            convert,
        })
    }
}

struct Provider<T> {
    credentials: Arc<VendedCredentials>,
    convert: fn(Credential) -> Option<T>,
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Provider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let wrapped = |error: Error| object_store::Error::Generic {
            store: "credentials",
            source: Box::new(error),
        };
        let temporary = self.credentials.current().await.map_err(wrapped)?;
        let converted = (self.convert)(temporary.credential).ok_or_else(|| {
            wrapped(error!(
                "INVALID_CREDENTIALS",
                "The temporary credentials are malformed, or are those of another cloud."
            ))
        })?;
        Ok(Arc::new(converted))
    }
}

impl<T> fmt::Debug for Provider<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("VendedCredentials")
    }
}
