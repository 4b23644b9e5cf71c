//! `format_string`, which lays out values as Java's `Formatter` does.
//!
//! A specifier is `%[index$ or <][flags][width][.precision]conversion`. The conversion writes the
//! argument, and the flags and the width then decorate that text.

mod specifier;

use std::ops::Range;
use std::sync::LazyLock;

use datafusion::arrow::array::AsArray;
use regex::Regex;

use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{self, String as Text};
use crate::base::types::text::value_text;
use crate::base::types::time::Zone;
use crate::expr::kernel::{Kernel, Row, nulls_of, per_batch, write_rows_except};
use crate::expr::{Call, Expr};
use specifier::{Argument, Specifier};

pub static FUNCTIONS: &[Definition] = &[Definition::named(&["format_string", "printf"])
    .usage("(format, value, ...): the values laid out by %s, %d, %f, %e, %g, %x, %c and others")
    .example("format_string('%s has %03d', 'Ada', 7)", "Ada has 007")
    .bind(bind_format_string)
    .handles_nulls()
    .can_fail()
    .kernel(format_string_kernel)];

/// Matches a specifier. Its groups are the index, flags, width, precision and conversion.
static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)%(?:(\d{1,4})\$|<)?([-+ 0,(#]*)(\d{1,6})?(?:\.(\d{1,3}))?(.?)")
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
        let formats = operands[0].array.as_string_view();
        let mut latest_format = "";
        let mut specifiers = Vec::new();
        write_rows_except(null_formats, operands, rows, |row, out| {
            let format = formats.value(operands[0].index(row.index));
            if format != latest_format {
                latest_format = format;
                specifiers = specifiers_of(format);
            }
            format_string(row, &specifiers, &types, zone, out)
        })
    })
}

/// The specifiers of a format, each with its bytes there.
fn specifiers_of(format: &str) -> Vec<(Range<usize>, Specifier<'_>)> {
    let found = SPECIFIER.captures_iter(format);
    found
        .map(|groups| (groups.get_match().range(), Specifier::new(&groups)))
        .collect()
}

fn format_string(
    row: &Row,
    specifiers: &[(Range<usize>, Specifier)],
    types: &[Type],
    zone: Zone,
    out: &mut String,
) -> Result<()> {
    let format = row.text(0);
    let mut copied_up_to = 0;
    let mut cursor = ArgumentCursor::default();
    for (bytes, specifier) in specifiers {
        *out += &format[copied_up_to..bytes.start];
        copied_up_to = bytes.end;

        match specifier.conversion {
            Some('%') => *out += &specifier.padded("%".to_owned()),
            Some('n') => out.push('\n'),
            _ => {
                let position = cursor.advance(specifier);
                *out += &format_operand(specifier, row, position, types, zone)?;
            }
        }
    }
    *out += &format[copied_up_to..];
    Ok(())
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
    let Some(text) = specifier.format(&argument) else {
        bail!(
            "UNSUPPORTED_FEATURE",
            "costql cannot format {} with {}.",
            data_type.sql(),
            specifier.text
        );
    };
    Ok(text)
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
