//! Equivalence classes: the expressions that a region's equalities make equal.
//!
//! From `a.x = b.x AND b.x = c.x` follows `a.x = c.x`. With the three in one class, any two of the
//! tables can be joined first, and each join checks just one equality of the class.

use itertools::Itertools;

use crate::expr::{Comparison, Expr};
use crate::optimizer::region::{Predicate, Region};
use crate::optimizer::set::LeafSet;

/// Expressions that are equal in the region's output, one for each of some leaves.
pub struct EquivalenceClass {
    pub leaves: LeafSet,
    members: Vec<Member>,
    /// Set if the class is one equality that implies no other, since it can fail or matches NULLs.
    /// The join must check it as it is written.
    written: Option<Expr>,
}

/// An expression that reads one leaf.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Member {
    leaf: usize,
    expr: Expr,
}

/// A region's predicates, sorted into keys and the rest.
pub struct Classification {
    pub classes: Vec<EquivalenceClass>,
    pub residuals: Vec<Predicate>,
}

impl EquivalenceClass {
    /// The class of one predicate, if that is an equality between two leaves.
    fn from_predicate(region: &Region, predicate: &Predicate) -> Option<EquivalenceClass> {
        let Expr::Compare(Comparison::Eq | Comparison::NullSafeEq, left, right) =
            predicate.condition.unguarded()
        else {
            return None;
        };
        if predicate.leaves.len() != 2 {
            return None;
        }

        let member = |expr: &Expr| {
            let leaf = region.leaves_read(expr).members().exactly_one().ok()?;
            Some(Member {
                leaf,
                expr: expr.clone(),
            })
        };
        let is_transitive = matches!(predicate.condition, Expr::Compare(Comparison::Eq, ..));
        Some(EquivalenceClass {
            leaves: predicate.leaves,
            members: vec![member(left)?, member(right)?],
            written: (!is_transitive).then(|| predicate.condition.clone()),
        })
    }

    /// The expression that a leaf has in this class.
    pub fn member(&self, leaf: usize) -> Option<&Expr> {
        let member = self.members.iter().find(|member| member.leaf == leaf)?;
        Some(&member.expr)
    }

    /// The one equality by which a join of two sets checks this class, if it has leaves in both.
    pub fn predicate_between(&self, left: LeafSet, right: LeafSet) -> Option<Predicate> {
        let left_leaf = (self.leaves & left).members().next()?;
        let right_leaf = (self.leaves & right).members().next()?;
        let condition = match &self.written {
            Some(written) => written.clone(),
            None => self
                .member(left_leaf)?
                .clone()
                .equals(self.member(right_leaf)?.clone()),
        };
        Some(Predicate {
            condition,
            leaves: LeafSet::from_iter([left_leaf, right_leaf]),
        })
    }

    /// Whether its equalities are plain ones, which imply others and match no NULL.
    pub fn is_transitive(&self) -> bool {
        self.written.is_none()
    }

    fn can_merge_with(&self, other: &EquivalenceClass) -> bool {
        self.is_transitive()
            && other.is_transitive()
            && self.leaves.intersects(other.leaves)
            && other
                .members
                .iter()
                .any(|member| self.members.contains(member))
    }

    /// Keeps one member for each leaf. Two members of one leaf become a predicate on that leaf.
    fn extract_local_equalities(&mut self) -> Vec<Predicate> {
        self.members
            .sort_by_cached_key(|member| (member.leaf, member.expr.to_string()));
        let equalities = self
            .members
            .iter()
            .tuple_windows()
            .filter(|(a, b)| a.leaf == b.leaf)
            .map(|(a, b)| Predicate {
                condition: a.expr.clone().equals(b.expr.clone()),
                leaves: LeafSet::single(a.leaf),
            })
            .collect();
        self.members.dedup_by_key(|member| member.leaf);
        equalities
    }
}

/// Finds the classes of a region, in an order that does not depend on how the query is written.
/// An equality that reads an `attached` leaf stays a residual, as it holds only above that join.
pub fn classify(region: &Region, attached: LeafSet) -> Classification {
    let mut classes = Vec::new();
    let mut residuals = Vec::new();
    for predicate in &region.predicates {
        match EquivalenceClass::from_predicate(region, predicate) {
            Some(class) if !class.leaves.intersects(attached) => merge_into(&mut classes, class),
            _ => residuals.push(predicate.clone()),
        }
    }

    for class in &mut classes {
        residuals.extend(class.extract_local_equalities());
    }
    classes.sort_by_cached_key(|class| (class.leaves, class.members[0].expr.to_string()));
    Classification { classes, residuals }
}

/// Adds a class, which absorbs those that share a member with it.
fn merge_into(classes: &mut Vec<EquivalenceClass>, mut class: EquivalenceClass) {
    let overlapping = classes
        .extract_if(.., |other| class.can_merge_with(other))
        .collect_vec();
    for other in overlapping {
        class.leaves = class.leaves | other.leaves;
        class.members.extend(other.members);
    }
    class.members = class.members.into_iter().unique().collect();
    classes.push(class);
}
