//! Decodes Parquet's RLE/bit-packed hybrid encoding, in which a data page holds its definition
//! levels and its dictionary indices.
//!
//! All values have the same bit width, and come in *runs*. A run starts with a header, a varint
//! whose lowest bit gives the kind of run and whose other bits give a number n:
//!
//! - 0 is an *RLE run*. One value follows, in as few whole bytes as hold it, and stands n times.
//! - 1 is a *bit-packed run*. n *groups* of eight values follow, from each byte's lowest bit up.
//!
//! ```text
//! width 2     0x0A      0x03     0x03       0b11_10_01_00  0b00_00_01_01
//!             RLE, 5    value    1 group
//! values      3 3 3 3 3          0 1 2 3 1 1 0 0
//! ```
//!
//! These are the innermost loops of a scan. They load and store in pieces of a fixed size, which
//! compile to a few instructions without branches, and so may write past the end of a run. The
//! output has room for that, and the next run overwrites the excess.
//!
//! The decoders return `None` if the bytes are faulty or end too soon.

use datafusion::arrow::buffer::{BooleanBuffer, Buffer};

use crate::formats::bits::bits_where;
use crate::formats::scratch;

/// The widest values that are decoded here. They suffice for a dictionary of 16 million entries.
pub const MAX_BIT_WIDTH: u8 = 24;
/// The number of values in a group. So a group takes as many bytes as a value takes bits.
const GROUP_VALUES: usize = 8;
/// An RLE run of up to this many values is written as exactly this many, which needs no loop.
const SHORT_RUN_VALUES: usize = 32;
/// Unpacking a group loads no more than this many bytes, counted from the group's start.
const GROUP_LOAD_BYTES: usize = 40;
/// This many new bits fit in a word beside the up to seven of an incomplete byte.
const BITS_PER_STORE: usize = 56;
const WORD_BYTES: usize = size_of::<u64>();

struct Run<'a> {
    kind: RunKind<'a>,
    /// The number of values.
    length: usize,
}

enum RunKind<'a> {
    /// The value that is repeated.
    Rle(u32),
    /// The packed values and all bytes after them, so that loads can reach past the run's end.
    BitPacked(&'a [u8]),
}

/// Takes a run off the front of `bytes`, and cuts it to `max_length` values.
/// A bit-packed run may be longer than that, since its last group is padded.
#[inline(always)]
fn take_run<'a>(bytes: &mut &'a [u8], bit_width: usize, max_length: usize) -> Option<Run<'a>> {
    let header = take_varint(bytes)?;
    let is_rle = header & 1 == 0;
    let count = header >> 1;

    if is_rle {
        let little_endian = bytes.split_off(..bit_width.div_ceil(8))?;
        let value = little_endian
            .iter()
            .rfold(0, |value, byte| value << 8 | u32::from(*byte));
        return Some(Run {
            kind: RunKind::Rle(value),
            length: max_length.min(count),
        });
    }

    let run = Run {
        kind: RunKind::BitPacked(bytes),
        length: max_length.min(count * GROUP_VALUES),
    };
    bytes.split_off(..(run.length * bit_width).div_ceil(8))?;
    Some(run)
}

/// Takes a number of up to five bytes off the front of `bytes`. Each byte gives seven bits, lowest
/// first, and has its top bit set if another follows.
#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    let mut shift = 0;
    loop {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
        if shift > u32::BITS {
            return None;
        }
    }
}

/// The first `LENGTH` of `bytes`, with zeros for any that are missing.
#[inline(always)]
fn zero_padded<const LENGTH: usize>(bytes: &[u8]) -> [u8; LENGTH] {
    match bytes.first_chunk() {
        Some(enough) => *enough,
        None => std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)),
    }
}

/// Calls the instance of a function for one bit width, in which all shifts and masks are constants.
macro_rules! for_width {
    ($bit_width:expr, $function:ident $operands:tt) => {
        for_width!(
            $bit_width, $function $operands,
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24
        )
    };
    ($bit_width:expr, $function:ident $operands:tt, $($width:literal)*) => {
        match $bit_width {
            $($width => $function::<$width> $operands,)*
            _ => None,
        }
    };
}

/// Decodes `count` values of `bit_width` bits each.
pub fn decode(runs: &[u8], bit_width: u8, count: usize) -> Option<Vec<u32>> {
    for_width!(bit_width, decode_runs(runs, count))
}

/// Gives for each of `count` values the answer at that index of `answers`, without storing the
/// values. An RLE run takes one lookup.
pub fn look_up(
    runs: &[u8],
    bit_width: u8,
    count: usize,
    answers: &[bool],
) -> Option<BooleanBuffer> {
    for_width!(bit_width, look_up_runs(runs, count, answers))
}

fn look_up_runs<const WIDTH: usize>(
    mut bytes: &[u8],
    count: usize,
    answers: &[bool],
) -> Option<BooleanBuffer> {
    let mut bitmap = BitmapWriter::new(count);
    while bitmap.length < count {
        let Run { kind, length } = take_run(&mut bytes, WIDTH, count - bitmap.length)?;
        let packed = match kind {
            RunKind::Rle(value) => {
                bitmap.push_run(*answers.get(value as usize)?, length);
                continue;
            }
            RunKind::BitPacked(packed) => packed,
        };
        let end = bitmap.length + length;
        for number in 0..length.div_ceil(GROUP_VALUES) {
            let mut bits = 0;
            for value in group_at::<WIDTH>(packed, number).into_iter().rev() {
                bits = bits * 2 + u64::from(*answers.get(value as usize)?);
            }
            bitmap.push(bits, GROUP_VALUES);
        }
        // Only the last run can have padding.
        bitmap.length = end;
    }
    Some(BooleanBuffer::new(Buffer::from_vec(bitmap.bytes), 0, count))
}

/// Appends bits to a bitmap, with one store for each piece.
struct BitmapWriter {
    bytes: Vec<u8>,
    length: usize,
    /// The bits of the incomplete byte.
    tail: u64,
}

impl BitmapWriter {
    fn new(capacity: usize) -> Self {
        Self {
            bytes: vec![0; capacity / 8 + WORD_BYTES],
            length: 0,
            tail: 0,
        }
    }

    /// Appends up to [`BITS_PER_STORE`] bits, above which `bits` has none set.
    #[inline(always)]
    fn push(&mut self, bits: u64, count: usize) {
        let old_count = self.length % 8;
        let word = self.tail | bits << old_count;
        self.bytes[self.length / 8..][..WORD_BYTES].copy_from_slice(&word.to_le_bytes());
        self.tail = word >> ((old_count + count) / 8 * 8);
        self.length += count;
    }

    #[inline(always)]
    fn push_run(&mut self, bit: bool, mut count: usize) {
        while count > 0 {
            let piece = count.min(BITS_PER_STORE);
            self.push((u64::from(bit) << piece) - u64::from(bit), piece);
            count -= piece;
        }
    }
}

/// The start of a run: the bytes and the values that come before it.
#[derive(Clone, Copy, Default)]
pub struct RunStart {
    bytes: usize,
    values: usize,
}

/// Replaces each of the ascending `positions` by the value that stands there among `count`, and
/// unpacks no other.
///
/// The search begins at `start`, which is left at the run of the first position. So a later call
/// may ask for any position from that one on.
pub fn decode_at(
    runs: &[u8],
    bit_width: u8,
    count: usize,
    start: &mut RunStart,
    positions: &mut [u32],
) -> Option<()> {
    let bit_width = usize::from(bit_width);
    let mask = (1 << bit_width) - 1;
    let mut bytes = &runs[start.bytes..];
    let mut first = start.values;
    let mut found = 0;
    while found < positions.len() {
        if found == 0 {
            start.bytes = runs.len() - bytes.len();
            start.values = first;
        }
        let Run { kind, length } = take_run(&mut bytes, bit_width, count - first)?;
        let end = first + length;
        while let Some(position) = positions.get_mut(found)
            && (*position as usize) < end
        {
            *position = match kind {
                RunKind::Rle(value) => value,
                RunKind::BitPacked(packed) => {
                    let bit = (*position as usize - first) * bit_width;
                    u32::from_le_bytes(zero_padded(&packed[bit / 8..])) >> (bit % 8) & mask
                }
            };
            found += 1;
        }
        first = end;
    }
    Some(())
}

/// Decodes `count` values of `WIDTH` bits each.
fn decode_runs<const WIDTH: usize>(mut bytes: &[u8], count: usize) -> Option<Vec<u32>> {
    let mut values = scratch::indices(count + SHORT_RUN_VALUES);
    let mut decoded = 0;
    while decoded < count {
        let Run { kind, length } = take_run(&mut bytes, WIDTH, count - decoded)?;
        match kind {
            RunKind::Rle(value) if length <= SHORT_RUN_VALUES => {
                values[decoded..decoded + SHORT_RUN_VALUES].fill(value);
            }
            RunKind::Rle(value) => values[decoded..decoded + length].fill(value),
            RunKind::BitPacked(packed) => {
                let end = decoded + length.next_multiple_of(GROUP_VALUES);
                let (groups, _) = values[decoded..end].as_chunks_mut();
                for (number, group) in groups.iter_mut().enumerate() {
                    *group = group_at::<WIDTH>(packed, number);
                }
            }
        }
        decoded += length;
    }
    values.truncate(count);
    Some(values)
}

/// Unpacks a group of a bit-packed run.
#[inline(always)]
fn group_at<const WIDTH: usize>(packed: &[u8], number: usize) -> [u32; GROUP_VALUES] {
    let bytes = &packed[number * WIDTH..];
    match bytes.first_chunk() {
        Some(enough) => unpack_group::<WIDTH>(enough),
        None => unpack_group::<WIDTH>(&zero_padded(bytes)),
    }
}

/// Unpacks the group that `bytes` start with, by loading a word for each value.
#[inline(always)]
fn unpack_group<const WIDTH: usize>(bytes: &[u8; GROUP_LOAD_BYTES]) -> [u32; GROUP_VALUES] {
    std::array::from_fn(|index| {
        let first_bit = index * WIDTH;
        let word = match bytes[first_bit / 8..].first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => 0,
        };
        let mask = (1 << WIDTH) - 1;
        ((word >> (first_bit % 8)) & mask) as u32
    })
}

/// Decodes the definition levels of a column that is not repeated into a bit for each row, which
/// is set if the row has a value. Those rows have `max_level`.
pub fn decode_validity(bytes: &[u8], max_level: u16, rows: usize) -> Option<BooleanBuffer> {
    let bit_width = u16::BITS - max_level.leading_zeros();
    if bit_width == 1 {
        return decode_bits(bytes, rows);
    }
    let max_level = u32::from(max_level);
    let first = take_run(&mut &bytes[..], bit_width as usize, rows)?;
    if first.length == rows && matches!(first.kind, RunKind::Rle(level) if level == max_level) {
        return Some(BooleanBuffer::new_set(rows));
    }
    let levels = decode(bytes, bit_width as u8, rows)?;
    Some(bits_where(&levels, |level| level == max_level))
}

/// Decodes values of one bit. A bit-packed run already is a piece of an Arrow bitmap, and only has
/// to be shifted to where the previous run ended. The bitmap starts with all bits set, so that a
/// run of ones, which is the commonest, costs nothing.
fn decode_bits(mut bytes: &[u8], count: usize) -> Option<BooleanBuffer> {
    let mut bitmap = vec![u8::MAX; count / 8 + WORD_BYTES];
    let mut decoded = 0;
    while decoded < count {
        let Run { kind, length } = take_run(&mut bytes, 1, count - decoded)?;
        if matches!(kind, RunKind::Rle(1)) {
            decoded += length;
            continue;
        }
        let mut start = 0;
        while start < length {
            let new_bits = BITS_PER_STORE.min(length - start);
            let bits = match kind {
                RunKind::Rle(_) => 0,
                RunKind::BitPacked(packed) => u64::from_le_bytes(zero_padded(&packed[start / 8..])),
            };
            let target = &mut bitmap[decoded / 8..][..WORD_BYTES];
            let new_zeros = (!bits & ((1 << new_bits) - 1)) << (decoded % 8);
            let zeros = u64::from(!target[0]) | new_zeros;
            target.copy_from_slice(&(!zeros).to_le_bytes());
            decoded += new_bits;
            start += new_bits;
        }
    }
    Some(BooleanBuffer::new(Buffer::from_vec(bitmap), 0, count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_in_the_comment_holds() {
        let runs = [0x0A, 0x03, 0x03, 0b11_10_01_00, 0b00_00_01_01];
        let values = decode(&runs, 2, 13).unwrap();
        assert_eq!(values, [3, 3, 3, 3, 3, 0, 1, 2, 3, 1, 1, 0, 0]);

        let mut positions = [4, 5, 7, 10];
        decode_at(&runs, 2, 13, &mut RunStart::default(), &mut positions).unwrap();
        assert_eq!(positions, [3, 0, 2, 1]);
    }
}
