//! Writes a string of JSON as Jackson, and so Spark, does.

use std::fmt::Write;

/// Appends `text` as a JSON string, with Jackson's escapes.
pub fn write_string(out: &mut String, text: &str) {
    out.push('"');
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
    out.push('"');
}
