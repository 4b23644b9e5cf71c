//! Reads the lines of one split of a file, for the formats in which every line is a row.
//!
//! A file is cut into blocks of equal size, and a split has those that start within it. As in
//! Hadoop, a line belongs to the block that holds its first byte.

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;

use memchr::{memchr2, memmem};
use parquet::file::reader::ChunkReader;

use super::BATCH_BYTES;
use super::codecs::{ByteStream, decompress, is_compression};
use crate::base::error::{Error, Result};
use crate::base::progress::{Progress, ProgressReader};
use crate::formats::{BATCH_ROWS, DataFile, RowStream, Rows, Split};
use crate::storage::Location;

const BLOCK_BYTES: u64 = 2 << 20;
/// The least that is read from the file at a time.
const MIN_READ_BYTES: usize = 64 << 10;
pub const MAX_LINE_BYTES: usize = 1 << 30;
const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
pub const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

/// Which bytes of a file are its rows.
#[derive(Clone, Default)]
pub struct LineLayout {
    /// What ends a line, unless that is any of LF, CRLF and CR.
    pub separator: Option<Vec<u8>>,
    pub header_lines: usize,
    pub footer_lines: usize,
}

impl LineLayout {
    /// Whether a reader that starts in the middle of a file can tell which lines are rows.
    fn allows_splits(&self) -> bool {
        let separator = self.separator.as_ref();
        self.footer_lines == 0 && separator.is_none_or(|bytes| bytes.len() == 1)
    }
}

fn is_compressed(file: &DataFile) -> bool {
    let extension = file.location.path().extension().unwrap_or_default();
    is_compression(&extension.to_string_lossy())
}

/// The offsets at which a file's blocks start.
pub fn block_offsets(file: &DataFile) -> Vec<u64> {
    if is_compressed(file) {
        return vec![0];
    }
    (0..file.size).step_by(BLOCK_BYTES as usize).collect()
}

/// Whether a split is the one that reads a file which cannot be shared.
pub fn reads_whole_file(split: &Split) -> bool {
    split.bytes.start == 0 && split.share.index == 0
}

/// The bytes in which a split's lines start. Threads that share a split take a run of blocks each.
pub fn owned_bytes(split: &Split, layout: &LineLayout) -> Range<u64> {
    if is_compressed(&split.file) || !layout.allows_splits() {
        return if reads_whole_file(split) {
            0..u64::MAX
        } else {
            0..0
        };
    }
    let first_block = split.bytes.start.div_ceil(BLOCK_BYTES);
    let end_block = split.bytes.end.min(split.file.size).div_ceil(BLOCK_BYTES);
    let blocks = end_block.saturating_sub(first_block);
    let start_of_share = |index: usize| {
        (first_block + blocks * index as u64 / split.share.count as u64) * BLOCK_BYTES
    };
    start_of_share(split.share.index)..start_of_share(split.share.index + 1)
}

/// The decompressed bytes of a file from `offset` on, which is 0 unless the file is plain.
pub fn open_at(file: &DataFile, offset: u64, progress: Progress) -> Result<ByteStream> {
    let stored = file.open()?.get_read(offset);
    let source = stored.map_err(|cause| file.location.read_error(cause))?;
    decompress(
        &file.location,
        Box::new(ProgressReader { source, progress }),
    )
}

/// Cuts a stream of bytes into lines.
struct Scanner {
    location: Location,
    separator: Option<Vec<u8>>,
    /// It is `None` once all has been read.
    source: Option<ByteStream>,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`.
    start: usize,
    /// Where the next line starts in the file.
    offset: u64,
}

impl Scanner {
    fn open(file: &DataFile, layout: &LineLayout, offset: u64, progress: Progress) -> Result<Self> {
        let mut scanner = Scanner {
            location: file.location.clone(),
            separator: layout.separator.clone(),
            source: Some(open_at(file, offset, progress)?),
            buffer: Vec::new(),
            start: 0,
            offset,
        };
        scanner.read_more()?;
        if offset == 0 {
            scanner.skip_byte_order_mark()?;
        }
        Ok(scanner)
    }

    fn skip_byte_order_mark(&mut self) -> Result<()> {
        if self.buffer.starts_with(UTF8_MARK) {
            self.start = UTF8_MARK.len();
            self.offset = UTF8_MARK.len() as u64;
        }
        // Without a zero byte, the same two bytes may be a delimiter and a letter of Latin-1.
        let has_utf16_mark = UTF16_MARKS.iter().any(|mark| self.buffer.starts_with(mark));
        if has_utf16_mark && self.buffer.contains(&0) {
            let files = format!("lines in UTF-16, as in {}", self.location);
            return Err(Error::unsupported(files).with_note("Save the file as UTF-8."));
        }
        Ok(())
    }

    /// The buffer at least doubles, so searching a long line anew takes linear time in all.
    fn read_more(&mut self) -> Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        if self.buffer.len() >= MAX_LINE_BYTES {
            return Err(self
                .location
                .read_error("a line may be at most 1 GiB long."));
        }
        let Some(source) = &mut self.source else {
            return Ok(());
        };
        let wanted = self.buffer.len().max(MIN_READ_BYTES);
        let read = source.take(wanted as u64).read_to_end(&mut self.buffer);
        if read.map_err(|cause| self.location.read_error(cause))? < wanted {
            self.source = None;
        }
        Ok(())
    }

    /// The bytes that end the next line, counted from its start, if they have been read.
    fn find_line_end(&self) -> Option<Range<usize>> {
        let text = &self.buffer[self.start..];
        if let Some(separator) = &self.separator {
            let position = memmem::find(text, separator)?;
            return Some(position..position + separator.len());
        }
        let position = memchr2(b'\n', b'\r', text)?;
        match text[position..] {
            [b'\r', b'\n', ..] => Some(position..position + 2),
            // This may be half of a CRLF.
            [b'\r'] if self.source.is_some() => None,
            _ => Some(position..position + 1),
        }
    }

    fn next_line(&mut self) -> Result<Option<&[u8]>> {
        let end = loop {
            let length = self.buffer.len() - self.start;
            match self.find_line_end() {
                Some(end) => break end,
                None if self.source.is_some() => self.read_more()?,
                None if length == 0 => return Ok(None),
                None => break length..length,
            }
        };
        let start = self.start;
        self.start += end.end;
        self.offset += end.end as u64;
        Ok(Some(&self.buffer[start..start + end.start]))
    }

    fn skip_lines(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            if self.next_line()?.is_none() {
                break;
            }
        }
        Ok(())
    }
}

/// The lines of a split that are rows.
struct SplitLines {
    scanner: Scanner,
    /// A line that starts here or later is another split's.
    end: u64,
    footer_lines: usize,
    /// The last lines that were read, which are the footer if no more follow.
    held_back: VecDeque<Vec<u8>>,
}

impl SplitLines {
    fn open(
        file: &DataFile,
        bytes: Range<u64>,
        layout: &LineLayout,
        progress: &Progress,
    ) -> Result<Self> {
        let open = |offset| Scanner::open(file, layout, offset, progress.clone());
        // A header may reach into any split.
        let mut after_header = None;
        if bytes.start == 0 || layout.header_lines > 0 {
            let mut scanner = open(0)?;
            scanner.skip_lines(layout.header_lines)?;
            after_header = Some(scanner);
        }
        let scanner = match after_header {
            Some(scanner) if scanner.offset >= bytes.start => scanner,
            _ => {
                let mut scanner = open(bytes.start - 1)?;
                scanner.skip_lines(1)?;
                scanner
            }
        };
        Ok(SplitLines {
            scanner,
            end: bytes.end,
            footer_lines: layout.footer_lines,
            held_back: VecDeque::new(),
        })
    }

    /// Reads a batch of lines into `text`, and returns where each lies in it.
    fn read_batch(&mut self, text: &mut Vec<u8>) -> Result<Vec<Range<usize>>> {
        let mut ranges = Vec::new();
        while ranges.len() < BATCH_ROWS
            && text.len() < BATCH_BYTES
            && self.scanner.offset < self.end
        {
            let Some(line) = self.scanner.next_line()? else {
                break;
            };
            let start = text.len();
            if self.footer_lines == 0 {
                text.extend_from_slice(line);
            } else {
                self.held_back.push_back(line.to_vec());
                if self.held_back.len() <= self.footer_lines {
                    continue;
                }
                text.extend(self.held_back.pop_front().unwrap_or_default());
            }
            ranges.push(start..text.len());
        }
        Ok(ranges)
    }
}

/// The rows of a split. `convert` makes them of each batch of its lines.
pub fn read_lines(
    split: &Split,
    layout: &LineLayout,
    progress: &Progress,
    convert: impl Fn(&[&[u8]]) -> Result<Rows> + Send + 'static,
) -> Result<RowStream> {
    let bytes = owned_bytes(split, layout);
    if bytes.is_empty() {
        return Ok(Box::new(std::iter::empty()));
    }
    let mut lines = SplitLines::open(&split.file, bytes, layout, progress)?;
    let mut text = Vec::new();
    let mut next_batch = move || -> Result<Option<Rows>> {
        text.clear();
        let ranges = lines.read_batch(&mut text)?;
        let batch: Vec<&[u8]> = ranges.into_iter().map(|range| &text[range]).collect();
        (!batch.is_empty()).then(|| convert(&batch)).transpose()
    };
    Ok(Box::new(std::iter::from_fn(move || {
        next_batch().transpose()
    })))
}
