//! The profile of a join.
//!
//! A join on equal keys keeps the population and the sample of one side, the *parent*. The weight
//! of each sampled row is multiplied by the number of partners that it is expected to find on the
//! other side, the *child*, and the row takes on the columns of one of those partners.
//!
//! The work is split by what it depends on, since a search joins the same two tables under many
//! different weights:
//!
//! 1. An [`Edge`] depends on the two populations alone. It pairs up their keys (`edge.rs`) and
//!    estimates each key's fan-out (`fan_out.rs`).
//! 2. A [`Link`] depends on the child's weights too. It holds the child's message, which says how
//!    many rows the child gives for each key (`message.rs`, with `key_weights.rs` and
//!    `mean_answer.rs`), and the columns of the chosen partners (`partners.rs`).
//! 3. [`Link::join`] multiplies the parent's weights by the message.
//!
//! `cross.rs` estimates joins without keys, and `outer.rs` those that ask whether a row has a
//! partner at all: outer, semi, anti and mark joins. `full.rs` serves a filter on a full outer join.

mod cross;
mod edge;
mod fan_out;
mod full;
mod key_weights;
mod links;
mod mean_answer;
mod message;
mod outer;
mod partners;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::attribute::Attribute;
use super::guesses::{KEY_INDEPENDENCE, MIN_KEY_OVERLAP, RANGE_CROWDING};
use super::lineage::{Joined, Lookup, Upstream};
use super::profile::Profile;
use super::ranges;
use super::weights::Weights;
use crate::expr::{Column, Expr};
use crate::plan::{Join, JoinKey, JoinKind, Source};
pub use cross::cross_product;
pub use edge::Edge;
pub use full::FullJoin;
pub use links::Links;
use message::{Message, Question};
use partners::{PartnerChoice, choose_partners, partner_attributes};

/// The most rows that are drawn from one side to be paired with the other's.
const MAX_DRAWN_ROWS: usize = 16_384;

/// A child that is ready to be joined to any weighting of one parent population.
pub struct Link {
    edge: Arc<Edge>,
    child: Rc<Profile>,
    /// The number of the child's rows for each of the parent's keys.
    message: Message,
    /// The chance that each key has any row, for the last selectivity that was asked about.
    chances: RefCell<Option<(Question, Rc<Message>)>>,
    /// The factor that corrects the message's answers, where it has taken keys to match unseen.
    unseen_factor: f64,
    /// The child's columns, at the parent's sampled rows.
    attributes: Vec<(Column, Rc<Attribute>)>,
    /// The join, for the lineage of its output.
    joined: Rc<Joined>,
}

/// The inner join of two relations, from which every other kind of join is estimated.
struct InnerJoin<'a> {
    left: &'a Rc<Profile>,
    right: &'a Rc<Profile>,
    keys: Vec<JoinKey>,
    /// It is `None` if the join has no keys.
    link: Option<Rc<Link>>,
    /// Whether the join has conditions other than its keys.
    has_residual: bool,
    /// The share of the pairs with equal keys that pass those conditions.
    residual_selectivity: f64,
    output: Profile,
}

/// The profile of a join of any kind. The left side is the parent, except in a right outer join.
pub fn join_profile(
    left: &Rc<Profile>,
    right: &Rc<Profile>,
    kind: &JoinKind,
    conditions: &[Expr],
) -> Profile {
    rejoined_profile(left, right, kind, conditions, &Links::default())
}

/// Like [`join_profile`], for a join whose right side has met other left sides by these `links`.
pub fn rejoined_profile(
    left: &Rc<Profile>,
    right: &Rc<Profile>,
    kind: &JoinKind,
    conditions: &[Expr],
    links: &Links,
) -> Profile {
    let inner = || InnerJoin::linked(left, right, conditions, links);
    match kind {
        JoinKind::Inner => inner().output,
        JoinKind::Left => inner().left_outer_join(),
        JoinKind::Right => InnerJoin::new(right, left, conditions).left_outer_join(),
        JoinKind::Full => {
            let unmatched_right = InnerJoin::new(right, left, conditions).anti_join();
            Profile {
                full_join: Some(Rc::new(FullJoin {
                    left: left.clone(),
                    right: right.clone(),
                    conditions: conditions.to_vec(),
                })),
                ..inner().outer_join(unmatched_right.rows())
            }
        }
        JoinKind::Semi => inner().semi_join(),
        JoinKind::NullAwareAnti if right.rows() > 0.0 => inner().null_aware_anti_join(),
        // NOT IN an empty subquery keeps every row, even one whose key is NULL.
        JoinKind::Anti | JoinKind::NullAwareAnti => inner().anti_join(),
        JoinKind::Mark(mark) => inner().mark_join(mark),
    }
}

/// The share of all pairs of two relations' rows that have equal values of a key.
pub fn key_selectivity(left: &Profile, right: &Profile, key: JoinKey) -> f64 {
    let edge = Edge::between(left, right, &[key]);
    let message = Message::new(&edge, right, Question::RowCount);
    let matching_pairs = message.apply(&edge, left).total;
    matching_pairs / (left.rows() * right.rows()).max(f64::MIN_POSITIVE)
}

/// Without samples, a message takes the side with more keys to have all those of the other. That is
/// unlikely if each side has kept only some of a domain, as the customers of two years have. This is
/// the share that it is taken to have.
fn key_overlap(edge: &Edge, parent: &Profile, child: &Profile, keys: &[JoinKey]) -> f64 {
    if edge.parent.coverage > 0.0 || edge.child.coverage > 0.0 || edge.source == Source::Guess {
        return 1.0;
    }
    let mut domain = 1.0;
    for key in keys {
        let domains = [parent.attribute(&key.left), child.attribute(&key.right)];
        let [Some(left), Some(right)] = domains.map(|key| key.summary.domain) else {
            return 1.0;
        };
        domain *= left.max(right);
    }
    let kept = edge.parent.rare_distinct.max(edge.child.rare_distinct);
    (kept / domain)
        .powf(KEY_INDEPENDENCE)
        .clamp(MIN_KEY_OVERLAP, 1.0)
}

/// Without a sample, a message takes the rows that a child has kept to be spread over all its keys.
/// But if a calendar has 200 years and the sales have 5, the year that a query asks for is likely to
/// be one of those. This is the factor by which the kept rows are taken to crowd into the parent's
/// range.
fn crowding(edge: &Edge, child: &Profile) -> f64 {
    let kept_share = child.rows() / child.population;
    if edge.child.coverage > 0.0 || !(kept_share > 0.0 && edge.child.overlap > 0.0) {
        return 1.0;
    }
    let most = 1.0 / kept_share.max(edge.child.overlap).min(1.0);
    most.powf(RANGE_CROWDING)
}

impl Link {
    /// The left side of each key reads the parent.
    pub fn new(edge: Arc<Edge>, parent: &Profile, child: Rc<Profile>, keys: &[JoinKey]) -> Link {
        let message = Message::new(&edge, &child, Question::RowCount);

        // If the child is fully sampled and no key finds two rows, each row's partner is known.
        let is_lookup = edge.child.coverage == 1.0
            && edge.parent.coverage > 0.0
            && edge.matches.iter().all(|key| key.fan_out <= 1.0);
        let choice = if is_lookup {
            PartnerChoice::Exact
        } else {
            PartnerChoice::Random
        };
        let partners = choose_partners(&edge, &child, |_| true);
        let mut attributes = partner_attributes(&child, &partners, choice);
        let keep_chances = message.answers.clone();
        let joined = Rc::new(Joined {
            child: Upstream::child(&child, &attributes),
            lookup: Some(Lookup::new(
                &edge,
                parent,
                keys,
                Some(partners),
                keep_chances,
            )),
            padded_share: 0.0,
            drops_unmatched: true,
        });

        // The child's key equals the parent's, of which more is known, so it takes the parent's
        // attribute. This entry replaces the earlier one when `join` puts them into a map.
        for key in keys {
            if let Some(column) = key.right.as_column() {
                attributes.push((column.clone(), parent.attribute(&key.left)));
            }
        }
        Link {
            unseen_factor: key_overlap(&edge, parent, &child, keys) * crowding(&edge, &child),
            edge,
            child,
            message,
            chances: RefCell::default(),
            attributes,
            joined,
        }
    }

    /// For each of the parent's keys, the chance that a row of the child has it and passes the join's
    /// other conditions.
    fn chances(&self, residual_selectivity: f64) -> Rc<Message> {
        let question = Question::AnyRow {
            residual_selectivity,
        };
        let mut last = self.chances.borrow_mut();
        last.take_if(|(asked, _)| *asked != question);
        let answer = || {
            (
                question,
                Rc::new(Message::new(&self.edge, &self.child, question)),
            )
        };
        last.get_or_insert_with(answer).1.clone()
    }

    /// The inner join of the child to a weighting of the parent population.
    pub fn join(&self, parent: &Profile) -> Profile {
        let mut weights = self.message.apply(&self.edge, parent);
        weights.total *= self.unseen_factor;
        let mut joined = joined_profile(parent, &self.child, weights, self.edge.source);
        if self.edge.source >= Source::Summary {
            let key = self.edge.unsampled_key(parent, &self.child);
            let spread = ranges::of_unsampled_join(parent, &self.child, &joined, key);
            joined = joined.with_spread(spread);
        }
        joined
            .with_attributes(self.attributes.iter().cloned())
            .after_join(self.joined.clone())
    }
}

impl<'a> InnerJoin<'a> {
    fn new(left: &'a Rc<Profile>, right: &'a Rc<Profile>, conditions: &[Expr]) -> Self {
        Self::linked(left, right, conditions, &Links::default())
    }

    fn linked(
        left: &'a Rc<Profile>,
        right: &'a Rc<Profile>,
        conditions: &[Expr],
        links: &Links,
    ) -> Self {
        let conditions = conditions
            .iter()
            .filter_map(Expr::first_check)
            .cloned()
            .collect();
        let left_columns = left.attributes.keys().cloned().collect_vec();
        let right_columns = right.attributes.keys().cloned().collect_vec();
        let (keys, residual) =
            Join::new(JoinKind::Inner, conditions).split(&left_columns, &right_columns);

        let link = (!keys.is_empty()).then(|| links.between(left, right, &keys));
        let pairs = match &link {
            Some(link) => link.join(left),
            None => cross_product(left, right),
        };

        let output = pairs.filtered(&residual);
        let residual_selectivity = if pairs.rows() > 0.0 {
            output.rows() / pairs.rows()
        } else {
            1.0
        };
        InnerJoin {
            left,
            right,
            keys,
            link,
            has_residual: !residual.is_empty(),
            residual_selectivity,
            output,
        }
    }
}

/// The parent's population with the weights that a join gives it, which rest on `source`.
fn joined_profile(
    parent: &Profile,
    child: &Profile,
    mut weights: Weights,
    source: Source,
) -> Profile {
    weights.spread = ranges::of_join(parent, child, weights.total, weights.spread, source);
    let source = source.max(weights.best_source());
    let source = parent.source.max(child.source).max(source);
    Profile {
        weights: Rc::new(weights),
        constraints: [&parent.constraints[..], &child.constraints].concat(),
        source,
        recipe: None,
        drawn_groups: None,
        ..parent.clone()
    }
}
