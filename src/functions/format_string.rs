//! `format_string`, which lays out values as Java's `Formatter` does.
//!
//! A specifier is `%[index$ or <][flags][width][.precision]conversion`. The conversion writes the
//! argument, and the flags and the width then decorate that text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::digits::{Digits, Rounding, group_thousands};
use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{self, String as Text};
use crate::base::types::text::value_text;
use crate::base::types::time::Zone;
use crate::expr::kernel::{Kernel, Row, map_rows_except, nulls_of, per_batch};
use crate::expr::{Call, Expr};

/// The places that `%f` and `%e` write where the specifier has no precision.
const DEFAULT_DECIMALS: usize = 6;

pub static FUNCTIONS: &[Definition] = &[Definition::named(&["format_string", "printf"])
    .usage("(format, value, ...): the values laid out by %s, %d, %f, %e, %x, %o and %b")
    .example("format_string('%s has %03d', 'Ada', 7)", "Ada has 007")
    .bind(bind_format_string)
    .handles_nulls()
    .can_fail()
    .kernel(format_string_kernel)];

/// Matches a specifier. Its groups are the index, flags, width, precision and conversion.
static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)%(?:(\d{1,4})\$|<)?([-+ 0,]*)(\d{1,6})?(?:\.(\d{1,3}))?(.?)")
        .expect("a valid pattern")
});

fn bind_format_string(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=usize::MAX)?.convert(0, &Text)?;
    call.returns_unless_first_is_null(Text)
}

/// Only a NULL format gives NULL. A NULL argument is written as `null`.
fn format_string_kernel(call: &Call) -> Result<Kernel> {
    let types = call.operand_types.clone();
    let zone = call.zone;
    per_batch(move |operands, rows| {
        let null_formats = nulls_of(&operands[..1], rows);
        map_rows_except(null_formats, operands, rows, &Text, |row| {
            format_string(row, &types, zone)
        })
    })
}

fn format_string(row: &Row, types: &[Type], zone: Zone) -> Result<String> {
    let format = row.text(0);
    let mut result = String::new();
    let mut copied_up_to = 0;
    let mut cursor = ArgumentCursor::default();
    for groups in SPECIFIER.captures_iter(format) {
        result += &format[copied_up_to..groups.get_match().start()];
        copied_up_to = groups.get_match().end();

        let specifier = Specifier::new(&groups);
        match specifier.conversion {
            Some('%') => {
                let mut sign = "%".to_owned();
                specifier.pad(&mut sign);
                result += &sign;
            }
            Some('n') => result.push('\n'),
            _ => {
                let position = cursor.advance(&specifier);
                result += &format_operand(&specifier, row, position, types, zone)?;
            }
        }
    }
    Ok(result + &format[copied_up_to..])
}

fn format_operand(
    specifier: &Specifier,
    row: &Row,
    position: usize,
    types: &[Type],
    zone: Zone,
) -> Result<String> {
    if !(1..types.len()).contains(&position) {
        bail!(
            "INVALID_FORMAT",
            "The format '{}' has no argument for {}.",
            row.text(0),
            specifier.text
        );
    }

    let data_type = &types[position];
    let (array, index) = row.array_and_index(position);
    let argument = Argument {
        row,
        position,
        data_type,
        text: value_text(array, index, data_type, zone)?,
    };
    let Some(converted) = specifier.convert(argument) else {
        bail!(
            "UNSUPPORTED_FEATURE",
            "costql cannot format {} with {}.",
            data_type.sql(),
            specifier.text
        );
    };
    Ok(specifier.decorate(converted))
}

/// Tracks which operand each specifier of a format takes. Operand 0 is the format itself.
#[derive(Default)]
struct ArgumentCursor {
    /// The operand of the last specifier without an index. Explicit indexes do not move it.
    last_in_order: usize,
    /// The operand of the last specifier, which `%<s` takes again.
    last: usize,
}

impl ArgumentCursor {
    /// Returns the position of the operand that `specifier` takes.
    fn advance(&mut self, specifier: &Specifier) -> usize {
        if let Some(index) = specifier.index {
            self.last = index.parse().unwrap_or(self.last_in_order);
        } else if !specifier.repeats_argument {
            self.last_in_order += 1;
            self.last = self.last_in_order;
        }
        self.last
    }
}

/// One operand of one row.
struct Argument<'a> {
    row: &'a Row<'a>,
    position: usize,
    data_type: &'a Type,
    /// The value cast to a string, or `None` for NULL.
    text: Option<String>,
}

impl Argument<'_> {
    /// An integer's bits in two's complement, as many as its type has.
    fn unsigned(&self) -> u64 {
        let bits = 8 * self.data_type.default_size();
        let mask = u64::MAX >> (64 - bits);
        self.row.int(self.position) as u64 & mask
    }
}

struct Specifier<'f> {
    /// The specifier as it was written, for error messages.
    text: &'f str,
    /// The digits of `%2$s`.
    index: Option<&'f str>,
    /// Whether the specifier starts with `%<`.
    repeats_argument: bool,
    flags: &'f str,
    width: usize,
    precision: Option<usize>,
    /// The final letter, which is missing if the format ends first.
    conversion: Option<char>,
}

impl<'f> Specifier<'f> {
    fn new(groups: &Captures<'f>) -> Self {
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

    /// Writes `argument` by the conversion and the precision. Returns `None` if the conversion is
    /// unknown, or does not suit the argument's type.
    fn convert(&self, mut argument: Argument) -> Option<String> {
        let conversion = self.valid_conversion()?;
        let data_type = argument.data_type;
        let Some(text) = argument.text.take() else {
            return match conversion {
                'b' => Some(self.truncate("false")),
                's' | 'd' | 'f' | 'e' | 'x' | 'o' => Some(self.truncate("null")),
                _ => None,
            };
        };

        Some(match conversion {
            'b' if *data_type == Type::Boolean => self.truncate(&text),
            'b' => self.truncate("true"),
            's' if data_type.is_numeric() || matches!(data_type, Text | Type::Boolean) => {
                self.truncate(&text)
            }
            'd' if data_type.is_integral() && self.precision.is_none() => text,
            'x' if data_type.is_integral() => format!("{:x}", argument.unsigned()),
            'o' if data_type.is_integral() => format!("{:o}", argument.unsigned()),
            'f' | 'e' if data_type.is_floating() => {
                let x = argument.row.double(argument.position);
                if x.is_finite() {
                    self.convert_double(x)
                } else {
                    text
                }
            }
            'f' | 'e' if let Type::Decimal(_, scale) = data_type => {
                let unscaled = argument.row.decimal(argument.position);
                self.convert_digits(Digits::from_decimal(unscaled, *scale))
            }
            _ => return None,
        })
    }

    /// The conversion in lower case, if Java has it in the case that was written, and allows it the
    /// flags.
    fn valid_conversion(&self) -> Option<char> {
        let conversion = self.conversion?;
        let allowed_flags = match conversion {
            'b' | 'B' | 's' | 'S' => "-",
            'o' | 'x' | 'X' => "-0",
            'e' | 'E' => "-0+ ",
            'd' | 'f' => "-0+ ,",
            _ => return None,
        };
        let is_valid = self.flags.chars().all(|flag| allowed_flags.contains(flag));
        is_valid.then_some(conversion.to_ascii_lowercase())
    }

    /// For a conversion that writes text, the precision is the most characters to keep.
    fn truncate(&self, text: &str) -> String {
        text.chars()
            .take(self.precision.unwrap_or(usize::MAX))
            .collect()
    }

    /// Java rounds a double's shortest digits, and keeps the sign of -0.0.
    fn convert_double(&self, x: f64) -> String {
        let mut text = self.convert_digits(Digits::from_double(x));
        if x == 0.0 && x.is_sign_negative() {
            text.insert(0, '-');
        }
        text
    }

    fn convert_digits(&self, digits: Digits) -> String {
        let decimals = self.precision.unwrap_or(DEFAULT_DECIMALS);
        if self.conversion == Some('f') {
            digits.fixed_text(decimals, Rounding::HalfUp)
        } else {
            digits.scientific_text(decimals)
        }
    }

    /// Applies the flags, the width and the conversion's letter case to a converted argument.
    fn decorate(&self, mut text: String) -> String {
        let is_in_digits = text.ends_with(|last: char| last.is_ascii_digit());
        if self.flags.contains(',') && matches!(self.conversion, Some('d' | 'f')) && is_in_digits {
            text = group_thousands(&text);
        }

        // A negative number has its sign already, and `null` and `NaN` get none.
        let takes_sign = !text.starts_with(['-', 'n', 'N']);
        let positive_sign = self.flags.chars().find(|flag| matches!(flag, '+' | ' '));
        if takes_sign && let Some(sign) = positive_sign {
            text.insert(0, sign);
        }

        self.pad(&mut text);
        if self.conversion.is_some_and(char::is_uppercase) {
            text = text.to_uppercase();
        }
        text
    }

    fn pad(&self, text: &mut String) {
        let missing = self.width.saturating_sub(text.chars().count());
        // These are the last letters of `null`, `NaN` and `Infinity`, which get no leading zeros.
        let takes_zeros = !text.ends_with(['l', 'N', 'y']);
        if self.flags.contains('-') {
            text.push_str(&" ".repeat(missing));
        } else if self.flags.contains('0') && takes_zeros {
            let sign_length = usize::from(text.starts_with(['-', '+', ' ']));
            text.insert_str(sign_length, &"0".repeat(missing));
        } else {
            text.insert_str(0, &" ".repeat(missing));
        }
    }
}
