//! Runs every order and strategy that the optimizer may choose for random joins, and compares the
//! rows. These tests are here since they need both the optimizer and the engine.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array};
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::types::Type;
use crate::base::types::text::value_text;
use crate::base::types::time::Zone;
use crate::engine::Program;
use crate::expr::{Column, Comparison, Expr};
use crate::optimizer::physical::plan_physically;
use crate::optimizer::{ConflictRules, every_order};
use crate::plan::{Join, JoinKind, Node, Plan, Query, Side, Strategy as JoinStrategy};

/// The number of strategies that a join with keys can have.
const STRATEGIES: usize = 7;

/// The number of random nests of outer joins. It is enough to show each rule at work.
const OUTER_CASES: u32 = 1500;

/// The rows of a table with two INT columns.
type Rows = Vec<[Option<i32>; 2]>;

/// The random numbers that make up one join.
#[derive(Clone, Copy, Debug)]
struct JoinChoice {
    kind: u8,
    condition: u8,
    left_column: usize,
    right_column: usize,
}

/// Two to four small tables, and the joins between them.
fn random_joins() -> impl Strategy<Value = (Vec<Rows>, Vec<JoinChoice>)> {
    let value = prop::option::weighted(0.8, 0..3);
    let table = prop::collection::vec(prop::array::uniform2(value), 0..5);
    let choice = (0..11u8, 0..9u8, 0..8usize, 0..8usize).prop_map(
        |(kind, condition, left_column, right_column)| JoinChoice {
            kind,
            condition,
            left_column,
            right_column,
        },
    );
    (
        prop::collection::vec(table, 2..5),
        prop::collection::vec(choice, 3),
    )
}

/// The same with mostly outer joins, many of whose conditions accept a padded row.
fn random_outer_joins() -> impl Strategy<Value = (Vec<Rows>, Vec<JoinChoice>)> {
    let kinds = prop::sample::select(vec![0, 0, 0, 2, 3, 3, 3, 3, 3, 4, 5, 6, 7]);
    let conditions = prop::sample::select(vec![0, 1, 2, 2, 3, 4, 5, 5]);
    let changes = prop::collection::vec((kinds, conditions), 3);
    let joins = random_joins().prop_filter("two joins", |(tables, _)| tables.len() > 2);
    (joins, changes).prop_map(|((tables, mut choices), changes)| {
        for (choice, (kind, condition)) in choices.iter_mut().zip(changes) {
            choice.kind = kind;
            choice.condition = condition;
        }
        (tables, choices)
    })
}

impl JoinChoice {
    fn kind(self) -> JoinKind {
        match self.kind {
            0 | 1 => JoinKind::Left,
            2 => JoinKind::Right,
            3 => JoinKind::Full,
            4 => JoinKind::Semi,
            5 => JoinKind::Anti,
            6 => JoinKind::Mark(Column::new("mark", Type::Boolean)),
            _ => JoinKind::Inner,
        }
    }

    fn conditions(self, left: &Plan, right: &Plan) -> Vec<Expr> {
        let a = int_column(left, self.left_column);
        let b = int_column(right, self.right_column);
        let other_left = int_column(left, self.right_column);
        let other_right = int_column(right, self.left_column);
        match self.condition {
            0 => vec![a.or_else(Expr::int(0)).equals(b)],
            1 => vec![a.compare(Comparison::Lt, b)],
            2 => vec![a.compare(Comparison::NullSafeEq, b)],
            3 => vec![a.equals(b), other_left.missing()],
            4 => vec![a.equals(b), other_left.equals(other_right)],
            _ => vec![a.equals(b)],
        }
    }
}

fn int_column(plan: &Plan, choice: usize) -> Expr {
    let columns = plan
        .columns
        .iter()
        .filter(|column| column.data_type == Type::Int)
        .collect_vec();
    columns[choice % columns.len()].expr()
}

fn table(rows: &Rows) -> Plan {
    let array = |column: usize| -> ArrayRef {
        Arc::new(rows.iter().map(|row| row[column]).collect::<Int32Array>())
    };
    let values = Node::Values {
        arrays: vec![array(0), array(1)],
        rows: rows.len(),
    };
    let columns = vec![Column::new("a", Type::Int), Column::new("b", Type::Int)];
    Plan::new(values, Vec::new(), columns)
}

/// Joins the tables in a tree whose shape, kinds and conditions `choices` decide.
fn written_plan(tables: &[Rows], choices: &[JoinChoice]) -> Plan {
    let mut plans = tables.iter().map(table).collect_vec();
    for choice in choices.iter().take(tables.len() - 1) {
        // One join in four takes the last two plans, which makes some trees bushy.
        let position = if choice.left_column % 4 == 3 {
            plans.len() - 2
        } else {
            0
        };
        let left = plans.remove(position);
        let right = plans.remove(position);
        let join = Join::new(choice.kind(), choice.conditions(&left, &right));
        plans.insert(position, left.join(join, right));
    }
    plans.remove(0)
}

/// Gives each join one of the strategies that it can have, picked by `choice`.
fn force_strategies(plan: &mut Plan, choice: usize) {
    for input in &mut plan.inputs {
        force_strategies(input, choice);
    }
    if let (Node::Join(join), [left, right]) = (&mut plan.node, &plan.inputs[..]) {
        let mut strategies = Side::BOTH.map(JoinStrategy::NestedLoop).to_vec();
        strategies.extend(Side::BOTH.map(JoinStrategy::Range));
        let (keys, _) = join.split(&left.columns, &right.columns);
        if !keys.is_empty() {
            strategies.extend(Side::BOTH.map(JoinStrategy::BroadcastHash));
            strategies.extend(Side::BOTH.map(JoinStrategy::ShuffledHash));
            strategies.push(JoinStrategy::SortMerge);
        }
        join.strategy = Some(strategies[choice % strategies.len()]);
    }
}

/// Runs a plan with the strategies that `choice` picks, and returns its rows as sorted text.
fn run(mut plan: Plan, choice: usize) -> Result<Vec<Vec<Option<String>>>> {
    force_strategies(&mut plan, choice);
    let columns = plan.columns.clone();
    let query = Query {
        plan,
        ..Query::default()
    };
    let mut settings = Settings::default();
    settings.set("costql.threads", "3")?;
    let physical = plan_physically(&query, &settings, None)?;

    let mut rows = Vec::new();
    for batch in Program::lower(&physical, &settings, None)?.start(&Default::default())? {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let cells = batch
                .columns()
                .iter()
                .zip(&columns)
                .map(|(array, column)| value_text(array, row, &column.data_type, Zone::UTC));
            rows.push(cells.collect::<Result<Vec<_>>>()?);
        }
    }
    rows.sort();
    Ok(rows)
}

/// Whether every order that `rules` allow gives the rows of the written one.
fn are_all_orders_right(plan: &Plan, rules: ConflictRules) -> bool {
    let orders = every_order(plan, rules);
    if orders.is_empty() {
        return true;
    }
    let expected = run(plan.clone(), 0).unwrap();
    let mut numbered = orders.into_iter().enumerate();
    numbered.all(|(choice, order)| run(order, choice).is_ok_and(|rows| rows == expected))
}

proptest! {
    #![proptest_config(crate::seeded_cases(200))]

    #[test]
    fn every_legal_order_and_strategy_gives_the_same_rows((tables, choices) in random_joins()) {
        let plan = written_plan(&tables, &choices);
        prop_assert!(are_all_orders_right(&plan, ConflictRules::All));
        prop_assert!((0..STRATEGIES).map(|choice| run(plan.clone(), choice).unwrap()).all_equal());
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(OUTER_CASES))]

    #[test]
    fn every_legal_nesting_gives_the_same_rows((tables, choices) in random_outer_joins()) {
        prop_assert!(are_all_orders_right(&written_plan(&tables, &choices), ConflictRules::All));
    }
}

/// Whether one of so many random `cases` gives wrong rows in an order that only `rules` allow.
fn some_order_goes_wrong(
    joins: impl Strategy<Value = (Vec<Rows>, Vec<JoinChoice>)>,
    cases: u32,
    rules: ConflictRules,
) -> bool {
    let config = ProptestConfig {
        max_shrink_iters: 0,
        ..crate::seeded_cases(cases)
    };
    let outcome = TestRunner::new(config).run(&joins, |(tables, choices)| {
        let plan = written_plan(&tables, &choices);
        let legal_orders = every_order(&plan, ConflictRules::All).len();
        if every_order(&plan, rules).len() == legal_orders || are_all_orders_right(&plan, rules) {
            Ok(())
        } else {
            Err(TestCaseError::fail("unsafe"))
        }
    });
    // A panic fails a case too, and must not pass for a wrong order.
    outcome.is_err_and(|failure| failure.to_string().contains("unsafe"))
}

/// The properties above are worth having only if they notice a missing rule.
#[test]
fn without_either_conflict_rule_some_order_goes_wrong() {
    for rules in [
        ConflictRules::WithoutLeftSideRule,
        ConflictRules::WithoutRequirementRule,
    ] {
        assert!(some_order_goes_wrong(random_joins(), 200, rules));
    }
}

#[test]
fn without_any_one_rule_on_nulls_some_nesting_goes_wrong() {
    let rules = ConflictRules::WITHOUT_A_NULL_RULE;
    let noticed =
        rules.map(|rules| some_order_goes_wrong(random_outer_joins(), OUTER_CASES, rules));
    assert_eq!(noticed, [true; 4]);
}
