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
    let pattern = r"(?i-u)^((\w+\s*:\s*)?begin\s|create\s+(or\s+replace\s+)?procedure\s)";
    Regex::new(pattern).expect("a valid pattern")
});

/// What follows an END that closes something other than a BEGIN.
const OTHER_BLOCKS: [&str; 6] = ["CASE", "FOR", "IF", "LOOP", "REPEAT", "WHILE"];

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
    let tokens = tokenize(&String::from_utf8_lossy(part)).unwrap_or_default();
    let words = tokens.iter().filter(|token| !is_blank(token));
    let words = words.map(|token| match &token.token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_ascii_uppercase(),
        _ => String::new(),
    });
    let words = words.collect_vec();

    match &words[..] {
        [first, second, ..] if first == "END" && OTHER_BLOCKS.contains(&second.as_str()) => {
            open_blocks
        }
        [first, ..] if first == "END" => open_blocks.saturating_sub(1),
        _ => {
            let pairs = words.iter().tuple_windows();
            let opens = |(first, second): &(&String, &String)| {
                *first == "BEGIN" && !["", "END", "TRANSACTION"].contains(&second.as_str())
            };
            open_blocks + pairs.filter(opens).count()
        }
    }
}
