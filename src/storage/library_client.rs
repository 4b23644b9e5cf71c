//! The client that a store lends to a library, such as Delta Kernel.
//!
//! A library's reads get what the store's own have: a limit on silence, and renewed credentials
//! after a refusal. Listings come in the order of their keys, whatever the server's order is.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path as Key;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::bucket::Failure;
use super::runtime::MAX_SILENCE;
use super::vended::VendedCredentials;
use crate::base::error::Error;

#[derive(Clone)]
pub struct LibraryClient {
    pub inner: Arc<dyn ObjectStore>,
    /// The error for a server that stays silent.
    pub silence: Error,
    pub renewable: Option<Arc<VendedCredentials>>,
}

impl LibraryClient {
    async fn with_timeout<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = tokio::time::timeout(MAX_SILENCE, step).await;
        answer.map_err(|_| object_store::Error::Generic {
            store: "remote",
            source: Box::new(self.silence.clone()),
        })?
    }

    fn with_timeouts<T: Send + 'static>(
        &self,
        items: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let state = (self.clone(), items);
        let items = stream::try_unfold(state, |(client, mut items)| async move {
            let next = client.with_timeout(items.try_next()).await?;
            Ok(next.map(|item| (item, (client, items))))
        });
        // A reader may ask again after the end.
        items.fuse().boxed()
    }

    async fn with_renewal<T, Answer>(&self, send: impl Fn() -> Answer) -> Result<T>
    where
        Answer: Future<Output = Result<T>>,
    {
        let started = Instant::now();
        let cause = match send().await {
            Ok(answer) => return Ok(answer),
            Err(cause) => cause,
        };
        let is_refusal = Failure::from_library(&cause).is_refusal();
        let Some(credentials) = self.renewable.as_ref().filter(|_| is_refusal) else {
            return Err(cause);
        };
        credentials.discard(started).await;
        send().await
    }

    /// The objects under `prefix` whose keys come after `offset`.
    fn sorted_listing(
        &self,
        prefix: Option<Key>,
        offset: Key,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let client = self.clone();
        let sorted = async move {
            let list = || {
                let objects = if offset.is_root() {
                    client.inner.list(prefix.as_ref())
                } else {
                    client.inner.list_with_offset(prefix.as_ref(), &offset)
                };
                client.with_timeouts(objects).try_collect::<Vec<_>>()
            };
            let mut objects = client.with_renewal(list).await?;
            // Azurite ignores the offset.
            objects.retain(|object| object.location > offset);
            objects.sort_by(|left, right| left.location.cmp(&right.location));
            Result::<_>::Ok(stream::iter(objects).map(Ok))
        };
        stream::once(sorted).try_flatten().boxed()
    }
}

#[async_trait]
impl ObjectStore for LibraryClient {
    async fn get_opts(&self, key: &Key, options: GetOptions) -> Result<GetResult> {
        let get = || self.with_timeout(self.inner.get_opts(key, options.clone()));
        let mut result = self.with_renewal(get).await?;
        if let GetResultPayload::Stream(body) = result.payload {
            result.payload = GetResultPayload::Stream(self.with_timeouts(body));
        }
        Ok(result)
    }

    fn list(&self, prefix: Option<&Key>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.sorted_listing(prefix.cloned(), Key::default())
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Key>,
        offset: &Key,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.sorted_listing(prefix.cloned(), offset.clone())
    }

    async fn list_with_delimiter(&self, prefix: Option<&Key>) -> Result<ListResult> {
        let list = || self.inner.list_with_delimiter(prefix);
        self.with_renewal(list).await
    }

    async fn put_opts(
        &self,
        key: &Key,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.inner.put_opts(key, bytes, options).await
    }

    async fn put_multipart_opts(
        &self,
        key: &Key,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(key, options).await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Key>>,
    ) -> BoxStream<'static, Result<Key>> {
        self.inner.delete_stream(keys)
    }

    async fn copy_opts(&self, from: &Key, to: &Key, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}

/// Shows nothing of the inner client, which holds credentials.
impl fmt::Debug for LibraryClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LibraryClient")
    }
}

impl fmt::Display for LibraryClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
