//! The joins of a trial. Where there are too many pairs of rows, a random share of them is taken.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use itertools::Itertools;

use super::draw::Draw;
use crate::expr::Expr;
use crate::optimizer::estimate::attribute::lazy;
use crate::optimizer::estimate::dictionary::hash_rows;
use crate::optimizer::estimate::random::{salt, uniform};
use crate::plan::{JoinKey, JoinKind, Side};

/// The most pairs of rows that one join forms.
const MAX_PAIRS: usize = 1 << 17;

/// For each row of one side, the rows of the other that have its key.
struct Partners {
    /// The other side's rows, sorted by their keys.
    rows: Vec<u32>,
    /// For each row, where its partners start and end among those.
    spans: Vec<(u32, u32)>,
    /// Which of the rows have a key that can match, and whether all the other side's do.
    has_key: Option<NullBuffer>,
    others_have_keys: bool,
}

/// The hash of each row's key, and which rows have no NULL where that matches nothing.
fn hash_keys(draw: &Draw, keys: &[JoinKey], side: Side) -> Option<(Vec<u64>, Option<NullBuffer>)> {
    let arrays = keys.iter().map(|key| draw.evaluate(key.side(side)));
    let arrays: Vec<ArrayRef> = arrays.collect::<Option<_>>()?;
    let mut has_key = None;
    for (array, _) in arrays.iter().zip(keys).filter(|(_, key)| !key.null_safe) {
        has_key = NullBuffer::union(has_key.as_ref(), array.logical_nulls().as_ref());
    }
    let mut hashes = hash_rows(&arrays);
    hashes.resize(draw.row_count(), 0);
    Some((hashes, has_key))
}

fn is_set(mask: &Option<NullBuffer>, row: usize) -> bool {
    mask.as_ref().is_none_or(|mask| mask.is_valid(row))
}

impl Partners {
    /// `probe` is on this `side` of the keys.
    fn find(probe: &Draw, build: &Draw, keys: &[JoinKey], side: Side) -> Option<Partners> {
        let (build_hashes, build_has_key) = hash_keys(build, keys, side.other())?;
        let keyed = build_hashes.into_iter().zip(0..);
        let mut keyed = keyed
            .filter(|(_, row): &(u64, u32)| is_set(&build_has_key, *row as usize))
            .collect_vec();
        keyed.sort_unstable();

        let mut spans_by_hash = foldhash::HashMap::default();
        spans_by_hash.reserve(keyed.len());
        let mut start = 0;
        for equal in keyed.chunk_by(|one, other| one.0 == other.0) {
            let end = start + equal.len() as u32;
            spans_by_hash.insert(equal[0].0, (start, end));
            start = end;
        }

        let (hashes, has_key) = hash_keys(probe, keys, side)?;
        let span_of = |(row, hash): (usize, &u64)| {
            let span = spans_by_hash.get(hash).filter(|_| is_set(&has_key, row));
            span.copied().unwrap_or_default()
        };
        Some(Partners {
            spans: hashes.iter().enumerate().map(span_of).collect(),
            others_have_keys: keyed.len() == build.row_count(),
            rows: keyed.into_iter().map(|(_, row)| row).collect(),
            has_key,
        })
    }

    fn of(&self, row: usize) -> &[u32] {
        let (start, end) = self.spans[row];
        &self.rows[start as usize..end as usize]
    }

    /// The share of the pairs that may be formed.
    fn affordable_share(&self) -> f64 {
        let pairs: usize = (0..self.spans.len()).map(|row| self.of(row).len()).sum();
        (MAX_PAIRS as f64 / pairs as f64).min(1.0)
    }

    /// That share of the pairs: one from each stretch of them.
    fn pairs(&self, share: f64) -> (Vec<u32>, Vec<u32>) {
        let position_of = |number: usize| match share {
            1.0 => number,
            _ => ((number as f64 + uniform(number, salt::PARTNER)) / share) as usize,
        };
        let (mut rows, mut partners) = (Vec::new(), Vec::new());
        let mut next = position_of(0);
        let mut earlier_pairs = 0;
        for row in 0..self.spans.len() {
            let own = self.of(row);
            while let Some(partner) = own.get(next - earlier_pairs) {
                rows.push(row as u32);
                partners.push(*partner);
                next = position_of(rows.len());
            }
            earlier_pairs += own.len();
        }
        (rows, partners)
    }
}

pub fn join(
    left: &Draw,
    right: &Draw,
    kind: &JoinKind,
    keys: &[JoinKey],
    residual: &[Expr],
) -> Option<Draw> {
    if *kind == JoinKind::Inner {
        return inner_join(left, right, keys, residual);
    }
    // A row that the right side has lost could be a left row's only partner.
    if right.is_thinned {
        return None;
    }
    let mut partners = Partners::find(left, right, keys, Side::Left)?;
    let mut kept = (0..left.row_count() as u32).collect_vec();
    let mut share = 1.0;
    let mut is_matched = kept
        .iter()
        .map(|row| !partners.of(*row as usize).is_empty())
        .collect_vec();
    let (mut rows, mut right_rows) = (Vec::new(), Vec::new());

    if kind.outputs_right() || !residual.is_empty() {
        // A left row needs all its partners, so whole rows are left out.
        share = partners.affordable_share();
        let is_left_out = |row: &mut u32| uniform(*row as usize, salt::LEFT_ROWS) >= share;
        for row in kept.extract_if(.., is_left_out) {
            partners.spans[row as usize] = (0, 0);
        }
        (rows, right_rows) = partners.pairs(1.0);
        let pairs = left
            .take(rows.clone())?
            .beside(right.take(right_rows.clone())?);
        let passing = pairs.passing(residual)?.into_iter();
        (rows, right_rows) = passing
            .map(|pair| (rows[pair as usize], right_rows[pair as usize]))
            .unzip();
        is_matched.fill(false);
        for row in &rows {
            is_matched[*row as usize] = true;
        }
    }

    let kept_if = |wanted: bool| {
        let rows = kept.iter().copied();
        rows.filter(|row| is_matched[*row as usize] == wanted)
            .collect_vec()
    };
    let output = match kind {
        JoinKind::Semi => left.take(kept_if(true))?,
        JoinKind::NullAwareAnti if right.row_count() > 0 => {
            let mut rows = kept_if(false);
            rows.retain(|row| {
                partners.others_have_keys && is_set(&partners.has_key, *row as usize)
            });
            left.take(rows)?
        }
        JoinKind::Anti | JoinKind::NullAwareAnti => left.take(kept_if(false))?,
        JoinKind::Mark(mark) => {
            let marks: ArrayRef = Arc::new(BooleanArray::from(is_matched));
            let columns = HashMap::from([(mark.clone(), lazy(move || Some(marks)))]);
            left.clone().with_columns(columns).take(kept)?
        }
        _ => {
            rows.extend(kept_if(false));
            let padded = (0..rows.len()).map(|pair| right_rows.get(pair).copied());
            let right = right.take_padded(&padded.collect::<UInt32Array>())?;
            left.take(rows)?.beside(right)
        }
    };
    Some(output.thinned_to(share))
}

fn inner_join(left: &Draw, right: &Draw, keys: &[JoinKey], residual: &[Expr]) -> Option<Draw> {
    let (probe, build, side) = if left.row_count() >= right.row_count() {
        (left, right, Side::Left)
    } else {
        (right, left, Side::Right)
    };
    let partners = Partners::find(probe, build, keys, side)?;
    let share = partners.affordable_share();
    let (probe_rows, build_rows) = partners.pairs(share);
    let pairs = probe.take(probe_rows)?.beside(build.take(build_rows)?);
    let pairs = pairs.thinned_to(share);
    if residual.is_empty() {
        return Some(pairs);
    }
    pairs.take(pairs.passing(residual)?)
}
