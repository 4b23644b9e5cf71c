//! A region as a hypergraph, and the rules that say which of its sets may be joined.
//!
//! Inner joins may be done in any order. The right side of a left outer, semi or anti join is one
//! leaf that is *attached*: it joins as the right input, alone, to any set that holds the leaves
//! which its condition reads. That allows these moves, where `*` is such a join:
//!
//! ```text
//! (A * R) JOIN B  =  (A JOIN B) * R        if R's condition does not read B
//! (A * R) * S     =  (A * S) * R           if neither condition reads the other's leaf
//! ```
//!
//! and forbids one that looks as harmless. `(A LEFT JOIN R) JOIN B ON coalesce(r.x, 0) = b.x` is
//! not `A LEFT JOIN (R JOIN B)`, which keeps the rows of A that find nothing in B. These are the
//! conflict rules of Moerkotte, Fender and Eich (2013) within a region. `costql/nesting/` has
//! those that reassociate two outer joins.

use itertools::Itertools;

use super::equivalence::{Classification, EquivalenceClass, classify};
use super::traversal::connected_parts;
use crate::expr::{Comparison, Expr};
use crate::optimizer::region::{JoinTree, Predicate, Region};
use crate::optimizer::set::LeafSet;
use crate::plan::Join;
use crate::plan::lookup::Lookup;

/// The leaves of a region, and what connects them.
pub struct JoinGraph {
    pub all: LeafSet,
    /// The keys of the inner joins.
    pub classes: Vec<EquivalenceClass>,
    /// For each leaf, the indices of its classes.
    pub(super) class_indices: Vec<Vec<usize>>,
    /// For each leaf, those that it shares a key with.
    pub key_neighbours: Vec<LeafSet>,
    /// The predicates that are not in a class.
    pub residuals: Vec<Predicate>,
    /// The connections other than keys, each in both directions.
    pub hyperedges: Vec<Hyperedge>,

    /// For each leaf, the join that attaches it, if it is attached.
    pub attachments: Vec<Option<Join>>,
    pub attached: LeafSet,
    /// For each attached leaf, the leaves that the left side of its join must hold.
    pub required: Vec<LeafSet>,
    /// The attached leaves, each after those that it requires.
    pub attachment_order: Vec<usize>,
}

/// Connects any set that holds all of `from` to any set that holds all of `to`.
#[derive(Clone, Copy)]
pub struct Hyperedge {
    pub from: LeafSet,
    pub to: LeafSet,
}

impl JoinGraph {
    pub fn new(region: &Region) -> JoinGraph {
        let all = LeafSet::below(region.leaves.len());
        let attached: LeafSet = region
            .attachments
            .iter()
            .positions(Option::is_some)
            .collect();
        let Classification { classes, residuals } = classify(region, attached);

        let mut class_indices = Vec::new();
        let mut key_neighbours = Vec::new();
        let mut required = Vec::new();
        for leaf in all.members() {
            let indices = classes
                .iter()
                .positions(|class| class.leaves.contains(leaf))
                .collect_vec();
            let in_classes = LeafSet::union_of(indices.iter().map(|index| classes[*index].leaves));
            class_indices.push(indices);
            key_neighbours.push(in_classes - LeafSet::single(leaf));
            required.push(required_leaves(region, leaf, all - attached));
        }

        let mut graph = JoinGraph {
            all,
            classes,
            class_indices,
            key_neighbours,
            residuals,
            hyperedges: Vec::new(),
            attachments: region.attachments.clone(),
            attached,
            attachment_order: order_attachments(attached, all - attached, &required),
            required,
        };
        graph.add_hyperedges();
        graph
    }

    fn add_hyperedges(&mut self) {
        for leaf in self.attached.members() {
            self.connect(self.required[leaf], LeafSet::single(leaf));
        }

        // A residual lets each leaf that it reads be joined to all the others together.
        let read_sets = self.residuals.iter().map(|predicate| predicate.leaves);
        for leaves in read_sets
            .filter(|leaves| leaves.len() > 1)
            .unique()
            .collect_vec()
        {
            for leaf in leaves.members().map(LeafSet::single) {
                self.connect(leaves - leaf, leaf);
            }
        }

        // Parts that nothing connects are joined by cross products, once each is complete.
        let islands = connected_parts(self.all, |set| self.adjacent(set));
        for [a, b] in islands.into_iter().array_combinations() {
            self.connect(a, b);
        }
    }

    /// Lets two sets be joined, if need be without a condition.
    pub fn connect(&mut self, a: LeafSet, b: LeafSet) {
        self.hyperedges.push(Hyperedge { from: a, to: b });
        self.hyperedges.push(Hyperedge { from: b, to: a });
    }

    /// The leaves that share a key with one of `set`, which may be in `set` themselves.
    pub fn key_neighbours_of(&self, set: LeafSet) -> LeafSet {
        LeafSet::union_of(set.members().map(|leaf| self.key_neighbours[leaf]))
    }

    /// The other leaves that share a key, a condition or a join with one of `set`.
    fn adjacent(&self, set: LeafSet) -> LeafSet {
        let edges = self
            .hyperedges
            .iter()
            .filter(|edge| edge.from.intersects(set));
        (self.key_neighbours_of(set) | LeafSet::union_of(edges.map(|edge| edge.to))) - set
    }

    /// The classes of a leaf, each with its index.
    pub fn classes_of(&self, leaf: usize) -> impl Iterator<Item = (usize, &EquivalenceClass)> {
        self.class_indices[leaf]
            .iter()
            .map(|index| (*index, &self.classes[*index]))
    }

    /// The expressions of `a` and of `b` for each key that the two leaves share.
    pub fn keys_between(&self, a: usize, b: usize) -> impl Iterator<Item = (&Expr, &Expr)> {
        self.classes_of(a)
            .filter(move |(_, class)| class.leaves.contains(b))
            .filter_map(move |(_, class)| class.member(a).zip(class.member(b)))
    }

    /// Whether a set is an attached leaf that has not been joined yet.
    pub fn is_lone_attachment(&self, set: LeafSet) -> bool {
        set.len() == 1 && self.attached.contains_all(set)
    }

    fn share_a_key(&self, a: LeafSet, b: LeafSet) -> bool {
        a.members()
            .any(|leaf| self.key_neighbours[leaf].intersects(b))
    }

    /// Whether a key or a hyperedge connects two sets.
    pub fn are_connected(&self, a: LeafSet, b: LeafSet) -> bool {
        let connects = |edge: &Hyperedge| a.contains_all(edge.from) && b.contains_all(edge.to);
        self.share_a_key(a, b) || self.hyperedges.iter().any(connects)
    }

    /// The conflict rules: an attached leaf joins only a set that holds what it requires, and
    /// that set is never just another attached leaf.
    pub fn can_join(&self, a: LeafSet, b: LeafSet) -> bool {
        match (self.is_lone_attachment(a), self.is_lone_attachment(b)) {
            (false, false) => true,
            (true, false) => b.contains_all(self.required[a.first()]),
            (false, true) => a.contains_all(self.required[b.first()]),
            (true, true) => false,
        }
    }

    /// Whether the join of two sets has an equality to hash or sort on.
    pub fn has_keys(&self, a: LeafSet, b: LeafSet) -> bool {
        self.share_a_key(a, b) || self.checks_any(a, b, is_equality)
    }

    /// Whether the join of two sets has a condition that a range or disjunctive join can look up.
    pub fn can_index(&self, a: LeafSet, b: LeafSet) -> bool {
        self.checks_any(a, b, Lookup::may_answer)
    }

    /// Whether the join of two sets has a condition outside the classes that passes `test`.
    fn checks_any(&self, a: LeafSet, b: LeafSet, test: fn(&Expr) -> bool) -> bool {
        if let Some(lone) = [a, b].into_iter().find(|set| self.is_lone_attachment(*set)) {
            let join = self.attachments[lone.first()].as_ref();
            return join.is_some_and(|join| join.conditions.iter().any(test));
        }

        let passes = |Predicate { condition, leaves }: &Predicate| {
            let is_checked_here =
                (a | b).contains_all(*leaves) && leaves.intersects(a) && leaves.intersects(b);
            is_checked_here && test(condition)
        };
        self.residuals.iter().any(passes)
    }

    /// The number of keys and other conditions that the join of two sets checks. An attached leaf
    /// must be on the right.
    pub fn condition_count(&self, left: LeafSet, right: LeafSet) -> usize {
        let own_conditions = match &self.attachments[right.first()] {
            Some(join) if right.len() == 1 => join.conditions.len(),
            _ => 0,
        };
        let spans = |leaves: LeafSet| leaves.intersects(left) && leaves.intersects(right);
        let keys = self.classes.iter().filter(|class| spans(class.leaves));
        let residuals = self.residuals.iter().map(|predicate| predicate.leaves);
        let residuals =
            residuals.filter(|leaves| spans(*leaves) && (left | right).contains_all(*leaves));
        own_conditions + keys.count() + residuals.count()
    }

    /// The region's predicates for this order: one equality for each class at each join, and the
    /// residuals.
    pub fn predicates_for(&self, tree: &JoinTree) -> Vec<Predicate> {
        let mut predicates = Vec::new();
        self.add_equalities(tree, &mut predicates);
        predicates.extend(self.residuals.iter().cloned());
        predicates
    }

    /// Adds the equalities of every join in a tree, and returns the tree's leaves.
    fn add_equalities(&self, tree: &JoinTree, predicates: &mut Vec<Predicate>) -> LeafSet {
        let JoinTree::Join(sides) = tree else {
            return tree.leaves();
        };
        let left = self.add_equalities(&sides[0], predicates);
        let right = self.add_equalities(&sides[1], predicates);
        for class in &self.classes {
            predicates.extend(class.predicate_between(left, right));
        }
        left | right
    }
}

fn is_equality(condition: &Expr) -> bool {
    matches!(
        condition.unguarded(),
        Expr::Compare(Comparison::Eq | Comparison::NullSafeEq, ..)
    )
}

/// The leaves that must be joined before an attached leaf can be: those that its join's conditions
/// read. If they read none, the join still needs a left side, and gets the first `unattached` leaf.
fn required_leaves(region: &Region, leaf: usize, unattached: LeafSet) -> LeafSet {
    let Some(join) = &region.attachments[leaf] else {
        return LeafSet::EMPTY;
    };
    let read = join
        .conditions
        .iter()
        .map(|condition| region.leaves_read(condition));
    let required = LeafSet::union_of(read) - LeafSet::single(leaf);
    if required.is_empty() {
        LeafSet::single(unattached.first())
    } else {
        required
    }
}

fn order_attachments(attached: LeafSet, unattached: LeafSet, required: &[LeafSet]) -> Vec<usize> {
    let mut order = Vec::new();
    let mut placed = unattached;
    while let Some(next) = (attached - placed)
        .members()
        .find(|leaf| placed.contains_all(required[*leaf]))
    {
        order.push(next);
        placed = placed | LeafSet::single(next);
    }
    order
}
