//! Expressions reduced to what they compute, and of which uses of which relations.

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::quality::FixedState;

/// The same in every process of one build.
pub fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// A hash of some hashes, whatever their order.
pub fn hash_unordered(hashes: impl IntoIterator<Item = u64>) -> u64 {
    hashes.into_iter().map(hash).fold(0, u64::wrapping_add)
}

/// Tells one use of a relation from any other. It is never hashed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct UseId(u64);

impl UseId {
    pub fn unique() -> UseId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        UseId(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A value or a condition. In a join of `t` with itself, `a.x < b.y` and `b.x < a.y` have one
/// shape, and differ in the roles of `a` and `b`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term {
    /// A hash of the expression, in which a column is known without the use that it belongs to.
    pub shape: u64,
    /// For each use that it reads, in order, a hash of the places where it does.
    pub roles: Vec<(UseId, u64)>,
}

impl Term {
    /// One that reads no row.
    pub fn constant(what: impl Hash) -> Term {
        Term {
            shape: hash(what),
            roles: Vec::new(),
        }
    }

    pub fn column(relation: UseId, what: impl Hash) -> Term {
        Term {
            shape: hash(what),
            roles: vec![(relation, 0)],
        }
    }

    pub fn ordered(operation: impl Hash, operands: &[Term]) -> Term {
        Term::combined(hash(operation), operands.iter().zip(1..))
    }

    /// An operation whose operands may come in any order.
    pub fn unordered(operation: impl Hash, operands: &[Term]) -> Term {
        Term::combined(hash(operation), operands.iter().map(|term| (term, 0)))
    }

    fn combined<'a>(operation: u64, operands: impl Iterator<Item = (&'a Term, u64)>) -> Term {
        let mut places = 0u64;
        let mut roles = Vec::new();
        for (operand, position) in operands {
            let place = hash((position, operand.shape));
            places = places.wrapping_add(place);
            for (relation, role) in &operand.roles {
                roles.push((*relation, hash((place, role))));
            }
        }

        roles.sort_unstable();
        roles.dedup_by(|later, first| {
            let is_same_use = later.0 == first.0;
            if is_same_use {
                first.1 = first.1.wrapping_add(later.1);
            }
            is_same_use
        });
        Term {
            shape: hash((operation, places)),
            roles,
        }
    }

    pub fn is_constant(&self) -> bool {
        self.roles.is_empty()
    }
}
