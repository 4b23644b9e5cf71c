//! Counts the values of a population's own columns, after filters and joins have dropped rows.
//!
//! A sample of whole rows shows every dependency between the columns, so it is used wherever enough
//! of it is left. The summaries give the count of one column of the whole population, which corrects
//! the sample, and they stand in for it where it runs dry.

use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::Counter;
use super::frequencies::{Frequencies, surviving_values};
use crate::expr::{Column, Expr};
use crate::optimizer::estimate::attribute::Attribute;
use crate::optimizer::estimate::dictionary::{KeyDictionary, Nulls};
use crate::optimizer::estimate::filter::listed_value_count;
use crate::optimizer::estimate::guesses::{
    CARDINALITY_TOLERANCE, MIN_ROWS_FOR_DISTINCT_COUNT, NEARLY_UNIQUE, UNKNOWN_DISTINCT_SHARE,
};
use crate::optimizer::estimate::lineage::{Population, Term};
use crate::optimizer::estimate::sourced::Sourced;
use crate::plan::Source;

impl Counter<'_> {
    pub(super) fn count_own(&self, terms: &[Term], nulls: Nulls) -> Sourced {
        let count = self
            .count_traced(terms, nulls)
            .or_else(|| self.count_in_sample(terms, nulls, None))
            .or_else(|| self.count_partly_sampled(terms, nulls))
            .unwrap_or_else(|| self.count_from_summaries(terms, nulls));
        Sourced::new(count.value.min(self.most_matched_keys(terms)), count.source)
    }

    /// The count of an aggregate's or a union's columns, from that in its inputs.
    fn count_traced(&self, terms: &[Term], nulls: Nulls) -> Option<Sourced> {
        let profile = self.profile;
        let Some(whole) = self.count_upstream(terms, nulls) else {
            return self.count_apart(terms, nulls, |term| self.is_from_upstream(term));
        };
        // The sample knows better only which rows have been dropped since.
        let has_lost_rows = self.rows().len() < profile.sample_size;
        if has_lost_rows && let Some(count) = self.count_in_sample(terms, nulls, Some(whole.value))
        {
            return Some(Sourced::new(count.value, count.source.max(whole.source)));
        }

        // A constraint on a term removes whole values, and any other condition removes rows at random.
        let kept_share = (profile.rows() / profile.population).min(1.0);
        let mut constrained_share = 1.0;
        if kept_share < 1.0 {
            constrained_share = self.constrained_share(terms).max(kept_share);
        }
        let count = surviving_values(
            (whole.value * constrained_share).max(whole.value.min(1.0)),
            profile.population * constrained_share,
            profile.rows(),
        );
        Some(Sourced::new(
            count.min(self.listed_count(terms)),
            whole.source,
        ))
    }

    fn count_partly_sampled(&self, terms: &[Term], nulls: Nulls) -> Option<Sourced> {
        if self.is_sample_too_thin() {
            return None;
        }
        self.count_apart(terms, nulls, |term| term.attribute.sample.is_some())
    }

    /// Counts the terms that are `known` together and the others together, and takes the two sets to
    /// be independent. It is `None` if either is empty.
    fn count_apart(
        &self,
        terms: &[Term],
        nulls: Nulls,
        is_known: impl Fn(&Term) -> bool,
    ) -> Option<Sourced> {
        let (known, others): (Vec<Term>, Vec<Term>) = terms.iter().cloned().partition(is_known);
        if known.is_empty() || others.is_empty() {
            return None;
        }
        let count = self.count(&known, nulls);
        // A key determines whatever else there is.
        if count.value >= NEARLY_UNIQUE * self.profile.rows() {
            return Some(count);
        }
        Some(count.times(self.count(&others, nulls)))
    }

    pub(super) fn dictionary(&self, terms: &[Term], nulls: Nulls) -> Arc<KeyDictionary> {
        let attributes = terms.iter().map(|term| term.attribute.clone());
        self.profile.dictionary_of(&attributes.collect_vec(), nulls)
    }

    fn is_sample_too_thin(&self) -> bool {
        let profile = self.profile;
        let is_thin =
            !profile.is_fully_sampled() && self.rows().len() < MIN_ROWS_FOR_DISTINCT_COUNT;
        is_thin || self.rows().is_empty()
    }

    /// Extrapolates from the sampled rows that are left, if there are enough of them. `whole` is the
    /// count in the whole population, if the caller knows it.
    pub(super) fn count_in_sample(
        &self,
        terms: &[Term],
        nulls: Nulls,
        whole: Option<f64>,
    ) -> Option<Sourced> {
        if self.is_sample_too_thin() {
            return None;
        }
        let profile = self.profile;
        let dictionary = self.dictionary(terms, nulls);
        if !dictionary.has_sample() {
            return None;
        }
        let rows = self.rows();
        let left = if rows.len() == dictionary.row_codes.len() {
            Frequencies::by_code(&dictionary.sample_counts)
        } else {
            let codes = rows.iter().map(|row| dictionary.row_codes[*row as usize]);
            Frequencies::of_codes(codes, dictionary.code_count())
        };

        // A condition that could not be run on the sample has lowered the cardinality and left the
        // weights alone. `surviving_values` takes off the values that went with those rows.
        if profile.is_fully_sampled() {
            let count = surviving_values(left.distinct, rows.len() as f64, profile.rows());
            return Some(Sourced::exact(count.min(whole.unwrap_or(count))));
        }
        let whole = whole.or_else(|| self.count_whole(terms, &dictionary, nulls));
        let mut count = self.calibrated_count(left, &dictionary, whole);

        // A constraint on a term keeps whole values, and so about its share of them. That says more than
        // a sample in which hardly any rows meet.
        if let Some(whole) = whole
            && let Some(fewest) = left.lowest_if_inconclusive()
        {
            count = count.min((whole * self.constrained_share(terms)).max(fewest));
        }
        let count = surviving_values(
            count,
            rows.len() as f64 / self.coverage(),
            profile.rows() * CARDINALITY_TOLERANCE,
        );
        Some(Sourced::from_sample(count.min(self.listed_count(terms))))
    }

    /// The share of the population that passes the constraints on the terms.
    fn constrained_share(&self, terms: &[Term]) -> f64 {
        let profile = self.profile;
        let constraints = terms.iter().map(|term| profile.constraints_on(term));
        constraints
            .map(|conditions| profile.formula_selectivity(&conditions).value)
            .product()
    }

    pub(super) fn coverage(&self) -> f64 {
        (self.profile.sample_size as f64 / self.profile.population).min(1.0)
    }

    /// Extrapolates from the sampled rows that are `left` after filters and joins.
    ///
    /// Skew makes an extrapolation run low. So the same extrapolation is made from the whole
    /// sample, where the population's distinct count shows by how much. If it finds 100 unsampled
    /// values there and the `truth` is 300, then 20 unsampled values in `left` become 60.
    fn calibrated_count(
        &self,
        left: Frequencies,
        dictionary: &KeyDictionary,
        truth: Option<f64>,
    ) -> f64 {
        let extrapolated = left.extrapolated(self.coverage());
        let Some(truth) = truth else {
            return extrapolated;
        };
        let whole = Frequencies::by_code(&dictionary.sample_counts);
        let missed_by_whole = whole.extrapolated(self.coverage()) - whole.distinct;

        // Of the values that the whole sample missed, this share is among the rows that are left.
        let mut share_left = left.distinct / whole.distinct.max(1.0);
        if missed_by_whole > 0.0 {
            share_left = ((extrapolated - left.distinct) / missed_by_whole).min(1.0);
        }
        let calibrated = left.distinct + share_left * (truth - whole.distinct).max(0.0);
        // The rows that are left also miss values that the whole sample has.
        calibrated.max(extrapolated).min(truth)
    }

    /// The count in the whole population, by the summaries and the sample.
    pub(super) fn count_whole(
        &self,
        terms: &[Term],
        dictionary: &KeyDictionary,
        nulls: Nulls,
    ) -> Option<f64> {
        // The key has at least as many values as any of its terms, and at most their product.
        let mut fewest = 0.0f64;
        let mut most = 1.0f64;
        let mut all_are_known = true;
        for term in terms {
            let null_group = self.null_group_count(term, nulls);
            most *= most_values(term).unwrap_or(f64::INFINITY) + null_group;
            match term.attribute.summary.distinct {
                Some(distinct) if terms.len() == 1 => return Some(distinct + null_group),
                Some(distinct) => fewest = fewest.max(distinct + null_group),
                None => all_are_known = false,
            }
        }
        let most = most.min(self.profile.population);
        let fewest = fewest.min(most);

        if !dictionary.has_sample() {
            return (all_are_known || self.is_declared_key(terms)).then_some(most);
        }
        let frequencies = Frequencies::by_code(&dictionary.sample_counts);
        let count = frequencies.extrapolated(self.coverage());
        Some(count.min(most).max(fewest))
    }

    /// Multiplies the terms' distinct counts, as if they were independent, up to what the whole
    /// population has. A constraint on a column removes whole values, and any other condition removes
    /// rows at random.
    fn count_from_summaries(&self, terms: &[Term], nulls: Nulls) -> Sourced {
        let profile = self.profile;
        // A declared key stands in for missing counts, and never overrules one.
        let is_declared_key = self.is_declared_key(terms);
        let unknown_share = if is_declared_key {
            1.0
        } else {
            UNKNOWN_DISTINCT_SHARE
        };

        let mut combinations = 1.0f64;
        let mut constrained_rows = profile.population;
        let mut source = Source::Summary;
        for term in terms {
            if term.attribute.summary.distinct.is_none() && !is_declared_key {
                source = Source::Guess;
            }
            let distinct = most_values(term).unwrap_or(profile.population * unknown_share);
            let constraints = profile.constraints_on(term);
            let selectivity = profile.formula_selectivity(&constraints).value;
            let allowed = listed_value_count(&constraints).unwrap_or(distinct * selectivity);

            combinations *= allowed.min(distinct).max(1.0) + self.null_group_count(term, nulls);
            constrained_rows *= selectivity;
        }

        // The whole sample shows the dependencies, even if none of its rows is left.
        if terms.len() > 1 || terms[0].plain_column().is_none() {
            let dictionary = self.dictionary(terms, nulls);
            if dictionary.has_sample()
                && let Some(whole) = self.count_whole(terms, &dictionary, nulls)
            {
                combinations = combinations.min(whole);
            }
        }
        // A join may repeat a table's rows, but gives its columns no new combination.
        if let Population::Table(table) = &profile.lineage.population
            && terms.iter().all(|term| table.holds(term))
        {
            combinations = combinations.min(profile.population);
        }
        let combinations = combinations.min(constrained_rows.max(profile.rows()));
        Sourced::new(
            surviving_values(combinations, constrained_rows, profile.rows()),
            source,
        )
    }

    fn is_declared_key(&self, terms: &[Term]) -> bool {
        match &self.profile.lineage.population {
            Population::Table(table) => table.declares_unique(terms),
            _ => false,
        }
    }

    /// The combinations that `=` and IN allow the terms.
    fn listed_count(&self, terms: &[Term]) -> f64 {
        let listed = |term: &Term| listed_value_count(&self.profile.constraints_on(term));
        let count: Option<f64> = terms.iter().map(listed).product();
        count.unwrap_or(f64::INFINITY)
    }

    /// It is 1 if NULL counts as one more value of a term, and otherwise 0.
    fn null_group_count(&self, term: &Term, nulls: Nulls) -> f64 {
        if nulls == Nulls::Excluded {
            return 0.0;
        }
        let null_share = term.attribute.summary.null_share;
        let has_nulls = null_share.is_some_and(|share| share > 0.0);
        f64::from(has_nulls && self.profile.constraints_on(term).is_empty())
    }
}

/// The most values that a term can have in the population, if the summaries tell.
fn most_values(term: &Term) -> Option<f64> {
    let from_summary = term.attribute.summary.distinct_or_max();
    let from_results = match &term.definition {
        case @ Expr::Case(..) => most_results(case, &term.inputs),
        _ => None,
    };
    from_summary
        .into_iter()
        .chain(from_results)
        .reduce(f64::min)
}

/// A CASE has no more values than its results have together, whatever its conditions read.
fn most_results(expr: &Expr, inputs: &[(Column, Rc<Attribute>)]) -> Option<f64> {
    if let Expr::Case(branches, otherwise) = expr {
        let results = branches.iter().map(|(_, then)| then).chain([&**otherwise]);
        return results.map(|result| most_results(result, inputs)).sum();
    }
    if expr.is_volatile() {
        return None;
    }
    let values_of = |column: &Column| {
        let (_, attribute) = inputs.iter().find(|(input, _)| input == column)?;
        attribute.summary.distinct_or_max()
    };
    expr.columns().iter().map(values_of).product()
}
