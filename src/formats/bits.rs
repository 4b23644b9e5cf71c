//! Loops that turn values into bitmaps, and bitmaps into positions. None of them branches on a
//! bit, which a processor could not predict.

use datafusion::arrow::buffer::BooleanBuffer;

use super::scratch;

/// A bitmap is sparse if it has more than this many bits for each that is set. Visiting only
/// those is then faster than a step for each byte.
const SPARSE_RATIO: usize = 32;

/// For each byte, the positions of its set bits, followed by zeros.
static SET_BITS: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    // A constant cannot have `for` loops.
    let mut index = 0usize;
    while index < 256 * 8 {
        let (byte, bit) = (index / 8, index % 8);
        if byte >> bit & 1 == 1 {
            let set_before = (byte & ((1 << bit) - 1)).count_ones();
            table[byte][set_before as usize] = bit as u32;
        }
        index += 1;
    }
    table
};

/// For each byte, how many of its bits are set. Not every processor has an instruction for that.
static SET_COUNTS: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0usize;
    while byte < 256 {
        table[byte] = byte.count_ones() as u8;
        byte += 1;
    }
    table
};

/// Gives a bit for each of `values`, which is set if it passes `test`.
pub fn bits_where<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    // The first of up to eight values gets the lowest bit.
    let to_byte = |values: &[T]| {
        let values = values.iter();
        values.rfold(0, |byte, value| byte * 2 + u32::from(test(*value))) as u8
    };
    let (octets, rest) = values.as_chunks::<8>();
    let mut bytes = Vec::with_capacity(octets.len() + 1);
    bytes.extend(octets.iter().map(|octet| to_byte(octet)));
    bytes.push(to_byte(rest));
    BooleanBuffer::new(bytes.into(), 0, values.len())
}

/// A bitmap of `length` bits that are all `bit`.
pub fn same_bits(bit: bool, length: usize) -> BooleanBuffer {
    if bit {
        BooleanBuffer::new_set(length)
    } else {
        BooleanBuffer::new_unset(length)
    }
}

/// Gives a bit for each row, from the `bits` of only the rows that are set in `validity`. The other
/// rows get 0.
pub fn spread_bits(bits: &BooleanBuffer, validity: &BooleanBuffer) -> BooleanBuffer {
    let mut source: Vec<u64> = bits.bit_chunks().iter_padded().collect();
    source.push(0);
    let mut taken = 0;
    let spread_word = |valid: u64| {
        let pair = u128::from(source[taken / 64 + 1]) << 64 | u128::from(source[taken / 64]);
        let mut word = (pair >> (taken % 64)) as u64;
        taken += valid.count_ones() as usize;
        // Adding the bits from a NULL's place on to themselves moves them up by one.
        let mut nulls = !valid;
        while nulls != 0 {
            word = word.wrapping_add(word & (nulls | nulls.wrapping_neg()));
            nulls &= nulls - 1;
        }
        word.to_le()
    };
    let chunks = validity.bit_chunks();
    let words: Vec<u64> = chunks.iter_padded().map(spread_word).collect();
    BooleanBuffer::new(words.into(), 0, validity.len())
}

/// The positions of the set bits of `bits`, which number `count`.
pub fn set_positions(bits: &BooleanBuffer, count: usize) -> Vec<u32> {
    if count * SPARSE_RATIO < bits.len() {
        let mut positions = Vec::with_capacity(count);
        positions.extend(bits.set_indices_u32());
        return positions;
    }
    // Each step writes eight positions, and the next overwrites those that are not set.
    let mut positions = vec![0; count + 8];
    let mut found = 0;
    let bytes = bits.sliced();
    for (number, byte) in bytes[..bits.len().div_ceil(8)].iter().enumerate() {
        let first = number as u32 * 8;
        let octet = SET_BITS[usize::from(*byte)].map(|bit| first + bit);
        positions[found..found + 8].copy_from_slice(&octet);
        found += usize::from(SET_COUNTS[usize::from(*byte)]);
    }
    positions.truncate(count);
    positions
}

/// Gives a number for each row, from the `values` of only the rows that are set in `validity`. The
/// other rows get `filler`. So `[5, 6]` with the validity `1 0 0 1` gives `[5, filler, filler, 6]`.
pub fn spread_over_rows(mut values: Vec<u32>, validity: &BooleanBuffer, filler: u32) -> Vec<u32> {
    /// The values between two NULLs are copied in pieces of this many, and the excess is
    /// overwritten.
    const PIECE: usize = 32;
    /// With more rows than this for each NULL, a step for each NULL beats one for each value.
    const MIN_ROWS_PER_NULL: usize = 8;

    let row_count = validity.len();
    let null_count = row_count - values.len();
    if null_count * MIN_ROWS_PER_NULL > row_count {
        let mut rows = vec![filler; row_count];
        for (row, value) in set_positions(validity, values.len()).iter().zip(values) {
            rows[*row as usize] = value;
        }
        return rows;
    }

    let mut null_rows = set_positions(&!validity, null_count);
    null_rows.push(row_count as u32);
    values.extend([0; PIECE]);
    let mut rows = scratch::indices(row_count + PIECE);
    let mut row = 0;
    for (nulls_before, null_row) in null_rows.into_iter().enumerate() {
        let null_row = null_row as usize;
        loop {
            rows[row..row + PIECE].copy_from_slice(&values[row - nulls_before..][..PIECE]);
            row += PIECE;
            if row >= null_row {
                break;
            }
        }
        rows[null_row] = filler;
        row = null_row + 1;
    }
    scratch::give_back_indices(values);
    rows.truncate(row_count);
    rows
}

/// Counts the set bits before any position of a bitmap, in constant time.
pub struct Ranks {
    /// Each 32 bits of the bitmap, with the number of set bits before them.
    words: Vec<(u32, u32)>,
}

impl Ranks {
    pub fn new(bits: &BooleanBuffer) -> Self {
        let mut words = Vec::with_capacity(bits.len() / 32 + 2);
        let mut before = 0;
        for wide in bits.bit_chunks().iter_padded() {
            for word in [wide as u32, (wide >> 32) as u32] {
                words.push((word, before));
                before += word.count_ones();
            }
        }
        Self { words }
    }

    #[inline]
    pub fn set_before(&self, position: u32) -> u32 {
        let (word, before) = self.words[position as usize / 32];
        before + (word & ((1 << (position % 32)) - 1)).count_ones()
    }

    #[inline]
    pub fn is_set(&self, position: u32) -> bool {
        let (word, _) = self.words[position as usize / 32];
        word >> (position % 32) & 1 == 1
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;

    fn bits() -> impl Strategy<Value = Vec<bool>> {
        prop_oneof![Just(0.01), Just(0.5), Just(0.97)]
            .prop_flat_map(|share| prop::collection::vec(prop::bool::weighted(share), 3..400))
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn the_loops_agree_with_a_walk_over_the_bits(bits in bits(), cut in 0..2usize) {
            let bitmap = bits_where(&bits, |bit| bit).slice(cut, bits.len() - 2);
            let bits = &bits[cut..][..bitmap.len()];
            let set = bits.iter().positions(|bit| *bit).map(|row| row as u32).collect_vec();
            prop_assert_eq!(&set_positions(&bitmap, set.len()), &set);

            let spread = spread_over_rows(set.clone(), &bitmap, u32::MAX);
            let ranks = Ranks::new(&bitmap);
            let thirds = spread_bits(&bits_where(&set, |row| row % 3 == 0), &bitmap);
            for (row, bit) in (0..).zip(bits) {
                prop_assert_eq!(spread[row as usize], if *bit { row } else { u32::MAX });
                prop_assert_eq!(thirds.value(row as usize), *bit && row % 3 == 0);
                prop_assert_eq!(ranks.is_set(row), *bit);
                let before = set.partition_point(|other| *other < row);
                prop_assert_eq!(ranks.set_before(row) as usize, before);
            }
        }
    }
}
