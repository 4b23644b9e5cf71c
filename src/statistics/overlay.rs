//! The statistics of a table in a shared catalog, which come from two places.
//!
//! The catalog has the figures that Spark, Hive or our ANALYZE stored there. The local warehouse
//! has a record with all that does not go there: what belongs to samples, what-if figures, and
//! what could not be written. A statement sees the local record laid over the catalog's figures.
//!
//! Neither clock can be compared with the other. Instead, the local record notes a signature of the
//! catalog's figures when it is saved. While that holds, the local record is the newer.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::{ColumnStatistics, Statistics, Totals};
use crate::formats::PartitionValues;

/// The part of [`Statistics`] that only a table of a shared catalog has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overlay {
    /// The signature of the catalog's figures when the record was saved, unless a write was
    /// changing them.
    basis: Option<u64>,
    /// For each analyzed column, what must stay the same for its figures to hold.
    pub identities: BTreeMap<String, String>,
    pub partitions: Vec<LocalPartition>,
    /// The catalog's own figures.
    #[serde(skip)]
    underlying: Option<Arc<Statistics>>,
}

/// The totals of a partition that its catalog did not take.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalPartition {
    pub values: PartitionValues,
    /// Its bytes and its rows.
    pub totals: (Option<u64>, Option<u64>),
    /// Those that the catalog had then. Any others are newer.
    pub replaced: (Option<u64>, Option<u64>),
}

impl Overlay {
    pub fn is_empty(&self) -> bool {
        self.basis.is_none() && self.identities.is_empty() && self.partitions.is_empty()
    }
}

impl Statistics {
    fn signature(&self) -> u64 {
        let text = serde_json::to_vec(&(&self.shown, &self.columns)).unwrap_or_default();
        XxHash3_64::oneshot(&text)
    }

    /// Lays a local record over these figures of a catalog. Returns whether any of it is of use.
    pub fn lay_over(&mut self, local: Option<Statistics>) -> bool {
        let shared = Arc::new(self.clone());
        self.overlay.underlying = Some(shared.clone());
        let Some(mut local) = local else {
            return false;
        };
        let is_newer = local.overlay.basis == Some(shared.signature());
        if local.is_damaged || (local.is_invented && !is_newer) {
            return false;
        }

        if !is_newer {
            local.follow(&shared);
        }
        if !local.is_invented {
            local.shown = local.shown.or_else(|| shared.shown.clone());
            local.counted = local.counted.or(shared.counted);
            for (name, column) in &shared.columns {
                let entry = local.columns.entry(name.clone());
                entry.or_insert_with(|| column.clone());
            }
        }
        local.overlay.underlying = Some(shared);
        *self = local;
        true
    }

    /// Makes a local record show a catalog's newer figures. As after a write, what they contradict
    /// is hidden, and is left to costql's planner.
    fn follow(&mut self, shared: &Statistics) {
        let agrees = |bytes: u64, rows: Option<u64>| {
            shared.shown.as_ref().is_some_and(|totals| {
                totals.bytes == bytes && (totals.rows.is_none() || totals.rows == rows)
            })
        };
        self.shown.take_if(|own| !agrees(own.bytes, own.rows));
        self.counted.take_if(|own| {
            own.is_foreign() || (shared.counted.is_some() && !agrees(own.bytes, Some(own.rows)))
        });

        self.columns.retain(|name, own| {
            let is_current = agrees(own.counted.bytes, Some(own.counted.rows));
            match shared.columns.get(name) {
                _ if own.counted.is_foreign() => return false,
                Some(_) if !is_current => return false,
                Some(newer) => own.follow(newer),
                None => own.hidden |= !is_current,
            }
            true
        });
    }

    /// Leaves the local record out, so that only the catalog's own figures remain. They have no
    /// blobs. A table of a warehouse is left with nothing.
    pub fn fall_back(&mut self) {
        let underlying = self.overlay.underlying.take();
        *self = underlying.as_deref().cloned().unwrap_or_default();
        self.overlay.underlying = underlying;
    }

    /// Whether anything here is not the catalog's.
    pub fn has_local_figures(&self) -> bool {
        let mut coverages = self.columns.values().map(|column| column.counted);
        self.shown.as_ref().and_then(Totals::time).is_some()
            || self.counted.is_some_and(|count| !count.is_foreign())
            || self.sampled.is_some()
            || coverages.any(|count| !count.is_foreign())
            || !self.overlay.partitions.is_empty()
    }

    /// The record to store locally, which is newer than the catalog's figures that it lies over.
    pub fn local_record(&self) -> Statistics {
        let mut record = self.clone();
        let underlying = self.overlay.underlying.as_ref();
        let lasting = underlying.filter(|_| !self.is_outdated);
        record.overlay.basis = lasting.map(|shared| shared.signature());
        record
    }
}

impl ColumnStatistics {
    /// Takes on a catalog's figures for the same rows, and keeps the sample. Figures that ANALYZE
    /// wrote there itself change nothing.
    fn follow(&mut self, newer: &ColumnStatistics) {
        self.hidden = false;
        let figures = |column: &ColumnStatistics| {
            let bins = column
                .histogram
                .iter()
                .flat_map(|histogram| &histogram.bins);
            let counts = [
                column.distinct,
                column.nulls,
                column.average_length,
                column.max_length,
            ];
            let bin_counts = bins.map(|bin| bin.distinct);
            counts.into_iter().chain(bin_counts).collect::<Vec<u64>>()
        };
        let has_same_bounds =
            newer.min.is_none() || (&self.min, &self.max) == (&newer.min, &newer.max);
        if figures(self) == figures(newer) && has_same_bounds {
            return;
        }
        *self = ColumnStatistics {
            has_common_values: self.has_common_values,
            is_sampled: self.is_sampled,
            counted: self.counted,
            ..newer.clone()
        };
    }
}
