//! WITH RECURSIVE: binds a CTE that reads itself to a [`Loop`].

use std::rc::Rc;

use itertools::{Itertools, izip};

use super::Binder;
use super::relation::{Field, Relation};
use super::set_operations::require_comparable;
use super::views::Cte;
use crate::base::error::{Result, bail, error};
use crate::base::types::Type;
use crate::expr::Column;
use crate::frontend::sql::ast::{self, SetExpr, SetOperator, SetQuantifier};
use crate::plan::{JoinKind, Loop, LoopRead, Node, Plan, WantedRows};

/// What the name of a recursive CTE stands for.
#[derive(Clone, Default)]
pub enum SelfReference {
    /// Its own query is not being bound, so the name stands for all its rows.
    #[default]
    Outside,
    /// A part of its query other than the step is being bound, and may not use the name.
    Forbidden,
    /// The step is being bound, and the name stands for the previous round of the loop of this
    /// number. That has the anchor's fields.
    PreviousRound { number: usize, fields: Vec<Field> },
}

impl Binder<'_> {
    /// Binds a use of a CTE of WITH RECURSIVE, without its alias. It need not read itself.
    pub(super) fn bind_recursive_cte(&mut self, cte: &Cte) -> Result<Relation> {
        cte.self_reference.replace(SelfReference::Forbidden);
        let outer_cte_count = self.ctes.len();
        let relation = self.nested(|binder| binder.bind_definition(cte, &cte.syntax.query));
        self.ctes.truncate(outer_cte_count);
        cte.self_reference.replace(SelfReference::Outside);
        relation
    }

    /// Binds a use of `cte` inside its own query. Returns `None` if the use is outside it.
    pub(super) fn bind_self_reference(&self, cte: &Cte) -> Result<Option<Relation>> {
        match &*cte.self_reference.borrow() {
            SelfReference::Outside => Ok(None),
            SelfReference::Forbidden => Err(error!(
                "INVALID_RECURSIVE_CTE",
                "`{}` reads itself, so its query must be `anchor UNION ALL step` with no ORDER BY \
                 or LIMIT, and only the step may read it.",
                cte.name()
            )),
            SelfReference::PreviousRound { number, fields } => {
                let read = LoopRead {
                    number: *number,
                    name: cte.name().into(),
                    positions: (0..fields.len()).collect(),
                };
                let node = Node::LoopRead(read);
                Ok(Some(relation_like(fields, node, Vec::new())))
            }
        }
    }

    fn bind_definition(&mut self, cte: &Cte, query: &ast::Query) -> Result<Relation> {
        let has_later_clauses = query.order_by.is_some()
            || query.limit_clause.is_some()
            || !query.pipe_operators.is_empty();
        match &*query.body {
            _ if has_later_clauses => self.bind_query(query),
            SetExpr::Query(parenthesized) => {
                self.declare_ctes(query.with.as_ref())?;
                self.bind_definition(cte, parenthesized)
            }
            SetExpr::SetOperation {
                left,
                op: SetOperator::Union,
                set_quantifier,
                right,
            } => {
                self.declare_ctes(query.with.as_ref())?;
                self.bind_loop(cte, left, *set_quantifier, right)
            }
            _ => self.bind_query(query),
        }
    }

    fn bind_loop(
        &mut self,
        cte: &Cte,
        anchor: &SetExpr,
        quantifier: SetQuantifier,
        step: &SetExpr,
    ) -> Result<Relation> {
        // Each use of a CTE is counted as a relation, so a loop inside this one gets a higher number.
        let number = self.relation_count;
        let anchor = self.bind_query_body(anchor)?;
        let mut fields = anchor.visible_fields().cloned().collect_vec();
        for (field, alias) in izip!(&mut fields, &cte.syntax.alias.columns) {
            field.name = alias.name.value.clone();
        }
        cte.self_reference.replace(SelfReference::PreviousRound {
            number,
            fields: fields.clone(),
        });
        let step = self.bind_query_body(step)?;
        if !self.reads_loop(&step.plan, &[number]) {
            return self.combine(vec![anchor, step], SetOperator::Union, quantifier);
        }

        let anchor = anchor.into_plan();
        let step = self.conform_step(step.into_plan(), &anchor.columns, cte.name())?;
        // A new function's parameters may turn out to be constants, so each call is checked instead.
        let stand_ins = &self.inlining.stand_ins;
        let is_closed = |plan: &Plan| plan.is_self_contained_but_for(stand_ins);
        if !is_closed(&anchor) || !is_closed(&step) {
            bail!(
                "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.ACCESSING_OUTER_QUERY_COLUMN_IS_NOT_ALLOWED",
                "The recursive CTE `{}` cannot read columns of a query around it.",
                cte.name()
            );
        }
        let is_distinct = quantifier != SetQuantifier::All;
        if is_distinct {
            let types = anchor.columns.iter().map(|column| column.data_type.clone());
            require_comparable(&types.collect_vec(), SetOperator::Union)?;
        }
        let node = Node::Loop(Loop {
            number,
            name: cte.name().into(),
            is_distinct,
            max_rounds: cte.max_recursion_level(),
            wanted_rows: WantedRows::Unstated,
        });
        Ok(relation_like(&fields, node, vec![anchor, step]))
    }

    /// Casts the step's columns to the anchor's types. Those cannot be widened in turn, since the
    /// step was bound by them.
    fn conform_step(&self, step: Plan, anchor: &[Column], name: &str) -> Result<Plan> {
        let types: Vec<Type> = anchor
            .iter()
            .map(|column| column.data_type.clone())
            .collect();
        let common_types = self.wider_types(&types, &step, SetOperator::Union)?;
        for (position, column, common) in izip!(1.., anchor, common_types) {
            if column.data_type != common {
                bail!(
                    "CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE",
                    "Column {position} of `{name}` is {} in the anchor, and the step needs {}. \
                     Cast one to the type of the other.",
                    column.data_type.sql(),
                    common.sql()
                );
            }
        }
        self.cast_columns(step, anchor.iter().map(Column::twin).collect())
    }

    /// Whether `plan` reads the previous round of a recursive CTE whose step is being bound. Such a
    /// plan gives other rows in each round.
    pub(super) fn reads_previous_round(&self, plan: &Plan) -> bool {
        let number_in_step = |cte: &Rc<Cte>| match *cte.self_reference.borrow() {
            SelfReference::PreviousRound { number, .. } => Some(number),
            _ => None,
        };
        let numbers = self.ctes.iter().filter_map(number_in_step).collect_vec();
        !numbers.is_empty() && self.reads_loop(plan, &numbers)
    }

    fn reads_loop(&self, plan: &Plan, numbers: &[usize]) -> bool {
        self.shared.reaches(
            plan,
            |plan| matches!(&plan.node, Node::LoopRead(read) if numbers.contains(&read.number)),
        )
    }

    /// Refuses a self-reference in `input`, which is that of an operator that needs all its rows at
    /// once. It would get those of one round.
    pub(super) fn refuse_self_reference(&self, input: &Plan, place: &str) -> Result<()> {
        if self.reads_previous_round(input) {
            bail!(
                "INVALID_RECURSIVE_REFERENCE.PLACE",
                "A recursive CTE cannot read itself {place}."
            );
        }
        Ok(())
    }

    /// Refuses a self-reference on a side of a join whose lack of a match decides the output.
    pub(super) fn check_join_in_step(&self, kind: &JoinKind, sides: [&Plan; 2]) -> Result<()> {
        let [left, right] = sides;
        if matches!(kind, JoinKind::Right | JoinKind::Full) {
            self.refuse_self_reference(left, "on the side that an outer join pads")?;
        }
        match kind {
            JoinKind::Inner | JoinKind::Right => Ok(()),
            JoinKind::Left | JoinKind::Full => {
                self.refuse_self_reference(right, "on the side that an outer join pads")
            }
            _ => self.refuse_self_reference(right, "on the right of a semi or an anti join"),
        }
    }

    /// Frees the loops in `plan` from the setting that limits their rows, as LIMIT ALL does. As in
    /// Spark, it reaches through no sort and no other LIMIT.
    pub(super) fn allow_all_rows(&mut self, plan: &mut Plan) {
        match &mut plan.node {
            Node::Loop(recursion) => recursion.wanted_rows = WantedRows::All,
            Node::Sort { .. } | Node::Limit { fetch: Some(_), .. } => {}
            Node::Shared(read) if plan.inputs.is_empty() => {
                if let Node::Loop(recursion) = &mut self.shared.plan_mut(read.number).node {
                    recursion.wanted_rows = WantedRows::All;
                }
            }
            _ => {
                for input in &mut plan.inputs {
                    self.allow_all_rows(input);
                }
            }
        }
    }
}

/// A relation whose top is `node`, with a new column for each of `fields`.
fn relation_like(fields: &[Field], node: Node, inputs: Vec<Plan>) -> Relation {
    let renewed = |field: &Field| {
        Field::for_column(&Column::named(field.name.as_str(), &field.column.expr()))
    };
    let fields = fields.iter().map(renewed).collect_vec();
    let columns = fields.iter().map(|field| field.column.clone()).collect();
    Relation::new(Plan::new(node, inputs, columns), fields)
}
