//! The profile of a cross product, on which a join without keys is estimated as a filter.

use std::rc::Rc;

use datafusion::arrow::array::UInt32Array;

use super::partners::{PartnerChoice, partner_attributes};
use super::{MAX_DRAWN_ROWS, joined_profile};
use crate::optimizer::estimate::attribute::{RowMapping, lazy};
use crate::optimizer::estimate::lineage::{Joined, Upstream};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::random::salt;
use crate::optimizer::estimate::weights::MAX_ROWS;
use crate::plan::{Side, Source};

/// The profile of all pairs of two relations' rows. Its sample holds every pair if there are few.
pub fn cross_product(left: &Rc<Profile>, right: &Rc<Profile>) -> Profile {
    let rows = (left.rows() * right.rows()).min(MAX_ROWS);
    if is_single_row(right) {
        return extended_by_row(left, right, rows);
    }
    if is_single_row(left) {
        return extended_by_row(right, left, rows);
    }

    let source = left.source.max(right.source);
    let pairs = if rows <= MAX_DRAWN_ROWS as f64 && source == Source::Exact {
        all_pairs(left, right, rows)
    } else {
        random_pairs(left, right, rows, source)
    };
    Profile {
        constraints: [&left.constraints[..], &right.constraints].concat(),
        ..pairs.with_rows(rows, source)
    }
    .with_spread(left.spread().and(right.spread()))
}

fn is_single_row(profile: &Profile) -> bool {
    profile.rows() <= 1.0 && profile.weighted_row_count() <= 1
}

/// Adds the columns of a single row to every row of `many`, which keeps its population.
fn extended_by_row(many: &Profile, single: &Rc<Profile>, rows: f64) -> Profile {
    let row = single.weights.entries.first().map(|entry| entry.row);
    let sample_size = many.sample_size;
    let mapping = Rc::new(lazy(move || {
        Some(UInt32Array::from(vec![row?; sample_size]))
    }));

    let attributes = partner_attributes(single, &mapping, PartnerChoice::Exact);
    joined_profile(many, single, many.weights.with_total(rows), Source::Exact)
        .after_join(Joined::without_keys(Upstream::child(single, &attributes)))
        .with_attributes(attributes)
}

/// A fully sampled population of all pairs.
fn all_pairs(left: &Rc<Profile>, right: &Rc<Profile>, rows: f64) -> Profile {
    let pair_count = rows.round() as usize;
    let right_rows = right.rows().round() as usize;

    let mapping = |profile: &Profile, side: Side| -> RowMapping {
        let weights = profile.weights.clone();
        Rc::new(lazy(move || {
            let drawn = weights.draw(weights.total.round() as usize, salt_of(side));
            let row_in = |pair: usize| match side {
                Side::Left => drawn.get(pair / right_rows).copied(),
                Side::Right => drawn.get(pair % right_rows).copied(),
            };
            let rows: Vec<u32> = (0..pair_count).map(row_in).collect::<Option<_>>()?;
            Some(UInt32Array::from(rows))
        }))
    };

    let mut attributes = partner_attributes(left, &mapping(left, Side::Left), PartnerChoice::Exact);
    attributes.extend(partner_attributes(
        right,
        &mapping(right, Side::Right),
        PartnerChoice::Exact,
    ));
    Profile::new(
        rows,
        pair_count,
        attributes.into_iter().collect(),
        Source::Exact,
    )
}

/// A population of pairs whose sample draws from each side independently.
fn random_pairs(left: &Rc<Profile>, right: &Rc<Profile>, rows: f64, source: Source) -> Profile {
    let drawn_attributes = |profile: &Rc<Profile>, side: Side| {
        let weights = profile.weights.clone();
        let mapping = Rc::new(lazy(move || {
            let drawn = weights.draw(MAX_DRAWN_ROWS, salt_of(side));
            (drawn.len() == MAX_DRAWN_ROWS).then(|| UInt32Array::from(drawn))
        }));
        partner_attributes(profile, &mapping, PartnerChoice::Random)
    };
    let mut attributes = drawn_attributes(left, Side::Left);
    let right_attributes = drawn_attributes(right, Side::Right);
    let left = Joined::without_keys(Upstream::child(left, &attributes));
    let right = Joined::without_keys(Upstream::child(right, &right_attributes));
    attributes.extend(right_attributes);

    // The population is kept larger than the sample, which would otherwise pass for exact.
    let population = rows.max(2.0 * MAX_DRAWN_ROWS as f64);
    Profile::new(
        population,
        MAX_DRAWN_ROWS,
        attributes.into_iter().collect(),
        source,
    )
    .after_join(left)
    .after_join(right)
}

fn salt_of(side: Side) -> u64 {
    match side {
        Side::Left => salt::LEFT_ROWS,
        Side::Right => salt::RIGHT_ROWS,
    }
}
