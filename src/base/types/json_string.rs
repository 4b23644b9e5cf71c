//! Writes a string of JSON as Jackson, and so Spark, does.

use std::fmt::Write;

/// Appends `text` as a JSON string, with Jackson's escapes.
pub fn write_string(out: &mut String, text: &str) {
    out.push('"');
    let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    // Without an early exit, the search is vectorized.
    if text.bytes().fold(false, |any, byte| any | is_special(byte)) {
        write_escaped(out, text);
    } else {
        *out += text;
    }
    out.push('"');
}

fn write_escaped(out: &mut String, text: &str) {
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\u{8}' => *out += "\\b",
            '\u{c}' => *out += "\\f",
            '\n' => *out += "\\n",
            '\r' => *out += "\\r",
            '\t' => *out += "\\t",
            ..' ' => {
                write!(out, "\\u{:04X}", u32::from(character)).expect("a string takes any text")
            }
            _ => out.push(character),
        }
    }
}
