//! The index of one branch.
//!
//! The build rows are grouped by their keys, and each group is sorted by one value. A probe row's
//! keys and its bounds on that value thus leave one stretch of rows, which a binary search finds.
//!
//! A bound on a second value leaves rows scattered over that stretch. Take `x BETWEEN lo AND hi`,
//! with the intervals sorted by `lo`:
//!
//! ```text
//! lo      0   10   20   30   40   50
//! hi     99   19   29   39   49   59
//! reach  99   99   99   99   99   99
//! ```
//!
//! For `x = 45` the first five start early enough. The *reach* is the greatest `hi` so far, and no
//! row matches until it is 45. Were the first interval short, that alone would leave one row. But
//! one long interval spoils it for all that follow, and a scan from there would make the join
//! quadratic. So the rows with `hi >= 45` are found in a [`MaxTree`], at a logarithmic cost each.

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take;
use itertools::Itertools;

use super::CompiledBranch;
use super::max_tree::MaxTree;
use super::operands::Values;
use super::words::Scale;
use crate::base::error::Result;
use crate::engine::keys::{ABSENT, KeyTable};
use crate::formats::BATCH_ROWS;
use crate::plan::lookup::Bound;

/// The candidates of one probe row: the positions from `start` up to `end` whose words in the tree
/// are at least `least`.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    pub least: i64,
}

#[derive(Default)]
pub struct Index {
    /// The build row at each position.
    rows: Vec<u32>,
    /// The position of each build row, or [`ABSENT`]. It is empty unless it was asked for.
    positions: Vec<u32>,
    groups: Option<KeyTable>,
    /// The first position of each group, and last the number of positions.
    starts: Vec<u32>,
    /// The word of the sorted value at each position.
    sorted: Option<(Scale, Vec<i64>)>,
    /// The reach at each position, within its group.
    pruning: Option<(Scale, Vec<i64>)>,
    /// The words of the pruning value. For an upper bound they are complemented, which reverses
    /// their order.
    tree: Option<MaxTree>,
}

impl Span {
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }
}

impl Index {
    /// An index without keys or bounds, in which any probe row finds all these `rows`.
    pub fn of_rows(rows: &BooleanBuffer) -> Index {
        let rows = rows.set_indices_u32().collect_vec();
        Index {
            starts: vec![0, rows.len() as u32],
            rows,
            ..Index::default()
        }
    }

    /// Indexes the `eligible` rows of the build side.
    pub fn new(
        branch: &CompiledBranch,
        values: &Values,
        eligible: &BooleanBuffer,
    ) -> Result<Index> {
        let slots = &branch.build;
        let mut index = Index::of_rows(eligible);
        let rows = UInt32Array::from(std::mem::take(&mut index.rows));
        let operand = |slot: usize| take(values.get(slot), &rows, None);

        // Until the end, a row is known by its place among the eligible ones.
        let keys: Vec<ArrayRef> = slots.keys.iter().map(|slot| operand(*slot)).try_collect()?;
        let mut order = index.group(&keys, rows.len())?;
        if let Some(slot) = slots.sorted.first() {
            index.sort_groups(&operand(*slot)?, &mut order)?;
        }
        if let (Some(slot), Some(bound)) = (slots.pruning, &branch.branch.pruning) {
            index.add_pruning(&operand(slot)?, bound, &order)?;
        }
        index.rows = order.iter().map(|at| rows.value(*at as usize)).collect();
        Ok(index)
    }

    /// Returns the rows in the order of their groups.
    fn group(&mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        if keys.is_empty() {
            return Ok((0..rows as u32).collect());
        }
        let types = keys.iter().map(|key| key.data_type().clone());
        let mut table = KeyTable::new(&types.collect_vec())?;
        let mut groups: Vec<u32> = Vec::with_capacity(rows);
        let mut ids = Vec::new();
        for start in (0..rows).step_by(BATCH_ROWS) {
            let length = BATCH_ROWS.min(rows - start);
            let batch = keys.iter().map(|key| key.slice(start, length));
            table.intern(&batch.collect_vec(), &mut ids)?;
            groups.extend(&ids);
        }

        // This is a counting sort, which fills each group from its end.
        self.starts = vec![0; table.len() + 1];
        for group in &groups {
            self.starts[*group as usize] += 1;
        }
        for group in 1..self.starts.len() {
            self.starts[group] += self.starts[group - 1];
        }
        let mut order = vec![0; rows];
        for (row, group) in groups.iter().enumerate().rev() {
            let start = &mut self.starts[*group as usize];
            *start -= 1;
            order[*start as usize] = row as u32;
        }
        self.groups = Some(table);
        Ok(order)
    }

    fn sort_groups(&mut self, values: &ArrayRef, order: &mut Vec<u32>) -> Result<()> {
        let (scale, words) = Scale::new(values)?;
        let entries = order.iter().map(|row| (words[*row as usize], *row));
        let mut entries = entries.collect_vec();
        drop(words);
        for (start, end) in self.starts.iter().tuple_windows() {
            entries[*start as usize..*end as usize].sort_unstable_by_key(|(word, _)| *word);
        }
        let (words, rows) = entries.into_iter().unzip();
        self.sorted = Some((scale, words));
        *order = rows;
        Ok(())
    }

    fn add_pruning(&mut self, values: &ArrayRef, bound: &Bound, order: &[u32]) -> Result<()> {
        let (scale, words) = Scale::new(values)?;
        let word_of = |row: &u32| as_lower(words[*row as usize], bound);
        let mut reach = order.iter().map(word_of).collect_vec();
        self.tree = Some(MaxTree::new(reach.iter().copied()));
        for (start, end) in self.starts.iter().tuple_windows() {
            for position in *start as usize + 1..*end as usize {
                reach[position] = reach[position].max(reach[position - 1]);
            }
        }
        self.pruning = Some((scale, reach));
        Ok(())
    }

    /// Makes [`Self::take_rows`] forget the rows that it is told to pass over.
    pub fn allow_removal(&mut self) {
        let zeros = std::iter::repeat_n(0, self.rows.len());
        self.tree.get_or_insert_with(|| MaxTree::new(zeros));
    }

    /// Makes [`Self::holds`] work, for a build side of `row_count` rows.
    pub fn locate_rows(&mut self, row_count: usize) {
        self.positions = vec![ABSENT; row_count];
        for (position, row) in self.rows.iter().enumerate() {
            self.positions[*row as usize] = position as u32;
        }
    }

    /// For each probe row, all positions if it is `eligible`, and otherwise none.
    pub fn whole_spans(&self, eligible: &BooleanBuffer) -> Vec<Span> {
        let span = |is_eligible: bool| Span {
            end: u32::from(is_eligible) * self.rows.len() as u32,
            ..Span::default()
        };
        eligible.iter().map(span).collect()
    }

    /// The candidates of each probe row.
    pub fn search(
        &self,
        branch: &CompiledBranch,
        values: &Values,
        eligible: &BooleanBuffer,
    ) -> Result<Vec<Span>> {
        let slots = &branch.probe;
        let mut spans = self.whole_spans(eligible);
        if let Some(groups) = &self.groups {
            let keys = slots.keys.iter().map(|slot| values.get(*slot).clone());
            let mut ids = Vec::new();
            groups.find(&keys.collect_vec(), &mut ids)?;
            for (span, id) in spans.iter_mut().zip(ids) {
                if id == ABSENT || span.is_empty() {
                    span.end = 0;
                } else {
                    span.start = self.starts[id as usize];
                    span.end = self.starts[id as usize + 1];
                }
            }
        }

        if let Some((scale, words)) = &self.sorted {
            let bounds = branch.branch.sorted.iter().zip(&slots.sorted);
            // A band's lower end is near its upper end, so it is searched from there.
            let bounds = bounds.sorted_by_key(|(bound, _)| !bound.is_upper());
            for (number, (bound, slot)) in bounds.enumerate() {
                let limits = scale.words(values.get(*slot))?;
                narrow(&mut spans, words, &limits, bound, number > 0);
            }
        }
        if let (Some((scale, reach)), Some(bound), Some(slot)) =
            (&self.pruning, &branch.branch.pruning, slots.pruning)
        {
            for (span, limit) in spans.iter_mut().zip(scale.words(values.get(slot))?) {
                let least = as_lower(limit, bound).checked_add(bound.is_strict().into());
                let Some(least) = least else {
                    span.end = span.start;
                    continue;
                };
                let reach = &reach[span.start as usize..span.end as usize];
                span.start += partition_point_near_end(reach, |word| word < least) as u32;
                span.least = least;
            }
        }
        Ok(spans)
    }

    /// Moves up to `count` build rows from the start of `span` to `rows`. A row that `is_settled`
    /// is passed over, which needs [`Self::allow_removal`].
    pub fn take_rows(
        &self,
        span: &mut Span,
        count: usize,
        rows: &mut Vec<u32>,
        is_settled: impl Fn(u32) -> bool,
    ) {
        let start = span.start as usize;
        let end = span.end as usize;
        let Some(tree) = &self.tree else {
            let end = end.min(start + count);
            rows.extend(self.rows[start..end].iter().copied());
            span.start = end as u32;
            return;
        };
        let full = rows.len() + count;
        while rows.len() < full {
            let Some(position) = tree.next(span.start as usize, end, span.least) else {
                span.start = span.end;
                return;
            };
            span.start = position as u32 + 1;
            match self.rows[position] {
                row if is_settled(row) => tree.remove(position),
                row => rows.push(row),
            }
        }
    }

    /// Whether the build `row` is among the candidates of `span`.
    pub fn holds(&self, span: Span, row: u32) -> bool {
        let position = self.positions[row as usize];
        let reaches = |tree: &MaxTree| tree.word(position as usize) >= span.least;
        (span.start..span.end).contains(&position) && self.tree.as_ref().is_none_or(reaches)
    }

    pub fn bytes(&self) -> usize {
        let numbers = self.rows.len() + self.positions.len() + self.starts.len();
        let axes = self.sorted.iter().chain(&self.pruning);
        let axes = axes.map(|(scale, words)| scale.bytes() + size_of_val(&words[..]));
        numbers * size_of::<u32>()
            + axes.sum::<usize>()
            + self.groups.as_ref().map_or(0, KeyTable::bytes)
            + self.tree.as_ref().map_or(0, MaxTree::bytes)
    }
}

/// The word in the order in which `bound` is a lower bound.
fn as_lower(word: i64, bound: &Bound) -> i64 {
    if bound.is_upper() { !word } else { word }
}

/// Cuts each span to the sorted `words` that its row's limit allows.
fn narrow(spans: &mut [Span], words: &[i64], limits: &[i64], bound: &Bound, is_near_end: bool) {
    let is_upper = bound.is_upper();
    // The cut comes after the words that equal the limit for `<=` and `>`, and else before them.
    let cuts_after_equals = is_upper != bound.is_strict();
    for (span, limit) in spans.iter_mut().zip(limits) {
        let words = &words[span.start as usize..span.end as usize];
        let before_cut = match limit.checked_add(cuts_after_equals.into()) {
            None => words.len(),
            Some(cut) if is_near_end => partition_point_near_end(words, |word| word < cut),
            Some(cut) => words.partition_point(|word| *word < cut),
        };
        let cut = span.start + before_cut as u32;
        if is_upper {
            span.end = cut;
        } else {
            span.start = cut;
        }
    }
}

/// Like `partition_point`, in time that grows only with the point's distance from the end.
fn partition_point_near_end(words: &[i64], is_before: impl Fn(i64) -> bool) -> usize {
    let mut end = words.len();
    let mut step = 1;
    while step <= end && !is_before(words[end - step]) {
        end -= step;
        step *= 2;
    }
    let start = (end + 1).saturating_sub(step);
    start + words[start..end].partition_point(|word| is_before(*word))
}
