//! Matches texts against patterns of LIKE whose escape is the backslash.
//!
//! Arrow is quick for a constant pattern that is one word, with `%` at either end or none. For any
//! other it compiles a regular expression, for each batch or even for each row.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::kernels::comparison;
use memchr::memmem::Finder;

use crate::base::error::Result;
use crate::base::types::Type;
use crate::expr::kernel::{Operand, map_rows};

pub fn like(operands: &[Operand], rows: usize) -> Result<ArrayRef> {
    if !operands[1].constant {
        return map_rows(operands, rows, &Type::Boolean, |row| {
            matches(row.text(0), row.text(1))
        });
    }
    let patterns = operands[1].array.as_string_view();
    if patterns.is_valid(0)
        && let Some(words) = Words::of(patterns.value(0))
    {
        let texts = operands[0].array.as_string_view();
        let results = BooleanArray::from_unary(texts, |text| words.are_in(text));
        return Ok(Arc::new(results));
    }
    Ok(Arc::new(comparison::like(&operands[0], &operands[1])?))
}

/// A pattern of several plain words with `%` between them, such as `%special%requests%`.
struct Words<'a> {
    prefix: &'a str,
    inner: Vec<Finder<'a>>,
    suffix: &'a str,
}

impl<'a> Words<'a> {
    fn of(pattern: &'a str) -> Option<Self> {
        if pattern.contains(['_', '\\']) || !pattern.trim_matches('%').contains('%') {
            return None;
        }
        let mut words = pattern.split('%');
        Some(Self {
            prefix: words.next()?,
            suffix: words.next_back()?,
            inner: words.map(Finder::new).collect(),
        })
    }

    /// The earliest place of each word leaves the most room for those after it.
    fn are_in(&self, text: &str) -> bool {
        let mut rest = text.as_bytes();
        if !self.prefix.is_empty() || !self.suffix.is_empty() {
            let between = text.strip_prefix(self.prefix);
            match between.and_then(|text| text.strip_suffix(self.suffix)) {
                Some(between) => rest = between.as_bytes(),
                None => return false,
            }
        }
        for word in &self.inner {
            match word.find(rest) {
                Some(start) => rest = &rest[start + word.needle().len()..],
                None => return false,
            }
        }
        true
    }
}

/// Matches without preparing the pattern. At a mismatch, the latest `%` takes one more character.
/// No earlier one need be tried again, so the time is at most the product of the two lengths.
fn matches(text: &str, pattern: &str) -> bool {
    let mut text = text.chars();
    let mut pattern = pattern.chars();
    let mut after_percent = None;
    loop {
        let agrees = match pattern.next() {
            Some('%') if pattern.as_str().is_empty() => return true,
            Some('%') => {
                after_percent = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some('\\') => text.next() == pattern.next(),
            None if text.as_str().is_empty() => return true,
            None => false,
            plain => text.next() == plain,
        };
        if agrees {
            continue;
        }
        let Some((resumed_text, resumed_pattern)) = &mut after_percent else {
            return false;
        };
        if resumed_text.next().is_none() {
            return false;
        }
        text = resumed_text.clone();
        pattern = resumed_pattern.clone();
    }
}
