//! Who may call a worker, and how a call gets there: the token, the version and TLS.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use datafusion::error::Result as EngineResult;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use tonic::body::Body;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};
use tower::ServiceExt;
use url::Url;

use super::network_runtime;
use crate::base::error::{Error, ErrorClass, Result, bail, error, root_cause_text};
use crate::base::network::{bare_host, is_loopback};
use crate::base::settings::secrets::CLUSTER_TOKEN;
use crate::base::settings::{TLS_CA, TLS_REQUIRED};
use crate::base::test_hooks;
use crate::base::wire;

pub const VERSION_HEADER: &str = "costql-version";
/// The HTTP/2 window of one stream. A stream that is not read must not fill the window of the
/// connection that it shares with others.
pub const STREAM_WINDOW: u32 = 1 << 20;
pub const CONNECTION_WINDOW: u32 = i32::MAX as u32;
/// An error travels in a header, and may quote a long value.
pub const MAX_HEADER_BYTES: u32 = 16 << 20;

/// The version, with a hash of the sources. A shell and its workers must have the same.
pub fn version() -> String {
    const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("COSTQL_BUILD"));
    test_hooks::feigned_version().unwrap_or_else(|| VERSION.to_owned())
}

/// `host:port`.
pub fn address_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{host}:{port}")
}

pub fn worker_lost(url: &Url, cause: impl Display) -> Error {
    let address = address_of(url);
    error!(
        ErrorClass::WorkerLost,
        "The worker {address} does not answer: {cause}."
    )
}

pub fn read_pem(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| Error::reading(path, cause))
}

/// What every call must show.
#[derive(Clone)]
pub struct Credentials {
    token: HeaderValue,
    pub version: HeaderValue,
}

impl Credentials {
    pub fn from_environment() -> Result<Self> {
        let secret = std::env::var(CLUSTER_TOKEN).unwrap_or_default();
        let secret = secret.trim();
        if secret.is_empty() {
            bail!(
                "CLUSTER_TOKEN_MISSING",
                "Set ${CLUSTER_TOKEN} to a secret that the shell and its workers share."
            );
        }
        let Ok(mut token) = HeaderValue::try_from(format!("Bearer {secret}")) else {
            bail!(
                "CLUSTER_TOKEN_MISSING",
                "${CLUSTER_TOKEN} may not hold a control character."
            );
        };
        token.set_sensitive(true);
        let version = version().try_into().map_err(Error::internal)?;
        Ok(Self { token, version })
    }

    /// Checks the headers of a call. The token comes first, and is compared in constant time.
    pub fn admit(&self, headers: &HeaderMap) -> Result<(), Status> {
        let shown = headers.get(AUTHORIZATION).map(HeaderValue::as_bytes);
        let is_token_right = shown.unwrap_or_default().ct_eq(self.token.as_bytes());
        if !bool::from(is_token_right) {
            return Err(Status::unauthenticated("The token is missing or wrong"));
        }
        if headers.get(VERSION_HEADER) != Some(&self.version) {
            return Err(Status::failed_precondition(
                "The caller is of another version",
            ));
        }
        Ok(())
    }
}

/// How a process proves itself to workers, and what it asks of them.
pub struct Security {
    pub credentials: Credentials,
    /// The certificates that a worker's must be signed by. Without any, TLS is not used.
    pub authority: Option<Vec<u8>>,
    /// Whether traffic that leaves the machine must be encrypted.
    pub needs_tls: bool,
}

/// A process's connections to workers.
pub struct Connections {
    security: Security,
    /// How long a worker may be silent.
    pub timeout: Duration,
    channels: Mutex<HashMap<Url, BoxCloneSyncChannel>>,
}

impl Connections {
    pub fn new(security: Security, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            security,
            timeout,
            channels: Mutex::default(),
        })
    }

    pub fn url_of(&self, address: &str) -> Result<Url> {
        let scheme = if self.security.authority.is_some() {
            "https"
        } else {
            "http"
        };
        Url::parse(&format!("{scheme}://{address}")).map_err(Error::internal)
    }

    /// Makes the next call to a worker connect anew.
    pub fn disconnect(&self, url: &Url) {
        self.lock_channels().remove(url);
    }

    /// Makes one of costql's own calls, and returns the answer as it starts to arrive.
    pub async fn call(&self, url: &Url, path: &str, body: Bytes) -> Result<Body> {
        let request = Request::post(path)
            .body(Body::new(Full::new(body)))
            .map_err(Error::internal)?;
        let response = self.channel(url)?.oneshot(request).await;
        let response = response.map_err(|cause| worker_lost(url, root_cause_text(&cause)))?;
        self.check_answer(url, response.headers())?;
        Ok(response.into_body())
    }

    /// Makes a call, and unpacks the whole answer.
    pub async fn ask<T: DeserializeOwned>(&self, url: &Url, path: &str, body: Bytes) -> Result<T> {
        let answer = self.call(url, path, body).await?.collect().await;
        let answer = answer.map_err(|cause| worker_lost(url, root_cause_text(&cause)))?;
        wire::unpack(&answer.to_bytes())
    }

    /// Turns a refusal or a failure in the headers of an answer into an error.
    fn check_answer(&self, url: &Url, headers: &HeaderMap) -> Result<()> {
        let address = address_of(url);
        let failure = Status::from_header_map(headers);
        if failure.as_ref().map(Status::code) == Some(Code::Unauthenticated) {
            bail!(
                "CLUSTER_TOKEN_REFUSED",
                "The worker {address} refused the token in ${CLUSTER_TOKEN}."
            );
        }

        let Some(worker_version) = headers.get(VERSION_HEADER) else {
            return Err(worker_lost(url, "something else listens there"));
        };
        if *worker_version != self.security.credentials.version {
            bail!(
                "CLUSTER_VERSION_MISMATCH",
                "The worker {address} is costql {}, and this is {}. Run the same build on both.",
                worker_version.to_str().unwrap_or_default(),
                version()
            );
        }

        let Some(failure) = failure else {
            return Ok(());
        };
        Err(match wire::envelope::open(failure.message()) {
            Some(error) => error.with_note(format_args!("This is on the worker {address}.")),
            None => worker_lost(url, failure.message()),
        })
    }

    fn lock_channels(&self) -> MutexGuard<'_, HashMap<Url, BoxCloneSyncChannel>> {
        self.channels.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The channel to a worker. It connects at its first call, and adds the credentials to each.
    fn channel(&self, url: &Url) -> Result<BoxCloneSyncChannel> {
        if let Some(channel) = self.lock_channels().get(url) {
            return Ok(channel.clone());
        }
        let Credentials { token, version } = self.security.credentials.clone();
        let add_credentials = move |mut request: Request<Body>| {
            request.headers_mut().insert(AUTHORIZATION, token.clone());
            request
                .headers_mut()
                .insert(VERSION_HEADER, version.clone());
            request
        };
        let _entered = network_runtime()?.enter();
        let channel = self
            .endpoint(url)?
            .connect_lazy()
            .map_request(add_credentials);

        let mut channels = self.lock_channels();
        let entry = channels.entry(url.clone());
        Ok(entry.or_insert(BoxCloneSyncChannel::new(channel)).clone())
    }

    fn endpoint(&self, url: &Url) -> Result<Endpoint> {
        let mut endpoint = Endpoint::from_shared(url.to_string()).map_err(Error::internal)?;
        if let Some(authority) = &self.security.authority {
            let config = ClientTlsConfig::new()
                .ca_certificate(Certificate::from_pem(authority))
                .domain_name(bare_host(url));
            endpoint = endpoint.tls_config(config).map_err(|cause| {
                let cause = root_cause_text(&cause);
                error!("CLUSTER_TLS_FAILED", "TLS cannot be set up: {cause}.")
            })?;
        } else if self.security.needs_tls && !is_loopback(url) {
            bail!(
                "CLUSTER_TLS_REQUIRED",
                "{} is not on this machine, and the token and the rows would go there in the \
                 clear. Set {}, or {} = false.",
                address_of(url),
                TLS_CA.name,
                TLS_REQUIRED.name
            );
        }
        Ok(endpoint
            .connect_timeout(self.timeout)
            .http2_keep_alive_interval(self.timeout / 4)
            .keep_alive_timeout(self.timeout)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .http2_max_header_list_size(MAX_HEADER_BYTES))
    }
}

/// Lets `datafusion-distributed` reach workers through the same connections.
pub struct ChannelSource(pub Arc<Connections>);

#[async_trait::async_trait]
impl ChannelResolver for ChannelSource {
    async fn get_worker_client_for_url(&self, url: &Url) -> EngineResult<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(self.0.channel(url)?))
    }
}
