//! Finds the pages of a column chunk, and decompresses those that are wanted.
//!
//! The `parquet` crate parses the headers and checks the sums. It gets its bytes from a
//! [`ReadAhead`], since by itself it opens a local file anew and reads twice for each page.

use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::{Buf, Bytes};
use datafusion::parquet::basic::{Compression, Encoding, Type as PhysicalType};
use datafusion::parquet::column::page::{Page, PageMetadata, PageReader};
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::reader::{ChunkReader, Length};
use datafusion::parquet::file::serialized_reader::SerializedPageReader;

use super::snappy;
use crate::formats::scratch::ScratchBytes;
use crate::storage::Handle;

/// Each read takes this many more bytes, which hold the next header, or several tiny pages.
const READ_AHEAD_BYTES: usize = 1024;

/// A decompressed page of a column that is not repeated.
pub struct EncodedPage {
    /// The entries of a dictionary page, or the rows of a data page.
    pub count: usize,
    pub encoding: Encoding,
    /// The definition levels, which a required column lacks.
    pub levels: Bytes,
    pub values: Bytes,
}

/// Each method returns `None` on an error, at the end, or for a page of a rare kind.
pub struct EncodedPages {
    pages: SerializedPageReader<ReadAhead>,
    /// Whether the crate was told that the pages are not compressed, and leaves that to us.
    is_snappy: bool,
    has_wide_numbers: bool,
    has_levels: bool,
}

impl EncodedPages {
    pub fn open(handle: &Handle, chunk: &ColumnChunkMetaData, rows: usize) -> Option<Self> {
        let is_snappy = chunk.compression() == Compression::SNAPPY;
        let mut described = chunk.clone().into_builder();
        if is_snappy {
            described = described.set_compression(Compression::UNCOMPRESSED);
        }
        let bytes = Arc::new(ReadAhead {
            handle: handle.clone(),
            window: Arc::default(),
        });
        Some(Self {
            pages: SerializedPageReader::new(bytes, &described.build().ok()?, rows, None).ok()?,
            is_snappy,
            has_wide_numbers: matches!(
                chunk.column_type(),
                PhysicalType::INT64 | PhysicalType::DOUBLE
            ),
            has_levels: chunk.column_descr().max_def_level() > 0,
        })
    }

    pub fn peek(&mut self) -> Option<PageMetadata> {
        self.pages.peek_next_page().ok()?
    }

    pub fn skip(&mut self) -> Option<()> {
        self.pages.skip_next_page().ok()
    }

    pub fn read(&mut self) -> Option<EncodedPage> {
        let page = self.pages.get_next_page().ok()??;
        let is_plain = page.is_dictionary_page() || page.encoding() == Encoding::PLAIN;
        let decompress = |bytes: Bytes| {
            if self.is_snappy && !bytes.is_empty() {
                snappy::decompress(&bytes, is_plain && self.has_wide_numbers)
            } else {
                Some(bytes)
            }
        };

        let mut bytes = page.buffer().clone();
        let (levels, values) = match page {
            Page::DictionaryPage { .. } => (Bytes::new(), decompress(bytes)?),
            Page::DataPage { .. } if !self.has_levels => (Bytes::new(), decompress(bytes)?),
            // A page of version 1 starts with the length of its levels.
            Page::DataPage {
                def_level_encoding: Encoding::RLE,
                ..
            } => {
                let mut bytes = decompress(bytes)?;
                let length = bytes.try_get_u32_le().ok()?;
                (take_front(&mut bytes, length)?, bytes)
            }
            // A page of version 2 has that length in its header, and never compresses its levels.
            Page::DataPageV2 {
                def_levels_byte_len,
                rep_levels_byte_len: 0,
                is_compressed,
                ..
            } => {
                let levels = take_front(&mut bytes, def_levels_byte_len)?;
                if is_compressed {
                    bytes = decompress(bytes)?;
                }
                (levels, bytes)
            }
            _ => return None,
        };
        Some(EncodedPage {
            count: page.num_values() as usize,
            encoding: page.encoding(),
            levels,
            values,
        })
    }
}

fn take_front(bytes: &mut Bytes, length: u32) -> Option<Bytes> {
    let length = length as usize;
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

/// A file that keeps what its last read took beyond the wanted bytes. A remote one does so anyway.
struct ReadAhead {
    handle: Handle,
    window: Arc<Window>,
}

/// The bytes of a local file that were read last, after their offset.
#[derive(Default)]
struct Window(Mutex<(u64, Bytes)>);

impl Window {
    /// At least `length` bytes from `start` on.
    fn bytes_from(&self, file: &File, start: u64, length: usize) -> io::Result<Bytes> {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (offset, held) = &mut *window;
        if start < *offset || start + length as u64 > *offset + held.len() as u64 {
            // The old bytes may be free to take the new ones.
            *held = Bytes::new();
            let mut buffer = ScratchBytes::new(length + READ_AHEAD_BYTES);
            let mut filled = 0;
            while filled < length {
                match read_at(file, &mut buffer.0[filled..], start + filled as u64) {
                    Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                    Ok(count) => filled += count,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            *offset = start;
            *held = buffer.freeze().slice(..filled);
        }
        Ok(held.slice((start - *offset) as usize..))
    }
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, buffer, offset)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    file.read(buffer)
}

/// Reads on from a position, through a [`Window`].
struct WindowStream {
    file: Arc<File>,
    window: Arc<Window>,
    position: u64,
    unread: Bytes,
}

impl Read for WindowStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.unread = self.window.bytes_from(&self.file, self.position, 1)?;
            self.position += self.unread.len() as u64;
        }
        (&mut self.unread).reader().read(buffer)
    }
}

impl Length for ReadAhead {
    fn len(&self) -> u64 {
        self.handle.len()
    }
}

impl ChunkReader for ReadAhead {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        let Handle::Local(file) = &self.handle else {
            return self.handle.get_read(start);
        };
        Ok(Box::new(WindowStream {
            file: file.clone(),
            window: self.window.clone(),
            position: start,
            unread: Bytes::new(),
        }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let Handle::Local(file) = &self.handle else {
            return self.handle.get_bytes(start, length);
        };
        Ok(self.window.bytes_from(file, start, length)?.slice(..length))
    }
}
