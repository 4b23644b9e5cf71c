//! The values that come from outside a query: the parameters of the SQL function whose body it is,
//! the session's variables, and the arguments of EXECUTE IMMEDIATE.
//!
//! The last two are literals in the plan, so the optimizer prunes and estimates with their values.

use itertools::Itertools;

use super::Binder;
use super::expression::BARE_FUNCTIONS;
use super::scope::{Prefix, Scope};
use crate::base::error::Result;
use crate::base::types::same_name;
use crate::expr::Expr;
use crate::frontend::sql::ast::{self, Ident};
use crate::frontend::sql::markers::{argument_index, unbound_marker};

/// The longest name of a variable is `system.session.name`.
const MAX_NAME_PARTS: usize = 3;

/// The parameters of the function whose body is being bound.
#[derive(Default)]
pub struct Parameters {
    /// The function's name, by which a parameter may be qualified.
    pub function: String,
    /// Each name, with an expression that may be copied.
    pub values: Vec<(String, Expr)>,
}

impl Parameters {
    fn value(&self, name: &Ident) -> Option<Expr> {
        let mut values = self.values.iter();
        let (_, value) = values.find(|(known, _)| same_name(known, &name.value))?;
        Some(value.clone())
    }

    fn find(&self, parts: &[Ident]) -> Option<Prefix> {
        if let [function, name, ..] = parts
            && same_name(&function.value, &self.function)
            && let Some(value) = self.value(name)
        {
            let parts_used = 2;
            return Some(Prefix { value, parts_used });
        }
        self.value(&parts[0]).map(Prefix::unqualified)
    }
}

impl Binder<'_> {
    /// Binds an expression that stands outside any query. Gives `None` if it needs a subquery.
    pub fn bind_without_query(&mut self, syntax: &ast::Expr) -> Result<Option<Expr>> {
        let bound = self.bind_expr(syntax, &mut Scope::default())?;
        let has_subquery = !bound.columns().is_empty() || bound.has_parameter();
        Ok((!has_subquery).then_some(bound))
    }

    /// The parameter or the variable that a dotted name starts with. Unlike a column, neither hides
    /// a function such as `current_date`.
    pub(super) fn find_parameter_or_variable(&self, parts: &[Ident]) -> Option<Prefix> {
        if let [only] = parts
            && BARE_FUNCTIONS
                .iter()
                .any(|bare| same_name(bare, &only.value))
        {
            return None;
        }
        let parameter = self.parameters.find(parts);
        parameter.or_else(|| self.find_variable(parts))
    }

    fn find_variable(&self, parts: &[Ident]) -> Option<Prefix> {
        let written = parts.iter().take(MAX_NAME_PARTS);
        let written = written.map(|part| part.value.clone()).collect_vec();
        (1..=written.len()).rev().find_map(|parts_used| {
            let variable = self.resolver.variables.find(&written[..parts_used])?;
            let name = &variable.column.name;
            // A column that a view has lost must not turn into a variable.
            if matches!(&self.view, Some(view) if !view.variables.contains(name)) {
                return None;
            }
            let mut reads = self.session_reads.borrow_mut();
            reads.variables.insert(name.clone());
            let value = variable.value.clone();
            Some(Prefix { value, parts_used })
        })
    }

    /// Binds the placeholder that a marker has become.
    pub(super) fn bind_marker(&self, placeholder: &str) -> Result<Expr> {
        let arguments = &self.resolver.variables.arguments;
        let value = argument_index(placeholder).and_then(|index| arguments.get(index));
        value.cloned().ok_or_else(|| unbound_marker(placeholder))
    }
}
