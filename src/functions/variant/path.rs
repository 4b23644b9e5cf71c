//! Paths into a VARIANT, such as `$.a[0]['b c']`. They have no wildcards and no escapes.

use crate::base::error::Result;
use crate::base::types::variant::{Content, Variant};

#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// `.name`, `['name']` or `["name"]` selects a member, by its key in the same case.
    Key(&'a str),
    /// `[0]` selects an element.
    Index(usize),
}

/// The steps of `path`, unless it is malformed.
pub fn parse_path(path: &str) -> Option<Vec<Step<'_>>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = first_step(rest)?;
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// The step that `text` starts with, and what follows it.
fn first_step(text: &str) -> Option<(Step<'_>, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        return (!key.is_empty()).then_some((Step::Key(key), after));
    }
    let inside = text.strip_prefix('[')?;
    for quote in ['\'', '"'] {
        if let Some(rest) = inside.strip_prefix(quote) {
            let (key, after) = rest.split_once(quote)?;
            return Some((Step::Key(key), after.strip_prefix(']')?));
        }
    }
    let (digits, after) = inside.split_once(']')?;
    let is_unsigned = digits.starts_with(|first: char| first.is_ascii_digit());
    let index = digits.parse::<i32>().ok().filter(|_| is_unsigned)?;
    Some((Step::Index(index as usize), after))
}

/// The value that `steps` lead to, if there is one.
pub fn follow<'a>(mut value: Variant<'a>, steps: &[Step]) -> Result<Option<Variant<'a>>> {
    for step in steps {
        let next = match (value.content()?, step) {
            (Content::Object(object), Step::Key(key)) => object.member(key)?,
            (Content::Array(array), Step::Index(index)) => array.element(*index)?,
            _ => None,
        };
        let Some(next) = next else {
            return Ok(None);
        };
        value = next;
    }
    Ok(Some(value))
}

/// Parses the paths of a batch's rows. It remembers the last, since most calls have only one.
#[derive(Default)]
pub struct PathParser<'a> {
    text: &'a str,
    steps: Option<Vec<Step<'a>>>,
}

impl<'a> PathParser<'a> {
    pub fn parse(&mut self, text: &'a str) -> Option<&[Step<'a>]> {
        if text != self.text {
            self.text = text;
            self.steps = parse_path(text);
        }
        self.steps.as_deref()
    }
}
