//! Groups of sampled rows, and what aggregates and window functions give on them.
//!
//! A key sample holds whole groups, and their results are simply computed. A uniform sample holds a
//! few rows of each group, or one. The group's size is then drawn from what the sample shows of all
//! groups' sizes (`sizes.rs`), and its missing rows from the sample (`results.rs`). The result for
//! any one group is wrong, but the results are spread as the real ones are, which is what the
//! selectivity of a HAVING clause depends on.

mod extremes;
mod results;
mod sizes;
mod windows;

use datafusion::arrow::array::ArrayRef;
use foldhash::HashMap;
use itertools::Itertools;

use super::dictionary::hash_rows;
use super::weights::{WeightedRow, sort_by_code};
use crate::expr::Expr;
pub use windows::WindowOrder;

/// Gives an expression's value in each sampled row.
pub type Evaluate<'a> = &'a dyn Fn(&Expr) -> Option<ArrayRef>;

/// Sampled rows, sorted into groups.
pub struct Groups {
    /// The rows, one group after another. A weight is the number of rows that a sampled row gives.
    members: Vec<WeightedRow>,
    groups: Vec<Group>,
}

#[derive(Clone, Copy)]
pub struct Group {
    /// The positions of its first member, and of the one after its last.
    start: usize,
    end: usize,
    /// The sum of its members' weights.
    pub sampled_rows: f64,
    /// The rows that it has in all.
    pub rows: f64,
}

/// Numbers the distinct rows of some arrays from 0. With no array, all `rows` are alike.
pub fn row_codes(keys: &[ArrayRef], rows: usize) -> Vec<u32> {
    if keys.is_empty() {
        return vec![0; rows];
    }
    let mut codes = HashMap::default();
    let code_of = |hash| {
        let next = codes.len() as u32;
        *codes.entry(hash).or_insert(next)
    };
    hash_rows(keys).into_iter().map(code_of).collect()
}

impl Groups {
    /// Sorts rows by their `codes`. Each group is taken to be whole.
    pub fn new(entries: &[WeightedRow], codes: &[u32]) -> Groups {
        let code_of = |entry: &WeightedRow| codes[entry.row as usize] as usize;
        let code_count = entries.iter().map(code_of).max().map_or(0, |code| code + 1);
        let (members, starts) = sort_by_code(entries, codes, code_count);

        let group = |(start, end): (usize, usize)| {
            let weights = members[start..end].iter().map(|member| member.weight);
            let rows = weights.map(f64::from).sum();
            Group {
                start,
                end,
                sampled_rows: rows,
                rows,
            }
        };
        let spans = starts.into_iter().dedup().tuple_windows();
        Groups {
            groups: spans.map(group).collect(),
            members,
        }
    }

    /// Groups rows that each count once.
    pub fn of_whole(codes: &[u32]) -> Groups {
        let rows = 0..codes.len() as u32;
        let entries = rows.map(|row| WeightedRow { row, weight: 1.0 });
        Groups::new(&entries.collect_vec(), codes)
    }

    pub fn list(&self) -> &[Group] {
        &self.groups
    }

    fn members_of(&self, group: &Group) -> &[WeightedRow] {
        &self.members[group.start..group.end]
    }

    /// The first sampled row of each group, which stands for its keys.
    pub fn first_rows(&self) -> Vec<u32> {
        let first_row = |group: &Group| self.members[group.start].row;
        self.groups.iter().map(first_row).collect()
    }

    /// Keeps the groups that pass a test of their position and themselves. The others' rows can still
    /// be drawn for missing ones.
    pub fn retain(&mut self, mut test: impl FnMut(usize, &Group) -> bool) {
        let mut positions = 0..;
        self.groups.retain(|group| {
            positions
                .next()
                .is_some_and(|position| test(position, group))
        });
    }
}
