//! The expressions that a table keeps as text: defaults, generated columns and CHECK constraints.

use itertools::Itertools;

use super::Binder;
use super::relation::Field;
use super::scope::{Clause, Scope};
use crate::base::error::{Error, Result, bail};
use crate::expr::{Column, Expr};
use crate::frontend::sql::parse_expr;

impl Binder<'_> {
    /// Binds an expression whose value must depend on nothing but these `columns` of one row.
    pub fn bind_row_expression(&mut self, text: &str, columns: &[Column]) -> Result<Expr> {
        let fields = columns.iter().map(Field::for_column).collect_vec();
        let mut scope = Scope::new(&fields, Clause::Constant);
        let bound = self.bind_expr(&parse_expr(text)?, &mut scope)?;
        if !bound.reads_only(columns) || bound.has_parameter() || bound.is_volatile() {
            bail!(
                "INVALID_NON_DETERMINISTIC_EXPRESSIONS",
                "A table cannot keep an expression with a subquery or a random value."
            );
        }
        if self.inlining.has_calls() || !self.session_reads.get_mut().variables.is_empty() {
            return Err(Error::unsupported(
                "a variable or a SQL function in an expression that a table keeps",
            ));
        }
        Ok(bound)
    }
}
