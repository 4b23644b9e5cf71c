//! The framing of a file: its header, and its blocks with their codecs.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use datafusion::parquet::file::reader::ChunkReader;

use crate::base::error::{Error, Result, bail, error};
use crate::formats::blocks::Codec;
use crate::functions::avro::Schema;
use crate::functions::avro::binary::{ends_early, malformed, read_long};
use crate::storage::Handle;

pub const MAGIC: &[u8] = b"Obj\x01";
pub const SYNC_BYTES: usize = 16;
// These are keys of the header.
pub const SCHEMA_KEY: &str = "avro.schema";
pub const CODEC_KEY: &str = "avro.codec";

/// A longer block is taken for a fault. Writers end one at about 64 KiB.
pub const MAX_BLOCK_BYTES: usize = 256 << 20;

/// The codecs, each with the name that a header gives it.
pub const CODECS: [(&str, Codec); 6] = [
    ("null", Codec::None),
    ("deflate", Codec::Deflate),
    ("snappy", Codec::Snappy),
    ("zstandard", Codec::Zstd),
    ("bzip2", Codec::Bzip2),
    ("xz", Codec::Xz),
];

pub struct Header {
    pub schema: Schema,
    /// All that the writer noted.
    pub properties: HashMap<String, String>,
    codec: Codec,
    sync_marker: Vec<u8>,
}

/// Some records, as they are encoded.
pub struct Block {
    pub count: u64,
    pub bytes: Vec<u8>,
}

/// A file that is read from some position on.
pub struct Input {
    bytes: BufReader<Box<dyn Read + Send>>,
    /// The offset in the file of the next byte.
    pub position: u64,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    error!("FAILED_READ_FILE", "{cause}")
}

impl Input {
    pub fn new(handle: &Handle, position: u64) -> Result<Input> {
        let bytes = BufReader::new(handle.get_read(position).map_err(failed)?);
        Ok(Input { bytes, position })
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.bytes.fill_buf().map_err(failed)?.is_empty())
    }

    fn byte(&mut self) -> Result<u8> {
        let buffered = self.bytes.fill_buf().map_err(failed)?;
        let byte = *buffered.first().ok_or_else(ends_early)?;
        self.bytes.consume(1);
        self.position += 1;
        Ok(byte)
    }

    fn long(&mut self) -> Result<i64> {
        read_long(|| self.byte())
    }

    fn fixed(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut limited = (&mut self.bytes).take(length as u64);
        self.position += limited.read_to_end(&mut bytes).map_err(failed)? as u64;
        if bytes.len() < length {
            return Err(ends_early());
        }
        Ok(bytes)
    }

    /// Bytes that follow their length.
    fn sized(&mut self) -> Result<Vec<u8>> {
        let length = self.long()? as usize;
        if length > MAX_BLOCK_BYTES {
            return Err(malformed("a block is over 256 MiB long"));
        }
        self.fixed(length)
    }

    fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.sized()?).into_owned())
    }

    /// Reads the header, at the start of a file.
    pub fn header(&mut self) -> Result<Header> {
        if self.fixed(MAGIC.len())? != MAGIC {
            bail!("FAILED_READ_FILE", "it is not an Avro file.");
        }
        let mut properties = HashMap::new();
        loop {
            let count = self.long()?;
            if count == 0 {
                break;
            }
            // A negative count is followed by the length of its entries.
            if count < 0 {
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                properties.insert(self.text()?, self.text()?);
            }
        }

        let schema = properties.get(SCHEMA_KEY);
        let schema = Schema::parse(schema.ok_or_else(|| malformed("it has no schema"))?)?;
        let codec_name = properties.get(CODEC_KEY).map_or("null", String::as_str);
        let Some((_, codec)) = CODECS.into_iter().find(|(name, _)| *name == codec_name) else {
            bail!("FAILED_READ_FILE", "its codec `{codec_name}` is not known.");
        };
        Ok(Header {
            schema,
            properties,
            codec,
            sync_marker: self.fixed(SYNC_BYTES)?,
        })
    }

    /// Moves past the next sync marker, or to the end if there is none.
    pub fn find_block(&mut self, header: &Header) -> Result<()> {
        let mut window = Vec::with_capacity(SYNC_BYTES);
        while window != header.sync_marker && !self.is_at_end()? {
            if window.len() == SYNC_BYTES {
                window.remove(0);
            }
            window.push(self.byte()?);
        }
        Ok(())
    }

    /// Reads a block and the sync marker after it.
    pub fn block(&mut self, header: &Header) -> Result<Block> {
        let count = self.long()? as u64;
        let stored = self.sized()?;
        if self.fixed(SYNC_BYTES)? != header.sync_marker {
            return Err(malformed("a block does not end with the sync marker"));
        }
        let bytes = decompress(header.codec, stored)?;
        Ok(Block { count, bytes })
    }
}

/// A block of Snappy is followed by the checksum of what it holds.
pub fn compress(codec: Codec, bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut compressed = codec.compress(bytes)?;
    if codec == Codec::Snappy {
        compressed.extend(crc32fast::hash(bytes).to_be_bytes());
    }
    Ok(compressed)
}

fn decompress(codec: Codec, stored: Vec<u8>) -> Result<Vec<u8>> {
    match codec {
        Codec::None => Ok(stored),
        Codec::Snappy => {
            let (compressed, checksum) = stored.split_last_chunk().ok_or_else(ends_early)?;
            let bytes = codec.decompress(compressed, MAX_BLOCK_BYTES)?;
            if crc32fast::hash(&bytes) != u32::from_be_bytes(*checksum) {
                return Err(malformed("a block's checksum is wrong"));
            }
            Ok(bytes)
        }
        _ => codec.decompress(&stored, MAX_BLOCK_BYTES),
    }
}
