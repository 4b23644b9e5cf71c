//! The functions that depend only on a row's place in its partition.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int32Array};

use super::frames::{Places, Span};

#[derive(Clone, Copy)]
pub enum Ranking {
    RowNumber,
    Rank,
    /// It keeps the rank of the last row that it has seen.
    DenseRank(usize),
    Ntile(usize),
    PercentRank,
    CumeDist,
}

impl Ranking {
    pub fn reads_peers(self) -> bool {
        !matches!(self, Ranking::RowNumber | Ranking::Ntile(_))
    }

    /// The results for the next rows of a segment.
    pub fn evaluate(&mut self, places: &Places) -> ArrayRef {
        let rows = places.rows.clone().zip(&places.partitions);
        let peers = places.peers.iter().zip(&places.partitions);
        let before = |peers: &Span, partition: &Span| peers.start - partition.start;
        match self {
            Ranking::RowNumber => integers(rows.map(|(row, partition)| row - partition.start + 1)),
            Ranking::Rank => integers(peers.map(|(peers, partition)| before(peers, partition) + 1)),
            Ranking::DenseRank(rank) => {
                integers(rows.zip(&places.peers).map(|((row, partition), peers)| {
                    let previous = if row == partition.start { 0 } else { *rank };
                    *rank = previous + usize::from(row == peers.start);
                    *rank
                }))
            }
            Ranking::Ntile(buckets) => integers(
                rows.map(|(row, partition)| bucket(row - partition.start, partition, *buckets) + 1),
            ),
            Ranking::PercentRank => doubles(peers.map(|(peers, partition)| {
                before(peers, partition) as f64 / (partition.len() - 1).max(1) as f64
            })),
            Ranking::CumeDist => doubles(peers.map(|(peers, partition)| {
                (peers.end - partition.start) as f64 / partition.len() as f64
            })),
        }
    }
}

/// The bucket of the row at `index`, from 0. The first buckets take one more row each than the rest.
fn bucket(index: usize, partition: &Span, buckets: usize) -> usize {
    let size = partition.len() / buckets;
    let larger_buckets = partition.len() % buckets;
    match index.checked_sub(larger_buckets * (size + 1)) {
        Some(beyond) => larger_buckets + beyond / size,
        None => index / (size + 1),
    }
}

fn integers(values: impl Iterator<Item = usize>) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(
        values.map(|value| value as i32),
    ))
}

fn doubles(values: impl Iterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}
