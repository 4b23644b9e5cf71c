//! Cuts a JSON file into parts that threads can read by themselves.
//!
//! A document may go on over lines, so not every line starts one. But a line that starts with `{`,
//! after one that ends with `}`, does: no string holds a line break, and within an array or an
//! object a comma would be missing. Such a place is a *seam*. A part runs from the first seam in its
//! split to the first one after its split. A file without seams, such as one large array, is all in
//! the first part.

use std::io::Read;
use std::ops::Range;

use memchr::memchr_iter;

use crate::base::error::Result;
use crate::base::progress::Progress;
use crate::formats::text::line_buffer::WHOLE_FILE;
use crate::formats::text::lines::{
    LineLayout, UTF16_MARKS, open_at, owned_bytes, reads_whole_file,
};
use crate::formats::text::options::TextOptions;
use crate::formats::{DataFile, Split};

const CHUNK_BYTES: u64 = 64 << 10;

/// The bytes whose documents `split` reads, if there are any.
pub fn part_of(split: &Split, options: &TextOptions) -> Result<Option<Range<u64>>> {
    let file = &split.file;
    let owned = owned_bytes(split, &LineLayout::default());
    // Under `multiLine`, a broken document takes the rest of the file with it.
    if options.multi_line == Some(true) || options.encoding.is_some() {
        return Ok(reads_whole_file(split).then_some(WHOLE_FILE));
    }
    if owned.is_empty() {
        return Ok(None);
    }
    let has_all = owned.start == 0 && owned.end >= file.size;
    if has_all || is_utf16(file)? {
        return Ok((owned.start == 0).then_some(WHOLE_FILE));
    }

    let start = match owned.start {
        0 => Some(0),
        _ => first_seam(file, owned.clone())?,
    };
    let Some(start) = start else {
        return Ok(None);
    };
    let end = first_seam(file, owned.end..file.size)?;
    Ok(Some(start..end.unwrap_or(WHOLE_FILE.end)))
}

/// The number of the line that starts at the seam `offset`.
pub fn line_at(file: &DataFile, offset: u64) -> Result<u64> {
    let mut source = open_at(file, 0, Progress::default())?.take(offset);
    let mut line = 1;
    let mut chunk = Vec::new();
    while read_chunk(file, &mut source, &mut chunk)? {
        line += memchr_iter(b'\n', &chunk).count() as u64;
        chunk.clear();
    }
    Ok(line)
}

/// Adds some bytes to `chunk`, and returns whether there were any.
fn read_chunk(file: &DataFile, source: &mut impl Read, chunk: &mut Vec<u8>) -> Result<bool> {
    let read = source.take(CHUNK_BYTES).read_to_end(chunk);
    Ok(read.map_err(|cause| file.location.read_error(cause))? > 0)
}

fn is_utf16(file: &DataFile) -> Result<bool> {
    let mut start = Vec::new();
    let mut source = open_at(file, 0, Progress::default())?.take(2);
    read_chunk(file, &mut source, &mut start)?;
    Ok(UTF16_MARKS.contains(&start.as_slice()))
}

/// The offset of the first seam's `{` among `bytes`, which do not start the file.
fn first_seam(file: &DataFile, bytes: Range<u64>) -> Result<Option<u64>> {
    /// The most bytes before its `{` that show a seam.
    const CONTEXT: usize = b"}\r\n".len();

    if bytes.is_empty() || bytes.start >= file.size {
        return Ok(None);
    }
    let mut offset = bytes.start - CONTEXT as u64;
    let mut source = open_at(file, offset, Progress::default())?.take(bytes.end - offset);
    let mut chunk = Vec::new();
    while read_chunk(file, &mut source, &mut chunk)? {
        let is_seam =
            |bytes: &[u8]| matches!(bytes, [_, b'}', b'\n', b'{'] | [b'}', b'\r', b'\n', b'{']);
        if let Some(position) = chunk.windows(CONTEXT + 1).position(is_seam) {
            return Ok(Some(offset + (position + CONTEXT) as u64));
        }
        let searched = chunk.len().saturating_sub(CONTEXT);
        chunk.drain(..searched);
        offset += searched as u64;
    }
    Ok(None)
}
