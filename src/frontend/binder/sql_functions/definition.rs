//! Checks a new function by binding its body, which also tells what its definition leaves out.

use itertools::Itertools;

use super::table::cast_to_declared;
use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::catalog::{FunctionParameter, Returns, SqlFunction, TableName};
use crate::expr::{Column, Expr};
use crate::frontend::binder::Binder;
use crate::frontend::binder::variables::Parameters;
use crate::frontend::sql::{CreateFunction, DeclaredParameter, DeclaredReturns, ast};

/// What binding a body has shown.
struct CheckedBody {
    returns: Returns,
    is_random: bool,
    has_subquery: bool,
}

impl Binder<'_> {
    /// The function that `create` defines under this name.
    pub fn define_function(
        &mut self,
        name: TableName,
        create: CreateFunction,
    ) -> Result<SqlFunction> {
        self.inlining.enter(&name)?;
        let parameters = self.check_parameters(&name.name, create.parameters)?;
        let stand_in = |FunctionParameter { column, .. }: &FunctionParameter| {
            let value = Column::new(column.name.as_str(), column.data_type.clone());
            (column.name.clone(), value.expr())
        };
        self.parameters = Parameters {
            function: name.name.clone(),
            values: parameters.iter().map(stand_in).collect(),
        };
        self.inlining.stand_ins = self.outer_columns();

        let declares_types = matches!(
            create.returns,
            DeclaredReturns::Value(Some(_)) | DeclaredReturns::Table(Some(_))
        );
        let syntax = &create.body.syntax;
        let checked = match create.returns {
            DeclaredReturns::Value(declared) => self.check_scalar_body(syntax, declared)?,
            DeclaredReturns::Table(columns) => {
                self.check_table_body(&name.name, syntax, columns)?
            }
        };
        let reads_data = !self.resolved.is_empty();
        if reads_data && create.reads_data == Some(false) {
            bail!(
                "INVALID_SQL_FUNCTION_DATA_ACCESS",
                "{name} reads a table or a view, so it needs READS SQL DATA in place of CONTAINS SQL."
            );
        }
        let mut subqueries = self.subqueries.iter();
        let is_random =
            checked.is_random || subqueries.any(|(_, plan)| plan.has_expr(Expr::is_volatile));

        Ok(SqlFunction {
            name,
            parameters,
            returns: checked.returns,
            declares_types,
            body: self.store(create.body.text, Vec::new())?,
            comment: create.comment,
            is_deterministic: create.is_deterministic.unwrap_or(!is_random),
            reads_data: create.reads_data.unwrap_or(reads_data),
            has_subquery: checked.has_subquery,
            created_at: self.environment.now / 1000,
        })
    }

    fn check_parameters(
        &mut self,
        function: &str,
        declared: Vec<DeclaredParameter>,
    ) -> Result<Vec<FunctionParameter>> {
        if let Some(name) = repeated_name(declared.iter().map(|parameter| &parameter.column)) {
            bail!(
                "DUPLICATE_ROUTINE_PARAMETER_NAMES",
                "`{function}` has two parameters named `{name}`."
            );
        }
        let mut parameters: Vec<FunctionParameter> = Vec::new();
        for DeclaredParameter { column, default } in declared {
            if let Some(default) = &default {
                let value = self.bind_default(function, &default.syntax)?;
                self.environment.cast(value, &column.data_type)?;
            } else if parameters.last().is_some_and(|last| last.default.is_some()) {
                bail!(
                    "USER_DEFINED_FUNCTIONS.NOT_A_VALID_DEFAULT_PARAMETER_POSITION",
                    "`{}` follows a parameter with a DEFAULT, so it needs one too.",
                    column.name
                );
            }
            let default = default.map(|default| default.text);
            parameters.push(FunctionParameter { column, default });
        }
        Ok(parameters)
    }

    fn check_scalar_body(
        &mut self,
        syntax: &ast::Expr,
        declared: Option<Type>,
    ) -> Result<CheckedBody> {
        let body = self.bind_scalar_body(syntax)?;
        let result_type = declared.unwrap_or_else(|| body.value.data_type());
        self.environment.cast(body.value.clone(), &result_type)?;
        Ok(CheckedBody {
            returns: Returns::Value(result_type),
            is_random: body.draws_random_values(),
            has_subquery: !body.parts.is_empty() || body.value.has_parameter(),
        })
    }

    fn check_table_body(
        &mut self,
        function: &str,
        syntax: &ast::Expr,
        declared: Option<Vec<ColumnDefinition>>,
    ) -> Result<CheckedBody> {
        let body = self.bind_table_body(function, syntax)?;
        let names = body.names();
        if declared.is_none()
            && let Some(name) = names.iter().find(|name| self.is_made_up(name))
        {
            bail!(
                "USER_DEFINED_FUNCTIONS.SQL_TABLE_UDF_MISSING_COLUMN_NAMES",
                "`{function}` lists no columns after RETURNS TABLE, so {name} needs an alias."
            );
        }

        let plan = body.into_plan();
        let columns = declared.unwrap_or_else(|| {
            let named = names.into_iter().zip(&plan.columns);
            let define = |(name, column): (String, &Column)| {
                ColumnDefinition::new(name, column.data_type.clone())
            };
            named.map(define).collect()
        });
        if let Some(name) = repeated_name(columns.iter()) {
            bail!(
                "DUPLICATE_ROUTINE_RETURNS_COLUMNS",
                "`{function}` returns two columns named `{name}`."
            );
        }
        let plan = cast_to_declared(plan, &columns, function, |result, data_type| {
            self.environment.cast(result, data_type)
        })?;
        Ok(CheckedBody {
            returns: Returns::Table(columns),
            is_random: plan.has_expr(Expr::is_volatile),
            has_subquery: false,
        })
    }

    /// Whether a column's name is the text of an expression. The cast of a column is named after
    /// that column, and so has a name of its own.
    fn is_made_up(&self, name: &str) -> bool {
        let is_word = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && !name.contains(['(', ' ', '[']);
        self.generated_names.contains(name) && !is_word
    }
}

fn repeated_name<'c>(columns: impl Iterator<Item = &'c ColumnDefinition>) -> Option<String> {
    let names = columns.map(|column| column.name.to_lowercase());
    names.duplicates().next()
}
