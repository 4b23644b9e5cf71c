//! A window's frame: the rows around the current one that a function reads.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::base::types::time::Zone;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WindowFrame {
    pub units: Units,
    pub start: Bound,
    pub end: Bound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Units {
    /// Offsets count rows.
    Rows,
    /// Offsets are distances between sort keys. Rows with equal keys, or peers, have one frame.
    Range,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Bound {
    /// The partition's first row as a start, and its last as an end.
    Unbounded,
    CurrentRow,
    Offset(Offset),
}

/// A distance along the window's order, negative for PRECEDING.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Offset {
    /// Rows, or units in the last digit of a decimal key.
    Exact(i128),
    Float(f64),
    /// An interval whose length depends on where it starts. The key counts microseconds.
    Calendar {
        months: i64,
        micros: i64,
        zone: Zone,
    },
}

impl PartialEq for Offset {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Offset {}

impl Hash for Offset {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// An [`Offset`] in a form that can be compared and hashed.
#[derive(PartialEq, Hash)]
enum OffsetIdentity {
    Exact(i128),
    FloatBits(u64),
    Calendar(i64, i64, Zone),
}

impl WindowFrame {
    pub const WHOLE_PARTITION: Self = Self {
        units: Units::Rows,
        start: Bound::Unbounded,
        end: Bound::Unbounded,
    };
    pub const UP_TO_ROW: Self = Self {
        end: Bound::CurrentRow,
        ..Self::WHOLE_PARTITION
    };
    pub const UP_TO_LAST_PEER: Self = Self {
        units: Units::Range,
        ..Self::UP_TO_ROW
    };

    pub fn is_whole_partition(&self) -> bool {
        self.start == Bound::Unbounded && self.end == Bound::Unbounded
    }

    /// Whether it starts after its end.
    pub fn is_backward(&self) -> bool {
        match (self.start, self.end) {
            (Bound::Offset(start), Bound::Offset(end)) => start.is_after(end),
            (Bound::Offset(start), Bound::CurrentRow) => start.sign() > 0,
            (Bound::CurrentRow, Bound::Offset(end)) => end.sign() < 0,
            _ => false,
        }
    }
}

impl Offset {
    fn identity(self) -> OffsetIdentity {
        match self {
            Offset::Exact(units) => OffsetIdentity::Exact(units),
            // Adding zero turns -0.0 into 0.0.
            Offset::Float(distance) => OffsetIdentity::FloatBits((distance + 0.0).to_bits()),
            Offset::Calendar {
                months,
                micros,
                zone,
            } => OffsetIdentity::Calendar(months, micros, zone),
        }
    }

    /// Whether it is further along the order than `other`, from whichever row both are measured.
    fn is_after(self, other: Offset) -> bool {
        match (self, other) {
            (Offset::Exact(units), Offset::Exact(other_units)) => units > other_units,
            (Offset::Float(distance), Offset::Float(other_distance)) => distance > other_distance,
            (
                Offset::Calendar { months, micros, .. },
                Offset::Calendar {
                    months: other_months,
                    micros: other_micros,
                    ..
                },
            ) => months >= other_months && micros >= other_micros && self != other,
            _ => false,
        }
    }

    /// Negative for PRECEDING, and positive for FOLLOWING.
    pub fn sign(self) -> i8 {
        match self {
            Offset::Exact(units) => units.signum() as i8,
            Offset::Float(distance) => i8::from(distance > 0.0) - i8::from(distance < 0.0),
            Offset::Calendar { months, micros, .. } => (months.signum() + micros.signum()) as i8,
        }
    }

    pub fn negated(self) -> Offset {
        match self {
            Offset::Exact(units) => Offset::Exact(-units),
            Offset::Float(distance) => Offset::Float(-distance),
            Offset::Calendar {
                months,
                micros,
                zone,
            } => Offset::Calendar {
                months: -months,
                micros: micros.saturating_neg(),
                zone,
            },
        }
    }
}
