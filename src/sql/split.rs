//! Cuts a script into statements as its text arrives.

/// What the scanner is inside of.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Context {
    #[default]
    Code,
    Quoted {
        quote: u8,
        escapes: bool,
    },
    LineComment,
    BlockComment {
        depth: usize,
    },
}

impl Context {
    /// The context after the next piece of `text`, and that piece's length.
    fn step(self, text: &[u8], at: usize) -> (Context, usize) {
        match (self, &text[at..]) {
            (Context::Code, [b'-', b'-', ..]) => (Context::LineComment, 2),
            (Context::Code, [b'/', b'*', ..]) => (Context::BlockComment { depth: 1 }, 2),
            (Context::Code, [quote @ (b'\'' | b'"' | b'`'), ..]) => {
                let raw = match &text[..at] {
                    [.., before, b'r' | b'R'] => !before.is_ascii_alphanumeric() && *before != b'_',
                    _ => false,
                };
                (Context::Quoted { quote: *quote, escapes: *quote != b'`' && !raw }, 1)
            }
            (Context::Quoted { escapes: true, .. }, [b'\\', _, ..]) => (self, 2),
            (Context::Quoted { quote, .. }, [byte, ..]) if *byte == quote => (Context::Code, 1),
            (Context::LineComment, [b'\n', ..]) => (Context::Code, 1),
            (Context::BlockComment { depth }, [b'/', b'*', ..]) => (Context::BlockComment { depth: depth + 1 }, 2),
            (Context::BlockComment { depth: 1 }, [b'*', b'/', ..]) => (Context::Code, 2),
            (Context::BlockComment { depth }, [b'*', b'/', ..]) => (Context::BlockComment { depth: depth - 1 }, 2),
            _ => (self, 1),
        }
    }

    fn is_comment(self) -> bool {
        matches!(self, Context::LineComment | Context::BlockComment { .. })
    }
}

/// A statement without its `;`, and the comments and blank lines before it. Either may be empty.
#[derive(Debug, PartialEq)]
pub struct Piece {
    pub preamble: String,
    pub statement: String,
}

/// Works on bytes, since a read may end in the middle of a character.
#[derive(Default)]
pub struct Splitter {
    pending: Vec<u8>,
    scanned: usize,
    context: Context,
    /// Where the first thing that is not blank or a comment stands.
    code_start: Option<usize>,
}

impl Splitter {
    /// Adds text, and returns the statements that it completes.
    pub fn push(&mut self, text: &[u8]) -> Vec<Piece> {
        self.pending.extend_from_slice(text);
        self.scan(false)
    }

    /// Returns what is left, the last statement included even if it has no `;`.
    pub fn finish(mut self) -> Vec<Piece> {
        let mut pieces = self.scan(true);
        if matches!(self.context, Context::BlockComment { .. }) {
            // An unclosed comment has swallowed statements, which the parser must report.
            self.code_start.get_or_insert(0);
        }
        if !self.pending.is_empty() {
            pieces.push(self.piece(0, self.pending.len()));
        }
        pieces
    }

    /// Whether a statement or a block comment has been started and not ended.
    pub fn is_mid_statement(&self) -> bool {
        self.code_start.is_some() || matches!(self.context, Context::BlockComment { .. })
    }

    pub fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    fn scan(&mut self, at_end: bool) -> Vec<Piece> {
        let (mut pieces, mut start) = (Vec::new(), 0);
        while let Some(&byte) = self.pending.get(self.scanned) {
            if !at_end && self.scanned + 1 == self.pending.len() && b"-/*\\".contains(&byte) {
                break; // Its meaning depends on the next byte.
            }
            let (next, length) = self.context.step(&self.pending, self.scanned);
            if self.context == Context::Code && byte == b';' {
                pieces.push(self.piece(start, self.scanned));
                start = self.scanned + 1;
            } else if self.context == Context::Code && !next.is_comment() && !byte.is_ascii_whitespace() {
                self.code_start.get_or_insert(self.scanned);
            }
            self.context = next;
            self.scanned += length;
        }
        self.pending.drain(..start);
        self.scanned -= start;
        self.code_start = self.code_start.map(|code_start| code_start - start);
        pieces
    }

    fn piece(&mut self, start: usize, end: usize) -> Piece {
        let code_start = self.code_start.take().unwrap_or(end);
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Piece {
            preamble: text(&self.pending[start..code_start]),
            statement: text(self.pending[code_start..end].trim_ascii_end()),
        }
    }
}

/// Every statement of a whole script.
pub fn statements(script: &str) -> Vec<String> {
    let mut splitter = Splitter::default();
    let mut pieces = splitter.push(script.as_bytes());
    pieces.extend(splitter.finish());
    pieces.into_iter().map(|piece| piece.statement).filter(|statement| !statement.is_empty()).collect()
}

/// `text` with its comments taken out. A `/*` within a word, as in a path, is not one.
pub fn without_comments(text: &str) -> String {
    let (bytes, mut kept) = (text.as_bytes(), Vec::new());
    let (mut context, mut at) = (Context::Code, 0);
    while at < bytes.len() {
        let (mut next, length) = context.step(bytes, at);
        if context == Context::Code
            && next != Context::LineComment
            && next.is_comment()
            && kept.last().is_some_and(|last: &u8| !last.is_ascii_whitespace())
        {
            next = Context::Code;
        }
        if !context.is_comment() && !next.is_comment() {
            kept.extend_from_slice(&bytes[at..at + length]);
        }
        (context, at) = (next, at + length);
    }
    String::from_utf8_lossy(&kept).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_semicolon_inside_quotes_or_comments_does_not_split() {
        let script = "SELECT 'a;\\';', \"b;\", `c;` /* ; /* ; */ ; */ -- ;\n; ;\n-- only a comment\n;SELECT 2";
        assert_eq!(statements(script), ["SELECT 'a;\\';', \"b;\", `c;` /* ; /* ; */ ; */ -- ;", "SELECT 2"]);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn statements_do_not_depend_on_how_the_text_arrives(script in r#"[a;'"`\\/*\n é-]{0,40}"#, chunk in 1..5usize) {
            let mut splitter = Splitter::default();
            let mut pieces: Vec<Piece> = script.as_bytes().chunks(chunk).flat_map(|bytes| splitter.push(bytes)).collect();
            pieces.extend(splitter.finish());
            let piecewise: Vec<String> = pieces.into_iter().map(|piece| piece.statement).filter(|text| !text.is_empty()).collect();
            prop_assert_eq!(piecewise, statements(&script));
        }
    }
}
