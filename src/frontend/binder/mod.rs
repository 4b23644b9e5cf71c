//! Turns a parsed query into a logical plan: resolves its names, and types its expressions by
//! Spark's rules. To *bind* a piece of syntax is to do this for that piece.
//!
//! # Terms
//!
//! - A *column* ([`Column`]) is an identity, made once by the operator that computes its values.
//!   Bound expressions refer to columns, never to names or positions.
//! - A *field* ([`Field`]) is a name under which the SQL text can reach a column. An alias gives a
//!   column another field, and changes nothing in the plan.
//! - A *relation* ([`Relation`](relation::Relation)) is a plan with its fields. Binding a table, a
//!   join or a query gives one.
//! - A *scope* ([`Scope`](scope::Scope)) belongs to one SELECT. It holds the fields that the
//!   SELECT's expressions can name, and collects the parts of those expressions that need
//!   operators of their own: aggregates, window functions and deferred parts.
//! - A *placeholder* is the column that stands for such a part in the bound expression. The
//!   operator that later computes the part outputs that same column.
//! - A *deferred* part ([`deferred`]) is a subquery that becomes a join, or a value that must be
//!   computed only once. It has no fixed place among the clauses, and is added to the plan just
//!   below the first operator that reads it.
//! - An *outer* column belongs to a query around the one being bound. A subquery that reads one is
//!   *correlated*.
//! - A *generator* ([`generators`]) is a function that makes rows, such as `explode`.
//!
//! # How a SELECT is bound
//!
//! ```sql
//! SELECT k, sum(x) + 1 AS total FROM t
//! WHERE x IN (SELECT y FROM u) GROUP BY k HAVING count(*) > 2 ORDER BY total
//! ```
//!
//! 1. FROM is bound to a relation ([`from`], [`joins`]): a scan of `t`, with the fields `t.k` and
//!    `t.x`. Those fields start the scope.
//! 2. WHERE is bound, and filters the plan. The IN is deferred, and since its placeholder is a
//!    whole condition, it becomes a semi join.
//! 3. The select list, GROUP BY, HAVING, QUALIFY and the sort keys are bound, in that order, all
//!    over the fields of FROM. Nothing is added to the plan yet, since any of them may call another
//!    aggregate. `sum(x) + 1` becomes `s + 1` and `count(*) > 2` becomes `c > 2`, where `s` and `c`
//!    are the placeholders of two calls that the scope keeps.
//! 4. The aggregate is added ([`aggregation`]), with the outputs `k`, `s` and `c`. In the
//!    expressions of step 3, each grouping key gives way to the aggregate's column for it. A column
//!    of FROM that is left after that is an error.
//! 5. HAVING, the windows, QUALIFY and a generator are added, in SQL's order ([`select`]).
//! 6. The select list is projected, and DISTINCT and the sorts are added ([`ordering`]).
//!
//! ```text
//! Sort [total]
//! +- Project [k, s + 1 AS total]
//!    +- Filter c > 2
//!       +- Aggregate [k], [sum(x) AS s, count(1) AS c]
//!          +- Semi join x = y
//!             :- Scan t
//!             +- Scan u
//! ```
//!
//! The finished plan holds no subquery inside an expression. An uncorrelated scalar subquery is a
//! plan of its own, whose value is a [`Parameter`]; every other subquery has become a join (see
//! [`decorrelate`](crate::plan::decorrelate)). [`Binder::bind`] ends with the passes that need the
//! whole plan.

mod aggregate_calls;
mod aggregation;
mod calls;
mod collations;
mod deferred;
mod existence_defaults;
mod expression;
mod from;
mod generators;
mod grouping;
mod hints;
mod joins;
mod lambdas;
mod literal;
mod naming;
mod negated_in;
mod ordering;
mod padding;
mod pipes;
mod pivot;
mod predicates;
mod query;
mod recursion;
mod relation;
mod row_expressions;
mod sampling;
mod scope;
mod select;
mod select_list;
mod set_operations;
mod sql_functions;
mod stars;
mod stored;
mod subquery;
mod time_windows;
mod values;
mod variables;
mod view_columns;
mod views;
mod windows;
mod written;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use crate::base::error::{Error, ErrorClass, Result, bail};
use crate::catalog::{Resolved, Resolver, View};
use crate::expr::{Column, Parameter};
use crate::frontend::sql::ast;
use crate::functions::Environment;
use crate::plan::{FromClause, FromItem, Plan, Query, SharedPlans};
use hints::PendingHint;
use relation::Field;
use views::{Cte, Reuse};

/// How deep expressions, subqueries and views may nest, all counted together.
const MAX_DEPTH: usize = 2_000;
/// How many tables and subqueries one query may read, with views and CTEs counted at each use.
const MAX_RELATIONS: usize = 20_000;

/// The state of binding one query, with all its subqueries and views.
pub struct Binder<'a> {
    resolver: &'a Resolver,
    environment: Environment,

    /// The common table expressions in scope, the innermost last.
    ctes: Vec<Rc<Cte>>,
    /// The fields of each query around the one being bound, the innermost last.
    outer_fields: Vec<Vec<Field>>,
    /// The scope of the HAVING clause whose subquery is being bound, for the aggregates that it gets.
    having_scope: Option<scope::Scope>,
    /// The join hints in scope.
    hints: Vec<PendingHint>,
    /// The qualified names of the views that are being bound, the innermost last.
    view_stack: Vec<String>,
    /// The innermost view, or body of a function, that is being bound.
    view: Option<View>,
    /// What the next use of each view must do, by the view's qualified name.
    view_reuse: HashMap<String, Reuse>,
    parameters: variables::Parameters,
    inlining: sql_functions::Inlining,
    session_reads: RefCell<stored::SessionReads>,
    /// The names that were made up for expressions without an alias.
    generated_names: HashSet<String>,
    /// Whether a COLLATE has been bound so far.
    has_collate: bool,

    /// What each table's name has stood for so far. A view comes after the tables that it reads.
    resolved: Vec<Resolved>,
    /// The uncorrelated scalar subqueries so far.
    subqueries: Vec<(Parameter, Plan)>,
    shared: SharedPlans,
    /// The FROM clauses so far, as they were written. `None` unless EXPLAIN has asked for them.
    from_clauses: Option<Vec<FromClause>>,
    /// The tables so far of the FROM clauses that are being bound, if those are kept. `None` stands
    /// for a table that cannot be written out again.
    from_items: Vec<Option<FromItem>>,

    depth: usize,
    relation_count: usize,

    /// Remarks for the user, such as that a hint was ignored.
    pub notices: Vec<String>,
}

impl<'a> Binder<'a> {
    pub fn new(resolver: &'a Resolver, environment: Environment) -> Self {
        Self {
            resolver,
            environment,
            ctes: Vec::new(),
            outer_fields: Vec::new(),
            having_scope: None,
            hints: Vec::new(),
            view_stack: Vec::new(),
            view: None,
            view_reuse: HashMap::new(),
            parameters: Default::default(),
            inlining: Default::default(),
            session_reads: Default::default(),
            generated_names: HashSet::new(),
            has_collate: false,
            subqueries: Vec::new(),
            shared: SharedPlans::default(),
            from_clauses: None,
            from_items: Vec::new(),
            depth: 0,
            relation_count: 0,
            notices: Vec::new(),
            resolved: Vec::new(),
        }
    }

    /// Says that the query is to define the view of this qualified name, and so may not read it.
    pub fn defining(mut self, view: String) -> Self {
        self.view_stack.push(view);
        self
    }

    /// Asks for the query's FROM clauses to be kept as they were written, for EXPLAIN's advice.
    pub fn keeping_from_clauses(mut self) -> Self {
        self.from_clauses = Some(Vec::new());
        self
    }

    /// Binds the query of a statement.
    pub fn bind(&mut self, query: &ast::Query) -> Result<Query> {
        let relation = self.bind_query(query)?;
        let mut query = Query {
            names: relation.names(),
            plan: relation.into_plan(),
            subqueries: std::mem::take(&mut self.subqueries),
            from_clauses: self.from_clauses.take().unwrap_or_default(),
            ..Query::default()
        };

        std::mem::take(&mut self.shared).finish(&mut query);
        negated_in::rewrite_negations(&mut query);
        self.apply_collations(&mut query)?;
        Ok(query)
    }

    /// Runs `bind` one level deeper. Every recursion passes here, which bounds the stack.
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            bail!(
                ErrorClass::QueryTooComplex,
                "Expressions, subqueries and views may nest at most {MAX_DEPTH} deep."
            );
        }
        crate::base::interrupt::checkpoint();
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }

    fn count_relation(&mut self) -> Result<()> {
        self.relation_count += 1;
        if self.relation_count > MAX_RELATIONS {
            bail!(
                ErrorClass::QueryTooComplex,
                "A query may read at most {MAX_RELATIONS} tables and subqueries, counting a view \
                 or CTE at each use."
            );
        }
        Ok(())
    }

    /// The columns of all the queries around the one being bound, and those that the parameters of
    /// a function stand for.
    fn outer_columns(&self) -> Vec<Column> {
        let fields = self.outer_fields.iter().flatten();
        let values = self.parameters.values.iter();
        let of_parameters = values.flat_map(|(_, value)| value.columns());
        let of_fields = fields.map(|field| field.column.clone());
        of_fields.chain(of_parameters).collect()
    }
}

/// The parts of a dotted name.
fn name_parts(name: &ast::ObjectName) -> Vec<ast::Ident> {
    name.0
        .iter()
        .filter_map(|part| part.as_ident().cloned())
        .collect()
}

/// A function that points an error at `name` in the statement's text.
fn point_at(name: &ast::Ident) -> impl Fn(Error) -> Error {
    let start = name.span.start;
    move |error| error.at(start.line, start.column)
}

/// The members of `(a, b)`. Any other expression counts as a tuple of one.
fn tuple_members(syntax: &ast::Expr) -> &[ast::Expr] {
    match syntax {
        ast::Expr::Tuple(members) => members,
        single => std::slice::from_ref(single),
    }
}

/// The operands of a run of one operator, as in `a OR b OR c`. The parser nests such a run to the
/// left, and it may be too long to recurse over.
fn chain_operands<'s>(
    mut syntax: &'s ast::Expr,
    operator: &ast::BinaryOperator,
) -> Vec<&'s ast::Expr> {
    let mut operands = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = syntax
        && op == operator
    {
        operands.push(&**right);
        syntax = left;
    }
    operands.push(syntax);
    operands.reverse();
    operands
}
