//! Buffers a text file's lines. A record may span any number of them, so a parser looks at as many
//! as it needs, and only then consumes those of the record.

use std::io::Read;
use std::ops::Range;

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr_iter, memchr2};

use super::codecs::ByteStream;
use super::lines::open_at;
use super::malformed;
use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::formats::DataFile;
use crate::formats::text::options::TextOptions;
pub use crate::functions::csv::fields::is_line_end;
use crate::storage::Location;

/// All the bytes of a file, whatever its size once it is decompressed.
pub const WHOLE_FILE: Range<u64> = 0..u64::MAX;

/// The most that is buffered, and so the greatest length of a record.
const MAX_RECORD_BYTES: usize = 1 << 30;
/// The least that is read from the file at a time.
const MIN_READ_BYTES: usize = 64 << 10;

/// The lines of a file that have been read and not yet consumed.
pub struct LineBuffer {
    pub location: Location,
    /// The number of the first line that has not been consumed, counted from 1.
    pub line: u64,
    /// The rest of the file: decompressed, in UTF-8 and without a byte-order mark. It is `None`
    /// once all has been read.
    source: Option<ByteStream>,
    buffer: Vec<u8>,
    /// Where the bytes that have not been consumed start in `buffer`.
    start: usize,
    /// Where the last whole line in `buffer` ends.
    end: usize,
}

impl LineBuffer {
    /// Opens `file`. Its stored bytes are added to `progress` as they are read. A reading that is
    /// not part of a scan, such as that for inference, passes a `Progress` that nobody watches.
    pub fn open(file: &DataFile, options: &TextOptions, progress: Progress) -> Result<LineBuffer> {
        Self::open_part(file, WHOLE_FILE, options, progress)
    }

    /// Opens some whole lines of `file`, and counts them from 1. A compressed file has only one part.
    pub fn open_part(
        file: &DataFile,
        part: Range<u64>,
        options: &TextOptions,
        progress: Progress,
    ) -> Result<LineBuffer> {
        let mut source: Option<ByteStream> = None;
        if file.size > 0 {
            let bytes = open_at(file, part.start, progress)?.take(part.end - part.start);
            let text = DecodeReaderBytesBuilder::new()
                .encoding(options.encoding)
                .utf8_passthru(true)
                .strip_bom(true)
                .build(bytes);
            source = Some(Box::new(text));
        }
        Ok(LineBuffer {
            location: file.location.clone(),
            line: 1,
            source,
            buffer: Vec::new(),
            start: 0,
            end: 0,
        })
    }

    /// The text that has been read and not consumed. It ends where a line does.
    pub fn text(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Whether anything is left of the file. If so, [`text`](Self::text) has at least a line.
    pub fn has_more(&mut self) -> Result<bool> {
        Ok(self.start < self.end || self.read_more_lines()?)
    }

    /// Adds lines to [`text`](Self::text), or returns false if the file has ended. The buffer at
    /// least doubles, so parsing a long record anew after each call takes linear time in all.
    pub fn read_more_lines(&mut self) -> Result<bool> {
        self.buffer.drain(..self.start);
        self.end -= self.start;
        self.start = 0;

        let old_end = self.end;
        while let Some(source) = &mut self.source
            && self.end == old_end
        {
            if self.buffer.len() >= MAX_RECORD_BYTES {
                return Err(self.malformed("a record may be at most 1 GiB long."));
            }
            let room = MAX_RECORD_BYTES - self.buffer.len();
            let wanted = self.buffer.len().max(MIN_READ_BYTES).min(room);
            let read = source
                .take(wanted as u64)
                .read_to_end(&mut self.buffer)
                .map_err(|cause| self.location.read_error(cause))?;
            if read < wanted {
                self.source = None;
                self.end = self.buffer.len();
            } else {
                self.end = end_of_whole_lines(&self.buffer);
            }
        }
        Ok(self.end > old_end)
    }

    /// Consumes `length` bytes, and counts the lines that end in them.
    pub fn consume(&mut self, length: usize) {
        self.line += count_line_ends(&self.text()[..length]);
        self.start += length;
    }

    /// Consumes the rest of the current line, which is `length` bytes long, and its line end.
    pub fn consume_line(&mut self, length: usize) {
        let line_end_length = match self.text()[length..] {
            [b'\r', b'\n', ..] => 2,
            [] => 0,
            _ => 1,
        };
        self.line += 1;
        self.start += length + line_end_length;
    }

    /// Consumes the rest of the current line, whatever its length, and its line end.
    pub fn skip_line(&mut self) {
        self.consume_line(first_line(self.text()).len());
    }

    /// The error for a malformed record that starts on the current line.
    pub fn malformed(&self, problem: impl std::fmt::Display) -> Error {
        malformed(&self.location, self.line, problem)
    }
}

/// Where the last whole line ends in `text`, which more text will follow.
fn end_of_whole_lines(text: &[u8]) -> usize {
    // A last CR may be half of a CRLF.
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    match text.iter().rposition(|byte| is_line_end(*byte)) {
        Some(line_end) => line_end + 1,
        None => 0,
    }
}

/// The first line of `text`, without its end.
pub fn first_line(text: &[u8]) -> &[u8] {
    match memchr2(b'\n', b'\r', text) {
        Some(line_end) => &text[..line_end],
        None => text,
    }
}

/// How many lines end in `text`, with LF, CRLF or CR. It takes all of them to end alike.
pub fn count_line_ends(text: &[u8]) -> u64 {
    if memchr2(b'\n', b'\r', text).is_none() {
        return 0;
    }
    let count = |end: u8| memchr_iter(end, text).count() as u64;
    match count(b'\n') {
        0 => count(b'\r'),
        line_feeds => line_feeds,
    }
}
