//! One stripe of an open file: where its streams lie, how its columns are encoded, and its row
//! index.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use orc_rust::proto::{self, stream::Kind};

use super::damaged;
use super::footer::Footer;
use super::stream::{Positions, Stream};
use crate::base::error::Result;
use crate::storage::Handle;

/// The streams that hold values, and not an index.
const DATA_KINDS: [Kind; 5] = [
    Kind::Present,
    Kind::Data,
    Kind::Length,
    Kind::DictionaryData,
    Kind::Secondary,
];

pub struct Stripe {
    pub footer: Arc<Footer>,
    /// The stripe's place among those of its file.
    pub number: usize,
    /// The name of the zone whose clocks its timestamps were read from.
    pub writer_zone: Option<String>,
    /// The dictionaries that have been decoded, by column. All its row groups share them.
    pub dictionaries: HashMap<usize, ArrayRef>,
    handle: Handle,
    encodings: Vec<proto::ColumnEncoding>,
    /// The bytes of the file that each stream of each column has.
    streams: HashMap<(usize, Kind), Range<u64>>,
    /// The row indexes that have been read, by column.
    row_indexes: HashMap<usize, proto::RowIndex>,
}

impl Stripe {
    /// Reads the stripe's own footer.
    pub fn open(handle: &Handle, footer: &Arc<Footer>, number: usize) -> Result<Stripe> {
        let information = &footer.stripes[number];
        let streams_end =
            information.offset() + information.index_length() + information.data_length();
        let range = streams_end..streams_end + information.footer_length();
        handle.prefetch(std::iter::once(range.clone()))?;
        let own_footer: proto::StripeFooter =
            Stream::new(handle, footer.compression, range).message()?;
        if own_footer.columns.len() < footer.types.len() {
            return Err(damaged("a stripe lacks columns"));
        }

        let mut streams = HashMap::new();
        let mut start = information.offset();
        for stream in &own_footer.streams {
            let end = start.saturating_add(stream.length());
            if end > streams_end {
                return Err(damaged("a stream lies outside its stripe"));
            }
            // A kind that is newer than this reader is passed over.
            if let Ok(kind) = Kind::try_from(stream.kind.unwrap_or_default()) {
                streams.insert((stream.column() as usize, kind), start..end);
            }
            start = end;
        }
        Ok(Stripe {
            footer: footer.clone(),
            number,
            writer_zone: own_footer.writer_timezone.filter(|name| !name.is_empty()),
            dictionaries: HashMap::new(),
            handle: handle.clone(),
            encodings: own_footer.columns,
            streams,
            row_indexes: HashMap::new(),
        })
    }

    pub fn encoding(&self, id: usize) -> &proto::ColumnEncoding {
        &self.encodings[id]
    }

    pub fn has_stream(&self, id: usize, kind: Kind) -> bool {
        self.streams.contains_key(&(id, kind))
    }

    /// A stream of the column `id`. Writers may leave out one that is empty.
    pub fn stream(&self, id: usize, kind: Kind) -> Stream {
        let range = self.streams.get(&(id, kind)).cloned().unwrap_or_default();
        Stream::new(&self.handle, self.footer.compression, range)
    }

    /// Lets a remote file fetch the values of some columns in a few requests.
    pub fn prefetch_values(&self, ids: &[usize]) -> Result<()> {
        self.prefetch(ids, &DATA_KINDS)
    }

    fn prefetch(&self, ids: &[usize], kinds: &[Kind]) -> Result<()> {
        let keys = itertools::iproduct!(ids.iter().copied(), kinds.iter().copied());
        let ranges = keys.filter_map(|key| self.streams.get(&key).cloned());
        self.handle.prefetch(ranges)
    }

    pub fn load_row_indexes(&mut self, ids: &[usize]) -> Result<()> {
        self.prefetch(ids, &[Kind::RowIndex])?;
        for id in ids {
            let row_index = self.stream(*id, Kind::RowIndex).message()?;
            self.row_indexes.insert(*id, row_index);
        }
        Ok(())
    }

    /// What the loaded row index of the column `id` says of a row group.
    pub fn index_entry(&self, id: usize, row_group: usize) -> Option<&proto::RowIndexEntry> {
        self.row_indexes.get(&id)?.entry.get(row_group)
    }

    /// Where a row group starts in the streams of the column `id`.
    pub fn positions(&self, id: usize, row_group: usize) -> Positions {
        if row_group == 0 {
            return Positions::StartOfStripe;
        }
        let recorded = self
            .index_entry(id, row_group)
            .map(|entry| &entry.positions);
        Positions::Recorded(recorded.cloned().unwrap_or_default().into_iter())
    }
}
