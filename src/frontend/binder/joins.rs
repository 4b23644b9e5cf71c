//! Joins as they are written: with a comma, ON, USING, NATURAL or LATERAL. They are planned in the
//! written order, which the optimizer may change.

use itertools::Itertools;

use super::deferred::Deferred;
use super::from::apply_alias;
use super::generators::reads_input;
use super::relation::{Field, Relation};
use super::scope::{Clause, Scope};
use super::{Binder, name_parts, point_at};
use crate::base::error::{Error, Result, bail};
use crate::base::types::same_name;
use crate::expr::{Column, Comparison, Expr};
use crate::frontend::sql::ast::{self, Ident, JoinConstraint, JoinOperator, TableFactor};
use crate::plan::decorrelate::{decorrelate, is_correlated};
use crate::plan::{Join, JoinKind, Plan, Side};

/// A join as it is written, without its left side.
struct JoinSyntax<'s> {
    kind: JoinKind,
    right: &'s TableFactor,
    constraint: &'s JoinConstraint,
    /// Whether it says CROSS JOIN.
    is_cross: bool,
}

impl<'s> JoinSyntax<'s> {
    fn comma(right: &'s TableFactor) -> Self {
        Self {
            kind: JoinKind::Inner,
            right,
            constraint: &JoinConstraint::None,
            is_cross: false,
        }
    }

    fn explicit(join: &'s ast::Join) -> Result<Self> {
        use JoinOperator::*;
        let (kind, constraint) = match &join.join_operator {
            Join(on) | Inner(on) | CrossJoin(on) => (JoinKind::Inner, on),
            Left(on) | LeftOuter(on) => (JoinKind::Left, on),
            Right(on) | RightOuter(on) => (JoinKind::Right, on),
            FullOuter(on) => (JoinKind::Full, on),
            Semi(on) | LeftSemi(on) => (JoinKind::Semi, on),
            Anti(on) | LeftAnti(on) => (JoinKind::Anti, on),
            _ => bail!(
                "PARSE_SYNTAX_ERROR",
                "Spark SQL has no such join: {}",
                join.to_string().trim()
            ),
        };
        let is_cross = matches!(join.join_operator, CrossJoin(_));
        Ok(Self {
            kind,
            right: &join.relation,
            constraint,
            is_cross,
        })
    }
}

/// A join whose sides are bound, while its constraint is being added.
struct PendingJoin {
    left: Relation,
    right: Relation,
    join: Join,
    /// The fields of both sides, with those that USING adds.
    fields: Vec<Field>,
}

impl PendingJoin {
    /// Joins the two sides.
    fn finish(mut self) -> Relation {
        if !self.join.kind.outputs_right() {
            self.fields
                .retain(|field| self.left.plan.columns.contains(&field.column));
        }
        self.join.hints = [self.left.hint, self.right.hint];
        Relation::new(self.left.plan.join(self.join, self.right.plan), self.fields)
    }
}

impl Binder<'_> {
    /// Binds one of the comma-separated items of FROM, and joins it to those `before` it. As in
    /// Spark, a comma binds no more loosely than JOIN, so ON sees the tables before the comma.
    pub(super) fn bind_joined_tables(
        &mut self,
        item: &ast::TableWithJoins,
        before: Option<Relation>,
    ) -> Result<Relation> {
        let mut relation = match before {
            Some(left) => self.bind_join(left, JoinSyntax::comma(&item.relation))?,
            None => self.bind_table_factor(&item.relation)?,
        };
        for join in &item.joins {
            relation = self.bind_join(relation, JoinSyntax::explicit(join)?)?;
        }
        Ok(relation)
    }

    fn bind_join(&mut self, mut left: Relation, syntax: JoinSyntax) -> Result<Relation> {
        let mut join = Join::new(syntax.kind, Vec::new());
        join.may_cross = syntax.is_cross;

        let right = match syntax.right {
            TableFactor::Function {
                lateral: true,
                name,
                args,
                alias,
                ..
            } if reads_input(name) && extends_left_rows(&join.kind, syntax.constraint) => {
                let left_fields = left.fields.clone();
                let is_outer = join.kind == JoinKind::Left;
                let generated = self.bind_table_function(name, args, left, is_outer)?;
                let mut relation = apply_alias(generated, alias.as_ref())?;
                relation.fields.splice(0..0, left_fields);
                if let JoinConstraint::On(condition) = syntax.constraint {
                    let mut scope = Scope::new(&relation.fields, Clause::From);
                    let conditions = self.bind_conjuncts(condition, "ON", &mut scope)?;
                    relation.plan = self.plan_filter(relation.plan, conditions, &mut scope)?;
                }
                return Ok(relation);
            }
            TableFactor::Derived { lateral: true, .. }
            | TableFactor::Function { lateral: true, .. }
                if matches!(join.kind, JoinKind::Inner | JoinKind::Left) =>
            {
                let mut right = self.bind_lateral_subquery(&left, syntax.right)?;
                let decorrelated = decorrelate(right.plan, &mut left.plan, &mut self.shared)?;
                right.plan = decorrelated.plan;
                join.conditions = decorrelated.correlation;
                right
            }
            factor => self.bind_table_factor(factor)?,
        };

        self.check_join_in_step(&join.kind, [&left.plan, &right.plan])?;
        let fields = [&left.fields[..], &right.fields].concat();
        let pending = PendingJoin {
            left,
            right,
            join,
            fields,
        };
        match syntax.constraint {
            JoinConstraint::None => Ok(pending.finish()),
            JoinConstraint::On(condition) => self.join_on(pending, condition),
            JoinConstraint::Using(names) => {
                self.join_using(pending, &names.iter().flat_map(name_parts).collect_vec())
            }
            JoinConstraint::Natural => {
                let names = common_names(&pending.left, &pending.right);
                self.join_using(pending, &names)
            }
        }
    }

    /// Binds a subquery of FROM that may read the fields of `left`.
    fn bind_lateral_subquery(&mut self, left: &Relation, factor: &TableFactor) -> Result<Relation> {
        self.outer_fields.push(left.fields.clone());
        let right = self.bind_table_factor(factor);
        self.outer_fields.pop();

        let right = right?;
        if right.plan.has_expr(Expr::is_volatile) && !left.plan.has_at_most_one_row() {
            bail!(
                "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.NON_DETERMINISTIC_LATERAL_SUBQUERIES",
                "A LATERAL subquery cannot draw random values, since outer rows would share them."
            );
        }
        Ok(right)
    }

    fn join_on(&mut self, mut pending: PendingJoin, condition: &ast::Expr) -> Result<Relation> {
        let mut scope = Scope::new(&pending.fields, Clause::From);
        let conditions = self.bind_conjuncts(condition, "ON", &mut scope)?;

        // An inner join's condition can be a filter above it, where a subquery sees both sides.
        if pending.join.kind == JoinKind::Inner && !scope.deferred.is_empty() {
            let mut relation = pending.finish();
            relation.plan = self.plan_filter(relation.plan, conditions, &mut scope)?;
            return Ok(relation);
        }

        self.plan_deferred_on_sides(&mut pending.left.plan, &mut pending.right.plan, &mut scope)?;
        pending.join.conditions.extend(conditions);
        Ok(pending.finish())
    }

    /// Computes each deferred part of an outer join's condition on the side that it reads.
    fn plan_deferred_on_sides(
        &mut self,
        left: &mut Plan,
        right: &mut Plan,
        scope: &mut Scope,
    ) -> Result<()> {
        while let Some((placeholder, deferred)) = scope.deferred.last() {
            let reads_left = reads_side(deferred, left);
            if reads_left && reads_side(deferred, right) {
                return Err(Error::unsupported(
                    "a subquery in ON that reads both sides of an outer join",
                ));
            }
            let side = if reads_left { &mut *left } else { &mut *right };
            let placeholder = placeholder.expr();
            *side = self.plan_deferred(std::mem::take(side), [&placeholder], scope)?;
        }
        Ok(())
    }

    /// Joins on the equality of the columns that have these `names` on both sides. The result shows
    /// one field for each name, ahead of all others, and hides the two sides' own.
    fn join_using(&self, mut pending: PendingJoin, names: &[Ident]) -> Result<Relation> {
        let mut key_fields = Vec::new();
        let mut coalesced = Vec::new();
        for name in names {
            let left = using_column(&pending.left, Side::Left, name).map_err(point_at(name))?;
            let right = using_column(&pending.right, Side::Right, name).map_err(point_at(name))?;
            let equality = self.compare(left.expr(), Comparison::Eq, right.expr())?;
            pending.join.conditions.push(equality);

            let shown = if pending.join.kind == JoinKind::Right {
                &right
            } else {
                &left
            };
            let mut key = Field::new(declared_name(&pending.fields, shown, name), shown.clone());
            if pending.join.kind == JoinKind::Full {
                // Either side may be padded, so the key is whichever value is there.
                let either = self
                    .environment
                    .call("coalesce", vec![left.expr(), right.expr()])?;
                key.column = Column::new(key.name.as_str(), either.data_type());
                coalesced.push((key.column.clone(), either));
            }
            key_fields.push(key);

            for field in &mut pending.fields {
                let is_key = field.column == left || field.column == right;
                if is_key && same_name(&field.name, &name.value) {
                    field.hidden = true;
                }
            }
        }

        pending.fields.splice(0..0, key_fields);
        let mut relation = pending.finish();
        if !coalesced.is_empty() {
            relation.plan = relation.plan.with_columns(coalesced);
        }
        Ok(relation)
    }
}

/// Whether a LATERAL generator can extend each row of the left side, and needs no join. An outer
/// join with a condition must pad a row all of whose generated rows fail that, and so needs one.
fn extends_left_rows(kind: &JoinKind, constraint: &JoinConstraint) -> bool {
    match (kind, constraint) {
        (JoinKind::Inner, JoinConstraint::None | JoinConstraint::On(_)) => true,
        (JoinKind::Left, JoinConstraint::None) => true,
        (JoinKind::Left, JoinConstraint::On(ast::Expr::Value(value))) => {
            value.value == ast::Value::Boolean(true)
        }
        _ => false,
    }
}

fn reads_side(deferred: &Deferred, side: &Plan) -> bool {
    deferred
        .subquery()
        .is_some_and(|subquery| is_correlated(subquery, &side.columns))
        || deferred
            .exprs()
            .iter()
            .any(|expr| expr.reads_any(&side.columns))
}

/// The names on which a NATURAL join matches its sides.
fn common_names(left: &Relation, right: &Relation) -> Vec<Ident> {
    left.visible_fields()
        .filter(|field| {
            right
                .visible_fields()
                .any(|other| same_name(&other.name, &field.name))
        })
        .unique_by(|field| field.name.to_lowercase())
        .map(|field| Ident::new(&field.name))
        .collect()
}

/// The column that a name in USING stands for on one side of the join. Of several with that name,
/// Spark takes the first.
fn using_column(relation: &Relation, side: Side, name: &Ident) -> Result<Column> {
    let has_name = |field: &&Field| same_name(&field.name, &name.value);
    let Some(found) = relation.visible_fields().find(has_name) else {
        let side = if side == Side::Left { "left" } else { "right" };
        bail!(
            "UNRESOLVED_USING_COLUMN_FOR_JOIN",
            "The {side} side of the join has no column `{}`.",
            name.value
        );
    };
    Ok(found.column.clone())
}

/// The name of `column` in its table's upper and lower case, which may differ from the `written`
/// one.
fn declared_name(fields: &[Field], column: &Column, written: &Ident) -> String {
    let is_named =
        |field: &&Field| field.column == *column && same_name(&field.name, &written.value);
    match fields.iter().find(is_named) {
        Some(field) => field.name.clone(),
        None => written.value.clone(),
    }
}
