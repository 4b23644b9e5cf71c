//! Calls of SQL functions. Each is *inlined*: the function's body is bound in its place, so no
//! later step knows that there was a call.
//!
//! ```sql
//! CREATE FUNCTION square(x DOUBLE) RETURN x * x;
//! SELECT square(rand())
//! ```
//!
//! Putting `rand()` for each `x` looks right and is not: it would draw two values. And with
//! `square(square(...))` the copies would double at each level. So the body is bound over a column
//! that stands for the argument, and the argument is computed once. A constant is put in directly,
//! which lets the body prune partitions with it.
//!
//! This file finds functions and binds their arguments. [`scalar`] and [`table`] inline the two
//! kinds, and [`definition`] checks a new function.

mod definition;
pub mod scalar;
mod table;

use std::borrow::Cow;
use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::rc::Rc;

use itertools::Itertools;

use super::expression::without_declared_length;
use super::scope::Scope;
use super::variables::Parameters;
use super::{Binder, name_parts};
use crate::base::error::{ErrorClass, Result, bail};
use crate::base::schema::Name;
use crate::base::types::Type;
use crate::catalog::{DatabaseName, SqlFunction, TableName};
use crate::expr::{Column, Expr};
use crate::frontend::sql::ast::{self, FunctionArg, Ident};
use crate::frontend::sql::parse_function_body;
use crate::functions::Definition;

/// How many calls one query may inline. Functions that each call the one before twice need a number
/// that doubles with each.
const MAX_CALLS: usize = 10_000;

/// What a binder knows of the SQL functions that its query calls.
#[derive(Default)]
pub struct Inlining {
    /// What each name has stood for in each database, so that all calls see one definition.
    permanent: HashMap<(DatabaseName, Vec<String>), Option<Rc<SqlFunction>>>,
    /// The functions that are being inlined or defined, the innermost last.
    stack: Vec<TableName>,
    call_count: usize,
    /// The columns that stand for the parameters of the function that is being defined.
    pub(super) stand_ins: Vec<Column>,
}

impl Binder<'_> {
    /// The SQL function that a call names, if any. A built-in function comes before a temporary
    /// one, and that before a permanent one.
    pub(super) fn find_sql_function(
        &mut self,
        name: &ast::ObjectName,
    ) -> Result<Option<Rc<SqlFunction>>> {
        let parts = name_parts(name).into_iter();
        let name = Name(parts.map(|part| part.value.to_lowercase()).collect());
        if matches!(&name.0[..], [only] if Definition::is_built_in(only)) {
            return Ok(None);
        }

        if let Some(function) = self.resolver.temporary_function(&name) {
            let own_name = &function.name.name;
            let view = self.view.as_ref();
            if view.is_none_or(|view| view.temporary_functions.contains(own_name)) {
                let reads = self.session_reads.get_mut();
                reads.functions.insert(own_name.clone());
                return Ok(Some(Rc::new(function.clone())));
            }
        }

        let key = (self.current_database(), name.0.clone());
        if let Some(known) = self.inlining.permanent.get(&key) {
            return Ok(known.clone());
        }
        let found = self.resolver.permanent_function(&name, &key.0)?;
        let found = found.map(Rc::new);
        self.inlining.permanent.insert(key, found.clone());
        Ok(found)
    }

    /// Binds a call's arguments, in the order and with the types of the function's parameters.
    fn bind_function_arguments(
        &mut self,
        function: &SqlFunction,
        arguments: &[FunctionArg],
        scope: &mut Scope,
    ) -> Result<Vec<Expr>> {
        let name = function.shown_name();
        let parameters = &function.parameters;
        let (positional, named) = self.bind_positional_and_named(&name, arguments, scope)?;
        let required = parameters.iter().filter(|given| given.default.is_none());
        let is_short = named.is_empty() && positional.len() < required.count();
        if is_short || positional.len() > parameters.len() {
            bail!(
                "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                "`{name}` takes ({}), but is given {} arguments.",
                parameters.iter().map(|given| &given.column.name).join(", "),
                arguments.len()
            );
        }

        let names = parameters.iter().map(|given| given.column.name.as_str());
        let slots = Definition::place_arguments(&name, &names.collect_vec(), positional, named)?;
        let mut values = Vec::new();
        for (slot, parameter) in slots.into_iter().zip(parameters) {
            let value = match (slot, &parameter.default) {
                (Some(value), _) => self.drop_collation(value),
                (None, Some(text)) => {
                    self.bind_function_text(function, text, Vec::new(), |binder, syntax| {
                        binder.bind_default(&name, syntax)
                    })?
                }
                (None, None) => bail!(
                    "REQUIRED_PARAMETER_NOT_FOUND",
                    "`{name}` needs a value for `{}`.",
                    parameter.column.name
                ),
            };
            // The cast follows the function's settings, and not the caller's.
            let value = self.within_stored(&function.body, |binder| {
                binder.environment.cast(value, &parameter.column.data_type)
            })?;
            values.push(without_declared_length(value));
        }
        Ok(values)
    }

    /// Casts a result of the body to its type. One that RETURNS declares has no collation.
    fn cast_result(&self, function: &SqlFunction, result: Expr, data_type: &Type) -> Result<Expr> {
        let result = if function.declares_types {
            self.drop_collation(result)
        } else {
            result
        };
        self.environment.cast(result, data_type)
    }

    fn bind_default(&mut self, function: &str, syntax: &ast::Expr) -> Result<Expr> {
        match self.bind_without_query(syntax)? {
            Some(value) => Ok(value),
            None => bail!(
                "USER_DEFINED_FUNCTIONS.NOT_A_VALID_DEFAULT_EXPRESSION",
                "The DEFAULT of a parameter of `{function}` cannot hold a subquery."
            ),
        }
    }

    /// Parses a function's body or one of its defaults, and has `bind` bind that where the function
    /// was written. There, the parameters stand for `values`.
    fn bind_function_text<T>(
        &mut self,
        function: &SqlFunction,
        text: &str,
        values: Vec<Expr>,
        bind: impl FnOnce(&mut Self, &ast::Expr) -> Result<T>,
    ) -> Result<T> {
        self.inlining.enter(&function.name)?;
        // EXPLAIN's advice rewrites only what the user can paste.
        let from_clauses = self.from_clauses.take();
        let bound = self.within_stored(&function.body, |binder| {
            let syntax = parse_function_body(text, &mut |name| binder.evaluate_name(name))?;
            let names = function.parameters.iter();
            let names = names.map(|parameter| parameter.column.name.clone());
            binder.parameters = Parameters {
                function: function.name.name.clone(),
                values: names.zip(values).collect(),
            };
            bind(binder, &syntax)
        });
        self.from_clauses = from_clauses;
        self.inlining.stack.pop();

        bound.map_err(|error| {
            let error = error.with_statement(text);
            if error.is(ErrorClass::QueryTooComplex) {
                return error;
            }
            error.with_note(format_args!("This is in the function {}.", function.name))
        })
    }

    /// `syntax` as Spark shows it in a column's name: with the full names of permanent functions,
    /// and with the values of markers.
    pub(super) fn spelled_out<'s>(&mut self, syntax: &'s ast::Expr) -> Cow<'s, ast::Expr> {
        if self.inlining.permanent.is_empty() && self.resolver.variables.arguments.is_empty() {
            return Cow::Borrowed(syntax);
        }
        let mut copy = syntax.clone();
        let ControlFlow::Continue(()) = ast::visit_expressions_mut(&mut copy, |node| {
            if let ast::Expr::Function(call) = node
                && let Ok(Some(function)) = self.find_sql_function(&call.name)
            {
                call.name = vec![Ident::new(function.shown_name())].into();
            } else if let ast::Expr::Value(written) = node
                && let ast::Value::Placeholder(placeholder) = &mut written.value
                && let Ok(value) = self.bind_marker(placeholder)
            {
                *placeholder = value.to_string();
            }
            ControlFlow::<Infallible>::Continue(())
        });
        Cow::Owned(copy)
    }
}

impl Inlining {
    pub fn has_calls(&self) -> bool {
        self.call_count > 0
    }

    /// Notes that a function's text is about to be bound.
    fn enter(&mut self, function: &TableName) -> Result<()> {
        if let Some(start) = self.stack.iter().position(|outer| outer == function) {
            bail!(
                "CYCLIC_FUNCTION_REFERENCE",
                "A function cannot call itself: {} -> {function}.",
                self.stack[start..].iter().join(" -> ")
            );
        }
        self.call_count += 1;
        if self.call_count > MAX_CALLS {
            bail!(
                ErrorClass::QueryTooComplex,
                "A query may have at most {MAX_CALLS} calls of SQL functions, counting those in a \
                 function at each use."
            );
        }
        self.stack.push(function.clone());
        Ok(())
    }
}
