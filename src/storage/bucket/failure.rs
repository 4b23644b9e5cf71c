//! Why a request to a bucket failed, and what the user is told.
//!
//! `object_store` keeps the types of its HTTP errors private, and shows a server's answer only in
//! their messages. [`Failure::from_library`] is the one place that reads those. All else decides by
//! the fields of a [`Failure`].

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::Bucket;
use crate::base::error::{Error, error};
use crate::storage::Location;
use crate::storage::file::changed_while_read;
use crate::storage::listing::not_found;
use crate::storage::writes::already_exists;

const UNAUTHORIZED: u16 = 401;
pub const FORBIDDEN: u16 = 403;
pub const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;
const PRECONDITION_FAILED: u16 = 412;
pub const NOT_IMPLEMENTED: u16 = 501;
const INSUFFICIENT_STORAGE: u16 = 507;

/// A server's answer can repeat the request with its token, so only its code is kept.
#[derive(Default)]
pub struct Failure {
    /// The HTTP status, if the server answered.
    pub status: Option<u16>,
    /// Whether a request failed, rather than something that a library did with its answer.
    pub is_request: bool,
    /// Whether the connection ended in the middle of a listing.
    pub broke_off: bool,
    code: ErrorCode,
    /// The server's error code or else the status with its phrase, for a message.
    answer: String,
    /// What went wrong if there was no answer, for a message.
    reason: String,
    /// An error of our own that came back through the library, such as a vendor's.
    own: Option<Box<Error>>,
}

/// Those of the services' error codes that get a message of their own.
#[derive(Clone, Copy, Default, PartialEq)]
enum ErrorCode {
    NoSuchBucket,
    InvalidAccessKey,
    WrongSignature,
    WrongRegion,
    Expired,
    OverQuota,
    /// No token was given out, so the request was never sent.
    SignInFailed,
    #[default]
    Other,
}

/// The message of a library's error, with those of its causes that it does not repeat.
fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut all = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let message = cause.to_string();
        if !all.contains(&message) {
            all = format!("{all}: {message}");
        }
    }
    all
}

fn captured<'a>(pattern: &Regex, text: &'a str) -> Option<&'a str> {
    Some(pattern.captures(text)?.get(1)?.as_str())
}

impl Failure {
    /// A failure without an answer from the server.
    pub fn new(reason: impl Into<String>) -> Failure {
        Failure {
            reason: reason.into(),
            ..Failure::default()
        }
    }

    pub fn silent(time: Duration) -> Failure {
        Failure::new(format!("it was silent for {} s", time.as_secs()))
    }

    pub fn from_library(error: &(dyn std::error::Error + 'static)) -> Failure {
        static CODE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"<Code>(\w+)</Code>").expect("a valid pattern"));
        static STATUS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"status code: ([0-9]{3}[A-Za-z ]*)").expect("a valid pattern")
        });

        let text = with_causes(error);
        let status = captured(&STATUS, &text);
        let answer = captured(&CODE, &text).or(status).unwrap_or_default();
        let code = match answer {
            _ if text.contains("performing token request") => ErrorCode::SignInFailed,
            "ExpiredToken" | "TokenRefreshRequired" => ErrorCode::Expired,
            "QuotaExceeded" | "XMinioAdminBucketQuotaExceeded" => ErrorCode::OverQuota,
            "NoSuchBucket" | "ContainerNotFound" => ErrorCode::NoSuchBucket,
            "InvalidAccessKeyId" => ErrorCode::InvalidAccessKey,
            "SignatureDoesNotMatch" => ErrorCode::WrongSignature,
            "AuthorizationHeaderMalformed" => ErrorCode::WrongRegion,
            _ if text.contains("incorrectly configured region") => ErrorCode::WrongRegion,
            _ => ErrorCode::Other,
        };
        let before_body = text.split('<').next().unwrap_or_default();
        let innermost_cause = before_body.rsplit(": ").next().unwrap_or_default();
        // Only the status of the store itself says something about a file.
        let status = status.filter(|_| code != ErrorCode::SignInFailed);
        Failure {
            status: status.and_then(|status| status[..3].parse().ok()),
            own: Error::wrapped_in(error).map(Box::new),
            is_request: text.contains("Error performing"),
            broke_off: text.contains("response body"),
            code,
            answer: answer.to_owned(),
            reason: innermost_cause.to_owned(),
        }
    }

    /// Whether fresh credentials might succeed.
    pub fn is_refusal(&self) -> bool {
        self.code == ErrorCode::Expired || matches!(self.status, Some(UNAUTHORIZED | FORBIDDEN))
    }

    /// Whether the bucket exists, and the file does not.
    pub fn is_missing_file(&self) -> bool {
        self.status == Some(NOT_FOUND) && self.code != ErrorCode::NoSuchBucket
    }

    /// Whether a write failed because its name is taken.
    pub fn is_name_taken(&self) -> bool {
        self.status == Some(PRECONDITION_FAILED)
            || (self.status == Some(CONFLICT) && self.answer == "BlobAlreadyExists")
    }

    /// The error for the user, whose write of `location` in `bucket` failed.
    pub fn explain_write(&self, bucket: &Bucket, location: &Location) -> Error {
        let Failure { answer, .. } = self;
        let Bucket {
            service, endpoint, ..
        } = bucket;
        match (self.code, self.status) {
            _ if self.is_name_taken() => already_exists(location),
            (ErrorCode::OverQuota, _) | (_, Some(INSUFFICIENT_STORAGE)) => location.write_error(
                format_args!("{endpoint} has no room for it, or a quota is used up ({answer})."),
            ),
            (ErrorCode::Other, Some(UNAUTHORIZED | FORBIDDEN)) if bucket.is_signed => error!(
                service.denied_class,
                "{endpoint} gives these keys no right to write {location} ({answer})."
            ),
            _ => self.explain(bucket, location),
        }
    }

    /// The error for the user, whose request for `location` in `bucket` failed.
    pub fn explain(&self, bucket: &Bucket, location: &Location) -> Error {
        if let Some(own) = &self.own {
            return (**own).clone();
        }
        let Failure { answer, reason, .. } = self;
        let Bucket {
            name,
            service,
            endpoint,
            ..
        } = bucket;
        match (self.code, self.status) {
            (ErrorCode::SignInFailed, _) => error!(
                service.denied_class,
                "Signing in to {} for {location} failed: {}.",
                service.title,
                if answer.is_empty() { reason } else { answer }
            ),
            (ErrorCode::NoSuchBucket, _) => error!(
                "PATH_NOT_FOUND",
                "There is no {} `{name}` at {endpoint}.", service.bucket_word
            ),
            (_, Some(NOT_FOUND)) => not_found(location),
            (_, Some(PRECONDITION_FAILED)) => changed_while_read(location),
            (_, Some(UNAUTHORIZED | FORBIDDEN)) if !bucket.is_signed => error!(
                service.denied_class,
                "{location} is not public ({answer}), and no keys were given. {}",
                service.how_to_give_keys
            ),
            (ErrorCode::InvalidAccessKey, _) => error!(
                service.denied_class,
                "{endpoint} does not know the access key ({answer})."
            ),
            (ErrorCode::WrongSignature, _) => error!(
                service.denied_class,
                "{endpoint} finds the secret key wrong ({answer})."
            ),
            (ErrorCode::Expired, _) => error!(
                service.denied_class,
                "{endpoint} finds that the keys have expired ({answer})."
            ),
            (_, Some(UNAUTHORIZED | FORBIDDEN)) => error!(
                service.denied_class,
                "{endpoint} refuses these keys for {location} ({answer})."
            ),
            (ErrorCode::WrongRegion, _) => error!(
                service.configuration_class,
                "The {} `{name}` is in another region. {}",
                service.bucket_word,
                service.how_to_give_region
            ),
            (_, Some(_)) => error!(
                service.failed_class,
                "{endpoint} answers {answer} for {location}."
            ),
            (_, None) => error!(
                service.failed_class,
                "{endpoint} gives no usable answer for {location}: {reason}."
            ),
        }
    }
}
