//! The functions that take a regular expression in Java's syntax, always as their second operand.
//!
//! A constant expression is compiled once. Any other is looked up in a cache whenever it differs
//! from that of the row before.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayBuilder, ListArray, StringViewBuilder};
use datafusion::arrow::buffer::OffsetBuffer;
use itertools::Itertools;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::java_regex::{JavaRegex, Purpose};
use super::strings::byte_offset;
use super::strings::separator::find_part;
use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{self, Boolean, Int, String as Text};
use crate::expr::kernel::{Kernel, Row, RowResult, map_rows, nulls_of, per_batch, write_rows};
use crate::expr::{Call, Constant, Expr};

/// How many regular expressions are kept compiled. It is an arbitrary number.
const CACHED_REGEXES: u64 = 256;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["rlike", "regexp_like", "regexp"])
        .usage("(text, regex): whether a part of it matches")
        .example("rlike('room 101', '[0-9]+')", "true")
        .bind(|call| bind_search(call, Boolean))
        .can_fail()
        .kernel(|call| regex_kernel(call, |regex, row| regex.is_match(row.text(0)))),
    Definition::named(&["regexp_count"])
        .usage("(text, regex): the number of matches")
        .example("regexp_count('4 by 7', '[0-9]')", "2")
        .bind(|call| bind_search(call, Int))
        .can_fail()
        .kernel(|call| regex_kernel(call, count_matches)),
    Definition::named(&["regexp_substr"])
        .usage("(text, regex): the first match, or NULL")
        .example("regexp_substr('room 101', '[0-9]+')", "101")
        .bind(|call| bind_search(call, Text))
        .can_fail()
        .kernel(|call| regex_kernel(call, first_match)),
    Definition::named(&["regexp_instr"])
        .usage("(text, regex): the position of the first match, or 0")
        .example("regexp_instr('room 101', '[0-9]+')", "6")
        .bind(bind_position)
        .can_fail()
        .kernel(|call| regex_kernel(call, position_of_match)),
    Definition::named(&["regexp_extract"])
        .usage("(text, regex[, group]): a group of the first match, or ''")
        .example("regexp_extract('4 by 7', '(.) by (.)', 2)", "7")
        .bind(|call| bind_extract(call, Text))
        .can_fail()
        .kernel(|call| regex_kernel(call, extract)),
    Definition::named(&["regexp_extract_all"])
        .usage("(text, regex[, group]): that group of each match")
        .example("regexp_extract_all('4 by 7', '([0-9])')", "[4, 7]")
        .bind(|call| bind_extract(call, Type::array_of(Text)))
        .can_fail()
        .kernel(|call| regex_kernel(call, extract_all)),
    Definition::named(&["regexp_replace"])
        .usage("(text, regex, replacement[, start]): with each match replaced; $1 is a group")
        .example("regexp_replace('4 by 7', '([0-9])', '<$1>')", "<4> by <7>")
        .bind(bind_replace)
        .can_fail()
        .kernel(|call| replacing_kernel(call)),
    Definition::named(&["split"])
        .usage("(text, regex[, limit]): the parts between the matches")
        .example("split('a, b,c', ', ?')", "[a, b, c]")
        .bind(bind_split)
        .can_fail()
        .kernel(|call| splitting_kernel(call)),
];

/// Which operands can make a call fail.
#[derive(PartialEq)]
enum FailsOn {
    RegexOnly,
    /// A group's number or a replacement can be wrong too.
    OtherOperandsToo,
}

fn bind_search(call: Invocation, returns: Type) -> Result<Expr> {
    finish_binding(call.takes(&[Text, Text])?, returns, FailsOn::RegexOnly)
}

/// Spark takes the number of a group too, and ignores it.
fn bind_position(call: Invocation) -> Result<Expr> {
    let call = call.defaults(2, &[Expr::int(0)])?;
    finish_binding(call.takes(&[Text, Text, Int])?, Int, FailsOn::RegexOnly)
}

/// The group is the first by default, and not the whole match.
fn bind_extract(call: Invocation, returns: Type) -> Result<Expr> {
    let call = call.defaults(2, &[Expr::int(1)])?;
    let call = call.takes(&[Text, Text, Int])?;
    finish_binding(call, returns, FailsOn::OtherOperandsToo)
}

fn bind_replace(call: Invocation) -> Result<Expr> {
    let call = call.defaults(3, &[Expr::int(1)])?;
    let call = call.takes(&[Text, Text, Text, Int])?;
    finish_binding(call, Text, FailsOn::OtherOperandsToo)
}

fn bind_split(call: Invocation) -> Result<Expr> {
    let call = call.defaults(2, &[Expr::int(-1)])?;
    let call = call.takes(&[Text, Text, Int])?;
    finish_binding(call, Type::array_of(Text), FailsOn::RegexOnly)
}

/// Keeps the regular expression for the kernel, if it is a valid constant. An invalid one fails
/// only when a row reaches it.
fn finish_binding(mut call: Invocation, returns: Type, fails_on: FailsOn) -> Result<Expr> {
    let pattern = call.operand(1).simplified();
    if let Some(pattern) = pattern.as_text()
        && compile_cached(pattern, purpose_for(&returns)).is_ok()
    {
        call = call
            .with_constant(Constant::Pattern(pattern.to_owned()))
            .safe_if(fails_on == FailsOn::RegexOnly);
    }
    call.returns(returns)
}

fn purpose_for(returns: &Type) -> Purpose {
    if *returns == Boolean {
        Purpose::Test
    } else {
        Purpose::Capture
    }
}

/// Compiles a regular expression, unless it was compiled lately.
fn compile_cached(pattern: &str, purpose: Purpose) -> Result<Arc<JavaRegex>> {
    static CACHE: LazyLock<Cache<(String, Purpose), Arc<JavaRegex>>> = LazyLock::new(|| {
        Cache::builder()
            .max_capacity(CACHED_REGEXES)
            .eviction_policy(EvictionPolicy::lru())
            .build()
    });

    let key = (pattern.to_owned(), purpose);
    if let Some(regex) = CACHE.get(&key) {
        return Ok(regex);
    }
    let regex = Arc::new(JavaRegex::new(pattern, purpose)?);
    CACHE.insert(key, regex.clone());
    Ok(regex)
}

/// The regular expression in a call's second operand.
#[derive(Clone)]
struct RegexOperand {
    purpose: Purpose,
    is_constant: bool,
    /// The pattern of the latest row, or the constant one.
    latest: Option<(String, Arc<JavaRegex>)>,
}

impl RegexOperand {
    fn new(call: &Call) -> Result<Self> {
        let purpose = purpose_for(&call.returns);
        let mut latest = None;
        if let Some(pattern) = call.text() {
            latest = Some((pattern.to_owned(), compile_cached(pattern, purpose)?));
        }
        Ok(Self {
            purpose,
            is_constant: latest.is_some(),
            latest,
        })
    }

    /// A column often alternates among a few patterns, so these too go through the cache.
    fn in_row(&mut self, row: &Row) -> Result<&JavaRegex> {
        let is_current = |(pattern, _): &(String, _)| self.is_constant || pattern == row.text(1);
        let current = match self.latest.take().filter(is_current) {
            Some(current) => current,
            None => {
                let pattern = row.text(1);
                (pattern.to_owned(), compile_cached(pattern, self.purpose)?)
            }
        };
        let (_, regex) = self.latest.insert(current);
        Ok(regex)
    }
}

/// A kernel from a rule that is given the second operand, compiled.
fn regex_kernel<V: 'static>(call: &Call, rule: fn(&JavaRegex, &Row) -> Result<V>) -> Result<Kernel>
where
    Result<V>: RowResult,
{
    let returns = call.returns.clone();
    let regex = RegexOperand::new(call)?;
    per_batch(move |operands, rows| {
        let mut regex = regex.clone();
        map_rows(operands, rows, &returns, |row| -> Result<V> {
            rule(regex.in_row(row)?, row)
        })
    })
}

fn replacing_kernel(call: &Call) -> Result<Kernel> {
    let regex = RegexOperand::new(call)?;
    per_batch(move |operands, rows| {
        let mut regex = regex.clone();
        write_rows(operands, rows, |row, out| -> Result<()> {
            replace(regex.in_row(row)?, row, out)
        })
    })
}

fn splitting_kernel(call: &Call) -> Result<Kernel> {
    let regex = RegexOperand::new(call)?;
    per_batch(move |operands, rows| {
        let mut regex = regex.clone();
        let nulls = nulls_of(operands, rows);
        let mut row = Row::new(operands);
        let mut parts = StringViewBuilder::with_capacity(rows);
        let mut lengths = Vec::with_capacity(rows);
        for index in 0..rows {
            row.index = index;
            let parts_before = parts.len();
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)) {
                split(regex.in_row(&row)?, &row, &mut parts)?;
            }
            lengths.push(parts.len() - parts_before);
        }
        let offsets = OffsetBuffer::from_lengths(lengths);
        let parts = Arc::new(parts.finish());
        let lists = ListArray::try_new(Text.list_field(), offsets, parts, nulls)?;
        Ok(Arc::new(lists))
    })
}

fn count_matches(regex: &JavaRegex, row: &Row) -> Result<i64> {
    let mut count = 0;
    for found in regex.ranges(row.text(0)) {
        found?;
        count += 1;
    }
    Ok(count)
}

fn position_of_match(regex: &JavaRegex, row: &Row) -> Result<i64> {
    let text = row.text(0);
    match regex.ranges(text).next() {
        Some(found) => Ok(text[..found?.start].chars().count() as i64 + 1),
        None => Ok(0),
    }
}

/// An empty match gives NULL, as no match does.
fn first_match(regex: &JavaRegex, row: &Row) -> Result<Option<String>> {
    let found = group_of_first_match(regex, row.text(0), 0)?;
    Ok(if found.is_empty() { None } else { Some(found) })
}

fn extract(regex: &JavaRegex, row: &Row) -> Result<String> {
    group_of_first_match(regex, row.text(0), row.int(2))
}

/// The group's number is checked only if there is a match.
fn group_of_first_match(regex: &JavaRegex, text: &str, group: i64) -> Result<String> {
    match regex.matches(text).next() {
        Some(found) => Ok(found?.group(group)?.to_owned()),
        None => Ok(String::new()),
    }
}

fn extract_all(regex: &JavaRegex, row: &Row) -> Result<Vec<String>> {
    let mut groups = Vec::new();
    for found in regex.matches(row.text(0)) {
        groups.push(found?.group(row.int(2))?.to_owned());
    }
    Ok(groups)
}

/// The search sees nothing of the text before the start, so `^` matches there. A start past the
/// end changes nothing, even if the expression matches an empty text.
fn replace(regex: &JavaRegex, row: &Row, out: &mut String) -> Result<()> {
    let text = row.text(0);
    let replacement = row.text(2);
    let start = row.int(3);
    if start < 1 {
        bail!(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "The start of `regexp_replace` must be positive."
        );
    }
    let (before_start, searched) = text.split_at(byte_offset(text, start as usize - 1));
    *out += before_start;
    if start > 1 && searched.is_empty() {
        return Ok(());
    }

    let mut copied_up_to = 0;
    if !replacement.contains(['\\', '$']) {
        for range in regex.ranges(searched) {
            let range = range?;
            *out += &searched[copied_up_to..range.start];
            *out += replacement;
            copied_up_to = range.end;
        }
        *out += &searched[copied_up_to..];
        return Ok(());
    }
    for found in regex.matches(searched) {
        let found = found?;
        *out += &searched[copied_up_to..found.range().start];
        if regex.expand(replacement, &found, out).is_none() {
            bail!(
                "INVALID_REGEXP_REPLACE",
                "The replacement '{replacement}' has a stray $ or \\, or names a group that is \
                 not there."
            );
        }
        copied_up_to = found.range().end;
    }
    *out += &searched[copied_up_to..];
    Ok(())
}

/// A positive limit is the most parts, of which the last holds the rest of the text. An empty match
/// at the start does not split, and the empty expression does not split at the end either.
fn split(regex: &JavaRegex, row: &Row, parts: &mut StringViewBuilder) -> Result<()> {
    let text = row.text(0);
    let is_empty_regex = row.text(1).is_empty();
    let max_parts = match row.int(2) {
        limit @ 1.. => limit as usize,
        _ => usize::MAX,
    };
    let mut part_start = 0;
    if let Some(separator) = &regex.literal {
        for _ in 1..max_parts {
            let Some(length) = find_part(&text[part_start..], separator) else {
                break;
            };
            parts.append_value(&text[part_start..part_start + length]);
            part_start += length + separator.len();
        }
    } else {
        let splits =
            |range: &Range<usize>| range.end > 0 && !(is_empty_regex && range.end == text.len());
        for separator in regex.ranges(text).filter_ok(splits).take(max_parts - 1) {
            let separator = separator?;
            parts.append_value(&text[part_start..separator.start]);
            part_start = separator.end;
        }
    }
    parts.append_value(&text[part_start..]);
    Ok(())
}
