//! The keys and functional dependencies that are certain, because they follow from a plan's form.
//!
//! Nothing here comes from statistics or from a table's constraints, which nobody enforces. So a
//! rewrite may rely on it. The estimator has its own, looser view, in `optimizer/estimate/lineage.rs`.
//!
//! Some columns *determine* another if any two rows that agree in them agree in that too. Values agree
//! if GROUP BY would put them together, so NULL agrees with NULL. Each relation has a hidden column,
//! the *row*, which differs in all its rows. A *key* is a set of columns that determines the row.
//!
//! The rules for joins then need no keys of their own. A row of a join is a pair of its inputs' rows:
//!
//! ```text
//! SELECT * FROM (SELECT id AS a, id % 7 AS k FROM range(99)) l JOIN (SELECT DISTINCT b FROM t) r ON k = b
//!
//! a -> row of l -> k -> b -> row of r        row of l, row of r -> row
//! ```
//!
//! So `a` is a key of the join. Columns that a projection drops stay as hidden ones, and chains like
//! this can still pass through them.
//!
//! An outer join breaks the dependencies of the side that it pads. In `l LEFT JOIN (SELECT 1 AS c ...)`
//! the column `c` is no longer constant. And `SELECT DISTINCT b` may have a NULL of its own, which then
//! agrees with the padding although its other columns do not. Of that side, only the row still
//! determines anything.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};

use itertools::Itertools;

use super::{Join, JoinKind, Node, Plan};
use crate::base::types::Type;
use crate::expr::{AggregateFunction, Column, Comparison, Expr};

/// Stands for the values of a column, hidden or not. A plan's own [`Column`]s cannot, since an
/// operator may give new values to one that it has dropped.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Variable(u64);

struct Dependency {
    from: Vec<Variable>,
    to: Vec<Variable>,
}

/// What is certain of the output of one plan.
pub struct Keys {
    row: Variable,
    columns: HashMap<Column, Variable>,
    dependencies: Vec<Dependency>,
}

impl Variable {
    fn new() -> Variable {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Variable(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Whether values of a type that agree are the very same, so that no function can tell them apart.
/// That is not so for -0.0 and 0.0, and is not relied on for types with parts.
pub fn agrees_exactly(data_type: &Type) -> bool {
    let has_parts = data_type.is_nested() || matches!(data_type, Type::Variant);
    !has_parts && !data_type.is_floating() && *data_type != Type::CalendarInterval
}

/// Whether an expression has one value for all rows that agree in its columns.
pub fn is_function_of_columns(expr: &Expr) -> bool {
    let columns = expr.columns();
    let mut types = columns.iter().map(|column| &column.data_type);
    !expr.is_volatile() && types.all(agrees_exactly)
}

/// Asking.
impl Keys {
    /// Whether no two rows agree in all of `exprs`.
    pub fn is_key(&self, exprs: &[Expr]) -> bool {
        self.determined_by(exprs).contains(&self.row)
    }

    /// Whether rows that agree in all of `exprs` agree in `dependent` too.
    pub fn determines(&self, exprs: &[Expr], dependent: &Expr) -> bool {
        let known = self.determined_by(exprs);
        let read = match dependent.as_column() {
            Some(column) => self.columns.get(column).map(|variable| vec![*variable]),
            None => self.operands_of(dependent),
        };
        read.is_some_and(|read| read.iter().all(|variable| known.contains(variable)))
    }

    /// Whether a join's conditions let a row of the other side match at most one row of this one.
    pub fn matches_at_most_once(&self, conditions: &[Expr]) -> bool {
        let is_ours = |column: &Column| self.columns.contains_key(column);
        let fixed = conditions
            .iter()
            .flat_map(equalities)
            .filter(|(_, value)| !value.columns().iter().any(is_ours))
            .map(|(column, _)| column.expr());
        self.is_key(&fixed.collect_vec())
    }

    /// The closure of those of `exprs` that are columns.
    fn determined_by(&self, exprs: &[Expr]) -> HashSet<Variable> {
        let columns = exprs.iter().filter_map(Expr::as_column);
        let mut known: HashSet<Variable> = columns
            .filter_map(|column| self.columns.get(column).copied())
            .collect();
        let mut pending = self.dependencies.iter().collect_vec();
        loop {
            let pending_before = pending.len();
            pending.retain(|dependency| {
                let applies = dependency.from.iter().all(|from| known.contains(from));
                if applies {
                    known.extend(&dependency.to);
                }
                !applies
            });
            if pending.len() == pending_before {
                return known;
            }
        }
    }

    /// The variables that an expression is a function of, if it is one.
    fn operands_of(&self, expr: &Expr) -> Option<Vec<Variable>> {
        if !is_function_of_columns(expr) {
            return None;
        }
        let variable_of = |column: &Column| self.columns.get(column).copied();
        expr.columns().iter().map(variable_of).collect()
    }
}

/// Deriving.
impl Keys {
    pub fn of(plan: &Plan) -> Keys {
        crate::base::interrupt::checkpoint();
        let input = || Keys::of(plan.input());
        match &plan.node {
            Node::Range { .. } => Keys::unknown(&plan.columns).with_key(&plan.columns),
            Node::Values { rows, .. } if *rows <= 1 => Keys::unknown(&plan.columns).with_key(&[]),
            Node::Filter(conditions) => input().filtered(conditions),
            Node::Project(exprs) => input().projected(exprs, &plan.columns),
            // Each group is like any one of its rows, with the results added. So all that held for
            // the rows holds for the groups.
            Node::Aggregate { keys, .. } => {
                let (key_columns, results) = plan.columns.split_at(keys.len());
                let groups = input().projected(keys, key_columns);
                groups.with_key(key_columns).with_columns(results)
            }
            Node::Window {
                partition, calls, ..
            } => {
                let results = &plan.columns[plan.columns.len() - calls.len()..];
                let mut keys = input().with_columns(results);
                for (window, result) in calls.iter().zip(results) {
                    if window.call.function == AggregateFunction::RowNumber {
                        let exprs = partition.iter().cloned().chain([result.expr()]);
                        let key = exprs.map(|expr| keys.variable_for(&expr)).collect();
                        keys.add(key, vec![keys.row]);
                    }
                }
                keys
            }
            Node::Generate { .. } => {
                // The first added column is the element's position.
                let added = &plan.columns[plan.input().columns.len()..];
                let mut keys = input();
                let input_row = keys.row;
                keys.row = Variable::new();
                keys = keys.with_columns(added);
                keys.add(vec![keys.row], vec![input_row]);
                keys.add(vec![input_row, keys.columns[&added[0]]], vec![keys.row]);
                keys
            }
            Node::Limit {
                fetch: Some(0 | 1), ..
            } => input().with_key(&[]),
            Node::Limit { .. } | Node::Sort { .. } | Node::Repartition(_) => input(),
            Node::Join(join) => Keys::of_join(join, &plan.inputs[0], &plan.inputs[1]),
            Node::Union => Keys::of_union(plan),
            Node::Scan(_)
            | Node::Values { .. }
            | Node::Shared(_)
            | Node::Expand(_)
            | Node::Loop(_)
            | Node::LoopRead(_) => Keys::unknown(&plan.columns),
        }
    }

    fn unknown(columns: &[Column]) -> Keys {
        let keys = Keys {
            row: Variable::new(),
            columns: HashMap::new(),
            dependencies: Vec::new(),
        };
        keys.with_columns(columns)
    }

    fn add(&mut self, from: Vec<Variable>, to: Vec<Variable>) {
        self.dependencies.push(Dependency { from, to });
    }

    /// Adds columns of which nothing is known.
    fn with_columns(mut self, columns: &[Column]) -> Keys {
        let variables = columns.iter().map(|_| Variable::new()).collect_vec();
        let named = columns.iter().cloned().zip(variables.iter().copied());
        self.columns.extend(named);
        self.add(vec![self.row], variables);
        self
    }

    fn with_key(mut self, columns: &[Column]) -> Keys {
        let key = columns.iter().map(|column| self.columns[column]).collect();
        self.add(key, vec![self.row]);
        self
    }

    /// The variable of an expression that is evaluated once for each row.
    fn variable_for(&mut self, expr: &Expr) -> Variable {
        if let Some(variable) = expr.as_column().and_then(|column| self.columns.get(column)) {
            return *variable;
        }
        let variable = Variable::new();
        self.add(vec![self.row], vec![variable]);
        if let Some(operands) = self.operands_of(expr) {
            self.add(operands, vec![variable]);
        }
        if let Some(original) = widened_column(expr).and_then(|column| self.columns.get(column)) {
            self.add(vec![variable], vec![*original]);
        }
        variable
    }

    fn projected(mut self, exprs: &[Expr], columns: &[Column]) -> Keys {
        let variables = exprs.iter().map(|expr| self.variable_for(expr));
        let variables = variables.collect_vec();
        self.columns = columns.iter().cloned().zip(variables).collect();
        self
    }

    fn filtered(mut self, conditions: &[Expr]) -> Keys {
        for (column, value) in conditions.iter().flat_map(equalities) {
            if let Some(variable) = self.columns.get(&column).copied()
                && let Some(operands) = self.operands_of(&value)
            {
                self.add(operands, vec![variable]);
            }
        }
        self
    }

    fn of_join(join: &Join, left: &Plan, right: &Plan) -> Keys {
        let conditions = &join.conditions;
        match &join.kind {
            JoinKind::Semi | JoinKind::Anti | JoinKind::NullAwareAnti => Keys::of(left),
            JoinKind::Mark(mark) => Keys::of(left).with_columns(std::slice::from_ref(mark)),
            JoinKind::Inner => Keys::of(left).paired(Keys::of(right)).filtered(conditions),
            JoinKind::Left => Keys::of(left).left_joined(Keys::of(right), conditions),
            JoinKind::Right => Keys::of(right).left_joined(Keys::of(left), conditions),
            JoinKind::Full => Keys::of(left).padded().paired(Keys::of(right).padded()),
        }
    }

    fn paired(mut self, other: Keys) -> Keys {
        let rows = vec![self.row, other.row];
        self.row = Variable::new();
        self.columns.extend(other.columns);
        self.dependencies.extend(other.dependencies);
        self.add(vec![self.row], rows.clone());
        self.add(rows, vec![self.row]);
        self
    }

    /// What is left once a row of NULLs may have been added.
    fn padded(mut self) -> Keys {
        self.dependencies.clear();
        self.add(vec![self.row], self.columns.values().copied().collect());
        self
    }

    fn left_joined(mut self, right: Keys, conditions: &[Expr]) -> Keys {
        if right.matches_at_most_once(conditions) {
            self.add(vec![self.row], vec![right.row]);
            // Rows that agree in all that the conditions read find the same partner, or both none.
            if conditions.iter().all(is_function_of_columns) {
                let read = conditions.iter().flat_map(Expr::columns);
                let read = read.filter_map(|column| self.columns.get(&column).copied());
                self.add(read.collect(), vec![right.row]);
            }
        }
        self.paired(right.padded())
    }

    /// A union has a key if one of its columns is another constant in each input. The key is that
    /// column, and enough others to be a key of every input.
    fn of_union(union: &Plan) -> Keys {
        let keys = Keys::unknown(&union.columns);
        let is_tag = |position: &usize| {
            let constants: Option<Vec<&Expr>> = union
                .inputs
                .iter()
                .map(|input| constant_at(input, *position))
                .collect();
            constants
                .is_some_and(|constants| constants.iter().map(ToString::to_string).all_unique())
        };
        let Some(tag) = (0..union.columns.len()).find(is_tag) else {
            return keys;
        };

        let inputs = union.inputs.iter().map(|input| (input, Keys::of(input)));
        let inputs = inputs.collect_vec();
        let is_key_of_each = |positions: &[usize]| {
            inputs.iter().all(|(input, keys)| {
                let exprs = positions.iter().map(|at| input.columns[*at].expr());
                keys.is_key(&exprs.collect_vec())
            })
        };
        let mut positions = (0..union.columns.len()).collect_vec();
        if !is_key_of_each(&positions) {
            return keys;
        }
        // Results follow the keys that determine them, so the last columns are tried first.
        for spare in (0..union.columns.len()).rev().filter(|at| *at != tag) {
            let others = positions.iter().copied().filter(|at| *at != spare);
            let others = others.collect_vec();
            if is_key_of_each(&others) {
                positions = others;
            }
        }
        let key = positions.iter().map(|at| union.columns[*at].clone());
        keys.with_key(&key.collect_vec())
    }
}

/// The string or the integer that a projection gives one of its columns. Two of them agree only if
/// they are printed alike.
fn constant_at(plan: &Plan, position: usize) -> Option<&Expr> {
    let Node::Project(exprs) = &plan.node else {
        return None;
    };
    let expr = &exprs[position];
    let is_plain = matches!(expr.data_type(), Type::String | Type::Int | Type::BigInt);
    let is_written = expr.as_text().is_some() || expr.as_integer().is_some();
    (is_plain && is_written).then_some(expr)
}

/// The column that an expression is, perhaps cast from one integer type to a wider one.
fn widened_column(expr: &Expr) -> Option<&Column> {
    let column = expr.unwidened().as_column()?;
    let is_exact = column.data_type.is_integral() && expr.data_type().is_integral();
    (is_exact || expr.as_column().is_some()).then_some(column)
}

/// Each column that a condition ties to a value, which is the same whenever its own columns are. A
/// tentative condition ties nothing, since it may pass any row.
fn equalities(condition: &Expr) -> Vec<(Column, Expr)> {
    match condition {
        Expr::Compare(Comparison::Eq | Comparison::NullSafeEq, first, second) => {
            let ties = [(first, second), (second, first)].into_iter();
            ties.filter(|(_, value)| !value.is_volatile() && agrees_exactly(&value.data_type()))
                .filter_map(|(side, value)| {
                    Some((widened_column(side)?.clone(), Expr::clone(value)))
                })
                .collect()
        }
        Expr::IsNull(operand) => {
            let tie = |column: &Column| (column.clone(), Expr::null(column.data_type.clone()));
            operand.as_column().map(tie).into_iter().collect()
        }
        _ => Vec::new(),
    }
}
