//! What is counted of a plan as it runs.
//!
//! Lowering notes where each node's figures can be read ([`Instruments`]). Reading them gives plain
//! numbers ([`Measurements`]), which can be sent from a worker, added up, and shown by EXPLAIN.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use datafusion::physical_plan::metrics::{Count, Gauge, MetricValue, Time};
use serde::{Deserialize, Serialize};

use super::tally::{Finished, Tally};
use super::{Exec, Inlet};
use crate::formats::runtime_filter::RuntimeFilter;
use crate::plan::physical::{NodeId, PhysicalQuery, RuntimeFilterId};

/// What one node has done, summed over its partitions.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counters {
    /// The rows that it has output. A node that only passes its input on does not count them.
    pub rows: Option<usize>,
    /// The time that it has computed for, without that of its inputs.
    pub time: Duration,
    /// The most memory that it has held, where its operator says.
    pub memory_bytes: usize,
    pub spilled_bytes: usize,
    /// The row groups that a scan has come to, if its files have any.
    pub row_groups: Option<usize>,
    pub skipped_row_groups: usize,
    /// The compressed bytes that an exchange has taken from other processes.
    pub received_bytes: usize,
    /// How often it has run as a part of a loop's step. The other figures are those of all rounds.
    pub rounds: usize,
    /// Its partitions that have run to their end, if the history has a subject for it.
    pub finished: Finished,
}

/// What all the nodes of a query have done.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measurements {
    /// The counters of each node, at the index of its id.
    nodes: Vec<Counters>,
    /// For each run-time filter, whether a scan that applies it has dropped any rows.
    has_dropped_rows: Vec<bool>,
}

impl Counters {
    fn add(&mut self, other: &Counters) {
        let add_if_counted = |a: Option<usize>, b: Option<usize>| Some(a? + b?);
        self.rows = add_if_counted(self.rows, other.rows);
        self.time += other.time;
        self.memory_bytes += other.memory_bytes;
        self.spilled_bytes += other.spilled_bytes;
        self.row_groups = add_if_counted(self.row_groups, other.row_groups);
        self.skipped_row_groups += other.skipped_row_groups;
        self.received_bytes += other.received_bytes;
        self.finished.add(other.finished);
    }

    /// Adds what the node has done in further rounds, which hold no memory at the same time.
    fn add_rounds(&mut self, later: &Counters) {
        let add_counted = |a: Option<usize>, b: Option<usize>| {
            a.into_iter().chain(b).reduce(usize::saturating_add)
        };
        self.rows = add_counted(self.rows, later.rows);
        self.time += later.time;
        self.memory_bytes = self.memory_bytes.max(later.memory_bytes);
        self.spilled_bytes += later.spilled_bytes;
        self.row_groups = add_counted(self.row_groups, later.row_groups);
        self.skipped_row_groups += later.skipped_row_groups;
        self.rounds += later.rounds;
    }
}

impl Measurements {
    pub(super) fn new(nodes: Vec<Counters>, has_dropped_rows: Vec<bool>) -> Self {
        Self {
            nodes,
            has_dropped_rows,
        }
    }

    pub fn node(&self, id: NodeId) -> Counters {
        self.nodes[id.0]
    }

    pub fn has_dropped_rows(&self, filter: RuntimeFilterId) -> bool {
        self.has_dropped_rows[filter.0]
    }

    /// Adds what another process has counted of the same query.
    pub fn add(&mut self, other: &Measurements) {
        self.merge(other, Counters::add);
    }

    fn merge(&mut self, other: &Measurements, add: fn(&mut Counters, &Counters)) {
        for (sum, counters) in self.nodes.iter_mut().zip(&other.nodes) {
            add(sum, counters);
        }
        for (any, has_dropped) in self
            .has_dropped_rows
            .iter_mut()
            .zip(&other.has_dropped_rows)
        {
            *any |= has_dropped;
        }
    }
}

/// Where the figures of a query are read from.
#[derive(Default)]
pub struct Instruments {
    nodes: Vec<NodeInstruments>,
    /// The run-time filters, at the indexes of their ids.
    pub runtime_filters: Vec<Arc<RuntimeFilter>>,
    pub finished_rounds: FinishedRounds,
}

/// What the steps of loops have done so far. Each round has instruments of its own, which end with
/// it.
#[derive(Clone, Default)]
pub struct FinishedRounds(Arc<Mutex<Option<Measurements>>>);

impl FinishedRounds {
    pub fn add(&self, round: &Instruments) {
        let mut measured = round.read();
        for (counters, node) in measured.nodes.iter_mut().zip(&round.nodes) {
            counters.rounds += usize::from(node.exec.is_some());
        }
        let mut sum = self.lock();
        if let Some(earlier) = &*sum {
            measured.merge(earlier, Counters::add_rounds);
        }
        *sum = Some(measured);
    }

    fn lock(&self) -> MutexGuard<'_, Option<Measurements>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where the figures of one node are read from.
#[derive(Default)]
pub struct NodeInstruments {
    /// The operator whose metrics give each figure that no other field does.
    pub exec: Option<Exec>,
    /// An operator below `exec` whose time belongs to the same node.
    pub earlier_step: Option<Exec>,
    /// The time that it took to give its rows, without that of its inputs.
    pub polled_time: Time,
    /// The rows of a NOT IN, or of a scan before it applies the conditions of the filter above it.
    pub rows: Option<Count>,
    /// The bytes that costql's own operators have written to disk.
    pub spilled_bytes: Option<Count>,
    /// The most memory that costql's own operators have held.
    pub memory_bytes: Option<Gauge>,
    pub row_groups: Option<Count>,
    pub skipped_row_groups: Option<Count>,
    /// Where an exchange receives its rows from the network.
    pub inlet: Option<Arc<Inlet>>,
    pub tally: Tally,
}

impl Instruments {
    pub fn for_query(query: &PhysicalQuery) -> Self {
        Self {
            nodes: query.nodes().map(|_| NodeInstruments::default()).collect(),
            runtime_filters: (0..query.runtime_filters).map(|_| Arc::default()).collect(),
            finished_rounds: FinishedRounds::default(),
        }
    }

    pub fn node(&mut self, id: NodeId) -> &mut NodeInstruments {
        &mut self.nodes[id.0]
    }

    /// The same instruments, but only those that keep no operator alive.
    pub fn tallies(&self) -> Instruments {
        let tally_of = |node: &NodeInstruments| NodeInstruments {
            tally: node.tally.clone(),
            ..NodeInstruments::default()
        };
        Instruments {
            nodes: self.nodes.iter().map(tally_of).collect(),
            runtime_filters: self.runtime_filters.clone(),
            ..Instruments::default()
        }
    }

    pub fn read(&self) -> Measurements {
        let filters = self.runtime_filters.iter();
        let mut measured = Measurements {
            nodes: self.nodes.iter().map(NodeInstruments::read).collect(),
            has_dropped_rows: filters.map(|filter| filter.dropped.value() > 0).collect(),
        };
        if let Some(rounds) = &*self.finished_rounds.lock() {
            measured.merge(rounds, Counters::add_rounds);
        }
        measured
    }
}

impl NodeInstruments {
    fn read(&self) -> Counters {
        let Some(exec) = &self.exec else {
            return Counters {
                time: Duration::from_nanos(self.polled_time.value() as u64),
                spilled_bytes: self.spilled_bytes.as_ref().map_or(0, Count::value),
                received_bytes: self.received_bytes(),
                finished: self.tally.read(),
                ..Counters::default()
            };
        };
        let rows = match &self.rows {
            Some(count) => count.value(),
            None => sum_metric(exec, |metric| matches!(metric, MetricValue::OutputRows(_))),
        };
        let spilled_bytes = match &self.spilled_bytes {
            Some(count) => count.value(),
            None => sum_metric(exec, |metric| {
                matches!(metric, MetricValue::SpilledBytes(_))
            }),
        };
        let memory_bytes = if let Some(peak) = &self.memory_bytes {
            peak.value()
        } else {
            sum_metric(exec, |metric| {
                matches!(metric, MetricValue::PeakMemoryUsage { .. })
            })
        };
        // A hash exchange keeps the time of its hashing apart.
        let nanoseconds = sum_metric(exec, |metric| {
            matches!(metric.name(), "elapsed_compute" | "repartition_time")
        });
        // The polls miss the work of other tasks, and the operator's own clock may miss any.
        let nanoseconds = nanoseconds.max(self.polled_time.value());
        let is_time = |metric: &MetricValue| matches!(metric, MetricValue::ElapsedCompute(_));
        let earlier_step = self.earlier_step.as_ref();
        let nanoseconds = nanoseconds + earlier_step.map_or(0, |step| sum_metric(step, is_time));
        Counters {
            rows: Some(rows),
            time: Duration::from_nanos(nanoseconds as u64),
            memory_bytes,
            spilled_bytes,
            row_groups: self.row_groups.as_ref().map(Count::value),
            skipped_row_groups: self.skipped_row_groups.as_ref().map_or(0, Count::value),
            received_bytes: 0,
            rounds: 0,
            finished: self.tally.read(),
        }
    }

    fn received_bytes(&self) -> usize {
        match self.inlet.as_ref().and_then(|inlet| inlet.get()) {
            Some(connection) => sum_metric(&connection.network, |metric| {
                metric.name() == "bytes_transferred"
            }),
            None => 0,
        }
    }
}

/// Adds up the wanted metrics of all partitions of `exec`.
fn sum_metric(exec: &Exec, is_wanted: impl Fn(&MetricValue) -> bool) -> usize {
    let metrics = exec.metrics().unwrap_or_default();
    let values = metrics.iter().map(|metric| metric.value());
    values
        .filter(|value| is_wanted(value))
        .map(MetricValue::as_usize)
        .sum()
}
