//! Encodes bytes, bits and integers in runs. Integers get version 1, which every reader knows, and
//! whose whole bytes compress well.
//!
//! A stream is its runs one after another, so each batch is encoded by itself.

use datafusion::arrow::buffer::BooleanBuffer;
use itertools::Itertools;

use crate::formats::orc::rle::{MIN_REPEATS, Sign};

/// The longest run that a header can count.
const MAX_REPEATS: usize = 127 + MIN_REPEATS;
/// The most values that a header can count outside a run.
const MAX_LITERALS: usize = 128;

enum Piece<'a, T> {
    Run(&'a [T]),
    Literals(&'a [T]),
}

impl<T> Piece<'_, T> {
    fn header(&self) -> u8 {
        match self {
            Piece::Run(values) => (values.len() - MIN_REPEATS) as u8,
            Piece::Literals(values) => (values.len() as u8).wrapping_neg(),
        }
    }
}

/// Cuts `values` into runs and what lies between them. `step` gives the difference between two
/// neighbours, if a run may have it.
fn pieces<T: Copy>(
    mut values: &[T],
    step: impl Fn(T, T) -> Option<i8> + Copy,
) -> impl Iterator<Item = Piece<'_, T>> {
    let run_length = move |values: &[T], limit: usize| {
        let mut steps = values.windows(2).map(|pair| step(pair[0], pair[1]));
        let Some(first_step @ Some(_)) = steps.next() else {
            return 1;
        };
        let further = steps.take(limit - 2).take_while(|step| *step == first_step);
        2 + further.count()
    };
    std::iter::from_fn(move || {
        if values.is_empty() {
            return None;
        }
        let repeats = run_length(values, MAX_REPEATS);
        if repeats >= MIN_REPEATS {
            return values.split_off(..repeats).map(Piece::Run);
        }
        let limit = values.len().min(MAX_LITERALS);
        let starts_run = |start: &usize| run_length(&values[*start..], MIN_REPEATS) == MIN_REPEATS;
        let end = (1..limit).find(starts_run).unwrap_or(limit);
        values.split_off(..end).map(Piece::Literals)
    })
}

pub fn write_bytes(bytes: &[u8], output: &mut Vec<u8>) {
    for piece in pieces(bytes, |earlier, later| (earlier == later).then_some(0)) {
        output.push(piece.header());
        match piece {
            Piece::Run(run) => output.push(run[0]),
            Piece::Literals(literals) => output.extend_from_slice(literals),
        }
    }
}

/// Writes all the bits of a stream, since only its last byte may be partly filled.
pub fn write_bits(bits: &BooleanBuffer, output: &mut Vec<u8>) {
    let packed = bits.sliced();
    let reversed = packed.iter().map(|byte| byte.reverse_bits()).collect_vec();
    write_bytes(&reversed, output);
}

pub fn write_integers(values: &[i64], sign: Sign, output: &mut Vec<u8>) {
    let write = |value: i64, output: &mut Vec<u8>| match sign {
        Sign::Signed => write_signed(value.into(), output),
        Sign::Unsigned => write_varint(value as u128, output),
    };
    let step = |earlier: i64, later: i64| i8::try_from(later.checked_sub(earlier)?).ok();
    for piece in pieces(values, step) {
        output.push(piece.header());
        match piece {
            Piece::Run(run) => {
                output.push((run[1] - run[0]) as u8);
                write(run[0], output);
            }
            Piece::Literals(literals) => {
                for value in literals {
                    write(*value, output);
                }
            }
        }
    }
}

/// Writes a number in the zigzag encoding.
pub fn write_signed(value: i128, output: &mut Vec<u8>) {
    write_varint(((value << 1) ^ (value >> 127)) as u128, output);
}

fn write_varint(mut number: u128, output: &mut Vec<u8>) {
    while number >= 0x80 {
        output.push(number as u8 | 0x80);
        number >>= 7;
    }
    output.push(number as u8);
}
