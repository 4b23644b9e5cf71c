//! The room that a table's statistics have, and how much of it a blob takes.

use crate::base::settings::{self, Settings};

/// Blobs with their names.
pub type Blobs = Vec<(String, Vec<u8>)>;

/// The share of a size that is planned for. The rest is a margin for the error of [`stored_size`].
const PLANNED_SHARE: f64 = 0.995;
/// The limit grows with the rows that a sample may have. The figure is 1 MiB over the default rows.
const BYTES_PER_SAMPLED_ROW: f64 = 16.0;
/// The lists of files are always kept, and cost the other parts at most this share of the limit.
const MAX_SHARE_OF_FILE_LISTS: f64 = 0.25;

/// The bytes of data in a page of SQLite's.
const PAGE_BYTES: usize = 4090;
/// What SQLite keeps of a long row in the row's own page, at least.
const MIN_LOCAL_BYTES: usize = 489;
/// What it adds to a row, or to an entry of an index.
const ROW_OVERHEAD: usize = 16;
/// The last page of the blobs and that of the record may be nearly empty.
const PARTLY_FILLED_PAGES: usize = 2;

/// The bytes that are left to a table's columns and samples.
pub struct Budget {
    /// The most that they may take.
    pub limit: f64,
    /// The size up to which key samples fill them.
    pub target: f64,
}

impl Budget {
    /// `file_list` is the blob that lists the table's files, which is stored twice.
    pub fn new(settings: &Settings, file_list: &[u8]) -> Budget {
        let target = settings.number(settings::STATISTICS_SIZE);
        // Whoever asks for a larger sample gets the room for it.
        let limit = target
            .max(BYTES_PER_SAMPLED_ROW * settings.number(settings::SAMPLE_ROWS))
            .max(2.0 * settings.number(settings::SAMPLE_SIZE));
        let file_lists = (2.0 * file_list.len() as f64).min(MAX_SHARE_OF_FILE_LISTS * limit);
        let reserved = file_lists + (PARTLY_FILLED_PAGES * PAGE_BYTES) as f64;
        Budget {
            limit: PLANNED_SHARE * limit - reserved,
            target: PLANNED_SHARE * target - reserved,
        }
    }
}

/// About the bytes by which these blobs enlarge a warehouse, if they are stored in their
/// [`packing_order`].
///
/// SQLite spills a long row into pages that it fills, and keeps the rest in a page that it shares
/// with the next rows, if they fit. So a blob of 2,100 bytes may take a page of its own. A wide table
/// has hundreds of such blobs, and their lengths alone would say half of the truth.
pub fn stored_size(blobs: &[(String, Vec<u8>)]) -> f64 {
    let size_of = |(name, blob): &(String, Vec<u8>)| {
        let (local_bytes, spilled_pages) = layout(name, blob);
        let local_share = match PAGE_BYTES / local_bytes {
            0 => PAGE_BYTES + MIN_LOCAL_BYTES,
            rows_per_page => PAGE_BYTES / rows_per_page,
        };
        let index_entry = name.len() + ROW_OVERHEAD;
        index_entry + local_share + spilled_pages * PAGE_BYTES
    };
    blobs.iter().map(size_of).sum::<usize>() as f64
}

/// A sort key under which blobs share their pages with others of their size, and waste little.
pub fn packing_order(name: &str, blob: &[u8]) -> usize {
    let (local_bytes, _) = layout(name, blob);
    local_bytes
}

/// The bytes that a blob's row has in a shared page, and the pages that it fills besides.
fn layout(name: &str, blob: &[u8]) -> (usize, usize) {
    let row_bytes = name.len() + blob.len() + ROW_OVERHEAD;
    let spilled_pages = row_bytes.saturating_sub(MIN_LOCAL_BYTES) / PAGE_BYTES;
    (row_bytes - spilled_pages * PAGE_BYTES, spilled_pages)
}
