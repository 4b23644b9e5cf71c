//! Replaces `${name}` and `${prefix:name}` in a statement's text, before it is parsed.
//!
//! As in Spark, this is purely textual: it reaches into strings, and puts nothing for a variable
//! that is not set.
//!
//! A notebook's widgets are variables with defaults. They can also be read as strings, with `:name`.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::State;
use crate::base::settings::secrets::{REDACTED, is_secret, is_secret_variable};
use crate::base::settings::{self, Settings};
use crate::frontend::sql::widgets::{self, Reference};
use crate::frontend::sql::{self, Set, Statement};

/// A name is any printable ASCII but spaces and braces.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\$\{(?:(?<prefix>\w+):)?(?<name>[!-z|~]+?)\}").expect("a valid pattern")
});

/// The value of a variable.
struct Binding {
    value: String,
    is_secret: bool,
}

/// A statement whose variables have been replaced.
pub struct Substituted<'t> {
    pub text: Cow<'t, str>,
    /// The first variable that was not set, as it was written.
    pub unset: Option<String>,
}

/// Replaces the variables and the widgets in a statement.
pub fn substitute_variables<'t>(
    text: &'t str,
    state: &State,
    notices: &mut Vec<String>,
) -> Substituted<'t> {
    let mut substituted = substitute_in_braces(text, state, notices);
    if state.widgets.is_empty() && !text.contains(':') {
        return substituted;
    }
    let with_widgets = widgets::substitute(&substituted.text, |name, reference| match reference {
        Reference::Text if !state.widgets.contains_key(name) => None,
        _ => parameter(name, state),
    });
    if with_widgets != substituted.text {
        substituted.text = with_widgets.into_owned().into();
    }
    substituted
}

/// The value that a job was given for a parameter, or else the default of its widget. A secret is
/// never one.
fn parameter<'s>(name: &str, state: &'s State) -> Option<&'s str> {
    match state.settings.unredacted(name) {
        Some(value) if is_secret(name, value) => None,
        Some(value) => Some(value),
        None => state.widgets.get(name).map(String::as_str),
    }
}

/// Replaces each `${...}`. A variable that is withheld or not set gets a notice.
pub fn substitute_in_braces<'t>(
    text: &'t str,
    state: &State,
    notices: &mut Vec<String>,
) -> Substituted<'t> {
    let settings = &state.settings;
    let mut unset = None;
    if !text.contains("${") || !settings.is_on(settings::SUBSTITUTE_VARIABLES) {
        let text = text.into();
        return Substituted { text, unset };
    }

    // A secret may be copied into another secret, and nowhere else.
    let may_use_secrets = sets_secret(text);
    let text = VARIABLE.replace_all(text, |found: &Captures| {
        let reference = &found[0];
        let name = &found["name"];
        let binding = match found.name("prefix").map(|prefix| prefix.as_str()) {
            Some("env") => from_environment(name),
            None if state.widgets.contains_key(name) && settings.unredacted(name).is_none() => {
                return state.widgets[name].clone();
            }
            None | Some("spark" | "sparkconf" | "hivevar" | "hiveconf") => {
                from_settings(name, settings)
            }
            Some(_) => return reference.to_owned(),
        };

        let Some(binding) = binding else {
            notices.push(format!("{reference} is not set, so it stands for nothing."));
            unset.get_or_insert_with(|| reference.to_owned());
            return String::new();
        };
        if binding.is_secret && !may_use_secrets {
            notices.push(format!(
                "{reference} looks like a secret, so its value is withheld."
            ));
            return REDACTED.to_owned();
        }
        binding.value
    });
    Substituted { text, unset }
}

/// Whether a statement is a SET of a key that holds a secret.
fn sets_secret(text: &str) -> bool {
    match sql::parse(text) {
        Ok(Statement::Set(Set::Assign(key, _))) => is_secret(&key, ""),
        _ => false,
    }
}

fn from_environment(name: &str) -> Option<Binding> {
    let value = std::env::var(name).ok()?;
    Some(Binding {
        is_secret: is_secret_variable(name, &value),
        value,
    })
}

/// Looks a name up among the settings, and then among Hive's two kinds of variable.
fn from_settings(name: &str, settings: &Settings) -> Option<Binding> {
    for key in [
        name.to_owned(),
        format!("hivevar:{name}"),
        format!("hiveconf:{name}"),
    ] {
        if let Some(value) = settings.unredacted(&key) {
            return Some(Binding {
                value: value.to_owned(),
                is_secret: is_secret(&key, value),
            });
        }
        if let Some(value) = settings.lookup(&key) {
            return Some(Binding {
                value: value.to_owned(),
                is_secret: false,
            });
        }
    }
    None
}
