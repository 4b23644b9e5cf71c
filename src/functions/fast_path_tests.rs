//! Each quick way to compute a function gives what the general way, or a plain model, gives.

use std::sync::Arc;

use chrono::{DateTime, Timelike};
use datafusion::arrow::array::{Decimal128Array, ListArray};
use datafusion::arrow::datatypes::{Int32Type, i256};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use proptest::prelude::*;

use super::Environment;
use super::arithmetic::Operator;
use super::digits::Rounding;
use super::rounding::round_double;
use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::text::{float_text, json_string, parse_decimal, scalar_text};
use crate::base::types::time::Zone;
use crate::expr::compile::{Frame, evaluate_constant};
use crate::expr::{Column, Expr};

fn call(name: &str, operands: Vec<Expr>) -> Expr {
    Environment::default().call(name, operands).unwrap()
}

fn cast(value: Expr, target: Type) -> Expr {
    Environment::default().cast(value, &target).unwrap()
}

fn text_of(expr: &Expr) -> Option<String> {
    scalar_text(
        &evaluate_constant(expr).unwrap(),
        &expr.data_type(),
        Zone::UTC,
    )
    .unwrap()
}

/// The result of `build`, when the literals that `varying` marks are columns. The batch is a slice,
/// of the second of two rows.
fn with_columns(
    literals: [Expr; 2],
    varying: [bool; 2],
    build: impl Fn(Expr, Expr) -> Expr,
) -> Result<ScalarValue> {
    let columns = literals.each_ref().map(Column::holding);
    let arrays = literals.each_ref().map(|literal| {
        let array = literal.as_literal().unwrap().to_array_of_size(2).unwrap();
        array.slice(1, 1)
    });
    let [left, right] = [0, 1].map(|position| match varying[position] {
        true => columns[position].expr(),
        false => literals[position].clone(),
    });
    let frame = Frame::new(columns.to_vec(), arrays.to_vec(), 1)?;
    let result = frame.evaluate(&build(left, right))?;
    Ok(ScalarValue::try_from_array(&result, 0)?)
}

/// Doubles of few digits, which are often ties, and their neighbours, and any others.
fn doubles() -> impl Strategy<Value = f64> {
    let short =
        (any::<i64>(), 0..63, -12..6, -1..=1i64).prop_map(|(bits, shift, exponent, step)| {
            let x: f64 = format!("{}5e{exponent}", bits >> shift).parse().unwrap();
            f64::from_bits(x.to_bits().wrapping_add_signed(step))
        });
    prop_oneof![4 => short, 1 => any::<u64>().prop_map(f64::from_bits)]
}

/// Integers of every length, and those at the edge of 64 bits.
fn unscaled_values() -> impl Strategy<Value = i128> {
    let of_any_length = (any::<i128>(), 28..128).prop_map(|(bits, shift)| bits >> shift);
    let edges = vec![i64::MAX.into(), i64::MIN.into(), 1 << 63, -1, 0];
    prop_oneof![4 => of_any_length, 1 => prop::sample::select(edges)]
}

fn decimal(unscaled: i128, scale: u8) -> Expr {
    let value = ScalarValue::Decimal128(Some(unscaled), 38, scale as i8);
    Expr::Literal(value, Type::Decimal(38, scale))
}

fn array_of(elements: &[Option<i32>]) -> Expr {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(elements.to_vec())]);
    let (_, offsets, values, nulls) = list.into_parts();
    let list = ListArray::new(Type::Int.list_field(), offsets, values, nulls);
    Expr::Literal(ScalarValue::List(Arc::new(list)), Type::array_of(Type::Int))
}

fn elements() -> impl Strategy<Value = Vec<Option<i32>>> {
    prop::collection::vec(prop::option::weighted(0.95, 0..24), 0..20)
}

proptest! {
    #![proptest_config(crate::seeded_cases(1000))]

    #[test]
    fn doubles_round_as_their_digits_do(x in doubles(), digits in -6..13) {
        for (name, rounding) in [("round", Rounding::HalfUp), ("bround", Rounding::HalfEven)] {
            let rounded = call(name, vec![Expr::double(x), Expr::int(digits)]);
            let expected = float_text(round_double(x, digits.into(), rounding));
            prop_assert_eq!(text_of(&rounded), Some(expected));
        }
        if x.abs() < 1e25 {
            let scale = digits.unsigned_abs() as u8;
            let expected = parse_decimal(&format!("{x:e}"), scale).unwrap();
            let converted = cast(Expr::double(x), Type::Decimal(38, scale));
            prop_assert_eq!(converted, decimal(expected, scale));
        }
    }

    #[test]
    fn numbers_are_written_and_read(x in doubles(), value in unscaled_values(), scale in 0..30u8) {
        prop_assert_eq!(text_of(&Expr::double(x)), Some(float_text(x)));
        let integer = value as i64;
        prop_assert_eq!(text_of(&Expr::bigint(integer)), Some(integer.to_string()));

        let text = text_of(&decimal(value, scale)).unwrap();
        let by_arrow = Decimal128Array::from(vec![value]).with_precision_and_scale(38, scale as i8);
        prop_assert_eq!(&text, &by_arrow.unwrap().value_as_string(0));
        for scale in [0, scale, scale + 3] {
            prop_assert_eq!(parse_decimal(&text, scale), parse_decimal(&format!("{text}e0"), scale));
        }
    }

    #[test]
    fn times_agree_with_the_calendar(micros in -(1i64 << 55)..1 << 57) {
        let time = DateTime::from_timestamp_micros(micros).unwrap();
        let instant = call("timestamp_micros", vec![Expr::bigint(micros)]);
        let shown = |format| Some(time.format(format).to_string());

        let full = time.format("%F %T%.6f").to_string();
        let trimmed = full.trim_end_matches('0').trim_end_matches('.');
        prop_assert_eq!(text_of(&instant), Some(trimmed.to_owned()));
        prop_assert_eq!(&cast(Expr::string(trimmed), Type::Timestamp), &instant);

        let pattern = Expr::string("yyyy-MM-dd HH:mm:ss.SSSSSS");
        let formatted = call("date_format", vec![instant.clone(), pattern.clone()]);
        prop_assert_eq!(formatted.as_text(), Some(&*full));
        prop_assert_eq!(&call("to_timestamp", vec![formatted, pattern]), &instant);

        let date = cast(instant.clone(), Type::Date);
        prop_assert_eq!(text_of(&date), shown("%F"));
        prop_assert_eq!(text_of(&cast(date, Type::Timestamp)), shown("%F 00:00:00"));
        let hour = call("date_trunc", vec![Expr::string("hour"), instant.clone()]);
        prop_assert_eq!(text_of(&hour), shown("%F %H:00:00"));
        let fields = [("hour", time.hour()), ("minute", time.minute()), ("second", time.second())];
        for (name, expected) in fields {
            prop_assert_eq!(call(name, vec![instant.clone()]), Expr::int(expected as i32));
        }
    }

    #[test]
    fn decimals_agree_with_wide_arithmetic(
        a in unscaled_values(),
        b in unscaled_values(),
        scales in [0..12u8, 0..12u8],
        varying in any::<[bool; 2]>(),
    ) {
        let power = |exponent: u8| i256::from_i128(10).wrapping_pow(exponent.into());
        let common = scales[0].max(scales[1]);
        let left = i256::from_i128(a) * power(common - scales[0]);
        let right = i256::from_i128(b) * power(common - scales[1]);
        let product = i256::from_i128(a) * i256::from_i128(b);
        // No quotient of these types keeps more decimals, so cutting the rest changes no rounding.
        let quotient = (left * power(20)).checked_div(right);
        for (operator, exact, exact_scale) in [
            (Operator::Divide, quotient, 20),
            (Operator::Add, Some(left + right), common),
            (Operator::Subtract, Some(left - right), common),
            (Operator::Remainder, left.checked_rem(right), common),
            (Operator::Multiply, Some(product), scales[0] + scales[1]),
        ] {
            let build = |left, right| Environment::default().arithmetic(left, operator, right).unwrap();
            let literals = [decimal(a, scales[0]), decimal(b, scales[1])];
            let returns = build(literals[0].clone(), literals[1].clone()).data_type();
            let (_, scale) = returns.as_decimal().unwrap();
            let expected = exact
                .and_then(|exact| parse_decimal(&format!("{exact}e-{exact_scale}"), scale))
                .filter(|value| value.unsigned_abs() < 10u128.pow(38))
                .map(|value| ScalarValue::Decimal128(Some(value), 38, scale as i8));
            prop_assert_eq!(with_columns(literals, varying, build).ok(), expected);
        }
    }

    #[test]
    fn integers_agree_with_checked_arithmetic(
        values in [unscaled_values(), unscaled_values()],
        varying in any::<[bool; 2]>(),
    ) {
        let [a, b] = values.map(|value| value as i64);
        let [c, d] = values.map(|value| value as i32);
        for (operator, wide, narrow) in [
            (Operator::Add, a.checked_add(b), c.checked_add(d)),
            (Operator::Subtract, a.checked_sub(b), c.checked_sub(d)),
            (Operator::Multiply, a.checked_mul(b), c.checked_mul(d)),
        ] {
            let build = |left, right| Environment::default().arithmetic(left, operator, right).unwrap();
            let found = with_columns([a, b].map(Expr::bigint), varying, build);
            prop_assert_eq!(found.ok(), wide.map(ScalarValue::from));
            let found = with_columns([c, d].map(Expr::int), varying, build);
            prop_assert_eq!(found.ok(), narrow.map(ScalarValue::from));
        }
    }

    #[test]
    fn separators_are_found_as_by_the_standard_library(
        text in prop::collection::vec(prop::sample::select(&['a', 'é', ','][..]), 0..12),
        separator in prop::sample::select(&[",", "é", "aa", "a,a"][..]),
        limit in -1..4,
    ) {
        let text = String::from_iter(text);
        let with = |name, last| call(name, vec![Expr::string(&text), Expr::string(separator), last]);
        prop_assert_eq!(with("replace", Expr::string("-")), Expr::string(text.replace(separator, "-")));

        let parts = text.split(separator).collect_vec();
        let second = parts.get(1).copied().unwrap_or_default();
        prop_assert_eq!(with("split_part", Expr::int(2)), Expr::string(second));
        prop_assert_eq!(with("split_part", Expr::int(-1)), Expr::string(parts[parts.len() - 1]));

        let grouped = Expr::string(format!("(?:{separator})"));
        let by_regex = call("split", vec![Expr::string(&text), grouped, Expr::int(limit)]);
        prop_assert_eq!(with("split", Expr::int(limit)), by_regex);

        let padded: String = text.chars().chain(separator.chars().cycle()).take(7).collect();
        let operands = vec![Expr::string(&text), Expr::int(7), Expr::string(separator)];
        prop_assert_eq!(call("rpad", operands), Expr::string(padded));
    }

    #[test]
    fn a_limit_changes_no_edit_distance_within_it(
        texts in prop::array::uniform2(prop::collection::vec(prop::sample::select(&['a', 'é'][..]), 0..9)),
        limit in -1..6,
    ) {
        let [a, b] = texts.map(String::from_iter);
        let edits = strsim::levenshtein(&a, &b) as i32;
        let found = call("levenshtein", vec![Expr::string(a), Expr::string(b), Expr::int(limit)]);
        prop_assert_eq!(found, Expr::int(if edits <= limit { edits } else { -1 }));
    }

    #[test]
    fn like_agrees_with_a_regular_expression(
        text in prop::collection::vec(prop::sample::select(&["a", "a", "é", "%", "\n"][..]), 0..6),
        pattern in prop::collection::vec(
            prop::sample::select(&[("a", "a"), ("a", "a"), ("é", "é"), ("%", ".*"), ("%", ".*"), ("_", "."), (r"\%", "%")][..]),
            0..6,
        ),
        is_varying in any::<bool>(),
    ) {
        let text = text.concat();
        let (pattern, regex): (String, String) = pattern.into_iter().unzip();
        let expected = regex::Regex::new(&format!("(?s)^{regex}$")).unwrap().is_match(&text);
        let build = |text, pattern| call("like", vec![text, pattern]);
        let found = with_columns([text, pattern].map(Expr::string), [true, is_varying], build);
        prop_assert_eq!(found, Ok(ScalarValue::from(expected)));
    }

    #[test]
    fn strings_of_json_survive(
        text in prop::collection::vec(
            prop_oneof![8 => Just('a'), 1 => prop::sample::select(&['"', '\\', '\n', ' ', '#', 'é'][..])],
            0..30,
        ),
    ) {
        let text = String::from_iter(text);
        let array = call("to_json", vec![call("array", vec![Expr::string(&text)])]);
        prop_assert_eq!(array, Expr::string(format!("[{}]", json_string(&text))));

        let json = format!(r#"{{"a": [], "a": [{{}}, {{"b": {}}}]}}"#, json_string(&text));
        let at = |path| call("get_json_object", vec![Expr::string(&json), Expr::string(path)]);
        prop_assert_eq!(at("$.a[1].b"), Expr::string(&text));
        prop_assert_eq!(at("$.a[*].b"), Expr::string(json_string(&text)));
    }

    #[test]
    fn arrays_are_searched_as_by_a_scan(
        first in elements(),
        second in elements(),
        wanted in 0..24,
        varying in any::<[bool; 2]>(),
    ) {
        let apply = |name, other: Expr| {
            let build = |left, right| call(name, vec![left, right]);
            with_columns([array_of(&first), other], varying, build).unwrap()
        };
        let position = first.iter().position(|element| *element == Some(wanted));
        let from_one = position.map_or(0, |position| position as i64 + 1);
        prop_assert_eq!(apply("array_position", Expr::int(wanted)), ScalarValue::from(from_one));
        let contains = Some(position.is_some()).filter(|found| *found || !first.contains(&None));
        prop_assert_eq!(apply("array_contains", Expr::int(wanted)), ScalarValue::from(contains));

        let (shared, unshared): (Vec<_>, Vec<_>) =
            first.iter().copied().unique().partition(|element| second.contains(element));
        for (name, expected) in [("array_intersect", &shared), ("array_except", &unshared)] {
            let found = apply(name, array_of(&second));
            prop_assert_eq!(Some(found), array_of(expected).as_literal().cloned());
        }
        let has_null = first.contains(&None) || second.contains(&None);
        let is_unknown = has_null && !first.is_empty() && !second.is_empty();
        let overlaps = Some(shared.iter().any(Option::is_some)).filter(|found| *found || !is_unknown);
        prop_assert_eq!(apply("arrays_overlap", array_of(&second)), ScalarValue::from(overlaps));
    }
}
