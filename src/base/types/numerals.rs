//! Appends the digits of numbers to a text. The formatting machinery of the standard library takes
//! several times as long, which shows when every row of a table is written.

/// The numbers from 00 to 99, which halve the divisions.
const PAIRS: &str = "00010203040506070809101112131415161718192021222324\
    25262728293031323334353637383940414243444546474849\
    50515253545556575859606162636465666768697071727374\
    75767778798081828384858687888990919293949596979899";

/// Appends the two digits of a value below 100.
#[inline]
fn write_pair(out: &mut String, value: u64) {
    let start = 2 * value as usize;
    *out += &PAIRS[start..start + 2];
}

/// Appends `value`, after enough zeros to make `width` digits.
#[inline]
pub fn write_padded(out: &mut String, value: u64, width: usize) {
    match (width, value) {
        (2, ..100) => write_pair(out, value),
        (4, ..10_000) => {
            write_pair(out, value / 100);
            write_pair(out, value % 100);
        }
        _ => {
            let digits = value.checked_ilog10().unwrap_or(0) as usize + 1;
            for _ in digits..width {
                out.push('0');
            }
            write_unsigned(out, value);
        }
    }
}

fn write_unsigned(out: &mut String, mut value: u64) {
    let mut pairs_from_last = [0; 9];
    let mut count = 0;
    while value >= 100 {
        pairs_from_last[count] = (value % 100) as u8;
        value /= 100;
        count += 1;
    }
    if value < 10 {
        out.push(char::from(b'0' + value as u8));
    } else {
        write_pair(out, value);
    }
    for pair in pairs_from_last[..count].iter().rev() {
        write_pair(out, u64::from(*pair));
    }
}

pub fn write_integer(out: &mut String, value: i64) {
    if value < 0 {
        out.push('-');
    }
    write_unsigned(out, value.unsigned_abs());
}

/// Appends the decimal `unscaled` * 10^-`scale` with all its places and no exponent.
pub fn write_decimal(out: &mut String, unscaled: i128, scale: u8) {
    if unscaled < 0 {
        out.push('-');
    }
    let width = usize::from(scale) + 1;
    match u64::try_from(unscaled.unsigned_abs()) {
        Ok(magnitude) => write_padded(out, magnitude, width),
        Err(_) => *out += &format!("{:0width$}", unscaled.unsigned_abs()),
    }
    if scale > 0 {
        out.insert(out.len() - usize::from(scale), '.');
    }
}

/// The value of the `digits` after a point, padded or cut to so many `places`, at most nine.
#[inline]
pub fn fraction_value(digits: &str, places: usize) -> u32 {
    let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(places);
    padded.fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
}
