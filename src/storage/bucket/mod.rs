//! A bucket of any object store, as a [`Store`]. `s3`, `azure` and `google` make its client.

mod failure;
mod writes;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{
    BackoffConfig, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
    coalesce_ranges,
};
use twox_hash::XxHash3_64;

use super::library_client::LibraryClient;
use super::listing::not_found;
use super::runtime::{MAX_SILENCE, wait};
use super::tree::KeyTree;
use super::vended::VendedCredentials;
use super::{FileStatus, Handle, Location, Store, Tree};
use crate::base::error::{Error, Result, error};
pub use failure::Failure;
use failure::{FORBIDDEN, NOT_FOUND};

/// A fault that lasts longer than these tries, about two seconds, is reported.
pub const RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(1),
        base: 2.0,
    },
    max_retries: 6,
    retry_timeout: Duration::from_secs(60),
};
/// The time for one request with its body, which must be enough on a slow line.
pub const TRANSFER_TIMEOUT: &str = "5m";

/// Ranges that lie closer than this are read in one request.
const MAX_SKIPPED_BYTES: u64 = 256 << 10;
/// The fewest keys that a service lists in answer to one request.
const KEYS_PER_REQUEST: usize = 1000;
/// The library tries a request again, but not a listing that breaks off.
const LISTING_TRIES: usize = 3;

/// What messages say of a kind of object store.
pub struct Service {
    pub title: &'static str,
    /// What it calls a bucket.
    pub bucket_word: &'static str,
    pub denied_class: &'static str,
    pub failed_class: &'static str,
    pub configuration_class: &'static str,
    pub how_to_give_keys: &'static str,
    pub how_to_give_region: &'static str,
}

impl Service {
    pub fn invalid(&self, message: impl fmt::Display) -> Error {
        error!(self.configuration_class, "{message}")
    }

    /// The URL of a server that the user has named, which may have come without a scheme.
    pub fn endpoint(&self, written: &str, uses_tls: bool) -> Result<String> {
        let endpoint = match (written.contains("://"), uses_tls) {
            (true, _) => written.to_owned(),
            (false, true) => format!("https://{written}"),
            (false, false) => format!("http://{written}"),
        };
        let is_plain = |url: url::Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
                && url.query().is_none()
        };
        if !url::Url::parse(&endpoint).is_ok_and(is_plain) || !is_printable_ascii(&endpoint) {
            return Err(self.invalid(format_args!(
                "The endpoint for {} must look like https://host or http://host:port.",
                self.title
            )));
        }
        Ok(endpoint.trim_end_matches('/').to_owned())
    }
}

/// Whether a text can go into the header of a request.
pub fn is_printable_ascii(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Whether a text can name a bucket, an account or a server, and so is safe within a URL.
pub fn is_plain_name(name: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    name.contains(|letter: char| letter.is_ascii_alphanumeric()) && name.chars().all(is_allowed)
}

/// The client of one bucket.
pub trait Client: ObjectStore + PaginatedListStore + MultipartStore {}

impl<T: ObjectStore + PaginatedListStore + MultipartStore> Client for T {}

pub struct Bucket {
    pub service: &'static Service,
    pub name: String,
    pub client: Arc<dyn Client>,
    /// What messages call the server.
    pub endpoint: String,
    pub is_signed: bool,
    /// The client's credentials, if they can be renewed when they are refused.
    pub renewable: Option<Arc<VendedCredentials>>,
    pub has_vended_credentials: bool,
}

/// Awaits one step of a request, unless the endpoint stays silent for too long.
pub async fn with_timeout<T>(
    step: impl Future<Output = object_store::Result<T>>,
) -> Result<T, Failure> {
    within(MAX_SILENCE, step).await
}

async fn within<T>(
    limit: Duration,
    step: impl Future<Output = object_store::Result<T>>,
) -> Result<T, Failure> {
    match tokio::time::timeout(limit, step).await {
        Ok(answer) => answer.map_err(|cause| Failure::from_library(&cause)),
        Err(_) => Err(Failure::silent(limit)),
    }
}

fn key_of(location: &Location) -> Result<Key> {
    Key::parse(location.key()).map_err(|cause| location.read_error(cause))
}

/// Every object under `key`, or else the one that it names.
async fn list_objects(client: Arc<dyn Client>, key: Key) -> Result<Vec<ObjectMeta>, Failure> {
    let mut listing = client.list(Some(&key));
    let mut objects = Vec::new();
    let mut refusal = None;
    loop {
        match with_timeout(listing.try_next()).await {
            Ok(Some(object)) => objects.push(object),
            Ok(None) => break,
            // A bucket may let anyone read a file, and nobody list.
            Err(failure) if objects.is_empty() && failure.status == Some(FORBIDDEN) => {
                refusal = Some(failure);
                break;
            }
            Err(failure) => return Err(failure),
        }
    }
    if !objects.is_empty() {
        return Ok(objects);
    }

    match (with_timeout(client.head(&key)).await, refusal) {
        (Ok(object), _) if !key.is_root() => Ok(vec![object]),
        (_, Some(refusal)) => Err(refusal),
        (Err(failure), None) if !key.is_root() && failure.status != Some(NOT_FOUND) => Err(failure),
        (_, None) => Ok(Vec::new()),
    }
}

/// One range of the object that has this `key`, and this `tag` if one is given.
async fn fetch_range(
    client: &dyn Client,
    key: &Key,
    tag: Option<String>,
    range: Range<u64>,
) -> Result<Bytes, Failure> {
    let length = range.end - range.start;
    let options = GetOptions {
        range: Some(range.into()),
        if_match: tag,
        ..GetOptions::default()
    };
    let response = with_timeout(client.get_opts(key, options)).await?;

    let mut body = response.into_stream();
    let mut bytes = Vec::with_capacity(length as usize);
    while let Some(more) = with_timeout(body.try_next()).await? {
        bytes.extend_from_slice(&more);
    }
    if bytes.len() as u64 != length {
        return Err(Failure::new("it is shorter than it was listed"));
    }
    Ok(bytes.into())
}

impl Bucket {
    /// Waits for a request. If it is refused, it is made once more with renewed credentials.
    fn request<T, Answer>(
        &self,
        send: impl Fn(Arc<dyn Client>) -> Answer,
    ) -> Result<Result<T, Failure>>
    where
        T: Send + 'static,
        Answer: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        let started = Instant::now();
        let answer = wait(send(self.client.clone()))?;
        match (&answer, self.renewable.clone()) {
            (Err(failure), Some(credentials)) if failure.is_refusal() => {
                wait(async move { credentials.discard(started).await })?;
                wait(send(self.client.clone()))
            }
            _ => Ok(answer),
        }
    }

    fn objects(&self, location: &Location) -> Result<Vec<ObjectMeta>> {
        let key = key_of(location)?;
        let mut tries = 1;
        loop {
            match self.request(|client| list_objects(client, key.clone()))? {
                Ok(objects) => return Ok(objects),
                Err(failure) if failure.broke_off && tries < LISTING_TRIES => tries += 1,
                Err(failure) => return Err(failure.explain(self, location)),
            }
        }
    }

    /// At most `limit` of the objects in a folder. There are none if the server refuses.
    fn first_objects(&self, folder: &Location, limit: usize) -> Result<Vec<ObjectMeta>> {
        let key = key_of(folder)?;
        let first = |client: Arc<dyn Client>| {
            with_timeout(client.list(Some(&key)).take(limit).try_collect())
        };
        match self.request(first)? {
            Ok(objects) => Ok(objects),
            Err(failure) if failure.status.is_some() || failure.broke_off => Ok(Vec::new()),
            Err(failure) => Err(failure.explain(self, folder)),
        }
    }

    /// Reads some ranges of a file, with several requests at once.
    fn fetch(&self, file: &FileStatus, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let key = key_of(&file.location)?;
        let fetched = self.request(|client| {
            let key = key.clone();
            let tag = file.tag.clone();
            let ranges = ranges.clone();
            async move {
                let fetch = |range| fetch_range(&*client, &key, tag.clone(), range);
                coalesce_ranges(&ranges, fetch, MAX_SKIPPED_BYTES).await
            }
        })?;
        fetched.map_err(|failure| failure.explain(self, &file.location))
    }
}

/// The location of an object in the same bucket as `beside`, with the same scheme.
fn location_of(object: &ObjectMeta, beside: &Location) -> Location {
    beside.with_path(format!("/{}", object.location))
}

impl Store for Bucket {
    fn tree(self: Arc<Self>, top: &Location) -> Result<Box<dyn Tree>> {
        let mut tree = KeyTree::default();
        for object in self.objects(top)? {
            // The times count only whole seconds, so the tag tells versions apart better.
            let modified = match &object.e_tag {
                Some(tag) => XxHash3_64::oneshot(tag.as_bytes()) as i64,
                None => object.last_modified.timestamp_micros(),
            };
            tree.insert(FileStatus {
                location: location_of(&object, top),
                size: object.size,
                modified,
                tag: object.e_tag,
                store: self.clone(),
            });
        }
        Ok(Box::new(tree))
    }

    fn open(self: Arc<Self>, file: &FileStatus) -> Result<Handle> {
        let file = file.clone();
        Ok(Handle::remote(file.size, move |ranges| {
            self.fetch(&file, ranges)
        }))
    }

    fn modification_time(&self, file: &FileStatus) -> Result<SystemTime> {
        let location = &file.location;
        match self.head(location)? {
            Ok(Some(object)) => Ok(object.last_modified.into()),
            Ok(None) => Err(not_found(location)),
            Err(failure) => Err(failure.explain(self, location)),
        }
    }

    fn try_is_folder(&self, folder: &Location) -> Result<bool> {
        Ok(!self.first_objects(folder, 1)?.is_empty())
    }

    fn first_files(&self, folder: &Location) -> Vec<Location> {
        let objects = self.first_objects(folder, KEYS_PER_REQUEST);
        let objects = objects.unwrap_or_default();
        let locations = objects.iter().map(|object| location_of(object, folder));
        locations.collect()
    }

    fn has_flat_keys(&self) -> bool {
        true
    }

    fn has_vended_credentials(&self) -> bool {
        self.has_vended_credentials
    }

    fn client(&self) -> Arc<dyn ObjectStore> {
        let silence = error!(
            self.service.failed_class,
            "{} was silent for {} s.",
            self.endpoint,
            MAX_SILENCE.as_secs()
        );
        Arc::new(LibraryClient {
            inner: self.client.clone(),
            silence,
            renewable: self.renewable.clone(),
        })
    }

    fn explain_failure(
        &self,
        location: &Location,
        cause: &(dyn std::error::Error + 'static),
    ) -> Option<Error> {
        let failure = Failure::from_library(cause);
        let explained = failure.is_request.then(|| failure.explain(self, location));
        Error::wrapped_in(cause).or(explained)
    }
}

/// Shows the name alone, since the client holds credentials.
impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bucket").field(&self.name).finish()
    }
}
