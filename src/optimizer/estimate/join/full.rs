//! The profile of a filter on a full outer join.
//!
//! The join's own profile keeps the left side's sample, in which no row stands for the right side's
//! unmatched rows. But those are often just what a filter asks for, as `WHERE a.id IS NULL` does. So
//! the filter is run on the union of the join's three parts: the matched pairs, and each side's
//! unmatched rows.

use std::rc::Rc;

use itertools::Itertools;

use super::InnerJoin;
use crate::expr::{Column, Expr};
use crate::optimizer::estimate::profile::Profile;
use crate::optimizer::estimate::union::{UnionInput, union_profile};
use crate::plan::{Join, JoinKind, Source};

/// The inputs of a full outer join.
pub struct FullJoin {
    pub left: Rc<Profile>,
    pub right: Rc<Profile>,
    pub conditions: Vec<Expr>,
}

impl Profile {
    /// The rows that pass, if this is the profile of a full outer join with these `columns`.
    pub fn filtered_full_join(&self, conditions: &[Expr], columns: &[Column]) -> Profile {
        match &self.full_join {
            Some(join) => join.parts(columns).filtered(conditions),
            None => self.filtered(conditions),
        }
    }
}

impl FullJoin {
    /// The union of the parts, with the join's `columns`.
    fn parts(&self, columns: &[Column]) -> Profile {
        let from_left = InnerJoin::new(&self.left, &self.right, &self.conditions);
        let from_right = InnerJoin::new(&self.right, &self.left, &self.conditions);
        let parts = [
            self.tried(&from_left, JoinKind::Inner, from_left.output.clone()),
            self.tried(&from_left, JoinKind::Anti, from_left.anti_join()),
            self.tried(&from_right, JoinKind::Anti, from_right.anti_join()),
        ];
        let padded = |part: &Profile| {
            let value = |column: &Column| match part.attributes.contains_key(column) {
                true => column.expr(),
                false => Expr::null(column.data_type.clone()),
            };
            let exprs = columns.iter().map(value).collect_vec();
            UnionInput {
                profile: Rc::new(part.projected(&exprs, columns)),
                columns,
            }
        };
        union_profile(&parts.iter().map(padded).collect_vec(), columns)
    }

    /// Corrects a part by a trial, if one can be run. The part is this kind of join of the `sides`.
    fn tried(&self, sides: &InnerJoin, kind: JoinKind, part: Profile) -> Profile {
        if part.source <= Source::History {
            return part;
        }
        let join = Join::new(kind, self.conditions.clone());
        let recipes = sides.left.recipe.as_ref().zip(sides.right.recipe.as_ref());
        let recipe = recipes.and_then(|(left, right)| left.joined(&join, right));
        match recipe.and_then(|recipe| recipe.try_out(part.rows())) {
            Some(verdict) => part.with_verdict(verdict),
            None => part,
        }
    }
}
