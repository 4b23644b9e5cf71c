//! Regular expressions with the syntax and the meaning of Java 17's `java.util.regex`.
//!
//! A pattern is parsed by Java's rules and written out for the engine, `fancy_regex`. No flag is
//! passed on, because the same letters mean other things there: `(?i)k` becomes `[kK]`, and `(?m)$`
//! becomes a look at the next character.
//!
//! `reader` yields the pattern's characters, and `translate` parses its structure. The other
//! modules each translate one kind of element.

mod anchors;
mod case;
mod classes;
mod properties;
mod reader;
mod repetition;
mod translate;

use std::ops::Range;

use fancy_regex::{Captures, Regex, RegexBuilder};

use crate::base::error::{Error, Result, bail, error};
use case::CaseFolding;
use translate::{Input, Translation, translate};

/// What a pattern is compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// The caller only asks whether the pattern matches, which allows a faster translation.
    Test,
    /// The caller asks where the pattern matches, and what its groups hold.
    Capture,
}

/// A compiled pattern.
pub struct JavaRegex {
    /// The translation that is right for any text.
    general: Regex,
    /// The translation for ASCII text without line breaks, if it differs. In such text `^`, `$` and
    /// `\b` need no lookaround, which is far slower.
    ascii_line: Option<Regex>,
    /// The translation for the search after an empty match, if the pattern has a `\G`. That search
    /// must skip the position of the empty match, and yet `\G` stays there.
    after_empty_match: Option<Regex>,
    group_names: GroupNames,
    /// The one text that the pattern matches, if it is plainly that.
    pub literal: Option<String>,
}

/// The named groups of a pattern, each with its number.
#[derive(Default)]
pub struct GroupNames(Vec<(String, usize)>);

impl GroupNames {
    fn add(&mut self, name: String, number: usize) {
        self.0.push((name, number));
    }

    fn number_of(&self, name: &str) -> Option<usize> {
        let (_, number) = self.0.iter().find(|(known, _)| known == name)?;
        Some(*number)
    }
}

impl JavaRegex {
    pub fn new(pattern: &str, purpose: Purpose) -> Result<JavaRegex> {
        let for_any = translate(pattern, purpose, Input::Any)?;
        let for_ascii_line = translate(pattern, purpose, Input::AsciiLine)?;

        let ascii_line = if for_ascii_line.text == for_any.text {
            None
        } else {
            Some(compile(pattern, &for_ascii_line.text, &for_ascii_line)?)
        };
        let general = compile(pattern, &for_any.text, &for_any)?;
        let after_empty_match = if for_any.has_previous_match_anchor {
            let not_at_previous_match = format!(r"(?!\G|(?!))(?:{})", for_any.text);
            Some(compile(pattern, &not_at_previous_match, &for_any)?)
        } else {
            None
        };

        Ok(JavaRegex {
            general,
            ascii_line,
            after_empty_match,
            group_names: for_any.group_names,
            literal: literal_of(pattern),
        })
    }

    /// Picks the fastest translation that is right for `text`.
    fn regex_for(&self, text: &str) -> &Regex {
        match &self.ascii_line {
            Some(regex) if is_ascii_line(text) => regex,
            _ => &self.general,
        }
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.regex_for(text).is_match(text).map_err(too_complex)
    }

    /// Iterates over the matches in `text`. Unlike Rust, Java also finds an empty match right after
    /// a longer one.
    pub fn matches<'t>(&self, text: &'t str) -> impl Iterator<Item = Result<Match<'t>>> {
        let find = move |regex: &Regex, start| {
            let captures = regex.captures_from_pos(text, start).map_err(too_complex)?;
            Ok(captures.map(Match))
        };
        self.search(text, find, Match::range)
    }

    /// The ranges of the [`matches`](Self::matches), which are found sooner without their groups.
    pub fn ranges(&self, text: &str) -> impl Iterator<Item = Result<Range<usize>>> {
        let find = move |regex: &Regex, start| {
            let found = regex.find_from_pos(text, start).map_err(too_complex)?;
            Ok(found.map(|found| found.range()))
        };
        self.search(text, find, Range::clone)
    }

    /// Has `find` search from the end of each match for the next.
    fn search<M>(
        &self,
        text: &str,
        find: impl Fn(&Regex, usize) -> Result<Option<M>>,
        range_of: impl Fn(&M) -> Range<usize>,
    ) -> impl Iterator<Item = Result<M>> {
        let regex = self.regex_for(text);
        let mut previous_end = 0;
        let mut next_start = Some(0);
        std::iter::from_fn(move || {
            let start = next_start.take()?;
            let follows_empty_match = start > previous_end;
            let found = match &self.after_empty_match {
                Some(regex) if follows_empty_match => find(regex, previous_end),
                _ => find(regex, start),
            };
            if let Ok(Some(found)) = &found {
                let range = range_of(found);
                previous_end = range.end;
                next_start = next_search_start(text, range);
            }
            found.transpose()
        })
    }

    /// Appends `replacement` to `result`. In it, `$1` and `${name}` stand for groups of `found`,
    /// and a backslash quotes the next character. Returns `None` if the replacement is malformed.
    pub fn expand(&self, replacement: &str, found: &Match, result: &mut String) -> Option<()> {
        let mut rest = replacement;
        while let Some(position) = rest.find(['\\', '$']) {
            *result += &rest[..position];
            let is_quote = rest[position..].starts_with('\\');
            rest = &rest[position + 1..];

            if is_quote {
                let quoted = rest.chars().next()?;
                result.push(quoted);
                rest = &rest[quoted.len_utf8()..];
            } else {
                let group = self.take_group_reference(&mut rest, found.group_count())?;
                *result += found.group(group as i64).ok()?;
            }
        }
        *result += rest;
        Some(())
    }

    /// Takes the `{name}` or the number that follows a `$` off the front of `text`, and returns the
    /// number of that group. A number has one digit, and more for as long as they name a group.
    fn take_group_reference(&self, text: &mut &str, group_count: usize) -> Option<usize> {
        if let Some(after_brace) = text.strip_prefix('{') {
            let (name, rest) = after_brace.split_once('}')?;
            *text = rest;
            return self.group_names.number_of(name);
        }

        let mut digits = text.chars().map_while(|digit| digit.to_digit(10));
        let mut group = digits.next()? as usize;
        let mut length = 1;
        for digit in digits {
            let longer = group * 10 + digit as usize;
            if longer >= group_count {
                break;
            }
            group = longer;
            length += 1;
        }
        *text = &text[length..];
        Some(group)
    }
}

/// Compiles `text`, which is in the engine's syntax, with the options that `translation` needs.
/// The Java `pattern` serves the error message.
fn compile(pattern: &str, text: &str, translation: &Translation) -> Result<Regex> {
    let mut builder = RegexBuilder::new(text);
    builder.backref_fold(
        translation
            .back_reference_folding
            .map(CaseFolding::function),
    );
    // The engine's optimizer rewrites nested loops, which changes what their groups hold.
    builder.optimize(!translation.has_nested_loops);
    builder.build().map_err(|cause| {
        Error::unsupported(format_args!("the regular expression '{pattern}': {cause}"))
    })
}

/// The text of a pattern that is not empty, and has only plain characters and quoted punctuation.
fn literal_of(pattern: &str) -> Option<String> {
    let mut literal = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        literal.push(match character {
            '\\' => characters.next().filter(char::is_ascii_punctuation)?,
            _ if "^$.|?*+()[]{}".contains(character) => return None,
            plain => plain,
        });
    }
    (!literal.is_empty()).then_some(literal)
}

fn is_ascii_line(text: &str) -> bool {
    text.is_ascii() && memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_none()
}

/// Where the search after a match starts. After an empty match it moves on by one character, so
/// there is no further search if that match was at the end of the text.
fn next_search_start(text: &str, matched: Range<usize>) -> Option<usize> {
    if !matched.is_empty() {
        return Some(matched.end);
    }
    let skipped = text[matched.end..].chars().next()?;
    Some(matched.end + skipped.len_utf8())
}

fn too_complex(_: fancy_regex::Error) -> Error {
    error!(
        "REGEX_TOO_COMPLEX",
        "A regular expression backtracked over a million times on one value."
    )
}

/// One match of a pattern in a text, with what its groups captured.
pub struct Match<'t>(Captures<'t, str>);

impl<'t> Match<'t> {
    /// The bytes of the text that the whole pattern matched.
    pub fn range(&self) -> Range<usize> {
        self.0.get(0).map_or(0..0, |whole| whole.range())
    }

    /// The number of groups, including group 0, which is the whole match.
    pub fn group_count(&self) -> usize {
        self.0.len()
    }

    /// The text that a group captured, if it took part in the match.
    pub fn captured(&self, index: usize) -> Option<&'t str> {
        self.0.get(index).map(|group| group.as_str())
    }

    /// The text that a group captured. It is empty if the group took no part in the match.
    pub fn group(&self, index: i64) -> Result<&'t str> {
        if !(0..self.group_count() as i64).contains(&index) {
            bail!(
                "INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX",
                "The regular expression has groups 0 to {}, and no group {index}.",
                self.group_count() - 1
            );
        }
        Ok(self.captured(index as usize).unwrap_or_default())
    }
}
