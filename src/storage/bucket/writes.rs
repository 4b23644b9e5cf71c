//! The steps of a write to a bucket.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::list::PaginatedListOptions;
use object_store::path::Path as Key;
use object_store::{MultipartUpload, ObjectMeta, ObjectStoreExt, PutMode, PutPayload};
use tokio::task::JoinHandle;

use super::failure::NOT_IMPLEMENTED;
use super::{Bucket, Failure, fetch_range, key_of, location_of, with_timeout, within};
use crate::base::error::{Error, Result};
use crate::storage::listing::not_found;
use crate::storage::runtime::{MAX_SILENCE, checkpoint, runtime, uninterrupted, wait};
use crate::storage::writes::{Parts, already_exists, check_not_root, check_small};
use crate::storage::{Listed, Location, Writes};

/// A larger file is sent in parts of at least this size.
const PART_BYTES: u64 = 8 << 20;
/// The most parts that S3 and Google take for one file.
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 3;
/// Nothing shows the progress of a request's body, so its time is limited as if by so slow a line.
const MIN_BYTES_PER_SECOND: u64 = 128 << 10;
/// A server copies and joins parts at least this fast.
const MIN_COPIED_BYTES_PER_SECOND: u64 = 4 << 20;
/// The most files that Azure deletes in one request.
const DELETIONS_PER_REQUEST: usize = 256;

fn time_for(bytes: u64, bytes_per_second: u64) -> Duration {
    MAX_SILENCE + Duration::from_secs(bytes / bytes_per_second)
}

/// An upload in parts, which is aborted if it is dropped before it is complete.
struct Upload {
    unfinished: Option<Box<dyn MultipartUpload>>,
    sending: VecDeque<JoinHandle<Result<(), Failure>>>,
}

impl Upload {
    fn start_part(&mut self, part: Bytes) -> Result<()> {
        if let Some(upload) = &mut self.unfinished {
            let limit = time_for(part.len() as u64, MIN_BYTES_PER_SECOND);
            let sent = within(limit, upload.put_part(part.into()));
            self.sending.push_back(runtime()?.spawn(sent));
        }
        Ok(())
    }

    /// Waits until at most `count` parts are on their way.
    fn wait_for_parts(&mut self, count: usize) -> Result<Result<(), Failure>> {
        while self.sending.len() > count
            && let Some(part) = self.sending.pop_front()
        {
            checkpoint();
            let sent = wait(part)?.map_err(Error::internal)?;
            if sent.is_err() {
                return Ok(sent);
            }
        }
        Ok(Ok(()))
    }

    fn complete(&mut self, size: u64) -> Result<Result<(), Failure>> {
        let Some(mut upload) = self.unfinished.take() else {
            return Ok(Ok(()));
        };
        let limit = time_for(size, MIN_COPIED_BYTES_PER_SECOND);
        let completion = async move { (within(limit, upload.complete()).await, upload) };
        let (completed, upload) = uninterrupted(|| wait(completion))?;
        self.unfinished = completed.is_err().then_some(upload);
        Ok(completed.map(drop))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.sending.iter().for_each(JoinHandle::abort);
        if let Some(mut upload) = self.unfinished.take() {
            _ = uninterrupted(|| wait(async move { with_timeout(upload.abort()).await }));
        }
    }
}

impl Bucket {
    /// The object at a location, or `None` if there is none.
    fn head(&self, file: &Location) -> Result<Result<Option<ObjectMeta>, Failure>> {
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

    fn put_in_parts(&self, mut parts: Parts, target: &Location) -> Result<()> {
        let failed = |failure: Failure| failure.explain_write(self, target);
        let key = key_of(target)?;
        let started = self.request(|client| {
            let key = key.clone();
            async move { with_timeout(client.put_multipart(&key)).await }
        })?;
        let mut upload = Upload {
            unfinished: Some(started.map_err(failed)?),
            sending: VecDeque::new(),
        };

        let part_bytes = PART_BYTES.max(parts.size.div_ceil(MAX_PARTS));
        while let Some(part) = parts.next(part_bytes)? {
            upload.start_part(part)?;
            upload.wait_for_parts(PARTS_AT_ONCE - 1)?.map_err(failed)?;
        }
        upload.wait_for_parts(0)?.map_err(failed)?;
        upload.complete(parts.size)?.map_err(failed)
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
        if parts.size > PART_BYTES {
            return self.put_in_parts(parts, target);
        }
        let bytes = parts.next(PART_BYTES)?.unwrap_or_default();
        let put = self.put_new(target, bytes)?;
        put.map_err(|failure| failure.explain_write(self, target))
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
        let failed = |failure: Failure| failure.explain(self, file);
        let Some(object) = self.head(file)?.map_err(failed)? else {
            return Ok(None);
        };
        check_small(file, object.size)?;
        if object.size == 0 {
            return Ok(Some(Bytes::new()));
        }
        let fetched =
            self.request(|client| {
                let object = object.clone();
                async move {
                    fetch_range(&*client, &object.location, object.e_tag, 0..object.size).await
                }
            })?;
        match fetched {
            Err(failure) if failure.is_missing_file() => Ok(None),
            fetched => fetched.map(Some).map_err(failed),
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
                size: 0,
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
                size: object.size,
                modified: Some(object.last_modified.into()),
            }));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                listed.sort_by(|left, right| left.location.cmp(&right.location));
                return Ok(listed);
            }
        }
    }

    fn create_folder(&self, _folder: &Location) -> Result<()> {
        Ok(())
    }

    fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        let found = self
            .head(from)?
            .map_err(|failure| failure.explain(self, from))?;
        let source = found.ok_or_else(|| not_found(from))?;
        if self.is_taken(to)? {
            return Err(already_exists(to));
        }
        let target = key_of(to)?;
        let limit = time_for(source.size, MIN_COPIED_BYTES_PER_SECOND);
        let copied = uninterrupted(|| {
            self.request(|client| {
                let source = source.location.clone();
                let target = target.clone();
                async move { within(limit, client.copy(&source, &target)).await }
            })
        })?;
        copied.map_err(|failure| failure.explain_write(self, to))?;
        self.delete_files(std::slice::from_ref(from))
    }

    fn delete_files(&self, files: &[Location]) -> Result<()> {
        for files in files.chunks(DELETIONS_PER_REQUEST) {
            let keys: Vec<Key> = files.iter().map(key_of).try_collect()?;
            let deleted = uninterrupted(|| self.delete_keys(&keys))?;
            deleted.map_err(|failure| failure.explain_write(self, &files[0]))?;
        }
        Ok(())
    }

    fn delete_folder(&self, folder: &Location) -> Result<()> {
        check_not_root(folder)?;
        let objects = self.objects(folder)?;
        let files = objects.iter().map(|object| location_of(object, folder));
        // A file of the folder's own name lies beside it.
        self.delete_files(&files.filter(|file| file != folder).collect_vec())
    }

    fn delete_empty_folder(&self, _folder: &Location) -> Result<bool> {
        Ok(false)
    }
}
