//! Appends the digits of numbers to a text. The formatting machinery of the standard library takes
//! several times as long, which shows when every row of a table is written.

/// The digits of the largest `u64`.
const MAX_DIGITS: usize = 20;

fn digit(value: u64) -> char {
    char::from(b'0' + (value % 10) as u8)
}

/// Appends `value`, after enough zeros to make `width` digits.
#[inline]
pub fn write_padded(out: &mut String, value: u64, width: usize) {
    if width == 2 && value < 100 {
        out.push(digit(value / 10));
        out.push(digit(value));
    } else {
        write_with_point(out, value, width, 0);
    }
}

pub fn write_integer(out: &mut String, value: i64) {
    if value < 0 {
        out.push('-');
    }
    write_with_point(out, value.unsigned_abs(), 1, 0);
}

/// Appends the decimal `unscaled` * 10^-`scale` with all its places and no exponent.
pub fn write_decimal(out: &mut String, unscaled: i128, scale: u8) {
    if unscaled < 0 {
        out.push('-');
    }
    let scale = usize::from(scale);
    if let Ok(magnitude) = u64::try_from(unscaled.unsigned_abs()) {
        return write_with_point(out, magnitude, scale + 1, scale);
    }
    *out += &format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        out.insert(out.len() - scale, '.');
    }
}

/// Appends at least `width` digits, with a point before the last `decimals` if there are any.
fn write_with_point(out: &mut String, mut value: u64, width: usize, decimals: usize) {
    let mut digits_from_last = [0; MAX_DIGITS];
    let mut count = 0;
    while value > 0 {
        digits_from_last[count] = (value % 10) as u8;
        value /= 10;
        count += 1;
    }
    for place in (0..count.max(width)).rev() {
        if place + 1 == decimals {
            out.push('.');
        }
        let digit = digits_from_last.get(place).unwrap_or(&0);
        // The mask shows the compiler that the character is one byte long.
        out.push(char::from(b'0' | (digit & 0xf)));
    }
}

/// The value of the `digits` after a point, padded or cut to so many `places`, at most nine.
pub fn fraction_value(digits: &str, places: usize) -> u32 {
    let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(places);
    padded.fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
}
