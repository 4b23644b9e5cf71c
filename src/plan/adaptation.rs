//! What adaptive execution watches, learns and reports. `optimizer/adaptive/mod.rs` explains it.

use super::physical::NodeId;

/// The place of a logical node among all those of its query, each counted before its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SubplanId(pub usize);

/// What a run has shown of a subplan whose rows it did not keep.
#[derive(Clone, Copy)]
pub enum ObservedRows {
    Exactly(f64),
    /// It was halted before its end, or thinned by run-time filters.
    AtLeast(f64),
}

/// A node whose output is counted and held as it runs.
#[derive(Clone)]
pub struct Checkpoint {
    pub node: NodeId,
    /// The logical node that it computes.
    pub subplan: SubplanId,
    pub partitions: usize,
    /// It is `None` for a result that is only held, and surprises nobody.
    pub range: Option<ValidityRange>,
    pub thinning: Thinning,
    /// Whether it must not be computed twice, since its readers would see different rows.
    pub is_required: bool,
}

/// The cardinalities for which a plan stays as it is.
#[derive(Clone, Copy)]
pub struct ValidityRange {
    pub estimated_rows: f64,
    pub min_rows: f64,
    pub max_rows: f64,
    /// Past this count the end is not waited for.
    pub stop_rows: f64,
    /// The rows that the joins above are expected to handle.
    pub rows_at_stake: f64,
    /// The rows that those joins handle for each row that comes.
    pub amplification: f64,
}

/// Whether run-time filters from joins above a checkpoint drop some of its rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Thinning {
    Whole,
    Thinned,
    /// It is thinned together with another input of a union or an outer join. Were that input to be
    /// read whole, an operator above might fail on half of a group.
    ThinnedInStep,
}

/// A node of one of the programs that a statement has run, which are numbered from 0.
#[derive(Clone, Copy, PartialEq)]
pub struct ResultSource {
    pub attempt: usize,
    pub node: NodeId,
}

/// Something that a statement learned as it ran.
pub struct Adaptation {
    pub cause: Cause,
    /// The tables that the subplan in question reads.
    pub tables: Vec<String>,
    pub estimated_rows: f64,
    pub actual_rows: f64,
    /// Whether the statement went on with another plan than it had.
    pub is_replanned: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// A table's files do not hold the rows that its statistics record.
    Contradicted,
    /// A filter of a small table without a sample was run before the joins were planned.
    Pilot,
    /// A join's input ended far from its estimate.
    Finished,
    /// A build side grew far beyond its estimate, and had not ended.
    Overflowed,
}

impl ValidityRange {
    /// Whether a checkpoint that has ended with `rows` calls for another plan. A join skips its
    /// probe side if it builds nothing, which no plan could improve on.
    pub fn is_upset_by(&self, rows: f64) -> bool {
        rows > self.max_rows || (rows > 0.0 && rows < self.min_rows)
    }

    /// The rows whose handling another plan might save, now that `rows` have come.
    pub fn stake(&self, rows: f64) -> f64 {
        if rows > self.estimated_rows {
            rows * self.amplification
        } else {
            self.rows_at_stake
        }
    }
}
