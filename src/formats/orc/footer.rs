//! The end of an ORC file: the stripes' statistics, the footer, and the *postscript*, which gives
//! the lengths of those two and the codec. The last byte is the postscript's length.
//!
//! Footers are cached, since planning and each of a scan's threads ask for the same ones.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::parquet::file::reader::ChunkReader;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use orc_rust::proto::{self, CalendarKind, r#type::Kind};
use prost::Message;

use super::schema::ROOT;
use super::stream::{CODEC_KINDS, Compression, DEFAULT_CHUNK_BYTES, MAX_CHUNK_BYTES, Stream};
use super::{MAGIC, damaged};
use crate::base::error::{Error, Result, bail, error};
use crate::base::interrupt;
use crate::formats::DataFile;
use crate::formats::conform::index_of_name;
use crate::storage::{Handle, Location};

/// The most memory that cached footers may take.
const CACHE_BYTES: u64 = 256 << 20;
/// Most footers lie within this many bytes of the file's end, and so take one request.
const TAIL_BYTES: u64 = 64 << 10;
/// The deepest that a column's type may be nested.
pub const MAX_NESTING: usize = 32;

/// The columns of a file in a transactional table of Hive, whose rows are events.
const ACID_COLUMNS: [&str; 6] = [
    "operation",
    "originalTransaction",
    "bucket",
    "rowId",
    "currentTransaction",
    "row",
];

/// A file's location, size and time of change.
type FileVersion = (Location, u64, i64);

static CACHE: LazyLock<Cache<FileVersion, Arc<Footer>>> = LazyLock::new(|| {
    let memory_size = |_: &FileVersion, footer: &Arc<Footer>| {
        let parts = (footer.stripes.len() + 1) * footer.types.len();
        u32::try_from(parts * size_of::<proto::ColumnStatistics>()).unwrap_or(u32::MAX)
    };
    Cache::builder()
        .eviction_policy(EvictionPolicy::lru())
        .weigher(memory_size)
        .max_capacity(CACHE_BYTES)
        .build()
});

/// What the end of a file says. Its types form a tree, and its stripes lie within the file.
pub struct Footer {
    pub compression: Compression,
    /// The type of each column, by its number.
    pub types: Vec<proto::Type>,
    pub stripes: Vec<proto::StripeInformation>,
    /// This is empty, or has an element for each stripe.
    pub stripe_statistics: Vec<proto::StripeStatistics>,
    pub rows: u64,
    /// The rows of a full row group, or 0 if there are no row indexes.
    pub row_group_rows: u64,
    /// Whether dates and times are in the hybrid calendar, as they are unless the file says otherwise.
    pub is_hybrid: bool,
    pub is_written_by_java: bool,
    /// This rises with each fault that was mended in the writer.
    pub writer_version: u32,
}

impl Footer {
    /// Reads the footer of `file`, unless it is cached.
    pub fn load(file: &DataFile) -> Result<Arc<Footer>> {
        interrupt::checkpoint();
        let version = (file.location.clone(), file.size, file.modified);
        if let Some(footer) = CACHE.get(&version) {
            return Ok(footer);
        }

        let handle = file.open()?;
        let footer = Footer::read(&handle, file.size).map_err(|cause| {
            handle.failure().unwrap_or_else(|| {
                error!(
                    "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER",
                    "Cannot read {} as ORC: {}",
                    file.location,
                    cause.message()
                )
            })
        })?;
        if footer.types[ROOT].field_names == ACID_COLUMNS {
            return Err(Error::unsupported(format_args!(
                "Hive's transactional (ACID) tables, and {} is a file of one",
                file.location
            )));
        }
        let footer = Arc::new(footer);
        CACHE.insert(version, footer.clone());
        Ok(footer)
    }

    fn read(handle: &Handle, size: u64) -> Result<Footer> {
        let tail = size.saturating_sub(TAIL_BYTES)..size;
        handle.prefetch(std::iter::once(tail))?;
        let Some((postscript, postscript_start)) = read_postscript(handle, size) else {
            bail!(
                "FAILED_READ_FILE",
                "it is of another format, or has been cut short."
            );
        };
        let compression = compression_of(&postscript)?;
        let footer_range = range_before(postscript_start, postscript.footer_length())?;
        let metadata_range = range_before(footer_range.start, postscript.metadata_length())?;
        let stripes_end = metadata_range.start;
        let footer: proto::Footer = Stream::new(handle, compression, footer_range).message()?;
        let metadata: proto::Metadata =
            Stream::new(handle, compression, metadata_range).message()?;

        if check_types(&footer.types, ROOT, 0)? != footer.types.len() {
            return Err(damaged("its types do not form a tree"));
        }
        if footer.types[ROOT].kind() != Kind::Struct {
            bail!("FAILED_READ_FILE", "its rows are not structs.");
        }
        check_stripes(&footer, stripes_end)?;
        let mut stripe_statistics = metadata.stripe_stats;
        if stripe_statistics.len() != footer.stripes.len() {
            stripe_statistics.clear();
        }
        Ok(Footer {
            compression,
            stripe_statistics,
            rows: footer.number_of_rows(),
            row_group_rows: footer.row_index_stride().into(),
            is_hybrid: footer.calendar() != CalendarKind::ProlepticGregorian,
            is_written_by_java: footer.writer() == 0,
            writer_version: postscript.writer_version(),
            types: footer.types,
            stripes: footer.stripes,
        })
    }

    /// The number of the column that is the member `name` of the struct `id`, if it has one.
    pub fn member_named(&self, id: usize, name: &str) -> Result<Option<usize>> {
        let parent = &self.types[id];
        let index = index_of_name(parent.field_names.iter(), name)?;
        Ok(index.map(|index| parent.subtypes[index] as usize))
    }

    /// The number of row groups in a stripe. One without a row index counts as a single group.
    pub fn row_group_count(&self, stripe: usize) -> usize {
        let stripe = &self.stripes[stripe];
        if self.row_group_rows == 0 || stripe.index_length() == 0 {
            return 1;
        }
        stripe.number_of_rows().div_ceil(self.row_group_rows) as usize
    }

    /// The number of rows in some consecutive row groups of a stripe.
    pub fn rows_in(&self, stripe: usize, row_groups: Range<usize>) -> u64 {
        let first_row_of = |row_group: usize| {
            if row_group < self.row_group_count(stripe) {
                row_group as u64 * self.row_group_rows
            } else {
                self.stripes[stripe].number_of_rows()
            }
        };
        first_row_of(row_groups.end) - first_row_of(row_groups.start)
    }
}

/// The postscript and its offset, if the file ends with one.
fn read_postscript(handle: &Handle, size: u64) -> Option<(proto::PostScript, u64)> {
    let end = size.checked_sub(1)?;
    let length = *handle.get_bytes(end, 1).ok()?.first()?;
    let start = end.checked_sub(length.into())?;
    let postscript =
        proto::PostScript::decode(handle.get_bytes(start, length.into()).ok()?).ok()?;
    // Hive 0.11 put the magic only at the start.
    let has_magic = postscript.magic() == MAGIC || handle.get_bytes(0, MAGIC.len()).ok()? == MAGIC;
    (has_magic && postscript.footer_length() > 0).then_some((postscript, start))
}

fn compression_of(postscript: &proto::PostScript) -> Result<Compression> {
    let number = postscript.compression.unwrap_or_default();
    let Some((codec, _)) = CODEC_KINDS.iter().find(|(_, kind)| *kind as i32 == number) else {
        bail!(
            "FAILED_READ_FILE",
            "its codec is none of zlib, snappy, lzo, lz4 and zstd."
        );
    };
    let declared_bytes = postscript.compression_block_size.map(|size| size as usize);
    Ok(Compression {
        codec: *codec,
        chunk_bytes: declared_bytes.map_or(DEFAULT_CHUNK_BYTES, |size| size.min(MAX_CHUNK_BYTES)),
    })
}

fn range_before(end: u64, length: u64) -> Result<Range<u64>> {
    let start = end.checked_sub(length);
    Ok(start.ok_or_else(|| damaged("its footer is longer than the file"))?..end)
}

/// Checks that the columns from `id` on form a tree, with each numbered before its children.
/// Returns the number after the last of that tree.
fn check_types(types: &[proto::Type], id: usize, depth: usize) -> Result<usize> {
    let not_a_tree = || damaged("its types do not form a tree");
    if depth > MAX_NESTING + 1 {
        bail!(
            "FAILED_READ_FILE",
            "its types are nested more than {MAX_NESTING} deep."
        );
    }
    let node = types.get(id).ok_or_else(not_a_tree)?;
    let kind = Kind::try_from(node.kind.unwrap_or_default());
    let child_count = match kind.map_err(|_| damaged("it has an unknown type"))? {
        Kind::Struct => node.field_names.len(),
        Kind::Union => node.subtypes.len(),
        Kind::Map => 2,
        Kind::List => 1,
        _ => 0,
    };
    if node.subtypes.len() != child_count {
        return Err(not_a_tree());
    }

    let mut next_id = id + 1;
    for child in &node.subtypes {
        if *child as usize != next_id {
            return Err(not_a_tree());
        }
        next_id = check_types(types, next_id, depth + 1)?;
    }
    Ok(next_id)
}

/// Checks that the stripes follow one another before `end`, and have the rows of the file.
fn check_stripes(footer: &proto::Footer, end: u64) -> Result<()> {
    let mut previous_end = 0;
    let mut rows = 0;
    for stripe in &footer.stripes {
        let lengths = [
            stripe.index_length(),
            stripe.data_length(),
            stripe.footer_length(),
        ];
        let stripe_end = lengths
            .into_iter()
            .fold(stripe.offset(), u64::saturating_add);
        if stripe.offset() < previous_end || stripe_end > end {
            return Err(damaged("a stripe lies outside its place"));
        }
        previous_end = stripe_end;
        rows += u128::from(stripe.number_of_rows());
    }
    if rows != footer.number_of_rows().into() {
        return Err(damaged("its counts of rows disagree"));
    }
    Ok(())
}
