//! Finds the logical nodes that one physical node computes. There are several only within a repeated
//! subplan, of which the first copy is planned for all.

use std::collections::HashMap;

use super::subplan::{Subplan, Subplans};
use super::{PhysicalPlanner, sharing};
use crate::base::settings::Settings;
use crate::plan::fingerprint::Fingerprint;
use crate::plan::{Query, SubplanId};

#[derive(Default)]
pub struct Copies {
    /// For each logical node, the one that was planned for it.
    planned: Vec<SubplanId>,
    first_copies: HashMap<Fingerprint, SubplanId>,
}

/// The copies in the physical plan that `query` gets in this process.
pub fn planned_copies(query: &Query, settings: &Settings) -> Copies {
    let max_held_bytes = PhysicalPlanner::new(query, settings, None).max_held_bytes;
    let mut subplans = Subplans::number(query);
    sharing::mark_repeats(query, &mut subplans, max_held_bytes);

    let mut copies = Copies::default();
    let subqueries = subplans.subqueries.iter().map(|(_, plan)| plan);
    for root in subplans.shared.iter().chain(subqueries) {
        copies.visit(root);
    }
    copies.visit(&subplans.main);
    copies
}

impl Copies {
    /// `subplan`, and all nodes that are computed with it.
    pub fn of(&self, subplan: SubplanId) -> Vec<SubplanId> {
        let planned = self.planned[subplan.0];
        let ids = (0..self.planned.len()).map(SubplanId);
        ids.filter(|id| self.planned[id.0] == planned).collect()
    }

    fn visit(&mut self, subplan: &Subplan) {
        let first = match subplan.repeat {
            Some(fingerprint) => *self.first_copies.entry(fingerprint).or_insert(subplan.id),
            None => subplan.id,
        };
        if first != subplan.id {
            // Copies agree node for node.
            let nodes = first.0..first.0 + subplan.nodes().count();
            self.planned.extend_from_within(nodes);
            return;
        }
        self.planned.push(subplan.id);
        for input in &subplan.inputs {
            self.visit(input);
        }
    }
}
