//! Calls of functions: their arguments, and what is done with each kind of function.
//!
//! A function's [`Definition`] types its own calls. The binder adds what only the syntax or the
//! scope can tell. Aggregates and window functions are in
//! [`aggregate_calls`](super::aggregate_calls).

use itertools::Itertools;

use super::expression::colon_paths::colon_path_name;
use super::literal::widen_constants_beside_decimal;
use super::naming::result_name;
use super::padding::pad_to_same_length;
use super::scope::{NamedExpr, Scope};
use super::{Binder, name_parts};
use crate::base::error::{Error, Result, bail};
use crate::base::types::Type;
use crate::expr::{Column, Expr};
use crate::frontend::nodes::Star;
use crate::frontend::sql::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};
use crate::functions::{self, Definition, Generator, Kind, Role};

/// The arguments that name their parameters.
type NamedArguments<'s> = Vec<(&'s str, Expr)>;

/// A call as it is written, with the function that its name stands for.
#[derive(Clone, Copy)]
pub struct CallSite<'s> {
    pub syntax: &'s ast::Function,
    /// The name that the call uses for the function, in lower case.
    pub name: &'static str,
    pub definition: &'static Definition,
}

impl Binder<'_> {
    pub(super) fn bind_call(&mut self, syntax: &ast::Function, scope: &mut Scope) -> Result<Expr> {
        if let Some(function) = self.find_sql_function(&syntax.name)? {
            return self.inline_scalar_function(&function, syntax, scope);
        }
        let (name, definition) = functions::find(&syntax.name.to_string().replace('`', ""))?;
        let call = CallSite {
            syntax,
            name,
            definition,
        };
        reject_unsupported_clauses(syntax)?;
        if !syntax.within_group.is_empty() && !matches!(definition.role, Role::WithinGroup { .. }) {
            bail!(
                "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
                "`{name}` takes no WITHIN GROUP."
            );
        }

        match definition.kind {
            Kind::Aggregate(bind) => self.bind_aggregate_call(call, bind, scope),
            Kind::Window(bind) if syntax.over.is_some() => {
                self.bind_aggregate_call(call, bind, scope)
            }
            Kind::Window(_) => {
                bail!(
                    "WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE",
                    "`{name}` needs an OVER clause."
                )
            }
            Kind::Generator(Generator::TimeWindow(bind)) => {
                reject_aggregate_clauses(call)?;
                self.bind_time_window(call, bind, scope)
            }
            Kind::Generator(_) => bail!(
                "UNSUPPORTED_GENERATOR.NESTED_IN_EXPRESSIONS",
                "`{name}` makes rows, so it must stand alone in a select list, in FROM or in \
                 LATERAL VIEW."
            ),
            Kind::Grouping(result_type) => {
                reject_aggregate_clauses(call)?;
                let operands = self.bind_arguments(argument_list(syntax), scope)?;
                Ok(scope.add_grouping(name, operands, result_type()))
            }
            Kind::WithLambda(bind) => {
                reject_aggregate_clauses(call)?;
                self.bind_call_with_lambda(call, bind, scope)
            }
            Kind::Scalar(_) => {
                reject_aggregate_clauses(call)?;
                self.bind_scalar_call(call, scope)
            }
        }
    }

    fn bind_scalar_call(&mut self, call: CallSite, scope: &mut Scope) -> Result<Expr> {
        let arguments = argument_list(call.syntax);
        let role = call.definition.role;
        if role == Role::Struct {
            return self.bind_struct(arguments, scope);
        }
        if role == Role::Zip {
            return self.bind_zip(call, scope);
        }
        if let Role::TakesUnit(function) = role
            && let [first, _, _] = arguments
            && let Some(ast::Expr::Identifier(unit)) = as_plain_argument(first)
        {
            let mut operands = vec![Expr::string(&unit.value)];
            operands.extend(self.bind_arguments(&arguments[1..], scope)?);
            return self.environment.call(function, operands);
        }

        let mut operands =
            self.bind_call_arguments(call.name, call.definition, arguments, scope)?;
        match role {
            Role::Arithmetic => {
                let written = plain_arguments(call.syntax);
                widen_constants_beside_decimal(&self.environment, written, &mut operands)?;
            }
            Role::ReadsFile(fact) => {
                let without_file = self.environment.call(call.name, operands)?;
                return scope.defer_file_fact(fact, &[], Some(without_file));
            }
            Role::Comparison => pad_to_same_length(&mut operands),
            _ => {}
        }
        self.call_tracking_collations(call, operands)
    }

    /// Binds `struct(a, b AS c)` or the tuple `(a, b)`.
    pub(super) fn bind_struct(
        &mut self,
        members: &[FunctionArg],
        scope: &mut Scope,
    ) -> Result<Expr> {
        let names_and_values = self
            .bind_named_arguments(members, scope)?
            .into_iter()
            .flat_map(|member| [Expr::string(member.name), member.expr])
            .collect();
        self.environment.call("named_struct", names_and_values)
    }

    /// Binds the arguments of a call of `definition` by `name`, and puts those that are written
    /// `parameter => value` in their places.
    pub(super) fn bind_call_arguments(
        &mut self,
        name: &str,
        definition: &Definition,
        arguments: &[FunctionArg],
        scope: &mut Scope,
    ) -> Result<Vec<Expr>> {
        let (positional, named) = self.bind_positional_and_named(name, arguments, scope)?;
        if named.is_empty() {
            return Ok(positional);
        }
        definition.arrange_arguments(name, positional, named)
    }

    /// Binds the leading arguments of a call of `name`, and those written `parameter => value`.
    pub(super) fn bind_positional_and_named<'s>(
        &mut self,
        name: &str,
        arguments: &'s [FunctionArg],
        scope: &mut Scope,
    ) -> Result<(Vec<Expr>, NamedArguments<'s>)> {
        let is_named = |argument: &FunctionArg| matches!(argument, FunctionArg::Named { .. });
        let first_named = arguments.iter().position(is_named);
        let first_named = first_named.unwrap_or(arguments.len());
        let positional = self.bind_arguments(&arguments[..first_named], scope)?;
        let mut named = Vec::new();
        for argument in &arguments[first_named..] {
            let FunctionArg::Named {
                name: parameter,
                arg: FunctionArgExpr::Expr(value),
                ..
            } = argument
            else {
                bail!(
                    "UNEXPECTED_POSITIONAL_ARGUMENT",
                    "After a named argument of `{name}`, \"{argument}\" needs a name too."
                );
            };
            named.push((parameter.value.as_str(), self.bind_expr(value, scope)?));
        }
        Ok((positional, named))
    }

    /// Binds `arrays_zip(a, b)`, in which only a column, a member or an alias names its field.
    fn bind_zip(&mut self, call: CallSite, scope: &mut Scope) -> Result<Expr> {
        let mut arrays = Vec::new();
        let mut names = Vec::new();
        for argument in argument_list(call.syntax) {
            let has_name = matches!(
                as_plain_argument(argument),
                None | Some(
                    ast::Expr::Identifier(_)
                        | ast::Expr::CompoundIdentifier(_)
                        | ast::Expr::Named { .. }
                )
            );
            for bound in self.bind_named_arguments(std::slice::from_ref(argument), scope)? {
                arrays.push(bound.expr);
                names.push(has_name.then_some(bound.name));
            }
        }
        let invocation = call
            .definition
            .invocation(call.name, arrays, &self.environment);
        Ok(functions::arrays::zipping::bind_zip(invocation, &names)?.folded())
    }

    /// Binds the arguments of a call, among which a `*` stands for several.
    pub(super) fn bind_arguments(
        &mut self,
        arguments: &[FunctionArg],
        scope: &mut Scope,
    ) -> Result<Vec<Expr>> {
        let named = self.bind_named_arguments(arguments, scope)?;
        Ok(named.into_iter().map(|argument| argument.expr).collect())
    }

    /// Binds each argument, with the name that it would give a struct's member.
    fn bind_named_arguments(
        &mut self,
        arguments: &[FunctionArg],
        scope: &mut Scope,
    ) -> Result<Vec<NamedExpr>> {
        let mut bound = Vec::new();
        for argument in arguments {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Named { expr, name })) => {
                    let expr = self.bind_expr(expr, scope)?;
                    bound.push(NamedExpr {
                        name: name.value.clone(),
                        expr,
                    });
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(syntax))
                    if let Some(star) = Star::of(syntax) =>
                {
                    bound.extend(self.bind_star(&star, scope)?);
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(syntax)) => {
                    let name = match syntax {
                        ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) => {
                            result_name(syntax, &scope.fields)
                        }
                        _ if let Some(name) = colon_path_name(syntax) => name,
                        _ => format!("col{}", bound.len() + 1),
                    };
                    let expr = self.bind_expr(syntax, scope)?;
                    bound.push(NamedExpr { name, expr });
                }
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => {
                    bound.extend(self.expand_star(&[], scope)?);
                }
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(qualifier)) => {
                    bound.extend(self.expand_star(&name_parts(qualifier), scope)?);
                }
                other => return Err(Error::unsupported(format_args!("the argument \"{other}\""))),
            }
        }
        Ok(bound)
    }
}

impl Scope {
    /// Returns the placeholder for a call of `grouping` or `grouping_id`. Equal calls share one.
    pub fn add_grouping(&mut self, function: &str, operands: Vec<Expr>, result_type: Type) -> Expr {
        let name = format!("{function}({})", operands.iter().join(", "));
        for (placeholder, known_operands) in &self.groupings {
            if *placeholder.name == name && *known_operands == operands {
                return placeholder.expr();
            }
        }
        let placeholder = Column::new(name, result_type);
        self.groupings.push((placeholder.clone(), operands));
        placeholder.expr()
    }
}

/// Refuses the forms of call that no function here takes, such as ORDER BY among the arguments.
fn reject_unsupported_clauses(call: &ast::Function) -> Result<()> {
    let has_plain_list = match &call.args {
        FunctionArguments::None => true,
        FunctionArguments::List(list) => list.clauses.is_empty(),
        FunctionArguments::Subquery(_) => false,
    };
    if !has_plain_list || call.parameters != FunctionArguments::None {
        return Err(Error::unsupported(format_args!(
            "this form of call: {call}"
        )));
    }
    Ok(())
}

/// Refuses the clauses that only aggregates and window functions take.
pub fn reject_aggregate_clauses(CallSite { syntax, name, .. }: CallSite) -> Result<()> {
    if syntax.over.is_some() {
        bail!(
            "UNSUPPORTED_EXPR_FOR_WINDOW",
            "`{name}` is neither an aggregate nor a window function."
        );
    }
    if is_distinct(syntax) || syntax.filter.is_some() || syntax.null_treatment.is_some() {
        bail!(
            "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
            "`{name}` takes no DISTINCT, FILTER or IGNORE NULLS."
        );
    }
    Ok(())
}

pub fn argument_list(call: &ast::Function) -> &[FunctionArg] {
    match &call.args {
        FunctionArguments::List(list) => &list.args,
        _ => &[],
    }
}

/// The arguments of `call` that are expressions, and neither `*` nor `name => value`.
pub fn plain_arguments(call: &ast::Function) -> impl Iterator<Item = &ast::Expr> {
    argument_list(call).iter().filter_map(as_plain_argument)
}

fn as_plain_argument(argument: &FunctionArg) -> Option<&ast::Expr> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    }
}

pub fn is_distinct(call: &ast::Function) -> bool {
    let FunctionArguments::List(list) = &call.args else {
        return false;
    };
    list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct)
}
