//! The identity of a subplan: which rows it gives, however it is written or planned.
//!
//! The history keeps row counts under these identities' fingerprints. Those of `fingerprint.rs` will
//! not do for that, since they say that two subplans may stand in for each other, column by column.
//! Here it is enough that they have the same rows. These two have one fingerprint, and so has any
//! order in which a planner joins them:
//!
//! ```sql
//! SELECT * FROM a, b, c WHERE a.k = b.k AND b.k = c.k AND a.x > 1 AND c.y = 2
//! SELECT z.y FROM c z JOIN (SELECT k AS n FROM a WHERE 1 < x) ON n = z.k JOIN b ON b.k = n WHERE y = 2
//! ```
//!
//! To that end a subplan is described as a *block*: a set of relations and a set of conditions.
//! Inner joins and filters only add to those sets, and equalities are merged into classes. A column
//! is known by the *term* that computes it from the relations, so names and projections leave no
//! trace. An operator that conditions cannot pass, such as an aggregate, makes a new relation of
//! its input's whole block.
//!
//! A table is known by its id, its files, and all that says how those are read. Views, variables
//! and SQL functions are gone once a query is bound, and a scalar subquery is known by its own
//! identity. A subplan has none if its rows depend on anything volatile.
//!
//! Nothing compares more than the hashes. A collision could mislead an estimate, but never change
//! an answer.
//!
//! | File | Its job |
//! |---|---|
//! | `term.rs` | Values and conditions as hashes. |
//! | `block.rs` | A block, and how its fingerprint tells the uses of one table apart. |
//! | `draft.rs` | Builds an identity from relations, joins and expressions. |
//! | `operators.rs` | The identity of each operator. |

mod block;
mod draft;
mod operators;
mod term;

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Node, Plan, Query, Source};
use crate::base::interrupt;
use crate::base::settings::Settings;
use crate::expr::Column;
use crate::formats::DataFile;
use crate::statistics::history::{Subject, TableTag};
use block::{Block, Labels};
pub use draft::{Draft, relations_of};
use operators::identity_of;
use term::{Term, hash};

pub struct Identity {
    pub subject: Subject,
    block: Block,
    labels: Labels,
    /// The term of each column whose values are the same in every run.
    columns: HashMap<Column, Term>,
    /// The keys by which the rows are sorted, which decide what a limit keeps.
    order: Option<Term>,
}

/// Gives identities to the subplans of one query.
pub struct Identifier {
    /// A hash of the settings by which a file's text becomes values.
    settings: u64,
    /// By the numbers of their parameters.
    subqueries: HashMap<usize, Subquery>,
    /// By their numbers.
    shared: HashMap<usize, Arc<Identity>>,
    /// The lists of files that have been hashed.
    file_lists: RefCell<Vec<(Arc<[DataFile]>, u64)>>,
}

/// A scalar subquery.
struct Subquery {
    /// A hash of what it computes.
    value: u64,
    tables: Vec<TableTag>,
}

impl Identity {
    /// The identity of a copy that has other columns.
    pub fn renamed(&self, mut rename: impl FnMut(&Column) -> Column) -> Identity {
        let columns = self.columns.iter();
        Identity {
            subject: self.subject.clone(),
            block: self.block.clone(),
            labels: self.labels.clone(),
            columns: columns
                .map(|(column, term)| (rename(column), term.clone()))
                .collect(),
            order: self.order.clone(),
        }
    }

    /// A hash of what a column holds for these rows.
    fn meaning(&self, column: &Column) -> Option<u64> {
        Some(self.labels.resolve(self.columns.get(column)?))
    }
}

impl Identifier {
    /// Gives each operator of a rewritten query its identity.
    pub fn identify(query: &mut Query, settings: &Settings) -> Identifier {
        let semantics = serde_json::to_vec(&settings.semantics()).ok();
        let mut identifier = Identifier {
            settings: hash((settings.zone(), semantics)),
            subqueries: HashMap::default(),
            shared: HashMap::default(),
            file_lists: RefCell::default(),
        };
        // Shared plans and subqueries may read each other, so one pass need not settle them all.
        while identifier.define_more(query) {}
        identifier.update(&mut query.plan);
        identifier
    }

    /// Gives identities to the operators of a plan that have been added since.
    pub fn complete(&self, plan: &mut Plan) {
        for input in &mut plan.inputs {
            self.complete(input);
        }
        if plan.identity.is_none() {
            plan.identity = identity_of(plan, self);
        }
    }

    /// Brings the identities of a plan up to date.
    ///
    /// An aggregate keeps the identity that it was written with, for as long as its input is known.
    /// The planner may have grouped some of its rows early, which changes the joins below it and
    /// not its own rows.
    pub fn update(&self, plan: &mut Plan) {
        interrupt::checkpoint();
        for input in &mut plan.inputs {
            self.update(input);
        }
        let is_settled = matches!(plan.node, Node::Aggregate { .. })
            && plan.identity.is_some()
            && plan.input().identity.is_some();
        if !is_settled {
            plan.identity = identity_of(plan, self);
        }
    }

    /// Tries the shared plans and subqueries that have no identity yet. Returns whether to try again.
    fn define_more(&mut self, query: &mut Query) -> bool {
        let defined_before = self.shared.len() + self.subqueries.len();
        for (number, plan) in query.shared.iter_mut().enumerate() {
            if self.shared.contains_key(&number) {
                continue;
            }
            self.update(plan);
            if let Some(identity) = &plan.identity {
                self.shared.insert(number, identity.clone());
            }
        }

        for (parameter, plan) in &mut query.subqueries {
            if self.subqueries.contains_key(&parameter.number) {
                continue;
            }
            self.update(plan);
            if let Some(subquery) = Subquery::of(plan) {
                self.subqueries.insert(parameter.number, subquery);
            }
        }
        self.shared.len() + self.subqueries.len() > defined_before
    }
}

impl Subquery {
    fn of(plan: &Plan) -> Option<Subquery> {
        let identity = plan.identity.as_ref()?;
        let meaning = identity.meaning(plan.columns.first()?)?;
        Some(Subquery {
            value: hash((identity.subject.fingerprint, meaning)),
            tables: identity.subject.tables.clone(),
        })
    }
}

impl Plan {
    /// What the history is to keep this operator's rows under, unless a count of them would tell
    /// nothing new.
    pub fn subject_to_count(&self) -> Option<&Subject> {
        let is_worth_counting = match &self.node {
            Node::Scan(_) => !matches!(self.estimate?.source, Source::Exact | Source::Footer),
            Node::Aggregate { keys, .. } => !keys.is_empty(),
            Node::Filter(_)
            | Node::Join(_)
            | Node::Generate { .. }
            | Node::Expand(_)
            | Node::Limit { .. }
            | Node::Union
            | Node::Loop(_) => true,
            // The others have the rows of what they read.
            _ => false,
        };
        let identity = self.identity.as_ref()?;
        is_worth_counting.then_some(&identity.subject)
    }
}

fn short_hash(hash: u64) -> u32 {
    hash as u32
}
