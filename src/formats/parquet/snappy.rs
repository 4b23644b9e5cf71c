//! Decompresses Snappy, the codec of most Parquet files.
//!
//! A Snappy block is its decompressed length, and then *elements*. Each starts with a *tag* byte,
//! whose two low bits give its kind. A *literal* holds bytes of the output. A *copy* repeats
//! earlier output, from an *offset* back that takes one, two or four more bytes.
//!
//! The `snap` crate is slowest on numbers of eight bytes. Each differs from an earlier one in its
//! low bytes only, and so becomes a *pair* of a literal and a copy:
//!
//! ```text
//! 04 39 30   09 10        two literal bytes, then six bytes from 16 back
//! ```
//!
//! Here a pair takes one load of the input, one of the output, and one store. Where a pair starts
//! depends on the tags before it, which would keep the processor from working on several at once.
//! So a first pass, which is vectorized, finds for every byte the *step* to the next pair, as if
//! one started there. Blocks that are not made of pairs are left to the crate.

use std::hint::select_unpredictable;

use bytes::Bytes;

use super::rle::take_varint;
use crate::formats::scratch::ScratchBytes;

/// A copy takes three bytes for its most, which are 64, so no block grows more than this.
const MAX_GROWTH: usize = 22;
/// The size of a number, which is also the most that a pair takes.
const WORD_BYTES: usize = size_of::<u64>();
/// Steps are found for this many bytes at a time, so that they stay in the fastest cache.
const WINDOW_BYTES: usize = 1024;
/// A block is left to the crate if it has more elements outside pairs than these, and one for each
/// [`BYTES_PER_LONE_ELEMENT`] of output. Such an element takes about as long as four pairs.
const FREE_LONE_ELEMENTS: usize = 256;
const BYTES_PER_LONE_ELEMENT: usize = 32;

/// For a copy's tag, which bits of the next two bytes belong to its offset, and the bits of the
/// offset that the tag itself holds.
static OFFSET_BITS: [(u32, u32); 256] = {
    let mut table = [(0xFFFF, 0); 256];
    // A constant cannot have `for` loops.
    let mut tag = 1;
    while tag < 256 {
        table[tag] = (0xFF, (tag >> 5 << 8) as u32);
        tag += 4;
    }
    table
};

/// How many bytes have been read and written.
#[derive(Clone, Copy, Default)]
struct Position {
    read: usize,
    written: usize,
}

/// Decompresses a block, or returns `None` if it is faulty. `has_wide_numbers` says that it
/// probably holds numbers of eight bytes, and changes only the speed.
pub fn decompress(block: &Bytes, has_wide_numbers: bool) -> Option<Bytes> {
    let mut input = &block[..];
    let length = take_varint(&mut input)?;
    if length > input.len() * MAX_GROWTH {
        return None;
    }
    // Bytes that would not shrink are one literal, which need not be copied.
    if let Some((start, literal_length)) = literal_at(input, 0)
        && literal_length == length
        && start + length == input.len()
    {
        return Some(block.slice(block.len() - length..));
    }

    let mut output = ScratchBytes::new(length);
    if !has_wide_numbers || decode_numbers(input, &mut output.0).is_none() {
        let mut decoder = snap::raw::Decoder::new();
        decoder.decompress(block, &mut output.0).ok()?;
    }
    Some(output.freeze())
}

/// Fills `output`, unless the elements are faulty or too few of them are pairs.
fn decode_numbers(input: &[u8], output: &mut [u8]) -> Option<()> {
    let mut at = Position::default();
    let mut lone_elements = 0;
    let mut steps = [0; WINDOW_BYTES];
    while let Some(window) = input[at.read..].first_chunk() {
        find_steps(window, &mut steps);
        let start = at.read;
        loop {
            let read = at.read - start;
            at = decode_pairs(window, &steps, output, Position { read, ..at });
            at.read += start;
            if at.read - start >= WINDOW_BYTES {
                break;
            }
            at = decode_any_element(input, output, at)?;
            lone_elements += 1;
        }
        if lone_elements > FREE_LONE_ELEMENTS + at.written / BYTES_PER_LONE_ELEMENT {
            return None;
        }
    }
    while at.read < input.len() {
        at = decode_any_element(input, output, at)?;
    }
    (at.written == output.len()).then_some(())
}

/// Finds for each byte the size of the pair that starts there, or 0 if none does.
#[inline(never)]
fn find_steps(window: &[u8; WINDOW_BYTES + WORD_BYTES], steps: &mut [u8; WINDOW_BYTES]) {
    for (start, step) in steps.iter_mut().enumerate() {
        // A literal's tag is four times its length less one.
        let literal = window[start];
        let copy_after = |bytes: u8| {
            let is_length = u8::from(literal == 4 * (bytes - 1)).wrapping_neg();
            window[start + 1 + usize::from(bytes)] & is_length
        };
        let copy = copy_after(1) | copy_after(2) | copy_after(3) | copy_after(4);
        // These are the tags of the two kinds of copy that complete eight bytes.
        let is_near = (copy & 0x1F).wrapping_add(literal) == (3 << 2 | 1);
        let is_far = copy.wrapping_add(literal) == (6 << 2 | 2);
        let size = (literal >> 2) + 3 + (copy & 3);
        *step = select_unpredictable((is_near | is_far) & (copy != 0), size, 0);
    }
}

/// Decodes pairs until the window ends or something else comes. `at` counts within the window.
#[inline(never)]
fn decode_pairs(
    window: &[u8; WINDOW_BYTES + WORD_BYTES],
    steps: &[u8; WINDOW_BYTES],
    output: &mut [u8],
    mut at: Position,
) -> Position {
    /// For each length of a literal less one, the bits of a number that it gives.
    const LITERAL_MASKS: [u64; 4] = [0xFF, 0xFFFF, 0xFF_FFFF, 0xFFFF_FFFF];

    while let Some(step @ 1..) = steps.get(at.read).copied()
        && let Some(pair) = window[at.read..].first_chunk()
        && let Some((earlier, rest)) = output.split_at_mut_checked(at.written)
        && let Some(target) = rest.first_chunk_mut()
    {
        let pair = u64::from_le_bytes(*pair);
        let copy = (pair >> 16).wrapping_shr((pair as u32).wrapping_mul(2)) as u32;
        let (low_mask, high_bits) = OFFSET_BITS[usize::from(copy as u8)];
        let offset = (((copy >> 8) & low_mask) | high_bits) as usize;
        let source = earlier.get(at.written.wrapping_sub(offset)..);
        let Some(source) = source.and_then(<[u8]>::first_chunk) else {
            break;
        };

        let source = u64::from_le_bytes(*source);
        let mask = LITERAL_MASKS[(pair >> 2 & 3) as usize];
        *target = ((((pair >> 8) ^ source) & mask) ^ source).to_le_bytes();
        at.written += WORD_BYTES;
        at.read += usize::from(step);
    }
    at
}

fn decode_any_element(input: &[u8], output: &mut [u8], at: Position) -> Option<Position> {
    let Position { read, written } = at;
    if let Some((start, length)) = literal_at(input, read) {
        let literal = input.get(start..start + length)?;
        let target = output.get_mut(written..written + length)?;
        target.copy_from_slice(literal);
        return Some(Position {
            read: start + length,
            written: written + length,
        });
    }

    let byte = usize::from(*input.get(read)?);
    let (offset_bytes, high_offset, length) = match byte & 3 {
        0 => return None,
        1 => (1, byte >> 5 << 8, (byte >> 2 & 7) + 4),
        2 => (2, 0, (byte >> 2) + 1),
        _ => (4, 0, (byte >> 2) + 1),
    };
    let offset = high_offset | little_endian(input.get(read + 1..read + 1 + offset_bytes)?);
    if offset == 0 || offset > written || written + length > output.len() {
        return None;
    }
    let source = written - offset;
    // A copy that overlaps its output repeats a pattern, which doubles with each step.
    let mut copied = 0;
    while copied < length {
        let step = (offset + copied).min(length - copied);
        output.copy_within(source..source + step, written + copied);
        copied += step;
    }
    Some(Position {
        read: read + 1 + offset_bytes,
        written: written + length,
    })
}

/// The start and the length of the bytes of the element at `position`, if it is a literal.
fn literal_at(input: &[u8], position: usize) -> Option<(usize, usize)> {
    let byte = usize::from(*input.get(position)?);
    if byte & 3 != 0 {
        return None;
    }
    let start = position + 1;
    // The tag's four highest lengths say how many bytes hold the true one.
    match byte >> 2 {
        short @ ..60 => Some((start, short + 1)),
        long => {
            let end = start + long - 59;
            Some((end, little_endian(input.get(start..end)?) + 1))
        }
    }
}

fn little_endian(bytes: &[u8]) -> usize {
    let bytes = bytes.iter();
    bytes.rfold(0, |number, byte| number << 8 | usize::from(*byte))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Numbers of every size, between runs of one byte and stretches of noise.
    fn contents() -> impl Strategy<Value = Vec<u8>> {
        let numbers = (1..40u32)
            .prop_flat_map(|bits| prop::collection::vec(0..1u64 << bits, 0..900))
            .prop_map(|numbers| numbers.into_iter().flat_map(u64::to_le_bytes).collect());
        let run = (any::<u8>(), 0..200usize).prop_map(|(byte, length)| vec![byte; length]);
        let text = prop::collection::vec(0..3u8, 0..400);
        let noise = prop::collection::vec(any::<u8>(), 0..400);
        prop::collection::vec(prop_oneof![numbers, run, text, noise], 0..5)
            .prop_map(|parts| parts.concat())
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn sound_and_damaged_blocks_read_as_the_snap_crate_reads_them(
            contents in contents(),
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..3),
            has_wide_numbers in any::<bool>(),
        ) {
            let mut block = snap::raw::Encoder::new().compress_vec(&contents).unwrap();
            for (place, byte) in damage {
                *place.get_mut(&mut block) = byte;
            }
            let expected = snap::raw::Decoder::new().decompress_vec(&block).ok();
            let actual = decompress(&block.into(), has_wide_numbers);
            prop_assert_eq!(actual.as_deref(), expected.as_deref());
        }
    }
}
