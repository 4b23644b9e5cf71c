//! Searches short texts for a part. The standard library first studies the part, which takes longer
//! than the search in a text of a few dozen bytes.

use memchr::{memchr, memmem};

/// A longer part is searched for in a way that stays linear whatever the text. The figure is
/// arbitrary.
const MAX_SHORT_PART: usize = 16;

/// The byte at which `part` first occurs in `text`. An empty part is found nowhere.
#[inline]
pub fn find_part(text: &str, part: &str) -> Option<usize> {
    let text = text.as_bytes();
    let (first, rest) = part.as_bytes().split_first()?;
    if part.len() > MAX_SHORT_PART {
        return memmem::find(text, part.as_bytes());
    }
    let mut start = 0;
    loop {
        start += memchr(*first, &text[start..])?;
        if rest.is_empty() || text[start + 1..].starts_with(rest) {
            return Some(start);
        }
        start += 1;
    }
}

/// What lies before, between and after the separators in `text`. An empty separator does not split.
pub fn parts_between<'t>(text: &'t str, separator: &str) -> impl Iterator<Item = &'t str> {
    let mut remaining = Some(text);
    std::iter::from_fn(move || {
        let text = remaining.take()?;
        let Some(length) = find_part(text, separator) else {
            return Some(text);
        };
        remaining = Some(&text[length + separator.len()..]);
        Some(&text[..length])
    })
}
