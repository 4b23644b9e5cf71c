//! Builds an identity from relations, joins and conditions, which may come in any order.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::mem::discriminant;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::block::Block;
use super::term::{Term, UseId, hash, hash_unordered};
use super::{Identifier, Identity, short_hash};
use crate::expr::{AggregateCall, Column, Comparison, Constant, Expr, SortKey};
use crate::plan::{Join, JoinKind, Node, Plan};
use crate::statistics::history::{Subject, TableTag};

/// An identity in the making. A method that gives `None` has met something volatile or unknown.
pub struct Draft<'a> {
    identifier: &'a Identifier,
    pub(super) block: Block,
    pub(super) columns: HashMap<Column, Term>,
    pub(super) tables: BTreeSet<TableTag>,
    pub(super) order: Option<Term>,
    /// The values of the `Let`s around the expression at hand, the innermost last.
    locals: Vec<(u32, Term)>,
}

/// What the right side of a join has to offer. Duplicates mean nothing to a semi, anti or mark
/// join, so it does not matter whether the planner has removed them.
fn right_identity<'a>(join: &Join, right: &'a Plan) -> Option<&'a Identity> {
    if let Node::Aggregate { keys, calls } = &right.node
        && !join.kind.outputs_right()
        && calls.is_empty()
        && keys
            .iter()
            .map(Expr::as_column)
            .eq(right.columns.iter().map(Some))
    {
        return right_identity(join, right.input());
    }
    right.identity.as_deref()
}

fn attached_relation(join: &Join, right: &Identity) -> u64 {
    // A right outer join is attached as the left one that it mirrors.
    let kind = match &join.kind {
        JoinKind::Right => &JoinKind::Left,
        other => other,
    };
    hash((discriminant(kind), right.subject.fingerprint))
}

/// What `plan` adds to the [relations](Subject::relations) of a join. It is the right side of
/// `attachment`, or else an input of an inner join.
pub fn relations_of(plan: &Plan, attachment: Option<&Join>) -> Option<Vec<u32>> {
    let Some(join) = attachment else {
        return Some(plan.identity.as_ref()?.subject.relations.clone());
    };
    let relation = attached_relation(join, right_identity(join, plan)?);
    Some(vec![short_hash(relation)])
}

impl<'a> Draft<'a> {
    pub fn new(identifier: &'a Identifier) -> Self {
        Self {
            identifier,
            block: Block::default(),
            columns: HashMap::default(),
            tables: BTreeSet::new(),
            order: None,
            locals: Vec::new(),
        }
    }

    /// Joins every row of `plan` to every row so far.
    pub fn add(&mut self, plan: &Plan) -> Option<()> {
        let identity = plan.identity.as_ref()?;
        self.block.add_block(&identity.block);
        self.tables.extend(&identity.subject.tables);
        self.columns.extend(identity.columns.clone());
        Some(())
    }

    /// Adds a use of `relation`, which has the columns of `identity` and none of its parts.
    pub(super) fn add_whole(&mut self, relation: u64, identity: &Identity) -> UseId {
        let id = self.block.add_relation(relation);
        self.tables.extend(&identity.subject.tables);
        for (column, term) in &identity.columns {
            let whole = Term::column(id, identity.labels.resolve(term));
            self.columns.insert(column.clone(), whole);
        }
        id
    }

    /// Adds the right side of a left outer, semi, anti or mark join.
    ///
    /// Such a join gives the same whether it comes before or after the inner joins and the filters
    /// of its left side. So it is one more relation in the block, with a condition of its own kind.
    pub fn attach(&mut self, join: &Join, right: &Plan) -> Option<()> {
        let right = right_identity(join, right)?;
        let id = self.add_whole(attached_relation(join, right), right);
        let mut parts = self.join_conditions(join)?;
        parts.push(Term::column(id, "attached"));
        self.block.add_condition(Term::unordered("on", &parts));
        if let JoinKind::Mark(mark) = &join.kind {
            self.columns.insert(mark.clone(), Term::column(id, "mark"));
        }
        Some(())
    }

    pub(super) fn join_conditions(&mut self, join: &Join) -> Option<Vec<Term>> {
        let conditions = join.conditions.iter();
        self.terms(conditions.filter(|condition| !condition.is_recheck()))
    }

    /// Keeps the rows that meet `condition`.
    pub fn restrict(&mut self, condition: &Expr) -> Option<()> {
        match condition.unguarded() {
            // Its tentative copy has dropped the rows already.
            _ if condition.is_recheck() => {}
            Expr::Compare(comparison, left, right) => {
                let (left, right) = (self.term(left)?, self.term(right)?);
                if right.is_constant() {
                    self.block.add_test(left, hash((comparison, right.shape)));
                } else if left.is_constant() {
                    let test = hash((comparison.mirrored(), left.shape));
                    self.block.add_test(right, test);
                } else if *comparison == Comparison::Eq {
                    self.block.add_equality(left, right);
                } else {
                    self.block.add_condition(compared(*comparison, left, right));
                }
            }
            Expr::In(value, list) => {
                let value = self.term(value)?;
                self.block.add_test(value, hash_list(list));
            }
            other => {
                let term = self.term(other)?;
                self.block.add_condition(term);
            }
        }
        Some(())
    }

    pub fn finish(self) -> Arc<Identity> {
        let (fingerprint, labels) = self.block.fingerprint();
        let subject = Subject {
            fingerprint,
            tables: self.tables.into_iter().collect(),
            relations: self.block.relations().map(short_hash).sorted().collect(),
        };
        Arc::new(Identity {
            subject,
            block: self.block,
            labels,
            columns: self.columns,
            order: self.order,
        })
    }
}

/// Expressions, in terms of the columns so far.
impl Draft<'_> {
    pub(super) fn term(&mut self, expr: &Expr) -> Option<Term> {
        Some(match expr {
            Expr::Column(column) => self.columns.get(column)?.clone(),
            Expr::Literal(value, data_type) => Term::constant((value, data_type)),
            Expr::Parameter(parameter) => {
                let subquery = self.identifier.subqueries.get(&parameter.number)?;
                self.tables.extend(&subquery.tables);
                Term::constant(("subquery", subquery.value))
            }
            Expr::Compare(comparison, left, right) => {
                compared(*comparison, self.term(left)?, self.term(right)?)
            }
            Expr::In(value, list) => Term::ordered(hash_list(list), &[self.term(value)?]),
            Expr::And(terms) | Expr::Or(terms) => {
                Term::unordered(discriminant(expr), &self.terms(terms)?)
            }
            Expr::IsNull(_) | Expr::Not(_) | Expr::Case(..) => {
                Term::ordered(discriminant(expr), &self.terms(expr.children())?)
            }
            Expr::Call(call, operands) => {
                let has_volatile_lambda = matches!(
                    &call.constant,
                    Some(Constant::Lambda { body, .. }) if body.is_volatile()
                );
                if call.function.is_volatile || has_volatile_lambda {
                    return None;
                }
                let operands = self.terms(operands)?;
                if call.function.is_commutative {
                    Term::unordered(call, &operands)
                } else {
                    Term::ordered(call, &operands)
                }
            }
            Expr::Guarded(_, _, condition) => self.term(condition)?,
            Expr::Let(number, value, body) => {
                let value = self.term(value)?;
                self.locals.push((*number, value));
                let body = self.term(body);
                self.locals.pop();
                body?
            }
            Expr::Local(number, _) => {
                let (_, value) = self.locals.iter().rfind(|(local, _)| local == number)?;
                value.clone()
            }
        })
    }

    pub(super) fn terms<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Option<Vec<Term>> {
        exprs.into_iter().map(|expr| self.term(expr)).collect()
    }

    pub(super) fn call_term(&mut self, call: &AggregateCall) -> Option<Term> {
        // The expression that finishes a list reads columns of its own.
        if call.finish.is_some() {
            return None;
        }
        let operands = self.terms(call.operands.iter().chain(&call.filter))?;
        let flags = (call.distinct, call.ignore_nulls, call.filter.is_some());
        let function = (call.function, &call.returns, flags);
        Some(Term::ordered(function, &operands))
    }

    pub(super) fn order_term(&mut self, keys: &[SortKey]) -> Option<Term> {
        let values = self.terms(keys.iter().map(|key| &key.expr))?;
        let directions = keys.iter().map(|key| (key.descending, key.nulls_first));
        Some(Term::ordered(directions.collect_vec(), &values))
    }
}

/// The same for `a < b` as for `b > a`.
fn compared(comparison: Comparison, left: Term, right: Term) -> Term {
    match comparison {
        Comparison::Lt | Comparison::LtEq => Term::ordered(comparison, &[left, right]),
        Comparison::Gt | Comparison::GtEq => Term::ordered(comparison.mirrored(), &[right, left]),
        Comparison::Eq | Comparison::NotEq | Comparison::NullSafeEq => {
            Term::unordered(comparison, &[left, right])
        }
    }
}

fn hash_list(values: &[impl Hash]) -> u64 {
    hash(("in", hash_unordered(values.iter().map(hash).unique())))
}
