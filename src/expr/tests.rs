//! The shortcuts of evaluation give what a lazy evaluation of one row at a time gives, and fail
//! only if that does.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, StringViewArray};
use datafusion::scalar::ScalarValue;
use proptest::prelude::*;

use super::compile::{batch_of, evaluate_constant, schema_of};
use super::shared::CompiledList;
use super::{Column, Comparison, Expr};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::functions::Environment;

/// Evaluates an expression without columns, and no part of it that is not needed.
fn lazily(expr: &Expr) -> Result<ScalarValue> {
    match expr {
        Expr::Case(branches, otherwise) => {
            for (when, then) in branches {
                if lazily(when)? == true.into() {
                    return lazily(then);
                }
            }
            lazily(otherwise)
        }
        Expr::And(terms) | Expr::Or(terms) => {
            let decisive = matches!(expr, Expr::Or(_));
            let mut result = Some(!decisive);
            for term in terms {
                match lazily(term)? {
                    value if value == decisive.into() => return Ok(value),
                    value if value.is_null() => result = None,
                    _ => {}
                }
            }
            Ok(ScalarValue::Boolean(result))
        }
        _ => evaluate_constant(expr),
    }
}

/// Expressions of a number and a text that repeat their parts. Some fail on a zero or on a letter.
fn expressions(number: &Expr, text: &Expr) -> Vec<Expr> {
    let environment = Environment::default();
    let call = |name, operands| environment.call(name, operands).unwrap();
    let cast = |value: &Expr, target| environment.cast(value.clone(), &target).unwrap();
    let above = |value: &Expr, limit| value.clone().compare(Comparison::Gt, Expr::int(limit));

    let remainder = call("mod", vec![Expr::int(7), number.clone()]);
    let parsed = cast(text, Type::Int);
    let upper = call("upper", vec![text.clone()]);
    let is_digits = call("rlike", vec![upper.clone(), Expr::string("^[0-9]+$")]);
    let graded = |high: Expr, low: Expr, otherwise| {
        let branches = vec![(above(number, 2), high), (above(number, 0), low)];
        Expr::Case(branches, Box::new(otherwise))
    };
    let decimal = Type::Decimal(20, 2);
    vec![
        graded(number.clone(), remainder.clone(), Expr::null(Type::Int)),
        graded(
            Expr::string("high"),
            Expr::null(Type::String),
            Expr::string("none"),
        ),
        graded(
            text.clone(),
            Expr::string("a rather long word"),
            text.clone(),
        ),
        graded(
            cast(number, decimal.clone()),
            Expr::null(decimal.clone()),
            cast(&Expr::int(4), decimal),
        ),
        graded(
            Expr::double(0.5),
            cast(number, Type::Double),
            Expr::double(2.0),
        ),
        Expr::And(vec![
            above(number, 0),
            above(&remainder, 0),
            is_digits.clone(),
        ]),
        Expr::Or(vec![above(number, -1), is_digits.clone()]),
        Expr::And(vec![is_digits.clone(), above(&parsed, 5)]),
        parsed.clone().only_if(is_digits),
        cast(number, Type::String),
        upper,
        remainder,
        parsed,
    ]
}

proptest! {
    #![proptest_config(crate::seeded_cases(48))]

    #[test]
    fn fast_paths_of_a_batch_agree_with_its_rows(
        distinct_rows in prop::collection::vec(
            (
                prop::option::of(-2..5i32),
                prop::option::of(prop::sample::select(&["3", "12", "000000000000017", "x"][..])),
            ),
            1..8,
        ),
        picks in prop::collection::vec(any::<prop::sample::Index>(), 0..200),
        chosen in prop::collection::vec(any::<prop::sample::Index>(), 1..6),
    ) {
        let columns = [Column::new("number", Type::Int), Column::new("text", Type::String)];
        let all = expressions(&columns[0].expr(), &columns[1].expr());
        let exprs: Vec<Expr> = chosen.iter().map(|index| index.get(&all).clone()).collect();
        let rows: Vec<_> = picks.iter().map(|pick| *pick.get(&distinct_rows)).collect();

        let arrays: Vec<ArrayRef> = vec![
            Arc::new(rows.iter().map(|row| row.0).collect::<Int32Array>()),
            Arc::new(rows.iter().map(|row| row.1).collect::<StringViewArray>()),
        ];
        let batch = batch_of(schema_of(&columns), arrays, rows.len()).unwrap();
        let results = CompiledList::new(&exprs, &columns).unwrap().evaluate(&batch);

        let mut any_fails = false;
        for (row, (number, text)) in rows.iter().enumerate() {
            let values = [
                Expr::Literal((*number).into(), Type::Int),
                text.map_or(Expr::null(Type::String), Expr::string),
            ];
            for (position, expr) in exprs.iter().enumerate() {
                let expected = lazily(&expr.substituted(&columns, &values));
                any_fails |= expected.is_err();
                if let Ok(results) = &results {
                    let found = ScalarValue::try_from_array(&results[position], row).unwrap();
                    prop_assert_eq!(Ok(found), expected, "{}", expr);
                }
            }
        }
        prop_assert_eq!(results.is_err(), any_fails);
    }
}
