//! The steps of a write to HDFS.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use hdfs_native::WriteOptions;

use super::reading::read_range;
use super::{CALLS_AT_ONCE, Failure, Hdfs, Repeat, child_location, invalid, path_of, step};
use crate::base::error::Result;
use crate::storage::connection::Connection;
use crate::storage::runtime::{checkpoint, uninterrupted, wait};
use crate::storage::writes::{Parts, check_not_root, check_small};
use crate::storage::{Listed, Location, Writes};

/// So much is handed to the library at a time, and must be sent within the limit on silence.
const PART_BYTES: u64 = 1 << 20;
const DEFAULT_UMASK: u32 = 0o022;

/// What Hadoop leaves to the client that creates a file.
pub(super) struct Defaults {
    umask: u32,
    /// `None` for the NameNode's.
    replication: Option<u32>,
}

impl Defaults {
    pub fn new(connection: &Connection) -> Result<Defaults> {
        let umask = match connection.setting("fs.permissions.umask-mode") {
            Some(text) => parse_umask(text).ok_or_else(|| {
                invalid("fs.permissions.umask-mode must look like 022 or u=rwx,g=rx,o=.")
            })?,
            None => DEFAULT_UMASK,
        };
        let replication = connection.setting("dfs.replication").map(str::parse);
        let replication = replication.transpose();
        Ok(Defaults {
            umask,
            replication: replication.map_err(|_| invalid("dfs.replication must be a number."))?,
        })
    }
}

/// Parses an octal mask, or a list of the rights that are left.
fn parse_umask(text: &str) -> Option<u32> {
    if let Ok(mask) = u32::from_str_radix(text, 8) {
        return Some(mask & 0o777);
    }
    let bits = |letters: &str, known: &[(char, u32)]| {
        letters.chars().try_fold(0, |all, letter| {
            let (_, bits) = known.iter().find(|(name, _)| *name == letter)?;
            Some(all | bits)
        })
    };
    let mut allowed = 0;
    for clause in text.split(',') {
        let (whose, rights) = clause.trim().split_once('=')?;
        let whose = bits(
            whose,
            &[('u', 0o700), ('g', 0o070), ('o', 0o007), ('a', 0o777)],
        )?;
        allowed |= whose & bits(rights, &[('r', 0o444), ('w', 0o222), ('x', 0o111)])?;
    }
    Some(0o777 & !allowed)
}

/// A file that we have created, and that is deleted unless it is kept.
struct Created<'a> {
    store: &'a Hdfs,
    location: &'a Location,
    is_kept: bool,
}

impl Drop for Created<'_> {
    fn drop(&mut self) {
        if !self.is_kept {
            _ = self.store.delete(self.location, false);
        }
    }
}

impl Hdfs {
    fn explain_write<T>(&self, answer: Result<T, Failure>, location: &Location) -> Result<T> {
        answer.map_err(|failure| self.explain(&failure, location))
    }

    /// Writes a new file from the parts that `next_part` gives.
    fn write<'a>(
        &'a self,
        target: &'a Location,
        mut next_part: impl FnMut() -> Result<Option<Bytes>>,
    ) -> Result<Created<'a>> {
        // The NameNode would give new folders the rights of the one above them, not the umask's.
        if let Some(folder) = target.parent() {
            self.create_folder(&folder)?;
        }
        let options = WriteOptions {
            permission: 0o666 & !self.defaults.umask,
            replication: self.defaults.replication,
            ..WriteOptions::default()
        };
        let writer = uninterrupted(|| {
            self.call(target, Repeat::OnlyIfRefused, move |client, path| {
                let options = options.clone();
                async move { step(client.create(&path, options)).await }
            })
        })?;
        let mut writer = self.explain_write(writer, target)?;
        let created = Created {
            store: self,
            location: target,
            is_kept: false,
        };

        while let Some(part) = next_part()? {
            checkpoint();
            let sent = wait(async move {
                let sent = step(writer.write(part)).await;
                sent.map(|_| writer).map_err(Failure::of_transfer)
            })?;
            writer = self.explain_write(sent, target)?;
        }
        let closed = wait(async move { step(writer.close()).await.map_err(Failure::of_transfer) })?;
        self.explain_write(closed, target)?;
        Ok(created)
    }

    fn try_read_small(&self, file: &Location) -> Result<Result<Bytes, Failure>> {
        let located = self.call(file, Repeat::Freely, |client, path| async move {
            step(client.read(&path)).await
        })?;
        let reader = match located {
            Ok(reader) => reader,
            Err(failure) => return Ok(Err(failure)),
        };
        let size = reader.file_length() as u64;
        check_small(file, size)?;
        wait(async move { read_range(&reader, 0..size).await })
    }

    fn delete(&self, location: &Location, is_recursive: bool) -> Result<Result<bool, Failure>> {
        uninterrupted(|| {
            self.call(location, Repeat::Freely, move |client, path| async move {
                step(client.delete(&path, is_recursive)).await
            })
        })
    }

    /// Renames within folders that exist.
    fn move_path(&self, from: &Location, to: &Location) -> Result<Result<(), Failure>> {
        let target = path_of(to);
        uninterrupted(|| {
            self.call(from, Repeat::OnlyIfRefused, move |client, source| {
                let target = target.clone();
                async move { step(client.rename(&source, &target, false)).await }
            })
        })
    }
}

impl Writes for Hdfs {
    fn has_atomic_rename(&self) -> bool {
        true
    }

    fn upload(&self, source: &Path, target: &Location) -> Result<()> {
        let mut parts = Parts::open(source)?;
        let mut created = self.write(target, || parts.next(PART_BYTES))?;
        created.is_kept = true;
        Ok(())
    }

    fn put_if_absent(&self, target: &Location, mut bytes: Bytes) -> Result<bool> {
        // The target is hidden too. If this process dies, whoever deletes that finds this beside it.
        let hidden = format!("{}.{}.tmp", target.name(), uuid::Uuid::new_v4().simple());
        let hidden = target.with_path(target.path().with_file_name(hidden));
        let mut created = self.write(&hidden, || {
            let part = bytes.split_to(bytes.len().min(PART_BYTES as usize));
            Ok((!part.is_empty()).then_some(part))
        })?;
        match self.move_path(&hidden, target)? {
            Err(Failure::Exists) => {}
            moved => {
                self.explain_write(moved, target)?;
                created.is_kept = true;
            }
        }
        Ok(created.is_kept)
    }

    fn read_small(&self, file: &Location) -> Result<Option<Bytes>> {
        let bytes = match self.try_read_small(file)? {
            // A DataNode may be silent, or the file may have been deleted since it was located.
            Err(Failure::DataNodes(_)) => self.try_read_small(file)?,
            bytes => bytes,
        };
        self.unless_missing(bytes, file)
    }

    fn list_folder(&self, folder: &Location) -> Result<Vec<Listed>> {
        let own_path = path_of(folder);
        let listing = self.listing(folder, usize::MAX)?.unwrap_or_default();
        let children = listing.iter().filter(|status| status.path != own_path);
        let listed = children.map(|status| Listed {
            location: child_location(folder, status),
            is_folder: status.isdir,
            modified: UNIX_EPOCH.checked_add(Duration::from_millis(status.modification_time)),
        });
        Ok(listed.collect())
    }

    fn create_folder(&self, folder: &Location) -> Result<()> {
        let permission = 0o777 & !self.defaults.umask;
        let created = uninterrupted(|| {
            self.call(folder, Repeat::Freely, move |client, path| async move {
                step(client.mkdirs(&path, permission, true)).await
            })
        })?;
        match created {
            Err(Failure::Missing | Failure::Exists) => {
                Err(folder.write_error("a file stands where a folder is needed."))
            }
            created => self.explain_write(created, folder),
        }
    }

    fn rename(&self, from: &Location, to: &Location) -> Result<bool> {
        if let Some(folder) = to.parent() {
            self.create_folder(&folder)?;
        }
        match self.move_path(from, to)? {
            Err(Failure::Missing) => Ok(false),
            moved => self.explain_write(moved, to).map(|()| true),
        }
    }

    fn delete_files(&self, files: &[Location]) -> Result<()> {
        let name_nodes = self.name_nodes.clone();
        let files = files.to_vec();
        let deletions = stream::iter(files).map(move |file: Location| {
            let name_nodes = name_nodes.clone();
            async move {
                let path = &path_of(&file);
                let call = |client: hdfs_native::Client| async move {
                    step(client.delete(path, false)).await
                };
                let deleted = name_nodes.call(Repeat::Freely, call).await;
                deleted.map(drop).map_err(|failure| (file, failure))
            }
        });
        let all = deletions
            .buffer_unordered(CALLS_AT_ONCE)
            .try_collect::<()>();
        uninterrupted(|| wait(all))?.map_err(|(file, failure)| self.explain(&failure, &file))
    }

    fn delete_folder(&self, folder: &Location) -> Result<()> {
        check_not_root(&folder.with_path(path_of(folder)))?;
        self.unless_missing(self.delete(folder, true)?, folder)?;
        Ok(())
    }

    fn delete_empty_folder(&self, folder: &Location) -> Result<bool> {
        // The same call would delete a file.
        if !uninterrupted(|| self.status(folder))?.is_some_and(|status| status.isdir) {
            return Ok(false);
        }
        match self.delete(folder, false)? {
            Err(Failure::NotEmpty) => Ok(false),
            deleted => self.explain_write(deleted, folder),
        }
    }
}
