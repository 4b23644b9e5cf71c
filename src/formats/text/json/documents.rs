//! Finds and parses the documents of a JSON file. A document may go on over several lines, and a
//! line may hold several documents.

use std::ops::Range;

use crate::base::error::{Error, Result};
use crate::formats::BATCH_ROWS;
use crate::formats::text::line_buffer::{LineBuffer, count_line_ends, first_line, is_line_end};
use crate::formats::text::options::{ParseMode, TextOptions};
use crate::formats::text::{BATCH_BYTES, NOT_UTF8};
use crate::functions::json::{Dialect, JsonNode, Kind, Value, parse};

/// One document of a [`DocumentBatch`].
pub struct Document {
    /// The line on which it starts.
    pub line: u64,
    /// Its part of the batch's text.
    text: Range<usize>,
    /// Its part of the batch's nodes, which is empty if it is broken.
    nodes: Range<usize>,
}

/// Some documents of a file, as text and as the parser's nodes.
#[derive(Default)]
pub struct DocumentBatch {
    text: String,
    nodes: Vec<JsonNode>,
    pub documents: Vec<Document>,
}

impl DocumentBatch {
    pub fn text(&self, document: &Document) -> &str {
        &self.text[document.text.clone()]
    }

    /// The value of `document`, or `None` if it is broken.
    pub fn value(&self, document: &Document) -> Option<Value<'_>> {
        Value::new(self.text(document), &self.nodes[document.nodes.clone()])
    }
}

/// The rows of a document: itself if it is an object, and its elements if it is an array.
pub fn row_objects(document: Value) -> impl Iterator<Item = Value> {
    let itself = (document.kind() == Kind::Object).then_some(document);
    document.elements().chain(itself)
}

/// Whether `document` is an object, or an array of nothing but objects.
fn holds_rows(document: Value) -> bool {
    match document.kind() {
        Kind::Object => true,
        Kind::Array => document.elements().all(|row| row.kind() == Kind::Object),
        _ => false,
    }
}

/// Reads a JSON file as batches of documents.
pub struct DocumentReader {
    input: LineBuffer,
    mode: ParseMode,
    /// A document may go on over lines unless this is false.
    multi_line: Option<bool>,
    /// Whether a document may be any value, since it is read whole as a VARIANT.
    takes_any_value: bool,
    /// Whether a document has ended on the current line.
    is_mid_line: bool,
}

/// What parsing found at the start of the input.
enum ParsedDocument {
    Valid {
        length: usize,
    },
    /// The error is raised only if the mode fails on malformed records.
    Broken(Error),
}

impl DocumentReader {
    pub fn new(input: LineBuffer, options: &TextOptions) -> DocumentReader {
        DocumentReader {
            input,
            mode: options.mode,
            multi_line: options.multi_line,
            takes_any_value: options.single_variant_column.is_some(),
            is_mid_line: false,
        }
    }

    /// Reads the next documents, or returns `None` at the file's end.
    pub fn read_batch(&mut self) -> Result<Option<DocumentBatch>> {
        let mut batch = DocumentBatch::default();
        while batch.documents.len() < BATCH_ROWS
            && batch.text.len() < BATCH_BYTES
            && self.input.has_more()?
        {
            let text = self.input.text();
            let blanks = text
                .iter()
                .take_while(|byte| matches!(byte, b' ' | b'\t'))
                .count();
            // Spark skips whatever follows a line's document, and a named mode skips all of that
            // but further documents.
            let skips_other_text = self.is_mid_line && self.mode != ParseMode::Default;
            match text.get(blanks) {
                Some(b',') if self.is_mid_line => self.input.consume(blanks + 1),
                Some(b'{' | b'[') => self.read_document(&mut batch)?,
                // Any other text is a broken document.
                Some(byte) if !is_line_end(*byte) && !skips_other_text => {
                    self.read_document(&mut batch)?;
                }
                _ => {
                    self.input.skip_line();
                    self.is_mid_line = false;
                }
            }
        }
        Ok((!batch.documents.is_empty()).then_some(batch))
    }

    /// Consumes the next document, and adds it to `batch`.
    fn read_document(&mut self, batch: &mut DocumentBatch) -> Result<()> {
        let first_node = batch.nodes.len();
        let mut length = match self.parse_document(&mut batch.nodes)? {
            ParsedDocument::Valid { length } => length,
            ParsedDocument::Broken(error) if self.mode.fails() => return Err(error),
            ParsedDocument::Broken(_) => {
                batch.nodes.truncate(first_node);
                self.length_of_broken_document()?
            }
        };

        // Blanks that end the line belong to the text that the corrupt record column shows.
        let text = self.input.text();
        let only_blanks_follow = text[length..]
            .iter()
            .take_while(|byte| !is_line_end(**byte))
            .all(u8::is_ascii_whitespace);
        if only_blanks_follow {
            length += first_line(&text[length..]).len();
        }

        let first_byte = batch.text.len();
        match str::from_utf8(&text[..length]) {
            Ok(valid) => batch.text += valid,
            Err(_) => batch.text += &String::from_utf8_lossy(&text[..length]),
        }
        batch.documents.push(Document {
            line: self.input.line,
            text: first_byte..batch.text.len(),
            nodes: first_node..batch.nodes.len(),
        });
        self.input.consume(length);
        self.is_mid_line = true;
        Ok(())
    }

    /// A broken document ends with its line, so that it costs no other. Under `multiLine` it is the
    /// rest of the file.
    fn length_of_broken_document(&mut self) -> Result<usize> {
        if self.multi_line != Some(true) {
            return Ok(first_line(self.input.text()).len());
        }
        while self.input.read_more_lines()? {}
        Ok(self.input.text().len())
    }

    /// Parses the next document into `nodes`, without consuming it. While the text ends within the
    /// document, it reads more and starts again. It fails only if the file cannot be read.
    fn parse_document(&mut self, nodes: &mut Vec<JsonNode>) -> Result<ParsedDocument> {
        let first_node = nodes.len();
        let ends_with_line = self.multi_line == Some(false);
        loop {
            let text = self.input.text();
            let mut parsed = parse(text, Dialect::Files, nodes);

            // Most documents fit their line, so its end is looked for only where one does not.
            let fits_line = |length: &usize| count_line_ends(&text[..*length]) == 0;
            if ends_with_line && !parsed.as_ref().is_ok_and(fits_line) {
                nodes.truncate(first_node);
                parsed = parse(first_line(text), Dialect::Files, nodes);
            }

            let error = match parsed {
                Ok(length) => return Ok(self.check_document(length, &nodes[first_node..])),
                Err(error) => error,
            };
            let may_go_on = error.position >= text.len() && !ends_with_line;
            if !may_go_on || !self.input.read_more_lines()? {
                let error = self.syntax_error(error.position, error.problem);
                return Ok(ParsedDocument::Broken(error));
            }
            nodes.truncate(first_node);
        }
    }

    /// Checks that the next `length` bytes, which parse as `nodes`, are UTF-8 and hold rows.
    fn check_document(&self, length: usize, nodes: &[JsonNode]) -> ParsedDocument {
        let Ok(text) = str::from_utf8(&self.input.text()[..length]) else {
            return ParsedDocument::Broken(self.input.malformed(NOT_UTF8));
        };
        if !self.takes_any_value && !Value::new(text, nodes).is_some_and(holds_rows) {
            let problem = "it is neither a JSON object nor an array of objects.";
            return ParsedDocument::Broken(self.input.malformed(problem));
        }
        ParsedDocument::Valid { length }
    }

    /// The error for a `problem` at byte `position` of the next document.
    fn syntax_error(&self, position: usize, problem: &str) -> Error {
        let text_before = self.input.text()[..position].trim_ascii_end();
        let location = match count_line_ends(text_before) {
            0 => String::new(),
            lines => format!(" on line {}", self.input.line + lines),
        };
        self.input.malformed(format_args!(
            "it is not JSON: {problem}{location}. To read on, add OPTIONS (mode 'PERMISSIVE') or \
             (mode 'DROPMALFORMED')."
        ))
    }
}
