//! The functions whose result is a part of their operand: `substring`, `trim` and their like.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::StringViewArray;

use super::{byte_offset, character_count, text_or_binary};
use crate::base::error::Result;
use crate::base::types::Type::{Binary, Int, String as Text};
use crate::expr::kernel::{Kernel, Row, nulls_of, per_batch, per_row};
use crate::expr::{Call, Expr};
use crate::functions::{Definition, Invocation};

/// The length that Spark gives a substring that runs to the end.
pub(super) const TO_THE_END: i32 = i32::MAX;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["substring", "substr"])
        .usage(
            "(text or binary, start[, length]): a part of it; a negative start counts from \
             the end",
        )
        .example("substring('monday', 4, 2)", "da")
        .bind(bind_substring)
        .kernel(substring_kernel),
    Definition::named(&["left"])
        .usage("(text, length): its first characters")
        .example("left('monday', 3)", "mon")
        .bind(bind_left)
        .kernel(substring_kernel),
    Definition::named(&["right"])
        .usage("(text, length): its last characters")
        .example("right('monday', 3)", "day")
        .bind(|call| call.takes(&[Text, Int])?.returns(Text))
        .kernel(|_| slicing_kernel(|row| right(row.text(0), row.int(1)))),
    Definition::named(&["substring_index"])
        .usage(
            "(text, separator, count): what comes before that many separators; after them if \
             negative",
        )
        .example("substring_index('a.b.c', '.', 2)", "a.b")
        .bind(|call| call.takes(&[Text, Text, Int])?.returns(Text))
        .kernel(|_| slicing_kernel(substring_index)),
    Definition::named(&["trim"])
        .usage("([characters,] text): without those characters, or spaces, at its ends")
        .example("trim(BOTH '0' FROM '00700')", "7")
        .bind(bind_trim)
        .kernel(|_| trim_kernel(Ends::Both)),
    Definition::named(&["ltrim"])
        .usage("([characters,] text): without those characters, or spaces, at its start")
        .example("ltrim('0', '00700')", "700")
        .bind(bind_trim)
        .kernel(|_| trim_kernel(Ends::Leading)),
    Definition::named(&["rtrim"])
        .usage("([characters,] text): without those characters, or spaces, at its end")
        .example("rtrim('0', '00700')", "007")
        .bind(bind_trim)
        .kernel(|_| trim_kernel(Ends::Trailing)),
    Definition::named(&["btrim"])
        .usage("(text[, characters]): as trim")
        .example("btrim('00700', '0')", "7")
        .bind(bind_btrim)
        .kernel(|_| trim_kernel(Ends::Both)),
];

/// A kernel from a rule that borrows its result from an operand. Unlike `per_row`, it allocates no
/// `String` for each row.
fn slicing_kernel(
    rule: impl for<'a> Fn(&Row<'a>) -> &'a str + Send + Sync + 'static,
) -> Result<Kernel> {
    per_batch(move |operands, rows| {
        let nulls = nulls_of(operands, rows);
        let mut row = Row::new(operands);
        let results = (0..rows).map(|index| {
            row.index = index;
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(index));
            if is_null { None } else { Some(rule(&row)) }
        });
        Ok(Arc::new(results.collect::<StringViewArray>()))
    })
}

fn bind_substring(call: Invocation) -> Result<Expr> {
    let call = call.defaults(2, &[Expr::int(TO_THE_END)])?;
    let call = call.convert(1, &Int)?.convert(2, &Int)?;
    text_or_binary(call)?.returns_first_type()
}

fn bind_left(call: Invocation) -> Result<Expr> {
    let mut call = call.arity(2..=2)?;
    let start = Expr::int(1);
    call.operands.insert(1, start);
    bind_substring(call)
}

fn substring_kernel(call: &Call) -> Result<Kernel> {
    match call.returns {
        Binary => per_row(call, |row| {
            substring_of_bytes(row.bytes(0), row.int(1), row.int(2))
        }),
        _ => slicing_kernel(|row| substring(row.text(0), row.int(1), row.int(2))),
    }
}

/// The indexes from 0 that a substring covers, which may run past the end. A start of 0 is the same
/// as 1. A negative start counts from the end, and only then is `size` called. If it lies before
/// the first character, the missing ones count toward the length.
fn substring_range(start: i64, length: i64, size: impl FnOnce() -> usize) -> Range<usize> {
    let first = if start < 0 {
        size() as i64 + start
    } else {
        (start - 1).max(0)
    };
    let end = first + length.max(0);
    first.max(0) as usize..end.max(0) as usize
}

pub(super) fn substring(text: &str, start: i64, length: i64) -> &str {
    let range = substring_range(start, length, || character_count(text) as usize);
    let rest = &text[byte_offset(text, range.start)..];
    &rest[..byte_offset(rest, range.len())]
}

pub(super) fn substring_of_bytes(bytes: &[u8], start: i64, length: i64) -> Vec<u8> {
    let range = substring_range(start, length, || bytes.len());
    bytes
        .iter()
        .take(range.end)
        .skip(range.start)
        .copied()
        .collect()
}

fn right(text: &str, length: i64) -> &str {
    if length <= 0 {
        return "";
    }
    substring(text, -length, TO_THE_END.into())
}

/// As in Spark, separators may overlap. A text with too few of them is returned whole.
fn substring_index<'a>(row: &Row<'a>) -> &'a str {
    let text = row.text(0);
    let separator = row.text(1);
    let count = row.int(2);
    if count == 0 || separator.is_empty() {
        return "";
    }

    let mut separator_starts = text
        .char_indices()
        .map(|(start, _)| start)
        .filter(|start| text[*start..].starts_with(separator));
    let skipped = count.unsigned_abs() as usize - 1;
    if count > 0 {
        let found = separator_starts.nth(skipped);
        found.map_or(text, |start| &text[..start])
    } else {
        let found = separator_starts.nth_back(skipped);
        found.map_or(text, |start| &text[start + separator.len()..])
    }
}

/// Which ends of a text are trimmed.
#[derive(Clone, Copy)]
enum Ends {
    Leading,
    Trailing,
    Both,
}

/// `trim` takes the characters first, and the kernel takes the text first, as `btrim` does.
fn bind_trim(mut call: Invocation) -> Result<Expr> {
    call.operands.reverse();
    bind_btrim(call)
}

fn bind_btrim(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=2)?;
    let types = vec![Text; call.operands.len()];
    call.takes(&types)?.returns(Text)
}

/// By default only the space is trimmed, and no other white space.
fn trim_kernel(ends: Ends) -> Result<Kernel> {
    slicing_kernel(move |row| {
        let text = row.text(0);
        if row.width() == 1 {
            return trim(text, ends, |character| character == ' ');
        }
        let unwanted = row.text(1);
        trim(text, ends, |character| unwanted.contains(character))
    })
}

fn trim(text: &str, ends: Ends, is_unwanted: impl Fn(char) -> bool) -> &str {
    match ends {
        Ends::Leading => text.trim_start_matches(is_unwanted),
        Ends::Trailing => text.trim_end_matches(is_unwanted),
        Ends::Both => text.trim_matches(is_unwanted),
    }
}
