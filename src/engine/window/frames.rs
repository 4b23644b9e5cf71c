//! Finds the partition, the peers and the frame of each row of a segment.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::DataType;

use super::held::{Cursor, HeldRows};
use crate::base::error::Result;
use crate::base::types::time::add_interval;
use crate::engine::sort::integers::{from_double, to_double, wide_integers};
use crate::expr::frame::{Bound, Offset, Units, WindowFrame};

/// Some adjacent rows of a segment, by their numbers.
pub type Span = Range<usize>;

/// Where each of some adjacent rows lies.
pub struct Places {
    pub rows: Span,
    pub partitions: Vec<Span>,
    /// It is empty if no call asks for peers.
    pub peers: Vec<Span>,
}

/// Gives the places of all rows, from the first to the last.
pub struct PlaceFinder {
    /// The ends of the partitions that lie ahead.
    partition_ends: std::vec::IntoIter<usize>,
    partition: Span,
    /// Whether each row is the first of its peers.
    first_peers: Option<Cursor<BooleanBuffer>>,
    peers: Span,
}

impl PlaceFinder {
    pub fn new(partition_ends: Vec<usize>, first_peers: Option<Arc<HeldRows>>) -> Self {
        Self {
            partition_ends: partition_ends.into_iter(),
            partition: 0..0,
            first_peers: first_peers.map(|flags| Cursor::new(&flags, flags_of)),
            peers: 0..0,
        }
    }

    pub fn find(&mut self, rows: Span) -> Result<Places> {
        let mut partitions = Vec::with_capacity(rows.len());
        while partitions.len() < rows.len() {
            let row = rows.start + partitions.len();
            if row == self.partition.end {
                self.partition = row..self.partition_ends.next().unwrap_or(rows.end);
            }
            let end = self.partition.end.min(rows.end);
            partitions.resize(end - rows.start, self.partition.clone());
        }

        let mut peers = Vec::new();
        if let Some(first_peers) = &mut self.first_peers {
            peers.reserve(rows.len());
            while let Some(partition) = partitions.get(peers.len()) {
                let row = rows.start + peers.len();
                if row == self.peers.end {
                    self.peers = row..first_flagged(first_peers, row + 1..partition.end)?;
                }
                let end = self.peers.end.min(rows.end);
                peers.resize(end - rows.start, self.peers.clone());
            }
        }
        Ok(Places {
            rows,
            partitions,
            peers,
        })
    }
}

pub fn flags_of(block: &RecordBatch) -> Result<BooleanBuffer> {
    Ok(block.column(0).as_boolean().values().clone())
}

/// The first of `rows` whose flag is set, or else their end.
#[inline]
fn first_flagged(flags: &mut Cursor<BooleanBuffer>, mut rows: Span) -> Result<usize> {
    while rows.start < rows.end {
        let (block, span) = flags.seek(rows.start)?;
        let end = rows.end.min(span.end);
        if let Some(row) = (rows.start..end).find(|row| block.value(row - span.start)) {
            return Ok(row);
        }
        rows.start = end;
    }
    Ok(rows.end)
}

/// Whether a bound of `frame` lies at a distance from the row's key.
pub fn reads_key(frame: &WindowFrame) -> bool {
    let is_offset = |bound| matches!(bound, Bound::Offset(_));
    frame.units == Units::Range && (is_offset(frame.start) || is_offset(frame.end))
}

/// Gives the frames of all rows, from the first to the last. As in Spark, neither end ever moves
/// back, although a month before the 31st at 01:00 may lie ahead of a month before the 30th at 23:00.
pub struct FrameFinder {
    start: Edge,
    end: Edge,
}

/// One end of a frame. It is the number of the frame's first row, or of the row after its last.
enum Edge {
    Partition,
    Peers,
    /// So many rows after the current one.
    Rows(isize),
    Key(Box<KeyEdge>),
}

/// An edge that lies at a distance from the current row's key.
struct KeyEdge {
    /// What is added to the key, whichever way the keys are sorted.
    offset: Offset,
    is_descending: bool,
    current_keys: Cursor<Keys>,
    passed_keys: Cursor<Keys>,
    position: usize,
}

/// The binder has made every key that is not a float a decimal.
struct Keys {
    values: ScalarBuffer<i128>,
    nulls: Option<NullBuffer>,
    is_single_precision: bool,
}

impl FrameFinder {
    /// `keys` has the key of ORDER BY if the frame [`reads_key`].
    pub fn new(frame: &WindowFrame, keys: Option<&Arc<HeldRows>>, is_descending: bool) -> Self {
        let edge = |bound: Bound, is_end: bool| match (bound, frame.units, keys) {
            (Bound::Unbounded, ..) => Edge::Partition,
            (Bound::Offset(Offset::Exact(rows)), Units::Rows, _) => {
                Edge::Rows(rows as isize + isize::from(is_end))
            }
            (_, Units::Rows, _) => Edge::Rows(isize::from(is_end)),
            (Bound::Offset(offset), Units::Range, Some(keys)) => Edge::Key(Box::new(KeyEdge {
                offset: if is_descending {
                    offset.negated()
                } else {
                    offset
                },
                is_descending,
                current_keys: Cursor::new(keys, Keys::decode),
                passed_keys: Cursor::new(keys, Keys::decode),
                position: 0,
            })),
            (_, Units::Range, _) => Edge::Peers,
        };
        Self {
            start: edge(frame.start, false),
            end: edge(frame.end, true),
        }
    }

    pub fn find(&mut self, places: &Places) -> Result<Vec<Span>> {
        let mut frames = places.partitions.clone();
        self.end.narrow::<true>(&mut frames, places)?;
        self.start.narrow::<false>(&mut frames, places)?;
        Ok(frames)
    }
}

impl Edge {
    /// Moves one end of each of `frames` to this edge, but not beyond the frame.
    fn narrow<const IS_END: bool>(&mut self, frames: &mut [Span], places: &Places) -> Result<()> {
        let set = |frame: &mut Span, position: usize| {
            let position = position.max(frame.start).min(frame.end);
            if IS_END {
                frame.end = position;
            } else {
                frame.start = position;
            }
        };
        let rows = places.rows.clone();
        match self {
            Edge::Partition => {}
            Edge::Peers => {
                for (frame, peers) in frames.iter_mut().zip(&places.peers) {
                    set(frame, if IS_END { peers.end } else { peers.start });
                }
            }
            Edge::Rows(offset) => {
                for (frame, row) in frames.iter_mut().zip(rows) {
                    set(frame, row.saturating_add_signed(*offset));
                }
            }
            Edge::Key(edge) => {
                for (frame, row) in frames.iter_mut().zip(rows) {
                    let position = edge.advance::<IS_END>(row, frame)?;
                    set(frame, position);
                }
            }
        }
        Ok(())
    }
}

impl KeyEdge {
    /// Moves to the edge of the frame of the `current` row, which lies `within` these rows.
    fn advance<const IS_END: bool>(&mut self, current: usize, within: &Span) -> Result<usize> {
        let (keys, span) = self.current_keys.seek(current)?;
        let key = keys.get(current - span.start);
        let bound = key.map(|key| keys.shifted(key, self.offset));

        self.position = self.position.max(within.start);
        while self.position < within.end {
            let (keys, span) = self.passed_keys.seek(self.position)?;
            let order = match (keys.get(self.position - span.start), bound) {
                (Some(key), Some(bound)) if self.is_descending => bound.cmp(&key),
                (Some(key), Some(bound)) => key.cmp(&bound),
                // A NULL key is at no distance from another, and beyond any distance from a value.
                (None, None) => std::cmp::Ordering::Equal,
                _ => self.position.cmp(&current),
            };
            if order.is_gt() || (order.is_eq() && !IS_END) {
                break;
            }
            self.position += 1;
        }
        Ok(self.position)
    }
}

impl Keys {
    fn decode(block: &RecordBatch) -> Result<Self> {
        let array = block.column(0);
        Ok(Self {
            values: wide_integers(array)?,
            nulls: array.nulls().cloned(),
            is_single_precision: *array.data_type() == DataType::Float32,
        })
    }

    #[inline]
    fn get(&self, index: usize) -> Option<i128> {
        let is_null = self
            .nulls
            .as_ref()
            .is_some_and(|nulls| nulls.is_null(index));
        (!is_null).then(|| self.values[index])
    }

    #[inline]
    fn shifted(&self, key: i128, offset: Offset) -> i128 {
        match offset {
            Offset::Exact(units) => key.saturating_add(units),
            Offset::Float(distance) => {
                let key = to_double(key as i64);
                let sum = if self.is_single_precision {
                    f64::from(key as f32 + distance as f32)
                } else {
                    key + distance
                };
                from_double(sum).into()
            }
            Offset::Calendar {
                months,
                micros,
                zone,
            } => {
                let instant = i64::try_from(key).ok();
                match instant.and_then(|at| add_interval(at, months, micros, zone).ok()) {
                    Some(bound) => bound.into(),
                    // A bound beyond the calendar lies beyond every key.
                    None => i128::MAX * i128::from(offset.sign()),
                }
            }
        }
    }
}

/// Says how many rows of a call count before a given row. The rows that it is asked about must
/// never move back.
pub struct Counter {
    flags: Cursor<BooleanBuffer>,
    span: Span,
    /// The answer for each row of `span`, and for the row after it.
    counts: Vec<usize>,
}

impl Counter {
    /// `flags` says whether each row counts.
    pub fn new(flags: &Arc<HeldRows>) -> Self {
        Self {
            flags: Cursor::new(flags, flags_of),
            span: 0..0,
            counts: vec![0],
        }
    }

    #[inline(always)]
    pub fn before(&mut self, row: usize) -> Result<usize> {
        while row > self.span.end {
            self.next_block()?;
        }
        Ok(self.counts[row - self.span.start])
    }

    #[cold]
    fn next_block(&mut self) -> Result<()> {
        let mut count = self.counts[self.span.len()];
        let (flags, span) = self.flags.seek(self.span.end)?;
        self.counts.resize(span.len() + 1, 0);
        self.counts[0] = count;
        let chunks = flags.bit_chunks();
        for (counts, word) in self.counts[1..].chunks_mut(64).zip(chunks.iter_padded()) {
            for (bit, counted) in counts.iter_mut().enumerate() {
                count += (word >> bit) as usize & 1;
                *counted = count;
            }
        }
        self.span = span;
        Ok(())
    }
}
