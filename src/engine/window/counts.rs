//! How often each value occurs in a frame.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;

/// What a distinct value takes beside its bytes: its entries in the table and the heap, and its
/// allocation.
const BYTES_PER_VALUE: usize = 112;
/// A step that changes more than one in so many counts looks through them all. The
/// figure is arbitrary.
const COUNTS_PER_CHANGE: usize = 8;

/// A value as bytes that sort as it does.
pub type Value = Arc<[u8]>;

#[derive(Default)]
pub struct Table {
    counts: IndexMap<Value, usize, RandomState>,
    value_bytes: usize,
    /// While it is kept, it has each value with its count, among entries that are out of date.
    ranking: Option<BinaryHeap<Candidate>>,
    prefers_greatest: bool,
}

/// A value with its count. The greatest candidate is the most frequent.
#[derive(Clone, PartialEq, Eq)]
pub struct Candidate {
    pub count: usize,
    pub value: Value,
    prefers_greatest: bool,
}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_value = || match self.value.cmp(&other.value) {
            order if self.prefers_greatest => order,
            order => order.reverse(),
        };
        self.count.cmp(&other.count).then_with(by_value)
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Table {
    pub fn new(prefers_greatest: bool) -> Self {
        Self {
            prefers_greatest,
            ..Self::default()
        }
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &Value> {
        self.counts.keys()
    }

    pub fn bytes(&self) -> usize {
        self.value_bytes + self.counts.len() * BYTES_PER_VALUE
    }

    pub fn clear(&mut self) {
        // Clearing takes the time of the table's capacity, which one large frame may have left.
        self.counts.shrink_to(2 * self.counts.len());
        self.counts.clear();
        self.value_bytes = 0;
        self.ranking = None;
    }

    fn candidate(&self, value: &Value, count: usize) -> Candidate {
        Candidate {
            count,
            value: value.clone(),
            prefers_greatest: self.prefers_greatest,
        }
    }

    pub fn add(&mut self, value: &[u8]) {
        let index = self.counts.get_index_of(value).unwrap_or_else(|| {
            self.value_bytes += value.len();
            self.counts.insert_full(value.into(), 0).0
        });
        self.counts[index] += 1;
        self.rank(index);
    }

    pub fn remove(&mut self, value: &[u8]) {
        let Some(index) = self.counts.get_index_of(value) else {
            return;
        };
        self.counts[index] -= 1;
        if self.counts[index] > 0 {
            return self.rank(index);
        }
        self.value_bytes -= value.len();
        self.counts.swap_remove_index(index);
    }

    fn rank(&mut self, index: usize) {
        if self.ranking.is_some()
            && let Some((value, count)) = self.counts.get_index(index)
        {
            let candidate = self.candidate(value, *count);
            self.ranking.get_or_insert_default().push(candidate);
        }
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate> {
        let counts = self.counts.iter();
        counts.map(|(value, count)| self.candidate(value, *count))
    }

    /// Decides whether the ranking is worth keeping through so many `changes`.
    pub fn prepare_ranking(&mut self, changes: usize) {
        let is_bloated = |ranking: &BinaryHeap<_>| ranking.len() > 2 * self.counts.len();
        if changes * COUNTS_PER_CHANGE > self.counts.len() {
            self.ranking = None;
        } else if self.ranking.as_ref().is_none_or(is_bloated) {
            self.ranking = Some(self.candidates().collect());
        }
    }

    /// At most `count` values, from the most frequent down.
    pub fn commonest(&mut self, count: usize) -> Vec<Candidate> {
        let Some(ranking) = &mut self.ranking else {
            // Most values are too rare to be worth comparing.
            let counts = self.counts.values().copied();
            let least = match count {
                1 => counts.max(),
                _ => counts.k_largest(count).next_back(),
            };
            let frequent = self
                .counts
                .iter()
                .filter(|(_, count)| Some(**count) >= least);
            let candidates = frequent.map(|(value, count)| self.candidate(value, *count));
            return candidates.k_largest(count).collect();
        };
        let mut found = Vec::new();
        while found.len() < count
            && let Some(top) = ranking.pop()
        {
            if self.counts.get(&top.value) == Some(&top.count) && found.last() != Some(&top) {
                found.push(top);
            }
        }
        ranking.extend(found.iter().cloned());
        found
    }
}
