//! EXECUTE IMMEDIATE, which runs a statement whose text is computed.

use itertools::Itertools;

use super::variables::{Substituted, substitute_in_braces};
use super::{Command, Reply, hide_secret, quote_statement};
use crate::base::error::{ErrorClass, Result, bail};
use crate::base::types::Type;
use crate::catalog::Variable;
use crate::expr::Expr;
use crate::expr::compile::evaluate_constant;
use crate::frontend::binder::Binder;
use crate::frontend::sql::markers::Argument;
use crate::frontend::sql::{self, ExecuteImmediate, Statement, ast};

/// How deep EXECUTE IMMEDIATE may nest. A text that runs itself would never end.
const MAX_NESTING: usize = 32;

impl Command<'_> {
    pub(super) fn execute_immediate(&mut self, execute: &ExecuteImmediate) -> Result<Reply> {
        if self.nesting == MAX_NESTING {
            bail!(
                ErrorClass::QueryTooComplex,
                "EXECUTE IMMEDIATE may nest at most {MAX_NESTING} deep."
            );
        }
        let text = self.statement_text(&execute.text)?;
        let arguments = self.arguments(&execute.using)?;
        let Substituted { text, unset } =
            substitute_in_braces(&text, self.state, &mut self.notices);
        self.unset_variable = self.unset_variable.take().or(unset);

        let mut targets = self.assignment_targets(&execute.into)?;
        let values = arguments.iter().map(|argument| argument.value.clone());
        let variables = &mut self.state.resolver.variables;
        let outer_values = std::mem::replace(&mut variables.arguments, values.collect());
        // As in Spark, the statement sees no variables of the script that runs it.
        let scopes = std::mem::take(&mut variables.scopes);
        self.nesting += 1;
        let reply = self.run_with_arguments(&text, &arguments, &mut targets);
        self.nesting -= 1;
        self.state.resolver.variables.arguments = outer_values;
        self.state.resolver.variables.scopes = scopes;

        // To draw a plan, the shell would run this statement again.
        let has_plan = false;
        let reply = reply.map_err(|error| quote_statement(error, &text))?;
        self.store_variables(&execute.into, targets);
        Ok(Reply { has_plan, ..reply })
    }

    fn run_with_arguments(
        &mut self,
        text: &str,
        arguments: &[Argument],
        into: &mut [Variable],
    ) -> Result<Reply> {
        let parsed = sql::parse_with_arguments(text, arguments, &mut |name| {
            Binder::new(self.resolver(), self.environment.clone()).evaluate_name(name)
        });
        match parsed.map_err(|error| hide_secret(error, text))? {
            statement if into.is_empty() => self.dispatch(statement),
            Statement::Query(query) => {
                self.assign_row(into, *query)?;
                Ok(Reply::nothing())
            }
            _ => bail!(
                "INVALID_STATEMENT_FOR_EXECUTE_INTO",
                "INTO takes the row of a query, and this statement is none."
            ),
        }
    }

    fn statement_text(&self, syntax: &ast::Expr) -> Result<String> {
        let value = self.constant(syntax)?;
        match (value.data_type(), value.as_text()) {
            (Type::String, Some(text)) => Ok(text.to_owned()),
            (Type::String, None) => bail!(
                "NULL_QUERY_STRING_EXECUTE_IMMEDIATE",
                "The statement to run is NULL."
            ),
            (other, _) => bail!(
                "INVALID_EXPR_TYPE_FOR_QUERY_EXECUTE_IMMEDIATE",
                "The statement to run must be a STRING, and not {}.",
                other.sql()
            ),
        }
    }

    /// The items of USING. A variable without an alias goes by its own name.
    fn arguments(&self, using: &[ast::ExprWithAlias]) -> Result<Vec<Argument>> {
        let aliases = using.iter().filter_map(|item| item.alias.as_ref());
        if let Some(name) = aliases.map(|alias| &alias.value).duplicates().next() {
            bail!(
                "EXEC_IMMEDIATE_DUPLICATE_ARGUMENT_ALIASES",
                "USING names `{name}` twice."
            );
        }
        let mut arguments = Vec::new();
        for item in using {
            let own_name = match &item.expr {
                ast::Expr::Identifier(name) => Some(name),
                ast::Expr::CompoundIdentifier(parts) => parts.last(),
                _ => None,
            };
            let name = item.alias.as_ref().or(own_name);
            arguments.push(Argument {
                name: name.map(|name| name.value.clone()),
                value: self.constant(&item.expr)?,
            });
        }
        Ok(arguments)
    }

    /// Computes a literal from constants and variables.
    fn constant(&self, syntax: &ast::Expr) -> Result<Expr> {
        match self.bind_without_query(syntax)? {
            Some(bound) if !bound.is_volatile() => {
                Ok(Expr::Literal(evaluate_constant(&bound)?, bound.data_type()))
            }
            _ => bail!(
                "UNSUPPORTED_EXPR_FOR_PARAMETER",
                "EXECUTE IMMEDIATE takes no subquery and no random value. Assign it to a variable \
                 first."
            ),
        }
    }
}
