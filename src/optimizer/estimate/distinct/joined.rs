//! Counts keys that have columns of a join's child.
//!
//! The parent's sample holds those columns, but often from partners that were drawn at random. What
//! it does hold truly is the key that it joins by, and that key determines the child's columns.
//!
//! ```sql
//! SELECT d.week, s.store FROM sales s JOIN dates d ON s.day = d.day GROUP BY d.week, s.store
//! ```
//!
//! 1. **Count by the join's key.** The sales have 1,820 days, 6 stores and 10,920 pairs of them. No
//!    key that follows from those pairs can have more groups.
//! 2. **Count what the key reaches.** The dates have 10,436 weeks, but the rows for the sales' days
//!    have only 260.
//! 3. **Merge.** Each week is 7 days, so the pairs fall into at most 260 × 6 groups. A group exists
//!    unless all of its 7 pairs are missing, and here none is. Had a store opened on one day in
//!    twenty, then 1 - 0.95⁷ = 30% of the groups would exist.
//! 4. **Check.** Merging takes the tables to be independent. The sampled rows whose partners are
//!    real show if they are not, as when each carrier flies the planes of few manufacturers.
//!
//! If the child has several rows for a key, each key first splits into the values of those rows. A
//! join without keys is the case of a single key that reaches them all.

use std::rc::Rc;

use datafusion::arrow::array::{Array, UInt32Array};
use foldhash::HashSet;
use itertools::Itertools;

use super::Counter;
use super::frequencies::{Frequencies, surviving_values};
use crate::expr::Expr;
use crate::optimizer::estimate::dictionary::{NULL_CODE, Nulls};
use crate::optimizer::estimate::guesses::{
    FEW_KEYS_LOST, FEW_MERGED_KEYS, MIN_ROWS_FOR_DISTINCT_COUNT, MIN_SETTLED_ROWS, NEARLY_UNIQUE,
};
use crate::optimizer::estimate::lineage::{Joined, Lookup, Term};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::sourced::Sourced;
use crate::plan::Source;

/// Mixes the codes of a row's parts into one number. It is the odd multiplier of Fibonacci hashing.
const CODE_MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;

/// Those terms of a key that came from one join's child, as the child writes them.
struct Part<'a> {
    join: &'a Joined,
    exprs: Vec<Expr>,
}

/// What the parent's keys reach of one part.
struct Reach {
    /// The number of the parent's keys, and of those that find a partner.
    keys: f64,
    matched_keys: f64,
    /// The mean number of partners of a key. It is 1 unless the join is an inner one on keys.
    rows_per_key: f64,
    /// The part's distinct count among the partners of one key, and among those of all.
    values_per_key: f64,
    values: Sourced,
    /// Whether the join's key is among the terms that are counted.
    is_key_counted: bool,
}

/// What the model expects, before the sample checks it.
struct Prediction {
    groups: f64,
    /// The number of groups if the joins' keys were among the terms.
    combinations: f64,
    /// The product of the counts of the parent's own terms and of each part.
    independent: f64,
}

impl Part<'_> {
    fn parent_keys(&self) -> &[Term] {
        let lookup = self.join.lookup.as_ref();
        lookup.map_or(&[], |lookup| &lookup.parent_keys)
    }

    fn partners(&self) -> Option<&UInt32Array> {
        let partners = self.join.lookup.as_ref()?.partners.as_ref()?;
        (***partners).as_ref()
    }
}

impl Reach {
    /// The number of groups once this part has taken the place of the join's key. There were
    /// `groups` before, in which the other terms had `others` combinations.
    fn merge(&self, groups: f64, others: f64, nulls: Nulls) -> f64 {
        let matched_groups = groups * self.matched_keys / self.keys;
        let mut padded_groups = 0.0;
        if nulls == Nulls::Included {
            padded_groups = groups - matched_groups;
        }
        if self.is_key_counted {
            return matched_groups * self.values_per_key + padded_groups;
        }

        let possible_pairs = others * self.matched_keys * self.values_per_key;
        let pairs = matched_groups * self.values_per_key;
        surviving_values(others * self.values.value, possible_pairs, pairs)
            + surviving_values(others, groups, padded_groups)
    }

    /// Whether the part can tell apart most of the groups that the key does.
    fn merges_few_keys(&self) -> bool {
        let is_determined = self.is_key_counted && self.values_per_key == 1.0;
        is_determined || self.values.value * FEW_MERGED_KEYS >= self.keys * self.values_per_key
    }
}

impl Counter<'_> {
    /// It is `None` if no term came from a join's child.
    pub(super) fn count_through_joins(&self, terms: &[Term], nulls: Nulls) -> Option<Sourced> {
        let (own, parts) = split_by_join(self.profile, terms);
        if parts.is_empty() {
            return None;
        }
        let reaches = parts
            .iter()
            .map(|part| self.reach(part, &own, nulls))
            .collect_vec();
        let own_count = self.count(&own, nulls);

        let keys = parts.iter().flat_map(Part::parent_keys);
        let by_keys = self.count(
            &own.iter().chain(keys).cloned().collect_vec(),
            Nulls::Included,
        );
        let mut key_combinations = by_keys.value;
        // A sample that stands for too many rows was cut down to the output's, though each of the
        // parent's rows is in several of those.
        if self.stands_for_too_many(self.rows()) {
            let copies: f64 = reaches.iter().map(|reach| reach.rows_per_key).product();
            key_combinations = key_combinations.min((self.profile.rows() / copies).max(1.0));
        }

        let mut groups = key_combinations;
        let mut sizes = reaches.iter().map(|reach| reach.keys).collect_vec();
        for (index, reach) in reaches.iter().enumerate() {
            sizes[index] = 1.0;
            let others = (own_count.value * sizes.iter().product::<f64>()).min(groups);
            groups = reach.merge(groups, others, nulls).min(self.profile.rows());
            sizes[index] = reach.values.value.max(1.0);
        }

        let counts = || reaches.iter().map(|reach| reach.values);
        let is_mixed = parts.len() > 1 || !own.is_empty();
        if is_mixed && self.is_thorough && !reaches.iter().all(Reach::merges_few_keys) {
            let splits: f64 = reaches.iter().map(|reach| reach.values_per_key).product();
            let prediction = Prediction {
                groups,
                combinations: (key_combinations * splits).min(self.profile.rows()),
                independent: counts().fold(own_count, Sourced::times).value,
            };
            groups = self
                .checked_count(prediction, &own, &parts)
                .unwrap_or(groups);
        }

        let fewest = counts().fold(own_count.value, |most, count| most.max(count.value));
        // The count of a key without statistics is a guess, which hardly matters if it reaches all.
        let mut source =
            counts().fold(own_count.source, |weakest, count| weakest.max(count.source));
        if is_mixed || by_keys.source != Source::Guess {
            source = source.max(by_keys.source);
        }
        Some(Sourced::new(groups.max(fewest), source.max(Source::Sample)))
    }

    fn reach(&self, part: &Part, own: &[Term], nulls: Nulls) -> Reach {
        let child = &part.join.child;
        let all_values = child.count(&part.exprs, nulls);
        let Some(lookup) = &part.join.lookup else {
            return Reach {
                keys: 1.0,
                matched_keys: 1.0,
                rows_per_key: 1.0,
                values_per_key: all_values.value,
                values: all_values,
                is_key_counted: false,
            };
        };

        let child_keys = child.count(&lookup.child_keys, Nulls::Included);
        let parent_keys = self.count(&lookup.parent_keys, Nulls::Included);
        let child_key_count = child_keys.value.max(f64::MIN_POSITIVE);
        let mut keys = parent_keys.value.max(f64::MIN_POSITIVE);
        // With nothing known of the parent's keys, they are taken to be the child's.
        if parent_keys.source == Source::Guess {
            keys = child_key_count.min(self.profile.rows());
        }
        let matched_keys = (keys * (1.0 - part.join.padded_share)).min(child_key_count);
        let mut rows_per_key = 1.0;
        if part.join.drops_unmatched {
            rows_per_key = (child.profile.rows() / child_key_count).max(1.0);
            keys = matched_keys;
        }

        let mut values_per_key = 1.0;
        if child_key_count < NEARLY_UNIQUE * child.profile.rows() {
            let keyed = [&lookup.child_keys[..], &part.exprs].concat();
            values_per_key =
                (child.count(&keyed, Nulls::Included).value / child_key_count).max(1.0);
        }
        let all_pairs = child_key_count * values_per_key;
        let mut values = surviving_values(
            all_values.value.min(all_pairs),
            all_pairs,
            matched_keys * values_per_key,
        );

        // That took the reached keys to be a random choice. The sample may show that they are not.
        let reaches_most = matched_keys >= (1.0 - FEW_KEYS_LOST) * child_key_count;
        let is_one_to_one = all_values.value >= NEARLY_UNIQUE * all_pairs;
        if self.is_thorough
            && !reaches_most
            && !is_one_to_one
            && let Some((seen_keys, seen_values)) = self.seen_values(part, lookup, nulls)
        {
            let most = seen_values * (keys / seen_keys).max(1.0);
            values = values
                .min(most)
                .max(seen_values.min(matched_keys * values_per_key));
        }

        let is_counted = |key: &Term| own.iter().any(|term| term.is_same_as(key));
        Reach {
            keys,
            matched_keys,
            rows_per_key,
            values_per_key,
            values: Sourced::new(values.min(all_values.value), all_values.source),
            is_key_counted: lookup.parent_keys.iter().all(is_counted),
        }
    }

    /// The number of keys that the parent's sample shows, and the part's distinct count among the
    /// child's rows with those keys. It is `None` if the child's sample has too few of them.
    fn seen_values(&self, part: &Part, lookup: &Lookup, nulls: Nulls) -> Option<(f64, f64)> {
        let child = &part.join.child.profile;
        let parent_codes = lookup.parent_codes(self.profile)?;
        let child_codes = &lookup.edge.child.dictionary.row_codes;
        if child_codes.len() != child.sample_size {
            return None;
        }

        let mut is_seen = vec![false; lookup.edge.matches.len()];
        let mut is_reached = vec![false; lookup.edge.child.dictionary.code_count()];
        for row in self.rows() {
            let code = parent_codes[*row as usize] as usize;
            is_seen[code] = true;
            is_reached[lookup.edge.matches[code].child_code as usize] = true;
        }
        is_reached[NULL_CODE] = false;
        let is_row_reached = |row: usize| is_reached[child_codes[row] as usize];

        let entries = child.weights.entries.iter();
        let (row_count, weight) = entries
            .filter(|entry| is_row_reached(entry.row as usize))
            .fold((0, 0.0), |(count, weight), entry| {
                (count + 1, weight + f64::from(entry.weight))
            });
        if row_count == 0 || (row_count < MIN_ROWS_FOR_DISTINCT_COUNT && !child.is_fully_sampled())
        {
            return None;
        }
        let rows = child.rows() * weight / child.weights.sum();
        let factor = |row: usize| f32::from(is_row_reached(row));
        let reached = Profile {
            weights: Rc::new(child.weights.reweighted(factor, rows)),
            ..Profile::clone(child)
        };
        let counter = Counter {
            is_thorough: false,
            ..Counter::new(&reached)
        };
        let values = counter.count(&reached.terms(&part.exprs), nulls);
        let seen_keys = is_seen.iter().filter(|is_seen| **is_seen).count();
        Some((seen_keys as f64, values.value))
    }

    /// The number of groups that the sampled rows with real partners show, if that is fewer than was
    /// predicted by more than chance.
    fn checked_count(&self, prediction: Prediction, own: &[Term], parts: &[Part]) -> Option<f64> {
        let is_real = real_rows(self.profile, parts)?;
        let rows = self.rows().iter().map(|row| *row as usize);
        let rows = rows.filter(|row| is_real[*row]).collect_vec();
        if rows.len() < MIN_SETTLED_ROWS {
            return None;
        }

        // The code of `own`, and then of each part, in each of those rows.
        let mut columns: Vec<(Vec<u32>, usize)> = Vec::new();
        if !own.is_empty() {
            let dictionary = self.dictionary(own, Nulls::Included);
            let code_of = |row: &usize| dictionary.row_codes.get(*row).copied();
            let codes = rows.iter().map(code_of).collect::<Option<_>>()?;
            columns.push((codes, dictionary.code_count()));
        }
        for part in parts {
            let partners = part.partners()?;
            let child = &part.join.child.profile;
            let dictionary = child.dictionary(&part.exprs, Nulls::Included);
            let padded_code = dictionary.code_count() as u32;
            let code_of = |row: &usize| {
                if partners.is_null(*row) {
                    return Some(padded_code);
                }
                let partner = partners.value(*row) as usize;
                dictionary.row_codes.get(partner).copied()
            };
            let codes = rows.iter().map(code_of).collect::<Option<_>>()?;
            columns.push((codes, dictionary.code_count() + 1));
        }

        // The rows of one combination of keys have real partners or lack them together. So it is the
        // combinations that are sampled, and each is kept once.
        let mut groups_of_rows = vec![0; rows.len()];
        for (codes, _) in &columns {
            mix(&mut groups_of_rows, codes.iter().copied());
        }
        let mut combinations = groups_of_rows.clone();
        for part in parts {
            let codes = part.join.lookup.as_ref()?.parent_codes(self.profile)?;
            mix(&mut combinations, rows.iter().map(|row| codes[*row]));
        }
        let mut seen = HashSet::default();
        let kept = (0..rows.len()).filter(|index| seen.insert(combinations[*index]));
        let kept = kept.collect_vec();
        let coverage = kept.len() as f64 / prediction.combinations;

        // They still lack whole values of each child. The product of the parts' own counts shows by how
        // much that misleads an extrapolation.
        let mut shortfall = prediction.independent;
        for (codes, code_count) in columns {
            let codes = kept.iter().map(|index| codes[*index]);
            shortfall /= Frequencies::of_codes(codes, code_count).extrapolated(coverage);
        }
        let together = Frequencies::of_values(kept.iter().map(|index| groups_of_rows[*index]));
        let shortfall = shortfall.max(1.0);
        let is_refuted = prediction.groups > together.highest_extrapolation(coverage) * shortfall;
        is_refuted.then(|| together.extrapolated(coverage) * shortfall)
    }

    /// Terms that are keys of an inner or a semi join have no more values than its child has rows.
    pub(super) fn most_matched_keys(&self, terms: &[Term]) -> f64 {
        let limit_of = |join: &Rc<Joined>| {
            let lookup = join.lookup.as_ref().filter(|_| join.drops_unmatched)?;
            let is_key = |term: &Term| lookup.parent_keys.iter().any(|key| key.is_same_as(term));
            let rows = join.child.profile.rows().max(1.0);
            terms.iter().all(is_key).then_some(rows)
        };
        let limits = self.profile.lineage.joins.iter().filter_map(limit_of);
        limits.fold(f64::INFINITY, f64::min)
    }
}

/// Mixes one more code into each row's number.
fn mix(numbers: &mut [u64], codes: impl Iterator<Item = u32>) {
    for (number, code) in numbers.iter_mut().zip(codes) {
        *number = number.wrapping_mul(CODE_MULTIPLIER) ^ u64::from(code);
    }
}

/// Splits a key into the terms that no one child gives, and a part for each child that gives any.
fn split_by_join<'a>(profile: &'a Profile, terms: &[Term]) -> (Vec<Term>, Vec<Part<'a>>) {
    let mut own = terms.to_vec();
    let mut parts = Vec::new();
    for join in &profile.lineage.joins {
        let mut exprs = Vec::new();
        own.retain(|term| {
            let traced = join.child.trace(term);
            let is_own = traced.is_none();
            exprs.extend(traced);
            is_own
        });
        if !exprs.is_empty() {
            parts.push(Part { join, exprs });
        }
    }
    (own, parts)
}

/// For each sampled row, whether all its partners for some parts are real: they have its key, and
/// their own partners are real in turn. A row that is padded with NULLs counts too.
fn real_rows(profile: &Profile, parts: &[Part]) -> Option<Vec<bool>> {
    let mut is_real = vec![true; profile.sample_size];
    for part in parts {
        // In a self-join, the one real partner that most rows find in the sample is the row itself.
        let lookup = part.join.lookup.as_ref();
        let lookup = lookup.filter(|lookup| !lookup.edge.is_self_join)?;
        let parent_codes = lookup.parent_codes(profile)?;
        let child_codes = &lookup.edge.child.dictionary.row_codes;
        let child = &part.join.child.profile;
        let (_, child_parts) = split_by_join(child, &child.terms(&part.exprs));
        let is_real_in_child = real_rows(child, &child_parts)?;

        for (row, partner) in part.partners()?.iter().enumerate() {
            let Some(partner) = partner else {
                continue;
            };
            let wanted = lookup.edge.matches[parent_codes[row] as usize].child_code;
            is_real[row] &= *child_codes.get(partner as usize)? == wanted
                && wanted as usize != NULL_CODE
                && is_real_in_child[partner as usize];
        }
    }
    Some(is_real)
}
