//! Functions on strings. Positions and lengths count characters, and positions start at 1.
//!
//! This module has the functions on letter case, lengths and character codes, and what its
//! submodules share.

pub mod characters;
pub mod charsets;
pub mod concat;
pub mod editing;
pub mod search;
pub mod sentences;
pub mod separator;
pub mod similarity;
pub mod substrings;

use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{self, BigInt, Binary, Int, String as Text};
use crate::expr::kernel::{Kernel, per_row, per_text};
use crate::expr::{Call, Expr};

/// The bytes in the longest string that a function may build.
const MAX_STRING_BYTES: usize = 1 << 30;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["upper", "ucase"])
        .usage("(text): in upper case")
        .example("upper('né')", "NÉ")
        .bind(|call| call.takes(&[Text])?.returns(Text))
        .kernel(|call| case_kernel(call, str::make_ascii_uppercase, str::to_uppercase)),
    Definition::named(&["lower", "lcase"])
        .usage("(text): in lower case")
        .example("lower('NÉ')", "né")
        .bind(|call| call.takes(&[Text])?.returns(Text))
        .kernel(|call| case_kernel(call, str::make_ascii_lowercase, str::to_lowercase)),
    Definition::named(&["initcap"])
        .usage("(text): each word with a capital")
        .example("initcap('new YORK')", "New York")
        .bind(|call| call.takes(&[Text])?.returns(Text))
        .kernel(|call| per_text(call, |row, out| initcap(out, row.text(0)))),
    Definition::named(&["length", "len", "char_length", "character_length"])
        .usage("(text or binary): its characters, or bytes")
        .example("length('né')", "2")
        .bind(bind_length)
        .kernel(length_kernel),
    Definition::named(&["octet_length"])
        .usage("(text or binary): its bytes")
        .example("octet_length('né')", "3")
        .bind(bind_length)
        .kernel(|call| per_row(call, |row| row.bytes(0).len() as i64)),
    Definition::named(&["bit_length"])
        .usage("(text or binary): its bits")
        .example("bit_length('né')", "24")
        .bind(bind_length)
        .kernel(|call| per_row(call, |row| 8 * row.bytes(0).len() as i64)),
    Definition::named(&["ascii"])
        .usage("(text): the code of its first character")
        .example("ascii('A')", "65")
        .bind(|call| call.takes(&[Text])?.returns(Int))
        .kernel(|call| per_row(call, |row| ascii(row.text(0)))),
    Definition::named(&["chr", "char"])
        .usage("(code): the character with that code, modulo 256")
        .example("chr(66)", "B")
        .bind(|call| call.takes(&[BigInt])?.returns(Text))
        .kernel(|call| per_row(call, |row| chr(row.int(0)))),
];

/// Converts the first operand to a STRING, unless it is a BINARY.
pub fn text_or_binary(call: Invocation) -> Result<Invocation> {
    let data_type = if call.type_of(0) == Binary {
        Binary
    } else {
        Text
    };
    call.convert(0, &data_type)
}

/// BINARY if the operands at both positions are, and otherwise STRING.
fn binary_if_both(call: &Invocation, first: usize, second: usize) -> Type {
    match (call.type_of(first), call.type_of(second)) {
        (Binary, Binary) => Binary,
        _ => Text,
    }
}

/// Fails if a string or a binary of so many bytes would be too long.
pub fn check_string_length(bytes: usize) -> Result<()> {
    if bytes > MAX_STRING_BYTES {
        bail!(
            "EXCEED_LIMIT_LENGTH",
            "A string may be at most {} MiB long.",
            MAX_STRING_BYTES >> 20
        );
    }
    Ok(())
}

/// The bytes in the first `characters` characters of `text`, or in all if it has fewer.
pub fn byte_offset(text: &str, characters: usize) -> usize {
    let offset_if_ascii = characters.min(text.len());
    if text.as_bytes()[..offset_if_ascii].is_ascii() {
        return offset_if_ascii;
    }
    match text.char_indices().nth(characters) {
        Some((offset, _)) => offset,
        None => text.len(),
    }
}

fn character_count(text: &str) -> i64 {
    if text.is_ascii() {
        return text.len() as i64;
    }
    text.chars().count() as i64
}

/// Changes the case of ASCII text in place, and that of any other by Unicode's rules.
fn case_kernel(call: &Call, in_place: fn(&mut str), general: fn(&str) -> String) -> Result<Kernel> {
    per_text(call, move |row, out| {
        let text = row.text(0);
        if text.is_ascii() {
            *out += text;
            in_place(out);
        } else {
            *out += &general(text);
        }
    })
}

/// Only a space ends a word, and the rest of each word is put in lower case.
fn initcap(out: &mut String, text: &str) {
    for word in text.to_lowercase().split_inclusive(' ') {
        capitalize(out, word);
    }
}

/// A letter whose upper case is several letters has only the first as a capital, so `ß` gives `Ss`.
fn capitalize(out: &mut String, word: &str) {
    let mut rest = word.chars();
    if let Some(first) = rest.next() {
        let mut upper = first.to_uppercase();
        out.extend(upper.next());
        out.extend(upper.flat_map(char::to_lowercase));
    }
    *out += rest.as_str();
}

fn bind_length(call: Invocation) -> Result<Expr> {
    text_or_binary(call.arity(1..=1)?)?.returns(Int)
}

fn length_kernel(call: &Call) -> Result<Kernel> {
    match call.operand_types[0] {
        Binary => per_row(call, |row| row.bytes(0).len() as i64),
        _ => per_row(call, |row| character_count(row.text(0))),
    }
}

/// Despite the name, this is any Unicode code point. An empty text gives 0.
fn ascii(text: &str) -> i64 {
    text.chars().next().map_or(0, |first| first as i64)
}

/// A negative code gives an empty text.
fn chr(code: i64) -> String {
    if code < 0 {
        return String::new();
    }
    char::from(code as u8).to_string()
}
