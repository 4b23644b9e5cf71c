//! The codecs with which ORC and Avro compress a block of bytes by itself.

use std::io::{self, Read};

use crate::base::error::{Result, catch_panic, error};

/// xz's own default.
const XZ_PRESET: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    None,
    /// DEFLATE, without the header and the checksum of zlib or gzip.
    Deflate,
    Snappy,
    Lzo,
    Lz4,
    Zstd,
    Bzip2,
    Xz,
}

impl Codec {
    pub fn compress(self, block: &[u8]) -> io::Result<Vec<u8>> {
        let read_all = |encoder: &mut dyn Read| read_at_most(encoder, usize::MAX - 1);
        match self {
            Codec::None => Ok(block.to_vec()),
            Codec::Deflate => {
                let level = flate2::Compression::default();
                read_all(&mut flate2::bufread::DeflateEncoder::new(block, level))
            }
            Codec::Snappy => Ok(snap::raw::Encoder::new().compress_vec(block)?),
            Codec::Lzo => lzokay_native::compress(block).map_err(io::Error::other),
            Codec::Lz4 => Ok(lz4_flex::block::compress(block)),
            Codec::Zstd => zstd::bulk::compress(block, zstd::DEFAULT_COMPRESSION_LEVEL),
            Codec::Bzip2 => {
                let level = bzip2::Compression::default();
                read_all(&mut bzip2::bufread::BzEncoder::new(block, level))
            }
            Codec::Xz => read_all(&mut liblzma::bufread::XzEncoder::new(block, XZ_PRESET)),
        }
    }

    /// Fails if the block is damaged, or holds more than `max_bytes`.
    pub fn decompress(self, block: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
        self.try_decompress(block, max_bytes).map_err(|cause| {
            error!(
                "FAILED_READ_FILE",
                "a compressed block is damaged ({cause})."
            )
        })
    }

    fn try_decompress(self, block: &[u8], max_bytes: usize) -> io::Result<Vec<u8>> {
        let read_all = |decoder: &mut dyn Read| read_at_most(decoder, max_bytes);
        match self {
            Codec::None => Ok(block.to_vec()),
            Codec::Deflate => read_all(&mut flate2::bufread::DeflateDecoder::new(block)),
            Codec::Snappy if snap::raw::decompress_len(block)? > max_bytes => {
                Err(too_long(max_bytes))
            }
            Codec::Snappy => Ok(snap::raw::Decoder::new().decompress_vec(block)?),
            Codec::Lzo => decompress_lzo(block),
            Codec::Lz4 => lz4_flex::block::decompress(block, max_bytes).map_err(io::Error::other),
            Codec::Zstd => read_all(&mut zstd::Decoder::with_buffer(block)?),
            Codec::Bzip2 => read_all(&mut bzip2::bufread::BzDecoder::new(block)),
            Codec::Xz => read_all(&mut liblzma::bufread::XzDecoder::new(block)),
        }
    }
}

fn read_at_most(source: &mut dyn Read, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        return Err(too_long(max_bytes));
    }
    Ok(bytes)
}

fn too_long(max_bytes: usize) -> io::Error {
    io::Error::other(format!("it holds more than {max_bytes} bytes"))
}

/// The library panics at a reference to bytes before the block's start.
fn decompress_lzo(block: &[u8]) -> io::Result<Vec<u8>> {
    match catch_panic(|| Ok(lzokay_native::decompress_all(block, None))) {
        Ok(Ok(bytes)) => Ok(bytes),
        _ => Err(io::Error::other("it is not valid LZO")),
    }
}
