//! The collations that need no tables of a language's rules, such as UTF8_LCASE.
//!
//! Operators take strings by their bytes. So a collated string is compared, sorted and grouped by
//! a *key*, whose bytes are equal and ordered as the collation says.

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::kernel::{per_batch, per_row};
use crate::expr::{Call, Constant, Expr, Function};

/// The collation of a string that was given no other. It takes strings by their bytes.
pub const DEFAULT_COLLATION: &str = "UTF8_BINARY";

/// The catalog and the schema that hold the collations.
const QUALIFIER: &str = "SYSTEM.BUILTIN.";

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["collate"])
        .usage("(text, name), or text COLLATE name: the text, to be compared under that collation")
        .example("collate('a', 'UTF8_LCASE') = 'A'", "true")
        .bind(bind_collate)
        .helpers(&[&COLLATED]),
    Definition::named(&["collation"])
        .usage("(text): the name of its collation")
        .example(
            "collation('a' COLLATE UTF8_LCASE)",
            "SYSTEM.BUILTIN.UTF8_LCASE",
        )
        .bind(|call| {
            call.takes(&[Type::String])?
                .with_function(&COLLATION_NAME)
                .returns(Type::String)
        })
        .helpers(&[&COLLATION_NAME]),
];

/// Marks a string with the collation that is its constant. The binder takes the mark away once it
/// has followed it. Evaluating one fails, so that neither folding nor a place that the binder does
/// not look into can lose the collation.
static COLLATED: Function = Function::new("collated").printed_as("collate").can_fail().kernel(|_| {
    per_batch(|_, _| {
        bail!(
            "UNSUPPORTED_FEATURE.COLLATION",
            "costql cannot follow COLLATE in VALUES, in a lambda or in a constant. Apply it to a column."
        )
    })
});

/// The binder replaces a call whose operand has another collation than the default.
pub static COLLATION_NAME: Function = Function::new("collation_name")
    .printed_as("collation")
    .handles_nulls()
    .kernel(|_| {
        let name = ScalarValue::Utf8View(Some(qualified_name(DEFAULT_COLLATION)));
        per_batch(move |_, rows| Ok(name.to_array_of_size(rows)?))
    });

pub fn qualified_name(name: &str) -> String {
    format!("{QUALIFIER}{name}")
}

fn bind_collate(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=2)?;
    if !matches!(call.type_of(0), Type::String | Type::Null) {
        return Err(call.wrong_type(0, "STRING"));
    }
    let Some(written) = call.constant(1)?.as_text().map(str::to_uppercase) else {
        return Err(call.wrong_type(1, "a constant STRING"));
    };
    let name = written.strip_prefix(QUALIFIER).unwrap_or(&written);
    if Collation::named(name).is_none() {
        bail!(
            "UNSUPPORTED_FEATURE.COLLATION",
            "costql has no collation {name}. It has UTF8_BINARY and UTF8_LCASE, each also with _RTRIM."
        );
    }
    Ok(collated(call.convert(0, &Type::String)?.operand(0), name))
}

fn collated(text: Expr, name: &str) -> Expr {
    let operands = vec![text];
    Call::new(&COLLATED, &operands, Type::String)
        .with_constant(Constant::Text(name.to_owned()))
        .into_expr(operands)
}

/// The collation that COLLATE has given `expr`, and the string that it was given to.
pub fn explicit_collation(expr: &Expr) -> Option<(&str, &Expr)> {
    match expr {
        Expr::Call(call, operands) if *call.function == COLLATED => {
            Some((call.text()?, &operands[0]))
        }
        _ => None,
    }
}

/// Gives the collation that COLLATE has given one of these compared operands to the others.
///
/// It must happen at once, since the sides of a correlated comparison are soon parted, and one is
/// grouped by. A constant after the first operand needs no mark.
pub fn spread_explicit_collation(operands: &mut [Expr]) -> Result<()> {
    let names = operands.iter().filter_map(explicit_collation);
    let names = names
        .map(|(name, _)| name.to_owned())
        .unique()
        .collect_vec();
    let name = match &names[..] {
        [] => return Ok(()),
        [name] => name,
        _ => bail!(
            "COLLATION_MISMATCH.EXPLICIT",
            "A comparison cannot have the collations {}. Keep one COLLATE.",
            names.join(" and ")
        ),
    };
    for (position, operand) in operands.iter_mut().enumerate() {
        let needs_mark = operand.data_type() == Type::String
            && explicit_collation(operand).is_none()
            && (position == 0 || operand.as_literal().is_none());
        if needs_mark {
            *operand = collated(operand.clone(), name);
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub struct Collation {
    ignores_case: bool,
    ignores_trailing_spaces: bool,
}

impl Collation {
    /// The collation of this name, if costql can follow it.
    pub fn named(name: &str) -> Option<Collation> {
        let without_trimming = name.strip_suffix("_RTRIM");
        let ignores_case = match without_trimming.unwrap_or(name) {
            "UTF8_LCASE" => true,
            "UTF8_BINARY" => false,
            _ => return None,
        };
        Some(Collation {
            ignores_case,
            ignores_trailing_spaces: without_trimming.is_some(),
        })
    }

    fn name(self) -> String {
        let case = if self.ignores_case { "LCASE" } else { "BINARY" };
        let trimming = if self.ignores_trailing_spaces {
            "_RTRIM"
        } else {
            ""
        };
        format!("UTF8_{case}{trimming}")
    }

    /// The key of a string.
    pub fn key_of(self, mut text: &str) -> String {
        if self.ignores_trailing_spaces {
            text = text.trim_end_matches(' ');
        }
        if !self.ignores_case {
            return text.to_owned();
        }
        // Greek's sigma has another small form at the end of a word.
        text.chars()
            .flat_map(char::to_lowercase)
            .map(|letter| if letter == 'ς' { 'σ' } else { letter })
            .collect()
    }

    /// An expression for the key of `text`.
    pub fn key(self, text: &Expr) -> Expr {
        let operands = vec![text.clone()];
        Call::new(&KEY, &operands, Type::String)
            .with_constant(Constant::Text(self.name()))
            .into_expr(operands)
            .folded()
    }
}

pub(super) static KEY: Function = Function::new("collation_key").kernel(|call| {
    let Some(collation) = call.text().and_then(Collation::named) else {
        return Err(call.missing_constant());
    };
    per_row(call, move |row| collation.key_of(row.text(0)))
});

/// Stands for a cast from STRING to STRING, which changes no value but drops the collation.
pub static UNCOLLATED: Function =
    Function::new("uncollated").kernel(|_| per_batch(|operands, rows| operands[0].expanded(rows)));
