//! The extent of a compound statement, `BEGIN statement; ... END`.
//!
//! It must reach the parser whole: if the statements within were run one by one, they would run
//! whatever their conditions say.

use std::sync::LazyLock;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;
use regex::bytes::Regex;

use super::query::lookahead::keyword;
use super::tokens::{is_blank, tokenize};

/// The start of a compound statement or of a procedure, whose body is one.
static START: LazyLock<Regex> = LazyLock::new(|| {
    let gap = r"(\s|--.*\n|/\*(?s:.*)\*/)*";
    let label = format!(r"(\w+|`[^`]*`){gap}:{gap}");
    let pattern = format!(r"(?i-u)^(({label})?begin\b|create\s+(or\s+replace\s+)?procedure\s)");
    Regex::new(&pattern).expect("a valid pattern")
});

/// What follows an END that closes something other than a BEGIN.
const OTHER_BLOCKS: [&str; 6] = ["CASE", "FOR", "IF", "LOOP", "REPEAT", "WHILE"];

/// What no block can follow, so that a BEGIN after it is the name of a column or a variable.
const BEFORE_NAMES: &[&str] = &[
    "(", ",", "-", ".", "<", "<=", "=", ">=", "AND", "BETWEEN", "BY", "DECLARE", "ON", "OR",
    "SELECT", "WHEN", "WHERE",
];

/// Whether a statement is compound, given its text from its first word on.
pub fn is_compound(statement: &[u8]) -> bool {
    START.is_match(statement)
}

/// Whether a statement starts with `[label:] BEGIN`.
pub fn starts_block(tokens: &[TokenWithSpan]) -> bool {
    let code = tokens.iter().filter(|token| !is_blank(token));
    match code.map(|token| &token.token).take(3).collect_vec()[..] {
        [Token::Word(_), Token::Colon, word] | [word, ..] => keyword(word) == Keyword::BEGIN,
        [] => false,
    }
}

/// How many blocks are open after `part`, which is the text between two semicolons, if
/// `open_blocks` were before it.
pub fn open_blocks_after(part: &[u8], open_blocks: usize) -> usize {
    let Ok(tokens) = tokenize(&String::from_utf8_lossy(part)) else {
        // The mistake must not hide the first BEGIN.
        return open_blocks.max(1);
    };
    let code = tokens.iter().filter(|token| !is_blank(token));
    let code = code.map(|token| &token.token).collect_vec();
    let texts = code
        .iter()
        .map(|token| token.to_string().to_ascii_uppercase());
    let texts = texts.collect_vec();
    let words = texts.iter().map(String::as_str).collect_vec();

    let opens_block = |index: &usize| match words[*index..] {
        ["BEGIN", "END" | "TRANSACTION", ..] | ["BEGIN", "NOT", "ATOMIC", "END", ..] => false,
        ["BEGIN", _, ..] => {
            let is_name = *index > 0 && BEFORE_NAMES.contains(&words[index - 1]);
            !is_name && matches!(code[index + 1], Token::Word(_) | Token::LParen)
        }
        _ => false,
    };
    match words[..] {
        ["END", second, ..] if OTHER_BLOCKS.contains(&second) => open_blocks,
        ["END", ..] => open_blocks.saturating_sub(1),
        _ => open_blocks + (0..words.len()).filter(opens_block).count(),
    }
}
