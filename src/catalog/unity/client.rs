//! Sends one request to a server, with its token, and says why that failed.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Method, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::config::{Server, invalid_configuration};
use crate::base::error::{Error, ErrorClass, Result, error, root_cause_text};
use crate::base::interrupt;
use crate::base::network::is_loopback;
use crate::base::settings::secrets::REDACTED;
use crate::storage::runtime::wait;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// A server that sends nothing for this long is taken for dead.
const MAX_SILENCE: Duration = Duration::from_secs(8);
/// This ends an answer that only trickles.
const MAX_REQUEST_TIME: Duration = Duration::from_secs(30);
/// The pauses before each new try at a busy server, in milliseconds.
const RETRY_PAUSES: [u64; 4] = [100, 200, 400, 800];
/// A server that asks for a longer pause is not waited for.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: usize = 64 << 20;
/// An error quotes so many characters of what a server says.
const MAX_QUOTED_LENGTH: usize = 400;
/// The specification leaves an error's body open. Servers explain themselves in these fields.
const EXPLANATION_PLACES: [&str; 5] = [
    "/message",
    "/error/message",
    "/detail",
    "/error",
    "/error_code",
];

/// The characters of a name that are percent-encoded in a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    /// It is encoded already.
    pub path: String,
    pub query: Vec<(&'static str, String)>,
    pub body: Option<Value>,
}

impl Request {
    pub fn get(path: String) -> Request {
        Request {
            method: Method::GET,
            path,
            query: Vec::new(),
            body: None,
        }
    }

    pub fn with_body(method: Method, path: String, body: Value) -> Request {
        Request {
            method,
            body: Some(body),
            ..Request::get(path)
        }
    }

    pub fn with(mut self, parameter: &'static str, value: &str) -> Request {
        self.query.push((parameter, value.to_owned()));
        self
    }
}

/// Why a request gave no result.
pub struct Failure {
    /// `None` if the server did not answer.
    pub status: Option<StatusCode>,
    /// The server's own explanation, fit to be shown. `None` unless it answered as its API does.
    pub explanation: Option<String>,
    error: Error,
}

pub type Answer<T> = Result<T, Failure>;

impl Failure {
    /// Whether the object does not exist. A wrong URL gives 404 too, but not the API's error.
    pub fn is_missing(&self) -> bool {
        self.status == Some(StatusCode::NOT_FOUND) && self.explanation.is_some()
    }

    pub fn is_denied(&self) -> bool {
        self.status == Some(StatusCode::FORBIDDEN)
    }

    /// Whether the server has no such resource, or no such object in it.
    pub fn is_not_offered(&self) -> bool {
        let statuses = [
            StatusCode::NOT_FOUND,
            StatusCode::METHOD_NOT_ALLOWED,
            StatusCode::NOT_IMPLEMENTED,
        ];
        self.status.is_some_and(|own| statuses.contains(&own))
    }

    /// Whether the server would not do this for any token.
    pub fn is_inapplicable(&self) -> bool {
        self.is_not_offered() || self.status == Some(StatusCode::BAD_REQUEST)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure {
            status: None,
            explanation: None,
            error,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        failure.error
    }
}

/// One server as one token sees it. It has no `Debug`, so that the token cannot be printed.
pub struct Client {
    server: Server,
    /// Loading the certificates takes time, which a session that never asks should not spend.
    http: OnceLock<Result<reqwest::Client>>,
}

impl Client {
    pub fn new(server: Server) -> Arc<Client> {
        Arc::new(Client {
            server,
            http: OnceLock::new(),
        })
    }

    /// The server's URL, which holds no secret.
    pub fn address(&self) -> &str {
        self.server.address()
    }

    /// Waits for the answer, or until the statement is interrupted.
    pub fn ask<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        request: Request,
    ) -> Answer<T> {
        interrupt::checkpoint();
        let client = self.clone();
        wait(async move { client.send(&request).await })?
    }

    pub async fn send<T: DeserializeOwned>(&self, request: &Request) -> Answer<T> {
        let mut response = self.send_once(request).await?;
        for pause in RETRY_PAUSES.map(Duration::from_millis) {
            let Some(asked) = retry_after(&response) else {
                break;
            };
            tokio::time::sleep(pause.max(asked)).await;
            response = self.send_once(request).await?;
        }

        let status = response.status();
        let mut body = self.read_body(response).await?;
        if !status.is_success() {
            return Err(self.refusal(status, &body));
        }
        // A server that has done as it was told need say nothing.
        if body.is_empty() && request.method != Method::GET {
            body = b"{}".to_vec();
        }
        // The parser's message may quote a key, and so is left out.
        serde_json::from_slice(&body).map_err(|_| self.malformed().into())
    }

    pub fn malformed(&self) -> Error {
        self.error("gave an answer that is not of Unity Catalog's API")
    }

    pub fn error(&self, predicate: impl Display) -> Error {
        Error::new("UNITY_CATALOG_ERROR", self.sentence(predicate))
    }

    /// An error that any other request would meet too.
    fn unavailable(&self, predicate: impl Display) -> Error {
        Error::new(
            ErrorClass::UnityCatalogUnavailable,
            self.sentence(predicate),
        )
    }

    fn sentence(&self, predicate: impl Display) -> String {
        format!("The Unity Catalog at {} {predicate}.", self.address())
    }

    async fn send_once(&self, request: &Request) -> Result<Response> {
        let base = self.server.url()?;
        let mut url = format!("{}{}", self.address(), request.path);
        if !request.query.is_empty() {
            let pairs = request.query.iter();
            let mut pairs = pairs.map(|(name, value)| format!("{name}={}", encoded(value)));
            url = format!("{url}?{}", pairs.join("&"));
        }

        let http = self.http.get_or_init(|| http_client(base)).clone()?;
        let mut builder = http.request(request.method.clone(), url);
        if let Some(token) = self.server.token() {
            builder = builder.bearer_auth(token);
        }
        if let Some(body) = &request.body {
            builder = builder
                .header(CONTENT_TYPE, "application/json")
                .body(body.to_string());
        }
        let sent = builder.send().await;
        sent.map_err(|cause| self.unreachable(&cause))
    }

    async fn read_body(&self, mut response: Response) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        let unreachable = |cause| self.unreachable(&cause);
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                let limit = MAX_ANSWER_BYTES >> 20;
                return Err(self.error(format_args!("gave an answer of over {limit} MiB")));
            }
        }
        Ok(body)
    }

    fn unreachable(&self, cause: &reqwest::Error) -> Error {
        if cause.is_timeout() {
            return self.unavailable("did not answer in time");
        }
        let reason = self.quoted(&root_cause_text(cause));
        self.unavailable(format_args!("cannot be reached: {reason}"))
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> Failure {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let mut places = EXPLANATION_PLACES.iter();
        let explanation = places.find_map(|place| body.pointer(place)?.as_str());
        let explanation = explanation.map(|text| self.quoted(text));
        let said = match &explanation {
            Some(explanation) => format!("{status}: {explanation}"),
            None => status.to_string(),
        };

        let address = self.address();
        let error = match status {
            StatusCode::UNAUTHORIZED if self.server.token().is_none() => error!(
                "UNAUTHENTICATED",
                "The Unity Catalog at {address} needs a token. Set {}.", self.server.token_source
            ),
            StatusCode::UNAUTHORIZED => error!(
                "UNAUTHENTICATED",
                "The Unity Catalog at {address} does not accept the token in {} ({said}).",
                self.server.token_source
            ),
            StatusCode::FORBIDDEN => error!(
                ErrorClass::InsufficientPermissions,
                "The Unity Catalog at {address} refuses the token in {} ({said}).",
                self.server.token_source
            ),
            _ if status.is_redirection() => self.error(format_args!(
                "answered {status}. A token follows no redirect, so give the server's own URL"
            )),
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                self.unavailable(format_args!("answered {said}"))
            }
            _ => self.error(format_args!("answered {said}")),
        };
        Failure {
            status: Some(status),
            explanation,
            error,
        }
    }

    /// A server's text as an error may show it: short, on one line, and without the token.
    fn quoted(&self, text: &str) -> String {
        let text = match self.server.token() {
            Some(token) => text.replace(token, REDACTED),
            None => text.to_owned(),
        };
        let letters = text.trim().trim_end_matches('.').chars();
        letters
            .map(|letter| if letter.is_control() { ' ' } else { letter })
            .take(MAX_QUOTED_LENGTH)
            .collect()
    }
}

fn http_client(server: &Url) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("costql/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(MAX_SILENCE)
        .timeout(MAX_REQUEST_TIME);
    // A proxy would see the token of a plain request.
    if is_loopback(server) {
        builder = builder.no_proxy();
    }
    builder
        .build()
        .map_err(|cause| invalid_configuration(format!("{server} cannot be asked: {cause}.")))
}

/// The pause that a busy server asks for, or `None` if the request is not to be tried again.
fn retry_after(response: &Response) -> Option<Duration> {
    let busy = [
        StatusCode::TOO_MANY_REQUESTS,
        StatusCode::SERVICE_UNAVAILABLE,
    ];
    let header = response.headers().get(RETRY_AFTER);
    let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
    let pause = Duration::from_secs(seconds.unwrap_or(0));
    (busy.contains(&response.status()) && pause <= MAX_RETRY_AFTER).then_some(pause)
}
