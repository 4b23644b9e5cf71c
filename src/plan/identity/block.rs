//! Relations that are joined and filtered, in no particular order.
//!
//! # Telling the uses of one table apart
//!
//! ```sql
//! FROM trips t, cities a, cities b WHERE t.start = a.id AND t.end = b.id AND a.name = 'Oslo'
//! ```
//!
//! If a column were known by its table and its name alone, the trips from Oslo would have the
//! fingerprint of the trips to Oslo. Aliases and the order in FROM must not count either. So each
//! use of a relation gets a *label* from how it is used, by colour refinement (the one-dimensional
//! algorithm of Weisfeiler and Leman). A label starts as the relation's hash. While two are equal,
//! each is hashed together with the conditions that read it, and those with the labels of the uses
//! that they read. After one round, `a` is "a city that is called Oslo and starts a trip".
//!
//! Uses that stay alike are nearly always interchangeable. One of them is then singled out, and the
//! refinement goes on. In the end all labels differ, and the conditions are hashed in their terms.

use itertools::Itertools;

use super::term::{Term, UseId, hash, hash_unordered};

/// The rows of the product of some relations that meet some conditions.
#[derive(Clone, Default)]
pub struct Block {
    /// Each use of a relation with the relation's hash, in the order of their ids.
    uses: Vec<(UseId, u64)>,
    /// The sets of values that are all equal.
    classes: Vec<Vec<Term>>,
    /// The comparisons with constants: each value, with a hash of what it must pass.
    tests: Vec<(Term, u64)>,
    /// All other conditions.
    conditions: Vec<Term>,
}

/// A label for each use in a block, in the order of their ids. No two are equal.
#[derive(Clone)]
pub struct Labels(Vec<(UseId, u64)>);

impl Block {
    /// Adds a use of the relation that has this hash.
    pub fn add_relation(&mut self, relation: u64) -> UseId {
        let id = UseId::unique();
        self.uses.push((id, relation));
        id
    }

    /// Makes this the product of itself and `other`.
    pub fn add_block(&mut self, other: &Block) {
        self.uses.extend_from_slice(&other.uses);
        self.uses.sort_unstable();
        self.classes.extend_from_slice(&other.classes);
        self.tests.extend_from_slice(&other.tests);
        self.conditions.extend_from_slice(&other.conditions);
    }

    pub fn add_equality(&mut self, left: Term, right: Term) {
        let has_either = |class: &mut Vec<Term>| class.contains(&left) || class.contains(&right);
        let merged = self.classes.extract_if(.., has_either);
        let mut class = merged.flatten().collect_vec();
        class.extend([left, right]);
        class.sort_unstable();
        class.dedup();
        self.classes.push(class);
    }

    pub fn add_test(&mut self, value: Term, test: u64) {
        self.tests.push((value, test));
    }

    pub fn add_condition(&mut self, condition: Term) {
        self.conditions.push(condition);
    }

    /// The hash of the relation of each use.
    pub fn relations(&self) -> impl Iterator<Item = u64> {
        self.uses.iter().map(|(_, relation)| *relation)
    }

    /// Its fingerprint, and the labels that this was taken with. A lone relation without
    /// conditions keeps its own hash.
    pub fn fingerprint(&self) -> (u64, Labels) {
        let conditions = self.all_conditions();
        let mut labels = Labels(self.uses.clone());
        if let ([(_, relation)], []) = (&self.uses[..], &conditions[..]) {
            return (*relation, labels);
        }

        while let Some(tied) = labels.least_tied() {
            let distinct_before = labels.distinct_count();
            let refined = labels.refined(&conditions);
            if refined.distinct_count() > distinct_before {
                labels = refined;
            } else {
                // The count keeps this label apart from any that was singled out earlier.
                labels.0[tied].1 = hash((labels.0[tied].1, distinct_before));
            }
        }
        let uses = hash_unordered(labels.0.iter().map(|(_, label)| *label));
        let conditions = hash_unordered(conditions.iter().map(|term| labels.resolve(term)));
        (hash((uses, conditions)), labels)
    }

    /// Each condition once. A test of one of several equal values is a test of them all, so it
    /// does not matter to which of them the rewrites have carried it.
    fn all_conditions(&self) -> Vec<Term> {
        let equalities = self.classes.iter();
        let mut all = equalities
            .map(|class| Term::unordered("equal", class))
            .collect_vec();
        for (value, test) in &self.tests {
            let class = self.classes.iter().position(|class| class.contains(value));
            let tested = class.map_or(value, |class| &all[class]).clone();
            all.push(Term::ordered(test, &[tested]));
        }
        all.extend_from_slice(&self.conditions);
        all.sort_unstable();
        all.dedup();
        all
    }
}

impl Labels {
    /// A hash of a term that tells the uses in it apart.
    pub fn resolve(&self, term: &Term) -> u64 {
        let roles = term.roles.iter().map(|(id, role)| {
            let label = self.position(*id).map(|position| self.0[position].1);
            hash((role, label))
        });
        hash((term.shape, hash_unordered(roles)))
    }

    fn position(&self, id: UseId) -> Option<usize> {
        self.0.binary_search_by_key(&id, |(id, _)| *id).ok()
    }

    fn sorted_labels(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|(_, label)| *label).sorted_unstable()
    }

    fn distinct_count(&self) -> usize {
        self.sorted_labels().dedup().count()
    }

    /// The position of a use with the least of the labels that several have.
    fn least_tied(&self) -> Option<usize> {
        let (tied, _) = self.sorted_labels().tuple_windows().find(|(a, b)| a == b)?;
        self.0.iter().position(|(_, label)| *label == tied)
    }

    fn refined(&self, conditions: &[Term]) -> Labels {
        let mut refined = self.clone();
        for condition in conditions {
            let resolved = self.resolve(condition);
            for (id, role) in &condition.roles {
                if let Some(position) = self.position(*id) {
                    let label = &mut refined.0[position].1;
                    *label = label.wrapping_add(hash((resolved, role)));
                }
            }
        }
        refined
    }
}
