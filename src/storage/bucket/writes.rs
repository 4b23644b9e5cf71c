//! The steps of a write to a bucket.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::list::PaginatedListOptions;
use object_store::multipart::PartId;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStoreExt, PutMode, PutPayload};

use super::failure::{NOT_FOUND, NOT_IMPLEMENTED};
use super::{Bucket, Failure, key_of, location_of, with_timeout, within};
use crate::base::error::Result;
use crate::base::threads::map_concurrently;
use crate::storage::runtime::{MAX_SILENCE, checkpoint, uninterrupted};
use crate::storage::writes::{MAX_SMALL_BYTES, Parts, already_exists, check_small};
use crate::storage::{Listed, Location, Writes};

/// A large file is sent in parts of at least this size.
const PART_BYTES: u64 = 8 << 20;
/// The most parts that S3 and Google take for one file.
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 3;
/// Nothing shows the progress of a request's body, so its time is limited as if by so slow a line.
const MIN_BYTES_PER_SECOND: u64 = 128 << 10;
/// A server joins parts at least this fast.
const MIN_COPIED_BYTES_PER_SECOND: u64 = 4 << 20;
/// The most files that Azure deletes in one request.
const DELETIONS_PER_REQUEST: usize = 256;

fn time_for(bytes: u64, bytes_per_second: u64) -> Duration {
    MAX_SILENCE + Duration::from_secs(bytes / bytes_per_second)
}

impl Bucket {
    /// The object at a location, or `None` if there is none.
    pub(super) fn head(&self, file: &Location) -> Result<Result<Option<ObjectMeta>, Failure>> {
        let key = key_of(file)?;
        self.request(|client| {
            let key = key.clone();
            async move {
                match with_timeout(client.head(&key)).await {
                    Err(failure) if failure.is_missing_file() => Ok(None),
                    answer => answer.map(Some),
                }
            }
        })
    }

    /// Whether a name is seen to be taken. Not every write can be made conditional, and not every
    /// server honours the condition.
    fn is_taken(&self, target: &Location) -> Result<bool> {
        match self.head(target)? {
            Ok(object) => Ok(object.is_some()),
            // The answer to a HEAD has no body, so the write itself tells better what is wrong.
            Err(failure) if failure.status.is_some() => Ok(false),
            Err(failure) => Err(failure.explain_write(self, target)),
        }
    }

    fn put_new(&self, target: &Location, bytes: Bytes) -> Result<Result<(), Failure>> {
        let key = key_of(target)?;
        let limit = time_for(bytes.len() as u64, MIN_BYTES_PER_SECOND);
        let payload = PutPayload::from(bytes);
        let put = |mode: PutMode| {
            self.request(|client| {
                let key = key.clone();
                let payload = payload.clone();
                let options = mode.clone().into();
                async move { within(limit, client.put_opts(&key, payload, options)).await }
            })
        };
        let answer = match put(PutMode::Create)? {
            Err(failure) if failure.status == Some(NOT_IMPLEMENTED) => put(PutMode::Overwrite)?,
            answer => answer,
        };
        Ok(answer.map(drop))
    }

    /// Sends one part of an upload, and returns its id.
    fn put_part(&self, target: &Location, id: &str, index: usize, part: Bytes) -> Result<String> {
        let key = key_of(target)?;
        let limit = time_for(part.len() as u64, MIN_BYTES_PER_SECOND);
        let sent = self.request(|client| {
            let key = key.clone();
            let id = id.to_owned();
            let payload = PutPayload::from(part.clone());
            async move { within(limit, client.put_part(&key, &id, index, payload)).await }
        })?;
        let sent = sent.map_err(|failure| failure.explain_write(self, target))?;
        Ok(sent.content_id)
    }

    fn delete_keys(&self, keys: &[Key]) -> Result<Result<(), Failure>> {
        self.request(|client| {
            let keys = keys.to_vec();
            let mut deleted = client.delete_stream(stream::iter(keys).map(Ok).boxed());
            async move {
                loop {
                    let next = async {
                        match deleted.try_next().await {
                            Err(object_store::Error::NotFound { .. }) => Ok(true),
                            answer => answer.map(|key| key.is_some()),
                        }
                    };
                    if !with_timeout(next).await? {
                        return Ok(());
                    }
                }
            }
        })
    }
}

impl Writes for Bucket {
    fn has_atomic_rename(&self) -> bool {
        false
    }

    fn upload(&self, source: &Path, target: &Location) -> Result<()> {
        checkpoint();
        let mut parts = Parts::open(source)?;
        if self.is_taken(target)? {
            return Err(already_exists(target));
        }
        check_small(target, parts.size)?;
        let bytes = parts.next(parts.size)?.unwrap_or_default();
        // An interrupted request could arrive after its write was undone.
        let put = uninterrupted(|| self.put_new(target, bytes))?;
        put.map_err(|failure| failure.explain_write(self, target))
    }

    fn begin_upload(&self, target: &Location) -> Result<String> {
        let key = key_of(target)?;
        let begun = uninterrupted(|| {
            self.request(|client| {
                let key = key.clone();
                async move { with_timeout(client.create_multipart(&key)).await }
            })
        })?;
        begun.map_err(|failure| failure.explain_write(self, target))
    }

    fn upload_parts(&self, source: &Path, target: &Location, id: &str) -> Result<Vec<String>> {
        let parts = Parts::open(source)?;
        let part_bytes = PART_BYTES.max(parts.size.div_ceil(MAX_PARTS));
        let indexes = (0..parts.size.div_ceil(part_bytes)).collect_vec();
        map_concurrently(&indexes, PARTS_AT_ONCE, |&index| {
            checkpoint();
            let mut parts = Parts::open(source)?;
            parts.skip(index * part_bytes)?;
            let part = parts.next(part_bytes)?.unwrap_or_default();
            self.put_part(target, id, index as usize, part)
        })
    }

    fn complete_upload(&self, target: &Location, id: &str, parts: &[String]) -> Result<()> {
        let key = key_of(target)?;
        let limit = time_for(parts.len() as u64 * PART_BYTES, MIN_COPIED_BYTES_PER_SECOND);
        let completed = uninterrupted(|| {
            self.request(|client| {
                let key = key.clone();
                let id = id.to_owned();
                let parts = parts
                    .iter()
                    .cloned()
                    .map(|content_id| PartId { content_id });
                let parts = parts.collect_vec();
                async move { within(limit, client.complete_multipart(&key, &id, parts)).await }
            })
        })?;
        completed.map_err(|failure| failure.explain_write(self, target))?;
        Ok(())
    }

    fn abort_upload(&self, target: &Location, id: &str) -> Result<()> {
        let key = key_of(target)?;
        let aborted = uninterrupted(|| {
            self.request(|client| {
                let key = key.clone();
                let id = id.to_owned();
                async move { with_timeout(client.abort_multipart(&key, &id)).await }
            })
        })?;
        match aborted {
            Err(failure) if failure.status == Some(NOT_FOUND) => Ok(()),
            aborted => aborted.map_err(|failure| failure.explain_write(self, target)),
        }
    }

    fn put_if_absent(&self, target: &Location, bytes: Bytes) -> Result<bool> {
        if self.is_taken(target)? {
            return Ok(false);
        }
        match uninterrupted(|| self.put_new(target, bytes))? {
            Ok(()) => Ok(true),
            Err(failure) if failure.is_name_taken() => Ok(false),
            Err(failure) => Err(failure.explain_write(self, target)),
        }
    }

    fn read_small(&self, file: &Location) -> Result<Option<Bytes>> {
        let key = key_of(file)?;
        let fetched = self.request(|client| {
            let key = key.clone();
            async move {
                let response = with_timeout(client.get(&key)).await?;
                let size = response.meta.size;
                if size > MAX_SMALL_BYTES {
                    return Ok((size, Bytes::new()));
                }
                let limit = time_for(size, MIN_BYTES_PER_SECOND);
                Ok((size, within(limit, response.bytes()).await?))
            }
        })?;
        match fetched {
            Ok((size, bytes)) => check_small(file, size).map(|()| Some(bytes)),
            Err(failure) if failure.is_missing_file() => Ok(None),
            Err(failure) => Err(failure.explain(self, file)),
        }
    }

    fn list_folder(&self, folder: &Location) -> Result<Vec<Listed>> {
        let key = key_of(folder)?;
        let prefix = (!key.is_root()).then(|| format!("{key}/"));
        let mut listed = Vec::new();
        let mut page_token = None;
        loop {
            let page = self.request(|client| {
                let prefix = prefix.clone();
                let options = PaginatedListOptions {
                    delimiter: Some("/".into()),
                    page_token: page_token.clone(),
                    ..PaginatedListOptions::default()
                };
                async move { with_timeout(client.list_paginated(prefix.as_deref(), options)).await }
            })?;
            let page = page.map_err(|failure| failure.explain(self, folder))?;

            let folders = page.result.common_prefixes.iter();
            listed.extend(folders.map(|key| Listed {
                location: folder.with_path(format!("/{key}")),
                is_folder: true,
                modified: None,
            }));
            // The object that marks the folder itself is not in it.
            let files = page
                .result
                .objects
                .iter()
                .filter(|object| object.location != key);
            listed.extend(files.map(|object| Listed {
                location: location_of(object, folder),
                is_folder: false,
                modified: Some(object.last_modified.into()),
            }));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                listed.sort_by(|left, right| left.location.cmp(&right.location));
                return Ok(listed);
            }
        }
    }

    fn delete_files(&self, files: &[Location]) -> Result<()> {
        for files in files.chunks(DELETIONS_PER_REQUEST) {
            let keys: Vec<Key> = files.iter().map(key_of).try_collect()?;
            let deleted = uninterrupted(|| self.delete_keys(&keys))?;
            deleted.map_err(|failure| failure.explain_write(self, &files[0]))?;
        }
        Ok(())
    }
}
