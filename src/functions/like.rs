//! LIKE and ILIKE.
//!
//! `matching` does the work. The pattern goes through a hidden call that checks its escapes and
//! rewrites them as backslashes. For a constant pattern that call is folded while binding.

mod matching;

use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type::{Boolean, String as Text};
use crate::expr::kernel::{Kernel, per_batch, per_text};
use crate::expr::{Call, Constant, Expr, Function, Notation};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["like"])
        .usage(
            "(text, pattern[, escape]): whether it matches, with % for any text and _ for \
             one character",
        )
        .example("like('table', 't_b%')", "true")
        .bind(bind_like)
        .helpers(&[&LIKE, &LIKE_PATTERN]),
    Definition::named(&["ilike"])
        .usage("(text, pattern[, escape]): as like, ignoring case")
        .example("ilike('Table', 't_B%')", "true")
        .bind(bind_ilike),
];

/// Matches a text against a pattern whose escape is the backslash.
static LIKE: Function = Function::new("LIKE")
    .notation(Notation::Infix)
    .kernel(|_| per_batch(matching::like));

/// Rewrites a pattern for [`LIKE`]. Its constant is the escape character.
static LIKE_PATTERN: Function = Function::new("like_pattern")
    .notation(Notation::Hidden)
    .can_fail()
    .kernel(like_pattern_kernel);

fn bind_like(call: Invocation) -> Result<Expr> {
    let mut call = call
        .defaults(2, &[Expr::string("\\")])?
        .takes(&[Text, Text, Text])?;
    let escape = call.constant(2)?;
    let Ok(escape) = escape.as_text().unwrap_or_default().parse::<char>() else {
        bail!(
            "INVALID_ESCAPE_CHAR",
            "The escape of LIKE must be one character."
        );
    };

    let pattern_and_escape = call.operands.split_off(1);
    let pattern = Call::new(&LIKE_PATTERN, &pattern_and_escape, Text)
        .with_constant(Constant::Text(escape.to_string()))
        .into_expr(pattern_and_escape)
        .folded();
    let operands = vec![call.operand(0), pattern];
    Invocation::new(&LIKE, operands, call.environment).returns(Boolean)
}

/// Spark puts the text and the pattern in lower case, and leaves the escape character as it is.
fn bind_ilike(call: Invocation) -> Result<Expr> {
    let mut call = call.arity(2..=3)?;
    call.operands[0] = call.environment.call("lower", vec![call.operand(0)])?;
    call.operands[1] = call.environment.call("lower", vec![call.operand(1)])?;
    bind_like(call)
}

fn like_pattern_kernel(call: &Call) -> Result<Kernel> {
    let Some(escape) = call.text().and_then(|text| text.chars().next()) else {
        return Err(call.missing_constant());
    };
    per_text(call, move |row, out| {
        rewrite_escapes(row.text(0), escape, out)
    })
}

/// Rewrites a pattern to use the backslash as its escape, which is the only one that Arrow knows.
/// Spark allows an escape only before `%`, `_` or itself.
fn rewrite_escapes(pattern: &str, escape: char, rewritten: &mut String) -> Result<()> {
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if character != escape {
            if character == '\\' {
                rewritten.push('\\');
            }
            rewritten.push(character);
            continue;
        }

        let Some(escaped) = characters.next() else {
            bail!(
                "INVALID_FORMAT.ESC_AT_THE_END",
                "The pattern '{pattern}' cannot end with its escape character."
            );
        };
        if escaped != escape && !matches!(escaped, '%' | '_') {
            bail!(
                "INVALID_FORMAT.ESC_IN_THE_MIDDLE",
                "In the pattern '{pattern}', the escape character cannot come before '{escaped}'."
            );
        }
        if matches!(escaped, '%' | '_' | '\\') {
            rewritten.push('\\');
        }
        rewritten.push(escaped);
    }
    Ok(())
}
