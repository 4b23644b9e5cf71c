//! Writes one Avro file.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, StructArray, new_empty_array};
use uuid::Uuid;

use super::container::{
    CODEC_KEY, CODECS, MAGIC, MAX_BLOCK_BYTES, SCHEMA_KEY, SYNC_BYTES, compress,
};
use super::format::AvroOptions;
use super::scan::{PROLEPTIC_KEY, SPARK_VERSION_KEY};
use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::{Type, struct_fields};
use crate::formats::blocks::Codec;
use crate::formats::calendar::{LEGACY_DATES_KEY, TIME_ZONE_KEY, to_hybrid};
use crate::formats::{FileWriter, WriteError};
use crate::functions::avro::binary::{write_bytes, write_long};
use crate::functions::avro::declaration::Style;
use crate::functions::avro::encode::{Encoder, Source, encoder};
use crate::functions::avro::{Schema, declaration};

/// A block ends with the record that takes it beyond this many bytes, as in Java.
const BLOCK_BYTES: usize = 64_000;

/// The version of Spark that our files name, so that it takes their old dates as they are.
const WRITTEN_AS_VERSION: &str = "4.0.0";

/// The schema under which a table's rows are written.
pub struct Layout {
    members: Arc<[(String, Type)]>,
    schema_text: String,
    schema: Schema,
}

impl Layout {
    /// Fails if one of `columns` cannot be written.
    pub fn new(columns: &[ColumnDefinition], options: &AvroOptions) -> Result<Layout> {
        if let Some(column) = columns.iter().find(|column| column.collation.is_some()) {
            bail!(
                "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
                "An avro table cannot hold `{}`, which has a collation. Cast it.",
                column.name
            );
        }
        let member = |column: &ColumnDefinition| (column.name.clone(), column.data_type.clone());
        let members: Arc<[_]> = columns.iter().map(member).collect();
        let AvroOptions {
            record_name,
            record_namespace,
            style,
            ..
        } = *options;
        let schema_text = match options.schema_text {
            Some(text) => text.to_owned(),
            None => {
                declaration::record(record_name, record_namespace, &members, style)?.to_string()
            }
        };
        let layout = Layout {
            schema: Schema::parse(&schema_text)?,
            schema_text,
            members,
        };
        let no_rows = new_empty_array(&Type::Struct(layout.members.clone()).to_arrow());
        layout.encoder(&no_rows).map(drop)?;
        Ok(layout)
    }

    fn encoder(&self, rows: &ArrayRef) -> Result<Encoder> {
        let source = Source {
            array: rows,
            data_type: &Type::Struct(self.members.clone()),
            name: "the row",
        };
        encoder(&self.schema, source)
    }
}

/// An Avro file that is being written.
pub struct AvroWriter {
    file: BufWriter<File>,
    layout: Layout,
    style: Style,
    codec: Codec,
    sync_marker: [u8; SYNC_BYTES],
    /// The records of the block that is being built, and their number.
    block: Vec<u8>,
    block_count: i64,
}

impl AvroWriter {
    pub fn new(
        file: File,
        columns: &[ColumnDefinition],
        options: &AvroOptions,
    ) -> Result<Self, WriteError> {
        let mut writer = Self {
            file: BufWriter::new(file),
            layout: Layout::new(columns, options)?,
            style: options.style,
            codec: options.codec,
            sync_marker: Uuid::new_v4().into_bytes(),
            block: Vec::new(),
            block_count: 0,
        };
        writer.file.write_all(&writer.header())?;
        Ok(writer)
    }

    fn header(&self) -> Vec<u8> {
        let codec = CODECS.into_iter().find(|(_, codec)| *codec == self.codec);
        let mut properties = vec![
            (SCHEMA_KEY, self.layout.schema_text.as_str()),
            (CODEC_KEY, codec.map_or("", |(name, _)| name)),
            (SPARK_VERSION_KEY, WRITTEN_AS_VERSION),
        ];
        properties.extend_from_slice(match self.style {
            Style::Spark => &[(PROLEPTIC_KEY, "true")],
            Style::Hive => &[
                (PROLEPTIC_KEY, "false"),
                (LEGACY_DATES_KEY, ""),
                (TIME_ZONE_KEY, "UTC"),
            ],
        });
        let mut header = MAGIC.to_vec();
        write_long(properties.len() as i64, &mut header);
        for (key, value) in properties {
            write_bytes(key.as_bytes(), &mut header);
            write_bytes(value.as_bytes(), &mut header);
        }
        write_long(0, &mut header);
        header.extend(self.sync_marker);
        header
    }

    fn finish_block(&mut self) -> Result<(), WriteError> {
        let compressed = compress(self.codec, &self.block)?;
        if self.block.len().max(compressed.len()) > MAX_BLOCK_BYTES {
            return Err("a row takes over 256 MiB".into());
        }
        let mut framed = Vec::new();
        write_long(std::mem::take(&mut self.block_count), &mut framed);
        write_bytes(&compressed, &mut framed);
        framed.extend(self.sync_marker);
        self.block.clear();
        Ok(self.file.write_all(&framed)?)
    }
}

impl FileWriter for AvroWriter {
    fn append(&mut self, arrays: &[ArrayRef]) -> Result<(), WriteError> {
        let fields = struct_fields(&self.layout.members);
        let mut rows: ArrayRef = Arc::new(StructArray::try_new(fields, arrays.to_vec(), None)?);
        // The Hive within Spark knows only the hybrid calendar.
        if self.style == Style::Hive {
            rows = to_hybrid(&rows)?;
        }
        let encode = self.layout.encoder(&rows)?;
        for row in 0..rows.len() {
            encode(row, &mut self.block)?;
            self.block_count += 1;
            // Counting the records too bounds a block of those that take no bytes.
            if self.block.len() + self.block_count as usize >= BLOCK_BYTES {
                self.finish_block()?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<File, WriteError> {
        if self.block_count > 0 {
            self.finish_block()?;
        }
        Ok(self.file.into_inner()?)
    }
}
