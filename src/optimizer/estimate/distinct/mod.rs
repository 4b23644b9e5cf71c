//! Distinct counts: how many values, or combinations of values, the rows of a relation have.
//!
//! Multiplying the columns' own counts takes them to be independent, and the keys of a GROUP BY
//! seldom are. So a key is first rid of the terms that the others determine, and the rest are counted
//! together, in the relation that knows most of them (see `lineage.rs`).
//!
//! | The terms are | They are counted | File |
//! |---|---|---|
//! | Columns of the population | In the sampled rows that are left, or else by summaries | `own.rs` |
//! | Columns of a join's child | Among the child's rows that the parent's keys reach | `joined.rs` |
//! | Keys of an aggregate, or columns of a union | In its inputs | `upstream.rs` |
//!
//! `frequencies.rs` gets from a sample's count to its population's.

mod frequencies;
mod joined;
mod own;
mod upstream;

use std::cell::{OnceCell, RefCell};

use itertools::Itertools;

use super::attribute::AttributeId;
use super::dictionary::{KeyDictionary, Nulls};
use super::filter::listed_value_count;
use super::guesses::{FEW_KEYS_LOST, MIN_SETTLED_ROWS};
use super::lineage::Term;
use super::profile::Profile;
use super::sourced::Sourced;
use crate::expr::Expr;
use crate::plan::Source;

/// Counts keys in one relation. One count asks for several others, which share its work.
struct Counter<'a> {
    profile: &'a Profile,
    /// Whether to look into the samples of joins' children. It is false in a child that is being
    /// looked into, so that a chain of joins takes linear time.
    is_thorough: bool,
    rows: OnceCell<Vec<u32>>,
    counts: RefCell<Vec<(Vec<AttributeId>, Nulls, Sourced)>>,
}

impl Profile {
    /// The number of distinct values of an expression in the output, without NULL.
    pub fn distinct_count(&self, expr: &Expr) -> Sourced {
        self.count_distinct(std::slice::from_ref(expr), Nulls::Excluded)
    }

    /// The number of groups that GROUP BY `keys` makes of the output.
    pub fn group_count(&self, keys: &[Expr]) -> Sourced {
        self.count_distinct(keys, Nulls::Included)
    }

    pub(super) fn count_distinct(&self, exprs: &[Expr], nulls: Nulls) -> Sourced {
        Counter::new(self).count(&self.terms(exprs), nulls)
    }

    /// The distinct count of a key in the whole population, whatever its weights.
    pub fn population_distinct_count(
        &self,
        exprs: &[Expr],
        dictionary: &KeyDictionary,
        nulls: Nulls,
    ) -> Option<f64> {
        let terms = self.terms(exprs);
        if let [only] = &terms[..]
            && only.attribute.summary.distinct.is_some()
        {
            return Counter::new(self).count_whole(&terms, dictionary, nulls);
        }
        let counter = Counter::new(self);
        let upstream = (!counter.knows_every_row())
            .then(|| counter.count_upstream(&terms, nulls))
            .flatten();
        match upstream {
            Some(count) if count.source != Source::Guess => Some(count.value),
            _ => counter.count_whole(&terms, dictionary, nulls),
        }
    }

    fn terms(&self, exprs: &[Expr]) -> Vec<Term> {
        exprs.iter().map(|expr| self.term(expr)).collect()
    }

    /// The constraints on a term that is a column or a lossless cast of one. Of several columns that
    /// a join has made equal, one speaks for all.
    fn constraints_on(&self, term: &Term) -> Vec<Expr> {
        let ids = [Some(term.attribute.id), term.plain_column()];
        let mut constrained = self.constraints.iter().flat_map(Expr::columns);
        let Some(column) = constrained.find(|column| {
            let attribute = self.attributes.get(column);
            attribute.is_some_and(|attribute| ids.contains(&Some(attribute.id)))
        }) else {
            return Vec::new();
        };
        let constraints = self.constraints.iter();
        constraints
            .filter(|constraint| constraint.reads_any(std::slice::from_ref(&column)))
            .cloned()
            .collect()
    }
}

impl<'a> Counter<'a> {
    fn new(profile: &'a Profile) -> Self {
        Counter {
            profile,
            is_thorough: true,
            rows: OnceCell::new(),
            counts: RefCell::default(),
        }
    }

    fn count(&self, terms: &[Term], nulls: Nulls) -> Sourced {
        let profile = self.profile;
        if nulls == Nulls::Excluded && terms.iter().any(|term| term.definition.is_null_literal()) {
            return Sourced::new(0.0, profile.source);
        }
        let terms = self.without_dependents(terms);
        if terms.is_empty() || profile.rows() == 0.0 {
            return Sourced::new(profile.rows().min(1.0), profile.source);
        }

        let ids = terms.iter().map(|term| term.attribute.id).collect_vec();
        for (known_ids, known_nulls, count) in self.counts.borrow().iter() {
            if *known_ids == ids && *known_nulls == nulls {
                return *count;
            }
        }
        crate::base::interrupt::checkpoint();

        let is_sampled_truly = |term: &Term| term.attribute.origin.is_none();
        let exact = (self.knows_every_row() && terms.iter().all(is_sampled_truly))
            .then(|| self.count_in_sample(&terms, nulls, None))
            .flatten();
        let count = exact
            .or_else(|| self.count_through_joins(&terms, nulls))
            .unwrap_or_else(|| self.count_own(&terms, nulls));
        let count = Sourced::new(
            count.value.min(profile.rows()),
            profile.source.max(count.source),
        );
        self.counts.borrow_mut().push((ids, nulls, count));
        count
    }

    fn knows_every_row(&self) -> bool {
        self.profile.source == Source::Exact && self.profile.is_fully_sampled()
    }

    /// Drops the terms that add no group: those with one value, those that equal an earlier one, and
    /// the functions of other terms.
    fn without_dependents(&self, terms: &[Term]) -> Vec<Term> {
        let columns = terms.iter().filter_map(Term::plain_column).collect_vec();
        let mut kept: Vec<Term> = Vec::new();
        for term in terms {
            let is_fixed = listed_value_count(&self.profile.constraints_on(term)) == Some(1.0);
            let is_function = term.plain_column().is_none() && term.follows_from(&columns);
            if !is_fixed && !is_function && !kept.iter().any(|other| other.is_same_as(term)) {
                kept.push(term.clone());
            }
        }
        kept
    }

    /// Whether some sampled rows would be a sample of more rows than the relation has.
    fn stands_for_too_many(&self, rows: &[u32]) -> bool {
        rows.len() as f64 * (1.0 - FEW_KEYS_LOST) > self.profile.rows() * self.coverage()
    }

    /// The sampled rows that stand for the relation.
    ///
    /// If a join is unsure of a key, it gives each row with that key a fraction of its weight. That is
    /// right for counting rows. But in truth the rows of a key stay or go together, so a join that
    /// keeps a fifth of the customers leaves a fifth of the orders' customers, and not nearly all. So
    /// such keys are *settled* by lot, unless that leaves too few rows.
    fn rows(&self) -> &[u32] {
        self.rows.get_or_init(|| {
            let profile = self.profile;
            let entries = profile.weights.entries.iter();
            let mut rows = entries.map(|entry| entry.row).collect_vec();
            for (number, join) in profile.lineage.joins.iter().enumerate() {
                if self.stands_for_too_many(&rows)
                    && let Some(lookup) = &join.lookup
                    && let Some(codes) = lookup.parent_codes(profile)
                    && let Some(is_kept) = lookup.kept_codes(number)
                {
                    let settled = rows.iter().copied();
                    let settled = settled
                        .filter(|row| is_kept[codes[*row as usize] as usize])
                        .collect_vec();
                    if settled.len() >= MIN_SETTLED_ROWS {
                        rows = settled;
                    }
                }
            }
            rows
        })
    }
}
