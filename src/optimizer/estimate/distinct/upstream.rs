//! Counts the columns of an aggregate or a union in the relations that they came from.
//!
//! An aggregate keeps every combination of its keys, so any of them have the count that they had in
//! its input.
//!
//! A union's count lies between the largest of its inputs' counts and their sum. It is the sum if a
//! term is another constant in each input. That is so for the sets of a ROLLUP, for the copies that
//! several DISTINCT aggregates make of a row, and for `SELECT 'web' AS channel ... UNION ALL ...`.
//! Otherwise the union's sample shows how far the inputs overlap.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Counter;
use super::frequencies::Frequencies;
use crate::expr::{Comparison, Expr};
use crate::optimizer::estimate::dictionary::{NULL_CODE, Nulls};
use crate::optimizer::estimate::lineage::{Branch, Population, Term};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::sourced::Sourced;
use crate::plan::Source;

/// Of a union with more inputs than this, such as a large CUBE, only some are counted.
const MAX_COUNTED_BRANCHES: usize = 32;
/// The number of inputs that are then counted. It is a prime, so that the even steps between them do
/// not follow the pattern of a CUBE's sets.
const CHOSEN_BRANCHES: usize = 11;

impl Counter<'_> {
    pub(super) fn is_from_upstream(&self, term: &Term) -> bool {
        let input = match &self.profile.lineage.population {
            Population::Groups(input) => Some(&**input),
            Population::Union(branches) => branches.first().map(|branch| &branch.input),
            Population::Table(_) | Population::Unknown => None,
        };
        input.is_some_and(|input| input.trace(term).is_some())
    }

    /// The count in the whole population, if all the terms came from its inputs.
    pub(super) fn count_upstream(&self, terms: &[Term], nulls: Nulls) -> Option<Sourced> {
        let population = self.profile.population;
        let count = match &self.profile.lineage.population {
            Population::Groups(input) => {
                let exprs = input.trace_all(terms)?;
                let has_every_key = input.columns.iter().all(|(_, key)| exprs.contains(key));
                if has_every_key && nulls == Nulls::Included {
                    return Some(Sourced::new(population, self.profile.source));
                }
                input.count(&exprs, nulls)
            }
            Population::Union(branches) => self.count_in_union(branches, terms, nulls)?,
            Population::Table(_) | Population::Unknown => return None,
        };
        Some(Sourced::new(count.value.min(population), count.source))
    }

    fn count_in_union(&self, branches: &[Branch], terms: &[Term], nulls: Nulls) -> Option<Sourced> {
        let traced: Vec<Vec<Expr>> = branches
            .iter()
            .map(|branch| branch.input.trace_all(terms))
            .collect::<Option<_>>()?;
        let tags = tags_of(branches, &traced);

        let is_sampled = branches.len() > MAX_COUNTED_BRANCHES;
        let step = if is_sampled {
            branches.len().div_ceil(CHOSEN_BRANCHES)
        } else {
            1
        };
        let counted = (0..branches.len()).step_by(step);
        let scale = branches.len() as f64 / counted.len() as f64;

        // Inputs with different tags share no value.
        let mut sum = Sourced::exact(0.0);
        let mut largest_by_tag = BTreeMap::<&[String], f64>::new();
        for index in counted {
            let count = branches[index].input.count(&traced[index], nulls);
            sum = sum.plus(count);
            let largest = largest_by_tag.entry(&tags[index]).or_default();
            *largest = largest.max(count.value);
        }
        let most = sum.value * scale;
        let tag_count = tags.iter().unique().count();
        if tag_count == branches.len() {
            let source = if is_sampled {
                Source::Sample
            } else {
                Source::Exact
            };
            return Some(Sourced::new(most, sum.source.max(source)));
        }
        let largest = largest_by_tag.values();
        let fewest = largest.sum::<f64>() * tag_count as f64 / largest_by_tag.len() as f64;

        let count = match self.unshared_share(branches, terms, nulls) {
            Some(share) => Sourced::from_sample(most * share),
            None => {
                let values = |term: &Term| term.attribute.summary.distinct_or_max();
                let combinations: Option<f64> = terms.iter().map(values).product();
                Sourced::from_summary(combinations.unwrap_or(most))
            }
        };
        Some(Sourced::new(
            count.value.min(most).max(fewest),
            count.source.max(sum.source),
        ))
    }

    /// The union's count over the sum of its inputs' counts, as its sample shows them. Whatever
    /// misleads an extrapolation does so above and below the line.
    fn unshared_share(&self, branches: &[Branch], terms: &[Term], nulls: Nulls) -> Option<f64> {
        let dictionary = self.dictionary(terms, nulls);
        if !dictionary.has_sample() {
            return None;
        }
        let has_value = |code: &u32| *code as usize != NULL_CODE;
        let mut apart = 0.0;
        let mut codes = dictionary.row_codes.iter().copied();
        for branch in branches {
            let own_codes = codes.by_ref().take(branch.sampled_rows);
            let frequencies = Frequencies::of_values(own_codes.filter(has_value).map(u64::from));
            apart += frequencies.extrapolated(self.coverage());
        }
        let together = Frequencies::by_code(&dictionary.sample_counts);
        (apart > 0.0).then(|| together.extrapolated(self.coverage()) / apart)
    }
}

/// For each input of a union, its values of those terms that are constant in every input.
fn tags_of(branches: &[Branch], traced: &[Vec<Expr>]) -> Vec<Vec<String>> {
    let mut tags = vec![Vec::new(); branches.len()];
    for position in 0..traced.first().map_or(0, Vec::len) {
        let constants: Option<Vec<Expr>> = branches
            .iter()
            .zip(traced)
            .map(|(branch, exprs)| constant_value(&branch.input.profile, &exprs[position]))
            .collect();
        for (tag, constant) in tags.iter_mut().zip(constants.into_iter().flatten()) {
            tag.push(constant.to_string());
        }
    }
    tags
}

/// The one value that an expression has in a relation, if a projection or a filter gave it one.
fn constant_value(profile: &Profile, expr: &Expr) -> Option<Expr> {
    let term = profile.term(expr);
    if term.follows_from(&[]) {
        return Some(term.definition);
    }
    for constraint in profile.constraints_on(&term) {
        if let Expr::Compare(Comparison::Eq, _, value) = constraint {
            return Some(*value);
        }
    }
    match &profile.lineage.population {
        Population::Groups(input) => constant_value(&input.profile, &input.trace(&term)?),
        _ => None,
    }
}
