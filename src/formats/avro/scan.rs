//! Reads one split of an Avro file: the blocks that follow a sync marker that starts within it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};

use super::container::{Header, Input, SYNC_BYTES};
use super::format::AvroOptions;
use crate::base::error::{Error, Result};
use crate::base::interrupt;
use crate::base::progress::Progress;
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::Column;
use crate::formats::calendar::{LEGACY_DATES_KEY, TIME_ZONE_KEY, rebase_all};
use crate::formats::{BATCH_ROWS, DataFile, Reader, RowStream, Rows, Split};
use crate::functions::avro::binary::{Cursor, malformed};
use crate::functions::avro::decode::Decoder;
use crate::storage::{Handle, Location};

// These are keys of a header. Hive notes the second since version 3.1.3.
pub const SPARK_VERSION_KEY: &str = "org.apache.spark.version";
pub const PROLEPTIC_KEY: &str = "writer.proleptic";

/// A batch ends with the block that takes it beyond this many encoded bytes.
const BATCH_BYTES: usize = 32 << 20;

/// A file whose header has been read.
pub struct OpenFile {
    pub header: Header,
    location: Location,
    handle: Handle,
    input: Input,
}

fn read_error(location: &Location, handle: &Handle, cause: &Error) -> Error {
    let failed_request = handle.failure();
    failed_request.unwrap_or_else(|| location.read_error(cause.message()))
}

impl OpenFile {
    pub fn open(file: &DataFile) -> Result<OpenFile> {
        let handle = file.open()?;
        let name_file = |cause: Error| read_error(&file.location, &handle, &cause);
        let mut input = Input::new(&handle, 0).map_err(name_file)?;
        Ok(OpenFile {
            header: input.header().map_err(name_file)?,
            location: file.location.clone(),
            handle,
            input,
        })
    }

    /// The offset of the sync marker before the next block.
    fn marker_offset(&self) -> u64 {
        self.input.position - SYNC_BYTES as u64
    }

    /// Moves on to the first block whose sync marker does not start before `offset`.
    fn skip_to(&mut self, offset: u64) -> Result<()> {
        if offset > self.marker_offset() {
            self.input = Input::new(&self.handle, offset)?;
            self.input.find_block(&self.header)?;
        }
        Ok(())
    }

    /// The writer's zone, if its dates and times are in the hybrid calendar.
    fn hybrid_zone(&self, is_hybrid_by_default: bool, default_zone: Zone) -> Option<Zone> {
        let property = |key: &str| self.header.properties.get(key).map(String::as_str);
        let is_hybrid = match (property(SPARK_VERSION_KEY), property(PROLEPTIC_KEY)) {
            (Some(version), _) => version.starts_with("2.") || property(LEGACY_DATES_KEY).is_some(),
            (None, Some(is_proleptic)) => is_proleptic == "false",
            (None, None) => is_hybrid_by_default,
        };
        is_hybrid.then(|| {
            property(TIME_ZONE_KEY)
                .and_then(Zone::parse)
                .unwrap_or(default_zone)
        })
    }
}

/// The bytes of a split that are its thread's. Threads that share a split take equal parts of it.
fn assigned_bytes(split: &Split) -> Range<u64> {
    let start = split.bytes.start.min(split.file.size);
    let length = split.bytes.end.min(split.file.size) - start;
    let boundary = |index: usize| start + length * index as u64 / split.share.count as u64;
    boundary(split.share.index)..boundary(split.share.index + 1)
}

pub fn read(reader: &Arc<Reader>, split: &Split) -> Result<RowStream> {
    let options = AvroOptions::parse(&reader.options)?;
    let mut file = OpenFile::open(&split.file)?;
    let member =
        |(_, column): (usize, &Column)| (column.name.to_string(), column.data_type.clone());
    let row_type = Type::Struct(reader.stored_columns().map(member).collect());
    let decoder = Decoder::new(&file.header.schema, options.schema()?.as_ref(), &row_type)
        .map_err(|error| error.with_note(format_args!("It is in {}.", file.location)))?;

    let bytes = assigned_bytes(split);
    file.skip_to(bytes.start)
        .map_err(|cause| read_error(&file.location, &file.handle, &cause))?;
    let zone = reader.options.zone.unwrap_or(reader.zone);
    let mut scan = SplitScan {
        hybrid_zone: file.hybrid_zone(options.rebases_dates, zone),
        file,
        end: bytes.end,
        decoder,
        progress: reader.progress.clone(),
        decoded: VecDeque::new(),
    };
    Ok(Box::new(std::iter::from_fn(move || {
        let batch = scan.next_batch();
        let OpenFile {
            location, handle, ..
        } = &scan.file;
        batch
            .map_err(|cause| read_error(location, handle, &cause))
            .transpose()
    })))
}

/// The state of one thread's reading of one split.
struct SplitScan {
    file: OpenFile,
    /// The offset at which another thread's bytes start.
    end: u64,
    decoder: Decoder,
    hybrid_zone: Option<Zone>,
    progress: Progress,
    /// The batches that have not been given yet, as structs.
    decoded: VecDeque<ArrayRef>,
}

impl SplitScan {
    fn next_batch(&mut self) -> Result<Option<Rows>> {
        if self.decoded.is_empty() {
            let rows = self.decode_blocks()?;
            for start in (0..rows.len()).step_by(BATCH_ROWS) {
                self.decoded
                    .push_back(rows.slice(start, BATCH_ROWS.min(rows.len() - start)));
            }
        }
        Ok(self.decoded.pop_front().map(|rows| Rows {
            arrays: rows.as_struct().columns().to_vec(),
            count: rows.len(),
        }))
    }

    /// Decodes whole blocks until they make a batch. Gives no rows only at the end of the split.
    fn decode_blocks(&mut self) -> Result<ArrayRef> {
        let mut encoded_bytes = 0;
        while self.decoder.count() < BATCH_ROWS / 2
            && encoded_bytes < BATCH_BYTES
            && !self.file.input.is_at_end()?
            && self.file.marker_offset() < self.end
        {
            interrupt::checkpoint();
            let start = self.file.input.position;
            let block = self.file.input.block(&self.file.header)?;
            self.progress.advance(self.file.input.position - start);

            let mut cursor = Cursor::new(&block.bytes);
            cursor.repeat(block.count, |cursor| self.decoder.read(cursor))?;
            if !cursor.is_at_end() {
                return Err(malformed("a block has more bytes than its records"));
            }
            encoded_bytes += block.bytes.len();
        }

        let rows = self.decoder.finish()?;
        match self.hybrid_zone {
            Some(zone) => rebase_all(&rows, zone),
            None => Ok(rows),
        }
    }
}
