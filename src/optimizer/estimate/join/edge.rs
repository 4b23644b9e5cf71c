//! What the keys of two populations say of each other, before any weights.
//!
//! The optimizer copies a constraint on a join's key, such as `a.k < 10`, to the other side. Both
//! sides' cardinalities then already allow for it, and the join must not count it a second time.
//! So an edge looks only at the *eligible* keys: those that pass the constraints that both sides
//! share. Without such constraints, every key is eligible.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;
use std::slice;
use std::sync::Arc;

use itertools::Itertools;

use super::fan_out::{Families, FanOutEstimator, KeyMatch};
use crate::expr::compile::Frame;
use crate::expr::{Column, Expr};
use crate::optimizer::estimate::attribute::{Attribute, StoredSample, without_lossless_casts};
use crate::optimizer::estimate::dictionary::{KeyDictionary, NULL_CODE, Nulls};
use crate::optimizer::estimate::guesses::REPEATED_KEY_SHARE;
use crate::optimizer::estimate::interval::{Domain, Interval};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::ranges::UnsampledKey;
use crate::optimizer::estimate::summary::Summary;
use crate::plan::{JoinKey, Side, Source};

/// The keys of a parent and a child population, paired up.
pub struct Edge {
    pub parent: KeyDistribution,
    pub child: KeyDistribution,
    /// For each of the parent's codes, what the child has for that key.
    pub matches: Vec<KeyMatch>,
    /// Set if a composite key's values are grouped by one of its columns. The values that agree in
    /// that column are a *family*, and lend each other evidence (see `fan_out.rs`).
    pub families: Option<Families>,
    /// Whether both sides are one sample, in which each row finds itself.
    pub is_self_join: bool,
    pub source: Source,
}

/// How the eligible keys are distributed in one side's population.
pub struct KeyDistribution {
    pub dictionary: Arc<KeyDictionary>,
    /// For each code, whether its key is eligible.
    pub is_eligible: Vec<bool>,
    /// The number of eligible keys in the dictionary, other than NULL.
    pub eligible_key_count: f64,
    /// The sampled rows that have an eligible key.
    pub sampled_rows: SampledRows,
    /// The share of the population that has an eligible key.
    pub eligible_share: f64,
    /// The share of the population that has an eligible, rare key.
    pub rare_share: f64,
    /// The number of eligible, rare keys in the population.
    pub rare_distinct: f64,
    /// The largest share of the population that one rare key can have.
    pub max_rare_share: f64,
    /// The share of the rare keys that lie within the other side's range. It is 1 if that is
    /// unknown, and under shared constraints.
    pub overlap: f64,
    /// The share of the population whose key is sampled.
    pub coverage: f64,
    /// The rows in the population's sample, whether it has the key or not.
    pub sample_size: usize,
}

/// Numbers of sampled rows, by the kind of their key.
#[derive(Clone, Copy)]
pub struct SampledRows {
    pub null: f64,
    pub common: f64,
    pub rare: f64,
}

impl SampledRows {
    pub fn total(self) -> f64 {
        self.null + self.common + self.rare
    }
}

/// One side's key, before it is compared with the other's.
struct SideKey<'a> {
    profile: &'a Profile,
    exprs: Vec<Expr>,
    nulls: Nulls,
    dictionary: Arc<KeyDictionary>,
    /// Only a key of one column has a summary.
    summary: Option<Summary>,
    distinct: OnceCell<Option<f64>>,
}

/// The constraints on the key that both sides are known to pass.
struct SharedConstraints {
    /// A placeholder for each column of the key, which `conditions` read.
    columns: Vec<Column>,
    conditions: Vec<Expr>,
}

impl Edge {
    /// The edge of a join whose keys' left sides read the parent. One between two stored samples
    /// is cached for later queries.
    pub fn between(parent: &Profile, child: &Profile, keys: &[JoinKey]) -> Arc<Edge> {
        let parent = SideKey::new(parent, keys, Side::Left);
        let child = SideKey::new(child, keys, Side::Right);
        let shared = SharedConstraints::new(&parent, &child);

        let (Some(parent_samples), Some(child_samples)) =
            (parent.stored_samples(), child.stored_samples())
        else {
            let is_self_join = parent.shares_rows_with(&child);
            return Arc::new(Edge::build(&parent, &child, &shared, is_self_join));
        };
        let is_self_join = parent_samples
            .iter()
            .zip(&child_samples)
            .all(|(a, b)| a.is_same_as(b));
        let build = || Edge::build(&parent, &child, &shared, is_self_join);
        if !shared.conditions.is_empty() {
            return Arc::new(build());
        }

        let cache_key = format!(
            "edge {} {} {} {}",
            parent.dictionary.id,
            child.dictionary.id,
            parent.profile.population,
            child.profile.population
        );
        parent_samples[0].sketches.derived(cache_key, build)
    }

    /// What makes the join of these sides uncertain, if it has no samples to compare.
    pub fn unsampled_key(&self, parent: &Profile, child: &Profile) -> UnsampledKey {
        let is_repeated = |keys: &KeyDistribution, side: &Profile| {
            keys.rare_distinct <= REPEATED_KEY_SHARE * keys.rare_share * side.population
        };
        UnsampledKey {
            is_composite: self.parent.dictionary.values.len() > 1,
            is_many_to_many: is_repeated(&self.parent, parent) && is_repeated(&self.child, child),
        }
    }

    fn build(
        parent_key: &SideKey,
        child_key: &SideKey,
        shared: &SharedConstraints,
        is_self_join: bool,
    ) -> Edge {
        let parent = parent_key.distribution(child_key, shared);
        let child = child_key.distribution(parent_key, shared);

        let coverage = parent.coverage.min(child.coverage);
        let source = if coverage == 1.0 {
            Source::Exact
        } else if coverage != 0.0 {
            Source::Sample
        } else if parent_key.distinct().is_some() || child_key.distinct().is_some() {
            Source::Summary
        } else {
            Source::Guess
        };

        let families = find_families(parent_key, child_key);
        let estimator = FanOutEstimator {
            parent: &parent,
            child: &child,
            families: families.as_ref(),
            child_population: child_key.profile.population,
            child_ranges: child_key
                .attributes()
                .map(|column| column.summary.range)
                .collect(),
            is_self_join,
        };
        let matches = estimator.estimate();
        Edge {
            parent,
            child,
            matches,
            families,
            is_self_join,
            source,
        }
    }
}

impl SharedConstraints {
    fn new(parent: &SideKey, child: &SideKey) -> SharedConstraints {
        let columns = parent.exprs.iter().map(Column::holding).collect_vec();
        let on_child = child.profile.renamed_constraints(&child.exprs, &columns);
        let mut conditions = parent.profile.renamed_constraints(&parent.exprs, &columns);
        conditions.retain(|condition| on_child.contains(condition));
        SharedConstraints {
            columns,
            conditions,
        }
    }

    /// For each code, whether its key passes. All do if the conditions cannot be run.
    fn eligibility(&self, dictionary: &KeyDictionary) -> Vec<bool> {
        let code_count = dictionary.code_count();
        if !self.conditions.is_empty()
            && let Ok(keys) =
                Frame::new(self.columns.clone(), dictionary.values.clone(), code_count)
            && let Ok(passing) = keys.passing(&self.conditions)
        {
            return passing.values().iter().collect();
        }
        vec![true; code_count]
    }

    /// The share of one side's population that passes, with the key's columns independent.
    fn selectivity(&self, side: &SideKey) -> f64 {
        let mut selectivity = 1.0;
        for column in &self.columns {
            let on_column = self
                .conditions
                .iter()
                .filter(|condition| condition.reads_any(slice::from_ref(column)))
                .map(|condition| condition.substituted(&self.columns, &side.exprs))
                .collect_vec();
            if !on_column.is_empty() {
                selectivity *= side.profile.selectivity(&on_column);
            }
        }
        selectivity
    }
}

impl<'a> SideKey<'a> {
    fn new(profile: &'a Profile, keys: &[JoinKey], side: Side) -> Self {
        let exprs = keys.iter().map(|key| key.side(side).clone()).collect_vec();
        let is_null_safe = keys.iter().all(|key| key.null_safe);
        let nulls = if is_null_safe {
            Nulls::Included
        } else {
            Nulls::Excluded
        };
        let dictionary = profile.dictionary(&exprs, nulls);
        let summary = match &exprs[..] {
            [only] => Some(profile.attribute(only).summary.clone()),
            _ => None,
        };
        SideKey {
            profile,
            exprs,
            nulls,
            dictionary,
            summary,
            distinct: OnceCell::new(),
        }
    }

    fn attributes(&self) -> impl Iterator<Item = Rc<Attribute>> {
        self.exprs.iter().map(|expr| self.profile.attribute(expr))
    }

    /// The stored sample of each column of the key, if all have one.
    fn stored_samples(&self) -> Option<Vec<StoredSample>> {
        let stored = |expr| {
            self.profile
                .attribute(without_lossless_casts(expr))
                .stored
                .clone()
        };
        self.exprs.iter().map(stored).collect()
    }

    /// Whether the sampled rows of both keys come from one stored sample.
    fn shares_rows_with(&self, other: &SideKey) -> bool {
        let source = |side: &SideKey, expr: &Expr| {
            let attribute = side.profile.attribute(without_lossless_casts(expr));
            attribute.stored.clone().or(attribute.drawn_from.clone())
        };
        self.exprs
            .iter()
            .zip(other.exprs.iter())
            .all(|(own, others)| {
                let sources = source(self, own).zip(source(other, others));
                sources.is_some_and(|(own, others)| own.is_same_as(&others))
            })
    }

    /// The key's distinct count in the population, if the statistics tell.
    fn distinct(&self) -> Option<f64> {
        *self.distinct.get_or_init(|| {
            self.profile
                .population_distinct_count(&self.exprs, &self.dictionary, Nulls::Excluded)
        })
    }

    /// The key's distinct count. If that is unknown, this side is taken to have as many keys as the
    /// other, or as the other has rows, as far as its own rows allow.
    fn assumed_distinct(&self, other: &SideKey) -> f64 {
        if let Some(distinct) = self.distinct() {
            return distinct;
        }
        let other_distinct = other.distinct().unwrap_or(other.profile.population);
        let max_distinct = self
            .summary
            .as_ref()
            .and_then(|summary| summary.max_distinct);
        self.profile
            .population
            .min(other_distinct)
            .min(max_distinct.unwrap_or(f64::INFINITY))
    }

    fn distribution(&self, other: &SideKey, shared: &SharedConstraints) -> KeyDistribution {
        let dictionary = &self.dictionary;
        let is_eligible = shared.eligibility(dictionary);
        let eligible_share = shared.selectivity(self);

        // The rare keys of the whole population, eligible or not.
        let null_share = self.null_share();
        let common_share: f64 = dictionary.common_shares.iter().sum();
        let common_count = dictionary.common_codes().len() as f64;
        let all_rare_share = (1.0 - null_share - common_share).max(0.0);
        let all_rare_distinct = (self.assumed_distinct(other) - common_count).max(1.0);

        // The keys that can match are narrowed by the shared constraints if there are any, and
        // otherwise by the other side's range.
        let mut rare_share = all_rare_share;
        let mut overlap = 1.0;
        if shared.conditions.is_empty() {
            overlap = self.share_in_range_of(other).unwrap_or(1.0);
        } else {
            let eligible_common_share: f64 = (0..dictionary.common_shares.len())
                .filter(|code| is_eligible[*code])
                .map(|code| dictionary.common_shares[code])
                .sum();
            rare_share = (eligible_share - eligible_common_share).clamp(0.0, all_rare_share);
        }
        let rare_distinct = all_rare_distinct * rare_share / all_rare_share.max(f64::MIN_POSITIVE);

        let eligible_keys = dictionary
            .non_null_codes()
            .filter(|code| is_eligible[*code]);
        let coverage = if dictionary.has_sample() {
            1.0 - self.profile.unsampled_share()
        } else {
            0.0
        };
        KeyDistribution {
            dictionary: dictionary.clone(),
            eligible_key_count: eligible_keys.count() as f64,
            sampled_rows: count_eligible_rows(dictionary, &is_eligible),
            is_eligible,
            eligible_share,
            rare_share,
            rare_distinct: rare_distinct.max(1.0),
            max_rare_share: self.max_rare_share(null_share),
            overlap,
            coverage,
            sample_size: self.profile.sample_size,
        }
    }

    /// The share of the population whose key matches nothing, since it holds a NULL.
    fn null_share(&self) -> f64 {
        if self.nulls == Nulls::Included {
            return 0.0;
        }
        // A summary is better than a partial sample. But a column with an origin came from the
        // child of an earlier join, and its summary counts that child's rows, not these.
        if let Some(share) = self.summary.as_ref().and_then(|summary| summary.null_share)
            && !self.profile.is_fully_sampled()
            && self.attributes().all(|column| column.origin.is_none())
        {
            return share;
        }
        if self.dictionary.has_sample() {
            let null_rows = f64::from(self.dictionary.sample_counts[NULL_CODE]);
            return null_rows / self.dictionary.row_codes.len() as f64;
        }
        1.0 - self
            .attributes()
            .map(|column| column.summary.non_null_share())
            .product::<f64>()
    }

    /// The largest share of the population that one rare key can have.
    fn max_rare_share(&self, null_share: f64) -> f64 {
        let [only] = &self.exprs[..] else {
            return 1.0;
        };
        if self.nulls == Nulls::Excluded
            && let Some(common) = self.profile.attribute(only).common_values.as_ref()
        {
            return common.max_rare_share;
        }

        let population = self.profile.population;
        let non_null_rows = population * (1.0 - null_share);
        let is_unique = self
            .distinct()
            .is_some_and(|distinct| distinct >= non_null_rows);
        if is_unique { 1.0 / population } else { 1.0 }
    }

    /// The share of this side's keys that lie within the other side's range.
    fn share_in_range_of(&self, other: &SideKey) -> Option<f64> {
        let range = other.summary.as_ref()?.range?;
        let domain = Domain::of_expr(&self.exprs[0]);
        self.summary
            .as_ref()?
            .share_within(Interval::closed(range.min, range.max), domain)
    }
}

fn count_eligible_rows(dictionary: &KeyDictionary, is_eligible: &[bool]) -> SampledRows {
    let rows_with = |codes: Range<usize>| {
        let counts =
            codes.map(|code| dictionary.sample_counts[code] * u32::from(is_eligible[code]));
        f64::from(counts.sum::<u32>())
    };
    SampledRows {
        null: rows_with(NULL_CODE..NULL_CODE + 1),
        common: rows_with(dictionary.common_codes()),
        rare: rows_with(dictionary.rare_codes()),
    }
}

/// Chooses the column by which a composite key is grouped into families: the one with the most
/// values, of those with few enough for the child's sample to repeat them.
fn find_families(parent: &SideKey, child: &SideKey) -> Option<Families> {
    let is_composite = parent.exprs.len() > 1;
    let are_both_sampled = parent.dictionary.has_sample() && child.dictionary.has_sample();
    if !is_composite || !are_both_sampled || child.profile.is_fully_sampled() {
        return None;
    }

    let (position, _) = child
        .attributes()
        .enumerate()
        .filter_map(|(position, column)| Some((position, column.summary.distinct?)))
        .filter(|(_, distinct)| *distinct <= child.profile.sample_size as f64)
        .max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    let dictionary = |side: &SideKey| {
        side.profile
            .dictionary(slice::from_ref(&side.exprs[position]), Nulls::Excluded)
    };
    Some(Families {
        parent: dictionary(parent),
        child: dictionary(child),
    })
}
