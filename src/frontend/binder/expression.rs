//! Expressions: names, operators, and the other forms that have syntax of their own.
//!
//! The binder only finds out which operation is meant. Its types, its casts and its errors come
//! from [`functions`](crate::functions). Conditions are in [`predicates`](super::predicates), and
//! calls in [`calls`](super::calls).

pub(super) mod colon_paths;

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::literal::{literal, number, typed_literal, widen_constants_beside_decimal};
use super::scope::Scope;
use super::{Binder, chain_operands};
use crate::base::error::{Error, ErrorClass, Result, bail};
use crate::base::types::{Type, same_name};
use crate::expr::compile::evaluate_constant;
use crate::expr::{Comparison, Expr, Function};
use crate::frontend::nodes::UNSIGNED_SHIFT;
use crate::frontend::sql::ast::{self, BinaryOperator, Expr as Syntax, Spanned, UnaryOperator};
use crate::frontend::sql::spark_type;
use crate::functions::arithmetic::Operator;
use crate::functions::bitwise::{BIT_AND, BIT_OR, BIT_XOR};
use crate::functions::cast::OnFailure;
use crate::functions::collections::{element, member};

/// Functions that may be called without parentheses, unless a column has the name.
pub const BARE_FUNCTIONS: &[&str] = &[
    "current_date",
    "current_time",
    "localtime",
    "current_timestamp",
    "current_user",
    "session_user",
    "user",
    "current_catalog",
    "current_path",
    "current_schema",
];

impl Binder<'_> {
    /// Binds an expression. An error that points nowhere yet is pointed at its start.
    pub(super) fn bind_expr(&mut self, syntax: &Syntax, scope: &mut Scope) -> Result<Expr> {
        self.nested(|binder| binder.bind_form(syntax, scope))
            .map_err(|error| {
                // Finding the span recurses over the syntax, which may be what was too deep.
                if error.has_position() || error.is(ErrorClass::QueryTooComplex) {
                    return error;
                }
                let start = syntax.span().start;
                error.at(start.line, start.column)
            })
    }

    pub(super) fn bind_exprs<'s>(
        &mut self,
        list: impl IntoIterator<Item = &'s Syntax>,
        scope: &mut Scope,
    ) -> Result<Vec<Expr>> {
        list.into_iter()
            .map(|syntax| self.bind_expr(syntax, scope))
            .collect()
    }

    /// Binds an expression that may read no column, and evaluates it to a literal.
    pub(super) fn bind_constant(&mut self, syntax: &Syntax) -> Result<Expr> {
        let bound = self.bind_expr(syntax, &mut Scope::default())?;
        if !bound.columns().is_empty() || bound.has_parameter() {
            bail!("NON_FOLDABLE_ARGUMENT", "\"{syntax}\" must be a constant.");
        }
        Ok(Expr::Literal(evaluate_constant(&bound)?, bound.data_type()))
    }

    /// Binds a form that is another way to write a call of `function` on `operands`.
    pub(super) fn bind_as_call<'s>(
        &mut self,
        function: &str,
        operands: impl IntoIterator<Item = &'s Syntax>,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let operands = self.bind_exprs(operands, scope)?;
        self.environment.call(function, operands)
    }

    fn bind_form(&mut self, syntax: &Syntax, scope: &mut Scope) -> Result<Expr> {
        match syntax {
            _ if scope.is_key_subquery(syntax) => self.bind_key_subquery(syntax, scope),
            Syntax::Identifier(name) => self.bind_identifier(name, scope),
            Syntax::CompoundIdentifier(parts) => self.bind_name_or_metadata(parts, scope),
            Syntax::CompoundFieldAccess { root, access_chain } => {
                self.bind_access(root, access_chain, scope)
            }
            Syntax::JsonAccess { value, path } => self.bind_colon_path(value, path, scope),
            Syntax::Collate { expr, collation } => self.bind_collate(expr, collation, scope),
            Syntax::Value(written) if let ast::Value::Placeholder(marker) = &written.value => {
                self.bind_marker(marker)
            }
            Syntax::Value(value) => literal(&value.value),
            Syntax::TypedString(typed) => typed_literal(&self.environment, typed),
            Syntax::Nested(inner) | Syntax::Named { expr: inner, .. } => {
                self.bind_expr(inner, scope)
            }
            Syntax::Function(call) if self.is_outer_aggregate(call, scope) => {
                self.bind_outer_aggregate(syntax)
            }
            Syntax::Function(call) => self.bind_call(call, scope).map(without_declared_length),
            Syntax::BinaryOp { left, op, right } => self.bind_binary(left, op, right, scope),
            Syntax::UnaryOp { op, expr } => self.bind_unary(op, expr, scope),
            Syntax::Subquery(query) => self.bind_scalar_subquery(query, scope),
            Syntax::Cast {
                kind,
                expr,
                data_type,
                ..
            } => self.bind_cast(kind, expr, data_type, scope),
            Syntax::Case {
                operand,
                conditions,
                else_result,
                ..
            } => self.bind_case(
                operand.as_deref(),
                conditions,
                else_result.as_deref(),
                scope,
            ),
            Syntax::Extract { field, expr, .. } => {
                let unit = Expr::string(field.to_string().trim_matches('\''));
                let source = self.bind_expr(expr, scope)?;
                self.environment.call("extract", vec![unit, source])
            }
            Syntax::Position { expr, r#in } => {
                self.bind_as_call("position", [&**expr, r#in], scope)
            }
            Syntax::Substring {
                expr,
                substring_from,
                substring_for,
                ..
            } => {
                let operands = [
                    Some(&**expr),
                    substring_from.as_deref(),
                    substring_for.as_deref(),
                ];
                self.bind_as_call("substring", operands.into_iter().flatten(), scope)
            }
            Syntax::Overlay {
                expr,
                overlay_what,
                overlay_from,
                overlay_for,
            } => {
                let mut operands = vec![&**expr, overlay_what, overlay_from];
                operands.extend(overlay_for.as_deref());
                self.bind_as_call("overlay", operands, scope)
            }
            Syntax::Trim {
                trim_where,
                trim_what,
                expr,
                trim_characters,
            } => {
                let function = trim_function(trim_where.as_ref());
                let mut operands = Vec::from_iter(trim_what.as_deref());
                operands.push(expr);
                operands.extend(trim_characters.iter().flatten());
                self.bind_as_call(function, operands, scope)
            }
            Syntax::Tuple(members) => {
                let arguments = members
                    .iter()
                    .map(|member| ast::FunctionArg::Unnamed(member.clone().into()))
                    .collect_vec();
                self.bind_struct(&arguments, scope)
            }
            other => self.bind_predicate(other, scope),
        }
    }

    fn bind_identifier(&self, name: &ast::Ident, scope: &mut Scope) -> Result<Expr> {
        let column = self.bind_name_or_metadata(std::slice::from_ref(name), scope);
        // This is Hive's name for `grouping_id()`.
        if column.is_err() && same_name(&name.value, "grouping__id") {
            return Ok(scope.add_grouping("grouping_id", Vec::new(), Type::BigInt));
        }
        // A name that is ambiguous stays an error.
        if column
            .as_ref()
            .is_err_and(|error| error.class().starts_with("UNRESOLVED_COLUMN"))
            && let Some(function) = BARE_FUNCTIONS
                .iter()
                .find(|bare| same_name(bare, &name.value))
        {
            return self.environment.call(function, Vec::new());
        }
        column
    }

    /// Binds a path such as `t.column[0].field`.
    fn bind_access(
        &mut self,
        root: &Syntax,
        mut steps: &[ast::AccessExpr],
        scope: &mut Scope,
    ) -> Result<Expr> {
        let mut value = if let Syntax::Identifier(first) = root {
            // The leading names are resolved together, since any of them may be the column's.
            let mut parts = vec![first.clone()];
            while let [ast::AccessExpr::Dot(Syntax::Identifier(name)), rest @ ..] = steps {
                parts.push(name.clone());
                steps = rest;
            }
            self.bind_subscripted_name(&parts, scope)?
        } else {
            self.bind_expr(root, scope)?
        };

        for step in steps {
            value = match step {
                ast::AccessExpr::Dot(Syntax::Identifier(name)) => {
                    member(&self.environment, value, &name.value)?
                }
                ast::AccessExpr::Subscript(ast::Subscript::Index { index }) => {
                    let index = self.bind_expr(index, scope)?;
                    element(&self.environment, value, index)?
                }
                _ => return Err(Error::unsupported(format_args!("the access {step}"))),
            };
        }
        Ok(value)
    }

    fn bind_unary(
        &mut self,
        operator: &UnaryOperator,
        operand: &Syntax,
        scope: &mut Scope,
    ) -> Result<Expr> {
        match operator {
            UnaryOperator::Minus => match operand {
                // The sign is part of a literal, or the smallest number of a type would not fit it.
                Syntax::Value(digits) if matches!(digits.value, ast::Value::Number(..)) => {
                    number(&format!("-{digits}"))
                }
                _ => self.bind_as_call("negative", [operand], scope),
            },
            UnaryOperator::Plus => self.bind_as_call("positive", [operand], scope),
            UnaryOperator::Not => Ok(self.bind_condition(operand, "NOT", scope)?.negated()),
            UnaryOperator::BitwiseNot => {
                let operand = self.bind_expr(operand, scope)?;
                // The narrowest -1 is widened to the operand's type, with all its bits set.
                let all_ones = Expr::Literal(ScalarValue::Int8(Some(-1)), Type::TinyInt);
                self.environment.bitwise(operand, &BIT_XOR, all_ones)
            }
            _ => Err(Error::unsupported(format_args!("the operator {operator}"))),
        }
    }

    fn bind_binary(
        &mut self,
        left: &Syntax,
        operator: &BinaryOperator,
        right: &Syntax,
        scope: &mut Scope,
    ) -> Result<Expr> {
        use BinaryOperator::*;
        let whole_chain = || chain_operands(left, operator).into_iter().chain([right]);
        match operator {
            And => self
                .bind_conditions(whole_chain(), "AND", scope)
                .map(Expr::And),
            Or => self
                .bind_conditions(whole_chain(), "OR", scope)
                .map(Expr::Or),
            StringConcat => self.bind_as_call("concat", whole_chain(), scope),

            Eq => self.bind_comparison(left, Comparison::Eq, right, scope),
            NotEq => self.bind_comparison(left, Comparison::NotEq, right, scope),
            Lt => self.bind_comparison(left, Comparison::Lt, right, scope),
            LtEq => self.bind_comparison(left, Comparison::LtEq, right, scope),
            Gt => self.bind_comparison(left, Comparison::Gt, right, scope),
            GtEq => self.bind_comparison(left, Comparison::GtEq, right, scope),
            Spaceship => self.bind_comparison(left, Comparison::NullSafeEq, right, scope),

            PGBitwiseShiftLeft => self.bind_as_call("shiftleft", [left, right], scope),
            PGBitwiseShiftRight => self.bind_as_call("shiftright", [left, right], scope),
            Custom(symbol) if symbol == UNSIGNED_SHIFT => {
                self.bind_as_call("shiftrightunsigned", [left, right], scope)
            }
            BitwiseAnd => self.bind_bitwise(left, &BIT_AND, right, scope),
            BitwiseOr => self.bind_bitwise(left, &BIT_OR, right, scope),
            BitwiseXor => self.bind_bitwise(left, &BIT_XOR, right, scope),

            Plus => self.bind_arithmetic(left, Operator::Add, right, scope),
            Minus => self.bind_arithmetic(left, Operator::Subtract, right, scope),
            Multiply => self.bind_arithmetic(left, Operator::Multiply, right, scope),
            Divide => self.bind_arithmetic(left, Operator::Divide, right, scope),
            Modulo => self.bind_arithmetic(left, Operator::Remainder, right, scope),
            MyIntegerDivide => self.bind_arithmetic(left, Operator::IntegerDivide, right, scope),

            other => Err(Error::unsupported(format_args!("the operator {other}"))),
        }
    }

    fn bind_bitwise(
        &mut self,
        left: &Syntax,
        function: &'static Function,
        right: &Syntax,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let left = self.bind_expr(left, scope)?;
        let right = self.bind_expr(right, scope)?;
        self.environment.bitwise(left, function, right)
    }

    fn bind_arithmetic(
        &mut self,
        left: &Syntax,
        operator: Operator,
        right: &Syntax,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let mut operands = [self.bind_expr(left, scope)?, self.bind_expr(right, scope)?];
        widen_constants_beside_decimal(&self.environment, [left, right], &mut operands)?;
        let [left, right] = operands;
        Ok(self.environment.arithmetic(left, operator, right)?.folded())
    }

    fn bind_cast(
        &mut self,
        kind: &ast::CastKind,
        operand: &Syntax,
        target: &ast::DataType,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let operand = self.bind_expr(operand, scope)?;
        let operand = self.drop_collation(operand);
        let on_failure = match kind {
            ast::CastKind::TryCast => OnFailure::Null,
            _ => OnFailure::Fail,
        };
        let cast = self
            .environment
            .cast_or(operand, &spark_type(target)?, on_failure)?;
        Ok(without_declared_length(cast))
    }

    fn bind_case(
        &mut self,
        operand: Option<&Syntax>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Syntax>,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let Some(operand) = operand else {
            return self.bind_case_branches(None, branches, otherwise, scope);
        };
        let operand = self.bind_expr(operand, scope)?;
        Expr::once(operand, |operand| {
            self.bind_case_branches(Some(operand), branches, otherwise, scope)
        })
    }

    /// With an `operand`, each WHEN has a value for it to equal. Without one, it has a condition.
    fn bind_case_branches(
        &mut self,
        operand: Option<Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Syntax>,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let mut bound_branches = Vec::new();
        for branch in branches {
            let mut when = self.bind_expr(&branch.condition, scope)?;
            if let Some(operand) = &operand {
                when = self.compare(operand.clone(), Comparison::Eq, when)?;
            }
            let then = self.bind_expr(&branch.result, scope)?;
            bound_branches.push((when, then));
        }
        let otherwise = match otherwise {
            Some(result) => self.bind_expr(result, scope)?,
            None => Expr::null(Type::Null),
        };
        self.environment.case(bound_branches, otherwise)
    }
}

/// The result of a cast or a call is no CHAR or VARCHAR, even where it is just its operand.
pub fn without_declared_length(mut result: Expr) -> Expr {
    if let Expr::Column(column) = &mut result {
        column.length = None;
    }
    result
}

/// The function that `TRIM(side ...)` stands for.
pub fn trim_function(side: Option<&ast::TrimWhereField>) -> &'static str {
    match side {
        Some(ast::TrimWhereField::Leading) => "ltrim",
        Some(ast::TrimWhereField::Trailing) => "rtrim",
        Some(ast::TrimWhereField::Both) | None => "trim",
    }
}
