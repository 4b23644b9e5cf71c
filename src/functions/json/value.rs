//! A parsed JSON value. It points into its text, so a number keeps its digits and an object its
//! repeated keys.
//!
//! A document is one flat list of nodes in the order of the text, which a reader can reuse from row
//! to row. `{"a": [1, 2]}` has five nodes: the object (size 5), the key (1), the array (3) and the
//! two numbers (1 each).

use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    /// A number with a point or an exponent.
    Fraction,
    /// One of the words in [`Kind::NON_FINITE`].
    NonFinite,
    String,
    /// A key without quotes.
    BareKey,
    Array,
    Object,
}

impl Kind {
    /// The words that Jackson reads as NaN or an infinity.
    pub const NON_FINITE: [&str; 6] = ["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"];
}

/// One value or key of a document. The nodes of an array's elements, or of an object's keys and
/// values, follow the container's own.
#[derive(Clone, Copy)]
pub struct JsonNode {
    pub(super) kind: Kind,
    /// Whether this is a string with a backslash in it.
    pub(super) has_escapes: bool,
    /// The value's text is the bytes `start..end` of the document, with its quotes or brackets.
    pub(super) start: u32,
    pub(super) end: u32,
    /// How many nodes the value has, including this one.
    pub(super) size: u32,
}

/// A view of one value of a parsed document.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    document: &'a str,
    /// The value's own node, followed by those of its contents.
    nodes: &'a [JsonNode],
}

impl<'a> Value<'a> {
    /// The value that `nodes` were parsed from, if there are any.
    pub fn new(document: &'a str, nodes: &'a [JsonNode]) -> Option<Value<'a>> {
        (!nodes.is_empty()).then_some(Value { document, nodes })
    }

    pub fn kind(self) -> Kind {
        self.nodes[0].kind
    }

    /// The byte at which the value starts in its document.
    pub fn position(self) -> usize {
        self.nodes[0].start as usize
    }

    /// The value as it was written.
    #[inline]
    pub fn raw(self) -> &'a str {
        &self.document[self.position()..self.nodes[0].end as usize]
    }

    /// A string's characters, or any other value as it was written.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        let raw = self.raw();
        if self.kind() != Kind::String {
            return raw.into();
        }
        let unquoted = &raw[1..raw.len() - 1];
        if self.nodes[0].has_escapes {
            unescape(unquoted).into()
        } else {
            unquoted.into()
        }
    }

    /// The values and keys directly within this value, if it is of this `kind`.
    fn children(self, kind: Kind) -> impl Iterator<Item = Value<'a>> {
        let mut rest = if self.kind() == kind {
            &self.nodes[1..]
        } else {
            &[]
        };
        std::iter::from_fn(move || {
            let size = rest.first()?.size as usize;
            let nodes = rest.split_off(..size)?;
            Some(Value {
                document: self.document,
                nodes,
            })
        })
    }

    /// The elements of an array. Any other value has none.
    pub fn elements(self) -> impl Iterator<Item = Value<'a>> {
        self.children(Kind::Array)
    }

    /// The keys and values of an object. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Value<'a>)> {
        self.pairs().map(|(key, value)| (key.text(), value))
    }

    /// The values of an object's members that have this name.
    pub fn members_named(self, name: &str) -> impl Iterator<Item = Value<'a>> {
        // Most other keys are told by their lengths, which include their quotes.
        let may_match = move |key: &JsonNode| {
            let length = (key.end - key.start) as usize;
            length == name.len() + 2 || key.has_escapes || key.kind == Kind::BareKey
        };
        self.pairs()
            .filter(move |(key, _)| may_match(&key.nodes[0]) && key.text() == name)
            .map(|(_, value)| value)
    }

    fn pairs(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        let mut children = self.children(Kind::Object);
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }
}

/// Replaces the escapes in a string, which the parser has checked. Half of a surrogate pair becomes
/// `?`, as in Java.
fn unescape(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some(position) = rest.find('\\') {
        text += &rest[..position];
        rest = &rest[position..];
        if rest.starts_with("\\u") {
            // A run of such escapes is decoded together, since two of them may be one character.
            let units = std::iter::from_fn(|| take_utf16_escape(&mut rest)).fuse();
            text.extend(char::decode_utf16(units).map(|character| character.unwrap_or('?')));
            continue;
        }
        let mut after_backslash = rest[1..].chars();
        text.extend(after_backslash.next().map(|escaped| match escaped {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            itself => itself,
        }));
        rest = after_backslash.as_str();
    }
    text + rest
}

/// Takes an escape such as `\u00e9` off the front of `text`, if it starts with one.
fn take_utf16_escape(text: &mut &str) -> Option<u16> {
    let (digits, rest) = text.strip_prefix("\\u")?.split_at(4);
    *text = rest;
    u16::from_str_radix(digits, 16).ok()
}
