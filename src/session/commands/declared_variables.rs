//! DECLARE, SET VAR and DROP TEMPORARY VARIABLE.

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::Command;
use super::query::output_of;
use crate::base::error::{Result, bail};
use crate::base::schema::{ColumnDefinition, Name};
use crate::base::types::{Type, same_name};
use crate::catalog::{Variable, session_name};
use crate::expr::Expr;
use crate::expr::compile::evaluate_constant;
use crate::frontend::binder::Binder;
use crate::frontend::sql::ast::{self, SelectItem, SetExpr};
use crate::frontend::sql::{Declare, VariableStatement, parse_function_body};
use crate::functions::{Environment, lengths};
use crate::plan::Query;

impl Command<'_> {
    pub(super) fn change_variables(&mut self, statement: VariableStatement) -> Result<()> {
        match statement {
            VariableStatement::Declare(declare) => self.declare(declare),
            VariableStatement::Set { names, query } => self.set_variables(&names, *query),
            VariableStatement::Drop { name, if_exists } => {
                let declared = &mut self.state.resolver.variables.declared;
                if declared.remove(&variable_name(&name)?).is_none() && !if_exists {
                    bail!("VARIABLE_NOT_FOUND", "There is no variable {name}.");
                }
                Ok(())
            }
        }
    }

    /// Binds an expression that stands outside any query. Gives `None` if it needs a subquery.
    pub(super) fn bind_without_query(&self, syntax: &ast::Expr) -> Result<Option<Expr>> {
        Binder::new(self.resolver(), self.environment.clone()).bind_without_query(syntax)
    }

    fn declare(&mut self, declare: Declare) -> Result<()> {
        let names: Vec<String> = declare.names.iter().map(variable_name).try_collect()?;
        if let Some(name) = names.iter().duplicates().next() {
            bail!(
                "DUPLICATE_VARIABLE_NAME_INSIDE_DECLARE",
                "DECLARE names `{name}` twice."
            );
        }
        let variables = &mut self.state.resolver.variables;
        if !variables.scopes.is_empty()
            && let Some(name) = declare.names.iter().find(|name| name.0.len() > 1)
        {
            bail!(
                "INVALID_VARIABLE_DECLARATION.QUALIFIED_LOCAL_VARIABLE",
                "A script declares variables of its own, so {name} cannot be qualified."
            );
        }
        let declared = variables.innermost();
        if !declare.or_replace
            && let Some(name) = names.iter().find(|name| declared.contains_key(*name))
        {
            bail!(
                "VARIABLE_ALREADY_EXISTS",
                "The variable `{name}` already exists. Use SET VAR, or DECLARE OR REPLACE."
            );
        }

        let initial = match &declare.default {
            Some(default) => self.bind_without_query(&default.syntax)?,
            None => Some(Expr::null(Type::Null)),
        };
        let Some(initial) = initial else {
            bail!(
                "INVALID_DEFAULT_VALUE.SUBQUERY_EXPRESSION",
                "A variable's DEFAULT cannot hold a subquery. Use SET VAR."
            );
        };
        let inferred = (initial.data_type(), None);
        let (data_type, length) = declare.declared_type.unwrap_or(inferred);
        let mut column = ColumnDefinition::new(&names[0], data_type);
        column.length = length;

        // All the variables get one value, even a random one.
        let value = literal_for(&column, initial, &self.environment)?;
        let default = declare.default.map(|default| default.text);
        for name in names {
            column.name = name.clone();
            let variable = Variable {
                column: column.clone(),
                default: default.clone(),
                value: value.clone(),
            };
            let variables = &mut self.state.resolver.variables;
            variables.innermost().insert(name, variable);
        }
        Ok(())
    }

    /// Gives variables the values of the query's one row, or NULL if it has none. Either all of
    /// them change, or none.
    fn set_variables(&mut self, names: &[Name], query: ast::Query) -> Result<()> {
        let mut targets = self.assignment_targets(names)?;
        self.assign_row(&mut targets, query)?;
        self.store_variables(names, targets);
        Ok(())
    }

    /// Copies of the variables that are about to be assigned.
    pub(super) fn assignment_targets(&self, names: &[Name]) -> Result<Vec<Variable>> {
        let mut targets = Vec::new();
        for name in names {
            targets.push(self.resolver().variables.require(name)?.clone());
        }
        let own_names = targets.iter().map(|target| &target.column.name);
        if let Some(name) = own_names.duplicates().next() {
            bail!("DUPLICATE_ASSIGNMENTS", "`{name}` is assigned twice.");
        }
        Ok(targets)
    }

    pub(super) fn assign_row(&mut self, targets: &mut [Variable], query: ast::Query) -> Result<()> {
        let bound = self.bind_with_defaults(query, targets)?;
        if bound.names.len() != targets.len() {
            bail!(
                "ASSIGNMENT_ARITY_MISMATCH",
                "{} variables are assigned, but the query gives {} columns.",
                targets.len(),
                bound.names.len()
            );
        }
        // Unlike a default, an assigned value is cast by ANSI's rules in either mode.
        let mut in_ansi_mode = self.environment.clone();
        in_ansi_mode.semantics.is_ansi = true;
        for (target, value) in targets.iter_mut().zip(self.only_row(bound)?) {
            target.value = literal_for(&target.column, value, &in_ansi_mode)?;
        }
        Ok(())
    }

    pub(super) fn store_variables(&mut self, names: &[Name], targets: Vec<Variable>) {
        for (name, target) in names.iter().zip(targets) {
            self.state.resolver.variables.replace(name, target);
        }
    }

    /// Binds a query in which a result that is just DEFAULT stands for its variable's default,
    /// unless a column has that name.
    fn bind_with_defaults(&mut self, mut query: ast::Query, targets: &[Variable]) -> Result<Query> {
        match self.bind_to_run(&query) {
            Err(error) if error.class().starts_with("UNRESOLVED_COLUMN") => {}
            bound => return bound,
        }
        for row in written_rows(&mut query.body) {
            for (result, target) in row.into_iter().zip(targets) {
                if is_default(result) {
                    *result = self.parse_default(target)?;
                }
            }
        }
        self.bind_to_run(&query)
    }

    fn parse_default(&self, variable: &Variable) -> Result<ast::Expr> {
        let text = variable.default.as_deref().unwrap_or("NULL");
        let mut binder = Binder::new(self.resolver(), self.environment.clone());
        parse_function_body(text, &mut |name| binder.evaluate_name(name))
    }

    /// Runs a query, and returns its row as literals. With no row, they are NULL.
    fn only_row(&mut self, query: Query) -> Result<Vec<Expr>> {
        let types = output_of(&query).into_iter();
        let mut row = types.map(|(_, given)| Expr::null(given)).collect_vec();
        let mut row_count = 0;
        for batch in self.start(query)? {
            let batch = batch?;
            row_count += batch.num_rows();
            if row_count > 1 {
                bail!(
                    "ROW_SUBQUERY_TOO_MANY_ROWS",
                    "A query whose values are assigned gave more than one row."
                );
            }
            for (value, array) in row.iter_mut().zip(batch.columns()) {
                if !array.is_empty() {
                    let scalar = ScalarValue::try_from_array(array, 0)?.compacted();
                    *value = Expr::Literal(scalar, value.data_type());
                }
            }
        }
        Ok(row)
    }

    /// Refuses `SET key = value` for the name of a variable, which it would not change.
    pub(super) fn refuse_variable_as_key(&self, key: &str) -> Result<()> {
        let parts = key.split('.').map(str::to_owned).collect_vec();
        if self.resolver().variables.find(&parts).is_some() {
            bail!(
                "UNSUPPORTED_FEATURE.SET_VARIABLE_USING_SET",
                "`{key}` is a variable. Use SET VAR {key} = ..."
            );
        }
        Ok(())
    }
}

/// Computes the literal that a variable gets.
fn literal_for(
    variable: &ColumnDefinition,
    value: Expr,
    environment: &Environment,
) -> Result<Expr> {
    let mut scalar = evaluate_constant(&environment.cast(value, &variable.data_type)?)?;
    if let Some(length) = &variable.length {
        let fitted = lengths::fitted(&scalar.to_array()?, length, variable)?;
        scalar = ScalarValue::try_from_array(&fitted, 0)?;
    }
    Ok(Expr::Literal(scalar, variable.data_type.clone()))
}

/// The name under which a variable is kept, or would be.
fn variable_name(name: &Name) -> Result<String> {
    match session_name(&name.0) {
        Some(own_name) => Ok(own_name),
        None => bail!(
            "UNRESOLVED_VARIABLE",
            "{name} cannot be a variable, which only `session` or `system.session` may qualify."
        ),
    }
}

/// The select list or the rows of VALUES that give a query's results, up to the first `*`.
fn written_rows(body: &mut SetExpr) -> Vec<Vec<&mut ast::Expr>> {
    fn expr_of(item: &mut SelectItem) -> Option<&mut ast::Expr> {
        match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        }
    }
    match body {
        SetExpr::Select(select) => vec![select.projection.iter_mut().map_while(expr_of).collect()],
        SetExpr::Values(values) => {
            let rows = values.rows.iter_mut();
            rows.map(|row| row.iter_mut().collect()).collect()
        }
        SetExpr::Query(query) => written_rows(&mut query.body),
        _ => Vec::new(),
    }
}

fn is_default(syntax: &ast::Expr) -> bool {
    matches!(syntax, ast::Expr::Identifier(word) if same_name(&word.value, "default"))
}
