//! The profiles of a loop, and of one of its rounds.
//!
//! The step is estimated for one round, the second, since its input is then the anchor's rows. That
//! gives the factor by which the rounds shrink. How many follow depends on the paths through the
//! data, of which no statistics tell, so everything from the loop upward is a guess.

use std::rc::Rc;

use itertools::{Itertools, izip};

use super::attribute::Attribute;
use super::guesses::{ROUND_SPREAD, UNKNOWN_ROUND_ROWS, UNKNOWN_ROUNDS};
use super::profile::Profile;
use super::summary::Summary;
use crate::expr::Column;
use crate::plan::{Loop, LoopRead, Plan, Source, Spread};

/// The profile of the `columns` that a `read` gives, taking the round to be like the `anchor`.
pub fn round_profile(
    read: &LoopRead,
    columns: &[Column],
    anchor: &Profile,
    anchor_columns: &[Column],
) -> Profile {
    let source_at = |position: &usize| anchor_columns[*position].expr();
    let sources = read.positions.iter().map(source_at).collect_vec();
    let mut round = anchor.projected(&sources, columns);
    // The later rounds need not pass the anchor's conditions.
    round.constraints.clear();
    round.source = Source::Guess;
    let most_rows = round.most_rows().max(1.0) * ROUND_SPREAD;
    let spread = Spread::between(0.0, round.rows(), most_rows);
    round.with_spread(spread)
}

/// The profile of a read whose anchor has not been estimated, as in a shared plan.
pub fn unknown_round_profile(read: &Plan) -> Profile {
    let planned_rows = read.estimate.and_then(|estimate| estimate.rows);
    let rows = planned_rows.unwrap_or(UNKNOWN_ROUND_ROWS);
    let unknown = |column: &Column| (column.clone(), Rc::new(Attribute::unknown(column)));
    let attributes = read.columns.iter().map(unknown).collect();
    Profile::new(rows, 0, attributes, Source::Guess).with_spread(Spread::within(ROUND_SPREAD))
}

/// The profile of the loop `plan`. Rounds that grow are taken to stay as large as the second, since
/// a walk through a table soon runs out of rows to grow into.
pub fn loop_profile(plan: &Plan, recursion: &Loop, anchor: &Profile, step: &Profile) -> Profile {
    let shrinkage = (step.rows() / anchor.rows().max(1.0)).min(1.0);
    let later_rounds = (0..UNKNOWN_ROUNDS - 1).map(|round| step.rows() * shrinkage.powi(round));
    let rows = anchor.rows() + later_rounds.sum::<f64>();
    let max_rows = recursion.wanted_rows.fetch();
    let max_rows = max_rows.map_or(f64::INFINITY, |rows| rows as f64);

    // The values of the first two rounds say little of the others', so only their sizes are kept.
    let attributes = izip!(&plan.columns, &plan.inputs[1].columns).map(|(column, source)| {
        let attribute = Attribute::new(step.width_of(source), Summary::default, || None);
        (column.clone(), Rc::new(attribute))
    });
    let most_rows = (rows * ROUND_SPREAD).min(max_rows);
    let rows = rows.min(max_rows);
    let spread = Spread::between(anchor.fewest_rows(), rows, most_rows);
    Profile::new(rows, 0, attributes.collect(), Source::Guess).with_spread(spread)
}
