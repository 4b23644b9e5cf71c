//! A tree that finds the next word which reaches a threshold, in logarithmic time.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// A node has eight children, which fill one cache line.
const FAN_OUT_BITS: usize = 3;
const FAN_OUT: usize = 1 << FAN_OUT_BITS;

/// The first level holds the words, and each node above holds the greatest of its children.
///
/// Threads may remove words while others search. A node can then be too high for a while, which
/// only costs a search a needless look at its children.
pub struct MaxTree {
    levels: Vec<Vec<AtomicI64>>,
}

impl MaxTree {
    pub fn new(words: impl Iterator<Item = i64>) -> MaxTree {
        let mut levels: Vec<Vec<AtomicI64>> = vec![words.map(AtomicI64::new).collect()];
        while let Some(top) = levels.last().filter(|top| top.len() > FAN_OUT) {
            let parents = top.chunks(FAN_OUT).map(greatest);
            let parents = parents.map(AtomicI64::new).collect();
            levels.push(parents);
        }
        MaxTree { levels }
    }

    pub fn word(&self, position: usize) -> i64 {
        self.levels[0][position].load(Relaxed)
    }

    /// The first position from `start` on and before `end` whose word is at least `least`.
    pub fn next(&self, start: usize, end: usize, least: i64) -> Option<usize> {
        let mut level = 0;
        let mut node = start;
        while node << (FAN_OUT_BITS * level) < end {
            if self.levels[level][node].load(Relaxed) < least {
                node += 1;
                while node.is_multiple_of(FAN_OUT) && level + 1 < self.levels.len() {
                    node >>= FAN_OUT_BITS;
                    level += 1;
                }
            } else if level == 0 {
                return Some(node);
            } else {
                node <<= FAN_OUT_BITS;
                level -= 1;
            }
        }
        None
    }

    /// Lowers the word at `position` as far as it goes.
    pub fn remove(&self, position: usize) {
        self.levels[0][position].store(i64::MIN, Relaxed);
        let mut node = position;
        for (children, parents) in self.levels.iter().zip(&self.levels[1..]) {
            node >>= FAN_OUT_BITS;
            let first = node << FAN_OUT_BITS;
            let word = greatest(&children[first..children.len().min(first + FAN_OUT)]);
            if parents[node].fetch_min(word, Relaxed) <= word {
                return;
            }
        }
    }

    pub fn bytes(&self) -> usize {
        let levels = self.levels.iter();
        levels.map(|level| size_of_val(&level[..])).sum()
    }
}

fn greatest(nodes: &[AtomicI64]) -> i64 {
    let words = nodes.iter().map(|node| node.load(Relaxed));
    words.max().unwrap_or(i64::MIN)
}
