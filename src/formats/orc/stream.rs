//! The bytes of one stream, which are fetched and decompressed a chunk at a time.
//!
//! In a compressed file, each chunk has a header of three bytes. That is twice the chunk's length,
//! plus one if the chunk was stored as it is since it did not shrink.

use std::ops::Range;

use bytes::{Buf, Bytes};
use datafusion::parquet::file::reader::ChunkReader;
use orc_rust::proto::CompressionKind;
use prost::Message;

use super::damaged;
use crate::base::error::{Result, error};
use crate::formats::blocks::Codec;
use crate::storage::Handle;

pub const CHUNK_HEADER_BYTES: usize = 3;
/// The length of a chunk before it is compressed, unless the file gives another.
pub const DEFAULT_CHUNK_BYTES: usize = 256 << 10;
/// A header cannot count more.
pub const MAX_CHUNK_BYTES: usize = 1 << 23;
/// A footer or an index that is longer is taken for a fault.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// The codecs, each with the number under which a file names it.
pub const CODEC_KINDS: [(Codec, CompressionKind); 6] = [
    (Codec::None, CompressionKind::None),
    (Codec::Deflate, CompressionKind::Zlib),
    (Codec::Snappy, CompressionKind::Snappy),
    (Codec::Lzo, CompressionKind::Lzo),
    (Codec::Lz4, CompressionKind::Lz4),
    (Codec::Zstd, CompressionKind::Zstd),
];

/// How all the streams of a file are compressed.
#[derive(Clone, Copy)]
pub struct Compression {
    pub codec: Codec,
    /// The most bytes that a chunk holds.
    pub chunk_bytes: usize,
}

/// The numbers with which a row index says where a row group starts. Each stream of a column, and
/// each decoder on top of it, takes its own off the front.
pub enum Positions {
    StartOfStripe,
    Recorded(std::vec::IntoIter<u64>),
}

impl Positions {
    pub fn take(&mut self) -> Result<u64> {
        let Positions::Recorded(numbers) = self else {
            return Ok(0);
        };
        let first = numbers.next();
        first.ok_or_else(|| damaged("a row index lacks a position"))
    }
}

pub struct Stream {
    handle: Handle,
    compression: Compression,
    /// The part of the file that is left after the current chunk.
    unread: Range<u64>,
    /// What is left of the current chunk.
    chunk: Bytes,
}

impl Stream {
    /// The stream in a `range` that lies within the file.
    pub fn new(handle: &Handle, compression: Compression, range: Range<u64>) -> Stream {
        Stream {
            handle: handle.clone(),
            compression,
            unread: range,
            chunk: Bytes::new(),
        }
    }

    /// Moves a new stream to the start of a row group.
    pub fn seek(mut self, positions: &mut Positions) -> Result<Stream> {
        self.unread.start = self.unread.start.saturating_add(positions.take()?);
        if self.compression.codec != Codec::None {
            let within_chunk = positions.take()? as usize;
            self.bytes(within_chunk)?;
        }
        Ok(self)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        while self.chunk.is_empty() {
            self.load_chunk()?;
        }
        Ok(self.chunk.get_u8())
    }

    /// The next `length` bytes. Memory is taken only as they are found, since `length` may be wrong.
    pub fn bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(DEFAULT_CHUNK_BYTES));
        while bytes.len() < length {
            if self.chunk.is_empty() {
                self.load_chunk()?;
            }
            let count = self.chunk.len().min(length - bytes.len());
            bytes.extend_from_slice(&self.chunk[..count]);
            self.chunk.advance(count);
        }
        Ok(bytes)
    }

    /// A number in groups of seven bits, with the lowest first.
    #[inline]
    pub fn varint(&mut self) -> Result<u128> {
        let mut number = 0;
        for shift in (0..u128::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u128::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged("a number has too many bytes"))
    }

    /// Decodes the whole stream as a protobuf message.
    pub fn message<M: Message + Default>(mut self) -> Result<M> {
        let mut bytes = Vec::new();
        while !self.unread.is_empty() {
            self.load_chunk()?;
            bytes.extend_from_slice(&self.chunk);
            if bytes.len() > MAX_MESSAGE_BYTES {
                return Err(damaged("its metadata is too long"));
            }
        }
        M::decode(&bytes[..]).map_err(damaged)
    }

    #[cold]
    fn load_chunk(&mut self) -> Result<()> {
        let Compression { codec, chunk_bytes } = self.compression;
        if codec == Codec::None {
            let left = self.unread.end.saturating_sub(self.unread.start);
            self.chunk = self.fetch((left as usize).clamp(1, DEFAULT_CHUNK_BYTES))?;
            return Ok(());
        }

        let header = self
            .fetch(CHUNK_HEADER_BYTES)?
            .get_uint_le(CHUNK_HEADER_BYTES);
        let stored = self.fetch(header as usize / 2)?;
        let is_original = header & 1 == 1;
        self.chunk = if is_original {
            stored
        } else {
            codec.decompress(&stored, chunk_bytes)?.into()
        };
        Ok(())
    }

    fn fetch(&mut self, length: usize) -> Result<Bytes> {
        let start = self.unread.start;
        self.unread.start = start.saturating_add(length as u64);
        if self.unread.start > self.unread.end {
            return Err(damaged("a stream ends too early"));
        }
        let fetched = self.handle.get_bytes(start, length);
        fetched.map_err(|cause| error!("FAILED_READ_FILE", "{cause}"))
    }
}

/// Undoes the *zigzag* encoding, which numbers 0, -1, 1, -2, 2 and so on from 0.
#[inline]
pub fn from_zigzag(number: u128) -> i128 {
    (number >> 1) as i128 ^ -((number & 1) as i128)
}
