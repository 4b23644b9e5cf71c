//! The widgets of a Databricks notebook, which are its parameters: the grammar that declares them,
//! and the places where a statement reads them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::comments::LexicalState;
use super::cursor::Cursor;
use super::statement::Statement;
use crate::base::error::Result;
use crate::base::types::quote_text;

/// `:name`, `getArgument('name')` or `$name`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x)
        :(?<marker>\w+) | :`(?<quoted>[^`]+)`
        | \b(?i:getArgument) \s* \( \s* ['"](?<argument>[^'"]+)['"] \s* \)
        | \$(?<bare>\w+)"#;
    Regex::new(pattern).expect("a valid pattern")
});

/// How a statement reads a widget.
#[derive(Clone, Copy, PartialEq)]
pub enum Reference {
    /// As a STRING, with `:name` or `getArgument('name')`.
    Value,
    /// As a part of its own text, with `$name`.
    Text,
}

/// `CREATE WIDGET kind name DEFAULT 'value' [CHOICES query]`, from after its second word. The
/// choices only fill a menu.
pub fn create(cursor: &mut Cursor) -> Result<Statement> {
    if !cursor.take_one_of(&["TEXT", "DROPDOWN", "COMBOBOX", "MULTISELECT"]) {
        return cursor.expected("TEXT, DROPDOWN, COMBOBOX or MULTISELECT");
    }
    let name = cursor.identifier()?;
    cursor.expect_words("DEFAULT")?;
    let default = cursor.string()?;
    cursor.take_clause("CHOICES", Cursor::query)?;
    Ok(Statement::CreateWidget { name, default })
}

/// `REMOVE WIDGET name`
pub fn remove(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect_words("WIDGET")?;
    cursor.identifier().map(Statement::RemoveWidget)
}

/// Replaces each reference for which `value_of` has a value.
pub fn substitute<'t, 'v>(
    text: &'t str,
    value_of: impl Fn(&str, Reference) -> Option<&'v str>,
) -> Cow<'t, str> {
    let mut state = LexicalState::Code;
    let mut scanned = 0;
    REFERENCE.replace_all(text, |found: &Captures| {
        let whole = found.get_match();
        if let Some(name) = found.name("bare") {
            let value = value_of(name.as_str(), Reference::Text);
            return value.unwrap_or(whole.as_str()).to_owned();
        }
        while scanned < whole.start() {
            let (next, length) = state.advance(text.as_bytes(), scanned);
            state = next;
            scanned += length;
        }
        // Right after a name or a string, a colon is that of a path, a cast or a struct's type.
        let ends_operand = |last: char| last.is_alphanumeric() || "_`'\")]:".contains(last);
        let is_free = state == LexicalState::Code && !text[..whole.start()].ends_with(ends_operand);
        let name = found.iter().skip(1).flatten().next();
        match name.and_then(|name| value_of(name.as_str(), Reference::Value)) {
            Some(value) if is_free => quote_text(value),
            _ => whole.as_str().to_owned(),
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{ast, parse_expr};
    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn a_marker_stands_for_exactly_its_value(value in r#"[a:'"`\\$;/*\n -]{0,12}"#) {
            let text = substitute(":a", |_, _| Some(&value));
            let ast::Expr::Value(literal) = parse_expr(&text).unwrap() else {
                panic!("{text} is no literal");
            };
            prop_assert_eq!(literal.into_string(), Some(value.clone()));
        }
    }
}
