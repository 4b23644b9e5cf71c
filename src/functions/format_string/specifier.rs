//! One specifier of `format_string`, and the text that it makes of its argument.

use regex::Captures;

use crate::base::types::Type;
use crate::expr::kernel::Row;
use crate::functions::digits::{Digits, Rounding, group_thousands};

/// The precision of `%f`, `%e` and `%g` where the specifier has none.
const DEFAULT_PRECISION: usize = 6;

/// The least exponent of a number that `%g` writes without one.
const MIN_FIXED_EXPONENT: i64 = -4;

/// The hashes that Java gives true and false.
const TRUE_HASH: u32 = 1231;
const FALSE_HASH: u32 = 1237;

/// One operand of one row.
pub struct Argument<'a> {
    pub row: &'a Row<'a>,
    pub position: usize,
    pub data_type: &'a Type,
    /// The value cast to a string, or `None` for NULL.
    pub text: Option<String>,
}

impl Argument<'_> {
    /// An integer's bits in two's complement, as many as its type has.
    fn unsigned(&self) -> u64 {
        let bits = 8 * self.data_type.default_size();
        let mask = u64::MAX >> (64 - bits);
        self.row.int(self.position) as u64 & mask
    }

    /// The character whose code is an integer of at most 32 bits. Half a character is a `?`.
    fn character(&self) -> Option<char> {
        if !matches!(self.data_type, Type::TinyInt | Type::SmallInt | Type::Int) {
            return None;
        }
        let code = u32::try_from(self.row.int(self.position)).ok()?;
        (code <= char::MAX.into()).then(|| char::from_u32(code).unwrap_or('?'))
    }

    /// Java's `hashCode` of a boolean or a number.
    fn hash_code(&self) -> Option<u32> {
        let folded = |bits: u64| (bits ^ (bits >> 32)) as u32;
        let double = || Some(self.row.double(self.position)).filter(|x| !x.is_nan());
        Some(match self.data_type {
            Type::Boolean if self.row.boolean(self.position) => TRUE_HASH,
            Type::Boolean => FALSE_HASH,
            Type::TinyInt | Type::SmallInt | Type::Int => self.row.int(self.position) as u32,
            Type::BigInt => folded(self.unsigned()),
            Type::Float => double().map_or(f32::NAN, |x| x as f32).to_bits(),
            Type::Double => folded(double().unwrap_or(f64::NAN).to_bits()),
            _ => return None,
        })
    }
}

pub struct Specifier<'f> {
    /// The specifier as it was written, for error messages.
    pub text: &'f str,
    /// The digits of `%2$s`.
    pub index: Option<&'f str>,
    /// Whether the specifier starts with `%<`.
    pub repeats_argument: bool,
    flags: &'f str,
    width: usize,
    precision: Option<usize>,
    /// The final letter, which is missing if the format ends first.
    pub conversion: Option<char>,
}

impl<'f> Specifier<'f> {
    pub fn new(groups: &Captures<'f>) -> Self {
        let group = |number: usize| groups.get(number).map(|found| found.as_str());
        let numeric_group = |number: usize| group(number)?.parse::<usize>().ok();
        let text = groups.get_match().as_str();
        Specifier {
            text,
            index: group(1),
            repeats_argument: text.starts_with("%<"),
            flags: group(2).unwrap_or_default(),
            width: numeric_group(3).unwrap_or(0),
            precision: numeric_group(4),
            conversion: groups[5].chars().next(),
        }
    }

    /// The text for `argument`. Returns `None` if the specifier is invalid, or does not suit it.
    pub fn format(&self, argument: &Argument) -> Option<String> {
        let conversion = self.valid_conversion()?;
        let text = self.padded(self.convert(conversion, argument)?);
        if self.conversion == Some(conversion) {
            return Some(text);
        }
        Some(text.to_uppercase())
    }

    /// The conversion in lower case, if Java has it in the case that was written, and allows it the
    /// flags and a precision. That of `%a` is not supported.
    fn valid_conversion(&self) -> Option<char> {
        let conversion = self.conversion?;
        let allowed_flags = match conversion {
            'b' | 'B' | 's' | 'S' | 'c' | 'C' | 'h' | 'H' => "-",
            'o' | 'x' | 'X' => "-0#",
            'a' | 'A' => "-0+ #",
            'e' | 'E' => "-0+ (#",
            'd' | 'g' | 'G' => "-0+ (,",
            'f' => "-0+ (,#",
            _ => return None,
        };
        let conversion = conversion.to_ascii_lowercase();
        let is_valid = self.flags.chars().all(|flag| allowed_flags.contains(flag))
            && (self.precision.is_none() || "bshefg".contains(conversion));
        is_valid.then_some(conversion)
    }

    fn convert(&self, conversion: char, argument: &Argument) -> Option<String> {
        let data_type = argument.data_type;
        let Some(text) = &argument.text else {
            return Some(self.truncate(if conversion == 'b' { "false" } else { "null" }));
        };
        let radix_prefix = |prefix| if self.flags.contains('#') { prefix } else { "" };

        Some(match conversion {
            'b' if *data_type == Type::Boolean => self.truncate(text),
            'b' => self.truncate("true"),
            's' if data_type.is_numeric() || matches!(data_type, Type::String | Type::Boolean) => {
                self.truncate(text)
            }
            'c' => argument.character()?.to_string(),
            'h' => self.truncate(&format!("{:x}", argument.hash_code()?)),
            'd' if data_type.is_integral() => self.number("", &self.grouped(text)),
            'x' if data_type.is_integral() => {
                self.number(radix_prefix("0x"), &format!("{:x}", argument.unsigned()))
            }
            'o' if data_type.is_integral() => {
                self.number(radix_prefix("0"), &format!("{:o}", argument.unsigned()))
            }
            'f' | 'e' | 'g' | 'a' if data_type.is_floating() => {
                self.convert_double(conversion, argument.row.double(argument.position))
            }
            'f' | 'e' | 'g' if let Type::Decimal(_, scale) = data_type => {
                let digits = Digits::from_decimal(argument.row.decimal(argument.position), *scale);
                self.number("", &self.convert_digits(conversion, digits))
            }
            _ => return None,
        })
    }

    /// For a conversion that writes text, the precision is the most characters to keep.
    fn truncate(&self, text: &str) -> String {
        text.chars()
            .take(self.precision.unwrap_or(usize::MAX))
            .collect()
    }

    /// Java rounds a double's shortest digits, and keeps the sign of -0.0.
    fn convert_double(&self, conversion: char, x: f64) -> String {
        if x.is_nan() {
            return "NaN".to_owned();
        }
        if x.is_infinite() {
            let (before, after) = self.signs(x < 0.0);
            return format!("{before}Infinity{after}");
        }
        let sign = if x.is_sign_negative() { "-" } else { "" };
        if conversion == 'a' {
            return self.number("0x", &format!("{sign}{}", hexadecimal(x.abs())));
        }
        let magnitude = self.convert_digits(conversion, Digits::from_double(x.abs()));
        self.number("", &format!("{sign}{magnitude}"))
    }

    fn convert_digits(&self, conversion: char, digits: Digits) -> String {
        let precision = self.precision.unwrap_or(DEFAULT_PRECISION);
        let fixed = |decimals| self.grouped(&digits.fixed_text(decimals, Rounding::HalfUp));
        let mut text = match conversion {
            'f' => fixed(precision),
            'e' => digits.scientific_text(precision),
            // The precision of `%g` counts all significant digits.
            _ => {
                let decimals = precision.saturating_sub(1);
                let scientific = digits.scientific_text(decimals);
                let exponent = scientific.rsplit('e').next().unwrap_or_default();
                match exponent.parse::<i64>() {
                    Ok(exponent) if (MIN_FIXED_EXPONENT..=decimals as i64).contains(&exponent) => {
                        fixed((decimals as i64 - exponent) as usize)
                    }
                    _ => scientific,
                }
            }
        };
        if self.flags.contains('#') && precision == 0 {
            text.insert(text.find('e').unwrap_or(text.len()), '.');
        }
        text
    }

    fn grouped(&self, number: &str) -> String {
        if self.flags.contains(',') {
            return group_thousands(number);
        }
        number.to_owned()
    }

    /// What stands before a number and after it, to show its sign.
    fn signs(&self, is_negative: bool) -> (&'static str, &'static str) {
        match is_negative {
            true if self.flags.contains('(') => ("(", ")"),
            true => ("-", ""),
            false if self.flags.contains('+') => ("+", ""),
            false if self.flags.contains(' ') => (" ", ""),
            false => ("", ""),
        }
    }

    /// Writes the sign of `digits` as the flags ask, then `prefix`, any leading zeros, and the rest.
    fn number(&self, prefix: &str, digits: &str) -> String {
        let (before, after) = self.signs(digits.starts_with('-'));
        let magnitude = digits.trim_start_matches('-');
        let mut width = 0;
        if self.flags.contains('0') && !self.flags.contains('-') {
            width = self
                .width
                .saturating_sub(before.len() + prefix.len() + after.len());
        }
        let zeros = "0".repeat(width.saturating_sub(magnitude.len()));
        format!("{before}{prefix}{zeros}{magnitude}{after}")
    }

    /// Fills `text` up to the width with spaces.
    pub fn padded(&self, text: String) -> String {
        let spaces = " ".repeat(self.width.saturating_sub(text.chars().count()));
        if self.flags.contains('-') {
            text + &spaces
        } else {
            spaces + &text
        }
    }
}

/// A finite double that is not negative, as `1.8p1`: hexadecimal digits and a power of two.
fn hexadecimal(x: f64) -> String {
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    if x == 0.0 {
        return "0.0p0".to_owned();
    }
    let fraction = format!("{:013x}", x.to_bits() & ((1 << FRACTION_BITS) - 1));
    let fraction = fraction.trim_end_matches('0');
    let biased_exponent = (x.to_bits() >> FRACTION_BITS) as i32;
    let exponent = biased_exponent.max(1) - (f64::MAX_EXP - 1);
    format!("{}.{fraction:0<1}p{exponent}", u8::from(x.is_normal()))
}
