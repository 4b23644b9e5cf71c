//! Reads a key as one number, with a digit for each lane.

use super::LaneWords;

/// The number of a key with a word outside its digit's range. No other key has it.
const OUT_OF_RANGE: u64 = u64::MAX;
/// With so many spare bits, a digit's range can more than double on either side.
const MIN_SPARE_BITS: u32 = 2;

/// The default has no digits, and covers nothing.
#[derive(Default)]
pub struct Radix {
    digits: Vec<Digit>,
    /// How many numbers there are.
    size: u64,
}

#[derive(Clone, Copy, Default)]
struct Digit {
    /// The words for which it is 0, and greatest.
    least: i64,
    greatest: i64,
    /// What one step of it adds to the number.
    stride: u64,
}

impl Radix {
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether each lane's least and greatest word are within its digit's range.
    pub fn covers(&self, bounds: impl Iterator<Item = (i64, i64)>) -> bool {
        let is_within = |(digit, (least, greatest)): (&Digit, (i64, i64))| {
            digit.least <= least && greatest <= digit.greatest
        };
        !self.digits.is_empty() && self.digits.iter().zip(bounds).all(is_within)
    }

    /// A radix that covers `bounds`, unless its numbers would not fit in 64 bits. A digit whose range
    /// was exceeded gets room to spare on that side.
    pub fn widened(&self, bounds: impl Iterator<Item = (i64, i64)>) -> Option<Radix> {
        let mut digits = Vec::new();
        let mut size = 1u64;
        for (lane, (mut least, mut greatest)) in bounds.enumerate() {
            if let Some(old) = self.digits.get(lane) {
                let spare = greatest.abs_diff(least) / 2;
                least = match least < old.least {
                    true => least.saturating_sub_unsigned(spare),
                    false => old.least,
                };
                greatest = match greatest > old.greatest {
                    true => greatest.saturating_add_unsigned(spare),
                    false => old.greatest,
                };
            }
            digits.push(Digit {
                least,
                greatest,
                stride: size,
            });
            size = size.checked_mul(greatest.abs_diff(least).checked_add(1)?)?;
        }
        (size < OUT_OF_RANGE).then_some(Radix { digits, size })
    }

    /// A radix whose varying digits share the bits that this one leaves unused, since a hash table
    /// takes no more room for that. There is none if they would gain too little to last.
    pub fn loosened(&self) -> Option<Radix> {
        let varies = |digit: &&Digit| digit.least < digit.greatest;
        let varying = self.digits.iter().filter(varies).count() as u32;
        let spare_bits = self.size.leading_zeros() / varying.max(1);
        if spare_bits < MIN_SPARE_BITS {
            return None;
        }
        let loosened = |digit: &Digit| {
            let span = digit.greatest.abs_diff(digit.least);
            let spare = (span << (spare_bits - 1)) - span.div_ceil(2);
            (
                digit.least.saturating_sub_unsigned(spare),
                digit.greatest.saturating_add_unsigned(spare),
            )
        };
        Radix::default().widened(self.digits.iter().map(loosened))
    }

    /// Whether it gives every key of an `older` radix the number that it had.
    pub fn extends(&self, older: &Radix) -> bool {
        let keeps_values = |(new, old): (&Digit, &Digit)| {
            new.least == old.least && (new.stride == old.stride || old.least == old.greatest)
        };
        self.digits.iter().zip(&older.digits).all(keeps_values)
    }

    /// The number of each row, where the radix covers all their words.
    pub fn numbers(&self, words: &[LaneWords], rows: usize) -> Vec<u64> {
        self.combine(words, rows, |number, word, digit| {
            number + word.wrapping_sub(digit.least) as u64 * digit.stride
        })
    }

    /// The number of each row, or one that no key has if the radix does not cover it.
    pub fn checked_numbers(&self, words: &[LaneWords], rows: usize) -> Vec<u64> {
        self.combine(words, rows, |number, word, digit| {
            let value = word.wrapping_sub(digit.least) as u64;
            let is_covered = value <= digit.greatest.abs_diff(digit.least);
            let sum = number.saturating_add(value.wrapping_mul(digit.stride));
            std::hint::select_unpredictable(is_covered, sum, OUT_OF_RANGE)
        })
    }

    fn combine(
        &self,
        words: &[LaneWords],
        rows: usize,
        add: impl Fn(u64, i64, Digit) -> u64,
    ) -> Vec<u64> {
        let digit_of = |lane: usize| self.digits.get(lane).copied().unwrap_or_default();
        let Some(((lane, first), others)) = words.split_first() else {
            return vec![0; rows];
        };
        // The lanes before it are unused, so its stride is 1. Saying so spares a multiplication.
        let digit = Digit {
            stride: 1,
            ..digit_of(*lane)
        };
        let mut numbers: Vec<u64> = first.iter().map(|word| add(0, *word, digit)).collect();
        for (lane, words) in others {
            let digit = digit_of(*lane);
            for (number, word) in numbers.iter_mut().zip(*words) {
                *number = add(*number, *word, digit);
            }
        }
        numbers
    }
}
