//! Cuts a script into statements as its text arrives.
//!
//! A statement ends at a `;` that is outside quotes and comments. The shell's own commands, such as
//! `source file`, also end with their line, and in a [notebook](super::notebook) a statement also
//! ends with its cell. A [compound](super::compound) statement holds semicolons of its own.

use super::comments::LexicalState;
use super::compound::{is_compound, open_blocks_after};
use super::notebook::{Cell, MAX_MARKER_BYTES, Marker};
use super::resources::FILE_SYSTEM_COMMAND;
use crate::base::error::{Result, bail};

/// The longest line that can be one of the shell's commands.
const MAX_COMMAND_BYTES: usize = 16 << 10;

/// The bytes whose meaning depends on the next one.
const AMBIGUOUS_BYTES: &[u8] = b"-/*\\\r";

/// A statement without its `;`, and the comments and blank lines before it. Either may be empty.
#[derive(Debug, PartialEq)]
pub struct Piece {
    pub preamble: String,
    pub statement: String,
    /// The language of the notebook's cell that comes next, if that is not SQL and so is skipped.
    pub skipped_language: Option<String>,
}

/// Collects a script's text, and gives each statement as soon as it is complete. It works on bytes,
/// since a read may end in the middle of a character.
#[derive(Default)]
pub struct Splitter {
    /// The first words of the shell's commands.
    commands: &'static [&'static str],
    /// The text that has not been given out yet.
    pending: Vec<u8>,
    /// How many bytes of `pending` have been scanned.
    scanned: usize,
    /// The state after the scanned bytes.
    state: LexicalState,
    /// The index in `pending` of the current statement's first byte that is not blank or a comment.
    code_start: Option<usize>,
    /// How many lines have been given out.
    lines_before: usize,
    /// Whether the first unscanned byte is not the first of its line.
    is_mid_line: bool,
    cell: Cell,
    /// How many blocks of a compound statement are open.
    open_blocks: usize,
    /// How many bytes of a compound statement its blocks have been counted in.
    counted_bytes: usize,
}

/// Whether more text may follow what is pending.
#[derive(Clone, Copy, PartialEq)]
enum ScriptState {
    Open,
    Ended,
}

/// What a statement's first bytes tell about it.
enum Opening {
    Sql,
    /// It is one of the shell's commands, and has this many bytes.
    Command {
        length: usize,
    },
    TooShortToTell,
}

impl Splitter {
    pub fn with_commands(commands: &'static [&'static str]) -> Splitter {
        Splitter {
            commands,
            ..Splitter::default()
        }
    }

    /// Adds text, and returns the statements that it completes. One that is not UTF-8 is an error.
    pub fn push(&mut self, text: &[u8]) -> Vec<Result<Piece>> {
        self.pending.extend_from_slice(text);
        self.scan(ScriptState::Open)
    }

    /// Returns what is left, the last statement included even if it has no `;`.
    pub fn finish(mut self) -> Vec<Result<Piece>> {
        let mut pieces = self.scan(ScriptState::Ended);
        if !self.pending.is_empty() {
            pieces.push(self.cut_last_piece(0, self.pending.len()));
        }
        pieces
    }

    /// Whether a statement or a block comment has been started and not ended.
    pub fn is_mid_statement(&self) -> bool {
        self.code_start.is_some() || self.state.is_block_comment()
    }

    pub fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    /// Scans as far as the pending text allows, and returns the statements that end there.
    fn scan(&mut self, input: ScriptState) -> Vec<Result<Piece>> {
        let mut pieces = Vec::new();
        let mut piece_start = 0;
        while let Some(&byte) = self.pending.get(self.scanned) {
            let following = self.pending.get(self.scanned + 1).copied();
            if input == ScriptState::Open && following.is_none() && AMBIGUOUS_BYTES.contains(&byte)
            {
                break;
            }
            if byte == b'-' && self.may_start_marker() {
                let Some(line) = self.start_of_line(input) else {
                    break;
                };
                if let Some(marker) = self.cell.marker(line) {
                    if let Some(piece) = self.follow_marker(marker, piece_start) {
                        pieces.push(piece);
                        piece_start = self.scanned;
                    }
                    self.is_mid_line = true;
                    continue;
                }
            }
            // The parser knows only LF as the end of a line, and so of a comment.
            let is_quoted = matches!(self.state, LexicalState::Quoted { .. });
            if byte == b'\r' && following != Some(b'\n') && !is_quoted {
                self.pending[self.scanned] = b'\n';
            }

            let (next, length) = self.state.advance(&self.pending, self.scanned);
            let is_code = self.state == LexicalState::Code
                && !next.is_comment()
                && !byte.is_ascii_whitespace();
            if is_code && byte == b';' && !self.is_within_block() {
                pieces.push(self.cut_piece(piece_start, self.scanned));
                piece_start = self.scanned + 1;
            } else if is_code && self.code_start.is_none() {
                match self.classify_opening(input) {
                    Opening::TooShortToTell => break,
                    Opening::Sql => self.code_start = Some(self.scanned),
                    Opening::Command { length } => {
                        self.code_start = Some(self.scanned);
                        self.scanned += length;
                        pieces.push(self.cut_piece(piece_start, self.scanned));
                        piece_start = self.scanned;
                        self.is_mid_line = true;
                        continue;
                    }
                }
            }
            self.state = next;
            self.scanned += length;
            self.is_mid_line = self.pending[self.scanned - 1] != b'\n';
        }

        self.pending.drain(..piece_start);
        self.scanned -= piece_start;
        self.code_start = self.code_start.map(|code_start| code_start - piece_start);
        pieces
    }

    /// Whether the `;` at the first unscanned byte is one within a compound statement.
    fn is_within_block(&mut self) -> bool {
        let statement = &self.pending[self.code_start.unwrap_or(self.scanned)..self.scanned];
        if self.open_blocks > 0 || is_compound(statement) {
            self.open_blocks =
                open_blocks_after(&statement[self.counted_bytes..], self.open_blocks);
            self.counted_bytes = statement.len() + 1;
        }
        self.open_blocks > 0
    }

    /// Whether a notebook's marker could start at the first unscanned byte. Only in a cell whose
    /// lines all have a prefix does one count within a string or a comment.
    fn may_start_marker(&self) -> bool {
        !self.is_mid_line && (self.state == LexicalState::Code || self.cell == Cell::PrefixedSql)
    }

    /// As much of the first unscanned line as a marker needs, unless more of that may yet arrive.
    fn start_of_line(&self, input: ScriptState) -> Option<&[u8]> {
        let rest = &self.pending[self.scanned..];
        let text = &rest[..rest.len().min(MAX_MARKER_BYTES)];
        match text.iter().position(|byte| matches!(byte, b'\n' | b'\r')) {
            Some(end) => Some(&text[..end]),
            None if input == ScriptState::Ended || text.len() == MAX_MARKER_BYTES => Some(text),
            None => None,
        }
    }

    /// Acts on the marker at the first unscanned byte, and returns the piece that ends there.
    fn follow_marker(&mut self, marker: Marker, piece_start: usize) -> Option<Result<Piece>> {
        let is_mid_statement = self.is_mid_statement();
        match marker {
            Marker::CellEnd => {
                self.cell = Cell::Plain;
                is_mid_statement.then(|| self.cut_last_piece(piece_start, self.scanned))
            }
            // Only the start of a cell can name its language.
            _ if is_mid_statement && self.cell == Cell::Plain => None,
            Marker::Sql { prefix } => {
                self.cell = Cell::PrefixedSql;
                self.pending.drain(self.scanned..self.scanned + prefix);
                None
            }
            Marker::Foreign { language } => {
                self.cell = Cell::Foreign;
                let piece = self.cut_piece(piece_start, self.scanned);
                Some(piece.map(|piece| Piece {
                    skipped_language: Some(language),
                    ..piece
                }))
            }
        }
    }

    /// Looks at the statement that starts at the first unscanned byte.
    fn classify_opening(&self, input: ScriptState) -> Opening {
        let rest = &self.pending[self.scanned..];
        let text = &rest[..rest.len().min(MAX_COMMAND_BYTES)];
        let ends_word = |byte: &u8| byte.is_ascii_whitespace() || *byte == b';';
        let word = text.split(ends_word).next().unwrap_or_default();

        // A word at the end of the text so far may still grow into a command's name.
        let word_may_grow = input == ScriptState::Open && word.len() == rest.len();
        let may_be_word = |name: &&str| {
            let Some((start, end)) = name.as_bytes().split_at_checked(word.len()) else {
                return false;
            };
            start.eq_ignore_ascii_case(word) && (end.is_empty() || word_may_grow)
        };
        // The paths of `dfs` may hold a `/*`, which would swallow the statements after it.
        if !self.commands.iter().any(may_be_word) && !may_be_word(&FILE_SYSTEM_COMMAND) {
            return Opening::Sql;
        }

        if let Some(length) = command_length(text, word.len()) {
            Opening::Command { length }
        } else if text.len() == MAX_COMMAND_BYTES {
            Opening::Sql
        } else if input == ScriptState::Ended {
            Opening::Command { length: text.len() }
        } else {
            Opening::TooShortToTell
        }
    }

    /// Makes the last piece of a script or of a cell, whatever is still open in it.
    fn cut_last_piece(&mut self, start: usize, end: usize) -> Result<Piece> {
        if std::mem::take(&mut self.state).is_block_comment() {
            // An unclosed comment has swallowed statements, which the parser must report.
            self.code_start.get_or_insert(start);
        }
        self.cut_piece(start, end)
    }

    /// Makes a piece of the pending bytes from `start` to `end`, and gets ready for the next one.
    fn cut_piece(&mut self, start: usize, end: usize) -> Result<Piece> {
        let code_start = self.code_start.take().unwrap_or(end);
        self.open_blocks = 0;
        self.counted_bytes = 0;
        let bytes = &self.pending[start..end];
        let first_line = self.lines_before + 1;
        self.lines_before += count_line_ends(bytes);

        let text = match str::from_utf8(bytes) {
            Ok(text) => text,
            Err(cause) => {
                let (valid, invalid) = bytes.split_at(cause.valid_up_to());
                let line = first_line + count_line_ends(valid);
                bail!(
                    "INVALID_UTF8_STRING",
                    "Line {line} is not UTF-8: it has the byte 0x{:02X}.",
                    invalid[0]
                );
            }
        };
        let (preamble, statement) = text.split_at(code_start - start);
        Ok(Piece {
            preamble: preamble.to_owned(),
            statement: statement.trim_ascii_end().to_owned(),
            skipped_language: None,
        })
    }
}

/// The length of the shell's command at the start of `text`, if its end is in sight. It ends at
/// `;`, at a comment or with its line. A quote or a comment counts only after a blank, since a
/// file's name may hold either.
fn command_length(text: &[u8], name_length: usize) -> Option<usize> {
    let mut open_quote = None;
    for index in name_length..text.len() {
        let is_after_blank = text[index - 1].is_ascii_whitespace();
        match (open_quote, &text[index..]) {
            (_, [b'\n' | b'\r', ..]) | (None, [b';', ..]) => return Some(index),
            (None, [b'-', b'-', ..] | [b'/', b'*', ..]) if is_after_blank => return Some(index),
            (None, [quote @ (b'\'' | b'"'), ..]) if is_after_blank => open_quote = Some(*quote),
            (Some(quote), [byte, ..]) if *byte == quote => open_quote = None,
            _ => {}
        }
    }
    None
}

fn count_line_ends(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

/// Every statement of a whole script.
pub fn statements(script: &str, commands: &'static [&'static str]) -> Vec<String> {
    let mut splitter = Splitter::with_commands(commands);
    let mut pieces = splitter.push(script.as_bytes());
    pieces.extend(splitter.finish());
    pieces
        .into_iter()
        .flatten()
        .map(|piece| piece.statement)
        .filter(|statement| !statement.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_semicolon_inside_quotes_or_comments_does_not_split() {
        let script = "SELECT 'a;\\';', \"b;\", `c;` /* ; /* ; */ ; */ -- ;\n\
                      ; ;\n-- only a comment\n;SELECT 2";
        assert_eq!(
            statements(script, &[]),
            [
                "SELECT 'a;\\';', \"b;\", `c;` /* ; /* ; */ ; */ -- ;",
                "SELECT 2"
            ]
        );
    }

    #[test]
    fn a_compound_statement_and_a_path_of_dfs_stay_whole() {
        let whole = [
            "all: BEGIN IF a THEN SELECT CASE WHEN b THEN 1 END; END IF; BEGIN DROP TABLE t; END; END all",
            "dfs -rm /data/*",
            "BEGIN TRANSACTION",
            "SELECT 1",
        ];
        assert_eq!(statements(&whole.join(";\n"), &[]), whole);
    }

    #[test]
    fn a_notebook_has_the_statements_of_its_sql_cells() {
        let cells = [
            "SELECT '\n-- COMMAND ----------\n' -- MAGIC %sql",
            "-- MAGIC %python\n-- MAGIC %sql SELECT 0;",
            "-- DBTITLE 1,Two\n-- MAGIC %sql\n-- MAGIC SELECT 'a\n-- MAGIC b';\n-- MAGIC\n-- MAGIC SELECT 3",
        ];
        assert_eq!(
            statements(&cells.join("\n\n-- COMMAND ----------\n\n"), &[]),
            [cells[0], "SELECT 'a\nb'", "SELECT 3"]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn statements_do_not_depend_on_how_the_text_arrives(
            script in r#"([aa;'"`\\/*\n\r é-]|\n-- COMMAND -{10}\n|\n-- MAGIC( | %sql| %md)?){0,40}"#,
            chunk_size in 1..5usize,
        ) {
            let mut splitter = Splitter::with_commands(&["aa"]);
            let mut pieces = Vec::new();
            for chunk in script.as_bytes().chunks(chunk_size) {
                pieces.extend(splitter.push(chunk));
            }
            pieces.extend(splitter.finish());
            let piecewise: Vec<String> = pieces
                .into_iter()
                .map(|piece| piece.unwrap().statement)
                .filter(|text| !text.is_empty())
                .collect();
            prop_assert_eq!(piecewise, statements(&script, &["aa"]));
        }
    }
}
