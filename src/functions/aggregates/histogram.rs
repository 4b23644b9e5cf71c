//! `histogram_numeric`, by the method of Ben-Haim and Tom-Tov ("A Streaming Parallel Decision Tree
//! Algorithm", 2010): each value becomes a bin, and when there are too many, the two nearest merge.
//!
//! The result depends on the order of the rows. For the same order it is Spark's, since ties
//! between pairs of bins are broken by the same random numbers.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, ListArray, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use serde::{Deserialize, Serialize};

use super::folds::FoldState;
use crate::base::error::{Result, bail};
use crate::base::types::{Type, struct_fields};
use crate::expr::kernel::{ArrayValue, Row};
use crate::expr::{AggregateCall, AggregateFunction, Expr, Fold};
use crate::functions::{Definition, Emit, Invocation};

/// The seed from which Spark breaks ties.
const TIE_SEED: u64 = 31183;

pub static FUNCTIONS: &[Definition] = &[Definition::named(&["histogram_numeric"])
    .usage("(x, bins): an array of that many bins, each with its center x and its height y")
    .example(
        "SELECT histogram_numeric(x, 2)[0].x FROM VALUES 1, 3, 20 AS t(x)",
        "2",
    )
    .bind_aggregate(bind)];

fn bind(call: Invocation, emit: Emit) -> Result<Expr> {
    let mut call = call.arity(2..=2)?.convert(1, &Type::Int)?;
    let source = call.type_of(0);
    if !source.is_datetime() && !source.is_time() && !source.is_interval() {
        call = call.numeric(0)?;
    }
    let Some(bins @ 2..) = call.constant(1)?.as_integer() else {
        bail!(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "`histogram_numeric` needs at least 2 bins."
        );
    };

    let center = call.type_of(0);
    if matches!(center, Type::Decimal(..)) {
        call = call.convert(0, &Type::Double)?;
    }
    let returns = Type::array_of(bin_type(call.type_of(0)));
    let function = AggregateFunction::Fold(Fold::Histogram { bins: bins as u32 });
    let folded = AggregateCall::new(call.name, function, vec![call.operand(0)], returns);
    let declared = Type::array_of(bin_type(center));
    call.environment.cast(emit(folded), &declared)
}

fn bin_type(center: Type) -> Type {
    Type::Struct([("x".into(), center), ("y".into(), Type::Double)].into())
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Bin {
    center: f64,
    height: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Histogram {
    max_bins: usize,
    /// The bins, in the order of their centers.
    bins: Vec<Bin>,
    ties: JavaRandom,
}

impl Histogram {
    pub fn new(max_bins: u32) -> Self {
        Self {
            max_bins: max_bins as usize,
            bins: Vec::new(),
            ties: JavaRandom::new(TIE_SEED),
        }
    }

    fn trim(&mut self) {
        while self.bins.len() > self.max_bins {
            let index = self.nearest_pair();
            let right = self.bins.remove(index + 1);
            let left = &mut self.bins[index];
            let height = left.height + right.height;
            left.center *= left.height / height;
            left.center += right.center / height * right.height;
            left.height = height;
        }
    }

    /// The index of the first of the two bins that are nearest each other.
    fn nearest_pair(&mut self) -> usize {
        let mut nearest = 0;
        let mut least_gap = self.bins[1].center - self.bins[0].center;
        let mut tied_pairs = 1.0;
        for index in 1..self.bins.len() - 1 {
            let gap = self.bins[index + 1].center - self.bins[index].center;
            if gap < least_gap {
                nearest = index;
                least_gap = gap;
                tied_pairs = 1.0;
            } else if gap == least_gap {
                tied_pairs += 1.0;
                if self.ties.uniform() <= 1.0 / tied_pairs {
                    nearest = index;
                }
            }
        }
        nearest
    }
}

impl FoldState for Histogram {
    fn add(&mut self, row: &Row) -> Result<()> {
        let center = row.double(0);
        let index = self.bins.partition_point(|bin| bin.center < center);
        match self.bins.get_mut(index) {
            Some(bin) if bin.center == center => bin.height += 1.0,
            _ => {
                let height = 1.0;
                self.bins.insert(index, Bin { center, height });
                self.trim();
            }
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.bins.extend(other.bins);
        self.bins.sort_by(|a, b| a.center.total_cmp(&b.center));
        // Bins with one center become one, so that the partitions do not show while bins suffice.
        self.bins.dedup_by(|later, earlier| {
            let is_same = later.center == earlier.center;
            if is_same {
                earlier.height += later.height;
            }
            is_same
        });
        self.trim();
        Ok(())
    }

    fn result(&self, returns: &Type) -> Result<Option<ArrayRef>> {
        if self.bins.is_empty() {
            return Ok(None);
        }
        let Type::Array(bin_type) = returns else {
            unreachable!("the result is an array")
        };
        let Type::Struct(fields) = &**bin_type else {
            unreachable!("a bin is a struct")
        };
        let center_type = &fields[0].1;
        let centers = self.bins.iter().map(|bin| bin.center);
        let centers = if center_type.is_floating() {
            f64::collect(centers.collect(), None, center_type)
        } else {
            let truncated = centers.map(|center| center as i64);
            i64::collect(truncated.collect(), None, center_type)
        };
        let heights = Float64Array::from_iter_values(self.bins.iter().map(|bin| bin.height));

        let columns = vec![centers, Arc::new(heights)];
        let bins = StructArray::try_new(struct_fields(fields), columns, None)?;
        let offsets = OffsetBuffer::from_lengths([self.bins.len()]);
        let list = ListArray::try_new(bin_type.list_field(), offsets, Arc::new(bins), None)?;
        Ok(Some(Arc::new(list)))
    }

    fn heap_size(&self) -> usize {
        self.bins.capacity() * size_of::<Bin>()
    }
}

/// The linear congruential generator that Java specifies for `java.util.Random`.
#[derive(Debug, Serialize, Deserialize)]
struct JavaRandom {
    state: u64,
}

impl JavaRandom {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;
    const INCREMENT: u64 = 11;
    const STATE_BITS: u32 = 48;

    fn new(seed: u64) -> Self {
        let state = seed ^ Self::MULTIPLIER;
        Self { state }
    }

    fn bits(&mut self, count: u32) -> u64 {
        let next = self.state.wrapping_mul(Self::MULTIPLIER);
        self.state = next.wrapping_add(Self::INCREMENT) % (1 << Self::STATE_BITS);
        self.state >> (Self::STATE_BITS - count)
    }

    /// A number from 0 up to 1, of 53 random bits.
    fn uniform(&mut self) -> f64 {
        (self.bits(26) << 27 | self.bits(27)) as f64 / (1u64 << 53) as f64
    }
}
