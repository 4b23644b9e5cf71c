//! The profiles of a loop, and of one of its rounds.
//!
//! The step is planned for one round, the second, since its input is then the anchor's rows.
//!
//! The loop itself is *replayed*: the step is estimated again and again, each time on the profile
//! of the round before, until a round is empty. That counts a counter's rounds, and walks a
//! hierarchy whose table is sampled in full. If the samples run dry or the work grows too large,
//! the rounds that are left are a guess, from the factor by which the last one shrank.

use std::collections::HashMap;
use std::ptr;
use std::rc::Rc;

use itertools::{Itertools, izip};

use super::attribute::Attribute;
use super::guesses::{ROUND_SPREAD, UNKNOWN_ROUND_ROWS, UNKNOWN_ROUNDS};
use super::join::join_profile;
use super::operators::profile_of;
use super::profile::Profile;
use super::summary::Summary;
use super::union::{UnionInput, union_profile};
use crate::expr::Column;
use crate::plan::{JoinKind, Loop, LoopRead, Node, Plan, Source, Spread};

/// The most rounds that are replayed, and the most sampled rows that their operators may read.
const MAX_REPLAYED_ROUNDS: usize = 128;
const MAX_REPLAYED_ROWS: usize = 1_000_000;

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

/// Estimates the step of a loop on one round after another.
struct Replay {
    number: usize,
    /// The profiles of the parts of the step that do not read the loop.
    fixed: HashMap<*const Plan, Rc<Profile>>,
    /// The sampled rows that have been read so far.
    work: usize,
}

impl Replay {
    /// The profile of a part of the step, given the `round` before, which has these `columns`. It is
    /// `None` if the part reads what is not known here.
    fn profile(&mut self, plan: &Plan, round: &Profile, columns: &[Column]) -> Option<Rc<Profile>> {
        match &plan.node {
            Node::LoopRead(read) if read.number == self.number => {
                let source_at = |position: &usize| columns[*position].expr();
                let sources = read.positions.iter().map(source_at).collect_vec();
                return Some(Rc::new(round.projected(&sources, &plan.columns)));
            }
            Node::Loop(_) | Node::LoopRead(_) | Node::Shared(_) => return None,
            _ => {}
        }
        if let Some(known) = self.fixed.get(&ptr::from_ref(plan)) {
            return Some(known.clone());
        }

        let inputs = plan.inputs.iter();
        let mut inputs: Vec<_> = inputs
            .map(|input| self.profile(input, round, columns))
            .collect::<Option<_>>()?;
        self.work += inputs.iter().map(|input| input.sample_size).sum::<usize>();
        let profile = Rc::new(match plan.as_join() {
            // The table that is walked has the rows of the next round, so its sample must be kept.
            Some(join) if join.kind == JoinKind::Inner => {
                if reads_loop(plan.input()) {
                    inputs.swap(0, 1);
                }
                join_profile(&inputs[0], &inputs[1], &join.kind, &join.conditions)
            }
            _ => profile_of(plan, &inputs),
        });
        if !reads_loop(plan) {
            self.fixed.insert(ptr::from_ref(plan), profile.clone());
        }
        Some(profile)
    }
}

fn reads_loop(plan: &Plan) -> bool {
    plan.contains(&mut |plan| matches!(plan.node, Node::LoopRead(_)))
}

/// Whether a round's sampled rows are its own. A step that leaves none keeps those from before it.
fn is_informative(round: &Profile) -> bool {
    let sampled_rows = round.weighted_row_count() as f64;
    round.source <= Source::Sample && sampled_rows > 0.0 && sampled_rows <= 2.0 * round.rows()
}

/// The rounds of the loop `plan` from the anchor's on, as far as they can be replayed, and whether
/// they are all.
fn replayed_rounds<'a>(
    plan: &'a Plan,
    recursion: &Loop,
    anchor: &Profile,
) -> (Vec<UnionInput<'a>>, bool) {
    let mut replay = Replay {
        number: recursion.number,
        fixed: HashMap::new(),
        work: 0,
    };
    let mut rounds = vec![UnionInput {
        profile: Rc::new(anchor.clone()),
        columns: &plan.inputs[0].columns,
    }];
    // A profile does not tell which rows have been output before, as UNION would need.
    while !recursion.is_distinct
        && rounds.len() < MAX_REPLAYED_ROUNDS
        && replay.work < MAX_REPLAYED_ROWS
        && let Some(last) = rounds.last().filter(|last| is_informative(&last.profile))
    {
        let mut round = Profile::clone(&last.profile);
        round.constraints.clear();
        round.recipe = None;
        let next = replay.profile(&plan.inputs[1], &round, last.columns);
        let Some(profile) = next.filter(|next| next.source <= Source::Sample) else {
            break;
        };
        if profile.rows() < 0.5 {
            return (rounds, true);
        }
        rounds.push(UnionInput {
            profile,
            columns: &plan.inputs[1].columns,
        });
    }
    (rounds, false)
}

/// The profile of the loop `plan`. Beyond the replayed rounds, those that grow are taken to stay as
/// large as the last, since a walk through a table soon runs out of rows to grow into.
pub fn loop_profile(plan: &Plan, recursion: &Loop, anchor: &Profile, step: &Profile) -> Profile {
    let max_rows = recursion.wanted_rows.fetch();
    let max_rows = max_rows.map_or(f64::INFINITY, |rows| rows as f64);
    let (rounds, are_all) = replayed_rounds(plan, recursion, anchor);
    if are_all {
        let all = union_profile(&rounds, &plan.columns);
        let rows = all.rows().min(max_rows);
        return all.with_rows(rows, Source::Sample);
    }

    let mut sizes = rounds
        .iter()
        .map(|round| round.profile.rows())
        .collect_vec();
    if sizes.len() == 1 {
        sizes.push(step.rows());
    }
    let last = sizes[sizes.len() - 1];
    let shrinkage = (last / sizes[sizes.len() - 2].max(1.0)).min(1.0);
    // A loop that has gone on for long is as likely as not to go on for as long again.
    let rounds_left = (UNKNOWN_ROUNDS - 2).max(sizes.len() as i32);
    let later_rounds = (1..=rounds_left).map(|round| last * shrinkage.powi(round));
    let rows = sizes.iter().sum::<f64>() + later_rounds.sum::<f64>();

    // The values of the first rounds say little of the others', so only their sizes are kept.
    let attributes = izip!(&plan.columns, &plan.inputs[1].columns).map(|(column, source)| {
        let attribute = Attribute::new(step.width_of(source), Summary::default, || None);
        (column.clone(), Rc::new(attribute))
    });
    let most_rows = (rows * ROUND_SPREAD).min(max_rows);
    let rows = rows.min(max_rows);
    let spread = Spread::between(anchor.fewest_rows(), rows, most_rows);
    Profile::new(rows, 0, attributes.collect(), Source::Guess).with_spread(spread)
}
