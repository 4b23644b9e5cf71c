//! The bytes of a new text file, which are compressed as the option `compression` says.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use bzip2::write::BzEncoder;
use flate2::write::{GzEncoder, ZlibEncoder};

use crate::base::error::Result;
use crate::formats::{Options, blocks};

pub const COMPRESSION: &str = "compression";

/// Hadoop reads a block of LZ4 or Snappy into a buffer of 256 KiB, which this fits however badly it
/// compresses.
const BLOCK_BYTES: usize = 128 << 10;

/// The short names of the codecs. Spark also takes the names of their classes in Hadoop.
const CODECS: &[(&str, TextCodec)] = &[
    ("none", TextCodec::None),
    ("uncompressed", TextCodec::None),
    ("gzip", TextCodec::Gzip),
    ("bzip2", TextCodec::Bzip2),
    ("deflate", TextCodec::Deflate),
    ("lz4", TextCodec::Lz4),
    ("snappy", TextCodec::Snappy),
];

#[derive(Clone, Copy)]
pub enum TextCodec {
    None,
    Gzip,
    Bzip2,
    Deflate,
    Lz4,
    Snappy,
}

impl TextCodec {
    /// Only a write asks for the codec, so that a table with one that we lack can still be read.
    pub fn of(options: &Options) -> Result<TextCodec> {
        let of_class = options.text(COMPRESSION).and_then(|class| {
            let name = class.strip_prefix("org.apache.hadoop.io.compress.")?;
            let name = name.strip_suffix("Codec")?;
            CODECS
                .iter()
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
        });
        if let Some((_, codec)) = of_class {
            return Ok(*codec);
        }
        let codec = options.choice(COMPRESSION, CODECS)?;
        Ok(codec.unwrap_or(TextCodec::None))
    }

    /// Adds the codec's extension, which is how readers know it, to that of a format.
    pub fn extension_after(self, format_extension: &str) -> String {
        let own = match self {
            TextCodec::None => "",
            TextCodec::Gzip => ".gz",
            TextCodec::Bzip2 => ".bz2",
            TextCodec::Deflate => ".deflate",
            TextCodec::Lz4 => ".lz4",
            TextCodec::Snappy => ".snappy",
        };
        format!("{format_extension}{own}")
    }
}

/// A text file that is being written.
pub struct TextOutput(BufWriter<Encoder>);

impl TextOutput {
    pub fn new(file: File, codec: TextCodec) -> TextOutput {
        let encoder = match codec {
            TextCodec::None => return TextOutput(BufWriter::new(Encoder::Plain(file))),
            TextCodec::Gzip => Encoder::Gzip(GzEncoder::new(file, Default::default())),
            TextCodec::Bzip2 => Encoder::Bzip2(BzEncoder::new(file, Default::default())),
            TextCodec::Deflate => Encoder::Deflate(ZlibEncoder::new(file, Default::default())),
            TextCodec::Lz4 => Encoder::HadoopBlocks(file, blocks::Codec::Lz4),
            TextCodec::Snappy => Encoder::HadoopBlocks(file, blocks::Codec::Snappy),
        };
        TextOutput(BufWriter::with_capacity(BLOCK_BYTES, encoder))
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    /// Writes all that is left, and gives the file back.
    pub fn finish(self) -> io::Result<File> {
        match self.0.into_inner()? {
            Encoder::Plain(file) | Encoder::HadoopBlocks(file, _) => Ok(file),
            Encoder::Gzip(encoder) => encoder.finish(),
            Encoder::Bzip2(encoder) => encoder.finish(),
            Encoder::Deflate(encoder) => encoder.finish(),
        }
    }
}

enum Encoder {
    Plain(File),
    Gzip(GzEncoder<File>),
    Bzip2(BzEncoder<File>),
    Deflate(ZlibEncoder<File>),
    HadoopBlocks(File, blocks::Codec),
}

impl Write for Encoder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Encoder::Plain(file) => file.write(bytes),
            Encoder::Gzip(encoder) => encoder.write(bytes),
            Encoder::Bzip2(encoder) => encoder.write(bytes),
            Encoder::Deflate(encoder) => encoder.write(bytes),
            Encoder::HadoopBlocks(file, codec) => {
                let block = &bytes[..bytes.len().min(BLOCK_BYTES)];
                let compressed = codec.compress(block)?;
                file.write_all(&(block.len() as u32).to_be_bytes())?;
                file.write_all(&(compressed.len() as u32).to_be_bytes())?;
                file.write_all(&compressed)?;
                Ok(block.len())
            }
        }
    }

    /// No one reads the file before [`TextOutput::finish`].
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
