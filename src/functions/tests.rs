//! Checks that every function's bound call is plain data. Operands are drawn from a pool with a
//! fixed seed, and each draw that binds is sent through the wire format.

use std::hash::BuildHasher;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewArray};
use foldhash::HashSet;
use foldhash::fast::FixedState;
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::arithmetic::Operator;
use super::bitwise::{BIT_AND, BIT_OR, BIT_XOR};
use super::cast::OnFailure;
use super::collation::{Collation, UNCOLLATED};
use super::lambdas::{Arguments, Lambda};
use super::*;
use crate::base::types::{Length, Type};
use crate::base::wire;
use crate::expr::compile::{Frame, normalized};
use crate::expr::ordering::sort_value;
use crate::expr::{AggregateCall, Column, Comparison};

/// For each function and number of operands, the draws that are tried and those that are checked.
const TRIED_DRAWS: u64 = 1500;
const CHECKED_DRAWS: usize = 6;
const MAX_OPERANDS: u64 = 6;

fn environment(zone_name: &str) -> Environment {
    Environment {
        zone: Zone::parse(zone_name).unwrap(),
        zone_name: zone_name.to_owned(),
        ..Environment::default()
    }
}

/// Operands of many types, over a table of three rows.
struct Pool {
    environment: Environment,
    table: Frame,
    operands: Vec<Expr>,
}

impl Pool {
    fn new() -> Pool {
        let environment = environment("Asia/Tokyo");
        let number = Column::new("number", Type::String);
        let time = Column::new("time", Type::String);
        let texts = |first, second| -> ArrayRef {
            Arc::new(StringViewArray::from(vec![Some(first), None, Some(second)]))
        };
        let arrays = vec![
            texts("2", "11"),
            texts("2024-02-29 23:30:00", "1999-01-01 00:00:01"),
        ];
        let table = Frame::new(vec![number.clone(), time.clone()], arrays, 3).unwrap();

        let cast = |value: Expr, target: Type| environment.cast(value, &target).unwrap();
        let call = |name, operands| environment.call(name, operands).unwrap();
        let int = cast(number.expr(), Type::Int);
        let array = call("array", vec![int.clone(), Expr::int(2)]);
        let operands = vec![
            number.expr(),
            cast(number.expr(), Type::Double),
            cast(number.expr(), Type::Decimal(30, 2)),
            cast(time.expr(), Type::Date),
            cast(time.expr(), Type::Timestamp),
            cast(time.expr(), Type::TimestampNtz),
            cast(int.clone(), Type::DAY_TO_SECOND),
            call("isnull", vec![int.clone()]),
            call("array", vec![array.clone()]),
            call("map", vec![Expr::int(2), int.clone()]),
            call("struct", vec![int.clone()]),
            call("arrays_zip", vec![array.clone(), array.clone()]),
            cast(array.clone(), Type::array_of(Type::Float)),
            cast(number.expr(), Type::Binary),
            int,
            array,
            Expr::int(1),
            Expr::double(0.5),
            Expr::null(Type::Null),
            Expr::string("[1]"),
            call(
                "named_struct",
                vec![
                    Expr::string("start"),
                    cast(time.expr(), Type::Timestamp),
                    Expr::string("end"),
                    cast(time.expr(), Type::Timestamp),
                ],
            ),
            Expr::int(2),
            Expr::string("yyyy"),
            Expr::string("id INT"),
            Expr::string("second"),
            Expr::string("yearofweek"),
            Expr::string("dow_iso"),
            Expr::string("utf8_lcase"),
            Expr::string(r#""string""#),
            call("make_interval", vec![cast(number.expr(), Type::Int)]),
            cast(Expr::string("10:30:00"), Type::Time(6)),
        ];
        Pool {
            environment,
            table,
            operands,
        }
    }

    fn draw(&self, count: u64, seed: u64) -> Vec<Expr> {
        // The last draws repeat one operand, which chance may never do for a rare type.
        if let Some(operand) = self.operands.get((TRIED_DRAWS - 1 - seed) as usize) {
            return vec![operand.clone(); count as usize];
        }
        let pick = |position: u64| {
            let random = twox_hash::XxHash64::oneshot(seed, &position.to_le_bytes());
            self.operands[random as usize % self.operands.len()].clone()
        };
        (0..count).map(pick).collect()
    }

    /// A call's expression, and the aggregates that it reads. Nothing, if the call is invalid.
    fn bind(&self, name: &'static str, operands: Vec<Expr>) -> Option<(Expr, Vec<AggregateCall>)> {
        let (_, definition) = find(name).unwrap();
        let mut call = definition.invocation(name, operands, &self.environment);
        if matches!(definition.role, Role::WithinGroup { .. }) {
            call.order = vec![crate::expr::SortKey::ascending(self.operands[0].clone())];
        }
        let mut aggregates = Vec::new();
        let mut emit = |aggregate: AggregateCall| {
            let column = Column::new("aggregate", aggregate.returns.clone());
            aggregates.push(aggregate);
            column.expr()
        };
        let bound = match definition.kind {
            Kind::Scalar(bind) => bind(call),
            Kind::WithLambda(bind) => {
                let mut arguments = DrawnArguments(call.operands.clone());
                bind(call, &mut arguments)
            }
            Kind::Aggregate(bind) | Kind::Window(bind) => bind(call, &mut emit),
            _ => return None,
        };
        Some((bound.ok()?, aggregates))
    }

    fn assert_same_values(&self, expr: &Expr, copy: &Expr) {
        let values = |expr: &Expr| {
            self.table
                .evaluate(expr)
                .map_err(|error| error.message().to_owned())
        };
        assert_eq!(values(expr), values(copy), "{expr}");
    }
}

/// Where a function wants a lambda, a drawn operand is its body, and may capture a column.
struct DrawnArguments(Vec<Expr>);

impl Arguments for DrawnArguments {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn value(&mut self, position: usize) -> Result<Expr> {
        Ok(self.0[position].clone())
    }

    fn lambda(&mut self, position: usize, types: &[Type]) -> Result<Lambda> {
        let parameter = |data_type: &Type| Column::new("x", data_type.clone());
        Ok(Lambda {
            parameters: types.iter().map(parameter).collect(),
            body: self.value(position)?,
        })
    }
}

fn hash_of(value: &impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// The value as a worker would receive it, which must be equal and hash alike.
fn sent<T>(value: &T) -> T
where
    T: Serialize + DeserializeOwned + PartialEq + std::hash::Hash + std::fmt::Debug,
{
    let copy: T = wire::unpack(&wire::pack(value).unwrap()).unwrap();
    assert_eq!(&copy, value);
    assert_eq!(hash_of(&copy), hash_of(value), "{value:?}");
    copy
}

#[test]
fn every_named_function_survives_serialization() {
    let pool = Pool::new();
    let mut never_bound = Vec::new();
    for (name, definition) in all() {
        let mut checked = 0;
        for count in 0..=MAX_OPERANDS {
            let draws = (0..TRIED_DRAWS).map(|seed| pool.draw(count, seed));
            // Most functions refuse most numbers of operands, whatever the types.
            let arity_fits =
                |operands: &Vec<Expr>| match pool.environment.call(name, operands.clone()) {
                    Err(error) => !error.class().starts_with("WRONG_NUM_ARGS"),
                    Ok(_) => true,
                };
            let calls = draws
                .take_while(arity_fits)
                .filter_map(|operands| Some((pool.bind(name, operands.clone())?, operands)));
            for ((expr, aggregates), operands) in calls.take(CHECKED_DRAWS) {
                checked += 1;
                let copy = sent(&expr);
                assert_eq!(copy.to_string(), expr.to_string());
                sent(&aggregates);
                if aggregates.is_empty() && !expr.is_volatile() {
                    pool.assert_same_values(&expr, &copy);
                    let (bound_again, _) = pool.bind(name, operands).unwrap();
                    assert_eq!(bound_again, expr);
                    assert_eq!(hash_of(&bound_again), hash_of(&expr), "{expr}");
                }
            }
        }
        let is_planned_by_binder =
            matches!(definition.kind, Kind::Grouping(_) | Kind::Generator(_));
        if checked == 0 && !is_planned_by_binder {
            never_bound.push(name);
        }
    }
    assert!(
        never_bound.is_empty(),
        "no call was bound of {never_bound:?}"
    );
}

#[test]
fn every_unnamed_function_survives_serialization() {
    use Operator::*;
    let pool = Pool::new();
    let environment = &pool.environment;
    let mut with_legacy_intervals = environment.clone();
    with_legacy_intervals.semantics.has_legacy_intervals = true;
    let mut bound = Vec::new();
    for (left, right) in pool.operands.iter().cartesian_product(&pool.operands) {
        for operator in [
            Add,
            Subtract,
            Multiply,
            Divide,
            IntegerDivide,
            Remainder,
            PositiveRemainder,
        ] {
            bound.push(environment.arithmetic(left.clone(), operator, right.clone()));
        }
        for operator in [&BIT_AND, &BIT_OR, &BIT_XOR] {
            bound.push(environment.bitwise(left.clone(), operator, right.clone()));
        }
        for on_failure in [OnFailure::Fail, OnFailure::Null, OnFailure::FailInsert] {
            bound.push(environment.cast_or(left.clone(), &right.data_type(), on_failure));
        }
        bound.push(collections::element(
            environment,
            left.clone(),
            right.clone(),
        ));
        bound.push(collections::member(environment, left.clone(), "col1"));
        bound.push(environment.call("negative", vec![left.clone()]));
        bound.push(with_legacy_intervals.arithmetic(left.clone(), Subtract, right.clone()));
    }
    let mut exprs = bound.into_iter().flatten().collect_vec();

    let text = pool.operands[0].clone();
    let int = environment.cast(text.clone(), &Type::Int).unwrap();
    let array = environment.call("array", vec![int.clone()]).unwrap();
    let keyed =
        crate::expr::ordering::keyed(int.clone(), text.clone(), crate::expr::Notation::Call);
    let gap = environment.arithmetic(int.clone(), Subtract, int.clone());
    let is_near = gap.unwrap().compare(Comparison::Lt, int.clone());
    let difference = differences::Difference::implied_by(&is_near).remove(0);
    exprs.extend([
        difference.bound_on_minuend(),
        difference.bound_on_subtrahend(),
        partial_sums::repeated(int.clone(), Expr::bigint(3), Type::Decimal(38, 0)),
        internal::at_most_one(int.clone()),
        internal::frame_position(int.clone()),
        super::hive_hash(vec![int.clone()], environment).unwrap(),
        super::json::colon::bind_json_colon(environment, text.clone(), &[], "$").unwrap(),
        internal::type_name(int),
        Collation::named("UTF8_LCASE_RTRIM").unwrap().key(&text),
        UNCOLLATED.call(vec![text.clone()], Type::String),
        lengths::pad(text.clone(), &Length::Char(4)),
        normalized(&environment.cast(text, &Type::Double).unwrap()),
        sort_value(&array),
        crate::expr::ordering::carried(keyed, Type::String),
    ]);

    let mut seen = HashSet::default();
    for expr in &exprs {
        pool.assert_same_values(expr, &sent(expr));
        expr.contains(&mut |node| {
            if let Expr::Call(call, _) = node {
                seen.insert(call.function.id);
            }
            false
        });
    }
    for function in UNNAMED.iter().copied().flatten() {
        assert!(seen.contains(function.id), "{function:?} was not called");
    }
}

#[test]
fn names_and_ids_are_unique() {
    let names = all().map(|(name, _)| name).duplicates().collect_vec();
    assert!(names.is_empty(), "{names:?}");
    let ids = scalar_functions().duplicates().collect_vec();
    assert!(ids.is_empty(), "{ids:?}");
}

#[test]
fn random_calls_differ_but_their_copies_agree() {
    let pool = Pool::new();
    for seed in [vec![], vec![Expr::int(7)]] {
        let first = pool.environment.call("rand", seed.clone()).unwrap();
        let second = pool.environment.call("rand", seed).unwrap();
        assert_ne!(first, second);
        pool.assert_same_values(&first, &sent(&first));
    }
}

#[test]
fn calls_in_different_zones_differ() {
    let time = Column::new("time", Type::Timestamp);
    let hour_in = |zone| environment(zone).call("hour", vec![time.expr()]).unwrap();
    assert_eq!(hour_in("Asia/Tokyo"), hour_in("Asia/Tokyo"));
    assert_ne!(hour_in("Asia/Tokyo"), hour_in("Europe/Paris"));
}

#[test]
fn a_call_that_gains_a_literal_equals_one_that_was_bound_with_it() {
    let environment = environment("UTC");
    for (name, first_type, literal) in [
        ("mod", Type::Int, Expr::int(2)),
        ("rlike", Type::String, Expr::string("a")),
        ("date_format", Type::Timestamp, Expr::string("yyyy")),
    ] {
        let first = Column::new("first", first_type);
        let second = Column::new("second", literal.data_type());
        let bind = |operand| environment.call(name, vec![first.expr(), operand]).unwrap();

        let written = bind(literal.clone());
        let rewritten = bind(second.expr()).substituted(&[second], &[literal]);
        assert_eq!(rewritten, written);
        assert_eq!(hash_of(&rewritten), hash_of(&written), "{written}");
    }
}
