//! Folds constants, and puts conditions in the few shapes that the optimizer looks for.

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::compile::evaluate_constant;
use super::kernel::{Kernel, Operand};
use super::tuple_set::is_list_of_tuples;
use super::{Call, Comparison, Expr};
use crate::base::types::Type;

impl Expr {
    /// An expression with the same values, simplified from its leaves up.
    pub fn simplified(mut self) -> Expr {
        for child in self.children_mut() {
            let placeholder = Expr::And(Vec::new());
            *child = std::mem::replace(child, placeholder).simplified();
        }
        match self.folded() {
            Expr::And(terms) => simplify_and(terms),
            Expr::Or(terms) => simplify_or(terms),
            Expr::Not(negated) => simplify_not(*negated),
            Expr::Compare(comparison, left, right) => {
                simplify_comparison(comparison, *left, *right)
            }
            Expr::In(operand, values) => simplify_in(*operand, values.to_vec()),
            Expr::Case(branches, otherwise) => simplify_case(branches, *otherwise),
            Expr::Call(call, operands)
                if call.function.is_strict && operands.iter().any(Expr::is_null_literal) =>
            {
                Expr::null(call.returns.clone())
            }
            Expr::Let(number, value, mut body)
                if matches!(*value, Expr::Column(_) | Expr::Literal(..)) =>
            {
                body.fill_local(number, &value);
                body.simplified()
            }
            other => other,
        }
    }

    /// The literal for a node whose operands are literals. One that fails is left alone, to fail
    /// only if a row reaches it.
    pub fn folded(self) -> Expr {
        let foldable = match &self {
            Expr::Column(_) | Expr::Literal(..) | Expr::Parameter(_) | Expr::Local(..) => false,
            Expr::Call(call, _) if call.function.is_volatile => false,
            _ => self
                .children()
                .iter()
                .all(|child| child.as_literal().is_some()),
        };
        if foldable && let Ok(value) = evaluate_constant(&self) {
            return Expr::Literal(value, self.data_type());
        }
        self
    }
}

fn simplify_and(terms: Vec<Expr>) -> Expr {
    let terms: Vec<Expr> = terms
        .into_iter()
        .flat_map(Expr::conjuncts)
        .unique()
        .collect();
    if terms.iter().any(|term| term.as_boolean() == Some(false)) {
        Expr::boolean(false)
    } else {
        Expr::all(terms)
    }
}

fn simplify_or(terms: Vec<Expr>) -> Expr {
    let flattened = terms.into_iter().flat_map(|term| match term {
        Expr::Or(inner) => inner,
        other => vec![other],
    });
    let terms: Vec<Expr> = flattened
        .filter(|term| term.as_boolean() != Some(false))
        .unique()
        .collect();
    if terms.iter().any(|term| term.as_boolean() == Some(true)) {
        return Expr::boolean(true);
    }
    if terms.len() < 2 {
        return Expr::any(terms);
    }
    if let Some(list) = as_in_list(&terms) {
        return list;
    }
    factor_out_shared_terms(terms)
}

/// Turns `(a AND b) OR (a AND c)` into `a AND (b OR c)`, where a join can find `a`.
fn factor_out_shared_terms(terms: Vec<Expr>) -> Expr {
    let branches: Vec<Vec<Expr>> = terms.iter().cloned().map(Expr::conjuncts).collect();
    let is_shared = |term: &&Expr| {
        !term.can_fail()
            && !term.is_volatile()
            && branches.iter().all(|branch| branch.contains(term))
    };
    let mut shared: Vec<Expr> = branches[0].iter().filter(is_shared).cloned().collect();
    if shared.is_empty() {
        return Expr::Or(terms);
    }

    let rest = branches.into_iter().map(|mut branch| {
        branch.retain(|term| !shared.contains(term));
        Expr::all(branch)
    });
    let rest = simplify_or(rest.collect());
    shared.push(rest);
    simplify_and(shared)
}

/// Joins terms such as `x = 1` and `x IN (2, 3)` in one list, if all test the same operand.
fn as_in_list(terms: &[Expr]) -> Option<Expr> {
    let mut subject = None;
    let mut list = Vec::new();
    for term in terms {
        let (operand, values) = match term {
            Expr::Compare(Comparison::Eq, operand, value) => {
                (operand, std::slice::from_ref(value.as_literal()?))
            }
            Expr::In(operand, values) => (operand, &**values),
            _ => return None,
        };
        let first_operand = *subject.get_or_insert(operand);
        if first_operand != operand || operand.is_volatile() || operand.data_type().is_nested() {
            return None;
        }
        list.extend_from_slice(values);
    }
    Some(simplify_in(Expr::clone(subject?), list))
}

/// The negation of `negated`, pushed down as far as it goes.
fn simplify_not(negated: Expr) -> Expr {
    let negate_all = |terms: Vec<Expr>| terms.into_iter().map(simplify_not).collect();
    match negated {
        Expr::Not(original) => *original,
        Expr::And(terms) => simplify_or(negate_all(terms)),
        // This stays whole, to be one lookup.
        Expr::Or(terms) if is_list_of_tuples(&terms) => Expr::Or(terms).negated(),
        Expr::Or(terms) => simplify_and(negate_all(terms)),
        Expr::Compare(comparison, left, right) if let Some(opposite) = comparison.opposite() => {
            Expr::Compare(opposite, left, right)
        }
        other => other.negated().folded(),
    }
}

/// The value that `cast` turns into `value`, if it is a widening cast and there is one.
fn narrowed(cast: &Call, value: &ScalarValue) -> Option<ScalarValue> {
    let build_inverse = cast.function.build_inverse?;
    let narrow = apply_kernel(&build_inverse(cast).ok()?, value)?;
    let widened_again = apply_kernel(&cast.kernel().ok()?, &narrow)?;
    (widened_again == *value).then_some(narrow)
}

fn apply_kernel(kernel: &Kernel, value: &ScalarValue) -> Option<ScalarValue> {
    let operand = Operand::varying(value.to_array().ok()?);
    let result = kernel(&[operand], 1).ok()?;
    ScalarValue::try_from_array(&result, 0).ok()
}

/// Puts a literal on the right, and moves the comparison under a widening cast.
fn simplify_comparison(comparison: Comparison, left: Expr, right: Expr) -> Expr {
    if left.as_literal().is_some() && right.as_literal().is_none() {
        return simplify_comparison(comparison.mirrored(), right, left);
    }
    if right.is_null_literal() {
        return match comparison {
            Comparison::NullSafeEq => left.missing(),
            _ => Expr::null(Type::Boolean),
        };
    }
    if let Expr::Call(cast, operands) = &left
        && let Some(value) = right.as_literal()
        && let Some(narrow) = narrowed(cast, value)
    {
        let operand = operands[0].clone();
        let literal = Expr::Literal(narrow, operand.data_type());
        return simplify_comparison(comparison, operand, literal);
    }
    left.compare(comparison, right)
}

fn simplify_in(operand: Expr, values: Vec<ScalarValue>) -> Expr {
    if let Expr::Call(cast, operands) = &operand
        && let Some(narrow) = values.iter().map(|value| narrowed(cast, value)).collect()
    {
        return simplify_in(operands[0].clone(), narrow);
    }
    let data_type = operand.data_type();
    let distinct = values.into_iter().unique().collect_vec();
    match distinct.as_slice() {
        [only] => operand.equals(Expr::Literal(only.clone(), data_type)),
        values => Expr::In(Box::new(operand), values.into()),
    }
}

/// Drops the branches that no row takes.
fn simplify_case(branches: Vec<(Expr, Expr)>, mut otherwise: Expr) -> Expr {
    let mut kept = Vec::new();
    for (when, then) in branches {
        if when.as_boolean() == Some(true) {
            otherwise = then;
            break;
        }
        if when.as_literal().is_none() {
            kept.push((when, then));
        }
    }
    if kept.is_empty() {
        otherwise
    } else {
        Expr::Case(kept, Box::new(otherwise))
    }
}
