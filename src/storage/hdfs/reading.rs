//! Reads ranges of files. The NameNode is asked once where a file's blocks lie, and from then on
//! only DataNodes are asked.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use hdfs_native::file::FileReader;
use moka::sync::Cache;
use object_store::coalesce_ranges;

use super::failure::step_within;
use super::{Failure, Hdfs, Repeat, step};
use crate::base::error::Result;
use crate::storage::runtime::{MAX_SILENCE, wait};
use crate::storage::{FileStatus, Location};

/// Ranges that lie closer than this are read as one. It is the size of a DataNode's packet.
const MAX_SKIPPED_BYTES: u64 = 64 << 10;
/// A file up to this size is fetched whole, which takes less time than three requests for its parts.
const MAX_WHOLE_BYTES: u64 = 256 << 10;
/// The most that is held of all open files together.
const MAX_HELD_BYTES: u64 = 64 << 20;
/// A guess at what the places of one file's blocks take.
const BYTES_PER_FILE: u32 = 4 << 10;
/// How long what is known of a file is trusted.
const OPEN_TIME: Duration = Duration::from_secs(60);
/// A read is tried twice, and the two tries share the limit on silence.
const MAX_SILENCE_PER_TRY: Duration = Duration::from_secs(MAX_SILENCE.as_secs() / 2);

#[derive(Clone)]
enum OpenFile {
    Whole(Bytes),
    /// It knows where the blocks lie.
    Located(Arc<FileReader>),
}

/// By each file's location, size and time of modification.
pub(super) struct OpenFiles(Cache<(Location, u64, i64), OpenFile>);

impl Default for OpenFiles {
    fn default() -> OpenFiles {
        let builder = Cache::builder().max_capacity(MAX_HELD_BYTES).weigher(
            |_, file: &OpenFile| match file {
                OpenFile::Whole(bytes) => BYTES_PER_FILE + bytes.len() as u32,
                OpenFile::Located(_) => BYTES_PER_FILE,
            },
        );
        OpenFiles(builder.time_to_live(OPEN_TIME).build())
    }
}

impl OpenFiles {
    pub fn forget_all(&self) {
        self.0.invalidate_all();
    }
}

pub(super) async fn read_range(reader: &FileReader, range: Range<u64>) -> Result<Bytes, Failure> {
    // The library panics on a range beyond the end.
    if range.end > reader.file_length() as u64 {
        return Err(Failure::Changed);
    }
    let length = (range.end - range.start) as usize;
    let mut packets = pin!(reader.read_range_stream(range.start as usize, length));
    let mut bytes = Vec::with_capacity(length);
    while let Some(packet) = step_within(MAX_SILENCE_PER_TRY, packets.try_next())
        .await
        .map_err(Failure::of_transfer)?
    {
        bytes.extend_from_slice(&packet);
    }
    if bytes.len() != length {
        return Err(Failure::Changed);
    }
    Ok(bytes.into())
}

impl OpenFile {
    fn new(reader: Arc<FileReader>) -> Result<Result<OpenFile, Failure>> {
        let size = reader.file_length() as u64;
        if size > MAX_WHOLE_BYTES {
            return Ok(Ok(OpenFile::Located(reader)));
        }
        wait(async move { read_range(&reader, 0..size).await.map(OpenFile::Whole) })
    }

    fn read(self, ranges: Vec<Range<u64>>) -> Result<Result<Vec<Bytes>, Failure>> {
        match self {
            OpenFile::Whole(bytes) => {
                let part = |range: Range<u64>| {
                    if range.end > bytes.len() as u64 {
                        return Err(Failure::Changed);
                    }
                    Ok(bytes.slice(range.start as usize..range.end as usize))
                };
                Ok(ranges.into_iter().map(part).collect())
            }
            OpenFile::Located(reader) => wait(async move {
                let read = |range| read_range(&reader, range);
                coalesce_ranges(&ranges, read, MAX_SKIPPED_BYTES).await
            }),
        }
    }
}

impl Hdfs {
    /// Finds the blocks of a file, and makes sure that it is the one that was listed.
    fn locate(&self, file: &FileStatus) -> Result<Arc<FileReader>> {
        let size = file.size;
        let modified = file.modified;
        let located = self.call(
            &file.location,
            Repeat::Freely,
            move |client, path| async move {
                let reader = step(client.read(&path)).await?;
                if reader.file_length() as u64 != size {
                    return Err(Failure::Changed);
                }
                // This comes second, so that the blocks cannot be those of a later file. A file that a
                // log names has no time, and is never replaced.
                if modified != 0 {
                    let status = step(client.get_file_info(&path)).await?;
                    if status.modification_time as i64 != modified {
                        return Err(Failure::Changed);
                    }
                }
                Ok(Arc::new(reader))
            },
        )?;
        located.map_err(|failure| self.explain(&failure, &file.location))
    }

    pub(super) fn fetch(&self, file: &FileStatus, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let key = (file.location.clone(), file.size, file.modified);
        let OpenFiles(open_files) = &self.open_files;
        let read = |known: Option<OpenFile>| -> Result<Result<Vec<Bytes>, Failure>> {
            let file = match known {
                Some(known) => return known.read(ranges.clone()),
                None => match OpenFile::new(self.locate(file)?)? {
                    Ok(opened) => opened,
                    Err(failure) => return Ok(Err(failure)),
                },
            };
            open_files.insert(key.clone(), file.clone());
            file.read(ranges.clone())
        };
        if let Ok(bytes) = read(open_files.get(&key))? {
            return Ok(bytes);
        }

        // The blocks may have moved, or the file may be gone. The NameNode also names the replicas
        // in another order each time, which may lead around a silent DataNode.
        read(None)?.map_err(|failure| self.explain(&failure, &file.location))
    }
}
