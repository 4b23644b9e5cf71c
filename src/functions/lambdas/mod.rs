//! Functions that take a lambda. Its body is evaluated on a whole batch's elements at once.
//!
//! `transform(a, x -> x + b)` is bound to a call with three operands: the array `a`, a label that
//! stands for the lambda in plans, and the *captured* column `b`. The body is the call's constant.
//! It reads its *arguments*, the parameters and then the captured values, by position, so rules
//! may rewrite the operands without looking into it.

pub mod arrays;
mod body;
pub mod folding;
pub mod maps;
mod replacing;
pub mod sorting;

use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use super::{Environment, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::{Column, Constant, Expr};
pub use arrays::FUNCTIONS;
pub use replacing::replace_also_in_lambdas;

/// The number of the local that stands for a body's first argument. No `Let` has one so high.
const FIRST_ARGUMENT: u32 = 1 << 31;

/// A call's arguments, not yet bound. Only the function knows which of them are lambdas, and the
/// types of their parameters.
pub trait Arguments {
    fn count(&self) -> usize;

    fn value(&mut self, position: usize) -> Result<Expr>;

    /// Binds a lambda that may name as many parameters as there are `types`. Any other expression
    /// is a body without parameters.
    fn lambda(&mut self, position: usize, types: &[Type]) -> Result<Lambda>;
}

/// Binds a call whose invocation has no operands yet.
pub type BindWithLambda = fn(Invocation, &mut dyn Arguments) -> Result<Expr>;

pub struct Lambda {
    pub parameters: Vec<Column>,
    pub body: Expr,
}

/// Requires `values` arguments and then some lambdas, and makes the values the call's operands.
fn takes_values<'a>(
    mut call: Invocation<'a>,
    arguments: &mut dyn Arguments,
    values: usize,
    lambdas: RangeInclusive<usize>,
) -> Result<Invocation<'a>> {
    call.operands = vec![Expr::null(Type::Null); arguments.count()];
    call = call.arity(values + lambdas.start()..=values + lambdas.end())?;
    call.operands.clear();
    for position in 0..values {
        call.operands.push(arguments.value(position)?);
    }
    Ok(call)
}

/// Binds a lambda that must name a parameter for each of `types`.
fn full_lambda(
    call: &Invocation,
    arguments: &mut dyn Arguments,
    position: usize,
    types: &[Type],
) -> Result<Lambda> {
    let lambda = arguments.lambda(position, types)?;
    if (1..types.len()).contains(&lambda.parameters.len()) {
        bail!(
            "INVALID_LAMBDA_FUNCTION_CALL.NUM_ARGS_MISMATCH",
            "`{}` takes a lambda of {} parameters.",
            call.name,
            types.len()
        );
    }
    Ok(lambda)
}

/// The type of the elements of the array at `position`.
fn element_type(call: &Invocation, position: usize) -> Result<Type> {
    match call.type_of(position) {
        Type::Array(element) => Ok(Type::clone(&element)),
        _ => Err(call.wrong_type(position, "an ARRAY")),
    }
}

impl Lambda {
    /// The lambda of one parameter whose body `build` makes from it.
    pub fn of(
        name: &str,
        data_type: Type,
        build: impl FnOnce(Expr) -> Result<Expr>,
    ) -> Result<Lambda> {
        let parameter = Column::new(name, data_type);
        Ok(Lambda {
            body: build(parameter.expr())?,
            parameters: vec![parameter],
        })
    }

    /// Requires a body that is a condition.
    fn into_predicate(mut self, call: &Invocation) -> Result<Lambda> {
        self.body = call.environment.condition(self.body, call.name)?;
        Ok(self)
    }

    /// The columns and the values of subqueries that the body reads from outside.
    fn captured(&self) -> Vec<Expr> {
        let mut captured = Vec::new();
        self.body.for_each_node(&mut |node| {
            let is_outer = match node {
                Expr::Column(column) => !self.parameters.contains(column),
                other => matches!(other, Expr::Parameter(_)),
            };
            if is_outer && !captured.contains(node) {
                captured.push(node.clone());
            }
        });
        captured
    }

    /// The body, reading its parameters and then the `captured` values by position.
    fn positional_body(&self, captured: &[Expr]) -> Expr {
        let mut arguments: Vec<Expr> = self.parameters.iter().map(Column::expr).collect();
        arguments.extend_from_slice(captured);
        let mut body = self.body.clone();
        body.replace(&mut |node| {
            let position = arguments.iter().position(|argument| argument == node)?;
            let number = FIRST_ARGUMENT + position as u32;
            Some(Expr::Local(number, node.data_type()))
        });
        body
    }

    /// Gives the lambda to a call that fails only where the body does.
    fn attach_to(self, call: Invocation) -> Result<Invocation> {
        let is_safe = !self.body.can_fail();
        self.add_operands(call.safe_if(is_safe))
    }

    /// Adds the label and the captured values to the call's operands, and makes the body its
    /// constant.
    fn add_operands(self, mut call: Invocation) -> Result<Invocation> {
        let captured = self.captured();
        let positional_body = self.positional_body(&captured);
        let Lambda { parameters, body } = self;

        // In a plan, the hash shows whether two bodies that are printed alike are the same.
        let hash = foldhash::fast::FixedState::default().hash_one(&positional_body);
        call.operands
            .push(Expr::string(format!("lambda({body}) #{hash:x}")));
        let first_captured = call.operands.len();
        call.operands.extend(captured);
        if body.is_volatile() {
            call.operands.push(random_like(&body, call.environment)?);
        }
        Ok(call.with_constant(Constant::Lambda {
            body: positional_body,
            parameters: parameters.len(),
            first_captured,
        }))
    }
}

/// An operand that nothing reads. It shows the rules that the body, which they do not see, is
/// random, and whether it has a seed.
fn random_like(body: &Expr, environment: &Environment) -> Result<Expr> {
    let seed = body.is_seeded().then(|| Expr::int(0));
    environment.call("rand", seed.into_iter().collect())
}
