//! The functions that build a string by padding, repeating, replacing or splitting another, and
//! the edit distance between two.

use super::separator::parts_between;
use super::substrings::{TO_THE_END, substring, substring_of_bytes};
use super::{binary_if_both, character_count, check_string_length};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{self, Binary, Int, String as Text};
use crate::expr::kernel::{Kernel, Row, per_row, per_text};
use crate::expr::{Call, Expr};
use crate::functions::arrays::reshaping::picking_kernel;
use crate::functions::{Definition, Invocation};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["lpad"])
        .usage("(text or binary, length[, padding]): padded on the left, or cut, to the length")
        .example("lpad('7', 3, '0')", "007")
        .bind(bind_pad)
        .can_fail()
        .kernel(|call| pad_kernel(call, PaddedEnd::Left)),
    Definition::named(&["rpad"])
        .usage("(text or binary, length[, padding]): padded on the right, or cut, to the length")
        .example("rpad('7', 3, '.')", "7..")
        .bind(bind_pad)
        .can_fail()
        .kernel(|call| pad_kernel(call, PaddedEnd::Right)),
    Definition::named(&["repeat"])
        .usage("(text, count): that many copies")
        .example("repeat('ab', 2)", "abab")
        .bind(|call| call.takes(&[Text, Int])?.returns(Text))
        .can_fail()
        .kernel(|call| per_row(call, |row| repeat(row.text(0), row.int(1)))),
    Definition::named(&["space"])
        .usage("(count): that many spaces")
        .example("concat('a', space(2), 'b')", "a  b")
        .bind(|call| call.takes(&[Int])?.returns(Text))
        .can_fail()
        .kernel(|call| per_row(call, |row| repeat(" ", row.int(0)))),
    Definition::named(&["replace"])
        .usage("(text, part[, replacement]): with each part replaced")
        .example("replace('a-b-c', '-', '+')", "a+b+c")
        .bind(bind_replace)
        .kernel(|call| per_text(call, replace)),
    Definition::named(&["reverse"])
        .usage("(text, binary or array): back to front")
        .example("reverse('stop')", "pots")
        .bind(bind_reverse)
        .kernel(reverse_kernel),
    Definition::named(&["translate"])
        .usage("(text, from, to): with each character of from replaced by its match in to")
        .example("translate('a-b_c', '-_', '+')", "a+bc")
        .bind(|call| call.takes(&[Text, Text, Text])?.returns(Text))
        .kernel(|call| per_text(call, translate)),
    Definition::named(&["overlay"])
        .usage("(text or binary, replacement, start[, length]): with a part replaced")
        .example("overlay('monday', 'sun', 1)", "sunday")
        .bind(bind_overlay)
        .kernel(|call| match call.returns {
            Binary => per_row(call, overlay_bytes),
            _ => per_row(call, overlay),
        }),
    Definition::named(&["split_part"])
        .usage("(text, separator, n): the nth part; from the end if negative")
        .example("split_part('a.b.c', '.', -1)", "c")
        .bind(|call| call.takes(&[Text, Text, Int])?.returns(Text))
        .can_fail()
        .kernel(|call| per_text(call, split_part)),
    Definition::named(&["levenshtein"])
        .usage("(a, b[, limit]): the edits between them, or -1 past the limit")
        .example("levenshtein('flaw', 'lawn')", "2")
        .bind(bind_levenshtein)
        .kernel(|call| per_row(call, levenshtein)),
    Definition::named(&["quote"])
        .usage("(text): in single quotes, with a backslash before each of its own")
        .example("quote('plain')", "'plain'")
        .bind(|call| call.takes(&[Text])?.returns(Text))
        .kernel(|call| {
            per_row(call, |row| {
                format!("'{}'", row.text(0).replace('\'', r"\'"))
            })
        }),
];

/// The side on which a text is padded.
#[derive(Clone, Copy)]
enum PaddedEnd {
    Left,
    Right,
}

/// A BINARY is padded with zeros by default.
fn bind_pad(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=3)?;
    let padding = match call.type_of(0) {
        Binary => call.environment.cast(Expr::string("\0"), &Binary)?,
        _ => Expr::string(" "),
    };
    let call = call.defaults(2, &[padding])?;
    let returns = binary_if_both(&call, 0, 2);
    call.takes(&[returns.clone(), Int, returns])?
        .returns_first_type()
}

fn pad_kernel(call: &Call, side: PaddedEnd) -> Result<Kernel> {
    match call.returns {
        Binary => per_row(call, move |row| pad_bytes(row, side)),
        _ => per_text(call, move |row, out| pad(row, side, out)),
    }
}

fn pad_bytes(row: &Row, side: PaddedEnd) -> Result<Vec<u8>> {
    let length = row.int(1).max(0) as usize;
    check_string_length(length)?;
    let bytes = row.bytes(0);
    let bytes = &bytes[..bytes.len().min(length)];
    let filler = row.bytes(2).iter().cycle().take(length - bytes.len());
    Ok(match side {
        PaddedEnd::Left => filler.chain(bytes).copied().collect(),
        PaddedEnd::Right => bytes.iter().chain(filler).copied().collect(),
    })
}

/// A text that is too long loses its end, whichever side is padded. An empty padding adds nothing.
fn pad(row: &Row, side: PaddedEnd, out: &mut String) -> Result<()> {
    let length = row.int(1);
    let text = substring(row.text(0), 1, length);
    let padding = row.text(2);

    let missing = (length - character_count(text)).max(0);
    let padding_length = character_count(padding);
    let copies = missing.checked_div(padding_length).unwrap_or(0);
    check_string_length(padding.len() * (copies as usize + 1))?;
    let (before, after) = match side {
        PaddedEnd::Left => ("", text),
        PaddedEnd::Right => (text, ""),
    };
    *out += before;
    out.extend(std::iter::repeat_n(padding, copies as usize));
    *out += substring(padding, 1, missing - copies * padding_length);
    *out += after;
    Ok(())
}

/// A negative count gives an empty text.
fn repeat(text: &str, count: i64) -> Result<String> {
    let count = count.max(0) as usize;
    check_string_length(text.len() * count)?;
    Ok(text.repeat(count))
}

fn bind_replace(call: Invocation) -> Result<Expr> {
    let call = call.defaults(2, &[Expr::string("")])?;
    call.takes(&[Text, Text, Text])?.returns(Text)
}

/// An empty part is found nowhere.
fn replace(row: &Row, out: &mut String) {
    let replacement = row.text(2);
    for (number, kept) in parts_between(row.text(0), row.text(1)).enumerate() {
        if number > 0 {
            *out += replacement;
        }
        *out += kept;
    }
}

fn bind_reverse(call: Invocation) -> Result<Expr> {
    let call = call.arity(1..=1)?;
    match call.type_of(0) {
        Type::Array(_) | Binary => call.returns_first_type(),
        _ => call.takes(&[Text])?.returns(Text),
    }
}

fn reverse_kernel(call: &Call) -> Result<Kernel> {
    match call.returns {
        Type::Array(_) => {
            picking_kernel(|elements, row| Ok(elements.indexes(0, row).rev().collect()))
        }
        Binary => per_row(call, |row| {
            row.bytes(0).iter().rev().copied().collect::<Vec<u8>>()
        }),
        _ => per_text(call, |row, out| out.extend(row.text(0).chars().rev())),
    }
}

/// A character of `from` is dropped if `to` is too short to have a match for it. If it is in `from`
/// twice, the first counts.
fn translate(row: &Row, out: &mut String) {
    let from = row.text(1);
    let to = row.text(2);
    for character in row.text(0).chars() {
        match from.chars().position(|known| known == character) {
            Some(index) => out.extend(to.chars().nth(index)),
            None => out.push(character),
        }
    }
}

fn bind_overlay(call: Invocation) -> Result<Expr> {
    let call = call.defaults(3, &[Expr::int(-1)])?;
    let returns = binary_if_both(&call, 0, 1);
    call.takes(&[returns.clone(), returns, Int, Int])?
        .returns_first_type()
}

fn overlay_bytes(row: &Row) -> Vec<u8> {
    let replacement = row.bytes(1);
    let start = row.int(2);
    let length = match row.int(3) {
        ..0 => replacement.len() as i64,
        length => length,
    };

    let before = substring_of_bytes(row.bytes(0), 1, start - 1);
    let after = substring_of_bytes(row.bytes(0), start + length, TO_THE_END.into());
    [&before, replacement, &after].concat()
}

/// A negative length, which is the default, replaces as many characters as the replacement has.
fn overlay(row: &Row) -> String {
    let text = row.text(0);
    let replacement = row.text(1);
    let start = row.int(2);
    let length = match row.int(3) {
        ..0 => character_count(replacement),
        length => length,
    };

    let before = substring(text, 1, start - 1);
    let after = substring(text, start + length, TO_THE_END.into());
    [before, replacement, after].concat()
}

/// An empty separator does not split. A part that does not exist is empty.
fn split_part(row: &Row, out: &mut String) -> Result<()> {
    let text = row.text(0);
    let separator = row.text(1);
    let number = row.int(2);
    if number == 0 {
        bail!(
            "INVALID_INDEX_OF_ZERO",
            "The parts of `split_part` count from 1, or back from -1."
        );
    }

    let parts = || parts_between(text, separator);
    let skipped = match number {
        1.. => Some(number as usize - 1),
        _ => parts().count().checked_sub(number.unsigned_abs() as usize),
    };
    out.extend(skipped.and_then(|skipped| parts().nth(skipped)));
    Ok(())
}

fn bind_levenshtein(call: Invocation) -> Result<Expr> {
    let call = call.defaults(2, &[Expr::int(i32::MAX)])?;
    call.takes(&[Text, Text, Int])?.returns(Int)
}

fn levenshtein(row: &Row) -> i64 {
    let limit = usize::try_from(row.int(2)).ok();
    let edits = limit.and_then(|limit| edits_within(row.text(0), row.text(1), limit));
    edits.map_or(-1, |edits| edits as i64)
}

/// The edit distance, if it is at most `limit`. Only the cells of the table within `limit` of its
/// diagonal can lie on such a path, so only they are filled (Ukkonen's cutoff).
fn edits_within(a: &str, b: &str, limit: usize) -> Option<usize> {
    let b: Vec<char> = b.chars().collect();
    if (character_count(a) as usize).abs_diff(b.len()) > limit {
        return None;
    }
    // These are the edits from the start of `a` to each start of `b`. Those to the right of the
    // band keep their first values, which are over the limit.
    let mut edits: Vec<usize> = (0..=b.len()).collect();
    for (length, character) in (1usize..).zip(a.chars()) {
        let first = length.saturating_sub(limit).max(1);
        let mut diagonal = std::mem::replace(&mut edits[first - 1], length);
        for position in first..=b.len().min(length + limit) {
            let replacing = diagonal + usize::from(character != b[position - 1]);
            diagonal = edits[position];
            edits[position] = replacing.min(diagonal + 1).min(edits[position - 1] + 1);
        }
    }
    Some(edits[b.len()]).filter(|edits| *edits <= limit)
}
