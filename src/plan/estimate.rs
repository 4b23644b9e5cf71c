//! What a planner expects of an operator.

use serde::{Deserialize, Serialize};

use super::Spread;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The number of rows. Spark's planners do not know it where they have only a size.
    pub rows: Option<f64>,
    pub bytes: f64,
    /// How far the truth may lie from the rows, and so from the bytes.
    pub spread: Spread,
    pub source: Source,
}

impl Estimate {
    /// The fewest and the most rows to expect, in whole rows.
    pub fn range(&self) -> Option<(f64, f64)> {
        let rows = self.rows?;
        let low = self.spread.low_end(rows).round();
        let high = self.spread.high_end(rows).round();
        Some((low, high))
    }

    /// The size at the high end of the range, which is the one to allow for.
    pub fn safe_bytes(&self) -> f64 {
        self.spread.high_end(self.bytes)
    }
}

/// What an estimate rests on, from the best ground to the worst. An estimate is as good as the
/// worst of its ingredients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    Exact,
    /// The same subplan has run on the same files, and was counted.
    History,
    Sample,
    Summary,
    Footer,
    Guess,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Source::Exact => "exact",
            Source::History => "history",
            Source::Sample => "sample",
            Source::Summary => "summary",
            Source::Footer => "footer",
            Source::Guess => "guess",
        }
    }
}
