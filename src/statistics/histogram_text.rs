//! A histogram as the text that Spark stores for it.
//!
//! Its bytes are big-endian: the height (`f64`) and the number of bins (`u32`), then all lower
//! bounds (`f64`), all upper bounds (`f64`), all distinct counts (`u64`), and an `i32` of -1. They
//! go into the block stream of lz4-java, and that into Base64.
//!
//! A block is `LZ4Block`, a token, three little-endian `u32`s (the stored length, the original
//! length and a checksum), and then the stored bytes. An empty block ends the stream.

use base64::prelude::*;
use twox_hash::XxHash32;

use super::{Bin, Histogram};

/// The most that a histogram may take once it is decompressed, which is far more than 65,536 bins
/// need.
const MAX_HISTOGRAM_BYTES: usize = 4 << 20;

const MAGIC: &[u8] = b"LZ4Block";
/// The high half of a token names the method of compression.
const METHOD_MASK: u8 = 0xF0;
const METHOD_RAW: u8 = 0x10;
const METHOD_LZ4: u8 = 0x20;
/// The low half of a token says that no block is longer than 2^(10 + level) bytes.
const LEVEL: u8 = 6;
const BLOCK_BYTES: usize = 1 << (10 + LEVEL);

pub fn encode(histogram: &Histogram) -> String {
    let bins = &histogram.bins;
    let mut bytes = Vec::new();
    bytes.extend(histogram.height.to_be_bytes());
    bytes.extend((bins.len() as u32).to_be_bytes());
    bytes.extend(bins.iter().flat_map(|bin| bin.lower.to_be_bytes()));
    bytes.extend(bins.iter().flat_map(|bin| bin.upper.to_be_bytes()));
    bytes.extend(bins.iter().flat_map(|bin| bin.distinct.to_be_bytes()));
    bytes.extend((-1i32).to_be_bytes());

    let mut stream = Vec::new();
    for block in bytes.chunks(BLOCK_BYTES) {
        write_block(block, &mut stream);
    }
    write_block(&[], &mut stream);
    BASE64_STANDARD.encode(stream)
}

/// Returns `None` if the text is damaged or cut.
pub fn decode(text: &str) -> Option<Histogram> {
    let bytes = read_blocks(&BASE64_STANDARD.decode(text).ok()?)?;
    let (height, rest) = bytes.split_first_chunk()?;
    let (bin_count, rest) = rest.split_first_chunk()?;
    let bin_count = u32::from_be_bytes(*bin_count) as usize;

    // The four bytes at the end make no whole word.
    let (words, _) = rest.as_chunks::<8>();
    if words.len() != 3 * bin_count {
        return None;
    }
    let bin = |index: usize| Bin {
        lower: f64::from_be_bytes(words[index]),
        upper: f64::from_be_bytes(words[bin_count + index]),
        distinct: u64::from_be_bytes(words[2 * bin_count + index]),
    };
    Some(Histogram {
        height: f64::from_be_bytes(*height),
        bins: (0..bin_count).map(bin).collect(),
    })
}

/// The checksum that lz4-java gives a block: 28 bits of XXH32, or 0 for the empty one.
fn checksum(block: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    if block.is_empty() {
        return 0;
    }
    XxHash32::oneshot(SEED, block) & 0x0FFF_FFFF
}

fn write_block(block: &[u8], stream: &mut Vec<u8>) {
    let compressed = lz4_flex::block::compress(block);
    let is_compressed = compressed.len() < block.len();
    let method = if is_compressed {
        METHOD_LZ4
    } else {
        METHOD_RAW
    };
    let stored = if is_compressed { &compressed } else { block };

    stream.extend(MAGIC);
    stream.push(method | LEVEL);
    stream.extend((stored.len() as u32).to_le_bytes());
    stream.extend((block.len() as u32).to_le_bytes());
    stream.extend(checksum(block).to_le_bytes());
    stream.extend(stored);
}

/// Unwraps a stream of blocks. Bytes that are in no block are passed through, since earlier
/// releases showed histograms without any in `sys.table_params`.
fn read_blocks(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(block) = rest.strip_prefix(MAGIC) {
        let (token, block) = block.split_first()?;
        let (stored_length, block) = block.split_first_chunk()?;
        let (original_length, block) = block.split_first_chunk()?;
        let (stored_checksum, block) = block.split_first_chunk()?;
        let stored_length = u32::from_le_bytes(*stored_length) as usize;
        let original_length = u32::from_le_bytes(*original_length) as usize;
        if bytes.len() + stored_length.max(original_length) > MAX_HISTOGRAM_BYTES {
            return None;
        }

        let (stored, after_block) = block.split_at_checked(stored_length)?;
        let original = match token & METHOD_MASK {
            METHOD_LZ4 => lz4_flex::block::decompress(stored, original_length).ok()?,
            METHOD_RAW => stored.to_vec(),
            _ => return None,
        };
        if original.len() != original_length
            || checksum(&original) != u32::from_le_bytes(*stored_checksum)
        {
            return None;
        }
        bytes.extend(original);
        rest = after_block;
    }
    bytes.extend(rest);
    Some(bytes)
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    fn any_double() -> impl Strategy<Value = f64> {
        prop_oneof![any::<f64>(), Just(f64::INFINITY), Just(f64::NEG_INFINITY)]
    }

    prop_compose! {
        fn any_bin()(
            lower in any_double(),
            upper in any_double(),
            distinct in any::<u64>(),
        ) -> Bin {
            Bin { lower, upper, distinct }
        }
    }

    prop_compose! {
        pub fn any_histogram()(height in any_double(), bins in vec(any_bin(), 0..200)) -> Histogram {
            Histogram { height, bins }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(64))]

        /// Repeated bins compress, and many of them take several blocks.
        #[test]
        fn a_histogram_is_read_as_it_was_written(
            mut histogram in any_histogram(),
            repeats in 1..60usize,
        ) {
            histogram.bins = histogram.bins.repeat(repeats);
            prop_assert_eq!(decode(&encode(&histogram)), Some(histogram));
        }

        #[test]
        fn damage_never_gives_another_histogram(
            histogram in any_histogram(),
            position in any::<Index>(),
            flipped in 1..=u8::MAX,
            is_cut in any::<bool>(),
        ) {
            let mut stream = BASE64_STANDARD.decode(encode(&histogram)).unwrap();
            let position = position.index(stream.len());
            if is_cut {
                stream.truncate(position);
            } else {
                stream[position] ^= flipped;
            }
            let read = decode(&BASE64_STANDARD.encode(stream));
            prop_assert!(read.is_none_or(|read| read == histogram));
        }
    }
}
