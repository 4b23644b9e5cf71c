//! Decodes ORC's run-length encodings: one for bytes, on which that for bits is built, and two
//! versions for integers. Arithmetic wraps around, as it does in the writers.

use datafusion::arrow::buffer::BooleanBuffer;

use super::damaged;
use super::stream::{Positions, Stream, from_zigzag};
use crate::base::error::Result;
use crate::formats::BATCH_ROWS;

/// A run of repeated values has at least this many, and its header counts from there.
pub const MIN_REPEATS: usize = 3;

/// The widths in bits that version 2 packs numbers in, by their codes.
const WIDTHS: [usize; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28,
    30, 32, 40, 48, 56, 64,
];

#[derive(Clone, Copy)]
pub enum Encoding {
    Bytes,
    Version1,
    Version2,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    /// The numbers are zigzag encoded.
    Signed,
    Unsigned,
}

/// Reads the integers of one stream.
pub struct IntegerReader {
    stream: Stream,
    encoding: Encoding,
    sign: Sign,
    /// The values of the current run, of which the first `taken` have been read.
    run: Vec<i64>,
    taken: usize,
}

impl IntegerReader {
    pub fn new(
        stream: Stream,
        encoding: Encoding,
        sign: Sign,
        positions: &mut Positions,
    ) -> Result<Self> {
        let mut reader = Self {
            stream: stream.seek(positions)?,
            encoding,
            sign,
            run: Vec::new(),
            taken: 0,
        };
        let within_run = positions.take()? as usize;
        reader.read(within_run)?;
        Ok(reader)
    }

    /// The next `count` values. Memory is taken only as they are found, since `count` may be wrong.
    pub fn read(&mut self, count: usize) -> Result<Vec<i64>> {
        let mut values = Vec::with_capacity(count.min(BATCH_ROWS));
        while values.len() < count {
            if self.taken == self.run.len() {
                self.decode_run()?;
            }
            let end = self
                .run
                .len()
                .min(self.taken.saturating_add(count - values.len()));
            values.extend_from_slice(&self.run[self.taken..end]);
            self.taken = end;
        }
        Ok(values)
    }

    fn decode_run(&mut self) -> Result<()> {
        self.run.clear();
        self.taken = 0;
        let header = self.stream.byte()?;
        match self.encoding {
            Encoding::Bytes => self.decode_bytes(header),
            Encoding::Version1 => self.decode_version_1(header),
            Encoding::Version2 => match header >> 6 {
                0 => self.decode_short_repeat(header),
                1 => self.decode_direct(header),
                2 => self.decode_patched(header),
                _ => self.decode_deltas(header),
            },
        }
    }

    /// A header below 128 counts repeats. Any other is the negated number of values that follow.
    fn decode_bytes(&mut self, header: u8) -> Result<()> {
        let value_of = |byte: u8| i64::from(byte as i8);
        if header < 0x80 {
            let value = value_of(self.stream.byte()?);
            self.run.resize(usize::from(header) + MIN_REPEATS, value);
        } else {
            let bytes = self.stream.bytes(header.wrapping_neg().into())?;
            self.run.extend(bytes.into_iter().map(value_of));
        }
        Ok(())
    }

    /// This is as for bytes, but that a run has a step.
    fn decode_version_1(&mut self, header: u8) -> Result<()> {
        if header < 0x80 {
            let step = i64::from(self.stream.byte()? as i8);
            let first = self.varint()?;
            self.fill_with_steps(first, step, usize::from(header) + MIN_REPEATS);
            return Ok(());
        }
        for _ in 0..header.wrapping_neg() {
            let value = self.varint()?;
            self.run.push(value);
        }
        Ok(())
    }

    fn decode_short_repeat(&mut self, header: u8) -> Result<()> {
        let stored = self.big_endian(usize::from((header >> 3) & 7) + 1)?;
        let value = self.with_sign(stored);
        self.run
            .resize(usize::from(header & 7) + MIN_REPEATS, value);
        Ok(())
    }

    fn decode_direct(&mut self, header: u8) -> Result<()> {
        let count = self.run_length(header)?;
        self.run = self.unpack(count, WIDTHS[width_code(header)])?;
        if self.sign == Sign::Signed {
            for value in &mut self.run {
                *value = from_zigzag((*value as u64).into()) as i64;
            }
        }
        Ok(())
    }

    /// The values are distances from a base. The few that are too wide get their high bits from a
    /// list of patches, each of which also says how far it lies from the one before.
    fn decode_patched(&mut self, header: u8) -> Result<()> {
        let width = WIDTHS[width_code(header)];
        let count = self.run_length(header)?;
        let third = usize::from(self.stream.byte()?);
        let fourth = usize::from(self.stream.byte()?);
        let base_bytes = (third >> 5) + 1;
        let patch_width = WIDTHS[third & 0x1F];
        let gap_width = (fourth >> 5) + 1;
        let patch_count = fourth & 0x1F;

        let stored_base = self.big_endian(base_bytes)?;
        let sign_bit = 1 << (8 * base_bytes - 1);
        let magnitude = (stored_base & !sign_bit) as i64;
        let is_negative = stored_base & sign_bit != 0;
        let base = if is_negative { -magnitude } else { magnitude };

        self.run = self.unpack(count, width)?;
        let misplaced = || damaged("a patch lies outside its run");
        let mut entry_widths = WIDTHS.into_iter();
        let entry_width = entry_widths.find(|width| *width >= gap_width + patch_width);
        let mut index = 0;
        for entry in self.unpack(patch_count, entry_width.ok_or_else(misplaced)?)? {
            index += (entry as u64 >> patch_width) as usize;
            let patch = entry as u64 & ((1 << patch_width) - 1);
            let value = self.run.get_mut(index).ok_or_else(misplaced)?;
            *value |= patch.unbounded_shl(width as u32) as i64;
        }
        for value in &mut self.run {
            *value = value.wrapping_add(base);
        }
        Ok(())
    }

    /// The values rise or fall throughout. The first step has the sign of all.
    fn decode_deltas(&mut self, header: u8) -> Result<()> {
        let count = self.run_length(header)?;
        let first = self.varint()?;
        let first_step = from_zigzag(self.stream.varint()?) as i64;
        let has_one_step = width_code(header) == 0;
        if has_one_step {
            self.fill_with_steps(first, first_step, count);
            return Ok(());
        }

        let mut value = first.wrapping_add(first_step);
        self.run.extend([first, value]);
        let direction = if first_step < 0 { -1 } else { 1 };
        for step in self.unpack(count.saturating_sub(2), WIDTHS[width_code(header)])? {
            value = value.wrapping_add(step.wrapping_mul(direction));
            self.run.push(value);
        }
        Ok(())
    }

    fn fill_with_steps(&mut self, first: i64, step: i64, count: usize) {
        let value_at = |index: i64| first.wrapping_add(index.wrapping_mul(step));
        self.run.extend((0..count as i64).map(value_at));
    }

    /// The nine bits that end with the byte after the header count from one.
    fn run_length(&mut self, header: u8) -> Result<usize> {
        Ok(usize::from(u16::from_be_bytes([header & 1, self.stream.byte()?])) + 1)
    }

    /// Reads `count` numbers of `width` bits, with the highest bits first.
    fn unpack(&mut self, count: usize, width: usize) -> Result<Vec<i64>> {
        const WINDOW_BYTES: usize = size_of::<u128>();

        let mut bytes = self.stream.bytes((count * width).div_ceil(8))?;
        bytes.extend([0; WINDOW_BYTES]);
        let number_at = |index: usize| {
            let bit = index * width;
            let window = bytes[bit / 8..].first_chunk().copied().unwrap_or_default();
            ((u128::from_be_bytes(window) << (bit % 8)) >> (8 * WINDOW_BYTES - width)) as i64
        };
        Ok((0..count).map(number_at).collect())
    }

    fn big_endian(&mut self, bytes: usize) -> Result<u64> {
        let mut number = 0;
        for _ in 0..bytes {
            number = number << 8 | u64::from(self.stream.byte()?);
        }
        Ok(number)
    }

    fn varint(&mut self) -> Result<i64> {
        let stored = self.stream.varint()? as u64;
        Ok(self.with_sign(stored))
    }

    fn with_sign(&self, stored: u64) -> i64 {
        match self.sign {
            Sign::Signed => from_zigzag(stored.into()) as i64,
            Sign::Unsigned => stored as i64,
        }
    }
}

fn width_code(header: u8) -> usize {
    usize::from((header >> 1) & 0x1F)
}

/// Reads the bits of one stream. A byte has its first bit highest, where Arrow has it lowest.
pub struct BitReader {
    bytes: IntegerReader,
    /// The latest byte in Arrow's order, of which `taken` bits have been read.
    last_byte: u8,
    taken: usize,
}

impl BitReader {
    pub fn new(stream: Stream, positions: &mut Positions) -> Result<Self> {
        let mut reader = Self {
            bytes: IntegerReader::new(stream, Encoding::Bytes, Sign::Unsigned, positions)?,
            last_byte: 0,
            taken: 8,
        };
        let within_byte = positions.take()?.min(8) as usize;
        reader.read(within_byte)?;
        Ok(reader)
    }

    pub fn read(&mut self, count: usize) -> Result<BooleanBuffer> {
        let start = self.taken;
        let new_bytes = (start + count).div_ceil(8) - 1;
        let mut bytes = vec![self.last_byte];
        let stored = self.bytes.read(new_bytes)?;
        bytes.extend(stored.iter().map(|byte| (*byte as u8).reverse_bits()));
        self.last_byte = bytes[new_bytes];
        self.taken = start + count - 8 * new_bytes;
        Ok(BooleanBuffer::new(bytes.into(), start, count))
    }
}
