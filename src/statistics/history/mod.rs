//! The history: the row counts of subplans that have run to their end.
//!
//! A count is kept under the fingerprint of its subplan (`plan/identity`). That covers the files
//! which were read, so a count is never stale: once the files change, nobody asks for it again, and
//! in time newer counts push it out.
//!
//! Counts are shared between processes through a file beside the metastore (`file.rs`). Those that
//! cannot go there stay with the session. Nothing here returns an error, since a query can do
//! without its history.

mod file;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash32;

use crate::tables::TableId;
use file::HistoryFile;

/// The most counts that a session keeps apart from the file. The older half then goes.
const MAX_UNSAVED_COUNTS: usize = 8192;

/// What the history knows a table by, so that it can forget the table's counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableTag(u32);

/// A subplan, as the history knows it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subject {
    pub fingerprint: u64,
    /// The tables that its rows depend on, in order.
    pub tables: Vec<TableTag>,
    /// A hash of each relation that it joins, in order. By these the search for a join order finds
    /// the sets that may have been counted, without taking the fingerprint of every set.
    pub relations: Vec<u32>,
}

#[derive(Clone)]
pub struct Count {
    pub subject: Subject,
    pub rows: u64,
}

/// Some counts, from the oldest to the newest.
#[derive(Clone, Default)]
struct CountTable {
    /// By their fingerprints, each with the number of counts that were added before it.
    counts: IndexMap<u64, (Count, usize)>,
    additions: usize,
    /// The relations of each counted join.
    joins: IndexSet<Vec<u32>>,
}

/// The counts that were known when a statement began to plan.
#[derive(Clone, Default)]
pub struct Counts {
    saved: Arc<CountTable>,
    unsaved: Arc<CountTable>,
}

/// A session's access to the history of its warehouse.
pub struct History(Mutex<State>);

struct State {
    file: HistoryFile,
    /// Whether the warehouse is one in which a query may leave a file.
    is_lasting: bool,
    unsaved: Arc<CountTable>,
}

impl TableTag {
    const TEMPORARY: u32 = 1;

    /// The session's temporary tables are numbered apart from the warehouse's.
    pub fn new(id: TableId, is_temporary: bool) -> TableTag {
        let hash = XxHash32::oneshot(0, &id.0.to_le_bytes());
        TableTag(hash & !Self::TEMPORARY | u32::from(is_temporary))
    }

    fn is_temporary(self) -> bool {
        self.0 & Self::TEMPORARY != 0
    }
}

impl Count {
    fn reads(&self, table: TableTag) -> bool {
        self.subject.tables.contains(&table)
    }

    fn ends_with_session(&self) -> bool {
        self.subject.tables.iter().any(|table| table.is_temporary())
    }
}

impl CountTable {
    fn add(&mut self, count: Count) {
        let relations = &count.subject.relations;
        if relations.len() > 1 && !self.joins.contains(relations) {
            self.joins.insert(relations.clone());
        }
        let fingerprint = count.subject.fingerprint;
        self.counts.insert(fingerprint, (count, self.additions));
        self.additions += 1;
    }

    fn rows(&self, fingerprint: u64) -> Option<u64> {
        let (count, _) = self.counts.get(&fingerprint)?;
        Some(count.rows)
    }

    /// Whether it has this very count, and had it added after `stale_before` others.
    fn has_since(&self, count: &Count, stale_before: usize) -> bool {
        let known = self.counts.get(&count.subject.fingerprint);
        known.is_some_and(|(known, age)| known.rows == count.rows && *age >= stale_before)
    }

    fn oldest_first(&self) -> Vec<Count> {
        let mut entries: Vec<_> = self.counts.values().collect();
        entries.sort_by_key(|(_, age)| *age);
        let counts = entries.into_iter().map(|(count, _)| count.clone());
        counts.collect()
    }
}

impl FromIterator<Count> for CountTable {
    fn from_iter<I: IntoIterator<Item = Count>>(counts: I) -> Self {
        let mut table = CountTable::default();
        for count in counts {
            table.add(count);
        }
        table
    }
}

impl Counts {
    pub fn rows(&self, subject: &Subject) -> Option<f64> {
        let unsaved = self.unsaved.rows(subject.fingerprint);
        let rows = unsaved.or_else(|| self.saved.rows(subject.fingerprint))?;
        Some(rows as f64)
    }

    /// The [relations](Subject::relations) of the joins that have counts.
    pub fn joins(&self) -> impl Iterator<Item = &[u32]> {
        let joins = self.saved.joins.union(&self.unsaved.joins);
        joins.map(Vec::as_slice)
    }
}

impl History {
    /// The history of the warehouse in a folder, which is not looked at yet.
    pub fn new(folder: &Path) -> History {
        History(Mutex::new(State {
            file: HistoryFile::new(folder),
            is_lasting: false,
            unsaved: Arc::default(),
        }))
    }

    /// Says whether counts may go to the warehouse's file.
    pub fn set_lasting(&self, is_lasting: bool) {
        self.lock().is_lasting = is_lasting;
    }

    /// All counts, with those that other processes have added by now.
    pub fn counts(&self) -> Counts {
        let mut state = self.lock();
        Counts {
            saved: state.file.counts(),
            unsaved: state.unsaved.clone(),
        }
    }

    pub fn learn(&self, counts: Vec<Count>) {
        let mut state = self.lock();
        let (mut unsaved, lasting): (Vec<_>, Vec<_>) = counts
            .into_iter()
            .partition(|count| !state.is_lasting || count.ends_with_session());
        if !lasting.is_empty() && state.file.save(&lasting).is_err() {
            unsaved.extend(lasting);
        }
        if unsaved.is_empty() {
            return;
        }

        let table = Arc::make_mut(&mut state.unsaved);
        for count in unsaved {
            table.add(count);
        }
        if table.counts.len() > MAX_UNSAVED_COUNTS {
            let newer = table.oldest_first().split_off(table.counts.len() / 2);
            *table = newer.into_iter().collect();
        }
    }

    /// Erases every count that depends on one of these tables.
    pub fn forget(&self, tables: &[TableTag]) {
        let is_erased = |count: &Count| tables.iter().any(|table| count.reads(*table));
        let mut state = self.lock();
        let mut kept = state.unsaved.oldest_first();
        kept.retain(|count| !is_erased(count));
        state.unsaved = Arc::new(kept.into_iter().collect());
        if !tables.iter().all(|table| table.is_temporary()) {
            state.file.erase(is_erased);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
