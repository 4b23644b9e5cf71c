//! Writes one ORC file.
//!
//! The streams of one stripe are built in memory, and are compressed and written when it is full.
//! Stripes are small and have no row index, so a stripe is what a scan prunes by.

mod column;
pub(super) mod encoding;
mod statistics;

use std::fs::File;
use std::io::{BufWriter, Write};

use datafusion::arrow::array::{ArrayRef, StructArray};
use itertools::Itertools;
use orc_rust::proto::{self, CalendarKind};
use prost::Message;

use super::MAGIC;
use super::footer::MAX_NESTING;
use super::stream::{CHUNK_HEADER_BYTES, CODEC_KINDS, DEFAULT_CHUNK_BYTES};
use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::formats::blocks::Codec;
use crate::formats::{FileWriter, WriteError};
use column::ColumnWriter;

/// Stripes of this many rows are small enough to prune by, and to share among threads.
const STRIPE_ROWS: u64 = 1 << 17;
/// A stripe ends sooner if its streams take this much memory.
const STRIPE_BYTES: usize = 32 << 20;

/// The version of the specification, which is named after Hive 0.12.
const FILE_VERSION: [u32; 2] = [0, 12];
/// Writers are numbered by a registry. Readers take an unknown one to have none of the known faults.
const UNREGISTERED_WRITER: u32 = u32::MAX;
/// The first version that a writer other than Java's may claim.
const WRITER_VERSION: u32 = 6;

/// Fails if a file would not give back one of `columns` as it was written.
pub fn check_writable(columns: &[ColumnDefinition]) -> Result<()> {
    for column in columns {
        let fault = if let Some(collation) = &column.collation {
            format!("has the collation {collation}")
        } else if !is_storable(&column.data_type, 0) {
            format!("is {}", column.data_type.sql())
        } else {
            continue;
        };
        bail!(
            "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
            "An orc table cannot hold `{}`, which {fault}. Cast it.",
            column.name
        );
    }
    Ok(())
}

fn is_storable(data_type: &Type, depth: usize) -> bool {
    let is_child_storable = |child: &Type| depth < MAX_NESTING && is_storable(child, depth + 1);
    match data_type {
        Type::Null | Type::Variant | Type::CalendarInterval => false,
        Type::Array(element) => is_child_storable(element),
        Type::Map(key, value) => is_child_storable(key) && is_child_storable(value),
        Type::Struct(members) => {
            members.iter().map(|(name, _)| name).all_unique()
                && members.iter().all(|(_, member)| is_child_storable(member))
        }
        _ => true,
    }
}

/// An ORC file that is being written.
pub struct OrcWriter {
    output: Output,
    /// The writer of the column that is the whole row.
    root: ColumnWriter,
    footer: proto::Footer,
    metadata: proto::Metadata,
    /// The rows of the stripe that is being built.
    stripe_rows: u64,
}

impl OrcWriter {
    pub fn new(file: File, columns: &[ColumnDefinition], codec: Codec) -> Result<Self, WriteError> {
        let mut output = Output {
            file: BufWriter::new(file),
            codec,
            length: 0,
        };
        output.write_plain(MAGIC.as_bytes())?;

        let member = |column: &ColumnDefinition| (column.name.clone(), column.data_type.clone());
        let row_type = Type::Struct(columns.iter().map(member).collect());
        let mut types = Vec::new();
        let root = ColumnWriter::new(&row_type, &mut types);
        let footer = proto::Footer {
            header_length: Some(output.length),
            types,
            row_index_stride: Some(0),
            writer: Some(UNREGISTERED_WRITER),
            calendar: Some(CalendarKind::ProlepticGregorian.into()),
            software_version: Some(format!("costql {}", env!("CARGO_PKG_VERSION"))),
            ..proto::Footer::default()
        };
        Ok(Self {
            output,
            root,
            footer,
            metadata: proto::Metadata::default(),
            stripe_rows: 0,
        })
    }

    fn finish_stripe(&mut self) -> Result<(), WriteError> {
        let offset = self.output.length;
        let mut own_footer = proto::StripeFooter {
            writer_timezone: Some("UTC".to_owned()),
            ..proto::StripeFooter::default()
        };
        let mut statistics = proto::StripeStatistics::default();
        for (id, column) in self.root.finish_stripe().into_iter().enumerate() {
            for (kind, bytes) in column.streams {
                own_footer.streams.push(proto::Stream {
                    kind: Some(kind.into()),
                    column: Some(id as u32),
                    length: Some(self.output.write_compressed(&bytes)?),
                });
            }
            own_footer.columns.push(proto::ColumnEncoding {
                kind: Some(proto::column_encoding::Kind::Direct.into()),
                ..proto::ColumnEncoding::default()
            });
            statistics.col_stats.push(column.statistics);
        }

        let data_length = self.output.length - offset;
        let footer_length = self.output.write_compressed(&own_footer.encode_to_vec())?;
        self.metadata.stripe_stats.push(statistics);
        self.footer.stripes.push(proto::StripeInformation {
            offset: Some(offset),
            index_length: Some(0),
            data_length: Some(data_length),
            footer_length: Some(footer_length),
            number_of_rows: Some(std::mem::take(&mut self.stripe_rows)),
            ..proto::StripeInformation::default()
        });
        Ok(())
    }
}

impl FileWriter for OrcWriter {
    fn append(&mut self, arrays: &[ArrayRef]) -> Result<(), WriteError> {
        let members = arrays.iter().map(|array| ("", array.clone()));
        let rows = StructArray::try_from(members.collect_vec())?;
        self.root.append(&rows)?;
        self.stripe_rows += arrays.first().map_or(0, |array| array.len()) as u64;
        if self.stripe_rows >= STRIPE_ROWS || self.root.buffered_bytes() >= STRIPE_BYTES {
            self.finish_stripe()?;
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        self.root.buffered_bytes()
    }

    fn flush(&mut self) -> Result<(), WriteError> {
        if self.stripe_rows > 0 {
            self.finish_stripe()?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<File, WriteError> {
        self.flush()?;
        let Self {
            mut output,
            root,
            mut footer,
            metadata,
            ..
        } = *self;
        let stripe_rows = footer.stripes.iter().map(|stripe| stripe.number_of_rows());
        footer.number_of_rows = Some(stripe_rows.sum());
        footer.content_length = Some(output.length);
        footer.statistics = root.file_statistics();

        let metadata_length = output.write_compressed(&metadata.encode_to_vec())?;
        let footer_length = output.write_compressed(&footer.encode_to_vec())?;
        let codec_kind = CODEC_KINDS.iter().find(|(codec, _)| *codec == output.codec);
        let postscript = proto::PostScript {
            footer_length: Some(footer_length),
            metadata_length: Some(metadata_length),
            compression: codec_kind.map(|(_, kind)| *kind as i32),
            compression_block_size: Some(DEFAULT_CHUNK_BYTES as u64),
            version: FILE_VERSION.to_vec(),
            writer_version: Some(WRITER_VERSION),
            magic: Some(MAGIC.to_owned()),
            ..proto::PostScript::default()
        };
        output.write_plain(&postscript.encode_to_vec())?;
        output.write_plain(&[postscript.encoded_len() as u8])?;
        Ok(output.file.into_inner()?)
    }
}

struct Output {
    file: BufWriter<File>,
    codec: Codec,
    /// The bytes that have been written.
    length: u64,
}

impl Output {
    fn write_plain(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.length += bytes.len() as u64;
        self.file.write_all(bytes)
    }

    /// Writes `bytes` as one stream, and returns how many that took.
    fn write_compressed(&mut self, bytes: &[u8]) -> std::io::Result<u64> {
        let start = self.length;
        if self.codec == Codec::None {
            self.write_plain(bytes)?;
            return Ok(self.length - start);
        }
        for chunk in bytes.chunks(DEFAULT_CHUNK_BYTES) {
            let compressed = self.codec.compress(chunk)?;
            let is_original = compressed.len() >= chunk.len();
            let stored = if is_original { chunk } else { &compressed };
            let header = 2 * stored.len() + usize::from(is_original);
            self.write_plain(&header.to_le_bytes()[..CHUNK_HEADER_BYTES])?;
            self.write_plain(stored)?;
        }
        Ok(self.length - start)
    }
}
