//! Reads a join's conditions as searches of an index, where a hash join has no use for them.
//!
//! The conditions are multiplied out into *branches*, of which a matching pair meets at least one.
//! A branch is a conjunction that one index of the build side can answer. It has equalities,
//! inequalities, and filters that read one side alone. So
//!
//! ```sql
//! ON s.shop = p.shop AND s.day >= p.since AND (s.day < p.until OR p.until IS NULL)
//! ```
//!
//! has two branches. Both find the prices of one shop that start early enough. One keeps those that
//! end late enough, and the other indexes only those without an end.
//!
//! NOT IN needs nothing more. For each column, the binder asks whether `a = x` is true or NULL,
//! which is `a = x OR a IS NULL OR x IS NULL`. Two columns thus give nine branches, one for each
//! pattern of NULLs, and each has plain keys. A branch whose filters no row passes costs nothing,
//! so without NULLs one hash table is built and probed.

use std::iter;

use itertools::Itertools;

use super::{JoinKey, Side};
use crate::expr::{Column, Comparison, Expr};
use crate::functions::differences::Difference;

/// The most branches of one join, which are those of a NOT IN of five columns. An OR that would
/// make more is checked on the pairs that the other conditions find.
const MAX_BRANCHES: usize = 243;

/// How a join finds its pairs of rows. Here the *left* side is always the build side.
pub struct Lookup {
    pub branches: Vec<Branch>,
    /// The conditions that a pair may still fail after a branch has found it.
    pub residual: Vec<Expr>,
}

#[derive(Default)]
pub struct Branch {
    pub keys: Vec<JoinKey>,
    /// For each side, the conditions that read only it.
    pub filters: [Vec<Expr>; 2],
    /// Bounds on the one value by which the build rows are sorted. At most one is an upper bound,
    /// and one a lower.
    pub sorted: Vec<Bound>,
    /// A bound on another value, by which stretches of the sorted rows are skipped.
    pub pruning: Option<Bound>,
}

/// The inequality `build comparison probe`.
#[derive(Clone)]
pub struct Bound {
    pub build: Expr,
    pub comparison: Comparison,
    pub probe: Expr,
}

#[derive(Clone)]
enum Term {
    Key(JoinKey),
    Bound(Bound),
    Filter(Side, Expr),
    /// No index can answer it.
    Opaque,
}

/// An OR of ANDs.
type Alternatives = Vec<Vec<Term>>;

/// The columns of the build side and of the probe side.
struct Inputs<'a>([&'a [Column]; 2]);

impl Lookup {
    pub fn new(conditions: &[Expr], build: &[Column], probe: &[Column]) -> Lookup {
        let inputs = Inputs([build, probe]);
        // Two branches may find one pair, which must not draw a random value twice.
        let is_volatile = conditions.iter().any(Expr::is_volatile);
        let max_branches = if is_volatile { 1 } else { MAX_BRANCHES };

        // Each term comes with the position of the condition that it is a part of.
        let mut branches: Vec<Vec<(usize, Term)>> = vec![Vec::new()];
        for (position, condition) in conditions.iter().enumerate() {
            let mut alternatives = inputs.alternatives(condition);
            if alternatives.len() * branches.len() > max_branches {
                alternatives = opaque();
            }
            let numbered = |terms: Vec<Term>| iter::repeat(position).zip(terms).collect_vec();
            let alternatives = alternatives.into_iter().map(numbered).collect_vec();
            branches = product(&branches, &alternatives);
        }

        let mut unanswered = Vec::new();
        let branches = branches.into_iter();
        let branches = branches.map(|terms| Branch::new(terms, &mut unanswered));
        let branches = branches.collect();
        let residual = unanswered.into_iter().sorted().dedup();
        Lookup {
            branches,
            residual: residual.map(|at| conditions[at].clone()).collect(),
        }
    }

    /// Whether it narrows the pairs by more than a hash join would.
    pub fn beats_hashing(&self) -> bool {
        self.branches.len() > 1 || !self.branches[0].sorted.is_empty()
    }

    /// The keys that every branch has.
    pub fn shared_keys(&self) -> impl Iterator<Item = &JoinKey> {
        let is_shared = |key: &&JoinKey| self.branches.iter().all(|any| any.keys.contains(key));
        self.branches[0].keys.iter().filter(is_shared)
    }

    /// Whether `condition` has a form that an index answers. The search for a join order asks this
    /// before it knows the sides.
    pub fn may_answer(condition: &Expr) -> bool {
        match condition.unguarded() {
            Expr::Compare(comparison, first, second) => {
                let reads_both = !first.columns().is_empty() && !second.columns().is_empty();
                (reads_both && *comparison != Comparison::NotEq)
                    || !Difference::implied_by(condition.unguarded()).is_empty()
            }
            Expr::And(terms) | Expr::Or(terms) => terms.iter().any(Lookup::may_answer),
            _ => false,
        }
    }
}

impl Branch {
    /// Adds to `unanswered` the positions of the conditions with a term that the index leaves out.
    fn new(terms: Vec<(usize, Term)>, unanswered: &mut Vec<usize>) -> Branch {
        let mut branch = Branch::default();
        let mut bounds = Vec::new();
        for (position, term) in terms {
            match term {
                Term::Key(key) => branch.keys.push(key),
                Term::Bound(bound) => bounds.push((position, bound)),
                Term::Filter(side, filter) => branch.filters[side.index()].push(filter),
                Term::Opaque => unanswered.push(position),
            }
        }
        branch.choose_bounds(&mut bounds);
        unanswered.extend(bounds.into_iter().map(|(position, _)| position));
        branch
    }

    /// Takes the most useful of `bounds`. Best is a *band*, which bounds one value from both sides.
    /// Next comes an interval of the build side, which is sorted by its start.
    fn choose_bounds(&mut self, bounds: &mut Vec<(usize, Bound)>) {
        let other_end = |bounds: &[(usize, Bound)], of: &Bound| {
            let mut others = bounds.iter().map(|(_, other)| other);
            others.position(|other| other.build == of.build && other.is_upper() != of.is_upper())
        };
        let rank = |(_, bound): &(usize, Bound)| {
            let is_band = other_end(bounds, bound).is_some();
            (!is_band, !bound.is_upper())
        };
        let Some(best) = bounds.iter().map(rank).position_min() else {
            return;
        };
        let (_, first) = bounds.remove(best);
        if let Some(end) = other_end(bounds, &first) {
            self.sorted.push(bounds.remove(end).1);
        }

        let rank = |(_, bound): &(usize, Bound)| {
            let has_same_direction = bound.is_upper() == first.is_upper();
            (has_same_direction, bound.probe != first.probe)
        };
        let best = bounds.iter().map(rank).position_min();
        self.pruning = best.map(|best| bounds.remove(best).1);
        self.sorted.push(first);
    }
}

impl Bound {
    /// Whether the probe row's value is the most that the build row's may be.
    pub fn is_upper(&self) -> bool {
        matches!(self.comparison, Comparison::Lt | Comparison::LtEq)
    }

    pub fn is_strict(&self) -> bool {
        matches!(self.comparison, Comparison::Lt | Comparison::Gt)
    }
}

impl Inputs<'_> {
    /// The ways in which `condition` can be true.
    fn alternatives(&self, condition: &Expr) -> Alternatives {
        let condition = condition.unguarded();
        if condition.is_volatile() || condition.is_recheck() {
            return opaque();
        }
        if let Some(term) = self.term(condition) {
            return vec![vec![term]];
        }
        match condition {
            Expr::And(terms) => self.all_of(terms),
            Expr::Compare(..) => {
                let implied = Difference::implied_by(condition);
                let bounds = implied.iter().filter_map(|it| self.bound_of(it));
                vec![bounds.chain([Term::Opaque]).collect()]
            }
            Expr::Or(terms) => self.any_of(terms),
            Expr::IsNull(operand)
                if let Expr::Compare(comparison, first, second) = &**operand
                    && *comparison != Comparison::NullSafeEq =>
            {
                let if_null = |operand: &Expr| self.alternatives(&operand.clone().missing());
                [if_null(first), if_null(second)].concat()
            }
            // This is `coalesce(value, true)`.
            Expr::Case(branches, otherwise)
                if let [(when, value)] = &branches[..]
                    && otherwise.as_boolean() == Some(true)
                    && *when == value.clone().present() =>
            {
                self.any_of(&[value.clone(), value.clone().missing()])
            }
            Expr::Let(number, value, body) => {
                let mut body = Expr::clone(body);
                body.fill_local(*number, value);
                self.alternatives(&body)
            }
            _ => opaque(),
        }
    }

    fn all_of(&self, conditions: &[Expr]) -> Alternatives {
        let mut all = vec![Vec::new()];
        for condition in conditions {
            let mut alternatives = self.alternatives(condition);
            if all.len() * alternatives.len() > MAX_BRANCHES {
                alternatives = opaque();
            }
            all = product(&all, &alternatives);
        }
        all
    }

    /// An OR is worth its branches if each narrows the pairs. One that only filters the sides, as
    /// `(a = 1 AND b = 2) OR (a = 3 AND b = 4)` does, is cheaper to check on each pair.
    fn any_of(&self, conditions: &[Expr]) -> Alternatives {
        let nested = conditions.iter().map(|term| self.alternatives(term));
        let any = nested.flatten().collect_vec();
        let narrows = |terms: &Vec<Term>| terms.iter().any(|term| !matches!(term, Term::Opaque));
        let relates = |term: &Term| matches!(term, Term::Key(_) | Term::Bound(_));
        if any.iter().all(narrows) && any.iter().flatten().any(relates) {
            any
        } else {
            opaque()
        }
    }

    /// If it can, the bound leaves the build side's operand by itself, so that two make a band.
    fn bound_of(&self, difference: &Difference) -> Option<Term> {
        let mut forms = [
            difference.bound_on_minuend(),
            difference.bound_on_subtrahend(),
        ];
        if !difference.minuend.reads_only(self.0[0]) {
            forms.reverse();
        }
        let mut terms = forms.iter().filter_map(|form| self.term(form));
        terms.find(|term| matches!(term, Term::Bound(_)))
    }

    fn term(&self, condition: &Expr) -> Option<Term> {
        let [build, probe] = self.0;
        let reads_only = |side: &Side| condition.reads_only(self.0[side.index()]);
        if let Some(side) = Side::BOTH.into_iter().find(reads_only) {
            return Some(Term::Filter(side, condition.clone()));
        }
        if let Some(key) = JoinKey::of(condition, build, probe) {
            return Some(Term::Key(key));
        }

        let Expr::Compare(comparison, first, second) = condition else {
            return None;
        };
        // An equality or its negation is its own mirror image.
        if comparison.mirrored() == *comparison {
            return None;
        }
        let bound = |of: &Expr, comparison: Comparison, by: &Expr| {
            (of.reads_only(build) && by.reads_only(probe)).then(|| Bound {
                build: of.clone(),
                comparison,
                probe: by.clone(),
            })
        };
        bound(first, *comparison, second)
            .or_else(|| bound(second, comparison.mirrored(), first))
            .map(Term::Bound)
    }
}

fn opaque() -> Alternatives {
    vec![vec![Term::Opaque]]
}

/// Each of the `first` conjunctions with each of the `second`.
fn product<T: Clone>(first: &[Vec<T>], second: &[Vec<T>]) -> Vec<Vec<T>> {
    let pairs = first.iter().cartesian_product(second);
    pairs.map(|(a, b)| [&a[..], &b[..]].concat()).collect()
}
