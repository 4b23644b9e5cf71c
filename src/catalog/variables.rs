//! The variables that DECLARE makes, which last for the session or for a block of a script.

use std::collections::BTreeMap;

use crate::base::error::{Result, bail, did_you_mean};
use crate::base::schema::{ColumnDefinition, Name};
use crate::base::types::same_name;
use crate::expr::Expr;

/// The qualifier of all that lasts for the session. A name may have both parts, the last, or none.
const SESSION_QUALIFIER: [&str; 2] = ["system", "session"];

#[derive(Clone)]
pub struct Variable {
    /// Its name, in lower case, and its type.
    pub column: ColumnDefinition,
    /// The text of the expression that `SET VAR name = DEFAULT` computes again.
    pub default: Option<String>,
    /// A literal of its type.
    pub value: Expr,
}

/// The variables of a script's block, or the columns of a FOR loop's row.
#[derive(Clone)]
pub struct LocalScope {
    /// The label that may qualify their names.
    label: Option<String>,
    /// By their names.
    pub declared: BTreeMap<String, Variable>,
}

#[derive(Clone, Default)]
pub struct Variables {
    /// By their names.
    pub declared: BTreeMap<String, Variable>,
    /// Those of the running script, from the outermost. They hide the session's.
    pub scopes: Vec<LocalScope>,
    /// The literals that the running EXECUTE IMMEDIATE has for the markers in its statement.
    pub arguments: Vec<Expr>,
}

/// The last part of a name in lower case, if the name can be that of a variable or of a temporary
/// function: `v`, `session.v` or `system.session.v`.
pub fn session_name(parts: &[String]) -> Option<String> {
    let (last, qualifier) = parts.split_last()?;
    let mut from_the_end = qualifier.iter().rev().zip(SESSION_QUALIFIER.iter().rev());
    let is_in_session = qualifier.len() <= SESSION_QUALIFIER.len()
        && from_the_end.all(|(written, part)| same_name(written, part));
    is_in_session.then(|| last.to_lowercase())
}

impl LocalScope {
    pub fn named(label: Option<String>) -> LocalScope {
        let declared = BTreeMap::new();
        LocalScope { label, declared }
    }

    fn find(&self, parts: &[String]) -> Option<&Variable> {
        match parts {
            [name] => self.declared.get(&name.to_lowercase()),
            [label, name] if same_name(label, self.label.as_ref()?) => {
                self.declared.get(&name.to_lowercase())
            }
            _ => None,
        }
    }
}

impl Variables {
    pub fn find(&self, parts: &[String]) -> Option<&Variable> {
        let mut scopes = self.scopes.iter().rev();
        let local = scopes.find_map(|scope| scope.find(parts));
        local.or_else(|| self.declared.get(&session_name(parts)?))
    }

    /// The variables among which DECLARE puts a new one.
    pub fn innermost(&mut self) -> &mut BTreeMap<String, Variable> {
        match self.scopes.last_mut() {
            Some(scope) => &mut scope.declared,
            None => &mut self.declared,
        }
    }

    /// Replaces the variable that `name` stands for.
    pub fn replace(&mut self, name: &Name, variable: Variable) {
        let mut scopes = self.scopes.iter_mut().rev();
        let declared = match scopes.find(|scope| scope.find(&name.0).is_some()) {
            Some(scope) => &mut scope.declared,
            None => &mut self.declared,
        };
        declared.insert(variable.column.name.clone(), variable);
    }

    /// Like [`Self::find`], for a variable that must exist.
    pub fn require(&self, name: &Name) -> Result<&Variable> {
        match self.find(&name.0) {
            Some(variable) => Ok(variable),
            None => bail!(
                "UNRESOLVED_VARIABLE",
                "There is no variable {name}. DECLARE makes one.{}",
                did_you_mean(&name.0.join("."), self.declared.keys())
            ),
        }
    }
}
