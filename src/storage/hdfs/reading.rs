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

use super::{Failure, Hdfs, Repeat, step};
use crate::base::error::Result;
use crate::storage::runtime::wait;
use crate::storage::{FileStatus, Location};

/// Ranges that lie closer than this are read as one. It is the size of a DataNode's packet.
const MAX_SKIPPED_BYTES: u64 = 64 << 10;
const MAX_OPEN_FILES: u64 = 10_000;
/// How long the places of a file's blocks are trusted.
const OPEN_TIME: Duration = Duration::from_secs(60);

/// The places of files' blocks, by each file's location, size and time of modification.
pub(super) struct OpenFiles(Cache<(Location, u64, i64), Arc<FileReader>>);

impl Default for OpenFiles {
    fn default() -> OpenFiles {
        let builder = Cache::builder().max_capacity(MAX_OPEN_FILES);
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
    while let Some(packet) = step(packets.try_next())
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
        let read = |reader: Arc<FileReader>| {
            let ranges = ranges.clone();
            wait(async move {
                let read = |range| read_range(&reader, range);
                coalesce_ranges(&ranges, read, MAX_SKIPPED_BYTES).await
            })
        };
        let OpenFiles(open) = &self.open_files;
        let key = (file.location.clone(), file.size, file.modified);
        let reader = match open.get(&key) {
            Some(reader) => reader,
            None => {
                let reader = self.locate(file)?;
                open.insert(key.clone(), reader.clone());
                reader
            }
        };
        if let Ok(bytes) = read(reader)? {
            return Ok(bytes);
        }

        // The blocks may have moved, or the file may be gone. The NameNode also names the replicas
        // in another order each time, which may lead around a silent DataNode.
        open.invalidate(&key);
        read(self.locate(file)?)?.map_err(|failure| self.explain(&failure, &file.location))
    }
}
