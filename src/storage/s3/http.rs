//! The HTTP client with which `aws-config` signs in. Its own would bring a second TLS library.

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;

use crate::storage::runtime::MAX_SILENCE;

#[derive(Debug)]
struct Connector;

pub fn client() -> SharedHttpClient {
    http_client_fn(|_, _| SharedHttpConnector::new(Connector))
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(async move {
            let answer = send(request).await;
            answer.map_err(|cause| ConnectorError::other(cause, None))
        })
    }
}

/// Requests are few, so each has a client of its own, and a profile that needs none makes none.
async fn send(request: HttpRequest) -> Result<HttpResponse, BoxError> {
    let client = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(MAX_SILENCE)
        .build()?;
    let request = request.try_into_http1x()?;
    let request = request.map(|body| body.bytes().unwrap_or_default().to_vec());
    let answer = client.execute(request.try_into()?).await?;

    let mut response = http::Response::new(SdkBody::empty());
    *response.status_mut() = answer.status();
    *response.headers_mut() = answer.headers().clone();
    *response.body_mut() = SdkBody::from(answer.bytes().await?);
    Ok(response.try_into()?)
}
