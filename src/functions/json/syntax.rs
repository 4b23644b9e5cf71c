//! Parses JSON as Spark's parser, Jackson, does by default. Strings may be in single quotes.
//!
//! The parser checks a value and records its nodes, but converts nothing. It links the open
//! containers through their nodes instead of recursing.

use super::value::{JsonNode, Kind};
use crate::base::error;
use crate::base::options::Options;

/// Jackson's limit on the nesting of arrays and objects.
const MAX_DEPTH: usize = 1000;

/// Spark sets Jackson up differently for each use of JSON.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// The reader of files accepts `NaN` and the infinities.
    Files,
    /// The functions without options accept control characters within strings.
    Functions,
    /// `parse_json` accepts nothing but JSON.
    Strict,
    /// The options of `from_json` say what it accepts.
    Chosen(Extensions),
}

/// What is accepted although it is not JSON.
#[derive(Clone, Copy, PartialEq)]
pub struct Extensions {
    single_quotes: bool,
    pub non_finite_numbers: bool,
    control_characters: bool,
    comments: bool,
    bare_keys: bool,
    leading_zeros: bool,
    /// Whether a backslash may come before any character.
    any_escape: bool,
    /// Whether an escape may be half of a surrogate pair.
    lone_surrogates: bool,
}

impl Extensions {
    const DEFAULT: Extensions = Extensions {
        single_quotes: true,
        non_finite_numbers: true,
        control_characters: false,
        comments: false,
        bare_keys: false,
        leading_zeros: false,
        any_escape: false,
        lone_surrogates: true,
    };

    pub fn from_options(options: &Options) -> error::Result<Extensions> {
        Ok(Extensions {
            single_quotes: options.boolean("allowSingleQuotes")?.unwrap_or(true),
            non_finite_numbers: options.boolean("allowNonNumericNumbers")?.unwrap_or(true),
            control_characters: options.flag("allowUnquotedControlChars")?,
            comments: options.flag("allowComments")?,
            bare_keys: options.flag("allowUnquotedFieldNames")?,
            leading_zeros: options.flag("allowNumericLeadingZeros")?,
            any_escape: options.flag("allowBackslashEscapingAnyCharacter")?,
            lone_surrogates: true,
        })
    }

    fn of_dialect(dialect: Dialect) -> Extensions {
        match dialect {
            Dialect::Files => Extensions::DEFAULT,
            Dialect::Functions => Extensions {
                non_finite_numbers: false,
                control_characters: true,
                ..Extensions::DEFAULT
            },
            Dialect::Strict => Extensions {
                single_quotes: false,
                non_finite_numbers: false,
                lone_surrogates: false,
                ..Extensions::DEFAULT
            },
            Dialect::Chosen(extensions) => extensions,
        }
    }
}

pub struct SyntaxError {
    /// The byte at which the error lies. It is the text's length if more text might mend it.
    pub position: usize,
    /// What is wrong, as a clause for an error message.
    pub problem: &'static str,
}

/// What the parser has read of a value.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// The whole of a value. That is a scalar, or a container up to its closing bracket.
    WholeValue,
    /// The bracket that opens an array or an object.
    OpeningBracket,
}

struct Parser<'a> {
    text: &'a [u8],
    position: usize,
    extensions: Extensions,
    nodes: &'a mut Vec<JsonNode>,
}

/// Adds the nodes of the value that `text` starts with, and returns where that value ends. `text`
/// must be shorter than 4 GiB.
pub fn parse(
    text: &[u8],
    dialect: Dialect,
    nodes: &mut Vec<JsonNode>,
) -> Result<usize, SyntaxError> {
    let mut parser = Parser {
        text,
        position: 0,
        extensions: Extensions::of_dialect(dialect),
        nodes,
    };

    // While a container is open, its node's `size` holds the index of the container around it.
    let mut container = 0;
    let mut depth = 0;
    loop {
        let mut previous = parser.read_value_start()?;
        if previous == Token::OpeningBracket {
            if depth == MAX_DEPTH {
                return Err(SyntaxError {
                    position: parser.position - 1,
                    problem: "it nests more than 1,000 levels deep",
                });
            }
            let opened = parser.nodes.len() - 1;
            parser.nodes[opened].size = container as u32;
            container = opened;
            depth += 1;
        }

        // Close containers until one has another value.
        loop {
            if depth == 0 {
                return Ok(parser.position);
            }
            let outer = parser.nodes[container].size as usize;
            if !parser.try_close(container) {
                parser.move_to_next_value(container, previous)?;
                break;
            }
            container = outer;
            depth -= 1;
            previous = Token::WholeValue;
        }
    }
}

/// The methods are all inlined, so that the parser's fields can stay in registers.
impl Parser<'_> {
    #[inline(always)]
    fn error(&self, problem: &'static str) -> SyntaxError {
        let problem = if self.position < self.text.len() {
            problem
        } else {
            "it ends too soon"
        };
        SyntaxError {
            position: self.position,
            problem,
        }
    }

    fn peek(&self) -> Option<u8> {
        self.text.get(self.position).copied()
    }

    #[inline(always)]
    fn skip_while(&mut self, test: impl Fn(u8) -> bool) {
        let rest = &self.text[self.position..];
        self.position += rest.iter().take_while(|byte| test(**byte)).count();
    }

    #[inline(always)]
    fn skip_blanks(&mut self) {
        if self.peek().is_some_and(|byte| byte <= b' ' || byte == b'/') {
            self.skip_blanks_and_comments();
        }
    }

    #[inline(always)]
    fn skip_blanks_and_comments(&mut self) {
        loop {
            self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
            if !self.extensions.comments || !self.skip_comment() {
                return;
            }
        }
    }

    /// Moves past a comment if one comes next, and returns whether one did.
    #[inline(always)]
    fn skip_comment(&mut self) -> bool {
        match &self.text[self.position..] {
            [b'/', b'/', ..] => self.skip_while(|byte| byte != b'\n' && byte != b'\r'),
            [b'/', b'*', rest @ ..] => match rest.windows(2).position(|pair| pair == b"*/") {
                Some(length) => self.position += length + b"/**/".len(),
                None => self.position = self.text.len(),
            },
            _ => return false,
        }
        true
    }

    /// The quote that comes next, if one does.
    fn peek_quote(&self) -> Option<u8> {
        self.peek()
            .filter(|byte| *byte == b'"' || (*byte == b'\'' && self.extensions.single_quotes))
    }

    /// Moves past the next byte if it is `byte`, and returns whether it was.
    fn skip(&mut self, byte: u8) -> bool {
        let is_there = self.peek() == Some(byte);
        self.position += usize::from(is_there);
        is_there
    }

    /// The node of a value that runs from `start` up to the parser's position.
    fn node_from(&self, start: usize, kind: Kind) -> JsonNode {
        JsonNode {
            kind,
            has_escapes: false,
            start: start as u32,
            end: self.position as u32,
            size: 1,
        }
    }

    /// Completes the node at index `container` if its closing bracket comes next, and returns
    /// whether it did.
    #[inline(always)]
    fn try_close(&mut self, container: usize) -> bool {
        let is_object = self.nodes[container].kind == Kind::Object;
        let closing_bracket = if is_object { b'}' } else { b']' };
        self.skip_blanks();
        if !self.skip(closing_bracket) {
            return false;
        }
        self.nodes[container].end = self.position as u32;
        self.nodes[container].size = (self.nodes.len() - container) as u32;
        true
    }

    /// Reads the comma before a container's next value, and in an object also the key.
    #[inline(always)]
    fn move_to_next_value(&mut self, container: usize, previous: Token) -> Result<(), SyntaxError> {
        if previous == Token::WholeValue && !self.skip(b',') {
            return Err(self.error("a comma or a closing bracket is missing"));
        }
        if self.nodes[container].kind != Kind::Object {
            return Ok(());
        }

        self.skip_blanks();
        match self.peek_quote() {
            Some(quote) => self.read_string(quote)?,
            None => self.read_bare_key()?,
        }
        self.skip_blanks();
        if !self.skip(b':') {
            return Err(self.error("a colon is missing"));
        }
        Ok(())
    }

    #[inline(always)]
    fn read_bare_key(&mut self) -> Result<(), SyntaxError> {
        let start = self.position;
        if self.extensions.bare_keys {
            self.skip_while(|byte| {
                byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$@#*+-".contains(&byte)
            });
        }
        if self.position == start {
            return Err(self.error("a key in quotes is missing"));
        }
        let node = self.node_from(start, Kind::BareKey);
        self.nodes.push(node);
        Ok(())
    }

    /// Reads a scalar, or the bracket that opens a container.
    #[inline(always)]
    fn read_value_start(&mut self) -> Result<Token, SyntaxError> {
        self.skip_blanks();
        match self.peek() {
            Some(b'[') => Ok(self.open_container(Kind::Array)),
            Some(b'{') => Ok(self.open_container(Kind::Object)),
            _ if let Some(quote) = self.peek_quote() => {
                self.read_string(quote)?;
                Ok(Token::WholeValue)
            }
            _ => {
                self.read_word()?;
                Ok(Token::WholeValue)
            }
        }
    }

    #[inline(always)]
    fn open_container(&mut self, kind: Kind) -> Token {
        let start = self.position;
        self.position += 1;
        let node = self.node_from(start, kind);
        self.nodes.push(node);
        Token::OpeningBracket
    }

    /// Reads a value without quotes: a number, a boolean or `null`.
    #[inline(always)]
    fn read_word(&mut self) -> Result<(), SyntaxError> {
        let start = self.position;
        self.skip_while(|byte| byte.is_ascii_digit());
        let digits = self.position - start;
        self.skip_while(|byte| {
            byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.' | b'_')
        });
        let kind = match &self.text[start..self.position] {
            word @ [b'1'..=b'9', ..] if word.len() == digits => Some(Kind::Integer),
            word => word_kind(word, self.extensions),
        };
        let Some(kind) = kind else {
            self.position = start;
            return Err(self.error("a value is missing or misspelled"));
        };
        let node = self.node_from(start, kind);
        self.nodes.push(node);
        Ok(())
    }

    #[inline(always)]
    fn read_string(&mut self, quote: u8) -> Result<(), SyntaxError> {
        let lowest_allowed = if self.extensions.control_characters {
            0
        } else {
            b' '
        };
        let start = self.position;
        self.position += 1;

        let mut has_escapes = false;
        loop {
            self.position += plain_length(&self.text[self.position..], quote, lowest_allowed);
            if self.skip(quote) {
                break;
            }
            if self.peek() != Some(b'\\') {
                return Err(self.error("a string is not closed, or holds a control character"));
            }
            let Some(length) = escape_length(&self.text[self.position..], self.extensions) else {
                return Err(self.error("a string has an unknown escape"));
            };
            self.position += length;
            has_escapes = true;
        }

        let node = self.node_from(start, Kind::String);
        self.nodes.push(JsonNode {
            has_escapes,
            ..node
        });
        Ok(())
    }
}

/// The bytes of `text` before the first that is the `quote`, a backslash, or below
/// `lowest_allowed`. It tests eight at a time, as in Warren's "Hacker's Delight", section 6-1.
#[inline(always)]
fn plain_length(text: &[u8], quote: u8, lowest_allowed: u8) -> usize {
    let repeated = |byte: u8| u64::from_ne_bytes([byte; 8]);
    // The lowest byte that this marks is the first below the limit. Later marks may be wrong.
    let below = |word: u64, limit: u8| word.wrapping_sub(repeated(limit)) & !word & repeated(0x80);

    let (words, rest) = text.as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let marks = below(word ^ repeated(quote), 1)
            | below(word ^ repeated(b'\\'), 1)
            | below(word, lowest_allowed);
        if marks != 0 {
            return number * 8 + marks.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| **byte != quote && **byte != b'\\' && **byte >= lowest_allowed;
    words.len() * 8 + rest.iter().take_while(is_plain).count()
}

/// The length of the escape that `text` starts with, including the backslash, if it is a valid one.
fn escape_length(text: &[u8], extensions: Extensions) -> Option<usize> {
    match text.get(1)? {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(2),
        b'\'' if extensions.single_quotes => Some(2),
        b'u' => match utf16_unit(text)? {
            _ if extensions.lone_surrogates => Some(6),
            0xD800..0xDC00 => matches!(utf16_unit(&text[6..])?, 0xDC00..0xE000).then_some(12),
            0xDC00..0xE000 => None,
            _ => Some(6),
        },
        _ => extensions.any_escape.then_some(2),
    }
}

/// The value of the escape such as `\u00e9` that `text` starts with, if it starts with one.
fn utf16_unit(text: &[u8]) -> Option<u32> {
    let mut digits = text.strip_prefix(b"\\u")?.get(..4)?.iter();
    digits.try_fold(0, |unit, digit| {
        Some(unit * 16 + char::from(*digit).to_digit(16)?)
    })
}

/// The kind of a value without quotes, if it is a valid one.
fn word_kind(word: &[u8], extensions: Extensions) -> Option<Kind> {
    match word {
        b"null" => Some(Kind::Null),
        b"true" | b"false" => Some(Kind::Boolean),
        [b'0'..=b'9', ..] => number_kind(word, extensions),
        [b'-', b'0'..=b'9', ..] => number_kind(&word[1..], extensions),
        _ if extensions.non_finite_numbers
            && Kind::NON_FINITE.map(str::as_bytes).contains(&word) =>
        {
            Some(Kind::NonFinite)
        }
        _ => None,
    }
}

/// What follows the digits that `text` starts with, if it starts with any.
fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| &text[count..])
}

/// The kind of a number without its sign, if it is a valid one. A leading zero must be the whole of
/// the integer part, unless the `extensions` allow more.
fn number_kind(unsigned: &[u8], extensions: Extensions) -> Option<Kind> {
    let mut rest = if let [b'0', rest @ ..] = unsigned
        && !extensions.leading_zeros
    {
        rest
    } else {
        after_digits(unsigned)?
    };
    if rest.is_empty() {
        return Some(Kind::Integer);
    }
    if let [b'.', decimals @ ..] = rest {
        rest = after_digits(decimals)?;
    }
    if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = rest {
        rest = after_digits(exponent)?;
    }
    rest.is_empty().then_some(Kind::Fraction)
}
