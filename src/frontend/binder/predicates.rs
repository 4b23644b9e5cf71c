//! Conditions: comparisons, and the forms with IS, BETWEEN, IN, EXISTS and LIKE.

use super::Binder;
use super::calls::plain_arguments;
use super::lambdas::stray_lambda;
use super::padding::pad_to_same_length;
use super::scope::Scope;
use super::tuple_members;
use crate::base::error::{Error, Result};
use crate::expr::{Comparison, Expr};
use crate::frontend::sql::ast::Expr as Syntax;
use crate::functions::collation::spread_explicit_collation;

impl Binder<'_> {
    /// Binds an expression that must be a BOOLEAN. `keyword` names what takes it, for the error.
    pub(super) fn bind_condition(
        &mut self,
        syntax: &Syntax,
        keyword: &str,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let bound = self.bind_expr(syntax, scope)?;
        self.environment.condition(bound, keyword)
    }

    pub(super) fn bind_conditions<'s>(
        &mut self,
        list: impl IntoIterator<Item = &'s Syntax>,
        keyword: &str,
        scope: &mut Scope,
    ) -> Result<Vec<Expr>> {
        list.into_iter()
            .map(|syntax| self.bind_condition(syntax, keyword, scope))
            .collect()
    }

    /// Binds the condition of WHERE or HAVING, and splits it at its ANDs.
    pub(super) fn bind_filter(
        &mut self,
        syntax: &Syntax,
        keyword: &str,
        scope: &mut Scope,
    ) -> Result<Vec<Expr>> {
        let bound = self.bind_expr(syntax, scope)?;
        let condition = self.environment.filter_condition(bound, keyword)?;
        Ok(condition.conjuncts())
    }

    /// Binds the condition of any other clause, and splits it at its ANDs.
    pub(super) fn bind_conjuncts(
        &mut self,
        syntax: &Syntax,
        keyword: &str,
        scope: &mut Scope,
    ) -> Result<Vec<Expr>> {
        Ok(self.bind_condition(syntax, keyword, scope)?.conjuncts())
    }

    pub(super) fn bind_comparison(
        &mut self,
        left: &Syntax,
        comparison: Comparison,
        right: &Syntax,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let left = self.bind_expr(left, scope)?;
        let right = self.bind_expr(right, scope)?;
        self.compare(left, comparison, right)
    }

    /// Binds a condition that is written with keywords. Any other form is unsupported.
    pub(super) fn bind_predicate(&mut self, syntax: &Syntax, scope: &mut Scope) -> Result<Expr> {
        let positive = match syntax {
            Syntax::IsNull(operand)
            | Syntax::IsNotNull(operand)
            | Syntax::IsUnknown(operand)
            | Syntax::IsNotUnknown(operand) => self.bind_expr(operand, scope).map(Expr::missing),
            Syntax::IsTrue(operand) | Syntax::IsNotTrue(operand) => {
                self.bind_is(operand, Expr::boolean(true), scope)
            }
            Syntax::IsFalse(operand) | Syntax::IsNotFalse(operand) => {
                self.bind_is(operand, Expr::boolean(false), scope)
            }
            Syntax::IsNotDistinctFrom(left, right) | Syntax::IsDistinctFrom(left, right) => {
                self.bind_comparison(left, Comparison::NullSafeEq, right, scope)
            }
            Syntax::Between {
                expr, low, high, ..
            } => self.bind_between(expr, low, high, scope),
            Syntax::InList { expr, list, .. } => self.bind_in_list(expr, list, scope),
            Syntax::InSubquery { expr, subquery, .. } => {
                self.bind_in_subquery(expr, subquery, scope)
            }
            Syntax::Exists { subquery, .. } => self.bind_exists(subquery, scope),
            Syntax::RLike { expr, pattern, .. } => {
                self.bind_as_call("rlike", [&**expr, pattern], scope)
            }
            // The NOT of `NOT LIKE ANY (...)` applies to each pattern, and not to the whole.
            Syntax::Like { .. } | Syntax::ILike { .. } => return self.bind_like(syntax, scope),
            Syntax::Lambda(lambda) => Err(stray_lambda(lambda)),
            other => Err(Error::unsupported(format_args!(
                "the expression \"{other}\""
            ))),
        }?;
        Ok(if is_negated(syntax) {
            positive.negated()
        } else {
            positive
        })
    }

    /// Binds `operand IS TRUE` or `operand IS FALSE`, which is never NULL.
    fn bind_is(&mut self, operand: &Syntax, truth: Expr, scope: &mut Scope) -> Result<Expr> {
        let operand = self.bind_condition(operand, "IS", scope)?;
        Ok(operand.compare(Comparison::NullSafeEq, truth))
    }

    fn bind_between(
        &mut self,
        value: &Syntax,
        low: &Syntax,
        high: &Syntax,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let value = self.bind_expr(value, scope)?;
        let low = self.bind_expr(low, scope)?;
        let high = self.bind_expr(high, scope)?;
        Expr::once(value, |value| {
            let above_low = self
                .environment
                .compare(value.clone(), Comparison::GtEq, low)?;
            let below_high = self.environment.compare(value, Comparison::LtEq, high)?;
            Ok(Expr::And(vec![above_low, below_high]))
        })
    }

    fn bind_in_list(&mut self, value: &Syntax, list: &[Syntax], scope: &mut Scope) -> Result<Expr> {
        let mut operands = vec![self.bind_expr(value, scope)?];
        operands.extend(self.bind_exprs_and_stars(list, scope)?);
        pad_to_same_length(&mut operands);
        spread_explicit_collation(&mut operands)?;
        let value = operands.remove(0);
        self.environment.is_in(value, operands)
    }

    /// Binds LIKE or ILIKE, with one pattern or with ANY, SOME or ALL of a list.
    fn bind_like(&mut self, syntax: &Syntax, scope: &mut Scope) -> Result<Expr> {
        let (Syntax::Like {
            negated,
            expr,
            pattern,
            escape_char,
            ..
        }
        | Syntax::ILike {
            negated,
            expr,
            pattern,
            escape_char,
            ..
        }) = syntax
        else {
            unreachable!("the syntax is LIKE or ILIKE")
        };
        let function = if matches!(syntax, Syntax::Like { .. }) {
            "like"
        } else {
            "ilike"
        };
        let (quantifier, patterns) =
            quantified_patterns(syntax).unwrap_or_else(|| (LikeQuantifier::All, vec![pattern]));
        let escape = escape_char.clone().map(Syntax::Value);

        let value = self.bind_expr(expr, scope)?;
        Expr::once(value, |value| {
            let mut tests = Vec::new();
            for pattern in patterns {
                let mut operands = vec![value.clone(), self.bind_expr(pattern, scope)?];
                operands.extend(self.bind_exprs(&escape, scope)?);
                let test = self.environment.call(function, operands)?;
                tests.push(if *negated { test.negated() } else { test });
            }
            Ok(match quantifier {
                LikeQuantifier::Any => Expr::any(tests),
                LikeQuantifier::All => Expr::all(tests),
            })
        })
    }
}

/// Whether a predicate is the negation of its positive form. That of IS DISTINCT FROM is `<=>`.
fn is_negated(predicate: &Syntax) -> bool {
    match predicate {
        Syntax::IsNotNull(_)
        | Syntax::IsNotUnknown(_)
        | Syntax::IsNotTrue(_)
        | Syntax::IsNotFalse(_)
        | Syntax::IsDistinctFrom(..) => true,
        Syntax::Between { negated, .. }
        | Syntax::InList { negated, .. }
        | Syntax::InSubquery { negated, .. }
        | Syntax::Exists { negated, .. }
        | Syntax::RLike { negated, .. } => *negated,
        _ => false,
    }
}

/// How many of the patterns of a LIKE must match.
pub enum LikeQuantifier {
    Any,
    All,
}

/// The list on the right of a LIKE or an ILIKE that has one. The parser takes `ALL (...)` and
/// `SOME (...)` for calls.
pub fn quantified_patterns(like: &Syntax) -> Option<(LikeQuantifier, Vec<&Syntax>)> {
    let (Syntax::Like { any, pattern, .. } | Syntax::ILike { any, pattern, .. }) = like else {
        return None;
    };
    match &**pattern {
        patterns if *any => Some((
            LikeQuantifier::Any,
            tuple_members(patterns).iter().collect(),
        )),
        Syntax::Function(call) => {
            let quantifier = match call.name.to_string().to_lowercase().as_str() {
                "all" => LikeQuantifier::All,
                "some" => LikeQuantifier::Any,
                _ => return None,
            };
            Some((quantifier, plain_arguments(call).collect()))
        }
        _ => None,
    }
}
